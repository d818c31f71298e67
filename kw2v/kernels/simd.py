"""SIMD values for Numba, through LLVM's portable vector types.

A *vector* is `LANES` floats in one register. A *tile* is a tuple of vectors, one for each row of a group. Its length
is part of its type, so loops over it unroll and it stays in registers. Memory is accessed by byte address with no
bounds check: callers validate their ids first.
"""

import operator
import os
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core.base import BaseContext
from numba.extending import intrinsic, models, overload, register_model

from kw2v.arrays import Float32Array

type Vector = Float32Array  # For type checking only: at run time it is a `VectorType` register.
type Intrinsic = Callable[..., Any]
type IrValues = list[ir.Value]

_CPU_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
# LLVM splits a vector that is wider than the registers, so KW2V_LANES lets any machine test both widths.
LANES = {"8": 8, "16": 16}.get(os.environ.get("KW2V_LANES", ""), 16 if "+avx512f" in _CPU_FEATURES else 8)
FLOAT_BYTES = 4
VECTOR_BYTES = FLOAT_BYTES * LANES

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZERO = ir.Constant(_VECTOR, None)
_FMA_FLAGS = ("contract",)  # Lets LLVM fuse a * b + c into one instruction.


class VectorType(types.Type):
    """The Numba type of one SIMD register."""


_VECTOR_TYPE = VectorType("vector")
register_model(VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR))


def _unpack_tuple(builder: ir.IRBuilder, values: ir.Value) -> IrValues:
    return [builder.extract_value(values, index) for index in range(len(values.type))]


def _pack_tuple(builder: ir.IRBuilder, values: IrValues) -> ir.Value:
    packed = ir.ArrayType(values[0].type, len(values))(ir.Undefined)
    for index, value in enumerate(values):
        packed = builder.insert_value(packed, value, index)
    return packed


def _call_external(builder: ir.IRBuilder, name: str, arguments: IrValues) -> None:
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(builder.module.globals.get(name) or ir.Function(builder.module, signature, name), arguments)


def _define_intrinsic(return_type: types.Type | Callable[..., types.Type]) -> Callable[[Intrinsic], Intrinsic]:
    """Return a decorator that makes `emit(builder, *values)` callable in kernels. `emit` sees tuples as lists.

    `return_type` is a Numba type, or a function from the argument types to one.
    """

    def decorate(emit: Intrinsic) -> Intrinsic:
        def infer_types(_context: object, *argument_types: types.Type) -> tuple[object, Intrinsic]:
            result_type = return_type if isinstance(return_type, types.Type) else return_type(*argument_types)

            def generate_ir(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: IrValues) -> ir.Value:
                values = [
                    _unpack_tuple(builder, value) if isinstance(argument_type, types.BaseTuple) else value
                    for argument_type, value in zip(argument_types, _unpack_tuple(builder, arguments[0]), strict=True)
                ]
                result = emit(builder, *values)
                if result_type == types.void:
                    return context.get_dummy_value()
                return _pack_tuple(builder, result) if isinstance(result, list) else result

            return result_type(types.StarArgTuple.from_types(argument_types)), generate_ir

        return intrinsic(infer_types)

    return decorate


def _infer_tile_type(template: types.UniTuple, *_: types.Type) -> types.Type:
    return types.UniTuple(_VECTOR_TYPE, len(template))


def _emit_pointer(builder: ir.IRBuilder, address: ir.Value, value_type: ir.Type = _VECTOR) -> ir.Value:
    return builder.inttoptr(address, value_type.as_pointer())


def _emit_load(builder: ir.IRBuilder, address: ir.Value, value_type: ir.Type = _VECTOR) -> ir.Value:
    return builder.load(_emit_pointer(builder, address, value_type), align=FLOAT_BYTES)


def _emit_store(builder: ir.IRBuilder, address: ir.Value, value: ir.Value) -> None:
    builder.store(value, _emit_pointer(builder, address), align=FLOAT_BYTES)


def _emit_offset(builder: ir.IRBuilder, address: ir.Value, byte_count: int) -> ir.Value:
    return builder.add(address, address.type(byte_count))


def _emit_shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lane_indices: Iterable[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, LANES), list(lane_indices)))


def _emit_splat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    if scalar.type == ir.DoubleType():
        scalar = builder.fptrunc(scalar, ir.FloatType())
    return _emit_shuffle(builder, builder.insert_element(_ZERO, scalar, _INT(0)), _ZERO, [0] * LANES)


def _emit_multiply_add(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, addend: ir.Value) -> ir.Value:
    return builder.fadd(builder.fmul(first, second, flags=_FMA_FLAGS), addend, flags=_FMA_FLAGS)


def _emit_prefetch(builder: ir.IRBuilder, address: ir.Value) -> None:
    """Prefetch a cache line for writing."""
    pointer = _emit_pointer(builder, address, ir.IntType(8))
    _call_external(builder, "llvm.prefetch.p0", [pointer, _INT(1), _INT(3), _INT(1)])


load = _define_intrinsic(_VECTOR_TYPE)(_emit_load)
store = _define_intrinsic(types.void)(_emit_store)
splat = _define_intrinsic(_VECTOR_TYPE)(_emit_splat)
prefetch = _define_intrinsic(types.void)(_emit_prefetch)


def _overload_arithmetic(python_operator: Intrinsic, instruction: str) -> None:
    apply = _define_intrinsic(_VECTOR_TYPE)(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FMA_FLAGS))
    overload(python_operator)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _VECTOR_TYPE else None)


_overload_arithmetic(operator.add, "fadd")
_overload_arithmetic(operator.sub, "fsub")
_overload_arithmetic(operator.mul, "fmul")
_overload_arithmetic(operator.truediv, "fdiv")


@_define_intrinsic(_VECTOR_TYPE)
def select_positive(
    builder: ir.IRBuilder, condition: ir.Value, if_positive: ir.Value, if_not_positive: ir.Value
) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", condition, _ZERO), if_positive, if_not_positive)


@_define_intrinsic(_VECTOR_TYPE)
def load_repeated(builder: ir.IRBuilder, template: IrValues, address: ir.Value) -> ir.Value:
    """Convert the `len(template)` int32 values at `address` to floats, and repeat them to fill a vector."""
    values = _emit_load(builder, address, ir.VectorType(_INT, len(template)))
    return builder.sitofp(_emit_shuffle(builder, values, values, [i % len(template) for i in range(LANES)]), _VECTOR)


@_define_intrinsic(_VECTOR_TYPE)
def evaluate_polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: IrValues) -> ir.Value:
    """Estrin's scheme, which has less latency than Horner's. `coefficients` start with the highest power."""
    terms = [_emit_splat(builder, coefficient) for coefficient in coefficients[::-1]]
    while len(terms) > 1:
        pairs = zip(terms[::2], [*terms[1::2], _ZERO], strict=False)
        terms = [low if high is _ZERO else _emit_multiply_add(builder, high, x, low) for low, high in pairs]
        x = builder.fmul(x, x)
    return terms[0]


@_define_intrinsic(types.int64)
def atomic_fetch_add(builder: ir.IRBuilder, address: ir.Value, increment: ir.Value) -> ir.Value:
    """Add to an int64 counter, with acquire and release ordering, and return its previous value."""
    return builder.atomic_rmw("add", _emit_pointer(builder, address, increment.type), increment, "acq_rel")


@_define_intrinsic(types.int64)
def atomic_load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Read an int64 counter with acquire ordering."""
    return builder.load_atomic(_emit_pointer(builder, address, address.type), "acquire", 8, typ=address.type)


@_define_intrinsic(lambda template, *_: types.UniTuple(types.int64, len(template)))
def load_addresses(builder: ir.IRBuilder, template: IrValues, address: ir.Value) -> IrValues:
    """Return the `len(template)` consecutive int64 values at `address`."""
    offsets = range(0, 8 * len(template), 8)
    return [_emit_load(builder, _emit_offset(builder, address, offset), address.type) for offset in offsets]


@_define_intrinsic(_infer_tile_type)
def make_zero_tile(_builder: ir.IRBuilder, template: IrValues) -> IrValues:
    return [_ZERO] * len(template)


@_define_intrinsic(_infer_tile_type)
def load_tile(builder: ir.IRBuilder, row_addresses: IrValues, offset: ir.Value) -> IrValues:
    return [_emit_load(builder, builder.add(address, offset)) for address in row_addresses]


@_define_intrinsic(types.void)
def add_tile_to_rows(
    builder: ir.IRBuilder, tile: IrValues, multipliers: IrValues, row_addresses: IrValues, offset: ir.Value
) -> None:
    """rows[i] += tile[i] * multipliers[i]. Each row is reloaded, so a duplicate row receives both updates."""
    for value, multiplier, row_address in zip(tile, multipliers, row_addresses, strict=True):
        address = builder.add(row_address, offset)
        _emit_store(builder, address, _emit_multiply_add(builder, value, multiplier, _emit_load(builder, address)))


@_define_intrinsic(_infer_tile_type)
def add_products(builder: ir.IRBuilder, totals: IrValues, tile: IrValues, factor: ir.Value) -> IrValues:
    """Return totals[i] + tile[i] * factor for each i."""
    return [_emit_multiply_add(builder, value, factor, total) for value, total in zip(tile, totals, strict=True)]


@_define_intrinsic(_VECTOR_TYPE)
def compute_dot(builder: ir.IRBuilder, tile: IrValues, weights: IrValues) -> ir.Value:
    """Return Σ tile[i] * weights[i]."""
    total = builder.fmul(tile[0], weights[0])
    for value, weight in zip(tile[1:], weights[1:], strict=True):
        total = _emit_multiply_add(builder, value, weight, total)
    return total


@_define_intrinsic(_infer_tile_type)
def splat_tile(builder: ir.IRBuilder, template: IrValues, address: ir.Value) -> IrValues:
    """Broadcast each of `len(template)` consecutive floats to a vector."""
    addresses = (_emit_offset(builder, address, index * FLOAT_BYTES) for index in range(len(template)))
    return [_emit_splat(builder, _emit_load(builder, scalar_address, ir.FloatType())) for scalar_address in addresses]


@_define_intrinsic(types.void)
def store_sums(builder: ir.IRBuilder, tile: IrValues, address: ir.Value) -> None:
    """Store each vector's horizontal sum as consecutive floats, zero-padded to whole vectors."""
    # Pairwise addition of two vectors at once shares the shuffles between their sums. Shuffles are cheapest within a
    # group of four lanes, so each group is reduced first, and then the groups are added.
    lanes = range(LANES)
    within_groups = [[i - i % 4 + 2 * (i % 2) + odd + LANES * (i % 4 // 2) for i in lanes] for odd in (0, 1)]
    across_groups = [[2 * i - i % 4 + 4 * odd for i in lanes] for odd in (0, 1)]
    for masks in [within_groups] * 2 + [across_groups] * (LANES.bit_length() - 3):
        tile = [
            builder.fadd(*(_emit_shuffle(builder, first, second, mask) for mask in masks))
            for first, second in zip(tile[::2], [*tile[1::2], _ZERO], strict=False)
        ]
    for index, sums in enumerate(tile):
        _emit_store(builder, _emit_offset(builder, address, index * VECTOR_BYTES), sums)

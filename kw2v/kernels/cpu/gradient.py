"""The loss and the SGD update of one block, in SIMD instructions."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from kw2v.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from kw2v.kernels import simd
from kw2v.kernels.cpu.rows import Rows
from kw2v.kernels.jit import compile_inline, get_address
from kw2v.kernels.simd import FLOAT_BYTES, VECTOR_BYTES, Vector, load, select_positive, splat, store

_MAX_SCORE = 20.0  # Beyond this magnitude a float32 sigmoid is 0 or 1.
_SQUARING_COUNT = 5
FILTER_SIZE = 4096
_ROWS_PER_PASS = simd.LANES // 8  # AVX-512 has the registers for two rows' dot products with a tile.


def _fit_polynomial(function: Callable[[Float64Array], Float64Array], degree: int, end: float) -> tuple[float, ...]:
    """Return the coefficients, highest power first, of the Chebyshev interpolant of `function` on [0, `end`]."""
    interpolant = Chebyshev.interpolate(function, degree, domain=[0, end])
    return tuple(map(float, interpolant.convert(kind=Polynomial).coef[::-1]))


_EXP_ROOT_COEFFICIENTS = _fit_polynomial(lambda x: np.exp(-x / 2**_SQUARING_COUNT), 5, _MAX_SCORE)
_LOG1P_COEFFICIENTS = _fit_polynomial(np.log1p, 7, 1.0)


@compile_inline
def _compute_cross_entropy(margin: Vector) -> tuple[Vector, Vector]:
    """Return the loss -log σ(margin) and its negated derivative σ(-margin), in each lane."""
    zero = splat(0.0)
    one = splat(1.0)
    max_score = splat(_MAX_SCORE)
    magnitude = select_positive(margin, margin, zero - margin)
    clipped = select_positive(magnitude - max_score, max_score, magnitude)
    odds = simd.evaluate_polynomial(clipped, _EXP_ROOT_COEFFICIENTS)
    for _ in range(_SQUARING_COUNT):
        odds = odds * odds  # Ends as exp(-magnitude).
    loss = select_positive(margin, zero, magnitude) + simd.evaluate_polynomial(odds, _LOG1P_COEFFICIENTS)
    return loss, select_positive(margin, odds, one) / (one + odds)


@compile_inline
def _hash_address(address: int) -> np.uint64:
    return np.uint64(address) // np.uint64(VECTOR_BYTES) % np.uint64(FILTER_SIZE)


@compile_inline
def _merge_repeated_rows(addresses: Int64Array, errors: Float32Array, tile_size: int, is_seen: BoolArray) -> None:
    """Move the errors of each repeated row to its first occurrence. `is_seen` is a cleared filter of address hashes."""
    for row, address in enumerate(addresses):
        if is_seen[_hash_address(address)]:
            first = 0
            while addresses[first] != address:
                first += 1
            for index in range(tile_size):
                error = errors[row * tile_size + index]
                errors[row * tile_size + index] = 0
                errors[first * tile_size + index] += error
        is_seen[_hash_address(address)] = True
    for address in addresses:
        is_seen[_hash_address(address)] = False


@compile_inline
def train_block(
    template: tuple[int, ...], tile: Rows, rows: Rows, row_bytes: int, weights: Float32Array, learning_rate: float,
    errors: Float32Array, is_seen: BoolArray, prefetch_addresses: Int64Array,
) -> Vector:  # fmt: skip
    """Make one SGD update on all pairs of `rows` and `tile`, and return the parts of their loss.

    `tile` has the length of `template`, and is held in registers. `weights` has a value for each pair, row by row, that
    is positive for a true couple and negative for a fake one. It is zero-padded to whole vectors, and `errors` is
    scratch memory of that size. Every gradient is of the values before the update, so a repeated row gets their sum.
    `prefetch_addresses`, twice as many as `rows`, are prefetched between the arithmetic.
    """
    tile_addresses = simd.load_addresses(template, get_address(tile.addresses))
    errors_address = get_address(errors)
    stride = len(template) * FLOAT_BYTES
    row_count = len(rows.addresses)
    for index, row in enumerate(range(0, row_count, _ROWS_PER_PASS)):
        address = rows.addresses[np.uint64(row)]
        next_address = rows.addresses[np.uint64(min(row + 1, row_count - 1))]
        dots = next_dots = simd.make_zero_tile(template)
        for offset in range(0, row_bytes, VECTOR_BYTES):
            simd.prefetch(prefetch_addresses[np.uint64(row_count + index)] + offset)
            tile_values = simd.load_tile(tile_addresses, offset)
            dots = simd.add_products(dots, tile_values, load(address + offset))
            next_dots = simd.add_products(next_dots, tile_values, load(next_address + offset))
        if _ROWS_PER_PASS == 2:
            simd.store_sums(dots + next_dots, errors_address + row * stride)
        else:  # LLVM then removes `next_dots`.
            simd.store_sums(dots, errors_address + row * stride)

    zero = splat(0.0)
    total_loss = zero
    for offset in range(0, row_count * stride, VECTOR_BYTES):
        weight = load(get_address(weights) + offset)
        score = load(errors_address + offset)
        loss, slope = _compute_cross_entropy(select_positive(weight, score, zero - score))
        total_loss = total_loss + select_positive(weight, weight, zero - weight) * loss
        store(errors_address + offset, splat(learning_rate) * weight * slope)  # rate × |weight| × (label - σ(score))

    _merge_repeated_rows(rows.addresses, errors, len(template), is_seen)
    for offset in range(0, row_bytes, VECTOR_BYTES):
        tile_values = simd.load_tile(tile_addresses, offset)
        tile_updates = simd.make_zero_tile(template)
        for row in range(np.uint64(row_count)):
            simd.prefetch(prefetch_addresses[row] + offset)
            row_errors = simd.splat_tile(template, errors_address + np.int64(row) * stride)
            address = rows.addresses[row] + offset
            values = load(address)
            tile_updates = simd.add_products(tile_updates, row_errors, values)
            store(address, values + simd.compute_dot(tile_values, row_errors) * splat(rows.multipliers[row]))
        multipliers = simd.splat_tile(template, get_address(tile.multipliers))
        simd.add_tile_to_rows(tile_updates, multipliers, tile_addresses, offset)
    return total_loss

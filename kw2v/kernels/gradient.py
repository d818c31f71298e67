"""The loss and the SGD update of one block, in SIMD instructions."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from kw2v.arrays import CACHE_LINE_BYTES, Float32Array, Float64Array, Int64Array
from kw2v.kernels import simd
from kw2v.kernels.jit import compile_inline
from kw2v.kernels.simd import FLOAT_BYTES, VECTOR_BYTES, Vector, load, select_positive, splat, store

_MAX_SCORE = 20.0  # Beyond this magnitude a float32 sigmoid is 0 or 1.
_SQUARING_COUNT = 5
_RESERVED_REGISTERS = 8  # For the errors and one context vector, given LLVM's instruction scheduling.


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
def train_block(
    centers: tuple[int, ...], center_multipliers: int, prefetch_addresses: tuple[int, ...],
    contexts: Int64Array, context_multipliers: Float32Array, context_count: int,
    row_bytes: int, signs: int, learning_rate: float, scores: int, couple_rates: int, context_copies: int,
) -> Vector:  # fmt: skip
    """Make one SGD update on all couples of `centers` and the first `context_count` `contexts`, as row addresses.

    `center_multipliers` is the address of each center's learning rate multiplier. `signs` is the address of a float for
    each couple, context-major: 1 for a true couple, -1 for a negative one, then zeros. `scores`, `couple_rates` and
    `context_copies` are addresses of scratch memory. Returns a vector whose lanes sum to the block's loss.
    """
    # A context's multiplier is folded into its couples' errors and divided out of its copy, so the update loop needs
    # no extra multiplication.
    stride = len(centers) * FLOAT_BYTES
    for k in range(context_count):
        context = contexts[k]
        inverse_multiplier = splat(1 / context_multipliers[k])
        dots = simd.make_zero_tile(centers)
        for offset in range(0, row_bytes, VECTOR_BYTES):
            values = load(context + offset)
            # The copy makes a duplicate context contribute both gradients from its values before the update.
            store(context_copies + k * row_bytes + offset, values * inverse_multiplier)
            dots = simd.add_products(dots, simd.load_tile(centers, offset), values)
        simd.store_sums(dots, scores + k * stride)
        for offset in range(0, stride, VECTOR_BYTES):
            store(couple_rates + k * stride + offset, splat(learning_rate * context_multipliers[k]))

    total_loss = splat(0.0)
    for offset in range(0, context_count * stride, VECTOR_BYTES):
        sign = load(signs + offset)
        loss, slope = _compute_cross_entropy(sign * load(scores + offset))
        total_loss = total_loss + select_positive(sign * sign, loss, splat(0.0))
        store(scores + offset, load(couple_rates + offset) * sign * slope)  # rate × (label - σ(score))

    # Updating both matrices in one pass needs the fewest loads, but only if two tiles fit in the registers.
    is_single_pass = 2 * len(centers) + _RESERVED_REGISTERS <= simd.REGISTER_COUNT
    for k in range(0 if is_single_pass else context_count):
        context = contexts[k]
        errors = simd.splat_tile(centers, scores + k * stride)
        for offset in range(0, row_bytes, VECTOR_BYTES):
            store(context + offset, simd.add_dot(load(context + offset), simd.load_tile(centers, offset), errors))
    for offset in range(0, row_bytes, VECTOR_BYTES):
        if offset % CACHE_LINE_BYTES == 0:  # Prefetches are interleaved, so that they overlap the arithmetic.
            simd.prefetch_tile(prefetch_addresses, offset)
        center_values = simd.load_tile(centers, offset)
        center_updates = simd.make_zero_tile(centers)
        for k in range(context_count):
            errors = simd.splat_tile(centers, scores + k * stride)
            center_updates = simd.add_products(center_updates, errors, load(context_copies + k * row_bytes + offset))
            if is_single_pass:
                address = contexts[k] + offset
                store(address, simd.add_dot(load(address), center_values, errors))
        simd.add_tile_to_rows(center_updates, simd.splat_tile(centers, center_multipliers), centers, offset)
    return total_loss

"""The couple generator, the fused step and the regularization as CUDA kernels.

The kernels are built for one `KernelShape`, so that their loops unroll and a block's center rows stay in registers.
`cuda` is a parameter: with a stand-in whose warps have one lane, the same source runs on the CPU.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kw2v.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from kw2v.kernels import rng
from kw2v.text.special_tokens import EOS_ID, SOS_ID

type CudaKernel = Any  # `kernel[thread_block_count, threads_per_block](*arguments)` launches it.

WARPS_PER_THREAD_BLOCK = 4
_ALL_LANES = 0xFFFFFFFF


class KernelShape(NamedTuple):
    dim: int
    centers_per_block: int
    window: int
    shrink_window: bool
    cbow: bool
    has_subwords: bool


@dataclass(frozen=True)
class CudaCompiler:
    cuda: ModuleType
    chip: str | None = None  # Such as "sm_90", to compile without a GPU.

    def compile_kernel(self, function: Callable[..., object], is_device_function: bool = False) -> CudaKernel:
        options = {"annotations_as_signatures": False, "chip": self.chip}
        return self.cuda.jit(function, device=is_device_function, **options)

    def compile_function[Function: Callable[..., object]](self, function: Function) -> Function:
        """Compile a Python function, or the source of a CPU kernel, for calls from a CUDA kernel."""
        return self.compile_kernel(getattr(function, "py_func", function), is_device_function=True)


def build_generator_kernel(compiler: CudaCompiler, shape: KernelShape) -> CudaKernel:
    """Build a kernel with one thread for each position. It writes the same blocks as `CoupleGenerator`, uncompacted."""
    cuda = compiler.cuda
    centers_per_block = shape.centers_per_block
    window = shape.window
    shrink_window = shape.shrink_window
    generate_random_bits = compiler.compile_function(rng.generate_random_bits)
    draw_is_kept = compiler.compile_function(rng.draw_is_kept)
    draw_window = compiler.compile_function(rng.draw_window)
    draw_negative_sample = compiler.compile_function(rng.draw_negative_sample)

    def generate_blocks(
        token_ids: Int32Array, starts: Int64Array, span_length: int, keep_thresholds: NDArray[np.uint32],
        alias_table: NDArray[np.uint64], keys: NDArray[np.uint64],
        centers: Int32Array, contexts: Int32Array, context_counts: Int32Array,
    ) -> None:  # fmt: skip
        block = cuda.grid(1)
        if block >= len(starts) * span_length:
            return
        context_counts[block] = 0
        position = starts[block // span_length] + block % span_length
        if position >= len(token_ids):
            return
        if not draw_is_kept(keep_thresholds, token_ids[position], generate_random_bits(keys[0], position)):
            return
        counter = position * centers_per_block
        position_window = draw_window(window, shrink_window, generate_random_bits(keys[1], counter))

        scan = position
        left_count = 0
        while left_count < position_window and scan > 0 and token_ids[scan] != SOS_ID:
            scan -= 1
            if draw_is_kept(keep_thresholds, token_ids[scan], generate_random_bits(keys[0], scan)):
                left_count += 1
        context_count = 0
        while context_count < left_count + position_window and scan < len(token_ids):
            token_id = token_ids[scan]
            if scan != position and draw_is_kept(keep_thresholds, token_id, generate_random_bits(keys[0], scan)):
                contexts[block * 2 * window + context_count] = token_id
                context_count += 1
            if token_id == EOS_ID:
                break
            scan += 1
        context_counts[block] = context_count

        centers[block * centers_per_block] = token_ids[position]
        for column in range(1, centers_per_block):
            bits = generate_random_bits(keys[1], counter + column)
            centers[block * centers_per_block + column] = draw_negative_sample(alias_table, bits)

    return compiler.compile_kernel(generate_blocks)


def build_train_kernel(compiler: CudaCompiler, shape: KernelShape) -> CudaKernel:
    """Build a kernel in which each warp trains a contiguous partition of the blocks, one block at a time.

    Matrices are flat. A lane holds the columns `lane + lane_count × slot` of a row, so that loads and atomics coalesce.
    """
    cuda = compiler.cuda
    dim = shape.dim
    centers_per_block = shape.centers_per_block
    contexts_per_block = 2 * shape.window
    cbow = shape.cbow
    has_subwords = shape.has_subwords
    lane_count = cuda.warpsize
    shuffle_count = lane_count.bit_length() - 1
    lane_width = -(-dim // lane_count)
    tile_shape = centers_per_block, lane_width
    error_shape = WARPS_PER_THREAD_BLOCK, 1 if cbow else contexts_per_block, centers_per_block

    def sum_over_warp(value: np.float32) -> np.float32:
        for bit in range(shuffle_count):
            value += cuda.shfl_xor_sync(_ALL_LANES, value, 1 << bit)
        return value

    def accumulate_row(values: Float32Array, matrix: Float32Array, row: int, lane: int, weight: np.float32) -> None:
        for slot in range(lane_width):
            if lane_count * (slot + 1) <= dim or lane_count * slot + lane < dim:
                values[slot] += weight * matrix[np.uint64(row * dim + lane) + np.uint64(lane_count * slot)]

    def add_to_row(matrix: Float32Array, row: int, lane: int, values: Float32Array, weight: np.float32) -> None:
        for slot in range(lane_width):
            if lane_count * (slot + 1) <= dim or lane_count * slot + lane < dim:
                cuda.atomic.add(
                    matrix, np.uint64(row * dim + lane) + np.uint64(lane_count * slot), weight * values[slot]
                )

    sum_over_warp = compiler.compile_function(sum_over_warp)
    accumulate_row = compiler.compile_function(accumulate_row)
    add_to_row = compiler.compile_function(add_to_row)

    def train_blocks(
        center_matrix: Float32Array, context_matrix: Float32Array,
        center_multipliers: Float32Array, context_multipliers: Float32Array,
        subword_indices: Int32Array, subword_offsets: Int64Array,
        centers: Int32Array, contexts: Int32Array, context_counts: Int32Array,
        block_count: int, warp_count: int, learning_rate: np.float32, totals: Float64Array,
    ) -> None:  # fmt: skip
        center_values = cuda.local.array(tile_shape, np.float32)
        center_updates = cuda.local.array(tile_shape, np.float32)
        values = cuda.local.array(lane_width, np.float32)
        errors = cuda.shared.array(error_shape, np.float32)  # All lanes of a warp write equal values.
        thread = cuda.grid(1)
        warp = thread // lane_count
        lane = thread % lane_count
        local_warp = warp % WARPS_PER_THREAD_BLOCK
        if warp >= warp_count:
            return
        zero = np.float32(0)
        one = np.float32(1)
        loss = zero
        couple_count = 0
        for block in range(block_count * warp // warp_count, block_count * (warp + 1) // warp_count):
            context_count = context_counts[np.uint64(block)]
            if context_count == 0:
                continue
            # A bag is the contexts whose mean is scored: all of them with CBOW, and otherwise each one alone.
            bag_count = 1 if cbow else context_count
            bag_size = context_count if cbow else 1
            first_context = block * contexts_per_block
            for center_index in range(centers_per_block):
                for slot in range(lane_width):
                    values[slot] = zero
                accumulate_row(
                    values, center_matrix, centers[np.uint64(block * centers_per_block + center_index)], lane, one
                )
                for slot in range(lane_width):
                    center_values[center_index, slot] = values[slot]
                    center_updates[center_index, slot] = zero

            # No row is written until all errors are known, so a duplicate row's gradients use its initial values.
            for bag in range(bag_count):
                for slot in range(lane_width):
                    values[slot] = zero
                for member in range(bag_size):
                    context = contexts[np.uint64(first_context + bag + member)]
                    start = subword_offsets[context] if has_subwords else 0
                    row_count = subword_offsets[context + 1] - start if has_subwords else 1
                    for index in range(row_count):
                        row = subword_indices[np.uint64(start + index)] if has_subwords else context
                        accumulate_row(values, context_matrix, row, lane, one / np.float32(bag_size * row_count))
                likelihood = one
                for center_index in range(centers_per_block):
                    score = zero
                    for slot in range(lane_width):
                        score += center_values[center_index, slot] * values[slot]
                    sign = one if center_index == 0 else -one
                    margin = sign * sum_over_warp(score)
                    odds = cuda.libdevice.fast_expf(-abs(margin))
                    probability = cuda.libdevice.fast_fdividef(one, one + odds)
                    error = learning_rate * sign * (odds * probability if margin > zero else probability)
                    errors[local_warp, bag, center_index] = error
                    for slot in range(lane_width):
                        center_updates[center_index, slot] += error * values[slot]
                    # The loss is max(-margin, 0) - log(probability). Factors of at least 1/2 share one logarithm.
                    loss += max(-margin, zero)
                    likelihood *= probability
                    if center_index % 64 == 63 or center_index == centers_per_block - 1:
                        loss -= cuda.libdevice.fast_logf(likelihood)
                        likelihood = one
            couple_count += bag_count * centers_per_block

            for bag in range(bag_count):
                for slot in range(lane_width):
                    values[slot] = zero
                for center_index in range(centers_per_block):
                    for slot in range(lane_width):
                        values[slot] += errors[local_warp, bag, center_index] * center_values[center_index, slot]
                for member in range(bag_size):
                    context = contexts[np.uint64(first_context + bag + member)]
                    start = subword_offsets[context] if has_subwords else 0
                    row_count = subword_offsets[context + 1] - start if has_subwords else 1
                    for index in range(row_count):
                        row = subword_indices[np.uint64(start + index)] if has_subwords else context
                        add_to_row(context_matrix, row, lane, values, context_multipliers[np.uint64(row)])
            for center_index in range(centers_per_block):
                center = centers[np.uint64(block * centers_per_block + center_index)]
                for slot in range(lane_width):
                    values[slot] = center_updates[center_index, slot]
                add_to_row(center_matrix, center, lane, values, center_multipliers[np.uint64(center)])
        if lane == 0:
            cuda.atomic.add(totals, 0, np.float64(loss))
            cuda.atomic.add(totals, 1, np.float64(couple_count))

    return compiler.compile_kernel(train_blocks)


def build_regularization_kernel(compiler: CudaCompiler, shape: KernelShape) -> CudaKernel:
    """Build `Regularization.apply` for one flat matrix, with one thread for each value."""
    cuda = compiler.cuda
    dim = shape.dim

    def regularize(matrix: Float32Array, priors: Float32Array, strengths: Float32Array, fraction: np.float32) -> None:
        index = cuda.grid(1)
        if index < len(matrix):
            prior = priors[index] if index < len(priors) else np.float32(0)
            matrix[index] = prior + (matrix[index] - prior) * math.exp(-fraction * strengths[index // dim])

    return compiler.compile_kernel(regularize)

"""The couple generator, the fused step and the regularization as CUDA kernels.

The kernels are built for one `KernelShape`, so that their loops unroll and a group's context rows stay in registers.
`cuda` is a parameter: with a stand-in whose warps have one lane, the same source runs on the CPU.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from kw2v.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from kw2v.kernels.generator import spans
from kw2v.kernels.generator.blocks import GROUP_SIZE

type CudaKernel = Any  # `kernel[thread_block_count, threads_per_block](*arguments)` launches it.

WARPS_PER_THREAD_BLOCK = 4
_ALL_LANES = 0xFFFFFFFF


class KernelShape(NamedTuple):
    dim: int
    window: int
    sample_count: int  # The negative samples of a block.
    negatives: int
    shrink_window: bool
    cbow: bool
    has_subwords: bool
    adjacent: float = 0.0


@dataclass(frozen=True)
class CudaCompiler:
    cuda: ModuleType
    chip: str | None = None  # Such as "sm_90", to compile without a GPU.

    def compile_kernel(self, function: Callable[..., object], is_device_function: bool = False) -> CudaKernel:
        options = {"annotations_as_signatures": False, "chip": self.chip}
        return self.cuda.jit(function, device=is_device_function, **options)

    def compile_function[Function: Callable[..., object]](self, function: Function) -> Function:
        return self.compile_kernel(function, is_device_function=True)

    def recompile_function[Function: Callable[..., object]](self, cpu_function: Function) -> Function:
        """Compile the source of a Numba function, and of those that it calls, for calls from a CUDA kernel."""
        source = cpu_function.py_func  # type: ignore[attr-defined]
        callees = {
            name: self.recompile_function(value)
            for name in source.__code__.co_names
            if hasattr(value := source.__globals__.get(name), "py_func")
        }
        return cast(Function, self.compile_function(FunctionType(source.__code__, source.__globals__ | callees)))


def build_generator_kernel(compiler: CudaCompiler, shape: KernelShape) -> CudaKernel:
    """Build a kernel with one thread for each span. Each span has an equal share of the rows of the block arrays."""
    cuda = compiler.cuda
    shrink_window, adjacent = shape.shrink_window, shape.adjacent
    fill_span = compiler.recompile_function(spans.fill_span)

    def generate_blocks(
        token_ids: Int32Array, keep_thresholds: NDArray[np.uint32], alias_table: NDArray[np.uint64],
        keys: NDArray[np.uint64], starts: Int64Array, span_count: int, span_length: int, kept: Int64Array,
        words: Int32Array, left_counts: Int32Array, right_counts: Int32Array, negative_samples: Int32Array,
        block_stops: Int64Array,
    ) -> None:  # fmt: skip
        span = cuda.grid(1)
        if span < span_count:
            block_stops[span] = fill_span(
                token_ids, keep_thresholds, alias_table, keys, starts[span], span_length, shrink_window, adjacent,
                kept[span], words, left_counts, right_counts, negative_samples,
                span * (len(words) // len(block_stops)),
            )  # fmt: skip

    return compiler.compile_kernel(generate_blocks)


def build_train_kernel(compiler: CudaCompiler, shape: KernelShape) -> CudaKernel:
    """Build a kernel in which each warp trains a partition of the spans, one block at a time.

    Matrices are flat. A lane holds the columns `lane + lane_count × slot` of a row, so that loads and atomics coalesce.
    """
    cuda = compiler.cuda
    dim, window, sample_count, negatives, _, cbow, has_subwords, _ = shape
    sample_weight = -negatives / sample_count
    lane_count = cuda.warpsize
    shuffle_count = lane_count.bit_length() - 1
    lane_width = -(-dim // lane_count)
    tile_shape = GROUP_SIZE, lane_width
    error_shape = WARPS_PER_THREAD_BLOCK, sample_count + GROUP_SIZE + 2 * window, GROUP_SIZE

    @compiler.compile_function
    def sum_over_warp(value: np.float32) -> np.float32:
        for bit in range(shuffle_count):
            value += cuda.shfl_xor_sync(_ALL_LANES, value, 1 << bit)
        return value

    @compiler.compile_function
    def transfer_row(
        values: Float32Array, matrix: Float32Array, row: int, lane: int, weight: np.float32, is_update: bool
    ) -> None:
        """Add `weight` × `values` to the row if `is_update`, and otherwise `weight` × the row to `values`."""
        for slot in range(lane_width):
            if lane_count * (slot + 1) <= dim or lane_count * slot + lane < dim:
                index = np.uint64(row * dim + lane) + np.uint64(lane_count * slot)
                if is_update:
                    cuda.atomic.add(matrix, index, weight * values[slot])
                else:
                    values[slot] += weight * matrix[index]

    @compiler.compile_function
    def transfer_context(
        values: Float32Array, matrix: Float32Array, multipliers: Float32Array, subword_indices: Int32Array,
        subword_offsets: Int64Array, words: Int32Array, block: int, column: int, left_count: int, right_count: int,
        lane: int, is_update: bool,
    ) -> None:  # fmt: skip
        """Update or read the context row of the position at `column`: the mean of its bag of rows."""
        word_count = left_count + right_count if cbow else 1
        for neighbour in range(word_count):
            word_id = words[block, column - left_count + neighbour + (neighbour >= left_count) if cbow else column]
            start = subword_offsets[word_id] if has_subwords else 0
            row_count = subword_offsets[word_id + 1] - start if has_subwords else 1
            for index in range(row_count):
                row = subword_indices[start + index] if has_subwords else word_id
                weight = multipliers[row] if is_update else np.float32(1) / np.float32(word_count * row_count)
                transfer_row(values, matrix, row, lane, weight, is_update)

    @compiler.compile_function
    def get_weight(is_word: bool, distance: int, left_count: int, right_count: int) -> np.float32:
        """Return the signed weight of a position's pair with a negative sample, or with the word at `distance`."""
        couple_count = min(left_count + right_count, 1) if cbow else left_count + right_count
        is_true = distance == 0 if cbow else (-left_count <= distance) & (distance <= right_count) & (distance != 0)
        true_weight = np.float32(min(couple_count, 1) if is_true else 0)
        return true_weight if is_word else np.float32(sample_weight) * np.float32(couple_count)

    def train_blocks(
        center_matrix: Float32Array, context_matrix: Float32Array,
        center_multipliers: Float32Array, context_multipliers: Float32Array,
        subword_indices: Int32Array, subword_offsets: Int64Array,
        words: Int32Array, left_counts: Int32Array, right_counts: Int32Array, negative_samples: Int32Array,
        block_stops: Int64Array, span_count: int, warp_count: int, learning_rate: np.float32, totals: Float64Array,
    ) -> None:  # fmt: skip
        tile = cuda.local.array(tile_shape, np.float32)
        tile_updates = cuda.local.array(tile_shape, np.float32)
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
        true_count = 0
        for span in range(span_count * warp // warp_count, span_count * (warp + 1) // warp_count):
            for block in range(span * (len(words) // len(block_stops)), block_stops[span]):
                for member in range(GROUP_SIZE):
                    for slot in range(lane_width):
                        tile[member, slot] = tile_updates[member, slot] = zero
                first = last = 0  # The center words, relative to the group's first position.
                for member in range(GROUP_SIZE):
                    left_count = left_counts[block, member]
                    right_count = right_counts[block, member]
                    first = min(first, member if cbow else member - left_count)
                    last = max(last, member if cbow else member + right_count)
                    true_count += min(left_count + right_count, 1) if cbow else left_count + right_count
                    for slot in range(lane_width):
                        values[slot] = zero
                    transfer_context(
                        values, context_matrix, context_multipliers, subword_indices, subword_offsets, words, block,
                        window + member, left_count, right_count, lane, False,
                    )  # fmt: skip
                    for index in range(GROUP_SIZE):  # Constant indices keep the tiles in registers.
                        for slot in range(lane_width):
                            tile[index, slot] += np.float32(index == member) * values[slot]

                # No row is written until all errors are known, so a repeated row's gradients use its initial values.
                word_count = last + 1 - first
                for center in range(word_count + sample_count):
                    is_word = center < word_count
                    center_id = (
                        words[block, window + first + center]
                        if is_word
                        else negative_samples[block, center - word_count]
                    )
                    for slot in range(lane_width):
                        values[slot] = zero
                    transfer_row(values, center_matrix, center_id, lane, one, False)
                    for member in range(GROUP_SIZE):
                        score = zero
                        for slot in range(lane_width):
                            score += tile[member, slot] * values[slot]
                        weight = get_weight(
                            is_word, first + center - member, left_counts[block, member], right_counts[block, member]
                        )
                        margin = sum_over_warp(score if is_word else -score)
                        odds = cuda.libdevice.fast_expf(-abs(margin))
                        probability = cuda.libdevice.fast_fdividef(one, one + odds)
                        loss += abs(weight) * (max(-margin, zero) - cuda.libdevice.fast_logf(probability))
                        error = learning_rate * weight * (odds * probability if margin > zero else probability)
                        errors[local_warp, center, member] = error
                        for slot in range(lane_width):
                            tile_updates[member, slot] += error * values[slot]

                for center in range(word_count + sample_count):
                    is_word = center < word_count
                    center_id = (
                        words[block, window + first + center]
                        if is_word
                        else negative_samples[block, center - word_count]
                    )
                    for slot in range(lane_width):
                        values[slot] = zero
                        for member in range(GROUP_SIZE):
                            values[slot] += errors[local_warp, center, member] * tile[member, slot]
                    transfer_row(values, center_matrix, center_id, lane, center_multipliers[center_id], True)
                for member in range(GROUP_SIZE):
                    for slot in range(lane_width):
                        values[slot] = zero
                        for index in range(GROUP_SIZE):
                            values[slot] += np.float32(index == member) * tile_updates[index, slot]
                    transfer_context(
                        values, context_matrix, context_multipliers, subword_indices, subword_offsets, words, block,
                        window + member, left_counts[block, member], right_counts[block, member], lane, True,
                    )  # fmt: skip
        if lane == 0:
            cuda.atomic.add(totals, 0, np.float64(loss))
            cuda.atomic.add(totals, 1, np.float64(true_count * (1 + negatives)))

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

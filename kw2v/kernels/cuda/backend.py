"""The fused train step on an NVIDIA GPU.

The token ids and both matrices stay on the device. A step sends only its span starts, from which one kernel generates
the blocks that another trains on.
"""

import dataclasses
import functools
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from kw2v.arrays import Array, Float32Array, FloatArray, IntArray
from kw2v.errors import Kw2vError
from kw2v.kernels.backend import StepTotals, validate_matrices
from kw2v.kernels.concurrency import choose_concurrent_block_count, compute_expected_counts, compute_step_caps
from kw2v.kernels.cpu.backend import CpuBackend
from kw2v.kernels.cuda import kernels as cuda_kernels
from kw2v.kernels.cuda.kernels import WARPS_PER_THREAD_BLOCK, CudaKernel, KernelShape
from kw2v.kernels.generator.couples import CoupleGenerator
from kw2v.kernels.generator.spans import SCRATCH_COLUMN_COUNT
from kw2v.kernels.regularization import Regularization
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings
from kw2v.text.special_tokens import EOS_ID, FIRST_WORD_ID, SOS_ID

type DeviceArray = Any

WARPS_PER_MULTIPROCESSOR = 4
_MIN_THREAD_BLOCKS = 128  # Numba warns of a smaller grid. Surplus threads return at once.
_CHECK_TOLERANCE = 0.05  # Relative error of the updates in `verify_against_cpu`.


@functools.cache
def _build_kernels(cuda: ModuleType, shape: KernelShape) -> tuple[CudaKernel, CudaKernel, CudaKernel]:
    compiler = cuda_kernels.CudaCompiler(cuda)
    return (
        cuda_kernels.build_generator_kernel(compiler, shape),
        cuda_kernels.build_train_kernel(compiler, shape),
        cuda_kernels.build_regularization_kernel(compiler, shape),
    )


class CudaBackend:
    """A `Backend` whose matrices are in GPU memory. `cuda` is the module `numba_cuda_mlir.cuda`.

    `warp_count` blocks are trained concurrently. By default it is as large as the GPU and the corpus allow.
    """

    def __init__(
        self,
        cuda: ModuleType,
        center: FloatArray,
        context: FloatArray,
        settings: Settings,
        subwords: RaggedIndices | None,
        generator: CoupleGenerator,
        warp_count: int | None = None,
    ) -> None:
        validate_matrices(center, context, subwords)
        token_ids = generator.token_ids
        if len(generator.counts) != len(center) or token_ids.view(np.uint32).max() >= len(center):
            raise Kw2vError(f"The corpus has an id outside the range 0 to {len(center) - 1}.")
        self._cuda = cuda
        self._shape = KernelShape(
            center.shape[1],
            settings.window,
            generator.block_widths[-1],
            settings.negatives,
            settings.shrink_window,
            settings.cbow,
            bool(subwords),
            float(settings.adjacent),
        )
        self._generate_kernel, self._train_kernel, self._regularize_kernel = _build_kernels(cuda, self._shape)
        expected_counts = compute_expected_counts(generator.counts, generator.counts, subwords, settings)
        max_warp_count = WARPS_PER_MULTIPROCESSOR * cuda.get_current_device().MULTIPROCESSOR_COUNT
        self.warp_count = warp_count or choose_concurrent_block_count(expected_counts, max_warp_count)
        self.step_caps = compute_step_caps(expected_counts, settings.negatives, self.warp_count)
        self.set_learning_rate_multipliers([np.ones(len(center)), np.ones(len(context))])
        self.set_matrices([center, context])

        indices, offsets = subwords or (np.zeros(0), np.zeros(0))
        self._subwords = self._copy_to_device(indices, np.int32), self._copy_to_device(offsets, np.int64)
        self._token_ids = self._copy_to_device(token_ids, np.int32)
        self._keep_thresholds = self._copy_to_device(generator.keep_thresholds, np.uint32)
        self._alias_table = self._copy_to_device(generator.alias_table, np.uint64)
        self._span_length = generator.span_length
        self._span_capacity = generator.max_span_count
        kept_count = generator.span_length + generator.block_widths[0]
        self._kept = cuda.device_array((self._span_capacity, kept_count, SCRATCH_COLUMN_COUNT), np.int64)
        block_capacity = self._span_capacity * generator.max_blocks_per_span
        self._blocks = [cuda.device_array((block_capacity, width), np.int32) for width in generator.block_widths]
        self._block_stops = cuda.device_array(self._span_capacity, np.int64)

    def _copy_to_device(self, values: Array, dtype: type[np.generic]) -> DeviceArray:
        """Copy `values` to a flat device array. An empty one becomes a single zero, since CUDA allocates no 0 bytes."""
        return self._cuda.to_device(np.ascontiguousarray(values if values.size else [0], dtype).reshape(-1))

    def _launch_kernel(self, kernel: CudaKernel, thread_count: int, *arguments: object) -> None:
        threads_per_block = WARPS_PER_THREAD_BLOCK * self._cuda.warpsize
        kernel[max(_MIN_THREAD_BLOCKS, -(-thread_count // threads_per_block)), threads_per_block](*arguments)

    def generate_batch(self, generator: CoupleGenerator, step: int | None) -> tuple[IntArray, IntArray]:
        starts, keys = generator.get_spans(step)
        return starts[:, None], keys[None].view(np.int64)

    def train_batch(self, batch: Sequence[IntArray], learning_rate: float) -> StepTotals:
        starts, keys = batch
        if len(starts) > self._span_capacity or starts.min(initial=0) < 0:
            raise Kw2vError("The batch is not from the generator that this backend was created with.")
        totals = self._copy_to_device(np.zeros(2), np.float64)
        self._launch_kernel(
            self._generate_kernel, len(starts),
            self._token_ids, self._keep_thresholds, self._alias_table,
            self._copy_to_device(keys.view(np.uint64), np.uint64), self._copy_to_device(starts, np.int64),
            len(starts), self._span_length, self._kept, *self._blocks, self._block_stops,
        )  # fmt: skip
        self._launch_kernel(
            self._train_kernel, self.warp_count * self._cuda.warpsize,
            *self._matrices, *self._multipliers, *self._subwords, *self._blocks, self._block_stops,
            len(starts), self.warp_count, np.float32(learning_rate), totals,
        )  # fmt: skip
        loss, couple_count = totals.copy_to_host()
        return StepTotals(float(loss), int(couple_count))

    def set_learning_rate_multipliers(self, multipliers: Sequence[FloatArray]) -> None:
        self._multipliers = [
            self._copy_to_device(values * caps, np.float32)
            for values, caps in zip(multipliers, self.step_caps, strict=True)
        ]

    def set_regularization(self, regularization: Regularization) -> None:
        self._regularization = [
            (self._copy_to_device(priors, np.float32), self._copy_to_device(strengths, np.float32))
            for priors, strengths in zip(*regularization, strict=True)
        ]

    def apply_regularization(self, fraction: float) -> None:
        for matrix, (priors, strengths) in zip(self._matrices, self._regularization, strict=True):
            self._launch_kernel(self._regularize_kernel, matrix.size, matrix, priors, strengths, np.float32(fraction))

    def get_matrices(self) -> list[Float32Array]:
        return [matrix.copy_to_host().reshape(-1, self._shape.dim) for matrix in self._matrices]

    def set_matrices(self, matrices: Sequence[FloatArray]) -> None:
        self._matrices: list[DeviceArray] = []  # Frees the previous ones before the upload.
        self._matrices = [self._copy_to_device(matrix, np.float32) for matrix in matrices]


def verify_against_cpu(cuda: ModuleType, settings: Settings, has_subwords: bool) -> None:
    """Train one step of a tiny random corpus on both devices, with the kernels for `settings`, and compare them."""
    random = np.random.default_rng(0)
    vocabulary_size = 24
    token_ids = random.integers(FIRST_WORD_ID, vocabulary_size, (4, 12))
    token_ids[:, 0] = SOS_ID
    token_ids[:, -1] = EOS_ID
    token_ids = token_ids.ravel()
    settings = dataclasses.replace(settings, sample=0.02, threads=1)
    generator = CoupleGenerator(token_ids, np.bincount(token_ids, minlength=vocabulary_size), settings, 1)
    subwords = None
    if has_subwords:
        word_ids = np.arange(vocabulary_size)
        subwords = RaggedIndices.from_pairs(np.tile(word_ids, 2), np.append(word_ids, word_ids // 4), vocabulary_size)
    initial = random.normal(0, settings.dim**-0.25, (2, vocabulary_size, settings.dim)).astype(np.float32)
    # The rate is small enough that the order of the updates does not affect the result.
    learning_rate = 0.004 / ((8 + settings.negatives) * settings.dim**0.5)
    cuda_backend = CudaBackend(cuda, initial[0], initial[1], settings, subwords, generator, warp_count=6)
    cpu_backend = CpuBackend(initial[0], initial[1], settings, subwords)
    cpu_backend.set_learning_rate_multipliers(cuda_backend.step_caps)
    results = []
    for backend in (cpu_backend, cuda_backend):
        totals = backend.train_batch(backend.generate_batch(generator, 0), learning_rate)
        results.append((totals, np.array(backend.get_matrices()) - initial))
    (cpu_totals, cpu_updates), (cuda_totals, cuda_updates) = results
    error = np.linalg.norm(cuda_updates - cpu_updates) / np.linalg.norm(cpu_updates)
    if not (error < _CHECK_TOLERANCE and np.allclose(cuda_totals, cpu_totals, rtol=_CHECK_TOLERANCE)):
        raise Kw2vError(
            f"The GPU's test step differs from the CPU's: relative error {error:.2g}, loss {cuda_totals.loss:.6g} "
            f"instead of {cpu_totals.loss:.6g}. Use `device=cpu`, or update the NVIDIA driver."
        )

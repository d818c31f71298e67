"""Selecting the device of the fused step, and creating its backend."""

import importlib
import importlib.util
from types import ModuleType

from kw2v.arrays import FloatArray
from kw2v.errors import Kw2vError
from kw2v.kernels.backend import Backend
from kw2v.kernels.cpu.backend import CpuBackend
from kw2v.kernels.cuda.backend import CudaBackend, verify_against_cpu
from kw2v.kernels.generator.blocks import GROUP_SIZE
from kw2v.kernels.generator.couples import CoupleGenerator
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings

CUDA_TOKENS_PER_STEP = 2**21
_MAX_CUDA_CENTERS = 376  # With the group's own words, the errors of four blocks must fit in 48 KB of shared memory.
_MAX_CUDA_DIM = 4096  # A group's context rows and their updates are in each thread's local memory.


def load_cuda() -> ModuleType:
    """Import the CUDA runtime, and check that it finds a GPU."""
    if not importlib.util.find_spec("numba_cuda_mlir"):
        raise Kw2vError('`device=cuda` needs the extra "cuda". In kw2v\'s clone, run: pip install ".[cuda]"')
    cuda = importlib.import_module("numba_cuda_mlir.cuda")
    if not cuda.is_available():
        raise Kw2vError(
            "`device=cuda` found no NVIDIA GPU with a working driver. Check nvidia-smi, or use `device=cpu`."
        )
    return cuda


def _validate_cuda_settings(settings: Settings) -> None:
    if settings.repeatable:
        reason = "`repeatable=True`, since the order of a GPU's updates varies"
    elif settings.sequential:
        reason = "`sequential=True`, since a GPU trains many positions at once"
    elif settings.dim > _MAX_CUDA_DIM:
        reason = f"`dim` above {_MAX_CUDA_DIM:,}"
    elif 2 * settings.window + GROUP_SIZE * settings.negatives > _MAX_CUDA_CENTERS:
        reason = f"2 × `window` + {GROUP_SIZE} × `negatives` above {_MAX_CUDA_CENTERS}"
    else:
        return
    raise Kw2vError(f"`device=cuda` does not support {reason}. Use `device=cpu`.")


def _validate_cuda_memory(cuda: ModuleType, settings: Settings, token_count: int, row_count: int) -> None:
    """`row_count` is the total of both matrices. Each row may also have a prior."""
    position_bytes = 48 + 4 * settings.negatives + 2 * settings.window  # Of the blocks and the generator's scratch.
    step_bytes = min(token_count, CUDA_TOKENS_PER_STEP) * position_bytes
    required_bytes = 4 * token_count + 8 * row_count * settings.dim + step_bytes
    free_bytes = cuda.current_context().get_memory_info().free
    if required_bytes > free_bytes:
        raise Kw2vError(
            f"`device=cuda` needs {required_bytes / 1e9:.1f} GB of GPU memory, but {free_bytes / 1e9:.1f} GB is free. "
            "Lower `dim`, raise `min_count`, or use `device=cpu`."
        )


def select_device(settings: Settings) -> str:
    """Resolve `settings.device`. "auto" selects the CPU, since the CUDA backend's speed has not been measured."""
    if settings.device != "cuda":
        return "cpu"
    _validate_cuda_settings(settings)
    load_cuda()
    return "cuda"


def create_fused_backend(
    center: FloatArray,
    context: FloatArray,
    settings: Settings,
    subwords: RaggedIndices | None,
    generator: CoupleGenerator,
) -> Backend:
    """Create the backend for a resolved `settings.device`."""
    if settings.device != "cuda":
        return CpuBackend(center, context, settings, subwords)
    cuda = load_cuda()
    _validate_cuda_memory(cuda, settings, len(generator.token_ids), len(center) + len(context))
    verify_against_cpu(cuda, settings, subwords is not None)
    return CudaBackend(cuda, center, context, settings, subwords, generator)


def get_device_name(device: str) -> str:
    return str(load_cuda().get_current_device().name) if device == "cuda" else "CPU"

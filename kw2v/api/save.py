"""Writing a complete word2vec model directory: the arrays, the Keras exports, the plots and the report."""

import contextlib
import functools
import gc
import operator
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

from kw2v.api.report_files import write_report_files
from kw2v.files.atomic_write import DirectoryOutput
from kw2v.storage.checksums import map_array
from kw2v.storage.model_directory import KERAS_FILE
from kw2v.storage.word2vec_directory import record_keras_file, write_word2vec
from kw2v.training.keras_types import KerasModel
from kw2v.training.result import TrainingResult

_LARGE_MATRIX_BYTES = 2**27  # At or above this size, saving uses a slower method with a lower peak memory.


def _save_large_model(model: KerasModel, path: Path) -> None:
    """Write the same archive as `model.save`, which would make two copies of each matrix and zip them in memory."""
    from kw2v.training.couple_model import get_embedding_matrices

    layers = [layer for layer in model.layers if layer.trainable_weights]
    with contextlib.ExitStack() as stack:
        for layer, matrix in zip(layers, get_embedding_matrices(model), strict=True):
            layer.save_own_variables = lambda store, matrix=matrix: operator.setitem(store, "0", matrix)
            stack.callback(delattr, layer, "save_own_variables")
        directory = stack.enter_context(tempfile.TemporaryDirectory(dir=path.parent))
        model.save(directory, zipped=False)
        with zipfile.ZipFile(path, "w") as archive:
            for member in filter(Path.is_file, Path(directory).iterdir()):
                archive.write(member, member.name)


def _write_keras_file(result: TrainingResult, is_large: bool, path: Path) -> None:
    model = result.get_model()
    _save_large_model(model, path) if is_large else model.save(path)
    record_keras_file(path.parent)


def _raise_write_error(message: str, path: Path) -> None:
    raise OSError(message)


def write_model_directory(
    output: DirectoryOutput, result: TrainingResult, extra_files: Mapping[str, Callable[[Path], object]] = {}
) -> None:
    """Write `result` to `output`. `extra_files` maps further file names to functions that write them."""
    from kw2v.layers.keras_scope import isolate_keras
    from kw2v.layers.saved_model import write_saved_model

    state = result.state
    is_large = state.center.nbytes >= _LARGE_MATRIX_BYTES
    with output.stage_files() as directory, isolate_keras():
        # Unlike the cached `result.vectors`, these temporary vectors are freed before Keras copies a matrix.
        write_word2vec(directory, state, state.build_vectors())
        output.add_optional_file(KERAS_FILE, functools.partial(_write_keras_file, result, is_large))
        vectors = result.vectors
        if is_large and result.output and not state.ngrams:  # Free the matrices before the SavedModel export.
            state.center = map_array(directory / "center.npy")
            state.context = state.composed_context = map_array(directory / "context.npy")
            gc.collect()  # The temporary Keras model, which also references them, is in a reference cycle.
        with write_report_files(directory, output.path.name, vectors) as report_errors:
            output.add_optional_file("saved_model", functools.partial(write_saved_model, vectors))
            for name, write_file in extra_files.items():
                output.add_optional_file(name, write_file)
        for name, message in report_errors.items():
            output.add_optional_file(name, functools.partial(_raise_write_error, message))

"""Reserving and writing a word2vec model directory: the arrays, the Keras exports, the plots and the report."""

import contextlib
import functools
import operator
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kw2v.errors import Kw2vError
from kw2v.files.paths import PathLike
from kw2v.files.writing.atomic_write import DirectoryOutput, PartialSaveError
from kw2v.progress import log_progress
from kw2v.settings import validate_number
from kw2v.storage.model_directory import KERAS_FILE, ModelDirectory, create_model_output
from kw2v.storage.schema import WORD2VEC
from kw2v.storage.word2vec_directory import record_keras_file, write_word2vec
from kw2v.training.checkpoint import Checkpoint
from kw2v.training.distributed.cluster import Cluster
from kw2v.training.keras_types import KerasModel
from kw2v.training.result import TrainingResult

type FileWriter = Callable[[Path], object]

_LARGE_MATRIX_BYTES = 2**27  # At or above this size, saving uses a slower method with a lower peak memory.


@contextlib.contextmanager
def reserve_output(
    output: PathLike | None,
    overwrite: bool,
    resume: bool,
    checkpoint_seconds: float,
    cluster: Cluster | None,
    verbose: bool,
) -> Iterator[tuple[DirectoryOutput, Checkpoint] | tuple[None, None]]:
    """Lock `output`, and yield it with its checkpoint. Of a cluster's workers, only the chief has them."""
    interval_seconds = validate_number("checkpoint_seconds", checkpoint_seconds, float, 0, 10**9)
    if resume and output is None:
        raise Kw2vError("`resume=True` needs the `output` of the interrupted run.")
    if output is None or (cluster and cluster.rank > 0):
        yield None, None
        return
    checkpoint = Checkpoint(Path(os.path.realpath(Path(output).expanduser())), interval_seconds, resume)
    has_checkpoint = os.path.exists(checkpoint.path)
    if has_checkpoint and not (resume or overwrite):
        raise Kw2vError(
            f"{checkpoint.path} holds an interrupted run. "
            "Add `resume=True` to continue it, or `overwrite=True` to restart."
        )
    with create_model_output(output, overwrite or checkpoint.allows_overwrite()) as directory:
        if resume and not has_checkpoint:
            log_progress(f"There is no checkpoint {checkpoint.path}, so training starts at step 0.", verbose)
        yield directory, checkpoint


def save_result(result: TrainingResult, output: DirectoryOutput, checkpoint: Checkpoint) -> None:
    """Write the model directory. If that fails, keep the finished run as a checkpoint."""
    result.output = output.path
    try:
        write_model_directory(output, result)
    except PartialSaveError:
        checkpoint.remove()
        raise
    except Kw2vError as error:
        output.discard()
        checkpoint.save([result.state.center, result.state.context])
        if checkpoint.path.exists():
            raise Kw2vError(
                f"{error} The training is kept in {checkpoint.path}: add `resume=True` to save it."
            ) from None
        raise
    checkpoint.remove()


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


def _write_keras_file(result: TrainingResult, path: Path) -> None:
    if result.state.center.nbytes >= _LARGE_MATRIX_BYTES:
        _save_large_model(result.model, path)
    else:
        result.model.save(path)
    record_keras_file(path.parent)


def _create_report_writers(directory: Path, title: str, result: TrainingResult) -> dict[str, FileWriter]:
    from kw2v.report.figures import save_figure
    from kw2v.report.plots import plot_losses, plot_words
    from kw2v.report.words_page import render_words_page

    state, vectors, metadata = result.state, result.vectors, ModelDirectory.open(directory, WORD2VEC).metadata
    return {
        "report.html": lambda path: path.write_bytes(render_words_page(vectors, title, metadata)),
        "loss.png": lambda path: save_figure(plot_losses(state.losses, state.settings.sequential), path),
        "pca.png": lambda path: save_figure(plot_words(vectors), path),
    }


def write_model_directory(
    output: DirectoryOutput, result: TrainingResult, extra_files: Mapping[str, FileWriter] = {}
) -> None:
    """Write `result` to `output`. `extra_files` maps further file names to functions that write them."""
    from kw2v.layers.keras_scope import isolate_keras
    from kw2v.layers.saved_model import write_saved_model

    with output.stage_files() as directory, isolate_keras(), ThreadPoolExecutor(2) as executor:
        write_word2vec(directory, result.state, result.vectors)
        # The page's t-SNE and the plots' encoding release the GIL, so they overlap the exports.
        report_writers = _create_report_writers(directory, output.path.name, result)
        futures = {name: executor.submit(write, directory / name) for name, write in report_writers.items()}
        output.add_optional_file(KERAS_FILE, functools.partial(_write_keras_file, result))
        output.add_optional_file("saved_model", functools.partial(write_saved_model, result.vectors))
        for name, write_file in extra_files.items():
            output.add_optional_file(name, write_file)
        for name, future in futures.items():
            output.add_optional_file(name, lambda _, future=future: future.result())  # type: ignore[misc]

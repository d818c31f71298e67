"""`kw2v.train`: from any corpus to word vectors and a model directory."""

import contextlib
import os
from pathlib import Path
from typing import Unpack

from kw2v.api.save import write_model_directory
from kw2v.corpus.documents import CorpusInput
from kw2v.corpus.tokenize import StopWords
from kw2v.errors import Kw2vError
from kw2v.files.atomic_write import DirectoryOutput, PartialSaveError
from kw2v.files.paths import PathLike
from kw2v.pretrained.loading import PretrainedLike
from kw2v.progress import log_progress
from kw2v.settings import Settings, document_settings, validate_number
from kw2v.storage.model_directory import create_model_output
from kw2v.training.checkpoint import DEFAULT_INTERVAL_SECONDS, Checkpoint
from kw2v.training.distributed.workers import DEFAULT_TIMEOUT_SECONDS, join_cluster
from kw2v.training.interrupts import TrainingInterrupt
from kw2v.training.job import TrainingJob, TrainingKeywords
from kw2v.training.keras_types import Callbacks, OptimizerLike
from kw2v.training.result import TrainingResult


def _save_result(job: TrainingJob, result: TrainingResult, output: DirectoryOutput, checkpoint: Checkpoint) -> None:
    """Write the model directory. If that fails, keep the finished run as a checkpoint."""
    result.output = output.path
    try:
        write_model_directory(output, result)
    except PartialSaveError:
        checkpoint.remove()
        raise
    except Kw2vError as error:
        output.discard()
        assert job.trainer
        job.trainer.save_checkpoint([result.state.center, result.state.context])
        if checkpoint.path.exists():
            raise Kw2vError(
                f"{error} The training is kept in {checkpoint.path}: add `resume=True` to save it."
            ) from None
        raise
    checkpoint.remove()


@document_settings(Settings)
def train(
    corpus: CorpusInput,
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    resume: bool = False,
    checkpoint_seconds: float = DEFAULT_INTERVAL_SECONDS,
    pretrained: PretrainedLike | None = None,
    stop_words: StopWords | None = None,
    continue_from: PathLike | None = None,
    worker_timeout: float | None = DEFAULT_TIMEOUT_SECONDS,
    preset: str | None = None,
    optimizer: OptimizerLike | None = None,
    callbacks: Callbacks = (),
    verbose: bool = False,
    **settings: Unpack[TrainingKeywords],
) -> TrainingResult:
    """Train word vectors, as `kw2v train` does.

    `corpus`: strings or token lists (any iterable, read once), a DataFrame, a path, or a list of paths.
    `output`: the model directory to write, with a checkpoint beside it. With None, nothing is written.
    `overwrite`: replace an existing model.
    `resume`: continue from the checkpoint of an interrupted run.
    `checkpoint_seconds`: the interval between checkpoints.
    `pretrained`: initial embeddings: "english", a Hugging Face model's name or directory, or any vectors.
    `stop_words`: words to exclude, as a list or a file.
    `continue_from`: a model directory to train further.
    `worker_timeout`: the seconds to wait for the other workers of TF_CONFIG. With None, TF_CONFIG is ignored.
    `preset`: "textbook" for the method without refinements.
    `optimizer`: any Keras optimizer or its name, which selects the graph step.
    `callbacks`: Keras callbacks, which see the current weights.
    `verbose`: show progress on standard error.
    `column`, `encoding`, `separator`: read options, for a file in which they cannot be detected.
    `group_by`, `order_by`: the columns that group a long table's items into baskets, and sort each basket.

    The other `settings`:

    {settings}
    """
    job = TrainingJob(
        corpus,
        settings,
        pretrained=pretrained,
        stop_words=stop_words,
        continue_from=continue_from,
        preset=preset,
        optimizer=optimizer,
    )
    if resume and output is None:
        raise Kw2vError("`resume=True` needs the `output` of the interrupted run.")
    interval_seconds = validate_number("checkpoint_seconds", checkpoint_seconds, float, 0, 10**9)
    with join_cluster(worker_timeout, job.get_shared_settings(), verbose) as cluster, contextlib.ExitStack() as stack:

        def lock_output() -> tuple[DirectoryOutput, Checkpoint] | tuple[None, None]:
            if output is None or (cluster and cluster.rank > 0):  # Only the chief writes.
                return None, None
            checkpoint = Checkpoint(Path(os.path.realpath(Path(output).expanduser())), interval_seconds, resume)
            has_checkpoint = os.path.exists(checkpoint.path)
            if has_checkpoint and not (resume or overwrite):
                raise Kw2vError(
                    f"{checkpoint.path} holds an interrupted run. "
                    "Add `resume=True` to continue it, or `overwrite=True` to restart."
                )
            directory_output = stack.enter_context(
                create_model_output(output, overwrite or checkpoint.allows_overwrite())
            )
            if resume and not has_checkpoint:
                log_progress(f"There is no checkpoint {checkpoint.path}, so training starts at step 0.", verbose)
            return directory_output, checkpoint

        directory_output, checkpoint = cluster.propagate_errors(lock_output) if cluster else lock_output()
        try:
            result = job.run(callbacks, verbose, checkpoint, cluster)
        except TrainingInterrupt:
            if checkpoint and not checkpoint.is_current:
                raise KeyboardInterrupt("Stopped.") from None
            status = f"Saved {checkpoint.path}." if checkpoint else "The chief has saved a checkpoint."
            raise KeyboardInterrupt(f"Stopped. {status} To continue, run it again with `resume=True`.") from None
        if directory_output and checkpoint:
            _save_result(job, result, directory_output, checkpoint)
    return result

"""`kw2v.train`: the whole pipeline, from a corpus to word vectors and a model directory."""

from typing import Unpack

import kw2v  # Its names load on first use, so TensorFlow's import overlaps the reading of the corpus.
from kw2v.api.save import reserve_output, save_result
from kw2v.corpus.documents import CorpusInput
from kw2v.corpus.tokenize import StopWords
from kw2v.files.paths import PathLike
from kw2v.pretrained.loading import PretrainedLike
from kw2v.settings import select_step, validate_parameter_names
from kw2v.training.checkpoint import DEFAULT_INTERVAL_SECONDS
from kw2v.training.couple_dataset import TrainingKeywords
from kw2v.training.distributed.launcher import join_cluster
from kw2v.training.keras_types import Callbacks, OptimizerLike
from kw2v.training.result import TrainingResult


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
    distributed: bool = True,
    preset: str | None = None,
    optimizer: OptimizerLike | None = None,
    callbacks: Callbacks = (),
    verbose: bool = False,
    **settings: Unpack[TrainingKeywords],
) -> TrainingResult:
    """Train word vectors, as the command `kw2v train` does.

    Args:
        corpus: Strings or token lists (any iterable, read once), a DataFrame, a path, or a list of paths.
        output: The model directory to write, with a checkpoint beside it. With None, nothing is written.
        overwrite: Replace an existing model.
        resume: Continue from the checkpoint of an interrupted run.
        checkpoint_seconds: The interval between checkpoints.
        pretrained: Embeddings to start from: "english", "hf:OWNER/NAME", a Hugging Face model's directory, or vectors.
        stop_words: Words to exclude, as a list or a file.
        continue_from: A model directory to train further.
        distributed: Under `mpiexec` or `srun`, train one model with the other workers. If False, train alone.
        preset: "textbook" for the method without refinements.
        optimizer: A Keras optimizer or its name, which selects the graph step.
        callbacks: Keras callbacks, as in `kw2v.fit_couple_model`.
        verbose: Show progress on standard error.
        **settings: The settings that `kw2v.Word2Vec` lists, such as `dim` and `epochs`, and the read options.
            `column`, `encoding`, `separator` and `header` are detected by default. `group_by` names the columns that
            group a long table's items into baskets, and `order_by` the column that sorts each basket.

    Returns:
        A `TrainingResult`, with `vectors`, the Keras `model`, a `summary` and the `output` directory.

    Raises:
        Kw2vError: If an argument or the corpus is invalid, `output` exists, or the loss diverges.

    Example:

    >>> train(["Oil prices fall", "Oil prices rise"], dim=8, epochs=2).vectors
    <WordVectors: 4 words, 8 dimensions>
    """
    validate_parameter_names(settings, TrainingKeywords.__optional_keys__)
    settings["step"] = select_step(settings.get("step"), bool(optimizer))
    with (
        join_cluster(distributed) as cluster,
        reserve_output(output, overwrite, resume, checkpoint_seconds, cluster, verbose) as (directory, checkpoint),
    ):
        verbose = verbose and not (cluster and cluster.rank)

        # 1. The dataset: the corpus as token ids, from which the couple generator feeds tf.data.
        couples = kw2v.make_couple_dataset(
            corpus,
            preset=preset,
            stop_words=stop_words,
            pretrained=pretrained,
            continue_from=continue_from,
            cluster=cluster,
            **settings,
        )
        # 2. The functional model: two Embedding layers, their dot product and a sigmoid.
        model = kw2v.build_couple_model(couples=couples)
        # 3. model.fit, with the fused train step.
        history = kw2v.fit_couple_model(
            model, couples, optimizer=optimizer, callbacks=callbacks, verbose=verbose, checkpoint=checkpoint
        )
        # 4. The word vectors, from the model's weights.
        result = TrainingResult.from_keras(model, couples, history)
        # 5. The export: the vectors, model.keras, a SavedModel, the plots and the report.
        if directory and checkpoint:
            save_result(result, directory, checkpoint)
    return result

"""`fit_couple_model`: batches from the couple generator pass through `tf.data` and `model.fit` into a backend."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from kw2v.arrays import IntArray
from kw2v.errors import Kw2vError
from kw2v.kernels import devices
from kw2v.layers.keras_scope import isolate_keras
from kw2v.settings import AUTO, Settings, select_step
from kw2v.storage.model_directory import wrap_load_errors
from kw2v.training.callbacks import (
    Checkpointing,
    ClusterStopping,
    ProgressBar,
    copy_weights_to_model,
    wrap_user_callbacks,
)
from kw2v.training.checkpoint import Checkpoint, CheckpointMetadata, Snapshot, get_resume_settings
from kw2v.training.couple_dataset import CoupleDataset
from kw2v.training.couple_model import (
    compile_model,
    get_embedding_matrices,
    get_embedding_variables,
    validate_couple_model,
)
from kw2v.training.keras_types import Callbacks, OptimizerLike
from kw2v.training.placement import select_graph_device
from kw2v.training.state import TrainingState
from kw2v.training.tf_data import build_step_dataset
from kw2v.training.trainer import DivergedError, Trainer, create_training_state


def fit_couple_model(
    model: keras.Model,
    couples: CoupleDataset,
    *,
    epochs: int | None = None,
    learning_rate: float | None = None,
    step: str | None = None,
    device: str | None = None,
    optimizer: OptimizerLike | None = None,
    callbacks: Callbacks | None = None,
    verbose: bool = False,
    checkpoint: Checkpoint | None = None,
) -> keras.callbacks.History:
    """Train `model` on `couples` with `model.fit`, whose train function is replaced by kw2v's much faster step.

    Training starts from the model's current weights. An uncompiled model is compiled with binary cross-entropy and
    SGD, and a compiled one keeps its optimizer. Each setting that is None or not listed here is that of `couples`.

    Args:
        model: A model from `build_couple_model`, or the `model.keras` of a model directory.
        couples: The result of `make_couple_dataset`.
        epochs: The number of passes over the corpus.
        learning_rate: The initial learning rate, in place of the optimizer's. With plain SGD it decays to zero.
        step: "fused" for the compiled SGD step, or "graph" for the model's own layers and automatic differentiation.
            The default is "fused", unless there is another optimizer than plain SGD.
        device: "cpu" or "cuda".
        optimizer: A Keras optimizer or its name. The model is compiled with a copy of it.
        callbacks: Keras callbacks. They see the current weights, and may change them, the learning rate or
            `stop_training`. One with batch hooks slows training, since the weights are then copied at each step.
        verbose: Show a progress bar on standard error.
        checkpoint: The checkpoint that `kw2v.train` saves and resumes. Otherwise use `BackupAndRestore`.

    Returns:
        Keras's `History`. `history["loss"]` has each epoch's mean loss per couple, and `params["settings"]` has the
        settings that were used.

    Raises:
        Kw2vError: If `model` has other layers, another loss or metrics, which need stock `fit`; if it does not match
            `couples`; or if the loss diverges.

    Example:

    >>> import kw2v
    >>> couples = kw2v.make_couple_dataset(["oil prices fall", "gas prices fall", "rain floods towns"] * 20)
    >>> model = kw2v.build_couple_model(len(couples.vocabulary), dim=16, seed=1)
    >>> history = kw2v.fit_couple_model(model, couples, epochs=20)
    >>> len(history.history["loss"])
    20
    >>> kw2v.WordVectors.from_keras(model, couples.vocabulary).most_similar("rain", topn=1)[0][0] in ("floods", "towns")
    True
    """
    dim = validate_couple_model(model, couples)
    is_custom = bool(optimizer or (model.compiled and not _is_plain_sgd(model.optimizer)))
    if model.compiled and not is_custom and learning_rate is None and couples.corpus.settings.learning_rate == AUTO:
        learning_rate = float(model.optimizer.learning_rate.numpy())
    step = select_step(step or couples.settings.step, is_custom)
    settings = couples.resolve_settings(dim=dim, epochs=epochs, learning_rate=learning_rate, step=step, device=device)
    settings = _resolve_backend_settings(settings, is_custom, couples)

    with isolate_keras(), contextlib.ExitStack() as stack:
        with model.distribute_strategy.scope(), tf.device(model.weights[0].value.device):
            if optimizer or not model.compiled:
                compile_model(model, settings.learning_rate, optimizer)
            elif not model.optimizer.built:
                model.optimizer.build(model.trainable_variables)
        if learning_rate is not None or not is_custom:
            model.optimizer.learning_rate = settings.learning_rate
        state = _restore_state(model, couples, settings, is_custom, checkpoint)
        resumed_at = state.completed_fraction
        trainer = Trainer(couples, settings, state, get_embedding_matrices(model), model, is_custom)
        stack.callback(trainer.close)

        callbacks = wrap_user_callbacks(callbacks or (), trainer, model)
        if couples.cluster:
            callbacks.append(ClusterStopping(trainer))
        if verbose:
            callbacks.append(progress_bar := ProgressBar(trainer, couples.corpus.statistics["tokens"]))
            stack.callback(progress_bar.close)
        if checkpoint or couples.cluster:
            callbacks.append(checkpointing := Checkpointing(trainer, checkpoint))
            stack.enter_context(checkpointing.defer_signals())

        start_time = time.perf_counter()
        try:
            history = _run_fit(model, trainer, callbacks)
            trainer.validate_finite(get_embedding_matrices(model))
        except BaseException as error:
            copy_weights_to_model(trainer, model)  # As after stock `fit`, an interrupted model keeps its progress.
            if checkpoint and isinstance(error, DivergedError):
                checkpoint.remove()  # It would diverge again.
            raise
    statistics = {"train_seconds": time.perf_counter() - start_time, "resumed_at": resumed_at}
    # The losses also cover the epochs before a resume.
    history.params.update(settings=settings, losses=state.compute_losses(settings), statistics=statistics)
    return history


class _TrainFunction(keras.callbacks.Callback):
    """The `train_function` of the model, which passes one batch of `tf.data` to the trainer.

    `fit` can resume only at the start of an epoch. As a callback, this tracks its position to skip completed steps.
    """

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self._trainer = trainer
        self._first_step = trainer.state.step

    def on_train_begin(self, logs: object = None) -> None:
        self._first_step = self._trainer.state.step  # `BackupAndRestore` may have advanced it.

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._step = epoch * self._trainer.state.steps_per_epoch

    def generate_batch(self, index: int | None) -> Sequence[IntArray]:
        return self._trainer.generate_batch(None if index is None else self._first_step + index)

    def __call__(self, iterator: Iterator[Sequence[tf.Tensor]]) -> dict[str, float]:
        trainer, strategy = self._trainer, self.model.distribute_strategy
        learning_rate_factor = trainer.get_learning_rate_factor()
        if self._step >= trainer.state.step:
            shards = [list(map(np.asarray, strategy.experimental_local_results(values))) for values in next(iterator)]
            batch = [arrays[0] if len(arrays) == 1 else np.concatenate(arrays) for arrays in shards]
            trainer.train_step(batch, float(self.model.optimizer.learning_rate.numpy()))
        self._step += 1
        # With a second key, Keras reports these values instead of its own, unused loss metric.
        return {"loss": trainer.state.compute_losses(trainer.settings)[-1], "rate_factor": learning_rate_factor}


def _run_fit(
    model: keras.Model, trainer: Trainer, callbacks: Sequence[keras.callbacks.Callback]
) -> keras.callbacks.History:
    """Run the remaining steps of `trainer` inside `model.fit`."""
    state, replica_count = trainer.state, model.distribute_strategy.num_replicas_in_sync
    if replica_count > 1:  # Under a strategy, Keras would look for labels to build its loss from.
        model.compute_loss(y=tf.zeros((1, 1)), y_pred=tf.zeros((1, 1)))
    train_function = _TrainFunction(trainer)
    model.train_function = train_function.__call__
    try:
        return model.fit(
            build_step_dataset(train_function.generate_batch, state.step_count, replica_count),
            epochs=state.epochs,
            initial_epoch=state.step // state.steps_per_epoch,
            steps_per_epoch=state.steps_per_epoch,
            callbacks=[*callbacks, train_function],
            shuffle=False,
            verbose=0,
        )
    finally:
        model.train_function = None  # Stock `fit` then makes its own again.


def _is_plain_sgd(optimizer: keras.optimizers.Optimizer) -> bool:
    """Return True for SGD with a constant learning rate and no other option, which the fused step implements."""
    config = optimizer.get_config()
    if type(optimizer) is not keras.optimizers.SGD or not isinstance(config["learning_rate"], float):
        return False
    return config == keras.optimizers.SGD(config["learning_rate"], name=optimizer.name).get_config()


def _resolve_backend_settings(settings: Settings, has_custom_optimizer: bool, couples: CoupleDataset) -> Settings:
    """Return `settings` with a definite `step` and `device`."""
    if has_custom_optimizer:  # It has its own learning rate schedule.
        settings = dataclasses.replace(settings, decay=False, balance=False)
    if couples.cluster:
        if settings.device == "cuda":
            raise Kw2vError("MPI workers train on the CPU. Omit `device=cuda`, or start one process.")
        settings = dataclasses.replace(settings, device="cpu")
    if settings.step == "graph":
        return dataclasses.replace(settings, device=select_graph_device(settings.device))
    return dataclasses.replace(settings, step="fused", device=devices.select_device(settings))


def _restore_state(
    model: keras.Model,
    couples: CoupleDataset,
    settings: Settings,
    has_custom_optimizer: bool,
    checkpoint: Checkpoint | None,
) -> TrainingState:
    """Return the state to start from. If the chief's `checkpoint` is resumed, load its weights into `model`."""
    optimizer = model.optimizer
    description = f"{type(optimizer).__name__}({optimizer.get_config()['learning_rate']})"
    resume_settings = get_resume_settings(settings) | {"optimizer": description if has_custom_optimizer else None}
    content = checkpoint.read(resume_settings, couples.fingerprint) if checkpoint else b""
    if couples.cluster:
        couples.cluster.require_equal(resume_settings)
        content = couples.cluster.gather(content)[0]
    state = create_training_state(couples, settings)
    if content:
        with wrap_load_errors(checkpoint.path) if checkpoint else contextlib.nullcontext():
            snapshot = Snapshot.from_bytes(content)
        state = snapshot.metadata.training_state
        for variable, matrix in zip(get_embedding_variables(model), snapshot.matrices, strict=True):
            variable.assign(matrix)
        if snapshot.optimizer_values:
            optimizer.set_weights(snapshot.optimizer_values)
    if checkpoint:
        checkpoint.start(CheckpointMetadata(state, resume_settings, couples.fingerprint), optimizer.variables)
    return state

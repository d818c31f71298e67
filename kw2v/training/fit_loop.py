"""`model.fit` on the couple model: batches from the couple generator pass through `tf.data` into a backend."""

import contextlib
import json
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import keras
import numpy as np
import tensorflow as tf

from kw2v.arrays import IntArray
from kw2v.files.atomic_write import write_atomically
from kw2v.kernels.backend import Backend
from kw2v.layers.tensors import matrix_to_tensor
from kw2v.settings import Settings
from kw2v.training.couple_model import get_embedding_matrices, get_embedding_variables
from kw2v.training.state import TrainingState

_EPOCH_HOOKS = ("on_train_begin", "on_epoch_begin", "on_epoch_end", "on_train_end")
_BATCH_HOOKS = ("on_train_batch_begin", "on_train_batch_end")


class StepRunner(Protocol):
    """The members of `Trainer` that `fit_model` uses."""

    settings: Settings
    state: TrainingState
    backend: Backend

    def generate_batch(self, step: int | None) -> Sequence[IntArray]: ...

    def get_learning_rate_factor(self) -> float: ...

    def train_step(self, batch: Sequence[IntArray], learning_rate: float) -> None: ...


def disable_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Return `dataset` without autotuning, which does not speed up Python generators and delays an epoch's end."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)


def create_host_scope(training_device: str) -> contextlib.AbstractContextManager[object]:
    """Return a scope that places variables on the CPU.

    If a fused run uses the GPU, TensorFlow is first set to allocate GPU memory on demand, and not nearly all of it.
    """
    for gpu in tf.config.list_physical_devices("GPU") if training_device == "cuda" else ():
        with contextlib.suppress(RuntimeError, ValueError):  # The caller has already configured or used the device.
            tf.config.experimental.set_memory_growth(gpu, True)
    return tf.device("CPU")


def build_batch_dataset(
    generate_batch: Callable[[int | None], Sequence[IntArray]], step_count: int, replica_count: int
) -> tf.data.Dataset:
    """Return the dataset of `generate_batch(0)` to `generate_batch(step_count - 1)`.

    It does not prefetch, since `generate_batch` and the train step each use all threads.
    """
    empty_batch = generate_batch(None)

    def generate_padded_batch(index: int) -> list[IntArray]:
        batch = generate_batch(int(index))
        padding = -len(batch[0]) % replica_count  # A distribution strategy needs equal shards.
        return [np.pad(array, [(0, padding), (0, 0)]) if padding else array for array in batch]

    @tf.autograph.experimental.do_not_convert
    def generate_tensors(index: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tensors = tf.numpy_function(generate_padded_batch, [index], [array.dtype for array in empty_batch])
        return tuple(
            tf.ensure_shape(tensor, (None, array.shape[1])) for tensor, array in zip(tensors, empty_batch, strict=True)
        )

    return disable_autotuning(tf.data.Dataset.range(step_count).map(generate_tensors))


def _has_batch_hooks(callback: keras.callbacks.Callback) -> bool:
    is_overridden = (
        getattr(getattr(callback, hook), "__func__", None) is not getattr(keras.callbacks.Callback, hook)
        for hook in (*_BATCH_HOOKS, "on_batch_begin", "on_batch_end")
    )
    return any(is_overridden) and getattr(callback, "save_freq", None) != "epoch"


def _add_weight_synchronization(
    callbacks: Sequence[keras.callbacks.Callback], model: keras.Model, backend: Backend
) -> list[keras.callbacks.Callback]:
    """Copy the backend's matrices to the model before `callbacks` run, and back afterwards.

    A fused backend cannot train the variables in place: a pointer into one is silently invalidated by `assign`.
    """

    def copy_to_model(*_: object, **__: object) -> None:
        for variable, matrix in zip(get_embedding_variables(model), backend.get_matrices(), strict=True):
            variable.assign(matrix_to_tensor(matrix))

    def copy_from_model(*_: object, **__: object) -> None:
        backend.set_matrices(get_embedding_matrices(model))

    hooks = _EPOCH_HOOKS + _BATCH_HOOKS if any(map(_has_batch_hooks, callbacks)) else _EPOCH_HOOKS
    return [
        keras.callbacks.LambdaCallback(**dict.fromkeys(hooks, copy_to_model)),
        *callbacks,
        keras.callbacks.LambdaCallback(**dict.fromkeys(hooks, copy_from_model)),
    ]


def fit_model(model: keras.Model, trainer: StepRunner, callbacks: Sequence[keras.callbacks.Callback]) -> None:
    """Run the remaining steps of `trainer` inside `model.fit`."""
    state = trainer.state
    strategy = model.distribute_strategy
    first_step = state.step
    initial_epoch, skipped_step_count = divmod(state.step, state.steps_per_epoch)
    batch_indices = iter(range(state.step_count))

    def generate_batch(index: int | None) -> Sequence[IntArray]:
        # `fit` starts at an epoch boundary, so the completed steps of that epoch get empty batches.
        step = -1 if index is None else index + first_step - first_step % state.steps_per_epoch
        return trainer.generate_batch(step if first_step <= step < state.step_count else None)

    def train_function(iterator: Iterator[Sequence[tf.Tensor]]) -> dict[str, float]:
        shards = [list(map(np.asarray, strategy.experimental_local_results(values))) for values in next(iterator)]
        learning_rate_factor = trainer.get_learning_rate_factor()
        if next(batch_indices) >= skipped_step_count:
            batch = [arrays[0] if len(arrays) == 1 else np.concatenate(arrays) for arrays in shards]
            trainer.train_step(batch, float(model.optimizer.learning_rate.numpy()))
        # With a second key, Keras reports these values instead of its own, unused loss metric.
        loss = (state.compute_losses(trainer.settings) or [math.nan])[-1]
        return {"loss": loss, "rate_factor": learning_rate_factor}

    def skip_to_restored_epoch(epoch: int, logs: object) -> None:
        nonlocal first_step
        if epoch * state.steps_per_epoch > state.step:
            state.step = first_step = epoch * state.steps_per_epoch
            state.epoch_totals = json.loads(history_path.read_text())[:epoch] if history_path.exists() else []

    def save_history(epoch: int, logs: object) -> None:
        with write_atomically(history_path) as temporary_path:
            temporary_path.write_text(json.dumps(state.epoch_totals))

    if backup := next((callback for callback in callbacks if hasattr(callback, "backup_dir")), None):
        history_path = Path(backup.backup_dir, "kw2v-losses.json")  # `BackupAndRestore` stores only the weights.
        callbacks = [keras.callbacks.LambdaCallback(skip_to_restored_epoch, save_history), *callbacks]
    if callbacks and trainer.settings.step == "fused":
        callbacks = _add_weight_synchronization(callbacks, model, trainer.backend)
    if strategy.num_replicas_in_sync > 1:  # Under a strategy, Keras would look for labels to build its loss from.
        model.compute_loss(y=tf.zeros((1, 1)), y_pred=tf.zeros((1, 1)))
    model.train_function = train_function
    try:
        model.fit(
            build_batch_dataset(generate_batch, state.step_count, strategy.num_replicas_in_sync),
            epochs=state.epochs,
            initial_epoch=initial_epoch,
            steps_per_epoch=state.steps_per_epoch,
            callbacks=callbacks,
            shuffle=False,
            verbose=0,
        )
    finally:
        model.train_function = None

"""The Keras callbacks that `fit_couple_model` adds: progress, checkpoints, and the state that users' callbacks need."""

import contextlib
import json
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

import keras
from tqdm import tqdm

from kw2v.files.writing.atomic_write import write_atomically
from kw2v.layers.tensors import matrix_to_tensor
from kw2v.training.checkpoint import Checkpoint
from kw2v.training.couple_model import get_embedding_matrices, get_embedding_variables
from kw2v.training.keras_types import Callbacks
from kw2v.training.trainer import Trainer

_EPOCH_HOOKS = ("on_train_begin", "on_epoch_begin", "on_epoch_end", "on_train_end")
_BATCH_HOOKS = ("on_train_batch_begin", "on_train_batch_end")
_LOG_INTERVAL_SECONDS = 10  # When standard error is neither a terminal nor a notebook.
_BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {rate_noinv_fmt}{postfix}, {remaining} left"


class ProgressBar(keras.callbacks.Callback):
    """Shows the words trained per second on standard error. `token_count` is that of one epoch."""

    def __init__(self, trainer: Trainer, token_count: int) -> None:
        super().__init__()
        self._state = trainer.state
        self._total_token_count = token_count * trainer.state.epochs
        is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        interval = 0.2 if is_interactive else _LOG_INTERVAL_SECONDS
        self._bar = tqdm(
            total=self._total_token_count,
            initial=round(self._state.completed_fraction * self._total_token_count),
            unit=" words",
            unit_scale=True,
            bar_format=_BAR_FORMAT,
            ascii=not is_interactive,  # Some MPI launchers close a pipe at its first non-ASCII byte.
            mininterval=interval,
            delay=interval,  # An early error then stays a single line.
        )

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        self._bar.set_description_str(f"Epoch {len(self._state.epoch_totals)}/{self._state.epochs}", refresh=False)
        self._bar.set_postfix_str(f"loss {logs['loss']:.4g}", refresh=False)
        with contextlib.suppress(BrokenPipeError):  # A closed standard error must not abort the run.
            self._bar.update(round(self._state.completed_fraction * self._total_token_count) - self._bar.n)

    def on_train_end(self, logs: object = None) -> None:
        self._bar.delay = 0  # `close` prints nothing within the delay.

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._bar.close()


class Checkpointing(keras.callbacks.Callback):
    """Saves `checkpoint` when it is due, and on SIGINT or SIGTERM, which then stop the run between two steps.

    A worker other than the chief has no `checkpoint`, and only stops at the same step.
    """

    def __init__(self, trainer: Trainer, checkpoint: Checkpoint | None) -> None:
        super().__init__()
        self._trainer = trainer
        self._checkpoint = checkpoint

    @contextlib.contextmanager
    def defer_signals(self) -> Iterator[None]:
        """Turn the first signal into a request. A second one raises `KeyboardInterrupt` at once."""

        def handle_signal(*_: object) -> None:
            if self._trainer.requests["interrupt"]:
                raise KeyboardInterrupt
            self._trainer.requests["interrupt"] = True

        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, handle_signal))
            yield

    def on_train_batch_begin(self, batch: int, logs: object = None) -> None:
        self._trainer.requests["checkpoint"] = bool(self._checkpoint and self._checkpoint.is_due())

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        trainer, granted = self._trainer, self._trainer.granted_requests
        if trainer.state.step == trainer.state.step_count or not (granted["checkpoint"] or granted["interrupt"]):
            return
        status = "The chief has saved a checkpoint."
        if self._checkpoint:
            trainer.validate_finite(matrices := trainer.backend.get_matrices())
            status = f"Saved {self._checkpoint.path}." if self._checkpoint.save(matrices) else ""
        if granted["interrupt"]:
            hint = f" {status} To continue, run it again with `resume=True`." if status else ""
            raise KeyboardInterrupt(f"Stopped.{hint}")


class ClusterStopping(keras.callbacks.Callback):
    """Defers the `stop_training` of another callback until all workers stop at the same step."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self._trainer = trainer

    def on_train_batch_end(self, index: int, logs: object = None) -> None:
        self._trainer.requests["stop"] |= bool(self.model.stop_training)
        self.model.stop_training = self._trainer.granted_requests["stop"]

    on_epoch_end = on_train_batch_end


class StateBackup(keras.callbacks.Callback):
    """Saves and restores the step and the losses along with `backup`, which keeps only the weights and the epoch."""

    def __init__(self, trainer: Trainer, backup: keras.callbacks.BackupAndRestore) -> None:
        super().__init__()
        self._state = trainer.state
        self._path = Path(backup.backup_dir, "kw2v-state.json")
        self._save_frequency = backup.save_freq
        self._batch_count = 0

    def _save_state(self) -> None:
        with write_atomically(self._path) as temporary_path:
            temporary_path.write_text(json.dumps([self._state.step, self._state.epoch_totals]))

    def on_train_begin(self, logs: object = None) -> None:
        if self._path.exists():
            self._state.step, self._state.epoch_totals = json.loads(self._path.read_text())

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        self._batch_count += 1
        if self._save_frequency != "epoch" and self._batch_count % self._save_frequency == 0:
            self._save_state()

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        if self._save_frequency == "epoch":
            self._save_state()


def copy_weights_to_model(trainer: Trainer, model: keras.Model) -> None:
    """Copy a fused backend's matrices to `model`. The graph backend trains the variables themselves."""
    if trainer.settings.step == "fused":
        for variable, matrix in zip(get_embedding_variables(model), trainer.backend.get_matrices(), strict=True):
            variable.assign(matrix_to_tensor(matrix))


def _has_batch_hooks(callback: keras.callbacks.Callback) -> bool:
    is_overridden = (
        getattr(getattr(callback, hook), "__func__", None) is not getattr(keras.callbacks.Callback, hook)
        for hook in (*_BATCH_HOOKS, "on_batch_begin", "on_batch_end")
    )
    return any(is_overridden) and getattr(callback, "save_freq", None) != "epoch"


def wrap_user_callbacks(callbacks: Callbacks, trainer: Trainer, model: keras.Model) -> list[keras.callbacks.Callback]:
    """Return `callbacks` between two that copy the weights to `model` before each hook, and back after it.

    A fused backend cannot train the variables in place: a pointer into one is silently invalidated by `assign`.
    """

    def copy_to_model(*_: object, **__: object) -> None:
        copy_weights_to_model(trainer, model)

    def copy_from_model(*_: object, **__: object) -> None:
        trainer.backend.set_matrices(get_embedding_matrices(model))

    wrapped = []
    for callback in callbacks:
        wrapped.append(callback)
        if isinstance(callback, keras.callbacks.BackupAndRestore):
            wrapped.append(StateBackup(trainer, callback))
    if not callbacks:
        return [keras.callbacks.LambdaCallback(on_train_end=copy_to_model)]
    if trainer.settings.step == "graph":
        return wrapped
    hooks = _EPOCH_HOOKS + _BATCH_HOOKS if any(map(_has_batch_hooks, callbacks)) else _EPOCH_HOOKS
    return [
        keras.callbacks.LambdaCallback(**dict.fromkeys(hooks, copy_to_model)),
        *wrapped,
        keras.callbacks.LambdaCallback(**dict.fromkeys(hooks, copy_from_model)),
    ]

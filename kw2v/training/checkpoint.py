"""The checkpoint of an unfinished run: one .npz file that is replaced atomically."""

import hashlib
import io
import json
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from kw2v.arrays import Array, Float32Array
from kw2v.errors import Kw2vError
from kw2v.files.paths import METADATA_FILE
from kw2v.files.writing.atomic_write import remove_output_file, write_atomically
from kw2v.settings import Settings
from kw2v.storage.model_directory import wrap_load_errors
from kw2v.storage.schema import FORMAT_VERSION, JsonObject, deserialize, serialize
from kw2v.training.state import TrainingState

DEFAULT_INTERVAL_SECONDS = 60.0
_MAX_SAVE_TIME_FRACTION = 0.05  # Intervals of at least the default grow to limit saving to this fraction of a run.
_CORPUS_DEPENDENT_SETTINGS = ("epochs", "window", "sample", "adjacent", "learning_rate")


def get_checkpoint_path(output_directory: Path) -> Path:
    return output_directory.with_name(output_directory.name + ".checkpoint.npz")


def get_resume_settings(settings: Settings) -> JsonObject:
    """Return the settings that must be equal in a resumed run, or on another worker."""
    excluded_names = ("device",) if settings.repeatable else ("device", "threads")
    return {name: value for name, value in serialize(settings).items() if name not in excluded_names}


@dataclass
class CheckpointMetadata:
    training_state: TrainingState
    settings: JsonObject  # `get_resume_settings`, and the optimizer's configuration.
    fingerprint: int  # `CoupleDataset.fingerprint`.
    replaced_model_digest: str | None = None  # SHA-256 of the kw2v.json that the run was allowed to overwrite.
    format_version: int = FORMAT_VERSION


class Snapshot(NamedTuple):
    metadata: CheckpointMetadata
    matrices: list[Float32Array]
    optimizer_values: list[Array]

    def write(self, file: Path | IO[bytes]) -> None:
        metadata = np.frombuffer(json.dumps(serialize(self.metadata)).encode(), np.uint8)
        np.savez(file, *self.optimizer_values, center=self.matrices[0], context=self.matrices[1], state=metadata)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            metadata = deserialize(CheckpointMetadata, json.loads(arrays["state"].tobytes()))
            optimizer_values = [arrays[name] for name in arrays if name.startswith("arr_")]
            return cls(metadata, [arrays["center"], arrays["context"]], optimizer_values)


class Checkpoint:
    def __init__(
        self, output_directory: Path, interval_seconds: float = DEFAULT_INTERVAL_SECONDS, resume: bool = False
    ) -> None:
        self.path = get_checkpoint_path(output_directory)
        self._interval_seconds = interval_seconds
        self._resume = resume
        metadata_path = output_directory / METADATA_FILE
        self._model_digest = hashlib.sha256(metadata_path.read_bytes()).hexdigest() if metadata_path.is_file() else None

    def _read_metadata(self) -> CheckpointMetadata | None:
        if not (self._resume and self.path.exists()):
            return None
        with wrap_load_errors(self.path), np.load(self.path, allow_pickle=False) as arrays:
            return deserialize(CheckpointMetadata, json.loads(arrays["state"].tobytes()))

    def allows_overwrite(self) -> bool:
        """Return True if the resumed run was allowed to overwrite the model that is now in the output directory."""
        metadata = self._read_metadata() if self._model_digest else None
        return metadata is not None and metadata.replaced_model_digest == self._model_digest

    def start(self, metadata: CheckpointMetadata, optimizer_variables: Sequence[ArrayLike]) -> None:
        """Start the first interval. Each `save` writes the values that these objects have by then."""
        metadata.replaced_model_digest = self._model_digest
        self._metadata = metadata
        self._optimizer_variables = optimizer_variables
        self._due_time = time.monotonic() + self._interval_seconds

    def is_due(self) -> bool:
        return time.monotonic() >= self._due_time

    def save(self, matrices: list[Float32Array]) -> bool:
        """Write a snapshot, and return True on success. A failure is only a warning: the run can still succeed."""
        start_time = time.monotonic()
        is_saved = True
        try:
            with write_atomically(self.path) as temporary_path:
                Snapshot(self._metadata, matrices, list(map(np.asarray, self._optimizer_variables))).write(
                    temporary_path
                )
        except Kw2vError as error:
            is_saved = False
            warnings.warn(f"No checkpoint was saved. {error}", stacklevel=2)
        end_time = time.monotonic()
        self._due_time = end_time + self._interval_seconds
        if self._interval_seconds >= DEFAULT_INTERVAL_SECONDS:
            self._due_time = max(self._due_time, end_time + (end_time - start_time) / _MAX_SAVE_TIME_FRACTION)
        return is_saved

    def read(self, settings: JsonObject, fingerprint: int) -> bytes:
        """Return the file's content, or b"" if there is nothing to resume. Raises if the settings or corpus differ."""
        if (metadata := self._read_metadata()) is None:
            return b""
        is_same_corpus = metadata.fingerprint == fingerprint
        name = next((name for name, value in settings.items() if value != metadata.settings.get(name)), None)
        if name and (is_same_corpus or name not in _CORPUS_DEPENDENT_SETTINGS):
            raise Kw2vError(
                f"{self.path} was trained with `{name}={metadata.settings.get(name)}`, not {settings[name]}. "
                "Resume with the same settings, or restart with `overwrite=True`."
            )
        if not is_same_corpus:
            raise Kw2vError(
                f"The corpus has changed since {self.path} was saved. "
                "Resume on the same corpus, or restart with `overwrite=True`."
            )
        return self.path.read_bytes()

    def remove(self) -> None:
        remove_output_file(self.path)

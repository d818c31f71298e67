"""The metadata and arrays of a model directory of any type. Nothing is pickled, and reading runs no stored code."""

import contextlib
import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kw2v.arrays import Array
from kw2v.errors import Kw2vError, format_value
from kw2v.files.paths import METADATA_FILE, PathLike
from kw2v.files.writing.atomic_write import DirectoryOutput
from kw2v.storage.checksums import ChecksumError, compute_checksum, map_array, verify_checksum
from kw2v.storage.schema import (
    FORECAST,
    FORMAT_VERSION,
    SENTIMENT,
    WORD2VEC,
    JsonObject,
    ModelType,
    from_stored_keys,
    to_stored_keys,
)

KERAS_FILE = "model.keras"
TOPICS_FILE = "topics.npz"
TOPIC_NAMES_FILE = "topics.csv"  # For the user to edit, so it has no checksum.


class ModelFileError(Kw2vError):
    """A stored model cannot be loaded. The message names its file or directory."""


@contextlib.contextmanager
def wrap_load_errors(path: Path) -> Iterator[None]:
    """Convert any exception from reading `path` to a `Kw2vError` that names the file."""
    try:
        yield
    except ModelFileError, ChecksumError:
        raise
    except Kw2vError as error:
        raise ModelFileError(f"{path} is corrupt: {error}") from None
    except Exception as error:  # Parsers raise many exception types for corrupt input.
        reason = getattr(error, "strerror", None) or format_value(error, 120)
        reason = f"it has no entry {error}" if isinstance(error, KeyError) else reason
        raise ModelFileError(f"{path} is missing or corrupt ({reason}). Restore it, or train again.") from None


def encode_metadata(metadata: JsonObject) -> bytes:
    return (json.dumps(metadata, indent=1) + "\n").encode("ascii")


def write_metadata(directory: Path, model_type: ModelType, content: Mapping[str, object]) -> None:
    """Write `kw2v.json` with `content` and the checksums of the arrays that are already in `directory`."""
    checksums = {path.name: compute_checksum(path) for path in sorted(directory.iterdir()) if path.match("*.np[yz]")}
    metadata = {"format_version": FORMAT_VERSION, "model_type": model_type, **content, "checksums": checksums}
    (directory / METADATA_FILE).write_bytes(encode_metadata(to_stored_keys("Metadata", metadata)))


@dataclass(frozen=True)
class ModelDirectory:
    """A stored model. `metadata` is the content of its `kw2v.json`."""

    path: Path
    metadata: JsonObject

    @classmethod
    def open(cls, path: PathLike, model_type: ModelType) -> Self:
        """Read the metadata at `path`, and validate its format version and `model_type`."""
        path = Path(path).expanduser()
        if not (path / METADATA_FILE).is_file():
            raise ModelFileError(
                f"{path} is not a model directory: it has no {METADATA_FILE}. Pass a directory that kw2v wrote."
            )
        with wrap_load_errors(path / METADATA_FILE):
            model_directory = cls(path, json.loads((path / METADATA_FILE).read_bytes()))
            if model_directory.format_version > FORMAT_VERSION:
                raise ModelFileError(
                    f"{path} has format version {model_directory.format_version}, but this kw2v reads up to "
                    f"version {FORMAT_VERSION}. Upgrade kw2v."
                )
            if (stored_type := from_stored_keys("Metadata", model_directory.metadata)["model_type"]) != model_type:
                raise ModelFileError(
                    f"Expected a {model_type} model in {path}, got a {format_value(stored_type)} model."
                )
        return model_directory

    @property
    def format_version(self) -> int:
        return int(self.metadata["format_version"])

    @property
    def checksums(self) -> dict[str, str]:
        """The checksum of each array file. Format versions 1 and 2 have none."""
        return self.metadata.get("checksums", {})

    @property
    def content(self) -> JsonObject:
        """The metadata without the entries that `write_metadata` adds."""
        common_keys = to_stored_keys("Metadata", dict.fromkeys(("format_version", "model_type", "checksums")))
        return {key: value for key, value in self.metadata.items() if key not in common_keys}

    def read_array(self, name: str, shape: tuple[int, ...] | None = None) -> Array:
        """Return the read-only array in the file `name`, after verifying its checksum and, if set, its `shape`."""
        with wrap_load_errors(self.path / name):
            array = map_array(self.path / name, self.checksums.get(name))
            if shape is not None and (array.shape != shape or array.dtype.kind not in "fiu"):
                raise ValueError(f"expected numbers of shape {shape}, got {array.dtype} of shape {array.shape}")
        return array

    def read_json(self, name: str) -> Any:
        with wrap_load_errors(self.path / name):
            return json.loads((self.path / name).read_bytes())

    def verify_file(self, name: str) -> Path:
        """Verify the checksum of the file `name`, and return its path. A `.keras` archive has internal checksums."""
        path = self.path / name
        with wrap_load_errors(path):
            verify_checksum(path, self.checksums.get(name))
            if path.suffix == ".keras":
                with zipfile.ZipFile(path) as archive:
                    if corrupt_member := archive.testzip():
                        raise ValueError(f"the checksum of {corrupt_member} does not match")
        return path


def list_managed_files(directory: Path, model_type: ModelType) -> set[str] | None:
    """Return the names that kw2v wrote in `directory`, or None if it holds no model of `model_type`."""
    try:
        model_directory = ModelDirectory.open(directory, model_type)
    except Kw2vError:
        return None
    sizes = model_directory.metadata.get("sizes", {})
    has_report = model_directory.metadata.get("report")
    is_written_by_group = {  # Each key is a space-separated group of file names.
        f"{METADATA_FILE} {KERAS_FILE}": True,
        "vocabulary.txt vectors.npy center.npy context.npy counts.npy": model_type == WORD2VEC,
        "loss.png pca.png report.html texts.html": model_type == WORD2VEC,
        f"{TOPICS_FILE} {TOPIC_NAMES_FILE}": model_directory.format_version >= 4 and (directory / TOPICS_FILE).exists(),
        "phrases.txt": sizes.get("phrases"),
        "ngrams.txt ngrams.npy": sizes.get("ngrams"),
        "saved_model": model_type != FORECAST,
        "lexicon.json": model_type == SENTIMENT,
        "sentiment": model_directory.metadata.get("has_sentiment"),
        "report.png": model_type == SENTIMENT and has_report,
        "forecast.png predictions.csv": model_type == FORECAST and has_report,
        "lexicon.json vectors.npy ngrams.npy": model_type == FORECAST and (directory / "lexicon.json").exists(),
    }
    names = {name for group, is_written in is_written_by_group.items() if is_written for name in group.split()}
    names.update(model_directory.checksums, model_directory.metadata.get("files", ()))
    # Keep only existing entries, so that a name in the metadata cannot refer to a path outside `directory`.
    return names & {entry.name for entry in directory.iterdir()}


def create_model_output(path: PathLike, overwrite: bool, model_type: ModelType = WORD2VEC) -> DirectoryOutput:
    """Return the output for a new model directory. With `overwrite`, it replaces only a model of `model_type`."""
    return DirectoryOutput(Path(path), overwrite, lambda directory: list_managed_files(directory, model_type))

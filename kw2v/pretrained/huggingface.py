"""The files of a Hugging Face model, from a local directory or from one revision on the hub."""

import contextlib
import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import override

from kw2v.errors import Kw2vError, format_value
from kw2v.storage.schema import JsonObject

REPOSITORY_PATTERN = r"\w[\w.-]*/\w[\w.-]*"


class HubAccessError(Kw2vError):
    """The hub has no public repository or revision of the requested name."""


class HubUnreachableError(Kw2vError):
    """The hub did not answer, and the requested file is not cached."""


def parse_hub_name(name: object) -> tuple[str, str | None] | None:
    """Return the repository and the revision of `hf:OWNER/NAME[@REVISION]`, and None for any other `name`.

    OWNER/NAME without the prefix may be a mistyped path, which must not be sent to the hub.
    """
    match = isinstance(name, str) and re.fullmatch(rf"hf:(?://)?({REPOSITORY_PATTERN})(?:@(\w[\w./-]*))?", name)
    return (match[1], match[2]) if match else None


@contextlib.contextmanager
def wrap_read_errors(source: str | Path) -> Iterator[None]:
    try:
        yield
    except Kw2vError, MemoryError:
        raise
    except Exception as error:  # tokenizers, safetensors and onnxruntime raise plain `Exception`.
        raise Kw2vError(
            f"{source} is corrupt or unsupported: {format_value(error, 200)}. "
            "Delete it and download it again, or choose another model."
        ) from None


class ModelFiles:
    """The files in the directory `location`. `paths` has those found so far, by their relative filename."""

    def __init__(self, location: str, revision: str | None = None) -> None:
        self.location = location
        self.revision = revision
        self.paths: dict[str, Path] = {}

    def _fetch_file(self, filename: str) -> Path | None:
        path = Path(self.location, filename)
        return path if path.is_file() else None

    def find_file(self, filename: str) -> Path | None:
        """Return the local path of `filename`, or None if the model has no such file."""
        if filename not in self.paths and (path := self._fetch_file(filename)):
            self.paths[filename] = path
        return self.paths.get(filename)

    def get_file(self, filename: str) -> Path:
        if path := self.find_file(filename):
            return path
        raise Kw2vError(f"Expected a model with {filename} at {self.location}, found none. Check the name.")

    def read_json(self, filename: str) -> JsonObject:
        """Return the object in `filename`, or an empty one if the model has no such file."""
        path = self.find_file(filename)
        with wrap_read_errors(path or filename):
            return dict(json.loads(path.read_bytes())) if path else {}


class HubFiles(ModelFiles):
    """The files of the repository `location`, downloaded on first use. A cached file needs no request.

    The first file found sets `revision` to a commit hash, so that all files come from one commit.
    """

    @override
    def _fetch_file(self, filename: str) -> Path | None:
        import huggingface_hub

        # The result is a path, a marker that the file does not exist, or None if the file was never requested.
        path = huggingface_hub.try_to_load_from_cache(self.location, filename, revision=self.revision)
        if path is None and not self._get_absence_marker(filename).exists():
            path = self._download_file(filename)
        if not isinstance(path, str):
            return None
        if not self.paths:
            self.revision = Path(path).parents[filename.count("/")].name
        return Path(path)

    def _get_absence_marker(self, filename: str) -> Path:
        """The hub's client records a 404 only if it has the hub's own headers, which mirrors omit."""
        from huggingface_hub.constants import HF_ASSETS_CACHE

        return Path(HF_ASSETS_CACHE, "kw2v", "absent", self.location, self.revision or "main", filename)

    def _download_file(self, filename: str) -> str | None:
        """Return the path in the cache, or None if the hub answers 404 for this file. Any other failure raises."""
        import huggingface_hub
        from huggingface_hub import errors

        # Suppress the warning on each retry, so that a failed download prints a single error line.
        logger = logging.getLogger("huggingface_hub")
        previous_level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            return huggingface_hub.hf_hub_download(self.location, filename, revision=self.revision)
        except Exception as error:  # huggingface_hub raises both its own and its HTTP library's exceptions.
            response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
            status = response and response.status_code
            name = "@".join(filter(None, [self.location, self.revision]))
            if status in (401, 403) or isinstance(error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError):
                raise HubAccessError(f"Hugging Face has no public model {name}. Check the name.") from None
            if status == 404:
                self._record_absence(filename)
                return None
            if isinstance(error, errors.LocalEntryNotFoundError | errors.HTTPError | ConnectionError | TimeoutError):  # type: ignore[attr-defined]
                raise HubUnreachableError(
                    f"Cannot download {filename} of {name} from Hugging Face ({status or type(error).__name__}), and "
                    "it is not in the cache. Check the network, or pass a local directory."
                ) from None
            raise Kw2vError(
                f"Cannot download {name} ({format_value(error, 120)}). Check the cache and its free space."
            ) from None
        finally:
            logger.setLevel(previous_level)

    def _record_absence(self, filename: str) -> None:
        if self.paths:  # Until a file is found, `revision` may be a branch, which can gain the file.
            with contextlib.suppress(OSError):
                self._get_absence_marker(filename).mkdir(parents=True)

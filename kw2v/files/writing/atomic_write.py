"""Atomic replacement of files and directories, so that a crash or a full disk never corrupts an existing output."""

import contextlib
import ctypes
import itertools
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Self

from kw2v.errors import Kw2vError, format_value
from kw2v.files.paths import InputData, PathLike, find_input_paths

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2
_MIN_FREE_BYTES = 2**20


class PartialSaveError(Kw2vError):
    """A directory was saved, but under a fallback name or without one of its optional files."""


def get_lock_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def iter_numbered_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, and then `path` with the suffixes -2, -3 and so on."""
    return itertools.chain([path], (path.with_name(f"{path.name}-{number}") for number in itertools.count(2)))


def _find_unused_path(path: Path) -> Path:
    return next(candidate for candidate in iter_numbered_paths(path) if not candidate.exists())


def _format_write_error(path: Path, error: Exception) -> str:
    """Return the message for a failed write to `path`.

    NumPy, HDF5 and TensorFlow report a full disk without an errno, so this checks the free space itself.
    """
    reason = getattr(error, "strerror", None) or format_value(error, 120)
    with contextlib.suppress(OSError):
        if shutil.disk_usage(path.absolute().parent).free < _MIN_FREE_BYTES:
            reason = "No space left on device"
    return f"Cannot write {path}: {reason}."


@contextlib.contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Kw2vError(f"{_format_write_error(path, error)} Free some space or choose another output.") from None


@contextlib.contextmanager
def _open_staging_directory(path: Path, mode: int) -> Iterator[Path]:
    """Lock `path`, and yield an empty directory beside it. Both are removed on exit, also if a killed run left them."""
    import filelock

    lock = filelock.FileLock(get_lock_path(path))  # It creates the parent directories.
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise Kw2vError(f"Another run is writing {path}. Wait for it, or choose another output.") from None
    staging = path.with_name(f".{path.name}.partial")
    try:
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(mode)
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _copy_permissions(existing_path: Path, new_path: Path, extra_mode: int = 0) -> None:
    """Give `new_path` the group and mode of `existing_path`, if that exists."""
    if not existing_path.exists():
        return
    status = existing_path.stat()
    mode = stat.S_IMODE(status.st_mode) | extra_mode
    if status.st_gid != new_path.stat().st_gid:
        try:
            os.chown(new_path, -1, status.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # Do not grant the old group's permissions to a different group.
    with contextlib.suppress(PermissionError):  # FAT and some network file systems have no modes.
        new_path.chmod(mode)


def validate_overwrite(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not overwrite:
        raise Kw2vError(f"{path} exists. Add `overwrite=True` to replace it, or choose another name.")


def _resolve_path(path: PathLike) -> Path:
    """Return the absolute target of `path`, with `~` expanded and symbolic links followed."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def validate_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[InputData], overwrite: bool) -> None:
    """Raise `Kw2vError` if two `outputs` are one file, or if one is an input, or exists and `overwrite` is False.

    Each of `inputs` is a path or a list of paths. Other values, such as a DataFrame, and None outputs are ignored.
    """
    input_paths = [_resolve_path(path) for input_data in inputs for path in find_input_paths(input_data)]
    targets = []
    for output in filter(None, outputs):
        targets.append(target := _resolve_path(output))
        if target in targets[:-1]:
            raise Kw2vError(f"Two outputs have the path {output}. Give each its own path.")
        # An existing file in an input directory is an input too. `samefile` also matches another case or a hard link.
        for path, input_path in itertools.product([target, *target.parents], filter(os.path.exists, input_paths)):
            if target.exists() and path.samefile(input_path):
                raise Kw2vError(f"{output} is an input, so it is never replaced. Choose another output.")
        validate_overwrite(Path(output).expanduser(), overwrite)


@contextlib.contextmanager
def write_atomically(output: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `output`, with its permissions, when the block exits without an error.

    If `output` is a symbolic link, its target is replaced.
    """
    path = _resolve_path(output)
    if path.exists() and not path.is_file():
        raise Kw2vError(f"{output} is not a regular file, so it is never replaced. Choose another output.")
    # The inner wrapper checks the free space before the partial file is removed.
    with _wrap_write_errors(output), _open_staging_directory(path, 0o700) as staging, _wrap_write_errors(output):
        validate_overwrite(output, overwrite)
        partial_path = staging / output.name  # Writers infer the format from the suffix.
        yield partial_path
        _sync_file(partial_path)
        _copy_permissions(path, partial_path)
        partial_path.replace(path)


def remove_output_file(path: Path) -> None:
    """Remove `path`, and the staging directory and lock that remain if a process is killed in `write_atomically`."""
    if os.path.lexists(path) or get_lock_path(path).exists():
        with _wrap_write_errors(path), _open_staging_directory(path, 0o700):
            path.unlink(missing_ok=True)


def _exchange_directories(new_path: Path, existing_path: Path) -> None:
    """Swap two directories, atomically where renameat2 is available."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if not renameat2 or renameat2(_AT_FDCWD, bytes(new_path), _AT_FDCWD, bytes(existing_path), _RENAME_EXCHANGE) != 0:
        backup_path = existing_path.rename(_find_unused_path(Path(f"{existing_path}-earlier")))
        new_path.rename(existing_path)
        backup_path.rename(new_path)


class DirectoryOutput:
    """An output directory that is locked on entry, written in a staging directory, and then renamed to `path`.

    `list_managed_files` returns the names of the entries that kw2v wrote in an existing directory, or None if that
    directory must not be replaced. All other entries are copied to the new directory. Permissions are preserved.
    """

    def __init__(
        self, path: Path, overwrite: bool, list_managed_files: Callable[[Path], Collection[str] | None]
    ) -> None:
        self.path = path
        self._overwrite = overwrite
        self._list_managed_files = list_managed_files
        self._target = _resolve_path(path)
        self._optional_file_errors: list[str] = []

    def _list_replaced_files(self) -> Collection[str]:
        """Return the names of the existing entries to replace. Raise `Kw2vError` if the target must not be replaced."""
        if not self._target.exists() or (self._target.is_dir() and not any(self._target.iterdir())):
            return ()
        if (names := self._list_managed_files(self._target)) is None:
            raise Kw2vError(
                f"{self.path} exists and is not a model directory of this type, so it is never replaced. "
                "Choose another output."
            )
        validate_overwrite(self._target, self._overwrite)
        return names

    def __enter__(self) -> Self:
        with _wrap_write_errors(self.path), contextlib.ExitStack() as stack:
            self._list_replaced_files()
            if os.path.ismount(self._target):
                raise Kw2vError(
                    f"{self.path} is a mount point, which cannot be replaced. Use a new directory inside it."
                )
            self._staging = stack.enter_context(_open_staging_directory(self._target, 0o777))
            _copy_permissions(self._target, self._staging, stat.S_IRWXU)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def discard(self) -> None:
        shutil.rmtree(self._staging, ignore_errors=True)

    def add_optional_file(self, name: str, write: Callable[[Path], object]) -> None:
        """Call `write` with the staging path of the optional file `name`. If it fails, raise only after the commit."""
        path = self._staging / name
        try:
            write(path)
        except Exception as error:  # A failed plot or export must not prevent saving the trained model.
            self._optional_file_errors.append(_format_write_error(self.path / name, error))
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def stage_files(self) -> Iterator[Path]:
        """Yield the staging directory, and commit it to `path` when the block exits without an error."""
        with _wrap_write_errors(self.path):
            yield self._staging
            for path in sorted(self._staging.rglob("*"), reverse=True):
                if path.is_file():
                    _sync_file(path)
                _copy_permissions(self._target / path.relative_to(self._staging), path)
            try:
                self._commit_directory()
            except (Kw2vError, OSError) as error:
                fallback_path = self._staging.rename(_find_unused_path(self._target))
                cause = _format_write_error(self.path, error) if isinstance(error, OSError) else error
                raise PartialSaveError(f"{cause} The new one is saved as {fallback_path}.") from None
        if self._optional_file_errors:
            raise PartialSaveError(
                f"{self._optional_file_errors[0]} The rest is saved in {self.path}, and works without it."
            )

    def _commit_directory(self) -> None:
        replaced_names = self._list_replaced_files()
        if not self._target.exists():
            self._staging.rename(self._target)
            return
        if replaced_names and self._optional_file_errors:
            raise Kw2vError(f"{self._optional_file_errors[0]} The existing model is kept.")
        user_entries = [entry for entry in self._target.iterdir() if entry.name not in replaced_names]
        if conflicts := [entry for entry in user_entries if (self._staging / entry.name).exists()]:
            raise Kw2vError(
                f"{conflicts[0]} is yours, and the model has a file of the same name. The existing model is kept."
            )
        if Path.cwd().is_relative_to(self._target):
            self._commit_files(replaced_names)
            return
        for entry in user_entries:
            if entry.is_dir(follow_symlinks=False):
                shutil.copytree(entry, self._staging / entry.name, symlinks=True)
            else:
                shutil.copy2(entry, self._staging / entry.name, follow_symlinks=False)
        _exchange_directories(self._staging, self._target)

    def _commit_files(self, replaced_names: Collection[str]) -> None:
        """Replace the entries one by one, since the target contains the working directory and must keep its inode."""
        backup_path = _find_unused_path(Path(f"{self._target}-earlier"))
        backup_path.mkdir(0o700)
        for name in replaced_names:
            if (self._target / name).exists():
                (self._target / name).rename(backup_path / name)
        for entry in list(self._staging.iterdir()):
            entry.rename(self._target / entry.name)
        shutil.rmtree(backup_path)

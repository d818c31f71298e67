"""Progress messages on standard error."""

import contextlib
import sys


def log_progress(message: str, verbose: bool = True) -> None:
    if verbose:
        with contextlib.suppress(BrokenPipeError):  # A closed standard error must not abort the job.
            sys.stderr.write(message + "\n")
            sys.stderr.flush()

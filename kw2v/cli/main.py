"""The `kw2v` command: dispatches to a subcommand, and prints its result or its error."""

import argparse
import contextlib
import gc
import importlib
import io
import json
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import NoReturn

import kw2v
from kw2v.errors import Kw2vError
from kw2v.training.distributed.launcher import is_chief, join_cluster

type CommandFunction = Callable[[argparse.Namespace], object]

# Each command is a module of this package that defines `add_arguments`, `run_command` and `format_result`.
COMMANDS = {
    "explore": "train on a table, and write a page about its texts",
    "train": "train word vectors on a corpus",
    "search": "find the rows of a corpus that match a query",
    "topics": "group the rows of a corpus by topic",
    "duplicates": "group the rows of a corpus that are identical or nearly identical",
    "embed": "write a vector for each row of a corpus",
    "classify": "fill in the empty labels of a table",
    "sentiment": "train a text classifier, or predict with one",
    "forecast": "predict whether a price rises on the next day",
    "similar": "list a word's nearest neighbours",
    "analogy": "paris is to france as london is to what?",
    "compare": "list the words whose meaning differs between two models",
    "evaluate": "score vectors on analogies and word similarity",
    "plot": "draw a scatter plot of words",
    "report": "write an interactive page about the word vectors",
    "export": "convert vectors to another format or a SavedModel",
}
_NETWORK_COMMANDS = ("classify", "sentiment", "forecast")
_THREAD_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_EXIT_USAGE_ERROR = 2
_EXIT_INTERRUPTED = 130


class UsageError(Kw2vError):
    """The command line is invalid. The exit status is 2."""


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def _build_parser(selected_command: str | None) -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="kw2v", description="Word vectors from your own text, through Keras.", suggest_on_error=True
    )
    parser.add_argument("--version", action="version", version=f"kw2v {kw2v.__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, description in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=description, description=description)
        if name == selected_command:  # The other commands' modules and their dependencies are not imported.
            importlib.import_module(f"kw2v.cli.{name}").add_arguments(subparser)
    return parser


def _print_diagnostic(prefix: str, message: object) -> None:
    from kw2v.cli.options import replace_parameters_with_options

    if is_chief():
        print(f"kw2v: {prefix}{replace_parameters_with_options(' '.join(str(message).splitlines()))}", file=sys.stderr)


def _configure_network_environment(thread_count: int | None) -> None:
    """Set the environment variables that TensorFlow and the BLAS read once, at import."""
    # A training step allocates many large temporaries. A pooling allocator avoids page faults on each.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    if thread_count and thread_count > 0:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(thread_count)))


def _dispatch_command(argv: Sequence[str], run_command: CommandFunction | None, owns_process: bool) -> None:
    parser = _build_parser(argv[0] if argv else None)
    arguments = parser.parse_args(argv)
    if arguments.command is None:
        parser.print_help()
        return
    command = importlib.import_module(f"kw2v.cli.{arguments.command}")
    if owns_process and arguments.command in _NETWORK_COMMANDS:
        _configure_network_environment(getattr(arguments, "threads", None))
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _print_diagnostic("warning: ", message)
        result = (run_command or command.run_command)(arguments)
        if is_chief():
            lines = [json.dumps(result)] if arguments.json else command.format_result(result)
            with contextlib.suppress(BrokenPipeError):  # The reader has exited, as `head` does.
                sys.stdout.writelines(line + "\n" for line in lines)


def main(argv: Sequence[str], run_command: CommandFunction | None = None, owns_process: bool = False) -> int:
    """Run a command line and return its exit status. Only with `owns_process` may it change the environment."""
    try:
        with join_cluster(list(argv[:1]) == ["train"]):
            _dispatch_command(argv, run_command, owns_process)
    except KeyboardInterrupt as interrupt:
        _print_diagnostic("", str(interrupt) or "Interrupted.")
        return _EXIT_INTERRUPTED
    except MemoryError:
        _print_diagnostic("error: ", "Out of memory. Use fewer words or dimensions, or a machine with more memory.")
        return 1
    except OSError as error:
        _print_diagnostic("error: ", f"{error}. Check the free space and permissions, including those of TMPDIR.")
        return 1
    except Kw2vError as error:
        _print_diagnostic("error: ", error)
        return _EXIT_USAGE_ERROR if isinstance(error, UsageError) else 1
    return 0


def run(argv: Sequence[str] | None = None, run_command: CommandFunction | None = None) -> NoReturn:
    """The entry point: apply process-wide settings, call `main` and exit. `run_command` replaces the command's own."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # Both variables are needed to silence TensorFlow's start-up logs.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    gc.set_threshold(1_000_000)  # Imports allocate millions of objects and almost no garbage.
    exit_status = main(sys.argv[1:] if argv is None else argv, run_command, owns_process=True)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except BrokenPipeError:  # The interpreter would flush again, and report the error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    gc.freeze()  # The collections at exit would traverse all those objects.
    sys.exit(exit_status)

import argparse
import itertools
from pathlib import Path

from kw2v.api.train import train
from kw2v.cli import options
from kw2v.cli.demo import get_demo_reviews_path
from kw2v.cli.summary import format_summary
from kw2v.files.writing.atomic_write import get_lock_path, iter_numbered_paths
from kw2v.progress import log_progress
from kw2v.settings import PRESETS, Settings
from kw2v.storage.schema import JsonObject
from kw2v.training.checkpoint import DEFAULT_INTERVAL_SECONDS, get_checkpoint_path
from kw2v.training.distributed.launcher import is_chief

format_result = format_summary
_REFERENCE_CORPUS = Path("data/RedditNews.csv")
_MAX_SEARCHED_OUTPUTS = 10_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    corpus_help = f"files, directories, or - for standard input (default: {_REFERENCE_CORPUS}, or else the demo)"
    parser.add_argument("corpus", nargs="*", type=Path, metavar="CORPUS", help=corpus_help)
    options.add_output_options(parser, "DIR", "saved_models/<corpus name>")
    parser.add_argument("--resume", action="store_true", help="continue from the checkpoint of an interrupted run")
    options.add_pretrained_option(parser)
    parser.add_argument("--continue-from", type=Path, metavar="MODEL", help="train a model directory on new text")
    parser.add_argument(
        "--checkpoint-seconds",
        type=float,
        default=DEFAULT_INTERVAL_SECONDS,
        metavar="X",
        help="interval between checkpoints (default: %(default)g)",
    )
    options.add_json_option(parser)
    options.add_stop_words_option(parser)
    options.add_read_options(parser, grouping=True)
    settings_group = options.add_setting_options(parser, Settings)
    settings_group.add_argument("--preset", choices=list(PRESETS), help="textbook: the method without refinements")


def _resolve_corpus(arguments: argparse.Namespace) -> tuple[list[Path], str]:
    """Return the paths to read, and the model's default name."""
    if arguments.corpus:
        return arguments.corpus, options.get_input_stem(arguments.corpus[0])
    if _REFERENCE_CORPUS.is_file():
        log_progress(f"No corpus was named, so training on {_REFERENCE_CORPUS}.", is_chief())
        return [_REFERENCE_CORPUS], _REFERENCE_CORPUS.stem
    reviews_path = get_demo_reviews_path()
    log_progress(
        f"No corpus was named and there is no {_REFERENCE_CORPUS}, so training on the demo: movie reviews.", is_chief()
    )
    return [reviews_path], "demo"


def _choose_output_directory(name: str, resume: bool) -> Path:
    """Return the directory with the newest checkpoint when resuming, or else an unused one."""
    candidates = itertools.islice(iter_numbered_paths(options.MODELS_DIRECTORY / name), _MAX_SEARCHED_OUTPUTS)
    if resume and (interrupted := [path for path in candidates if get_checkpoint_path(path).exists()]):
        return max(interrupted, key=lambda path: get_checkpoint_path(path).stat().st_mtime)
    return options.find_unused_directory(
        name, lambda path: get_checkpoint_path(path).exists() or get_lock_path(path).exists()
    )


def get_train_keywords(arguments: argparse.Namespace) -> options.Keywords:
    """Return the arguments of `kw2v.train` for a command line."""
    keywords = {
        **options.get_setting_overrides(arguments, Settings),
        **options.get_read_keywords(arguments),
        **options.get_provided_options(
            arguments, "overwrite resume checkpoint_seconds pretrained stop_words continue_from preset"
        ),
    }
    paths, name = _resolve_corpus(arguments)
    output_directory = arguments.output or _choose_output_directory(name, arguments.resume)
    return {"corpus": paths, "output": output_directory, "verbose": True, **keywords}


def run_command(arguments: argparse.Namespace) -> JsonObject:
    return train(**get_train_keywords(arguments)).summary

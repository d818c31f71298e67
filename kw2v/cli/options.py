"""Command-line options that several commands share."""

import argparse
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kw2v.files.paths import STANDARD_INPUT, strip_compression_suffix
from kw2v.files.reading.read_options import READ_KEYWORDS
from kw2v.files.writing.atomic_write import iter_numbered_paths
from kw2v.settings import TABLES, describe_setting, validate_field
from kw2v.storage.loading import load
from kw2v.vectors.word_vectors import WordVectors

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

type Keywords = dict[str, Any]  # The values are `Any` because `argparse.Namespace` is untyped.

MODELS_DIRECTORY = Path("saved_models")
_EXPERT_SETTINGS = frozenset(
    """negatives sample adjacent learning_rate decay balance hold source_words shrink_window shuffle min_length
    sequential table remove_mean step""".split()
)
_IRREGULAR_OPTIONS = {"`day_first=False`": "--month-first", "`fine_tune=False`": "--freeze"}


def format_option_name(parameter: str) -> str:
    return "--" + parameter.replace("_", "-")


def replace_parameters_with_options(message: str) -> str:
    """Replace each backticked parameter in `message` with its option: `min_count=2` becomes --min-count 2."""

    def format_option(match: re.Match[str]) -> str:
        name = format_option_name(match[1])
        option = {None: name, "True": name, "False": f"--no-{name[2:]}"}.get(match[2], f"{name} {match[2]}")
        return _IRREGULAR_OPTIONS.get(match[0], option)

    return re.sub(r"`([a-z_]+)(?:=([^`]*))?`", format_option, message)


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON value")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", type=Path, help="a model directory, or a word2vec, GloVe or fastText vector file"
    )
    parser.add_argument(
        "--table", choices=TABLES, help="the embedding table of a model directory (default: as trained)"
    )
    parser.add_argument("--limit", type=int, metavar="N", help="use only the first N words")
    parser.add_argument(
        "--encoding", metavar="NAME", help="the encoding of the input files, such as gbk (default: UTF-8 for vectors)"
    )
    add_json_option(parser)


def load_model(arguments: argparse.Namespace) -> WordVectors:
    """Load the vectors that the arguments of `add_model_arguments` specify."""
    return load(arguments.model, arguments.table, arguments.limit, arguments.encoding)


def add_all_words_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all-words", action="store_true", help="include pretrained words that are not in the corpus")


def add_model_and_corpus_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a model directory or a vector file")
    parser.add_argument("corpus", metavar="CORPUS", type=Path, help="a table, a text file or a directory")
    add_json_option(parser)
    add_read_options(parser)


def add_pretrained_option(parser: argparse.ArgumentParser) -> None:
    sources = "english (a 91 MB download), hf:OWNER/NAME, a Hugging Face model's directory, or any MODEL"
    parser.add_argument("--pretrained", metavar="SOURCE", help=f"embeddings to initialize from: {sources}")


def add_sentence_model_option(parser: argparse.ArgumentParser) -> None:
    models = "english, multilingual, transformer, a Hugging Face OWNER/NAME, or a directory"
    parser.add_argument("--sentence-model", metavar="NAME", help=f"a pretrained sentence embedding model: {models}")


def add_stop_words_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stop-words", type=Path, metavar="FILE", help="words to exclude, one per line")


def add_read_options(
    parser: argparse.ArgumentParser, column_help: str = "a column of text", grouping: bool = False
) -> argparse._ArgumentGroup:
    """Add --column, --encoding, --separator and --header, and with `grouping` also --group-by and --order-by."""
    group = parser.add_argument_group("reading (detected from the file by default)")
    group.add_argument(
        "--column", action="append", metavar="NAME", help=f"{column_help}, by name or number; repeatable"
    )
    group.add_argument("--encoding", metavar="NAME", help="the text encoding, such as utf-8 or cp1252")
    group.add_argument("--separator", metavar="CHAR", help="the cell separator: one character, or 'tab'")
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns"
    )
    if grouping:
        group.add_argument(
            "--group-by",
            action="append",
            metavar="NAME",
            help="make one document of the items that share this column's value, such as a basket; repeatable",
        )
        group.add_argument("--order-by", metavar="NAME", help="a column of numbers or dates that sorts each group")
    return group


def get_provided_options(arguments: argparse.Namespace, names: str) -> Keywords:
    """Return the options in the space-separated `names` whose value is not None."""
    return {name: value for name in names.split() if (value := getattr(arguments, name)) is not None}


def get_read_keywords(arguments: argparse.Namespace) -> Keywords:
    """Return the provided options of `add_read_options`."""
    return get_provided_options(arguments, " ".join(name for name in READ_KEYWORDS if name in arguments))


def add_setting_options(
    parser: argparse.ArgumentParser, settings_class: type[DataclassInstance]
) -> argparse._ArgumentGroup:
    """Add an option for each field of `settings_class`, and return the help group of the non-expert settings."""
    main_group = parser.add_argument_group("settings")
    expert_group = parser.add_argument_group("expert settings")  # argparse hides a group that stays empty.
    for field in dataclasses.fields(settings_class):
        keywords_by_type: dict[object, Keywords] = {
            bool: {"action": argparse.BooleanOptionalAction},
            str: {"choices": field.metadata["allowed"]},
            int: {"type": int, "metavar": "N"},
            float: {"type": float, "metavar": "X"},
        }
        help_text = replace_parameters_with_options(describe_setting(field))
        group = expert_group if field.name in _EXPERT_SETTINGS else main_group
        group.add_argument(format_option_name(field.name), help=help_text, **keywords_by_type[field.type])
    return main_group


def get_setting_overrides(arguments: argparse.Namespace, settings_class: type[DataclassInstance]) -> Keywords:
    """Return the provided options of `add_setting_options`, validated before any slow import."""
    return {
        field.name: validate_field(field, value)
        for field in dataclasses.fields(settings_class)
        if (value := getattr(arguments, field.name)) is not None
    }


def add_overwrite_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")


def add_output_options(parser: argparse.ArgumentParser, metavar: str, default: str) -> None:
    """Add --output and --overwrite. `default` describes the default output in the help text."""
    parser.add_argument("--output", "-o", type=Path, metavar=metavar, help=f"the output path (default: {default})")
    add_overwrite_option(parser)


def get_input_stem(path: Path) -> str:
    """Return the name of an input without its suffixes, as the basis of a default output name."""
    return "stdin" if str(path) == STANDARD_INPUT else strip_compression_suffix(path.resolve().name).stem or "model"


def find_unused_directory(name: str, is_reserved: Callable[[Path], bool] = lambda _: False) -> Path:
    """Return the first of saved_models/NAME, NAME-2 and so on that does not exist and is not `is_reserved`."""
    paths = iter_numbered_paths(MODELS_DIRECTORY / name)
    return next(path for path in paths if not path.exists() and not is_reserved(path))


def find_unused_file(stem: str, suffix: str) -> Path:
    paths = (Path(f"{numbered_stem}{suffix}") for numbered_stem in iter_numbered_paths(Path(stem)))
    return next(path for path in paths if not path.exists())

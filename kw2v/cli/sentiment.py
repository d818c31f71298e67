"""`kw2v sentiment train` and `kw2v sentiment predict`."""

import argparse
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from kw2v.api.predict import predict_sentiment
from kw2v.cli import options
from kw2v.cli.classifier_report import format_report
from kw2v.cli.demo import get_demo_reviews_path
from kw2v.cli.formatting import format_tsv_cell
from kw2v.errors import Kw2vError, format_count
from kw2v.files.paths import is_path_argument
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.writing.atomic_write import validate_outputs
from kw2v.progress import log_progress
from kw2v.sentiment.inference.prediction_table import iter_predictions
from kw2v.sentiment.persistence import load_predictor
from kw2v.sentiment.settings import DEFAULT_TEST_FRACTION, SentimentSettings
from kw2v.storage.schema import JsonObject

_DEMO_CLASS_NAMES = {0: "negative", 1: "positive"}


def _parse_class_weight(argument: str) -> str | dict[str, float] | None:
    if "=" not in argument:
        return None if argument == "none" else argument
    return {name: float(weight) for name, _, weight in (pair.rpartition("=") for pair in argument.split(","))}


def add_classifier_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `sentiment train` and `classify` share."""
    parser.add_argument("--label", metavar="NAME", help="the column of labels, by name or number")
    options.add_sentence_model_option(parser)
    parser.add_argument(
        "--vectors", metavar="MODEL", help="word vectors to start from, or 'random' (default: trained on the texts)"
    )
    options.add_pretrained_option(parser)
    tuning = parser.add_mutually_exclusive_group()
    tuning.add_argument("--fine-tune", action="store_const", const=True, help="let the network update the vectors")
    tuning.add_argument(
        "--freeze",
        action="store_const",
        const=False,
        dest="fine_tune",
        help="keep the vectors fixed (default for combined with --vectors or --pretrained)",
    )
    parser.add_argument(
        "--class-weight",
        type=_parse_class_weight,
        default=argparse.SUPPRESS,
        metavar="CHOICE",
        help="auto raises small classes; or balanced, none, or weights such as bad=3,good=1 (default: auto)",
    )
    options.add_stop_words_option(parser)
    options.add_setting_options(parser, SentimentSettings)
    options.add_json_option(parser)
    options.add_read_options(parser)


def get_classifier_keywords(arguments: argparse.Namespace) -> options.Keywords:
    """Return the values of `add_classifier_options`."""
    return {
        **({"class_weight": arguments.class_weight} if "class_weight" in arguments else {}),
        **options.get_provided_options(arguments, "label sentence_model vectors pretrained fine_tune stop_words"),
        **options.get_setting_overrides(arguments, SentimentSettings),
        **options.get_read_keywords(arguments),
    }


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    train = actions.add_parser("train", help="train a classifier, and score it on held-out texts")
    train.add_argument(
        "data", nargs="?", type=Path, metavar="DATA", help="a table of texts and labels (default: the demo reviews)"
    )
    train.add_argument("--test", type=Path, metavar="FILE", help="score on this table (default: on a fraction of DATA)")
    train.add_argument(
        "--test-share",
        type=float,
        default=DEFAULT_TEST_FRACTION,
        metavar="X",
        help="the fraction of DATA to score on; may be 0 (default: %(default)s)",
    )
    train.add_argument(
        "--refit", action=argparse.BooleanOptionalAction, help="after scoring, refit on all of DATA (default: on)"
    )
    train.add_argument("--weights", metavar="NAME", help="the column that weights each text")
    train.add_argument("--mistakes", type=Path, metavar="FILE", help="write the misclassified test texts")
    train.add_argument("--suspects", type=Path, metavar="FILE", help="write the training texts whose labels look wrong")
    options.add_output_options(train, "DIR", "saved_models/<data name>-sentiment")
    add_classifier_options(train)
    predict = actions.add_parser("predict", help="classify a text, or each text of a file")
    predict.add_argument("model", type=Path, metavar="DIR", help="a classifier's directory")
    predict.add_argument("texts", nargs="+", metavar="TEXT_OR_FILE", help="texts, files, or - for standard input")
    predict.add_argument("--explain", action="store_true", help="add the words that contribute most to each label")
    predict.add_argument("--threads", type=int, metavar="N", help="the number of threads (default: all cores)")
    options.add_output_options(predict, "FILE", "print; a .csv, .tsv, .parquet or .xlsx file gets every row and column")
    options.add_json_option(predict)
    options.add_read_options(predict)


def _run_training(arguments: argparse.Namespace) -> JsonObject:
    keywords = get_classifier_keywords(arguments)
    keywords |= options.get_provided_options(arguments, "test test_share refit weights mistakes suspects overwrite")
    name = options.get_input_stem(arguments.data) if arguments.data else "demo"
    output = arguments.output or options.find_unused_directory(f"{name}-sentiment")
    data = arguments.data
    if data is None:
        import pandas as pd

        data = pd.read_csv(get_demo_reviews_path())
        data["label"] = data["label"].map(_DEMO_CLASS_NAMES)
        log_progress("No data was named, so training on the demo: movie reviews.")
    from kw2v.api.sentiment import train_sentiment

    return train_sentiment(data, output, verbose=True, **keywords).summary


def _group_inputs(arguments: list[str]) -> list[list[Path] | list[str]]:
    """Group consecutive files, and consecutive texts."""
    groups = itertools.groupby(arguments, is_path_argument)
    return [list(map(Path, group)) if are_files else list(group) for are_files, group in groups]


def _iter_prediction_records(arguments: argparse.Namespace) -> Iterator[JsonObject]:
    predictor = load_predictor(arguments.model)
    class_names = list(map(str, predictor.classes))
    read_options = ReadOptions.from_keywords(**options.get_read_keywords(arguments))
    for input_data in _group_inputs(arguments.texts):
        for _, texts, predictions, reasons in iter_predictions(
            predictor, input_data, read_options, explain=arguments.explain, threads=arguments.threads, verbose=True
        ):
            for row, label in enumerate(predictions.labels):
                probabilities = dict(zip(class_names, predictions.class_probabilities[row].tolist(), strict=True))
                yield {
                    "text": texts[row],
                    "label": label,
                    "probability": None if label is None else float(predictions.label_probabilities[row]),
                    "probabilities": {} if label is None else probabilities,
                    **({"reasons": reasons[row]} if reasons else {}),
                }


def _run_prediction(arguments: argparse.Namespace) -> JsonObject | Iterable[JsonObject]:
    if not arguments.output:
        records = _iter_prediction_records(arguments)
        return list(records) if arguments.json else records
    inputs = _group_inputs(arguments.texts)
    if len(inputs) > 1:
        raise Kw2vError("With `output`, pass either texts or files, not both.")
    # A bare name is read as a text, but a file or directory of that name is probably what the user meant.
    validate_outputs([arguments.output], arguments.texts, arguments.overwrite)
    keywords = options.get_provided_options(arguments, "output explain overwrite threads")
    row_count = predict_sentiment(
        arguments.model, inputs[0], verbose=True, **keywords, **options.get_read_keywords(arguments)
    )
    return {"rows": row_count, "output": str(arguments.output)}


def run_command(arguments: argparse.Namespace) -> JsonObject | Iterable[JsonObject]:
    return _run_training(arguments) if arguments.action == "train" else _run_prediction(arguments)


def _format_prediction(record: JsonObject) -> str:
    label = ["", ""] if record["label"] is None else [format_tsv_cell(record["label"]), f"{record['probability']:.3f}"]
    reasons = [format_tsv_cell(" ".join(record["reasons"]))] if "reasons" in record else []
    return "\t".join([*label, format_tsv_cell(record["text"]), *reasons])


def format_result(result: JsonObject | Iterable[JsonObject]) -> Iterable[str]:
    if not isinstance(result, dict):
        return map(_format_prediction, result)
    return (
        format_report(result, result["output"])
        if "classes" in result
        else [f"Wrote {format_count(result['rows'], 'row')} to {result['output']}"]
    )

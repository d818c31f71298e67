import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import kw2v
from kw2v.cli import options
from kw2v.cli.demo import load_sample_prices
from kw2v.cli.document_options import add_date_order_options
from kw2v.cli.formatting import align_columns, format_interval, strip_control_characters
from kw2v.cli.main import UsageError
from kw2v.forecast.settings import DEFAULT_FOLD_COUNT, ForecastSettings
from kw2v.progress import log_progress
from kw2v.storage.schema import JsonObject

_INPUT_OPTIONS = "news news_column ticker market_close day_first encoding separator header"
_TRAINING_OPTIONS = "price vectors sentiment stop_words folds"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "prices", nargs="?", type=Path, metavar="PRICES", help="a table of prices (default: matplotlib's GOOG sample)"
    )
    parser.add_argument("--price", metavar="NAME", help="the column whose direction to predict (default: Close)")
    parser.add_argument("--ticker", metavar="NAME", help="the stock to select from tables that have several")
    parser.add_argument("--model", type=Path, metavar="DIR", help="predict with a saved model, without training")
    options.add_output_options(parser, "DIR", "saved_models/<prices name>-forecast")
    options.add_json_option(parser)

    news = parser.add_argument_group("news")
    news.add_argument("--news", type=Path, metavar="FILE", help="a table of dated headlines to add to the features")
    news.add_argument("--news-column", action="append", metavar="NAME", help="its column of headlines; repeatable")
    news.add_argument(
        "--market-close",
        metavar="TIME",
        help="such as '16:00 America/New_York'; later headlines count toward the next close "
        "(default: the earliest possible close)",
    )
    news.add_argument("--vectors", metavar="MODEL", help="word vectors for the headlines (default: trained on them)")
    news.add_argument("--sentiment", type=Path, metavar="DIR", help="a classifier to apply to the headlines")
    options.add_stop_words_option(parser)

    options.add_read_options(parser, "a feature to use in place of the default four")
    add_date_order_options(parser)
    options.add_setting_options(parser, ForecastSettings).add_argument(
        "--folds", type=int, metavar="N", help=f"periods of the walk-forward test (default: {DEFAULT_FOLD_COUNT})"
    )


def _validate_prediction_options(arguments: argparse.Namespace) -> None:
    setting_names = [field.name for field in dataclasses.fields(ForecastSettings) if field.name != "threads"]
    unused = options.get_provided_options(arguments, " ".join([_TRAINING_OPTIONS, "column output", *setting_names]))
    if names := [f"`{name}`" for name in [*unused, *["overwrite"] * arguments.overwrite]]:
        raise UsageError(f"`model` predicts without training, so it cannot be used with {', '.join(names)}.")


def run_command(arguments: argparse.Namespace) -> JsonObject:
    if arguments.model:
        _validate_prediction_options(arguments)
    if not arguments.prices:
        log_progress("No price file was given: using matplotlib's GOOG sample.")
    prices = arguments.prices or load_sample_prices()
    keywords = options.get_provided_options(arguments, _INPUT_OPTIONS)
    if arguments.model:
        return kw2v.forecast_next(arguments.model, prices, **keywords)
    keywords |= options.get_provided_options(arguments, _TRAINING_OPTIONS)
    keywords |= options.get_setting_overrides(arguments, ForecastSettings)
    stem = options.get_input_stem(arguments.prices) if arguments.prices else "GOOG"
    output = arguments.output or options.find_unused_directory(f"{stem}-forecast")
    columns = arguments.column or ()
    return kw2v.train_forecast(prices, output, overwrite=arguments.overwrite, columns=columns, **keywords).summary


def _format_scores(result: JsonObject) -> Iterator[str]:
    period = result["period"]
    yield f"Features: {strip_control_characters(', '.join(result['features']))}"
    test_period = " to ".join(result["test_period"])
    yield f"Tested on {result['test_days']:,} {period}s from {test_period}, each predicted from its past.\n"
    scores = {name: f"{value:.3f}" for name, value in result.items() if isinstance(value, float)}
    model_name = f"kw2v ({result['architecture']})"
    previous_name = "yesterday's direction" if period == "day" else f"last {period}'s direction"
    interval = format_interval(result["accuracy_interval"])
    yield from align_columns(
        [
            ("", "accuracy", "95% interval", "AUC", "log loss"),
            (model_name, scores["accuracy"], interval, scores.get("auc", ""), scores["log_loss"]),
            ("majority direction", scores["baseline_accuracy"], "", "", scores["baseline_log_loss"]),
            (previous_name, scores["yesterday_accuracy"], "", "", ""),
        ]
    )
    if result["beats_baselines"]:
        yield "\nThe model beats both baselines."
    else:
        yield "\nThe model does not beat the baselines by more than chance. Don't rely on it."


def format_result(result: JsonObject) -> Iterator[str]:
    yield from (f"Read {strip_control_characters(source)}" for source in result["sources"])
    yield from map(options.replace_parameters_with_options, result["assumptions"])
    if "accuracy" in result:
        yield from _format_scores(result)
    period = "trading day" if result["period"] == "day" else result["period"]
    yield f"Probability of a rise on the next {period} ({result['next_day']}): {result['next_day_probability']:.1%}"
    if "output" in result:
        yield f"Saved in {result['output']}, with a plot in forecast.png."

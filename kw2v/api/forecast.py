"""The functions that implement `kw2v forecast`. They validate their inputs before TensorFlow is imported."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypedDict, Unpack

import pandas as pd

from kw2v.errors import Kw2vError
from kw2v.files.paths import InputData, PathLike
from kw2v.files.read_options import ColumnSelector, ReadOptions
from kw2v.forecast.bars import get_bar_days, infer_period
from kw2v.forecast.headlines import Headlines, read_headlines
from kw2v.forecast.market import MarketClose
from kw2v.forecast.prices import resolve_prices
from kw2v.forecast.settings import DEFAULT_FOLD_COUNT
from kw2v.settings import validate_parameter_names
from kw2v.storage.model_directory import ModelDirectory, create_model_output
from kw2v.storage.schema import FORECAST, JsonObject

if TYPE_CHECKING:
    from kw2v.api.classifier import SentimentClassifier
    from kw2v.api.forecaster import DirectionForecaster
    from kw2v.corpus.tokenize import StopWords
    from kw2v.storage.loading import VectorsLike


class _InputKeywords(TypedDict, total=False):
    news_column: ColumnSelector | None
    day_first: bool | None
    encoding: str | None
    separator: str | None


class _MarketKeywords(TypedDict, total=False):
    ticker: str | None
    market_close: str | None


class _ForecasterKeywords(_MarketKeywords, total=False):
    architecture: str
    window: int
    epochs: int
    tokens: str
    threads: int
    seed: int
    price: str | None
    columns: Sequence[str]
    vectors: VectorsLike | None
    sentiment: SentimentClassifier | PathLike | None
    stop_words: StopWords | None


class _PredictionKeywords(_InputKeywords, _MarketKeywords, total=False): ...


class _TrainingKeywords(_InputKeywords, _ForecasterKeywords, total=False): ...


class ForecastTraining(NamedTuple):
    forecaster: DirectionForecaster
    predictions: pd.DataFrame  # The result of `walk_forward`.
    summary: JsonObject  # The output of `kw2v forecast --json`.


def _read_inputs(prices: InputData, news: InputData, options: JsonObject) -> tuple[pd.DataFrame, Headlines | None]:
    """Read `prices` and `news`. `options` has forecaster parameters and `_InputKeywords`."""
    if market_close := options.get("market_close"):
        MarketClose.parse(market_close)
    price_options = ReadOptions.from_keywords(options.get("columns"), options.get("encoding"), options.get("separator"))
    selection = {"day_first": options.get("day_first"), "ticker": options.get("ticker")}
    bars = resolve_prices(prices, options.get("price"), price_options, **selection)
    news_options = dataclasses.replace(
        price_options, columns=ReadOptions.from_keywords(options.get("news_column")).columns
    )
    return bars, None if news is None else read_headlines(news, news_options, **selection)


def _predict_next_period(
    forecaster: DirectionForecaster, bars: pd.DataFrame, headlines: Headlines | None
) -> JsonObject:
    probabilities = forecaster.predict_proba(bars, news=headlines)
    return {
        "sources": [bars.attrs["source"], *([headlines.statistics.format_summary()] if headlines else [])],
        "assumptions": forecaster.assumptions_,
        "period": infer_period(get_bar_days(bars)),
        "next_day": str(probabilities.index[-1].date()),
        "next_day_probability": float(probabilities.iloc[-1]),
    }


def train_forecast(
    prices: InputData,
    output: PathLike | None = None,
    *,
    news: InputData = None,
    folds: int = DEFAULT_FOLD_COUNT,
    overwrite: bool = False,
    **keywords: Unpack[_TrainingKeywords],
) -> ForecastTraining:
    """Score a forecaster against its baselines, and then fit it on all days, as `kw2v forecast` does.

    `prices`, `news`: files or DataFrames with dates.
    `output`: the directory to write, if any. With `overwrite`, it replaces an existing forecaster.
    `folds`: the number of periods in the walk-forward test.
    `keywords`: the parameters of `DirectionForecaster`; `day_first`, `encoding` and `separator` for both files; and
    `news_column`, the column or columns of headlines.
    """
    validate_parameter_names(keywords, _TrainingKeywords.__optional_keys__)
    options: JsonObject = dict(keywords)
    for name in ("vectors", "sentiment", "news_column"):
        if news is None and options.get(name) is not None:
            raise Kw2vError(f"`{name}` applies to headlines. Add `news`, or omit `{name}`.")
    with create_model_output(output, overwrite, FORECAST) if output else contextlib.nullcontext() as model_output:
        bars, headlines = _read_inputs(prices, news, options)
        from kw2v.api.forecaster import DirectionForecaster
        from kw2v.forecast.evaluation import get_predicted_directions, score_predictions

        parameters = {name: value for name, value in options.items() if name not in _InputKeywords.__optional_keys__}
        forecaster = DirectionForecaster(**parameters)
        predictions = forecaster.walk_forward(bars, news=headlines, folds=folds)
        bars = bars.loc[: predictions.index[-1]]  # The headlines may end long before the prices.
        news_features = ["mood"] * (forecaster.sentiment_ is not None) + ["news"] * (forecaster.vectors_ is not None)
        report = {
            **_predict_next_period(forecaster, bars, headlines),
            "features": forecaster.features_ + news_features,
            **score_predictions(predictions),
        }
        if model_output:
            from kw2v.report.figures import save_figure
            from kw2v.report.forecast_plot import plot_forecast

            sources = [bars.attrs["stored_source"]]
            sources += [headlines.statistics.format_summary(for_storage=True)] if headlines else []
            directions = get_predicted_directions(predictions)
            plot_data = bars["close"], predictions["rose"], directions, report["period"], forecaster.history_
            with model_output.stage_files() as staging_directory:
                forecaster._write_directory(staging_directory, {**report, "sources": sources})
                predictions.to_csv(staging_directory / "predictions.csv")
                model_output.add_optional_file(
                    "forecast.png", lambda path: save_figure(plot_forecast(*plot_data), path)
                )
    summary = {**report, "architecture": forecaster.architecture, "output": output and str(output)}
    return ForecastTraining(forecaster, predictions, summary)


def forecast_next(
    model: PathLike, prices: InputData, *, news: InputData = None, **keywords: Unpack[_PredictionKeywords]
) -> JsonObject:
    """Return the probability of a rise on the day after `prices`, from a saved `model`, as `kw2v forecast --model`.

    `news`: see `train_forecast`.
    `keywords`: `news_column`, `day_first`, `encoding` and `separator`, and a `ticker` or `market_close` that
    overrides the model's.
    """
    validate_parameter_names(keywords, _PredictionKeywords.__optional_keys__)
    overrides = {name: value for name, value in keywords.items() if value is not None}
    bars, headlines = _read_inputs(
        prices, news, ModelDirectory.open(model, FORECAST).metadata["parameters"] | overrides
    )
    from kw2v.api.forecaster import DirectionForecaster

    parameters = {name: value for name, value in overrides.items() if name in _MarketKeywords.__optional_keys__}
    return _predict_next_period(DirectionForecaster.load(model).set_params(**parameters), bars, headlines)

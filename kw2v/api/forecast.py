"""The functions that implement `kw2v forecast`."""

import contextlib
import dataclasses
from typing import NamedTuple

import pandas as pd

from kw2v.api.forecaster import DirectionForecaster
from kw2v.errors import Kw2vError
from kw2v.files.paths import InputData, PathLike
from kw2v.files.reading.read_options import ColumnSelector, ReadOptions
from kw2v.forecast.bars import get_bar_days, infer_period
from kw2v.forecast.evaluation import get_predicted_directions, score_predictions
from kw2v.forecast.headlines import Headlines, read_headlines
from kw2v.forecast.prices import resolve_prices
from kw2v.forecast.settings import DEFAULT_FOLD_COUNT
from kw2v.settings import validate_parameter_names
from kw2v.storage.model_directory import create_model_output
from kw2v.storage.schema import FORECAST, JsonObject


class ForecastTraining(NamedTuple):
    """The result of `train_forecast`.

    Attributes:
        forecaster: The forecaster, fitted on all days.
        predictions: The result of `DirectionForecaster.walk_forward`.
        summary: The scores and the next day's probability, as `kw2v forecast --json` prints them.
    """

    forecaster: DirectionForecaster
    predictions: pd.DataFrame
    summary: JsonObject


def _read_inputs(
    forecaster: DirectionForecaster,
    prices: InputData,
    news: InputData,
    news_options: ReadOptions,
    day_first: bool | None,
) -> tuple[pd.DataFrame, Headlines | None]:
    """Read `prices` and `news`. All of `news_options` but the columns apply to both."""
    price_options = dataclasses.replace(news_options, columns=ReadOptions.from_keywords(forecaster.columns).columns)
    bars = resolve_prices(prices, forecaster.price, price_options, day_first=day_first, ticker=forecaster.ticker)
    if news is None:
        return bars, None
    return bars, read_headlines(news, news_options, day_first=day_first, ticker=forecaster.ticker)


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
    news_column: ColumnSelector | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    **parameters: object,
) -> ForecastTraining:
    """Score a forecaster against its baselines, and then fit it on all days, as `kw2v forecast` does.

    Args:
        prices: A file or DataFrame with dates and prices.
        output: The model directory to write. With None, nothing is written.
        news: A file or DataFrame with dates and headlines.
        folds: The number of periods in the walk-forward test.
        overwrite: Whether to replace a forecaster at `output`.
        news_column: The column or columns of headlines. By default they are detected, as are the next four.
        day_first: Whether 01/02/2024 is 1 February, in both tables.
        encoding: The text encoding of both files.
        separator: The cell separator of both files.
        header: Whether the first row of both files names the columns.
        **parameters: The parameters of `DirectionForecaster`.

    Returns:
        A named tuple of `forecaster`, `predictions` and `summary`.

    Raises:
        Kw2vError: If a parameter or table is invalid, there are too few days, or `output` exists.
    """
    forecaster = DirectionForecaster()
    validate_parameter_names(parameters, forecaster.get_params())
    forecaster.set_params(**parameters)
    news_parameters = {"vectors": forecaster.vectors, "sentiment": forecaster.sentiment, "news_column": news_column}
    for name, value in news_parameters.items():
        if news is None and value is not None:
            raise Kw2vError(f"`{name}` applies to headlines. Add `news`, or omit `{name}`.")
    news_options = ReadOptions.from_keywords(news_column, encoding, separator, header)
    with create_model_output(output, overwrite, FORECAST) if output else contextlib.nullcontext() as model_output:
        bars, headlines = _read_inputs(forecaster, prices, news, news_options, day_first)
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
    model: PathLike,
    prices: InputData,
    *,
    news: InputData = None,
    ticker: str | None = None,
    market_close: str | None = None,
    news_column: ColumnSelector | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
) -> JsonObject:
    """Predict the day after `prices` with a saved forecaster, as `kw2v forecast --model` does.

    Args:
        model: The forecaster's directory.
        prices: A file or DataFrame with dates and prices.
        news: A file or DataFrame with dates and headlines, if the model was trained with them.
        ticker: The stock to select, if not the model's.
        market_close: The time of the close, if not the model's.
        news_column: The column or columns of headlines. By default they are detected, as are the next four.
        day_first: Whether 01/02/2024 is 1 February, in both tables.
        encoding: The text encoding of both files.
        separator: The cell separator of both files.
        header: Whether the first row of both files names the columns.

    Returns:
        A dict with the date `next_day`, the `next_day_probability` of a rise, the bars' `period`, the `sources` that
        were read, and the `assumptions` about the headlines' times.

    Raises:
        Kw2vError: If the model or a table is invalid, or the tables lack a feature of the model.
    """
    news_options = ReadOptions.from_keywords(news_column, encoding, separator, header)
    forecaster = DirectionForecaster.load(model)
    forecaster.set_params(ticker=ticker or forecaster.ticker, market_close=market_close or forecaster.market_close)
    return _predict_next_period(forecaster, *_read_inputs(forecaster, prices, news, news_options, day_first))

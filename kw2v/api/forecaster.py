"""`DirectionForecaster` predicts whether a price rises on the next day.

TensorFlow is imported inside the methods, after their inputs have been validated.
"""

import copy
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from kw2v.api.classifier import SentimentClassifier, resolve_classifier
from kw2v.arrays import FloatArray
from kw2v.corpus.tokenize import StopWords
from kw2v.errors import Kw2vError
from kw2v.files.paths import METADATA_FILE, InputData, PathLike
from kw2v.files.reading.read_options import ReadOptions
from kw2v.forecast import market
from kw2v.forecast.bars import DateArray, compute_next_day, get_bar_days, infer_period
from kw2v.forecast.features import (
    compute_daily_means,
    compute_price_features,
    compute_targets,
    find_bar_indices,
    whiten_vectors,
)
from kw2v.forecast.headlines import Headlines, read_headlines
from kw2v.forecast.prices import resolve_prices
from kw2v.forecast.settings import DEFAULT_FOLD_COUNT, ForecastSettings
from kw2v.settings import validate_fields, validate_number
from kw2v.storage.loading import VectorsLike
from kw2v.storage.model_directory import ModelDirectory, create_model_output, wrap_load_errors, write_metadata
from kw2v.storage.schema import FORECAST, JsonObject
from kw2v.storage.vocabulary import build_word_vectors, serialize_vocabulary
from kw2v.training.downstream_vectors import resolve_downstream_vectors
from kw2v.training.estimator import TextEstimator
from kw2v.vectors.word_vectors import WordVectors

_MIN_WINDOW_COUNT = 60
_MAX_TRAILING_GAP = np.timedelta64(30, "D")  # Prices after the last headline are dropped if they span more than this.


class _AlignedHeadlines(NamedTuple):
    effective_days: DateArray  # The first day at whose close each headline had been published.
    texts: list[str]


type _Inputs = tuple[pd.DataFrame, _AlignedHeadlines | None]


@dataclass(eq=False, repr=False, kw_only=True)
class DirectionForecaster(TextEstimator, ForecastSettings):
    """Predicts from the last `window` days whether a price rises on the next, with a recurrent Keras model.

    Args:
        architecture: The recurrent layer, "lstm" or "rnn".
        window: The number of days in the input of a prediction.
        epochs: The maximum number of passes over the data. Early stopping may end training sooner.
        tokens: How headlines are split for trained vectors: "words", "cased" or "spaces".
        threads: The number of threads that train vectors. The default, -1, means all cores.
        seed: The random seed.
        price: The column to predict, if not Close.
        columns: The columns to use as features. Each must be known at its day's close. The defaults are the log
            return, log(close / open), log(high / low) and the log change in volume.
        ticker: The stock to select from tables that have several.
        market_close: The time of the close, such as "16:00 America/New_York". Later headlines count toward the next
            close. The default is the earliest possible one.
        vectors: Word vectors for the headlines. With None, they are trained on the training period's headlines.
        sentiment: A fitted `SentimentClassifier` or its directory, whose class probabilities replace trained vectors.
        stop_words: Words to exclude from trained vectors, as a list or a file.

    Attributes:
        model_: The Keras model from windows (N, T, D) of unscaled features to probabilities (N, 1).
        features_: The names of the price features.
        history_: The `loss` and `val_loss` of each epoch of the last fit.
        assumptions_: Sentences that state how the last call assigned headlines to closes.

    Example:

    >>> days = pd.bdate_range("2024-01-01", periods=80)
    >>> prices = pd.DataFrame({"Date": days, "Close": 100 + np.sin(np.arange(80))})
    >>> forecaster = DirectionForecaster(architecture="rnn", window=3, epochs=1).fit(prices)
    >>> forecaster.predict_proba(prices).index[-1].date()  # The Monday after the last price.
    datetime.date(2024, 4, 22)
    """

    _legacy_date_rule = False  # True for a model of format version 1 or 2, until it is fitted again.

    price: str | None = None
    columns: Sequence[str] = ()
    ticker: str | None = None
    market_close: str | None = None
    vectors: VectorsLike | None = None
    sentiment: SentimentClassifier | PathLike | None = None
    stop_words: StopWords | None = None

    @property
    def _read_options(self) -> ReadOptions:
        return ReadOptions.from_keywords(self.columns)

    def _read_inputs(self, prices: InputData, news: InputData) -> _Inputs:
        validate_fields(self)
        if self.market_close:
            market.MarketClose.parse(self.market_close)
        bars = resolve_prices(prices, self.price, self._read_options, ticker=self.ticker)
        self.assumptions_: list[str] = []
        if news is None:
            return bars, None
        timestamps, texts, _ = news if isinstance(news, Headlines) else read_headlines(news, ticker=self.ticker)
        close = market.resolve_market_close(self.market_close, bars.attrs["market_close"], timestamps)
        days = get_bar_days(bars)
        effective_days = market.compute_effective_days(timestamps, market.MarketClose.parse(close), days)
        if self._legacy_date_rule:  # Legacy models assign a date without a time to the same day's close.
            effective_days = np.where(timestamps.local_times == timestamps.days, timestamps.days, effective_days)
        self.assumptions_ = market.describe_assumptions(
            timestamps, close, bool(self.market_close), infer_period(days), self._legacy_date_rule
        )
        return bars, _AlignedHeadlines(effective_days, texts)

    def _read_training_inputs(self, prices: InputData, news: InputData, min_window_count: int) -> _Inputs:
        self._legacy_date_rule = False
        bars, headlines = self._read_inputs(prices, news)
        scope = ""
        if headlines:  # Keep only the period that the headlines cover.
            first_day = headlines.effective_days.min()
            last_day = headlines.effective_days.max()
            bars = bars.loc[first_day : last_day if bars.index[-1] > last_day + _MAX_TRAILING_GAP else None]
            scope = f" in the period of the headlines, {first_day} to {last_day}"
        self._validate_day_count(bars, self.window + min_window_count, scope)
        return bars, headlines

    def _validate_day_count(self, bars: pd.DataFrame, min_day_count: int, scope: str = "") -> None:
        if len(bars) < min_day_count:
            raise Kw2vError(
                f"Too few days: expected at least {min_day_count} for `window={self.window}`, "
                f"got {len(bars)}{scope}. Use a longer history."
            )

    def _compute_features(self, bars: pd.DataFrame, headlines: _AlignedHeadlines | None) -> FloatArray:
        """Return (F, D): the price features, any class probabilities and any embeddings. A missing value is NaN."""
        price_features = compute_price_features(bars, self._read_options.columns)
        if missing_names := [name for name in self.features_ if name not in price_features]:
            raise Kw2vError(
                f"The model needs the feature {missing_names[0]}, which these prices lack. "
                "Use a file with the columns that it was trained on."
            )
        if (headlines is None) != (self.vectors_ is None and self.sentiment_ is None):
            raise Kw2vError(
                "The model was trained without headlines. Omit `news`."
                if headlines
                else "The model was trained with headlines. Add `news`."
            )
        blocks = [price_features[self.features_].to_numpy()]
        if headlines:
            bar_indices = find_bar_indices(bars, headlines.effective_days)
            is_used = (bar_indices >= 0) & [bool(text) for text in headlines.texts]
            texts = list(itertools.compress(headlines.texts, is_used))
            if self.sentiment_ is not None:
                blocks.append(compute_daily_means(bars, bar_indices[is_used], self.sentiment_.predict_proba(texts)))
            if self.vectors_ is not None:
                blocks.append(compute_daily_means(bars, bar_indices[is_used], self.vectors_.text_vectors(iter(texts))))
        return np.hstack(blocks)

    def _build_features_and_network(
        self, bars: pd.DataFrame, headlines: _AlignedHeadlines | None, day_count: int
    ) -> FloatArray:
        """Build the network and return all days' features. Word vectors are trained on the first `day_count` days."""
        self.features_ = list(compute_price_features(bars, self._read_options.columns))
        # A copy, so that refitting the caller's classifier does not change this forecaster.
        self.sentiment_ = (
            copy.copy(resolve_classifier(self.sentiment)) if headlines and self.sentiment is not None else None
        )
        self.vectors_: WordVectors | None = None
        if headlines and (self.vectors is not None or self.sentiment is None):
            is_past = headlines.effective_days <= get_bar_days(bars)[day_count - 1]
            past_texts = list(itertools.compress(headlines.texts, is_past))
            self.vectors_ = resolve_downstream_vectors(
                past_texts,
                vectors=self.vectors,
                tokens=self.tokens,
                stop_words=self.stop_words,
                seed=self.seed,
                threads=validate_fields(self)["threads"],
                keep_all_words=True,  # A headline that recurs on several days is several observations.
            )
            if self.vectors is None:
                self.vectors_ = whiten_vectors(self.vectors_, past_texts)
        features = self._compute_features(bars, headlines)
        from kw2v.forecast.network import DirectionNetwork

        self._network = DirectionNetwork(self.architecture, self.window, features.shape[1], self.seed)
        return features

    def _fit_network(self, bars: pd.DataFrame, features: FloatArray) -> None:
        """Fit on `features`, which may cover only the first days of `bars`."""
        targets = compute_targets(bars["close"].to_numpy()[: len(features)])
        if len(set(targets[self.window :])) < 2:
            raise Kw2vError(
                f"The price rose on {'every' if targets[-1] else 'no'} day up to {get_bar_days(bars)[len(targets) - 1]}"
                ", so there is one class only. Check the price column."
            )
        embedding_dim = 0 if self.vectors_ is None else self.vectors_.dim
        self.history_ = self._network.fit(features, targets, embedding_dim, self.epochs, self.seed)
        self.model_ = self._network.build_export_model()

    def fit(self, prices: InputData, y: None = None, *, news: InputData = None) -> Self:
        """Train on all days, without a test.

        Args:
            prices: A file or DataFrame with dates and prices.
            y: Ignored. The targets are the directions of the prices.
            news: A file or DataFrame with dates and headlines.

        Returns:
            This forecaster.

        Raises:
            Kw2vError: If a parameter or table is invalid, there are too few days, or the price moves only one way.
        """
        bars, headlines = self._read_training_inputs(prices, news, _MIN_WINDOW_COUNT)
        self._fit_network(bars, self._build_features_and_network(bars, headlines, len(bars)))
        return self

    def walk_forward(
        self, prices: InputData, *, news: InputData = None, folds: int = DEFAULT_FOLD_COUNT
    ) -> pd.DataFrame:
        """Predict the second half of the days, each period by a model of the earlier days. Then fit on all days.

        Args:
            prices: A file or DataFrame with dates and prices.
            news: A file or DataFrame with dates and headlines.
            folds: The number of periods.

        Returns:
            A row for each predicted day: its `probability`, the target `rose`, and two baselines: `past_rate`, the
            fraction of rises in the training period, and `yesterday`, the previous day's direction.

        Raises:
            Kw2vError: As `fit` does, or if `folds` exceeds the number of predicted days.
        """
        bars, headlines = self._read_training_inputs(prices, news, 2 * _MIN_WINDOW_COUNT)
        test_start = (len(bars) + self.window) // 2
        fold_count = validate_number("folds", folds, int, 1, len(bars) - test_start)
        features = self._build_features_and_network(bars, headlines, test_start)
        targets = compute_targets(bars["close"].to_numpy())
        fold_predictions = []
        for start, stop in itertools.pairwise(np.linspace(test_start, len(bars), fold_count + 1).astype(int)):
            self._fit_network(bars, features[:start])
            columns = {
                "probability": self._network.predict(features[start - self.window : stop - 1]),
                "rose": targets[start:stop],
                "past_rate": targets[self.window : start].mean(),
                "yesterday": targets[start - 1 : stop - 1],
            }
            fold_predictions.append(pd.DataFrame(columns, bars.index[start:stop]))
        self._fit_network(bars, features)
        return pd.concat(fold_predictions)

    def predict_proba(self, prices: InputData, *, news: InputData = None) -> pd.Series:
        """Compute the probability of a rise on each day after the first window, and on the day after the last.

        Args:
            prices: A file or DataFrame with dates and prices, of at least `window` days.
            news: A file or DataFrame with dates and headlines, if the forecaster was fitted with them.

        Returns:
            The probabilities, indexed by the predicted day.

        Raises:
            Kw2vError: If a table is invalid, or the tables lack a feature of the model.
            NotFittedError: If the forecaster is not fitted.
        """
        check_is_fitted(self, "model_")
        bars, headlines = self._read_inputs(prices, news)
        self._validate_day_count(bars, self.window)
        days = get_bar_days(bars)
        target_days = pd.DatetimeIndex(np.append(days[self.window :], compute_next_day(days)), name="date")
        return pd.Series(
            self._network.predict(self._compute_features(bars, headlines)), target_days, name="probability"
        )

    def predict(self, prices: InputData, *, news: InputData = None) -> pd.Series:
        """Predict the direction on the same days as `predict_proba`.

        Args:
            prices: A file or DataFrame with dates and prices, of at least `window` days.
            news: A file or DataFrame with dates and headlines, if the forecaster was fitted with them.

        Returns:
            1 where the probability of a rise exceeds 0.5, and 0 elsewhere.
        """
        return (self.predict_proba(prices, news=news) > 0.5).astype(int).rename("rises")

    def _write_directory(self, directory: Path, report: JsonObject | None = None) -> None:
        from kw2v.layers.keras_scope import isolate_keras

        with isolate_keras():
            self.model_.save(directory / "model.keras")
        if self.vectors_ is not None:
            (directory / "lexicon.json").write_text(json.dumps(serialize_vocabulary(self.vectors_)), "ascii")
            np.save(directory / "vectors.npy", self.vectors_.matrix)
            if self.vectors_.subwords:
                np.save(directory / "ngrams.npy", self.vectors_.subwords.matrix)
        if self.sentiment_ is not None:
            self.sentiment_.save(directory / "sentiment")
        metadata = {
            "parameters": {
                **validate_fields(self),
                "threads": None,
                "price": self.price,
                "columns": list(self._read_options.columns),
                "ticker": self.ticker,
                "market_close": self.market_close,
            },
            "has_sentiment": self.sentiment_ is not None,
            "legacy_date_rule": self._legacy_date_rule,
            "features": self.features_,
            "mean": self._network.mean.tolist(),
            "scale": self._network.scale.tolist(),
            "report": report,
        }
        write_metadata(directory, FORECAST, metadata)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a relocatable model directory.

        Args:
            path: The directory to write.
            overwrite: Whether to replace a forecaster at `path`.

        Raises:
            Kw2vError: If `path` exists and may not be replaced, or cannot be written.
            NotFittedError: If the forecaster is not fitted.
        """
        check_is_fitted(self, "model_")
        with create_model_output(path, overwrite, FORECAST) as output, output.stage_files() as staging_directory:
            self._write_directory(staging_directory)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Load a saved forecaster. Its model is rebuilt from the metadata, so no stored code runs.

        Args:
            path: A directory written by `save` or `kw2v forecast`.

        Returns:
            The fitted forecaster.

        Raises:
            Kw2vError: If `path` does not hold an intact forecaster.
        """
        stored = ModelDirectory.open(path, FORECAST)
        from kw2v.layers.keras_scope import isolate_keras

        with isolate_keras():
            with wrap_load_errors(stored.path / METADATA_FILE):
                forecaster = cls(**stored.metadata["parameters"])
                forecaster._restore_state(stored)
            with wrap_load_errors(stored.path / "model.keras"):
                forecaster.model_.load_weights(stored.verify_file("model.keras"))
        return forecaster

    def _restore_state(self, stored: ModelDirectory) -> None:
        from kw2v.forecast.network import DirectionNetwork

        metadata = stored.metadata
        self._legacy_date_rule = metadata.get("legacy_date_rule", True)
        self.features_ = metadata["features"]
        self._network = DirectionNetwork(self.architecture, self.window, len(metadata["mean"]), self.seed)
        self._network.mean = np.array(metadata["mean"])
        self._network.scale = np.array(metadata["scale"])
        self.model_ = self._network.build_export_model()
        self.sentiment_ = resolve_classifier(stored.path / "sentiment") if metadata.get("has_sentiment") else None
        self.vectors_ = None
        class_count = 0 if self.sentiment_ is None else len(self.sentiment_.classes_)
        if len(metadata["mean"]) > len(self.features_) + class_count:
            with wrap_load_errors(stored.path / "vectors.npy"):
                self.vectors_ = build_word_vectors(
                    stored.read_json("lexicon.json"),
                    np.array(stored.read_array("vectors.npy")),
                    lambda: np.array(stored.read_array("ngrams.npy")),
                )

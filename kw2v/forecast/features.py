"""Converts prices and headlines to a feature row for each day, and feature rows to windows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from kw2v.arrays import BoolArray, FloatArray, IntArray
from kw2v.errors import Kw2vError
from kw2v.forecast.bars import DateArray, compute_close_days, get_bar_days
from kw2v.ragged import RaggedIndices
from kw2v.vectors.subwords import Subwords
from kw2v.vectors.word_vectors import WordVectors

_MIN_VARIANCE_RATIO = 1e-10  # Components below this fraction of the largest variance are float32 rounding error.


def compute_price_features(prices: pd.DataFrame, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Return `columns` unchanged, or else up to four features that are independent of the price level.

    A row uses only data available at that day's close. A missing value is NaN.
    """
    if columns:
        return prices[list(columns)].astype(np.float64)
    logs = np.log(prices.astype(np.float64).where(prices > 0))
    features = {"return": logs["close"].diff()}
    if "open" in logs:
        features["open_to_close"] = logs["close"] - logs["open"]
    if "high" in logs and "low" in logs:
        features["range"] = logs["high"] - logs["low"]
    if "volume" in logs:
        features["volume_change"] = logs["volume"].diff()
    return pd.DataFrame(features)


def compute_targets(close: FloatArray) -> BoolArray:
    """Return yₜ, which is True if the price rose from day t−1 to day t. The first day's is False."""
    return np.append(False, np.diff(close) > 0)


def make_windows(features: FloatArray, window: int) -> FloatArray:
    """Return a view of shape (F − T + 1, T, D) of `features` (F, D). Window i predicts the target of day i + T."""
    return np.lib.stride_tricks.sliding_window_view(features, window, axis=0).swapaxes(1, 2)


def whiten_vectors(vectors: WordVectors, texts: Sequence[str]) -> WordVectors:
    """Transform `vectors` linearly, so that the embeddings of `texts` have uncorrelated dimensions of unit variance.

    Antonyms such as "beats" and "misses" share their contexts. Their difference, which is the signal, would otherwise
    lie in directions of negligible variance.
    """
    embeddings = vectors.text_vectors(iter(texts)).astype(np.float64)
    if (embeddings == embeddings[:1]).all():
        return vectors
    variances, axes = np.linalg.eigh(np.cov(embeddings, rowvar=False))
    is_kept = variances > _MIN_VARIANCE_RATIO * variances[-1]
    projection = (axes[:, is_kept] / np.sqrt(variances[is_kept])).astype(np.float32)
    subwords = vectors.subwords and Subwords(vectors.subwords.ngrams, vectors.subwords.matrix @ projection)
    return WordVectors(vectors.vocabulary, vectors.matrix @ projection, subwords)


def find_bar_indices(prices: pd.DataFrame, effective_days: DateArray) -> IntArray:
    """Return the index of the first bar that closes on or after each of `effective_days`, or -1 outside the bars."""
    close_days = compute_close_days(get_bar_days(prices), prices["close"].to_numpy())
    is_inside = (close_days[0] <= effective_days) & (effective_days <= close_days[-1])
    return np.where(is_inside, np.searchsorted(close_days, effective_days), -1)


def compute_daily_means(prices: pd.DataFrame, bar_indices: IntArray, values: FloatArray) -> FloatArray:
    """Return the mean of each bar's rows of `values`, or NaN for a bar with none.

    A row of zeros or NaN is a headline without an in-vocabulary word, and is skipped.
    """
    row_indices = np.flatnonzero(np.nan_to_num(values).any(axis=1))
    if not len(row_indices):
        days = get_bar_days(prices)
        raise Kw2vError(
            f"No headline with an in-vocabulary word is dated from {days[0]} to {days[-1]}. "
            "Use news and prices of the same period."
        )
    rows_by_bar = RaggedIndices.from_pairs(bar_indices[row_indices], row_indices, len(prices))
    return np.where(np.diff(rows_by_bar.offsets)[:, None] > 0, rows_by_bar.compute_means(values), np.nan)

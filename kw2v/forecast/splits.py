"""Detects stock splits in price bars, and distinguishes them from real moves."""

import numpy as np
import pandas as pd

_MIN_ADJUSTMENT_RATIO = 1.2  # A step of this size in Adj Close / Close is a split. Dividends cause smaller steps.
_FRACTIONAL_SPLIT_RATIOS = np.array([5 / 4, 4 / 3, 3 / 2, 5 / 2])
_MIN_ANY_SPLIT_RATIO = 4  # Any price ratio above this counts as an integer ratio.
_RATIO_TOLERANCE = 0.06  # The relative deviation from a split's ratio that the day's real return may cause.
_MIN_JUMP_OVER_MEDIAN = 8  # In multiples of the median absolute daily log return.
_MIN_SURGE_RATIO = 2.5
_VOLUME_BASELINE_BARS = 20


def adjust_for_splits(bars: pd.DataFrame) -> pd.DataFrame | None:
    """Return `bars` on the scale of their adjusted close, or None if that shows no split."""
    if "adjusted" not in bars:
        return None
    factors = bars["adjusted"] / bars["close"]
    if not (np.abs(np.log(factors.dropna()).diff()) > np.log(_MIN_ADJUSTMENT_RATIO)).any():
        return None
    scaled = {name: bars[name] * factors for name in ("open", "high", "low") if name in bars}
    return bars.assign(close=bars["adjusted"], **scaled)


def find_split_like_jumps(bars: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return two masks: the overnight jumps that match a split ratio, and those of them that are probably splits.

    A split changes either the share volume or the traded value, depending on whether the volume is adjusted.
    A real move of that size multiplies both by at least `_MIN_SURGE_RATIO`.
    """
    opens = bars.get("open", bars["close"])
    gaps = opens.where(opens > 0, bars["close"]) / bars["close"].shift()
    ratios = np.maximum(gaps, 1 / gaps)
    is_integer_ratio = (ratios > 1.5) & (np.abs(ratios / np.round(ratios) - 1) < _RATIO_TOLERANCE)
    is_integer_ratio |= ratios > _MIN_ANY_SPLIT_RATIO
    is_fractional = (np.abs(ratios.to_numpy()[:, None] / _FRACTIONAL_SPLIT_RATIOS - 1) < _RATIO_TOLERANCE / 2).any(
        axis=1
    )
    is_outlier = np.log(ratios) > _MIN_JUMP_OVER_MEDIAN * np.log(bars["close"]).diff().abs().median()
    is_jump = is_outlier & (is_integer_ratio | is_fractional)
    # If `adjusted` differs from `close` on any day, the vendor has applied the splits, so the jumps are real.
    if "adjusted" in bars and (bars["adjusted"].fillna(bars["close"]) != bars["close"]).any():
        return is_jump, is_jump & False
    volumes = bars.get("volume", pd.Series(np.nan, bars.index)).where(lambda values: values > 0)
    volume_ratios = volumes / volumes.shift().rolling(_VOLUME_BASELINE_BARS, min_periods=1).median()
    surge_ratios = np.minimum(volume_ratios, volume_ratios * gaps)
    # Without a volume, only an integer ratio indicates a split. Gaps of 20% to 25% are common after earnings.
    is_split = np.where(
        surge_ratios.isna(),
        is_integer_ratio & ("adjusted" not in bars),
        (surge_ratios < _MIN_SURGE_RATIO) & (ratios > 1.4),
    )
    return is_jump, is_jump & is_split

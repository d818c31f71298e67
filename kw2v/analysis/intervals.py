"""Confidence intervals of a model's scores."""

import numpy as np
from scipy.stats import binomtest

from kw2v.arrays import BoolArray


def compute_wilson_interval(is_correct: BoolArray) -> list[float]:
    """Return Wilson's 95% interval for the fraction of `is_correct` that is true."""
    interval = binomtest(int(np.sum(is_correct)), len(is_correct)).proportion_ci(method="wilson")
    return [float(interval.low), float(interval.high)]

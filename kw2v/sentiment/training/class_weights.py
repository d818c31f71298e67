"""Computing and validating class weights and sample weights."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from kw2v.arrays import Float64Array
from kw2v.errors import Kw2vError, format_value
from kw2v.sentiment.data.labels import Labels

type ClassWeight = str | Mapping[str, float] | Mapping[int, float] | None

_RARE_CLASS_FRACTION = 0.3  # A class is rare below this fraction of the mean class size.


def compute_class_weights(class_weight: ClassWeight, labels: Labels) -> Float64Array:
    """Return a weight for each class. "auto" upweights a rare class to `_RARE_CLASS_FRACTION` of the mean size."""
    if class_weight is None or isinstance(class_weight, Mapping):
        class_names = list(map(str, labels.classes.tolist()))
        name_to_weight = {str(label): weight for label, weight in (class_weight or {}).items()}
        if unknown_names := name_to_weight.keys() - class_names:
            raise Kw2vError(f"`class_weight` names {format_value(min(unknown_names))}, which is not among the labels.")
        weights = [name_to_weight.get(name, 1) for name in class_names]
        return _validate_weights("class_weight", weights, len(class_names))
    if class_weight not in ("auto", "balanced"):
        raise Kw2vError(
            f"`class_weight` must be auto, balanced, none, or a weight per class, not {format_value(class_weight)}."
        )
    counts = labels.targets.sum(axis=0)
    balanced_weights = counts.mean() / np.maximum(counts, 1)
    if class_weight == "balanced":
        return np.asarray(balanced_weights)
    return np.asarray(np.maximum(_RARE_CLASS_FRACTION * balanced_weights, 1))


def normalize_sample_weights(sample_weight: ArrayLike | None, text_count: int) -> Float64Array:
    """Return a weight for each text, with a mean of 1."""
    if sample_weight is None:
        return np.ones(text_count)
    weights = _validate_weights("sample_weight", sample_weight, text_count)
    return np.asarray(weights / weights.mean())


def _validate_weights(name: str, values: ArrayLike, count: int) -> Float64Array:
    try:
        weights = np.asarray(values, np.float64)
    except TypeError, ValueError:
        weights = np.zeros(0)
    if weights.shape != (count,) or not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise Kw2vError(f"`{name}` must be {count:,} non-negative numbers, not all zero, got {format_value(values)}.")
    return weights

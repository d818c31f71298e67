"""The offsets that are added to the classes' logits, and the validation of class weights and sample weights."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from kw2v.arrays import Float64Array, FloatArray
from kw2v.errors import Kw2vError, format_value
from kw2v.sentiment.data.labels import Labels

type ClassWeight = str | Mapping[str, float] | Mapping[int, float] | None

_RARE_CLASS_FRACTION = 0.3  # A class is rare below this fraction of the mean class size.
_ADJUSTMENT_STRENGTHS = np.linspace(0, 2, 41)
# Matching the class sizes fully costs up to five points of accuracy, and this fraction of it about none.
_ADJUSTMENT_FRACTION = 0.7


def compute_class_offsets(class_weight: ClassWeight, labels: Labels) -> Float64Array:
    """Return each class's log weight. "auto" upweights a rare class to `_RARE_CLASS_FRACTION` of the mean size.

    Weighting the loss instead would have little effect, since the training loss is near zero.
    """
    if class_weight is None or isinstance(class_weight, Mapping):
        class_names = list(map(str, labels.classes.tolist()))
        name_to_weight = {str(label): weight for label, weight in (class_weight or {}).items()}
        if unknown_names := name_to_weight.keys() - class_names:
            raise Kw2vError(f"`class_weight` names {format_value(min(unknown_names))}, which is not among the labels.")
        weights = [name_to_weight.get(name, 1) for name in class_names]
        return np.log(np.maximum(_validate_weights("class_weight", weights, len(class_names)), 1e-30))
    if class_weight not in ("auto", "balanced"):
        raise Kw2vError(
            f"`class_weight` must be auto, balanced, none, or a weight per class, not {format_value(class_weight)}."
        )
    counts = labels.targets.sum(axis=0)
    balanced_weights = counts.mean() / np.maximum(counts, 1)
    return np.log(
        balanced_weights if class_weight == "balanced" else np.maximum(_RARE_CLASS_FRACTION * balanced_weights, 1)
    )


def fit_size_offsets(validation_scores: FloatArray, class_sizes: FloatArray) -> Float64Array:
    """Return logit offsets that keep the largest classes from absorbing the others, as they do with few labels.

    An offset is a strength times the class's log size ratio to the largest class. At the fitted strength, the classes
    predicted from `validation_scores` have the same mean log ratio as the labels. So equal `class_sizes`, which say
    nothing of the true ones, give no offsets. Fitting a free offset for each class would copy the labels' sampling
    noise, which costs up to eight points of accuracy on well-separated classes.
    """
    log_ratios = np.log(class_sizes.max() / np.where(class_sizes > 0, class_sizes, class_sizes.max()))
    predicted_means = np.array(
        [
            log_ratios[(validation_scores + strength * log_ratios).argmax(axis=1)].mean()
            for strength in _ADJUSTMENT_STRENGTHS
        ]
    )
    strength = _ADJUSTMENT_STRENGTHS[np.abs(predicted_means - np.average(log_ratios, weights=class_sizes)).argmin()]
    return np.asarray(_ADJUSTMENT_FRACTION * strength * log_ratios)


def normalize_sample_weights(sample_weight: ArrayLike | None, text_count: int) -> Float64Array:
    """Return a weight for each text, with a mean of 1."""
    weights = _validate_weights(
        "sample_weight", np.ones(text_count) if sample_weight is None else sample_weight, text_count
    )
    return np.asarray(weights / weights.mean())


def _validate_weights(name: str, values: ArrayLike, count: int) -> Float64Array:
    try:
        weights = np.asarray(values, np.float64)
    except TypeError, ValueError:
        weights = np.zeros(0)
    if weights.shape != (count,) or not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise Kw2vError(f"`{name}` must be {count:,} non-negative numbers, not all zero, got {format_value(values)}.")
    return weights

"""Detects from the epoch losses that a training run learned nothing."""

import math
from collections.abc import Sequence

from kw2v.settings import Settings

_MIN_GAIN_OVER_BASELINE = 0.01
_MIN_SUMMED_LOSS_DECREASE = 0.001


def _compute_baseline_loss(settings: Settings, epoch_count: int) -> float:
    """Return the mean loss per couple of a model that predicts a constant probability."""
    if epoch_count == 1:  # The epoch's mean includes the first steps, which predict 0.5 for every couple.
        return math.log(2)
    positive_fraction = 1 / (1 + settings.negatives)
    return -sum(fraction * math.log(fraction) for fraction in (positive_fraction, 1 - positive_fraction))


def diagnose_losses(losses: Sequence[float], settings: Settings, has_prior: bool) -> str | None:
    """Return a warning if `losses` show that nothing was learned.

    With `has_prior` (pretrained vectors or a base model), a constant loss does not imply useless vectors.
    """
    if has_prior or not losses:
        return None
    if settings.sequential:  # The loss is a sum over steps, so it has no absolute baseline.
        if len(losses) < 2 or abs(losses[-1] - losses[0]) > _MIN_SUMMED_LOSS_DECREASE * losses[0]:
            return None
    elif losses[-1] < (1 - _MIN_GAIN_OVER_BASELINE) * _compute_baseline_loss(settings, len(losses)):
        return None
    return (
        f"Nothing was learned: the loss ended at {losses[-1]:.4g}, no better than guessing, so the neighbours are "
        f"meaningless. Raise --learning-rate (now {settings.learning_rate:g}) or --epochs (now {settings.epochs}), "
        "or train on more text."
    )

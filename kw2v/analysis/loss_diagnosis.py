"""Tells from the epoch losses whether a run learned nothing, is undertrained, or went normally."""

import math
from collections.abc import Sequence

from kw2v.settings import Settings

NORMAL_TRAINING_MESSAGE = "Training went normally."
_MIN_GAIN_OVER_BASELINE = 0.01
_MIN_SUMMED_LOSS_DECREASE = 0.001


def is_untrained(losses: Sequence[float], is_summed: bool) -> bool:
    """Return True if the loss stayed at its initial value. `is_summed` means a sum over steps, not a mean."""
    if is_summed:  # A sum has no absolute baseline.
        return len(losses) > 1 and abs(losses[-1] - losses[0]) <= _MIN_SUMMED_LOSS_DECREASE * losses[0]
    return losses[-1] >= (1 - _MIN_GAIN_OVER_BASELINE) * math.log(2)  # The initial weights predict 0.5.


def diagnose_losses(losses: Sequence[float], settings: Settings, has_prior: bool) -> str | None:
    """Return a warning if `losses` show that the model is untrained or undertrained.

    With `has_prior` (pretrained vectors or a base model), a constant loss does not imply useless vectors.
    """
    if has_prior or not losses:
        return None
    # The baseline predicts the fraction of true couples for every couple. It does not apply to a sum, or to the mean
    # of a first epoch, which includes the first steps.
    positive_fraction = 1 / (1 + settings.negatives)
    baseline_loss = -sum(fraction * math.log(fraction) for fraction in (positive_fraction, 1 - positive_fraction))
    if is_untrained(losses, settings.sequential):
        diagnosis = f"Nothing was learned: the loss stayed at {losses[-1]:.4g}, so the neighbours are meaningless."
    elif len(losses) > 1 and not settings.sequential and losses[-1] > (1 - _MIN_GAIN_OVER_BASELINE) * baseline_loss:
        diagnosis = (
            f"The model is undertrained: the loss ended at {losses[-1]:.3f}, and a constant prediction gives "
            f"{baseline_loss:.3f}. Only frequent words may have good neighbours."
        )
    else:
        return None
    return (
        f"{diagnosis} Raise --epochs (now {settings.epochs}) or --learning-rate (now {settings.learning_rate:g}), "
        "or train on more text."
    )

"""Per-row learning rate multipliers and regularization, which all backends share.

Between steps, each row decays toward its prior: its value in the pretrained embeddings or the base model, or zero.
The constants were tuned on half of each evaluation set: see docs/benchmarks.md.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kw2v.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from kw2v.kernels.concurrency import compute_expected_counts
from kw2v.kernels.regularization import Regularization
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings
from kw2v.training.initialization import InitialState

_BALANCE_EXPONENT = 0.3
_MAX_MULTIPLIER = 8
_WEIGHT_DECAY = 2.0  # Without gradients, a run would multiply a row that has no prior by exp(-_WEIGHT_DECAY).
# Times `adjacent`. A stronger decay keeps only the directions that many words share. It would erase what a weak run
# learns, so it is reduced where learning_rate × epochs is below 1, or the corpus is below _FULL_DECAY_TOKENS.
_ADJACENT_WEIGHT_DECAY = 18.0
_FULL_DECAY_TOKENS = 200_000
_CURVATURE = 0.05  # The fraction of a row's distance from its optimum that one couple removes at learning rate 1.
_WARM_UP_FRACTION = 0.1  # The fraction of the steps during which pretrained context rows are frozen.
# n occurrences in the base model's corpora give a prior count of _BASE_COUNT_FACTOR × n ** _BASE_COUNT_EXPONENT.
_BASE_COUNT_FACTOR = 4
_BASE_COUNT_EXPONENT = 0.6
_MIN_REGULARIZATION_COUNT = 4  # Applications of the regularization per run.
_MAX_REGULARIZATION_COUNT = 64
_BLOCKS_PER_REGULARIZED_ROW = 10  # Limits weight decay to about 3% of the training time.


def _compute_balance_multipliers(expected_counts: Float64Array, vocabulary_size: int) -> Float32Array:
    """Return (geometric mean count / count) ** `_BALANCE_EXPONENT` per row. The mean is over tokens."""
    counts = np.maximum(expected_counts, 1e-9)
    mean_count = np.exp(np.average(np.log(counts[:vocabulary_size]), weights=expected_counts[:vocabulary_size]))
    return np.asarray(np.minimum((mean_count / counts) ** _BALANCE_EXPONENT, _MAX_MULTIPLIER), np.float32)


@dataclass
class RowSchedule:
    settings: Settings
    learning_rate_multipliers: list[Float32Array]  # [center, context], one value per row.
    regularization: Regularization
    frozen_mask: BoolArray | None  # Context rows that are not updated during the warm-up.
    regularization_count: int  # Applications per run.

    @classmethod
    def from_counts(
        cls, initial_state: InitialState, counts: Int64Array, subwords: RaggedIndices | None, settings: Settings
    ) -> Self:
        """`counts` are the occurrences of each id in this run's corpus."""
        total_counts = counts + initial_state.counts
        corpus_expected = compute_expected_counts(counts, total_counts, subwords, settings)
        total_expected = compute_expected_counts(total_counts, total_counts, subwords, settings)
        multipliers = [
            _compute_balance_multipliers(expected, len(counts))
            if settings.balance
            else np.ones(len(expected), np.float32)
            for expected in total_expected
        ]
        # Regularize each row toward its prior as strongly as `epochs` passes over the prior corpus would, times `hold`.
        strength_per_count = (
            settings.hold * _CURVATURE * settings.learning_rate * settings.epochs * (1 + settings.window)
        )
        total_rate, relative_size = settings.learning_rate * settings.epochs, counts.sum() / _FULL_DECAY_TOKENS
        run_strength = min(1, total_rate, relative_size**0.25, total_rate**2 * relative_size)
        adjacent_decay = _ADJACENT_WEIGHT_DECAY * settings.adjacent * run_strength
        strengths = []
        for index, prior_counts in enumerate(initial_state.prior_counts):
            base_expected = np.maximum(total_expected[index] - corpus_expected[index], 0)
            prior_counts = prior_counts + _BASE_COUNT_FACTOR * base_expected**_BASE_COUNT_EXPONENT
            weight_decay = (_WEIGHT_DECAY + adjacent_decay) * settings.balance * (total_expected[index] > 0)
            prior_strengths = strength_per_count * multipliers[index] * prior_counts
            strengths.append(np.where(prior_counts > 0, prior_strengths, weight_decay))
        # Weight decay can be applied rarely. With priors, rows would drift too far between rare applications.
        if any(map(len, initial_state.priors)):
            regularization_count = _MAX_REGULARIZATION_COUNT
        elif any(strength.any() for strength in strengths):
            max_count = corpus_expected[0].sum() * settings.epochs / (_BLOCKS_PER_REGULARIZED_ROW * len(counts))
            regularization_count = int(np.clip(max_count, _MIN_REGULARIZATION_COUNT, _MAX_REGULARIZATION_COUNT))
        else:
            regularization_count = 0
        regularization = Regularization(initial_state.priors, strengths)
        return cls(settings, multipliers, regularization, initial_state.frozen_mask, regularization_count)

    def is_warming_up(self, completed_fraction: float) -> bool:
        return self.frozen_mask is not None and completed_fraction < _WARM_UP_FRACTION

    def get_multipliers(self, is_warming_up: bool) -> list[Float32Array]:
        center, context = self.learning_rate_multipliers
        if is_warming_up and self.frozen_mask is not None:
            context = np.where(self.frozen_mask, np.float32(0), context)
        return [center, context]

    def get_regularization_fraction(self, step: int, step_count: int) -> float:
        """Return the fraction of the run's regularization that is due after `step`, scaled by the rate decay."""
        if self.regularization_count == 0 or step % (interval := max(1, step_count // self.regularization_count)):
            return 0.0
        return interval / step_count * (2 - (2 * step - interval) / step_count if self.settings.decay else 1)

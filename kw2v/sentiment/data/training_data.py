"""A classifier's training data."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kw2v.arrays import FloatArray, IntArray
from kw2v.sentiment.data.labels import Labels


class TrainingData(NamedTuple):
    texts: Sequence[str]
    labels: Labels
    sample_weights: FloatArray  # They have a mean of 1.
    group_ids: IntArray  # Equal for near-copies.
    unlabelled_texts: Sequence[str] = ()
    text_columns: tuple[str, ...] = ()
    label_column: str = ""

    @property
    def all_texts(self) -> list[str]:
        return [*self.texts, *self.unlabelled_texts]

    def select_rows(self, rows: IntArray) -> TrainingData:
        sample_weights = self.sample_weights[rows]
        return self._replace(
            texts=[self.texts[row] for row in rows],
            labels=self.labels.select_rows(rows),
            sample_weights=sample_weights / (np.mean(sample_weights) if sample_weights.any() else 1),
            group_ids=self.group_ids[rows],
        )

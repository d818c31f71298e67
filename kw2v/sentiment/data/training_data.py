"""A classifier's training data and validation results."""

from collections.abc import Sequence
from typing import NamedTuple

from kw2v.arrays import FloatArray, IntArray
from kw2v.sentiment.data.labels import Labels


class TrainingData(NamedTuple):
    texts: Sequence[str]
    labels: Labels
    sample_weights: FloatArray
    unlabelled_texts: Sequence[str] = ()

    @property
    def all_texts(self) -> list[str]:
        return [*self.texts, *self.unlabelled_texts]

    def select_rows(self, rows: IntArray) -> TrainingData:
        texts = [self.texts[row] for row in rows]
        return self._replace(
            texts=texts, labels=self.labels.select_rows(rows), sample_weights=self.sample_weights[rows]
        )


class Validation(NamedTuple):
    """The out-of-fold class probabilities of the labelled texts at `rows`."""

    rows: IntArray
    probabilities: FloatArray
    fold_count: int

"""The previous interface of the pipeline."""

from typing import Unpack

import kw2v
from kw2v.corpus.documents import CorpusInput
from kw2v.corpus.tokenize import StopWords
from kw2v.pretrained.loading import PretrainedLike
from kw2v.settings import FIELDS, Settings
from kw2v.storage.schema import JsonObject
from kw2v.training.couple_dataset import TrainingKeywords, make_couple_dataset
from kw2v.training.result import TrainingResult
from kw2v.vectors.word_vectors import WordVectors


class TrainingJob:
    def __init__(
        self, corpus: CorpusInput, keywords: JsonObject, pretrained: PretrainedLike | None, stop_words: StopWords
    ) -> None:
        self.settings = Settings.from_overrides(**{name: keywords.get(name) for name in FIELDS})
        self._corpus, self._keywords = corpus, {**keywords, "pretrained": pretrained, "stop_words": stop_words}

    def run(self, verbose: bool = False) -> TrainingResult:
        couples = make_couple_dataset(self._corpus, **self._keywords)
        model = kw2v.build_couple_model(couples=couples)
        return TrainingResult.from_keras(model, couples, kw2v.fit_couple_model(model, couples, verbose=verbose))


def train_vectors(
    corpus: CorpusInput, *, stop_words: StopWords = None, **keywords: Unpack[TrainingKeywords]
) -> WordVectors:
    return TrainingJob(corpus, dict(keywords), None, stop_words).run().vectors

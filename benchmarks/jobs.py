"""Timed kw2v jobs that have no command: python -m benchmarks.jobs '{"job": NAME, ...}'"""

import time
from typing import Any

import numpy as np

from benchmarks.peers import run_named_job
from kw2v.settings import Settings


def read_corpus(corpus: str, **settings: Any) -> dict[str, float]:
    """Time the conversion of a file to token ids on disk: decoding, tokenizing, counting and phrase detection."""
    from kw2v.corpus.builder import build_corpus
    from kw2v.corpus.documents import DocumentReader

    resolved_settings = Settings.from_overrides(**settings)
    start_time = time.perf_counter()
    build_corpus(DocumentReader(corpus), resolved_settings)
    return {"seconds": time.perf_counter() - start_time}


def fit_word2vec(corpus: str, **settings: Any) -> dict[str, float]:
    """Time `Word2Vec.fit`, excluding the import of the class."""
    from kw2v import Word2Vec

    start_time = time.perf_counter()
    model = Word2Vec(**settings).fit(corpus)
    return {"train_seconds": model.facts_["train_seconds"], "seconds": time.perf_counter() - start_time}


def compile_kernels(**overrides: Any) -> None:
    """Fill Numba's disk cache with the kernels of one training variant."""
    from kw2v.kernels.cpu.backend import CpuBackend
    from kw2v.kernels.generator.couples import CoupleGenerator
    from kw2v.ragged import RaggedIndices

    settings = Settings.from_overrides(window=5, sample=0, **overrides)
    token_ids = np.arange(8)
    matrix = np.zeros((8, 1), np.float32)
    subwords = RaggedIndices.from_pairs(token_ids, token_ids, 8) if settings.subwords else None
    backend = CpuBackend(matrix, matrix, settings, subwords)
    backend.train_batch(backend.generate_batch(CoupleGenerator(token_ids, np.ones(8, np.int64), settings, 1), 0), 0)


if __name__ == "__main__":
    run_named_job({"read_corpus": read_corpus, "fit": fit_word2vec, "compile_kernels": compile_kernels})

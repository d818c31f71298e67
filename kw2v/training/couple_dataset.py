"""The couple generator as a public `tf.data.Dataset` of labelled couples, for Keras's stock `fit`."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack, overload

import numpy as np
import tensorflow as tf

from kw2v.arrays import Float32Array, Int32Array, IntArray
from kw2v.corpus.builder import NoCouplesError, build_corpus
from kw2v.corpus.documents import CorpusInput, DocumentReader
from kw2v.corpus.tokenize import StopWords
from kw2v.errors import Kw2vError
from kw2v.files.read_options import READ_KEYWORDS, CorpusKeywords, ReadOptions
from kw2v.kernels.couples import CoupleGenerator
from kw2v.settings import Settings, validate_number, validate_parameter_names
from kw2v.storage.loading import VectorsLike, resolve_vectors
from kw2v.text.special_tokens import FIRST_WORD_ID, SOS_ID
from kw2v.text.vocabulary import Vocabulary
from kw2v.training.auto_settings import resolve_auto_settings
from kw2v.training.fit_loop import disable_autotuning

_MAX_COUPLES_PER_CHUNK = 2**21  # Couples are generated and shuffled one chunk at a time, which bounds memory.


class CoupleKeywords(CorpusKeywords, total=False):
    """The read options, and the settings that affect the couples."""

    window: int | None
    negatives: int | None
    min_count: int | None
    sample: float | None
    tokens: str | None
    phrases: bool | None
    shrink_window: bool | None
    shuffle: bool | None
    min_length: int | None
    threads: int | None
    seed: int | None


class DocumentSequences(Sequence[list[int]]):
    """The ids of each document, from <sos> to <eos>, read on demand from the memory-mapped corpus."""

    def __init__(self, token_ids: Int32Array) -> None:
        self._token_ids = np.asarray(token_ids)

    @functools.cached_property
    def _offsets(self) -> IntArray:
        return np.append(np.flatnonzero(self._token_ids == SOS_ID), len(self._token_ids))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, index: int) -> list[int]: ...
    @overload
    def __getitem__(self, index: slice) -> list[list[int]]: ...
    def __getitem__(self, index: int | slice) -> list[int] | list[list[int]]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        position = range(len(self))[index]
        return list(self._token_ids[self._offsets[position] : self._offsets[position + 1]].tolist())

    def __repr__(self) -> str:
        return f"<DocumentSequences: {len(self):,} documents>"


@dataclass(frozen=True)
class CoupleDataset:
    """The result of `make_couple_dataset`."""

    dataset: tf.data.Dataset  # Batches of ((center, context), label), each of shape (batch_size, 1).
    vocabulary: Vocabulary
    sequences: DocumentSequences
    settings: Settings  # With the automatic values resolved.
    left_out: dict[str, int]  # Skipped rows, documents and tokens, by reason.


def _build_dataset(token_ids: Int32Array, counts: IntArray, settings: Settings, batch_size: int) -> tf.data.Dataset:
    max_couples_per_token = 2 * settings.window * (1 + settings.negatives)
    chunk_count = min(math.ceil(len(token_ids) * max_couples_per_token / _MAX_COUPLES_PER_CHUNK), len(token_ids))
    generator = CoupleGenerator(token_ids, counts, settings, chunk_count)
    true_couple_count = sum(map(generator.count_true_couples, range(chunk_count)))
    if true_couple_count == 0:
        raise NoCouplesError(f"`sample={settings.sample}` leaves no couples. Raise `sample`, or set it to 0.")
    batch_count = math.ceil(true_couple_count * (1 + settings.negatives) / batch_size)
    # `fit` needs the same length in every epoch. If subsampling or the window makes the number of couples random,
    # an epoch has as many batches as the first, and an epoch with too few couples takes more from the next one.
    step_limit = 2**62 if settings.sample or settings.shrink_window else chunk_count
    first_steps = itertools.count(0, chunk_count)

    def generate_chunk(step: int) -> tuple[Int32Array, Int32Array, Float32Array]:
        rng = np.random.default_rng([settings.seed, step]) if settings.shuffle else None
        return generator.generate_couples(step, rng)

    @tf.autograph.experimental.do_not_convert
    def start_epoch(_: tf.Tensor) -> tf.data.Dataset:
        first_step = tf.ensure_shape(tf.numpy_function(lambda: np.int64(next(first_steps)), [], tf.int64), [])
        return tf.data.Dataset.range(first_step, first_step + step_limit)

    @tf.autograph.experimental.do_not_convert
    def generate_tensors(step: tf.Tensor) -> tuple[tuple[tf.Tensor, tf.Tensor], tf.Tensor]:
        vectors = tf.numpy_function(generate_chunk, [step], (tf.int32, tf.int32, tf.float32))
        centers, contexts, labels = (tf.reshape(vector, [-1, 1]) for vector in vectors)
        return (centers, contexts), labels

    chunks = tf.data.Dataset.range(1).flat_map(start_epoch).map(generate_tensors, min(settings.threads, 2))
    batches = chunks.rebatch(batch_size).take(batch_count).apply(tf.data.experimental.assert_cardinality(batch_count))
    return disable_autotuning(batches)


def make_couple_dataset(
    corpus: CorpusInput,
    *,
    batch_size: int = 1024,
    preset: str | None = None,
    stop_words: StopWords = None,
    vocabulary: Vocabulary | VectorsLike | None = None,
    **options: Unpack[CoupleKeywords],
) -> CoupleDataset:
    """Read `corpus`, and return its `dataset` of labelled couples, its `vocabulary` and its id `sequences`.

    The dataset yields ((center, context), label), each of shape (`batch_size`, 1), with label 1 for a true center
    and 0 for a negative sample. It has a fixed length, and each iteration is an epoch with new random draws.

    `corpus`, `preset` and `stop_words` are as in `kw2v.train`. With `preset="textbook"` the couples are exactly
    those of that run, in its order.
    `vocabulary`: that of another dataset, or a model or its path. The ids, tokenizer and noise distribution then
    come from it and other words are skipped, as validation data or further training requires.
    `options`: `window`, `negatives`, `min_count`, `sample`, `tokens`, `phrases`, `shrink_window`, `shuffle`,
    `min_length`, `threads`, `seed` and the read options, as in `kw2v.train` and with the same defaults.
    """
    validate_parameter_names(options, CoupleKeywords.__optional_keys__)
    batch_size = validate_number("batch_size", batch_size, int, 1, 2**31 - 1)
    overrides: dict[str, Any] = dict(options)
    reader = DocumentReader(
        corpus, ReadOptions.from_keywords(**{name: overrides.pop(name, None) for name in READ_KEYWORDS})
    )
    settings = Settings.from_overrides(preset, **overrides)
    if vocabulary is None:
        encoded = build_corpus(reader, settings, stop_words=stop_words)
        counts: IntArray = encoded.counts
    else:
        if stop_words is not None or any(overrides.get(name) for name in ("min_count", "tokens", "phrases")):
            raise Kw2vError("`vocabulary` fixes the words. Remove `min_count`, `tokens`, `phrases` and `stop_words`.")
        if not isinstance(vocabulary, Vocabulary):
            vocabulary = resolve_vectors(vocabulary).vocabulary
        try:
            encoded = build_corpus(reader, settings, vocabulary, add_words=False)
        except NoCouplesError:
            raise NoCouplesError(f"No document of {reader.name} has two words of `vocabulary`.") from None
        counts = encoded.counts if vocabulary.counts is None else vocabulary.counts
    encoded.vocabulary.counts = counts
    word_counts = counts[FIRST_WORD_ID:]
    settings = resolve_auto_settings(
        encoded.settings, int(word_counts.sum()), float(word_counts.max() / word_counts.sum())
    )
    return CoupleDataset(
        _build_dataset(encoded.token_ids, counts, settings, batch_size),
        encoded.vocabulary,
        DocumentSequences(encoded.token_ids),
        settings,
        encoded.statistics["left_out"],
    )

"""`make_couple_dataset`: reads a corpus into token ids, and prepares what the model and its training need."""

import dataclasses
import functools
import zlib
from collections.abc import Sequence
from typing import Unpack, overload

import numpy as np

from kw2v.arrays import Array, BoolArray, Int32Array, IntArray
from kw2v.corpus.builder import Corpus, NoCouplesError, build_corpus
from kw2v.corpus.documents import CorpusInput, DocumentReader
from kw2v.corpus.tokenize import StopWords
from kw2v.errors import Kw2vError
from kw2v.files.paths import PathLike
from kw2v.files.reading.read_options import READ_KEYWORDS, CorpusKeywords, ReadOptions
from kw2v.parallel import import_in_background
from kw2v.pretrained.alignment import PretrainedAlignment, align_pretrained
from kw2v.pretrained.loading import PretrainedEmbeddings, PretrainedLike, load_pretrained
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings, SettingsOverrides, validate_number, validate_setting
from kw2v.storage.loading import VectorsLike, resolve_vectors
from kw2v.storage.schema import JsonObject
from kw2v.storage.word2vec_state import Word2VecState
from kw2v.text.special_tokens import FIRST_WORD_ID, SOS_ID
from kw2v.text.subwords import build_subword_indices, select_shared_ngrams
from kw2v.text.vocabulary import Vocabulary
from kw2v.training import initialization
from kw2v.training.auto_settings import resolve_auto_settings
from kw2v.training.checkpoint import get_resume_settings
from kw2v.training.distributed.cluster import Cluster
from kw2v.training.keras_types import TensorDataset
from kw2v.training.warm_start import load_base_model, resolve_continued_settings


class TrainingKeywords(SettingsOverrides, CorpusKeywords, total=False):
    """The fields of `Settings`, and the read options."""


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


@dataclasses.dataclass(eq=False, repr=False)
class CoupleDataset:
    """A corpus as token ids, from which couples are generated. `make_couple_dataset` returns it.

    Attributes:
        dataset: A `tf.data.Dataset` of labelled couples, for Keras's stock `fit`.
        vocabulary: The tokens by id and the ids by token, with the `counts` of each id.
        sequences: The ids of each document, from <sos> to <eos>.
        settings: The settings, with the automatic values resolved.
        left_out: The number of skipped rows, documents and tokens, by reason.
    """

    corpus: Corpus
    reader: DocumentReader
    read_options: ReadOptions
    batch_size: int
    base_model: Word2VecState | None
    alignment: PretrainedAlignment | None
    cluster: Cluster | None
    given_counts: IntArray | None  # The counts of a given `vocabulary`, which replace those of the corpus.

    def __post_init__(self) -> None:
        self.vocabulary = self.alignment.vocabulary if self.alignment else self.corpus.vocabulary
        self.corpus_counts = self._pad_to_vocabulary(self.corpus.counts)
        counts = self.corpus_counts
        if self.base_model:
            counts = counts + self._pad_to_vocabulary(self.base_model.counts)
        # These counts determine the subsampling and the noise distribution.
        self.counts = self.vocabulary.counts = counts if self.given_counts is None else self.given_counts
        self.sequences = DocumentSequences(self.corpus.token_ids)
        self.left_out = self.corpus.statistics["left_out"]
        self.settings = self.resolve_settings()
        self.ngrams = self.vocabulary.ngrams = self._select_ngrams()

    def _pad_to_vocabulary(self, values: Array) -> Array:
        return np.pad(values, (0, self.vocabulary.size - len(values)))

    def resolve_settings(self, **overrides: object) -> Settings:
        """Return `settings` with `overrides`, and with the automatic values that follow from them.

        Args:
            **overrides: Settings by name. None keeps the dataset's value.

        Returns:
            The settings, without automatic numbers.
        """
        values = {name: validate_setting(name, value) for name, value in overrides.items() if value is not None}
        word_counts = self.corpus_counts[FIRST_WORD_ID:]
        return resolve_auto_settings(
            dataclasses.replace(self.corpus.settings, **values),
            int(self.counts[FIRST_WORD_ID:].sum()),
            int(np.count_nonzero(self.counts[FIRST_WORD_ID:])),
            float(word_counts.max() / word_counts.sum()),
            bool(self.alignment),
        )

    @functools.cached_property
    def dataset(self) -> TensorDataset:
        """Batches of ((center, context), label), each of shape (batch_size, 1). Label 0 marks a negative sample."""
        from kw2v.training.tf_data import build_labelled_dataset

        if self.settings.cbow:
            raise Kw2vError("With `cbow=True` a center has several contexts, so train with fit_couple_model.")
        return build_labelled_dataset(self.corpus.token_ids, self.counts, self.settings, self.batch_size)

    def _select_ngrams(self) -> list[str]:
        """Return the character n-grams that have a row in the context matrix, after the rows of the ids."""
        if not self.settings.subwords:
            return []
        ngrams = select_shared_ngrams(self.corpus.vocabulary.words, self.vocabulary.tokenizer_config)
        return list(dict.fromkeys(self.base_model.ngrams + ngrams)) if self.base_model else ngrams

    @functools.cached_property
    def subwords(self) -> RaggedIndices | None:
        """Each id's rows in the context matrix, or None without n-grams."""
        config = self.vocabulary.tokenizer_config
        return build_subword_indices(self.vocabulary.words, self.ngrams, config) if self.ngrams else None

    @functools.cached_property
    def initial_state(self) -> initialization.InitialState:
        """The initial rows and the priors: from the continued model, from the pretrained vectors, or none."""
        sizes = self.vocabulary.size, len(self.ngrams)
        initialization.validate_matrix_size(*sizes, self.settings)
        if self.base_model:
            return initialization.initialize_from_model(self.base_model, *sizes, self.settings)
        if self.alignment:
            return initialization.initialize_from_pretrained(
                self.alignment, self.corpus_counts, self.subwords, len(self.ngrams), self.settings
            )
        return initialization.initialize_randomly(*sizes, self.settings)

    @property
    def document_counts(self) -> IntArray:
        """The number of documents that contain each id, including those of the continued model, capped at 2."""
        counts = self._pad_to_vocabulary(self.corpus.document_counts)
        if base := self.base_model:
            counts = counts + self._pad_to_vocabulary(
                base.counts if base.document_counts is None else base.document_counts
            )
        return np.minimum(counts, 2).astype(np.uint8)

    @property
    def is_new_word(self) -> BoolArray | None:
        """Whether each word is absent from the continued model or the pretrained vectors. None without either."""
        if self.base_model:
            return np.arange(len(self.vocabulary.words)) >= len(self.base_model.vocabulary.words)
        return ~self.alignment.in_vocabulary if self.alignment else None

    @property
    def fingerprint(self) -> int:
        """The CRC-32 of the token ids, the vocabulary and a signature of the priors."""
        base, alignment = self.base_model, self.alignment
        prior_signature = base.counts if base else alignment.in_vocabulary if alignment else np.zeros(0)
        return zlib.crc32(prior_signature.tobytes(), self.corpus.fingerprint)


def _load_pretrained(
    source: PretrainedLike, settings: Settings, is_dim_explicit: bool
) -> tuple[PretrainedEmbeddings, Settings]:
    """Return the embeddings of `source`, and `settings` with a `dim` that does not exceed theirs."""
    if settings.table != "context":
        raise Kw2vError("`pretrained` conflicts with `table`. Omit one.")
    embeddings = load_pretrained(source)
    if is_dim_explicit and settings.dim > embeddings.vectors.dim:
        raise Kw2vError(
            f"{embeddings.metadata['source']} has {embeddings.vectors.dim} dimensions, "
            f"fewer than `dim={settings.dim}`. Lower `dim`."
        )
    return embeddings, dataclasses.replace(settings, dim=min(settings.dim, embeddings.vectors.dim))


def _build_corpus_in_vocabulary(reader: DocumentReader, settings: Settings, vocabulary: Vocabulary) -> Corpus:
    try:
        return build_corpus(reader, settings, vocabulary, add_words=False)
    except NoCouplesError:
        raise NoCouplesError(f"No document of {reader.name} has two words of `vocabulary`.") from None


def make_couple_dataset(
    corpus: CorpusInput,
    *,
    batch_size: int = 1024,
    preset: str | None = None,
    stop_words: StopWords = None,
    vocabulary: Vocabulary | VectorsLike | None = None,
    pretrained: PretrainedLike | None = None,
    continue_from: Word2VecState | PathLike | None = None,
    cluster: Cluster | None = None,
    **keywords: Unpack[TrainingKeywords],
) -> CoupleDataset:
    """Read `corpus` once into a temporary file of token ids, from which each epoch's couples are generated.

    Pass the result to `fit_couple_model`, or its `dataset` to Keras's stock `fit`. That dataset has a fixed length,
    and each iteration is an epoch with new random draws.

    Args:
        corpus: Strings or token lists (any iterable), a DataFrame, a `tf.data.Dataset`, a path, or a list of paths.
        batch_size: The number of couples in a batch of `dataset`.
        preset: "textbook" for exactly the couples of the method, in its order.
        stop_words: Words to exclude, as a list or a file.
        vocabulary: That of another dataset, or a model or its path. It supplies the ids, the tokenizer and the noise
            distribution, and other words are skipped, as validation data requires.
        pretrained: Embeddings to start from, as in `kw2v.train`. Their frequent words join the vocabulary.
        continue_from: A model directory to train further. Its words keep their ids, and its settings apply.
        cluster: The workers that divide the documents among them. `kw2v.train` passes those of `mpiexec`.
        **keywords: The read options of `kw2v.train` and the settings of `kw2v.Word2Vec`. Settings of the model or of
            training, such as `subwords` and `epochs`, take effect in `build_couple_model(couples=...)` and
            `fit_couple_model`, and so do `pretrained` and `continue_from`.

    Returns:
        A `CoupleDataset`, with `dataset`, `vocabulary`, `sequences`, `settings` and `left_out`.

    Raises:
        Kw2vError: If an argument is invalid, or `corpus` is unreadable or has no couples.

    Example:

    >>> couples = make_couple_dataset(["Oil prices fall", "Oil prices rise"], window=2, batch_size=4)
    >>> [couples.vocabulary[token_id] for token_id in couples.sequences[0]]
    ['<sos>', 'oil', 'prices', 'fall', '<eos>']
    >>> (centers, contexts), labels = next(iter(couples.dataset))
    >>> centers.shape
    TensorShape([4, 1])
    """
    batch_size = validate_number("batch_size", batch_size, int, 1, 2**31 - 1)
    overrides: JsonObject = {name: value for name, value in keywords.items() if name not in READ_KEYWORDS}
    read_options = ReadOptions.from_keywords(**{name: keywords.get(name) for name in READ_KEYWORDS})  # type: ignore[arg-type]
    if sum(source is not None for source in (vocabulary, pretrained, continue_from)) > 1:
        raise Kw2vError("`pretrained`, `continue_from` and `vocabulary` each define the words. Pass only one.")
    base_model = None if continue_from is None else load_base_model(continue_from)
    if base_model:
        if stop_words is not None:
            raise Kw2vError("The model to continue keeps its own stop words. Omit `stop_words`.")
        settings = resolve_continued_settings(base_model, preset, overrides)
        read_options = dataclasses.replace(
            read_options, trained_columns=tuple(base_model.read_options.get("column", ()))
        )
    else:
        settings = Settings.from_overrides(preset, **overrides)
    if vocabulary is not None:
        if stop_words is not None or any(overrides.get(name) for name in ("min_count", "tokens", "phrases")):
            raise Kw2vError("`vocabulary` fixes the words. Remove `min_count`, `tokens`, `phrases` and `stop_words`.")
        vocabulary = vocabulary if isinstance(vocabulary, Vocabulary) else resolve_vectors(vocabulary).vocabulary
    reader = DocumentReader(corpus, read_options)

    # Reading mostly releases the GIL, so it overlaps the import of TensorFlow, which every use of the result needs.
    with import_in_background("tensorflow"):
        embeddings = alignment = None
        if pretrained is not None:
            embeddings, settings = _load_pretrained(pretrained, settings, overrides.get("dim") is not None)
        if cluster:
            if overrides.get("threads") is None:
                settings = dataclasses.replace(settings, threads=min(settings.threads, cluster.core_count))
            priors = {
                "continue_from": base_model and base_model.center,
                "pretrained": embeddings and embeddings.vectors.matrix,
            }
            cluster.require_equal(get_resume_settings(settings) | priors)
        if vocabulary is not None:
            encoded = _build_corpus_in_vocabulary(reader, settings, vocabulary)
        elif base_model:
            encoded = build_corpus(reader, settings, base_model.vocabulary, cluster, None, base_model.rare_counts)
        else:
            encoded = build_corpus(reader, settings, None, cluster, stop_words)
        if embeddings:
            alignment = align_pretrained(embeddings, encoded.vocabulary, settings.dim, settings.source_words)
    given_counts = None if vocabulary is None else vocabulary.counts
    return CoupleDataset(encoded, reader, read_options, batch_size, base_model, alignment, cluster, given_counts)

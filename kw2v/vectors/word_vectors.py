"""Word vectors and their queries."""

import contextlib
import dataclasses
import difflib
import functools
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, cast, overload

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

import kw2v
from kw2v.arrays import Array, BoolArray, Float32Array, FloatArray, Int32Array, IntArray, to_string_array
from kw2v.corpus.documents import CorpusInput, DocumentReader
from kw2v.errors import Kw2vError, UnknownWordError, format_value
from kw2v.files.paths import PathLike, find_input_paths, is_path
from kw2v.files.reading.read_options import READ_KEYWORDS, CorpusKeywords, ReadOptions
from kw2v.formats.fasttext import HashedNgrams
from kw2v.formats.writer import write_vector_file
from kw2v.ragged import RaggedIndices
from kw2v.settings import validate_choice, validate_number, validate_parameter_names
from kw2v.text.batch_tokenizer import get_surface_form
from kw2v.text.special_tokens import FIRST_WORD_ID, PAD_ID, SPECIAL_TOKENS, UNKNOWN_ID
from kw2v.text.vocabulary import Vocabulary
from kw2v.vectors.couple_weights import CoupleWeights, compute_mean_vector, read_embedding_layers
from kw2v.vectors.expressions import split_at_signs
from kw2v.vectors.neighbours import CosineSearch, Matches, find_top_columns, l2_normalize
from kw2v.vectors.subwords import Subwords, TokenVectors

if TYPE_CHECKING:
    import pandas as pd

type Query = str | int | Array  # A word, an integer item id, or a vector.
type Queries = Query | Iterable[Query | tuple[Query, float]]
type RowSelector = slice | Sequence[int] | IntArray | BoolArray
type Neighbours = list[tuple[str, float]]

ANALOGY_METHODS = ("3cosadd", "3cosmul")
_COSMUL_EPSILON = 1e-6
_TYPICAL_TEXT_TOKENS = 20
_MAX_UNBATCHED_TEXTS = 200  # Up to this count, tokenizing texts one by one is faster than tokenizing a batch.
# For the first few queries, a linear scan of `words` is faster than building the word-to-row dictionary.
_MAX_LINEAR_SCANS = 8
_MAX_SUGGESTION_CANDIDATES = 100_000
_TEXT_VECTORIZATION_SPECIAL_TOKENS = ("", "[UNK]")
_WORD_TYPES = (str, numbers.Integral)


def _to_weighted_queries(queries: Queries | None, default_weight: float = 1) -> list[tuple[Query, float]]:
    """Pair each query with `default_weight`, unless it is a (query, weight) pair as in gensim."""
    if queries is None:
        return []
    is_vector = isinstance(queries, np.ndarray) and queries.ndim == 1 and queries.dtype.kind in "fi"
    if is_vector or isinstance(queries, str) or not isinstance(queries, Iterable):
        return [(cast("Query", queries), default_weight)]
    return [query if isinstance(query, tuple) else (query, default_weight) for query in queries]


def freeze_array(array: Float32Array) -> Float32Array:
    """Make `array` read-only, so that `WordVectors` can use it without a copy."""
    array.flags.writeable = False
    return array


def _select_weight_rows(get_weights: Callable[[], CoupleWeights], rows: RowSelector) -> CoupleWeights:
    return CoupleWeights(*(matrix[rows] for matrix in get_weights()))


def _validate_topn(topn: int) -> int:
    return validate_number("topn", topn, int, 0, 2**62)


class WordVectors:
    """Words and their vectors, as `kw2v.load` and training return them.

    A query is a word or a vector. A word is tokenized as in training, and several tokens give their mean.
    `vectors[word]` is a word's vector, `vectors[words]` has a row for each, and `word in vectors` tests membership.

    Args:
        words: The words, most frequent first, or a `Vocabulary` that also holds the tokenizer.
        matrix: An array of shape (word count, dim), whose row `i` is the vector of `words[i]`.
        subwords: Character n-gram embeddings, which give vectors to out-of-vocabulary words.
        counts: Each word's count in the corpus. A word with a count of 0 is a neighbour only with `all_words=True`.
        document_counts: The number of documents that contain each word, capped at 2.
        text_columns: The table columns of the training corpus, which are read from later tables by default.
        get_couple_weights: Returns the two matrices that `predict_contexts` needs. It is called on first use.

    Raises:
        Kw2vError: If `matrix` does not have a row for each word.

    Example:
        >>> vectors = WordVectors(["tea", "coffee", "spade"], [[3, 4], [4, 3], [-4, 3]])
        >>> round(vectors.similarity("Tea", "coffee"), 2)
        0.96
        >>> vectors.doesnt_match(["tea", "coffee", "spade"])
        'spade'
    """

    def __init__(
        self,
        words: Vocabulary | Sequence[str],
        matrix: ArrayLike,
        subwords: Subwords | HashedNgrams | None = None,
        counts: ArrayLike | None = None,
        *,
        document_counts: IntArray | None = None,
        text_columns: Sequence[str] = (),
        get_couple_weights: Callable[[], CoupleWeights] | None = None,
    ) -> None:
        self.vocabulary = words if isinstance(words, Vocabulary) else Vocabulary(list(words))
        # Searches cache the row norms, so the matrix must not change, through this object or the caller's reference.
        is_read_only = isinstance(matrix, np.ndarray) and not matrix.flags.writeable
        self._matrix = freeze_array(np.array(matrix, np.float32, copy=None if is_read_only else True))
        # Hashed n-grams are kept out of `subwords`, which is exported: a TensorFlow graph cannot compute their hash.
        self.subwords = subwords if isinstance(subwords, Subwords) else None
        self._hashed_ngrams = subwords if isinstance(subwords, HashedNgrams) else None
        self.counts: IntArray | None = None if counts is None else np.asarray(counts)
        self.document_counts = document_counts
        self.text_columns = tuple(text_columns)
        self._get_couple_weights = get_couple_weights
        self._couple_weights: CoupleWeights | None = None
        self._remaining_scan_count = _MAX_LINEAR_SCANS
        self._searches: dict[bool, CosineSearch] = {}
        if self.matrix.ndim != 2 or len(self.matrix) != len(self.words):
            raise Kw2vError(f"Expected a matrix of shape ({len(self.words)}, dim), got {self.matrix.shape}.")

    @classmethod
    def from_keras(
        cls,
        model: object,
        vocabulary: Vocabulary | WordVectors | PathLike | Sequence[str],
        table: str = "context",
        remove_mean: bool = True,
    ) -> WordVectors:
        """Copy the current vectors out of a Keras model, such as one from `kw2v.build_couple_model`.

        Args:
            model: A model with `Embedding` layers named `center_table` and `context_table`, or else with only two
                (center first) or only one.
            vocabulary: The ids that the model takes: the vocabulary of `make_couple_dataset`, `WordVectors`, the path
                of a saved model, or a list of the tokens by id.
            table: The matrix to use: "context", "center" or their "mean".
            remove_mean: Whether to subtract the mean vector, as `kw2v.train` does.

        Returns:
            The vectors of the words, without special tokens. With the vocabulary of a dataset that has `subwords`,
            they also embed out-of-vocabulary words.

        Raises:
            Kw2vError: If the layers are not found, or their size differs from that of `vocabulary`.
        """
        if is_path(vocabulary):
            vocabulary = kw2v.load(vocabulary)  # The lazy public name, since `storage` imports this module.
        counts = vocabulary.counts if isinstance(vocabulary, Vocabulary | WordVectors) else None
        vocabulary = vocabulary.vocabulary if isinstance(vocabulary, WordVectors) else vocabulary
        matrices, ngram_matrix = read_embedding_layers(model, len(vocabulary))
        if isinstance(vocabulary, Vocabulary):
            word_ids = list(range(FIRST_WORD_ID, len(vocabulary)))
            # Drop the special tokens' counts, if present.
            counts = None if counts is None else counts[-len(word_ids) :]
        else:
            special_tokens = SPECIAL_TOKENS + _TEXT_VECTORIZATION_SPECIAL_TOKENS
            word_ids = [token_id for token_id, token in enumerate(vocabulary) if token not in special_tokens]
            vocabulary = Vocabulary([str(vocabulary[token_id]) for token_id in word_ids])
        weights = CoupleWeights(matrices[0][word_ids], matrices[-1][word_ids])
        matrix = weights.select_table(table)
        mean_vector = compute_mean_vector(matrix, counts) * remove_mean
        has_subwords = table == "context" and len(ngram_matrix) == len(vocabulary.ngrams) > 0
        return cls(
            vocabulary,
            freeze_array(matrix - mean_vector),
            Subwords(to_string_array(vocabulary.ngrams), ngram_matrix - mean_vector) if has_subwords else None,
            counts=counts,
            get_couple_weights=functools.partial(CoupleWeights, *weights) if len(matrices) == 2 else None,
        )

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _searches={})
        freeze_array(self._matrix)  # Unpickling makes arrays writable.

    @property
    def matrix(self) -> Float32Array:
        """The read-only vectors, of shape (word count, dim). To change them, construct new `WordVectors`."""
        return self._matrix

    @property
    def words(self) -> list[str]:
        """The words, most frequent first."""
        return self.vocabulary.words

    @property
    def dim(self) -> int:
        """The number of dimensions of a vector."""
        return int(self.matrix.shape[1])

    # gensim's names.
    vectors = matrix
    index_to_key = words
    vector_size = dim

    @functools.cached_property
    def key_to_index(self) -> dict[str, int]:
        """The matrix row of each word."""
        return {word: row for row, word in enumerate(self.words)}

    def subset(self, rows: RowSelector) -> WordVectors:
        """Select some of the words.

        Args:
            rows: A slice, row indices or a boolean mask.

        Returns:
            The vectors of `rows`, with the same tokenizer.
        """
        words = self.words[rows] if isinstance(rows, slice) else np.array(self.words, object)[rows].tolist()
        get_weights = self._get_couple_weights
        return WordVectors(
            self.vocabulary.with_words(words),
            freeze_array(self.matrix[rows]),
            self.subwords or self._hashed_ngrams,
            None if self.counts is None else self.counts[rows],
            document_counts=None if self.document_counts is None else self.document_counts[rows],
            text_columns=self.text_columns,
            get_couple_weights=get_weights and functools.partial(_select_weight_rows, get_weights, rows),
        )

    def of_corpus(self) -> WordVectors:
        """Select the words that occur in the corpus.

        Returns:
            The vectors without pretrained-only words.
        """
        return self if self.counts is None or self.counts.all() else self.subset(self.counts > 0)

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __repr__(self) -> str:
        return f"<WordVectors: {len(self):,} words, {self.dim} dimensions>"

    def __contains__(self, word: object) -> bool:
        """Test whether a word is in the vocabulary. With subwords, other words may have a vector too.

        Args:
            word: A word or an integer item id.

        Returns:
            True if `word` is exactly one in-vocabulary token.
        """
        return isinstance(word, _WORD_TYPES) and str(word) in self.vocabulary

    has_index_for = __contains__  # gensim's name.

    def __getitem__(self, words: str | int | Iterable[Query]) -> Float32Array:
        """Return the vector of a word, or a row for each of several words."""
        if isinstance(words, _WORD_TYPES):
            return self._embed_query(str(words))[0]
        if not isinstance(words, Iterable):
            raise Kw2vError(f"Expected a word or a list of words, got {words!r}. To select rows, index .matrix.")
        return np.array([self._embed_query(word)[0] for word in words], np.float32).reshape(-1, self.dim)

    def get_vector(self, word: str, norm: bool = False) -> Float32Array:
        """Look up a word's vector.

        Args:
            word: The word.
            norm: Whether to scale the vector to unit length.

        Returns:
            An array of shape (dim,).

        Raises:
            UnknownWordError: If a word has no vector.
        """
        return l2_normalize(self[word]) if norm else self[word]

    def get_vecattr(self, word: str, attr: str) -> int:
        """Look up a word's count, as in gensim.

        Args:
            word: The word.
            attr: Must be "count".

        Returns:
            The number of occurrences of `word` in the corpus.

        Raises:
            UnknownWordError: If `word` is not in the vocabulary.
            Kw2vError: If the vectors have no counts.
        """
        validate_choice("attr", attr, ("count",))
        if self.counts is None:
            raise Kw2vError("These vectors have no counts. Load a model directory to get them.")
        return int(self.counts[self._get_row(word)])

    def _get_row(self, word: str) -> int:
        if word not in self:
            raise self._make_unknown_word_error(str(word))
        return self._find_rows(self.vocabulary.tokenize_query(str(word)))[0]

    def _embed_query(self, query: Query) -> tuple[Float32Array, list[int]]:
        """Return the vector of `query` and the matrix rows of its words. Several tokens give their mean."""
        # Training converts integer item ids to strings.
        query = str(query) if isinstance(query, numbers.Integral) else query
        if not isinstance(query, str):
            if np.shape(query) != (self.dim,) or not np.isfinite(query).all():
                raise Kw2vError(f"Expected a word or {self.dim} finite numbers as a query, got {format_value(query)}.")
            return np.asarray(query, np.float32), []
        if self._hashed_ngrams and query not in self.key_to_index and len(query.split()) == 1:
            # As in fastText, embed an out-of-vocabulary word from its n-grams, even if a case variant is in the
            # vocabulary.
            vector = self._hashed_ngrams.embed_words([query.encode(errors="replace")])[0]
            if vector.any():
                return vector, []
        if self._remaining_scan_count > 0:
            self._remaining_scan_count -= 1
            with contextlib.suppress(ValueError):
                row = self.words.index(query)
                return self.matrix[row].copy(), [row]
        if token_id := self.vocabulary.token_to_id.get(query):
            return self.matrix[token_id - FIRST_WORD_ID].copy(), [token_id - FIRST_WORD_ID]
        tokens = self.vocabulary.tokenize_query(query)
        vectors, has_vector = self.embed_tokens(tokens)
        if not tokens or not has_vector.all():
            raise self._make_unknown_word_error(tokens[has_vector.argmin()] if tokens else query)
        return vectors.mean(axis=0), self._find_rows(tokens)

    def _find_rows(self, tokens: Sequence[str]) -> list[int]:
        """Return the matrix rows of the tokens that are in the vocabulary."""
        return [token_id - FIRST_WORD_ID for token_id in self.vocabulary.get_id_list(tokens) if token_id != UNKNOWN_ID]

    def _make_unknown_word_error(self, word: str) -> UnknownWordError:
        def get_hint() -> str:
            characters = set(word)
            candidates = [
                candidate
                for candidate in self.words[:_MAX_SUGGESTION_CANDIDATES]
                if len(characters.symmetric_difference(candidate)) <= 4
            ]
            suggestions = ", ".join(map(format_value, difflib.get_close_matches(word, candidates, 3, 0.7)))
            reason = "" if self.counts is None else " It is absent from the corpus, or below `min_count`."
            return (f"Did you mean {suggestions}?" if suggestions else "Try a more frequent word.") + reason

        return UnknownWordError(f"{format_value(word)} is not in the vocabulary.", get_hint)

    def _get_search(self, all_words: bool) -> CosineSearch:
        if all_words not in self._searches:
            search = CosineSearch(self.matrix, None if all_words or self.counts is None else self.counts == 0)
            if not (is_finite := np.isfinite(search.norms)).all():
                word = format_value(self.words[is_finite.argmin()])
                raise Kw2vError(f"The vector of {word} is not finite. Restore or retrain the model.")
            self._searches[all_words] = search
        return self._searches[all_words]

    def _to_neighbours(self, matches: Matches) -> Neighbours:
        return list(zip(map(self.words.__getitem__, matches.rows.tolist()), matches.scores.tolist(), strict=True))

    def _embed_weighted_queries(
        self, positive: Queries | None, negative: Queries | None
    ) -> tuple[Float32Array, Float32Array, list[int]]:
        """Return the queries' vectors (of unit length for words), their weights, and the rows of their words."""
        terms = [
            (operand, sign * weight)
            for query, weight in _to_weighted_queries(positive) + _to_weighted_queries(negative, -1)
            for operand, sign in (split_at_signs(query, self.vocabulary) if isinstance(query, str) else [(query, 1)])
        ]
        if not terms:
            raise Kw2vError("Expected at least one positive or negative word, got none.")
        vectors, query_rows = [], []
        for query, _ in terms:
            vector, rows = self._embed_query(query)
            vectors.append(l2_normalize(vector) if isinstance(query, _WORD_TYPES) else vector)
            query_rows += rows
        return np.array(vectors), np.array([weight for _, weight in terms], np.float32), query_rows

    @overload
    def most_similar(
        self,
        positive: Queries | None = ...,
        negative: Queries | None = ...,
        topn: int = ...,
        restrict_vocab: int | None = ...,
        all_words: bool = ...,
    ) -> Neighbours: ...
    @overload
    def most_similar(
        self,
        positive: Queries | None = ...,
        negative: Queries | None = ...,
        *,
        topn: None,
        restrict_vocab: int | None = ...,
    ) -> FloatArray: ...
    def most_similar(
        self,
        positive: Queries | None = None,
        negative: Queries | None = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
        all_words: bool = False,
    ) -> Neighbours | FloatArray:
        """Find the words nearest to the sum of `positive` minus the sum of `negative`.

        Args:
            positive: A query or a list of queries. In a list, a query may be a (word, weight) pair. A string may be a
                sum, such as "king - man + woman".
            negative: The queries to subtract.
            topn: The number of words to return, or None for every word's cosine.
            restrict_vocab: If set, only that many of the most frequent words are searched.
            all_words: Whether to include words that are not in the corpus, such as pretrained-only words.

        Returns:
            (word, cosine) pairs in descending order, without the query's words. With `topn=None`, an array that is
            parallel to `words`.

        Raises:
            UnknownWordError: If a word has no vector.

        Example:
            >>> words = ["man", "woman", "king", "queen", "spade"]
            >>> vectors = WordVectors(words, [[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 1, 1], [1, 0, -1]])
            >>> [word for word, cosine in vectors.most_similar("king - man + woman", topn=1)]
            ['queen']
        """
        vectors, weights, query_rows = self._embed_weighted_queries(positive, negative)
        direction = (weights @ vectors)[None]
        if topn is None:
            return self._get_search(True).compute_cosines(direction, restrict_vocab)[0]
        search = self._get_search(all_words)
        return self._to_neighbours(
            search.find_nearest(direction, [query_rows], _validate_topn(topn), restrict_vocab)[0]
        )

    def similar_by_word(self, word: Query, topn: int = 10, restrict_vocab: int | None = None) -> Neighbours:
        """Find the words nearest to one word or vector. This is gensim's name for `most_similar`.

        Args:
            word: A word or a vector.
            topn: The number of words to return.
            restrict_vocab: If set, only that many of the most frequent words are searched.

        Returns:
            (word, cosine) pairs in descending order, without the query's words.

        Raises:
            UnknownWordError: If a word has no vector.
        """
        return self.most_similar(word, topn=topn, restrict_vocab=restrict_vocab)

    similar_by_vector = similar_by_word

    def most_similar_cosmul(
        self, positive: Queries | None = None, negative: Queries | None = None, topn: int = 10, all_words: bool = False
    ) -> Neighbours:
        """Rank words by 3CosMul: the product of their similarities to `positive`, over that to `negative`.

        Args:
            positive: A query or a list of queries.
            negative: The queries in the denominator.
            topn: The number of words to return.
            all_words: Whether to include words that are not in the corpus, such as pretrained-only words.

        Returns:
            (word, score) pairs in descending order, without the query's words.

        Raises:
            UnknownWordError: If a word has no vector.
        """
        vectors, weights, query_rows = self._embed_weighted_queries(positive, negative)
        search = self._get_search(all_words)
        similarities = (1 + search.compute_cosines(vectors)) / 2
        scores = similarities[weights > 0].prod(axis=0) / (similarities[weights < 0].prod(axis=0) + _COSMUL_EPSILON)
        return self._to_neighbours(search.select_top_rows(scores[None], [query_rows], _validate_topn(topn))[0])

    def most_similar_batch(
        self, queries: Queries, topn: int = 10, restrict_vocab: int | None = None, all_words: bool = False
    ) -> list[Neighbours]:
        """Find the nearest words of many queries, faster than by `most_similar` of each.

        Args:
            queries: Words or vectors.
            topn: The number of words to return for each query.
            restrict_vocab: If set, only that many of the most frequent words are searched.
            all_words: Whether to include words that are not in the corpus, such as pretrained-only words.

        Returns:
            A list of (word, cosine) pairs for each query.

        Raises:
            UnknownWordError: If a word has no vector.
        """
        embedded_queries = [self._embed_query(query) for query, _ in _to_weighted_queries(queries)]
        vectors = np.array([vector for vector, _ in embedded_queries])
        query_rows = [rows for _, rows in embedded_queries]
        matches = self._get_search(all_words).find_nearest(vectors, query_rows, _validate_topn(topn), restrict_vocab)
        return list(map(self._to_neighbours, matches))

    def analogy(
        self, a: str, b: str, c: str, topn: int = 10, method: str = "3cosadd", all_words: bool = False
    ) -> Neighbours:
        """Solve "`a` is to `b` as `c` is to what?": `analogy("paris", "france", "london")` returns countries.

        Args:
            a: The first word of the example pair.
            b: The second word of the example pair.
            c: The word that corresponds to `a`.
            topn: The number of words to return.
            method: "3cosadd" for `most_similar`, or "3cosmul" for `most_similar_cosmul`.
            all_words: Whether to include words that are not in the corpus, such as pretrained-only words.

        Returns:
            (word, score) pairs in descending order, without the query's words.

        Raises:
            UnknownWordError: If a word has no vector.
        """
        if validate_choice("method", method.lower(), ANALOGY_METHODS) == "3cosadd":
            return self.most_similar([b, c], [a], topn, all_words=all_words)
        return self.most_similar_cosmul([b, c], [a], topn, all_words)

    def similarity(self, first: Query, second: Query) -> float:
        """Compare two words.

        Args:
            first: A word or a vector.
            second: Another word or vector.

        Returns:
            Their cosine similarity, from -1 to 1.

        Raises:
            UnknownWordError: If a word has no vector.
        """
        first_vector = self._embed_query(first)[0]
        second_vector = self._embed_query(second)[0]
        norm_product = math.sqrt(float(first_vector @ first_vector) * float(second_vector @ second_vector))
        return float(first_vector @ second_vector) / (norm_product or 1)

    def distance(self, first: Query, second: Query) -> float:
        """Compare two words.

        Args:
            first: A word or a vector.
            second: Another word or vector.

        Returns:
            Their cosine distance, which is 1 minus their `similarity`.

        Raises:
            UnknownWordError: If a word has no vector.
        """
        return 1 - self.similarity(first, second)

    def predict_contexts(self, words: str | Sequence[str], topn: int = 10, weighted: bool = False) -> Neighbours:
        """Find the words that are most likely to occur beside `words`.

        The probability is σ(center · context), where center is the mean center vector of `words`. It measures how much
        more often than by chance two words co-occur.

        Args:
            words: A word or a list of words.
            topn: The number of words to return.
            weighted: Whether to return P(context | words), which multiplies that ratio by the context's frequency.
                Use it to predict the next item.

        Returns:
            (word, probability) pairs in descending order, without `words`.

        Raises:
            UnknownWordError: If a word is not in the vocabulary.
            Kw2vError: If the vectors have only one matrix, as those of a vector file do.
        """
        if self._get_couple_weights is None or (weighted and self.counts is None):
            raise Kw2vError(
                "predict_contexts needs both tables, and word counts for `weighted=True`. Load a model directory."
            )
        query_rows = [self._get_row(str(word)) for word, _ in _to_weighted_queries(words)]
        if not query_rows:
            raise Kw2vError("Expected at least one word, got none.")
        self._couple_weights = weights = self._couple_weights or self._get_couple_weights()
        logits = (weights.context @ weights.center[query_rows].mean(axis=0)).astype(np.float64)
        if self.counts is not None:
            logits += np.where(self.counts > 0, weighted * np.log(np.maximum(self.counts, 1)), -np.inf)
        logits[query_rows] = -np.inf
        rows = find_top_columns(logits[None], _validate_topn(topn))[0]
        log_normalizer = np.logaddexp.reduce(logits) if weighted else np.logaddexp(0, logits[rows])
        return self._to_neighbours(Matches(rows, np.exp(logits[rows] - log_normalizer)))

    def n_similarity(self, first: Sequence[str], second: Sequence[str]) -> float:
        """Compare two lists of words.

        Args:
            first: One or more words.
            second: One or more other words.

        Returns:
            The cosine similarity of the lists' mean vectors.

        Raises:
            UnknownWordError: If a word has no vector.
        """
        if not (len(first) and len(second)):
            raise Kw2vError(f"Expected at least one word in each list, got {len(first)} and {len(second)}.")
        return self.similarity(*(np.atleast_2d(self[words]).mean(axis=0) for words in (first, second)))

    def doesnt_match(self, words: Sequence[str]) -> str:
        """Find the word that is least like the others.

        Args:
            words: Two or more words.

        Returns:
            The word with the lowest cosine similarity to the mean vector of `words`.

        Raises:
            UnknownWordError: If a word has no vector.
        """
        if isinstance(words, str) or len(words) < 2:
            raise Kw2vError(f"Expected a list of at least two words, got {format_value(words)}.")
        vectors = l2_normalize(self[words])
        return words[int(np.argmin(vectors @ vectors.mean(axis=0)))]

    def tokenize(self, text: str) -> list[str]:
        """Split a text with this model's tokenizer and phrases.

        Args:
            text: A raw string.

        Returns:
            Its tokens. Those in the vocabulary are spelled as in `words`.
        """
        tokens = self.vocabulary.tokenize(text)
        config = self.vocabulary.tokenizer_config
        return [
            get_surface_form(token, config) if token_id == UNKNOWN_ID else self.words[token_id - FIRST_WORD_ID]
            for token, token_id in zip(tokens, self.vocabulary.get_id_list(tokens), strict=True)
        ]

    def embed_tokens(self, tokens: Sequence[str]) -> TokenVectors:
        """Look up tokens without tokenizing them, and without raising for an unknown one.

        Args:
            tokens: The tokens.

        Returns:
            `matrix`, with a row for each token, and the mask `has_vector`. A token without a vector gets zeros.
        """
        token_ids = self.vocabulary.get_ids(tokens)
        has_vector = token_ids != UNKNOWN_ID
        vectors = np.zeros((len(token_ids), self.dim), np.float32)
        vectors[has_vector] = self.matrix[token_ids[has_vector] - FIRST_WORD_ID]
        oov_indices = np.flatnonzero(~has_vector)
        oov_tokens = [tokens[index] for index in oov_indices.tolist()]
        config = self.vocabulary.tokenizer_config
        if self.subwords and oov_tokens:
            folded_tokens = list(map(config.fold_case, oov_tokens))
            vectors[oov_indices], has_vector[oov_indices] = self.subwords.embed_words(folded_tokens)
        elif self._hashed_ngrams and oov_tokens:
            encoded_tokens = [get_surface_form(token, config).encode() for token in oov_tokens]
            vectors[oov_indices] = self._hashed_ngrams.embed_words(encoded_tokens)
            has_vector[oov_indices] = vectors[oov_indices].any(axis=1)
        return TokenVectors(vectors, has_vector)

    def _read_rows(self, texts: CorpusInput, **read_keywords: Unpack[CorpusKeywords]) -> Iterator[pa.Array]:
        read_options = dataclasses.replace(
            ReadOptions.from_keywords(**read_keywords), trained_columns=self.text_columns
        )
        return (batch.documents for batch in DocumentReader(texts, read_options, by_row=True))

    def _estimate_idf_weights(self, tokens: list[str]) -> Float32Array:
        """Estimate each token's √idf from the word counts or, without counts, from Zipf's law."""
        counts = 1 / np.arange(1, len(self) + 1) if self.counts is None else np.maximum(self.counts, 1)
        token_ids = self.vocabulary.get_ids(tokens)
        token_counts = np.where(token_ids == UNKNOWN_ID, counts.min(), counts[np.maximum(token_ids - FIRST_WORD_ID, 0)])
        return np.asarray(np.sqrt(np.log1p(counts.sum() / (_TYPICAL_TEXT_TOKENS * token_counts))), np.float32)

    def _embed_text(self, text: str) -> Float32Array:
        tokens = self.vocabulary.tokenize(text)
        if self.subwords or self._hashed_ngrams:
            vectors, has_vector = self.embed_tokens(tokens)
            vectors = vectors[has_vector]
        else:
            vectors = self.matrix[self._find_rows(tokens)]
        return np.asarray(vectors.sum(axis=0) / max(len(vectors), 1))

    def text_vectors(
        self, texts: CorpusInput, weighted: bool = False, **read_keywords: Unpack[CorpusKeywords]
    ) -> Float32Array:
        """Embed texts as the mean vector of their words. A row depends only on its text and on the model.

        Args:
            texts: Strings, token lists, a DataFrame or files. A string in a list is always a text: pass files as
                `Path` objects.
            weighted: Whether to multiply each word's vector by its √idf, as estimated from the model's counts.
            **read_keywords: `column`, `header`, `encoding` and `separator`, as in `kw2v.train`.

        Returns:
            An array of shape (text count, dim). A text in which no word has a vector gets zeros.

        Example:
            >>> WordVectors(["tea", "coffee"], [[1, 0], [0, 1]]).text_vectors(["Tea or coffee?", "Water"]).tolist()
            [[0.5, 0.5], [0.0, 0.0]]
        """
        if isinstance(texts, str) and not find_input_paths(texts, strings_are_texts=True):
            texts = [texts]
        validate_parameter_names(read_keywords, READ_KEYWORDS)
        if (
            not weighted
            and isinstance(texts, list)
            and len(texts) <= _MAX_UNBATCHED_TEXTS
            and set(map(type, texts)) == {str}
        ):
            return np.array([self._embed_text(text) for text in texts])
        means = [self.embed_batch(documents, weighted) for documents in self._read_rows(texts, **read_keywords)]
        return np.concatenate([np.zeros((0, self.dim), np.float32), *means])

    def embed_batch(self, documents: pa.Array, weighted: bool = False) -> Float32Array:
        """Compute the `text_vectors` of one Arrow array.

        Args:
            documents: An array of large strings, or of token lists.
            weighted: As in `text_vectors`.

        Returns:
            An array of shape (document count, dim).
        """
        batch = self.vocabulary.tokenize_batch(documents)
        unique_tokens = batch.unique_tokens.to_pylist()
        vectors, has_vector = self.embed_tokens(unique_tokens)
        if weighted:
            vectors *= self._estimate_idf_weights(unique_tokens)[:, None]
        embedded_tokens = batch.drop_tokens(~has_vector)
        return RaggedIndices(embedded_tokens.indices, embedded_tokens.offsets).compute_means(vectors)

    def ids(self, texts: CorpusInput, length: int | None = None) -> Int32Array:
        """Convert texts to the ids that `kw2v.embedding_layer` takes.

        Args:
            texts: Strings, token lists, a DataFrame or files.
            length: The number of ids to truncate or pad each text to. By default it is that of the longest text.

        Returns:
            An array of shape (text count, length), where 0 is padding, 1 is an unknown word, and `words[i]` is `i + 4`.
        """
        sequences: list[Int32Array] = []
        for batch in map(self.vocabulary.tokenize_batch, self._read_rows(texts)):
            token_ids = self.vocabulary.get_ids(batch.unique_tokens.to_pylist())[batch.indices]
            sequences += np.split(token_ids, batch.offsets[1:-1])
        padded_ids = np.full((len(sequences), length or max([1, *map(len, sequences)])), PAD_ID, np.int32)
        for row, sequence in zip(padded_ids, sequences, strict=True):
            row[: len(sequence)] = sequence[: len(row)]
        return padded_ids

    def save_word2vec_format(self, fname: PathLike, binary: bool = False, write_header: bool = True) -> None:
        """Write a word2vec file, replacing any file at that path.

        Args:
            fname: The path. A suffix such as `.gz` compresses the file.
            binary: Whether to write the binary format instead of text.
            write_header: Whether to write the line with the sizes. Text without it is GloVe's format.
        """
        path = Path(fname).expanduser()
        write_vector_file(self.words, self.matrix, path, binary=binary, write_header=write_header, overwrite=True)

    def to_frame(self) -> "pd.DataFrame":  # noqa: UP037  Quoted for `inspect.signature`, since pandas is imported lazily.
        """Convert the vectors to pandas.

        Returns:
            A DataFrame with the words as its index, and a column for each dimension.
        """
        import pandas as pd

        return pd.DataFrame(self.matrix, index=pd.Index(self.words, name="word"))

"""`DocumentIndex`: search, topics, embeddings and duplicates of a corpus's rows."""

import contextlib
import functools
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pyarrow as pa

from kw2v.arrays import Array, BoolArray, Float32Array, IntArray, to_arrow, to_string_array
from kw2v.corpus.documents import CorpusInput
from kw2v.documents import ranking
from kw2v.documents.cache import InputSnapshot, prune_cache
from kw2v.documents.embeddings import embed_documents, encode_sentences, validate_embeddings_path
from kw2v.documents.indexed_corpus import IndexedCorpus
from kw2v.documents.periods import validate_period
from kw2v.documents.ranking import CenteredEmbeddings, CosineTerm, Query
from kw2v.documents.row_filters import RowFilter, RowSelector
from kw2v.errors import Kw2vError, UnknownWordError, format_value
from kw2v.files.paths import PathLike, find_input_paths, is_path
from kw2v.files.reading.dataframes import to_dataframe
from kw2v.files.reading.dates import AmbiguousDateError
from kw2v.files.reading.read_options import ReadKeywords, ReadOptions
from kw2v.files.writing.atomic_write import write_atomically
from kw2v.files.writing.table_writer import append_results, write_table
from kw2v.parallel import import_in_background
from kw2v.pretrained.sentence_models import SentenceModel, SentenceModelLike, load_sentence_model
from kw2v.settings import validate_number
from kw2v.storage.loading import VectorsLike, resolve_vectors
from kw2v.storage.model_directory import TOPICS_FILE
from kw2v.vectors.neighbours import Matches

if TYPE_CHECKING:
    import pandas as pd

    from kw2v.documents.duplicates import Duplicates
    from kw2v.documents.topic_model import TopicModel
    from kw2v.documents.topics import Topics

# Aliases are evaluated lazily. So a search does not import pandas, and `inspect.signature` still works.
type HitsFrame = pd.DataFrame
type TopicsResult = Topics
type DuplicatesResult = Duplicates
type SavedTopics = PathLike | TopicModel
type QueryLike = str | int

DEFAULT_DUPLICATE_THRESHOLD = 0.85
_MAX_TRANSFORMER_BYTES = 2_000_000  # Above this corpus size, a transformer encodes only a search's candidate rows.
# The weight of the embeddings' cosine in the similarity of duplicates. Character n-grams have the remainder.
_DUPLICATE_WORD_VECTOR_WEIGHT = 0.25
_DUPLICATE_SENTENCE_MODEL_WEIGHT = 0.75


class DocumentIndex:
    """The rows of a corpus, for `search`, `topics`, `embeddings` and `find_duplicates`.

    Args:
        vectors: `WordVectors`, or anything that `kw2v.load` opens.
        texts: Strings, token lists, a DataFrame or a path.
        cache: Whether to keep a large file's index and sentence embeddings in the user's cache directory.
        sentence_model: "english", "multilingual", "transformer", a Hugging Face model or a directory.
        day_first: Whether 01/02/2024 is in February, if the dates do not show it.
        verbose: Whether to show progress bars.
        **read_keywords: `column`, `encoding`, `separator` and `header`, which are detected by default.

    Raises:
        Kw2vError: If a model or the input cannot be read.

    Example:
        >>> import kw2v
        >>> vectors = kw2v.WordVectors(["rain", "storm", "goal"], [[1, 0], [0.9, 0.1], [0, 1]])
        >>> index = kw2v.DocumentIndex(vectors, ["a late goal", "rain all day"])
        >>> index.search("storm", topn=1)["text"].tolist()
        ['rain all day']
    """

    def __init__(
        self,
        vectors: VectorsLike,
        texts: CorpusInput,
        cache: bool = False,
        *,
        sentence_model: SentenceModelLike | None = None,
        day_first: bool | None = None,
        verbose: bool = False,
        **read_keywords: Unpack[ReadKeywords],
    ) -> None:
        read_options = ReadOptions.from_keywords(**read_keywords)
        self._vectors = resolve_vectors(vectors)
        self._sentence_model = None if sentence_model is None else load_sentence_model(sentence_model)
        self._model_path = Path(vectors).expanduser() if is_path(vectors) else None
        self._verbose = verbose
        self._candidate_embeddings: dict[int, Float32Array] = {}
        input_data = Path(texts) if isinstance(texts, str) else texts
        self._input_paths = find_input_paths(input_data, strings_are_texts=True)
        self._cached_paths = self._input_paths if cache else []
        if cache:
            prune_cache()
        snapshot = InputSnapshot(self._cached_paths)
        self._corpus = IndexedCorpus(self._vectors, input_data, read_options, snapshot if snapshot.is_large else None)
        self._selector = RowSelector(self._corpus.rows, day_first)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def source(self) -> str:
        """A one-line summary of the files and columns read, and of the skipped input."""
        return self._corpus.rows.summary

    @property
    def table(self) -> pa.Table:
        """The input's rows, with its columns and types."""
        return self._corpus.rows.table

    @property
    def text_columns(self) -> list[str]:
        """The names of the columns that were read as text."""
        return self._corpus.rows.text_columns

    @property
    def date_column(self) -> str | None:
        """The name of the column of dates, if there is one."""
        return self._corpus.rows.date_column

    @property
    def texts(self) -> pa.Array:
        """Each row's text, without markup."""
        return self._corpus.rows.texts

    def text(self, row: int) -> str:
        """Get one row's text.

        Args:
            row: The row's number, from 0.

        Returns:
            The searched text, with any markup.
        """
        return str(self._corpus.rows.raw_texts[row].as_py())

    @functools.cached_property
    def dates(self) -> Array | None:
        """Each row's local time as datetime64, or NaT. None if there is no date column, or if it is ambiguous."""
        try:
            return self._selector.dates
        except AmbiguousDateError as error:
            warnings.warn(f"Trends are omitted. {error}", stacklevel=3)
            return None

    @functools.cached_property
    def _sentence_embeddings(self) -> Float32Array | None:
        if self._sentence_model is None:
            return None
        return encode_sentences(self._sentence_model, self.texts.to_pylist(), self._cached_paths, self._verbose)

    @functools.cached_property
    def embeddings(self) -> Float32Array:
        """Each row's sentence embedding, if any, concatenated with its word embedding, at unit length or zero."""
        if self._sentence_embeddings is None:
            return self._corpus.word_embeddings.matrix
        return embed_documents(self._vectors, self._corpus.rows.documents, self._sentence_embeddings)

    def write_embeddings(self, output: PathLike, overwrite: bool = False) -> None:
        """Write `embeddings` to a file.

        Args:
            output: An .npy file, or a .parquet file, which gets the input's columns and `embedding`.
            overwrite: Whether to replace an existing file.

        Raises:
            Kw2vError: If `output` has another suffix, is an input, or exists and `overwrite` is False.
        """
        path = validate_embeddings_path(output, overwrite, [self._input_paths])
        if path.suffix.lower() == ".parquet":
            column = pa.FixedSizeListArray.from_arrays(to_arrow(self.embeddings.ravel()), self.embeddings.shape[1])
            write_table(append_results(self.table, {"embedding": column}), path, overwrite)
        else:
            with write_atomically(path, overwrite) as partial_path, partial_path.open("wb") as file:
                np.save(file, self.embeddings)

    @functools.cached_property
    def _centered_word_embeddings(self) -> CenteredEmbeddings:
        return CenteredEmbeddings(self._corpus.word_embeddings.matrix)

    @functools.cached_property
    def _centered_sentence_embeddings(self) -> CenteredEmbeddings:
        assert self._sentence_embeddings is not None
        return CenteredEmbeddings(self._sentence_embeddings)

    def _parse_query(self, query: object) -> Query:
        if isinstance(query, str):
            return Query(query)
        row = validate_number("row", query, int, 0, len(self) - 1)
        return Query(self._corpus.rows.select_texts(np.array([row]))[0], row)

    def _encode_candidates(self, model: SentenceModel, rows: IntArray) -> Float32Array:
        new_rows = [row for row in rows.tolist() if row not in self._candidate_embeddings]
        texts = self._corpus.rows.select_texts(np.array(new_rows, int))
        self._candidate_embeddings.update(zip(new_rows, model.encode(texts, self._verbose), strict=True))
        return np.array([self._candidate_embeddings[row] for row in rows.tolist()]).reshape(len(rows), model.dim)

    def _rank_rows(
        self, queries: list[Query], is_allowed: BoolArray, topn: int, may_rerank: bool = True
    ) -> list[Matches]:
        model = self._sentence_model
        bm25_indexes = self._corpus.bm25_indexes  # Built before the embeddings, to lower peak memory.
        word_embeddings = self._corpus.word_embeddings
        word_queries = embed_documents(self._vectors, [to_string_array([query.text for query in queries])])
        for index, query in enumerate(queries):
            if query.row is not None:  # The row may be a token list, which its text does not reproduce.
                word_queries[index] = word_embeddings.matrix[query.row]
        weights = ranking.get_score_weights(model)
        word_weight = weights.word_vectors * word_embeddings.reliability.item()
        terms = [CosineTerm.from_embeddings(word_weight, self._centered_word_embeddings, word_queries)]
        is_reranking = False
        if model:
            sentence_queries = model.encode([query.text for query in queries], self._verbose, is_query=True)
            is_large = sum(batch.nbytes for batch in self._corpus.rows.documents) > _MAX_TRANSFORMER_BYTES
            if is_reranking := may_rerank and model.is_transformer and is_large:
                encode_candidates = functools.partial(self._encode_candidates, model)
                terms.append(CosineTerm(weights.sentence_model, sentence_queries, encode_candidates))
            else:
                embeddings = self._centered_sentence_embeddings
                terms.append(CosineTerm.from_embeddings(weights.sentence_model, embeddings, sentence_queries))
        matches = list(ranking.rank_rows(queries, bm25_indexes, terms, is_allowed, topn))
        for index, query in enumerate(queries) if is_reranking and is_allowed.any() else ():
            if query.text.strip() and not len(matches[index].rows):  # No candidates, so encode the whole corpus.
                matches[index] = self._rank_rows([query], is_allowed, topn, may_rerank=False)[0]
        return matches

    def search_table(
        self,
        query: QueryLike | Iterable[QueryLike],
        topn: int = 10,
        *,
        where: RowFilter | None = None,
        since: object = None,
        until: object = None,
        min_score: float = 0,
    ) -> pa.Table:
        """Like `search`, but without converting the input's column types to those of pandas.

        Args:
            query: As in `search`.
            topn: As in `search`.
            where: As in `search`.
            since: As in `search`.
            until: As in `search`.
            min_score: As in `search`.

        Returns:
            The hits as an Arrow table, with the column `row` first.
        """
        is_single = isinstance(query, str) or not isinstance(query, Iterable)
        raw_queries = list(query) if isinstance(query, Iterable) and not is_single else [query]
        if not raw_queries:
            raise Kw2vError("Expected at least one query, got none.")
        queries = list(map(self._parse_query, raw_queries))
        topn = validate_number("topn", topn, int, 1, 2**62)
        min_score = validate_number("min_score", min_score, float, 0, 1)
        is_allowed = self._selector.match_rows(where, since, until)

        matches = self._rank_rows(queries, is_allowed, topn)
        if isinstance(query, str) and not len(matches[0].rows) and is_allowed.all():
            raise UnknownWordError(f"No word of {format_value(query)} is in the texts or the model. Try other words.")
        rows, scores = map(np.concatenate, zip(*matches, strict=True))
        query_indices = np.repeat(np.arange(len(queries)), [len(match.rows) for match in matches])
        is_kept = scores >= min_score
        query_names = to_string_array(list(map(str, raw_queries))).take(to_arrow(query_indices[is_kept]))
        results = {} if is_single else {"query": query_names}
        results["score"] = to_arrow(scores[is_kept].astype(np.float64).round(6))
        row_numbers = to_arrow(rows[is_kept].astype(np.int64))
        return append_results(self.table.take(row_numbers), results, ["row"]).add_column(0, "row", row_numbers)

    def search(
        self,
        query: QueryLike | Iterable[QueryLike],
        topn: int = 10,
        *,
        where: RowFilter | None = None,
        since: object = None,
        until: object = None,
        min_score: float = 0,
    ) -> HitsFrame:
        """Find the rows that best match a query.

        Args:
            query: A text, or the number of a row to find similar rows to, or a list of those.
            topn: The number of hits for each query.
            where: A boolean for each row, or a mapping of columns to a value or a list of values.
            since: The first year, month, date or time to include.
            until: The last year, month, date or time to include.
            min_score: Hits with a lower score are dropped.

        Returns:
            A DataFrame of the hits' columns and their `score` from 0 to 1, indexed by row number from 0. A list of
            queries adds the column `query`.

        Raises:
            UnknownWordError: If neither the texts nor a model has any part of a single query.
        """
        import pandas as pd

        queries = list(query) if isinstance(query, Iterable) and not isinstance(query, str) else None
        table = self.search_table(
            query if queries is None else queries, topn, where=where, since=since, until=until, min_score=min_score
        )
        hits = to_dataframe(table.remove_column(0)).set_axis(pd.Index(table.column(0).to_numpy(), name="row"))
        if queries and not all(isinstance(item, str) for item in queries):  # Restore the integer queries.
            hits["query"] = hits["query"].astype(object).map({str(item): item for item in queries})
        return hits

    def _resolve_saved_topics(self, topics_from: SavedTopics | None, count: int | None) -> TopicModel | None:
        from kw2v.documents.topic_model import TopicModel

        if topics_from is not None and count is not None:
            raise Kw2vError("`count` fits new topics, and `topics_from` applies saved ones. Omit one of them.")
        if topics_from is None and count is None and self._model_path and (self._model_path / TOPICS_FILE).is_file():
            topics_from = self._model_path
        model = topics_from if isinstance(topics_from, TopicModel | None) else TopicModel.load(topics_from)
        saved_fingerprint = model and model.sentence_model and model.sentence_model.fingerprint
        if model and self._sentence_model and self._sentence_model.fingerprint != saved_fingerprint:
            raise Kw2vError(
                "The saved topics were not fitted with this `sentence_model`. Omit it, or fit new topics with `count`."
            )
        return model

    def topics(
        self,
        count: int | None = None,
        seed: int = 1,
        *,
        topics_from: SavedTopics | None = None,
        where: RowFilter | None = None,
        since: object = None,
        until: object = None,
        period: str | None = None,
    ) -> TopicsResult:
        """Assign saved topics to the rows, or fit new ones.

        Args:
            count: The number of new topics to fit. Without it, saved topics are used, or else up to 20 are fitted.
            seed: The random seed of new topics.
            topics_from: A directory that `explore_corpus` wrote. By default it is `vectors`, if that is its path.
            where: Selects rows, as in `search`.
            since: The first year, month, date or time to include.
            until: The last year, month, date or time to include.
            period: The unit of trends: "day", "week", "month", "quarter" or "year". By default the dates decide.

        Returns:
            The `Topics` of the selected rows. A row's saved topic depends only on its text and the model.

        Raises:
            Kw2vError: If no row is selected, if the texts are all alike, or if saved topics cannot be read.
        """
        from kw2v.documents.topic_model import TopicModel
        from kw2v.documents.topic_space import TopicTexts
        from kw2v.documents.topics import Topics

        validate_period(period)
        seed = validate_number("seed", seed, int, 0, 2**32 - 1)
        mask = self._selector.match_rows(where, since, until)
        rows = self._corpus.rows.filter_rows(mask)
        count = None if count is None else validate_number("count", count, int, 2, max(2, len(rows.table)))
        model = self._resolve_saved_topics(topics_from, count)
        encoders = (model.vectors, model.sentence_model) if model else (self._vectors, self._sentence_model)
        with contextlib.nullcontext() if model else import_in_background("sklearn.cluster"):
            texts = TopicTexts.from_rows(rows, *encoders, self._cached_paths, self._verbose)
        model = model or TopicModel.fit(texts, *encoders, count, seed)
        return Topics(
            model, texts, rows, np.flatnonzero(mask), None if self.dates is None else self.dates[mask], period
        )

    def find_duplicates(self, threshold: float | None = None) -> DuplicatesResult:
        """Group the rows that are copies, and separately those that are similar.

        Args:
            threshold: The minimum similarity in a similar group, from 0.5 to 1; by default 0.85. With 1, only copies
                match.

        Returns:
            A `Duplicates`, with `groups` of copies and `similar_groups`.
        """
        from kw2v.documents.duplicates import find_duplicate_groups

        threshold = (
            DEFAULT_DUPLICATE_THRESHOLD if threshold is None else validate_number("threshold", threshold, float, 0.5, 1)
        )
        word_weight = _DUPLICATE_WORD_VECTOR_WEIGHT * self._corpus.word_embeddings.reliability.item()
        weight = _DUPLICATE_SENTENCE_MODEL_WEIGHT if self._sentence_model else word_weight
        embeddings = self.embeddings if threshold < 1 else None
        return find_duplicate_groups(self._corpus.rows, embeddings, weight, threshold, self._sentence_model)

"""A corpus's rows, and the arrays that are derived from them and cached."""

import functools
import hashlib
import html
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import Array, BoolArray, Float32Array, IntArray, to_arrow, to_numpy, to_string_array
from kw2v.corpus.documents import CorpusInput, DocumentBatch, coalesce_batches, join_text_columns
from kw2v.corpus.rows import RowReader
from kw2v.documents.bm25 import Bm25Index, count_terms
from kw2v.documents.cache import InputSnapshot
from kw2v.documents.embeddings import MIN_RELIABILITY, embed_documents, estimate_reliability
from kw2v.documents.terms import NGRAMS, WORDS
from kw2v.errors import Kw2vError
from kw2v.files.arrow_columns import concat_tables, to_strings
from kw2v.files.reading.read_options import ReadOptions
from kw2v.parallel import ordered_map
from kw2v.text.batch_tokenizer import apply_stages
from kw2v.text.tokenizer_config import MARKUP_STAGES
from kw2v.vectors.word_vectors import WordVectors

_SAMPLE_SIZE = 4000
_RELIABLE_COVERAGE = 0.8  # Below this in-vocabulary fraction of characters, `reliability` falls proportionally.


def strip_markup(texts: pa.Array) -> pa.Array:
    """Return `texts` with byte literals unwrapped, HTML tags removed and entities decoded."""
    stripped = apply_stages(texts, MARKUP_STAGES)
    was_literal = pc.and_(pc.match_substring_regex(texts, r"""^b['"]"""), pc.not_equal(stripped, texts))
    if was_literal.true_count:
        stripped = pc.if_else(was_literal, pc.utf8_slice_codeunits(stripped, 1, -1), stripped)
    has_entity = pc.match_substring_regex(stripped, r"&#?\w+;")
    if not has_entity.true_count:
        return stripped
    decoded = [html.unescape(text) for text in stripped.filter(has_entity).to_pylist()]
    return pc.replace_with_mask(stripped, has_entity, to_string_array(decoded))


@dataclass
class CorpusRows:
    table: pa.Table  # The input's columns and cells.
    documents: list[pa.Array]  # Batches of strings or of token lists, with one for each row.
    text_columns: list[str]
    date_column: str | None
    summary: str
    date_cells: pa.ChunkedArray  # Each row's date as it is written, or an empty string.
    hidden_columns: Sequence[str] = ()  # The columns that a spreadsheet hides.

    @classmethod
    def read(cls, input_data: CorpusInput, read_options: ReadOptions, trained_columns: tuple[str, ...] = ()) -> Self:
        """Read `input_data`. Without a selected column, the `trained_columns` are read if it has them."""
        reader = RowReader(input_data, replace(read_options, trained_columns=trained_columns))
        batches = list(reader)
        if not any(len(batch.documents) for batch in batches):
            raise Kw2vError("Expected at least one text, got none. Give a file or a `column` that holds text.")
        documents = [batch.documents for batch in coalesce_batches(DocumentBatch(batch.documents) for batch in batches)]
        table = concat_tables([batch.rows for batch in batches])
        summary = reader.statistics.format_summary()
        date_cells = pa.chunked_array([batch.dates for batch in batches])
        return cls(
            table, documents, reader.text_columns, reader.date_column, summary, date_cells, reader.hidden_columns
        )

    def filter_rows(self, mask: BoolArray) -> Self:
        """Return the rows where `mask` is True, of which there must be one."""
        if mask.all():
            return self
        if not mask.any():
            raise Kw2vError("No row matches all of `where`, `since` and `until`. Remove or widen one of them.")
        batch_masks = np.split(mask, np.cumsum(list(map(len, self.documents)))[:-1])
        documents = [batch.filter(batch_mask) for batch, batch_mask in zip(self.documents, batch_masks, strict=True)]
        documents = list(filter(len, documents))
        return replace(
            self, table=self.table.filter(mask), documents=documents, date_cells=self.date_cells.filter(mask)
        )

    @functools.cached_property
    def texts(self) -> pa.Array:
        return pa.concat_arrays(list(ordered_map(lambda batch: strip_markup(to_strings(batch)), self.documents)))

    @functools.cached_property
    def raw_texts(self) -> pa.ChunkedArray:
        return pa.chunked_array(list(map(to_strings, self.documents)))

    def select_texts(self, rows: IntArray) -> list[str]:
        """Return the `texts` of some `rows`, without processing the others."""
        return list(strip_markup(self.raw_texts.take(to_arrow(rows)).combine_chunks()).to_pylist())

    def serialize(self) -> Array | None:
        """Return these rows as bytes, or None if they have a column that is neither searched nor the date."""
        has_unused_columns = self.table.num_columns > len({*self.text_columns, self.date_column} - {None})
        if has_unused_columns or not all(pa.types.is_large_string(batch.type) for batch in self.documents):
            return None
        metadata = {"kw2v": json.dumps([self.text_columns, self.date_column, self.summary])}
        table = self.table.replace_schema_metadata({**(self.table.schema.metadata or {}), **metadata})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return np.frombuffer(sink.getvalue(), np.uint8)

    @classmethod
    def deserialize(cls, serialized: Array) -> Self:
        table = pa.ipc.open_stream(pa.py_buffer(serialized)).read_all()
        metadata = table.schema.metadata
        text_columns, date_column, summary = json.loads(metadata.pop(b"kw2v"))
        texts = join_text_columns(table, list(map(table.column_names.index, text_columns)))
        date_cells = pa.chunked_array([to_strings(table[date_column] if date_column else pa.nulls(len(table)))])
        return cls(table.replace_schema_metadata(metadata), [texts], text_columns, date_column, summary, date_cells)


def estimate_corpus_reliability(vectors: WordVectors, documents: pa.Array) -> float:
    """Return the weight in (0, 1] of `vectors` for `documents`. It falls if few of their characters have a vector."""
    batch = vectors.vocabulary.tokenize_batch(
        documents.take(to_arrow(np.arange(len(documents))[:: len(documents) // _SAMPLE_SIZE + 1]))
    )
    has_vector = vectors.embed_tokens(batch.unique_tokens.to_pylist())[1]
    lengths = batch.count_tokens() * to_numpy(pc.utf8_length(batch.unique_tokens))
    coverage = min(1, int(lengths[has_vector].sum()) / max(int(lengths.sum()), 1) / _RELIABLE_COVERAGE)
    return float(max(estimate_reliability(vectors) * coverage, MIN_RELIABILITY))


class WordEmbeddings(NamedTuple):
    """Text embeddings from word vectors."""

    matrix: Float32Array
    reliability: Float32Array  # A scalar in (0, 1] that multiplies the weight of these embeddings in a score.


class IndexedCorpus:
    """A corpus's rows, embeddings and BM25 indexes. Embeddings and indexes are built lazily or read from the cache."""

    def __init__(
        self, vectors: WordVectors, input_data: CorpusInput, read_options: ReadOptions, snapshot: InputSnapshot | None
    ) -> None:
        self.vectors = vectors
        self._snapshot = snapshot
        self._cache_key = snapshot and [read_options, vectors.text_columns, _compute_model_digest(vectors)]
        entry = (snapshot and snapshot.read_entry(self._cache_key)) or {}
        if isinstance(input_data, CorpusRows):
            self.rows = input_data
        elif "rows" in entry:
            self.rows = CorpusRows.deserialize(entry["rows"])
        else:
            self.rows = CorpusRows.read(input_data, read_options, vectors.text_columns)
        if snapshot and entry and not snapshot.has_changed():
            self.word_embeddings = WordEmbeddings(*_select_arrays(entry, "embeddings", WordEmbeddings._fields))
            self.bm25_indexes = [
                Bm25Index(*_select_arrays(entry, name, Bm25Index._fields)) for name in ("words", "ngrams")
            ]

    @functools.cached_property
    def word_embeddings(self) -> WordEmbeddings:
        reliability = estimate_corpus_reliability(self.vectors, max(self.rows.documents, key=len))
        return WordEmbeddings(embed_documents(self.vectors, self.rows.documents), np.array([reliability], np.float32))

    @functools.cached_property
    def bm25_indexes(self) -> list[Bm25Index]:
        """The indexes of `WORDS` and of `NGRAMS`. Building them also writes the cache entry."""
        words, ngrams = map(Bm25Index.from_counts, count_terms(self.rows.texts, (WORDS, NGRAMS)))
        if not len(words.terms):
            raise Kw2vError("Expected words in the texts, got none. Give a file or a `column` that holds text.")
        if self._snapshot:
            groups = {
                "embeddings": self.word_embeddings._asdict(),
                "words": words._asdict(),
                "ngrams": ngrams._asdict(),
            }
            entry = {f"{name}-{field}": array for name, group in groups.items() for field, array in group.items()}
            if (serialized_rows := self.rows.serialize()) is not None:
                entry["rows"] = serialized_rows
            self._snapshot.write_entry(self._cache_key, entry)
        return [words, ngrams]


def _select_arrays(entry: dict[str, Array], group_name: str, fields: tuple[str, ...]) -> Iterator[Array]:
    return (entry[f"{group_name}-{field}"] for field in fields)


def _compute_model_digest(vectors: WordVectors) -> str:
    vocabulary = vectors.vocabulary
    digest = hashlib.sha256(json.dumps([vocabulary.words, repr(vocabulary.tokenizer_config)]).encode())
    digest.update(repr(vocabulary.phrases.phrases).encode())
    for array in (vectors.matrix, vectors.counts):
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()

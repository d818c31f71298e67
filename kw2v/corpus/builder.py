"""Building a training corpus: its vocabulary, and its documents as one memory-mapped stream of token ids."""

import dataclasses
import itertools
import json
import os
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kw2v.arrays import (
    BoolArray,
    Int32Array,
    Int64Array,
    find_indices,
    get_string_bytes,
    to_arrow,
    to_numpy,
    to_string_array,
)
from kw2v.corpus.documents import DocumentBatch, DocumentReader, coalesce_batches
from kw2v.corpus.spooled_batch import SpooledBatch
from kw2v.corpus.tokenize import StopWords, infer_tokenizer_config
from kw2v.errors import Kw2vError
from kw2v.files.arrow_columns import get_lengths, to_strings
from kw2v.files.reading.read_statistics import SkipReason
from kw2v.files.spool import Spool
from kw2v.parallel import READER_THREAD_COUNT, ordered_map
from kw2v.settings import AUTO, Settings
from kw2v.text.batch_tokenizer import drop_long_tokens, drop_stop_words, tokenize_for_training
from kw2v.text.counter import BoundedCounter, SingleWorker, TokenCounts, WorkerGroup
from kw2v.text.phrases import Phrases, detect_phrases
from kw2v.text.special_tokens import EOS_ID, FIRST_WORD_ID, SOS_ID
from kw2v.text.tokenizer_config import TokenizerConfig
from kw2v.text.vocabulary import Vocabulary

_MIN_COUNT_THRESHOLDS = (20_000, 100_000, 300_000, 600_000)  # Automatic `min_count`: 1 + the thresholds exceeded.


class NoCouplesError(Kw2vError):
    """No document of a corpus has two in-vocabulary words."""


class CorpusStatistics(TypedDict):
    """Counts of the input that was read and skipped. They are saved with the model, so they contain no paths."""

    sources: list[str]
    documents: int
    tokens: int
    vocabulary: int
    phrases: int
    rare_words: int
    rare_tokens: int
    long_tokens: int
    empty_documents: int
    short_documents: int
    counts_are_exact: bool
    left_out: dict[str, int]  # Skipped files, rows, columns, documents and tokens, by reason.


@dataclass
class Corpus:
    token_ids: Int32Array  # This worker's documents, each between SOS_ID and EOS_ID, mapped from a temporary file.
    vocabulary: Vocabulary
    counts: Int64Array  # The occurrences of each id, summed over all workers.
    document_counts: NDArray[np.uint8]  # The number of table rows or documents that contain each id, capped at 2.
    rare_counts: TokenCounts  # The words below `min_count`. Never save them: they may include personal data.
    settings: Settings  # With `min_count` resolved.
    statistics: CorpusStatistics
    fingerprint: int


class _EncodedBatch(NamedTuple):
    token_ids: Int32Array  # The kept documents, each between SOS_ID and EOS_ID.
    counts: Int64Array  # (2, vocabulary_size): each id's token count, and its document count capped at 2.
    is_kept: BoolArray  # Whether each document of the input batch is in `token_ids`.
    is_continuation: bool
    totals: Counter[str]


def _select_shard(batches: Iterable[DocumentBatch], workers: WorkerGroup) -> Iterator[DocumentBatch]:
    """Yield the table rows or documents whose index modulo `workers.size` is `workers.rank`."""
    row_count = checksum = 0
    for batch in batches:
        for buffer in (get_string_bytes(to_strings(batch.documents)), get_lengths(batch.documents).data):
            checksum = zlib.crc32(buffer, checksum)
        mask = batch.get_row_start_mask()
        indices = np.flatnonzero((row_count + np.cumsum(mask) - 1) % workers.size == workers.rank)
        row_count += int(mask.sum())
        yield DocumentBatch(batch.documents.take(to_arrow(indices)), row_start_mask=mask[indices])
    workers.require_equal({"the content of the corpus": np.array([checksum])})


def _tokenize_batches(
    batches: Iterable[DocumentBatch], config: TokenizerConfig, thread_count: int, totals: Counter[str]
) -> Iterator[SpooledBatch]:
    def tokenize_batch(batch: DocumentBatch) -> tuple[SpooledBatch, dict[str, int]]:
        all_tokens = tokenize_for_training(batch.documents, config)
        short_tokens = drop_long_tokens(all_tokens, config)
        kept_tokens = drop_stop_words(short_tokens, config)
        return SpooledBatch(kept_tokens, batch.is_continuation, batch.get_row_start_mask()), {
            "long_tokens": len(all_tokens.indices) - len(short_tokens.indices),
            "stop_words": len(short_tokens.indices) - len(kept_tokens.indices),
        }

    for batch, skipped_counts in ordered_map(tokenize_batch, batches, thread_count):
        totals.update(skipped_counts)
        yield batch


def _spool_and_count(batches: Iterable[SpooledBatch], workers: WorkerGroup) -> tuple[Spool, TokenCounts, bool]:
    """Return the spool of `batches`, their sorted token counts over all `workers`, and whether those are exact."""
    spool = Spool()
    counter = BoundedCounter(pa.large_string())
    for batch in batches:
        spool.append(batch.to_columns())
        counter.add(batch.tokens.unique_tokens, batch.tokens.count_tokens())
    return spool, _sort_counts(*counter.compute_totals(workers)), not counter.was_pruned


def _sort_counts(tokens: pa.Array, counts: Int64Array) -> TokenCounts:
    """Sort by descending count, then by token, so that all workers assign the same ids."""
    sort_keys = pa.RecordBatch.from_arrays([to_arrow(counts), tokens], ["count", "token"])
    order = pc.sort_indices(sort_keys, [("count", "descending"), ("token", "ascending")])
    return TokenCounts(tokens.take(order), counts[to_numpy(order)])


def _count_new_words(
    token_counts: TokenCounts, base_vocabulary: Vocabulary, base_rare_counts: TokenCounts | None
) -> TokenCounts:
    """Return the sorted sum of `token_counts` and `base_rare_counts`, without the words of `base_vocabulary`."""
    counter = BoundedCounter(pa.large_string())
    for tokens, counts in filter(None, (token_counts, base_rare_counts)):
        new_indices = np.flatnonzero(find_indices(tokens, to_string_array(base_vocabulary.words)) < 0)
        counter.add(tokens.take(to_arrow(new_indices)), counts[new_indices])
    return _sort_counts(*counter.compute_totals(SingleWorker()))


def _count_ids(token_ids: Int32Array, row_ids: Int32Array, vocabulary_size: int) -> Int64Array:
    """Return two rows: the occurrences of each id, and the number of distinct `row_ids` that it has, capped at 2."""
    indices = token_ids.astype(np.intp)
    first_row, last_row = np.zeros((2, vocabulary_size), np.int32)
    # For a repeated index, NumPy keeps the last assigned value.
    first_row[indices[::-1]] = row_ids[::-1]
    last_row[indices] = row_ids
    counts = np.bincount(indices, minlength=vocabulary_size)
    return np.stack([counts, np.sign(counts) + (first_row != last_row)])


def _encode_batch(batch: SpooledBatch, words: pa.Array, min_length: int) -> _EncodedBatch:
    """Convert tokens to ids, dropping out-of-vocabulary tokens and then empty and short documents."""
    unique_ids = find_indices(batch.tokens.unique_tokens, words) + np.int32(FIRST_WORD_ID)
    tokens = batch.tokens.drop_tokens(unique_ids < FIRST_WORD_ID)
    lengths = np.diff(tokens.offsets)
    is_kept = (lengths > 0) & (lengths + 2 >= min_length)
    kept_lengths = lengths[is_kept]
    totals = Counter(
        rare_tokens=len(batch.tokens.indices) - len(tokens.indices),
        empty_documents=int(np.sum(lengths == 0)),
        short_documents=int(np.sum(~is_kept & (lengths > 0))),
        adjacent_pairs=int(np.sum(kept_lengths - 1)),
    )
    indices = tokens.indices[np.repeat(is_kept, lengths)] if totals["short_documents"] else tokens.indices
    ends = np.cumsum(kept_lengths + 2)
    token_ids = np.zeros(len(indices) + 2 * len(ends), np.int32)
    token_ids[ends - kept_lengths - 2] = SOS_ID
    token_ids[ends - 1] = EOS_ID
    token_ids[token_ids == 0] = unique_ids.take(indices)
    row_ids = np.repeat(np.cumsum(batch.row_start_mask, dtype=np.int32)[is_kept], kept_lengths + 2)
    counts = _count_ids(token_ids, row_ids, FIRST_WORD_ID + len(words))
    return _EncodedBatch(token_ids, counts, is_kept, batch.is_continuation, totals)


def _write_token_ids(
    batches: Iterable[_EncodedBatch], vocabulary_size: int, totals: Counter[str]
) -> tuple[Int32Array, Int64Array]:
    """Return the concatenated ids of `batches`, mapped from a temporary file, and the sum of their `counts`."""
    counts = np.zeros((2, vocabulary_size), np.int64)
    is_last_document_kept = False
    with tempfile.TemporaryFile() as file:
        for batch in batches:
            token_ids = batch.token_ids
            counts += batch.counts
            if batch.is_continuation and is_last_document_kept and batch.is_kept[0]:
                # Remove the EOS_ID and SOS_ID between the two parts of one document.
                file.seek(-token_ids.itemsize, os.SEEK_CUR)
                token_ids = token_ids[1:]
                counts[0, [SOS_ID, EOS_ID]] -= 1
            file.write(token_ids.data)
            is_last_document_kept = bool(batch.is_kept[-1:].any())
            totals["checksum"] = zlib.crc32(token_ids.data, totals["checksum"])
            totals.update(batch.totals)
        file.flush()
        return np.memmap(file, np.int32, "r") if counts.any() else np.zeros(0, np.int32), counts


def _sum_over_workers(
    totals: Counter[str], counts: Int64Array, workers: WorkerGroup
) -> tuple[Counter[str], Int64Array]:
    worker_totals = (Counter(json.loads(message)) for message in workers.gather(json.dumps(totals).encode()))
    worker_counts = [np.frombuffer(message, np.int64) for message in workers.gather(counts.tobytes())]
    return sum(worker_totals, Counter()), np.sum(worker_counts, axis=0).reshape(counts.shape)


def _validate_has_couples(totals: Counter[str], token_count: int, settings: Settings, input_name: str) -> None:
    if token_count == 0:
        hint = (
            "For long ids, add `tokens=spaces`" if totals["long_tokens"] else "Pass a file or column that contains text"
        )
        raise NoCouplesError(f"There are no words in {input_name}. {hint}.")
    if totals["adjacent_pairs"] > 0:
        return
    if totals["short_documents"]:
        cause = f"every document is shorter than {settings.min_length} tokens, with <sos> and <eos>. Lower `min_length`"
    elif totals["rare_tokens"]:
        cause = f"no document has two words that occur {settings.min_count} times. Lower `min_count` or add text"
    else:
        cause = "no document has two words. Pass complete sentences, or group single items with `group_by`"
    raise NoCouplesError(f"There are no couples in {input_name}: {cause}.")


def build_corpus(
    reader: DocumentReader,
    settings: Settings,
    base_vocabulary: Vocabulary | None = None,
    workers: WorkerGroup | None = None,
    stop_words: StopWords = None,
    base_rare_counts: TokenCounts | None = None,
    add_words: bool = True,
) -> Corpus:
    """Tokenize, count and encode the documents of `reader`.

    `base_vocabulary` supplies the tokenizer config and phrases, and its words keep their ids.
    `base_rare_counts`, the `rare_counts` of the previous corpus, count toward `min_count`. Without `add_words`, the
    vocabulary is exactly `base_vocabulary`.
    """
    workers = workers or SingleWorker()
    thread_count = min(settings.threads, READER_THREAD_COUNT)
    batches = coalesce_batches(reader)
    first_batch = next(batches, DocumentBatch(to_string_array([])))
    base = base_vocabulary or Vocabulary([], infer_tokenizer_config(first_batch.documents, settings.tokens, stop_words))
    config = base.tokenizer_config
    workers.require_equal({"stop_words": np.array(config.stop_words)})
    totals: Counter[str] = Counter()
    batches = itertools.chain([first_batch], batches)
    shard = _select_shard(batches, workers) if workers.size > 1 else batches
    spool, token_counts, is_exact = _spool_and_count(_tokenize_batches(shard, config, thread_count, totals), workers)
    token_count = int(token_counts.counts.sum())
    if settings.min_count == AUTO:
        min_count = 1 + sum(token_count > threshold for threshold in _MIN_COUNT_THRESHOLDS)
        settings = dataclasses.replace(settings, min_count=min_count)

    phrases = base.phrases
    if settings.phrases and not base_vocabulary:
        token_batches = (batch.tokens for batch in map(SpooledBatch.from_columns, spool))
        phrases = Phrases(
            detect_phrases(token_batches, token_counts, settings.min_count, thread_count, workers), config
        )
    if phrases:
        joined = ordered_map(
            lambda batch: batch._replace(tokens=phrases.join_batch(batch.tokens)),
            map(SpooledBatch.from_columns, spool),
            thread_count,
        )
        spool, token_counts, _ = _spool_and_count(joined, workers)

    if base_vocabulary:
        token_counts = _count_new_words(token_counts, base_vocabulary, base_rare_counts)
    frequent_count = np.count_nonzero(token_counts.counts >= settings.min_count) if add_words else 0
    rare_range = slice(frequent_count, np.count_nonzero(token_counts.counts))
    rare_counts = TokenCounts(token_counts.tokens[rare_range], token_counts.counts[rare_range])
    vocabulary = Vocabulary(base.words + token_counts.tokens[:frequent_count].to_pylist(), config, phrases.phrases)
    words = to_string_array(vocabulary.words)
    encoded = ordered_map(
        lambda batch: _encode_batch(batch, words, settings.min_length),
        map(SpooledBatch.from_columns, spool),
        thread_count,
    )
    token_ids, counts = _write_token_ids(encoded, vocabulary.size, totals)
    pa.default_memory_pool().release_unused()  # Arrow would otherwise retain its freed buffers throughout training.
    totals, (counts, document_counts) = _sum_over_workers(totals, counts, workers)
    _validate_has_couples(totals, token_count, settings, reader.name)

    rare_reason = SkipReason.RARE_TOKEN if add_words else SkipReason.OOV_TOKEN
    reader.statistics.record_skipped(totals["rare_tokens"], rare_reason, settings.min_count)
    reader.statistics.record_skipped(totals["long_tokens"], SkipReason.FILTERED_TOKEN)
    reader.statistics.record_skipped(totals["stop_words"], SkipReason.STOP_WORD)
    reader.statistics.record_skipped(totals["empty_documents"], SkipReason.EMPTY_DOCUMENT)
    reader.statistics.record_skipped(totals["short_documents"], SkipReason.SHORT_DOCUMENT, settings.min_length)
    statistics = CorpusStatistics(
        sources=reader.statistics.format_sources(for_storage=True),
        documents=int(counts[SOS_ID]),
        tokens=int(counts[FIRST_WORD_ID:].sum()),
        vocabulary=int(np.count_nonzero(counts[FIRST_WORD_ID:])),
        phrases=len(phrases),
        rare_words=len(rare_counts.tokens),
        rare_tokens=totals["rare_tokens"],
        long_tokens=totals["long_tokens"],
        empty_documents=totals["empty_documents"],
        short_documents=totals["short_documents"],
        counts_are_exact=is_exact,
        left_out=reader.statistics.get_skipped_counts(for_storage=True),
    )
    fingerprint = zlib.crc32("\n".join(vocabulary.words).encode(), totals["checksum"] % 2**32)
    document_counts = np.minimum(document_counts, 2).astype(np.uint8)
    return Corpus(token_ids, vocabulary, counts, document_counts, rare_counts, settings, statistics, fingerprint)

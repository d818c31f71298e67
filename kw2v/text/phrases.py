"""Detecting and joining collocations such as `wall_street` and `bank_of_england`."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from kw2v.arrays import Int64Array, IntArray, find_indices, to_arrow, to_numpy, to_string_array
from kw2v.parallel import ordered_map
from kw2v.text.batch_tokenizer import build_token_lookup
from kw2v.text.counter import BoundedCounter, TokenCounts, WorkerGroup
from kw2v.text.token_batch import TokenBatch
from kw2v.text.tokenizer_config import TokenizerConfig

type ArrayOrTensor = Any  # A NumPy array or a `tf.Tensor`. This package must not import TensorFlow.

_CONNECTORS = ("of", "and", "de", "la", "del", "von", "van")  # Allowed as the middle word of a phrase.
_NON_BOUNDARY_WORDS = {  # Never the first or last word of a phrase.
    *_CONNECTORS,
    *"""a an the or but if as at by for from in into on to with than that this these those there it its
    he she they we i you his her their our my your him them me is are was were be been being has have had do does did
    not no so will would can could may might should must who which what when where how also such more most""".split(),
}
FUNCTION_WORDS = {  # Excluded from the keywords of topics and clusters.
    *_NON_BOUNDARY_WORDS,
    *"""about after again against all am any because before between both down during each here just now off
    only other out over own same some then through too under until up very while why whom yet
    i'm i've it's don't didn't can't isn't s""".split(),
}
_MIN_NPMI = 0.5  # Normalized pointwise mutual information is 0 for independent words, and 1 if they always co-occur.
_MIN_PHRASE_COUNT = 5
_MAX_PARTS = 2**21  # A part is one word of a phrase. Three 21-bit part ids fit in one int64.
PHRASE_PADDING = 2  # The maximum number of tokens that follow a phrase's first token.


def pack_phrase_key(first: ArrayOrTensor, middle: ArrayOrTensor, last: ArrayOrTensor) -> ArrayOrTensor:
    """Pack three part ids into one integer. `middle` is 0 for a bigram."""
    return (first * _MAX_PARTS + middle) * _MAX_PARTS + last


def select_non_overlapping(ranks: ArrayOrTensor, is_trigram: ArrayOrTensor) -> ArrayOrTensor:
    """Return a mask of the candidates that outrank every candidate that they overlap.

    `ranks` and `is_trigram` describe the phrase that starts at each token, with `PHRASE_PADDING` zeros at each end.
    """
    rank = ranks[2:-2]
    outranks_previous = (rank > ranks[1:-3]) & ((rank > ranks[:-4]) | ~is_trigram[:-4])
    return outranks_previous & (rank >= ranks[3:-1]) & ((rank >= ranks[4:]) | ~is_trigram[2:-2])


def _shift_part_ids(part_ids: Int64Array, offsets: IntArray) -> tuple[Int64Array, Int64Array]:
    """Return the part ids one and two positions later, or 0 past the end of a document."""
    second = np.append(part_ids[1:], 0)[: len(part_ids)]
    second[offsets[offsets > 0] - 1] = 0
    return second, np.append(second[1:], 0)[: len(part_ids)] * (second > 0)


class Phrases:
    """Bigrams and trigrams in ascending order of score. A rank is a 1-based index, and rank 0 is no phrase."""

    def __init__(self, phrases: Sequence[Sequence[str]], config: TokenizerConfig) -> None:
        self.phrases = [tuple(phrase) for phrase in phrases]
        self.names = ["_".join(phrase) for phrase in self.phrases]
        parts = list(dict.fromkeys(part for phrase in self.phrases for part in phrase))
        self.part_ids = build_token_lookup(parts, config, first_id=1)
        encoded = map(self._get_part_ids, self.phrases)
        self.keys = np.array([pack_phrase_key(first, sum(middle), last) for first, *middle, last in encoded], np.int64)
        self._name_array = to_string_array(self.names)

    def __len__(self) -> int:
        return len(self.phrases)

    def _find_ranks(self, keys: Int64Array) -> IntArray:
        return find_indices(to_arrow(keys), to_arrow(self.keys)) + 1

    def _get_part_ids(self, tokens: Sequence[str]) -> list[int]:
        return [self.part_ids.get(token, 0) for token in tokens]

    @functools.cached_property
    def key_to_rank(self) -> dict[int, int]:
        return {key: rank for rank, key in enumerate(self.keys.tolist(), 1)}

    def join_tokens(self, tokens: list[str]) -> list[str]:
        """Equivalent to `join_batch` for one document. Modifies `tokens` in place."""
        if not self.phrases or len(tokens) < 2:
            return tokens
        part_ids = [*self._get_part_ids(tokens), 0, 0]
        ranks = np.zeros(len(tokens) + 2 * PHRASE_PADDING, np.int32)
        is_trigram = np.zeros(len(ranks), bool)
        windows = zip(part_ids, part_ids[1:], part_ids[2:], strict=False)
        for position, (first, second, third) in enumerate(windows, PHRASE_PADDING):
            if first and second:
                trigram_rank = self.key_to_rank.get(pack_phrase_key(first, second, third), 0)
                ranks[position] = max(self.key_to_rank.get(pack_phrase_key(first, 0, second), 0), trigram_rank)
                is_trigram[position] = trigram_rank > 0
        for start in np.flatnonzero(select_non_overlapping(ranks, is_trigram))[::-1].tolist():
            position = start + PHRASE_PADDING
            tokens[start : start + 2 + int(is_trigram[position])] = [self.names[ranks[position] - 1]]
        return tokens

    def join_batch(self, batch: TokenBatch) -> TokenBatch:
        """Replace each phrase in `batch` by one token."""
        if not self.phrases:
            return batch
        first = np.array(self._get_part_ids(batch.unique_tokens.to_pylist()), np.int64)[batch.indices]
        second, third = _shift_part_ids(first, batch.offsets)
        candidates = np.flatnonzero((first > 0) & (second > 0))
        first, second, third = first[candidates], second[candidates], third[candidates]
        trigram_ranks = self._find_ranks(pack_phrase_key(first, second, third))
        bigram_ranks = self._find_ranks(pack_phrase_key(first, 0, second))
        ranks = np.zeros(len(batch.indices) + 2 * PHRASE_PADDING, np.int32)
        is_trigram = np.zeros(len(ranks), bool)
        ranks[candidates + PHRASE_PADDING] = np.maximum(bigram_ranks, trigram_ranks)
        is_trigram[candidates + PHRASE_PADDING] = trigram_ranks > 0

        starts = np.flatnonzero(select_non_overlapping(ranks, is_trigram))
        phrase_indices, inverse = np.unique(ranks[starts + PHRASE_PADDING] - 1, return_inverse=True)
        indices = batch.indices.copy()
        indices[starts] = len(batch.unique_tokens) + inverse
        unique_tokens = pa.concat_arrays([batch.unique_tokens, self._name_array.take(to_arrow(phrase_indices))])
        merged_positions = np.sort(np.concatenate([starts + 1, starts[is_trigram[starts + PHRASE_PADDING]] + 2]))
        return TokenBatch(unique_tokens, indices, batch.offsets).drop_positions(merged_positions)


def detect_phrases(
    batches: Iterable[TokenBatch], token_counts: TokenCounts, min_count: int, thread_count: int, workers: WorkerGroup
) -> list[list[str]]:
    """Return the phrases of `batches` in ascending order of NPMI. `token_counts` is sorted by descending count."""
    tokens, counts = token_counts
    min_count = max(_MIN_PHRASE_COUNT, min_count)
    frequent_tokens = tokens[: min(np.count_nonzero(counts >= min_count), _MAX_PARTS - 1)]
    parts = ["", *frequent_tokens.to_pylist()]
    is_connector = np.array([part.lower() in _CONNECTORS for part in parts])
    is_boundary = np.array(
        [bool(part) and part.lower() not in _NON_BOUNDARY_WORDS and not part.isdigit() for part in parts]
    )

    def count_candidates(batch: TokenBatch) -> tuple[Int64Array, IntArray]:
        first = (find_indices(batch.unique_tokens, frequent_tokens).astype(np.int64) + 1)[batch.indices]
        second, third = _shift_part_ids(first, batch.offsets)
        middle = second * is_connector[second]
        last = np.where(middle > 0, third, second)
        return np.unique(
            pack_phrase_key(first, middle, last)[is_boundary[first] & is_boundary[last]], return_counts=True
        )

    counter = BoundedCounter(pa.int64())
    for batch_keys, batch_counts in ordered_map(count_candidates, batches, thread_count):
        counter.add(to_arrow(batch_keys), batch_counts)
    all_keys, phrase_counts = counter.compute_totals(workers)
    keys = to_numpy(all_keys)[phrase_counts >= min_count]
    first, middle, last = keys // _MAX_PARTS**2, keys // _MAX_PARTS % _MAX_PARTS, keys % _MAX_PARTS
    total = counts.sum()
    joint_probabilities = phrase_counts[phrase_counts >= min_count] / total
    independent_probabilities = counts[first - 1] / total * counts[last - 1] / total
    scores = np.log(joint_probabilities / independent_probabilities) / -np.log(joint_probabilities)
    order = np.lexsort((keys, scores))
    selected = np.column_stack([first, middle, last])[order[scores[order] >= _MIN_NPMI]]
    return [[parts[part_id] for part_id in part_ids if part_id] for part_ids in selected.tolist()]

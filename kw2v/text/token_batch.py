"""A batch of tokenized documents, dictionary-encoded."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import BoolArray, Int32Array, Int64Array, IntArray, compute_offsets, concatenate_ranges, to_numpy


class TokenBatch(NamedTuple):
    """Document `i` is the tokens `unique_tokens[indices[offsets[i] : offsets[i + 1]]]`."""

    unique_tokens: pa.Array
    indices: Int32Array
    offsets: Int64Array

    @classmethod
    def from_lists(cls, token_lists: pa.Array) -> Self:
        encoded = pc.dictionary_encode(token_lists.flatten())
        offsets = to_numpy(token_lists.offsets).astype(np.int64)
        return cls(encoded.dictionary, to_numpy(encoded.indices), offsets - offsets[0])

    def to_lists(self) -> list[list[str]]:
        tokens = np.array(self.unique_tokens.to_pylist(), object)[self.indices].tolist()
        return [tokens[start:stop] for start, stop in zip(self.offsets[:-1], self.offsets[1:], strict=True)]

    def count_tokens(self) -> Int64Array:
        """Return the number of occurrences of each of `unique_tokens`."""
        return np.bincount(self.indices, minlength=len(self.unique_tokens))

    def drop_positions(self, positions: IntArray) -> TokenBatch:
        """Remove the tokens at `positions`, which are ascending positions in `indices`."""
        if not len(positions):
            return self
        offsets = self.offsets - np.searchsorted(positions, self.offsets)
        return TokenBatch(self.unique_tokens, np.delete(self.indices, positions), offsets)

    def drop_tokens(self, drop_mask: BoolArray) -> TokenBatch:
        """Remove every occurrence of the `unique_tokens` that `drop_mask` selects."""
        return self.drop_positions(np.flatnonzero(drop_mask.take(self.indices))) if drop_mask.any() else self

    def expand_tokens(self, expansions: TokenBatch) -> TokenBatch:
        """Replace each occurrence of `unique_tokens[i]` by the tokens of document `i` of `expansions`."""
        lengths = np.diff(expansions.offsets).astype(np.int32)
        starts = expansions.offsets[:-1].astype(np.int32)
        # Most expansions are a single token, so gather the first tokens, then splice only where `lengths` != 1.
        indices = np.append(expansions.indices, np.int32(0))[starts].take(self.indices)
        splice_positions = np.flatnonzero((lengths != 1).take(self.indices))
        spliced_tokens = self.indices[splice_positions]
        insert_counts = np.maximum(lengths[spliced_tokens] - 1, 0)
        if insert_counts.any():
            inserted = expansions.indices[concatenate_ranges(starts[spliced_tokens] + 1, insert_counts)]
            indices = np.insert(indices, np.repeat(splice_positions + 1, insert_counts), inserted)
        shifts = compute_offsets(insert_counts)
        offsets = self.offsets + shifts[np.searchsorted(splice_positions, self.offsets)]
        empty_positions = (splice_positions + shifts[:-1])[lengths[spliced_tokens] == 0]
        return TokenBatch(expansions.unique_tokens, indices, offsets).drop_positions(empty_positions)

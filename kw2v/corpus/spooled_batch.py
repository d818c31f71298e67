"""A tokenized batch, as it is stored in a `Spool` between the passes over a corpus."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from kw2v.arrays import BoolArray, to_arrow, to_numpy
from kw2v.files.arrow_columns import build_lists
from kw2v.text.token_batch import TokenBatch


class SpooledBatch(NamedTuple):
    tokens: TokenBatch
    is_continuation: bool  # The first document continues the last document of the previous batch.
    row_start_mask: BoolArray  # False for a document from the same table row as the previous one.

    def to_columns(self) -> list[pa.Array]:
        """Return each field as a column of one list, since the fields differ in length."""
        flags = np.append(self.is_continuation, self.row_start_mask).view(np.uint8)
        arrays = [
            self.tokens.unique_tokens,
            to_arrow(self.tokens.indices),
            to_arrow(self.tokens.offsets),
            to_arrow(flags),
        ]
        return [build_lists(np.array([len(array)]), array) for array in arrays]

    @classmethod
    def from_columns(cls, columns: list[pa.Array]) -> Self:
        unique_tokens, indices, offsets, flags = (column.values for column in columns)
        mask = to_numpy(flags).view(bool)
        return cls(TokenBatch(unique_tokens, to_numpy(indices), to_numpy(offsets)), bool(mask[0]), mask[1:])

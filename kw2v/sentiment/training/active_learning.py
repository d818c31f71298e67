"""Active learning: selecting the unlabelled texts whose predictions are most uncertain."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kw2v.arrays import FloatArray, IntArray
from kw2v.sentiment.data.splits import assign_group_ids

_CANDIDATES_PER_SELECTION = 10


def select_uncertain_rows(
    texts: Sequence[str], probabilities: FloatArray, is_multi_label: bool, count: int
) -> IntArray:
    """Return the rows of up to `count` distinct `texts` with the smallest margins, round-robin by decision boundary."""
    if is_multi_label:
        distances = np.abs(probabilities - 0.5)
        boundaries = distances.argmin(axis=1)[:, None]
        margins = distances.min(axis=1)
    else:
        boundaries = np.sort(np.argsort(probabilities, axis=1)[:, -2:], axis=1)  # The two most probable classes.
        margins = np.ptp(np.take_along_axis(probabilities, boundaries, axis=1), axis=1)
    first_rows = np.unique(assign_group_ids(texts), return_index=True)[1]
    candidates = first_rows[np.argsort(margins[first_rows], kind="stable")[: _CANDIDATES_PER_SELECTION * count]]
    boundary_counts: Counter[bytes] = Counter()
    ranks = []
    for boundary in boundaries[candidates]:
        ranks.append(boundary_counts[boundary.tobytes()])
        boundary_counts[boundary.tobytes()] += 1
    return candidates[np.argsort(ranks, kind="stable")[:count]]

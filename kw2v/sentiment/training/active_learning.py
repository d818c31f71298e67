"""Active learning: selecting the unlabelled texts whose predictions are most uncertain."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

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
    order = np.argsort(margins, kind="stable")[: np.isfinite(margins).sum()]  # NaN sorts last.
    candidates = order[~pd.Index(texts)[order].duplicated()][: _CANDIDATES_PER_SELECTION * count]
    candidates = candidates[~pd.Index(assign_group_ids([texts[row] for row in candidates])).duplicated()]
    ranks = pd.DataFrame(boundaries[candidates]).groupby(list(range(boundaries.shape[1]))).cumcount()
    return np.asarray(candidates[np.argsort(ranks, kind="stable")[:count]])

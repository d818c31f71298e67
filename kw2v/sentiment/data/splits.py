"""Stratified splits that assign all near-copies of a text to the same partition."""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from kw2v.arrays import BoolArray, IntArray, to_arrow, to_string_array
from kw2v.documents.copies import assign_copy_ids, normalize_texts
from kw2v.documents.index import DEFAULT_DUPLICATE_THRESHOLD
from kw2v.documents.indexed_corpus import strip_markup
from kw2v.documents.near_duplicates import find_near_duplicates

_IGNORED_PATTERN = r"https?://\S+|@\w+|\pP"  # Reposts of one text differ in their links, handles and punctuation.
# A larger group of distinct texts shares a template, such as a long footer. Merging it would leave little to split.
_MAX_GROUP_FRACTION = 0.2
_MIN_TEMPLATE_TEXTS = 10


def assign_group_ids(texts: Sequence[str]) -> IntArray:
    """Return ids that are equal for the texts that `kw2v duplicates` would call similar without any vectors."""
    if not texts:
        return np.zeros(0, int)
    normalized = strip_markup(normalize_texts(to_string_array(texts)))
    stripped = normalize_texts(pc.replace_substring_regex(normalized, _IGNORED_PATTERN, " "))
    normalized = pc.if_else(pc.match_substring_regex(stripped, "."), stripped, normalized)
    copy_ids = assign_copy_ids([normalized])
    distinct_texts = normalized.take(to_arrow(np.unique(copy_ids, return_index=True)[1]))
    group_ids = find_near_duplicates([distinct_texts], DEFAULT_DUPLICATE_THRESHOLD)[0]
    is_template = np.bincount(group_ids) > max(_MAX_GROUP_FRACTION * len(group_ids), _MIN_TEMPLATE_TEXTS)
    return np.where(is_template[group_ids], np.arange(len(group_ids)), group_ids)[copy_ids]


def _shuffle_groups_by_class(group_ids: IntArray, class_ids: IntArray, seed: int) -> list[IntArray]:
    generator = np.random.default_rng(seed)
    groups, first_rows = np.unique(group_ids, return_index=True)
    return [generator.permutation(groups[class_ids[first_rows] == class_id]) for class_id in np.unique(class_ids)]


def select_holdout_mask(group_ids: IntArray, class_ids: IntArray, holdout_fraction: float, seed: int) -> BoolArray:
    """Mark about `holdout_fraction` of each class's groups: at least one, but never all."""
    holdout_groups = [
        groups[: min(max(1, round(holdout_fraction * len(groups))), len(groups) - 1)]
        for groups in _shuffle_groups_by_class(group_ids, class_ids, seed)
    ]
    return np.isin(group_ids, np.concatenate(holdout_groups))


def assign_folds(group_ids: IntArray, class_ids: IntArray, fold_count: int, seed: int) -> IntArray:
    """Return each row's cross-validation fold. The only group of a class gets -1, so it is always trained on."""
    class_groups = [groups for groups in _shuffle_groups_by_class(group_ids, class_ids, seed) if len(groups) > 1]
    ordered_groups = np.concatenate([group_ids[:0], *class_groups])
    group_folds = np.full(group_ids.max() + 1, -1)
    group_folds[ordered_groups] = np.arange(len(ordered_groups)) % fold_count
    return group_folds[group_ids]

"""Stratified splits that assign all duplicates of a text to the same partition."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from kw2v.arrays import BoolArray, IntArray, to_string_array
from kw2v.text.batch_tokenizer import tokenize_texts
from kw2v.text.tokenizer_config import DEFAULT_TOKENIZER_CONFIG


def assign_group_ids(texts: Sequence[str]) -> IntArray:
    """Return consecutive ids that are equal for texts with the same tokens."""
    batch = tokenize_texts(to_string_array(texts), DEFAULT_TOKENIZER_CONFIG)
    token_rows = np.split(batch.indices, batch.offsets[1:-1])
    keys = (row.tobytes() or unicodedata.normalize("NFC", text) for row, text in zip(token_rows, texts, strict=True))
    key_to_id: dict[bytes | str, int] = {}
    return np.array([key_to_id.setdefault(key, len(key_to_id)) for key in keys])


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

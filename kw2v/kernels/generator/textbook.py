"""The steps of the method as plain functions, built on the couple generator's sampling code."""

import secrets
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import cast

import numpy as np

from kw2v.arrays import Float64Array, FloatArray, Int32Array
from kw2v.errors import Kw2vError, format_value
from kw2v.kernels.generator.couples import DRAW_STREAM
from kw2v.kernels.generator.negative_sampling import (
    build_alias_table,
    compute_noise_distribution,
    fill_negative_samples,
)
from kw2v.kernels.generator.rng import derive_key
from kw2v.settings import PRESETS, Settings
from kw2v.text.special_tokens import PAD_ID

_WINDOW = cast(int, PRESETS["textbook"]["window"])


def contexts_of[Token](document: Sequence[Token], position: int, window: int = _WINDOW) -> list[Token]:
    """Return up to `window` tokens on each side of `position`, within `document`.

    Args:
        document: Ids or words.
        position: The index of the center.
        window: The maximum number of contexts on each side.

    Returns:
        The contexts, in order.

    Raises:
        Kw2vError: If `position` is outside `document`.

    >>> contexts_of("High pay for bosses hurting economy says senior Bank of England".split(), 5)
    ['for', 'bosses', 'hurting', 'says', 'senior', 'Bank']
    """
    if not 0 <= position < len(document):
        raise Kw2vError(f"position must be from 0 to {len(document) - 1}, not {position}.")
    return [*document[max(position - window, 0) : position], *document[position + 1 : position + window + 1]]


def noise_distribution(counts: Iterable[int] | Iterable[Sequence[int]]) -> Float64Array:
    """Return P(w) = N(w)^0.75 / Σ N(w')^0.75, where `counts[w]` is N(w).

    Args:
        counts: The count of each id, or sequences of ids, which are then counted. Id 0 is padding, and is not counted.

    Returns:
        The probability of each id.

    Raises:
        Kw2vError: If `counts` is a mapping, has a negative value, or is all zero.

    >>> noise_distribution([0, 16, 81]).round(2).tolist()
    [0.0, 0.23, 0.77]
    >>> noise_distribution([[1, 2], [3, 4, 0]]).tolist()
    [0.0, 0.25, 0.25, 0.25, 0.25]
    """
    if isinstance(counts, Mapping):
        raise Kw2vError("counts must be a list with the count of each id, or sequences of ids, not a mapping.")
    elements = [np.asarray(element) for element in counts]
    values = np.concatenate([element.ravel() for element in elements if element.size] or [np.zeros(0)])
    are_sequences = any(element.ndim for element in elements)
    if values.dtype.kind not in ("iu" if are_sequences else "iuf") or not values.any() or not values.min() >= 0:
        raise Kw2vError(
            f"counts must be non-negative counts or sequences of integer ids, not all 0. Got {format_value(values)}."
        )
    if are_sequences:
        values = np.bincount(values[values != PAD_ID])
    return compute_noise_distribution(values)


def draw_fake_centers(
    noise: Sequence[float] | FloatArray, count: int, seed: int | None = None, epoch: int | None = None
) -> Int32Array:
    """Draw negative samples from the noise distribution.

    Args:
        noise: The probability of each id, as `noise_distribution` returns.
        count: The number of samples.
        seed: The random seed. Without it, each call differs.
        epoch: An epoch, from 0. The samples are then those that a textbook run draws for its positions in that epoch,
            and `seed` defaults to that of training.

    Returns:
        `count` ids.

    Raises:
        Kw2vError: If `noise` is not a list of probabilities that sum to 1.

    >>> draw_fake_centers([0, 0, 1], 3).tolist()
    [2, 2, 2]
    """
    probabilities = np.asarray(noise, np.float64)
    if probabilities.ndim != 1 or not np.isclose(probabilities.sum(), 1) or probabilities.min() < 0:
        raise Kw2vError("noise must be a list of probabilities that sum to 1, as noise_distribution returns.")
    if seed is None:
        seed = secrets.randbits(64) if epoch is None else Settings.seed
    # The generator makes two draws for each position: one for the window size, then one for the fake center.
    stride = 1 if epoch is None else 2
    key = derive_key(seed) if epoch is None else derive_key(seed, 0, epoch, DRAW_STREAM)
    ids = np.empty(stride * count, np.int32)
    fill_negative_samples(build_alias_table(probabilities), key, ids)
    return ids[stride - 1 :: stride]


def labelled_couples(
    document: Sequence[int], noise: Sequence[float] | FloatArray, window: int = _WINDOW, seed: int | None = None
) -> list[tuple[int, int, int]]:
    """Return the true and the fake couples of one document.

    Args:
        document: Ids.
        noise: The probability of each id as a fake center.
        window: The maximum number of contexts on each side.
        seed: The random seed. Without it, each call differs.

    Returns:
        (center, context, label) tuples: for each position its positive batch, and then its negative batch.

    >>> labelled_couples([7, 8], noise=[0, 0, 1])
    [(7, 8, 1), (2, 8, 0), (8, 7, 1), (2, 7, 0)]
    """
    fake_centers = draw_fake_centers(noise, len(document), seed).tolist()
    couples = []
    for position, center in enumerate(document):
        contexts = contexts_of(document, position, window)
        couples += [(center, context, 1) for context in contexts]
        couples += [(fake_centers[position], context, 0) for context in contexts]
    return couples


def count_couples(lengths: Iterable[int | Sequence[object]], window: int = _WINDOW) -> int:
    """Return the number of true couples in documents of these `lengths`: Σ (6n − 12) for a `window` of 3.

    Args:
        lengths: Each document's length, including <sos> and <eos>, or its sequence of ids or tokens.
        window: The maximum number of contexts on each side.

    Returns:
        The number of true couples.

    Raises:
        Kw2vError: If an element of `lengths` is a text.

    >>> count_couples([6, 11])
    78
    """
    couple_count = 0
    for element in lengths:
        if isinstance(element, str):
            raise Kw2vError(f"lengths must be integers or token sequences, not the text {format_value(element)}.")
        length = len(element) if isinstance(element, Sized) else int(element)
        couple_count += sum(2 * max(length - distance, 0) for distance in range(1, window + 1))
    return couple_count

"""The inputs and random draws of the textbook functions."""

import numpy as np
import pytest

import kw2v

SEQUENCES = [[2, 4, 5, 3], [2, 4, 4, 3]]


def test_fake_centers_are_independent_unless_seeded():
    document = list(range(40))
    noise = [0.1] * 10
    assert kw2v.labelled_couples(document, noise) != kw2v.labelled_couples(document, noise)
    assert kw2v.labelled_couples(document, noise, seed=0) == kw2v.labelled_couples(document, noise, seed=0)
    assert kw2v.draw_fake_centers(noise, 40).tolist() != kw2v.draw_fake_centers(noise, 40).tolist()


@pytest.mark.parametrize(
    "counts",
    [[0, 0, 2, 2, 3, 1], SEQUENCES, np.pad(SEQUENCES, [(0, 0), (0, 2)]), [[2, 4, 5], [], [3, 2, 4, 4, 3]]],
    ids=["counts", "sequences", "padded", "ragged"],
)
def test_the_noise_distribution_takes_counts_or_sequences(counts):
    weights = np.array([0, 0, 2, 2, 3, 1]) ** 0.75
    np.testing.assert_allclose(kw2v.noise_distribution(counts), weights / weights.sum())


@pytest.mark.parametrize(
    "counts", [[], [0, 0], [3, -1], [np.nan, 1], [["a", "b"]], ["a b"], {4: 2, 5: 1}, [[0.5]]], ids=str
)
def test_invalid_counts_are_refused(counts):
    with pytest.raises(kw2v.Kw2vError, match="counts must be"):
        kw2v.noise_distribution(counts)


def test_count_couples_takes_lengths_or_sequences():
    assert kw2v.count_couples(SEQUENCES) == kw2v.count_couples(np.array(SEQUENCES)) == kw2v.count_couples([4, 4]) == 24
    with pytest.raises(kw2v.Kw2vError, match="not the text"):
        kw2v.count_couples(["a text"])


def test_the_worked_examples_of_the_method():
    assert kw2v.contexts_of([0, 45, 64, 675, 56, 235, 76, 443, 654, 765, 10000], 4) == [45, 64, 675, 235, 76, 443]
    headline = "High pay for bosses hurting economy says senior Bank of England".split()
    assert kw2v.contexts_of(headline, headline.index("economy")) == "for bosses hurting says senior Bank".split()
    assert kw2v.contexts_of(headline, 0) == ["pay", "for", "bosses"]


def test_the_negative_batch_keeps_the_contexts_and_replaces_the_center():
    couples = kw2v.labelled_couples([2, 10, 11, 12, 13, 3], [0, 0, 0, 0, 0.5, 0.5])
    positives, negatives = ([couple for couple in couples if couple[2] == label] for label in (1, 0))
    assert len(positives) == len(negatives) == 6 * 6 - 12
    assert [context for _, context, _ in positives] == [context for _, context, _ in negatives]
    assert {center for center, _, _ in negatives} <= {4, 5}

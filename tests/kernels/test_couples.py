from collections import Counter

import numpy as np
import pytest
from block_samples import list_couples, list_positions, split_blocks
from hypothesis import given
from hypothesis import strategies as st
from samples import build_test_corpus, make_topic_texts
from scipy.stats import chisquare

import kw2v
from kw2v.kernels.generator.blocks import Blocks
from kw2v.kernels.generator.couples import CoupleGenerator, compute_keep_probabilities
from kw2v.kernels.threads import ThreadTeam
from kw2v.settings import Settings
from kw2v.text.special_tokens import EOS_ID, FIRST_WORD_ID, SOS_ID


def generate_epoch(token_ids, settings, step_count, epoch=0, team=None):
    generator = CoupleGenerator(token_ids, np.bincount(token_ids), settings, step_count)
    steps = [generator.generate_blocks(epoch * step_count + step, team) for step in range(step_count)]
    return Blocks(*map(np.concatenate, zip(*steps, strict=True)))


def make_documents(lengths):
    """Return documents in which no word id repeats."""
    word_ids = iter(range(FIRST_WORD_ID, 10**6))
    return [[SOS_ID, *(next(word_ids) for _ in range(length)), EOS_ID] for length in lengths]


def test_textbook_corpus_has_six_n_minus_twelve_couples():
    texts = [*make_topic_texts(50), "only three words", "exactly four words here"]
    lengths = [len(text.split()) + 2 for text in texts if len(text.split()) + 2 >= 6]
    corpus = build_test_corpus(texts, preset="textbook")
    blocks = generate_epoch(corpus.token_ids, corpus.settings, step_count=3)
    assert corpus.statistics["short_documents"] == 1
    assert (
        np.sum(blocks.left_counts + blocks.right_counts)
        == kw2v.count_couples(lengths)
        == sum(6 * n - 12 for n in lengths)
    )
    assert blocks.negative_samples.shape == (sum(lengths), 1)


def test_negative_samples_follow_the_noise_distribution():
    counts = np.array([0, 0, 900, 900, 5000, 700, 81, 16, 1])
    noise = counts**0.75 / (counts**0.75).sum()
    np.testing.assert_allclose(kw2v.noise_distribution(counts), noise)
    token_ids = np.repeat(np.arange(len(counts)), counts)[::-1].copy()
    blocks = generate_epoch(token_ids, Settings.from_overrides(window=8, sample=0, negatives=30), step_count=2)
    for samples in (kw2v.draw_fake_centers(noise, 200_000, seed=0), blocks.negative_samples.ravel()):
        sample_counts = np.bincount(samples, minlength=len(counts))
        assert not sample_counts[:2].any()
        assert chisquare(sample_counts[2:], noise[2:] * len(samples)).pvalue > 0.001


@given(st.lists(st.integers(1, 400), min_size=1, max_size=6), st.integers(1, 7), st.integers(1, 9), st.booleans())
def test_blocks_match_a_reference_loop(lengths, window, step_count, shuffle):
    documents = make_documents(lengths)
    settings = Settings.from_overrides(window=window, sample=0, shrink_window=False, shuffle=shuffle)
    blocks = generate_epoch(np.concatenate(documents), settings, step_count)
    actual = [(word_id, tuple(neighbours)) for word_id, neighbours in list_positions(blocks)]
    expected = [
        (word_id, (*document[max(index - window, 0) : index], *document[index + 1 : index + 1 + window]))
        for document in documents
        for index, word_id in enumerate(document)
    ]
    assert Counter(actual) == Counter(expected) if shuffle else actual == expected


@given(st.lists(st.integers(1, 300), min_size=2, max_size=6), st.integers(2, 9))
def test_subsampled_couples_do_not_depend_on_the_step_count(lengths, step_count):
    token_ids = np.concatenate(make_documents(lengths))
    settings = Settings.from_overrides(window=8, sample=1e-3 / 4, shuffle=False)
    actual, expected = (list_positions(generate_epoch(token_ids, settings, count)) for count in (step_count, 1))
    assert actual == expected


@pytest.mark.parametrize("adjacent", [0.3, 1])
def test_adjacent_spans_have_a_window_of_one_and_no_subsampling(adjacent):
    token_ids = np.concatenate(make_documents([100_000]))
    settings = Settings.from_overrides(window=4, sample=2.5e-6, shrink_window=False, adjacent=adjacent)
    positions = [item for item in list_positions(generate_epoch(token_ids, settings, 3)) if item[0] > 20]
    adjacent_count = sum(tuple(neighbours) == (word_id - 1, word_id + 1) for word_id, neighbours in positions)
    wide_count = sum(len(neighbours) == 8 for _, neighbours in positions)
    assert adjacent_count + wide_count >= len(positions) - 4  # The others end the document.
    assert adjacent_count / 100_000 == pytest.approx(adjacent, abs=0.06)
    assert wide_count / (100_000 - adjacent_count) == pytest.approx(0.75 * (adjacent < 1), abs=0.01)


def test_threads_generate_the_same_blocks():
    token_ids = np.concatenate(make_documents([1, 2, 30] * 3000))
    settings = Settings.from_overrides(window=3, sample=1e-4)
    np.testing.assert_equal(
        generate_epoch(token_ids, settings, 2, team=ThreadTeam(5)), generate_epoch(token_ids, settings, 2)
    )


def test_short_documents_share_groups_without_couples_between_them():
    token_ids = np.concatenate(make_documents([1, 2, 3] * 2000))
    blocks = generate_epoch(token_ids, Settings.from_overrides(window=5, sample=1e-4), 1)
    positions = list_positions(blocks)
    assert len(positions) > 0.95 * blocks.left_counts.size
    document_ids = dict(zip(token_ids, np.cumsum(token_ids == SOS_ID), strict=True))
    for word_id, neighbours in positions:
        assert len({document_ids[other] for other in (word_id, *neighbours) if other >= FIRST_WORD_ID}) <= 1


def test_a_groups_weighted_couples_are_the_plain_couples_in_expectation():
    token_ids = np.array([SOS_ID, *np.random.default_rng(0).choice([4, 5, 6], 8000, p=[0.7, 0.2, 0.1]), EOS_ID])
    settings = Settings.from_overrides(window=3, negatives=4, sample=0)
    generator = CoupleGenerator(token_ids, np.bincount(token_ids), settings, 1)
    actual, expected = np.zeros((2, 2, 7, 7))
    for block in split_blocks(generator.generate_blocks(0)):
        for center, (context,), label, weight in list_couples(block, settings):
            actual[label, center, context] += weight
    centers, contexts, labels = generator.generate_couples(0, None)
    np.add.at(expected, (labels.astype(int), centers, contexts), 1)
    np.testing.assert_allclose(actual[:, 4:, 4:], expected[:, 4:, 4:], rtol=0.12)


def test_subsampling_and_windows_follow_their_distributions():
    frequencies = np.array([0.9, 0.09, 0.01])
    token_ids = np.array([SOS_ID, *np.random.default_rng(0).choice([4, 5, 6], 100_000, p=frequencies), EOS_ID])
    counts = np.bincount(token_ids)
    settings = Settings.from_overrides(sample=0.01, window=5)
    blocks = generate_epoch(token_ids, settings, step_count=4)
    words, neighbours = zip(*list_positions(blocks), strict=True)
    expected = np.minimum(np.sqrt(0.01 / frequencies) + 0.01 / frequencies, 1)
    assert compute_keep_probabilities(counts, 0.01)[4:] == pytest.approx(expected, rel=0.03)
    assert np.bincount(words)[4:] / counts[4:] == pytest.approx(expected, rel=0.05)
    assert np.bincount(list(map(len, neighbours)))[2::2] / len(words) == pytest.approx([0.2] * 5, abs=0.015)
    assert not np.array_equal(blocks.words[:50], generate_epoch(token_ids, settings, step_count=4, epoch=1).words[:50])

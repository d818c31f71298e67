from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import build_test_corpus, make_topic_texts
from scipy.stats import chisquare

import kw2v
from kw2v.kernels.couples import CoupleGenerator, compute_keep_probabilities
from kw2v.kernels.threads import ThreadTeam
from kw2v.settings import Settings
from kw2v.text.special_tokens import EOS_ID, FIRST_WORD_ID, PAD_ID, SOS_ID


def generate_epoch(token_ids, settings, step_count, epoch=0, team=None):
    generator = CoupleGenerator(token_ids, np.bincount(token_ids), settings, step_count)
    steps = [generator.generate_blocks(epoch * step_count + step, team) for step in range(step_count)]
    return [np.concatenate(arrays) for arrays in zip(*steps, strict=True)]


def make_documents(lengths):
    """Return documents in which no word id repeats."""
    word_ids = iter(range(FIRST_WORD_ID, 10**6))
    return [[SOS_ID, *(next(word_ids) for _ in range(length)), EOS_ID] for length in lengths]


def test_textbook_corpus_has_six_n_minus_twelve_couples():
    texts = [*make_topic_texts(50), "only three words", "exactly four words here"]
    lengths = [len(text.split()) + 2 for text in texts if len(text.split()) + 2 >= 6]
    corpus = build_test_corpus(texts, preset="textbook")
    centers, contexts = generate_epoch(corpus.token_ids, corpus.settings, step_count=3)
    assert corpus.statistics["short_documents"] == 1
    assert np.count_nonzero(contexts) == kw2v.count_couples(lengths) == sum(6 * n - 12 for n in lengths)
    assert centers.shape == (sum(lengths), 2)


def test_negative_samples_follow_the_noise_distribution():
    counts = np.array([0, 0, 900, 900, 5000, 700, 81, 16, 1])
    noise = counts**0.75 / (counts**0.75).sum()
    np.testing.assert_allclose(kw2v.noise_distribution(counts), noise)
    token_ids = np.repeat(np.arange(len(counts)), counts)[::-1].copy()
    centers, _ = generate_epoch(token_ids, Settings.from_overrides(window=8, sample=0, negatives=30), step_count=2)
    for samples in (kw2v.draw_fake_centers(noise, 200_000, seed=0), centers[:, 1:].ravel()):
        sample_counts = np.bincount(samples, minlength=len(counts))
        assert not sample_counts[:2].any()
        assert chisquare(sample_counts[2:], noise[2:] * len(samples)).pvalue > 0.001


@given(st.lists(st.integers(1, 400), min_size=1, max_size=6), st.integers(1, 7), st.integers(1, 9), st.booleans())
def test_blocks_match_a_reference_loop(lengths, window, step_count, shuffle):
    documents = make_documents(lengths)
    settings = Settings.from_overrides(window=window, sample=0, shrink_window=False, shuffle=shuffle)
    centers, contexts = generate_epoch(np.concatenate(documents), settings, step_count)
    actual = [(center, tuple(row[row != PAD_ID])) for center, row in zip(centers[:, 0], contexts, strict=True)]
    expected = [
        (word_id, (*document[max(index - window, 0) : index], *document[index + 1 : index + 1 + window]))
        for document in documents
        for index, word_id in enumerate(document)
    ]
    assert Counter(actual) == Counter(expected) if shuffle else actual == expected


@given(st.lists(st.integers(1, 300), min_size=2, max_size=6), st.integers(2, 9))
def test_subsampled_blocks_do_not_depend_on_the_step_count(lengths, step_count):
    token_ids = np.concatenate(make_documents(lengths))
    settings = Settings.from_overrides(window=8, sample=1e-3 / 4, shuffle=False)
    np.testing.assert_equal(generate_epoch(token_ids, settings, step_count), generate_epoch(token_ids, settings, 1))


def test_threads_generate_the_same_blocks_plus_padding():
    token_ids = np.concatenate(make_documents([1, 2, 30] * 3000))
    settings = Settings.from_overrides(window=3, sample=1e-4)
    centers, contexts = generate_epoch(token_ids, settings, 2, team=ThreadTeam(5))
    is_padding = contexts[:, 0] == PAD_ID
    assert is_padding.any()
    assert not centers[is_padding].any()
    assert not contexts[is_padding].any()
    np.testing.assert_equal([centers[~is_padding], contexts[~is_padding]], generate_epoch(token_ids, settings, 2))


def test_subsampling_and_windows_follow_their_distributions():
    frequencies = np.array([0.9, 0.09, 0.01])
    token_ids = np.array([SOS_ID, *np.random.default_rng(0).choice([4, 5, 6], 100_000, p=frequencies), EOS_ID])
    counts = np.bincount(token_ids)
    settings = Settings.from_overrides(sample=0.01, window=5)
    centers, contexts = generate_epoch(token_ids, settings, step_count=4)
    expected = np.minimum(np.sqrt(0.01 / frequencies) + 0.01 / frequencies, 1)
    assert compute_keep_probabilities(counts, 0.01)[4:] == pytest.approx(expected, rel=0.03)
    assert np.bincount(centers[:, 0])[4:] / counts[4:] == pytest.approx(expected, rel=0.05)
    assert np.bincount(np.count_nonzero(contexts, axis=1))[2::2] / len(contexts) == pytest.approx([0.2] * 5, abs=0.015)
    assert not np.array_equal(centers[:50], generate_epoch(token_ids, settings, step_count=4, epoch=1)[0][:50])

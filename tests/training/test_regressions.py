"""Regression tests for problems that users of other word2vec tools report."""

import io
import sys

import numpy as np
import pytest
import tensorflow as tf
from samples import build_test_corpus, compute_topic_purity, make_topic_texts

import kw2v
from kw2v.kernels.cpu.backend import CpuBackend
from kw2v.kernels.generator.blocks import Blocks
from kw2v.settings import Settings

FAST_SETTINGS = {"dim": 12, "epochs": 4, "negatives": 5, "threads": 1}


def parse_word2vec_file(path):
    """Parse the word2vec text or binary format without kw2v's reader."""
    header, _, body = path.read_bytes().partition(b"\n")
    word_count, dim = map(int, header.split())
    vectors = {}
    for _ in range(word_count):
        word, _, body = body.lstrip(b"\n").partition(b" ")
        if path.suffix == ".bin":
            vectors[word.decode()] = np.frombuffer(body, "<f4", dim)
            body = body[4 * dim :]
        else:
            line, _, body = body.partition(b"\n")
            vectors[word.decode()] = np.array(line.split(), np.float32)
    assert body.strip() == b""
    return vectors


@pytest.fixture
def recorded_steps(monkeypatch):
    """The true centers, the context count and the trained couple count of each step of the CPU backend."""
    steps = []
    train_batch = CpuBackend.train_batch

    def record_step(backend, batch, learning_rate):
        totals = train_batch(backend, batch, learning_rate)
        words, left_counts, right_counts, _ = batch
        context_counts = left_counts + right_counts
        window = (words.shape[1] - context_counts.shape[1]) // 2
        steps.append((words[:, window:-window][context_counts > 0], context_counts.sum(), totals.couple_count))
        return totals

    monkeypatch.setattr(CpuBackend, "train_batch", record_step)
    return steps


def test_the_end_of_a_100_mb_line_is_trained(tmp_path):
    path = tmp_path / "line.txt"
    path.write_text(("padding" * 7 + " ") * 2_000_000 + " ".join(make_topic_texts(4000)), encoding="utf-8")
    assert path.stat().st_size > 100e6
    model = kw2v.Word2Vec(dim=16, epochs=3, negatives=5, sample=1e-3).fit(path)
    assert model.facts_["documents"] == 1
    assert compute_topic_purity(model.vectors_) > 0.8


def test_a_generator_and_standard_input_train_every_epoch(cli, monkeypatch):
    texts = make_topic_texts(300)
    expected = kw2v.Word2Vec(**FAST_SETTINGS).fit(texts).losses_
    assert kw2v.Word2Vec(**FAST_SETTINGS).fit(text for text in texts).losses_ == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO("\n".join(texts).encode()))))
    options = [f"--{name}={value}" for name, value in FAST_SETTINGS.items()]
    assert cli("train", "-", "--json", *options).parse_json()["losses"] == expected


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_each_position_is_a_center_once_per_epoch(threads, recorded_steps):
    model = kw2v.Word2Vec(dim=8, epochs=2, negatives=5, sample=0, threads=threads).fit(make_topic_texts(15_000))
    true_centers, context_counts, couple_counts = zip(*recorded_steps, strict=True)
    np.testing.assert_array_equal(np.bincount(np.concatenate(true_centers)), 2 * model.state_.counts)
    np.testing.assert_array_equal(couple_counts, 6 * np.array(context_counts))


def test_strings_and_token_lists_give_the_same_vectors():
    texts = make_topic_texts(100)
    from_strings = kw2v.Word2Vec(**FAST_SETTINGS).fit(texts).vectors_
    from_lists = kw2v.Word2Vec(**FAST_SETTINGS).fit([text.split() for text in texts]).vectors_
    assert "inflation" in from_strings.words
    assert from_strings.words == from_lists.words
    np.testing.assert_array_equal(from_strings.matrix, from_lists.matrix)


def test_a_two_word_corpus_trains_and_zero_negatives_are_refused():
    model = kw2v.Word2Vec(negatives=5).fit(["hello world"])
    assert sorted(model.vectors_.words) == ["hello", "world"]
    assert model.losses_[-1] < model.losses_[0]
    with pytest.raises(kw2v.Kw2vError, match=r"`negatives`.* from 1 "):
        kw2v.Word2Vec(negatives=0).fit(["hello world"])


def test_the_loss_is_per_epoch_and_does_not_saturate():
    untrained = kw2v.Word2Vec(**FAST_SETTINGS, learning_rate=1e-9).fit(make_topic_texts(200))
    assert untrained.losses_ == pytest.approx([np.log(2)] * 4, abs=1e-3)
    matrix = np.full((5, 1), 100, np.float32)
    backend = CpuBackend(matrix, matrix, Settings.from_overrides(window=1, negatives=5))
    loss, _ = backend.train_batch(Blocks(np.full((6250, 10), 4), *np.ones((2, 6250, 8)), np.full((6250, 5), 4)), 0.0)
    assert loss == pytest.approx(50_000 * 10 * 100**2, rel=1e-3)
    assert loss > 2**27


def test_continuing_adds_new_words_and_keeps_existing_ids(cli, model_directory, tmp_path):
    lines = "bitcoin bonds market rates bitcoin shares traders\nsnow café bread snow cheese butter\n"
    (tmp_path / "more.txt").write_text(lines * 300, "utf-8")
    summary = cli("train", "more.txt", "--continue-from", model_directory, "-o", "continued", "--json").parse_json()
    base = kw2v.load(model_directory)
    continued = kw2v.load("continued")
    assert continued.words == [*base.words, "bitcoin"]
    assert (summary["new_words"], summary["first_new_words"]) == (1, ["bitcoin"])
    assert continued.similarity("bitcoin", "market") > continued.similarity("bitcoin", "striker") + 0.2
    assert continued.similarity("goal", "striker") == pytest.approx(base.similarity("goal", "striker"), abs=0.1)
    assert continued.similarity("snow", "cheese") > base.similarity("snow", "cheese") + 0.2
    assert kw2v.Word2Vec.load(model_directory).partial_fit(tmp_path / "more.txt").vectors_.words == continued.words
    cli("train", "more.txt", "--continue-from", model_directory, "--dim", 9).assert_error("--dim 24")


def test_a_diverging_run_reports_the_cause_and_saves_nothing(cli, corpus_file, tmp_path):
    result = cli(
        "train", corpus_file, "--learning-rate", 50, "--negatives", 5, "-o", "model", "--checkpoint-seconds", 0
    )
    result.assert_error("diverged", "--learning-rate")
    assert not list(tmp_path.iterdir())


def test_the_step_size_is_independent_of_the_line_length(recorded_steps):
    step_sizes = []
    for texts in (["one two three"] * 20_000, ["one two three " * 1666] * 20):
        kw2v.Word2Vec(dim=8, epochs=1, negatives=5, sample=0).fit(texts)
        step_sizes.append([len(true_centers) for true_centers, *_ in recorded_steps])
        recorded_steps.clear()
    assert len(step_sizes[0]) == len(step_sizes[1])
    assert np.median(step_sizes[0]) == pytest.approx(np.median(step_sizes[1]), rel=0.05)


def test_each_word_has_the_same_vector_through_every_interface(fitted_model, model_directory, tmp_path):
    vectors = kw2v.load(model_directory)
    words = vectors.words
    kw2v.export(vectors, tmp_path / "vectors.txt")
    served = tf.saved_model.load(str(model_directory / "saved_model")).serve(words)
    layer = kw2v.embedding_layer(vectors)
    for matrix in (
        vectors[words],
        vectors.to_frame().loc[words],
        fitted_model.transform(words),
        layer(vectors.ids(words))[:, 0],
        kw2v.text_encoder(vectors)(tf.constant(words))[:, 0],
        served["embeddings"][:, 0],
        kw2v.load(model_directory / "saved_model")[words],
        list(parse_word2vec_file(tmp_path / "vectors.txt").values()),
    ):
        np.testing.assert_array_equal(matrix, fitted_model.vectors_.matrix)
    assert np.all(served["mask"])
    assert np.all(layer.compute_mask(vectors.ids(words)))


@pytest.mark.parametrize("filename", ["v.txt", "v.bin"])
def test_a_token_with_a_space_exports_to_a_valid_file(filename, tmp_path):
    assert build_test_corpus([["New York", "is", "big\n"]]).vocabulary.words == ["New_York", "big", "is"]
    path = tmp_path / filename
    kw2v.export(kw2v.WordVectors(["a b", "a_b", "", "c\n"], np.eye(4)), path)
    parsed = parse_word2vec_file(path)
    assert kw2v.load(path).words == list(parsed) == ["a_b_", "a_b", "_", "c_"]
    np.testing.assert_array_equal(list(parsed.values()), np.eye(4))


def test_a_truncated_utf8_sequence_loads_with_a_warning(tmp_path):
    row = np.ones(3, "<f4").tobytes()
    (tmp_path / "c.bin").write_bytes(b"2 3\nfine " + row + b"\ncaf\xc3 " + row + b"\n")
    with pytest.warns(UserWarning, match="word 2 .*'caf\ufffd'"):
        assert kw2v.load(tmp_path / "c.bin").words == ["fine", "caf\ufffd"]

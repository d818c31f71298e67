"""The public generator, dataset and model, trained with Keras's stock `fit`."""

import warnings
from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf
from samples import compute_topic_purity, make_topic_texts

import kw2v
from kw2v.training import tf_data


def read_epoch(dataset):
    """Return one iteration of `dataset` as a list of (center, context, label)."""
    batches = [np.hstack([*inputs, labels]).astype(int) for inputs, labels in dataset.as_numpy_iterator()]
    assert len(batches) == len(dataset)
    return list(map(tuple, np.concatenate(batches).tolist()))


@pytest.mark.parametrize("max_couples_per_chunk", [2**21, 500])
def test_the_textbook_preset_gives_the_couples_of_the_method_in_order(max_couples_per_chunk, monkeypatch):
    monkeypatch.setattr(tf_data, "_MAX_COUPLES_PER_CHUNK", max_couples_per_chunk)
    texts = make_topic_texts(30)
    couples = kw2v.make_couple_dataset([*texts, "too short"], preset="textbook", batch_size=100)
    assert [" ".join(couples.vocabulary[token_id] for token_id in ids[1:-1]) for ids in couples.sequences] == texts
    assert couples.left_out == {"documents shorter than 6": 1}
    noise = kw2v.noise_distribution(couples.vocabulary.counts)
    for epoch in range(2):
        negative_samples = iter(kw2v.draw_fake_centers(noise, sum(map(len, couples.sequences)), epoch=epoch))
        expected = [
            (center, ids[index], label)
            for ids in couples.sequences
            for position in range(len(ids))
            for center, label in ((ids[position], 1), (next(negative_samples), 0))
            for index in range(max(0, position - 3), min(len(ids), position + 4))
            if index != position
        ]
        assert read_epoch(couples.dataset) == expected
        assert len(expected) == 2 * kw2v.count_couples(couples.sequences)


def test_shuffling_only_reorders_the_couples():
    settings = {"window": 2, "negatives": 3, "sample": 0, "shrink_window": False}
    ordered, shuffled = (
        read_epoch(kw2v.make_couple_dataset(make_topic_texts(30), shuffle=shuffle, **settings).dataset)
        for shuffle in (False, True)
    )
    assert ordered != shuffled
    assert Counter(ordered) == Counter(shuffled)


def test_epochs_have_equal_length_and_distinct_reproducible_samples():
    datasets = [kw2v.make_couple_dataset(make_topic_texts(200), batch_size=256, negatives=1).dataset for _ in range(2)]
    epochs = [read_epoch(datasets[0]) for _ in range(4)]
    assert {len(epoch) for epoch in epochs} == {256 * len(datasets[0])}
    assert len(set(map(tuple, epochs))) == 4
    assert read_epoch(datasets[1]) == epochs[0]


def test_the_vocabulary_maps_tokens_and_ids_and_can_be_reused(model_directory):
    vocabulary = kw2v.make_couple_dataset(["Rain and wind", "rain and snow"]).vocabulary
    assert list(vocabulary) == ["<pad>", "<unk>", "<sos>", "<eos>", "and", "rain", "snow", "wind"]
    assert [vocabulary[token] for token in vocabulary] == list(range(len(vocabulary)))
    with pytest.raises(KeyError, match="hail"):
        vocabulary["hail"]
    validation = kw2v.make_couple_dataset(["wind hail RAIN"], vocabulary=vocabulary)
    assert validation.sequences[:] == [[2, 7, 5, 3]]
    assert list(validation.vocabulary) == list(vocabulary)
    assert validation.left_out == {"tokens outside the vocabulary": 1}
    expected_ids = kw2v.load(model_directory).ids(["rain storm"])[0].tolist()
    assert kw2v.make_couple_dataset(["rain storm"], vocabulary=model_directory).sequences[0][1:-1] == expected_ids
    with pytest.raises(kw2v.Kw2vError, match="two words of `vocabulary`"):
        kw2v.make_couple_dataset(["hail sleet"], vocabulary=vocabulary)


@pytest.mark.parametrize("keywords", [{"dim": 0}, {"windw": 2}, {"batch_size": 0}, {"negatives": 0}], ids=str)
def test_invalid_keywords_are_refused(keywords):
    with pytest.raises(kw2v.Kw2vError, match=next(iter(keywords))):
        kw2v.make_couple_dataset(["rain and wind"], **keywords)


def test_the_model_is_the_sigmoid_of_a_dot_product():
    model = kw2v.build_couple_model(9, dim=2, seed=0)
    center, context = model.get_weights()
    assert not np.array_equal(center, context)
    np.testing.assert_array_equal(kw2v.build_couple_model(9, dim=2, seed=0).get_weights(), [center, context])
    expected = 1 / (1 + np.exp(-np.sum(center[[4, 5]] * context[[6, 7]], axis=1, keepdims=True)))
    np.testing.assert_allclose(model([np.array([[4], [5]]), np.array([[6], [7]])]), expected, rtol=1e-6)


def test_stock_fit_learns_the_topics_with_validation_data_and_callbacks():
    texts = make_topic_texts(700)
    couples = kw2v.make_couple_dataset(texts[:600], window=3, negatives=1)
    validation = kw2v.make_couple_dataset(texts[600:], window=3, negatives=1, vocabulary=couples.vocabulary)
    model = kw2v.build_couple_model(len(couples.vocabulary), dim=16, seed=0)
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Your input ran out of data")
        history = model.fit(
            couples.dataset,
            validation_data=validation.dataset,
            epochs=6,
            callbacks=[keras.callbacks.TerminateOnNaN()],
            verbose=0,
        )
    assert int(model.optimizer.iterations) == 6 * len(couples.dataset)
    assert history.history["val_loss"][-1] < 0.95 * np.log(2)
    assert compute_topic_purity(kw2v.WordVectors.from_keras(model, couples.vocabulary)) > 0.9


def test_stock_fit_runs_under_a_distribution_strategy():
    couples = kw2v.make_couple_dataset(make_topic_texts(100), preset="textbook")
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        model = kw2v.build_couple_model(len(couples.vocabulary), dim=8, seed=0)
        model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy")
    losses = model.fit(couples.dataset, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]

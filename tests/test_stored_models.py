"""Models saved by earlier releases still load and give the results that those releases recorded."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from samples import REPOSITORY_ROOT

import kw2v

FIXTURES = REPOSITORY_ROOT / "tests/fixtures"


def read_expected_results(name):
    return json.loads((FIXTURES / f"format-{name}-expected.json").read_bytes())


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_part_of_a_word2vec_directory_loads(version, cli):
    directory = FIXTURES / f"format-{version}"
    expected = read_expected_results(version)
    texts = expected["texts"]
    paths = (directory, directory / "saved_model", directory / "model.keras")
    for vectors in (*map(kw2v.load, paths), kw2v.load(directory, table="context")):
        assert [vectors.tokenize(text) for text in texts] == expected["tokens"]
        np.testing.assert_allclose(vectors.text_vectors(texts), expected["vectors"], atol=1e-5)
    served_outputs = tf.saved_model.load(str(directory / "saved_model")).serve(texts)
    np.testing.assert_allclose(served_outputs["sentence"], expected["vectors"], atol=1e-5)
    keras_weights = keras.models.load_model(directory / "model.keras").get_weights()
    np.testing.assert_array_equal(keras_weights[0], np.load(directory / "center.npy"))
    assert kw2v.Word2Vec.load(directory).partial_fit(texts).vectors_.words[: len(vectors)] == vectors.words
    assert cli("report", directory, "-o", "report.html").exit_status == 0


@pytest.mark.parametrize("variant", ["pretrained", "cbow", "textbook", "items"])
def test_each_word2vec_variant_gives_unchanged_results(variant):
    directory = FIXTURES / f"format-2-{variant}"
    texts = read_expected_results("2-variants")["texts"]
    expected = read_expected_results("2-variants")[variant]
    for vectors in (kw2v.load(directory), kw2v.Word2Vec.load(directory).vectors_):
        assert [vectors.tokenize(text) for text in texts] == expected["tokens"]
        np.testing.assert_allclose(vectors.text_vectors(texts), expected["vectors"], atol=1e-5)
        assert [word for word, _ in vectors.most_similar(vectors.words[2], topn=3)] == expected["neighbours"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_classifiers_and_forecasters_give_unchanged_predictions(version):
    expected = read_expected_results(version)
    classifier = kw2v.SentimentClassifier.load(FIXTURES / f"format-{version}-sentiment")
    np.testing.assert_allclose(classifier.predict_proba(expected["texts"]), expected["sentiment"], atol=1e-5)
    forecaster = kw2v.DirectionForecaster.load(FIXTURES / f"format-{version}-forecast")
    days = FIXTURES / "format-1-days.csv"
    np.testing.assert_allclose(forecaster.predict_proba(days, news=days), expected["forecast"], atol=1e-5)


def test_a_multi_label_classifier_gives_unchanged_probabilities():
    expected = read_expected_results(3)
    classifier = kw2v.SentimentClassifier.load(FIXTURES / "format-3-multi-label")
    assert classifier.classes_.tolist() == expected["multi_label_classes"]
    np.testing.assert_allclose(classifier.predict_proba(expected["texts"]), expected["multi_label"], atol=1e-5)


def test_weighted_text_vectors_are_unchanged():
    expected = read_expected_results(3)
    text_vectors = kw2v.load(FIXTURES / "format-3").text_vectors(expected["texts"], weighted=True)
    np.testing.assert_allclose(text_vectors, expected["weighted_vectors"], atol=1e-5)

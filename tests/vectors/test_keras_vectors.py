"""Vectors from Keras models and `.keras` files, and context prediction, against the Keras model's own output."""

import os
import pickle
import shutil
import zipfile

import h5py
import keras
import numpy as np
import pytest
from samples import REPOSITORY_ROOT

import kw2v

SUBWORD_MODEL = REPOSITORY_ROOT / "tests/fixtures/format-2"


def predict_all_contexts(model, center_id):
    context_ids = np.arange(4, model.get_layer("context_table").input_dim)
    return np.asarray(model([np.array([[center_id]]), context_ids[None]]))[0]


def test_predict_contexts_equals_the_keras_model(fitted_model, model_directory):
    words = fitted_model.vectors_.words
    probabilities = predict_all_contexts(fitted_model.model_, 4 + words.index("rain")).tolist()
    expected = {word: probability for word, probability in zip(words, probabilities, strict=True) if word != "rain"}
    for vectors in (
        fitted_model.vectors_,
        pickle.loads(pickle.dumps(kw2v.load(model_directory))),
        kw2v.WordVectors.from_keras(fitted_model.model_, fitted_model.vectors_),
    ):
        predictions = dict(vectors.predict_contexts("Rain", topn=1000))
        assert predictions == pytest.approx(expected, abs=1e-5)
        assert list(predictions.values()) == sorted(predictions.values(), reverse=True)
    subset = fitted_model.vectors_.subset([words.index(word) for word in ("goal", "rain")])
    assert subset.predict_contexts("rain") == [("goal", pytest.approx(expected["goal"], abs=1e-5))]


def test_weighted_predictions_multiply_the_odds_by_the_counts(fitted_model):
    vectors = fitted_model.vectors_
    center, context = fitted_model.model_.get_weights()
    query = ["rain", "storm"]
    mean_center = np.mean([center[4 + vectors.words.index(word)] for word in query], axis=0)
    scores = {
        word: count * np.exp(float(row @ mean_center))
        for word, count, row in zip(vectors.words, vectors.counts, context[4:], strict=True)
        if word not in query
    }
    expected = {word: score / sum(scores.values()) for word, score in scores.items()}
    assert dict(vectors.predict_contexts(query, 1000, weighted=True)) == pytest.approx(expected, rel=1e-4)
    with pytest.raises(kw2v.Kw2vError, match="both tables"):
        kw2v.WordVectors(vectors.words, vectors.matrix).predict_contexts("rain")


@pytest.mark.parametrize("table", ["context", "center", "mean"])
def test_a_keras_model_and_its_file_give_the_stored_vectors(table, fitted_model, model_directory):
    expected = kw2v.load(model_directory, table)
    tokens = ["<pad>", "<unk>", "<sos>", "<eos>", *expected.words]
    for vectors in (
        kw2v.WordVectors.from_keras(fitted_model.model_, tokens, table),
        kw2v.load(model_directory / "model.keras", table),
    ):
        assert vectors.words == expected.words
        np.testing.assert_array_equal(vectors.matrix, expected.matrix)
    with pytest.raises(kw2v.Kw2vError, match=f"vocabulary of {len(tokens)} tokens"):
        kw2v.WordVectors.from_keras(fitted_model.model_, expected.words)


def test_a_single_embedding_layer_loads_with_a_text_vectorization_vocabulary():
    model = keras.Sequential([keras.Input((None,), dtype="int32"), keras.layers.Embedding(4, 3)])
    vectors = kw2v.WordVectors.from_keras(model, ["", "[UNK]", "tea", "milk"], remove_mean=False)
    np.testing.assert_array_equal(vectors[["tea", "milk"]], model.get_weights()[0][2:])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_legacy_subword_model", [False, True])
def test_a_retrained_file_gives_the_new_vectors(is_legacy_subword_model, model_directory, tmp_path):
    directory = shutil.copytree(SUBWORD_MODEL if is_legacy_subword_model else model_directory, tmp_path / "model")
    path = directory / "model.keras"
    os.utime(directory / "saved_model", (0, 0))
    model = keras.models.load_model(path, compile=False)
    model.save(path)
    previous_vectors = kw2v.load(directory)  # Unchanged weights cause no warning.
    np.testing.assert_array_equal(kw2v.load(path).matrix, previous_vectors.matrix)
    center, context = (np.random.default_rng(0).normal(size=matrix.shape) for matrix in model.get_weights())
    model.set_weights([center, context])
    model.save(path)
    expected = context[4:] - context[4:][previous_vectors.counts > 0].mean(axis=0)
    np.testing.assert_allclose(kw2v.load(path).matrix, expected, atol=1e-5)
    for load_vectors in (kw2v.load, lambda path: kw2v.Word2Vec.load(path).vectors_):
        with pytest.warns(UserWarning, match="model.keras has changed"):
            np.testing.assert_allclose(load_vectors(directory).matrix, expected, atol=1e-5)


def test_a_text_encoder_loads_from_any_keras_file_without_running_its_code(tmp_path, cli):
    vectors = kw2v.load(SUBWORD_MODEL)
    marker_path = str(tmp_path / "executed")
    encoder = kw2v.text_encoder(vectors, output="sentence")
    callback_layer = keras.layers.Lambda(
        lambda values, marker_path=marker_path: (open(marker_path, "w").close(), values)[1]
    )
    keras.Sequential([keras.Input((), dtype="string"), encoder, callback_layer]).save(tmp_path / "user.keras")
    os.remove(marker_path)
    texts = ["thundering rain", "Bank of England"]
    np.testing.assert_array_equal(kw2v.load(tmp_path / "user.keras").text_vectors(texts), vectors.text_vectors(texts))
    assert cli("similar", "user.keras", "rain").exit_status == 0
    assert not os.path.exists(marker_path)


def test_a_file_without_words_or_with_external_weights_is_rejected(model_directory, tmp_path, cli):
    shutil.copy(model_directory / "model.keras", tmp_path)
    cli("similar", "model.keras", "rain").assert_error("no words", "from_keras")
    directory = shutil.copytree(model_directory, tmp_path / "model")
    shape = np.load(directory / "center.npy").shape
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        for name in ("center_table", "context_table"):
            file.create_group(name).attrs["name"] = name
            file[name].create_dataset("0", shape, "f4", external=[(directory / "center.npy", 0, h5py.h5f.UNLIMITED)])
    with zipfile.ZipFile(directory / "model.keras", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.write(tmp_path / "weights.h5", "model.weights.h5")
    cli("similar", "model/model.keras", "rain").assert_error("center_table")
    with pytest.warns(UserWarning, match="Ignoring model.keras"):
        np.testing.assert_array_equal(kw2v.load(directory).matrix, kw2v.load(model_directory).matrix)


def test_from_keras_takes_the_vocabulary_of_a_saved_model(model_directory):
    vectors = kw2v.load(model_directory)
    model = keras.models.load_model(model_directory / "model.keras")
    copied = kw2v.WordVectors.from_keras(model, str(model_directory))
    assert copied.words == vectors.words
    np.testing.assert_allclose(copied.matrix, vectors.matrix, atol=1e-5)


def test_from_keras_keeps_the_ngrams_of_a_subword_model():
    couples = kw2v.make_couple_dataset(10 * ["rain rainy raining storm stormy"], subwords=True, min_count=1, sample=0)
    model = kw2v.build_couple_model(couples=couples)
    embeddings = model.get_layer("context_table").embeddings
    embeddings.assign(values := np.random.default_rng(0).standard_normal(embeddings.shape, np.float32))
    rows = [row for row, ngram in enumerate(couples.ngrams, len(couples.vocabulary)) if ngram in "<rains>"]
    vectors = kw2v.WordVectors.from_keras(model, couples.vocabulary, remove_mean=False)
    np.testing.assert_allclose(vectors["rains"], values[rows].mean(axis=0), atol=1e-6)

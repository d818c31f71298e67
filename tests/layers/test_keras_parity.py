"""kw2v's layers behave like `TextVectorization` and `Embedding` under cloning, saving and static shapes."""

import copy
import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from samples import TOPIC_WORDS

import kw2v
from kw2v.layers import encoder as encoder_module

TEXTS = ["bank rain", "goal goal xyzzy storm café bread match", ""]


@pytest.fixture(scope="module")
def vectors(fitted_model):
    return fitted_model.vectors_


@pytest.fixture(params=["Constant", "MatrixInitializer"])
def embedding_layer(request, vectors, monkeypatch):
    if request.param == "MatrixInitializer":
        monkeypatch.setattr(encoder_module, "_MAX_CONSTANT_SIZE", 0)
    layer = kw2v.embedding_layer(vectors)
    assert type(layer.embeddings_initializer).__name__ == request.param
    return layer


def build_stock_layers(vectors, length):
    """Return the stock equivalent of `text_encoder`. Its ids start at 2, where kw2v's start at 4."""
    matrix = np.pad(vectors.matrix, [(2, 0), (0, 0)])
    return [
        keras.layers.TextVectorization(vocabulary=vectors.words, output_sequence_length=length),
        keras.layers.Embedding(*matrix.shape, keras.initializers.Constant(matrix), mask_zero=True),
    ]


def build_string_model(*layers, shape=()):
    return keras.Sequential([keras.Input(shape, dtype="string"), *layers])


@pytest.mark.parametrize(("length", "shape"), [(None, ()), (4, (1,)), (20, ())])
def test_outputs_masks_and_static_shapes_equal_the_stock_layers(vectors, length, shape):
    actual = build_string_model(kw2v.text_encoder(vectors, length=length), shape=shape)
    expected = build_string_model(*build_stock_layers(vectors, length), shape=shape)
    texts = tf.reshape(TEXTS, (-1, *shape))
    assert actual.output_shape == expected.output_shape == (None, length, vectors.dim)
    np.testing.assert_array_equal(actual(texts), expected(texts))
    for model in (actual, expected):
        model.add(keras.layers.GlobalAveragePooling1D())  # Its mean depends on the mask.
    np.testing.assert_allclose(actual(texts[:2]), expected(texts[:2]), atol=1e-6)


def test_a_fixed_length_encoder_works_with_conv1d_and_flatten(vectors):
    layers = keras.layers.Conv1D(8, 5), keras.layers.Flatten(), keras.layers.Dense(1)
    model = build_string_model(kw2v.text_encoder(vectors, length=20), *layers)
    assert model.predict(tf.constant(["the bank"]), verbose=0).shape == (1, 1)


def test_a_config_of_release_0_2_truncates_without_padding(vectors):
    config = kw2v.text_encoder(vectors, length=4).get_config()
    for key in ("pad_to_length", "embeddings_initializer", "ngram_initializer"):
        del config[key]
    encoder = kw2v.TextEncoder.from_config(config)
    assert [encoder([text]).shape[1] for text in TEXTS] == [2, 4, 1]


def test_several_texts_per_row_are_refused(vectors, model_directory):
    texts = tf.constant([["bank", "rain"]] * 3)
    encoder = kw2v.text_encoder(vectors, output="sentence")
    with pytest.raises(ValueError, match="one text per row"):
        build_string_model(encoder, shape=(2,))
    with pytest.raises(ValueError, match="one text per row"):
        encoder(texts)
    served = tf.saved_model.load(str(model_directory / "saved_model"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="one text per row"):
        served.serve(texts)
    assert served.serve(texts[:, :1])["sentence"].shape == (3, vectors.dim)
    assert served.serve("bank rain")["sentence"].shape == (1, vectors.dim)


def test_a_sequential_model_needs_no_input_layer(vectors, model_directory):
    model = keras.Sequential([kw2v.text_encoder(model_directory, output="sentence"), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(tf.constant(TEXTS), np.ones(3), verbose=0)
    kernel, bias = model.layers[-1].get_weights()
    expected = vectors.text_vectors(TEXTS) @ kernel + bias
    np.testing.assert_allclose(model.predict(tf.constant(TEXTS), verbose=0), expected, atol=1e-5)
    np.testing.assert_allclose(model.layers[0](np.array(TEXTS)), vectors.text_vectors(TEXTS), atol=1e-6)


def assert_copies_give_equal_outputs(model, inputs):
    model = keras.Model(model.inputs[0], model.outputs[0])
    loaded = copy.deepcopy(model)  # Saves and loads a .keras archive.
    copies = loaded, keras.models.clone_model(model), keras.models.clone_model(loaded)
    assert np.any(model(inputs))
    for model_copy in (*copies, type(model).from_config(model.get_config())):
        np.testing.assert_array_equal(model_copy(inputs), model(inputs))


def test_a_cloned_embedding_layer_keeps_its_vectors(vectors, embedding_layer):
    assert type(embedding_layer) is keras.layers.Embedding
    ids = vectors.ids(TEXTS)
    np.testing.assert_array_equal(embedding_layer(ids), np.pad(vectors.matrix, [(4, 0), (0, 0)])[ids])
    assert_copies_give_equal_outputs(keras.Sequential([keras.Input((None,), dtype="int32"), embedding_layer]), ids)


def test_a_cloned_encoder_keeps_its_word_and_ngram_vectors():
    vectors = kw2v.train(["banks banker banked"] * 3, subwords=True, dim=4, epochs=1, threads=1).vectors
    model = build_string_model(kw2v.text_encoder(vectors, length=3))
    np.testing.assert_allclose(model(tf.constant(["banking"]))[0, 0], vectors["banking"], atol=1e-6)
    assert_copies_give_equal_outputs(model, tf.constant(["banks banking"]))


def test_a_saved_embedding_layer_refers_only_to_keras(vectors, tmp_path):
    keras.Sequential([keras.Input((None,), dtype="int32"), kw2v.embedding_layer(vectors)]).save(tmp_path / "m.keras")
    with zipfile.ZipFile(tmp_path / "m.keras") as archive:
        assert "kw2v" not in json.dumps(json.loads(archive.read("config.json")))


def test_the_scikit_learn_wrapper_learns_from_frozen_vectors(vectors):
    layers = kw2v.embedding_layer(vectors), keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(2, "softmax")
    model = keras.Sequential([keras.Input((1,), dtype="int32"), *layers])
    model.compile(keras.optimizers.Adam(0.2), "categorical_crossentropy")
    ids = vectors.ids(TOPIC_WORDS[0] + TOPIC_WORDS[1])
    labels = np.repeat([0, 1], len(ids) // 2)
    wrapper = keras.wrappers.SKLearnClassifier(model, fit_kwargs={"epochs": 10, "verbose": 0})
    assert wrapper.fit(ids, labels).score(ids, labels) == 1


def test_the_encoder_follows_a_mixed_precision_policy(vectors):
    config = kw2v.text_encoder(vectors).get_config() | {"dtype": "mixed_float16"}
    model = build_string_model(kw2v.TextEncoder.from_config(config))
    assert model.outputs[0].dtype == model(tf.constant(TEXTS)).dtype.name == "float16"

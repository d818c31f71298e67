"""The SavedModel and the Keras layers."""

import dataclasses
import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import BLOCK_KW2V_IMPORT, REPOSITORY_ROOT, make_topic_texts, run_python

import kw2v
from kw2v.arrays import to_string_array
from kw2v.layers.tf_tokenizer import TfTokenizer
from kw2v.text.tokenizer_config import LanguageTraits, build_tokenizer_config
from kw2v.text.vocabulary import Vocabulary

TEXT_FRAGMENTS = [
    *"aBΣςİıéñ好がー한ｱﬁ½™’´-+.,'&%$_<>/;\\\0\u0301\u0323\u00ad\u00a0\u2028😀 \t\n",
    "b'",
    "&amp;",
    "<br />",
    "www.",
    " of ",
    "3.5",
    "C++",
    "a-1",
    ":)",
    "I",
    "123456789",
    "a@b.cd",
    "411 111 ",
    "2012 ",
    "\x92",
    "â€™",
]
TEXTS = st.lists(st.one_of(st.sampled_from(TEXT_FRAGMENTS), st.characters(exclude_categories=["Cs"])), max_size=14).map(
    "".join
)
EDGE_CASE_TEXTS = [
    "ΟΔΟΣ İstanbul CAFÉ Bank",
    "cafe\u0301 wall Street's",
    "The Bank of England, on Wall Street",
    "banking thunderous qq",
    "",
    "?!",
]
TOKENIZER_CONFIGS = {
    "words": build_tokenizer_config("words", LanguageTraits()),
    "cased": dataclasses.replace(build_tokenizer_config("cased", LanguageTraits()), stop_words=("of", "ñ")),
    "spaces": build_tokenizer_config("spaces", LanguageTraits()),
    "segmented Turkish": build_tokenizer_config("words", LanguageTraits(is_segmented=True, is_turkish=True)),
}


@pytest.fixture(scope="module", params=TOKENIZER_CONFIGS)
def vocabulary_and_tf_function(request):
    phrases = [("a", "B"), ("好", "好"), ("é", "of", "a")]
    vocabulary = Vocabulary(["a", "B", "é", "C++", "a_b", "好_好"], TOKENIZER_CONFIGS[request.param], phrases)
    tokenizer = TfTokenizer(vocabulary)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def tokenize_and_lookup(texts):
        token_tensors = tokenizer.tokenize(texts)
        encoded = tokenizer.embed(token_tensors, tf.zeros((vocabulary.size, 1)))
        return token_tensors.tokens, token_tensors.row_ids, encoded["ids"][encoded["mask"]]

    return vocabulary, tokenize_and_lookup


@settings(max_examples=75)
@given(st.lists(TEXTS, min_size=10, max_size=16))
def test_the_tensorflow_batch_and_string_tokenizers_agree(vocabulary_and_tf_function, texts):
    vocabulary, tf_function = vocabulary_and_tf_function
    tokens, row_ids, ids = (tensor.numpy() for tensor in tf_function(tf.constant(texts)))
    tf_tokens = [[token.decode() for token in tokens[row_ids == row]] for row in range(len(texts))]
    assert (
        tf_tokens
        == vocabulary.tokenize_batch(to_string_array(texts)).to_lists()
        == list(map(vocabulary.tokenize, texts))
    )
    assert ids.tolist() == vocabulary.get_id_list([token.decode() for token in tokens])


@pytest.mark.parametrize("variant", [{"subwords": True, "phrases": True}, {"cbow": True, "phrases": True}], ids=str)
def test_each_variant_round_trips_and_serves_the_same_vectors(variant, tmp_path):
    texts = [*make_topic_texts(400), *["banks banker banked thunders thundery thundered"] * 5]
    model = kw2v.Word2Vec(dim=8, epochs=2, negatives=5, **variant).fit(texts)
    model.save(tmp_path / "model")
    served = tf.saved_model.load(str(tmp_path / "model/saved_model")).serve(EDGE_CASE_TEXTS)
    for vectors in (model.vectors_, kw2v.load(tmp_path / "model"), kw2v.load(tmp_path / "model/saved_model")):
        assert vectors.tokenize(EDGE_CASE_TEXTS[2]) == ["the", "bank_of_england", "on", "wall_street"]
        np.testing.assert_array_equal(served["ids"], vectors.ids(EDGE_CASE_TEXTS))
        np.testing.assert_allclose(served["sentence"], vectors.text_vectors(EDGE_CASE_TEXTS), atol=1e-6)
        np.testing.assert_array_equal(served["embeddings"][2, 3], vectors["Wall Street"])
        if "subwords" in variant:
            np.testing.assert_allclose(served["embeddings"][3, 1], vectors["thunderous"], atol=1e-6)
            assert vectors.most_similar("thunderous")[0][0].startswith("thunder")
    np.testing.assert_allclose(kw2v.Word2Vec.load(tmp_path / "model").state_.context, model.state_.context, atol=1e-6)
    assert all(
        type(layer).__module__.startswith("keras")
        for layer in keras.models.load_model(tmp_path / "model/model.keras").layers
    )


def test_the_saved_model_needs_neither_kw2v_nor_a_utf8_locale(fitted_model, model_directory, tmp_path):
    moved = shutil.copytree(model_directory / "saved_model", tmp_path / "moved")
    script = f"""{BLOCK_KW2V_IMPORT}
import json, runpy, numpy as np, tensorflow as tf
sys.argv[1:] = [{str(moved)!r}]
example = runpy.run_path({str(REPOSITORY_ROOT / "examples/saved_model_lstm.py")!r})
alone, padded = (example["model"](tf.constant(texts))[0] for texts in (["bank rain"], ["bank rain", "goal " * 30, ""]))
losses = example["history"].history["loss"]
served = tf.saved_model.load(sys.argv[1]).serve({EDGE_CASE_TEXTS!a})
print(json.dumps([float(abs(alone - padded)[0]), losses[-1] < losses[0], served["ids"].numpy().tolist()]))
"""
    environment = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    difference, has_learned, ids = json.loads(run_python("-c", script, environment=environment).splitlines()[-1])
    assert difference < 1e-6
    assert has_learned
    assert ids == fitted_model.vectors_.ids(EDGE_CASE_TEXTS).tolist()


def test_saved_model_returns_zeros_for_oov_words_and_empty_texts(model_directory):
    serve = tf.saved_model.load(str(model_directory / "saved_model")).serve
    served = {name: value.numpy() for name, value in serve(["xyzzy", "", b"\xff\xfe"]).items()}
    assert (served["ids"].tolist(), served["mask"].tolist()) == ([[1], [0], [0]], [[True], [False], [False]])
    assert not served["embeddings"].any()
    assert not served["sentence"].any()
    assert serve([""])["embeddings"].shape == (1, 1, 24)


@pytest.mark.parametrize("trainable", [False, True])
def test_a_model_with_the_encoder_trains_saves_and_exports(trainable, fitted_model, tmp_path):
    encoder = kw2v.text_encoder(fitted_model.vectors_, trainable=trainable)
    model = keras.Sequential(
        [keras.Input((), dtype="string"), encoder, keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)]
    )
    model.compile("sgd", "mse")
    texts = tf.constant(["bank rain", "goal goal goal café storm"])
    model.fit(texts, np.array([1.0, -1.0]), verbose=0)
    assert np.array_equal(encoder.get_weights()[0], np.pad(fitted_model.vectors_.matrix, [(4, 0), (0, 0)])) != trainable
    model.save(tmp_path / "classifier.keras")
    model.export(str(tmp_path / "exported"), verbose=False)
    expected = model(texts[:1])
    np.testing.assert_allclose(
        keras.models.load_model(tmp_path / "classifier.keras").predict(texts, verbose=0)[:1], expected, atol=1e-6
    )
    exported = tf.saved_model.load(str(tmp_path / "exported"))
    np.testing.assert_allclose(exported.serve(texts)[:1], expected, atol=1e-6)


def test_pretrained_vectors_export_to_a_saved_model(cli, tmp_path):
    (tmp_path / "glove.txt").write_text("France 1 0\nC++ 0 1\n, 1 1\n")
    assert cli("export", "glove.txt", "served", "--json").parse_json()["format"] == "savedmodel"
    assert tf.saved_model.load("served").serve(["FRANCE , C++ x"])["embeddings"][0].numpy().tolist() == [
        [1, 0],
        [1, 1],
        [0, 1],
        [0, 0],
    ]

"""`SentimentClassifier`: training, NumPy inference against Keras, and persistence."""

import functools
import json
import os
import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import BLOCK_KW2V_IMPORT, make_prices, make_reviews, make_topic_texts, run_python
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils import estimator_checks

import kw2v

FIXTURE_DIRECTORY = Path(__file__).parent.parent / "fixtures"
REORDERED_TEXTS = ["Never quit. Do your best.", "Never do your best. Quit."]
TEXTS, LABELS = make_reviews(1000)  # The minimum text count at which the default architecture trains a network.
FRAGMENTS = [
    *"superb AWFUL film plots superbly café cafe\u0301 ΟΔΟΣ İ 好吃 ﬁ 3.5% https://a.b/c <br> &amp; :) b'x'".split(),
    " ",
    "\t",
]
ARBITRARY_TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=6), max_size=12).map(" ".join)


@pytest.fixture(scope="module")
def classifier():
    return clone(kw2v.SentimentClassifier(epochs=2, max_tokens=9)).fit(TEXTS, LABELS)


@pytest.fixture(scope="module")
def classifier_directory(classifier, tmp_path_factory):
    directory = tmp_path_factory.mktemp("classifier")
    classifier.save(directory / "original")
    return shutil.move(directory / "original", directory / "moved")


@functools.cache
def trace_keras_model(classifier):
    model = classifier.model_
    return tf.function(lambda texts: model(texts), input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)


def test_default_classifier_learns_with_all_three_members(classifier):
    assert classifier.score(*make_reviews(100, seed=1)) > 0.95
    assert {name for name, weight in classifier.predictor_.metadata.member_weights.items() if weight} == {
        "network",
        "ngrams",
        "embeddings",
    }
    assert len(classifier.history_["val_loss"]) == 2


@settings(max_examples=150)
@given(texts=st.lists(ARBITRARY_TEXTS, min_size=1, max_size=4))
def test_numpy_and_keras_give_the_same_probabilities(classifier, texts):
    expected = trace_keras_model(classifier)(tf.constant(texts))
    np.testing.assert_allclose(classifier.predict_proba(texts), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["format-1-sentiment", "format-2-classifiers/lstm"])
def test_numpy_and_keras_agree_on_a_converted_model(name):
    stored = kw2v.SentimentClassifier.load(FIXTURE_DIRECTORY / name)
    texts = [*TEXTS[:3], "", " ".join(FRAGMENTS), "x"]
    np.testing.assert_allclose(stored.predict_proba(texts), stored.model_(tf.constant(texts)), atol=1e-5)


def test_probabilities_do_not_depend_on_the_batch(classifier):
    texts = [*TEXTS[:40], "", "xyzzy", " ".join(FRAGMENTS), TEXTS[1] * 50]
    expected = np.concatenate([classifier.predict_proba([text]) for text in texts])
    np.testing.assert_allclose(classifier.predict_proba(texts * 200), np.tile(expected, (200, 1)), atol=1e-5)
    assert classifier.predict_proba([]).shape == (0, 3)


def test_lstm_depends_on_word_order_and_bag_of_words_does_not():
    lstm, bag_of_words = (
        kw2v.SentimentClassifier(architecture=name, vectors="random", epochs=12).fit(REORDERED_TEXTS * 60, [1, 0] * 60)
        for name in ("lstm", "bow")
    )
    assert (lstm.predict_proba(REORDERED_TEXTS)[[0, 1], [1, 0]] > 0.9).all()
    np.testing.assert_allclose(*bag_of_words.predict_proba(REORDERED_TEXTS), atol=1e-6)


def test_same_seed_gives_the_same_classifier():
    texts = [text * 8 for text in TEXTS]  # Long enough for TensorFlow to split a batch's tokens among threads.
    first, second = (kw2v.SentimentClassifier(epochs=1).fit(texts, LABELS).predict_proba(TEXTS) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_callbacks_set_the_learning_rate():
    kernels = []
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate * (epoch < 2)),
        keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: kernels.append(callbacks[0].model.get_weights())),
    ]
    classifier = kw2v.SentimentClassifier(epochs=3, vectors="random").fit(TEXTS, LABELS, callbacks=callbacks)
    steps_per_epoch = int(callbacks[0].model.optimizer.iterations) // 3
    schedule = keras.optimizers.schedules.CosineDecay(3e-3, 3 * steps_per_epoch)
    expected_rates = [float(schedule(steps_per_epoch - 1)), float(schedule(2 * steps_per_epoch - 1)), 0]
    assert classifier.history_["learning_rate_adam"] == pytest.approx(expected_rates, rel=1e-4)
    assert not all(map(np.array_equal, kernels[0], kernels[1], strict=True))
    assert all(map(np.array_equal, kernels[1], kernels[2], strict=True))


# The other checks fit on numeric matrices.
@pytest.mark.parametrize(
    "name",
    """estimator_cloneable estimator_repr estimator_tags_renamed valid_tag_types mixin_order set_params
    no_attributes_set_in_init do_not_raise_errors_in_init_or_set_params parameters_default_constructible
    get_params_invariance estimators_unfitted""".split(),
)
def test_scikit_learn_estimator_check(name):
    getattr(estimator_checks, f"check_{name}")("SentimentClassifier", kw2v.SentimentClassifier())


def test_scikit_learn_calibrates_the_classifier():
    calibrated = CalibratedClassifierCV(kw2v.SentimentClassifier(vectors="random"), cv=2).fit(TEXTS[:90], LABELS[:90])
    assert calibrated.score(TEXTS[100:200], LABELS[100:200]) > 0.9


def test_clone_is_independent_of_the_original():
    original = kw2v.SentimentClassifier(vectors=kw2v.Word2Vec(dim=8), class_weight={"bad": 2})
    cloned = clone(original).set_params(vectors__dim=5)
    cloned.class_weight["bad"] = 3
    assert (original.vectors.dim, original.class_weight) == (8, {"bad": 2})


def test_frozen_vectors_are_unchanged_and_missing_words_are_learned():
    vectors = kw2v.WordVectors(["film", "plot", "unused"], np.random.default_rng(0).normal(size=(3, 16)))
    model = kw2v.SentimentClassifier(architecture="rnn", vectors=vectors, fine_tune=False, epochs=25)
    predictor = model.fit(TEXTS[:300], LABELS[:300]).predictor_
    assert set(predictor.vectors.words) == {*" ".join(TEXTS).split(), "unused"}
    learned_indices = predictor.weights["learned/indices"][4:]
    assert {word for word, index in zip(predictor.vectors.words, learned_indices, strict=True) if not index} == set(
        vectors
    )
    assert model.score(*make_reviews(100, seed=1)) > 0.8


def test_moved_classifier_gives_the_same_probabilities_in_every_format(classifier, classifier_directory):
    texts = [*TEXTS[:3], ""]
    script = f"""{BLOCK_KW2V_IMPORT}
import json, tensorflow as tf
served = tf.saved_model.load({str(classifier_directory / "saved_model")!r}).serve({texts!r})
print(json.dumps([served["probabilities"].numpy().tolist(), served["label"].numpy()[0].decode()]))
"""
    served_probabilities, served_label = json.loads(run_python("-c", script))
    assert served_label == LABELS[0]
    for probabilities in (
        served_probabilities,
        kw2v.SentimentClassifier.load(classifier_directory).predict_proba(texts),
        keras.models.load_model(classifier_directory / "model.keras")(tf.constant(texts)),
        pickle.loads(pickle.dumps(classifier)).predict_proba(texts),
    ):
        np.testing.assert_allclose(probabilities, classifier.predict_proba(texts), atol=1e-5)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="The platform has no fork.")
def test_prediction_imports_no_tensorflow_and_works_in_a_forked_worker(classifier_directory):
    script = f"""
import json, multiprocessing, sys
sys.modules["tensorflow"] = sys.modules["keras"] = None
import kw2v
from kw2v.cli.main import main
for directory in {[str(classifier_directory), str(FIXTURE_DIRECTORY / "format-2-sentiment")]!r}:
    assert main(["sentiment", "predict", directory, "a superb film"]) == 0
assert not {{"sklearn", "pandas"}} & set(sys.modules)
classifier = kw2v.SentimentClassifier.load({str(classifier_directory)!r})
def predict(text):
    return str(classifier.predict([text] * 30_000)[-1])
predict("before the fork")
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(json.dumps(pool.map_async(predict, ["a superb film", "an awful film"]).get(200)))
"""
    assert json.loads(run_python("-c", script).splitlines()[-1]) == ["good", "bad"]


def test_concurrent_predictions_are_correct_and_leave_random_unchanged(classifier):
    state = random.getstate()
    with ThreadPoolExecutor(4) as executor:
        predictions = list(executor.map(classifier.predict, [[text] for text in TEXTS[:80]]))
    assert np.concatenate(predictions).tolist() == LABELS[:80]
    assert random.getstate() == state


def test_corrupt_weights_are_refused(classifier_directory, tmp_path):
    directory = shutil.copytree(classifier_directory, tmp_path / "copy")
    with (directory / "weights.npz").open("r+b") as file:
        file.seek(1000)
        file.write(bytes(1000))
    with pytest.raises(kw2v.Kw2vError, match=r"weights\.npz"):
        kw2v.SentimentClassifier.load(directory)


def test_dataframe_with_several_columns_is_refused():
    with pytest.raises(kw2v.Kw2vError, match="one column of texts"):
        kw2v.SentimentClassifier().fit(pd.DataFrame({"text": TEXTS, "label": LABELS}), LABELS)


def test_saving_logs_nothing_and_stores_no_word_of_a_single_text(caplog, tmp_path):
    texts = [*TEXTS[:100], "my name is zebediah zebediah and the film was awful"]
    model = kw2v.SentimentClassifier().fit(texts, [*LABELS[:100], "bad"], unlabelled_texts=["ask for obadiah"])
    with caplog.at_level("INFO", "absl"):
        model.save(tmp_path / "model")
    assert not [message for message in caplog.messages if "Assets" in message or "retracing" in message]
    contents = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"superb" in contents
    assert b"zebediah" not in contents
    assert b"obadiah" not in contents


def test_class_and_sample_weights_increase_rare_class_recall():
    generator = np.random.default_rng(0)
    labels = generator.random(999) < 0.04
    signal_words = np.where(generator.random(999) < np.where(labels, 0.9, 0.08), "grim", "calm")
    texts = [f"{text.rsplit(' ', 6)[0]} {signal_word}" for text, signal_word in zip(TEXTS, signal_words, strict=False)]
    default_recall, unweighted_recall, weighted_recall = (
        kw2v.SentimentClassifier(vectors="random", class_weight=class_weight)
        .fit(texts, labels, sample_weights)
        .predict(texts)[labels]
        .mean()
        for class_weight, sample_weights in (("auto", None), (None, None), (None, 1 + 20 * labels))
    )
    assert min(default_recall, weighted_recall) > max(0.5, unweighted_recall + 0.2)


def test_explanations_name_the_sentiment_word_even_in_a_long_text(classifier):
    long_text = " ".join(f"filler{index}" for index in range(90)) + " and so dull"
    explanations = classifier.explain(["The film was AWFUL, with its plot", long_text])
    assert [words[0] for words in explanations] == ["awful", "dull"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_prediction_table_keeps_the_input(suffix, classifier, tmp_path):
    texts = ['"a superb film', None, 'the plot,\n"awful" ', " dull cast", "=1+1 great"]
    table = pd.DataFrame(
        {"id": [3, 1, 4, 1, 5], "review": texts, "price": [1.5, None, -2, 0, 7], "note": ["x", None, "y", "z", "w"]}
    )
    table.to_parquet(tmp_path / "in.parquet")
    assert kw2v.predict_sentiment(classifier, tmp_path / "in.parquet", tmp_path / f"out.{suffix}", explain=True) == 5
    read_excel = functools.partial(pd.read_excel, engine="calamine")
    output = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": read_excel}[suffix](tmp_path / f"out.{suffix}")
    table.loc[4, "review"] = "'" * (suffix == "csv") + texts[4]
    pd.testing.assert_frame_equal(output[table.columns], table)
    assert output["predicted"].fillna("").tolist() == ["good", "", "bad", "bad", "good"]
    assert output["probability_good"].isna().tolist() == [False, True, False, False, False]
    assert output["reasons"][0].startswith("superb")


def test_each_row_of_a_parquet_dataset_gets_its_own_prediction(classifier, tmp_path):
    (tmp_path / "parts.parquet").mkdir()
    table = pd.DataFrame({"id": range(60), "text": TEXTS[:60]})
    for part in range(3):
        table[20 * part : 20 * (part + 1)].to_parquet(tmp_path / "parts.parquet" / f"{part}.parquet", index=False)
    result = kw2v.predict_sentiment(classifier, tmp_path / "parts.parquet")
    assert result["id"].tolist() == list(range(60))
    assert result["predicted"].tolist() == LABELS[:60]


@pytest.mark.parametrize("index_name", [None, "ticket"])
def test_predictions_keep_a_pandas_index(index_name, classifier):
    frame = pd.DataFrame({"text": TEXTS[:4]}, index=pd.Index([7, 3, 3, 9], name=index_name))
    for texts in (frame, frame["text"]):
        result = kw2v.predict_sentiment(classifier, texts)
        pd.testing.assert_frame_equal(result[["text", "predicted"]], frame.assign(predicted=LABELS[:4]))
        assert result.columns[0] == "text"


def test_text_without_an_in_vocabulary_word_gets_no_label(classifier):
    result = kw2v.predict_sentiment(classifier, ["zzqx vvbn", "", "?!", "zzqx superb"], explain=True)
    assert result["predicted"].isna().tolist() == [True, True, True, False]
    assert result["probability_good"].isna().tolist() == [True, True, True, False]
    assert result["reasons"][0] == ""


def test_a_string_equal_to_a_filename_is_not_read_as_a_file(cli, classifier, classifier_directory):
    for name in ("great", "great.txt"):
        Path(name).write_text("an awful film\na dull plot\n")
    assert kw2v.predict_sentiment(classifier, ["great.txt"])["text"].tolist() == ["great.txt"]
    assert kw2v.predict_sentiment(classifier, [Path("great.txt")])["predicted"].tolist() == ["bad", "bad"]
    records = cli("sentiment", "predict", classifier_directory, "great", "great.txt", "--json").parse_json()
    assert [record["label"] for record in records] == ["good", "bad", "bad"]


def test_texts_of_another_domain_give_a_warning(classifier):
    with pytest.warns(UserWarning, match="unlike the training texts"):
        kw2v.predict_sentiment(classifier, make_topic_texts(50))


def test_forecaster_saves_the_classifier_of_its_headlines(classifier, tmp_path):
    prices = make_prices(400)
    headlines = np.where((prices["Close"].diff() > 0).shift(-1, fill_value=False), "a superb plot", "an awful plot")
    news = pd.DataFrame({"Date": prices["Date"].dt.strftime("%Y-%m-%d 09:00"), "News": headlines})
    options = {"market_close": "16:00 America/New_York", "folds": 1, "epochs": 25}
    summary = kw2v.train_forecast(prices, tmp_path / "out", news=news, sentiment=classifier, **options).summary
    assert summary["accuracy"] > 0.9
    assert summary["features"][-1] == "mood"
    reloaded = kw2v.forecast_next(tmp_path / "out", prices, news=news)
    assert reloaded["next_day_probability"] == pytest.approx(summary["next_day_probability"], abs=1e-5)

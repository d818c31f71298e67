"""The `Word2Vec` estimator."""

import inspect
import io
import pickle

import joblib
import keras
import numpy as np
import pandas as pd
import pytest
from samples import BLOCK_KW2V_IMPORT, TOPIC_WORDS, compute_topic_purity, make_topic_texts, run_python
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import kw2v
from kw2v.settings import FIELDS

FAST_SETTINGS = {"dim": 12, "epochs": 3, "negatives": 5, "threads": 1}


def test_words_of_one_topic_become_neighbours(fitted_model):
    assert compute_topic_purity(fitted_model.vectors_) > 0.9
    assert fitted_model.losses_[-1] < fitted_model.losses_[0]


@pytest.mark.parametrize("variant", [{}, {"cbow": True}, {"subwords": True}], ids=str)
def test_defaults_learn_on_all_cores(variant):
    assert compute_topic_purity(kw2v.train(make_topic_texts(3000), negatives=5, threads=-1, **variant).vectors) > 0.9


def test_one_seed_on_one_thread_gives_identical_vectors():
    first, repeated, other_seed = (
        kw2v.train(make_topic_texts(200), **FAST_SETTINGS, seed=seed).vectors.matrix for seed in (5, 5, 6)
    )
    np.testing.assert_array_equal(first, repeated)
    assert not np.allclose(first, other_seed)


@pytest.mark.parametrize("verbose", [False, True])
def test_verbose_controls_the_progress_bar(verbose, capsys):
    kw2v.Word2Vec(**FAST_SETTINGS, verbose=verbose).fit(make_topic_texts(200))
    assert ("Epoch 3/3 100%" in capsys.readouterr().err) == verbose


def test_every_input_type_gives_the_same_vectors(corpus_file):
    texts = make_topic_texts()
    frame = pd.DataFrame({"id": range(len(texts)), "headline": texts})
    expected = kw2v.Word2Vec(**FAST_SETTINGS).fit(texts).vectors_.matrix
    for corpus in (
        pd.Series(texts),
        np.array(texts),
        frame,
        frame[["headline"]],
        corpus_file,
        str(corpus_file),
        [corpus_file],
    ):
        np.testing.assert_array_equal(kw2v.Word2Vec(**FAST_SETTINGS).fit(corpus).vectors_.matrix, expected)


def test_every_setting_is_a_declared_parameter_and_others_are_refused():
    parameters = inspect.signature(kw2v.Word2Vec).parameters
    assert {name: parameters[name].annotation for name in FIELDS} == {
        name: field.type | None for name, field in FIELDS.items()
    }
    assert (
        "callbacks" in inspect.signature(kw2v.train).parameters & inspect.signature(kw2v.Word2Vec.fit).parameters.keys()
    )
    with pytest.raises(TypeError, match="`negative`.*`negatives`"):
        kw2v.Word2Vec(negative=8)
    with pytest.raises(TypeError, match="`colum`.*`column`"):
        kw2v.Word2Vec().fit(["a b"], colum="text")


def test_callbacks_read_and_write_the_current_weights():
    context_matrices = []

    class RecordWeights(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            context_matrices.append(self.model.get_weights()[1].copy())

        def on_epoch_end(self, epoch, logs=None):
            assert 0 < logs["loss"] < 1
            self.model.stop_training = epoch == 1

    model = kw2v.Word2Vec(**FAST_SETTINGS).fit(make_topic_texts(200), callbacks=[RecordWeights()])
    assert len(model.losses_) == 2
    assert not np.array_equal(context_matrices[0], context_matrices[1])
    np.testing.assert_array_equal(context_matrices[-1], model.state_.context)

    restore_first_epoch = keras.callbacks.EarlyStopping("loss", mode="max", patience=5, restore_best_weights=True)
    restored = kw2v.Word2Vec(**FAST_SETTINGS).fit(make_topic_texts(200), callbacks=[restore_first_epoch])
    np.testing.assert_array_equal(restored.state_.context, context_matrices[len(context_matrices) // 2 - 1])


@pytest.mark.parametrize("variant", [{}, {"subwords": True}], ids=str)
def test_a_callback_reads_the_vectors_of_each_epoch(variant):
    model = kw2v.Word2Vec(**FAST_SETTINGS, **variant)
    epoch_vectors = []
    callback = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: epoch_vectors.append(model.wv))
    for train, texts in ((model.fit, make_topic_texts(200)), (model.partial_fit, ["bitcoin bank rain"] * 50)):
        epoch_vectors.clear()
        train(texts, callbacks=[callback])
        assert len({vectors.similarity("bank", "rain") for vectors in epoch_vectors}) == 3
        assert epoch_vectors[0].words == model.wv.words
        np.testing.assert_array_equal(epoch_vectors[-1].matrix, model.wv.matrix)


def test_a_scheduler_sets_the_learning_rate_of_the_fused_step(tmp_path):
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.05 * (epoch != 1)),
        keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras"),
    ]
    kw2v.Word2Vec(**FAST_SETTINGS).fit(make_topic_texts(200), callbacks=callbacks)
    first, second, third = (
        keras.models.load_model(tmp_path / f"{epoch}.keras").get_weights()[0] for epoch in (1, 2, 3)
    )
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(second, third)


def test_model_keras_loads_without_kw2v_and_trains_further(model_directory):
    script = f"""{BLOCK_KW2V_IMPORT}
import keras, numpy as np, pathlib
directory = pathlib.Path({str(model_directory)!r})
ids = {{word: index for index, word in enumerate((directory / "vocabulary.txt").read_text("utf-8").splitlines())}}
money, weather = (np.array([[ids[word]] for word in topic]) for topic in {TOPIC_WORDS[:2]!r})
model = keras.models.load_model(directory / "model.keras")
predict = lambda centers, contexts: model.predict([centers, contexts], verbose=0)
print(predict(money, money[::-1]).min() > predict(weather, money).max())
initial_probability = predict(weather, money).mean()
model.fit([weather, money], np.ones(len(money)), epochs=3, verbose=0)
print(predict(weather, money).mean() > initial_probability)
"""
    assert run_python("-c", script).split() == ["True", "True"]


def test_training_the_keras_model_leaves_the_word_vectors_unchanged():
    model = kw2v.Word2Vec(**FAST_SETTINGS | {"dim": 16}).fit(make_topic_texts(50))
    expected = model.state_.context.copy()
    model.model_.train_on_batch([np.array([[4]]), np.array([[5]])], np.zeros(1))
    assert not np.array_equal(model.model_.get_weights()[1], expected)
    np.testing.assert_array_equal(model.state_.context, expected)


def test_the_estimator_supports_pipelines_grid_search_and_joblib():
    texts = make_topic_texts(240)
    labels = [not set(TOPIC_WORDS[1][:-1]).isdisjoint(text.split()) for text in texts]
    pipeline = make_pipeline(clone(kw2v.Word2Vec(**FAST_SETTINGS | {"epochs": 30})), LogisticRegression())
    search = GridSearchCV(pipeline, {"word2vec__dim": [8, 16]}, cv=2, error_score="raise").fit(texts, labels)
    assert search.best_score_ > 0.9
    buffer = io.BytesIO()
    joblib.dump(search.best_estimator_, buffer)
    restored = joblib.load(io.BytesIO(buffer.getvalue()))
    np.testing.assert_array_equal(restored.predict_proba(texts), search.predict_proba(texts))


def test_transform_returns_the_mean_of_in_vocabulary_words(fitted_model):
    rows = fitted_model.transform(["Bank, RAIN and xyzzy", "", None, "xyzzy", ["bank", "rain"]])
    mean = (fitted_model.vectors_["bank"] + fitted_model.vectors_["rain"]) / 2
    np.testing.assert_allclose(rows, [mean, 0 * mean, 0 * mean, 0 * mean, mean], atol=1e-6)


def test_table_selects_the_center_context_or_mean_matrix(fitted_model, model_directory):
    center, context = (matrix[4:] for matrix in fitted_model.model_.get_weights())
    for table, matrix in {"center": center, "context": context, "mean": (center + context) / 2}.items():
        expected = matrix - matrix.mean(axis=0)
        np.testing.assert_allclose(kw2v.load(model_directory, table=table).matrix, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("dim", 0),
        ("dim", 2.5),
        ("window", True),
        ("sample", float("nan")),
        ("step", "fast"),
        ("device", "tpu"),
        ("preset", "x"),
        ("threads", 10**6),
    ],
)
def test_an_invalid_setting_is_reported_with_its_value(name, value):
    with pytest.raises(ValueError, match=f"`{name}`.*{value}"):
        kw2v.Word2Vec(**{name: value}).fit(["a b c"])


def test_oversized_matrices_are_refused_before_allocation():
    with pytest.raises(kw2v.Kw2vError, match="lower `dim`"):
        kw2v.Word2Vec(dim=10_000, min_count=1).fit([" ".join(f"w{index}" for index in range(300_000))])


def test_a_saved_model_restores_its_column_and_weighted_parameters(tmp_path):
    frame = pd.DataFrame({"description": make_topic_texts(50), "verdict": make_topic_texts(50, seed=1)})
    frame.to_csv(tmp_path / "table.csv", index=False)
    model = kw2v.Word2Vec(**FAST_SETTINGS, weighted=True)
    rows = model.fit_transform(frame, column="verdict")
    np.testing.assert_array_equal(rows, model.vectors_.text_vectors(frame["verdict"], weighted=True))
    model.save(tmp_path / "model")
    loaded = kw2v.Word2Vec.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(tmp_path / "table.csv"), rows)
    np.testing.assert_array_equal(loaded.transform(frame[["verdict"]].set_axis(["renamed"], axis=1)), rows)
    np.testing.assert_array_equal(loaded.transform(list(frame["verdict"])), rows)
    assert "zither" not in loaded.partial_fit(frame.assign(description="a zither")).vectors_


def test_a_detected_column_is_stored():
    training_frame = pd.DataFrame({"id": range(50), "verdict": make_topic_texts(50)})
    model = kw2v.Word2Vec(**FAST_SETTINGS).fit(training_frame)
    new_frame = training_frame.assign(text=make_topic_texts(50, seed=1))
    np.testing.assert_array_equal(model.transform(new_frame), model.transform(training_frame["verdict"]))


def test_a_rare_word_is_added_once_its_total_count_reaches_min_count():
    texts = [*make_topic_texts(100), "the zither bank", "a zither rain", "the quokka77xyz"]
    model = kw2v.Word2Vec(**FAST_SETTINGS, min_count=5)
    assert ["zither" in model.partial_fit(texts).vectors_ for _ in range(3)] == [False, False, True]
    assert b"quokka77xyz" not in pickle.dumps(model)
    assert "zither" not in model.fit(texts).vectors_


@pytest.mark.parametrize("text", ["spam " * 5000 + "eggs", "a c g t t g " * 2000], ids=["one word", "four words"])
@pytest.mark.parametrize("step", ["fused", "graph"])
def test_defaults_do_not_diverge_on_repetitive_text(text, step):
    assert max(kw2v.Word2Vec(epochs=3, sample=0, step=step).fit([text]).losses_) < 1

"""`classify_texts` and the `classify` command."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file
from samples import TOPIC_WORDS

import kw2v
from kw2v.sentiment.training.active_learning import select_uncertain_rows

TOPIC_NAMES = np.array(["finance", "weather", "sport", "food"])
TOPIC_IDS = np.arange(600) % 4


def make_partly_labelled_table(labelled_count):
    """Return 600 texts. Labelled ones use the first half of their topic's words, and the last 100 the second half."""
    generator = np.random.default_rng(0)
    word_ranges = [slice(4)] * labelled_count + [slice(8)] * (500 - labelled_count) + [slice(4, 8)] * 100
    texts = [
        " ".join(generator.choice(TOPIC_WORDS[topic_id][word_range], 5))
        for topic_id, word_range in zip(TOPIC_IDS, word_ranges, strict=True)
    ]
    labels = [*TOPIC_NAMES[TOPIC_IDS[:labelled_count]], *[None] * (600 - labelled_count)]
    return pd.DataFrame({"id": [f"{row:04}" for row in range(600)], "text": texts, "topic": labels})


def write_sentence_model(directory, seed=0):
    """Write a static model of `TOPIC_WORDS`, plus one word per topic that occurs in no test table."""
    words = [
        [*topic_words, extra] for topic_words, extra in zip(TOPIC_WORDS, "tax hail pitch soup".split(), strict=True)
    ]
    tokens = ["[UNK]", *np.ravel(words).tolist()]
    matrix = np.random.default_rng(seed).normal(0, 0.1, (len(tokens), 4)).astype(np.float32)
    matrix[1:] += np.repeat(np.eye(4), 9, axis=0)
    directory.mkdir(exist_ok=True)
    save_file({"embeddings": matrix}, directory / "model.safetensors")
    model = {"type": "WordLevel", "vocab": {token: index for index, token in enumerate(tokens)}, "unk_token": "[UNK]"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    return directory


def test_unlabelled_rows_train_vectors_for_words_absent_from_labelled_rows():
    table = make_partly_labelled_table(24).set_axis(range(1000, 1600))
    rows, summary, _ = kw2v.classify_texts(table, label="topic")
    pd.testing.assert_frame_equal(rows[["id", "text"]], table[["id", "text"]])
    assert np.mean(rows["predicted"][-100:] == TOPIC_NAMES[TOPIC_IDS[-100:]]) > 0.95
    assert rows["probability"].iloc[:24].eq(1).all()
    assert rows["probability"].iloc[24:].between(0.25, 1, inclusive="left").all()
    assert [scores["texts"] for scores in summary["validation"]["by_class"]] == [6] * 4
    assert summary["validation"]["folds"] == 5
    assert all(table["text"].iloc[row["row"]] == row["text"] and row["row"] >= 24 for row in summary["label_next"])


def test_cross_validation_scores_chance_on_random_labels():
    table = make_partly_labelled_table(200)
    table.loc[:199, "topic"] = np.random.default_rng(1).choice(["yes", "no"], 200)
    lower, upper = kw2v.classify_texts(table, label="topic").summary["validation"]["accuracy_interval"]
    assert lower < 0.5 < upper


def test_command_keeps_every_row_and_reports_too_few_labels(cli):
    table = make_partly_labelled_table(4).assign(topic=[3, 1, 4, 5, *[""] * 596])
    table.loc[[10, 11], "text"] = ["", "zzqx vvbn"]
    table.to_csv("tickets.csv", index=False)
    result = cli("classify", "tickets.csv", "--label", "topic")
    assert "too few labels" in result.stdout
    assert "No label for 2 rows" in result.stdout
    assert "Most worth labelling next" in result.stdout
    output = pd.read_csv("tickets-classified.csv", dtype=str, keep_default_na=False)
    assert output.columns.tolist() == ["id", "text", "topic", "predicted", "probability"]
    pd.testing.assert_frame_equal(output[table.columns], table.astype(str))
    assert output.index[output["predicted"] == ""].tolist() == [10, 11]
    assert np.mean(output["predicted"] == np.array(["3", "1", "4", "5"])[TOPIC_IDS]) > 0.9
    cli("classify", "tickets.csv", "--label", "topic", "-o", "tickets-classified.csv").assert_error("--overwrite")


def test_saved_model_writes_the_same_columns_and_predictions(cli, tmp_path):
    table = make_partly_labelled_table(24)
    table["topic"] = table["topic"].map({"finance": "NA", "weather": "010", "sport": "10", "food": "020"})
    table.to_csv("may.csv", index=False)
    table.drop(columns="topic")[-50:].to_csv("june.csv", index=False)
    options = ["--sentence-model", write_sentence_model(tmp_path / "static"), "--vectors", "random", "--save", "model"]
    stdout = cli("classify", "may.csv", "--label", "topic", "-o", "first.csv", *options).stdout
    assert ["NA", "6", "144", "1.000", "1.000"] in map(str.split, stdout.splitlines())
    assert "Predicted 576 rows" in cli("classify", "may.csv", "--model", "model", "-o", "again.csv").stdout
    assert Path("again.csv").read_text() == Path("first.csv").read_text()
    assert cli("classify", "june.csv", "--model", "model", "--json").parse_json()["predicted_rows"] == 50
    first, june = (pd.read_csv(name, dtype=str, keep_default_na=False) for name in ("first.csv", "june-classified.csv"))
    assert first["predicted"].tolist() == ["NA", "010", "10", "020"] * 150
    pd.testing.assert_frame_equal(june, first.drop(columns="topic")[-50:].reset_index(drop=True))
    cli("classify", "june.csv", "--model", "model", "--seed", 2).assert_error("--seed", "--model")


def test_na_marks_the_rows_to_predict_only_if_no_label_is_empty_and_most_are_na():
    table = make_partly_labelled_table(24).fillna("NA")
    assert kw2v.classify_texts(table, "topic", vectors="random").summary["predicted_rows"] > 500
    with pytest.raises(kw2v.Kw2vError, match="'NA' may be a class or a missing label"):
        kw2v.classify_texts(table[:30], "topic")


def test_repeated_texts_are_counted_once():
    texts = [" ".join(words[start : start + 3]) for words in TOPIC_WORDS for start in (0, 3, 6)]
    retweets = [f"RT @user{number}: {text}" for number in range(25) for text in texts]
    table = pd.DataFrame({"text": retweets, "label": np.tile(np.repeat(TOPIC_NAMES, 3), 25)})
    validation = kw2v.classify_texts(table, vectors="random").summary["validation"]
    assert validation["texts"] == 12
    assert validation["accuracy_interval"][0] < 0.25  # No two distinct texts share a word.


def test_input_is_never_an_output(cli):
    make_partly_labelled_table(24).to_csv("in.csv", index=False)
    cli("classify", "in.csv", "-o", "in.csv", "--overwrite").assert_error("is an input")
    cli("sentiment", "train", "in.csv", "--mistakes", "in.csv", "--overwrite").assert_error("is an input")
    cli("sentiment", "predict", "model", "in.csv", "-o", "in.csv", "--overwrite").assert_error("is an input")


def test_predict_never_replaces_a_file_in_a_directory_that_is_read_as_a_text(cli, tmp_path):
    (tmp_path / "reviews").mkdir()
    (tmp_path / "reviews/in.csv").write_text("text\ngreat\n")
    cli("sentiment", "predict", "model", "reviews", "-o", "reviews/in.csv", "--overwrite").assert_error("is an input")


def test_table_without_labels_is_refused():
    with pytest.raises(kw2v.Kw2vError, match="both a text and a label"):
        kw2v.classify_texts(make_partly_labelled_table(0), label="topic")


def test_sentence_model_classifies_oov_words_and_has_no_saved_model(cli, tmp_path):
    model_directory = write_sentence_model(tmp_path / "static")
    table = make_partly_labelled_table(24)
    table.to_csv("tickets.csv", index=False)
    options = ["--label", "topic", "--sentence-model", model_directory, "--vectors", "random", "--save", "model"]
    assert "no SavedModel" in cli("classify", "tickets.csv", *options).stdout
    assert sorted(path.name for path in Path("model").iterdir()) == ["kw2v.json", "lexicon.json", "weights.npz"]
    oov_words = ["tax", "hail", "pitch", "soup"]
    assert kw2v.predict_sentiment("model", oov_words)["predicted"].tolist() == TOPIC_NAMES.tolist()
    classifier = kw2v.classify_texts(table, "topic", sentence_model=model_directory, vectors="random").classifier
    assert table["text"][0].encode() not in pickle.dumps(classifier)
    assert pickle.loads(pickle.dumps(classifier)).predict(oov_words).tolist() == TOPIC_NAMES.tolist()
    write_sentence_model(model_directory, seed=1)
    cli("sentiment", "predict", "model", "tax").assert_error("has changed")


def test_suggestions_are_distinct_uncertain_and_spread_over_class_pairs():
    texts = ["alpha", "Alpha!", "beta", "gamma", "delta"]
    probabilities = [[0.5, 0.5, 0], [0.5, 0.5, 0], [0.51, 0.49, 0], [0, 0.45, 0.55], [0.98, 0.02, 0]]
    assert select_uncertain_rows(texts, np.array(probabilities), is_multi_label=False, count=3).tolist() == [0, 3, 2]

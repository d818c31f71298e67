"""`train_sentiment` and the `sentiment` command."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from samples import make_reviews

import kw2v

TEXTS, LABELS = make_reviews()
TABLE = pd.DataFrame({"text": TEXTS, "label": LABELS})
ISSUE_WORDS = {"billing": ["invoice", "refund"], "login": ["password", "locked"], "shipping": ["parcel", "courier"]}


def make_tickets(count, label_count=3):
    """Return multi-label texts. Each has one or two classes of `ISSUE_WORDS`, in random order."""
    generator = np.random.default_rng(0)
    rows = []
    for _ in range(count):
        issues = generator.choice(list(ISSUE_WORDS)[:label_count], generator.integers(1, 3), replace=False)
        filler = generator.choice("please help with my account again today".split(), 4)
        words = [*filler, *(generator.choice(ISSUE_WORDS[issue]) for issue in issues)]
        rows.append({"text": " ".join(generator.permutation(words)), "label": ";".join(issues)})
    return pd.DataFrame(rows)


def test_commands_train_and_predict_without_leaking_the_test_file(cli, model_directory):
    ratings = [["bad", "mixed", "good"].index(label) for label in LABELS]
    pd.DataFrame({"review": TEXTS[:240], "stars": ratings[:240]}).to_csv("train.csv", index=False)
    test_texts = [f"{text} leaked" for text in TEXTS[240:]]
    pd.DataFrame({"review": test_texts, "stars": ratings[240:]}).to_csv("test.csv", index=False)
    options = ["--architecture", "lstm", "--vectors", model_directory / "saved_model", "--epochs", 15]
    summary = cli("sentiment", "train", "train.csv", "--test", "test.csv", *options, "-o", "out", "--json").parse_json()
    assert min(summary["accuracy"], summary["baseline_accuracy"]) > 0.8 > summary["majority_accuracy"]
    assert np.trace(summary["confusion_matrix"]) / 60 == pytest.approx(summary["accuracy"])
    assert summary["refitted_texts"] is None
    assert "leaked" not in Path("out/lexicon.json").read_text()
    assert Path("out/report.png").is_file()
    records = cli("sentiment", "predict", "out", "test.csv", "--json").parse_json()
    is_correct = np.array([record["label"] for record in records]) == ratings[240:]
    assert is_correct.mean() == pytest.approx(summary["accuracy"])
    assert cli("sentiment", "predict", "out", "=1+1 superb").stdout.split("\t")[2] == "'=1+1 superb\n"
    assert cli("sentiment", "predict", "out", "superb", "-o", "one.csv").stdout == "Wrote 1 row to one.csv\n"
    cli("sentiment", "predict", "out", "absent.csv").assert_error("absent.csv")
    cli("sentiment", "predict", model_directory, "a text").assert_error("word2vec", "sentiment")


def test_one_class_is_refused(cli):
    TABLE.assign(label="good").to_csv("one.csv", index=False)
    cli("sentiment", "train", "one.csv", "-o", "out").assert_error("only the class 'good'")
    assert not Path("out").exists()


def test_unknown_keyword_is_refused():
    with pytest.raises(kw2v.Kw2vError, match="`epoch`.*`epochs`"):
        kw2v.train_sentiment(TABLE, epoch=3)


def test_saved_model_reads_the_column_that_it_was_trained_on(cli):
    table = TABLE.rename(columns={"text": "verdict"}).assign(description=[f"{text} {text}" for text in TEXTS[::-1]])
    table.to_csv("train.csv", index=False)
    result = cli("sentiment", "train", "train.csv", "--column", "verdict", "--vectors", "random", "-o", "out")
    assert "refitted on all 300" in result.stdout
    unlabelled = table.drop(columns="label")
    assert kw2v.predict_sentiment("out", unlabelled)["predicted"].tolist() == LABELS
    assert kw2v.predict_sentiment("out", unlabelled, column="description")["predicted"].tolist() == LABELS[::-1]
    assert kw2v.predict_sentiment("out", pd.DataFrame({"body": TEXTS}))["predicted"].tolist() == LABELS
    with pytest.raises(kw2v.Kw2vError, match="trained on the column 'verdict'"):
        kw2v.predict_sentiment("out", unlabelled.rename(columns={"verdict": "body"}))


def test_refit_learns_the_held_out_rows_and_keeps_the_score():
    texts, labels = make_reviews(1300)
    # Each keyword is in two texts of one class, so it is learned only if both are trained on.
    keywords = ["".join(np.random.default_rng(index).choice(list("bcdfghjkmpqvwxz"), 9)) for index in range(60)]
    keyword_labels = ["good", "bad"] * 30
    texts += [f"{prefix} {keyword}" for prefix in ("the", "its") for keyword in keywords]
    table = pd.DataFrame({"text": texts, "label": labels + keyword_labels * 2})
    refitted, not_refitted = (
        kw2v.train_sentiment(table, vectors="random", epochs=1, refit=refit) for refit in (True, False)
    )
    assert refitted.summary["refitted_texts"] == 1420
    assert refitted.summary["confusion_matrix"] == not_refitted.summary["confusion_matrix"]
    assert kw2v.predict_sentiment(refitted.classifier, keywords)["predicted"].tolist() == keyword_labels
    assert kw2v.predict_sentiment(not_refitted.classifier, keywords)["predicted"].isna().sum() > 10
    learned_rows = [
        result.classifier.predictor_.weights["learned/indices"][
            result.classifier.predictor_.vectors.vocabulary["awful"]
        ]
        for result in (refitted, not_refitted)
    ]
    assert learned_rows[0] == learned_rows[1] > 0


def test_zero_test_share_trains_on_every_row(cli):
    TABLE.to_csv("train.csv", index=False)
    stdout = cli("sentiment", "train", "train.csv", "--test-share", 0, "--vectors", "random", "-o", "out").stdout
    assert "from 300 labelled texts" in stdout
    assert re.search(r"Cross-validated accuracy on \d+ distinct labelled texts: 1.000", stdout)


def test_multi_label_cells_train_a_multi_label_model(cli):
    thanks = [f"thanks {word} with my account" for word in "please help again today".split()]
    table = pd.concat([make_tickets(300), pd.DataFrame({"text": thanks * 5, "label": "[]"})])
    table.to_csv("tickets.csv", index=False)
    result = cli("sentiment", "train", "tickets.csv", "--vectors", "random", "-o", "out")
    assert "micro-F1" in result.stdout
    classifier = kw2v.SentimentClassifier.load("out")
    assert classifier.classes_.tolist() == list(ISSUE_WORDS)
    texts = ["please help with my parcel and invoice", "help with my password today", "thanks with my account"]
    expected = ["billing;shipping", "login", ""]
    assert kw2v.predict_sentiment("out", texts)["predicted"].tolist() == expected
    assert classifier.score(texts, ["shipping;billing", "login;billing", []]) == pytest.approx(2 * 3 / (3 + 4))
    served = tf.saved_model.load("out/saved_model").serve(texts)
    assert [label.decode() for label in served["label"].numpy()] == expected
    np.testing.assert_allclose(served["probabilities"], classifier.predict_proba(texts), atol=1e-5)


def test_indicator_matrix_is_fitted_and_predicted():
    table = make_tickets(120)
    targets = table["label"].str.get_dummies(";").assign(absent=0).to_numpy()
    classifier = kw2v.SentimentClassifier(vectors="random").fit(table["text"], targets)
    assert classifier.classes_.tolist() == [0, 1, 2, 3]
    np.testing.assert_array_equal(classifier.predict(table["text"]), targets)
    assert classifier.score(table["text"], targets) == 1


def test_network_learns_two_independent_labels():
    summary = kw2v.train_sentiment(make_tickets(300, label_count=2), architecture="bow", epochs=15, refit=False).summary
    assert min(summary["micro_f1"], summary["baseline_micro_f1"]) > 0.95 > summary["majority_micro_f1"]


def test_mistakes_and_suspects_are_written_only_to_their_own_files(tmp_path):
    labels = ["bad" if label == "good" and row % 15 == 0 else label for row, label in enumerate(LABELS)]
    TABLE.assign(label=labels).to_csv(tmp_path / "in.csv", index=False)
    paths = {name: tmp_path / f"{name}.csv" for name in ("mistakes", "suspects")}
    words = sorted(set(" ".join(TEXTS).split()))
    pretrained = kw2v.WordVectors(words, np.eye(len(words)))
    _, summary, mistakes = kw2v.train_sentiment(tmp_path / "in.csv", tmp_path / "out", pretrained=pretrained, **paths)
    flipped_texts = {text for text, label, true_label in zip(TEXTS, labels, LABELS, strict=True) if label != true_label}
    suspects = pd.read_csv(paths["suspects"])
    assert set(suspects["text"]) | set(pd.read_csv(paths["mistakes"])["text"]) == flipped_texts
    assert [TEXTS[line - 2] for line in suspects["line"]] == suspects["text"].tolist()
    assert len(mistakes) == sum(pair["texts"] for pair in summary["most_confused"])
    stored_json = "".join(path.read_text() for path in (tmp_path / "out").rglob("*.json"))
    assert tmp_path.name not in stored_json
    assert TEXTS[0] not in stored_json

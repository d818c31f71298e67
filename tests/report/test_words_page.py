import json

import numpy as np
import pytest
from page_samples import parse_page_content
from samples import make_topic_texts

import kw2v
from kw2v.analysis import builtin_analogies
from kw2v.analysis.loss_diagnosis import diagnose_losses
from kw2v.analysis.sample_queries import get_corpus_advice, select_shareable_words
from kw2v.cli.summary import format_summary
from kw2v.report.model_summary import summarize_model
from kw2v.report.words_page import render_words_page
from kw2v.settings import Settings


def test_page_omits_the_words_of_a_single_document(tmp_path):
    texts = [*make_topic_texts(200), "password " + "quokka77xyz " * 6, "rain zither", "snow zither"]
    vectors = kw2v.train(texts, tmp_path / "model", min_count=1, epochs=1, dim=8, threads=1).vectors
    assert "quokka77xyz" in vectors
    for path in (tmp_path / "model" / "report.html", kw2v.write_report(tmp_path / "model", tmp_path / "again.html")):
        assert b"quokka77xyz" not in path.read_bytes()
        assert set(vectors.words) - set(parse_page_content(path.read_bytes())["words"]) == {"password", "quokka77xyz"}


def test_report_never_replaces_an_input(tmp_path):
    kw2v.export(kw2v.WordVectors(["a", "b"], np.eye(2)), tmp_path / "vectors.txt")
    with pytest.raises(kw2v.Kw2vError, match="is an input"):
        kw2v.write_report(tmp_path / "vectors.txt", tmp_path / "vectors.txt", overwrite=True)


@pytest.mark.parametrize("document_counts", [None, np.ones(3, np.uint8)])
def test_without_several_documents_only_words_that_occur_once_are_omitted(document_counts):
    vectors = kw2v.WordVectors(["a", "b", "c"], np.eye(3), counts=np.array([5, 2, 1]), document_counts=document_counts)
    assert select_shareable_words(vectors).words == ["a", "b"]


@pytest.mark.parametrize(
    ("learning_rate", "expected_message"),
    [(0.0001, "Nothing was learned"), (0.002, "undertrained"), (0.05, "Training went normally")],
)
def test_the_terminal_and_the_page_say_how_training_went(learning_rate, expected_message, corpus_file):
    result = kw2v.train(corpus_file, learning_rate=learning_rate, epochs=5, window=5, sample=0, dim=16, threads=1)
    output = "\n".join(format_summary(result.summary))
    assert expected_message in output
    assert ("Neighbours" in output) == (expected_message != "Nothing was learned")
    slow_summary = {**result.summary, "tokens": 2500, "train_seconds": 1}
    assert "(12.5k words a second)" in "\n".join(format_summary(slow_summary))
    metadata = {"corpus": result.state.statistics, **result.summary}
    assert expected_message in summarize_model(result.vectors, metadata, []).hints[0]


@pytest.mark.parametrize(
    ("losses", "settings", "has_prior", "expected_start"),
    [
        ([0.63, 0.40, 0.399], {"negatives": 7}, False, "The model is undertrained"),  # Predicting 1/8 gives 0.377.
        ([0.39, 0.35, 0.338], {"negatives": 7}, False, None),
        ([0.68, 0.62], {"negatives": 1}, False, None),
        ([0.42], {"negatives": 7}, False, None),
        ([0.6931], {"negatives": 7}, False, "Nothing was learned"),
        ([0.6931, 0.6931], {}, True, None),
        ([57285.7, 57285.5], {"sequential": True}, False, "Nothing was learned"),
        ([54889.9, 48378.6], {"sequential": True}, False, None),
    ],
)
def test_losses_are_compared_with_constant_predictions(losses, settings, has_prior, expected_start):
    warning = diagnose_losses(losses, Settings(**settings), has_prior)
    assert (warning and warning.partition(":")[0]) == expected_start


def test_page_names_the_inputs_and_the_reasons_for_a_missing_word(model_directory):
    metadata = json.loads((model_directory / "kw2v.json").read_text("utf-8"))
    metadata["corpus"] |= {"sources": [f"{index}.csv" for index in range(8)], "base_model": "news"}
    metadata["settings"]["min_count"] = 3
    metadata["read_options"] = {"column": ["title", "body"]}
    vectors = kw2v.WordVectors(["a", "b", "c"], np.eye(3), counts=[5, 4, 3], document_counts=np.array([2, 2, 1]))
    content = parse_page_content(render_words_page(vectors, "title", metadata))
    corpus = dict(content["corpus"])
    assert corpus["Read"] == "0.csv, 1.csv, 2.csv, 3.csv, 4.csv and 3 more"
    assert (corpus["Columns"], corpus["Continued from"]) == ("title, body", "news")
    _, frequency_reason, privacy_reason = content["missingWordReasons"]
    assert "--min-count of 3" in frequency_reason
    assert "privacy" in privacy_reason


@pytest.mark.parametrize(
    ("words", "read_options", "has_advice"),
    [
        (["der", "kessel", "2024"], {}, True),
        (["12", "sku13", "gift"], {}, False),
        (["milk", "bread", "tea"], {"group_by": ["user"]}, False),
    ],
)
def test_a_language_is_not_advised_for_items(words, read_options, has_advice):
    vectors = kw2v.WordVectors(words, np.eye(3), counts=[5, 4, 3])
    assert bool(get_corpus_advice(vectors, {}, read_options)) == has_advice


def test_builtin_analogies_are_shown_only_for_a_general_vocabulary():
    words_by_section = {name: sorted(set(np.ravel(rows))) for name, rows in builtin_analogies.build_analogies().items()}
    general_words = {word for words in words_by_section.values() for word in words}
    specialist_words = {*words_by_section["finance"], *words_by_section["grammar: past tense"]}
    for words, is_shown in ((general_words, True), (specialist_words, False)):
        vectors = kw2v.WordVectors(sorted(map(str, words)), np.random.default_rng(0).normal(size=(len(words), 8)))
        summary = summarize_model(vectors, None, [])
        assert bool(summary.scores) == is_shown
        assert any("analogies" in line for line in summary.hints) == is_shown

import numpy as np
import pytest
from page_samples import parse_page_content
from samples import make_topic_texts

import kw2v
from kw2v.analysis import builtin_analogies
from kw2v.analysis.loss_diagnosis import diagnose_losses
from kw2v.report.model_summary import summarize_model
from kw2v.report.word_selection import select_shareable_words
from kw2v.settings import Settings


def read_content(model_directory):
    return parse_page_content((model_directory / "report.html").read_bytes())


def test_page_omits_the_words_of_a_single_document(tmp_path):
    texts = [*make_topic_texts(200), "password " + "quokka77xyz " * 6, "rain zither", "snow zither"]
    vectors = kw2v.train(texts, tmp_path / "model", min_count=1, epochs=1, dim=8, threads=1).vectors
    assert "quokka77xyz" in vectors
    for path in (tmp_path / "model" / "report.html", kw2v.write_report(tmp_path / "model", tmp_path / "again.html")):
        assert b"quokka77xyz" not in path.read_bytes()
        assert set(vectors.words) - set(parse_page_content(path.read_bytes())["words"]) == {"password", "quokka77xyz"}


@pytest.mark.parametrize("document_counts", [None, np.ones(3, np.uint8)])
def test_without_several_documents_only_words_that_occur_once_are_omitted(document_counts):
    vectors = kw2v.WordVectors(["a", "b", "c"], np.eye(3), counts=np.array([5, 2, 1]), document_counts=document_counts)
    assert select_shareable_words(vectors).words == ["a", "b"]


def test_a_constant_loss_is_reported_in_the_terminal_and_on_the_page(cli, corpus_file, model_directory, tmp_path):
    result = cli("train", corpus_file, "--learning-rate", "0.0001", "--epochs", "5", "--threads", "1", "-o", "model")
    assert "Nothing was learned" in result.stdout
    assert "Neighbours" not in result.stdout
    assert "--learning-rate (now 0.0001)" in read_content(tmp_path / "model")["warning"]
    assert read_content(model_directory)["warning"] is None


@pytest.mark.parametrize(
    ("losses", "settings", "has_prior", "is_failure"),
    [
        ([0.63, 0.40, 0.399], {"negatives": 7}, False, True),  # A constant prediction of 1/8 has a loss of 0.377.
        ([0.39, 0.35, 0.338], {"negatives": 7}, False, False),
        ([0.68, 0.62], {"negatives": 1}, False, False),
        ([0.42], {"negatives": 7}, False, False),
        ([0.6931], {"negatives": 7}, False, True),
        ([0.6931, 0.6931], {}, True, False),
        ([57285.7, 57285.5], {"sequential": True}, False, True),
        ([54889.9, 48378.6], {"sequential": True}, False, False),
    ],
)
def test_failure_is_a_loss_no_better_than_a_constant_prediction(losses, settings, has_prior, is_failure):
    assert bool(diagnose_losses(losses, Settings(**settings), has_prior)) == is_failure


def test_builtin_analogies_are_shown_only_for_a_general_vocabulary():
    words_by_section = {name: sorted(set(np.ravel(rows))) for name, rows in builtin_analogies.build_analogies().items()}
    general_words = {word for words in words_by_section.values() for word in words}
    specialist_words = {*words_by_section["finance"], *words_by_section["grammar: past tense"]}
    for words, is_shown in ((general_words, True), (specialist_words, False)):
        vectors = kw2v.WordVectors(sorted(map(str, words)), np.random.default_rng(0).normal(size=(len(words), 8)))
        summary = summarize_model(vectors, None, [])
        assert bool(summary.scores) == is_shown
        assert any("analogies" in line for line in summary.hints) == is_shown

"""Topics that `explore` saved, applied to other texts."""

import shutil

import numpy as np
import pandas as pd
import pytest
from samples import make_topic_texts

import kw2v

SAVED_TEXTS = make_topic_texts(200, seed=1)
NEW_TEXTS = [*make_topic_texts(60, seed=2), "my parcel is stuck in customs", "", "?"]


@pytest.fixture(scope="module")
def exploration(tmp_path_factory):
    return kw2v.explore_corpus(SAVED_TEXTS, tmp_path_factory.mktemp("saved") / "model", count=4, dim=16, threads=1)


@pytest.fixture
def directory(exploration, tmp_path):
    pd.DataFrame({"text": NEW_TEXTS, "id": range(len(NEW_TEXTS))}).to_csv(tmp_path / "new.csv", index=False)
    return shutil.copytree(exploration.page.parent, tmp_path / "model")


def test_the_saved_corpus_gets_the_topics_of_its_page(exploration, directory):
    topics = kw2v.DocumentIndex(directory, SAVED_TEXTS).topics()
    np.testing.assert_array_equal(topics.labels, exploration.topics.labels)
    assert topics.names == exploration.topics.names
    np.testing.assert_allclose(topics.summary["saved_share"], np.bincount(topics.labels) / len(SAVED_TEXTS))
    assert len(kw2v.DocumentIndex(directory, SAVED_TEXTS).topics(3).names) == 3


def test_a_topic_depends_only_on_the_text_and_the_model(directory):
    vectors = kw2v.load(directory)
    topics = kw2v.DocumentIndex(vectors, NEW_TEXTS).topics(topics_from=directory)
    assert set(topics.labels[:60]) == {0, 1, 2, 3}
    assert (topics.labels[60:].tolist(), np.flatnonzero(topics.is_unmatched).tolist()) == ([-1] * 3, [60])
    for row in (0, 1, 2, 3, 60, 61):
        assert kw2v.DocumentIndex(directory, [NEW_TEXTS[row]]).topics().labels.tolist() == [topics.labels[row]]


def test_topics_with_one_name_are_merged_under_the_lowest_number(cli, directory):
    labels = kw2v.DocumentIndex(directory, NEW_TEXTS).topics().labels
    (directory / "topics.csv").write_text("topic,name,note\n3,NA,\n2,Cafés,\n1,cafés ,same\n0,2024,\n", "utf-8")
    result = cli("topics", "model", "new.csv", "-o", "rows.csv", "--json").parse_json()
    assert [(topic["topic"], topic["name"]) for topic in result["topics"]] == [(0, "2024"), (1, "cafés"), (3, "NA")]
    assert pd.read_csv("rows.csv")["topic"].fillna(-1).tolist() == np.where(labels == 2, 1, labels).tolist()
    assert (result["unmatched_rows"], result["rows_without_topic"]) == (1, 3)
    cli("topics", "model", "new.csv", "-o", "model/topics.csv", "--overwrite").assert_error("is an input")


@pytest.mark.parametrize("rows", ["0,a\n2,c\n3,d", "0,a\n1,\n2,c\n3,d", "0,a\n1,b\n1,e\n2,c\n3,d"])
def test_a_missing_blank_or_repeated_row_of_names_is_an_error(cli, directory, exploration, rows):
    (directory / "topics.csv").write_text(f"topic,name\n{rows}\n")
    cli("topics", "model", "new.csv").assert_error("topic 1", "topics.csv")
    (directory / "topics.csv").unlink()
    assert kw2v.DocumentIndex(directory, NEW_TEXTS).topics().names == exploration.topics.names


def test_corrupt_topics_and_topics_of_other_vectors_are_refused(cli, directory, model_directory):
    shutil.copy(directory / "topics.npz", shutil.copytree(model_directory, "other"))
    cli("topics", "other", "new.csv").assert_error("have changed", "--count")
    content = bytearray((directory / "topics.npz").read_bytes())
    content[len(content) // 2] ^= 0xFF
    (directory / "topics.npz").write_bytes(content)
    cli("topics", "model", "new.csv").assert_error("topics.npz", "corrupt")

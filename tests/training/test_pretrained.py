"""Starting from pretrained embeddings, and regularizing toward a base model."""

import json
import socket

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file
from samples import TOPIC_WORDS, make_topic_texts, run_python
from sklearn.metrics.pairwise import cosine_similarity

import kw2v
from kw2v.pretrained.huggingface import HubUnreachableError
from kw2v.pretrained.loading import load_pretrained

OOV_WORDS = [topic[2] for topic in TOPIC_WORDS]
WORDS = [word for topic in TOPIC_WORDS for word in topic if word not in OOV_WORDS] + ["the", "a", "drizzle", "Referee"]


def make_pretrained_vectors():
    topic_ids = {word: index for index, topic in enumerate(TOPIC_WORDS) for word in topic}
    topic_ids |= {"drizzle": 1, "Referee": 2, "the": 4, "a": 4}
    noise = np.random.default_rng(0).normal(0, 0.4, (len(WORDS), 16))
    return kw2v.WordVectors(WORDS, 3 * np.eye(5, 16)[[topic_ids[word] for word in WORDS]] + noise)


PRETRAINED = make_pretrained_vectors()


def compute_drifts(first, second, words):
    """Return each word's mean change in cosine with the other `words`, which is invariant to rotation."""
    cosines = [cosine_similarity(vectors[words] - vectors[words].mean(axis=0)) for vectors in (first, second)]
    return np.abs(cosines[0] - cosines[1]).mean(axis=1)


@pytest.fixture
def hub_directory(tmp_path):
    tokens = ["[UNK]", *WORDS, "##s", "win", "##ds"]
    tokenizer = {
        "version": "1.0",
        **dict.fromkeys(["truncation", "padding", "normalizer", "post_processor", "decoder"]),
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {token: index for index, token in enumerate(tokens)},
        },
    }
    directory = tmp_path / "tiny"
    directory.mkdir()
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    embeddings = np.pad(PRETRAINED.matrix, [(1, 3), (0, 0)], constant_values=0.1)
    save_file({"embeddings.word_embeddings.weight": embeddings}, directory / "model.safetensors")
    (directory / "README.md").write_text("---\nlicense: mit\n---\n")
    return directory


@pytest.mark.parametrize(
    "variant", [{}, {"subwords": True, "phrases": True}, {"cbow": True}, {"step": "graph", "dim": 8}], ids=str
)
def test_oov_words_are_learned_in_the_pretrained_space(variant):
    result = kw2v.train(make_topic_texts(600), pretrained=PRETRAINED, threads=1, **variant)
    vectors = result.vectors
    assert all(vectors.most_similar(word)[0][0] in topic for word, topic in zip(OOV_WORDS, TOPIC_WORDS, strict=True))
    assert len(dict(vectors.most_similar("referee", topn=8)).keys() & TOPIC_WORDS[2]) >= 7
    assert "drizzle" not in dict(vectors.most_similar("rain", topn=99))
    assert "drizzle" in dict(vectors.most_similar("rain", topn=9, all_words=True))
    assert set(OOV_WORDS) < set(result.summary["first_new_words"])


def test_a_larger_hold_keeps_vectors_closer_to_the_pretrained_ones():
    def compute_drift(hold):
        vectors = kw2v.train(make_topic_texts(300), pretrained=PRETRAINED, hold=hold, threads=1).vectors
        return compute_drifts(vectors, PRETRAINED, WORDS[:-4]).mean()

    assert compute_drift(0) > compute_drift(1) > compute_drift(1000)


def test_a_hub_directory_is_recorded_in_the_saved_model(cli, hub_directory, corpus_file):
    stdout = cli("train", corpus_file, "--pretrained", hub_directory, "-o", "model").stdout
    assert "tiny (mit) gave 30 of the corpus's words, and 3 others" in stdout
    assert "too small" not in stdout
    assert kw2v.load("model").of_corpus().words == kw2v.train(corpus_file, epochs=1).vectors.words
    assert kw2v.Word2Vec.load("model").partial_fit(make_topic_texts(20)).facts_["pretrained"]["licence"] == "mit"


def test_invalid_pretrained_sources_give_one_line_errors(cli, hub_directory, corpus_file, tmp_path, monkeypatch):
    (tmp_path / "other.txt").write_text("dies sind ganz andere wörter\n" * 9, "utf-8")
    cli("train", "other.txt", "--pretrained", hub_directory).assert_error("language")
    cli("train", corpus_file, "--pretrained", hub_directory, "--dim", 17).assert_error("16 dimensions", "--dim")
    cli("train", corpus_file, "--pretrained", "englsh").assert_error("englsh", "english")
    cli("train", corpus_file, "--continue-from", "other.txt").assert_error("--pretrained")
    (hub_directory / "model.safetensors").write_bytes(b"cut")
    cli("train", corpus_file, "--pretrained", hub_directory).assert_error("model.safetensors")

    def raise_error(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_error)
    cli("train", corpus_file, "--pretrained", "hf:nobody/nothing").assert_error("network", "nobody/nothing")


@pytest.mark.parametrize(
    ("sentence", "is_english"),
    [
        ("the kettle is in the kitchen and it boils", True),
        ("Der Wasserkocher steht in der Küche und kocht", False),
        ("这个 水壶 晚上 启动 比较 缓慢", False),
    ],
)
def test_a_small_corpus_gets_a_hint_for_its_language_without_network_access(
    sentence, is_english, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(socket.socket, "connect", None)
    (tmp_path / "corpus.txt").write_text(f"{sentence}\n" * 30, "utf-8")
    stdout = cli("train", "corpus.txt", "--epochs", 1, "--dim", 8).stdout
    assert ("--pretrained english" in stdout, "corpus's language" in stdout) == (is_english, not is_english)


def test_the_english_embeddings_solve_an_analogy_and_then_load_offline():
    try:
        pretrained = load_pretrained("english")
    except HubUnreachableError as error:
        pytest.skip(str(error))
    vectors = kw2v.train(make_topic_texts(100), pretrained=pretrained, threads=1).vectors
    assert vectors.analogy("man", "woman", "king", 1, all_words=True)[0][0] == "queen"
    script = (
        "from kw2v.pretrained.loading import load_pretrained; print(load_pretrained('english').metadata['licence'])"
    )
    assert run_python("-c", script, environment={"HF_HUB_OFFLINE": "1"}).strip() == "apache-2.0"


def test_hold_limits_the_drift_of_a_continued_model(fitted_model, model_directory):
    texts = [text.replace("rain", "drizzle") for text in make_topic_texts(150, seed=3)] + ["bank goal"] * 3
    base = fitted_model.vectors_
    regularized, unregularized = (
        kw2v.train(texts, continue_from=model_directory, hold=hold, threads=1).vectors for hold in (1, 0)
    )
    max_drift = compute_drifts(regularized, base, base.words).max()
    assert max_drift < compute_drifts(unregularized, base, base.words).max()
    assert {word for word, _ in regularized.most_similar("drizzle", topn=3)} < set(TOPIC_WORDS[1])

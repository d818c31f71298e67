"""Sentence models, built in the tests from a few random token embeddings."""

import hashlib
import json
import zlib

import huggingface_hub.constants
import numpy as np
import pytest
from model_samples import (
    EMBEDDINGS,
    POOLING_FILE,
    TOKENS,
    pool_tokens,
    write_json,
    write_static_model,
    write_transformer,
)

import kw2v
from kw2v.arrays import to_string_array
from kw2v.documents import index as index_module
from kw2v.documents.embeddings import embed_documents
from kw2v.pretrained.huggingface import HubUnreachableError
from kw2v.pretrained.sentence_models import SentenceModelReference, TransformerModel, load_sentence_model
from kw2v.vectors.neighbours import l2_normalize

TEXTS = ["rain storm", "goal match", "sofa", "bread cheese", "storm goal", ""]
ENCODER_FILE = "sentence_bert_config.json"
MODEL_FILE = "config_sentence_transformers.json"
ALL_TOKENS = "[CLS] rain goal bread [SEP]"
STATES = EMBEDDINGS[list(map(TOKENS.index, ALL_TOKENS.split()))]


@pytest.fixture
def encoded_texts(monkeypatch):
    """The texts that transformers encode, apart from queries."""
    texts = []
    encode = TransformerModel.encode

    def record_texts(self, batch, verbose=False, *, is_query=False):
        texts.extend(() if is_query else batch)
        return encode(self, batch, verbose, is_query=is_query)

    monkeypatch.setattr(TransformerModel, "encode", record_texts)
    return texts


def test_static_model_averages_in_vocabulary_tokens_up_to_its_max_length(tmp_path):
    model = load_sentence_model(write_static_model(tmp_path, {"max_length": 3}))
    expected = [pool_tokens("rain goal"), np.zeros(32), np.zeros(32), pool_tokens("sofa rain goal")]
    np.testing.assert_allclose(
        model.encode(["rain xyzzy goal", " ", "xyzzy", "sofa rain goal bread"]), expected, atol=1e-6
    )
    assert load_sentence_model(model.name).fingerprint == model.fingerprint


def test_static_model_applies_its_quantization(tmp_path):
    centroids = (EMBEDDINGS[:4] * 30).astype(np.int8)
    mapping = np.arange(len(TOKENS)) % 4
    weights = np.linspace(1, 3, len(TOKENS), dtype=np.float32)
    model = load_sentence_model(write_static_model(tmp_path, embeddings=centroids, mapping=mapping, weights=weights))
    expected = pool_tokens("sofa cheese", embeddings=centroids[mapping] * weights[:, None])
    np.testing.assert_allclose(model.encode(["sofa cheese"])[0], expected, atol=1e-6)


def test_a_static_embedding_module_keeps_unknown_tokens_and_applies_its_settings(tmp_path):
    (write_static_model(tmp_path) / "config.json").unlink()
    write_json(tmp_path / "modules.json", [{"type": "sentence_transformers.models.StaticEmbedding", "path": ""}])
    write_json(tmp_path / MODEL_FILE, {"prompts": {"document": "match "}, "truncate_dim": 8})
    expected = pool_tokens("match rain [UNK]", embeddings=EMBEDDINGS[:, :8])
    np.testing.assert_allclose(load_sentence_model(tmp_path).encode(["rain xyzzy"])[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, pool_tokens(ALL_TOKENS)),
        ({POOLING_FILE: {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}}, pool_tokens("[CLS]")),
        ({POOLING_FILE: {"pooling_mode": "max"}}, pool_tokens(ALL_TOKENS, np.max)),
        (
            {POOLING_FILE: {"pooling_mode": ["cls", "weightedmean", "mean_sqrt_len_tokens"]}},
            np.hstack([STATES[0], np.average(STATES, 0, [1, 2, 3, 4, 5]), STATES.sum(axis=0) / 5**0.5]),
        ),
        (
            {POOLING_FILE: {"pooling_mode_lasttoken": True, "pooling_mode_max_tokens": True}},
            np.hstack([STATES.max(axis=0), STATES[-1]]),
        ),
        ({ENCODER_FILE: {"max_seq_length": 4}}, pool_tokens("[CLS] rain goal [SEP]")),
        (
            {"tokenizer_config.json": {"model_max_length": 4, "truncation_side": "left"}},
            pool_tokens("[CLS] goal bread [SEP]"),
        ),
        (
            {"tokenizer_config.json": {"model_max_length": 10**30}, "config.json": {"max_position_embeddings": 3}},
            pool_tokens("[CLS] rain [SEP]"),
        ),
        ({MODEL_FILE: {"prompts": {"query": "query "}}}, pool_tokens(f"query {ALL_TOKENS}")),
        (
            {MODEL_FILE: {"prompts": {"query": "", "topic": "match "}, "default_prompt_name": "topic"}},
            pool_tokens(f"match {ALL_TOKENS}"),
        ),
        (
            {MODEL_FILE: {"prompts": {"query": "query "}}, POOLING_FILE: {"include_prompt": False}},
            pool_tokens("rain goal bread [SEP]"),
        ),
        ({MODEL_FILE: {"truncate_dim": 8}}, STATES.mean(axis=0)[:8]),
    ],
)
def test_transformer_applies_its_settings(tmp_path, settings, expected):
    model = load_sentence_model(write_transformer(tmp_path, settings, "onnx/model_quantized.onnx"))
    embeddings = model.encode(["sofa", "rain goal bread", "a b"], is_query=True)
    np.testing.assert_allclose(embeddings[1], l2_normalize(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "fragment"),
    [
        ({"modules.json": [{"type": "sentence_transformers.models.Dense"}]}, "Dense"),
        ({"modules.json": [{"type": "custom_st.Transformer"}]}, "custom_st"),
        ({"modules.json": [{"type": "sentence_transformers.models.Pooling", "path": "pool"}]}, "pool/config.json"),
        ({POOLING_FILE: {"pooling_mode": "attention"}}, "pooling_mode=.*attention"),
        ({ENCODER_FILE: {"query_length": 32}}, "query_length"),
        ({MODEL_FILE: {"model_type": "SparseEncoder"}}, "SparseEncoder"),
    ],
)
def test_an_unsupported_setting_is_refused_by_name(tmp_path, settings, fragment):
    with pytest.raises(kw2v.Kw2vError, match=fragment):
        load_sentence_model(write_transformer(tmp_path, settings))


def test_missing_pooling_settings_give_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="averaged"):
        model = load_sentence_model(write_transformer(tmp_path, {POOLING_FILE: None}))
    np.testing.assert_allclose(model.encode(["rain goal bread"])[0], pool_tokens(ALL_TOKENS), atol=1e-6)


def test_dynamic_quantization_is_independent_of_the_other_texts(tmp_path):
    model = load_sentence_model(write_transformer(tmp_path, quantize=True))
    np.testing.assert_array_equal(model.encode(TEXTS), [model.encode([text])[0] for text in TEXTS])


def test_unusable_directories_raise(tmp_path):
    (write_transformer(tmp_path / "corrupt") / "onnx/model.onnx").write_bytes(b"truncated")
    (write_transformer(tmp_path / "torch") / "onnx/model.onnx").unlink()
    for name, fragment in {"": "tokenizer.json", "torch": "is neither", "corrupt": "corrupt or unsupported"}.items():
        with pytest.raises(kw2v.Kw2vError, match=fragment):
            load_sentence_model(tmp_path / name)


def test_a_reference_detects_changed_external_weights(tmp_path):
    write_transformer(tmp_path, save_as_external_data=True, location="weights.bin")
    reference = load_sentence_model(tmp_path).reference
    assert reference.load_model().dim == 32
    (tmp_path / "onnx/weights.bin").write_bytes(EMBEDDINGS[::-1].tobytes())
    with pytest.raises(kw2v.Kw2vError, match="has changed"):
        reference.load_model()


def test_a_fingerprint_of_format_3_is_accepted(tmp_path):
    write_transformer(tmp_path, {"tokenizer_config.json": {"model_max_length": 64}})
    paths = [tmp_path / name for name in ("onnx/model.onnx", "tokenizer.json", POOLING_FILE)]
    checksums = [f"{zlib.crc32(path.read_bytes()):08x}" for path in paths]
    fingerprint = hashlib.sha256(json.dumps([checksums, 512]).encode()).hexdigest()[:32]
    assert SentenceModelReference(str(tmp_path), fingerprint).load_model().dim == 32


@pytest.mark.parametrize("write_model", [write_static_model, write_transformer])
def test_a_sentence_model_supports_search_embeddings_duplicates_and_topics(fitted_model, tmp_path, write_model):
    index = kw2v.DocumentIndex(fitted_model, [*TEXTS, "couch"], sentence_model=write_model(tmp_path))
    assert index.search("couch", 2).index.tolist() == [6, 2]
    assert index.embeddings.shape == (7, 32 + 24)
    np.testing.assert_allclose(np.linalg.norm(index.embeddings, axis=1), [1, 1, 1, 1, 1, 0, 1], atol=1e-6)
    assert index.find_duplicates(0.7).similar_groups.tolist() == [-1, -1, 0, -1, -1, -1, 0]
    labels = index.topics(3).labels
    assert labels[2] == labels[6] >= 0


def test_a_transformer_encodes_only_the_candidates_of_a_large_corpus(
    fitted_model, tmp_path, monkeypatch, encoded_texts
):
    monkeypatch.setattr(index_module, "_MAX_TRANSFORMER_BYTES", 0)
    texts = [f"{text} {number}" for number in range(100) for text in TEXTS]
    index = kw2v.DocumentIndex(fitted_model, texts, sentence_model=write_transformer(tmp_path))
    assert all(text.startswith("rain storm") for text in index.search(["rain", "rain storm"])["text"])
    assert 100 <= len(encoded_texts) == len(set(encoded_texts)) <= 200
    assert all(text.startswith("sofa") for text in index.search("couch")["text"])


def test_transformer_embeddings_are_cached_across_commands(cli, model_directory, tmp_path, encoded_texts):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS[:5]))
    arguments = model_directory, "texts.txt", "--sentence-model", write_transformer(tmp_path / "model")
    assert "--sentence-model" not in cli("embed", *arguments).stderr
    assert cli("duplicates", *arguments).exit_status == 0
    assert encoded_texts == TEXTS[:5]
    write_json(tmp_path / "model/1_Pooling/config.json", {"pooling_mode": "max"})
    assert cli("duplicates", *arguments).exit_status == 0
    assert encoded_texts == 2 * TEXTS[:5]


def test_an_embedding_is_independent_of_the_other_rows(fitted_model, tmp_path):
    model = load_sentence_model(write_static_model(tmp_path))

    def embed(texts):
        return embed_documents(fitted_model.vectors_, [to_string_array(texts)], model.encode(texts))

    embeddings = embed(TEXTS + 20 * ["storm xyzzy plugh"])
    np.testing.assert_allclose(embeddings[: len(TEXTS)], [embed([text])[0] for text in TEXTS], atol=1e-6)
    np.testing.assert_allclose(l2_normalize(embeddings[0, :32]), pool_tokens("rain storm"), atol=1e-6)


def test_coverage_excludes_truncated_and_unknown_tokens(tmp_path):
    model = load_sentence_model(write_transformer(tmp_path, {ENCODER_FILE: {"max_seq_length": 4}}))
    coverage = model.compute_coverage(["rain  goal", "rain goal sofa", "rain xyzzyx", "👍", " "])
    np.testing.assert_allclose(coverage, [1, 8 / 12, 4 / 10, 0, 0])


def test_the_hub_transformer_matches_a_paraphrase(fitted_model, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 300)
    try:
        model = load_sentence_model("transformer")
    except HubUnreachableError:
        pytest.skip("The Hugging Face hub is unreachable.")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)  # Loading a cached model must make no request.
    assert load_sentence_model("transformer").fingerprint == model.fingerprint
    texts = ["the train was late", "my physician prescribed antibiotics", "we baked a cake"]
    assert kw2v.DocumentIndex(fitted_model, texts, sentence_model=model).search("doctor gives medicine").index[0] == 1

"""Sentence models, built in the tests from a few random token embeddings."""

import json

import huggingface_hub
import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

import kw2v
from kw2v.arrays import to_string_array
from kw2v.documents import index as index_module
from kw2v.documents.embeddings import embed_documents
from kw2v.pretrained import sentence_models
from kw2v.pretrained.huggingface import HubFileNotFoundError, HubUnreachableError
from kw2v.pretrained.sentence_models import TransformerModel, load_sentence_model
from kw2v.vectors.neighbours import l2_normalize

TOKENS = "[UNK] [CLS] [SEP] sofa couch rain storm goal match bread cheese query".split()
EMBEDDINGS = np.random.default_rng(0).standard_normal((len(TOKENS), 32)).astype(np.float32)
EMBEDDINGS[1:3] /= 10
EMBEDDINGS[TOKENS.index("couch")] = EMBEDDINGS[TOKENS.index("sofa")]
TEXTS = ["rain storm", "goal match", "sofa", "bread cheese", "storm goal", ""]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_tokenizer(directory):
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": token_id, "content": token, "special": True}
            | dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
            for token_id, token in enumerate(TOKENS[:3])
        ],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "vocab": dict(map(reversed, enumerate(TOKENS))), "unk_token": "[UNK]"},
    }
    write_json(directory / "tokenizer.json", tokenizer)


def write_static_model(directory, config=None, **tensors):
    write_tokenizer(directory)
    write_json(directory / "config.json", {"model_type": "model2vec", **(config or {})})
    safetensors.numpy.save_file({"embeddings": EMBEDDINGS, **tensors}, directory / "model.safetensors")
    return directory


def write_transformer(directory, settings=None, filename="onnx/model.onnx"):
    """Write an ONNX model whose hidden states are the token embeddings."""
    write_tokenizer(directory)
    for name, content in {"config.json": {"model_type": "bert"}, **(settings or {})}.items():
        write_json(directory / name, content)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["embeddings", "input_ids"], ["last_hidden_state"])],
        "encoder",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["batch", "length", 32])],
        [numpy_helper.from_array(EMBEDDINGS, "embeddings")],
    )
    (directory / filename).parent.mkdir(exist_ok=True)
    onnx.save(
        helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)]), directory / filename
    )
    return directory


def pool_tokens(tokens, reduce=np.mean, embeddings=EMBEDDINGS):
    vector = reduce(embeddings[list(map(TOKENS.index, tokens.split()))], axis=0)
    return vector / np.linalg.norm(vector)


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


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, pool_tokens("[CLS] rain goal bread [SEP]")),
        (
            {"1_Pooling/config.json": {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}},
            pool_tokens("[CLS]"),
        ),
        ({"1_Pooling/config.json": {"pooling_mode": "max"}}, pool_tokens("[CLS] rain goal bread [SEP]", np.max)),
        ({"sentence_bert_config.json": {"max_seq_length": 4}}, pool_tokens("[CLS] rain goal [SEP]")),
        (
            {"config_sentence_transformers.json": {"prompts": {"query": "query "}}},
            pool_tokens("[CLS] query rain goal bread [SEP]"),
        ),
    ],
)
def test_transformer_applies_its_pooling_truncation_and_prompt_settings(tmp_path, settings, expected):
    model = load_sentence_model(write_transformer(tmp_path, settings, "onnx/model_quantized.onnx"))
    np.testing.assert_allclose(model.encode(["sofa", "rain goal bread", "a b"], is_query=True)[1], expected, atol=1e-6)


def test_a_converted_hub_model_inherits_the_settings_of_its_source_model(tmp_path, monkeypatch):
    config = {"model_type": "bert", "_name_or_path": "sentence-transformers/original"}
    write_transformer(tmp_path / "owner/converted", {"config.json": config}, "model.onnx")
    write_transformer(tmp_path / "sentence-transformers/original", {"1_Pooling/config.json": {"pooling_mode": "cls"}})

    def download_files(repository, filenames, optional_filenames=()):
        if not all((tmp_path / repository / name).exists() for name in filenames):
            raise HubFileNotFoundError(repository)
        return tmp_path / repository

    monkeypatch.setattr(sentence_models, "download_files", download_files)
    np.testing.assert_allclose(
        load_sentence_model("hf:owner/converted").encode(["rain"])[0], pool_tokens("[CLS]"), atol=1e-6
    )


def test_unusable_models_raise_without_a_request(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    (write_transformer(tmp_path / "corrupt") / "onnx/model.onnx").write_bytes(b"truncated")
    write_transformer(tmp_path / "dense", {"modules.json": [{"type": "sentence_transformers.models.Dense"}]})
    for source, fragment in {
        "saved_models/typo": "not a directory",
        tmp_path: "is neither",
        tmp_path / "corrupt": "corrupt or unsupported",
        tmp_path / "dense": "Dense",
    }.items():
        with pytest.raises(kw2v.Kw2vError, match=fragment):
            load_sentence_model(source)


@pytest.mark.parametrize("write_model", [write_static_model, write_transformer])
def test_a_sentence_model_supports_search_embeddings_duplicates_and_topics(fitted_model, tmp_path, write_model):
    index = kw2v.DocumentIndex(fitted_model, [*TEXTS, "couch"], sentence_model=write_model(tmp_path))
    assert index.search("couch", 2).index.tolist() == [6, 2]
    assert index.embeddings.shape == (7, 32 + 24)
    np.testing.assert_allclose(np.linalg.norm(index.embeddings, axis=1), [1, 1, 1, 1, 1, 0, 1], atol=1e-6)
    assert index.find_duplicates(0.7).groups.tolist() == [-1, -1, 0, -1, -1, -1, 0]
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
    model = load_sentence_model(write_transformer(tmp_path, {"sentence_bert_config.json": {"max_seq_length": 4}}))
    coverage = model.compute_coverage(["rain  goal", "rain goal sofa", "rain xyzzyx", "👍", " "])
    np.testing.assert_allclose(coverage, [1, 8 / 12, 4 / 10, 0, 0])


def test_the_hub_transformer_matches_a_paraphrase(fitted_model, monkeypatch):
    try:
        model = load_sentence_model("transformer")
    except HubUnreachableError:
        pytest.skip("The Hugging Face hub is unreachable.")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)  # Loading a cached model must make no request.
    assert load_sentence_model("transformer").fingerprint == model.fingerprint
    texts = ["the train was late", "my physician prescribed antibiotics", "we baked a cake"]
    assert kw2v.DocumentIndex(fitted_model, texts, sentence_model=model).search("doctor gives medicine").index[0] == 1

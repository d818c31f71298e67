"""Hub names, downloads and token embeddings, with the hub client mocked."""

import errno
import json

import huggingface_hub.constants
import numpy as np
import pytest
from safetensors.numpy import save_file

import kw2v
from kw2v.pretrained.huggingface import HubFileNotFoundError, HubUnreachableError, download_files, read_token_embeddings
from kw2v.pretrained.loading import load_pretrained

TOKENS = ["[UNK]", "tea", "coffee", "spade", "##s"]


class NotFoundError(OSError):
    response = type("Response", (), {"status_code": 404})


def write_model(directory, **tensors):
    model = {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
        "vocab": {token: token_id for token_id, token in enumerate(TOKENS)},
    }
    tokenizer = dict.fromkeys(["truncation", "padding", "normalizer", "post_processor", "decoder"])
    tokenizer |= {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "BertPreTokenizer"}, "model": model}
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file(tensors, directory / "model.safetensors")


@pytest.fixture
def requested_repositories(tmp_path, monkeypatch):
    """Mock the hub to answer 404, and return the list of requested repositories. The cache is `tmp_path/cache`."""
    repositories = []

    def mock_download(repository, filename):
        repositories.append(repository)
        raise NotFoundError

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", mock_download)
    return repositories


@pytest.mark.parametrize("name", ["saved_model/news", "clients/acme-2024", "minishlab/typo", "data/vectors.txt"])
def test_a_mistyped_path_is_never_sent_to_the_hub(name, requested_repositories, tmp_path):
    (tmp_path / "minishlab").mkdir()
    with pytest.raises(kw2v.Kw2vError, match="no source .* hf:OWNER/NAME"):
        load_pretrained(name)
    assert requested_repositories == []


@pytest.mark.parametrize("name", ["hf:someone/model", "sentence-transformers/model"])
def test_an_explicit_hub_name_is_requested(name, requested_repositories):
    with pytest.raises(HubFileNotFoundError):
        load_pretrained(name)
    assert requested_repositories == [name.removeprefix("hf:")]


def test_a_cached_model_loads_without_a_prefix_or_a_request(requested_repositories, tmp_path):
    repository = tmp_path / "cache/models--someone--model"
    write_model(repository / "snapshots/abc", embeddings=np.eye(5, dtype=np.float32))
    (repository / "snapshots/abc/README.md").write_text("---\nlicense: mit\n---\n")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    assert load_pretrained("someone/model").metadata == {"source": "someone/model", "revision": "abc", "licence": "mit"}
    assert requested_repositories == []


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(ConnectionError(), HubUnreachableError), (OSError(errno.ENOSPC, "Full"), kw2v.Kw2vError)],
)
def test_only_a_network_error_means_that_the_hub_is_unreachable(error, expected_type, monkeypatch):
    def raise_download_error(*_):
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_download_error)
    with pytest.raises(kw2v.Kw2vError, match="someone/model") as exception_info:
        download_files("someone/model", ["tokenizer.json"])
    assert exception_info.type is expected_type


def test_a_quantised_model2vec_model_maps_and_scales_its_rows(tmp_path):
    embeddings = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    mapping = np.array([0, 2, 2, 1, 0])
    weights = np.array([1, 0.5, 2, 3, 1], np.float32)
    write_model(tmp_path, embeddings=embeddings, mapping=mapping, weights=weights)
    expected = [embeddings[row] * weight for row, weight in zip(mapping, weights, strict=True)]
    np.testing.assert_array_equal(read_token_embeddings(tmp_path), expected)
    vectors = load_pretrained(tmp_path).vectors
    assert vectors.words == ["tea", "coffee", "spade"]
    assert vectors.similarity("tea", "coffee") == pytest.approx(1)

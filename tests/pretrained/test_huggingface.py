"""Hub names, revisions and download failures, against a mock hub on the loopback interface."""

import errno
import hashlib
import http.server
import shutil
import threading
import time

import huggingface_hub.constants
import numpy as np
import pytest
from model_samples import EMBEDDINGS, POOLING_FILE, TOKENS, pool_tokens, write_static_model, write_transformer

import kw2v
from kw2v.pretrained.huggingface import HubAccessError, HubUnreachableError
from kw2v.pretrained.loading import load_pretrained
from kw2v.pretrained.sentence_models import load_sentence_model

FIRST_COMMIT, SECOND_COMMIT = "a" * 40, "b" * 40
CLS_POOLING = {POOLING_FILE: {"pooling_mode": "cls"}}


class HubHandler(http.server.BaseHTTPRequestHandler):
    """Serves the files under `server.root / NAME / COMMIT`. Like a mirror, it gives no reason for a 404."""

    def do_GET(self):
        if "/resolve/" not in self.path:
            return self.send_error(404)
        _, _, name, _, revision, filename = self.path.split("/", 5)
        self.server.requested_files.append(filename)
        commits = sorted(path.name for path in self.server.root.glob(f"{name}/*"))
        if not commits:
            return self.send_error(401)
        commit = commits[-1] if revision == "main" else revision
        path = self.server.root / name / commit / filename
        if status := self.server.failures.get(filename) or (not path.is_file() and 404):
            return self.send_error(status)
        content = path.read_bytes()
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.root, server.requested_files, server.failures = tmp_path / "hub", [], {}
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache/hub"),
            "HF_ASSETS_CACHE": str(tmp_path / "cache/assets"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_ETAG_TIMEOUT": 60,
        }.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setattr(time, "sleep", lambda seconds: None)  # The client waits between retries.
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", ["saved_model/news", "sentence-transformers/model", "data/vectors.txt"])
@pytest.mark.parametrize("load_model", [load_pretrained, load_sentence_model])
def test_a_name_without_the_prefix_is_never_sent_to_the_hub(hub, load_model, name):
    with pytest.raises(kw2v.Kw2vError, match="hf:OWNER/NAME"):
        load_model(name)
    assert hub.requested_files == []


def test_an_unknown_repository_raises(hub):
    with pytest.raises(HubAccessError, match="owner/typo"):
        load_pretrained("hf:owner/typo")


def test_pretrained_embeddings_record_and_load_a_revision(hub):
    (write_static_model(hub.root / "model" / FIRST_COMMIT) / "README.md").write_text("---\nlicense: mit\n---\n")
    write_static_model(hub.root / "model" / SECOND_COMMIT, embeddings=-EMBEDDINGS)
    assert load_pretrained("hf:owner/model").metadata["revision"] == SECOND_COMMIT
    pretrained = load_pretrained(f"hf:owner/model@{FIRST_COMMIT}")
    assert pretrained.metadata == {"source": "owner/model", "revision": FIRST_COMMIT, "licence": "mit"}
    assert pretrained.vectors.words == TOKENS[3:]
    np.testing.assert_array_equal(pretrained.vectors.matrix, EMBEDDINGS[3:])


def test_a_reference_loads_its_revisions_of_a_conversion_and_of_the_original(hub, tmp_path):
    settings = {"config.json": {"model_type": "bert", "_name_or_path": "owner/original"}, POOLING_FILE: None}
    write_transformer(hub.root / "converted" / FIRST_COMMIT, settings)
    write_transformer(hub.root / "original" / FIRST_COMMIT, CLS_POOLING)
    reference = load_sentence_model("hf:owner/converted").reference
    for name in ("converted", "original"):
        write_transformer(hub.root / name / SECOND_COMMIT)
    shutil.rmtree(tmp_path / "cache")
    assert load_sentence_model("hf:owner/converted").fingerprint != reference.fingerprint
    np.testing.assert_allclose(reference.load_model().encode(["rain"])[0], pool_tokens("[CLS]"), atol=1e-6)


def test_external_weights_are_downloaded_and_a_cached_model_needs_no_request(hub):
    write_transformer(hub.root / "model" / FIRST_COMMIT, save_as_external_data=True, location="model.onnx_data")
    load_sentence_model("hf:owner/model")
    hub.requested_files.clear()
    embeddings = load_sentence_model("hf:owner/model").encode(["rain"])
    np.testing.assert_allclose(embeddings[0], pool_tokens("[CLS] rain [SEP]"), atol=1e-6)
    assert hub.requested_files == []


def test_a_failed_download_of_a_settings_file_raises_until_it_succeeds(hub):
    write_transformer(hub.root / "model" / FIRST_COMMIT, CLS_POOLING)
    hub.failures[POOLING_FILE] = 503
    with pytest.raises(HubUnreachableError, match=POOLING_FILE):
        load_sentence_model("hf:owner/model")
    hub.failures.clear()
    embeddings = load_sentence_model("hf:owner/model").encode(["rain"])
    np.testing.assert_allclose(embeddings[0], pool_tokens("[CLS]"), atol=1e-6)


def test_a_full_disk_is_not_reported_as_a_network_error(hub, monkeypatch):
    def raise_error(*_, **__):
        raise OSError(errno.ENOSPC, "Full")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_error)
    with pytest.raises(kw2v.Kw2vError, match="free space"):
        load_pretrained("hf:owner/model")

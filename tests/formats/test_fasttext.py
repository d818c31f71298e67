"""fastText's `.bin` models. gensim 4.4 trained the fixtures on synthetic texts and computed the expected vectors."""

import gzip
import json

import numpy as np
import pytest
from samples import REPOSITORY_ROOT

import kw2v

FIXTURES = REPOSITORY_ROOT / "tests/fixtures"


@pytest.mark.parametrize("filename", ["fasttext-3-6.bin", "fasttext-2-2.bin"])
def test_vocabulary_and_oov_words_have_fasttext_vectors(filename):
    expected = json.loads((FIXTURES / "fasttext-expected.json").read_bytes())[filename]
    expected_vectors = expected["vectors"]
    vectors = kw2v.load(FIXTURES / filename)
    assert vectors.words == expected["words"]
    assert len(expected_vectors) > len(vectors)
    np.testing.assert_allclose(vectors[list(expected_vectors)], list(expected_vectors.values()), atol=1e-6)
    expected_mean = np.mean([expected_vectors["Cafés"], expected_vectors["rain"]], axis=0)
    np.testing.assert_allclose(vectors.text_vectors(["Cafés, rain."])[0], expected_mean, atol=1e-6)


def test_a_compressed_model_loads_and_a_truncated_one_is_rejected(tmp_path):
    path = FIXTURES / "fasttext-3-6.bin"
    (tmp_path / "model.bin.gz").write_bytes(gzip.compress(path.read_bytes()))
    np.testing.assert_array_equal(kw2v.load(tmp_path / "model.bin.gz", limit=5).matrix, kw2v.load(path).matrix[:5])
    for size in (20, 200, 2000):
        (tmp_path / "truncated.bin").write_bytes(path.read_bytes()[:size])
        with pytest.raises(kw2v.Kw2vError, match="not a complete fastText model"):
            kw2v.load(tmp_path / "truncated.bin")

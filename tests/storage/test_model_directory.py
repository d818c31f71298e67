"""The storage schema, and corrupt or edited model directories."""

import json
import shutil

import numpy as np
import pytest
from samples import REPOSITORY_ROOT

import kw2v
from kw2v.settings import Settings
from kw2v.storage.model_directory import list_managed_files
from kw2v.storage.schema import deserialize, serialize
from kw2v.text.tokenizer_config import LanguageTraits, TokenizerConfig, build_tokenizer_config


@pytest.fixture
def directory(model_directory, tmp_path):
    return shutil.copytree(model_directory, tmp_path / "model")


def read_metadata(directory):
    return json.loads((directory / "kw2v.json").read_bytes())


def test_the_schema_keeps_the_stored_keys_of_format_version_2(model_directory):
    legacy_metadata = read_metadata(REPOSITORY_ROOT / "tests/fixtures/format-2")
    assert serialize(deserialize(TokenizerConfig, legacy_metadata["rule"])) == legacy_metadata["rule"]
    assert serialize(deserialize(Settings, legacy_metadata["settings"])).items() >= legacy_metadata["settings"].items()
    metadata = read_metadata(model_directory)
    assert metadata["format_version"] == 4
    assert metadata.keys() >= legacy_metadata.keys()
    assert metadata["sizes"].keys() == legacy_metadata["sizes"].keys()


def test_records_round_trip_and_missing_keys_take_legacy_defaults():
    config = build_tokenizer_config("cased", LanguageTraits(is_turkish=True))
    assert deserialize(TokenizerConfig, json.loads(json.dumps(serialize(config)))) == config
    assert deserialize(Settings, {"dim": 7}) == Settings(dim=7, balance=False, adjacent=0)


@pytest.mark.parametrize("filename", ["kw2v.json", "vocabulary.txt", "vectors.npy"])
def test_a_truncated_or_missing_file_error_names_the_file(filename, directory, cli):
    path = directory / filename
    path.write_bytes(path.read_bytes()[:150])
    cli("similar", "model", "bank").assert_error(filename, "corrupt")
    path.unlink()
    cli("similar", "model", "bank").assert_error(filename)


@pytest.mark.parametrize("filename", ["vectors.npy", "counts.npy", "center.npy", "context.npy"])
def test_a_zeroed_array_fails_its_checksum(filename, directory):
    path = directory / filename
    path.write_bytes(path.read_bytes()[:-16] + bytes(16))
    with pytest.raises(kw2v.Kw2vError, match=f"{filename} is corrupt or was edited: expected the checksum"):
        kw2v.load(directory).predict_contexts("bank")


def test_a_pickled_array_is_never_loaded(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "executed"), "w")

    # Format version 2 has no checksums, which would reject the file before NumPy reads it.
    directory = shutil.copytree(REPOSITORY_ROOT / "tests/fixtures/format-2-cbow", tmp_path / "model")
    np.save(directory / "vectors.npy", np.array([Payload()]), allow_pickle=True)
    with pytest.raises(kw2v.Kw2vError, match="vectors.npy"):
        kw2v.load(directory)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"format_version": 5}, "Upgrade kw2v"),
        ({"kind": "forecast"}, "got a 'forecast' model"),
        ({"sizes": {}}, "corrupt"),
    ],
)
def test_unusable_metadata_is_rejected(changes, expected_message, directory, cli):
    (directory / "kw2v.json").write_text(json.dumps(read_metadata(directory) | changes))
    cli("similar", "model", "bank").assert_error(expected_message)


def test_managed_files_are_exactly_those_that_kw2v_wrote(directory, tmp_path):
    expected = {path.name for path in directory.iterdir()}
    (directory / "notes.npy").touch()
    (tmp_path / "outside.txt").touch()
    (directory / "kw2v.json").write_text(json.dumps(read_metadata(directory) | {"files": ["../outside.txt"]}))
    assert list_managed_files(directory, "word2vec") == expected
    assert list_managed_files(directory, "sentiment") is None

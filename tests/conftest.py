import json
from typing import NamedTuple

import pytest
from hypothesis import settings
from samples import make_topic_texts

import kw2v
from kw2v.cli.main import main

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


class CommandResult(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str

    def parse_json(self):
        assert self.exit_status == 0, self.stderr
        return json.loads(self.stdout)

    def assert_error(self, *expected_fragments):
        """Assert a non-zero exit status, no output, and one line on stderr that contains `expected_fragments`."""
        assert self.exit_status != 0
        assert self.stdout == ""
        assert len(self.stderr.strip().splitlines()) == 1, self.stderr
        assert all(fragment in self.stderr for fragment in expected_fragments), self.stderr


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """A function that runs a command line in this process, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*argv):
        capsys.readouterr()
        return CommandResult(main([str(argument) for argument in argv]), *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def corpus_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "topics.txt"
    path.write_text("\n".join(make_topic_texts()) + "\n", encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def fitted_model():
    return kw2v.Word2Vec(dim=24, epochs=8, negatives=5, threads=1).fit(make_topic_texts())


@pytest.fixture(scope="session")
def model_directory(fitted_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "topics"
    fitted_model.save(directory)
    return directory


@pytest.fixture(autouse=True)
def isolated_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("KW2V_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))

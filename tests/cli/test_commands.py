import errno
import json
import shlex
import shutil

import numpy as np
import pytest
from samples import REPOSITORY_ROOT, run_python, start_python

import kw2v
from kw2v.storage.model_directory import create_model_output

FAST_OPTIONS = ["--dim", 8, "--epochs", 2, "--negatives", 5]
MODEL_FILES = set("kw2v.json vocabulary.txt vectors.npy model.keras saved_model loss.png pca.png report.html".split())


def list_filenames(directory):
    return {path.name for path in directory.iterdir()}


def test_train_py_writes_a_complete_model_and_logs_only_progress(corpus_file, tmp_path):
    process = start_python(REPOSITORY_ROOT / "train.py", corpus_file, *FAST_OPTIONS, "--json", cwd=tmp_path)
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    summary = json.loads(stdout)
    assert (summary["documents"], summary["vocabulary"], len(summary["losses"])) == (1200, 38, 2)
    assert summary["tokens"] == len(corpus_file.read_text("utf-8").split())
    assert summary["train_seconds"] > 0
    lines = filter(None, stderr.splitlines())
    assert all(line.startswith("Epoch") and "words/s" in line and "loss" in line for line in lines), stderr
    assert list_filenames(tmp_path / "saved_models") == {"topics"}
    assert list_filenames(tmp_path / "saved_models/topics") > MODEL_FILES


def test_a_command_that_creates_a_multiprocessing_lock_leaks_no_semaphore():
    script = "import tqdm, kw2v.cli.main; tqdm.tqdm.get_lock(); kw2v.cli.main.run([])"
    stdout, stderr = start_python("-c", script).communicate()
    assert "usage: kw2v" in stdout
    assert stderr == ""


def test_the_default_corpus_is_used_and_the_default_output_is_a_new_directory(cli, corpus_file, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/RedditNews.csv").write_bytes(b"News\n" + corpus_file.read_bytes())
    (tmp_path / "saved_models/RedditNews").mkdir(parents=True)
    result = cli("train", *FAST_OPTIONS)
    assert "training on data" in result.stderr
    for fragment in ("column 'News'", "1,200 documents", "Neighbours", "RedditNews-2"):
        assert fragment in result.stdout


def test_overwrite_replaces_only_a_model_and_only_with_a_complete_one(
    cli, corpus_file, fitted_model, tmp_path, monkeypatch
):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/notes.txt").write_text("keep")
    cli("train", corpus_file, "-o", "notes", "--overwrite").assert_error("notes", "not a model")
    fitted_model.save("model")
    (tmp_path / "model/notes.txt").write_text("keep")
    cli("train", corpus_file, "-o", "model").assert_error("--overwrite")

    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", raise_disk_full)
        result = cli("train", corpus_file, *FAST_OPTIONS, "-o", "model", "--overwrite")
    assert result.exit_status == 1
    assert "No space left" in result.stderr.splitlines()[-1]
    np.testing.assert_array_equal(kw2v.load("model").matrix, fitted_model.vectors_.matrix)
    assert cli("train", corpus_file, *FAST_OPTIONS, "-o", "model", "--overwrite").exit_status == 0
    assert kw2v.load("model").dim == 8
    assert (tmp_path / "model/notes.txt").read_text() == "keep"
    assert list_filenames(tmp_path) == {"notes", "model", "model-2"}
    assert kw2v.load("model-2").dim == 8  # The fallback output of the run whose plots failed.


def test_an_unwritable_or_locked_output_is_detected_before_reading(cli, tmp_path):
    (tmp_path / "empty.txt").touch()  # Reading it would raise a different error.
    cli("train", "empty.txt", "-o", "empty.txt/model").assert_error("Cannot write", "empty.txt")
    with create_model_output(tmp_path / "locked", overwrite=False):
        cli("train", "empty.txt", "-o", "locked").assert_error("Another")


@pytest.mark.parametrize(
    ("content", "options", "expected_fragments"),
    [
        (None, "", ["no file", "in.csv"]),
        ("", "", ["no words", "in.csv"]),
        ("Date,News\n", "", ["no words"]),
        ("Date,News\n2024-01-01,some words here\n", "--column Text", ["no column 'Text'", "'News'"]),
        ("one\ntwo\nthree\n", "--no-header", ["no couples", "two words"]),
        ("too short here\n", "--preset textbook --no-header", ["no couples", "--min-length"]),
        ("all of these are rare\n", "--min-count 2 --no-header", ["no couples", "--min-count"]),
        ("a b c\n", "--dim -3", ["--dim", "-3"]),
        ("a b c\n", "--dim many", ["--dim", "many"]),
        ("a b c\n", "--colour red", ["--colour"]),
        ("a b c\n", "--encoding klingon", ["--encoding klingon"]),
    ],
)
def test_invalid_input_gets_one_error_line_and_leaves_no_files(content, options, expected_fragments, cli, tmp_path):
    if content is not None:
        (tmp_path / "in.csv").write_text(content)
    cli("train", "in.csv", "-o", "model", *shlex.split(options)).assert_error(*expected_fragments)
    assert list_filenames(tmp_path) <= {"in.csv"}


def test_query_commands_match_the_python_api(cli, model_directory, fitted_model):
    vectors = fitted_model.vectors_
    neighbours = cli("similar", model_directory, "Rain", "--json").parse_json()
    assert [tuple(record.values()) for record in neighbours] == vectors.most_similar("rain")
    answer = cli("analogy", model_directory, "rain", "snow", "goal").stdout.split()[0]
    assert answer == vectors.analogy("rain", "snow", "goal")[0][0]
    assert cli("evaluate", model_directory, "--json").parse_json() == kw2v.evaluate(vectors)
    assert "covers 0 of" in cli("evaluate", model_directory).stdout
    cli("similar", model_directory, "rainn").assert_error("Did you mean 'rain'")
    cli("similar", "nowhere", "rain").assert_error("nowhere")


def test_export_replaces_a_file_only_with_overwrite(cli, model_directory):
    assert cli("export", model_directory, "v.bin").exit_status == 0
    cli("export", model_directory, "v.bin").assert_error("--overwrite")
    cli("export", model_directory, "v.xyz").assert_error("--format")
    assert cli("export", "v.bin", "v.txt.gz", "--limit", 5, "--json").parse_json()["words"] == 5
    assert len(kw2v.load("v.txt.gz")) == 5


def test_help_and_queries_import_no_slow_library(model_directory):
    script = f"""
import contextlib, sys
from kw2v.cli.main import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert main(["similar", {str(model_directory)!r}, "Rain!"]) == main(["evaluate", {str(model_directory)!r}]) == 0
print(sorted({{"tensorflow", "keras", "numba", "pandas", "sklearn", "matplotlib"}} & set(sys.modules)))
"""
    assert run_python("-c", script).splitlines()[-1] == "[]"


def test_output_uses_a_fallback_path_if_its_path_is_created_during_training(tmp_path):
    with (
        pytest.raises(kw2v.Kw2vError, match="model-2"),
        create_model_output(tmp_path / "model", False) as output,
        output.stage_files() as staging_directory,
    ):
        (staging_directory / "result").touch()
        (tmp_path / "model").write_text("another program's file")
    assert (tmp_path / "model-2/result").exists()


def test_export_never_replaces_its_input(cli, tmp_path):
    (tmp_path / "vectors.vec").write_text("2 1\na 1\nb 2\n")
    cli("export", "vectors.vec", "vectors.vec", "--limit", 1, "--overwrite").assert_error("is an input")
    assert len(kw2v.load(tmp_path / "vectors.vec")) == 2


@pytest.mark.parametrize(
    "command_line",
    [
        "search vectors.csv texts.txt a --output vectors.csv",
        "plot vectors.csv --output link.png",
        "export model model/vocabulary.txt",
        "export model/saved_model model/saved_model --limit 1",
        "embed model texts.txt --output model/vectors.npy",
        "report model --output model/vectors.npy",
    ],
)
def test_commands_never_replace_their_model(cli, tmp_path, model_directory, command_line):
    shutil.copytree(model_directory, tmp_path / "model")
    (tmp_path / "vectors.csv").write_text("a,1,0\nb,0,1\nc,1,1\n")
    (tmp_path / "texts.txt").write_text("a b\nb c\n")
    (tmp_path / "link.png").symlink_to("vectors.csv")
    cli(*command_line.split(), "--overwrite").assert_error("is an input")


def test_export_replaces_an_earlier_export_in_the_model_directory(cli, tmp_path, model_directory):
    shutil.copytree(model_directory, tmp_path / "model")
    (tmp_path / "model/export.vec").write_text("stale")
    cli("export", "model", "model/export.vec", "--overwrite")
    assert kw2v.load("model/export.vec").words == kw2v.load("model").words

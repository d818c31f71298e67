"""A failed or concurrent write never corrupts the existing output or loses a trained model."""

import json
import os
import shutil
import signal
import stat

import numpy as np
import pytest
from samples import make_topic_texts, run_python, start_python

import kw2v
from kw2v.files.writing.atomic_write import DirectoryOutput, remove_output_file, validate_outputs, write_atomically

FAST_SETTINGS = {"dim": 8, "epochs": 2, "negatives": 5, "threads": 1}
posix_only = pytest.mark.skipif(os.name != "posix", reason="Requires POSIX modes and signals.")


def raise_short_write(*_, **__):
    raise OSError("4000 requested and 12 written")  # NumPy's error on a full disk has no errno.


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def full_disk(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


def test_concurrent_write_to_the_same_path_is_refused(fitted_model, tmp_path):
    with write_atomically(tmp_path / "v.txt") as partial_path:
        partial_path.write_text("first")
        with pytest.raises(kw2v.Kw2vError, match="Another run"):
            kw2v.export(fitted_model.vectors_, tmp_path / "v.txt", overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


@posix_only
def test_remove_output_file_removes_the_files_of_a_killed_writer(tmp_path):
    code = (
        "import os, pathlib, sys; from kw2v.files.writing.atomic_write import write_atomically\n"
        "with write_atomically(pathlib.Path(sys.argv[1])) as path: path.write_text('half'); os.kill(os.getpid(), 9)"
    )
    process = start_python("-c", code, tmp_path / "run.npz")
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert sorted(path.name for path in tmp_path.iterdir()) == [".run.npz.lock", ".run.npz.partial"]
    remove_output_file(tmp_path / "run.npz")
    assert not list(tmp_path.iterdir())


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_overwritten_file_keeps_its_mode(mode, tmp_path):
    path = tmp_path / "v.txt"
    path.touch()
    path.chmod(mode)
    with write_atomically(path) as partial_path:
        partial_path.write_text("new")
        assert get_mode(partial_path.parent) == 0o700
    assert (path.read_text(), get_mode(path)) == ("new", mode)


@posix_only
def test_symbolic_link_is_followed(tmp_path):
    (tmp_path / "target").write_text("old")
    (tmp_path / "link.csv").symlink_to("target")
    with write_atomically(tmp_path / "link.csv") as partial_path:
        assert partial_path.suffix == ".csv"
        partial_path.write_text("new")
    assert (tmp_path / "link.csv").is_symlink()
    assert (tmp_path / "target").read_text() == "new"


@posix_only
@pytest.mark.parametrize(
    ("outputs", "inputs", "message"),
    [
        (["data/a.csv"], ["data/../data/a.csv"], "is an input"),
        (["link.csv"], [["data/a.csv"]], "is an input"),
        (["data/a.csv"], ["link.csv"], "is an input"),
        (["data/a.csv"], [None, "data"], "is an input"),
        (["o.csv", None, "./o.csv"], [], "Two outputs"),
        (["link.csv", "data/a.csv"], [], "Two outputs"),
    ],
)
def test_output_is_never_an_input_or_another_output(outputs, inputs, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.csv").touch()
    (tmp_path / "link.csv").symlink_to("data/a.csv")
    validate_outputs(["data/new.csv", None, None], inputs, overwrite=False)
    with pytest.raises(kw2v.Kw2vError, match=message):
        validate_outputs(outputs, inputs, overwrite=True)


@posix_only
def test_overwritten_directory_keeps_its_modes(tmp_path):
    directory = tmp_path / "model"
    directory.mkdir(0o700)
    (directory / "vectors").touch(0o600)
    with DirectoryOutput(directory, True, lambda _: ["vectors"]) as output, output.stage_files() as staging_directory:
        assert get_mode(staging_directory) == 0o700
        (staging_directory / "vectors").write_text("new")
    assert (directory / "vectors").read_text() == "new"
    assert (get_mode(directory), get_mode(directory / "vectors")) == (0o700, 0o600)


def test_user_file_with_a_managed_name_is_kept(fitted_model, tmp_path):
    fitted_model.save(tmp_path / "model")
    corpus = tmp_path / "model/phrases.txt"
    corpus.write_text(content := "\n".join(make_topic_texts(300)), "utf-8")
    kw2v.train(corpus, tmp_path / "model", overwrite=True, **FAST_SETTINGS)
    with pytest.raises(kw2v.Kw2vError, match="phrases.txt is yours.*model-2"):
        kw2v.train(corpus, tmp_path / "model", overwrite=True, phrases=True, **FAST_SETTINGS)
    assert corpus.read_text("utf-8") == content


def test_training_on_a_directory_skips_models_and_stores_no_path(tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(make_topic_texts(200)), "utf-8")
    (tmp_path / "divorce-papers.pdf").touch()
    first_summary, second_summary = (
        kw2v.train(tmp_path, tmp_path / "out" / name, **FAST_SETTINGS).summary for name in "ab"
    )
    assert (second_summary["tokens"], second_summary["left_out"]["folders that hold a model"]) == (
        first_summary["tokens"],
        1,
    )
    for name in ("kw2v.json", "report.html"):
        content = (tmp_path / "out/b" / name).read_text("utf-8")
        assert "divorce" not in content
        assert tmp_path.parent.name not in content


def test_working_directory_can_be_the_output(fitted_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inode = os.stat(".").st_ino
    for _ in range(2):
        fitted_model.save(".", overwrite=True)
    assert (os.stat(tmp_path).st_ino, len(kw2v.load("."))) == (inode, len(fitted_model.vectors_))


@pytest.mark.parametrize(
    "function",
    ["report.words_page.render_words_page", "report.plots.plot_words", "layers.saved_model.write_saved_model"],
)
def test_failed_optional_file_does_not_lose_the_vectors(function, fitted_model, tmp_path, monkeypatch):
    monkeypatch.setattr(f"kw2v.{function}", lambda *_, **__: 1 / 0)
    with pytest.raises(kw2v.Kw2vError, match="The rest is saved"):
        fitted_model.save(tmp_path / "model")
    np.testing.assert_array_equal(kw2v.load(tmp_path / "model").matrix, fitted_model.vectors_.matrix)


def test_failed_checkpoint_warns_and_training_continues(corpus_file, tmp_path, monkeypatch, full_disk):
    monkeypatch.setattr(np, "savez", raise_short_write)
    with pytest.warns(UserWarning, match="checkpoint.*No space left"):
        kw2v.train(corpus_file, tmp_path / "model", checkpoint_seconds=0, **FAST_SETTINGS)
    assert kw2v.load(tmp_path / "model").dim == 8


def test_failed_final_save_resumes_without_training(corpus_file, tmp_path, monkeypatch, full_disk):
    with monkeypatch.context() as patch:
        patch.setattr(np, "save", raise_short_write)
        with pytest.raises(kw2v.Kw2vError, match="No space left.*`resume=True`"):
            kw2v.train(corpus_file, tmp_path / "model", **FAST_SETTINGS)
    resumed_result = kw2v.train(corpus_file, tmp_path / "model", resume=True, **FAST_SETTINGS)
    assert resumed_result.summary["resumed_at"] == 1
    np.testing.assert_array_equal(
        resumed_result.vectors.matrix, kw2v.train(corpus_file, **FAST_SETTINGS).vectors.matrix
    )


def test_resume_does_not_replace_a_model_saved_after_the_checkpoint(corpus_file, fitted_model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(np, "save", raise_short_write)
        with pytest.raises(kw2v.Kw2vError):
            kw2v.train(corpus_file, tmp_path / "model", **FAST_SETTINGS)
    fitted_model.save(tmp_path / "model")
    os.utime(tmp_path / "model/kw2v.json", (0, 0))
    with pytest.raises(kw2v.Kw2vError, match="`overwrite=True`"):
        kw2v.train(corpus_file, tmp_path / "model", resume=True, **FAST_SETTINGS)


def test_help_is_flushed_to_a_pipe():
    assert "similar" in run_python("-m", "kw2v")


def test_json_keys_are_displayed_but_not_stored(tmp_path):
    records = [
        {"text": text, "replies": {"member4711": "so it was said to all of us"}} for text in make_topic_texts(100)
    ]
    (tmp_path / "posts.json").write_text(json.dumps(records))
    result = kw2v.train(tmp_path / "posts.json", tmp_path / "model", column="text", epochs=1, dim=8)
    assert "member4711" in str(result.summary["left_out"])
    assert not [path for path in tmp_path.glob("model/*.*") if b"member4711" in path.read_bytes()]

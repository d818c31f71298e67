"""Checkpoints, signals and resuming."""

import os
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest
from samples import build_test_corpus, make_topic_texts, start_python

import kw2v
from kw2v.errors import Kw2vError
from kw2v.training.checkpoint import Checkpoint
from kw2v.training.interrupts import TrainingInterrupt
from kw2v.training.trainer import Trainer

SETTINGS = {"dim": 8, "epochs": 3, "negatives": 5, "threads": 1}
STEP_COUNT = 66  # The minimum of 64, rounded up to whole epochs.
TEXTS = [*make_topic_texts(300), *["banks banker banked"] * 5]


def interrupt_training(corpus, output_directory, completed_fraction, optimizer=None):
    def send_signal(state, loss):
        if state.step == round(completed_fraction * state.step_count):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(TrainingInterrupt):
        Trainer(corpus, optimizer=optimizer, checkpoint=Checkpoint(output_directory)).train(on_step=send_signal)


def resume_training(corpus, output_directory, optimizer=None):
    return Trainer(corpus, optimizer=optimizer, checkpoint=Checkpoint(output_directory, resume=True)).train()


def assert_models_equal(actual, expected):
    assert actual.losses == expected.losses
    np.testing.assert_array_equal(actual.center, expected.center)
    np.testing.assert_array_equal(actual.context, expected.context)


@pytest.mark.parametrize(
    ("variant", "optimizer", "completed_fraction"),
    [
        ({}, None, 0.5),
        ({}, None, 21 / STEP_COUNT),
        ({"cbow": True}, None, 0.1),
        ({"subwords": True}, None, 0.8),
        ({"phrases": True}, None, 0.5),
        ({"step": "graph"}, None, 0.5),
        ({}, "adam", 0.5),
    ],
    ids=str,
)
def test_a_resumed_run_is_bit_identical_to_an_uninterrupted_one(variant, optimizer, completed_fraction, tmp_path):
    corpus = build_test_corpus(TEXTS, **SETTINGS, **variant)
    interrupt_training(corpus, tmp_path / "run", completed_fraction, optimizer)
    resumed = resume_training(corpus, tmp_path / "run", optimizer)
    assert resumed.statistics["resumed_at"] == (round(completed_fraction * STEP_COUNT) + 1) / STEP_COUNT
    assert_models_equal(resumed, Trainer(corpus, optimizer=optimizer).train())


@pytest.mark.parametrize("direct_step_count", [7, 1000])
def test_steps_during_the_tensorflow_import_equal_those_of_fit(direct_step_count):
    corpus = build_test_corpus(TEXTS, **SETTINGS)
    trainer = Trainer(corpus)
    import_thread = SimpleNamespace(is_alive=lambda: trainer.state.step < direct_step_count)
    assert_models_equal(trainer.train(import_thread=import_thread), Trainer(corpus).train())


def test_resume_rejects_mismatched_corpus_settings_or_optimizer(tmp_path):
    corpus = build_test_corpus(TEXTS, **SETTINGS, decay=False, balance=False, step="graph")
    trainer = Trainer(corpus, checkpoint=Checkpoint(tmp_path / "graph"))
    trainer.save_checkpoint(trainer.backend.get_matrices())
    with pytest.raises(Kw2vError, match="`optimizer=None`, not Adam"):
        resume_training(corpus, tmp_path / "graph", "adam")

    interrupt_training(build_test_corpus(TEXTS, **SETTINGS), tmp_path / "run", 0.5)
    for corpus, message in (
        (build_test_corpus(TEXTS[::-1], **SETTINGS), "corpus has changed"),
        (build_test_corpus(TEXTS[1:], **SETTINGS), "corpus has changed"),
        (build_test_corpus(TEXTS, **SETTINGS, window=2), "`window=8`, not 2"),
    ):
        with pytest.raises(Kw2vError, match=message):
            resume_training(corpus, tmp_path / "run")


def test_a_corrupt_checkpoint_is_reported(tmp_path):
    corpus = build_test_corpus(TEXTS, **SETTINGS)
    interrupt_training(corpus, tmp_path / "run", 0.5)
    path = tmp_path / "run.checkpoint.npz"
    content = path.read_bytes()
    path.write_bytes(content[:400] + bytes(64) + content[464:])
    with pytest.raises(Kw2vError, match=r"run\.checkpoint\.npz"):
        resume_training(corpus, tmp_path / "run")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL] if os.name == "posix" else [])
def test_an_interrupted_command_resumes_and_keeps_the_existing_model(
    signal_number, cli, corpus_file, model_directory, tmp_path
):
    model_directory.copy(tmp_path / "model")
    command = ["train", corpus_file, "-o", "model", "--dim", 8, "--epochs", 400, "--negatives", 5]
    process = start_python("-m", "kw2v", *command, "--overwrite", "--checkpoint-seconds", 0)
    while not (tmp_path / "model.checkpoint.npz").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal_number)
    stderr = process.communicate()[1]
    if signal_number == signal.SIGINT:
        assert (process.returncode, "--resume" in stderr, "Traceback" in stderr) == (130, True, False)
    np.testing.assert_array_equal(kw2v.load("model").matrix, kw2v.load(model_directory).matrix)
    cli(*command).assert_error("--resume")
    summary = cli(*command, "--resume", "--json").parse_json()
    assert (summary["resumed_at"] > 0, len(summary["losses"]), kw2v.load("model").dim) == (True, 400, 8)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_the_temporary_and_lock_files_of_a_killed_checkpoint_are_removed(cli, corpus_file, tmp_path):
    (tmp_path / ".partial.model.checkpoint.npz").write_bytes(b"PK")
    (tmp_path / ".model.checkpoint.npz.lock").touch()
    cli("train", corpus_file, "-o", "model", "--dim", 8, "--epochs", 1, "--negatives", 5, "--json").parse_json()
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_failed_save_keeps_a_checkpoint_that_resumes_without_training(tmp_path, monkeypatch):
    def raise_error(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("kw2v.api.save.write_word2vec", raise_error)
        with pytest.raises(Kw2vError, match="kept in .*model.checkpoint.npz"):
            kw2v.train(TEXTS, tmp_path / "model", **SETTINGS)
    assert kw2v.train(TEXTS, tmp_path / "model", resume=True, **SETTINGS).summary["resumed_at"] == 1
    np.testing.assert_array_equal(kw2v.load(tmp_path / "model").matrix, kw2v.train(TEXTS, **SETTINGS).vectors.matrix)


def test_a_repeatable_multithreaded_run_resumes_bit_identically(tmp_path):
    texts = make_topic_texts(8000)
    settings = {**SETTINGS, "repeatable": True, "sample": 0}
    corpus = build_test_corpus(texts, **settings | {"threads": 3})
    interrupt_training(corpus, tmp_path / "run", 0.4)
    assert_models_equal(resume_training(corpus, tmp_path / "run"), Trainer(corpus).train())
    with pytest.raises(Kw2vError, match="`threads=3`, not 2"):
        resume_training(build_test_corpus(texts, **settings | {"threads": 2}), tmp_path / "run")

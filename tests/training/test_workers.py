"""Workers under MPICH's launcher `mpiexec.gforker`, over shared memory. Nothing listens on the network.

Each worker imports TensorFlow, so one launch runs several scenarios of `worker_scenarios.py`.
"""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from samples import REPOSITORY_ROOT, make_topic_texts, run_python, start_python
from worker_scenarios import TEXTS, make_addends

import kw2v
from kw2v.kernels.worker_updates import apply_updates, encode_updates, sum_bfloat16
from kw2v.settings import count_usable_cores

SCENARIO_SCRIPT = Path(__file__).with_name("worker_scenarios.py")
needs_launcher = pytest.mark.skipif(sys.platform == "win32", reason="MPICH has no build for Windows")


def launch_python(worker_count, directory, *argv):
    launcher = Path(sysconfig.get_path("scripts"), "mpiexec.gforker")
    python_path = os.pathsep.join([str(REPOSITORY_ROOT), str(REPOSITORY_ROOT / "tests")])
    return subprocess.run(
        [launcher, "-maxtime", "240", "-n", str(worker_count), sys.executable, *argv],
        env={**os.environ, "UCX_TLS": "sm,self", "PYTHONPATH": python_path},
        cwd=directory,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def read_outcomes(directory, scenario):
    return [json.loads(path.read_bytes()) for path in sorted(directory.glob(f"{scenario}-*.json"))]


@pytest.mark.parametrize(
    ("updates", "expected"),
    [
        ([[1, 0], [0, 2]], [1, 2]),
        ([[1, 2], [1, 2]], [1, 2]),
        ([[1, 2], [-1, -2]], [0, 0]),
        ([[2, 0], [2, 2]], [2.4, 1.2]),
    ],
    ids=["orthogonal", "equal", "opposite", "correlated"],
)
def test_merged_updates_range_from_their_sum_to_their_mean(updates, expected):
    merged = np.ones((3, 2), np.float32)
    row_ids = [np.array([1])]
    matrices = np.ones((2, 3, 8), np.float32)[:, :, :2]  # Padded rows, as in the CPU backend.
    matrices[:, 1] += updates
    messages = np.array([encode_updates([matrix], [merged], row_ids, 2) for matrix in matrices])
    totals = sum_bfloat16(messages.reshape(2, -1)).reshape(messages[0].shape)
    matrices[0, 1] += 10  # An update during the reduction.
    apply_updates([matrices[0]], [merged], row_ids, messages[0], totals)
    np.testing.assert_allclose(merged - 1, [[0, 0], expected, [0, 0]], atol=1e-6)
    np.testing.assert_allclose(matrices[0] - merged, [[0, 0], [10, 10], [0, 0]], atol=1e-5)


def check_collectives_equal_numpy_on_every_worker(directory):
    first, *others = read_outcomes(directory, "collectives")
    assert others == [first, first]
    totals = np.array(first["totals"], np.uint16).view(ml_dtypes.bfloat16).astype(float)
    np.testing.assert_allclose(totals, make_addends(3).astype(float).sum(axis=0), rtol=2**-8)
    assert (first["flags"], first["lengths"]) == ([False, True, True], [0, 1, 2])


def check_uneven_shards_hold_each_token_once(directory):
    outcomes = read_outcomes(directory, "shard")
    shards = np.array([outcome["shard"] for outcome in outcomes])
    assert shards[0].sum() > 1.5 * shards[1].sum()
    assert [outcome["counts"] for outcome in outcomes] == [shards.sum(axis=0).tolist()] * 3


def check_a_waiting_worker_does_not_spin(directory):
    assert max(read_outcomes(directory, "wait")) < 0.2


def check_all_end_with_the_same_model_and_divide_the_cores(directory):
    first, *others = read_outcomes(directory, "train")
    assert others == [first, first]
    assert (first["workers"], first["documents"], first["tokens"]) == (3, 801, len(" ".join(TEXTS).split()))
    assert first["purity"] > 0.8
    assert first["threads"] == max(1, count_usable_cores() // 3)


def check_mismatched_inputs_are_refused(directory):
    for scenario, expected in {
        "setting": "`window`: 3 and 4",
        "stop_words": "`stop_words`",
        "content": "the content of the corpus",
        "pretrained": "`pretrained`",
    }.items():
        first, *others = read_outcomes(directory, scenario)
        assert others == [first, first]
        assert f"Workers 0 and 2 differ in {expected}" in first


def check_an_exception_in_one_is_raised_in_all(directory):
    message = "Worker 1 stopped: ZeroDivisionError: division by zero"
    assert read_outcomes(directory, "error") == [message, "division by zero", message]
    assert (directory / "failed.checkpoint.npz").exists()


def check_an_interrupt_in_one_stops_all_with_a_checkpoint(directory):
    assert ["`resume=True`" in message for message in read_outcomes(directory, "interrupt")] == [True] * 3
    assert (directory / "interrupted.checkpoint.npz").exists()


def check_a_callback_in_one_stops_all_with_the_same_model(directory):
    first, *others = read_outcomes(directory, "stop")
    assert others == [first, first]
    assert len(first["losses"]) == 2


def check_only_the_chief_prints_and_writes(directory):
    (exit_status, stdout, _), *others = read_outcomes(directory, "command")
    assert (exit_status, json.loads(stdout)["workers"]) == (0, 3)
    assert others == [[0, "", ""]] * 2
    assert [path.name for path in directory.glob("model*")] == ["model0"]
    assert "bank" in kw2v.load(directory / "model0")


def check_the_command_prints_an_error_once(directory):
    for scenario, expected in {
        "existing_output": "--overwrite",
        "missing_file": "absent.txt",
        "usage": "--unknown",
    }.items():
        exit_statuses, stdouts, stderrs = zip(*read_outcomes(directory, scenario), strict=True)
        assert 0 not in exit_statuses
        assert (stdouts, stderrs[1:]) == (("", "", ""), ("", ""))
        assert [expected in line for line in stderrs[0].splitlines()] == [True]


@needs_launcher
def test_three_workers(tmp_path, subtests):
    """Subtests share one launch. A module's fixture would be repeated by each process of pytest-xdist."""
    (tmp_path / "corpus.txt").write_text("\n".join(make_topic_texts(200)), encoding="utf-8")
    scenarios = """collectives shard wait train setting stop_words content pretrained error interrupt stop
        command existing_output missing_file usage""".split()
    process = launch_python(3, tmp_path, SCENARIO_SCRIPT, *scenarios)
    assert process.returncode == 0, process.stderr
    for name, check in globals().items():
        if name.startswith("check_"):
            with subtests.test(name):
                check(tmp_path)


@needs_launcher
def test_a_killed_worker_ends_the_other_and_both_resume(tmp_path):
    # This launcher's exit status ignores signals, so its report is checked.
    assert "signaled with Killed" in launch_python(2, tmp_path, SCENARIO_SCRIPT, "kill").stderr
    assert read_outcomes(tmp_path, "kill") == []
    assert not (tmp_path / "killed").exists()
    process = launch_python(2, tmp_path, SCENARIO_SCRIPT, "resume")
    assert process.returncode == 0, process.stderr
    chief, worker = read_outcomes(tmp_path, "resume")
    assert chief == worker
    assert 0.3 < chief["resumed_at"] < 0.5
    assert chief["purity"] > 0.8
    assert [path.name for path in tmp_path.glob("*killed*")] == ["killed"]


@needs_launcher
def test_a_failed_worker_aborts_one_that_does_not_respond(tmp_path):
    process = launch_python(2, tmp_path, SCENARIO_SCRIPT, "abort")
    assert process.returncode != 0
    assert process.stderr.count("Worker 1 stopped: The disk is full.") == 1
    assert "Timeout" not in process.stderr


@needs_launcher
def test_a_launcher_without_the_extra_gets_one_line(corpus_file, tmp_path):
    script = "import sys; sys.modules['mpi4py'] = None; from kw2v.cli.main import run; run()"
    process = launch_python(3, tmp_path, "-c", script, "train", corpus_file)
    assert process.returncode != 0
    assert ["kw2v[mpi]" in line for line in process.stderr.splitlines()] == [True]
    assert not list(tmp_path.iterdir())


@needs_launcher
def test_a_launcher_that_mpi_does_not_recognize_is_reported(corpus_file, tmp_path):
    environment = {"SLURM_STEP_NUM_TASKS": "4", "UCX_TLS": "sm,self"}
    process = start_python("-m", "kw2v", "train", corpus_file, environment=environment, cwd=tmp_path)
    assert ["did not connect them" in line for line in process.communicate()[1].splitlines()] == [True]
    assert process.returncode == 1


def test_without_a_launcher_mpi4py_is_not_imported():
    script = """
import sys
from kw2v.api import train
from kw2v.training.distributed.launcher import join_cluster
with join_cluster() as cluster:
    print(cluster, "mpi4py" in sys.modules)
"""
    # The script of a batch job has SLURM_NTASKS, although it is a single process.
    environment = {"SLURM_NTASKS": "4", "TF_CONFIG": '{"cluster": {"worker": ["127.0.0.1:1"]}}'}
    assert run_python("-c", script, environment=environment).split() == ["None", "False"]


def test_a_tf_config_with_several_workers_shows_the_new_command(cli, corpus_file, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {"chief": ["127.0.0.1:1"], "worker": ["127.0.0.1:2"]}}))
    cli("train", corpus_file).assert_error("TF_CONFIG", "mpiexec -n 2 kw2v train")

"""Workers under MPICH's launcher `mpiexec.gforker`, over shared memory. Nothing listens on the network.

Each worker imports TensorFlow, so one launch runs several scenarios of `worker_scenarios.py`.
"""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from samples import REPOSITORY_ROOT, run_python, start_python

from kw2v.kernels.worker_updates import apply_updates, encode_updates, sum_bfloat16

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

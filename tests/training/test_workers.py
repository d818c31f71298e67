"""Clusters on the loopback interface. Most tests run each worker in a thread."""

import contextlib
import json
import socket
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import compute_topic_purity, make_topic_texts, start_python

import kw2v
from kw2v.kernels.cpu_backend import CpuBackend
from kw2v.kernels.worker_updates import add_bfloat16, apply_updates, encode_updates
from kw2v.training.distributed import workers
from kw2v.training.distributed.cluster import Address, Cluster
from kw2v.training.trainer import Trainer

SETTINGS = {"dim": 16, "epochs": 3, "sample": 0, "negatives": 5, "threads": 1}
current_worker = threading.local()


def reserve_addresses(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [Address(*listener.getsockname()) for listener in listeners]


def format_config(addresses, rank):
    return json.dumps({"cluster": {"worker": list(map(str, addresses))}, "task": {"type": "worker", "index": rank}})


@pytest.fixture
def run_workers(monkeypatch):
    """Calls `action(rank)` in two threads, each with its own TF_CONFIG, and returns their completed futures."""
    parse_config = workers.parse_cluster_config

    def run(action):
        addresses = reserve_addresses(2)
        monkeypatch.setattr(
            workers, "parse_cluster_config", lambda _: parse_config(format_config(addresses, current_worker.rank))
        )

        def run_worker(rank):
            current_worker.rank = rank
            return action(rank)

        with ThreadPoolExecutor(2) as executor:
            return [executor.submit(run_worker, rank) for rank in range(2)]

    return run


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
    row_ids = np.array([1])
    matrices = np.ones((2, 3, 8), np.float32)[:, :, :2]  # Padded rows, as in the CPU backend.
    matrices[:, 1] += updates
    messages = np.empty((2, 1, 3), np.uint16)
    for matrix, message in zip(matrices, messages, strict=True):
        encode_updates(matrix, merged, row_ids, message)
    add_bfloat16(messages[1, 0], messages[0, 0])
    matrices[0, 1] += 10  # An update during the all-reduce.
    apply_updates(matrices[0], merged, row_ids, *messages)
    np.testing.assert_allclose(merged - 1, [[0, 0], expected, [0, 0]], atol=1e-6)
    np.testing.assert_allclose(matrices[0] - merged, [[0, 0], [10, 10], [0, 0]], atol=1e-5)


@pytest.mark.parametrize("worker_count", [2, 3, 5])
@pytest.mark.parametrize("value_count", [1, 1_000_003])
def test_collectives_equal_numpy_on_every_worker(worker_count, value_count):
    addresses = reserve_addresses(worker_count)
    values = np.random.default_rng(0).normal(size=(worker_count, value_count))

    def run_worker(rank):
        with contextlib.closing(Cluster(addresses, rank, 100)) as cluster:
            bfloat16_bits = (values[rank].astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
            rounded = (cluster.all_reduce(bfloat16_bits, add_bfloat16).astype(np.uint32) << 16).view(np.float32)
            return cluster.all_reduce(values[rank]), rounded, cluster.gather(b"x" * rank)

    with ThreadPoolExecutor(worker_count) as executor:
        results = list(executor.map(run_worker, range(worker_count)))
    np.testing.assert_allclose(results[0][0], values.sum(axis=0), atol=1e-12)
    np.testing.assert_allclose(results[0][1], values.sum(axis=0), atol=0.03 * worker_count)
    assert results[0][2] == [b"x" * rank for rank in range(worker_count)]
    for result in results[1:]:
        np.testing.assert_equal(result, results[0])


def test_a_worker_listens_only_on_its_address_until_its_predecessor_connects(monkeypatch):
    addresses = reserve_addresses(2)
    listeners = {}
    is_listening = threading.Event()
    create_server = socket.create_server

    def record_listener(*arguments, **keywords):
        listener = create_server(*arguments, **keywords)
        listeners[listener.getsockname()] = listener
        is_listening.set()
        return listener

    monkeypatch.setattr(socket, "create_server", record_listener)
    with ThreadPoolExecutor(2) as executor:
        first = executor.submit(Cluster, addresses, 0, 100)
        is_listening.wait()
        with socket.create_connection(addresses[0]) as health_check:
            health_check.sendall(b"GET / HTTP/1.0\r\n\r\n")
        clusters = [Cluster(addresses, 1, 100), first.result()]
        assert list(executor.map(Cluster.gather, clusters, [b"second", b"first"])) == [[b"first", b"second"]] * 2
    assert {address: listener.fileno() for address, listener in listeners.items()} == dict.fromkeys(addresses, -1)
    for cluster in clusters:
        cluster.close()


def test_two_workers_with_uneven_shards_train_each_document_once(run_workers, tmp_path, monkeypatch):
    texts = [
        text if index % 2 else f"{text} {text} {text} only{index % 10}"
        for index, text in enumerate(make_topic_texts(801))
    ]
    true_centers = defaultdict(list)
    train_batch = CpuBackend.train_batch

    def record_centers(backend, batch, learning_rate):
        true_centers[current_worker.rank].extend(batch[0][batch[1].any(axis=1), 0])
        return train_batch(backend, batch, learning_rate)

    monkeypatch.setattr(CpuBackend, "train_batch", record_centers)
    futures = run_workers(lambda rank: kw2v.train(texts, tmp_path / f"model{rank}", **SETTINGS).state)
    chief, worker = (future.result() for future in futures)
    assert len(true_centers[0]) > 2 * len(true_centers[1])
    np.testing.assert_array_equal(np.bincount(true_centers[0] + true_centers[1]), 3 * chief.counts)
    np.testing.assert_array_equal(chief.center, worker.center)
    np.testing.assert_array_equal(chief.context, worker.context)
    assert chief.losses == worker.losses
    assert (chief.statistics["documents"], chief.statistics["tokens"]) == (801, len(" ".join(texts).split()))
    assert compute_topic_purity(kw2v.load(tmp_path / "model0")) > 0.8
    assert not (tmp_path / "model1").exists()


@pytest.mark.parametrize("failing_rank", [0, 1])
def test_a_failed_worker_stops_the_other_and_both_resume(failing_rank, run_workers, corpus_file, tmp_path, monkeypatch):
    train_step = Trainer.train_step

    def fail_at_step_50(trainer, *arguments):
        if (current_worker.rank, trainer.state.step) == (failing_rank, 50):
            raise MemoryError
        train_step(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train_step", fail_at_step_50)
        futures = run_workers(lambda _: kw2v.train(corpus_file, tmp_path / "model", checkpoint_seconds=0, **SETTINGS))
    with pytest.raises(kw2v.Kw2vError, match="Another worker has stopped.*`resume=True`"):
        futures[1 - failing_rank].result()
    futures = run_workers(lambda _: kw2v.train(corpus_file, tmp_path / "model", resume=True, **SETTINGS))
    assert futures[0].result().summary["resumed_at"] == futures[1].result().summary["resumed_at"] > 0.2
    assert compute_topic_purity(kw2v.load(tmp_path / "model")) > 0.8


def test_an_error_on_the_chief_stops_every_worker(run_workers, corpus_file, model_directory):
    chief_future, worker_future = run_workers(lambda _: kw2v.train(corpus_file, model_directory))
    assert "`overwrite=True`" in str(chief_future.exception())
    assert str(worker_future.exception()) == f"Worker 0 stopped: {chief_future.exception()}"


def test_worker_processes_with_different_settings_are_refused(corpus_file, tmp_path):
    addresses = reserve_addresses(2)
    command = ["-m", "kw2v", "train", corpus_file, "--dim"]
    processes = [
        start_python(*command, 8 + rank, environment={"TF_CONFIG": format_config(addresses, rank)}, cwd=tmp_path)
        for rank in range(2)
    ]
    for process in processes:
        stderr = process.communicate()[1]
        assert (process.returncode, "--dim" in stderr.splitlines()[-1]) == (1, True), stderr
    assert not list(tmp_path.iterdir())


def test_a_missing_worker_and_an_occupied_port_are_reported():
    addresses = reserve_addresses(2)
    with pytest.raises(kw2v.Kw2vError, match=f"Worker 1 at {addresses[1]} did not join"):
        Cluster(addresses, 0, 0.2)
    with socket.create_server(addresses[0]), pytest.raises(kw2v.Kw2vError, match=f"Cannot listen on {addresses[0]}"):
        Cluster(addresses, 0, 0.2)


@pytest.mark.parametrize(("address", "index"), [("127.0.0.1:1", 5), ("127.0.0.1", 0), (":1", 0)])
def test_an_invalid_config_is_reported(address, index, cli, corpus_file, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", format_config([address], index))
    cli("train", corpus_file).assert_error("TF_CONFIG", "HOST:PORT")

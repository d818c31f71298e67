"""The program that `test_workers.py` runs under the launcher: `worker_scenarios.py SCENARIO ...`.

Each scenario's return value, or its error message, is written to `SCENARIO-RANK.json` in the working directory.
"""

import contextlib
import io
import json
import os
import signal
import sys
import time
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
from samples import compute_topic_purity, make_topic_texts

import kw2v
from kw2v.cli.main import main
from kw2v.corpus.builder import build_corpus
from kw2v.corpus.documents import DocumentReader
from kw2v.settings import Settings
from kw2v.training.distributed import cluster as cluster_module
from kw2v.training.distributed.launcher import join_cluster

RANK = int(os.environ.get("PMI_RANK", 0))
SETTINGS = {"dim": 16, "epochs": 3, "sample": 0, "negatives": 5}
# Every sixth text is three times as long, so the shard of worker 0 is the largest of two or three.
TEXTS = [text if index % 6 else f"{text} {text} {text}" for index, text in enumerate(make_topic_texts(801))]


def train_and_describe(texts=TEXTS, output=None, **keywords):
    result = kw2v.train(texts, output, **SETTINGS | keywords)
    return {
        **{name: result.summary[name] for name in ("documents", "tokens", "losses", "workers", "resumed_at")},
        "threads": result.summary["settings"]["threads"],
        "checksum": zlib.crc32(result.vectors.matrix.tobytes()),
        "purity": compute_topic_purity(result.vectors),
    }


def create_step_callback(action):
    """Return callbacks that call `action(model)` on worker 1 after step 10 of the second epoch."""
    import keras

    epochs = []
    callback = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda epoch, logs: epochs.append(epoch),
        on_train_batch_end=lambda step, logs: (RANK, epochs[-1], step) == (1, 1, 10) and action(callback.model),
    )
    return [callback]


def make_addends(worker_count):
    return np.random.default_rng(0).normal(size=(worker_count, 600, 101)).astype(ml_dtypes.bfloat16)


def run_collectives():
    with join_cluster() as cluster:
        values = make_addends(cluster.size)[RANK].view(np.uint16)
        totals, flags = cluster.start_reduction(values, [False, RANK == 1, True]).result()
        return {"totals": totals.tolist(), "flags": flags, "lengths": list(map(len, cluster.gather(b"x" * RANK)))}


def count_shard():
    with join_cluster() as cluster:
        corpus = build_corpus(DocumentReader(TEXTS), Settings.from_overrides(), workers=cluster)
    return {"shard": np.bincount(corpus.token_ids).tolist(), "counts": corpus.counts.tolist()}


def wait_for_slow_chief():
    """Return the fraction of a core that waiting takes."""
    with join_cluster() as cluster:
        start_times = np.array([time.process_time(), time.monotonic()])
        time.sleep(0.5 * (RANK == 0))
        cluster.gather(b"")
        cpu_seconds, seconds = [time.process_time(), time.monotonic()] - start_times
    return cpu_seconds / seconds


def fail_while_chief_is_busy():
    cluster_module._ABORT_TIMEOUT_SECONDS = 0.1
    with join_cluster():
        if RANK == 1:
            raise kw2v.Kw2vError("The disk is full.")
        time.sleep(200)


def run_command(*argv):
    with contextlib.redirect_stdout(io.StringIO()) as stdout, contextlib.redirect_stderr(io.StringIO()) as stderr:
        return main(argv), stdout.getvalue(), stderr.getvalue()


def train_with_action(action, output):
    return train_and_describe(output=output, checkpoint_seconds=0, callbacks=create_step_callback(action))


def make_vectors(seed):
    words = sorted(set(" ".join(TEXTS).split()))
    return kw2v.WordVectors(words, np.random.default_rng(seed).normal(size=(len(words), 16)).astype(np.float32))


SCENARIOS = {
    "collectives": run_collectives,
    "shard": count_shard,
    "wait": wait_for_slow_chief,
    "abort": fail_while_chief_is_busy,
    "train": train_and_describe,
    "setting": lambda: train_and_describe(window=3 + (RANK == 2)),
    "stop_words": lambda: train_and_describe(stop_words=["a" if RANK == 2 else "the"]),
    # Only the order of two documents differs.
    "content": lambda: train_and_describe([*TEXTS[:-2], *TEXTS[:-3:-1]] if RANK == 2 else TEXTS),
    "pretrained": lambda: train_and_describe(pretrained=make_vectors(int(RANK == 2))),
    "command": lambda: run_command("train", "corpus.txt", "--epochs", "2", "--json", "--output", f"model{RANK}"),
    "existing_output": lambda: run_command("train", "corpus.txt", "--output", "model0"),
    "missing_file": lambda: run_command("train", "absent.txt" if RANK == 1 else "corpus.txt"),
    "usage": lambda: run_command("train", "--unknown"),
    "error": lambda: train_with_action(lambda _: 1 / 0, "failed"),
    "interrupt": lambda: train_with_action(lambda _: signal.raise_signal(signal.SIGINT), "interrupted"),
    "stop": lambda: train_with_action(lambda model: setattr(model, "stop_training", True), None),
    "kill": lambda: train_with_action(lambda _: signal.raise_signal(signal.SIGKILL), "killed"),
    "resume": lambda: train_and_describe(output="killed", resume=True),
}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        try:
            outcome = SCENARIOS[name]()
        except (kw2v.Kw2vError, ZeroDivisionError, KeyboardInterrupt) as error:
            outcome = str(error)
        Path(f"{name}-{RANK}.json").write_text(json.dumps(outcome), encoding="utf-8")

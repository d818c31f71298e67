"""Joining the cluster that `TF_CONFIG` describes."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping

from kw2v.errors import Kw2vError, format_value
from kw2v.progress import log_progress
from kw2v.settings import validate_number
from kw2v.training.checkpoint import find_changed_setting
from kw2v.training.distributed.cluster import Address, Cluster

DEFAULT_TIMEOUT_SECONDS = 120.0
_EXAMPLE_CONFIG = '{"cluster": {"worker": ["HOST:PORT", "HOST:PORT"]}, "task": {"type": "worker", "index": 0}}'


def _parse_address(text: str) -> Address:
    host, _, port = text.rpartition(":")
    if not (host := host.strip("[]")) or not 0 < int(port) < 2**16:  # An empty host would bind every interface.
        raise ValueError(text)
    return Address(host, int(port))


def parse_cluster_config(text: str) -> tuple[list[Address], int]:
    """Return the workers' addresses and this worker's rank. The task `chief`, or else worker 0, has rank 0."""
    try:
        config = json.loads(text or "{}")
        if not config.get("cluster"):
            return [], 0
        addresses = {
            (task_type, index): _parse_address(address)
            for task_type in ("chief", "worker")
            for index, address in enumerate(config["cluster"].get(task_type, []))
        }
        return list(addresses.values()), list(addresses).index((config["task"]["type"], int(config["task"]["index"])))
    except ValueError, LookupError, TypeError, AttributeError:
        raise Kw2vError(
            f"Expected TF_CONFIG to list this worker in its cluster, as in {_EXAMPLE_CONFIG}, "
            f"got {format_value(text, 200)}."
        ) from None


@contextlib.contextmanager
def join_cluster(
    timeout: float | None, shared_settings: Mapping[str, object], verbose: bool
) -> Iterator[Cluster | None]:
    """Yield the cluster once all workers have joined with equal `shared_settings`.

    Yields None if `timeout` is None or `TF_CONFIG` lists no other worker.
    """
    addresses, rank = ([], 0) if timeout is None else parse_cluster_config(os.environ.get("TF_CONFIG", ""))
    if len(addresses) < 2:
        yield None
        return
    timeout = validate_number("worker_timeout", timeout, float, 1, 10**6)
    log_progress(f"Worker {rank} of {len(addresses)}: waiting for the others.", verbose)
    with contextlib.closing(Cluster(addresses, rank, timeout)) as cluster:
        for worker_rank, worker_settings in enumerate(
            map(json.loads, cluster.gather(json.dumps(shared_settings).encode()))
        ):
            if name := find_changed_setting(shared_settings, worker_settings):
                raise Kw2vError(
                    f"Worker {worker_rank} has `{name}={worker_settings.get(name)}`, not {shared_settings[name]}. "
                    "Start every worker with the same settings."
                )
        yield cluster

"""The previous signature of `join_cluster`."""

import contextlib
from collections.abc import Iterator, Mapping

from kw2v.training.distributed import launcher
from kw2v.training.distributed.cluster import Cluster

DEFAULT_TIMEOUT_SECONDS = 120.0


@contextlib.contextmanager
def join_cluster(timeout: float | None, settings: Mapping[str, object], verbose: bool) -> Iterator[Cluster | None]:
    with launcher.join_cluster(timeout is not None) as cluster:
        if cluster:
            cluster.require_equal(settings)
        yield cluster

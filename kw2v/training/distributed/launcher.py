"""Detecting an MPI launcher, and joining the workers that it started. Without one, mpi4py is never imported."""

import contextlib
import os
import platform
import re
from collections.abc import Iterator

from kw2v.errors import Kw2vError
from kw2v.training.distributed.cluster import Cluster

# Set by Open MPI, by MPICH and its derivatives, and by `srun`. SLURM_NTASKS is also set for the batch script itself.
_WORKER_COUNT_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_LOCAL_RANK_VARIABLES = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID", "PMI_RANK")

_cluster: Cluster | None = None  # The one that this process joined last.


def is_chief() -> bool:
    """Return False only if this process has joined a cluster with a rank above 0, and so must not print or write."""
    return _cluster is None or _cluster.rank == 0


def _read_variable(names: tuple[str, ...]) -> int:
    """Return the value of the first environment variable of `names` that is set, or else 0."""
    return int(next(filter(None, map(os.environ.get, names)), 0))


def _count_workers() -> int:
    """Return the number of workers that a launcher started, or 0. Raises if only TF_CONFIG lists several."""
    worker_count = _read_variable(_WORKER_COUNT_VARIABLES)
    address_count = len(re.findall(r':\d+"', os.environ.get("TF_CONFIG", "")))
    if worker_count < 2 <= address_count:  # Each would train a separate model.
        raise Kw2vError(
            f"TF_CONFIG lists {address_count} workers, but kw2v starts workers through MPI. Unset TF_CONFIG, "
            f"install kw2v[mpi], and run: mpiexec -n {address_count} kw2v train CORPUS --output DIR"
        )
    return worker_count


def _create_cluster(worker_count: int) -> Cluster:
    try:
        from mpi4py import MPI

        if MPI.COMM_WORLD.size > 1:
            return Cluster(MPI.COMM_WORLD.Dup())
        cause = f"{MPI.get_vendor()[0]} did not connect them. Use its own mpiexec, or add --mpi=pmi2 to srun."
    except ImportError, RuntimeError:  # The latter if mpi4py finds no MPI library.
        cause = f"{platform.node()} cannot load MPI. Install the extra on every machine: pip install 'kw2v[mpi]'"
    if _read_variable(_LOCAL_RANK_VARIABLES) > 0:  # Each machine's first worker reports the error.
        raise SystemExit(1)
    raise Kw2vError(f"A launcher started {worker_count} workers, but {cause}")


@contextlib.contextmanager
def join_cluster(is_enabled: bool = True) -> Iterator[Cluster | None]:
    """Yield the cluster, or None without a launcher. An exception in one worker's block raises one in every worker's.

    A nested call yields the same cluster. The outermost block ends once it has ended on all workers.
    """
    global _cluster
    if not is_enabled or (worker_count := _count_workers()) < 2:
        yield None
    elif _cluster and _cluster.is_open:
        yield _cluster
    else:
        with _create_cluster(worker_count) as _cluster:
            yield _cluster

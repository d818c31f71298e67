"""Collective operations over a ring of TCP connections.

TensorFlow's gRPC server always listens on 0.0.0.0 and executes the graphs that it receives, so it is not used.
A worker here listens on its own address until its predecessor has connected, and receives only bytes and numbers.
"""

import contextlib
import operator
import socket
import struct
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from kw2v.arrays import Array
from kw2v.errors import Kw2vError

_HANDSHAKE = struct.Struct("<4sII")  # Protocol identifier, the sender's rank, the number of workers.
_PROTOCOL_ID = b"kw2v"
_HANDSHAKE_TIMEOUT_SECONDS = 5
_RETRY_INTERVAL_SECONDS = 0.05


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def _listen(address: Address) -> socket.socket:
    try:
        return socket.create_server(address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET)
    except OSError as error:
        raise Kw2vError(
            f"Cannot listen on {address}, this worker's address in TF_CONFIG: {error.strerror}. "
            "Use an address of this machine and a free port."
        ) from None


def _connect(address: Address, handshake: bytes, deadline: float) -> socket.socket:
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        try:
            connection = socket.create_connection(address, remaining_seconds)
        except OSError:  # The other worker may not have started yet.
            time.sleep(_RETRY_INTERVAL_SECONDS)
        else:
            connection.sendall(handshake)
            return connection
    raise TimeoutError


def _accept(listener: socket.socket, expected_handshake: bytes, deadline: float) -> socket.socket:
    """Return the first connection that sends `expected_handshake`. Others, such as health checks, are closed."""
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        listener.settimeout(remaining_seconds)
        connection, _ = listener.accept()
        connection.settimeout(_HANDSHAKE_TIMEOUT_SECONDS)
        with contextlib.suppress(OSError):
            if connection.recv(len(expected_handshake)) == expected_handshake:
                return connection
        connection.close()
    raise TimeoutError


class Cluster:
    """Worker `rank` of `addresses`. It sends to the next worker and receives from the previous one."""

    def __init__(self, addresses: list[Address], rank: int, timeout: float) -> None:
        self.rank = rank
        self.size = size = len(addresses)
        self.summed_byte_count = 0
        self._timeout = timeout
        deadline = time.monotonic() + timeout
        with _listen(addresses[rank]) as listener, contextlib.ExitStack() as stack:
            try:
                peer_rank = (rank + 1) % size
                handshake = _HANDSHAKE.pack(_PROTOCOL_ID, rank, size)
                self._output = stack.enter_context(_connect(addresses[peer_rank], handshake, deadline))
                peer_rank = (rank - 1) % size
                handshake = _HANDSHAKE.pack(_PROTOCOL_ID, peer_rank, size)
                self._input = stack.enter_context(_accept(listener, handshake, deadline))
            except OSError:
                raise Kw2vError(
                    f"Worker {peer_rank} at {addresses[peer_rank]} did not join within `worker_timeout={timeout:g}` "
                    "seconds. Start every worker with the same cluster in TF_CONFIG."
                ) from None
            stack.pop_all()
        for connection in (self._output, self._input):
            connection.settimeout(timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._sender = ThreadPoolExecutor(1)

    def close(self) -> None:
        """Close both connections, which makes the neighbours' pending operations fail at once."""
        for connection in (self._output, self._input):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()

    def _send(self, content: memoryview) -> None:
        while content:  # The timeout of `sendall` would cover the whole message.
            content = content[self._output.send(content) :]

    def _exchange(self, outgoing: Array, incoming: Array) -> None:
        """Send `outgoing` to the next worker while filling `incoming` from the previous one."""
        send_future = self._sender.submit(self._send, outgoing.view(np.uint8).data)
        buffer = incoming.view(np.uint8).data
        try:
            while buffer:
                if (byte_count := self._input.recv_into(buffer)) == 0:
                    raise ConnectionError
                buffer = buffer[byte_count:]
            send_future.result()
        except OSError:
            self.close()
            raise Kw2vError(
                f"Another worker has stopped, or did not respond within {self._timeout:g} s. "
                "Restart all workers with `resume=True`."
            ) from None

    def _all_gather(self, segments: list[Array]) -> None:
        """Fill each `segments[n]` in place with worker n's `segments[n]`."""
        for offset in range(self.size - 1):
            self._exchange(segments[self.rank - offset], segments[self.rank - offset - 1])

    def all_reduce(self, values: Array, add_in_place: Callable[[Array, Array], object] = operator.iadd) -> Array:
        """Return the sum of `values` over all workers, which is bit-identical on each."""
        totals = values.copy()
        self.summed_byte_count += totals.nbytes
        segments = np.array_split(totals.reshape(-1), self.size)
        for offset in range(1, self.size):  # Reduce-scatter: worker n ends with the sum of segment n.
            target = segments[self.rank - offset - 1]
            received = np.empty_like(target)
            self._exchange(segments[self.rank - offset], received)
            add_in_place(target, received)
        self._all_gather(segments)
        return totals

    def gather(self, message: bytes) -> list[bytes]:
        """Return every worker's `message`, in order of rank."""
        lengths = np.full((self.size, 1), len(message), np.int64)
        self._all_gather(list(lengths))
        segments = [np.empty(length, np.uint8) for length in lengths[:, 0]]
        segments[self.rank] = np.frombuffer(message, np.uint8)
        self._all_gather(segments)
        return [segment.tobytes() for segment in segments]

    def propagate_errors[T](self, action: Callable[[], T]) -> T:
        """Return `action()`. If it raises `Kw2vError` on any worker, all workers raise that message."""
        try:
            result = action()
        except Kw2vError as error:
            self.gather(str(error).encode(errors="replace"))
            raise
        for rank, message in enumerate(self.gather(b"")):
            if message:
                raise Kw2vError(f"Worker {rank} stopped: {message.decode()}")
        return result

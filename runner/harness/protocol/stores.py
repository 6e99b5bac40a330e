"""The key-value store through which a launcher's processes talk, and queues of messages in it."""

import itertools
import os
import socket
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from runner.harness.protocol.messages import START_UP_TIMEOUT

_FOREVER = timedelta(days=20)


def serve(listener: socket.socket) -> Any:
    """Serve a store on `listener`. The store lasts as long as the returned object."""
    dist = _distributed()
    host, port = listener.getsockname()[:2]
    return dist.TCPStore(
        "::1" if host == "::" else "127.0.0.1",
        port,
        is_master=True,
        wait_for_workers=False,
        master_listen_fd=listener.detach(),
    )


def connect(host: str, port: int, prefix: str, patient: bool = True) -> Any:
    """Return a client of the store. `get` blocks a client, so each thread needs its own.

    A `patient` client waits for a key for as long as it takes.
    """
    dist = _distributed()
    store = dist.TCPStore(host, port, timeout=timedelta(seconds=START_UP_TIMEOUT))
    if patient:
        store.set_timeout(_FOREVER)
    return dist.PrefixStore(prefix, store)


def _distributed() -> Any:
    """Import torch.distributed so that it logs only errors.

    It would otherwise warn about each client that has no name in DNS, once for every worker.
    """
    quiet = "TORCH_CPP_LOG_LEVEL" not in os.environ
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # torch reads this as it loads
    import torch.distributed as dist

    if quiet:  # workers keep their warnings
        del os.environ["TORCH_CPP_LOG_LEVEL"]
    return dist


def post(store: Any, queue: str, message: bytes) -> str:
    """Append `message` to `queue`, and return the message's key."""
    key = f"{queue}/{store.add(queue, 1)}"
    store.set(key, message)
    return key


def read(store: Any, queue: str, consume: bool = False) -> Iterator[bytes]:
    """Yield the messages of `queue` in order, waiting for each. `consume` deletes them after."""
    for number in itertools.count(1):
        yield store.get(f"{queue}/{number}")
        if consume:
            store.delete_key(f"{queue}/{number}")

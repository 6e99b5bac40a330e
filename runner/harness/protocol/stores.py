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
    """The store lasts as long as the object that is returned."""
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
    """A client. `get` blocks it, so use one a thread."""
    dist = _distributed()
    store = dist.TCPStore(host, port, timeout=timedelta(seconds=START_UP_TIMEOUT))
    if patient:
        store.set_timeout(_FOREVER)
    return dist.PrefixStore(prefix, store)


def _distributed() -> Any:
    """Without its warning for each client that has no name in DNS, which is every worker's."""
    quiet = "TORCH_CPP_LOG_LEVEL" not in os.environ
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # read as torch loads
    import torch.distributed as dist

    if quiet:  # workers keep their warnings
        del os.environ["TORCH_CPP_LOG_LEVEL"]
    return dist


def post(store: Any, queue: str, message: bytes) -> str:
    """Returns the message's key."""
    key = f"{queue}/{store.add(queue, 1)}"
    store.set(key, message)
    return key


def read(store: Any, queue: str, consume: bool = False) -> Iterator[bytes]:
    for number in itertools.count(1):
        yield store.get(f"{queue}/{number}")
        if consume:
            store.delete_key(f"{queue}/{number}")

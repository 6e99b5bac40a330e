"""Peer access between the GPUs of this process.

Without an NVSwitch a GPU can have only eight peers at once, so each point gives back the access
that it does not need. Points that need the same, as the sizes of a sweep do, change nothing.
"""

from collections.abc import Iterable

import torch

from runner.gpu import runtime
from runner.model.errors import Unsupported

Pair = tuple[torch.device, torch.device]

_enabled: set[Pair] = set()  # the first of each pair can address the second


def connect_only(pairs: Iterable[Pair]) -> None:
    """Let the two GPUs of each pair address each other. No earlier point's work may still run."""
    wanted = {(a, b) for pair in pairs for a, b in (pair, pair[::-1]) if a != b}
    for device, peer in _enabled - wanted:
        runtime.disable_peer_access(device, peer)
        _enabled.remove((device, peer))
    for device, peer in wanted - _enabled:
        try:
            runtime.enable_peer_access(device, peer)
        except runtime.TooManyPeers:
            raise Unsupported(
                f"GPU {device.index} or {peer.index} can take no more peers; use transfer=pinned"
            ) from None
        _enabled.add((device, peer))

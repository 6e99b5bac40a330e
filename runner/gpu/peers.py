"""Peer access between the GPUs of this process.

Without an NVSwitch a GPU can have only eight peers at once, so each point gives back the access
that it does not need. Nothing changes between the sizes of a sweep, which need the same access.
"""

from collections.abc import Iterable

import torch

from runner.gpu import runtime
from runner.model.errors import Unsupported

Pair = tuple[torch.device, torch.device]

_enabled: set[Pair] = set()  # the first of each pair can address the second


def connect_only(pairs: Iterable[Pair]) -> None:
    """Let the two GPUs of each pair address each other, and take back all other peer access.

    No earlier point's work may still run.
    """
    wanted = set()
    for one, other in pairs:
        if one != other:
            wanted |= {(one, other), (other, one)}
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

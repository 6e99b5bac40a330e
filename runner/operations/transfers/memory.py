"""Host memory of a given kind on a given NUMA node, and data to copy."""

import ctypes
import math

import torch

from runner.gpu import runtime
from runner.harness.worker import data
from runner.machine import numa

_PAGE = 4096


def host_bytes(nbytes: int, pinned: bool, node: int | None = None) -> torch.Tensor:
    with numa.on_node(node):
        if pinned:
            return runtime.pinned(nbytes, placed=node is not None)
        # The buffer gets whole pages, since two buffers that share a page could not both be
        # registered.
        whole = torch.empty(nbytes + 2 * _PAGE, dtype=torch.uint8)
        start = -whole.data_ptr() % _PAGE
        tensor = whole[start : start + nbytes]
        if len(numa.nodes()) > 1:  # the first touch of a page decides which node holds it
            ctypes.memset(tensor.data_ptr(), 0, nbytes)
        return tensor


def byte_period(number: int) -> torch.Tensor:
    """Return the pattern of a point's copy `number`. The patterns differ, so mix-ups show."""
    return data.pattern(1, torch.uint8).period([0], start=97 * number)


def pieces(tensor: torch.Tensor, count: int) -> tuple[torch.Tensor, ...]:
    """Cut a byte tensor into at most `count` nearly equal parts, aligned to 16 bytes or a page."""
    share = math.ceil(len(tensor) / count)
    unit = _PAGE if share >= 64 * _PAGE else 16
    return tuple(tensor.split(math.ceil(share / unit) * unit))

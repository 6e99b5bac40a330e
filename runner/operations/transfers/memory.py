"""Host memory of a given kind on a given NUMA node, and data to copy."""

import ctypes

import torch

from runner.gpu import runtime
from runner.harness.worker import data
from runner.machine import numa

_PAGE = 4096


def host_bytes(nbytes: int, pinned: bool, node: int | None = None) -> torch.Tensor:
    with numa.on_node(node):
        if pinned:
            return runtime.pinned(nbytes, placed=node is not None)
        # Whole pages of its own: two buffers that share one could not both be registered.
        whole = torch.empty(nbytes + 2 * _PAGE, dtype=torch.uint8)
        tensor = whole[-whole.data_ptr() % _PAGE :][:nbytes]
        if len(numa.nodes()) > 1:  # a page lies where the thread that first touches it says
            ctypes.memset(tensor.data_ptr(), 0, nbytes)
        return tensor


def byte_period(number: int) -> torch.Tensor:
    """The pattern of a point's copy `number`, so that crossed copies are caught."""
    return data.pattern(1, torch.uint8).period([0], start=97 * number)


def pieces(tensor: torch.Tensor, count: int) -> tuple[torch.Tensor, ...]:
    """At most `count` nearly equal parts of a byte tensor, each starting on 16 bytes or a page."""
    share = -(-len(tensor) // count)
    unit = _PAGE if share >= 64 * _PAGE else 16
    return tuple(tensor.split(-(-share // unit) * unit))

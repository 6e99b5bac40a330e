"""Where devices hang on the host, and putting host memory on a chosen NUMA node."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runner.model.errors import Unsupported

_NODES = Path("/sys/devices/system/node")
_DEVICES = Path("/sys/bus/pci/devices")
_SET_MEMPOLICY = {"x86_64": 238, "aarch64": 237, "ppc64le": 261}
_DEFAULT, _BIND = 0, 2


def nodes() -> list[int]:
    return _numbers(_NODES / "has_memory")


def closed() -> list[int]:
    """Return the nodes on which `on_node` cannot put memory."""
    found = []
    for node in nodes():
        try:
            with on_node(node):
                pass
        except Unsupported:
            found.append(node)
    return found


def host_bridge(bus_id: str) -> str | None:
    """Return the root of the device's PCIe tree, such as pci0000:3a."""
    parts = (_DEVICES / bus_id).resolve().parts
    return next((part for part in parts if part.startswith("pci") and ":" in part), None)


def of_device(bus_id: str) -> int | None:
    known = nodes()
    if len(known) == 1:
        return known[0]
    try:
        node = int((_DEVICES / bus_id / "numa_node").read_text())
    except (OSError, ValueError):
        return None
    return node if node in known else None


@contextmanager
def on_node(node: int | None) -> Iterator[None]:
    """Pages that this thread touches first inside the block lie on `node`.

    Containers often forbid memory policies. Running on the node's cores then has the same effect.
    """
    if node is None or nodes() == [node]:
        yield
        return
    before = os.sched_getaffinity(0)
    near = before.intersection(_numbers(_NODES / f"node{node}" / "cpulist"))
    is_bound = _set_policy(_BIND, node)
    if not is_bound and not near:
        raise Unsupported(
            f"this process may use neither the cores nor the memory of NUMA node {node}"
        )
    try:
        os.sched_setaffinity(0, near or before)
        yield
    finally:
        _set_policy(_DEFAULT, None)
        os.sched_setaffinity(0, before)


def _set_policy(mode: int, node: int | None) -> bool:
    """Set this thread's memory policy, and return whether the kernel accepted it."""
    number = _SET_MEMPOLICY.get(platform.machine())
    if number is None:
        return False
    mask = (ctypes.c_uint64 * 17)()
    if node is not None:
        mask[node // 64] = 1 << (node % 64)
    return bool(ctypes.CDLL(None).syscall(number, mode, mask, ctypes.c_ulong(1025)) == 0)


def _numbers(path: Path) -> list[int]:
    """Read a list in the kernel's format. For example, `0-3,8` gives [0, 1, 2, 3, 8]."""
    try:
        spans = [span.split("-") for span in path.read_text().strip().split(",") if span]
    except OSError:
        return []
    return [number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)]

"""Machines of any size. Each function returns the links of one family.

The first argument is the shape, such as (4, 8) for `rails_4x8`. Its product is the number of
GPUs. The other arguments are the family's settings, and the docstring is its line in `list`.
"""

from collections.abc import Callable, Iterator
from itertools import combinations, product
from math import prod

from runner.model.errors import UsageError
from runner.model.topology import Link

Shape = tuple[int, ...]

# The dies of a box of eight MI250 that Infinity Fabric joins, by the number of links between them.
_MI250_PAIRS = {
    4: [(die, die + 1) for die in range(0, 16, 2)],
    2: [(0, 4), (3, 7), (8, 12), (11, 15)],
    1: [
        *[(1, 5), (2, 6), (4, 6), (5, 6), (5, 7)],  # within the lower half
        *[(9, 13), (10, 14), (12, 14), (13, 14), (13, 15)],  # within the upper half
        *[(0, 8), (1, 9), (1, 10), (2, 9), (2, 10), (3, 11)],  # between the halves
    ],
}
_MI250_DIES = 16


def switch(shape: Shape, gb_s: float = 300, latency_us: float = 1) -> Iterator[Link]:
    """One switch with a port for each GPU: switch_8"""
    for rank in range(_one_number(shape)):
        yield Link((rank, "switch"), gb_s, latency_us)


def full_mesh(shape: Shape, gb_s: float = 50, latency_us: float = 1) -> Iterator[Link]:
    """A link between every two GPUs: full_mesh_8"""
    for pair in combinations(range(_one_number(shape)), 2):
        yield Link(pair, gb_s, latency_us)


def ring(shape: Shape, gb_s: float = 50, latency_us: float = 1) -> Iterator[Link]:
    """Each GPU is linked to the next, and the last to the first: ring_16"""
    return torus((_one_number(shape),), gb_s, latency_us)


def mesh(shape: Shape, gb_s: float = 50, latency_us: float = 1) -> Iterator[Link]:
    """A grid of any dimensions, whose neighbours are linked: mesh_4x4"""
    for pair in _neighbours(shape, wraps=False):
        yield Link(pair, gb_s, latency_us)


def torus(shape: Shape, gb_s: float = 50, latency_us: float = 1) -> Iterator[Link]:
    """A mesh whose opposite edges are linked too: torus_4x4x2"""
    for pair in _neighbours(shape, wraps=True):
        yield Link(pair, gb_s, latency_us)


def rails(
    shape: Shape,
    gb_s: float = 300,
    latency_us: float = 1,
    rails: int | None = None,
    network_gb_s: float = 25,
    network_latency_us: float = 1,
) -> Iterator[Link]:
    """NVSwitch boxes, with a network card on a rail for each GPU: rails_4x8 has 4 boxes of 8"""
    boxes, per_box = _boxes(shape, usual=8)
    rails = rails or per_box
    if rails > per_box:
        raise UsageError(f"boxes of {per_box} GPUs cannot be on {rails} rails")
    for rank in range(boxes * per_box):
        box, place = divmod(rank, per_box)
        if per_box > 1:
            yield Link((rank, f"nvswitch{box}"), gb_s, latency_us)
        if boxes > 1:
            yield Link((rank, f"rail{place % rails}"), network_gb_s, network_latency_us)


def mi250(
    shape: Shape,
    gb_s: float = 50,
    latency_us: float = 1,
    network_gb_s: float = 16,
    network_latency_us: float = 1,
) -> Iterator[Link]:
    """Boxes of 16 MI250 dies, each die with its share of the network: mi250_4x16"""
    boxes, per_box = _boxes(shape, usual=_MI250_DIES)
    if per_box != _MI250_DIES:
        raise UsageError(f"a box has {_MI250_DIES} dies, not {per_box}")
    for first in range(0, boxes * per_box, per_box):
        for count, pairs in _MI250_PAIRS.items():
            for one, other in pairs:
                yield Link((first + one, first + other), count * gb_s, latency_us)
    if boxes > 1:
        for rank in range(boxes * per_box):
            yield Link((rank, "network"), network_gb_s, network_latency_us)


def pcie_tree(
    shape: Shape, gb_s: float = 25, latency_us: float = 1, uplink_gb_s: float | None = None
) -> Iterator[Link]:
    """PCIe switches under a root: pcie_tree_2x4 has 2 switches of 4 GPUs"""
    if len(shape) == 1:
        shape = _boxes(shape, usual=2)
    # A level without a fork would only pass bytes on, and at the top it would be a dead end.
    forks = [count for count in shape if count > 1]
    for depth in range(1, len(forks) + 1):
        for rank, path in enumerate(product(*map(range, forks[:depth]))):
            if depth == len(forks):
                yield Link((rank, _pcie_switch(path[:-1])), gb_s, latency_us)
            else:
                ends = (_pcie_switch(path), _pcie_switch(path[:-1]))
                yield Link(ends, uplink_gb_s or gb_s, latency_us)


FAMILIES: dict[str, Callable[..., Iterator[Link]]] = {
    family.__name__: family
    for family in (switch, full_mesh, ring, mesh, torus, rails, mi250, pcie_tree)
}
GRIDS = ("mesh", "torus")  # a number of GPUs does not tell their shape


def _one_number(shape: Shape) -> int:
    if len(shape) > 1:
        raise UsageError(f"its size is one number, such as {prod(shape)}")
    return shape[0]


def _boxes(shape: Shape, usual: int) -> tuple[int, int]:
    """Return the number of boxes, and the GPUs in each. One number counts all GPUs."""
    if len(shape) > 2:
        raise UsageError(f"its size is one number or two, such as 2x{usual}")
    if len(shape) == 2:
        return shape[0], shape[1]
    if shape[0] < usual:
        return 1, shape[0]
    if shape[0] % usual:
        raise UsageError(
            f"{shape[0]} GPUs do not divide into sets of {usual}. Give two numbers, as in 2x{usual}"
        )
    return shape[0] // usual, usual


def _neighbours(shape: Shape, wraps: bool) -> Iterator[tuple[int, int]]:
    """Yield each pair of neighbours once. The last dimension counts fastest."""
    for rank, position in enumerate(product(*map(range, shape))):
        for dimension, length in enumerate(shape):
            stride = prod(shape[dimension + 1 :])
            if position[dimension] < length - 1:
                yield rank, rank + stride
            elif wraps and length > 2:
                yield rank - (length - 1) * stride, rank


def _pcie_switch(path: Shape) -> str:
    return "pcie" + ".".join(map(str, path)) if path else "root"

"""A topology as arrays, for NumPy and SciPy."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from runner.model.topology import End, Topology

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Graph:
    """The vertices are the ranks, and then the switches. An *arc* is one direction of a link.

    Link k of the topology is arc 2k as it is written, and arc 2k + 1 the other way.
    """

    gpus: int
    ends: tuple[End, ...]  # of each vertex
    tails: Ints  # the vertex that each arc leaves
    heads: Ints  # the vertex that each arc enters
    rates: Floats  # bytes a second
    latencies: Floats  # seconds

    @property
    def vertices(self) -> int:
        return len(self.ends)

    @property
    def arcs(self) -> int:
        return len(self.rates)


@lru_cache(maxsize=8)
def graph_of(topology: Topology) -> Graph:
    ends = (*range(topology.gpus), *topology.switches)
    vertex = {end: number for number, end in enumerate(ends)}
    pairs = np.array([[vertex[end] for end in link.between] for link in topology.links], np.int64)
    return Graph(
        gpus=topology.gpus,
        ends=ends,
        tails=pairs.ravel(),
        heads=pairs[:, ::-1].ravel(),
        rates=np.repeat([link.gb_s * 1e9 for link in topology.links], 2),
        latencies=np.repeat([link.latency_us * 1e-6 for link in topology.links], 2),
    )

"""Hold a topology to the collectives that ran on its machine, so that none beats its bound."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from runner.analysis.links.pair_rates import is_large
from runner.model.collectives import ALIGNMENT
from runner.model.topology import Link, Topology
from runner.topologies.bounds import bound_s


def excess_rate(topology: Topology, rows: pd.DataFrame) -> float:
    """Return the most that a large collective exceeds its bound's rate by, as a factor, or 0."""
    return max(_bounds_over_times(topology, rows[is_large(rows)]), default=0)


def held_to(rows: pd.DataFrame, topology: Topology) -> Topology:
    """Return the topology with rates and latencies that the rows do not beat."""
    faster = max(excess_rate(topology, rows), 1)
    without_bytes = rows.assign(size_bytes=ALIGNMENT * topology.gpus)
    sooner = max([1, *_bounds_over_times(topology, without_bytes)])
    links = (Link(ends, gb_s * faster, us / sooner) for ends, gb_s, us in topology.links)
    return replace(topology, links=tuple(links))


def _bounds_over_times(topology: Topology, rows: pd.DataFrame) -> Iterator[float]:
    cases = rows["operation"], rows["size_bytes"].fillna(0), rows["root"].fillna(0), rows["time_s"]
    for operation, size_bytes, root, time_s in zip(*cases, strict=True):
        if bound := bound_s(topology, operation, int(size_bytes), int(root) % topology.gpus):
            yield bound / time_s

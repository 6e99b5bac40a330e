"""Hold a topology to the collectives that ran on its machine, so that none beats its bound."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import pandas as pd

from runner.analysis.links.pair_rates import is_large
from runner.model.collectives import ALIGNMENT
from runner.model.topology import Link, Topology
from runner.topologies.bounds import bound_s

_ROUNDING = 1e-9
_CLOSE_ENOUGH = 1.02  # a link may be raised by this factor more than it has to be


def excess_rate(topology: Topology, rows: pd.DataFrame) -> float:
    """Return the most that a large collective exceeds its bound's rate by, as a factor, or 0."""
    return max(_bounds_over_times(topology, rows[is_large(rows)]), default=0)


def held_to(rows: pd.DataFrame, topology: Topology, spared: Collection[Link] = ()) -> Topology:
    """Return the topology with rates and latencies that the rows do not beat.

    The `spared` links are raised only as far as the others' new rates leave it necessary.
    """
    without_bytes = rows.assign(size_bytes=ALIGNMENT * topology.gpus)
    sooner = max([1, *_bounds_over_times(topology, without_bytes)])
    faster = max(excess_rate(topology, rows), 1)

    def raised(factor_of_the_spared: float) -> Topology:
        links = (
            Link(
                link.between,
                link.gb_s * (factor_of_the_spared if link in spared else faster),
                link.latency_us / sooner,
            )
            for link in topology.links
        )
        return replace(topology, links=tuple(links))

    def is_enough(factor_of_the_spared: float) -> bool:
        return excess_rate(raised(factor_of_the_spared), rows) <= 1 + _ROUNDING

    if faster == 1 or is_enough(1):
        return raised(1)
    too_little, enough = 1.0, faster
    while enough > _CLOSE_ENOUGH * too_little:
        middle = math.sqrt(too_little * enough)
        too_little, enough = (too_little, middle) if is_enough(middle) else (middle, enough)
    return raised(enough)


def _bounds_over_times(topology: Topology, rows: pd.DataFrame) -> Iterator[float]:
    cases = rows["operation"], rows["size_bytes"].fillna(0), rows["root"].fillna(0), rows["time_s"]
    for operation, size_bytes, root, time_s in zip(*cases, strict=True):
        if bound := bound_s(topology, operation, int(size_bytes), int(root) % topology.gpus):
            yield bound / time_s

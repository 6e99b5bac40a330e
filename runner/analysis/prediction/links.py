"""The runs that measure a cluster's links, from which any schedule can be predicted."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.analysis.prediction.estimate import ScaleRun
from runner.analysis.prediction.series import Series
from runner.model import groups
from runner.model.prediction import LINK
from runner.schedules.strategy import LIBRARIES


@dataclass(frozen=True, kw_only=True)
class Links:
    """The time of a message by its size, while its rank also receives one."""

    network: Series  # which has the run `between`
    per_node: int  # the ranks that are predicted on each node
    within: ScaleRun | None  # within a node
    between: ScaleRun  # between nodes
    all_at_once: ScaleRun | None  # between nodes, when each of a node's ranks sends

    @property
    def are_enough(self) -> bool:
        return self.per_node == 1 or self.within is not None

    def by_group(self) -> dict[str, ScaleRun | None]:
        """Return the runs that matter, by the `group=` that measures each."""
        if self.per_node == 1:
            return {groups.ALL: self.between}
        return {groups.ALL: self.between, groups.NODE: self.within, groups.RAIL: self.all_at_once}


def links_in(found: Sequence[Series], per_node: int | None) -> Links | None:
    """Return the measured links, or None if no run of them spans two nodes."""
    link_series = [series for series in found if series.operation == LINK]
    # A schedule's sends are more like its steps than a library's are, so they come first.
    link_series.sort(key=lambda series: (series.columns["strategy"] in LIBRARIES, -series.per_node))
    across_nodes = [series for series in link_series if series.below()]
    if not across_nodes:
        return None
    network = min(across_nodes, key=_is_rail)  # a rail serves only if nothing else does
    hardware = network.columns["hardware"]
    link_series = [series for series in link_series if series.columns["hardware"] == hardware]
    on_one_node = (run for series in link_series for run in series.curves if run.hosts == 1)
    on_rails = (run for series in link_series if _is_rail(series) for run in series.below())
    return Links(
        network=network,
        per_node=per_node or max(series.per_node for series in link_series),
        within=next(on_one_node, None),
        between=network.below()[0],
        all_at_once=next(on_rails, None),
    )


def _is_rail(series: Series) -> bool:
    """Return whether all ranks of a node sent over the network at once."""
    return bool(series.columns["group"] == groups.RAIL)

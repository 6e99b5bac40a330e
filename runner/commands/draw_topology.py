"""The figures of `draw --topology`: the links' rates, or their load under a schedule."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from runner.analysis.prediction.on_topology import RELAYED, OnTopology
from runner.model.columns import PREDICTED
from runner.model.errors import UsageError
from runner.model.figure.spec import FigureSpec
from runner.model.topology import Topology
from runner.model.units import format_share, format_size, format_time
from runner.report.plotting import layout
from runner.report.plotting.sheet import Sheet
from runner.report.plotting.style import Drawing
from runner.report.sections.topology_diagram.shades import Shades
from runner.report.sections.topology_diagram.sheet import sheets
from runner.results import folder as files
from runner.schedules.cost import Cost
from runner.schedules.strategy import describe
from runner.topologies.graph import Floats, graph_of
from runner.topologies.writing import description

_NAME = "topology"


def of_the_rates(topology: Topology, spec: FigureSpec) -> list[Drawing]:
    shades = Shades.of_rates(graph_of(topology))
    return _first_that_fits(
        sheets(topology, shades, spec.name or _NAME, description(topology)), spec
    )


@dataclass(frozen=True)
class Load:
    """What one schedule puts on each link, at one size."""

    case: OnTopology
    size_bytes: int
    cost: Cost

    @cached_property
    def busy_shares(self) -> Floats:
        """Each arc's share of the predicted time."""
        return self.cost.arc_bytes / graph_of(self.case.topology).rates / self.cost.seconds

    @property
    def subject(self) -> str:
        case = self.case
        parts = case.operation, case.strategy.source.name, describe(case.arguments)
        where = f"{format_size(self.size_bytes)} on {case.topology.name}"
        return ", ".join([*filter(None, parts), where])

    @cached_property
    def summary(self) -> str:
        row = self.case.cells(self.size_bytes, self.cost)
        text = f"Predicted, not measured: {format_time(row['time_s'])}"
        if row["bound_share"]:
            text += f", {format_share(row['bound_share'])} of the bound"
        as_busy = int(np.isclose(self.busy_shares, self.busy_shares.max(), atol=0).sum())
        among = f" (one of {as_busy:,} as busy)" if as_busy > 1 else ""
        carried = format_size(row["busiest_link_bytes"])
        return f"{text}. The busiest link, {row['busiest_link']}{among}, carries {carried}"

    def drawings(self, spec: FigureSpec) -> list[Drawing]:
        shades = Shades.of_load(self.busy_shares)
        notes = [RELAYED.capitalize()] if self.cost.is_relayed else []
        found = [
            replace(sheet, warning=self.summary, spread=[*sheet.spread, *notes])
            for sheet in sheets(self.case.topology, shades, spec.name or _NAME, self.subject)
        ]
        return _first_that_fits(found, spec)

    def table(self) -> bytes:
        """Return a CSV line for each direction of each link, the busiest first."""
        graph = graph_of(self.case.topology)
        rows = [
            {
                "src": graph.ends[graph.tails[arc]],
                "dst": graph.ends[graph.heads[arc]],
                "gb_s": float(graph.rates[arc]) / 1e9,
                "bytes": round(float(self.cost.arc_bytes[arc])),
                "busy_share": float(self.busy_shares[arc]),
                "source": PREDICTED,
            }
            for arc in np.argsort(-self.busy_shares, kind="stable")
        ]
        return files.table_bytes(rows, list(rows[0]))


def _first_that_fits(choices: list[Sheet], spec: FigureSpec) -> list[Drawing]:
    *better, last = choices
    for sheet in better:
        with suppress(UsageError):
            return layout.drawings(sheet, spec)
    return layout.drawings(last, spec)

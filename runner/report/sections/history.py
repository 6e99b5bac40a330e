"""Each node's rate against time, and the table of what was once slow or failing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from runner.analysis.findings.finding import Finding
from runner.analysis.findings.onset import HISTORY_FIGURE, Datable
from runner.analysis.history.result import History
from runner.analysis.history.slowdowns import Spell
from runner.analysis.history.timelines import Timeline
from runner.analysis.table import nodes, row_kinds
from runner.model.errors import brief
from runner.model.wording import joined
from runner.report.plotting import dates, legends, palette, ticks
from runner.report.plotting.sheet import Panel, Sheet
from runner.report.tables.table import Column, Table, not_empty, numbers

_MOST_PANELS = 4
_MOST_LINES = 16  # of more other nodes, the figure draws the median and the range
_MOST_MARKERS = 40  # on one line
_LOOKS = [
    ("#D55E00", "o"),
    ("#0072B2", "s"),
    ("#009E73", "^"),
    ("#CC79A7", "D"),
    ("#E69F00", "v"),
    ("#56B4E9", "P"),
]


def tables(history: History) -> list[Table]:
    """Nodes that were slow in one test over the same runs share a line."""
    alike: dict[tuple[object, ...], list[Spell]] = defaultdict(list)
    for spell in history.spells:
        alike[spell.what, spell.first, spell.last].append(spell)
    if not alike:
        return []
    groups = list(alike.values())
    names = [[node for spell in group for node in spell.nodes] for group in groups]
    lowest = [min(group, key=lambda spell: spell.share or 0) for group in groups]
    columns = [
        Column("nodes", [brief(joined(each), 200) for each in names]),
        Column(
            "what", [each.what if each.share is None else f"slow in {each.what}" for each in lowest]
        ),
        numbers("down to", [each.share for each in lowest], "{:.0%}".format),
        Column("first run", [f"{each.first:%Y-%m-%d %H:%M}" for each in lowest]),
        Column("last run", [f"{each.last:%Y-%m-%d %H:%M}" for each in lowest]),
    ]
    key = "These are over, and do not count against a node. Times are in UTC."
    return [Table("History", not_empty(columns), key=key)]


def sheets(history: History, findings: Sequence[Finding]) -> Iterator[Sheet]:
    """Yield the figure of several dated runs, or of the passes in which a node became slow."""
    dated = [finding for finding in findings if isinstance(finding, Datable) and finding.since]
    timelines = [
        each
        for each in history.timelines
        if (dated or not each.of_passes) and not each.times.hasnans
    ]
    rows = row_kinds.measured(history.present.rows)
    if not timelines or rows.empty:
        return
    slow = [finding.nodes[0] for finding in dated if len(finding.nodes) == 1]
    once_slow = [
        spell.nodes[0] for spell in history.spells if spell.share and len(spell.nodes) == 1
    ]
    notable = list(dict.fromkeys([*slow, *once_slow]))
    named = notable[: len(_LOOKS)]
    labels = {node: brief(node, 40) + ("" if node in slow else " (recovered)") for node in named}
    shown = sorted(timelines, key=partial(_lowest_share, named))[:_MOST_PANELS]
    left_out = []
    if len(timelines) > len(shown):
        left_out.append(f"The {len(shown)} of {len(timelines):,} tests that fell furthest")
    if len(notable) > len(named):
        left_out.append(f"{len(named)} of {len(notable):,} nodes that are or were slow are named")
    yield Sheet(
        name=HISTORY_FIGURE,
        title="Each node's bandwidth against time",
        panels=[Panel(each.test.name, partial(_paint, each, labels)) for each in shown],
        rows=rows,
        spread=["a node's slowest path, or its fastest pair"],
        left_out=". ".join(left_out) or None,
        legend_order=list(labels.values()),
        width=50 if len(shown) == 1 else 34,
        across=2,
    )


def _lowest_share(named: list[str], timeline: Timeline) -> float:
    """Return how far the named nodes fall in a test, or else all its places together."""
    own = timeline.rates[np.isin(timeline.places, named)]
    if not len(own):
        own = np.nanmedian(timeline.rates, axis=0)
    return float(np.nanmin(own) - np.nanquantile(timeline.rates, 0.9))


def _paint(timeline: Timeline, labels: dict[str, str], plot: Axes, width: float) -> None:
    x = dates.numbers(timeline.times.to_series())
    rates = pd.DataFrame(np.exp(timeline.rates), timeline.places, x)
    others = rates.drop(list(labels), errors="ignore")
    label = _name_of_the_others(list(others.index), bool(labels))
    if len(others) > _MOST_LINES:
        others = others.dropna(axis=1, how="all")
        plot.plot(others.median(), color=palette.GREY, label=f"{label}: median and range")
        plot.fill_between(
            others.columns, others.min(), others.max(), color=palette.GREY, alpha=0.25, lw=0
        )
    else:
        for _, line in others.iterrows():
            plot.plot(line.dropna(), color=palette.GREY, lw=0.9, alpha=0.7, label=label)
    for (node, name), (colour, marker) in zip(labels.items(), _LOOKS, strict=False):
        if node in rates.index:
            line = rates.T[node].dropna()
            every = -(-len(line) // _MOST_MARKERS)
            plot.plot(
                line, color=colour, marker=marker, markevery=every, label=legends.labelled(name)
            )
    plot.set(ylabel="Bandwidth (GB/s)", ylim=(0, 1.06 * plot.dataLim.y1))
    ticks.place(plot.yaxis, ticks.linear, ticks.count_text)
    dates.set_up(plot)


def _name_of_the_others(places: list[str], some_are_named: bool) -> str:
    if any(len(nodes.split(place)) > 1 for place in places):
        return "nodes that ran together"
    return "other nodes" if some_are_named else "nodes"

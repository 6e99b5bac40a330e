"""Say which mode is fastest at each block size, and how few multiprocessors fill the link."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

import pandas as pd

from runner.analysis.findings.finding import Finding, Level
from runner.analysis.performance import ceilings, rankings
from runner.analysis.performance.ceilings import Ceiling
from runner.analysis.table import grouping
from runner.analysis.table.pooling import PooledResults
from runner.analysis.table.selection import rows_where
from runner.model import families
from runner.model.axes import METHOD
from runner.model.columns import Row
from runner.model.units import counted, format_number, format_size
from runner.model.wording import at_span, joined, span
from runner.results.saved import to_rows

BLOCKS_FIGURE = "blocks"
SMS_FIGURE = "multiprocessors"
_FULL = 0.95  # of the fastest kernel's rate
_MOST_NAMED = 6


def detect(results: PooledResults) -> Iterator[Finding]:
    typical = results.typical
    yield from _by_block_size(typical)
    yield from _by_multiprocessors(typical)
    if typical["block_bytes"].notna().any():
        yield TableIsNotTimed()


class TableIsNotTimed(Finding):
    code = "table_not_timed"
    level = Level.NOTE
    heading = "What is timed"
    text = "The times of scattered blocks leave out building their table."


def swept_over(rows: pd.DataFrame, axis: str) -> pd.DataFrame:
    """Return the copies that were measured at several values of `axis`, at their largest size."""
    rows = rows_where(rows, (rows["operation_family"] == families.COPIES) & rows[axis].notna())
    if rows.empty:
        return rows
    curves = grouping.codes(rows, grouping.axes_but(rows, [axis]))
    sizes = rows["requested_bytes"]
    is_largest = (sizes == sizes.groupby(curves).transform("max")).to_numpy(bool)
    rows, curves = rows[is_largest], curves[is_largest]
    return rows[rows[axis].groupby(curves).transform("nunique") > 1]


def is_covered(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows of which these findings and their figures say all there is to say."""
    limited = swept_over(rows, "sms")
    parts = [swept_over(rows, "block_bytes"), limited]
    parts += [ceilings.plain_copies(rows, name) for name in limited["operation"].unique()]
    covered = pd.Series(rows.index.isin([at for part in parts for at in part.index]), rows.index)
    if not covered.any():
        return covered
    curves = grouping.codes(rows, grouping.axes_of(rows))
    return covered.groupby(curves).transform("all")  # no curve along sizes loses its last point


def _workloads(rows: pd.DataFrame, but: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each workload's name and rows. The rows get the column `way`, which names a method."""
    if rows.empty:
        return
    axes = [*grouping.comparable(rows, but=[*METHOD, *but]), "requested_bytes"]
    methods = [axis for axis in grouping.axes_but(rows, but) if axis in METHOD]
    ways = ["transfer", *grouping.distinguishing(rows, methods, given=[*axes, "transfer"])]
    rows = rows.assign(way=grouping.labels(rows, ways))
    named = grouping.naming_axes(rows, axes)
    if "block_bytes" in axes and "block_bytes" not in named:
        named.append("block_bytes")
    names = grouping.labels(rows, named)
    for positions in grouping.groups(rows, axes):
        yield names[positions[0]], rows.iloc[positions]


@dataclass(frozen=True)
class _AtOneSize:
    block_bytes: int
    winners: tuple[str, ...]  # several are a tie within noise
    gb_s: float


@dataclass(frozen=True, kw_only=True, eq=False)
class FastestForBlocks(Finding):
    name: str
    sizes: list[_AtOneSize]  # ascending
    has_rivals: bool

    code = "fastest_for_blocks"
    level = Level.RESULT
    heading = "Blocks"
    figure = BLOCKS_FIGURE

    @property
    def text(self) -> str:
        parts = []
        for winners, run in groupby(self.sizes, key=lambda each: each.winners):
            sizes = list(run)
            blocks = at_span(format_size(each.block_bytes) for each in sizes)
            rates = span(map(format_number, sorted(each.gb_s for each in sizes)))
            if not self.has_rivals:
                parts.append(f"{rankings.way_text(winners[0])} gives {rates} GB/s {blocks}")
            elif len(winners) > 1:
                parts.append(f"{rankings.tie_text(winners)} {blocks} ({rates} GB/s)")
            else:
                parts.append(f"{rankings.way_text(winners[0])} is fastest {blocks} ({rates} GB/s)")
        return " ".join([f"{self.name}, by block size: {'; '.join(parts)}.", *self._crossovers()])

    def _crossovers(self) -> Iterator[str]:
        """Yield a sentence for each size from which on a way stays among the fastest."""
        staying = set(self.sizes[-1].winners)
        found = []
        for above, below in pairwise(reversed(self.sizes)):
            if joining := sorted(staying - set(below.winners)):
                found.append((joining, below.block_bytes, above.block_bytes))
            staying &= set(below.winners)
        for ways, below_bytes, above_bytes in reversed(found):
            verb = "catches" if len(ways) == 1 else "catch"
            between = f"{format_size(below_bytes)} and {format_size(above_bytes)}"
            yield f"Between {between}, {joined(ways, _MOST_NAMED)} {verb} up."


def _by_block_size(typical: pd.DataFrame) -> Iterator[FastestForBlocks]:
    for name, rows in _workloads(swept_over(typical, "block_bytes"), but=["block_bytes"]):
        # A size may be rounded down to whole blocks, but alike for all ways at one block size.
        lone = rows.index[~rows.duplicated("block_bytes", keep=False)]
        winning = rows.loc[rankings.marks(rows, "block_bytes").index.union(lone)]
        sizes = [
            _AtOneSize(
                int(tied["block_bytes"].iloc[0]),
                tuple(sorted(tied["way"])),
                float(tied["algbw_gb_s"].max()),
            )
            for _, tied in winning.groupby("block_bytes")
        ]
        yield FastestForBlocks(name=name, sizes=sizes, has_rivals=rows["way"].nunique() > 1)


@dataclass(frozen=True)
class _Need:
    """One way's row with the fewest multiprocessors that are enough, or else its fastest row."""

    row: Row
    is_enough: bool
    is_still_rising: bool  # nothing shows that more would be no faster


@dataclass(frozen=True, kw_only=True, eq=False)
class FewestMultiprocessors(Finding):
    name: str
    needs: list[_Need]
    ceiling: Ceiling | None

    code = "fewest_sms"
    level = Level.RESULT
    heading = "Multiprocessors"
    figure = SMS_FIGURE

    @property
    def text(self) -> str:
        text = f"{self.name}: {'; '.join(map(_need_text, self.needs))}."
        if self.ceiling:
            best = max(need.row["algbw_gb_s"] for need in self.needs)
            text += f" The best is {self.ceiling.share_text(best)}."
        return text


def _need_text(need: _Need) -> str:
    row = need.row
    facts = [f"{format_number(row['algbw_gb_s'])} GB/s"]
    if row["compute_s"]:
        slowdown = row["compute_s"] / row["compute_alone_s"]
        facts.append(f"{row['overlap']} takes {slowdown:.2f}× as long")
    if need.is_still_rising:
        verb = "is still rising at"
    else:
        verb = "needs" if need.is_enough else "falls short, and does best with"
    return f"{row['way']} {verb} {counted(row['sms'], 'SM')} ({', '.join(facts)})"


def _by_multiprocessors(typical: pd.DataFrame) -> Iterator[FewestMultiprocessors]:
    swept = swept_over(typical, "sms")
    if swept.empty:
        return
    # No count of multiprocessors brings a kernel up to DMA, so only kernels set the peak.
    kernels = typical[typical["transfer"].isin(swept["transfer"])]
    workload = [*grouping.comparable(kernels, but=METHOD), "requested_bytes"]
    rates = kernels["algbw_gb_s"].groupby(grouping.codes(kernels, workload))
    swept = swept.assign(peak=rates.transform("max"))
    for name, rows in _workloads(swept, but=["sms"]):
        needs = [_need(own) for _, own in rows.groupby("way", sort=False)]
        first = needs[0].row
        ceiling = ceilings.of_the_link(typical, first, first["operation"])
        yield FewestMultiprocessors(name=name, needs=needs, ceiling=ceiling)


def _need(curve: pd.DataFrame) -> _Need:
    rows = to_rows(curve.sort_values("sms"))
    enough = [row for row in rows if row["algbw_gb_s"] >= _FULL * row["peak"]]
    if not enough:
        best = max(rows, key=lambda row: row["algbw_gb_s"])
        return _Need(best, is_enough=False, is_still_rising=False)
    fewest = enough[0]
    rises = fewest is rows[-1] and fewest["algbw_gb_s"] == fewest["peak"]
    return _Need(fewest, is_enough=True, is_still_rising=rises)

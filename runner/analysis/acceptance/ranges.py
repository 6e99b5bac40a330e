"""Judge a curve by ranges of sizes, since a single size may be far off on a healthy machine."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from runner.analysis.acceptance.collectives import SHARE
from runner.analysis.acceptance.findings import RateOfARing, SlowSmallSizes
from runner.analysis.acceptance.reference import Reference
from runner.analysis.acceptance.references import References
from runner.analysis.table import grouping, nodes
from runner.model.units import format_size
from runner.model.wording import span
from runner.results.saved import FOLDER, NODES, to_rows

# From this size on, no healthy rate is below this share of its limit.
_STEADY_BYTES, _COLLAPSED = 1 << 30, 0.5


class Range(NamedTuple):
    """Its median row, by the share of its limit that a row reaches, stands for all its rows.

    A large size whose rate has collapsed stands for itself, so that no median hides it.
    """

    curve: int
    row: Any  # an index label
    reference: Reference
    share: float
    rows: list[Any]
    sizes: str | None  # None for a single size

    @property
    def is_small(self) -> bool:
        return self.reference.published_s is not None


def ranges_of(table: pd.DataFrame, references: References) -> list[Range]:
    held = {row: found for row, found in references.items() if isinstance(found, Reference)}
    if not held:
        return []
    rows = table.loc[list(held)]
    curves = grouping.codes(rows, [FOLDER, *grouping.axes_of(rows)])
    values = to_rows(rows[["size_bytes", *{found.column for found in held.values()}]])
    grouped = defaultdict(list)
    for (row, reference), curve, cells in zip(held.items(), curves, values, strict=True):
        if (value := cells[reference.column]) is None:
            continue
        share = value / reference.limit
        has_collapsed = share < _COLLAPSED and cells["size_bytes"] >= _STEADY_BYTES
        stands_alone = reference.size_range is None or has_collapsed
        key = (int(curve), reference.size_range, row if stands_alone else None)
        grouped[key].append((share, cells["size_bytes"], row))
    found = []
    for (number, _, _), members in grouped.items():
        share, _, row = sorted(members)[(len(members) - 1) // 2]
        sizes = sorted({size for _, size, _ in members})
        text = span(map(format_size, (sizes[0], sizes[-1]))) if len(sizes) > 1 else None
        found.append(Range(number, row, held[row], share, [row for *_, row in members], text))
    return found


def slow_small_sizes(table: pd.DataFrame, ranges: list[Range]) -> Iterator[SlowSmallSizes]:
    """Yield each collective's worst range, of the curves whose large sizes miss no limit."""
    missed = [each for each in ranges if each.share < 1]
    failing = {each.curve for each in missed if not each.is_small}
    slow = sorted((each for each in missed if each.curve not in failing), key=lambda r: r.share)
    if not slow:
        return
    rows = table.loc[[each.row for each in slow]]
    names = grouping.labels(rows, ["operation", "strategy", "ranks"])
    records = to_rows(rows[[NODES, "size_bytes", "time_s"]])
    by_name = defaultdict(list)
    for name, each, row in zip(names, slow, records, strict=True):
        by_name[name].append((each, row))
    for name, members in by_name.items():
        worst, row = members[0]
        places = {node for _, other in members for node in nodes.split(other[NODES])}
        assert worst.reference.published_s
        yield SlowSmallSizes(
            nodes=tuple(sorted(places, key=nodes.natural)),
            what=name,
            size_bytes=row["size_bytes"],
            sizes=worst.sizes,
            measured=row["time_s"],
            expected=worst.reference.published_s,
        )


def rates_of_a_ring(table: pd.DataFrame, ranges: list[Range]) -> Iterator[RateOfARing]:
    """Yield one finding for the all-reduces that meet their limit, but not the one with NVLS."""
    failing = {each.curve for each in ranges if each.share < 1 and not each.is_small}
    low = [
        (gb_s, published, each.row)
        for each in ranges
        if (published := each.reference.with_nvls_gb_s) and each.curve not in failing
        if (gb_s := each.share * each.reference.limit) < SHARE * published
    ]
    if not low:
        return
    measured, expected, _ = min(low, key=lambda rates: rates[0] / rates[1])
    places = to_rows(table.loc[[row for *_, row in low], [NODES]])
    names = {node for place in places for node in nodes.split(place[NODES])}
    yield RateOfARing(
        nodes=tuple(sorted(names, key=nodes.natural)), measured=measured, expected=expected
    )

"""Colours, markers and dashes."""

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.colors import to_hex, to_rgb

from runner.analysis.table import grouping
from runner.model import families
from runner.report.plotting import scheme
from runner.report.plotting.ways import Way, ways_by_family, ways_of

Look = tuple[str, str]  # a colour and a marker

# Strategies have Okabe and Ito's colours, and the rest have Paul Tol's muted colours. The markers
# tell series apart in a grey print.
_STRATEGIES = {
    "naive": ("#E69F00", "s"),
    "ring": ("#0072B2", "o"),
    "all2all": ("#009E73", "^"),
    "fused": ("#D55E00", "D"),
    "tree": ("#CC79A7", "v"),
    "halving_doubling": ("#56B4E9", "P"),
    "hierarchical": ("#8C6D31", "*"),
    "bidirectional_ring": ("#003F66", "p"),
    "double_tree": ("#7B3294", "d"),
    "bruck": ("#66A61E", "8"),
    "search": ("#8B0000", ">"),
    "library": ("#000000", "X"),
    "nccl": ("#999999", "H"),
}
OTHERS = [
    ("#332288", "o"),
    ("#CC6677", "s"),
    ("#117733", "^"),
    ("#999933", "D"),
    ("#AA4499", "v"),
    ("#44AA99", "P"),
    ("#882255", "X"),
    ("#6699CC", "<"),
    ("#661100", ">"),
    ("#777777", "h"),
]
_MODES = ("pinned", "pageable", "staged", "registered", "kernel", "peer", "memory")
# `push` is mostly drawn beside `peer`. The next colour in the list is too like peer's, so it is
# skipped.
_TRANSFERS = dict(zip(_MODES, OTHERS, strict=False)) | {"push": OTHERS[8]}
_TRANSFERS |= {"batch": ("#DDAA33", "p"), "tma": ("#33BBEE", "d")}
FIXED = {"strategy": _STRATEGIES, "transfer": _TRANSFERS}
_OFFLOAD: dict[object, tuple[str, str, str]] = {
    "numpy": ("#888888", "h", "--"),
    "cpu": ("#000000", "X", "--"),
    "gpu_kernel": ("#E69F00", "*", "-"),
}
# Dotted lines and hollow markers are kept for what was not measured.
DASHES: list[Any] = ["-", "--", "-.", (0, (8, 3)), (0, (5, 1, 1, 1, 1, 1))]
GREY = "#777777"
_DOTTED = (0, (1, 1.5))
PREDICTED_LEGEND: dict[str, Any] = {"color": GREY, "marker": "o", "ls": _DOTTED, "mfc": "none"}
_SPARE_MARKERS = "<h"  # no shipped strategy has these
_DISTINCT = 0.35  # the distance in RGB from which two thin lines can be told apart


def look(axis: str, value: str) -> Look:
    """Return the look of a strategy or a transfer mode, which is the same in every figure."""
    if value in FIXED[axis]:
        return FIXED[axis][value]
    number = zlib.crc32(value.encode())  # the look of a user's strategy follows from its name
    colour, _ = OTHERS[number % len(OTHERS)]
    return colour, _SPARE_MARKERS[number % len(_SPARE_MARKERS)]


def distinct(axis: str | None, values: Sequence[object], taken: Sequence[Look] = ()) -> list[Look]:
    """Return a look for each series, given its value of `axis`.

    The first series of a shipped strategy gets that strategy's look. Any other series gets its
    usual look if that is still free, and otherwise the look least like the ones taken. So any ten
    series differ both in colour and in marker.
    """
    names = [None if axis is None or pd.isna(value) else str(value) for value in values]
    shipped = FIXED[axis] if axis else {}
    look_at = {names.index(name): shipped[name] for name in shipped if name in names}
    for place, name in enumerate(names):
        if place in look_at:
            continue
        is_first_of_its_name = names.index(name) == place
        if axis and name and is_first_of_its_name:
            usual = look(axis, name)
        else:
            usual = OTHERS[place % len(OTHERS)]
        look_at[place] = _free_look(usual, [*taken, *look_at.values()])
    looks = [look_at[place] for place in range(len(names))]
    if colours := _users_colours():
        placed = enumerate(looks, len(taken))
        return [(colours[place % len(colours)], marker) for place, (_, marker) in placed]
    return looks


def _users_colours() -> list[str]:
    """Return the colours of the user's style, or an empty list if it brings none."""
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    return [] if cycle == [GREY] else [to_hex(colour) for colour in cycle]


def _free_look(usual: Look, taken: list[Look]) -> Look:
    """Return `usual`, but with another colour or marker where it clashes with a `taken` look.

    Once all colours or markers are taken, the least used ones are paired anew.
    """
    colours = Counter(colour for colour, _ in taken)
    markers = Counter(marker for _, marker in taken)

    def distance_from_taken(colour: str) -> float:
        return min((math.dist(to_rgb(colour), to_rgb(other)) for other in colours), default=1)

    colour, marker = usual
    if distance_from_taken(colour) < _DISTINCT:
        spare = [other for other, _ in OTHERS]
        colour = max(spare, key=lambda other: (distance_from_taken(other), -colours[other]))
    if markers[marker]:
        spare = [other for _, other in OTHERS]
        marker = min(spare, key=lambda other: ((colour, other) in taken, markers[other]))
    return colour, marker


def of_series(firsts: pd.DataFrame, series: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Return the keywords of `Axes.plot` for each series. They hold for the whole report.

    `firsts` has one row of each series, and `series` names the axes that tell them apart. Without
    those, all rows of one way have one look.
    """
    ways = ways_by_family(firsts) if scheme.current().rows is None else scheme.current().ways
    looks: dict[int, dict[str, Any]] = {}
    for positions in grouping.groups(firsts, ["operation_family"]):
        rows = firsts.iloc[positions]
        family = rows["operation_family"].iloc[0]
        places, listed = (ways.get(family) or ways_of(rows, family)).places(rows, series)
        taken: list[Look] = []
        if family == families.OPERATIONS:  # a user's operation may be drawn beside any other
            for other in ways.keys() - {family}:
                taken += [(own["color"], own["marker"]) for own in _of_ways(ways[other].listed)]
        every = _of_ways(listed, taken)
        drawn = [(own["color"], own["marker"]) for own in looks.values()]
        if any((every[place]["color"], every[place]["marker"]) in drawn for place in places):
            every = _of_ways(listed, drawn)  # families seldom share a figure, and so share looks
        looks |= {at: every[place] for at, place in zip(positions, places, strict=True)}
    return [looks[at] for at in range(len(firsts))]


def _of_ways(ways: Sequence[Way], taken: Sequence[Look] = ()) -> list[dict[str, Any]]:
    """The colour follows the strategy. A strategy's further series get dashes, and free colours."""
    counts = {axis: len({way[axis] for way in ways if axis in way}) for axis in FIXED}
    axis = next((axis for axis in FIXED if counts[axis] > 1), None)
    axis = axis or next((axis for axis in FIXED if counts[axis]), None)
    values = [way.get(axis or "") for way in ways]
    has_dashes = len(set(values)) > 1
    earlier: Counter[object] = Counter()
    found = []
    for way, value, look in zip(ways, values, distinct(axis, values, taken), strict=True):
        dash = DASHES[earlier[value] % len(DASHES)] if has_dashes and value else "-"
        earlier[value] += 1
        colour, marker, dash = _OFFLOAD.get(way.get("variant"), (*look, dash))
        found.append({"color": colour, "marker": marker, "ls": dash})
    return found


def as_predicted(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return a series' keywords for its predicted points: a dotted line and hollow markers."""
    size = 1.2 * matplotlib.rcParams["lines.markersize"]  # or its edge would fill a thin marker
    return keywords | {"ls": _DOTTED, "mfc": matplotlib.rcParams["axes.facecolor"], "ms": size}

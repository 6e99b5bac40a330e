"""Colours, markers and dashes."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex, to_rgb

from runner.analysis.table import grouping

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
# Dotted lines and hollow markers are kept for what was not measured.
DASHES: list[Any] = ["-", "--", "-.", (0, (8, 3)), (0, (5, 1, 1, 1, 1, 1))]
GREY = "#777777"
_DOTTED = (0, (1, 1.5))
PREDICTED_LEGEND: dict[str, Any] = {"color": GREY, "marker": "o", "ls": _DOTTED, "mfc": "none"}
_SPARE_MARKERS = "<>hpd"  # no shipped strategy has these
_DISTINCT = 0.25  # the distance in RGB from which two thin lines can be told apart


def look(axis: str, value: str) -> Look:
    """Return the look of a strategy or a transfer mode, which is the same in every figure."""
    if value in FIXED[axis]:
        return FIXED[axis][value]
    number = zlib.crc32(value.encode())  # the look of a user's strategy follows from its name
    colour, _ = OTHERS[number % len(OTHERS)]
    return colour, _SPARE_MARKERS[number % len(_SPARE_MARKERS)]


def distinct(axis: str | None, values: Sequence[object]) -> list[Look]:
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
        look_at[place] = _free_look(usual, taken=list(look_at.values()))
    looks = [look_at[place] for place in range(len(names))]
    if colours := _users_colours():
        return [(colours[place % len(colours)], marker) for place, (_, marker) in enumerate(looks)]
    return looks


def _users_colours() -> list[str]:
    """Return the colours of the user's style, or an empty list if it brings none."""
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    return [] if cycle == [GREY] else [to_hex(colour) for colour in cycle]


def _free_look(usual: Look, taken: list[Look]) -> Look:
    """Return `usual`, but with another colour or marker where it clashes with a `taken` look."""

    def distance_from_taken(colour: str) -> float:
        return min((math.dist(to_rgb(colour), to_rgb(other)) for other, _ in taken), default=1)

    colour, marker = usual
    if distance_from_taken(colour) < _DISTINCT:
        colour = max((other for other, _ in OTHERS), key=distance_from_taken)
    taken_markers = {other for _, other in taken}
    if marker in taken_markers:
        marker = next((other for _, other in OTHERS if other not in taken_markers), marker)
    return colour, marker


def of_series(firsts: pd.DataFrame, series: list[str]) -> list[dict[str, Any]]:
    """Return the keywords of `Axes.plot` for each series.

    `firsts` has one row of each series, and `series` names the axes that tell them apart. With
    strategy and dtype, the colour follows the strategy and the dashes follow the dtype.
    """
    colour_axis = next((axis for axis in FIXED if axis in series), None)
    if colour_axis is None and len(firsts) <= 2 and firsts["strategy"].notna().all():
        colour_axis = "strategy"
    shown_by_colour = [colour_axis] if colour_axis else series[:1]
    dash_axes = grouping.distinguishing(firsts, series, given=shown_by_colour)
    dashes = grouping.codes(firsts, dash_axes)
    if dashes.max() >= len(DASHES):  # there are too few kinds of dashes, so all lines are solid
        dashes = np.zeros_like(dashes)
    # Without a colour axis only the count of values matters, so any column will do.
    looks = distinct(colour_axis, list(firsts[colour_axis or "operation"]))
    return [
        {"color": colour, "marker": marker, "ls": DASHES[dash]}
        for (colour, marker), dash in zip(looks, dashes, strict=True)
    ]


def as_predicted(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return a series' keywords for its predicted points: a dotted line and hollow markers."""
    return keywords | {"ls": _DOTTED, "mfc": matplotlib.rcParams["axes.facecolor"]}

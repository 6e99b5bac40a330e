"""Colours, markers and dashes."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.colors import to_hex, to_rgb

from runner.analysis.table import grouping

Look = tuple[str, str]  # a colour and a marker

# Okabe and Ito's colours for strategies, Paul Tol's muted ones for the rest. Markers serve in grey.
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
# `push` is mostly set against `peer`, whose colour is close to the next one in the list.
_TRANSFERS = dict(zip(_MODES, OTHERS, strict=False)) | {"push": OTHERS[8]}
FIXED = {"strategy": _STRATEGIES, "transfer": _TRANSFERS}
DASHES: list[Any] = ["-", "--", "-.", (0, (8, 3)), (0, (5, 1, 1, 1, 1, 1))]  # dots are the ideal's
GREY = "#777777"
_SPARE_MARKERS = "<>hpd"  # no shipped strategy has these
_DISTINCT = 0.25  # the distance in RGB from which two thin lines can be told apart


def look(axis: str, value: str) -> Look:
    """Of a strategy or transfer mode, the same in every figure. A user's follows from its name."""
    number = zlib.crc32(value.encode())
    own = OTHERS[number % len(OTHERS)][0], _SPARE_MARKERS[number % len(_SPARE_MARKERS)]
    return FIXED[axis].get(value, own)


def distinct(axis: str | None, values: Sequence[object]) -> list[Look]:
    """A look for each series, given its value of `axis`. Any ten differ in colour and in marker.

    The first series of a shipped strategy has that strategy's look. Each other one has the look
    that it would have alone if that is still free, and else the one least like those taken.
    """
    names = [None if axis is None or pd.isna(value) else str(value) for value in values]
    shipped = FIXED[axis] if axis else {}
    found = {names.index(name): shipped[name] for name in shipped if name in names}
    for place, name in enumerate(names):
        if place not in found:
            first = axis and name and names.index(name) == place
            wish = look(axis, name) if axis and name and first else OTHERS[place % len(OTHERS)]
            found[place] = _free(wish, list(found.values()))
    looks = [found[place] for place in range(len(names))]
    if cycle := _styles_colours():
        return [(cycle[at % len(cycle)], marker) for at, (_, marker) in enumerate(looks)]
    return looks


def _styles_colours() -> list[str]:
    """A user's style may bring its own colours."""
    cycle = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", [])
    return [] if cycle == [GREY] else [to_hex(colour) for colour in cycle]


def _free(wish: Look, taken: list[Look]) -> Look:
    def distance(colour: str) -> float:
        return min((math.dist(to_rgb(colour), to_rgb(other)) for other, _ in taken), default=1)

    colours, markers = zip(*OTHERS, strict=True)
    used = {marker for _, marker in taken}
    return (
        wish[0] if distance(wish[0]) >= _DISTINCT else max(colours, key=distance),
        next((marker for marker in (wish[1], *markers) if marker not in used), wish[1]),
    )


def of_series(firsts: pd.DataFrame, series: list[str]) -> list[dict[str, Any]]:
    """Keywords of `plot` for each series, from a row of each. Dashes show a second axis."""
    leading = next((axis for axis in FIXED if axis in series), None)
    if leading is None and len(firsts) <= 2 and firsts["strategy"].notna().all():
        leading = "strategy"
    rest = grouping.distinguishing(firsts, series, given=[leading] if leading else series[:1])
    dashes = grouping.codes(firsts, rest)
    if dashes.max() >= len(DASHES):
        dashes = 0 * dashes
    looks = distinct(leading, list(firsts[leading or "operation"]))
    hollow = matplotlib.rcParams["axes.facecolor"]
    return [
        {
            "color": colour,
            "marker": marker,
            "ls": DASHES[dash],
            "mfc": hollow if dash % 2 else colour,
        }
        for (colour, marker), dash in zip(looks, dashes, strict=True)
    ]

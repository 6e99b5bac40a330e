"""Tell from the headings which cell of a row is which.

A row has two halves, out-of-place and in-place. Each has a time, two rates and a check's result.
"""

import re
from dataclasses import dataclass

from runner.results.importers.nccl_tests.run import Timing
from runner.results.importers.printed import Printed

_TIMES = ("time", "cputime")
_CHECKS = ("wrong", "error", "res", "check")  # "check" stands in where there are no headings
_OLD_NAMES = {"bytes": "size", "n": "count", "op": "redop"}
_LARGEST_ERROR = re.compile(r"\de[-+]\d\d")
_UNITS = {"(ns)": 1e-9, "(us)": 1e-6, "(µs)": 1e-6, "(ms)": 1e-3, "(s)": 1.0}
_HALVES = {"out-of-place": False, "in-place": True}


def headings(words: list[str]) -> list[str]:
    """Return the columns' names if the words are the line of headings, and otherwise []."""
    names = [word.partition("(")[0].lstrip("#").lower() for word in words]
    names = [_OLD_NAMES.get(name, name) for name in names if name not in ("", "timestamp")]
    has_time = any(name in _TIMES for name in names)
    return names if has_time and {"size", "count", "algbw", "busbw"}.issubset(names) else []


def time_unit(words: list[str]) -> float | None:
    """Return the unit in seconds, from the line of units or from headings such as `time(us)`."""
    units = (word[word.find("(") :] for word in words if "(" in word)
    return next((_UNITS[unit] for unit in units if unit in _UNITS), None)


def halves(words: list[str]) -> list[bool]:
    """Return `in_place` for each half of a row, from the line above the headings."""
    return [_HALVES[word] for word in words if word in _HALVES]


@dataclass(frozen=True)
class Layout:
    """Where a row's results are. Positions and counts start at the row's first time."""

    groups: list[dict[str, int]]  # for each half, the position of each cell by its heading
    halves: list[bool | None]  # each half's `in_place`
    width: int

    @classmethod
    def from_headings(cls, names: list[str], named_halves: list[bool]) -> "Layout":
        groups: list[dict[str, int]] = []
        first = next(index for index, name in enumerate(names) if name in _TIMES)
        for position, name in enumerate(names[first:]):
            if name in _TIMES:
                groups.append({})
            if name in (*_TIMES, "algbw", "busbw", *_CHECKS):
                groups[-1][name] = position
        in_place: list[bool | None]
        if len(named_halves) == len(groups):
            in_place = list(named_halves)
        elif len(groups) == 2:
            in_place = [False, True]
        else:
            in_place = [None] * len(groups)
        return cls(groups, halves=in_place, width=len(names) - first)

    @classmethod
    def without_headings(cls, cells: int) -> "Layout":
        half = ["time", "algbw", "busbw", "check"]
        if cells == 16:  # each half has four more cells, on single iterations
            half += ["per iteration"] * 4
        return cls.from_headings(half + half, named_halves=[])

    @property
    def needed(self) -> int:
        """Return how many cells a row needs to hold every result."""
        return max(self.groups[-1].values()) + 1

    def first_half(self, named: bool) -> "Layout":
        """Return the layout of the first half alone. Only if `named` is its `in_place` known.

        People paste one half of the rows, and a run can stop between the two halves.
        """
        width = min(self.groups[1].values()) if len(self.groups) > 1 else self.width
        return Layout([self.groups[0]], halves=[self.halves[0] if named else None], width=width)

    def read(self, cells: list[str]) -> list[Timing]:
        return [
            _timing({name: cells[position] for name, position in group.items()}, half)
            for group, half in zip(self.groups, self.halves, strict=True)
        ]


def is_whole(cell: str) -> bool:
    """Return whether a row's last cell cannot be the start of a longer one that was cut."""
    return bool(cell in ("0", "N/A") or _LARGEST_ERROR.fullmatch(cell))


def _timing(cells: dict[str, str], in_place: bool | None) -> Timing:
    heading = next((name for name in _CHECKS if name in cells), "")
    error = cells.get(heading, "N/A").removesuffix("*")  # rccl-tests marked large errors
    looks_like_a_count = heading == "check" and not _LARGEST_ERROR.fullmatch(error)
    return Timing(
        in_place=in_place,
        time=Printed.parse(cells["time"]) if "time" in cells else None,
        algbw=Printed.parse(cells["algbw"]),
        busbw=Printed.parse(cells["busbw"]),
        error=None if error == "N/A" else float(error),
        is_count=heading == "wrong" or looks_like_a_count,
    )

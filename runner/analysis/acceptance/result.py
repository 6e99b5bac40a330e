"""What `check` found, as JSON and as sentences."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from runner.analysis.findings.summary import Level, Summary, joined
from runner.model.differences import Difference
from runner.model.units import counted, format_number, format_time

PASS, FAIL, NO_REFERENCE = "pass", "fail", "no reference"
_MOST_LEADING = 3  # misses; more lead as one finding


class Miss(NamedTuple):
    node: str | None  # several are separated by spaces, as in `host_names`
    what: str
    column: str
    measured: float
    bound: str  # min or max
    limit: float
    source: str
    point: str | None = None

    @property
    def share(self) -> float:
        """Below 1, and lower for a worse miss."""
        return min(self.measured, self.limit) / max(self.measured, self.limit)

    @property
    def text(self) -> str:
        side = "below" if self.bound == "min" else "above"
        digits = next((n for n in (3, 4, 5) if len({*self._values(n)}) > 1), 9)
        measured, limit = self._values(digits)
        return (
            f"{_place(self.node)}{self.what}: {self.column} is {measured}, "
            f"{side} the limit of {limit} ({self.source})"
        )

    def _values(self, digits: int) -> list[str]:
        values = self.measured, self.limit
        if self.column.startswith("time"):
            return [format_time(value, digits) for value in values]
        return [f"{v:.0f}" if v == int(v) else format_number(v, digits) for v in values]


@dataclass
class Checked:
    checked: int = 0  # rows that were held to a limit
    misses: list[Miss] = field(default_factory=list)
    failed: list[dict[str, Any]] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    no_reference: list[str] = field(default_factory=list)
    covered: bool = True  # each kind of link that was measured has a rule or a reference
    differences: list[Difference] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.misses or self.failed or self.unmatched or self.unfinished:
            return FAIL
        return PASS if self.checked and self.covered else NO_REFERENCE

    def nodes(self) -> Counter[str]:
        """How many misses and failed rows each node is in."""
        return Counter(name for place in self._places() for name in place)

    def sentence(self) -> str:
        within = f"{counted(self.checked, 'row')} within the limits"
        if self.verdict == PASS:
            return f"Pass: {within}."
        if self.verdict == NO_REFERENCE:
            some = (
                f"{within}, but nothing to hold the rest" if self.checked else "nothing to hold it"
            )
            return f"No reference, so no pass: {some} to. Give `expect:` rules."
        counts = [
            (len(self.misses), "missed limit"),
            (len(self.failed), "failed row"),
            (len(self.unmatched), "unmatched rule"),
            (len(self.unfinished), "unfinished run"),
        ]
        faults = joined([counted(count, noun) for count, noun in counts if count], 4)
        suspects = joined(self._suspects(), 6)
        return f"Fail: {faults}{f', on {suspects}' if suspects else ''}."

    def _places(self) -> list[list[str]]:
        places = [*(miss.node for miss in self.misses), *(row["node"] for row in self.failed)]
        return [place.split() for place in places if place]

    def _suspects(self) -> list[str]:
        """Few nodes that are, between them, in every miss and failure: a greedy hitting set."""
        places, found = self._places(), list[str]()
        while counts := Counter(name for place in places for name in place):
            top = max(counts.values())
            found += sorted(most := {name for name, count in counts.items() if count == top})
            places = [place for place in places if most.isdisjoint(place)]
        return found

    def lines(self) -> Iterator[str]:
        """Everything, with the worst nearest to the verdict at the end."""
        yield from (f"No reference: {text}." for text in self.no_reference)
        yield from (f"Nodes differ in {each.text}." for each in self.differences)
        yield from (f"Warning: {text}" for text in self.warnings)
        yield from (f"Miss: {miss.text}." for miss in reversed(self.misses))
        for row in self.failed:
            yield f"Failed: {_place(row['node'])}{row['what']}: {row['reason'] or row['status']}"
        yield from (f"Unmatched: {text}." for text in self.unmatched)
        yield from (f"Unfinished: {text}." for text in self.unfinished)
        yield self.sentence()

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "passed": self.verdict == PASS,
            "checked": self.checked,
            "misses": [miss._asdict() for miss in self.misses],
            "failed": self.failed,
            "nodes": dict(self.nodes().most_common()),
            "unmatched": self.unmatched,
            "unfinished": self.unfinished,
            "no_reference": self.no_reference,
            "differences": [each._asdict() for each in self.differences],
            "warnings": self.warnings,
        }

    def add_to(self, summary: Summary) -> None:
        """A report has the failures, differences and warnings in sections of its own."""
        lines = [f"{miss.text}." for miss in self.misses]
        leading = lines
        if len(lines) > _MOST_LEADING:
            leading = [f"{counted(len(lines), 'missed limit')}. The worst: {lines[0]}"]
        others = [f"{text}." for text in self.unmatched] + [
            f"{_place(row['node'])}{row['what']} ran only on other nodes: {row['reason']}"
            for row in self.failed
            if row["status"] == "unsupported"
        ]
        level = Level.FAULT if self.verdict == FAIL else Level.RESULT
        summary.add("Check", level, [*others, *lines], leading=[*leading, *others[:_MOST_LEADING]])
        summary.add("No reference", Level.NOTE, [f"No reference: {t}." for t in self.no_reference])


def _place(nodes: str | None) -> str:
    names = (nodes or "").split()
    return f"{' + '.join(names) if len(names) < 5 else counted(len(names), 'node')}: " * bool(names)

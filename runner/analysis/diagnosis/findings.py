"""What a diagnosis can find: slow parts, slow links, and a split into groups."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from runner.analysis.findings.finding import Finding, Level, texts
from runner.analysis.findings.onset import HISTORY_FIGURE, Datable
from runner.model.units import counted, format_number, format_time
from runner.model.wording import joined, listed

HEAT_MAP, NODE_CHART = "diagnosis", "nodes"  # the names of the two figures
_MOST_LINKS = 3  # more than these lead as one finding


@dataclass(frozen=True)
class Part:
    """Something that can be slow. Two parts of one name are the same."""

    name: str
    kind: Literal["node", "GPU", "rank", "group"]
    node: str | None = None  # that it is, or is in
    rank: int | None = None
    local_name: str | None = None  # within its node: `GPU 3`

    @classmethod
    def of_node(cls, name: str) -> Self:
        return cls(name, "node", node=name)


def where(*parts: Part) -> dict[str, Any]:
    """Return the `nodes` and `ranks` of a finding about these parts."""
    return {
        "nodes": tuple(dict.fromkeys(part.node for part in parts if part.node)),
        "ranks": tuple(part.rank for part in parts if part.rank is not None),
    }


@dataclass(frozen=True)
class Test:
    """The runs in which something was found."""

    name: str  # such as `all_reduce, 16 ranks, 1 GiB, bus bandwidth`
    operation: str
    ranks: int | None

    def as_json(self, baseline_gb_s: float | None) -> dict[str, Any]:
        return {
            "kind": self.name,
            "operation": self.operation,
            "ranks": self.ranks,
            "baseline_gb_s": baseline_gb_s,
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class Slowness(Datable):
    """`measured` and `expected` are rates in GB/s."""

    test: Test
    share: float  # of the expected rate

    level = Level.FAULT

    @property
    @abstractmethod
    def evidence(self) -> str: ...

    @property
    def _rates(self) -> str:
        assert self.measured is not None and self.expected is not None
        return (
            f"{format_number(self.measured)} GB/s, {self.measured / self.expected:.0%} of "
            f"{format_number(self.expected)} GB/s ({self.test.name})"
        )

    def evidence_json(self) -> dict[str, Any]:
        found = {"share": round(self.share, 3), "evidence": self.evidence, "gb_s": self.measured}
        return found | self.test.as_json(self.expected)


@dataclass(frozen=True, kw_only=True, eq=False)
class SlowPart(Slowness):
    part: Part
    on_a_map: bool = False  # whether the first heat map shows it

    heading = "Slow parts"

    @property
    def code(self) -> str:
        return f"slow_{self.part.kind.lower()}"

    @property
    def text(self) -> str:
        return self._dated(f"Slow: {self.part.name}: {self.evidence}.")

    @property
    def figure(self) -> str:
        if self.on_a_map:
            return HEAT_MAP
        return HISTORY_FIGURE if self.onset else NODE_CHART

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        names = joined([finding.part.name for finding in findings])
        return f"{names} is slow." if len(findings) == 1 else f"{names} are slow."


class SlowAlone(SlowPart):
    @property
    def evidence(self) -> str:
        return f"alone it runs at {self._rates}"


@dataclass(frozen=True, kw_only=True, eq=False)
class SlowInPairs(SlowPart):
    slow_pairs: int
    pairs: int
    with_some_partners: bool = False  # then `share` is the mean over all of its pairs

    @property
    def evidence(self) -> str:
        how = ", at about" if self.with_some_partners else "; it runs at"
        return f"{self.slow_pairs} of its {self.pairs} pairs are slow{how} {self._rates}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Straggling(SlowPart):
    seconds: float
    arrives_late: bool  # otherwise it ends late

    @property
    def evidence(self) -> str:
        time = format_time(self.seconds)
        how = f"arrives {time} late" if self.arrives_late else f"ends {time} after the rest"
        return f"it {how} in {self.test.name}"


@dataclass(frozen=True, kw_only=True, eq=False)
class Split(Slowness):
    """Groups that are fast within themselves. `measured` is the slowest rate between two."""

    groups: list[list[Part]]
    within_gb_s: list[float]
    between_gb_s: dict[tuple[int, int], float]  # by the places of two groups in `groups`

    code = "split"
    heading = "Groups"
    figure = HEAT_MAP

    @property
    def evidence(self) -> str:
        if len(self.between_gb_s) == 1:
            return f"between them {self._rates}"
        return f"between them as little as {self._rates}"

    @property
    def text(self) -> str:
        sizes = joined([str(len(group)) for group in self.groups], 6)
        return f"{len(self.groups)} groups, of {sizes}, each fast within itself: {self.evidence}."

    @property
    def details(self) -> list[str]:
        lines = []
        for place, group in enumerate(self.groups):
            rate = format_number(self.within_gb_s[place])
            lines.append(
                f"Group {place + 1} ({len(group)}, at {rate} GB/s): {listed(_names(group))}."
            )
        return lines

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return f"There is a split into {len(findings[0].groups)} groups."

    def evidence_json(self) -> dict[str, Any]:
        between = self.between_gb_s.items()
        return super().evidence_json() | {
            "members": [_names(group) for group in self.groups],
            "within_gb_s": self.within_gb_s,
            "between": [{"groups": list(pair), "gb_s": rate} for pair, rate in between],
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class Undecided(Finding):
    """An end, or a slow pair, that the pairs which ran cannot judge."""

    ends: tuple[Part, ...]
    doubtful: tuple[Part, ...]  # the ends that have no fast pair
    partner: Part | None  # a healthy end that they have not run with

    code = "undecided"
    level = Level.NOTE
    heading = "Undecided"
    figure = HEAT_MAP

    @property
    def deciding_runs(self) -> str:
        partner = self.partner.name if self.partner else "a healthy partner again"
        return " and ".join(f"{end.name} with {partner}" for end in self.doubtful)

    @property
    def advice(self) -> str:
        return f"Run {self.deciding_runs}."

    @property
    def question(self) -> str:
        names = ", ".join(_names(self.doubtful))
        if len(self.ends) == 1:
            return f"{names} ran only with slow partners: run {self.deciding_runs}"
        return (
            f"The pairs cannot tell whether {names} or the link is slow: run {self.deciding_runs}"
        )

    @property
    def text(self) -> str:
        return f"Undecided: {self.question}."


@dataclass(frozen=True, kw_only=True, eq=False)
class SlowLink(Slowness):
    ends: tuple[Part, Part]
    undecided: Undecided | None = None  # if one of the ends may be what is slow

    code = "slow_link"
    heading = "Slow links"
    figure = HEAT_MAP

    @property
    def name(self) -> str:
        return " - ".join(_names(self.ends))

    @property
    def evidence(self) -> str:
        return self._rates

    @property
    def advice(self) -> str | None:
        return self.undecided.advice if self.undecided else None

    @property
    def text(self) -> str:
        if self.undecided:
            return f"Slow pair: {self.name}: {self.evidence}. {self.undecided.question}."
        return f"Slow link: {self.name}: {self.evidence}."

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        return f"{counted(len(findings), 'slow link')}."

    @classmethod
    def leading_lines(cls, findings: Sequence[Self]) -> list[str]:
        if len(findings) <= _MOST_LINKS:
            return texts(findings)
        worst = findings[0]
        ends = Counter(end.name for link in findings for end in link.ends).most_common(3)
        return [
            f"{len(findings):,} slow links that no slow end explains, down to {worst.share:.0%} "
            f"({worst.name}). Most are at {joined([f'{end} ({count})' for end, count in ends])}."
        ]


def _names(parts: Sequence[Part]) -> list[str]:
    return [part.name for part in parts]

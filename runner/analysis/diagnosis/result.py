"""What `diagnose` found, as JSON and as sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from runner.analysis.diagnosis.tiers import Rates
from runner.model.errors import UsageError
from runner.model.units import counted, format_number

MOST_NOT_RUN = 10_000
_MOST_NAMED = 12

Finding = dict[str, Any]


@dataclass
class Matrix:
    """For a heat map: one kind of pair, in GB/s."""

    name: str
    hosts: bool
    rows: pd.DataFrame
    ends: list[str]
    rates: Rates  # [source, destination]
    baseline: float
    failed: set[tuple[str, str]]
    has_finding: bool


@dataclass
class Diagnosis:
    compared: int = 0  # pairs, host links, nodes and per-rank points
    suspects: dict[tuple[str, ...], Finding] = field(default_factory=dict)
    links: dict[tuple[str, ...], Finding] = field(default_factory=dict)
    slower_than_their_ends: set[tuple[str, ...]] = field(default_factory=set)  # of the links
    groups: dict[tuple[str, ...], Finding] = field(default_factory=dict)
    undecided: dict[tuple[str, ...], Finding] = field(default_factory=dict)
    failed: list[Finding] = field(default_factory=list)
    baselines: list[Finding] = field(default_factory=list)
    not_run: list[list[str]] = field(default_factory=list)
    not_run_count: int = 0
    notes: list[str] = field(default_factory=list)
    matrices: list[Matrix] = field(default_factory=list)

    def suspect(self, name: str, finding: Finding) -> None:
        keep_worst(self.suspects, (name,), {"name": name} | finding)

    def drop_what_suspects_explain(self) -> None:
        """An end that is named in one operation explains its slow pairs in the others."""
        for found in (self.links, self.undecided):
            for ends in found.keys() - self.slower_than_their_ends:
                if any((end,) in self.suspects for end in ends):
                    del found[ends]

    @property
    def found(self) -> bool:
        return bool(self.suspects or self.links or self.groups or self.failed)

    def unless_empty(self) -> "Diagnosis":
        if not self.compared and not self.failed:
            raise UsageError(
                "there is nothing to compare. diagnose takes a pair matrix of 3 or more ranks "
                "(+experiment=p2p, or an imported one), runs over 3 or more pairs of nodes, "
                "the same run on 3 or more nodes, or per-rank times"
                + "".join(f". {note.removesuffix('.')}" for note in self.notes[:1])
            )
        return self

    def as_json(self) -> dict[str, Any]:
        failing = Counter(end for failure in self.failed for end in failure["ends"])
        return {
            "slow": [suspect["name"] for suspect in _worst_first(self.suspects)],
            "evidence": _worst_first(self.suspects),
            "slow_links": _worst_first(self.links),
            "groups": _worst_first(self.groups),
            "undecided": list(self.undecided.values()),
            "failed": self.failed,
            "failures_by_end": dict(failing.most_common()),
            "compared": self.compared,
            "baselines": self.baselines,
            "not_run": self.not_run,
            "not_run_count": self.not_run_count,
            "notes": self.notes,
        }

    def findings(self) -> Iterator[str]:
        content = self.as_json()
        for suspect in content["evidence"]:
            yield f"Slow: {suspect['name']}: {suspect['evidence']}."
        for found in content["groups"]:
            yield from _described(found)
        for ends, link in sorted(self.links.items(), key=lambda item: item[1]["share"]):
            noun = "pair" if ends in self.undecided else "link"
            test = f" {self.undecided[ends]['test']}." if noun == "pair" else ""
            yield f"Slow {noun}: {' - '.join(ends)}: {link['evidence']}.{test}"
        for ends, found in self.undecided.items():
            if ends not in self.links:
                yield f"Undecided: {found['test']}."
        for failure in self.failed:
            what = " ".join([failure["operation"], *failure["ends"]])
            yield f"Failed run: {what}: {failure['reason'] or failure['status']}"
        often = [
            f"{end} ({count})" for end, count in content["failures_by_end"].items() if count > 1
        ]
        if often:
            yield f"In several failed runs: {', '.join(often[:10])}."

    def remarks(self) -> Iterator[str]:
        """What is no finding, but limits what the findings cover."""
        yield from self.notes
        if self.not_run_count:
            pairs = listed([" - ".join(pair) for pair in self.not_run], self.not_run_count)
            yield f"{counted(self.not_run_count, 'pair')} never ran: {pairs}."


def keep_worst(found: dict[tuple[str, ...], Finding], key: tuple[str, ...], new: Finding) -> None:
    if key not in found or new["share"] < found[key]["share"]:
        found[key] = new


def listed(names: Sequence[str], count: int | None = None) -> str:
    more = (count or len(names)) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _worst_first(found: dict[tuple[str, ...], Finding]) -> list[Finding]:
    return sorted(found.values(), key=lambda finding: finding["share"])


def _described(found: Finding) -> Iterator[str]:
    yield f"{len(found['members'])} groups, each fast within itself: {found['evidence']}."
    for number, members in enumerate(found["members"]):
        rate = format_number(found["within_gb_s"][number])
        yield f"Group {number + 1} ({len(members)}, at {rate} GB/s): {listed(members)}."

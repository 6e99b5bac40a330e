"""Say which rules a run's tuner file holds, what they gain, and how a job loads them."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runner.analysis.findings.finding import Finding, Level, of_type
from runner.analysis.performance.nccl_rule_search import Kept, Loss, Search, searches_in
from runner.analysis.performance.nccl_sweeps import Sweep
from runner.analysis.table.pooling import PooledResults
from runner.model.errors import brief
from runner.model.nccl_rules import PLUGIN_FILE, PLUGIN_VARIABLE, RULES_FILE, RULES_VARIABLE
from runner.model.units import counted, format_number, format_size
from runner.model.wording import span
from runner.results.saved import FOLDER

HEADING = "Tuner file"


def detect(results: PooledResults) -> Iterator[Finding]:
    """Each result folder has a file of its own."""
    rows = results.rows
    labels = rows[FOLDER][rows["tuner"].notna()].unique()
    for label in labels:
        is_elsewhere = rows[FOLDER] != label
        own = PooledResults(results.saved.without(is_elsewhere)) if is_elsewhere.any() else results
        yield from _of_one_run(searches_in(own), results, label)
    if not len(labels):
        yield from _untried(searches_in(results))


def _of_one_run(searches: list[Search], results: PooledResults, label: str) -> Iterator[Finding]:
    kept = [(search, each) for search in searches for each in search.kept()]
    for search, each in kept:
        yield TunerRule(kept=each, sweeps=search.sweeps)
    if not kept:
        yield from [*_untried(searches)] or [NoTunerRule()]
        return
    losses = [loss for search in searches for loss in search.losses()]
    if losses:
        yield DisplacedTuner(worst=min(losses))
    file = results.saved.files.get(label)
    machines = results.machines.get(label, {}).values()
    yield TunerExport(
        folder=file.parent.resolve() if file else None,
        needs_plugin=not any(machine.rocm for machine in machines),
    )


def _untried(searches: list[Search]) -> Iterator[Finding]:
    if any(any(each.proposal().values()) for each in searches if not each.is_checked):
        yield UntriedRules()


class _OfATunerFile(Finding):
    level = Level.RESULT
    heading = HEADING

    @classmethod
    def headline(cls, findings: Sequence[Self]) -> str:
        rules = of_type(findings, TunerRule)
        if not rules:
            return ""
        most = format_number(max(gain for rule in rules for gain in rule.kept.gains))
        return f"The tuner file has {counted(len(rules), 'rule')}, with a gain of up to {most}×."


@dataclass(frozen=True, kw_only=True, eq=False)
class TunerRule(_OfATunerFile):
    kept: Kept
    sweeps: Sequence[Sweep]

    code = "nccl_tuner_rule"

    @property
    def text(self) -> str:
        rule = self.kept.rule
        operation, nodes, ranks = rule.scope
        where = f"on {counted(nodes, 'node')}"
        if any(sweep.shares_a_gpu for sweep in self.sweeps):
            where = "that share a GPU"
        sizes = span(map(format_size, (rule.least_bytes, rule.most_bytes)))
        algorithm, protocol, channels = rule.choice
        how = f"{algorithm} {protocol}"
        if channels:
            how += f" on {counted(channels, 'channel')}"
        gains = span(map(format_number, sorted(self.kept.gains)))
        text = f"{operation}, {ranks} ranks {where}, {sizes}: {how}, {gains}× as fast"
        if held := dict.fromkeys(sweep.held for sweep in self.sweeps if sweep.held):
            text += f" (both with {brief(' or '.join(held), 200)})"
        return f"{text}."


@dataclass(frozen=True, kw_only=True, eq=False)
class TunerExport(_OfATunerFile):
    folder: Path | None
    needs_plugin: bool  # RCCL reads the file itself

    code = "nccl_tuner_export"

    @property
    def advice(self) -> str | None:
        names = {PLUGIN_VARIABLE: PLUGIN_FILE} if self.needs_plugin else {}
        names[RULES_VARIABLE] = RULES_FILE
        if not (self.folder and all((self.folder / name).is_file() for name in names.values())):
            return None
        words = (f"{key}={shlex.quote(str(self.folder / name))}" for key, name in names.items())
        return " ".join(["export", *words])

    @property
    def text(self) -> str:
        if not self.advice:
            return (
                "The tuner's files are not beside these results. The run's command with "
                "resume=true writes them."
            )
        return f"In place of NCCL_ALGO and NCCL_PROTO, give every rank of your job: {self.advice}"

    @property
    def details(self) -> list[str]:
        if not self.advice:
            return []
        if not self.needs_plugin:
            return ["Every node needs the file. It replaces RCCL's own file of rules, if any."]
        return [
            "Every node needs both files. They switch off a network plug-in's own tuner, such as "
            "AWS's, also for the groups and sizes that were not measured."
        ]


@dataclass(frozen=True, kw_only=True, eq=False)
class DisplacedTuner(_OfATunerFile):
    worst: Loss

    code = "displaced_nccl_tuner"
    level = Level.WARNING

    @property
    def text(self) -> str:
        gain, size, operation = self.worst
        return (
            f"With the file, {operation} is {format_number(1 / gain)}× slower at "
            f"{format_size(size)}, where no rule applies. The file displaces another tuner, such "
            "as a network plug-in's. Load it only if your job's sizes lie within the rules."
        )


class NoTunerRule(_OfATunerFile):
    code = "no_nccl_tuner_rule"
    text = "No rule gained when it was measured through a tuner file, so there is none to load."


class UntriedRules(_OfATunerFile):
    code = "untried_nccl_tuner"
    text = (
        "A tuner file could choose by size, but none was measured. +experiment=tune measures and "
        "writes one, if it runs to its end, with a C compiler and without hydra/launcher."
    )

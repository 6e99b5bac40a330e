"""Results against time: their present state, and what the past adds to it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

import pandas as pd

from runner.analysis.diagnosis.findings import Slowness, Test
from runner.analysis.findings.finding import Finding
from runner.analysis.findings.onset import Datable
from runner.analysis.history import replacement, runs, slowdowns, timelines
from runner.analysis.history.digests import digests_of
from runner.analysis.history.findings import EarlierRuns, NotInTheLastRun
from runner.analysis.history.readings import RUN, TIME
from runner.analysis.history.slowdowns import Spell
from runner.analysis.history.timelines import Timeline
from runner.analysis.table import nodes
from runner.analysis.table.pooling import PooledResults
from runner.model.units import counted
from runner.results.digest import Digest
from runner.results.saved import FOLDER, NODES, Saved

_LATELY = timedelta(hours=12)  # before the last run

D = TypeVar("D", bound=Datable)


class History:
    """`present` has the rows that no later run has replaced. Only those are judged."""

    def __init__(self, saved: Saved) -> None:
        self._saved = saved
        self._rows = runs.dated_rows(saved)
        self.run_count: int = self._rows[RUN].to_numpy().max(initial=-1) + 1 + len(saved.earlier)
        self._is_past = pd.Series(False, self._rows.index)
        if self.run_count > 1:
            self._is_past = replacement.is_replaced(self._rows, self._opened, saved.earlier)
        self.present = PooledResults(self._without_the_past())

    def _without_the_past(self) -> Saved:
        """A run that crashed before its first row is history once a later one has begun."""
        saved = self._saved
        if self.run_count < 2:
            return saved
        last_start = self.digests[-1].started_at
        past_folders = set(self._rows[FOLDER][self._is_past])
        for label in saved.files.keys() - set(self._rows[FOLDER]):
            start = pd.to_datetime(
                str(saved.environments[label].get("started")), "coerce", utc=True
            )
            if start < last_start:
                past_folders.add(label)
        if not past_folders:
            return saved
        present = saved.without(self._is_past, past_folders)
        present.table = present.table.assign(repeat=self._rows["repeat"][~self._is_past])
        return present

    @cached_property
    def _opened(self) -> list[Digest]:
        """The digests of the runs whose rows were read, by the runs' numbers."""
        return digests_of(self._rows, self._saved)

    @cached_property
    def digests(self) -> list[Digest]:
        """Every dated run, oldest first."""
        return sorted([*self._saved.earlier, *self._opened], key=lambda run: run.started_at)

    @cached_property
    def _past_runs(self) -> list[Digest]:
        """The runs of which some rows are history, oldest first."""
        opened = [self._opened[number] for number in self._rows[RUN][self._is_past].unique()]
        return sorted([*self._saved.earlier, *opened], key=lambda run: run.started_at)

    @cached_property
    def present_tests(self) -> list[Timeline]:
        """The timelines over all runs. A test that is no longer run says nothing of today."""
        every = timelines.over_runs(self.digests)
        return [each for each in every if self._present_places[each.times[-1]]]

    @cached_property
    def timelines(self) -> list[Timeline]:
        """The tests that were measured in several runs, or in several passes of a present run."""
        found = []
        if self.run_count > 1:
            found += [each for each in self.present_tests if len(each.times) > 1]
        rows = self._rows[~self._is_past]
        if rows["repeat"].groupby(rows[RUN]).nunique().to_numpy().max(initial=0) > 1:
            found += timelines.over_passes(rows)
        return found

    @property
    def present_times(self) -> "pd.Series[pd.Timestamp]":
        return self._rows[TIME][~self._is_past].dropna()

    @cached_property
    def last_measured(self) -> dict[str, datetime]:
        return {node: run.started_at for run in self.digests for node in run.nodes}

    @property
    def series_count(self) -> int:
        return sum(len(timeline.places) for timeline in self.timelines)

    def faults(self) -> list[Slowness]:
        found: list[Slowness] = []
        for timeline in self.timelines:
            found += slowdowns.faults_in(timeline, self._places_now(timeline), self.series_count)
        return found

    def _places_now(self, timeline: Timeline) -> set[str]:
        """Return the places whose last reading is not history."""
        if timeline.of_passes:
            return set(timeline.places)
        last_runs = {place: series.times[-1] for place, series in timeline.series.items()}
        return {place for place, start in last_runs.items() if place in self._present_places[start]}

    @cached_property
    def _present_places(self) -> dict[datetime, set[str]]:
        """By the start of a run: its nodes and sets of nodes that have rows in the present."""
        rows = self._rows[[RUN, NODES]][~self._is_past & (self._rows[RUN] >= 0)]
        found: dict[datetime, set[str]] = defaultdict(set)
        for number, cell in rows.fillna({NODES: ""}).drop_duplicates().to_numpy():
            found[self._opened[number].started_at] |= {cell, *nodes.split(cell)}
        return found

    def _timelines_of(self, place: str, operation: str | None, ranks: int | None) -> list[Timeline]:
        return [
            timeline
            for timeline in self.timelines
            if (timeline.test.operation, timeline.test.ranks) == (operation, ranks)
            and place in timeline.series
        ]

    def differs_only_by_date(self, node: str, test: Test) -> bool:
        """Whether the node was like the others in its last run, and they all have changed together.

        After an upgrade, nodes that ran before it must not be held to nodes that ran after it.
        """
        found = self._timelines_of(node, test.operation, test.ranks)
        over_runs = [timeline for timeline in found if not timeline.of_passes]
        is_like_them = all(slowdowns.is_like_its_run(each, node) for each in over_runs)
        return is_like_them and any(slowdowns.run_has_shifted(each, node) for each in over_runs)

    def lost_gpus(self) -> Iterator[tuple[str, int, int]]:
        """Yield each node whose last run had fewer GPUs than that command found on it or its like.

        The two numbers are the GPUs that it has, and that it should have.
        """
        due: Counter[tuple[str | None, str]] = Counter()
        last = {}
        for run in self.digests if self.run_count > 1 else ():
            for node, (count, usual) in run.gpus.items():
                due[run.jobs, node] = max(due[run.jobs, node], usual)
                if run.jobs:
                    last[node] = count, due[run.jobs, node]
        yield from ((node, count, most) for node, (count, most) in last.items() if count < most)

    def dated(self, finding: D, operation: str | None, ranks: int | None) -> D:
        """Return the finding with the time at which its node became slow in that test."""
        place = " ".join(finding.nodes)
        with_the_place = self._timelines_of(place, operation, ranks)
        if finding.since or not with_the_place:
            return finding

        def kept_share(timeline: Timeline) -> float:
            best = max(stretch.level for stretch in timeline.levels(place).stretches)
            return timeline.present(place) - max(best, timeline.usual)

        onsets = (
            slowdowns.onset_in(each, place) for each in sorted(with_the_place, key=kept_share)
        )
        onset = next(filter(None, onsets), None)
        return replace(finding, onset=onset, since=onset.since) if onset else finding

    @cached_property
    def spells(self) -> list[Spell]:
        """What was slow or failed in earlier runs, the latest first."""
        found = []
        for run in self._past_runs:
            if run.failed_rows:
                what = counted(run.failed_rows, "failed row")
                found.append(Spell(tuple(run.failed_nodes), what, run.started_at, run.started_at))
        for timeline in self.timelines:
            if not timeline.of_passes:
                found += slowdowns.spells_in(timeline, self.series_count)
        return sorted(found, key=lambda spell: spell.last, reverse=True)

    def notes(self) -> list[Finding]:
        """Say which runs are judged."""
        if not self._past_runs:
            return []
        notes: list[Finding] = [
            EarlierRuns(count=len(self._past_runs), first=self._past_runs[0].started_at)
        ]
        lately = self.digests[-1].started_at - _LATELY
        stale = [node for node, time in self.last_measured.items() if time < lately]
        if stale:
            stale.sort(key=nodes.natural)
            times = [self.last_measured[node] for node in stale]
            notes.append(NotInTheLastRun(nodes=tuple(stale), last_measured=times))
        return notes

    def as_json(self) -> list[dict[str, Any]]:
        return [
            spell._asdict()
            | {
                "nodes": list(spell.nodes),
                "first": spell.first.isoformat(timespec="seconds"),
                "last": spell.last.isoformat(timespec="seconds"),
                "share": spell.share and round(spell.share, 3),
            }
            for spell in self.spells
        ]

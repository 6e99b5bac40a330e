"""Find the rows that later runs have replaced. docs/reference/statistics.md gives the rules."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property

import numpy as np
import numpy.typing as npt
import pandas as pd

from runner.analysis.history.readings import RUN, TIME
from runner.analysis.history.runs import PAUSE
from runner.analysis.table import grouping, nodes
from runner.model.axes import ARGUMENTS, LOCATION, PROVENANCE, SIZE_AXES
from runner.results.digest import Digest
from runner.results.saved import NODES, to_rows

# Runs of one command on one day may be a campaign over many sets of nodes, in which all count.
_ANOTHER_DAY = timedelta(hours=12)
_IS_USERS = "history:is_users"


class WholeRuns:
    """The runs that measured all that their command asks for. Only those replace other rows."""

    def __init__(self, digests: Iterable[Digest]) -> None:
        self._by_command: dict[str | None, list[tuple[Digest, set[str]]]] = defaultdict(list)
        for run in sorted(digests, key=lambda run: run.started_at, reverse=True):
            if run.jobs and run.is_whole:
                self._by_command[run.jobs].append((run, set(run.nodes)))

    def after(self, run: Digest) -> "Reruns":
        later = run.ended_at + _ANOTHER_DAY
        reruns = [
            names
            for each, names in self._by_command[run.jobs]
            if each.started_at >= later and _may_have_the_same_code(run, each)
        ]
        return Reruns(run, reruns)


def _may_have_the_same_code(one: Digest, other: Digest) -> bool:
    """A command's config is the same whether `ring` is the user's or the shipped one."""
    return None in (one.users_code, other.users_code) or one.users_code == other.users_code


class Reruns:
    """The nodes of each later run of one run's command, on another day.

    A rerun need not have the same points: it may have sampled other pairs, or have found a GPU
    that was missing.
    """

    def __init__(self, run: Digest, later: list[set[str]]) -> None:
        self._run = run
        self._later = later

    @cached_property
    def _at_all(self) -> set[str]:
        return set().union(*self._later)

    @cached_property
    def _among_others(self) -> set[str]:
        """A run on two nodes says nothing of their other pairs."""
        return set().union(*(names for names in self._later if len(names) > 2))

    @cached_property
    def _bad_nodes(self) -> set[str]:
        return {*self._run.failed_nodes, *filter(None, self._run.bad_pairs.values())}

    def replace(self, place: str) -> bool:
        """Whether the run's rows on these nodes are history."""
        names = nodes.split(place)
        if len(names) == 1:
            return place in self._at_all
        if len(names) > 2 and self._bad_nodes and self._bad_nodes <= self._among_others:
            return True  # they held the whole job back
        if place not in self._run.bad_pairs:
            return 2 * len(self._among_others.intersection(names)) > len(names)
        if weaker := self._run.bad_pairs[place]:
            return weaker in self._among_others
        return any(each.issuperset(names) for each in self._later)  # it may be their link

    def replace_all(self) -> bool:
        run = self._run
        again = self._among_others if len(run.nodes) > 1 else self._at_all
        return bool(run.nodes) and again >= {*run.nodes} and all(map(self.replace, run.bad_pairs))


def is_replaced(
    rows: pd.DataFrame, digests: Sequence[Digest], others: Sequence[Digest]
) -> "pd.Series[bool]":
    """Mark the `dated_rows` that are history. `digests` are their runs', and `others` the rest."""
    whole_runs = WholeRuns([*digests, *others])
    marks = np.array(_was_measured_again(rows, digests), bool)
    for positions in grouping.groups(rows[[RUN]], [RUN]):
        number = rows[RUN].iloc[positions[0]]
        if number >= 0 and digests[number].jobs:
            places = rows[NODES].iloc[positions]
            replaced = filter(whole_runs.after(digests[number]).replace, places.dropna().unique())
            marks[positions] |= places.isin(list(replaced)).to_numpy()
    return pd.Series(marks, rows.index, bool)


def _was_measured_again(rows: pd.DataFrame, digests: Sequence[Digest]) -> "pd.Series[bool]":
    """Mark the rows whose point a later run measured on the same nodes."""
    axes = grouping.axes_but(rows, [*PROVENANCE, *LOCATION, "alone", "library_version"])
    rows = rows.assign(**{_IS_USERS: _ran_users_code(rows, digests)})
    points = grouping.codes(rows, [*axes, _IS_USERS, NODES, *SIZE_AXES])
    by_run = rows[TIME].groupby(rows[RUN])
    starts = by_run.transform("min").where(rows["status"] != "unsupported")
    return starts.groupby(points).transform("max") - by_run.transform("max") >= PAUSE


def _ran_users_code(rows: pd.DataFrame, digests: Sequence[Digest]) -> npt.NDArray[np.bool_]:
    columns = [RUN, *ARGUMENTS]
    cases = grouping.codes(rows, columns)
    firsts = to_rows(rows[columns].iloc[grouping.first_rows(cases)])
    of_cases = [row[RUN] >= 0 and digests[row[RUN]].ran_users_code(row) for row in firsts]
    return np.array(of_cases, bool)[cases]

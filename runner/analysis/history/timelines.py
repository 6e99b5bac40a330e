"""A test's rates on every node against time: over the runs, or over the passes of one run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use

from runner.analysis.diagnosis.findings import Test
from runner.analysis.history import readings
from runner.analysis.history.change_points import LASTING, Levels, Rates
from runner.analysis.history.readings import TestAxes
from runner.analysis.table import grouping
from runner.analysis.table.scatter import MAD_EFFICIENCY, QUARTILE, SLOW, SLOW_WITHOUT_LINKS
from runner.model.rank_map import CAVEATS
from runner.model.units import size_in_a_key
from runner.results import saved
from runner.results.digest import Digest
from runner.results.digest import Rates as RatesOfATest

_ALPHA = 0.005  # the chance of a false alarm, for all nodes and tests together
_LEAST_NOISE = 0.01
_OWN_NOISE_FROM = 8  # readings; fewer say little of one node's noise
_FLAPPING = 4  # steps so many times the distances are changes of level
_FEWEST_DEGREES = 6  # of freedom
_MOST_PASSES = 1000  # a longer soak is read in blocks of passes, each at its median


class Series(NamedTuple):
    """One place's readings in one test, oldest first."""

    times: pd.DatetimeIndex  # NaT where rows have no date
    rates: Rates  # logarithms of GB/s
    noise: float


@dataclass(kw_only=True, eq=False)
class Timeline:
    test: Test
    axes: TestAxes
    places: list[str]
    times: pd.DatetimeIndex
    rates: Rates  # [place, time]: the logarithm of GB/s, or NaN
    of_passes: bool  # otherwise of runs
    _levels: dict[str, Levels] = field(default_factory=dict)

    @property
    def slow(self) -> float:
        """The logarithm of the share below which a rate is slow."""
        has_links = self.axes.get("placement") not in CAVEATS or self.axes.get("hosts", 1) > 1
        return float(np.log(SLOW if has_links else SLOW_WITHOUT_LINKS))

    @cached_property
    def series(self) -> dict[str, Series]:
        known = {
            place: ~np.isnan(rates) for place, rates in zip(self.places, self.rates, strict=True)
        }
        rates = {place: row[known[place]] for place, row in zip(known, self.rates, strict=True)}
        of_each = {place: _deviations(each) for place, each in rates.items()}
        pooled = np.concatenate(list(of_each.values()))
        common = np.median(pooled) / QUARTILE if len(pooled) else 0
        found = {}
        for place, is_known in known.items():
            has_many = len(rates[place]) >= _OWN_NOISE_FROM
            own = np.median(of_each[place]) / QUARTILE if has_many else 0
            noise = float(max(own, common, _LEAST_NOISE))
            found[place] = Series(self.times[is_known], rates[place], noise)
        return found

    def places_at(self, column: int) -> list[str]:
        """Return the places that one run or pass measured."""
        return [self.places[at] for at in np.flatnonzero(np.isfinite(self.rates[:, column]))]

    def last_column(self, place: str) -> int:
        return int(np.flatnonzero(np.isfinite(self.rates[self.places.index(place)]))[-1])

    def levels(self, place: str) -> Levels:
        if place not in self._levels:
            self._levels[place] = Levels.of(self.series[place].rates, self.series[place].noise)
        return self._levels[place]

    def present(self, place: str) -> float:
        """Return the place's rate in the last run, or its median in the last three passes."""
        return float(np.median(self.series[place].rates[-LASTING if self.of_passes else -1 :]))

    @cached_property
    def usual(self) -> float:
        """The present rate of the healthy places."""
        return float(np.quantile([self.present(place) for place in self.places], 0.75))

    def deviations(self, series_count: int) -> float:
        """Return how many standard deviations chance can move one of so many series' readings."""
        steps = np.isfinite(self.rates).sum() - len(self.places)
        degrees = max(MAD_EFFICIENCY * steps, _FEWEST_DEGREES)
        return float(scipy.stats.t.isf(_ALPHA / series_count, degrees))


def _deviations(rates: Rates) -> Rates:
    """Return distances that show the noise of some readings, and not their changes of level.

    The steps between readings do, unless the place flaps between two levels. Then the distances
    among its faster readings are far smaller, and take their place.
    """
    steps: Rates = np.abs(np.diff(rates)) / np.sqrt(2)
    if len(rates) < _OWN_NOISE_FROM:
        return steps
    faster = rates[rates > np.quantile(rates, 0.75) + np.log(SLOW)]
    distances: Rates = np.abs(faster - np.median(faster))
    return distances if _FLAPPING * np.median(distances) < np.median(steps) else steps


class _Key(NamedTuple):
    """A user's `ring` and the shipped one are different tests."""

    axes: str
    is_users: bool


def _tests_in(digests: Sequence[Digest]) -> Iterator[tuple[int, _Key, RatesOfATest]]:
    """Yield each run's number with each of its tests.

    A run that does not tell whose code it ran is taken to be like the first one that does.
    """
    tests = [
        (number, digest, repr(sorted(rates.axes.items())), rates)
        for number, digest in enumerate(digests)
        for rates in digest.tests
    ]
    at_first: dict[str, bool] = {}
    for _, digest, axes, rates in tests:
        if digest.users_code is not None:
            at_first.setdefault(axes, digest.ran_users_code(rates.axes))
    for number, digest, axes, rates in tests:
        if digest.users_code is None:
            yield number, _Key(axes, at_first.get(axes, False)), rates
        else:
            yield number, _Key(axes, digest.ran_users_code(rates.axes)), rates


def over_runs(digests: Sequence[Digest]) -> list[Timeline]:
    """Return a timeline for each test in these runs, which come oldest first."""
    columns: dict[_Key, dict[int, dict[str, float]]] = defaultdict(dict)
    axes = {}
    for number, key, rates in _tests_in(digests):
        axes[key] = rates.axes
        columns[key][number] = rates.gb_s
    timelines = []
    for key, test in zip(axes, _named(list(axes.values())), strict=True):
        if key.is_users and key._replace(is_users=False) in axes:
            test = replace(test, name=f"{test.name} (user's)")
        grid = pd.DataFrame(list(columns[key].values())).T
        times = pd.DatetimeIndex([digests[number].started_at for number in columns[key]])
        timelines.append(_timeline(test, axes[key], grid, times, of_passes=False))
    return timelines


def over_passes(rows: pd.DataFrame) -> Iterator[Timeline]:
    """Yield a timeline for each test that a run among these `dated_rows` repeated."""
    table, axes = readings.readings_of(rows)
    tests = _named(axes)
    for positions in grouping.groups(table, ["run", "test"]):
        part = table.iloc[positions]
        passes = part["repeat"].rank(method="dense").astype(int)
        if passes.max() < LASTING:
            continue
        blocks = passes // -(-passes.max() // _MOST_PASSES)
        grid = part["gb_s"].groupby([part["place"], blocks]).median().unstack()
        times = pd.DatetimeIndex(part["time"].groupby(blocks).min())
        number = part["test"].iloc[0]
        yield _timeline(tests[number], axes[number], grid, times, of_passes=True)


def _timeline(
    test: Test, axes: TestAxes, grid: pd.DataFrame, times: pd.DatetimeIndex, of_passes: bool
) -> Timeline:
    rates = np.log(grid.to_numpy(float))
    places = list(grid.index)
    return Timeline(
        test=test, axes=axes, places=places, times=times, rates=rates, of_passes=of_passes
    )


def _named(tests: list[TestAxes]) -> list[Test]:
    """Name each test by its operation, ranks and size, and by what else tells it from the rest."""
    if not tests:
        return []
    table = saved.from_rows(tests)
    given = ["operation", "ranks", "requested_bytes"]
    others = grouping.distinguishing(table, grouping.axes_of(table), given)
    names = grouping.labels(table, ["operation", *others, "ranks"])
    found = []
    for name, axes in zip(names, tests, strict=True):
        if (size := axes.get("requested_bytes")) is not None:
            name += f", {size_in_a_key(size)}"
        found.append(Test(name, axes["operation"], axes.get("ranks")))
    return found

"""Seeded runs with planted changes, for the tests and the benchmark of `compare`."""

from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np

from runner.analysis.comparison import significance
from runner.analysis.comparison.criteria import Criteria
from runner.analysis.comparison.runs import Groups, Points, Runs
from runner.analysis.table import scatter
from runner.results.saved import Saved
from tests.helpers.simulated import rows_with

_DEVIATION = scatter.of_samples(rows_with([1])).item()


@dataclass(frozen=True)
class Side:
    """Some runs of one curve. `factors` has a row for each run and a column for each size."""

    factors: np.ndarray
    host: np.ndarray | None = None  # on the CPU: the control loop's time beside each factor

    def times(self, factors):
        """The same runs, slowed by one factor, by one for each size, or by a whole matrix."""
        return replace(self, factors=self.factors * factors)

    @property
    def sizes(self):
        return 1024 * 4 ** np.arange(self.factors.shape[1])

    @property
    def seconds(self):
        return (2e-5 + self.sizes / 2e11) * self.factors

    def saved(self):
        count, width = self.factors.shape
        sizes = np.tile(self.sizes, count)
        columns = {"requested_bytes": sizes, "size_bytes": sizes}
        columns["repeat"] = np.repeat(np.arange(count), width)
        if self.host is not None:
            columns |= {"placement": ["cpu"] * len(sizes), "control_s": self.host.ravel()}
        return Saved(rows_with(self.seconds.ravel(), **columns), {})

    def as_runs(self):
        number, point = np.indices(self.factors.shape).reshape(2, -1)
        return Runs(
            point=point,
            number=number,
            time=np.log(self.seconds).ravel(),
            deviation=np.full(len(point), _DEVIATION),
            control=np.full(len(point), np.nan) if self.host is None else np.log(self.host).ravel(),
        )


def regressed(base, new):
    """What `compare` says of two sides, from its statistics alone."""
    sizes = base.sizes
    one_curve = Groups(np.zeros(len(sizes), int))
    points = Points(one_curve, sizes, np.full(len(sizes), base.host is not None))
    verdicts = significance.judge(base.as_runs(), new.as_runs(), points, Criteria())["verdict"]
    return bool(np.isin(verdicts, significance.REGRESSIONS).any())


def steady(random, count, sizes, noise=0.05, shared=0.0):
    """`count` runs with normal noise. All sizes of a run share part of the variance."""
    own, common = (random.normal(0, noise, (count, width)) for width in (sizes, 1))
    return Side(np.exp(np.sqrt(1 - shared) * own + np.sqrt(shared) * common))


def runs(random, count, factors, noise=0.05, shared=0.0):
    """The saved results of `count` runs of a curve, which has a size for each factor."""
    return steady(random, count, len(factors), noise, shared).times(factors).saved()


def with_blips(random, side, share, least, most):
    """Slow `share` of all measurements, each by a factor from `least` to `most`."""
    is_hit = random.random(side.factors.shape) < share
    factors = np.exp(random.uniform(np.log(least), np.log(most), is_hit.shape))
    return side.times(np.where(is_hit, factors, 1))


def with_slow_runs(random, side, count, factor, sizes=slice(None)):
    """Slow `count` of the runs at these sizes. `factor` is one for all, or one for each."""
    factors = np.ones_like(side.factors)
    factors[:count, sizes] = np.reshape(factor, (-1, 1))
    return side.times(random.permutation(factors))


def on_a_drifting_host(random, side, between_sides=0.2, between_runs=0.15):
    """Put the runs on a CPU whose speed changes, which the control loop measures within 2%."""
    count, _ = shape = side.factors.shape
    host = np.exp(random.normal(0, between_sides) + random.normal(0, between_runs, (count, 1)))
    return Side(side.factors * host, host * np.exp(random.normal(0, 0.02, shape)))


def allocation(random, times, count=3, noise=0.02, pairs=False, sizes=(2**30,)):
    """`count` runs of each node, or of each pair. `times` has each node's time, by its name."""
    members = list(combinations(times, 2) if pairs else zip(times))
    rows = list(product(range(count), enumerate(members), sizes))
    factors = [max(times[name] for name in names) for _, (_, names), _ in rows]
    size = np.array([size for *_, size in rows])
    seconds = size / 2e11 * factors * np.exp(random.normal(0, noise, len(rows)))
    return rows_with(
        seconds,
        requested_bytes=size,
        size_bytes=size,
        repeat=[repeat for repeat, _, _ in rows],
        group=["node_pairs" if pairs else "node"] * len(rows),
        group_index=[index for _, (index, _), _ in rows],
        host_names=[" ".join(names) for _, (_, names), _ in rows],
        hosts=[2 if pairs else 1] * len(rows),
    )


def nodes(random, numbers, spread=0.03, factor=1.0):
    """The times of some nodes by their names, as `allocation` takes them."""
    return {f"n{number}": factor * np.exp(random.normal(0, spread)) for number in numbers}

"""Work out the rules of a tuner file: which to try, and which of those have proved to gain.

The sweep of NCCL_ALGO and NCCL_PROTO gives each size's best algorithm and protocol. Trials through
the plug-in then try other numbers of channels. The best of so many readings is partly luck, so the
last two trials measure afresh, without the file and with it. Only they decide what is kept.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from runner.analysis.performance import nccl_sweeps, nccl_tuning
from runner.analysis.performance.nccl_exports import Setting
from runner.analysis.performance.nccl_sweeps import DEFAULT, Sweep, gain_of
from runner.analysis.table import row_kinds
from runner.analysis.table.pooling import PooledResults
from runner.model import nccl_rules
from runner.model.columns import Row
from runner.model.nccl_log.choices import Choice
from runner.model.nccl_rules import CHANNEL_TRIALS, OFF, ON, Rule, Scope
from runner.results.saved import to_rows
from runner.schedules.strategy import LIBRARY, NCCL

Choices = dict[int, Choice | None]  # by requested size. None leaves a size to NCCL

_WITH_ANY_CHANNELS = ("Ring", "Tree")  # the other algorithms' channels follow from the switches


class Kept(NamedTuple):
    rule: Rule
    gains: list[float]  # at each size that was measured with it


class Loss(NamedTuple):
    """The file made a size slower although it had no rule there."""

    gain: float
    size: int
    operation: str


@dataclass(frozen=True)
class Search:
    """The sweeps that a rule cannot tell apart, as of two dtypes. A rule must gain in them all."""

    scope: Scope
    sweeps: Sequence[Sweep]
    failed: Sequence[Row]  # trials

    @cached_property
    def sizes(self) -> list[int]:
        return sorted({size for sweep in self.sweeps for size in sweep.sizes})

    def to_try(self, trial: str) -> Choices:
        """Return the sizes that a trial measures, each with what its rule asks for."""
        if trial == OFF:
            return dict.fromkeys(self.to_try(ON))
        wanted = self.proposal() if trial == ON else self._with_channels(CHANNEL_TRIALS[trial])
        # A resumed run repeats what it began, since a point's repeats must run the same rule.
        for sweep in self.sweeps:
            wanted |= {size: _asked(row) for size, row in sweep.trials.get(trial, {}).items()}
        return dict(sorted(wanted.items()))

    def proposal(self) -> Choices:
        """Return the best choice at each size, and halfway to its neighbours.

        The sizes in between let a rule that gains at only one size of the sweep cover a range.
        """
        chosen: Choices = dict.fromkeys(self.sizes)
        gains = {size: self._gains(size) for size in self.sizes}
        for sizes, equals in nccl_sweeps.runs_of_best(gains):
            best = max(sorted(equals, key=str), key=lambda c: math.prod(gains[s][c] for s in sizes))
            chosen |= dict.fromkeys(sizes, self._with_its_count(best, sizes))
        for below, above in pairwise(self.sizes):
            between = _halfway(below, above)
            is_near = below < between < above < nccl_rules.TOO_FAR * between
            if is_near and (choice := chosen[above] or chosen[below]):
                chosen[between] = choice
        return chosen

    def kept(self) -> list[Kept]:
        """Return the rules that gained when measured afresh, each cut to the sizes where it did."""
        checked = {size for sweep in self.sweeps for size in sweep.trials.get(ON, {})}
        sizes: list[tuple[int, Choice | None]] = []
        gains: list[tuple[int, float]] = []
        for size in sorted({*self.sizes, *checked}):
            rows = [sweep.trials.get(ON, {}).get(size) for sweep in self.sweeps]
            gain = min(self._proved_gain(sweep, size) for sweep in self.sweeps)
            if gain > 1:
                sizes += [(row["size_bytes"], _asked(row)) for row in rows if row]
                gains.append((sizes[-1][0], gain))
            else:
                sizes.append((size, None))
        return [
            Kept(rule, [gain for size, gain in gains if rule.covers(size)])
            for rule in Rule.over(self.scope, sizes)
        ]

    def losses(self) -> Iterator[Loss]:
        for sweep in self.sweeps:
            for size, row in sweep.trials.get(ON, {}).items():
                without = sweep.trials.get(OFF, {}).get(size)
                is_left_to_nccl = not (_asked(row) and _is_followed(row))
                if without and is_left_to_nccl and (gain := gain_of(without, row)) < 1:
                    yield Loss(gain, size, self.scope.operation)

    @property
    def is_checked(self) -> bool:
        return any(ON in sweep.trials for sweep in self.sweeps)

    def _proved_gain(self, sweep: Sweep, size: int) -> float:
        without, with_it = (sweep.trials.get(trial, {}).get(size) for trial in (OFF, ON))
        if not (without and with_it and (asked := _asked(with_it))):
            return 1
        if not _is_followed(with_it) or _way(asked) in self._failed_ways:
            return 1
        return gain_of(without, with_it)

    def _gains(self, size: int) -> dict[Choice, float]:
        """Return the least gain of each choice that ran at this size in every sweep."""
        by_sweep = []
        for sweep in self.sweeps:
            default = sweep.rows[DEFAULT].get(size)
            rows = self._candidates(sweep, size).items()
            by_sweep.append({choice: gain_of(default, row) for choice, row in rows if default})
        in_all = set(by_sweep[0]).intersection(*by_sweep)
        return {choice: min(gains[choice] for gains in by_sweep) for choice in in_all}

    def _candidates(self, sweep: Sweep, size: int) -> dict[Choice, Row]:
        """Return each way with NCCL's own channels, and with another number if that beat them."""
        own = self._ways(sweep, size)
        candidates = dict(own)
        for trial in CHANNEL_TRIALS:
            row = sweep.trials.get(trial, {}).get(size)
            asked = _asked(row) if row else None
            if row and asked and _way(asked) in own and gain_of(own[_way(asked)], row) > 1:
                candidates[asked] = row
        return candidates

    def _ways(self, sweep: Sweep, size: int) -> dict[Choice, Row]:
        """Return a row for each algorithm and protocol. Of several settings' rows, the median."""
        by_way: dict[Choice, list[Row]] = {}
        for setting, rows in sweep.rows.items():
            way = _way_of(rows[size], setting) if size in rows else None
            if way and way not in self._unusable_ways:
                by_way.setdefault(way, []).append(rows[size])
        return {
            way: sorted(rows, key=lambda row: row["time_s"])[len(rows) // 2]
            for way, rows in by_way.items()
        }

    @cached_property
    def _failed_ways(self) -> set[Choice]:
        return {_way(asked) for row in self.failed if (asked := _asked(row))}

    @cached_property
    def _unusable_ways(self) -> set[Choice]:
        """NCCL_PROTO can force LL128 on a link where NCCL forbids it. A rule cannot."""
        trials = (rows for sweep in self.sweeps for rows in sweep.trials.values())
        ignored = (row for rows in trials for row in rows.values() if not _is_followed(row))
        return self._failed_ways | {_way(asked) for row in ignored if (asked := _asked(row))}

    def _with_channels(self, factor: float) -> Choices:
        """Return each size's fastest way, with `factor` times the channels that NCCL gave it."""
        wanted: Choices = {}
        for size in self.sizes:
            ways = self._ways(self.sweeps[0], size)
            way = min(ways, key=lambda each: ways[each]["time_s"], default=None)
            if way and way.algorithm in _WITH_ANY_CHANNELS and (own := ways[way]["nccl_channels"]):
                count = min(int(own * factor), self._most_channels)
                if count not in (0, own):
                    wanted[size] = way._replace(channels=count)
        return wanted

    def _with_its_count(self, choice: Choice, sizes: Sequence[int]) -> Choice:
        """Name the channels if the choice took all there are. Fewer grow with the size."""
        if choice.channels or choice.algorithm not in _WITH_ANY_CHANNELS:
            return choice
        rows = (self._ways(sweep, size)[choice] for sweep in self.sweeps for size in sizes)
        if all(row["nccl_channels"] == self._most_channels for row in rows):
            return choice._replace(channels=self._most_channels)
        return choice

    @cached_property
    def _most_channels(self) -> int:
        curves = (curve for sweep in self.sweeps for curve in sweep.rows.values())
        rows = (row for curve in curves for row in curve.values())
        counts = (row["nccl_channels"] for row in rows if row["nccl_algo"] in _WITH_ANY_CHANNELS)
        return max(filter(None, counts), default=0)


def searches_in(results: PooledResults) -> list[Search]:
    """Return a search for each collective and each count of nodes and ranks."""
    by_scope: dict[Scope, list[Sweep]] = {}
    for sweep in nccl_tuning.sweeps_in(results):
        if can_follow_rules(sweep.first_row):
            by_scope.setdefault(scope_of(sweep.first_row), []).append(sweep)
    failed = _failed_trials(results.rows) if by_scope else {}
    return [Search(scope, alike, failed.get(scope, ())) for scope, alike in by_scope.items()]


def can_follow_rules(row: Row) -> bool:
    """A schedule only sends and receives, and symmetric buffers get kernels that no rule names."""
    is_a_librarys = row["strategy"] in (NCCL, LIBRARY) and row["backend"] in ("nccl", "rccl")
    is_plain = row["buffers"] != "symmetric" and not row["trace"]
    return bool(is_a_librarys and is_plain and row["ranks"])


def scope_of(row: Row) -> Scope:
    return Scope(row["operation"], row["hosts"] or 1, row["ranks"])


def _failed_trials(rows: pd.DataFrame) -> Mapping[Scope, list[Row]]:
    by_scope: dict[Scope, list[Row]] = {}
    for row in to_rows(row_kinds.failed(rows[rows["tuner"].notna()])):
        by_scope.setdefault(scope_of(row), []).append(row)
    return by_scope


def _halfway(below: int, above: int) -> int:
    """Return a round size near the geometric mean: a power of two, or one and a half times one."""
    mean = math.isqrt(below * above)
    step = 1 << max(mean.bit_length() - 2, 0)
    return round(mean / step) * step


def _asked(row: Row) -> Choice | None:
    return nccl_rules.choice_in(row["tuner_rule"])


def _way(choice: Choice) -> Choice:
    """A way is an algorithm with a protocol, on as many channels as NCCL gives it."""
    return choice._replace(channels=None)


def _way_of(row: Row, setting: Setting) -> Choice | None:
    """Return what NCCL says that it ran. If it said nothing, the setting may leave only one way."""
    algorithm, protocol = (row["nccl_algo"], row["nccl_proto"]) if row["nccl_algo"] else setting
    if algorithm in nccl_rules.ALGORITHMS and protocol in nccl_rules.PROTOCOLS:
        return Choice(algorithm, protocol)
    return None


def _is_followed(row: Row) -> bool:
    """Return False if NCCL says that it ran something else than the row's rule asked for."""
    asked = _asked(row)
    if not (asked and row["nccl_algo"]):
        return True
    return _way(asked) == Choice(row["nccl_algo"], row["nccl_proto"])

"""Match the ranks' calls with each other. A group's ranks make theirs in the same order."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from runner.model.dtypes import DTYPE_ALIASES, ITEMSIZE
from runner.model.groups import Ranks
from runner.model.traffic import Counts
from runner.results.traces.calls import Call, RankTrace
from runner.results.traces.lateness import Seconds

_CPP_NAMES = {"long int": "int64", "signed char": "int8", "unsigned char": "uint8"}
# For types that busbench lacks: one that moves alike, and how many of those make an element.
_STAND_INS = {
    "bool": ("uint8", 1),
    "short": ("float16", 1),
    "short int": ("float16", 1),
    "float8_e4m3fnuz": ("float8_e4m3", 1),
    "float8_e5m2fnuz": ("float8_e5m2", 1),
    "float8_e8m0fnu": ("uint8", 1),
    "complexfloat": ("float32", 2),
    "complex<float>": ("float32", 2),
    "complexdouble": ("float64", 2),
    "complex<double>": ("float64", 2),
}
_MAY_BE_UNEVEN = ("all_gather", "reduce_scatter")
_GUESSED = "its group is a guess, since the trace names none"
_BY_NAME = "its group is known only from the ranks whose dumps are given"
_UNALIGNED = "the ranks' traces hold different numbers of its calls"
_UNEVEN = "its slices are uneven, and are counted as even ones of their mean"
_VARYING = "its size varies from call to call; a call of median time stands for all"


class Kind(NamedTuple):
    operation: str
    backend: str
    dtype: str | None
    nbytes: int  # where it varies from call to call, the nearest power of two, negated


@dataclass(frozen=True)
class Matched:
    """Like calls of one group."""

    members: Ranks
    kind: Kind
    nbytes: int
    seconds: Seconds  # of the members that have traces
    charged: Seconds  # the same, with time in several calls at once divided among those
    remarks: tuple[str, ...] = ()
    counts: Counts | None = None

    def whole_calls(self) -> "Matched | None":
        """Only those that have a time on every member, if there are any."""
        timed = np.isfinite(self.seconds).all(axis=0)
        if _UNALIGNED in self.remarks or not (
            len(self.seconds) == len(self.members) > 1 and timed.any()
        ):
            return None
        return replace(self, seconds=self.seconds[:, timed], charged=self.charged[:, timed])


Calls = list[tuple[Call, Seconds]]  # one rank's, each with the three rows of `_timed`


def match(traces: Sequence[RankTrace], world: int, left_out: Counter[str]) -> Iterator[Matched]:
    by_name = defaultdict(set)
    for trace in traces:
        for call in (call for call in trace.calls if isinstance(call.group, str)):
            by_name[call.group].add(trace.rank or 0)
    named = {name: tuple(sorted(ranks)) for name, ranks in by_name.items()}
    named[None] = tuple(range(world))
    some_ranks = len({trace.rank for trace in traces}) < world
    series: dict[tuple[Ranks, Kind], dict[int, Calls]] = defaultdict(lambda: defaultdict(list))
    for trace in traces:
        for call, times in _timed(trace):
            members = call.group if isinstance(call.group, tuple) else named[call.group]
            if call.dtype and not _dtype(call.dtype)[0]:
                left_out[f"collectives of the unknown type {call.dtype}"] += times.shape[1]
                continue
            kind = Kind(call.operation, call.backend, _dtype(call.dtype)[0], 0)
            series[members, kind][trace.rank or 0].append((call, times))
    for (members, kind), by_rank in series.items():
        first = next(iter(by_rank.values()))[0][0]
        remarks = (_GUESSED,) * first.guessed
        remarks += (_BY_NAME,) * (some_ranks and isinstance(first.group, str))
        if first.dtype and first.dtype.lower().removeprefix("c10::") in _STAND_INS:
            remarks += (f"{first.dtype} is counted as {kind.dtype}",)
        uneven = kind.operation == "all_to_all" or (
            kind.operation in _MAY_BE_UNEVEN and _differ_in_size(by_rank, len(members))
        )
        for each in (_by_order if uneven else _by_size)(members, kind, by_rank):
            yield replace(each, remarks=remarks + each.remarks)


def _timed(trace: RankTrace) -> Calls:
    """Starts, durations, and durations that add up to the time with any collective under way."""
    own = {call: np.reshape(times, (-1, 2)).T for call, times in trace.calls.items()}
    starts, seconds = np.hstack([np.empty((2, 0)), *own.values()])
    timed = np.isfinite(seconds) & trace.has_starts
    edges = np.concatenate([starts[timed], (starts + seconds)[timed]])
    order = np.argsort(edges, kind="stable")
    ordered = edges[order]
    under_way = np.cumsum(np.repeat([1, -1], timed.sum())[order])[:-1]
    clock = np.append(0, np.cumsum(np.diff(ordered) / np.maximum(under_way, 1)))

    def charged(starts: Seconds, seconds: Seconds) -> Seconds:
        if not timed.any():
            return seconds
        began, ended = (np.interp(at, ordered, clock) for at in (starts, starts + seconds))
        return np.asarray(ended - began)

    return [(call, np.vstack([times, charged(*times)])) for call, times in own.items()]


def _dtype(spelling: str | None) -> tuple[str | None, int]:
    """Its name here, and the bytes in one of the trace's elements."""
    word = (spelling or "").lower().removeprefix("c10::")
    name, parts = _STAND_INS.get(word) or (_CPP_NAMES.get(word) or DTYPE_ALIASES.get(word), 1)
    return name, ITEMSIZE[name] * parts if name else 0


def _nbytes(call: Call, ranks: int) -> int:
    """Of the whole buffer. Of a scatter's, the other ranks than the root see only their slice."""
    elements = call.given
    if call.operation in ("all_gather", "gather"):
        elements = call.given * ranks or call.returned
    if call.operation == "scatter":
        elements = call.returned * ranks or call.given
    return elements * _dtype(call.dtype)[1]


def _differ_in_size(by_rank: Mapping[int, Calls], ranks: int) -> bool:
    """Whether the ranks make as many calls as each other, but of other sizes."""
    counts = {sum(times.shape[1] for _, times in calls) for calls in by_rank.values()}
    sizes = {frozenset(_nbytes(call, ranks) for call, _ in calls) for calls in by_rank.values()}
    return len(counts) == 1 < len(sizes)


def _by_size(members: Ranks, kind: Kind, by_rank: Mapping[int, Calls]) -> Iterator[Matched]:
    sizes: dict[int, dict[int, Calls]] = defaultdict(lambda: defaultdict(list))
    for rank, calls in by_rank.items():
        for call, times in calls:
            sizes[_nbytes(call, len(members))][rank].append((call, times))
    for nbytes, own in sizes.items():
        durations = [_in_order(calls)[1] for calls in own.values()]
        counts = [times.shape[1] for times in durations]
        padded = np.full((2, len(counts), max(counts)), np.nan)
        for place, times in enumerate(durations):
            padded[:, place, : counts[place]] = times
        remarks = (_UNALIGNED,) * (min(counts) < max(counts))
        yield Matched(members, kind._replace(nbytes=nbytes), nbytes, padded[0], padded[1], remarks)


def _by_order(members: Ranks, kind: Kind, by_rank: Mapping[int, Calls]) -> Iterator[Matched]:
    """Where a call's size differs between ranks. Those with another count than most are left."""
    every = {rank: _in_order(calls) for rank, calls in by_rank.items()}
    usual = Counter(len(calls) for calls, _ in every.values()).most_common(1)[0][0]
    ordered = {rank: own for rank, own in every.items() if len(own[0]) == usual}
    seconds, charged = np.stack([durations for _, durations in ordered.values()], axis=1)
    together = list(zip(*(calls for calls, _ in ordered.values()), strict=True))
    sizes = [round(fmean(_nbytes(call, len(members)) for call in calls)) for calls in together]
    places = defaultdict(list)
    for place, calls in enumerate(together):
        places[_of_one_call(kind, calls, sizes[place])].append(place)
    for own, at in places.items():
        typical, counts = at[np.argsort(seconds[:, at].mean(axis=0))[len(at) // 2]], None
        if own.operation == "all_to_all_v":
            counts = _counts(members, dict(zip(ordered, together[typical], strict=True)))
        remarks = (_UNALIGNED,) * (len(ordered) < len(every))
        remarks += (_UNEVEN,) * (own.nbytes < 0 and not counts)
        remarks += (_VARYING,) * (len({sizes[place] for place in at}) > 1)
        yield Matched(members, own, sizes[typical], seconds[:, at], charged[:, at], remarks, counts)


def _in_order(calls: Calls) -> tuple[list[Call], Seconds]:
    joined = np.hstack([times for _, times in calls])
    which = np.repeat(np.arange(len(calls)), [times.shape[1] for _, times in calls])
    order = np.argsort(joined[0], kind="stable")
    return [calls[number][0] for number in which[order]], joined[1:, order]


def _of_one_call(kind: Kind, calls: Sequence[Call], nbytes: int) -> Kind:
    """A mixture of experts sends other slices in every call. Those count as one collective."""
    sizes = {call.given for call in calls}
    sizes |= {call.returned for call in calls if call.returned and kind.operation == "all_to_all"}
    if len(sizes) == 1 and all(len(set(call.splits)) < 2 for call in calls):
        return kind._replace(nbytes=nbytes)
    operation = "all_to_all_v" if any(any(call.splits) for call in calls) else kind.operation
    return kind._replace(operation=operation, nbytes=-(2 ** round(math.log2(max(nbytes, 1)))))


def _counts(members: Ranks, calls: Mapping[int, Call]) -> Counts:
    """A rank whose trace is missing sends what the others do on average."""
    rows: dict[int, Seconds] = {}
    for rank, call in calls.items():
        shares = np.array(call.splits if len(call.splits) == len(members) else [1] * len(members))
        rows[rank] = shares * _nbytes(call, len(members)) / max(shares.sum(), 1)
    mean: Seconds = np.mean(list(rows.values()), axis=0)
    return tuple(tuple(map(round, rows.get(rank, mean).tolist())) for rank in members)

"""Match the ranks' calls with each other. A group's ranks make theirs in the same order."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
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
_GUESSED = "the trace does not name its group, so all ranks are assumed"
_UNKNOWN_SPLITS = "its slices are uneven and the trace lacks them, so even ones are assumed"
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
    seconds: Seconds  # of the members whose traces have them all
    charged: Seconds  # the same, with time in several calls at once divided among those
    remarks: tuple[str, ...] = ()
    counts: Counts | None = None

    @property
    def is_whole(self) -> bool:
        return len(self.seconds) == len(self.members) > 1 and bool(np.isfinite(self.seconds).all())


Calls = list[tuple[Call, Seconds]]  # one rank's, each with the three rows of `_timed`


def match(traces: Sequence[RankTrace], world: int, left_out: Counter[str]) -> Iterator[Matched]:
    by_name = defaultdict(set)
    for trace in traces:
        for call in (call for call in trace.calls if isinstance(call.group, str)):
            by_name[call.group].add(trace.rank or 0)
    named = {name: tuple(sorted(ranks)) for name, ranks in by_name.items()}
    named[None] = tuple(range(world))
    series: dict[tuple[Ranks, Kind], dict[int, Calls]] = defaultdict(lambda: defaultdict(list))
    for trace in traces:
        for call, times in _timed(trace):
            members = call.group if isinstance(call.group, tuple) else named[call.group]
            dtype, itemsize = _dtype(call.dtype)
            if call.dtype and not dtype:
                left_out[f"collectives of the unknown type {call.dtype}"] += times.shape[1]
                continue
            nbytes = _elements(call, len(members)) * itemsize
            # An all-to-all's size differs between ranks, so it cannot tell its calls apart.
            kind = Kind(call.operation, call.backend, dtype, nbytes * (not _is_all_to_all(call)))
            series[members, kind][trace.rank or 0].append((call, times))
    for (members, kind), by_rank in series.items():
        yield from _of_a_series(members, kind, dict(sorted(by_rank.items())))


def _timed(trace: RankTrace) -> Calls:
    """Starts, durations, and durations that add up to the time with any collective under way."""
    own = {call: np.reshape(times, (-1, 2)).T for call, times in trace.calls.items()}
    starts, seconds = np.hstack([np.empty((2, 0)), *own.values()])
    timed = np.isfinite(seconds) & trace.has_starts
    edges = np.concatenate([starts[timed], (starts + seconds)[timed]])
    order = np.argsort(edges, kind="stable")
    under_way = np.cumsum(np.repeat([1, -1], timed.sum())[order])[:-1]
    clock = np.append(0, np.cumsum(np.diff(edges[order]) / np.maximum(under_way, 1)))

    ordered = edges[order]

    def charged(starts: Seconds, seconds: Seconds) -> Seconds:
        if not timed.any():
            return seconds
        began, ended = (np.interp(at, ordered, clock) for at in (starts, starts + seconds))
        return np.asarray(ended - began)

    return [(call, np.vstack([times, charged(*times)])) for call, times in own.items()]


def _is_all_to_all(call: Call | Kind) -> bool:
    return call.operation == "all_to_all"


def _dtype(spelling: str | None) -> tuple[str | None, int]:
    """Its name here, and the bytes in one of the trace's elements."""
    word = (spelling or "").lower().removeprefix("c10::")
    name, parts = _STAND_INS.get(word) or (_CPP_NAMES.get(word) or DTYPE_ALIASES.get(word), 1)
    return name, ITEMSIZE[name] * parts if name else 0


def _elements(call: Call, ranks: int) -> int:
    """In the whole buffer. Of a scatter's, the other ranks than the root see only their slice."""
    if call.operation in ("all_gather", "gather"):
        return call.given * ranks or call.returned
    if call.operation == "scatter":
        return call.returned * ranks or call.given
    return call.given


def _of_a_series(members: Ranks, kind: Kind, by_rank: Mapping[int, Calls]) -> Iterator[Matched]:
    """Ranks whose traces begin or end at another call than most cannot be matched, and are left."""
    ordered = {rank: _in_order(calls) for rank, calls in by_rank.items()}
    usual = Counter(len(calls) for calls, _ in ordered.values()).most_common(1)[0][0]
    ordered = {rank: own for rank, own in ordered.items() if len(own[0]) == usual}
    seconds, charged = np.stack([durations for _, durations in ordered.values()], axis=1)
    first = next(iter(by_rank.values()))[0][0]
    remarks = (_GUESSED,) * first.guessed
    if first.dtype and first.dtype.lower().removeprefix("c10::") in _STAND_INS:
        remarks += (f"{first.dtype} is counted as {kind.dtype}",)
    if not _is_all_to_all(kind):
        yield Matched(members, kind, kind.nbytes, seconds, charged, remarks)
        return
    itemsize = _dtype(first.dtype)[1]
    together = list(zip(*(calls for calls, _ in ordered.values()), strict=True))
    places = defaultdict(list)
    for place, calls in enumerate(together):
        places[_of_an_all_to_all(kind, calls, itemsize)].append(place)
    for own, at in places.items():
        typical = together[at[np.argsort(seconds[:, at].mean(axis=0))[len(at) // 2]]]
        counts = None
        if own.operation == "all_to_all_v":
            counts = _counts(members, dict(zip(ordered, typical, strict=True)), itemsize)
        more = (_UNKNOWN_SPLITS,) * (own.nbytes < 0 and not counts)
        more += (_VARYING,) * (len({_mean_sent(together[place]) for place in at}) > 1)
        nbytes = _mean_sent(typical) * itemsize
        yield Matched(members, own, nbytes, seconds[:, at], charged[:, at], remarks + more, counts)


def _in_order(calls: Calls) -> tuple[list[Call], Seconds]:
    joined = np.hstack([times for _, times in calls])
    which = np.repeat(np.arange(len(calls)), [times.shape[1] for _, times in calls])
    order = np.argsort(joined[0], kind="stable")
    return [calls[number][0] for number in which[order]], joined[1:, order]


def _mean_sent(calls: Sequence[Call]) -> int:
    return round(sum(call.given for call in calls) / len(calls))


def _of_an_all_to_all(kind: Kind, calls: Sequence[Call], itemsize: int) -> Kind:
    """A mixture of experts sends other slices in every call. Those count as one collective."""
    nbytes = _mean_sent(calls) * itemsize
    sizes = {size for call in calls for size in (call.given, call.returned or call.given)}
    if len(sizes) == 1 and all(len(set(call.splits)) < 2 for call in calls):
        return kind._replace(nbytes=nbytes)
    operation = "all_to_all_v" if any(any(call.splits) for call in calls) else kind.operation
    return kind._replace(operation=operation, nbytes=-(2 ** round(math.log2(max(nbytes, 1)))))


def _counts(members: Ranks, calls: Mapping[int, Call], itemsize: int) -> Counts:
    """A rank whose trace is missing sends what the others do on average."""
    rows: dict[int, Seconds] = {}
    for rank, call in calls.items():
        shares = np.array(call.splits if len(call.splits) == len(members) else [1] * len(members))
        rows[rank] = shares * call.given * itemsize / max(shares.sum(), 1)
    mean: Seconds = np.mean(list(rows.values()), axis=0)
    return tuple(tuple(map(round, rows.get(rank, mean).tolist())) for rank in members)

"""From the traces of a job's ranks to its distinct collectives."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from runner.model import limits
from runner.model.collectives import BARRIER
from runner.model.errors import UsageError, brief
from runner.model.groups import Ranks
from runner.model.trace import JobGroup, Times, Trace, Traced
from runner.model.units import counted
from runner.results.traces import calls, lateness
from runner.results.traces.calls import RankTrace
from runner.results.traces.matching import Kind, Matched, match

_HOW = (
    "Record it with torch.profiler.profile(record_shapes=True), with CPU activities as well as "
    "CUDA's and with no CUDA graph around the collectives"
)


def summarise(
    stem: str, traces: Sequence[RankTrace], ranks: int | None, warn: Callable[[str], None]
) -> Trace:
    """`ranks` is the job's count, for traces that do not give it."""
    where = traces[0].path if len(traces) == 1 else traces[0].path.parent
    left_out = sum((trace.left_out for trace in traces), Counter[str]())
    for trace in (trace for trace in traces if trace.broken):
        warn(f"{trace.path} is cut off or damaged; what comes before that is kept")
    if all(call.operation == BARRIER.name for trace in traces for call in trace.calls):
        if left_out[calls.UNSIZED]:
            raise UsageError(f"{where} has collectives, but not their sizes. {_HOW}")
        if all(trace.broken and not trace.calls for trace in traces):
            raise UsageError(f"{where} is cut off, or not valid JSON, before its first collective")
        if not any(trace.calls for trace in traces):
            other = "".join(f", but for {kind}" for kind in list(left_out)[:1])
            raise UsageError(f"{where} holds no collectives of NCCL, RCCL or Gloo{other}")
    world, traced = _world(traces, ranks), [trace.rank or 0 for trace in traces]
    for rank, count in Counter(traced).most_common(1):
        if count > 1:
            warn(f"{where}: rank {rank} has {count} traces, which are taken as parts of one job")
    matched = [
        each
        for each in match(traces, world, left_out)
        if each.nbytes or each.kind.operation == BARRIER.name
    ]
    for kind, count in left_out.items():
        warn(f"{where}: left out {count:,} {brief(kind, 200)}")
    found: dict[tuple[JobGroup, Kind], list[Matched]] = defaultdict(list)
    for each in matched:
        if each.members[-1] >= world or each.members[0] < 0:
            raise UsageError(f"{where}: a group has a rank outside the job's {world:,}")
        found[JobGroup.of(each.members, world), each.kind].append(each)
    if not found:
        raise UsageError(f"{where} holds no collective that moves data of a known type")
    if len(found) > limits.TRACED_COLLECTIVES:
        raise UsageError(
            f"{where} has {len(found):,} distinct collectives, and the limit is "
            f"{limits.TRACED_COLLECTIVES:,}. Record fewer steps"
        )
    late = _late_members(matched)
    collectives = [_traced(group, own, set(traced), late) for (group, _), own in found.items()]
    collectives.sort(key=lambda each: (each.operation, str(each.group), each.nbytes))
    steps = [s for trace in traces if (trace.rank or 0) == traced[0] for s in trace.steps]
    gpu = next((trace.gpu for trace in traces if trace.gpu), None)
    # The mean, because the report sets it beside a step's share of all the time in collectives.
    step_s = statistics.fmean(steps) if steps else None
    return Trace(stem, world, tuple(collectives), gpu, len(steps) or None, step_s)


def _world(traces: Sequence[RankTrace], given: int | None) -> int:
    groups = (call.group for trace in traces for call in trace.calls)
    known = [group[-1] + 1 for group in groups if isinstance(group, tuple)]
    known += [(trace.rank or 0) + 1 for trace in traces] * bool(known or traces[1:])
    world = traces[0].world or given or max(known, default=0)
    if not world:
        raise UsageError(
            f"{traces[0].path} does not say how many ranks the job had. Give the folder of every "
            "rank's file, each with its rank at the end of its name, or import it with --ranks"
        )
    if not 0 < world <= limits.TRACED_RANKS:
        raise UsageError(f"{traces[0].path}: {counted(world, 'rank')} are out of range")
    return world


def _synchronized(matched: Sequence[Matched]) -> list[Matched]:
    """The calls that can show who is late."""
    own = (each for each in matched if each.kind.operation in lateness.SYNCHRONIZING)
    return list(filter(None, map(Matched.whole_calls, own)))


def _late_members(matched: Sequence[Matched]) -> dict[Ranks, int | None]:
    """For each group that has all its ranks' times."""
    parts = defaultdict(list)
    for each in _synchronized(matched):
        parts[each.members].append(each.seconds)
    return {members: lateness.late_member(own) for members, own in parts.items()}


def _traced(
    group: JobGroup, parts: list[Matched], traced: set[int], late: Mapping[Ranks, int | None]
) -> Traced:
    """`parts` has one entry for each of the sibling groups that were seen to issue it."""
    first, seen = parts[0], {each.members for each in parts}
    waits = [
        (0.0, None)
        if (member := late[each.members]) is None
        else (lateness.wait_for(member, each.charged), each.members[member])
        for each in _synchronized(parts)
    ]
    late_s, late_rank = max(waits, key=lambda wait: wait[0], default=(None, None))
    return Traced(
        first.kind.operation,
        first.kind.dtype,
        first.nbytes,
        group,
        tuple(own for own in group.siblings() if own in seen or traced.isdisjoint(own)),
        max(each.seconds.shape[1] for each in parts),
        first.kind.backend,
        _times(parts),
        first.counts,
        late_rank,
        late_s,
        "; ".join(first.remarks) or None,
    )


def _times(parts: Sequence[Matched]) -> Times | None:
    charged = np.concatenate([each.charged[each.seconds > 0] for each in parts])
    if not len(charged):
        return None
    by_part = [each.seconds for each in parts]
    if parts[0].kind.operation not in lateness.SYNCHRONIZING:
        # A rank that only sends leaves before the data arrives, so the slowest times the call.
        by_part = [np.fmax.reduce(own) for own in by_part]
    seconds = np.concatenate([own[own > 0] for own in by_part])
    least, p25, median, p75, most = np.percentile(seconds, [0, 25, 50, 75, 100]).tolist()
    return Times(least, p25, median, p75, most, float(charged.mean()), len(seconds))

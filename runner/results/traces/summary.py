"""Reduce the traces of a training job's ranks to the job's distinct collectives."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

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
    """Return the training job's collectives. `ranks` is its size, where no trace gives that."""
    where = traces[0].path if len(traces) == 1 else traces[0].path.parent
    left_out = sum((trace.left_out for trace in traces), Counter[str]())
    for trace in traces:
        if trace.broken:
            warn(f"{trace.path} is cut off or damaged; what comes before that is kept")
    _require_collectives(where, traces, left_out)
    world = _world(traces, ranks)
    traced_ranks = Counter(trace.rank or 0 for trace in traces)
    [(rank, count)] = traced_ranks.most_common(1)
    if count > 1:
        warn(f"{where}: rank {rank} has {count} traces, which are taken as parts of one job")
    matched = [
        each
        for each in match(traces, world, left_out)
        if each.nbytes or each.kind.operation == BARRIER.name
    ]
    for what, count in left_out.items():
        warn(f"{where}: left out {count:,} {brief(what, 200)}")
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
    collectives = [
        _collective(group, parts, set(traced_ranks), late) for (group, _), parts in found.items()
    ]
    collectives.sort(key=lambda each: (each.operation, str(each.group), each.nbytes))
    first_rank = traces[0].rank or 0
    steps = [step for trace in traces if (trace.rank or 0) == first_rank for step in trace.steps]
    return Trace(
        stem=stem,
        world=world,
        collectives=tuple(collectives),
        gpu=next((trace.gpu for trace in traces if trace.gpu), None),
        steps=len(steps) or None,
        # This is the mean, because the report compares it with the mean time in collectives a step.
        step_s=statistics.fmean(steps) if steps else None,
    )


def _require_collectives(where: Path, traces: Sequence[RankTrace], left_out: Counter[str]) -> None:
    """Where the traces hold nothing but barriers, say why."""
    if any(call.operation != BARRIER.name for trace in traces for call in trace.calls):
        return
    if left_out[calls.UNSIZED]:
        raise UsageError(f"{where} has collectives, but not their sizes. {_HOW}")
    if all(trace.broken and not trace.calls for trace in traces):
        raise UsageError(f"{where} is cut off, or not valid JSON, before its first collective")
    if not any(trace.calls for trace in traces):
        other = f", but for {next(iter(left_out))}" if left_out else ""
        raise UsageError(f"{where} holds no collectives of NCCL, RCCL or Gloo{other}")


def _world(traces: Sequence[RankTrace], given: int | None) -> int:
    """Return the rank count: the first trace's, the user's, or one above the highest rank seen."""
    groups = (call.group for trace in traces for call in trace.calls)
    at_least = [group[-1] + 1 for group in groups if isinstance(group, tuple)]
    if at_least or len(traces) > 1:  # a single file's rank is too little to go by
        at_least += [(trace.rank or 0) + 1 for trace in traces]
    world = traces[0].world or given or max(at_least, default=0)
    if not world:
        raise UsageError(
            f"{traces[0].path} does not say how many ranks the job had. Give the folder of every "
            "rank's file, each with its rank at the end of its name, or import it with --ranks"
        )
    if not 0 < world <= limits.TRACED_RANKS:
        raise UsageError(f"{traces[0].path}: {counted(world, 'rank')} are out of range")
    return world


def _synchronized(matched: Sequence[Matched]) -> list[Matched]:
    """Return the calls that can show who is late: all ranks leave them together, and are timed."""
    return [
        whole
        for each in matched
        if each.kind.operation in lateness.SYNCHRONIZING and (whole := each.whole_calls())
    ]


def _late_members(matched: Sequence[Matched]) -> dict[Ranks, int | None]:
    """Return the late member's place, or None, for each group that has all its ranks' times."""
    parts = defaultdict(list)
    for each in _synchronized(matched):
        parts[each.members].append(each.seconds)
    return {members: lateness.late_member(seconds) for members, seconds in parts.items()}


def _collective(
    group: JobGroup, parts: list[Matched], traced_ranks: set[int], late: Mapping[Ranks, int | None]
) -> Traced:
    """Return one distinct collective. `parts` has an entry for each sibling group that made it."""
    first = parts[0]
    seen = {each.members for each in parts}
    # A sibling with no traced rank is assumed to make the collective too.
    groups = [
        ranks for ranks in group.siblings() if ranks in seen or traced_ranks.isdisjoint(ranks)
    ]
    late_s, late_rank = _longest_wait(parts, late)
    return Traced(
        operation=first.kind.operation,
        dtype=first.kind.dtype,
        nbytes=first.nbytes,
        group=group,
        groups=tuple(groups),
        occurrences=max(each.seconds.shape[1] for each in parts),
        backend=first.kind.backend,
        times=_times(parts),
        counts=first.counts,
        late_rank=late_rank,
        late_s=late_s,
        remark="; ".join(first.remarks) or None,
    )


def _longest_wait(
    parts: Sequence[Matched], late: Mapping[Ranks, int | None]
) -> tuple[float | None, int | None]:
    """Return the longest wait for a late rank in any sibling group, and that rank.

    The wait is 0 where no rank is late, and None where the traces cannot tell.
    """
    waits: list[tuple[float, int | None]] = []
    for each in _synchronized(parts):
        member = late[each.members]
        if member is None:
            waits.append((0.0, None))
        else:
            waits.append((lateness.wait_for(member, each.charged), each.members[member]))
    return max(waits, key=lambda wait: wait[0], default=(None, None))


def _times(parts: Sequence[Matched]) -> Times | None:
    charged = np.concatenate([each.charged[each.seconds > 0] for each in parts])
    if not len(charged):
        return None
    by_part = [each.seconds for each in parts]
    if parts[0].kind.operation not in lateness.SYNCHRONIZING:
        # A rank that only sends leaves before the data arrives, so the slowest times the call.
        by_part = [np.fmax.reduce(part) for part in by_part]
    seconds = np.concatenate([part[part > 0] for part in by_part])
    least, p25, median, p75, most = np.percentile(seconds, [0, 25, 50, 75, 100]).tolist()
    return Times(least, p25, median, p75, most, charged=float(charged.mean()), samples=len(seconds))

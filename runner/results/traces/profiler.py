"""Read a trace of torch.profiler.

Under NCCL and RCCL a collective appears twice: as its launch on the CPU, `record_param_comms`, and
as the kernel that has its time. Both describe the call. Under Gloo, and before PyTorch 2.2, only
annotations such as `gloo:all_reduce` have sizes, and only if shapes were recorded.
"""

import math
import re
from array import array
from collections import defaultdict, deque
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from runner.model import limits
from runner.model.errors import brief
from runner.model.groups import Ranks
from runner.results.traces import calls, files
from runner.results.traces.calls import Call, RankTrace, count, integers, operation_of

_KERNEL = re.compile(r"(?i)[nr]ccl|msccl")
_UNNAMED = "kernels of the library that name no collective, as in a CUDA graph"


class _Annotation(NamedTuple):
    start: float
    seconds: float
    call: Call


class _Kernel(NamedTuple):
    """A kernel of the library that does not describe its call."""

    launch: int  # kernels are numbered in the order of their launches
    start: float
    seconds: float
    operation: str  # as far as the kernel's name shows it


def read(path: Path) -> RankTrace:
    info = files.member(path, "distributedInfo")
    reader = _Reader(RankTrace(path), info)
    try:
        for event in files.items(path, "traceEvents.item"):
            try:
                reader.feed(event)
            except calls.MALFORMED_ERRORS:
                reader.trace.left_out[calls.MALFORMED] += 1
    except files.Broken:
        reader.trace.broken = True
    return reader.finish()


class _Reader:
    def __init__(self, trace: RankTrace, info: dict[str, Any]) -> None:
        self.trace = trace
        self.launches = RankTrace(trace.path)  # the calls as the CPU saw them, without durations
        rank = calls.whole(info.get("rank"))
        trace.rank = calls.rank_in_name(trace.path) if rank is None else rank
        trace.world = calls.whole(info.get("world_size"))
        self.groups = _groups_by_name(info.get("pg_config"))
        # A launch gives its group's stride and its kernel does not, so the stride is kept here.
        self.strides: dict[tuple[str, int, int], int] = {}
        self.annotations: list[_Annotation] = []
        self.operators: list[_Annotation] = []  # the `c10d::` operators that queue calls
        self.unnamed: list[_Kernel] = []

    def feed(self, event: dict[str, Any]) -> None:
        name = event.get("name", "")
        category = event.get("cat", "").lower()
        arguments = event.get("args") or {}
        if category == "kernel" and _KERNEL.search(name):
            if "Collective name" in arguments:
                self._add_described(self.trace, arguments, *_span(event))
            else:
                launch = count(arguments.get("correlation", 0))
                in_name = str(operation_of(name.partition("(")[0]))
                self.unnamed.append(_Kernel(launch, *_span(event), in_name))
        elif name == "record_param_comms" and "Collective name" in arguments:
            start, _ = _span(event)
            self._add_described(self.launches, arguments, start, math.nan)
        elif category == "gpu_user_annotation":
            return  # this only repeats an annotation of the CPU's
        elif name.startswith("ProfilerStep#"):
            _, seconds = _span(event)
            self.trace.steps.append(seconds)
        elif name.startswith(("gloo:", "nccl:")) and (operation := operation_of(name)):
            given = calls.elements(arguments.get("Input Dims", ()))
            dtype = next(iter(arguments.get("Input type", ())), None)
            backend = name.partition(":")[0]
            call = _shared(Call(operation, backend, str(dtype) if dtype else None, given))
            self.annotations.append(_Annotation(*_span(event), call))
        elif name.startswith("c10d::") and name.endswith("_base_") and "Input Dims" in arguments:
            self.operators.append(_Annotation(*_span(event), _operator_call(name, arguments)))

    def finish(self) -> RankTrace:
        trace = self.trace
        described = bool(trace.calls or self.launches.calls)
        # A call whose kernel the trace lacks still counts, through its launch.
        for call, launched in self.launches.calls.items():
            with_kernels = len(trace.calls.get(call, ()))
            if without_kernels := launched[with_kernels:]:
                trace.calls.setdefault(call, array("d")).extend(without_kernels)
        trace.left_out |= self.launches.left_out
        self.annotations.sort()
        found = self._with_operators([a for a in self.annotations if a.call.backend == "gloo"])
        if not described:
            found += self._with_kernels([a for a in self.annotations if a.call.backend == "nccl"])
        with_group = cache(self._with_group)
        for start, seconds, call in found:
            trace.add(with_group(call), start, seconds)
        if self.unnamed and calls.POINT_TO_POINT not in trace.left_out:
            trace.left_out[_UNNAMED if described else calls.UNSIZED] = len(self.unnamed)
        if any(call.backend == "nccl" for call in trace.calls):
            trace.gpu = brief(files.member(trace.path, "deviceProperties.item").get("name", ""))
        return trace

    def _add_described(
        self, trace: RankTrace, arguments: dict[str, Any], start: float, seconds: float
    ) -> None:
        """Add the call that a launch's or a kernel's arguments describe."""
        if not (operation := operation_of(arguments["Collective name"])):
            return  # a wait
        size = count(arguments["Group size"])
        splits = integers(arguments.get("In split size")) if operation == "all_to_all" else ()
        listed = self.groups.get(calls.group_name(arguments.get("Process Group Name")))
        given = count(arguments["In msg nelems"])
        returned = count(arguments["Out msg nelems"])
        ranks = listed or str(arguments.get("Process Group Ranks", ""))
        key = operation, size, given
        if not ranks and (stride := calls.whole(arguments.get("Global rank stride"))):
            self.strides[key] = stride
        call = Call(
            operation=operation,
            backend="nccl",
            group=_members(size, ranks, max(self.strides.get(key, 1), 1), self.trace.rank or 0),
            dtype=str(arguments["dtype"]),
            given=given,
            returned=returned,
            splits=splits if len(splits) == size else (),
        )
        trace.add(call, start, seconds)

    def _with_operators(self, annotations: list[_Annotation]) -> list[_Annotation]:
        """Return Gloo's annotations, each with the call of the operator that queued it, if any.

        Only the operator has the output's size and the splits. It also tells a reduce-scatter
        from the all-reduce that Gloo runs for it.
        """
        waiting: dict[tuple[str, int], deque[_Annotation]] = defaultdict(deque)
        for each in sorted(self.operators):
            runs_as = each.call.operation.replace("reduce_scatter", "all_reduce")
            waiting[runs_as, each.call.given].append(each)
        found = []
        for each in annotations:
            queue = waiting[each.call.operation, each.call.given]
            if queue and queue[0].start <= each.start:
                each = each._replace(call=queue.popleft().call)
            found.append(each)
        return found

    def _with_kernels(self, annotations: list[_Annotation]) -> list[_Annotation]:
        """Return NCCL's annotations with their kernels' times, as they only time the launch.

        An operation's annotations and kernels are paired in order, if they are equally many.
        """
        spans_of = defaultdict(list)
        for kernel in sorted(self.unnamed):
            spans_of[kernel.operation].append((kernel.start, kernel.seconds))
        if annotations:
            self.unnamed = []  # these kernels are no longer left out
        found = []
        for operation in dict.fromkeys(each.call.operation for each in annotations):
            alike = [each for each in annotations if each.call.operation == operation]
            spans = spans_of["send" if operation == "all_to_all" else operation]
            if len(spans) != len(alike):
                spans = [(each.start, math.nan) for each in alike]
            for each, (start, seconds) in zip(alike, spans, strict=True):
                found.append(_Annotation(start, seconds, each.call))
        return found

    def _with_group(self, call: Call) -> Call:
        """Return an annotation's call with its likeliest group, since an annotation names none.

        The call's sizes may show the group's size. Of several such groups, take the narrowest.
        """
        groups = set(filter(None, self.groups.values()))
        if call.operation in ("all_gather", "reduce_scatter") and call.given and call.returned:
            size = max(call.given, call.returned) // min(call.given, call.returned)
        else:
            size = len(call.splits)
        if fitting := [group for group in groups if len(group) == size]:
            narrowest = min(fitting, key=lambda group: group[-1] - group[0])
            return call._replace(group=narrowest, guessed=len(fitting) > 1)
        return call._replace(guessed=any(len(group) != self.trace.world for group in groups))


def _groups_by_name(configs: Any) -> dict[str, Ranks]:
    if not isinstance(configs, list):
        return {}
    return {
        calls.group_name(config.get("pg_name")): integers(config.get("ranks"))
        for config in configs
        if isinstance(config, dict)
    }


def _span(event: dict[str, Any]) -> tuple[float, float]:
    """Return the event's start and duration in seconds."""
    return float(event["ts"]) / 1e6, float(event["dur"]) / 1e6


@lru_cache(maxsize=4096)
def _shared(call: Call) -> Call:
    """Return the same object for equal calls, of which a trace may hold millions."""
    return call


def _operator_call(name: str, arguments: dict[str, Any]) -> Call:
    """Return the call that a `c10d::` operator queues.

    The operator's arguments are the output, the input, the group, and for an all-to-all the
    output's splits and the input's splits.
    """
    returned, given = (calls.elements([shape]) for shape in arguments["Input Dims"][:2])
    operation = str(operation_of(name))
    dtype = str(arguments["Input type"][1])
    texts = arguments.get("Concrete Inputs", ()) if operation == "all_to_all" else ()
    splits = integers(texts[4]) if texts and "..." not in texts[4] else ()
    return _shared(Call(operation, "gloo", dtype, given, returned, splits=splits))


@lru_cache(maxsize=1024)
def _members(size: int, listed: Ranks | str, stride: int, rank: int) -> Ranks:
    """Return a group's ranks. PyTorch lists only the start of a large group, or nothing.

    Such a group is taken as evenly spaced. With nothing listed, it has `stride` and holds `rank`.
    """
    if not 0 < size <= limits.TRACED_RANKS:
        raise ValueError("out of range")
    known = integers(listed) if isinstance(listed, str) else listed
    if len(known) == size:
        return tuple(sorted(known))
    if len(known) > 1:
        stride = known[1] - known[0]
    if known:
        first = known[0]
    else:
        place_in_group = rank // stride % size
        first = rank - place_in_group * stride
    return tuple(sorted(range(first, first + size * stride, stride)))

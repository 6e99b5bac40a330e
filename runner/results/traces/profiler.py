"""A trace of torch.profiler.

Under NCCL and RCCL a collective stands twice: as the CPU's `record_param_comms`, and as the kernel
that has its time. Under Gloo, and before PyTorch 2.2, only annotations such as `gloo:all_reduce`
have sizes, and only if shapes were recorded.
"""

import math
import re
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


def read(path: Path) -> RankTrace:
    info = files.member(path, "distributedInfo")
    reader = _Reader(RankTrace(path), info)
    try:
        for event in files.items(path, "traceEvents.item"):
            try:
                reader.feed(event)
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
                reader.trace.left_out[calls.MALFORMED] += 1
    except files.Broken:
        reader.trace.broken = True
    return reader.finish()


class _Reader:
    def __init__(self, trace: RankTrace, info: dict[str, Any]) -> None:
        self.trace, self.launches = trace, RankTrace(trace.path)
        rank = calls.whole(info.get("rank"))
        trace.rank = calls.rank_in_name(trace.path) if rank is None else rank
        trace.world = calls.whole(info.get("world_size"))
        configs = info.get("pg_config")
        configs = [c for c in configs if isinstance(c, dict)] if isinstance(configs, list) else []
        self.groups = {
            calls.group_name(each.get("pg_name")): integers(each.get("ranks")) for each in configs
        }
        self.strides: dict[tuple[str, int, int], int] = {}  # a kernel lacks what its launch had
        self.annotations: list[_Annotation] = []
        self.operators: list[_Annotation] = []
        self.unnamed: list[tuple[int, float, float, str]] = []  # kernels: number, span, name

    def feed(self, event: dict[str, Any]) -> None:
        name, category = event.get("name", ""), event.get("cat", "").lower()
        arguments = event.get("args") or {}
        if category == "kernel" and _KERNEL.search(name):
            if "Collective name" in arguments:
                self._described(self.trace, arguments, *_span(event))
            else:
                launch = count(arguments.get("correlation", 0))
                named = str(operation_of(name.partition("(")[0]))
                self.unnamed.append((launch, *_span(event), named))
        elif name == "record_param_comms" and "Collective name" in arguments:
            self._described(self.launches, arguments, _span(event)[0], math.nan)
        elif category == "gpu_user_annotation":
            return
        elif name.startswith("ProfilerStep#"):
            self.trace.steps.append(_span(event)[1])
        elif name.startswith(("gloo:", "nccl:")) and (operation := operation_of(name)):
            given = calls.elements(arguments.get("Input Dims", ()))
            dtype = next(iter(arguments.get("Input type", ())), None)
            call = _shared(Call(operation, name[:4], dtype and str(dtype), given))
            self.annotations.append(_Annotation(*_span(event), call))
        elif name.startswith("c10d::") and name.endswith("_base_") and "Input Dims" in arguments:
            self.operators.append(_Annotation(*_span(event), _of_an_operator(name, arguments)))

    def finish(self) -> RankTrace:
        trace, described = self.trace, bool(self.trace.calls or self.launches.calls)
        for call, times in self.launches.calls.items():  # those whose kernels the trace lacks
            if missing := times[len(trace.calls.get(call, ())) :]:
                trace.calls[call] = trace.calls.get(call, missing[:0]) + missing
        trace.left_out |= self.launches.left_out
        self.annotations.sort()
        found = self._with_operators([a for a in self.annotations if a.call.backend == "gloo"])
        if not described:
            found += self._with_kernels([a for a in self.annotations if a.call.backend == "nccl"])
        in_a_group = cache(self._in_a_group)
        for start, seconds, call in found:
            trace.add(in_a_group(call), start, seconds)
        if self.unnamed and calls.POINT_TO_POINT not in trace.left_out:
            trace.left_out[_UNNAMED if described else calls.UNSIZED] = len(self.unnamed)
        if any(call.backend == "nccl" for call in trace.calls):
            trace.gpu = brief(files.member(trace.path, "deviceProperties.item").get("name", ""))
        return trace

    def _described(
        self, trace: RankTrace, arguments: dict[str, Any], start: float, seconds: float
    ) -> None:
        if not (operation := operation_of(arguments["Collective name"])):
            return  # a wait
        size = count(arguments["Group size"])
        splits = integers(arguments.get("In split size")) if operation == "all_to_all" else ()
        listed = self.groups.get(calls.group_name(arguments.get("Process Group Name")))
        sizes = count(arguments["In msg nelems"]), count(arguments["Out msg nelems"])
        like = operation, size, sizes[0]
        if not (ranks := listed or str(arguments.get("Process Group Ranks", ""))):
            stride = calls.whole(arguments.get("Global rank stride"))
            self.strides[like] = stride or self.strides.get(like, 1)
        group = _members(size, ranks, max(self.strides.get(like, 1), 1), self.trace.rank or 0)
        call = Call(operation, "nccl", str(arguments["dtype"]), *sizes, group)
        trace.add(call._replace(splits=splits * (len(splits) == size)), start, seconds)

    def _with_operators(self, annotations: list[_Annotation]) -> list[_Annotation]:
        """The operator that queued a call of Gloo's has its output and its splits.

        It also tells a reduce-scatter from the all-reduce that Gloo runs for it.
        """
        waiting: dict[tuple[str, int], deque[_Annotation]] = defaultdict(deque)
        for each in sorted(self.operators):
            runs_as = each.call.operation.replace("reduce_scatter", "all_reduce")
            waiting[runs_as, each.call.given].append(each)
        found = []
        for each in annotations:
            queue = waiting[each.call.operation, each.call.given]
            queued = queue and queue[0].start <= each.start
            found.append(each._replace(call=queue.popleft().call) if queued else each)
        return found

    def _with_kernels(self, annotations: list[_Annotation]) -> list[_Annotation]:
        """An annotation's own time is only the launch's. Kernels are numbered in launch order."""
        kernels = defaultdict(list)
        for _, start, seconds, name in sorted(self.unnamed):
            kernels[name].append((start, seconds))
        self.unnamed = self.unnamed * (not annotations)
        found = []
        for operation in dict.fromkeys(each.call.operation for each in annotations):
            own = [each for each in annotations if each.call.operation == operation]
            spans = kernels["send" if operation == "all_to_all" else operation]
            spans = spans if len(spans) == len(own) else [(each.start, math.nan) for each in own]
            found += [_Annotation(*span, each.call) for each, span in zip(own, spans, strict=True)]
        return found

    def _in_a_group(self, call: Call) -> Call:
        """An annotation names none. Input and output may give its size."""
        groups = set(filter(None, self.groups.values()))
        if call.operation in ("all_gather", "reduce_scatter") and call.given and call.returned:
            size = max(call.given, call.returned) // min(call.given, call.returned)
        else:
            size = len(call.splits)
        if fitting := sorted((g for g in groups if len(g) == size), key=lambda g: g[-1] - g[0]):
            return call._replace(group=fitting[0], guessed=len(fitting) > 1)
        return call._replace(guessed=any(len(group) != self.trace.world for group in groups))


def _span(event: dict[str, Any]) -> tuple[float, float]:
    return float(event["ts"]) / 1e6, float(event["dur"]) / 1e6


@lru_cache(maxsize=4096)
def _shared(call: Call) -> Call:
    """One object for like calls, of which a trace may hold millions."""
    return call


def _of_an_operator(name: str, arguments: dict[str, Any]) -> Call:
    """Its arguments are the output, the input, the group, and an all-to-all's two splits."""
    returned, given = (calls.elements([shape]) for shape in arguments["Input Dims"][:2])
    operation, dtype = str(operation_of(name)), str(arguments["Input type"][1])
    texts = arguments.get("Concrete Inputs", ()) if operation == "all_to_all" else ()
    splits = integers(texts[4]) if texts and "..." not in texts[4] else ()
    return _shared(Call(operation, "gloo", dtype, given, returned, splits=splits))


@lru_cache(maxsize=1024)
def _members(size: int, listed: Ranks | str, stride: int, rank: int) -> Ranks:
    """PyTorch lists only the first ranks of a large group, which is then taken as evenly spaced."""
    if not 0 < size <= limits.TRACED_RANKS:
        raise ValueError("out of range")
    known = integers(listed) if isinstance(listed, str) else listed
    if len(known) == size:
        return tuple(sorted(known))
    stride = known[1] - known[0] if known[1:] else stride
    first = known[0] if known else rank - rank // stride % size * stride
    return tuple(sorted(range(first, first + size * stride, stride)))

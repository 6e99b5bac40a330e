"""A dump of PyTorch's Flight Recorder, as JSON. Only its file's name says whose it is."""

import math
from pathlib import Path
from typing import Any

from runner.model.groups import Ranks
from runner.results.traces import calls, files
from runner.results.traces.calls import Call, RankTrace

_DEFAULT_GROUP = "0"


def read(path: Path) -> RankTrace:
    configs = files.member(path, "pg_config").items()
    groups = {
        name: tuple(sorted(calls.integers(config.get("ranks"))))
        for name, config in configs
        if isinstance(config, dict)
    }
    trace = RankTrace(path, calls.rank_in_name(path), len(groups.get(_DEFAULT_GROUP, ())) or None)
    trace.has_starts = False
    try:
        for entry in files.items(path, "entries.item"):
            try:
                _add(trace, entry, groups)
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
                trace.left_out[calls.MALFORMED] += 1
    except files.Broken:
        trace.broken = True
    return trace


def _add(trace: RankTrace, entry: dict[str, Any], groups: dict[str, Ranks]) -> None:
    name = entry["profiling_name"]
    if not (operation := calls.operation_of(name.partition(" ")[0])):
        return  # the end of a batch of calls
    group = calls.group_name(entry["process_group"][0])
    given, returned = (calls.elements(entry[f"{side}_sizes"]) for side in ("input", "output"))
    if operation == "scatter":  # NCCL's entry has the two the other way round
        given, returned = 0, min(given or returned, returned or given)
    dtype = next(iter([*entry["input_dtypes"], *entry["output_dtypes"]]), None)
    call = Call(
        operation,
        "gloo" if name.startswith("gloo") else "nccl",
        dtype and str(dtype),
        given,
        returned,
        groups.get(group) or (None if group == _DEFAULT_GROUP else group),
    )
    milliseconds = float(entry.get("duration_ms") or math.nan)
    trace.add(call, int(entry["time_created_ns"]) / 1e9, milliseconds / 1e3)

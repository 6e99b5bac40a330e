"""Read a JSON dump of PyTorch's Flight Recorder. Only the file's name says which rank wrote it."""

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
    world = len(groups.get(_DEFAULT_GROUP, ())) or None
    trace = RankTrace(path, rank=calls.rank_in_name(path), world=world, has_starts=False)
    try:
        for entry in files.items(path, "entries.item"):
            try:
                _add_entry(trace, entry, groups)
            except calls.MALFORMED_ERRORS:
                trace.left_out[calls.MALFORMED] += 1
    except files.Broken:
        trace.broken = True
    return trace


def _add_entry(trace: RankTrace, entry: dict[str, Any], groups: dict[str, Ranks]) -> None:
    name = entry["profiling_name"]
    if not (operation := calls.operation_of(name.partition(" ")[0])):
        return  # the end of a batch of calls
    group = calls.group_name(entry["process_group"][0])
    given = calls.elements(entry["input_sizes"])
    returned = calls.elements(entry["output_sizes"])
    if operation == "scatter":
        # NCCL's entry swaps the input and the output, so take the smaller for the rank's slice.
        returned = min(given, returned) if given and returned else max(given, returned)
        given = 0
    dtype = next(iter([*entry["input_dtypes"], *entry["output_dtypes"]]), None)
    name_of_group = None if group == _DEFAULT_GROUP else group
    call = Call(
        operation=operation,
        backend="gloo" if name.startswith("gloo") else "nccl",
        dtype=str(dtype) if dtype else None,
        given=given,
        returned=returned,
        group=groups.get(group) or name_of_group,
    )
    milliseconds = float(entry.get("duration_ms") or math.nan)
    trace.add(call, int(entry["time_created_ns"]) / 1e9, milliseconds / 1e3)

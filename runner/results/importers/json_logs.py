"""The JSON that `nccl-tests -J` and `nvbandwidth -j` write."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from runner.errors import brief
from runner.results.columns import Row
from runner.results.importers.json_stream import JsonStream
from runner.results.importers.log import Log
from runner.results.importers.nccl_run import TYPES, Half, Line, Rank, Run, add_rows, program_name
from runner.results.importers.nvbandwidth import Machine
from runner.results.variables import allowed


def read(file: TextIO, line: int, log: Log) -> Iterator[Row]:
    stream, whole = JsonStream(file, line), True
    while whole and stream.peek() == "{":
        run, machine = Run(stream.line), Machine(log, stream.line)
        cases: list[tuple[int, Any]] = []
        try:
            for key in stream.keys():  # noqa: SIM118 - not a dict
                if key == "nvbandwidth":
                    _nvbandwidth(stream, machine, cases)
                else:
                    _nccl(key, stream, run, log)
        except ValueError as error:
            log.note(stream.line, f"{error}; what came before is kept")
            run.failure, whole = run.failure or "the run's JSON is cut off or broken", False
            if machine.models or cases:
                machine.add_outcome("nvbandwidth", "error", run.failure)
        for line, case in cases:
            with _understood(log, line, case):
                _nvbandwidth_case(line, case, machine)
        if run.ranks or run.lines or run.named:
            add_rows(run, log)
        yield from log.take()


@contextmanager
def _understood(log: Log, line: int, value: object) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, ArithmeticError) as error:
        log.puzzle(line, value, f"{type(error).__name__}: {brief(error, 40)}")


def _nccl(key: str, stream: JsonStream, run: Run, log: Log) -> None:
    if key == "results":
        for line, result in stream.items():
            with _understood(log, line, result):
                run.lines.append(_nccl_line(line, result))
        return
    line, value = stream.line, stream.value()
    with _understood(log, line, key):  # not the value: it may be the whole environment
        if key == "args":
            run.named = program_name(value[0])
        elif key == "env":
            log.facts["variables"] = allowed(dict(entry.partition("=")[::2] for entry in value))
        elif key == "nccl_version":
            log.facts["nccl"] = brief(value)
        elif key == "config":
            run.graph = bool(value.get("graph"))
            run.ranks_in_a_process = _whole(value["nthreads"]) * _whole(value["ngpus"])
            for number, device in enumerate(value["devices"]):
                names = (
                    brief(device.get(name, ""))
                    for name in ("hostname", "device_hex", "device_info")
                )
                host, bus, model = names
                place = f"{device['device']}{bus}"
                run.ranks[number] = Rank(_whole(device.get("group", 0)), host, place, model)
        elif key == "out_of_bounds":
            run.out_of_bounds = _whole(value["count"])
        elif key == "errors" and any(value):
            run.failure = f"aborted: {brief(next(filter(None, value)), 300)}"


def _whole(value: Any) -> int:
    if not 0 <= int(value) < 1 << 50:
        raise ValueError(f"{brief(value, 20)} is out of range")
    return int(value)


def _nccl_line(line: int, result: dict[str, Any]) -> Line:
    size, halves = _whole(result["size"]), []
    for key in ("out_of_place", "in_place"):
        if half := result.get(key):
            algbw = float(half["alg_bw"])
            time = (
                float(half["time"]) if "time" in half else size / algbw / 1e3
            )  # -C gives CPU time
            check = None if half.get("nwrong") is None else float(half["nwrong"])
            halves.append(Half(key == "in_place", time, algbw, float(half["bus_bw"]), check, True))
    if not halves or result["type"] not in TYPES:
        raise ValueError("no figures, or an unknown type")
    root = str(result.get("root", "")).strip() or "-1"
    redop = result.get("redop", "").strip() or None
    rooted = -1 if root == "-1" else _whole(root)
    return Line(line, size, _whole(result["count"]), result["type"], redop, rooted, halves)


def _nvbandwidth(stream: JsonStream, machine: Machine, cases: list[tuple[int, Any]]) -> None:
    for key in stream.keys():  # noqa: SIM118 - not a dict
        if key == "testcases":
            for item in stream.items():
                cases.append(item)  # one by one: the list may be cut off
            continue
        line, value = stream.line, stream.value()
        with _understood(machine.log, line, value):
            if key == "GPU Device list":
                for device in value:
                    machine.add_device(device.partition(": ")[2])
            elif key == "error":
                machine.add_outcome("nvbandwidth", "error", brief(value, 300))
            elif key.lower().endswith("version"):
                machine.log.facts["nvbandwidth" if key == "version" else key] = brief(value)


def _nvbandwidth_case(line: int, case: dict[str, Any], machine: Machine) -> None:
    name, status = str(case["name"]), str(case.get("status", "Passed"))
    if status == "Waived":
        machine.add_outcome(name, "unsupported", "waived")
    elif status != "Passed":
        machine.add_outcome(name, "error", brief(case.get("error", status), 300))
    else:
        title = str(case.get("bandwidth_description", ""))
        for row, cells in enumerate(case["bandwidth_matrix"]):
            machine.add_cells(line, name, title, row, dict(enumerate(map(str, cells))), len(cells))

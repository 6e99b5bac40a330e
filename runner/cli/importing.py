"""Turn text and JSON logs of nccl-tests and nvbandwidth into a result folder."""

import os
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from runner.cli import terminal
from runner.cli.parser import Parser
from runner.collectives.definitions import COLLECTIVES
from runner.config.sizes import parse_sizes
from runner.errors import UsageError, brief, choose
from runner.results import folder as files
from runner.results import importers
from runner.results.columns import Row, exit_code
from runner.results.importers.log import Log
from runner.units import counted

_OPERATIONS = (*COLLECTIVES, "gather", "scatter", "hypercube")


def main(arguments: list[str]) -> int:
    parser = Parser("import", __doc__)
    parser.add_argument(
        "logs", nargs="+", type=Path, metavar="LOG", help="a file, or a folder of them"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: a new folder under outputs/"
    )
    parser.add_argument(
        "--operation", metavar="NAME", help="the collective of logs that leave theirs open"
    )
    parser.add_argument("--size", help="nvbandwidth's buffer size, if it was not 512MiB")
    parser.add_argument("--no-report", action="store_true", help="write only the table")
    options = parser.parse(arguments)
    operation = options.operation and choose(
        "operation", options.operation.removesuffix("_perf"), _OPERATIONS
    )
    size = parse_sizes(options.size, key="--size")[0] if options.size else None
    advice = "Name another --out; report, compare and diagnose take several folders"
    if options.out:
        files.refuse_if_used(options.out, advice)
    rows: list[Row] = []
    logs: list[dict[str, Any]] = []
    for path, named in dict(_files(options.logs)).items():
        log = Log(path, operation, size)
        found = list(importers.read(log))
        for note in log.notes:
            print(brief(note, 600), file=sys.stderr)
        if log.puzzles:
            print(f"{path}: {counted(log.puzzles, 'line')} not understood", file=sys.stderr)
        if found:
            rows += found
            logs.append({"path": str(path), **log.facts})
        elif named:
            raise UsageError(f"{path} holds no results of nccl-tests or nvbandwidth")
        else:
            print(f"{path}: skipped, as it holds no results", file=sys.stderr)
    if not rows:
        raise UsageError("no file holds results of nccl-tests or nvbandwidth")
    with closing(files.Folder(options.out or files.new_path("import"))) as folder:
        files.refuse_if_used(folder.path, advice)
        folder.start(rows)
        folder.write_environment(
            {"command": f"python -m runner import {shlex.join(arguments)}", "logs": logs}
        )
    statuses = Counter(row["status"] for row in rows)
    tally = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    terminal.say(f"Imported {counted(len(rows), 'row')} from {counted(len(logs), 'log')}: {tally}")
    if not options.no_report:
        from runner.cli.report import summarise

        rows.clear()
        summarise([folder.path], folder.path, quiet=True)
    terminal.say(f"Results: {folder.path}")
    return exit_code(statuses)


def _files(paths: list[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether the user named it."""
    for path in paths:
        if os.path.isdir(path):
            yield from ((file, False) for file in importers.files(path))
        elif os.path.exists(path):
            yield path, True
        else:
            raise UsageError(f"there is no file or folder {brief(path, 200)}")

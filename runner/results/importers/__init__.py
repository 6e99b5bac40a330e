"""Turn logs of nccl-tests and nvbandwidth into rows, reading them as a stream."""

import re
from collections.abc import Iterator
from pathlib import Path

from runner import limits
from runner.results.columns import Row
from runner.results.importers import json_logs
from runner.results.importers.log import Log
from runner.results.importers.nccl_text import NcclText
from runner.results.importers.nvbandwidth import NvbandwidthText
from runner.text import bounded_lines, open_text

_NOISE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|\[\d+,\d+\]<std(?:out|err)>:|[\ufeff\0]")
_PREFIX = re.compile(
    r"(?:> |\[?\d{4}-\d\d-\d\d[T ][\d:.,]+(?:Z|[+-]\d\d:?\d\d)?\]? "  # quoted, stamped
    r"|\[[\w./-]{1,200}\]:? ?| *\d+:(?: |$))+"  # tagged by torchrun, kubectl or srun
)
_PREAMBLE = 8192
_JSON_FURTHER_DOWN = re.compile(r'\n(?=\{\s*"(nvbandwidth"|version" *: *\d+,\s*"start_time))')
_LONGEST_OF_INTEREST = 20_000


def read(log: Log) -> Iterator[Row]:
    with open_text(log.path) as file:
        start = file.read(_PREAMBLE)
        file.seek(0)
        if opening := re.match(r'\s*(?=\{\s*")', start) or _JSON_FURTHER_DOWN.search(start):
            skipped = file.read(opening.end())
            yield from json_logs.read(file, skipped.count("\n") + 1, log)
            return
        nvbandwidth, nccl = NvbandwidthText(log), NcclText(log)
        for number, line in bounded_lines(file):
            if len(line) >= limits.LINE_LENGTH:
                log.puzzle(number, line, f"longer than {limits.LINE_LENGTH} characters")
                continue
            line = _NOISE.sub("", line[:_LONGEST_OF_INTEREST]).replace("\u00a0", " ").rstrip()
            if prefix := _PREFIX.match(line):
                line = line[prefix.end() :]
            if not nvbandwidth.feed(number, line):
                nccl.feed(number, line)
            yield from log.take()
        nvbandwidth.finish()
        nccl.finish()
        yield from log.take()


def files(path: Path) -> list[Path]:
    """The files in a folder and below it, without hidden ones."""
    return sorted(
        file
        for file in path.rglob("*")
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )

"""One log being imported: what the user said about it, and what the parsers found."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.model.columns import FAILED, SCHEMA_VERSION, Row, rates
from runner.model.errors import brief
from runner.model.units import format_size
from runner.results.importers.command import Command
from runner.results.importers.messages import Messages

CUT_SHORT = "the log is cut short"


@dataclass
class Log:
    path: Path
    # From the user, for what a log does not say. A parser that needs one adds its name to `used`.
    operation: str | None = None
    size: int | None = None
    ranks: int | None = None
    hosts: Sequence[str] = ()
    used: set[str] = field(default_factory=set)
    messages: Messages = field(default_factory=Messages)
    facts: dict[str, Any] = field(default_factory=dict)  # for environment.json

    # Set by the reader, for the line being fed.
    task: str | None = None  # the number in a launcher's tag
    unterminated: bool = False  # the file ends in this line, so its last word may be cut
    command: Command = field(default_factory=Command)  # the last one that no run has taken

    first_limit_passed: str | None = None  # where and which, if a part was left out for that
    row_count: int = 0
    _rows: list[Row] = field(default_factory=list)

    def add(self, source: str, line: int, **columns: Any) -> None:
        """`line` is where the run began."""
        row = {"schema_version": SCHEMA_VERSION, "experiment": "import", "source": source}
        row |= {"run": self.run_name(line), "status": "ok"} | columns
        if self.hosts and not row.get("host_names"):
            self.used.add("hosts")
            row |= on_hosts(self.hosts)
        self._rows.append(row)
        self.row_count += 1

    def run_name(self, line: int) -> str:
        return f"{self.path}:{line}"

    @property
    def has_just_failed(self) -> bool:
        return bool(self._rows) and self._rows[-1]["status"] in FAILED

    def take(self) -> list[Row]:
        rows, self._rows = self._rows, []
        return rows

    def take_command(self, program: str) -> Command:
        """The command line above a run that begins, if it names this program."""
        command, self.command = self.command, Command()
        return command if re.fullmatch(program, command.program) else Command()

    def unprinted_size(self, commanded: int | None, default: int) -> tuple[int, Row]:
        """The size of a tool that prints none, and a remark if it is only the tool's default."""
        if self.size:
            self.used.add("size")
        size = self.size or commanded
        return size or default, {
            "reason": None if size else f"size assumed to be {format_size(default)}"
        }

    def remember(self, name: str, value: object) -> None:
        if not self.unterminated:
            self.facts[name] = brief(value)

    def note(self, line: int, kind: str, text: str) -> None:
        self.messages.add(kind, f"{self.path}, line {line}: {text}")

    def parse_warning(self, line: int, text: object, why: str) -> None:
        """Something that looks like data and was left out."""
        self.note(line, "not understood", f"not understood ({why}): {brief(text, 100)}")

    def past_a_limit(self, line: int, cause: str) -> None:
        self.first_limit_passed = self.first_limit_passed or f"{self.path}, line {line}: {cause}"
        self.note(line, "past a limit", f"{cause}, so that part is left out")

    def unclosed(self, line: int) -> None:
        self.note(line, "cut or trimmed", "the run lacks its closing lines: it was cut or trimmed")

    @contextmanager
    def parsing(self, line: int, value: object) -> Iterator[None]:
        """Turns a value of an unexpected shape into a warning."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            self.parse_warning(line, value, brief(error, 60))


def on_hosts(names: Sequence[str]) -> Row:
    hosts = sorted(set(names))
    return {"hosts": len(hosts) or None, "host_names": " ".join(hosts) or None}


def at_rate(size: int, gb_s: float, copies: int = 1) -> Row:
    """The measured columns, where a log prints the rate of `copies` buffers and no time."""
    sizes = {"requested_bytes": size, "size_bytes": size * copies}
    if not (size and gb_s):
        return sizes | {"status": "unsupported", "reason": "the rate is printed as 0, so no time"}
    seconds = size * copies / gb_s / 1e9
    return sizes | {"time_s": seconds} | rates(seconds, size * copies)


def whole(value: Any) -> int:
    if not 0 <= int(value) < 1 << 50:
        raise ValueError(f"{brief(value, 20)} is out of range")
    return int(value)


def in_time(microseconds: float) -> Row:
    if microseconds:
        return {"time_s": microseconds / 1e6}
    return {"status": "unsupported", "reason": "the time is printed as 0"}

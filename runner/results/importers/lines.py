"""Read a log's lines, and remove what launchers, terminals and Markdown put around them."""

import re
from typing import TextIO

from runner.model import limits

LONGEST_OF_INTEREST = 20_000  # characters of a line; the rest is ignored
# People put `...`, `[…]` or `. . .` where they have trimmed a log.
ELLIPSIS = re.compile(r"#? ?[\[(<]?(?:\.{3}|…|(?:\.+ ){2})[. …]*[\])>]?")

_NOISE = re.compile(
    r"\x1b\[[0-9;?]*[A-Za-z]"  # a terminal's colour codes
    r"|\[\d+,\d+\]<std(?:out|err)>:"  # Open MPI's tags
    r"|[\ufeff\0]"
    r"|\*\*(?=\d)|(?<=\d)\*\*"  # Markdown's bold around a number
)
_PREFIX = re.compile(
    r"(?:>+(?: |$)|\[?\d{4}-\d\d-\d\d[T ][\d:.,]+(?:Z|[+-]\d\d:?\d\d)?\]? "  # quoted, stamped
    r"|\[[\w./-]{1,200}\]:? ?| *\d+:(?: |$))+"  # tagged by torchrun, kubectl, MPICH or srun
)
_TASK = re.compile(r"\[\d+,(\d+)\]<std|\[(\d+)\] | *(\d+): ")  # by Open MPI, MPICH or srun


class Lines:
    """A file's lines, one by one. A line longer than the limit comes in several parts."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._put_back = ""
        self._at_line_start = True
        self.number = 0

    def read(self) -> str:
        """Return the next line or part of one, with its line end, or "" at the end of the file."""
        if text := self._put_back:
            self._put_back = ""
        elif text := self._file.readline(limits.LINE_LENGTH):
            if self._at_line_start:
                self.number += 1
            self._at_line_start = text.endswith("\n")
        return text

    def unread(self, text: str) -> None:
        self._put_back = text

    def skip_rest(self) -> None:
        """Skip the remaining parts of the current line."""
        while not self._at_line_start and self.read():
            pass


def cleaned(line: str) -> tuple[str, str | None]:
    """Return the words that the program printed, and the task number in a launcher's tag."""
    tag = _TASK.match(line)
    task = (tag[1] or tag[2] or tag[3]) if tag else None
    line = _NOISE.sub("", line[:LONGEST_OF_INTEREST]).replace("\u00a0", " ").rstrip()
    if prefix := _PREFIX.match(line):
        line = line[prefix.end() :]
    return " ".join(line.replace("|", " ").split()), task

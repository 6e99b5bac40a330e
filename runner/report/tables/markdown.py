"""Tables as Markdown."""

import re
from collections.abc import Sequence

from runner.report.tables.table import Table

_ESCAPES = str.maketrans(
    {"<": "&lt;", ">": "&gt;", "&": "&amp;"} | {c: "\\" + c for c in "\\`*[]|#~$!"}
)
_MARKED = {"best": "**{}**", "tie": "*{}*"}


def tables(listed: Sequence[Table], notes: Sequence[str] = ()) -> str:
    lines = [f"{_escaped(note)}\n" for note in notes]
    for table in listed:
        lines += [f"## {_escaped(table.title)}", ""]
        columns = [[_escaped(c.heading), *c.written(_escaped, _MARKED)] for c in table.columns]
        rows = [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
        rule = "|".join("---" if column.values is None else "--:" for column in table.columns)
        lines += [rows[0], f"|{rule}|", *rows[1:], ""]
        lines += [_escaped(table.note), ""] if table.note else []
    return "\n".join(lines)


def _escaped(text: str) -> str:
    """An underscore inside a word is not emphasis, and stays as it is."""
    return re.sub(r"(?<![^\W_])_|_(?![^\W_])", r"\\_", text.translate(_ESCAPES))

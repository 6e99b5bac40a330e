"""Tables as Markdown."""

import re
from collections.abc import Sequence

from runner.report.tables.table import Table

_ESCAPES = str.maketrans(
    {"<": "&lt;", ">": "&gt;", "&": "&amp;"} | {c: "\\" + c for c in "\\`*[]|#~$!"}
)
# An underscore between letters or digits, as in all_reduce, is not emphasis and needs no escape.
_OUTER_UNDERSCORE = re.compile(r"(?<![^\W_])_|_(?![^\W_])")
_MARKED = {"best": "**{}**", "tie": "*{}*"}


def tables(listed: Sequence[Table], notes: Sequence[str] = ()) -> str:
    """Return a document with the notes, and then each table under its title."""
    lines = [f"{escaped(note)}\n" for note in notes]
    for table in listed:
        headings = [escaped(column.heading) for column in table.columns]
        alignments = ["---" if column.values is None else "--:" for column in table.columns]
        cells = [column.written(escaped, _MARKED) for column in table.columns]
        lines += [
            f"## {escaped(table.title_with_unit)}",
            "",
            _row(headings),
            f"|{'|'.join(alignments)}|",
        ]
        lines += [_row(row) for row in zip(*cells, strict=True)]
        lines.append("")
        if table.note:
            lines += [escaped(table.note), ""]
    return "\n".join(lines)


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def escaped(text: str) -> str:
    return _OUTER_UNDERSCORE.sub(r"\\_", text.translate(_ESCAPES))

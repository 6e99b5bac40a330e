"""Tables as LaTeX.

A long table becomes several floats, since `longtable` fails in two-column papers.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from runner.model.errors import brief
from runner.model.figure.values import COLUMN, DOUBLE
from runner.report.tables.table import Column, Table

_ESCAPES = {letter: "\\" + letter for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "µ": r"$\mu$",
    "×": r"$\times$",
    "†": r"$^\dagger$",
    "·": r"$\cdot$",
    "→": r"$\rightarrow$",
    "↔": r"$\leftrightarrow$",
}
# pdfLaTeX's default encoding has ASCII, a few more characters, and letters with these accents.
_KNOWN = re.compile(r"[ -~ßæÆøØłŁ–—…]|[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
_MARKED = {"best": r"\textbf{{{}}}", "tie": r"\textit{{{}}}"}
_ROWS = 40  # lines of one float, which leave room for a caption on any page
_FLOATS = 12  # LaTeX holds back no more than 18 floats in old releases
_COLUMN = 25.0  # ems of \footnotesize in a column of 3.2 inches, up to an 11 pt document
_WIDEST_COLUMN = 3.6  # inches
_GAP, _WIDEST_GAP = 0.8, 1.6  # ems between columns
_PAGE = 47.0  # ems of 10 pt type in a line of 6.5 inches
_PLAIN_GAP = 1.2  # ems between columns, by LaTeX's default
_BOLD = 1.15  # bold type is this many times as wide
_WIDTHS = {  # in ems of Computer Modern, at most
    "[.,il]": 0.28,
    "[ fj-]": 0.34,
    "[()rst]": 0.4,
    "[0-9/acegoz–]": 0.5,
    "[bdhknpquvxy]": 0.56,
    "[A-LN-VX-Z_=wµ]": 0.79,
}
_HEADING = 10  # characters in a line of a heading
_LONG_HEADING = 24  # the same, where there is room
_LONGEST_WORD = 16  # characters; a longer word of a heading is cut


def plain(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """Return the tables as `tabular`s that need no package. The notes become comments."""
    floats = []
    for table in tables:
        title = _escaped(brief(table.title, 300))
        for number, tabular in enumerate(_plain_tabulars(table)):
            caption = f"{title} (continued)" if number > 0 else title
            floats.append([rf"\caption{{{caption}}}", *tabular])
    return _document([_escaped(brief(note, 1000)) for note in notes], floats)


def _plain_tabulars(table: Table) -> Iterator[list[str]]:
    """The columns that do not fit a page follow in a further `tabular`, with the rows' names."""
    widths = [
        _PLAIN_GAP + max(map(_text_width, {column.heading, *column.cells}))
        for column in table.columns
    ]
    named = table.naming_columns
    room = max(_PAGE - sum(widths[:named]), _PAGE / 3)  # very long names overflow in any case
    sets: list[list[Column]] = [[]]
    used = 0.0
    for column, width in zip(table.columns[named:], widths[named:], strict=True):
        if sets[-1] and used + width > room:
            sets.append([])
            used = 0
        sets[-1].append(column)
        used += width
    for others in sets:
        columns = [*table.columns[:named], *others]
        head = _row([_escaped(column.heading) for column in columns])
        rows = _rows(columns)
        for start in range(0, len(rows), _ROWS):
            body = [r"\hline", head, r"\hline", *rows[start : start + _ROWS], r"\hline"]
            yield _tabular(_layout(columns), body)


class _Fit(NamedTuple):
    """How a table fits a width."""

    sets: list[list[Column]]  # each is a `tabular`, and starts with the columns that name the rows
    heading_length: int  # characters in a line of a heading
    spans_columns: bool  # whether it takes both columns of the paper
    room: float  # in ems

    @property
    def gap(self) -> float:
        """The ems between columns. A table that has room to spare spreads a little."""
        spare = min(
            (self.room - _width(columns, self.heading_length)) / len(columns)
            for columns in self.sets
        )
        return min(_GAP + max(spare, 0), _WIDEST_GAP)


def booktabs(table: Table, label: str) -> str:
    """Return the table for one column of a paper, or for both.

    The columns that do not fit go into a further `tabular` below, which repeats the rows' names.
    """
    fit = _fitted(table, table.width or COLUMN)
    if table.width is None and len(fit.sets) > 1:
        fit = _fitted(table, DOUBLE)
    floats: list[list[str]] = []
    lines_left = 0  # in the last float
    for tabular, height in _tabulars(fit):
        if height > lines_left:
            floats.append(_start_of_float(table, label, len(floats) + 1, fit.gap))
            lines_left = _ROWS
        else:
            floats[-1].append(r"\par\medskip")
        floats[-1] += tabular
        lines_left -= height
    environment = "table*" if fit.spans_columns else "table"
    return _document([r"Needs \usepackage{booktabs}."], floats, environment)


def _start_of_float(table: Table, label: str, number: int, gap: float) -> list[str]:
    if number == 1:
        caption = ". ".join(map(_breakable, filter(None, [table.title, table.note])))
    else:
        caption = f"{_breakable(table.title)} (continued)."
        label = f"{label}-{number}"
    return [
        rf"\caption{{{caption}}}",
        rf"\label{{tab:{label}}}",
        r"\smallskip",
        r"\footnotesize",
        rf"\setlength{{\tabcolsep}}{{{gap / 2:.2f}em}}",
    ]


def _tabulars(fit: _Fit) -> Iterator[tuple[list[str], int]]:
    """Yield each `tabular` of a booktabs table, with its height in lines."""
    for columns in fit.sets:
        headings = [_heading_lines(column, fit.heading_length) for column in columns]
        head = [*_spanning_headings(columns), _row(list(map(_stacked, headings, _layout(columns))))]
        head_height = max(map(len, headings)) + 3  # with the rules and the spanning headings
        rows = _in_blocks(_rows(columns), columns)
        most_rows = max(_ROWS - head_height, 10)
        for start in range(0, len(rows), most_rows):
            shown = rows[start : start + most_rows]
            body = [r"\toprule", *head, r"\midrule", *shown, r"\bottomrule"]
            yield _tabular(f"@{{}}{_layout(columns)}@{{}}", body), head_height + len(shown)


def _in_blocks(rows: list[str], columns: Sequence[Column]) -> list[str]:
    """Where two columns name the rows, leave a little space as the first one changes."""
    if sum(column.names_the_row for column in columns) < 2:
        return rows
    names = columns[0].cells
    return [
        rf"\addlinespace {row}" if number and names[number] != names[number - 1] else row
        for number, row in enumerate(rows)
    ]


def _spans(columns: Sequence[Column]) -> list[list[Column]]:
    return [list(span) for _, span in groupby(columns, key=lambda column: column.over)]


def _spanning_headings(columns: Sequence[Column]) -> list[str]:
    """Return a row that says a measure and its unit once for all its columns, and its rules."""
    cells, rules = [], []
    last = 0
    for span in _spans(columns):
        first, last = last + 1, last + len(span)
        if not span[0].over:
            cells += [""] * len(span)
            continue
        at_the_edge = last == len(columns)
        alignment, trim = ("c@{}", "l") if at_the_edge else ("c", "lr")
        cells.append(rf"\multicolumn{{{len(span)}}}{{{alignment}}}{{{_escaped(span[0].over)}}}")
        rules.append(rf"\cmidrule({trim}){{{first}-{last}}}")
    return [_row(cells), "".join(rules)] if rules else []


def _fitted(table: Table, inches: float) -> _Fit:
    """Wrap the headings if they need it. Then split the columns into as few sets as will fit."""
    room = _COLUMN * inches / COLUMN
    spans_columns = inches > _WIDEST_COLUMN
    if _width(table.columns, _LONG_HEADING) <= room:
        return _Fit([table.columns], _LONG_HEADING, spans_columns, room)
    naming, rest = table.columns[: table.naming_columns], table.columns[table.naming_columns :]
    sets = [table.columns]
    for set_count in range(1, len(rest) + 1):
        per_set = math.ceil(len(rest) / set_count)
        sets = [[*naming, *rest[at : at + per_set]] for at in range(0, len(rest), per_set)]
        if all(_width(columns, _HEADING) <= room for columns in sets):
            break
    return _Fit(sets, _HEADING, spans_columns, room)


def _width(columns: Sequence[Column], heading_length: int) -> float:
    """Return an upper bound on the width of a `tabular`, in ems."""
    total = -_GAP
    for span in _spans(columns):
        together = sum(_GAP + _column_width(column, heading_length) for column in span)
        total += max(together, _GAP + _text_width(span[0].over))
    return total


def _column_width(column: Column, heading_length: int) -> float:
    widths = [_text_width(line) for line in _heading_lines(column, heading_length)]
    for row, cell in enumerate(column.cells):
        weight = _BOLD if row in column.marks else 1
        widths.append(weight * _text_width(cell))
    return max(widths)


def _text_width(text: str) -> float:
    return sum(map(_letter_width, text))


@cache
def _letter_width(letter: str) -> float:
    for letters, width in _WIDTHS.items():
        if re.fullmatch(letters, letter):
            return width
    is_written_as_code_point = "U+" in _escaped_letter(letter)
    return 5.0 if is_written_as_code_point else 1.03


def _heading_lines(column: Column, length: int) -> list[str]:
    """Wrap a heading after spaces, underscores and equals signs."""
    heading = column.under or column.heading
    lines = [""]
    for word in re.findall(rf"[^ _=]{{0,{_LONGEST_WORD}}}[ _=]?", heading):
        if lines[-1] and len(lines[-1] + word.strip()) > length:
            lines.append("")
        lines[-1] += word
    return [line.strip() for line in lines if line.strip()]


def _stacked(lines: Sequence[str], alignment: str) -> str:
    """Return one cell that holds the lines one above the other."""
    text = r"\\".join(map(_escaped, lines))
    if len(lines) <= 1:
        return text
    return rf"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{text}\end{{tabular}}"


def _rows(columns: Sequence[Column]) -> list[str]:
    cells = [column.written(_escaped, _MARKED) for column in columns]
    return [_row(row) for row in zip(*cells, strict=True)]


def _layout(columns: Sequence[Column]) -> str:
    """Return a layout such as `lrr`: text is aligned left, and numbers right."""
    return "".join("l" if column.values is None else "r" for column in columns)


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _tabular(layout: str, body: list[str]) -> list[str]:
    return [rf"\begin{{tabular}}{{{layout}}}", *body, r"\end{tabular}"]


def _document(comments: Sequence[str], floats: Sequence[list[str]], kind: str = "table") -> str:
    lines = [f"% {comment}" for comment in comments]
    for number, body in enumerate(floats):
        if number > 0 and number % _FLOATS == 0:
            lines.append(r"\clearpage")
        lines += [rf"\begin{{{kind}}}", r"\centering", *body, rf"\end{{{kind}}}", ""]
    return "\n".join(lines)


def _breakable(text: str) -> str:
    """Escape the text, and let a line end after every 20 characters of a long word.

    A list of settings, for example, may be one word that is wider than a paper's column.
    """
    pieces = []
    for number, piece in enumerate(re.split(r"(\S{20})(?=\S)", text)):
        pieces.append(_escaped(piece))
        if number % 2 == 1:  # `re.split` puts the matches at the odd places
            pieces.append(r"\hspace{0pt}")
    return "".join(pieces)


def _escaped(text: str) -> str:
    escaped = "".join(map(_escaped_letter, text))
    return re.sub("-(?=-)", "-{}", escaped)  # LaTeX would join two hyphens into a dash


def _escaped_letter(letter: str) -> str:
    """Return the letter as any LaTeX can set it.

    XeLaTeX and LuaLaTeX take any letter. pdfLaTeX would stop at one that it does not know, so it
    gets the code point instead.
    """
    if letter in _ESCAPES or _KNOWN.fullmatch(unicodedata.normalize("NFD", letter)):
        return _ESCAPES.get(letter, letter)
    return rf"\ifdefined\Umathcode {letter}\else(U+{ord(letter):04X})\fi{{}}"

"""Tables as LaTeX.

A long table becomes several floats, since `longtable` fails in two-column papers.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

from runner.model.errors import brief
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
_GAP = 0.8  # ems between columns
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
_LONGEST_WORD = 16  # characters; a longer word of a heading is cut


def plain(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """Return the tables as `tabular`s that need no package. The notes become comments."""
    floats = []
    for table in tables:
        head = _row([_escaped(column.heading) for column in table.columns])
        rows = _rows(table.columns)
        for start in range(0, len(rows), _ROWS):
            caption = _escaped(brief(table.title, 300))
            if start > 0:
                caption += " (continued)"
            body = [r"\hline", head, r"\hline", *rows[start : start + _ROWS], r"\hline"]
            floats.append([rf"\caption{{{caption}}}", *_tabular(_layout(table.columns), body)])
    return _document([_escaped(brief(note, 1000)) for note in notes], floats)


def booktabs(table: Table, label: str) -> str:
    """Return the table for one column of a paper.

    The columns that do not fit go into a further `tabular` below, which repeats the first column.
    """
    floats: list[list[str]] = []
    lines_left = 0  # in the last float
    for tabular, height in _tabulars(table):
        if height > lines_left:
            floats.append(_start_of_float(table, label, number=len(floats) + 1))
            lines_left = _ROWS
        else:
            floats[-1].append(r"\par\medskip")
        floats[-1] += tabular
        lines_left -= height
    return _document([r"Needs \usepackage{booktabs}."], floats)


def _start_of_float(table: Table, label: str, number: int) -> list[str]:
    if number == 1:
        caption = f"{_breakable(table.title)}. {_breakable(table.note)}"
    else:
        caption = f"{_breakable(table.title)} (continued)."
        label = f"{label}-{number}"
    return [
        rf"\caption{{{caption}}}",
        rf"\label{{tab:{label}}}",
        r"\smallskip",
        r"\footnotesize",
        rf"\setlength{{\tabcolsep}}{{{_GAP / 2:g}em}}",
    ]


def _tabulars(table: Table) -> Iterator[tuple[list[str], int]]:
    """Yield each `tabular` of a booktabs table, with its height in lines."""
    for columns in _sets_of_columns(table.columns):
        headings = [_heading_lines(column.heading) for column in columns]
        first, *others = headings
        head = _row([_stacked(first, "l"), *(_stacked(lines, "r") for lines in others)])
        head_height = max(map(len, headings)) + 2  # with the rules
        rows = _rows(columns)
        most_rows = max(_ROWS - head_height, 10)
        for start in range(0, len(rows), most_rows):
            shown = rows[start : start + most_rows]
            body = [r"\toprule", head, r"\midrule", *shown, r"\bottomrule"]
            yield _tabular(f"@{{}}{_layout(columns)}@{{}}", body), head_height + len(shown)


def _sets_of_columns(columns: Sequence[Column]) -> list[list[Column]]:
    """Split the columns into as few sets of about equal size as fit a paper's column.

    Each set starts with the table's first column.
    """
    first, *rest = columns
    first_width = _width(first)
    widths = [_GAP + _width(column) for column in rest]
    for set_count in range(1, len(rest) + 1):
        per_set = math.ceil(len(rest) / set_count)
        sets = [slice(start, start + per_set) for start in range(0, len(rest), per_set)]
        if all(first_width + sum(widths[chosen]) <= _COLUMN for chosen in sets):
            break
    return [[first, *rest[chosen]] for chosen in sets]


def _width(column: Column) -> float:
    """Return an upper bound on the column's width, in ems."""
    widths = [_text_width(line) for line in _heading_lines(column.heading)]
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


def _heading_lines(heading: str) -> list[str]:
    """Wrap a heading after spaces, underscores and equals signs. A unit in () starts a line."""
    lines = [""]
    for word in re.findall(rf"[^ _=]{{0,{_LONGEST_WORD}}}[ _=]?", heading):
        if lines[-1] and (len(lines[-1] + word.strip()) > _HEADING or word.startswith("(")):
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


def _document(comments: Sequence[str], floats: Sequence[list[str]]) -> str:
    lines = [f"% {comment}" for comment in comments]
    for number, body in enumerate(floats):
        if number > 0 and number % _FLOATS == 0:
            lines.append(r"\clearpage")
        lines += [r"\begin{table}", r"\centering", *body, r"\end{table}", ""]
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

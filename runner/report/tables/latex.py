"""Tables as LaTeX. A long one is several floats, as `longtable` fails in two-column papers."""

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
    "·": r"$\cdot$",
    "→": r"$\rightarrow$",
    "↔": r"$\leftrightarrow$",
}
# What pdfLaTeX sets in its default encoding: letters with these accents, and a few more.
_KNOWN = re.compile(r"[ -~ßæÆøØłŁ–—…]|[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
_MARKED = {"best": r"\textbf{{{}}}", "tie": r"\textit{{{}}}"}
_ROWS = 40  # lines of one float, which leave room for a caption on any page
_FLOATS = 12  # LaTeX holds back no more than 18 floats in old releases
_COLUMN = 25.0  # ems of \footnotesize in a column of 3.2 inches, up to an 11 pt document
_GAP = 0.8  # ems between columns
_BOLD = 1.15  # times as wide
_WIDTHS = {  # in ems of Computer Modern, at most
    "[.,il]": 0.28,
    "[ fj-]": 0.34,
    "[()rst]": 0.4,
    "[0-9/acegoz–]": 0.5,
    "[bdhknpquvxy]": 0.56,
    "[A-LN-VX-Z_=wµ]": 0.79,
}
_HEADING = 10  # characters in a line of a heading


def plain(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """`tabular`s that need no package."""
    floats = []
    for table in tables:
        columns = [column.written(_escaped, _MARKED) for column in table.columns]
        rows = [_row(row) for row in zip(*columns, strict=True)]
        head = _row([_escaped(column.heading) for column in table.columns])
        for start in range(0, len(rows), _ROWS):
            caption = _escaped(brief(table.title, 300)) + " (continued)" * bool(start)
            body = [r"\hline", head, r"\hline", *rows[start : start + _ROWS], r"\hline"]
            floats.append([rf"\caption{{{caption}}}", *_tabular(_layout(table.columns), body)])
    return _document([_escaped(brief(note, 1000)) for note in notes], floats)


def booktabs(table: Table, label: str) -> str:
    """Fits one column of a paper: columns that do not fit go below, beside the first again."""
    floats, room = list[list[str]](), 0
    for block, height in _blocks(table):
        if height > room:
            caption = _breakable(table.title)
            caption += " (continued)." if floats else f". {_breakable(table.note)}"
            name = f"{label}-{len(floats) + 1}" if floats else label
            floats.append([rf"\caption{{{caption}}}", rf"\label{{tab:{name}}}", r"\smallskip"])
            floats[-1] += [r"\footnotesize", rf"\setlength{{\tabcolsep}}{{{_GAP / 2:g}em}}"]
            room = _ROWS
        else:
            floats[-1].append(r"\par\medskip")
        floats[-1] += block
        room -= height
    return _document([r"Needs \usepackage{booktabs}."], floats)


def _blocks(table: Table) -> Iterator[tuple[list[str], int]]:
    """Each `tabular`, and its height in lines."""
    for columns in _side_by_side(table.columns):
        headings = [_heading_lines(column.heading) for column in columns]
        above = max(map(len, headings)) + 2
        head = _row([_stacked(lines, "r" if at else "l") for at, lines in enumerate(headings)])
        cells = [column.written(_escaped, _MARKED) for column in columns]
        rows, step = [_row(row) for row in zip(*cells, strict=True)], max(_ROWS - above, 10)
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            body = [r"\toprule", head, r"\midrule", *some, r"\bottomrule"]
            yield _tabular(f"@{{}}{_layout(columns)}@{{}}", body), above + len(some)


def _side_by_side(columns: Sequence[Column]) -> list[list[Column]]:
    """As few sets of columns as fit, of about equal size. Each starts with the first column."""
    first, *rest = columns
    widths = [_GAP + _width(column) for column in rest]
    for count in range(1, len(rest) + 1):
        step = -(-len(rest) // count)
        starts = range(0, len(rest), step)
        if all(_width(first) + sum(widths[at : at + step]) <= _COLUMN for at in starts):
            break
    return [[first, *rest[at : at + step]] for at in starts]


def _width(column: Column) -> float:
    """In ems, at most."""
    texts = [(line, 1.0) for line in _heading_lines(column.heading)]
    texts += [(cell, _BOLD if row in column.marks else 1) for row, cell in enumerate(column.cells)]
    return max(weight * sum(map(_letter_width, text)) for text, weight in texts)


@cache
def _letter_width(letter: str) -> float:
    known = (width for letters, width in _WIDTHS.items() if re.fullmatch(letters, letter))
    return next(known, 5.0 if "U+" in _letter(letter) else 1.03)


def _heading_lines(heading: str) -> list[str]:
    lines = [""]
    for word in re.findall(rf"[^ _=]{{0,{2 * _HEADING - 4}}}[ _=]?", heading):
        if lines[-1] and (len(lines[-1] + word.strip()) > _HEADING or word.startswith("(")):
            lines.append("")
        lines[-1] += word
    return [line.strip() for line in lines if line.strip()]


def _stacked(lines: Sequence[str], side: str) -> str:
    text = r"\\".join(map(_escaped, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if lines[1:] else text


def _layout(columns: Sequence[Column]) -> str:
    return "".join("l" if column.values is None else "r" for column in columns)


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _tabular(layout: str, body: list[str]) -> list[str]:
    return [rf"\begin{{tabular}}{{{layout}}}", *body, r"\end{tabular}"]


def _document(comments: Sequence[str], floats: Sequence[list[str]]) -> str:
    lines = [f"% {comment}" for comment in comments]
    for number, body in enumerate(floats):
        lines += [r"\clearpage"] if number and number % _FLOATS == 0 else []
        lines += [r"\begin{table}", r"\centering", *body, r"\end{table}", ""]
    return "\n".join(lines)


def _breakable(text: str) -> str:
    """A line may end within a word that is too long for a column, such as a list of settings."""
    pieces = re.split(r"(\S{20})(?=\S)", text)
    return "".join(
        _escaped(piece) + r"\hspace{0pt}" * (number % 2) for number, piece in enumerate(pieces)
    )


def _escaped(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_letter, text)))


def _letter(letter: str) -> str:
    """XeLaTeX and LuaLaTeX take any letter. pdfLaTeX would stop, so it gets the code point."""
    if letter in _ESCAPES or _KNOWN.fullmatch(unicodedata.normalize("NFD", letter)):
        return _ESCAPES.get(letter, letter)
    return rf"\ifdefined\Umathcode {letter}\else(U+{ord(letter):04X})\fi{{}}"

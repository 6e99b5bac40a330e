"""Read back one CSV cell, however a spreadsheet saved it. ValueError says what is wrong."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from runner.model.columns import FORMULA_STARTS

_EMPTY = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-"}
_TRUE = {"true", "1", "yes", "y", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"}
_FALSE = {"false", "0", "no", "n", "falsch", "faux", "falso", "onwaar"}
_SPACES = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'\u2019](?=\d{3})")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}}([{mark}]\d*)?")
    for mark, group in ((".", ","), (",", "."))
}


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The mark that a file's fractions use; None if the file leaves that open."""
    marks = {
        match[1]
        for text in cells
        if (match := re.fullmatch(r"\d+([.,])\d+([eE][-+]?\d+)?", text.strip()))
        and not _EITHER_WAY.fullmatch(text.strip())
    }
    if not marks and delimiter == ",":
        return "."
    return marks.pop() if len(marks) == 1 else None


def reader(kind: type, mark: str | None) -> Callable[[str], Any]:
    if kind is str:
        return _text
    if kind is bool:
        return _boolean
    if kind is float and mark == ".":
        return _usual_fraction
    return lambda text: _number(text, mark, whole=kind is int)


def _usual_fraction(text: str) -> float | None:
    """The fast path, for numbers as busbench wrote them."""
    try:
        if abs(value := float(text)) < 2**63:
            return value
    except ValueError:
        pass
    return _number(text, ".", whole=False)


def _text(text: str) -> str | None:
    text = text.strip()
    return (text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text) or None


def _boolean(text: str) -> bool | None:
    word = text.strip().lower()
    if word in _EMPTY:
        return None
    if word not in _TRUE and word not in _FALSE:
        raise ValueError("is neither TRUE nor FALSE")
    return word in _TRUE


def _number(text: str, mark: str | None, whole: bool) -> float | int | None:
    text = text.strip().removeprefix("'").replace("\u2212", "-")
    if text.lower() in _EMPTY:
        return None
    text = _SPACES.sub("", text)
    if _EITHER_WAY.fullmatch(text):
        if mark is None and not whole:
            raise ValueError(
                "could be a fraction or thousands, and the file does not show which. "
                "Save it with one decimal mark and no thousands separators"
            )
        mark = mark or ("," if "." in text else ".")
        text = text.replace("," if mark == "." else ".", "")
    elif found := next((m for m, form in _GROUPED.items() if form.fullmatch(text)), None):
        text = text.replace("," if found == "." else ".", "")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number") from None
    if not math.isfinite(value) or abs(value) >= 2**63:
        raise ValueError("is out of range")
    if whole and not value.is_integer():
        raise ValueError("is not a whole number")
    return int(value) if whole else value

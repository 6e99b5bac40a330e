"""Read back one CSV cell, however a spreadsheet saved it. ValueError says what is wrong."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from runner.model.columns import FORMULA_STARTS

_EMPTY = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-"}
_TRUE = {"true", "1", "yes", "y", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"}
_FALSE = {"false", "0", "no", "n", "falsch", "faux", "falso", "onwaar"}
_LARGEST = 2**63

_SPACE_BETWEEN_THOUSANDS = re.compile(r"(?<=\d)[ \u00a0\u202f\u2009'\u2019](?=\d{3})")  # 1 024
_FRACTION = re.compile(r"[-+]?(?:\d+[.,]\d+|\d+\.|\.\d+)(?:[eE][-+]?\d+)?")  # 0.5 or 2,5e-05
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1.024 is a fraction or a thousand and 24
_GROUPED = {  # by the thousands separator: 1,048,576.5 and 1.048.576,5
    group: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{2,3}})*[{group}]\d{{3}}([{mark}]\d*)?")
    for group, mark in ((",", "."), (".", ","))
}


class AmbiguousNumber(ValueError):
    """A cell such as 1.024, in a file that does not show which mark is the decimal one."""


def decimal_mark(cells: Iterable[str], default: str | None = None) -> str | None:
    """Return the mark that a file's fractions use, or None if they use both marks.

    `default` is the answer where no cell shows the mark.
    """
    marks = set()
    for text in map(str.strip, cells):
        if text.isdecimal():
            continue
        if _FRACTION.fullmatch(text) and not _AMBIGUOUS.fullmatch(text):
            marks.add("," if "," in text else ".")
    if not marks:
        return default
    return marks.pop() if len(marks) == 1 else None


def reader(kind: type, mark: str | None) -> Callable[[str], Any]:
    """Return the function that reads a cell of this type. An empty cell reads as None."""
    if kind is str:
        return _text
    if kind is bool:
        return _boolean
    if kind is float and mark == ".":
        return _usual_fraction
    return lambda text: _number(text, mark, whole=kind is int)


def is_number(text: str) -> bool:
    """Return whether the cell is a finite number with either decimal mark, however large."""
    try:
        return math.isfinite(float(_in_python_spelling(_trimmed(text), ".", whole=False)))
    except ValueError:
        return False


def _usual_fraction(text: str) -> float | None:
    """Read a number as busbench wrote it, which is fast, before trying other spellings."""
    try:
        if abs(value := float(text)) < _LARGEST:
            return value
    except ValueError:
        pass
    return _number(text, ".", whole=False)


def _text(text: str) -> str | None:
    text = text.strip()
    if text.startswith("'") and text[1:].startswith(FORMULA_STARTS):
        return text[1:]  # the apostrophe only kept spreadsheets from running the text
    return text or None


def _boolean(text: str) -> bool | None:
    word = text.strip().lower()
    if word in _EMPTY:
        return None
    if word not in _TRUE and word not in _FALSE:
        raise ValueError("is neither TRUE nor FALSE")
    return word in _TRUE


def _number(text: str, mark: str | None, whole: bool) -> float | int | None:
    if text.isdecimal() and len(text) < 16:  # the common case needs none of the steps below
        return int(text) if whole else float(text)
    text = _trimmed(text)
    if text.lower() in _EMPTY:
        return None
    text = _in_python_spelling(text, mark, whole)
    try:
        value = float(text)
    except ValueError:
        raise ValueError("is not a number") from None
    if not math.isfinite(value) or abs(value) >= _LARGEST:
        raise ValueError("is out of range")
    if whole and not value.is_integer():
        raise ValueError("is not a whole number")
    return int(value) if whole else value


def _trimmed(text: str) -> str:
    return text.strip().removeprefix("'").replace("\u2212", "-")


def _in_python_spelling(text: str, mark: str | None, whole: bool) -> str:
    """Return the number with a decimal point and without thousands separators."""
    text = _SPACE_BETWEEN_THOUSANDS.sub("", text)
    if _AMBIGUOUS.fullmatch(text):
        if mark is None and not whole:
            raise AmbiguousNumber(
                "could be a fraction or thousands, and the file does not show which. "
                "Save it with one decimal mark and no thousands separators"
            )
        is_fraction = mark is not None and mark in text
        if not is_fraction:
            return text.replace(",", "").replace(".", "")
    else:
        for separator, grouped in _GROUPED.items():
            if grouped.fullmatch(text):
                return text.replace(separator, "").replace(",", ".")
    return text.replace(",", ".")

"""The room that text takes in the current style, in inches."""

import textwrap
from functools import lru_cache

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.textpath import text_to_path

SMALL = 0.9  # of the style's size: for values beside bars and in cells


def font(size: float | str | None = None, weight: str | None = None) -> FontProperties:
    return FontProperties(size=size, weight=weight)


def small() -> FontProperties:
    return font(SMALL * font().get_size_in_points())


def height(face: FontProperties) -> float:
    """Of a line, with its leading."""
    return 1.2 * face.get_size_in_points() / 72


@lru_cache(maxsize=4096)
def width(text: str, face: FontProperties) -> float:
    lines = (text_to_path.get_text_width_height_descent(x, face, False) for x in text.split("\n"))
    return max(float(line[0]) for line in lines) / 72


def lacking(text: str) -> str:
    """The letters that none of the style's fonts has."""
    letters = [letter for letter in dict.fromkeys(text) if letter.isprintable()]
    for family in font().get_family():
        face = get_font(findfont(FontProperties(family=[family])))
        letters = [letter for letter in letters if not face.get_char_index(ord(letter))]
    return "".join(letters)


def wrapped(text: str, inches: float, face: FontProperties) -> str:
    if (whole := width(text, face)) <= inches:
        return text
    letters = int(len(text) * inches / whole)
    while letters > 4 and width(textwrap.fill(text, letters), face) > inches:
        letters = int(0.95 * letters)
    return textwrap.fill(text, max(4, letters), break_on_hyphens=False)


def shortened(text: str, inches: float, face: FontProperties) -> str:
    """Cut in the middle, since names that are alike differ at either end."""
    kept, cut = len(text), text
    while kept > 4 and (now := width(cut, face)) > inches:
        kept = min(kept - 1, int(kept * inches / now))
        cut = text[: kept // 2] + "…" + text[len(text) - kept // 2 :]
    return cut

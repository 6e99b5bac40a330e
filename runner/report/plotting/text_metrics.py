"""The room that text takes in the current style, in inches."""

import textwrap
from functools import lru_cache

from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.textpath import text_to_path

SMALL = 0.9  # of the style's size: for values beside bars and in cells
_FEWEST_LETTERS = 4  # in a line that was wrapped or shortened


def font(size: float | str | None = None, weight: str | None = None) -> FontProperties:
    return FontProperties(size=size, weight=weight)


def small() -> FontProperties:
    return font(SMALL * font().get_size_in_points())


def height(face: FontProperties) -> float:
    """Return the height of a line, with the space between lines."""
    return 1.2 * face.get_size_in_points() / 72


@lru_cache(maxsize=4096)
def width(text: str, face: FontProperties) -> float:
    """Return the width of the text's longest line."""
    points = [
        text_to_path.get_text_width_height_descent(line, face, ismath=False)[0]
        for line in text.split("\n")
    ]
    return float(max(points)) / 72


def missing_letters(text: str) -> str:
    """Return the letters that none of the style's fonts has."""
    letters = [letter for letter in dict.fromkeys(text) if letter.isprintable()]
    for family in font().get_family():
        face = get_font(findfont(FontProperties(family=[family])))
        letters = [letter for letter in letters if not face.get_char_index(ord(letter))]
    return "".join(letters)


def wrapped(text: str, inches: float, face: FontProperties) -> str:
    """Return the text with line breaks that make it fit."""
    unwrapped_width = width(text, face)
    if unwrapped_width <= inches:
        return text
    per_line = int(len(text) * inches / unwrapped_width)
    while per_line > _FEWEST_LETTERS and width(textwrap.fill(text, per_line), face) > inches:
        per_line = int(0.95 * per_line)
    return textwrap.fill(text, max(_FEWEST_LETTERS, per_line), break_on_hyphens=False)


def shortened(text: str, inches: float, face: FontProperties) -> str:
    """Return the text cut to fit. The middle goes, since similar names differ at either end."""
    short = text
    kept = len(text)
    while kept > _FEWEST_LETTERS and (short_width := width(short, face)) > inches:
        kept = min(kept - 1, int(kept * inches / short_width))
        short = text[: kept // 2] + "…" + text[len(text) - kept // 2 :]
    return short

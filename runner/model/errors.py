"""The expected kinds of failure, and the spelling help that goes with them."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from runner.model import secrets


class UsageError(Exception):
    """Bad input. The message names the cause; the command line exits with 2."""


class Unsupported(Exception):
    """A point that cannot run here. The message becomes the row's reason."""


class InputWarning(UserWarning):
    """Part of an input was left out; the rest is used."""


def brief(value: object, limit: int = 80) -> str:
    """One printable line of at most `limit` characters, for quoting input in a message."""
    text = " ".join(secrets.masked(str(value)[: 4 * limit]).split())
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def hint(word: str, options: Iterable[str]) -> str:
    """The nearest valid spelling of `word`, and the options where they are few."""
    known = list(options)
    near = get_close_matches(word[:100].lower(), known, n=1, cutoff=0.6)
    parts = [f"Did you mean {near[0]}?"] if near else []
    if not near or len(known) <= 8:
        parts.append(f"Choose from: {', '.join(known)}.")
    return " ".join(parts)


def choose(
    what: str, word: object, options: Iterable[str], aliases: Mapping[str, str] | None = None
) -> str:
    """The option that `word` names, whatever its case, hyphens and underscores."""
    known = list(options)
    for spelling, option in [*((option, option) for option in known), *(aliases or {}).items()]:
        if _bare(spelling) == _bare(str(word)):
            return option
    raise UsageError(f"unknown {what} '{brief(word)}'. {hint(str(word), known)}")


def _bare(word: str) -> str:
    return word.strip().lower().replace("-", "").replace("_", "")

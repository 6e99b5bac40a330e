"""Read one value of a topology's description, and refuse a wrong one with its place."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

from runner.model import limits
from runner.model.errors import UsageError, brief, hint

# Names the place of a value, given the keys and indices that lead to it.
Place = Callable[..., str]

_IN_BITS = re.compile(r"(?i)bps|bit")  # in a key that was meant as a rate


def below(place: Place, *path: str | int) -> Place:
    return lambda *rest: place(*path, *rest)


def refuse(where: str, problem: str) -> NoReturn:
    raise UsageError(f"{where}: {problem}") from None


def refuse_unknown_keys(content: Mapping[str, Any], known: Iterable[str], place: Place) -> None:
    for key in content:
        if _is_number(key):
            refuse(place(key), f"{key} stands alone. A decimal is written with a point, as 12.5")
        if key in known:
            continue
        advice = hint(str(key), known)
        if str(key).partition(":")[0] in known:
            advice = "Put a space after the colon."
        elif _IN_BITS.search(str(key)):
            advice += " A rate is in gigabytes a second, so 100 Gb/s is 12.5."
        refuse(place(key), f"unknown key '{brief(key)}'. {advice}")


def refuse_too_many(count: int, limit: int, what: str, place: Place) -> None:
    if count > limit:
        refuse(place("links"), f"{count:,} {what} are more than the limit of {limit:,}")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_whole(value: Any) -> bool:
    return _is_number(value) and value % 1 == 0


def count_of_gpus(value: Any, place: Place) -> int:
    if not is_whole(value):
        refuse(place("gpus"), f"gpus is {shown(value)}. Write a whole number, without quotes")
    if not 2 <= value <= limits.TOPOLOGY_GPUS:
        refuse(
            place("gpus"), f"a topology has 2 to {limits.TOPOLOGY_GPUS} GPUs, not {brief(value)}"
        )
    return int(value)


def setting(key: str, value: Any, place: Place) -> float:
    """Return a rate, a latency or a count. The end of the key's name tells which it is."""
    if key.endswith("gb_s"):
        (low, high), unit = limits.LINK_GB_S, "GB/s"
    elif key.endswith("latency_us"):
        (low, high), unit = limits.LINK_LATENCY_US, "microseconds"
    elif is_whole(value) and 1 <= value <= limits.TOPOLOGY_GPUS:
        return int(value)
    else:
        refuse(place(key), f"{key} is a count from 1 to {limits.TOPOLOGY_GPUS}, not {shown(value)}")
    if not _is_number(value):
        refuse(
            place(key),
            f"{key} is {shown(value)}. Write a plain number of {unit}, such as 12.5, "
            "without quotes or a unit",
        )
    if not low <= value <= high:
        refuse(place(key), f"{key} is {brief(value)}, and must be from {low:g} to {high:g} {unit}")
    return abs(float(value))  # -0.0 would give another digest


def shown(value: object) -> str:
    if value is None:
        return "empty"
    return f"'{brief(value)}'" if isinstance(value, str) else brief(value)

"""How many ranks one element of the test data can vouch for. The planner uses this without torch.

At each element some ranks are *witnesses*: they hold values that differ from every other rank's,
and that the result cannot lose, double or swap without changing. Ranks take turns at this.
"""

import math

from runner.model.dtypes import FLOAT8

# Whole numbers up to these are exact. uint8 stops at 254, since 255 is the poison.
_EXACT = {"bfloat16": 256, "float16": 2048, "int8": 127, "uint8": 254}
_EXACT |= {"float8_e4m3": 16, "float8_e5m2": 8}
# With more ranks, a mean overflows a byte on the way, or 1 / ranks is no normal float8.
_MOST_IN_A_MEAN = {"int8": 31, "uint8": 63, "float8_e4m3": 64}
_EPSILON = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 2**-23, "float64": 2**-52}
_LARGEST = 30_000  # the patterns are kept as int16


def largest_value(dtype: str) -> int:
    return _EXACT.get(dtype, _LARGEST)


def why_unchecked(ranks: int, dtype: str, reduce_op: str | None) -> str | None:
    if reduce_op == "avg" and ranks > (most := _MOST_IN_A_MEAN.get(dtype, ranks)):
        return f"{dtype} is too narrow to check a mean of more than {most} ranks; use reduce_op=sum"
    return None


def witnesses(ranks: int, dtype: str, reduce_op: str) -> int:
    """Return how many ranks are witnesses at one element."""
    if reduce_op in ("min", "max") or (dtype in FLOAT8 and reduce_op != "sum"):
        return 1
    if reduce_op == "prod":  # 3 * 5 * 7 is exact in every other dtype
        return min(ranks, 3)
    for count in range(ranks, 0, -1):
        if band(count, ranks, dtype, reduce_op) >= 2:
            return count
    return 1


def band(count: int, ranks: int, dtype: str, reduce_op: str) -> int:
    """Return how many values each of `count` witnesses of a sum can choose from.

    Witness j draws from (j * band, (j + 1) * band], so that no two are equal.

    The total, with its largest term doubled, must stay exact. In a floating-point mean a change
    of 1 must also stand out from the rounding of the result and the tolerance together.
    """
    total = _EXACT.get(dtype, 1 << 24)
    if reduce_op == "avg" and (rounding := _rounding(count, dtype)):
        total = min(total, int(0.5 / rounding))
    elif reduce_op == "avg":  # integers are scaled up by the rank count
        total = total // ranks if dtype in _EXACT else 1 << 18
    return min(2 * total // (count * (count + 3)), _LARGEST // count)


def tolerance(ranks: int, dtype: str, reduce_op: str | None) -> float:
    """Return the relative error that a correct result may have.

    Only a floating-point mean is inexact. In float8 it is exact too, as its data are powers of two.
    """
    if reduce_op != "avg":
        return 0.0
    return _rounding(witnesses(ranks, dtype, "avg"), dtype)


def _rounding(count: int, dtype: str) -> float:
    """Return the relative error of `count` terms that are scaled and then added, as NCCL does."""
    return _EPSILON.get(dtype, 0) * (count + 3) / 2


def elements_needed(ranks: int, dtype: str, reduce_op: str | None) -> int:
    """Return a length that is enough to expose any lost, doubled or replaced rank."""
    if reduce_op is None:
        return 1 if ranks <= largest_value("uint8" if dtype in FLOAT8 else dtype) else 2
    return math.ceil(ranks / witnesses(ranks, dtype, reduce_op))

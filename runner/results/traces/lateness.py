"""Find the rank that a group keeps waiting for.

All ranks leave these collectives together, so the one that spent the least time in a call came
last. That needs no common clock.
"""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

SYNCHRONIZING = "all_reduce all_gather reduce_scatter all_to_all all_to_all_v barrier".split()  # noqa: SIM905
Seconds = npt.NDArray[np.float64]  # by rank, and then by call

_MOST = 0.9  # of the calls with the longest waits
_NOTICEABLE = 0.1  # of the time in the collectives
_BY_CHANCE = 0.01


def late_member(parts: Sequence[Seconds]) -> int | None:
    """The place of the rank that comes last where it matters, more often than chance would have.

    One long wait, such as a job's first call has, names nobody.
    """
    from scipy.special import bdtrc

    seconds = np.hstack(parts)
    size, typical = len(seconds), np.median(np.sort(seconds, axis=0)[1:], axis=0)
    waits = typical - seconds.min(axis=0)
    if waits.sum() <= _NOTICEABLE * typical.sum():
        return None
    longest_first = np.argsort(-waits)
    lasts = seconds.argmin(axis=0)[longest_first]
    member = int(np.bincount(lasts, waits[longest_first]).argmax())
    # For the longest wait, the longest two, and so on: short ones are mostly noise.
    counts, hits = np.arange(len(lasts)) + 1, np.cumsum(lasts == member)
    enough = np.cumsum(waits[longest_first]) >= waits.sum() / 2
    unlikely = size * bdtrc(hits - 1, counts, 1 / size) < _BY_CHANCE
    return member if (enough & unlikely & (hits >= _MOST * counts)).any() else None


def wait_for(member: int, seconds: Seconds) -> float:
    """The other ranks' mean wait for it in a call."""
    others = np.median(np.delete(seconds, member, axis=0), axis=0)
    return float(np.maximum(others - seconds[member], 0).mean())

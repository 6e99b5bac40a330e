"""Follow a chain through memory, so that each load waits for the one before."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["loads", "core"])
def follow(chain, end, loads, core):
    """Make `loads` loads along `chain`, and leave the last index in `end`.

    Launch a program for each core. Only the program with the number `core` does any work.

    The chain holds indices and not addresses. Triton first clears the register of a load's result,
    and would take the address's own register for that result.
    """
    if tl.program_id(0) == core:
        at = tl.zeros((), tl.int64)
        for _ in range(loads):
            at = tl.load(chain + at)
        tl.store(end, at)

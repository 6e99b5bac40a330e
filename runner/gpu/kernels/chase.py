"""Follow a chain through memory, so that each load waits for the one before."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["loads", "core"])
def follow(chain, end, loads, core):
    """Launch a program for each core. Only `core`'s works, and it leaves its last index in `end`.

    The chain holds indices and not addresses: Triton clears a load's result first, and would
    take the address's own register for it.
    """
    if tl.program_id(0) == core:
        at = tl.zeros((), tl.int64)
        for _ in range(loads):
            at = tl.load(chain + at)
        tl.store(end, at)

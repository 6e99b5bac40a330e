"""Follow a chain of pointers, so that each load waits for the one before."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["head", "loads", "core"])
def follow(end, head: tl.int64, loads, core):
    """Launch a program for each core. Only `core`'s works, and it leaves its last pointer."""
    if tl.program_id(0) == core:
        address = head
        for _ in range(loads):
            address = tl.load(address.to(tl.pointer_type(tl.int64)))
        tl.store(end, address)

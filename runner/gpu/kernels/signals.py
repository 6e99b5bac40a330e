"""Flags between GPUs, inside a kernel. A flag is an int64 that only grows, in its reader's memory.

Flags are written with plain stores, since PCIe has no remote atomics. With `PTX` the fences are
NVIDIA's instructions. Without it, both fences and polls are atomics on the GPU's own memory. A
poll cannot be a volatile load there: for AMD's GPUs, Triton before 3.9 moves it out of its loop.
"""

import torch
import triton
import triton.language as tl

from runner.gpu import runtime

POLLS_PER_SECOND = 4_000_000  # a poll takes a trip to L2, 250 ns at the least


def has_ptx(device: torch.device) -> bool:
    return device.type == "cuda" and not torch.version.hip


def starts_early(device: torch.device) -> bool:
    """Whether a kernel in a graph can start before the one in front of it has ended.

    CUDA calls that a programmatic dependent launch. It needs Hopper and a driver for CUDA 12.3.
    """
    if not has_ptx(device):
        return False
    return torch.cuda.get_device_capability(device) >= (9, 0) and runtime.driver_version() >= 12030


def raise_if_abandoned(marks: torch.Tensor) -> None:
    """Raise if a kernel has set any of `marks`, which it does when a wait runs out of patience."""
    if marks.any():
        raise TimeoutError("a GPU gave up waiting for another rank")


@triton.jit
def poll(words, PTX: tl.constexpr):
    """Load from this GPU's own memory what a peer may be writing. It orders nothing."""
    if PTX:
        return tl.load(words, volatile=True)
    else:
        return tl.atomic_add(words, 0, sem="relaxed", scope="sys")


@triton.jit
def poll_some(words, mask, other, PTX: tl.constexpr):
    """Poll the words where `mask` is set, and return `other` for the rest."""
    if PTX:
        return tl.load(words, mask, other, volatile=True)
    else:
        return tl.where(mask, tl.atomic_add(words, 0, mask, sem="relaxed", scope="sys"), other)


@triton.jit
def post(words, values, mask):
    """Store past the caches, to where a peer polls. It orders nothing."""
    tl.store(words, values, mask, cache_modifier=".wt")


@triton.jit
def _acquire(flags, PTX: tl.constexpr):
    if PTX:
        return tl.inline_asm_elementwise(
            "ld.acquire.sys.global.s64 $0, [$1];", "=l,l", [flags], tl.int64, False, 1
        )
    else:
        return tl.atomic_add(flags, 0, sem="acquire", scope="sys")


@triton.jit
def nanoseconds():
    return tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", [], tl.int64, False, 1)


@triton.jit
def after_a_poll(patience, FATAL: tl.constexpr):
    """Return the patience that is left, which is a number of polls.

    With `FATAL` it is a time on the GPU's clock, at which an assertion fails. No later kernel of
    the process runs then, so none can use what this one has left unfinished.
    """
    if FATAL:
        thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r", [], tl.int32, False, 1)
        tl.device_assert(
            (nanoseconds() < patience) | (thread != 0),  # each failing thread prints a line
            "busbench: another rank did not join this collective within the group's timeout",
        )
        return patience
    else:
        return patience - 1


@triton.jit
def wait(flags, wanted, patience, PTX: tl.constexpr, FATAL: tl.constexpr):
    """Wait until each flag reaches its value in `wanted`.

    The program then sees what the peers wrote before they signalled. Return `patience`, or 0 if
    that many polls were not enough.
    """
    left = patience
    while (tl.max((_acquire(flags, PTX) < wanted).to(tl.int32)) > 0) & (left > 0):
        left = after_a_poll(left, FATAL)
    tl.debug_barrier()
    return tl.where(left > 0, patience, 0)


@triton.jit
def signal(flags, values, own, PTX: tl.constexpr):
    """Raise each flag to its value, after all the program's accesses. A value of 0 is skipped.

    `own` is the address of any word that belongs to the program.
    """
    tl.debug_barrier()
    if PTX:  # Triton repeats a short vector in every warp, and one fence is enough
        tl.inline_asm_elementwise(
            "{ .reg .pred p; .reg .u32 t; mov.u32 t, %tid.x; setp.lt.u32 p, t, $3;"
            " @p st.release.sys.global.s64 [$1], $2; mov.u32 $0, 0; }",
            "=r,l,l,r",
            [flags, values, tl.where(values != 0, flags.numel, 0)],
            tl.int32,
            False,
            1,
        )
    else:
        tl.atomic_add(own, 0, sem="acq_rel", scope="sys")
        tl.debug_barrier()
        post(flags, values, values != 0)


@triton.jit
def await_earlier_kernel():
    """Wait until the kernel in front of this one in the stream has ended, and its writes show."""
    tl.inline_asm_elementwise("griddepcontrol.wait; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1)


@triton.jit
def invite_next_kernel():
    """Let the next kernel in the stream start, if it was launched to start early."""
    tl.inline_asm_elementwise(
        "griddepcontrol.launch_dependents; mov.u32 $0, 0;", "=r", [], tl.int32, False, 1
    )

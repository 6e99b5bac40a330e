"""A copy by the tensor memory accelerator (TMA), which NVIDIA's GPUs have from Hopper on.

The accelerator moves bytes between global and shared memory. Each busy thread has a slot of shared
memory, and takes one piece after another through it. Triton offers the accelerator only for tiles
of a tensor, so the instructions for plain bytes are written in PTX. The kernel is in Gluon, which
is the part of Triton that can reserve shared memory.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

_ALIGNMENT = 16
_MOST_SLOTS = 128  # their barriers fill the first KiB of shared memory


class _Shape(NamedTuple):
    kib: int  # of all slots together
    most_slot_bytes: int
    warps: int


# With 2 KiB more, this fits the 99 KiB that the smaller Blackwells give a program.
_FOR_FEW_PROGRAMS = _Shape(kib=96, most_slot_bytes=4096, warps=32)
# Within a GPU, the smallest programs measured fastest.
_FOR_MANY_PROGRAMS = _Shape(kib=2, most_slot_bytes=2048, warps=1)

# The operands are: an unused result, the source, the destination, the bytes (0 for an idle thread),
# the slot's number, a slot's bytes, and how many pieces the slot has carried before.
_THROUGH_A_SLOT = gl.constexpr("""{
.reg .pred idle, first, arrived;
.reg .b32 slot, barrier, phase;
mov.u32 $0, 0;
setp.le.s32 idle, $3, 0;
@idle bra DONE;
mov.u32 barrier, global_smem;
add.u32 slot, barrier, 1024;
mad.lo.u32 slot, $4, $5, slot;
mad.lo.u32 barrier, $4, 8, barrier;
setp.eq.u32 first, $6, 0;
@first mbarrier.init.shared::cta.b64 [barrier], 1;
@first fence.proxy.async.shared::cta;
mbarrier.arrive.expect_tx.shared::cta.b64 _, [barrier], $3;
cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [slot], [$1], $3, [barrier];
and.b32 phase, $6, 1;
WAIT:
mbarrier.try_wait.parity.shared::cta.b64 arrived, [barrier], phase;
@!arrived bra WAIT;
cp.async.bulk.global.shared::cta.bulk_group [$2], [slot], $3;
cp.async.bulk.commit_group;
cp.async.bulk.wait_group.read 0;
DONE:
}""")
_AWAIT_THE_STORES = gl.constexpr("cp.async.bulk.wait_group 0; mov.u32 $0, 0;")


@gluon.jit(do_not_specialize=["pieces", "pieces_a_block", "block_bytes", "slots", "slot_bytes"])
def _bulk(
    source,
    destination,
    reads,
    writes,
    pieces,
    pieces_a_block,
    block_bytes,
    slots,
    slot_bytes,
    KIB: gl.constexpr,
    WARPS: gl.constexpr,
):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [WARPS], [0])
    # Triton calls this memory `global_smem`, and declares it only if the kernel itself touches it.
    # So the kernel writes to a spare KiB behind the barriers and the slots.
    unswizzled: gl.constexpr = gl.SwizzledSharedLayout(1, 1, 1, [0])
    memory = gl.allocate_shared_memory(gl.int8, [KIB + 2, 1024], unswizzled)
    memory.index(KIB + 1).store(gl.zeros([1024], gl.int8, layout))

    thread = gl.arange(0, 32 * WARPS, layout)
    slot = thread % 32 * WARPS + thread // 32  # the threads of a warp would wait for each other
    whole = block_bytes // 16 * 16
    first = gl.program_id(0) * slots
    turn = 0
    while first < pieces:
        piece = first + slot
        busy = (slot < slots) & (piece < pieces)
        at = (piece % pieces_a_block).to(gl.int64) * slot_bytes
        read = source + gl.load(reads + piece // pieces_a_block, busy) * block_bytes + at
        write = destination + gl.load(writes + piece // pieces_a_block, busy) * block_bytes + at
        nbytes = gl.where(busy, gl.minimum(whole - at, slot_bytes), 0).to(gl.int32)
        operands = [read, write, nbytes, slot, slot_bytes, turn]
        gl.inline_asm_elementwise(_THROUGH_A_SLOT, "=r,l,l,r,r,r,r", operands, gl.int32, False, 1)
        first += gl.num_programs(0) * slots
        turn += 1
    if gl.program_id(0) == 0:  # a copy in one piece may end in a few bytes that TMA cannot move
        rest = whole + thread
        gl.store(destination + rest, gl.load(source + rest, rest < block_bytes), rest < block_bytes)
    gl.inline_asm_elementwise(_AWAIT_THE_STORES, "=r,r", [slot], gl.int32, False, 1)
    memory._keep_alive()


def launcher(
    source: torch.Tensor,
    destination: torch.Tensor,
    reads: torch.Tensor,
    writes: torch.Tensor,
    block_bytes: int,
    programs: int | None,
) -> Callable[[], object]:
    """Return a callable that copies block `reads[i]` to block `writes[i]`, on the current stream.

    `block_bytes` must be a multiple of 16, unless block 0 is all that is copied. With None for
    `programs`, each program fills its slots only once, which is fastest within a GPU.
    """
    shape = _FOR_FEW_PROGRAMS if programs else _FOR_MANY_PROGRAMS
    slot_bytes = min(triton.cdiv(block_bytes, _ALIGNMENT) * _ALIGNMENT, shape.most_slot_bytes)
    slots = min(shape.kib * 1024 // slot_bytes, _MOST_SLOTS, 32 * shape.warps)
    pieces_a_block = triton.cdiv(block_bytes, slot_bytes)
    pieces = len(reads) * pieces_a_block
    turns = triton.cdiv(pieces, slots)
    grid = (min(turns, programs or turns),)
    counts = pieces, pieces_a_block, block_bytes, slots, slot_bytes
    return partial(
        _bulk[grid],
        source,
        destination,
        reads,
        writes,
        *counts,
        KIB=shape.kib,
        WARPS=shape.warps,
        num_warps=shape.warps,
    )

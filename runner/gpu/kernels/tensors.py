"""Operands in a job's own tensors, whose addresses and length come with each call.

A table's cell for such an operand holds no address, but a block, a chunk, and one of the marks
GIVEN and RESULT. `call` is the tuple (given, result, pitch, nbytes, stride): the two tensors'
addresses, the bytes from one block to the next, the bytes of a block that this launch covers, and
the bytes of a chunk. `GRAIN` is a number of bytes that divides all five: 16, 4, 2 or 1.
"""

import triton
import triton.language as tl

from runner.gpu.kernels import words

GIVEN, RESULT = tl.constexpr(1), tl.constexpr(2)


def cell(mark: tl.constexpr, block: int, chunk: int) -> int:
    return int(block << 32 | chunk << 2 | mark.value)


def grain(*numbers: int) -> int:
    return next(size for size in (16, 4, 2, 1) if not any(number % size for number in numbers))


@triton.jit
def locate(cell, call):
    """Return an operand's address, and how many of its bytes exist."""
    given, result, pitch, nbytes, stride = call
    low = cell.to(tl.int32)
    start = (low >> 2) * stride
    tensor = tl.where(low & GIVEN != 0, given, result)
    is_in_a_tensor = low & (GIVEN | RESULT) != 0
    address = tl.where(is_in_a_tensor, tensor + (cell >> 32) * pitch + start, cell)
    limit = tl.where(is_in_a_tensor, tl.minimum(nbytes - start, stride), stride)
    return address, tl.where(cell != 0, limit, 0)


@triton.jit
def locate_now(cells, call, PTX: tl.constexpr):
    """Locate operands here, ahead of a wait. The compiler would put that off until their loads."""
    located = ()
    for k in tl.static_range(len(cells)):
        address, limit = locate(cells[k], call)
        if PTX:
            address = tl.inline_asm_elementwise(
                "mov.b64 $0, $1;", "=l,l", [address], tl.int64, False, 1
            )
            limit = tl.inline_asm_elementwise(
                "mov.b32 $0, $1;", "=r,r", [limit], tl.int32, False, 1
            )
        located = located + ((address, limit),)  # type: ignore[assignment]  # noqa: RUF005
    return located


@triton.jit
def load(located, unit, at, neutral, GRAIN: tl.constexpr, CACHE: tl.constexpr):
    """Load the words `at`, which make up the units `unit`. Past the end they are `neutral`."""
    address, limit = located
    if GRAIN == 16:
        inside = unit * (4 * at.shape[1]) < limit
        return tl.load(words.pointer(address, tl.int32) + at, inside, neutral, cache_modifier=CACHE)
    elif GRAIN == 4:
        source = address.to(tl.pointer_type(tl.int32)) + at
        return tl.load(source, 4 * at < limit, neutral, cache_modifier=CACHE)
    else:
        PART: tl.constexpr = tl.uint16 if GRAIN == 2 else tl.uint8
        source = address.to(tl.pointer_type(PART)) + at * (4 // GRAIN)
        loaded = tl.zeros(at.shape, tl.int32)
        for k in tl.static_range(4 // GRAIN):
            other = (neutral >> 8 * GRAIN * k).to(PART)
            part = tl.load(source + k, 4 * at + GRAIN * k < limit, other, cache_modifier=CACHE)
            loaded |= part.to(tl.int32) << 8 * GRAIN * k
        return loaded


@triton.jit
def store(located, unit, at, values, GRAIN: tl.constexpr):
    address, limit = located
    if GRAIN == 16:
        tl.store(words.pointer(address, tl.int32) + at, values, unit * (4 * at.shape[1]) < limit)
    elif GRAIN == 4:
        tl.store(address.to(tl.pointer_type(tl.int32)) + at, values, 4 * at < limit)
    else:
        PART: tl.constexpr = tl.uint16 if GRAIN == 2 else tl.uint8
        destination = address.to(tl.pointer_type(PART)) + at * (4 // GRAIN)
        for k in tl.static_range(4 // GRAIN):
            part = (values >> 8 * GRAIN * k).to(PART)
            tl.store(destination + k, part, 4 * at + GRAIN * k < limit)

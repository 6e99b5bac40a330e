"""Elements of any type: their addresses, their arithmetic, and their form as 32-bit words.

A tensor of words has the shape [rows, words].
"""

import torch
import triton
import triton.language as tl

_FLOAT8 = {torch.float8_e4m3fn: tl.float8e4nv, torch.float8_e5m2: tl.float8e5}


def types(dtype: torch.dtype) -> dict[str, tl.dtype]:
    """Return a kernel's `DTYPE`, and the `WIDE` type in which the kernel reduces."""
    element = _FLOAT8.get(dtype) or getattr(tl, str(dtype).removeprefix("torch."))
    word = tl.float32 if dtype.is_floating_point else tl.int32
    return {"DTYPE": element, "WIDE": word if dtype.itemsize < 4 else element}


@triton.jit
def pointer(address, DTYPE: tl.constexpr):
    # Without the alignment hint a loaded pointer gets 4-byte accesses instead of 16-byte ones.
    return tl.multiple_of(address.to(tl.pointer_type(DTYPE)), 16)


@triton.jit
def elements(words, DTYPE: tl.constexpr):
    if DTYPE.primitive_bitwidth == 8:
        halves = tl.join(words, words >> 16)
        bits = tl.join(halves.to(tl.int8), (halves >> 8).to(tl.int8))
    elif DTYPE.primitive_bitwidth == 16:
        bits = tl.join(words.to(tl.int16), (words >> 16).to(tl.int16))
    elif DTYPE.primitive_bitwidth == 64:
        low, high = tl.split(tl.reshape(words, (words.shape[0], words.shape[1] // 2, 2)))
        bits = low.to(tl.uint32).to(tl.int64) | high.to(tl.int64) << 32
    else:
        bits = words
    return bits.to(DTYPE, bitcast=True)


@triton.jit
def of_elements(values):
    if values.dtype.primitive_bitwidth == 8:
        low, high = tl.split(values.to(tl.uint8, bitcast=True).to(tl.int32))
        low, high = tl.split(low | high << 8)
        return low | high << 16
    elif values.dtype.primitive_bitwidth == 16:
        low, high = tl.split(values.to(tl.uint16, bitcast=True))
        return low.to(tl.int32) | high.to(tl.int32) << 16
    elif values.dtype.primitive_bitwidth == 64:
        bits = values.to(tl.int64, bitcast=True)
        pairs = tl.join(bits.to(tl.int32), (bits >> 32).to(tl.int32))
        return tl.reshape(pairs, (values.shape[0], values.shape[1] * 2))
    else:
        return values.to(tl.int32, bitcast=True)


@triton.jit
def combine(total, value, OP: tl.constexpr):
    if OP == "prod":
        return total * value
    elif OP == "min":
        return tl.minimum(total, value, tl.PropagateNan.ALL)
    elif OP == "max":
        return tl.maximum(total, value, tl.PropagateNan.ALL)
    else:
        return total + value


@triton.jit
def divide(total, divisor):
    divisor = divisor.to(total.dtype)
    return total / divisor if total.dtype.is_floating() else total // divisor

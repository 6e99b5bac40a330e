"""A ring all-reduce written by hand, with one launch a rank: the baseline for `launch=once`.

Usage: python -m benchmarks.handwritten_ring SIZE... It prints the seconds a call for each size,
by the faster of two kernels. They need a hardware queue each (CUDA_DEVICE_MAX_CONNECTIONS).
"""

import json
import statistics
import sys
import time

import torch
import triton
import triton.language as tl

RANKS, CALLS = 8, 200


@triton.jit
def acquire(flag):
    return tl.inline_asm_elementwise(
        "ld.acquire.sys.global.s32 $0, [$1];", "=r,l", [flag], tl.int32, False, 1
    )


@triton.jit
def release(flag, value):
    tl.inline_asm_elementwise(
        "{ .reg .pred p; .reg .u32 t; mov.u32 t, %tid.x; setp.eq.u32 p, t, 0;"
        " @p st.release.sys.global.s32 [$1], $2; mov.u32 $0, 0; }",
        "=r,l,r",
        [flag, value],
        tl.int32,
        False,
        1,
    )


@triton.jit(do_not_specialize=["first"])
def flagged(x, y, flags, epochs, first, chunk, N: tl.constexpr, BLOCK: tl.constexpr):
    """Each program owns a stripe of every chunk, and waits for that stripe of the rank before."""
    r, b, blocks = first + tl.program_id(1), tl.program_id(0), tl.num_programs(0)
    before = (r + N - 1) % N
    base = tl.load(epochs + r * blocks + b)
    for s in range(2 * (N - 1)):
        tl.debug_barrier()
        release(flags + (((r + 1) % N) * blocks + b) * 8, base + s + 1)
        while acquire(flags + (r * blocks + b) * 8) < base + s + 1:
            pass
        c = (r + 2 * N - 1 - s) % N
        theirs, mine = (before * N + c).to(tl.int64) * chunk, (r * N + c).to(tl.int64) * chunk
        for start in range(b * BLOCK, chunk, blocks * BLOCK):
            at = start + tl.arange(0, BLOCK)
            if s == 0:
                value = tl.load(x + theirs + at)
            else:
                value = tl.load(y + theirs + at, cache_modifier=".cg")
            if s < N - 1:
                value += tl.load(x + mine + at)
            tl.store(y + mine + at, value)
    tl.store(epochs + r * blocks + b, base + 2 * (N - 1))


@triton.jit(do_not_specialize=["first"])
def packed(x, y, inbox, epochs, first, chunk, N: tl.constexpr, BLOCK: tl.constexpr):
    """The flag travels in the same 8 bytes as the value, so no fence is needed."""
    r, b = first + tl.program_id(1), tl.program_id(0)
    at = b * BLOCK + tl.arange(0, BLOCK)
    epoch = tl.load(epochs + r * tl.num_programs(0) + b) + 1
    value = tl.load(x + (r * N + r) * chunk + at)
    for s in tl.static_range(2 * (N - 1)):
        word = (epoch.to(tl.int64) << 32) | value.to(tl.uint32, bitcast=True).to(tl.int64)
        tl.store(inbox + (((r + 1) % N) * 2 * N + s) * chunk + at, word)
        c = (r + 2 * N - 1 - s) % N
        own = tl.load(x + (r * N + c) * chunk + at) if s < N - 1 else tl.zeros((BLOCK,), tl.float32)
        word = tl.load(inbox + (r * 2 * N + s) * chunk + at, volatile=True)
        while tl.min((word >> 32).to(tl.int32)) != epoch:
            word = tl.load(inbox + (r * 2 * N + s) * chunk + at, volatile=True)
        value = word.to(tl.int32).to(tl.float32, bitcast=True) + own
        if s >= N - 2:
            tl.store(y + (r * N + c) * chunk + at, value)
    tl.store(epochs + r * tl.num_programs(0) + b, epoch)


def timed(launch):
    """`launch(first, count)` starts the kernel of that many ranks."""
    launch(0, RANKS)
    torch.cuda.synchronize()
    graphs = {torch.cuda.Stream(): torch.cuda.CUDAGraph() for _ in range(RANKS)}
    for rank, (stream, graph) in enumerate(graphs.items()):
        with torch.cuda.graph(graph, stream=stream):
            for _ in range(CALLS):
                launch(rank, 1)
    times = []
    for _ in range(9):
        start = time.perf_counter()
        for stream, graph in graphs.items():
            with torch.cuda.stream(stream):
                graph.replay()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / CALLS)
    return statistics.median(times)


def best(size):
    chunk = size // 4 // RANKS
    x = torch.randint(0, 100, (RANKS, RANKS * chunk), device="cuda").float()
    block, width = min(chunk, 512), 64 if size < 1 << 20 else 256
    blocks = min(chunk // block, 64)
    flags = torch.zeros(RANKS * blocks * 8, dtype=torch.int32, device="cuda")
    inbox = torch.zeros(RANKS * 2 * RANKS * chunk, dtype=torch.int64, device="cuda")

    def seconds(kernel, programs, mailbox, block, warps):
        y = torch.full_like(x, float("nan"))
        epochs = torch.zeros(RANKS * 1024, dtype=torch.int32, device="cuda")
        result = timed(
            lambda first, count: kernel[programs, count](
                x, y, mailbox, epochs, first, chunk, RANKS, block, num_warps=warps
            )
        )
        assert (y == x.sum(0)).all()
        return result

    return min(
        seconds(flagged, blocks, flags, block, 4), seconds(packed, chunk // width, inbox, width, 1)
    )


if __name__ == "__main__":
    print(json.dumps([best(int(size)) for size in sys.argv[1:]]))

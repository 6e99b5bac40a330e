"""All-reduce with a launch a step, 8 ranks sharing one GPU (its memory, not an interconnect)"""

import torch

from benchmarks.common import MIB, in_turns, on_first_gpu, per_call, plain_ring, product, rate, show
from runner.model.units import format_size, format_time
from tests.helpers.support import BRIEFLY, measure_here

RANKS, LARGE, SMALL = 8, 256 * MIB, 64 << 10


def baselines():
    source = torch.rand(RANKS * LARGE // 4, device="cuda")
    destination, wait = torch.empty_like(source), torch.cuda.synchronize
    return {"copy": per_call(lambda: destination.copy_(source), wait)} | {
        ("plain", size): per_call(plain_ring(RANKS, size, "cuda"), wait) for size in (SMALL, LARGE)
    }


def ours():
    with on_first_gpu():
        return product(
            f"gpus={RANKS}",
            f"sizes=[{SMALL},{LARGE}]",
            "strategy=ring,fused",
            "launch=per_step",
            "repeats=3",
            by=["strategy", "size_bytes"],
        )


def main(machine):
    times = in_turns(baselines) | ours()
    ceiling = 2 * RANKS * LARGE / times["copy"]
    for name, moved, least in (("fused", 2 * RANKS, 0.95), ("ring", 5 * (RANKS - 1), 0.9)):
        seconds = times[name, LARGE]
        figures = rate(moved * LARGE, seconds), rate(ceiling, 1), moved * LARGE / seconds / ceiling
        show(f"256 MiB: {name}'s bytes moved / copy rate", *figures, least)
    for size, least in ((LARGE, None), (SMALL, 40)):
        plain, ring = times["plain", size], times["ring", size]
        show(
            f"{format_size(size)}: plain ring / ring",
            format_time(plain),
            format_time(ring),
            plain / ring,
            least,
        )
    if len(machine.gpus) == 1:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        measure_here(
            *BRIEFLY, f"gpus={RANKS}", f"sizes={LARGE}", "strategy=ring,fused", "launch=per_step"
        )
        peak, needed = torch.cuda.max_memory_reserved(), 2 * RANKS * LARGE
        show(
            "peak memory / buffers",
            format_size(peak),
            format_size(needed),
            peak / needed,
            most=1.25,
        )

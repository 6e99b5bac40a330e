"""All-reduce on the CPU, 8 ranks of 64 MiB in one process"""

from benchmarks.common import MIB, in_turns, per_call, plain_ring, product, show
from runner.model.units import format_time


def main(machine):
    times = in_turns(
        lambda: {"plain": per_call(plain_ring(8, 64 * MIB, "cpu"))},
        lambda: product("device=cpu", "gpus=8", "sizes=64MiB", "strategy=fused", by="strategy"),
    )
    plain, fused = times["plain"], times["fused"]
    show("plain ring / fused", format_time(plain), format_time(fused), plain / fused, 2)

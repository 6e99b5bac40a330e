"""Scattered blocks, and copies by TMA, on one GPU"""

from benchmarks.common import MIB, in_turns, product, rate, show
from runner.model.units import format_size
from runner.operations.transfers import modes

SIZE, LARGE = 64 * MIB, 512 * MIB
BLOCKS = (4 << 10, 32 << 10, 256 << 10)
WAYS = {"host_to_device": "to the device", "device_to_host": "to the host"}
COMMON = "gpus=1", "share_workers=true"
HOST = *COMMON, f"operation={','.join(WAYS)}"
FEW = 2


def against(what, size, ours, theirs, least=None):
    show(what, rate(size, ours), rate(size, theirs), theirs / ours, least)


def scattered():
    def whole():
        times = product(*HOST, f"sizes={SIZE}", "transfer=pinned", by="operation")
        return {(operation, None): seconds for operation, seconds in times.items()}

    def in_blocks():
        kernel = f"sizes={SIZE}", "transfer=kernel", "sms=12", f"block_size={list(BLOCKS)}"
        return product(*HOST, *kernel, by=["operation", "block_bytes"])

    times = in_turns(whole, in_blocks, rounds=2)
    for operation, way in WAYS.items():
        for block in BLOCKS:
            what = f"{format_size(block)} blocks {way}, 12 SMs / one piece"
            against(what, SIZE, times[operation, block], times[operation, None], 0.9)


def accelerator():
    """Rates within 1% count as no slower, since two runs of one mode differ by as much."""
    every = f"operation={','.join(WAYS)},device_local", "transfer=kernel,tma", f"sms=1,{FEW},null"
    table = product(*COMMON, *every, f"sizes={LARGE}", by=["operation", "transfer", "sms"])
    times = {(*key, sms if str(sms).isdecimal() else None): s for (*key, sms), s in table.items()}
    for operation, way in WAYS.items():
        kernel = times[operation, "kernel", None]
        against(f"{way}: tma / kernel", LARGE, times[operation, "tma", None], kernel, 0.99)
        what = f"{way}: tma on {FEW} SMs / kernel on all"
        against(what, LARGE, times[operation, "tma", FEW], kernel, 0.99)
        on_one = (times[operation, mode, 1] for mode in ("tma", "kernel"))
        against(f"{way}: tma / kernel, each on 1 SM", LARGE, *on_one)
    local = (times["device_local", mode, None] for mode in ("tma", "kernel"))
    against("device_local: tma / kernel", LARGE, *local, 0.99)


def main(machine):
    scattered()
    if reason := modes.known()["tma"].unavailable(machine):
        print(f"  skipped: {reason}")
    else:
        accelerator()

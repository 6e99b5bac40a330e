"""Transfer modes against each other, on one GPU"""

import torch

from benchmarks.common import MIB, per_call, product, rate, show
from runner.model.units import format_size

LARGE, HUGE = 256 * MIB, 1024 * MIB


def against(what, size, ours, theirs, least=None):
    rates = rate(size, ours), rate(size, theirs)
    show(f"{format_size(size)}: {what}", *rates, theirs / ours, least)


def staged():
    times = product(
        "sizes=1MiB..1GiB",
        "gpus=1",
        "operation=host_to_device,device_to_host",
        "transfer=pageable,staged,pinned",
        "timing.samples=7",
        by=["operation", "size_bytes", "transfer"],
    )
    for operation, least in (("host_to_device", 4), ("device_to_host", 2)):
        for other, target in (("pageable", least), ("pinned", None)):
            pair = (times[operation, HUGE, mode] for mode in ("staged", other))
            against(f"{operation} staged / {other}", HUGE, *pair, target)
    sizes = sorted({size for _, size, _ in times})
    for size in sizes[:-1]:
        pair = (times["device_to_host", size, mode] for mode in ("staged", "pinned"))
        against("device_to_host staged / pinned", size, *pair, 0.7 if size == LARGE else None)
    rates = [size / times["device_to_host", size, "staged"] for size in sizes]
    around = [min(max(rates[: at + 1]), max(rates[at:])) for at in range(len(rates))]
    low, high = min(zip(rates, around, strict=True), key=lambda pair: pair[0] / pair[1])
    show("its deepest dip / the rates around it", rate(low, 1), rate(high, 1), low / high, 0.8)


def bounce():
    source = torch.randint(255, (LARGE,), dtype=torch.uint8, device="cuda")
    host, destination = source.cpu().pin_memory(), torch.empty_like(source)

    def whole():
        destination.copy_(host.copy_(source, non_blocking=True), non_blocking=True)

    pair = "operation=device_to_device", "gpus=2", "src=0", "dst=1", "transfer=pinned"
    ours = product(*pair, f"sizes={LARGE}", by="transfer")["pinned"]
    theirs = per_call(whole, torch.cuda.synchronize)
    against("a bounce in pieces / down, then up", LARGE, ours, theirs, 1.3)


def main(machine):
    staged()
    bounce()
    local = "operation=device_local", "gpus=1", f"sizes={LARGE}", "transfer=kernel,peer"
    times = product(*local, by="transfer")
    against("device_local kernel / DMA", LARGE, times["kernel"], times["peer"], 0.97)

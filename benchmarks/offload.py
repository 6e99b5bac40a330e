"""Offload: axpy on 30 million floats"""

import torch

from benchmarks.common import per_call, product, show
from runner.model.units import format_time

N = 30_000_000


def main(machine):
    measured = product(
        "+experiment=offload", "operation=axpy", f"n={N}", "refine=0", by=["variant", "transfer"]
    )
    ours = {
        mode if variant == "gpu" else variant: time for (variant, mode), time in measured.items()
    }
    x, y, wait = torch.rand(N), torch.rand(N), torch.cuda.synchronize
    plain = per_call(lambda: torch.add(y.cuda(), x.cuda(), alpha=2.5).cpu(), wait, batch=False)
    for mode, least in (("pageable", None), ("pinned", 15), ("staged", 4)):
        show(
            f"plain round trip / {mode}",
            format_time(plain),
            format_time(ours[mode]),
            plain / ours[mode],
            least,
        )
    x, y = x.cuda(), y.cuda()
    bare, kernel = (
        per_call(lambda: torch.add(y, x, alpha=2.5), wait, batch=False),
        ours["gpu_kernel"],
    )
    show("gpu_kernel / bare call", format_time(kernel), format_time(bare), kernel / bare, most=1.1)

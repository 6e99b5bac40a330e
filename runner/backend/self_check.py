"""Before a group runs a job's calls, try each of its schedules and compare with Gloo."""

import math
from functools import partial
from typing import TYPE_CHECKING

import torch
import torch.distributed as dist

from runner.backend.library import OnLibrary
from runner.backend.routes import Routes
from runner.schedules.verifier import Verified

if TYPE_CHECKING:
    from runner.backend.on_cpu import OnCpu
    from runner.backend.on_gpu import OnGpu

_SIZES = 4 << 10, 256 << 10  # a GPU mostly runs the first by LL, and the second by Simple
# Where a GPU's stores never reach its peer, the check ends after this many seconds. The ranks come
# to it together, and only compile a kernel on the way.
_LONGEST_WAIT = 120


def require_right_results(group: OnLibrary, routes: Routes, engine: "OnCpu | OnGpu") -> None:
    """Raise on every rank if any rank gets a wrong result."""
    device = engine.device
    wrong = []
    group.longest_wait = _LONGEST_WAIT
    generator = torch.Generator().manual_seed(group.rank())
    for route, dtype, length in routes.samples(_SIZES):
        schedule = route.schedules[-1]
        blocks = schedule.collective.blocks(schedule.ranks)
        # Sums of these are exact in every dtype and in any order.
        values = max(2, 128 // schedule.ranks)
        given = torch.randint(values, (blocks, length), generator=generator, device="cpu")
        expected = _by_gloo(group, schedule, given.int()).to(dtype)
        given = given.to(device, dtype)
        result = torch.full(expected.shape, 127, dtype=dtype, device=device)
        run = engine.prepare(schedule, dtype, "sum", length * dtype.itemsize)
        engine.now(partial(run, given.data_ptr(), result.data_ptr()))
        if not torch.equal(result.cpu(), expected):
            wrong.append(f"{route.rule.way}'s {route.rule.collective}")
    group.longest_wait = math.inf
    for rank, failed in enumerate(group.from_everyone(wrong)):
        if failed:
            raise dist.DistBackendError(
                f"busbench: {failed[0]} on {device.type} gave rank {rank} another result than "
                "Gloo. Use the library on this machine"
            )


def _by_gloo(group: OnLibrary, schedule: Verified, given: torch.Tensor) -> torch.Tensor:
    """Return the blocks of this rank's output."""
    if schedule.collective.reduces:
        total = given.clone()
        group.library.allreduce([total]).wait()
        inputs = [total]
    else:
        inputs = [torch.empty_like(given) for _ in range(schedule.ranks)]
        group.library.allgather([inputs], [given]).wait()
    wanted = schedule.collective.gives(group.rank(), schedule.ranks, schedule.root)
    blocks = [inputs[origins[0]][block] for origins, block in wanted]
    return torch.stack(blocks) if blocks else given[:0]

"""Every kernel compiles for AMD's MI300 and NVIDIA's Hopper, which needs no GPU."""

import re

import pytest
import torch

from runner.harness.worker.data import torch_dtype
from runner.operations.collectives.execution import Work
from runner.operations.collectives.layout import Layout
from runner.schedules.lowering import lower
from runner.schedules.strategy import unpack
from tests.helpers.machines import machine
from tests.helpers.support import plan

triton = pytest.importorskip("triton")
tl = triton.language
TARGETS = {"gfx942": ("hip", "gfx942", 64), "sm_90": ("cuda", 90, 32)}


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    """Launching a kernel now compiles it, and returns its assembly."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource
    from triton.experimental.gluon._runtime import GluonASTSource
    from triton.runtime.jit import JITFunction, mangle_type

    backend = TARGETS[request.param][0]

    def assembly(kernel, *arguments, num_warps, **constants):
        constants |= {key: backend == "cuda" for key in ("PTX", "EARLY") if key in kernel.arg_names}
        types = {
            parameter.name: parameter.annotation_type or mangle_type(value)
            for parameter, value in zip(kernel.params, arguments, strict=False)
        }
        signature = {name: types.get(name, "constexpr") for name in kernel.arg_names}
        compiled = triton.compile(
            (GluonASTSource if kernel.is_gluon() else ASTSource)(kernel, signature, constants),
            GPUTarget(*TARGETS[request.param]),
            {"num_warps": num_warps},
        )
        return compiled.asm["ptx" if backend == "cuda" else "amdgcn"]

    monkeypatch.setattr(
        JITFunction, "__getitem__", lambda kernel, grid: lambda *a, **k: assembly(kernel, *a, **k)
    )
    return request.param


def polling_loops(assembly):
    """The innermost loops that load past the caches. LLVM's comments name each block's loop."""
    innermost = set()
    polling = set()
    for block in re.split(r"^(?=\.LBB|\$L__BB|(?:;|//) %bb)", assembly, flags=re.M):
        if "Inner Loop Header" in block:
            innermost.add(loop := re.search(r"BB\d+_\d+", block)[0])
        else:
            loop = (found := re.search(r"in Loop: Header=(\w+)", block)) and found[1]
        if re.search(r"global_(load|atomic_add).* sc0 sc1|ld\.(volatile|acquire)", block):
            polling.add(loop)
    return len(innermost & polling)


@pytest.mark.parametrize(
    "arguments, waits",
    [
        ("sizes=4KiB dtype=bfloat16", 2),
        ("sizes=1GiB strategy=fused gpus=9 reduce_op=avg", 2),
        ("sizes=4KiB dtype=float8_e4m3", 2),
        ("sizes=1GiB strategy=fused operation=all_gather gpus=9 sms=40", 2),
    ],
    ids=["LL", "Simple", "float8", "claimed tiles"],
)
def test_a_whole_schedule_polls_in_its_loops(target, arguments, waits):
    from runner.gpu.kernels import schedule as kernel
    from runner.operations.collectives.execution.grid import grid_of
    from runner.operations.collectives.execution.tables import Tables

    (point,) = plan(*arguments.split(), machine=machine(9)).points.values()
    schedule = unpack(point.schedule.data)
    dtype = torch_dtype(point.dtype)
    lowered = lower(schedule, Layout(point).block, dtype.itemsize, merge=False)
    work = Work(point, schedule, lowered, dtype)
    grid = grid_of(work, 100, 1, TARGETS[target][2])
    constants = Tables(work, grid, [range(9)]).constants()
    assert constants["CLAIMS"] == ("sms" in arguments or "avg" in arguments)
    cells = torch.zeros(1, dtype=torch.int64)
    assembly = kernel.run[1,](*[cells] * 3, *[2] * 11, num_warps=grid.warps, **constants)
    assert polling_loops(assembly) == waits


def test_the_flags_between_steps_are_polled_in_their_loop(target):
    from runner.gpu.kernels import flags

    state = torch.zeros(2, dtype=torch.int64)
    assembly = flags.launcher(state, 2, 2, [8, 8], {8: 1, 16: 1}, 1.0)()
    assert polling_loops(assembly) in (1, 3)  # from 3.8, Triton unrolls the outer loop for gfx942


@triton.jit
def volatile_poll(flag, left):
    while (tl.load(flag, volatile=True) == 0) & (left > 0):
        left -= 1
    tl.store(flag + 1, left)


def test_a_volatile_load_would_not_poll_on_amd_before_triton_3_9(target):
    is_mended = tuple(map(int, triton.__version__.split(".")[:2])) >= (3, 9)
    assembly = volatile_poll[1,](torch.zeros(2, dtype=torch.int64), 5, num_warps=1)
    assert polling_loops(assembly) == (target == "sm_90" or is_mended)


def test_steps_and_copies_compile_and_poll_nothing(target):
    from runner.gpu.kernels import chase, copy, step

    rows = [step.Reduction([16, 32], [48], 5)] * 2
    data = torch.zeros(5000, dtype=torch.uint8)
    launches = [copy.launcher(data, data, programs) for programs in (None, 2)]
    for dtype in (torch.float16, torch.int8, torch.float8_e5m2):
        launches.append(step.launcher(rows, dtype, "avg", data.device, interleave=False))
    launches.append(lambda: chase.follow[1,](*[data.view(torch.int64)] * 2, 8, 0, num_warps=1))
    assert [polling_loops(launch()) for launch in launches] == [0] * 6


@pytest.mark.long
def test_the_kernels_for_blocks_compile(target):
    from runner.gpu.kernels import bulk, scatter

    data, table = torch.zeros(8192, dtype=torch.uint8), torch.zeros(2, dtype=torch.int64)
    assert polling_loops(scatter.launcher(data, data, table, table, 4096, 2)()) == 0
    if target == "sm_90":
        assembly = bulk.launcher(data, data, table, table, 4096, 2)()
        assert "cp.async.bulk.global" in assembly

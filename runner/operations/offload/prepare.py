"""Prepare one variant of a workload at one size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from runner.gpu.program import Program
from runner.harness.worker import data
from runner.harness.worker.context import CPU, Context
from runner.model.case import Case
from runner.model.errors import Unsupported, brief
from runner.operations.offload import axpy, matmul, pipelines
from runner.operations.offload.plan import OffloadPoint
from runner.operations.offload.workload import Problem

_SHIPPED = {"axpy": axpy, "matmul": matmul}
# Float32 products of 16,384 terms stay within float32's tolerance. TF32 used by mistake does not.
_TOLERANCE = {"float32": 5e-5, "float64": 1e-10, "tf32": 5e-3}
_HOST_BYTES_AN_ELEMENT = 32  # the element, a pinned copy, and two copies in float64
_latest: dict[object, Problem] = {}  # the variants of a problem share its inputs and reference


@dataclass
class _Run:
    """A call, and where its result is: in `out`, or else in what the call returned last."""

    call: Callable[[], object]
    out: torch.Tensor | None = None
    device: torch.device | None = None
    launches: int | None = None


def prepare(point: OffloadPoint, context: Context) -> Case:
    assert point.n and point.dtype
    if point.function:
        point.function.keep_own_imports()
    names = vars(point.function.load() if point.function else _SHIPPED[point.operation])
    dtype: torch.dtype = getattr(torch, point.dtype)
    key = point.operation, point.n, dtype
    if key not in _latest:
        _latest.clear()
        if "elements" in names:
            context.require({CPU: names["elements"](point.n) * _HOST_BYTES_AN_ELEMENT})
        _latest[key] = Problem(names, point.n, dtype)
    problem = _latest[key]
    nbytes = problem.input_bytes + problem.result_bytes
    if point.variant == "numpy":
        context.cleanup.enter_context(threadpool_limits(point.threads, user_api="blas"))
        run = _numpy(problem, names)
    elif point.variant == "cpu":
        run = _resident(problem, CPU)
    else:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = bool(point.tf32)
        context.require({context.device(0): nbytes})
        run = _on_gpu(problem, point, context)
    tf32 = point.tf32 and point.backend == "cuda" and dtype == torch.float32
    tolerance = names.get("TOLERANCE", _TOLERANCE["tf32" if tf32 else point.dtype])
    returned: list[Any] = [None]

    def keep() -> None:
        returned[0] = None  # a script's loop would free the last result too
        returned[0] = run.call()

    def poison() -> None:
        returned[0] = None
        if run.out is not None:
            data.poison(run.out)

    def check() -> int:
        result = returned[0] if run.out is None else run.out
        return problem.count_wrong(result, tolerance)

    return Case(
        call=keep if run.out is None else run.call,
        nbytes=nbytes,
        poison=poison,
        check=check,
        flops=names["flops"](point.n) if "flops" in names else 0,
        device=run.device,
        launches=run.launches,
    )


def _numpy(problem: Problem, names: dict[str, Any]) -> _Run:
    arrays = problem.mapped(lambda tensor: tensor.numpy().copy())
    call = partial(names.get("numpy", problem.function), *arrays)
    if "numpy" not in names:
        try:
            call()
        except Exception as error:
            raise Unsupported(
                f"the function fails on NumPy arrays ({brief(error, 60)}); define numpy(*inputs)"
            ) from None
    return _Run(call)


def _resident(problem: Problem, device: torch.device) -> _Run:
    """Return a run on inputs that already lie on `device`."""
    inputs = problem.mapped(lambda tensor: tensor.to(device, copy=True))
    launches = 4  # an estimate, for the gate
    if not problem.takes_out:
        return _Run(partial(problem.function, *inputs), device=device, launches=launches)
    out = problem.empty_result(device)
    return _Run(problem.into(out, inputs), out=out, device=device, launches=launches)


def _on_gpu(problem: Problem, point: OffloadPoint, context: Context) -> _Run:
    device = context.device(0)
    program = context.program(device)
    if point.transfer is None:
        return _resident(problem, device)
    return _ROUND_TRIPS[point.transfer](problem, program, point.numa_node)


def _plain(problem: Problem, program: Program, node: int | None) -> _Run:
    device = program.origin.device
    return _Run(lambda: problem.function(*problem.mapped(lambda tensor: tensor.to(device))).cpu())


def _staged(problem: Problem, program: Program, node: int | None) -> _Run:
    out = problem.empty_result(CPU)
    pipelines.staged(program, problem, problem.inputs, out, node)
    return _Run(
        program.finish(graph=False),
        out=out,
        device=program.origin.device,
        launches=program.launches,
    )


def _pinned(problem: Problem, program: Program, node: int | None) -> _Run:
    inputs = problem.mapped(lambda tensor: pipelines.pinned_like(tensor, node).copy_(tensor))
    out = pipelines.pinned_like(problem.empty_result(CPU), node)
    pipelines.pinned(program, problem, inputs, out)
    return _Run(
        program.finish(graph=False),
        out=out,
        device=program.origin.device,
        launches=program.launches,
    )


_ROUND_TRIPS = {"pageable": _plain, "staged": _staged, "pinned": _pinned}

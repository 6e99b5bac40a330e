"""The process group. Each collective's method sends its call to a strategy or to the library."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from runner.backend import transfers, works
from runner.backend.choices import Settings
from runner.backend.library import OnLibrary
from runner.backend.on_cpu import OnCpu
from runner.backend.sides import Side, Starter
from runner.backend.transfers import Run, Transfer
from runner.model.collectives import COLLECTIVES
from runner.schedules.strategy import LIBRARY

NAME = "busbench"
_PREPARED_CALLS = 4096
_REDUCE_OPS = {
    dist.ReduceOp.SUM: "sum",
    dist.ReduceOp.PRODUCT: "prod",
    dist.ReduceOp.MIN: "min",
    dist.ReduceOp.MAX: "max",
    dist.ReduceOp.AVG: "avg",
}

Reader = Callable[..., list[Transfer] | None]


class _Method(NamedTuple):
    """A method takes `buffers` arguments, which `read` understands, and then its options."""

    collective: str
    read: Reader | None  # None if the call is always the library's
    buffers: int
    options: type


class _Prepared(NamedTuple):
    side: Side
    run: Run
    counted_as: tuple[str, str]


_GATHER_ONE = _Method("all_gather", transfers.growing, 2, c10d.AllgatherOptions)
_GATHER_EACH = _GATHER_ONE._replace(read=transfers.each_growing)
_SCATTER_ONE = _Method("reduce_scatter", transfers.shrinking, 2, c10d.ReduceScatterOptions)
_SCATTER_EACH = _SCATTER_ONE._replace(read=transfers.each_shrinking)
_EXCHANGE = _Method("all_to_all", transfers.exchanging, 4, c10d.AllToAllOptions)
_METHODS = {
    "allreduce": _Method("all_reduce", transfers.in_place, 1, c10d.AllreduceOptions),
    "allreduce_coalesced": _Method(
        "all_reduce", transfers.each_in_place, 1, c10d.AllreduceCoalescedOptions
    ),
    "broadcast": _Method("broadcast", transfers.in_place, 1, c10d.BroadcastOptions),
    "reduce": _Method("reduce", transfers.in_place, 1, c10d.ReduceOptions),
    "gather": _Method("gather", transfers.into_a_list, 2, c10d.GatherOptions),
    "scatter": _Method("scatter", transfers.from_a_list, 2, c10d.ScatterOptions),
    "allgather": _GATHER_ONE._replace(read=transfers.into_a_list),
    "reduce_scatter": _SCATTER_ONE._replace(read=transfers.from_a_list),
    "allgather_coalesced": _GATHER_ONE._replace(read=None),
    "alltoall": _EXCHANGE._replace(read=None, buffers=2),
    # PyTorch 2.13 has given each of these a second name.
    "_allgather_base": _GATHER_ONE,
    "all_gather_single": _GATHER_ONE,
    "allgather_into_tensor_coalesced": _GATHER_EACH,
    "all_gather_single_coalesced": _GATHER_EACH,
    "_reduce_scatter_base": _SCATTER_ONE,
    "reduce_scatter_single": _SCATTER_ONE,
    "reduce_scatter_tensor_coalesced": _SCATTER_EACH,
    "reduce_scatter_single_coalesced": _SCATTER_EACH,
    "alltoall_base": _EXCHANGE,
    "all_to_all_single": _EXCHANGE,
}

# PyTorch turns a call such as `broadcast(tensor, root)` into the usual form, and calls us again.
# The form must not decide, since ranks may differ in it, as they do in DDP's `join`.
_WITH_SHORT_FORMS = {"allreduce", "broadcast", "allgather", "reduce_scatter"}


class Group(OnLibrary):
    def __init__(self, settings: Settings, options: Any, nccl_options: Any) -> None:
        super().__init__(options, nccl_options)
        self.counts: Counter[tuple[str, str]] = Counter()
        self._rank, self._ranks = self.rank(), self.size()
        self._is_coalescing = False
        self._prepared = lru_cache(_PREPARED_CALLS)(self._prepare)
        self._starter = Starter(self, settings)
        # The GPU's side starts at its first call, as NCCL does, since only a tensor tells the GPU.
        self._sides = {OnCpu.device: self._starter.on_cpu()}

    def getBackendName(self) -> str:
        return NAME

    def allreduce(self, *arguments: Any, **keywords: Any) -> Any:
        """The commonest call takes a short cut, since a small one's time is mostly the host's."""
        if len(arguments) == 2 and not (self._is_coalescing or _is_being_traced()):
            tensors, options = arguments
            is_usual = type(options) is c10d.AllreduceOptions and type(tensors) is list
            if is_usual and len(tensors) == 1 and not options.asyncOp:
                tensor = tensors[0]
                if tensor.layout is torch.strided and transfers.is_flat(tensor):
                    kind = tensor.dtype, tensor.numel(), _REDUCE_OPS.get(options.reduceOp.op)
                    if prepared := self._prepared(tensor.device, "all_reduce", *kind, 0):
                        self.counts[prepared.counted_as] += 1
                        address = tensor.data_ptr()
                        prepared.side.engine.now(partial(prepared.run, address, address))
                        return works.FINISHED
        return self._call("allreduce", arguments, keywords)

    def _call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if _is_being_traced():
            return getattr(self.library, name)(*arguments, **keywords) or works.FINISHED
        collective, read, buffers, options_type = _METHODS[name]
        options = arguments[buffers] if len(arguments) > buffers else keywords.get("opts")
        if options is None and not keywords and name not in _WITH_SHORT_FORMS:
            options = options_type()
        is_usual = type(options) is options_type and len(arguments) >= buffers
        if not is_usual and name in _WITH_SHORT_FORMS:
            return getattr(dist.ProcessGroup, name)(self, *arguments, **keywords)
        if is_usual and read and not self._is_coalescing:
            found = read(self._ranks, *arguments[:buffers])
            if found and (work := self._by_strategies(collective, found, options)):
                return work
        self.counts[collective, LIBRARY] += 1
        call = partial(getattr(self.library, name), *arguments, **keywords)
        tensor = _first_tensor(arguments)
        side = None if tensor is None or self._is_coalescing else self._side(tensor.device)
        if side is None or isinstance(side.engine, OnCpu):
            return call() or works.FINISHED
        return side.engine.in_turn(call, getattr(options, "asyncOp", True)) or works.FINISHED

    def _by_strategies(
        self, collective: str, found: list[Transfer], options: Any
    ) -> dist.Work | None:
        """Start the transfers, unless the library must take any of them."""
        declared = COLLECTIVES[collective]
        reduce_op = _REDUCE_OPS.get(options.reduceOp.op) if declared.reduces else "sum"
        root = options.rootRank if declared.rooted else 0
        device = found[0].block.device
        side = self._side(device)
        if side is None or not 0 <= root < self._ranks:
            return None
        chosen = []
        for transfer in found:
            block = transfer.block
            if not _has_plain_elements(block) or block.device != device:
                return None
            if declared.split and self._lacks_a_buffer(collective, root, transfer):
                return None
            prepared = self._prepared(
                device, collective, block.dtype, transfer.length, reduce_op, root
            )
            if prepared is None:
                return None
            chosen.append((transfer, prepared))
        for _, prepared in chosen:
            self.counts[prepared.counted_as] += 1

        def task() -> None:
            for transfer, prepared in chosen:
                transfers.perform(transfer, prepared.run, self._rank)

        if not options.asyncOp:
            side.engine.now(task)
            return works.FINISHED
        tensors = [tensor for transfer in found for tensor in transfer.tensors]
        results = [tensor for transfer in found for tensor in transfers.listed(transfer.result)]
        return side.engine.later(task, tensors, results)

    def _lacks_a_buffer(self, collective: str, root: int, transfer: Transfer) -> bool:
        """The library has the message for a list that is missing, or is given on the wrong rank."""
        has_both = transfer.given is not None and transfer.result is not None
        return has_both != (root == self._rank or not COLLECTIVES[collective].rooted)

    def _prepare(
        self,
        device: torch.device,
        collective: str,
        dtype: torch.dtype,
        length: int,
        reduce_op: str | None,
        root: int,
    ) -> _Prepared | None:
        side = self._side(device)
        if side is None:
            return None
        nbytes = length * dtype.itemsize
        route = side.routes.find(collective, dtype, nbytes, reduce_op)
        if route is None or reduce_op is None:
            return None
        run = side.engine.prepare(route.schedules[root], dtype, reduce_op, nbytes)
        return _Prepared(side, run, (collective, route.rule.way.source.name))

    def _side(self, device: torch.device) -> Side | None:
        if device not in self._sides:
            if device.type != "cuda":
                return None
            for other, side in self._sides.items():
                if other.type == "cuda":
                    if side is None:
                        return None
                    raise dist.DistBackendError(
                        f"busbench: this group runs on {other}, and a tensor is on {device}"
                    )
            self._sides[device] = self._starter.on_gpu(device)
        return self._sides[device]

    def follow_earlier_calls(self) -> None:
        for device, side in self._sides.items():
            if side and device.type == "cuda":
                side.engine.now(lambda: None)

    def barrier(self, *arguments: Any, **keywords: Any) -> Any:
        """As NCCL's barrier does, also wait for the GPU's earlier calls."""
        if torch.cuda.is_initialized():
            self.follow_earlier_calls()
            devices = [device.index for device in self._sides if device.type == "cuda"]
            for index in devices or [torch.cuda.current_device()]:
                if torch._C._cuda_hasPrimaryContext(index):  # type: ignore[attr-defined]
                    torch.cuda.current_stream(index).synchronize()
        return self.library.barrier(*arguments, **keywords) or works.FINISHED

    def _start_coalescing(self, device: torch.device) -> None:
        """The handle that ends the block stands only for the library's calls, so it gets all."""
        self.follow_earlier_calls()
        self.library._start_coalescing(device)
        self._is_coalescing = True

    def _end_coalescing(self, device: torch.device) -> Any:
        self._is_coalescing = False
        return self.library._end_coalescing(device)

    def shutdown(self) -> None:
        for side in filter(None, self._sides.values()):
            side.engine.close()
        self._sides = dict.fromkeys(self._sides)
        self._prepared.cache_clear()
        self.library.shutdown()


def _is_being_traced() -> bool:
    """Tell whether PyTorch is making a graph. Any other mode may be on one rank alone."""
    if not torch._C._len_torch_dispatch_stack():
        return False
    return any(mode.is_infra_mode() for mode in _get_current_dispatch_mode_stack())


def _has_plain_elements(tensor: torch.Tensor) -> bool:
    return tensor.layout is torch.strided and not (
        tensor.is_quantized or type(tensor) is FakeTensor
    )


def _first_tensor(values: Any) -> torch.Tensor | None:
    for value in values:
        found = _first_tensor(value) if isinstance(value, list) else value
        if isinstance(found, torch.Tensor):
            return found
    return None


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *arguments, **keywords: self._call(name, arguments, keywords)


for _name in _METHODS:
    if hasattr(dist.ProcessGroup, _name) and _name not in vars(Group):
        setattr(Group, _name, _method(_name))

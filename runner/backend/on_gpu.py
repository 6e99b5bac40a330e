"""Run schedules on GPU tensors, on the streams that NCCL's backend would use."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache, partial
from typing import Any

import torch
import torch.distributed as dist

from runner.backend import launches, works
from runner.backend.job_tables import ARENA_BYTES, Shelf
from runner.backend.library import OnLibrary
from runner.backend.transfers import Run
from runner.gpu import runtime
from runner.gpu.call_order import CallOrder, outside_any_graph
from runner.model.errors import Unsupported, brief
from runner.schedules.lowering import padded
from runner.schedules.verifier import Verified

_FAREWELL = timedelta(seconds=2)
_current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", int)  # a CPU build has none


@cache
def _order_on_a_shared_gpu(device: torch.device) -> CallOrder:
    """A process's share has room for one call, so all its groups take turns."""
    return CallOrder()


class OnGpu:
    def __init__(
        self,
        group: OnLibrary,
        device: torch.device,
        shelf: Shelf,
        is_shared: bool,
    ) -> None:
        """Raise `Unsupported` on every rank if any rank cannot map the others' memory."""
        self.device = device
        self._library = group.library
        self._stream = runtime.new_stream(device)  # for calls with `async_op`
        self._inputs_ready = torch.cuda.Event()
        self._order = _order_on_a_shared_gpu(device) if is_shared else CallOrder()
        nbytes = padded(shelf.mailbox_bytes, itemsize=1, alignment=2 << 20)
        self._allocation = runtime.Allocation(nbytes + ARENA_BYTES)
        self._mapped: list[int] = []
        self._uploads: list[runtime.Allocation] = []
        mailbox = torch.as_tensor(self._allocation, device=device)[:nbytes].zero_()
        torch.cuda.current_stream().synchronize()
        failure = None
        try:
            for rank, handle in enumerate(group.from_everyone(self._allocation.handle())):
                if rank != group.rank():
                    self._mapped.append(runtime.open_handle(handle))
        except RuntimeError as error:
            failure = brief(error, 200)
        if failure := next(filter(None, group.from_everyone(failure)), None):
            self.close()
            raise Unsupported(f"the GPUs cannot address each other's memory ({failure})")
        bases = [*self._mapped]
        bases.insert(group.rank(), mailbox.data_ptr())
        memory = launches.Memory(mailbox, bases, [base + nbytes for base in bases], self._upload)
        setting_up = partial(outside_any_graph, stream_for_setting_up(device))
        self._launches = launches.Launches(group.rank(), memory, shelf, group.timeout, setting_up)

    def _upload(self, cells: torch.Tensor) -> torch.Tensor:
        """PyTorch's allocator would put a table in whichever memory pool the job has just then."""
        self._uploads.append(runtime.Allocation(cells.nbytes))
        memory = torch.as_tensor(self._uploads[-1], device=self.device)
        return memory.view(cells.dtype).view(cells.shape).copy_(cells)

    def prepare(
        self, schedule: Verified, dtype: torch.dtype, reduce_op: str, block_bytes: int
    ) -> Run:
        launch = self._launches.prepare(schedule, dtype, reduce_op, block_bytes)
        index = self.device.index
        return lambda given, result: launch(given, result, _current_stream(index))

    def now(self, task: Callable[[], None]) -> None:
        index = self.device.index
        if torch.cuda.current_device() != index:
            with torch.cuda.device(index):
                return self.now(task)
        stream = _current_stream(index)
        self._order.enter(stream)
        try:
            task()
        finally:
            self._order.leave(stream)

    def later(
        self, task: Callable[[], None], tensors: Sequence[torch.Tensor], results: works.Tensors
    ) -> dist.Work:
        self._on_its_own_stream(task)
        for tensor in tensors:  # the caller may drop them without waiting
            tensor.record_stream(self._stream)
        return works.OnStream(self._stream, results)

    def _on_its_own_stream(self, task: Callable[[], None]) -> None:
        """DTensor makes every call this way. `torch.cuda.stream` takes longer than the launch."""
        index = self.device.index
        if torch.cuda.current_device() != index:  # `set_stream` would change the device for good
            with torch.cuda.device(index):
                return self._on_its_own_stream(task)
        callers_stream = torch.cuda.current_stream(index)
        self._inputs_ready.record(callers_stream)
        self._inputs_ready.wait(self._stream)
        torch.cuda.set_stream(self._stream)
        try:
            self.now(task)
        finally:
            torch.cuda.set_stream(callers_stream)

    def in_turn(self, call_library: Callable[[], Any], is_async: bool) -> Any:
        """Make a call of NCCL's, in order with ours. A job may wait for its last call alone."""
        made = []

        def task() -> None:
            made.append(call_library())
            if is_async and made[0] is not None:
                made[0].get_future().wait()  # holds back the stream, and not the host

        if is_async:
            self._on_its_own_stream(task)
        else:
            self.now(task)
        return made[0]

    def close(self) -> None:
        """Free the memory once no peer has it mapped, or else leave it to the process's end."""
        with suppress(RuntimeError), torch.cuda.device(self.device):
            self.now(lambda: None)
            torch.cuda.current_stream().synchronize()
            while self._mapped:
                runtime.close_handle(self._mapped.pop())
            options = dist.BarrierOptions()
            options.timeout = _FAREWELL
            options.device = torch.device("cpu")
            self._library.barrier(options).wait()
            for allocation in (self._allocation, *self._uploads):
                allocation.free()


@cache
def stream_for_setting_up(device: torch.device) -> torch.cuda.Stream:
    """Return a stream that is never captured, and never waits for the job's work."""
    return runtime.new_stream(device)

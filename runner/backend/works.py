"""The handles that a process group's methods return."""

import time
from concurrent import futures
from datetime import timedelta

import torch
import torch.distributed as dist

Tensors = list[torch.Tensor]
_NO_TIMEOUT = timedelta(0)


class Finished(dist.Work):
    """A call without `async_op`. It is complete, or it is queued on the caller's own stream."""

    def wait(self, timeout: timedelta = _NO_TIMEOUT) -> bool:
        return True

    def is_completed(self) -> bool:
        return True


class OnThread(dist.Work):
    def __init__(self, task: futures.Future[None], results: Tensors) -> None:
        super().__init__()
        self._task = task
        self._results = results

    def wait(self, timeout: timedelta = _NO_TIMEOUT) -> bool:
        if not futures.wait([self._task], timeout.total_seconds() or None).done:
            raise dist.DistBackendError(f"busbench: the collective did not end within {timeout}")
        self._task.result()
        return True

    def is_completed(self) -> bool:
        return self._task.done()

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> BaseException | None:
        return self._task.exception() if self._task.done() else None

    def result(self) -> Tensors:
        self.wait()
        return self._results

    def get_future(self) -> torch.futures.Future[Tensors]:
        """Wait for the call, so that the future's callbacks run in the program's own order.

        A callback may make a call too. Run on the group's thread, it would come before the
        program's next call on some ranks, and after it on others.
        """
        future: torch.futures.Future[Tensors] = torch.futures.Future()
        future.set_result(self.result())
        return future


class OnStream(dist.Work):
    """As with NCCL, `wait` holds back the current stream, and the host only with a timeout."""

    def __init__(self, stream: torch.cuda.Stream, results: Tensors) -> None:
        super().__init__()
        self._stream = stream
        self._end = stream.record_event()
        self._results = results

    def wait(self, timeout: timedelta = _NO_TIMEOUT) -> bool:
        self.synchronize()
        deadline = time.monotonic() + timeout.total_seconds()
        while timeout and not self.is_completed():
            if time.monotonic() > deadline:
                raise dist.DistBackendError(
                    f"busbench: the collective did not end within {timeout}"
                )
            time.sleep(1e-4)
        return True

    def synchronize(self) -> None:
        self._end.wait(torch.cuda.current_stream(self._stream.device_index))

    def block_current_stream(self) -> None:
        self.synchronize()

    def is_completed(self) -> bool:
        return bool(self._end.query())

    def result(self) -> Tensors:
        return self._results

    def get_future(self) -> torch.futures.Future[Tensors]:
        future: torch.futures.Future[Tensors] = torch.futures.Future(devices=[self._stream.device])
        with torch.cuda.stream(self._stream):  # whoever uses the future waits for this stream
            future.set_result(self._results)
        return future


FINISHED = Finished()

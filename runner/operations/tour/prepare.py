"""Prepare one step of the two-device tour, in the plain PyTorch that a script would use."""

from collections import Counter
from collections.abc import Callable

import torch

from runner.harness.worker import data
from runner.harness.worker.context import CPU, Context
from runner.model.case import Case
from runner.operations.tour.plan import TourPoint
from runner.operations.tour.steps import OTHER_DEVICE, STEPS, Step
from runner.operations.transfers import modes
from runner.operations.transfers.memory import host_bytes

# The pattern's origins for tensor a, for tensor b and for their sum.
_A, _B, _SUM = [0], [1], [0, 1]


def prepare(point: TourPoint, context: Context) -> Case:
    step = STEPS[point.variant or ""]
    if step.kind == "sync":
        return Case(lambda: _first_sync(context), nbytes=0, once=True)
    tour = _Tour(point, context, step)
    builders = {"create": tour.create, "copy": tour.copy, "sum": tour.sum, "back": tour.back}
    return builders[step.kind]()


def _first_sync(context: Context) -> None:
    """In a fresh worker, this is what creates the devices' contexts."""
    for rank in range(2):
        device = context.device(rank)
        getattr(torch, device.type).synchronize(device)


class _Tour:
    """Tensor a starts on device 0 and tensor b on device 1."""

    def __init__(self, point: TourPoint, context: Context, step: Step) -> None:
        assert point.dtype and point.size_bytes
        mode = modes.known().get(point.transfer or "")
        self.step = step
        self.nbytes = point.size_bytes
        self.pinned = mode is not None and mode.pinned
        self.dtype: torch.dtype = getattr(torch, point.dtype)
        self.pattern = data.pattern(2, self.dtype, "sum")
        self.devices = {"host": CPU, "0": context.device(0), "1": context.device(1)}
        self.node = point.numa_node
        needs: Counter[torch.device] = Counter()
        for place in step.buffers:
            needs[self.devices[place]] += self.nbytes
        context.require(needs)

    def create(self) -> Case:
        made: list[torch.Tensor] = []

        def call() -> None:
            made.clear()
            made.extend(self._tensor("host", origins) for origins in (_A, _B))

        def check() -> int:
            return self._wrong(made[0], _A) + self._wrong(made[1], _B)

        return Case(call, nbytes=2 * self.nbytes, poison=made.clear, check=check)

    def copy(self) -> Case:
        # A copy from a device moves that device's tensor. A copy from the host brings it there.
        owner = self.step.dst if self.step.src == "host" else self.step.src
        origins = _B if owner == "1" else _A
        source = self._tensor(self.step.src, origins)
        destination = self._tensor(self.step.dst)
        return self._into(destination, origins, lambda: destination.copy_(source))

    def sum(self) -> Case:
        total, add = self._adder(self.step.dst, self.step.src != self.step.dst)
        return self._into(total, _SUM, add, flops=len(total))

    def back(self) -> Case:
        total, add = self._adder(self.step.src, self.step.crossed)
        add()
        if not self.step.fresh:
            destination = self._tensor("host")
            return self._into(destination, _SUM, lambda: destination.copy_(total))
        made: list[torch.Tensor] = []

        def call() -> None:
            made.clear()
            made.append(self._tensor("host").copy_(total))

        return Case(
            call, nbytes=self.nbytes, poison=made.clear, check=lambda: self._wrong(made[0], _SUM)
        )

    def _adder(self, place: str, crossing: bool) -> tuple[torch.Tensor, Callable[[], object]]:
        """Return a tensor for a + b on the device `place`, and a call that computes the sum.

        With `crossing`, the second operand lies on the other device.
        """
        here, there = (_A, _B) if place == "0" else (_B, _A)
        own = self._tensor(place, here)
        total = self._tensor(place)
        if not crossing:
            other = self._tensor(place, there)
            return total, lambda: torch.add(own, other, out=total)
        other = self._tensor(OTHER_DEVICE[place], there)
        return total, lambda: total.copy_(other).add_(own)

    def _into(
        self, output: torch.Tensor, origins: list[int], call: Callable[[], object], flops: int = 0
    ) -> Case:
        on_gpus = output.is_cuda and self.step.src != "host"
        return Case(
            call,
            nbytes=self.nbytes,
            poison=lambda: data.poison(output),
            check=lambda: self._wrong(output, origins),
            flops=flops,
            device=output.device,
            launches=2 if on_gpus else None,
        )

    def _tensor(self, place: str, origins: list[int] | None = None) -> torch.Tensor:
        if place == "host":
            tensor = host_bytes(self.nbytes, self.pinned, self.node).view(self.dtype)
        else:
            count = self.nbytes // self.dtype.itemsize
            tensor = torch.empty(count, dtype=self.dtype, device=self.devices[place])
        return tensor if origins is None else data.fill(tensor, self.pattern.period(origins))

    def _wrong(self, tensor: torch.Tensor, origins: list[int]) -> int:
        crossed = "host" not in (self.step.src, self.step.dst) and self.step.src != self.step.dst
        return data.count_wrong(tensor, self.pattern.period(origins), through_host=crossed)

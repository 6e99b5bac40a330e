"""Queue a schedule's steps on GPUs. A lane is a stream that runs the moves of some ranks."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

import torch

from runner.collectives.executors import Work, arithmetic
from runner.collectives.lowering import Move, Place
from runner.collectives.staging import Hop, Phases, stage
from runner.gpu.program import Program, Stream

_LINK_STREAMS = 16


def phases_and_extents(work: Work) -> tuple[list[Phases], list[int]]:
    """Kernels reach other ranks' memory directly, so they need no hops and no staging."""
    if work.point.transfer == "kernel":
        return [Phases(moves=moves) for moves in work.lowered.steps], work.lowered.extents
    return stage(work.lowered)


def kernel(
    work: Work, moves: Sequence[Move], address: Callable[[Place], int], device: torch.device
) -> Callable[[], object]:
    from runner.kernels import step

    rows = [
        step.Row(
            [*map(address, move.sources)],
            [*map(address, move.destinations)],
            move.length,
            work.divisor(move),
        )
        for move in moves
    ]
    linked = work.point.placement == "dedicated" or work.point.variant == "separate"
    return step.launcher(rows, work.dtype, work.reduce_op, device, interleave=linked)


def own_hops(phases: Phases, ranks: Collection[int]) -> tuple[list[Hop], list[Hop]]:
    fetches = [hop for hop in phases.fetches if hop.destination.rank in ranks]
    return fetches, [hop for hop in phases.sends if hop.source.rank in ranks]


class Lane:
    def __init__(
        self,
        work: Work,
        program: Program,
        stream: Stream,
        arenas: dict[int, torch.Tensor],
        bases: Sequence[int],
        devices: Sequence[torch.device] = (),
        bounce: torch.Tensor | None = None,
    ) -> None:
        """`arenas` are this lane's ranks'; `bases` are every rank's address.

        With `bounce`, hops go through that host memory, between the ranks' `devices`.
        """
        self.work, self.program, self.stream = work, program, stream
        self.arenas, self.bases, self.devices, self.bounce = arenas, bases, devices, bounce
        self._links: dict[torch.device, list[Stream]] = defaultdict(list)

    def address(self, place: Place) -> int:
        return self.bases[place.rank] + place.start * self.work.dtype.itemsize

    def add(self, phases: Phases) -> None:
        fetches, sends = own_hops(phases, self.arenas)
        moves = [move for move in phases.moves if move.rank in self.arenas]
        self._hop(fetches)
        if moves and self.work.point.transfer == "kernel":
            launch = kernel(self.work, moves, self.address, self.stream.device)
            self.program.launch(self.stream, launch)
        else:
            for call in arithmetic.calls(self.work, moves, self.arenas):
                self.program.launch(self.stream, call)
        self._hop(sends)

    def _hop(self, hops: list[Hop]) -> None:
        """Each hop gets a stream of its own, so that links overlap."""
        if self.bounce is None:
            own = self.stream.device
            ends = [[self._link(own, number)] for number in range(len(hops))]
        else:
            ends = [
                [self._link(self.devices[place.rank], number) for place in hop[:2]]
                for number, hop in enumerate(hops)
            ]
        offset = 0
        with self.program.branch(self.stream, (stream for pair in ends for stream in pair)):
            for hop, streams in zip(hops, ends, strict=True):
                source, destination = self.address(hop.source), self.address(hop.destination)
                nbytes = hop.length * self.work.dtype.itemsize
                if self.bounce is None:
                    self.program.copy(source, destination, nbytes, streams[0])
                else:
                    route = source, self.bounce.data_ptr() + offset, destination
                    pinned = self.work.point.transfer == "pinned"
                    self.program.bounce(route, nbytes, streams[0], streams[1], pinned)
                    offset += nbytes

    def _link(self, device: torch.device, number: int) -> Stream:
        links = self._links[device]
        if not links and device == self.stream.device:
            links.append(self.stream)
        while len(links) <= number % _LINK_STREAMS:
            links.append(self.program.streams.take(device))
        return links[number % _LINK_STREAMS]

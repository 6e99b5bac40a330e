"""Which copies run together. No torch here: the supervisor plans from this."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

from runner.model.errors import UsageError
from runner.model.job import Job

HOST = "host"
READ = "_read"  # ends the variants in which the receiving GPU drives each copy
# A background copy is this large, so that the link rarely idles and the GIL is rarely taken.
LEAST_LOAD_BYTES = 128 << 20
_BETWEEN = ("alone", "bidirectional", "all_to_one", "one_to_all")
VARIANTS = {
    "host_to_device": ("alone", "bidirectional", "all", "all_bidirectional"),
    "device_to_host": ("alone", "bidirectional", "all", "all_bidirectional"),
    "device_local": ("alone", "all"),
    "device_to_device": (*_BETWEEN, *(variant + READ for variant in _BETWEEN)),
}


class Route(NamedTuple):
    """Each end is a rank's number or `HOST`."""

    src: str
    dst: str

    @property
    def operation(self) -> str:
        if HOST in self:
            return "host_to_device" if self.src == HOST else "device_to_host"
        return "device_local" if self.src == self.dst else "device_to_device"

    @property
    def ranks(self) -> list[int]:
        return [int(end) for end in self if end != HOST]


class Traffic(NamedTuple):
    """One row: the `timed` copies, while the `background` copies keep their links busy."""

    operation: str
    label: Route
    timed: list[Route]
    background: list[Route]


def chooser(job: Job, routes: Sequence[Route]) -> Callable[[Route], bool]:
    """Return a test of whether the job's `src` and `dst` allow a route.

    Raise `UsageError` if there are `routes` and the job allows none of them.
    """

    def asked_for(route: Route) -> bool:
        ends = zip(route, (job.src, job.dst), strict=True)
        return all(rank is None or end in (HOST, str(rank)) for end, rank in ends)

    if routes and not any(map(asked_for, routes)):
        raise UsageError(f"{job.operation} has no route with src={job.src} and dst={job.dst}")
    return asked_for


def patterns(operation: str, variant: str, ranks: int) -> Iterator[Traffic]:
    """Yield a row for each copy under the load of the copies that run with it.

    After the rows of several copies that run together comes a row for their total.
    """
    for total, routes in _sets(operation, variant.removesuffix(READ), [*map(str, range(ranks))]):
        for route in routes:
            others = [other for other in routes if other != route]
            yield Traffic(route.operation, label=route, timed=[route], background=others)
        if len(routes) > 1:
            yield Traffic(routes[0].operation, label=total, timed=routes, background=[])


def _sets(operation: str, variant: str, ranks: list[str]) -> list[tuple[Route, list[Route]]]:
    """Return the sets of simultaneous copies, each with the label of its total."""

    def usual(rank: str) -> Route:
        ends = {"host_to_device": (HOST, rank), "device_to_host": (rank, HOST)}
        return Route(*ends.get(operation, (rank, rank)))

    def both(a: str, b: str) -> tuple[Route, list[Route]]:
        return Route(f"{a}+{b}", f"{a}+{b}"), [Route(a, b), Route(b, a)]

    between = operation == "device_to_device"
    if variant == "alone":
        pairs = [Route(*pair) for pair in permutations(ranks, 2)] if between else map(usual, ranks)
        return [(route, [route]) for route in pairs]
    if variant == "bidirectional":
        if between:
            return [both(a, b) for a, b in combinations(ranks, 2)]
        return [both(HOST, rank) for rank in ranks]
    if variant == "all":
        return [(usual("all"), [usual(rank) for rank in ranks])]
    if variant == "all_bidirectional":
        label, _ = both(HOST, "all")
        routes = [route for rank in ranks for route in (Route(HOST, rank), Route(rank, HOST))]
        return [(label, routes)]
    if variant == "all_to_one":
        return [(Route("all", one), [Route(r, one) for r in ranks if r != one]) for one in ranks]
    return [(Route(one, "all"), [Route(one, r) for r in ranks if r != one]) for one in ranks]

"""The fastest schedule that a search finds for topology=, at each size."""

from runner.model import limits
from runner.model.errors import Unsupported
from runner.model.topology import Topology
from runner.schedules.language import Schedule


def all_reduce(n: int, topology: Topology, size_bytes: int, in_place: bool) -> Schedule:
    return _best("all_reduce", topology, size_bytes, in_place)


def all_gather(n: int, topology: Topology, size_bytes: int, in_place: bool) -> Schedule:
    return _best("all_gather", topology, size_bytes, in_place)


def reduce_scatter(n: int, topology: Topology, size_bytes: int, in_place: bool) -> Schedule:
    return _best("reduce_scatter", topology, size_bytes, in_place)


def broadcast(n: int, root: int, topology: Topology, size_bytes: int, in_place: bool) -> Schedule:
    return _best("broadcast", topology, size_bytes, in_place, root)


def reduce(n: int, root: int, topology: Topology, size_bytes: int, in_place: bool) -> Schedule:
    return _best("reduce", topology, size_bytes, in_place, root)


def all_to_all(n: int, topology: Topology, size_bytes: int) -> Schedule:
    return _best("all_to_all", topology, size_bytes, in_place=False)


def all_to_all_v(n: int) -> Schedule:
    raise Unsupported("the search takes all slices to be equal, so it has no all_to_all_v")


def _best(
    collective: str, topology: Topology, size_bytes: int, in_place: bool, root: int = 0
) -> Schedule:
    if topology.gpus > limits.SEARCHED_GPUS or len(topology.links) > limits.SEARCHED_LINKS:
        raise Unsupported(
            f"the search takes up to {limits.SEARCHED_GPUS} GPUs and {limits.SEARCHED_LINKS} "
            f"links, and {topology.name} has {topology.gpus} and {len(topology.links):,}"
        )
    # Listing the strategies imports this file, and should not wait for SciPy.
    from runner.schedules.search import best

    return best.schedule(collective, topology, size_bytes, root, in_place)

"""Settle how the ranks of a point share a GPU."""

from typing import TypeVar

from runner.model import limits
from runner.model.point import Point
from runner.model.rank_map import MPS, STREAMS, TURNS, RankMap

P = TypeVar("P", bound=Point)


def settled(point: P) -> P:
    """Return `point` with its `sharing`. It must know whether each rank has a process."""
    if point.placement != "shared":
        return point
    if not point.process_per_rank:
        return point.replace(sharing=STREAMS)
    if point.rank_map.mps is None:
        return point.replace(sharing=TURNS)
    return point.replace(sharing=MPS).refuse(_why_no_mps(point.rank_map))


def _why_no_mps(rank_map: RankMap) -> str | None:
    if rank_map.ranks_on_a_gpu > limits.MPS_CLIENTS:
        return f"MPS serves at most {limits.MPS_CLIENTS} processes on a GPU"
    if rank_map.mps == "running":
        return None
    if rank_map.launched:
        return (
            "a launcher's processes cannot share a private MPS server; start one on each node "
            "first, with nvidia-cuda-mps-control -d"
        )
    return rank_map.machine.no_mps

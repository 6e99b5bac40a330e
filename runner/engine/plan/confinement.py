"""Refuse a run whose ranks must reach GPUs that the launcher has closed to them.

With ConstrainDevices, Slurm's --gpus-per-task keeps each task from opening its neighbours' GPUs.
NCCL still chooses peer access between them, and then fails with "invalid device ordinal".
"""

from collections.abc import Iterable, Sequence

from runner.model.errors import UsageError
from runner.model.point import Point
from runner.model.rank_map import Process, RankMap


def refuse_confined_gpus(points: Iterable[Point], processes: Sequence[Process]) -> None:
    rank_maps = {id(point.rank_map): point.rank_map for point in points if _uses_peers(point)}
    for rank_map in rank_maps.values():
        for name, ranks in zip(rank_map.host_names, rank_map.nodes, strict=True):
            if _is_confined(rank_map, ranks, processes):
                raise UsageError(
                    f"on {name}, each task may open only its own GPU, so NCCL would fail within "
                    "the node. Let every task open all of the node's GPUs: with srun, give "
                    "--gpus-per-node=N in place of --gpus-per-task, or add "
                    "--gres-flags=allow-task-sharing or --gpu-bind=none"
                )


def _uses_peers(point: Point) -> bool:
    """Return whether the point's processes would reach into each other's GPUs."""
    if point.refused or point.placement == "cpu":
        return False
    switched_off = "NCCL_P2P_DISABLE=1" in (getattr(point, "library_env", None) or "").split()
    return point.rank_map.launched and point.process_per_rank and not switched_off


def _is_confined(rank_map: RankMap, ranks: Sequence[int], processes: Sequence[Process]) -> bool:
    """Return whether any of these ranks, which share a node, cannot open another rank's GPU."""
    on_node = [processes[rank_map.members[rank]] for rank in ranks]
    used = [
        process.machine.gpus[rank_map.gpu(rank)].uuid
        for process, rank in zip(on_node, ranks, strict=True)
    ]
    # Where the driver's list lacks a process's own GPU, as under MIG or ROCm, it tells nothing.
    return any(
        uuid in process.permitted_gpus and not process.permitted_gpus.issuperset(used)
        for process, uuid in zip(on_node, used, strict=True)
    )

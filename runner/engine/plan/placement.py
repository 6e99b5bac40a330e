"""Place a job's ranks on the available devices, group by group."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Literal

from runner.harness.multinode import launcher_env
from runner.model import groups, limits
from runner.model.errors import UsageError
from runner.model.job import Job
from runner.model.machine import Machine, hardware_name
from runner.model.operation import Operation
from runner.model.rank_map import Process, RankMap
from runner.model.topology import Topology
from runner.model.units import counted


def place(
    job: Job, operation: Operation, processes: Sequence[Process], launcher: str | None
) -> list[list[RankMap]]:
    """Return, for each round, the rank maps of the groups that run at once in it."""
    topology = job.wiring
    if topology is None:
        return _rounds(job, operation, processes, launcher)
    if job.gpus is None and not launcher:
        job = job.replace(gpus=topology.gpus)
    rounds = _rounds(job, operation, processes, launcher)
    for rank_map in chain.from_iterable(rounds):
        _require_ranks_of(topology, rank_map, launcher)
    return rounds


def _require_ranks_of(topology: Topology, rank_map: RankMap, launcher: str | None) -> None:
    if rank_map.ranks == topology.gpus:
        return
    who = f"a group of group={rank_map.group} has" if rank_map.group else f"{launcher} started"
    raise UsageError(
        f"the topology {topology.name} has {topology.gpus} GPUs, and {who} "
        f"{counted(rank_map.ranks, 'rank')}. A topology describes the ranks of one collective"
    )


def _rounds(
    job: Job, operation: Operation, processes: Sequence[Process], launcher: str | None
) -> list[list[RankMap]]:
    on_cpu = _runs_on_cpu(job, processes)
    if not operation.spans_hosts:
        return [_one_group_per_node(job, operation, processes, launcher, on_cpu)]
    if launcher:
        _require_launched_ranks(job, processes, launcher)
    else:
        processes, _ = _ranks_on_node(job.gpus, operation, processes, node=(0,))
    whole = _rank_map(job, processes, range(len(processes)), on_cpu, launched=bool(launcher))
    if job.group == groups.ALL:
        return [[whole]]
    # One node makes no pair. Planning then gives the whole job's points as unsupported rows.
    return _grouped(job, whole, processes) or [[replace(whole, group=job.group, group_index=0)]]


def _one_group_per_node(
    job: Job, operation: Operation, processes: Sequence[Process], launcher: str | None, on_cpu: bool
) -> list[RankMap]:
    """Place an operation that stays within a node, such as a copy, on every node."""
    nodes = _nodes(processes)
    wanted = job.gpus
    if launcher and len(nodes) > 1 and job.gpus == len(processes):
        wanted = None  # `gpus` counts all nodes' ranks, so it is meant for the run's collectives
    rank_maps = []
    for index, name in enumerate(sorted(nodes)):
        ranks, seen_by = _ranks_on_node(wanted, operation, processes, nodes[name])
        rank_map = _rank_map(job, ranks, seen_by, on_cpu, launched=False)
        if job.group == groups.NODE or len(nodes) > 1:
            rank_map = replace(rank_map, group=groups.NODE, group_index=index)
        rank_maps.append(rank_map)
    return rank_maps


def _require_launched_ranks(job: Job, processes: Sequence[Process], launcher: str) -> None:
    """Refuse a `gpus` that is not the number of processes that the launcher started."""
    if job.gpus in (None, len(processes)):
        return
    advice = "its count of nodes and of processes on each"
    if launcher == launcher_env.TORCHRUN:
        advice += ", and that all nodes use one rendezvous address"
    raise UsageError(
        f"gpus={job.gpus} was asked for; {launcher} started {counted(len(processes), 'rank')} "
        f"on {counted(len(_nodes(processes)), 'node')}. Check {advice}; or leave gpus out"
    )


def _grouped(job: Job, whole: RankMap, processes: Sequence[Process]) -> list[list[RankMap]]:
    """Divide all of the job's ranks into its groups, round by round."""
    rounds: Sequence[Sequence[groups.Ranks]]
    if job.members:  # a replay lists its groups
        rounds = [job.members]
    else:
        rounds = groups.rounds(job.group, _nodes(processes), job.group_size, job.rounds)
    indices = count()
    placed = []
    for round_ in rounds:
        groups_on_node: Counter[int] = Counter()
        for members in round_:
            groups_on_node.update({processes[member].node for member in members})
        rank_maps = []
        for members in round_:
            ranks = [processes[member] for member in members]
            rank_map = _rank_map(job, ranks, members, whole.on_cpu, whole.launched)
            cores = max(1, rank_map.machine.cores // groups_on_node[ranks[0].node])
            rank_maps.append(
                replace(
                    rank_map,
                    machine=replace(rank_map.machine, cores=cores),
                    # A GPU that another group uses too counts as shared.
                    placement="shared" if whole.placement == "shared" else rank_map.placement,
                    sharers=whole.ranks_on_a_gpu if whole.mps else None,
                    mps=whole.mps,
                    group=job.group,
                    group_index=next(indices),
                )
            )
        placed.append(rank_maps)
    return placed


def _nodes(processes: Sequence[Process]) -> dict[str, tuple[int, ...]]:
    """Return the ranks on each node, by the host name that the node's first process reports."""
    by_number = defaultdict(list)
    for rank, process in enumerate(processes):
        by_number[process.node].append(rank)
    return {processes[ranks[0]].machine.host: tuple(ranks) for ranks in by_number.values()}


def _runs_on_cpu(job: Job, processes: Sequence[Process]) -> bool:
    wanted = job.device.name
    without_gpu = next((process.machine for process in processes if not process.machine.gpus), None)
    if without_gpu and wanted not in ("cpu", "auto"):
        where = f"on {without_gpu.host}, " if len(processes) > 1 else ""
        raise UsageError(
            f"device={wanted} needs a GPU, and {where}{without_gpu.no_gpu}. Or use device=cpu"
        )
    return wanted == "cpu" or without_gpu is not None


def _ranks_on_node(
    ranks: int | None, operation: Operation, processes: Sequence[Process], node: Sequence[int]
) -> tuple[list[Process], list[int]]:
    """Deal ranks to the GPUs that the processes in `node` see.

    Return a process for each rank, as if a launcher had started one there. Also return, for each
    rank, the number of the real process that sees its GPU.
    """
    seen: dict[str, tuple[int, int]] = {}  # for each GPU, a process and the GPU's index in it
    for member in node:
        for index, gpu in enumerate(processes[member].machine.gpus):
            seen.setdefault(gpu.uuid, (member, index))
    ranks = ranks or operation.default_ranks(len(seen))
    if ranks > limits.RANKS_ON_ONE_MACHINE:
        raise UsageError(
            f"gpus={ranks} is above the limit of {limits.RANKS_ON_ONE_MACHINE} on one machine"
        )
    places = list(seen.values()) or [(node[0], 0)]
    chosen = [places[rank % len(places)] for rank in range(ranks)]
    placed = [replace(processes[member], local_rank=index) for member, index in chosen]
    return placed, [member for member, _ in chosen]


def _rank_map(
    job: Job, processes: Sequence[Process], members: Sequence[int], on_cpu: bool, launched: bool
) -> RankMap:
    """Return one group's rank map. `processes` and `members` have an entry for each rank."""
    _refuse_unknown_ranks(job, len(processes))
    machine = processes[0].machine
    if job.numa_node not in (None, *machine.numa_nodes):
        raise UsageError(
            f"numa_node={job.numa_node}: the nodes with memory are {machine.numa_nodes}"
        )
    nodes = _nodes(processes)
    without_gpus = RankMap(
        machine=machine,
        placement="cpu",
        gpus=(None,) * len(processes),
        nodes=tuple(nodes.values()),
        host_names=tuple(nodes),
        hardware=machine.cpu,
        launched=launched,
        members=tuple(members),
    )
    if on_cpu:
        return without_gpus

    indices = tuple(process.local_rank % len(process.machine.gpus) for process in processes)
    used = [process.machine.gpus[index] for process, index in zip(processes, indices, strict=True)]
    distinct = len({gpu.uuid for gpu in used})
    if job.device.name == "cuda" and distinct < len(processes):
        raise UsageError(
            f"device=cuda needs a GPU for each of {len(processes)} ranks and found {distinct}. "
            f"Use gpus={distinct}, or device=cuda_shared to let ranks share"
        )
    machines = tuple(process.machine for process in processes)
    see_different_gpus = len({tuple(gpu.uuid for gpu in each.gpus) for each in machines}) > 1
    return replace(
        without_gpus,
        placement="dedicated" if distinct == len(processes) else "shared",
        gpus=indices,
        hardware=hardware_name(gpu.name for gpu in used),
        views=machines if len(nodes) == 1 and see_different_gpus else (),
        mps=_mps_server(job, machines),
    )


def _mps_server(job: Job, machines: Sequence[Machine]) -> Literal["private", "running"] | None:
    if all(machine.mps for machine in machines):
        return "running"
    return "private" if job.device.mps else None


def _refuse_unknown_ranks(job: Job, ranks: int) -> None:
    named = {"root": job.root, "src": job.src, "dst": job.dst, "straggler.rank": job.straggler.rank}
    for key, rank in named.items():
        if rank is not None and rank >= ranks:
            raise UsageError(f"{key}={rank} is not one of the ranks 0 to {ranks - 1}")

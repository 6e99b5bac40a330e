"""Place a job's ranks on the devices that there are, group by group."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from runner.harness.multinode import launcher_env
from runner.model import groups, limits
from runner.model.errors import UsageError
from runner.model.job import Job
from runner.model.machine import hardware_name
from runner.model.operation import Operation
from runner.model.topology import Process, Topology
from runner.model.units import counted

Round = list[Topology]  # groups that run at once


def place(
    job: Job, operation: Operation, processes: Sequence[Process], launcher: str | None
) -> list[Round]:
    nodes = _nodes(processes)
    on_cpu = _on_cpu(job, processes)
    if not operation.spans_hosts:
        named = job.group == groups.NODE or len(nodes) > 1
        # Under a launcher, `gpus` may be meant for the run's collectives.
        wanted = None if launcher and job.gpus == len(processes) and len(nodes) > 1 else job.gpus
        found = []
        for index, name in enumerate(sorted(nodes)):
            ranks, seen_by = _as_if_started_there(wanted, operation, processes, nodes[name])
            node = _topology(job, ranks, seen_by, on_cpu)
            found.append(replace(node, group=groups.NODE, group_index=index) if named else node)
        return [found]
    if not launcher:
        processes = _as_if_started_there(job.gpus, operation, processes, (0,))[0]
        nodes = _nodes(processes)
    elif job.gpus not in (None, len(processes)):
        checks = "its count of nodes and of processes on each"
        if launcher == launcher_env.TORCHRUN:
            checks += ", and that all nodes use one rendezvous address"
        raise UsageError(
            f"gpus={job.gpus} was asked for; {launcher} started {counted(len(processes), 'rank')} "
            f"on {counted(len(nodes), 'node')}. Check {checks}; or leave gpus out"
        )
    whole = _topology(job, processes, range(len(processes)), on_cpu, bool(launcher))
    if job.group == groups.ALL:
        return [[whole]]
    rounds: list[Round] = []
    index = 0
    listed = [job.members] if job.members else None
    for members in listed or groups.rounds(job.group, nodes, job.group_size, job.rounds):
        sharing = Counter(node for own in members for node in {processes[m].node for m in own})
        rounds.append([])
        for own in members:
            part = _topology(job, [processes[m] for m in own], own, on_cpu, bool(launcher))
            cores = max(1, part.machine.cores // sharing[processes[own[0]].node])
            # A GPU that another group is using too is shared all the same.
            placement = "shared" if whole.placement == "shared" else part.placement
            part = replace(part, machine=replace(part.machine, cores=cores), placement=placement)
            rounds[-1].append(replace(part, group=job.group, group_index=index))
            index += 1
    return rounds or [[replace(whole, group=job.group, group_index=0)]]


def _nodes(processes: Sequence[Process]) -> dict[str, tuple[int, ...]]:
    """Each node's processes, under the name that the first of them gives it."""
    by_number = defaultdict(list)
    for rank, process in enumerate(processes):
        by_number[process.node].append(rank)
    return {processes[own[0]].machine.host: tuple(own) for own in by_number.values()}


def _on_cpu(job: Job, processes: Sequence[Process]) -> bool:
    wanted = job.device.name
    bare = next((process.machine for process in processes if not process.machine.gpus), None)
    if bare and wanted not in ("cpu", "auto"):
        where = f"on {bare.host}, " * (len(processes) > 1)
        raise UsageError(
            f"device={wanted} needs a GPU, and {where}{bare.no_gpu}. Or use device=cpu"
        )
    return wanted == "cpu" or bool(bare)


def _as_if_started_there(
    ranks: int | None, operation: Operation, processes: Sequence[Process], node: Sequence[int]
) -> tuple[list[Process], list[int]]:
    """Ranks on the GPUs that a node's processes see, and for each the process that sees it."""
    seen: dict[str, tuple[int, int]] = {}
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


def _topology(
    job: Job,
    processes: Sequence[Process],
    members: Sequence[int],
    on_cpu: bool,
    launched: bool = False,
) -> Topology:
    """`processes` has an entry for each rank."""
    for key, rank in (("root", job.root), ("src", job.src), ("dst", job.dst)):
        _check_rank(key, rank, len(processes))
    _check_rank("straggler.rank", job.straggler.rank, len(processes))
    machine, nodes = processes[0].machine, _nodes(processes)
    if job.numa_node not in (None, *machine.numa_nodes):
        raise UsageError(
            f"numa_node={job.numa_node}: the nodes with memory are {machine.numa_nodes}"
        )
    where = tuple(nodes.values()), tuple(nodes)
    if on_cpu:
        no_gpus = (None,) * len(processes)
        return Topology(machine, "cpu", no_gpus, *where, machine.cpu, launched, tuple(members))
    indices = tuple(process.local_rank % len(process.machine.gpus) for process in processes)
    used = [process.machine.gpus[index] for process, index in zip(processes, indices, strict=True)]
    distinct = len({gpu.uuid for gpu in used})
    if job.device.name == "cuda" and distinct < len(processes):
        raise UsageError(
            f"device=cuda needs a GPU for each of {len(processes)} ranks and found {distinct}. "
            f"Use gpus={distinct}, or device=cuda_shared to let ranks share"
        )
    placement = "dedicated" if distinct == len(processes) else "shared"
    hardware = hardware_name(gpu.name for gpu in used)
    views = tuple(process.machine for process in processes) if len(nodes) == 1 else ()
    differ = len({tuple(gpu.uuid for gpu in view.gpus) for view in views}) > 1
    topology = Topology(machine, placement, indices, *where, hardware, launched, tuple(members))
    return replace(topology, views=views) if differ else topology


def _check_rank(key: str, rank: int | None, ranks: int) -> None:
    if rank is not None and rank >= ranks:
        raise UsageError(f"{key}={rank} is not one of the ranks 0 to {ranks - 1}")

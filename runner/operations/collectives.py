"""Plan the collectives: settle every `auto`, or say why a combination cannot run."""

from collections.abc import Iterator

from runner import limits
from runner.collectives import strategies
from runner.collectives.definitions import COLLECTIVES
from runner.config.schema import ITEMSIZE, Config
from runner.harness.case import Operation
from runner.harness.placement import Site
from runner.harness.point import Point
from runner.operations import deferred

_IN_PLACE_IN_TORCH = ("all_reduce", "broadcast", "reduce")
_INHERITED_SETTINGS = (
    "NCCL_ALGO",
    "NCCL_PROTO",
    "NCCL_P2P_DISABLE",
    "NCCL_P2P_LEVEL",
    "NCCL_MIN_NCHANNELS",
    "NCCL_MAX_NCHANNELS",
    "NCCL_NVLS_ENABLE",
)


def plan(job: Config, site: Site) -> Iterator[Point]:
    collective, itemsize = COLLECTIVES[job.operation], ITEMSIZE[job.dtype]
    point = site.point(
        job,
        strategy=job.strategy.name,
        executor=_executor(job, site),
        dtype=job.dtype,
        reduce_op=job.reduce_op if collective.reduces else None,
        root=job.root if collective.rooted else None,
    )
    point = (
        _distributed(point, job, site)
        if point.executor == "distributed"
        else _direct(point, job, site)
    )
    if site.on_cpu:
        threads = site.machine.cores if point.executor == "local" else 1
        point = point.but(threads=job.threads or threads)
    if job.straggler.delay:
        late = site.ranks - 1 if job.straggler.rank is None else job.straggler.rank
        point = point.but(straggler_rank=late, straggler_delay_s=job.straggler.delay)
    if site.ranks == 1 and not point.refused:
        point = point.but(reason="one rank: nothing moves between ranks")
    point = point.refuse(_objection(point, job, site))
    for size in site.sizes(job):
        blocks = collective.blocks(site.ranks)
        nbytes = collective.block_length(size, site.ranks, itemsize) * blocks * itemsize
        least = f"16 bytes for each of {blocks} ranks" if collective.split else f"one {job.dtype}"
        sized = point.but(requested_bytes=size, size_bytes=nbytes)
        yield sized if nbytes else sized.refuse(f"the size is less than {least}")


def _executor(job: Config, site: Site) -> str:
    if job.executor.name != "auto":
        return job.executor.name
    if job.strategy.name == "library" or site.launched:
        return "distributed"
    return "mapped" if job.straggler.delay else "local"


def _distributed(point: Point, job: Config, site: Site) -> Point:
    backend = "gloo" if site.on_cpu else "nccl"
    names = _INHERITED_SETTINGS if backend == "nccl" else ()
    settings = {name: site.machine.variables.get(name) for name in names} | job.env
    listed = " ".join(f"{name}={value}" for name, value in sorted(settings.items()) if value)
    library = point.strategy == "library"
    point = point.but(
        backend=backend,
        library_env=listed or None,
        in_place=library and point.operation in _IN_PLACE_IN_TORCH,
    )
    if backend not in site.machine.backends:
        return point.refuse(f"this build of PyTorch has no {backend}")
    if job.transfer.name != "auto" and not library:
        point = point.but(transfer=job.transfer.name)
        return point.refuse("with executor=distributed the library picks the transfer mode")
    if job.graph and not site.on_cpu:
        return point.but(graph=True).refuse("executor=distributed does not run in a CUDA graph")
    if site.placement == "shared" and not point.refused:
        return point.but(reason="NCCL over sockets, as ranks share a GPU: not NCCL's speed")
    return point


def _direct(point: Point, job: Config, site: Site) -> Point:
    """The local and mapped executors, whose hops follow the transfer mode."""
    machine, mode = site.machine, job.transfer.name
    if site.on_cpu:
        if (
            mode == "kernel"
            and point.executor == "local"
            and not (machine.no_triton or machine.gpus)
        ):
            return point.but(transfer=mode, backend="triton_interpreter")
        point = point.but(transfer="memory" if mode == "auto" else mode)
        return point if mode == "auto" else point.refuse(f"transfer={mode} {site.needs_gpu()}")
    used = {site.gpu(rank) for rank in range(site.ranks)} if point.hosts == 1 else set()
    apart = [(a, b) for a in sorted(used) for b in sorted(used) if not machine.can_address(a, b)]
    if mode == "auto":
        mode = "pinned" if apart else "peer" if machine.no_triton else "kernel"
    point = point.but(
        transfer=mode,
        graph=mode != "pageable" if job.graph is None else job.graph,
        variant="separate" if job.device.separate and point.executor == "local" else None,
    )
    if mode in ("registered", "staged"):
        return point.refuse(
            f"transfer={mode} is for host copies; hops take kernel, peer, pinned or pageable"
        )
    if apart and (mode in ("kernel", "peer") or point.executor == "mapped"):
        return point.refuse(
            f"GPU {apart[0][0]} cannot address GPU {apart[0][1]}; "
            "use transfer=pinned with executor=local, or executor=distributed"
        )
    if mode == "kernel" or point.executor == "mapped":
        point = point.refuse(machine.no_triton)
    if mode in ("pageable", "pinned") and point.executor == "mapped":
        return point.refuse("a bounce through the host needs executor=local")
    if mode == "pageable" and point.graph:
        return point.refuse("pageable copies cannot be part of a CUDA graph")
    return point


def _objection(point: Point, job: Config, site: Site) -> str | None:
    strategy = job.strategy.name
    if strategy == "library":
        if point.executor != "distributed":
            return "strategy=library runs only with executor=distributed"
        if point.operation == "sendrecv" and site.ranks == 1:
            return "the library cannot send to the same rank"
    elif not strategies.builder(strategy, point.operation):
        others = [
            name for name in strategies.describe() if strategies.builder(name, point.operation)
        ]
        return f"{strategy} has no {point.operation}; use {', '.join(others)} or library"
    elif site.ranks > limits.RANKS_IN_A_SCHEDULE:
        return f"schedules go up to {limits.RANKS_IN_A_SCHEDULE} ranks; use strategy=library"
    if point.executor == "local" and site.launched:
        return "executor=local is one process; under torchrun use distributed or mapped"
    if point.executor == "mapped" and point.hosts > 1:
        return "memory cannot be mapped between hosts; use executor=distributed"
    if job.straggler.delay and point.executor == "local":
        return "a straggler needs a process per rank: executor=mapped or distributed"
    if job.straggler.delay and point.timing == "device":
        return "a gate would hide the straggler; use timing=call or steady"
    return None


OPERATIONS = [
    Operation(
        name,
        collective.about,
        plan,
        deferred("runner.collectives.cases"),
        default_ranks=lambda gpus: max(gpus, 2),
        spans_hosts=True,
    )
    for name, collective in COLLECTIVES.items()
]

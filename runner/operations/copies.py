"""Plan the copies: every route that a variant involves, in one transfer mode."""

from collections.abc import Iterator

from runner.config.schema import Config
from runner.errors import UsageError
from runner.harness.case import Operation
from runner.harness.placement import Site
from runner.harness.point import Point
from runner.operations import deferred
from runner.transfers import traffic
from runner.transfers.traffic import BLOCKING, HOST, Route, Scene

_HOST_MODES = ("pinned", "pageable", "registered", "staged", "kernel")
_MODES = {  # the first is what `auto` takes, where it works
    "host_to_device": _HOST_MODES,
    "device_to_host": _HOST_MODES,
    "device_local": ("peer", "kernel"),
    "device_to_device": ("peer", "kernel", "pinned", "pageable"),
}
_ABOUT = {
    "host_to_device": "copy from host memory to each GPU",
    "device_to_host": "copy from each GPU to host memory",
    "device_local": "copy within each GPU",
    "device_to_device": "copy between each ordered pair of ranks",
}


def plan(job: Config, site: Site) -> Iterator[Point]:
    variant = job.variant or "alone"
    scenes = list(traffic.scenes(job.operation, variant, site.ranks))
    if not scenes:
        yield site.point(job, variant=variant).refuse("a pair needs gpus=2 or more")
        return
    chosen = [scene for scene in scenes if any(_asked_for(route, job) for route in scene.timed)]
    if not chosen:
        raise UsageError(f"{job.operation} has no route with src={job.src} and dst={job.dst}")
    for scene in chosen:
        point = _point(job, site, variant, scene)
        for size in site.sizes(job):
            yield point.but(requested_bytes=size, size_bytes=size * len(scene.timed))


def _asked_for(route: Route, job: Config) -> bool:
    ends = zip(route, (job.src, job.dst), strict=True)
    return all(rank is None or end in (HOST, str(rank)) for end, rank in ends)


def _point(job: Config, site: Site, variant: str, scene: Scene) -> Point:
    mode, modes, (src, dst) = job.transfer.name, _MODES[job.operation], scene.label
    point = site.point(job, operation=scene.operation, variant=variant, src=src, dst=dst)
    if site.on_cpu:
        if (job.operation, variant, mode) == ("device_to_device", "alone", "auto"):
            return point.but(transfer="memory", threads=job.threads or site.machine.cores)
        return point.but(transfer=modes[0] if mode == "auto" else mode, streams=job.streams).refuse(
            site.needs_gpu()
        )
    routes = [*scene.timed, *scene.background]
    pairs = [[site.gpu(rank) for rank in route.ranks] for route in routes if HOST not in route]
    apart = next((pair for pair in pairs if not site.machine.can_address(*pair)), None)
    if mode == "auto":
        mode = "pinned" if apart else modes[0]
    touches_host = HOST in routes[0] or mode in ("pinned", "pageable")
    nodes = {site.numa_node(job, route.ranks[0]) for route in scene.timed}
    launches_many = mode == "kernel" or job.streams > 1 or len(scene.timed) > 1
    point = point.but(
        transfer=mode,
        streams=job.streams,
        graph=launches_many and mode not in BLOCKING if job.graph is None else job.graph,
        numa_node=nodes.pop() if touches_host and len(nodes) == 1 else None,
        link_gb_s=_link(site, scene, mode),
    )
    if mode == "staged":
        threads = job.threads or max(1, site.machine.cores // len(routes))
        downloads = all(route.dst == HOST for route in routes)
        point = point.but(threads=min(threads, traffic.DOWNLOAD_THREADS) if downloads else threads)
    if mode not in modes:
        return point.refuse(f"{job.operation} takes transfer={', '.join(modes)}")
    if apart and mode in ("peer", "kernel"):
        return point.refuse(f"GPU {apart[0]} cannot address GPU {apart[1]}; use transfer=pinned")
    if mode in BLOCKING and point.graph:
        return point.refuse(f"{mode} copies need the host, so they cannot be part of a CUDA graph")
    return point.refuse(site.machine.no_triton if mode == "kernel" else None)


def _link(site: Site, scene: Scene, mode: str) -> float | None:
    """The nominal rate of the one link that a single copy crosses, if it is known."""
    if len(scene.timed) > 1:
        return None
    gpus = [site.gpu(rank) for rank in scene.timed[0].ranks]
    if len(gpus) == 1:
        return site.machine.link_gb_s(gpus[0], None)
    return site.machine.link_gb_s(gpus[0], gpus[1]) if mode in ("peer", "kernel") else None


OPERATIONS = [
    Operation(
        name,
        about,
        plan,
        deferred("runner.transfers.copies"),
        traffic.VARIANTS[name],
        (lambda gpus: max(gpus, 2)) if name == "device_to_device" else (lambda gpus: max(gpus, 1)),
    )
    for name, about in _ABOUT.items()
]

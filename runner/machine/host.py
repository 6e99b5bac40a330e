"""The host's cores and memory as this process may use them, and a survey that needs no torch."""

import math
import os
import platform
import resource
import socket
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import psutil

from runner.machine import cards, numa, pcie
from runner.model.machine import Gpu, Machine
from runner.model.variables import allowed

_CGROUPS = Path("/sys/fs/cgroup")
_PACKAGES = ("busbench", "torch", "triton", "numpy", "pandas", "matplotlib", "hydra-core")


def survey() -> Machine:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    virtual = pcie.is_virtual()
    return Machine(
        host=node_name(),
        hostname=None if node_name() == socket.gethostname() else socket.gethostname(),
        system=platform.platform(),
        cpu=cpu_name(),
        cores=cores(),
        memory_bytes=psutil.virtual_memory().total,
        numa_nodes=numa.nodes(),
        versions=versions,
        variables=allowed(os.environ),
        cards=cards.survey(virtual=virtual),
        virtual=virtual,
    )


def add_gpus(machine: Machine, gpus: list[Gpu]) -> None:
    """Give the machine these GPUs, with what Linux shows of their way to the host."""
    machine.gpus = gpus
    for gpu in gpus:
        if gpu.bus_id:
            gpu.pcie_links = pcie.links_to_the_host(gpu.bus_id, machine.virtual)
    bus_ids = [gpu.bus_id for gpu in gpus if gpu.bus_id]
    machine.acs_ports = pcie.acs_ports(bus_ids)
    machine.iommu = pcie.iommu(bus_ids)


def cpu_name() -> str:
    models = [line for line in _read(Path("/proc/cpuinfo")).splitlines() if "model name" in line]
    return models[0].partition(":")[2].strip() if models else platform.machine()


def node_name() -> str:
    """Return the name that `scontrol` knows this node by, or outside Slurm the host's name."""
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def boot_id() -> str:
    """Return an id that is the same for all processes that share this machine's memory."""
    return _read(Path("/proc/sys/kernel/random/boot_id")) or socket.gethostname()


def cores() -> int:
    """Return the number of cores that this process's affinity and CPU quotas allow."""
    count = len(os.sched_getaffinity(0))
    for group in _groups("cpu"):
        if version_2 := _read(group / "cpu.max"):
            quota, period = version_2.split()
        else:
            quota = _read(group / "cpu.cfs_quota_us")
            period = _read(group / "cpu.cfs_period_us")
        if quota.isdigit() and period.isdigit():
            count = min(count, math.ceil(int(quota) / int(period)))
    return count


def free_memory() -> int:
    """Return the bytes that can be taken without swapping, within every container's limit."""
    free = psutil.virtual_memory().available
    for group in _groups("memory"):
        limit = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        used = _read(group / "memory.current") or _read(group / "memory.usage_in_bytes")
        if limit.isdigit() and used.isdigit():
            words = _read(group / "memory.stat").split()
            stats = dict(zip(words[::2], words[1::2], strict=False))
            cache = int(stats.get("total_inactive_file") or stats.get("inactive_file") or 0)
            free = min(free, int(limit) - int(used) + cache)
    return max(free, 0)


def free_address_space() -> int | None:
    """Return the bytes that `ulimit -v` still leaves this process, or None without a limit."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit == resource.RLIM_INFINITY:
        return None
    return max(0, limit - int(psutil.Process().memory_info().vms))


def _groups(controller: str) -> Iterator[Path]:
    """Yield this process's control groups (version 1 or 2) and their ancestors."""
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (_CGROUPS / controllers / folder for folder in (own, *own.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""

"""Show devices, links, versions, and what can run here. Under a launcher, show each node."""

from collections.abc import Iterator

from runner.cli.nodes import on_every_node
from runner.cli.parser import Parser
from runner.harness.supervisor import supervisor
from runner.harness.supervisor.pool import Pool, PoolError
from runner.machine import host, nvml
from runner.model import differences
from runner.model.machine import Gpu, Machine
from runner.model.rank_map import of_nodes
from runner.model.units import counted, format_size
from runner.operations import libraries


def main(arguments: list[str]) -> int:
    return on_every_node(_command, arguments)


def _command(arguments: list[str], pool: Pool) -> int:
    Parser("info", __doc__).parse(arguments)
    try:  # a worker asks torch, so a broken installation is something to report
        machines = of_nodes(supervisor.survey(pool))
        abilities = _abilities(machines[0])
    except PoolError as error:
        if pool.launcher:
            raise
        machines = [host.survey()]
        abilities = {"nothing": f"torch is missing or broken: {error}"}
        host.add_gpus(machines[0], nvml.survey()[1])
    free = "" if pool.launcher else f" ({format_size(host.free_memory())} free)"
    alike: dict[tuple[str, str], list[str]] = {}
    for machine in machines:
        text = "\n".join(_description(machine, free))
        alike.setdefault((machine.system, text), []).append(machine.host)
    for (system, text), names in alike.items():
        print(f"Host      {', '.join(names)}: {system}\n{text}\n")
    if len(machines) > 1:
        print("What differs between nodes")
        for line in [each.text for each in differences.between(machines)] or ["nothing"]:
            print(f"  {line}")
        print()
    print(f"What can run {f'on {machines[0].host}' if len(machines) > 1 else 'here'}")
    for what, answer in abilities.items():
        print(f"  {what:<22}{answer}")
    return 0


def _description(machine: Machine, free: str) -> Iterator[str]:
    cores, nodes = counted(machine.cores, "core"), counted(len(machine.numa_nodes), "NUMA node")
    yield f"CPU       {machine.cpu}, {cores}, {format_size(machine.memory_bytes)}{free}, {nodes}"
    for index, gpu in enumerate(machine.gpus):
        links = _pcie(gpu)
        links += [f"C2C to the host ({gpu.c2c_gb_s:g} GB/s)"] if gpu.c2c_gb_s else []
        links += [f"NVLink to {far} ({rate:g} GB/s)" for far, rate in gpu.nvlink_gb_s.items()]
        links += [f"NVLink domain {gpu.nvlink_domain}"] if gpu.nvlink_domain else []
        peers = f"addresses GPUs {gpu.peers}" if gpu.peers else "addresses no other GPU"
        node = "" if gpu.numa_node is None else f"NUMA node {gpu.numa_node}"
        facts = [gpu.name, format_size(gpu.memory_bytes), gpu.bus_id, node, *links, peers]
        yield f"GPU {index:<5} {', '.join(fact for fact in facts if fact)}"
    if not machine.gpus:
        yield f"GPU       none: {machine.no_gpu or 'no driver answers'}"
    for card in machine.cards:
        yield f"Network   {card.name}: {card.text}"
    below = machine.links_below_their_best()
    for user, link in below:
        yield f"PCIe      {user}: {link.shortfall}"
    if not below and any(gpu.pcie_links for gpu in machine.gpus):
        yield "PCIe      no link that can be read is below its width or speed"
    elif not below:
        yield "PCIe      unknown: the system shows no link between a GPU and the host"
    yield f"ACS       {machine.acs_text}"
    yield f"IOMMU     {machine.iommu_text}"
    yield "Versions  " + ", ".join(f"{name} {text}" for name, text in machine.versions.items())
    for name, value in machine.variables.items():
        yield f"Variable  {name}={value}"


def _pcie(gpu: Gpu) -> list[str]:
    """Name the GPU's own link, and a narrower one on its way to the host."""
    texts = [f"{gpu.pcie} ({gpu.pcie_gb_s} GB/s)"] if gpu.pcie else []
    if not gpu.pcie_links or gpu.c2c_gb_s:
        return texts
    own, narrowest = gpu.pcie_links[0], min(gpu.pcie_links, key=lambda link: link.gb_s)
    texts = texts or [f"{own.text} ({own.gb_s} GB/s)"]
    if narrowest.gb_s < (gpu.pcie_gb_s or own.gb_s):
        texts.append(f"{narrowest.text} to the host ({narrowest.gb_s} GB/s)")
    if any(link.is_idle for link in gpu.pcie_links):
        texts.append("now at a lower speed, as an idle GPU may be")
    return texts


def _abilities(machine: Machine) -> dict[str, str]:
    count = len(machine.gpus)
    without = "no: there is no GPU"
    peers = all(len(gpu.peers) == count - 1 for gpu in machine.gpus)
    between_gpus = "yes" if peers else "only between some GPUs"
    nvidia = "nccl" in machine.backends and not machine.rocm
    no_nccl = machine.no_nccl4py if nvidia else "it needs an NVIDIA GPU"
    one_rank_a_gpu = no_nccl or libraries.why_one_rank_a_gpu(machine)
    no_mps = machine.no_mps if count else "there is no GPU"
    return {
        "device=cuda": f"up to {counted(count, 'rank')}" if count else without,
        "device=cuda_shared": "yes; measures a GPU's memory, not an interconnect"
        if count
        else without,
        "device=cpu": "yes; measures host memory, not an interconnect",
        "transfer=kernel": f"no: {machine.no_triton}" if machine.no_triton else "yes",
        "transfer=peer": between_gpus if count else without,
        "strategy=library": ", ".join(machine.backends) or "no: PyTorch has no distributed backend",
        "strategy=nccl": f"no: {no_nccl}" if no_nccl else "yes",
        "  ranks on one GPU": f"no: {one_rank_a_gpu}" if one_rank_a_gpu else "yes",
        "device.mps=true": f"no: {no_mps}" if no_mps else "yes",
        "host copies, offload": "yes" if count else "only the CPU variants",
    }

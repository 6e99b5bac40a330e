"""Show devices, links, versions, and what can run here."""

from runner.cli.parser import Parser
from runner.harness import supervisor
from runner.harness.pool import Pool, PoolError
from runner.machine import host, nvml
from runner.model.machine import Machine
from runner.model.units import counted, format_size


def main(arguments: list[str]) -> int:
    Parser("info", __doc__).parse(arguments)
    pool, broken = Pool(), None
    try:  # a worker asks torch, so a broken installation is something to report
        machine = supervisor.survey(pool)[0].machine
    except PoolError as error:
        machine, broken = host.survey(), str(error)
        machine.gpus = nvml.survey()[1]
    finally:
        pool.halt()
    print(f"Host      {machine.host}: {machine.system}")
    memory = f"{format_size(machine.memory_bytes)} ({format_size(host.free_memory())} free)"
    print(
        f"CPU       {machine.cpu}, {counted(machine.cores, 'core')}, {memory}, "
        f"{counted(len(machine.numa_nodes), 'NUMA node')}"
    )
    for index, gpu in enumerate(machine.gpus):
        links = [f"{gpu.pcie} ({gpu.pcie_gb_s} GB/s)"] if gpu.pcie else []
        links += [f"C2C to the host ({gpu.c2c_gb_s:g} GB/s)"] if gpu.c2c_gb_s else []
        links += [f"NVLink to {far} ({rate:g} GB/s)" for far, rate in gpu.nvlink_gb_s.items()]
        peers = f"addresses GPUs {gpu.peers}" if gpu.peers else "addresses no other GPU"
        node = "" if gpu.numa_node is None else f"NUMA node {gpu.numa_node}"
        facts = [gpu.name, format_size(gpu.memory_bytes), gpu.bus_id, node, *links, peers]
        print(f"GPU {index:<5} {', '.join(fact for fact in facts if fact)}")
    if not machine.gpus:
        print(f"GPU       none: {machine.no_gpu or 'no driver answers'}")
    print(
        "Versions  " + ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    )
    for name, value in machine.variables.items():
        print(f"Variable  {name}={value}")
    print("\nWhat can run here")
    for what, answer in (
        {"nothing": f"torch is missing or broken: {broken}"} if broken else _abilities(machine)
    ).items():
        print(f"  {what:<22}{answer}")
    return 0


def _abilities(machine: Machine) -> dict[str, str]:
    count = len(machine.gpus)
    without = "no: there is no GPU"
    peers = all(len(gpu.peers) == count - 1 for gpu in machine.gpus)
    return {
        "device=cuda": f"up to {counted(count, 'rank')}" if count else without,
        "device=cuda_shared": "yes; measures a GPU's memory, not an interconnect"
        if count
        else without,
        "device=cpu": "yes; measures host memory, not an interconnect",
        "transfer=kernel": f"no: {machine.no_triton}" if machine.no_triton else "yes",
        "transfer=peer": without if not count else "yes" if peers else "only between some GPUs",
        "strategy=library": ", ".join(machine.backends) or "no: PyTorch has no distributed backend",
        "host copies, offload": "yes" if count else "only the CPU variants",
    }

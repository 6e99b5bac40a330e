"""Machines that exist only as data, for planning."""

from runner.model.machine import Gpu, Machine
from runner.model.rank_map import Process


def machine(gpus=0, peers=True, no_triton=None, host="alpha", links="nvlink"):
    """Four GPUs to a socket and two to a host bridge. `links` may also be pcie or unknown."""
    made = [
        Gpu(
            "Made-up GPU",
            f"{host}-{index}",
            80 << 30,
            f"0000:{index:02x}:00.0",
            numa_node=index // 4,
            pcie_gb_s=None if links == "unknown" else 63.0,
            nvlink_gb_s={"switch": 450.0} if peers and links == "nvlink" else {},
            peers=[other for other in range(gpus) if peers and other != index],
            host_bridge=f"pci0000:{index // 2:02x}",
            multiprocessors=132,
        )
        for index in range(gpus)
    ]
    no_gpu, backends = (None, ["gloo", "nccl"]) if gpus else ("there is none", ["gloo"])
    return Machine(
        host,
        "Linux",
        "Made-up CPU",
        8,
        1 << 40,
        [0, 1],
        {},
        {},
        made,
        no_gpu,
        no_triton or no_gpu,
        backends,
    )


def launched_on(hosts):
    """A launcher's processes, on nodes of two GPUs."""
    return [
        Process(machine(2, host=host), node, rank)
        for node, host in enumerate(hosts)
        for rank in range(2)
    ]

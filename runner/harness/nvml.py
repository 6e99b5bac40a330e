"""What NVIDIA's management library knows of the GPUs and their links. All of it is optional."""

from contextlib import suppress
from typing import Any

import pynvml

from runner.harness import numa
from runner.harness.machine import Gpu

_PCIE_LANE_GB_S = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}
# By NVML's version code, in which NVLink 2.2 and 3.1 have numbers of their own.
_NVLINK_GB_S = {1: 20.0, 2: 25.0, 3: 25.0, 4: 25.0, 5: 25.0, 6: 25.0, 7: 25.0, 8: 50.0}


def survey() -> tuple[str | None, list[Gpu]]:
    """The driver's version and every GPU that it sees, whether or not CUDA may use it."""
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(count)]
        bus_ids = [_bus_id(pynvml.nvmlDeviceGetPciInfo(handle)) for handle in handles]
        gpus = [
            _gpu(handle, bus_id, bus_ids) for handle, bus_id in zip(handles, bus_ids, strict=True)
        ]
        return pynvml.nvmlSystemGetDriverVersion(), gpus
    except pynvml.NVMLError:
        return None, []


def _bus_id(pci: Any) -> str:
    text = pci.busId.decode() if isinstance(pci.busId, bytes) else str(pci.busId)
    return text.lower()[-12:]


def _gpu(handle: Any, bus_id: str, bus_ids: list[str]) -> Gpu:
    name, uuid = pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetUUID(handle)
    gpu = Gpu(name, uuid.removeprefix("GPU-"), 0, bus_id, numa.of_device(bus_id))
    with suppress(pynvml.NVMLError):
        gpu.memory_bytes = pynvml.nvmlDeviceGetMemoryInfo(handle).total
    with suppress(pynvml.NVMLError, KeyError):
        # The most that the link can do, so that one which trained down shows as a low share.
        generation = pynvml.nvmlDeviceGetMaxPcieLinkGeneration(handle)
        width = pynvml.nvmlDeviceGetMaxPcieLinkWidth(handle)
        now = pynvml.nvmlDeviceGetCurrPcieLinkWidth(handle)
        gpu.pcie = f"PCIe {generation} x{width}" + (f" (now x{now})" if now != width else "")
        gpu.pcie_gb_s = round(_PCIE_LANE_GB_S[generation] * width, 1)
    for link in range(pynvml.NVML_NVLINK_MAX_LINKS):
        with suppress(pynvml.NVMLError, KeyError):
            if pynvml.nvmlDeviceGetNvLinkState(handle, link):
                rate = _NVLINK_GB_S[pynvml.nvmlDeviceGetNvLinkVersion(handle, link)]
                far = "switch"
                with suppress(pynvml.NVMLError):
                    remote = _bus_id(pynvml.nvmlDeviceGetNvLinkRemotePciInfo(handle, link))
                    far = remote if remote in bus_ids else far
                gpu.nvlink_gb_s[far] = gpu.nvlink_gb_s.get(far, 0) + rate
    return gpu

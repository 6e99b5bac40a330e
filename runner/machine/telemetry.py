"""GPUs' temperature, throttling and link errors while a point is timed, where NVML has them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import pynvml

from runner.machine import link_errors, nvml
from runner.model.machine import Reading

# Being idle, or at a clock that the user set, is no throttling.
_REASONS = {
    pynvml.nvmlClocksThrottleReasonSwPowerCap: "power_cap",
    pynvml.nvmlClocksThrottleReasonHwSlowdown: "hw_slowdown",
    pynvml.nvmlClocksThrottleReasonSwThermalSlowdown: "sw_thermal",
    pynvml.nvmlClocksThrottleReasonHwThermalSlowdown: "hw_thermal",
    pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown: "power_brake",
}


class _Gpu(NamedTuple):
    bus_id: str
    handle: Any
    counters: list[link_errors.Counter]


class Monitor:
    """Counts errors from the moment that it is made. Nothing polls, so no sample is disturbed."""

    def __init__(self, uuids: Iterable[str]) -> None:
        self._gpus = {uuid: _find(uuid) for uuid in uuids}
        self._before = {
            uuid: link_errors.read(gpu.handle, gpu.counters)
            for uuid, gpu in self._gpus.items()
            if gpu
        }

    def read(self) -> list[Reading]:
        """Return a reading for each GPU. The reading is empty if NVML does not know the GPU."""
        # Temperature and throttling change as soon as the load ends, so read them before the
        # counters, which are slower to read.
        states = {uuid: _state(gpu.handle) for uuid, gpu in self._gpus.items() if gpu}
        readings = []
        for uuid, gpu in self._gpus.items():
            if gpu is None:
                readings.append(Reading(uuid, None, (), None))
                continue
            now = link_errors.read(gpu.handle, gpu.counters)
            errors = link_errors.between(self._before[uuid], now)
            readings.append(Reading(gpu.bus_id, *states[uuid], errors))
        return readings


@cache
def _find(uuid: str) -> _Gpu | None:
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
        bus_id = nvml.bus_id_of(pynvml.nvmlDeviceGetPciInfo(handle))
        return _Gpu(bus_id, handle, link_errors.counters_of(handle))
    return None


def _state(handle: Any) -> tuple[int | None, tuple[str, ...]]:
    """Return the GPU's temperature, and the reasons for which it is throttled."""
    temperature = None
    reasons = 0
    with suppress(pynvml.NVMLError):
        reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(handle)
    with suppress(pynvml.NVMLError):
        temperature = pynvml.nvmlDeviceGetTemperature(handle, pynvml.NVML_TEMPERATURE_GPU)
    return temperature, tuple(name for bit, name in _REASONS.items() if reasons & bit)

"""GPUs' temperature, throttling and link errors while a point is timed, where NVML has them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import pynvml

from runner.machine import nvml
from runner.model.machine import Reading

# Being idle, or at a clock that the user set, is no throttling.
_REASONS = {
    pynvml.nvmlClocksThrottleReasonSwPowerCap: "power_cap",
    pynvml.nvmlClocksThrottleReasonHwSlowdown: "hw_slowdown",
    pynvml.nvmlClocksThrottleReasonSwThermalSlowdown: "sw_thermal",
    pynvml.nvmlClocksThrottleReasonHwThermalSlowdown: "hw_thermal",
    pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown: "power_brake",
}
_ERROR_COUNTERS = [
    pynvml.NVML_FI_DEV_PCIE_REPLAY_COUNTER,
    pynvml.NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL,
    pynvml.NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL,
    pynvml.NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL,
    pynvml.NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL,
]


class Monitor:
    """Counts errors from its making. Nothing polls, so no sample is disturbed."""

    def __init__(self, uuids: Iterable[str]) -> None:
        self._gpus = [gpu for gpu in map(_find, uuids) if gpu]
        self._before = [_errors(handle) for _, handle in self._gpus]

    def read(self) -> list[Reading]:
        readings = []
        for (bus_id, handle), before in zip(self._gpus, self._before, strict=True):
            temperature, reasons = None, 0
            with suppress(pynvml.NVMLError):
                reasons = pynvml.nvmlDeviceGetCurrentClocksEventReasons(handle)
            with suppress(pynvml.NVMLError):
                temperature = pynvml.nvmlDeviceGetTemperature(handle, pynvml.NVML_TEMPERATURE_GPU)
            now = _errors(handle)
            new = [max(0, now[counter] - before[counter]) for counter in now.keys() & before.keys()]
            throttling = tuple(name for bit, name in _REASONS.items() if reasons & bit)
            readings.append(Reading(bus_id, temperature, throttling, sum(new) if new else None))
        return readings


@cache
def _find(uuid: str) -> tuple[str, Any] | None:
    """A GPU's bus id and handle."""
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
        return nvml.bus_id_of(pynvml.nvmlDeviceGetPciInfo(handle)), handle
    return None


def _errors(handle: Any) -> dict[int, int]:
    """The counters that this GPU has. Only their low halves, which serve for a difference."""
    with suppress(pynvml.NVMLError):
        answers = pynvml.nvmlDeviceGetFieldValues(handle, _ERROR_COUNTERS)
        return {
            counter: int(answer.value.uiVal)
            for counter, answer in zip(_ERROR_COUNTERS, answers, strict=True)
            if answer.nvmlReturn == pynvml.NVML_SUCCESS
        }
    return {}

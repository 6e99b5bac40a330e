"""A GPU's error counters for PCIe and NVLink. Each generation of NVLink has its own."""

from collections.abc import Mapping
from typing import Any

import pynvml

Counter = tuple[int, int]  # NVML's field, and the number of the link

_PCIE = [(pynvml.NVML_FI_DEV_PCIE_REPLAY_COUNTER, 0)]
# Up to Ampere, NVML adds up all of a GPU's links.
_ALL_LINKS_BEFORE_HOPPER = [
    pynvml.NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL,
    pynvml.NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL,
    pynvml.NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL,
    pynvml.NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL,
]
_EACH_LINK_OF_HOPPER = [
    pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC,
    pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY,
    pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY,
]
# NVLink 5 corrects raw bit errors all the time, by design. These count only the other errors.
_EACH_LINK_FROM_BLACKWELL = [
    pynvml.NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS,
    pynvml.NVML_FI_DEV_NVLINK_COUNT_RCV_REMOTE_ERRORS,
    pynvml.NVML_FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS,
    pynvml.NVML_FI_DEV_NVLINK_COUNT_BUFFER_OVERRUN_ERRORS,
    pynvml.NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS,
    pynvml.NVML_FI_DEV_NVLINK_COUNT_XMIT_DISCARDS,
    pynvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS,
    pynvml.NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS,
]
_NO_SUCH_LINK = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_INVALID_ARGUMENT)
_HOPPER, _BLACKWELL = 9, 10  # the major numbers of their compute capabilities


def counters_of(handle: Any) -> list[Counter]:
    """Return the counters for this GPU's PCIe link and for all its NVLinks that are up."""
    links = [link for link in range(pynvml.NVML_NVLINK_MAX_LINKS) if _is_up(handle, link)]
    if not links:
        return _PCIE
    major, _ = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
    if major < _HOPPER:
        return _PCIE + [(field, 0) for field in _ALL_LINKS_BEFORE_HOPPER]
    fields = _EACH_LINK_OF_HOPPER if major < _BLACKWELL else _EACH_LINK_FROM_BLACKWELL
    return _PCIE + [(field, link) for link in links for field in fields]


def read(handle: Any, counters: list[Counter]) -> dict[Counter, int | None]:
    """Return each counter's value, or None where the driver gives none."""
    try:
        answers = pynvml.nvmlDeviceGetFieldValues(handle, counters)
    except pynvml.NVMLError:
        return dict.fromkeys(counters)
    return dict(zip(counters, map(_value, answers), strict=True))


def between(
    before: Mapping[Counter, int | None], after: Mapping[Counter, int | None]
) -> int | None:
    """Return the errors between two readings. An unread or reset counter is unknown."""
    rises: list[int | None] = []
    for counter, first in before.items():
        last = after[counter]
        if first is None or last is None or last < first:
            rises.append(None)
        else:
            rises.append(last - first)
    return total(rises)


def total(counts: list[int | None]) -> int | None:
    """Add up error counts, where None is an unknown count.

    The sum of 2 and None is 2, but the sum of 0 and None is None: an unknown count never reads as
    "no errors".
    """
    known = sum(count for count in counts if count is not None)
    if known == 0 and (not counts or None in counts):
        return None
    return known


def _is_up(handle: Any, link: int) -> bool:
    try:
        return bool(pynvml.nvmlDeviceGetNvLinkState(handle, link))
    except pynvml.NVMLError as error:  # any other failure must not hide a link that is there
        return error.value not in _NO_SUCH_LINK


def _value(answer: Any) -> int | None:
    if answer.nvmlReturn != pynvml.NVML_SUCCESS:
        return None
    if answer.valueType == pynvml.NVML_VALUE_TYPE_UNSIGNED_INT:
        return int(answer.value.uiVal)
    return int(answer.value.ullVal)

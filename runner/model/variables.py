"""Libraries' environment variables: which are saved with results, and which are safe to set."""

import re
from collections.abc import Mapping

from runner.model.secrets import is_secret

LIBRARY_VARIABLE = re.compile(r"(NCCL|RCCL|GLOO|TORCH_NCCL|FI|UCX)_[A-Z0-9_]+")
OF_NCCL = re.compile(r"(?:NCCL|RCCL|TORCH_NCCL)_[A-Z0-9_]+")
_ALLOWED = re.compile(
    rf"{LIBRARY_VARIABLE.pattern}|(OMP|MKL|OPENBLAS)_[A-Z0-9_]+"
    r"|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|CUDA_(DEVICE_ORDER|DEVICE_MAX_CONNECTIONS|LAUNCH_BLOCKING)"
    r"|CUDA_MODULE_LOADING|TRITON_INTERPRET|NVIDIA_TF32_OVERRIDE"
)
# A setting with such a name makes a library load code, run a command, or read or write a file.
_NAMES_A_FILE = re.compile(
    r"PLUGIN|_FILE|_PATH|_DIR(?!ECT_)|_LIB|_SO(?!CKET_)"
    r"|_CMD|_COMMAND|_DEST|_MAIL|_MODULE|_CERT"
)
_NUMBER_OR_SWITCH = re.compile(r"(?i)-?[0-9.]+[kmg]?b?|y|n|yes|no|on|off|true|false|auto|inf")
# The values of these settings are words that choose among a library's built-in features.
_CHOICES = frozenset(
    """
    NCCL_ALGO NCCL_PROTO NCCL_SYM_KERNEL NCCL_CTA_POLICY NCCL_LAUNCH_MODE NCCL_P2P_LEVEL
    NCCL_NET NCCL_NET_GDR_LEVEL NCCL_IB_HCA NCCL_IB_ADDR_FAMILY NCCL_DEBUG NCCL_DEBUG_SUBSYS
    FI_PROVIDER FI_LOG_LEVEL UCX_TLS UCX_NET_DEVICES UCX_LOG_LEVEL
    """.split()  # noqa: SIM905
)


def names_a_file(name: str) -> bool:
    return bool(_NAMES_A_FILE.search(name))


def is_harmless(name: str, value: str | None) -> bool:
    """Return whether a setting is known to name no file or code, so that anyone may send it."""
    if not LIBRARY_VARIABLE.fullmatch(name) or names_a_file(name):
        return False
    return value is None or name in _CHOICES or bool(_NUMBER_OR_SWITCH.fullmatch(value))


def allowed(variables: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that are saved with the results."""
    return {
        name: value
        for name, value in sorted(variables.items())
        if _ALLOWED.fullmatch(name) and not is_secret(name, value)
    }

"""Which environment variables may be saved with results, which people then pass around."""

import re
from collections.abc import Mapping

LIBRARY_VARIABLE = re.compile(r"(NCCL|RCCL|GLOO|TORCH_NCCL|FI|UCX)_[A-Z0-9_]+")
OF_NCCL = re.compile(r"(?:NCCL|RCCL|TORCH_NCCL)_[A-Z0-9_]+")
_ALLOWED = re.compile(
    rf"{LIBRARY_VARIABLE.pattern}|(OMP|MKL|OPENBLAS)_[A-Z0-9_]+"
    r"|(CUDA|HIP|ROCR)_VISIBLE_DEVICES|CUDA_(DEVICE_ORDER|DEVICE_MAX_CONNECTIONS|LAUNCH_BLOCKING)"
    r"|CUDA_MODULE_LOADING|TRITON_INTERPRET|NVIDIA_TF32_OVERRIDE"
)
_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|_KEY")


def allowed(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in sorted(variables.items())
        if _ALLOWED.fullmatch(name) and not _SECRET.search(name)
    }

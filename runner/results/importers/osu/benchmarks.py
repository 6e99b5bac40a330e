"""What an OSU benchmark measures, by its title."""

import re
from dataclasses import dataclass
from functools import partial

_TITLE = re.compile(
    r"\bOSU (?P<library>MPI|NCCL|RCCL|OpenSHMEM|UPC\+\+|UPC)"
    r"(?P<name>.{1,100}?) Test(?: v(?P<version>\d\S*))?$"
)
_MEMORY = re.compile(r"\b(?:CUDA|ROCM|OPENACC|SYCL|MANAGED)\b")
_COLLECTIVE_TITLE = re.compile(
    r"(?:(?P<variant>non_blocking|persistent)_)?(?P<name>.+?)(?:_latency)?"
)
_COLLECTIVES = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "all_to_all": "all_to_all",
    "all_to_all_personalized_exchange": "all_to_all",
    "reduce_scatter": "reduce_scatter",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
}
_BETWEEN_TWO = {  # from the title's words to our operation and variant
    "bandwidth": ("send", None),
    "latency": ("send_latency", None),
    "bi_directional_bandwidth": ("send", "bidirectional"),
    "put_bandwidth": ("put", None),
    "put_latency": ("put_latency", None),
    "put_bi_directional_bandwidth": ("put", "bidirectional"),
    "get_bandwidth": ("get", None),
    "get_latency": ("get_latency", None),
}
_MANY_PAIRS = {
    "multiple_bandwidth_message_rate": ("send", "all_pairs"),
    "multi_latency": ("send_latency", "all_pairs"),
}


@dataclass(frozen=True)
class Benchmark:
    operation: str
    variant: str | None
    backend: str
    memory: str
    version: str | None
    ranks: int | None = None
    is_collective: bool = False

    @classmethod
    def titled(cls, line: str) -> "Benchmark | None":
        """Return the benchmark that the line announces, or None if the line is no title."""
        if not (title := _TITLE.search(line)):
            return None
        words = re.findall(r"[a-z\d]+", _MEMORY.sub("", title["name"]).lower())
        name = "_".join(words) or "unknown"
        benchmark = partial(
            cls,
            backend=title["library"].lower(),
            memory=_memory_in_title(title["name"]),
            version=title["version"],
        )
        if name in _BETWEEN_TWO:
            operation, variant = _BETWEEN_TWO[name]
            return benchmark(operation, variant, ranks=2)
        if name in _MANY_PAIRS:
            operation, variant = _MANY_PAIRS[name]
            return benchmark(operation, variant)
        form = _COLLECTIVE_TITLE.fullmatch(name)
        if form and form["name"] in _COLLECTIVES:
            return benchmark(_COLLECTIVES[form["name"]], form["variant"], is_collective=True)
        return benchmark(name, variant=None)

    @property
    def prints_a_share(self) -> bool:
        """Return whether OSU prints one rank's slice. Our size, like nccl-tests', is the whole."""
        return self.operation in ("all_gather", "all_to_all", "gather", "scatter")


def _memory_in_title(name: str) -> str:
    kinds = _MEMORY.findall(name)
    if "MANAGED" in kinds:
        return "managed"
    return "device" if kinds else "host"

"""The rules of NCCL's tuner file, in the format that NVIDIA's example plug-in and RCCL read too."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from runner.model.nccl_log.choices import Choice

RULES_FILE = "nccl_tuner.conf"
PLUGIN_FILE = "libnccl-tuner-busbench.so"
RULES_VARIABLE = "NCCL_TUNER_CONFIG_FILE"
PLUGIN_VARIABLE = "NCCL_TUNER_PLUGIN"

# The values of the column `tuner`, in the order in which the trials run.
CHANNEL_TRIALS = {"half_channels": 0.5, "quarter_channels": 0.25, "double_channels": 2.0}
OFF, ON = "off", "on"
TOO_FAR = 8  # no rule spans two measured sizes that are so many times apart, with none between

# The file's words, by the names in our columns.
_COLLECTIVES = {
    name: name.replace("_", "")
    for name in ("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce")
}
ALGORITHMS = {
    "Tree": "tree",
    "Ring": "ring",
    "CollNetDirect": "collnet_direct",
    "CollNetChain": "collnet_chain",
    "NVLS": "nvls",
    "NVLSTree": "nvls_tree",
    "PAT": "pat",
}
PROTOCOLS = {"LL": "ll", "LL128": "ll128", "Simple": "simple"}
_ANY = -1
_CHOICE_IN_A_LINE = re.compile(r"\w+,\d+,\d+,(\w+),(\w+),(-1|\d{1,4}),.*")
_HEADER = (
    "# collective,least bytes,most bytes,algorithm,protocol,channels,nodes,ranks,"
    "pipelined,registered\n"
    "# -1 leaves the channels to NCCL, and matches any call in the last two fields.\n"
)


class Scope(NamedTuple):
    """All that a rule can tell calls apart by, besides their size."""

    operation: str
    nodes: int
    ranks: int


@dataclass(frozen=True)
class Rule:
    """Both sizes belong to the range. NCCL counts a call's bytes as `size_bytes` does."""

    scope: Scope
    least_bytes: int
    most_bytes: int
    choice: Choice

    @classmethod
    def over(cls, scope: Scope, sizes: Iterable[tuple[int, Choice | None]]) -> list[Self]:
        """Return a rule for each run of neighbouring sizes with one choice. The sizes ascend."""
        rules: list[Self] = []
        before = None
        for size, choice in sizes:
            if choice and choice == before and size < TOO_FAR * rules[-1].most_bytes:
                last = rules.pop()
                least, most = min(last.least_bytes, size), max(last.most_bytes, size)
                rules.append(cls(scope, least, most, choice))
            elif choice:
                rules.append(cls(scope, size, size, choice))
            before = choice
        return rules

    def covers(self, size: int) -> bool:
        return self.least_bytes <= size <= self.most_bytes

    @property
    def line(self) -> str:
        fields = (
            _COLLECTIVES[self.scope.operation],
            self.least_bytes,
            self.most_bytes,
            ALGORITHMS[self.choice.algorithm],
            PROTOCOLS[str(self.choice.protocol)],
            self.choice.channels or _ANY,
            self.scope.nodes,
            self.scope.ranks,
            _ANY,
            _ANY,
        )
        return ",".join(map(str, fields))


def choice_in(line: str | None) -> Choice | None:
    """Return what a rule's line asks for, or None if it is no such line."""
    found = _CHOICE_IN_A_LINE.fullmatch(line or "")
    if not found:
        return None
    algorithm = next((name for name, word in ALGORITHMS.items() if word == found[1]), None)
    protocol = next((name for name, word in PROTOCOLS.items() if word == found[2]), None)
    if not (algorithm and protocol):
        return None
    return Choice(algorithm, protocol, int(found[3]) if int(found[3]) > 0 else None)


def file_text(rules: Iterable[Rule]) -> str:
    return _HEADER + "".join(f"{rule.line}\n" for rule in rules)

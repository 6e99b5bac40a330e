"""The options of `predict`, which works either from measured runs or on a topology."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """The options as the user gave them. A list is written with commas: `16,64`."""

    nodes: str | None = None
    topology: str | None = None
    sizes: str | None = None
    operation: str | None = None
    strategy: str | None = None
    root: int | None = None
    ranks_per_node: int | None = None
    trace: Path | None = None
    code: str | None = None  # a folder of strategies
    settings: Sequence[str] = ()  # of the strategies, as in `strategy.group=2,16`
    topology_settings: Sequence[str] = ()  # as in `topology.gb_s=25`

    def command(self, sources: Sequence[str]) -> str:
        named = {name: value for name, value in vars(self).items() if "settings" not in name}
        given = [f"--{name.replace('_', '-')}={value}" for name, value in named.items() if value]
        words = [*sources, *self.settings, *self.topology_settings, *given]
        return f"python -m runner predict {shlex.join(words)}"


def listed(text: str | None) -> list[str]:
    if text is None:
        return []
    return list(dict.fromkeys(name.strip() for name in text.split(",")))

"""Write a topology as a file that a person can read and edit."""

import json
import re

from runner.model.topology import End, Topology
from runner.model.units import counted
from runner.model.wording import joined

_NEEDS_NO_QUOTES = re.compile(r"(?!(yes|no|on|off|true|false|null)$)[a-z][\w.-]*", re.A | re.I)


def as_yaml(topology: Topology) -> str:
    """Return the file's text, which gives the same links when it is read."""
    lines = [f"gpus: {topology.gpus}", "links:"]
    for (one, other), gb_s, latency_us in topology.links:
        lines.append(
            f"  - {{between: [{_end(one)}, {_end(other)}], gb_s: {number(gb_s)}, "
            f"latency_us: {number(latency_us)}}}"
        )
    return "\n".join(lines) + "\n"


def description(topology: Topology) -> str:
    """Return a text such as `a100_x2: 16 ranks, 4 switches and 32 links`."""
    parts = [counted(topology.gpus, "rank"), counted(len(topology.links), "link")]
    if switches := len(topology.switches):
        parts.insert(1, "1 switch" if switches == 1 else f"{switches:,} switches")
    return f"{topology.name}: {joined(parts)}"


def number(value: float) -> str:
    """Return every digit of the value, and 50 for 50.0."""
    return repr(float(value)).removesuffix(".0")


def _end(end: End) -> str:
    if isinstance(end, str) and _NEEDS_NO_QUOTES.fullmatch(end):
        return end
    return json.dumps(end, ensure_ascii=False)

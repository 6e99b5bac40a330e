"""Write any topology out as a file, with its bounds."""

import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.commands.new_file import NewFile
from runner.commands.strategies import one_topology
from runner.config import topologies
from runner.model.collectives import COLLECTIVES
from runner.model.topology import Topology
from runner.model.units import format_number, format_size, format_time
from runner.topologies.bounds import bound_s
from runner.topologies.writing import as_yaml, description

_BOUNDED = ("all_gather", "reduce_scatter", "all_reduce", "broadcast", "reduce", "all_to_all")
_SIZE_BYTES = 1 << 30


def topology(source: str, settings: Sequence[str], out: Path | None = None) -> tuple[str, str]:
    """Return the file's opening comments and the rest of its text. Write both to `out`."""
    file = NewFile(out) if out else None
    found = one_topology(source, settings, "topology")
    lines = [description(found)]
    for note in topologies.notes_on(source):
        lines += textwrap.wrap(note, 98, break_on_hyphens=False)
    comments = "".join(f"# {line}\n" for line in (*lines, *_bounds(found)))
    links = as_yaml(found)
    if file:
        file.write(comments + links)
    return comments, links


def _bounds(found: Topology) -> Iterator[str]:
    yield f"At {format_size(_SIZE_BYTES)}, no algorithm is faster than this:"
    for name in _BOUNDED:
        if seconds := bound_s(found, name, _SIZE_BYTES):
            algbw = _SIZE_BYTES / seconds / 1e9
            busbw = algbw * COLLECTIVES[name].bus_factor(found.gpus)
            yield (
                f"  {name:<15}{format_time(seconds):>9}, algbw {format_number(algbw)} GB/s, "
                f"busbw {format_number(busbw)} GB/s"
            )

"""Write schedules as a strategy's file, which needs only Python and the public language."""

import base64
import json
import lzma
import textwrap
from collections.abc import Mapping, Sequence

from runner.model.collectives import COLLECTIVES
from runner.schedules.verifier import Verified

_HEAD = '''"""Schedules that `python -m runner search` found for {ranks} ranks.

{about}

A call gets the schedule whose size is nearest to its own. To see one, use `python -m runner draw`.
"""

import base64
import json
import lzma
import math

from runner.schedule import Op, Schedule, Unsupported, given, result, scratch

RANKS = {ranks}
'''

_FUNCTION = """

def {collective}(n, size_bytes):
    return _nearest(SCHEDULES["{collective}"], n, size_bytes)
"""

_ROOTED_FUNCTION = """

def {collective}(n, root, size_bytes):
    if root != {root}:
        raise Unsupported("this schedule was searched for root {root}")
    return _nearest(SCHEDULES["{collective}"], n, size_bytes)
"""

_READER = """

def _nearest(by_size, n, size_bytes):
    if n != RANKS:
        raise Unsupported(f"this schedule was searched for {RANKS} ranks")
    size = min(by_size, key=lambda size: abs(math.log(size / size_bytes)))
    chunks, steps = json.loads(lzma.decompress(base64.b64decode(by_size[size])))
    return Schedule([[_operation(*op) for op in step] for step in steps], chunks)


def _operation(rank, sources, destinations):
    return Op(rank, [_slot(*slot) for slot in sources], [_slot(*slot) for slot in destinations])


def _slot(rank, buffer, chunk):
    return {"input": given, "output": result, "scratch": scratch}[buffer](rank, chunk)


# Each schedule is compressed JSON, by its collective and the size in bytes that it was found for.
"""


def as_python(schedules: Mapping[str, Mapping[int, Verified]], about: Sequence[str]) -> str:
    """Return the file's text. The schedules are by collective and size, and share one root."""
    first = next(iter(next(iter(schedules.values())).values()))
    # A topology's name is the user's text, and must not end the docstring.
    lines = "\n".join(about).replace("\\", "\\\\").replace('"', '\\"')
    text = _HEAD.format(ranks=first.ranks, about=lines)
    for collective in schedules:
        function = _ROOTED_FUNCTION if COLLECTIVES[collective].rooted else _FUNCTION
        text += function.format(collective=collective, root=first.root)
    text += _READER + "SCHEDULES = {\n"
    for collective, by_size in schedules.items():
        text += f'    "{collective}": {{\n'
        for size, schedule in by_size.items():
            text += f'        {size}: """\n{_compressed(schedule)}""",\n'
        text += "    },\n"
    return text + "}\n"


def _compressed(schedule: Verified) -> str:
    plain = json.dumps([schedule.chunks, schedule.operations], separators=(",", ":"))
    packed = base64.encodebytes(lzma.compress(plain.encode(), preset=1)).decode()
    return textwrap.indent(packed, " " * 12) + " " * 8

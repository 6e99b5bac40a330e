"""Source for the `patched` fixture: faults planted in the workers of the real command."""

_IMPORTS = "import dataclasses, os, signal, time\nimport torch\n"


def in_call(fault, rank, size, after=0):
    """Run `fault` in one rank, in place of a call at one size, once `after` calls have passed."""
    return f"""{_IMPORTS}
from runner.harness.worker import timing
measure = timing.measure
def faulty(case, point, context):
    calls = iter(range({after}))
    def call():
        if next(calls, None) is None:
            {fault}
        else:
            case.call()
    if point.requested_bytes == {size} and context.group.rank == {rank}:
        return measure(dataclasses.replace(case, call=call), point, context)
    return measure(case, point, context)
timing.measure = faulty
"""


def in_set_up(fault, rank, size):
    return f"""{_IMPORTS}
from runner.operations.collectives import prepare as cases
prepare = cases.prepare
def faulty(point, context):
    if point.requested_bytes == {size} and context.group.rank == {rank}:
        {fault}
    return prepare(point, context)
cases.prepare = faulty
"""


def at_start_up(fault, rank, strategy):
    return f"""{_IMPORTS}
from runner.harness.worker import group
join = group.join
def faulty(task, rank, *rest):
    if task.points[0].strategy == "{strategy}" and rank == {rank}:
        {fault}
    return join(task, rank, *rest)
group.join = faulty
"""

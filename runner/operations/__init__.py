"""Every module or package here lists what it can measure in `OPERATIONS`.

The supervisor and `list` import them, so they import torch only from `prepare` on.
"""

from runner.model import plugins
from runner.model.job import Job
from runner.model.operation import Operation
from runner.operations import user


def known() -> dict[str, Operation]:
    return plugins.collect(__name__, "OPERATIONS")


def of(job: Job) -> Operation:
    """Return the job's operation, which is a user's or a shipped one."""
    if "operation" in job.code:
        return user.operation(job.code["operation"])
    return known()[job.operation]

"""What the command `predict` and the key `predict` both know of a prediction."""

from collections.abc import Sequence

from runner.model import limits
from runner.model.collectives import COLLECTIVES
from runner.model.errors import UsageError
from runner.model.job import Job
from runner.model.sizes import parse_counts

LINK = "sendrecv"  # the operation that measures a link
PREDICTABLE = [name for name, collective in COLLECTIVES.items() if not collective.uneven]


def node_counts(written: object, key: str) -> list[int]:
    """Return the counts, ascending. A range such as `4..512` doubles."""
    counts = parse_counts(written, 2, key)
    if counts[0] < 2 or counts[-1] > limits.PREDICTED_NODES:
        raise UsageError(f"{key} takes counts from 2 to {limits.PREDICTED_NODES:,}")
    return counts


def jobs_to_predict(jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs of collectives that ask for a prediction. The links only serve it."""
    asking = [job for job in jobs if job.predict.nodes is not None and "operation" not in job.code]
    return [job for job in asking if job.operation in PREDICTABLE and job.operation != LINK]

"""The key `predict`, by which a run ends with a prediction. It is checked before the run starts."""

from collections.abc import Sequence

from runner.model import groups, prediction
from runner.model.errors import UsageError
from runner.model.job import Job, Predict
from runner.model.sizes import parse_sizes


def require_predictable(jobs: Sequence[Job]) -> None:
    """Refuse a prediction that these jobs could not supply on any cluster."""
    asking = [job for job in jobs if job.predict != Predict()]
    if not asking:
        return
    wanted = asking[0].predict
    if any(job.predict != wanted for job in asking):
        raise UsageError("a run makes one prediction, so predict cannot differ between its jobs")
    if wanted.nodes is None:
        raise UsageError("predict needs predict.nodes, the counts of nodes: predict.nodes=[16,64]")
    prediction.node_counts(wanted.nodes, "predict.nodes")
    if wanted.sizes is not None:
        parse_sizes(wanted.sizes, key="predict.sizes")
    if not prediction.jobs_to_predict(jobs):
        raise UsageError(
            f"predict.nodes needs a collective to predict, and {asking[0].operation} is none"
        )
    if len({job.out for job in jobs}) > 1:
        raise UsageError("predict.nodes needs all jobs in one folder, so out cannot differ")
    has_links = any(job.operation == prediction.LINK for job in jobs)
    scales = {(job.group, job.group_size) for job in jobs if job.group != groups.NODE}
    if not has_links and len(scales) < 2:
        raise UsageError(
            "predict.nodes needs the links' times, or runs on two counts of nodes. Add to the "
            f"preset's parts: {{operation: {prediction.LINK}, strategy: ring, sizes: 1KiB..1GiB, "
            "sweeper: {params: {group: 'all,node,rail'}}}. Or run `predict` on several runs"
        )

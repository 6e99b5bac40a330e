"""Join jobs of copies that may share their workers, so that CUDA starts only once for them all."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from runner.engine.plan.planning import PlannedJob
from runner.model import families


def joined(jobs: Iterable[PlannedJob]) -> Iterator[PlannedJob]:
    """Yield the jobs in order. Neighbours that can share their workers become one job."""
    for _, neighbours in groupby(jobs, key=_what_must_agree):
        first, *others = neighbours
        for other in others:
            # Copies have one round, with a group for each node.
            nodes = zip(first.rounds[0], other.rounds[0], strict=True)
            # Two jobs may ask for the same point, which is measured once.
            by_id = [{point.id: point for point in ours + theirs} for ours, theirs in nodes]
            first = replace(first, rounds=[[list(points.values()) for points in by_id]])
        yield first


def _what_must_agree(planned: PlannedJob) -> object:
    """Return a value that is equal for two jobs only if they can run as one."""
    job = planned.job
    if not (job.share_workers and planned.operation.family == families.COPIES):
        return object()
    of_workers = (job.timing, job.timeout, job.env, job.check_every)
    of_retests = (job.retest, job.expect, job.verdict, planned.rank_map.group)
    return of_workers, of_retests, planned.rounds[0][0][0].repeat

"""A traced job's collectives, each measured alone in the groups that the job ran it in."""

from runner.operations.replay.plan import OPERATIONS

__all__ = ["OPERATIONS"]

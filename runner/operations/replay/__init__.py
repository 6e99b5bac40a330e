"""A training job's collectives, each measured alone in the groups in which it was traced."""

from runner.operations.replay.plan import OPERATIONS

__all__ = ["OPERATIONS"]

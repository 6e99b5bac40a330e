"""How long one load by a GPU takes, from host memory or from another GPU's."""

from runner.operations.latency.plan import OPERATIONS

__all__ = ["OPERATIONS"]

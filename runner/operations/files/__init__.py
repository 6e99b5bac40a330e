"""Loading a file into a GPU's memory, as a server loads a checkpoint."""

from runner.operations.files.plan import OPERATIONS

__all__ = ["OPERATIONS"]

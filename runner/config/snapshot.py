"""Make many copies of a config quickly."""

import pickle
from typing import Generic, TypeVar

T = TypeVar("T")


class Snapshot(Generic[T]):
    """A value as it was at one moment.

    OmegaConf's configs are unpickled several times as fast as `copy.deepcopy` copies them.
    """

    def __init__(self, value: T) -> None:
        self._pickled = pickle.dumps(value)

    def restored(self) -> T:
        """Return a new copy of the value, which the caller may change."""
        value: T = pickle.loads(self._pickled)
        return value

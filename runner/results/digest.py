"""history.json: a run in brief, so that a year of runs can be judged without reading every row."""

import warnings
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from runner.model.axes import ARGUMENTS
from runner.model.errors import InputWarning, brief
from runner.results import folder as files

DIGEST = "history.json"

Time = Annotated[datetime, msgspec.Meta(tz=True)]
Rate = Annotated[float, msgspec.Meta(gt=0)]


class Rates(msgspec.Struct, frozen=True):
    """What one test measured in a run."""

    axes: dict[str, Any]  # that say which test it is
    gb_s: dict[str, Rate]  # by a node's name, or by several names with spaces between them


class Digest(msgspec.Struct, frozen=True, kw_only=True):
    started_at: Time
    ended_at: Time  # when the last row began
    jobs: str | None  # a hash that is the same for every run of one command
    is_whole: bool  # it reached its end, and did not fall back to the CPU
    nodes: list[str]
    gpus: dict[str, tuple[int, int]]  # how many each node had, and how many most of its like had
    failed_rows: int
    failed_nodes: list[str]  # that the failed rows point at
    bad_pairs: dict[str, str | None]  # each with its weaker end, if it has one
    tests: list[Rates]
    results_bytes: int = 0  # the size of the table that it was made from
    # A user's `ring` may hide the shipped one. These are the user's, as in `strategy=ring`. A bare
    # table does not tell, and neither does the digest of an earlier release.
    users_code: list[str] | None = None

    def ran_users_code(self, axes: Mapping[str, Any]) -> bool:
        """Return whether the strategy or the operation in a test's axes was the user's."""
        return any(f"{key}={axes.get(key)}" in (self.users_code or ()) for key in ARGUMENTS)


def write(digest: Digest, table: Path) -> None:
    """Save the digest beside the table that it was made from."""
    sized = msgspec.structs.replace(digest, results_bytes=table.stat().st_size)
    files.replace(table.with_name(DIGEST), msgspec.json.encode(sized) + b"\n")


def read(table: Path) -> Digest | None:
    """Return the table's digest, unless it has none or has changed since."""
    path = table.with_name(DIGEST)
    if not path.is_file():
        return None
    try:
        digest = msgspec.json.decode(path.read_bytes(), type=Digest)
    except msgspec.DecodeError as error:
        warnings.warn(f"{path} is left out: {brief(error)}", InputWarning, stacklevel=1)
        return None
    return digest if digest.results_bytes == table.stat().st_size else None

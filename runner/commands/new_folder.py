"""The new result folder of a command that has all its rows before it writes any."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.model.columns import Row
from runner.results import folder as files


@dataclass(frozen=True)
class NewFolder:
    """Make it before the work starts, so that an `out` which is in use is refused at once."""

    out: Path | None
    name: str  # ends the name of a folder under outputs/, if there is no `out`
    advice: str = "Name another --out"
    may_replace: bool = False  # what the folder already holds

    def __post_init__(self) -> None:
        if self.out:
            self._refuse_if_used(self.out)

    def _refuse_if_used(self, path: Path) -> None:
        if not self.may_replace:
            files.refuse_if_used(path, self.advice)

    @contextmanager
    def written(
        self, rows: Iterable[Row], columns: Iterable[str], environment: Mapping[str, Any]
    ) -> Iterator[Path]:
        """Write the rows, and yield the folder's path. It is locked until the block ends."""
        with closing(files.Folder(self.out or files.new_path(self.name))) as folder:
            self._refuse_if_used(folder.path)
            folder.start(rows, columns=columns)
            folder.write_environment(environment)
            yield folder.path

"""A file that a command writes, and that never replaces another."""

from pathlib import Path

from runner.model.errors import UsageError, brief


class NewFile:
    """Make this before the work starts, so that a name that is taken is refused at once."""

    def __init__(self, path: Path) -> None:
        if path.exists():
            raise UsageError(f"{brief(path, 200)} exists already. Delete it, or name another --out")
        self._path = path

    def write(self, text: str) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise UsageError(f"cannot write {brief(self._path, 200)}: {error.strerror}") from None

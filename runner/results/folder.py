"""Write a result folder so that whatever stops the run, every finished row is in it."""

import csv
import fcntl
import io
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from runner.model.columns import COLUMNS, SAMPLE_COLUMNS, Row, cell
from runner.model.errors import UsageError, brief

RESULTS, SAMPLES = "results.csv", "samples.csv"
BASIS = "basis.csv"  # beside predictions: the measured times that they rest on
LACKING = "lacking.json"  # beside predictions: the runs that they lack
PREDICTIONS = "predicted"  # the folder of a run's own predictions, within the run's folder
ENVIRONMENT, CONFIG, LOG = "environment.json", "config.yaml", "workers.log"
DUMPED_JOBS = "dumped_jobs"  # in environment.json: what imported Flight Recorder dumps showed
_INVENTORY = ".busbench-files"


def _csv_lines(rows: Iterable[Mapping[str, Any]], columns: Iterable[str]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue().encode()


def table_bytes(rows: Iterable[Row], columns: Iterable[str] = COLUMNS) -> bytes:
    header = {name: name for name in columns}
    return _csv_lines([header, *rows], columns)


def replace(path: Path, content: bytes) -> None:
    """Write a file whole or not at all."""
    with replacing(path) as partial:
        partial.write_bytes(content)


def replace_within(folder: Path, name: Path, content: bytes) -> None:
    """Write a file at any depth of a result folder, with the subfolders that lead to it."""
    if Inventory.exists(folder):
        with closing(Inventory(folder)) as inventory:
            inventory.add(str(name))
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    replace(folder / name, content)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which takes the place of `path` if the block ends without an error."""
    _add_to_inventory(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _add_to_inventory(path: Path) -> None:
    """Record a file of a folder that has an inventory, or of a subfolder such as figures/."""
    for folder in path.absolute().parents[:2]:
        if Inventory.exists(folder):
            with closing(Inventory(folder)) as inventory:
                inventory.add(str(path.absolute().relative_to(folder)))
            return


def new_path(name: str, option: str = "--out") -> Path:
    """Create and return a new folder under outputs/. Runs of the same second get a number."""
    safe = "".join(letter if letter.isalnum() else "_" for letter in name[:40])
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{safe}"
    try:
        Path("outputs").mkdir(exist_ok=True)
        for number in count(1):
            path = Path("outputs", stem if number == 1 else f"{stem}_{number}")
            try:
                path.mkdir()
                break
            except FileExistsError:
                continue
    except OSError as error:
        raise UsageError(
            f"cannot write outputs/: {error.strerror}. Name a folder with {option}"
        ) from None
    return path


def writable(path: Path) -> None:
    """Make `path` a folder that takes files, or say why it cannot be."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        trial = path / f".trial-{os.getpid()}"
        trial.touch()
        trial.unlink()
    except FileExistsError:
        raise UsageError(f"cannot write to {path}: it is a file, not a folder") from None
    except UnicodeEncodeError:
        raise UsageError(f"cannot write to {path}: the locale cannot spell that name") from None
    except OSError as error:
        raise UsageError(f"cannot write to {brief(path, 200)}: {error.strerror}") from None


def refuse_if_used(path: Path, advice: str) -> None:
    names = [
        name for name in (RESULTS, SAMPLES, CONFIG, ENVIRONMENT) if os.path.exists(path / name)
    ]
    if names:
        held = "results" if names[0] == RESULTS else f"a {names[0]}"
        raise UsageError(f"{path} already holds {held}. {advice}")


class Folder:
    """A result folder, locked against other writers until it is closed."""

    def __init__(self, path: Path, wait: bool = False) -> None:
        writable(path)
        self.path = path
        self._columns: Iterable[str] = COLUMNS
        self._lock = os.open(path, os.O_RDONLY)
        mode = fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB
        try:
            fcntl.flock(self._lock, mode)
        except BlockingIOError:
            self.close()
            raise UsageError(f"another run is writing to {path}") from None
        except OSError:
            pass  # some network file systems have no locks

    def start(
        self,
        rows: Iterable[Row] = (),
        samples: Iterable[Row] = (),
        columns: Iterable[str] = COLUMNS,
    ) -> None:
        self._columns = list(columns)
        replace(self.path / SAMPLES, table_bytes(samples, SAMPLE_COLUMNS))
        replace(self.path / RESULTS, table_bytes(rows, self._columns))

    def append(self, rows: Iterable[Row], samples: Iterable[Row] = ()) -> None:
        """The samples go first, so that a saved row has them even after a power cut."""
        with (
            self._appended(SAMPLES, _csv_lines(samples, SAMPLE_COLUMNS)),
            self._appended(RESULTS, _csv_lines(rows, self._columns)),
        ):
            pass

    def write_environment(self, environment: Mapping[str, Any]) -> None:
        replace(self.path / ENVIRONMENT, (json.dumps(environment, indent=1) + "\n").encode())

    def close(self) -> None:
        os.close(self._lock)

    @contextmanager
    def _appended(self, name: str, content: bytes) -> Iterator[None]:
        """Append `content`, and remove it again if the write or the block fails.

        A full disk or a signal therefore never leaves half a row behind.
        """
        with open(self.path / name, "ab", buffering=0) as file:
            length = file.tell()
            try:
                while content:
                    content = content[file.write(content) :]
                os.fsync(file.fileno())
                yield
            except BaseException:
                file.truncate(length)
                raise


class Inventory:
    """The list of the files that busbench has written into a folder of `overwrite=true`.

    Runs that overwrite the folder take turns through a lock on this list. A lock on the folder
    itself would not reach other nodes over NFS.
    """

    def __init__(self, folder: Path) -> None:
        writable(folder)
        self.folder = folder
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
        self._file = os.fdopen(os.open(folder / _INVENTORY, flags, 0o666), "r+b", buffering=0)

    @staticmethod
    def exists(folder: Path) -> bool:
        return os.path.isfile(folder / _INVENTORY)

    def lock(self, wait: bool) -> bool:
        """Take the lock until `close`. Without `wait`, return False if another run has it."""
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:
            pass  # some network file systems have no locks
        return True

    def add(self, name: str) -> None:
        if name not in self._names():
            self._file.write(os.fsencode(name) + b"\0")

    def remove_files(self, but: str) -> None:
        """Remove the listed files, and the subfolders that are then empty.

        The newest file goes first, so that a verdict or a report never outlasts its rows.
        """
        home = self.folder.resolve()
        for name in reversed(self._names()):
            path = home / name
            parent = path.parent.resolve()
            if name == but or not parent.is_relative_to(home) or path.is_dir():
                continue  # someone may have put a link or a folder in the place of ours
            path.unlink(missing_ok=True)
            with suppress(OSError):
                while parent != home:
                    parent.rmdir()
                    parent = parent.parent
        self._file.truncate(0)

    def close(self) -> None:
        self._file.close()

    def _names(self) -> list[str]:
        self._file.seek(0)
        return [os.fsdecode(name) for name in self._file.read().split(b"\0") if name]

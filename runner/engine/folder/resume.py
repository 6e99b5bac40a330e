"""Match a folder's saved rows to planned points, so that only the rest is measured."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path

from runner.model import axes, groups
from runner.model.columns import COLUMNS, Row, cell, point_id
from runner.model.errors import UsageError, brief
from runner.model.point import Point
from runner.results import folder as files
from runner.results.folder import Folder

RETRIED = ("error", "timeout")
_VARY_ALONG_A_CURVE = (*axes.BY_SIZE, "alone", "tuner")
_VARY_WITH_THE_NODES = (*axes.LOCATION, "hosts", "ranks", "hardware", "alone", "tuner")


@dataclass
class Table:
    """A folder's rows and samples as they were saved."""

    rows: list[Row] = field(default_factory=list)
    samples: list[Row] = field(default_factory=list)
    recorded: Collection[str] = tuple(COLUMNS)  # the columns that the file has

    @classmethod
    def read(cls, path: Path, samples: bool = True) -> "Table":
        """Read a folder. A last line that was cut short is left out, even if only a cell is cut."""
        if not (path / files.RESULTS).exists():
            return cls()
        from runner.results import reading, saved

        table = reading.read_results(path / files.RESULTS)
        result = cls(saved.to_rows(table), [], table.attrs[reading.RECORDED])
        if result.rows and "point" in result.recorded and _unterminated(path / files.RESULTS):
            last = result.rows[-1]
            if last["point"] != point_id(last):  # the id is a hash of the axes, so a cut shows
                result.rows.pop()
        if samples and (path / files.SAMPLES).exists():
            result.samples = saved.to_rows(reading.read_samples(path / files.SAMPLES))
        return result

    def is_finished(self, row: Row) -> bool:
        """Return False for a row that failed in a way worth retrying, or that lost samples."""
        if row["status"] != "ok" or not row["point"]:
            return row["status"] not in RETRIED
        # Samples are written rank by rank. Those that were not kept by rank have the rank None.
        last_rank = (row["ranks"] or 1) - 1
        saved_samples = max(self._counts[row["point"], rank] for rank in (None, last_rank))
        return bool(saved_samples >= (row["samples"] or 0))

    @cached_property
    def _counts(self) -> Counter[tuple[str, int | None]]:
        return Counter((sample["point"], sample["rank"]) for sample in self.samples)


def _unterminated(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4))
        return not file.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def match(table: Table, planned: Sequence[Row], soak: bool = False) -> list[Row | None]:
    """Return each saved row with its id and all its axes, or None if it is on no planned curve.

    An axis that the table has no column for matches any value, and takes the planned point's value.
    So does `group_index` in a group of nodes, since it changes when a node is left out or comes
    back. In a `soak`, a row may have any `repeat`. The same work on other nodes is kept as it is.
    """
    if not table.rows:
        return []
    from runner.results import upgrade  # needs pandas, which a new run does without

    every = axes.with_tags(_column_names([*table.rows[:1], *planned]))
    known = [axis for axis in every if axis in table.recorded and not (soak and axis == "repeat")]
    missing = [axis for axis in (*every, "requested_bytes") if axis not in table.recorded]
    size = "requested_bytes" if "requested_bytes" in table.recorded else "size_bytes"

    def key(row: Row, ignoring: Collection[str] = ()) -> tuple[str, ...]:
        if row["group"] in groups.OF_NODES:
            ignoring = (*ignoring, "group_index")
        return tuple(cell(row.get(axis)) for axis in known if axis not in ignoring)

    def on_any_nodes(row: Row) -> tuple[object, ...]:
        ranks_a_node = (row["ranks"] or 1) / (row["hosts"] or 1)
        return key(row, (*axes.BY_SIZE, *_VARY_WITH_THE_NODES)), ranks_a_node

    curves = {key(row, _VARY_ALONG_A_CURVE): row for row in reversed(planned)}
    names_nodes = any(row["host_names"] for row in table.rows)
    planned_on_any_nodes = {on_any_nodes(row) for row in planned} if names_nodes else set()
    waiting: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in planned:
        waiting[key(row), row["n"] or row[size]].append(row)
    matched: list[Row | None] = []
    taken_over = [*missing, "group_index"]
    for row in table.rows:
        if candidates := waiting[key(row), row["n"] or row[size]]:
            row = upgrade.with_planned_axes(row, candidates.pop(0), taken_over)
        elif near := curves.get(key(row, _VARY_ALONG_A_CURVE)):  # a size that is not asked for now
            row = upgrade.with_planned_axes(row, near, [a for a in taken_over if a in every])
        elif on_any_nodes(row) not in planned_on_any_nodes:
            matched.append(None)
            continue
        matched.append(row | {"point": point_id(row)})
    return matched


def reopen(
    folder: Folder, points: Mapping[str, Point], strict: bool = True, soak: bool = False
) -> list[Row]:
    """Start the folder's table, with the saved rows that need not be measured again.

    A row of another run is refused. Without `strict`, such a row is left out instead.
    """
    table = Table.read(folder.path)
    planned = [point.columns() for point in points.values()]
    nodes = {name for row in planned for name in _nodes(row)}
    kept = []
    renamed = {}  # each kept row's id, by the id that it was saved with
    for saved, row in zip(table.rows, match(table, planned, soak), strict=True):
        if strict and row is None and not stands_for_a_job(saved):
            raise _another_run(folder.path, saved, planned, table.recorded)
        if row is None:
            continue
        # An unfinished row stays if this run will not measure it again, unless its node is gone.
        first_measurement = point_id(row | {"alone": None}) if row["alone"] else row["point"]
        is_not_planned = first_measurement not in points and nodes.issuperset(_nodes(row))
        is_a_trial = row["tuner"] is not None  # these are planned only after the sweep
        if table.is_finished(saved) or (is_not_planned and not is_a_trial):
            kept.append(row)
            renamed[saved["point"] or row["point"]] = row["point"]
    samples = [s | {"point": renamed[s["point"]]} for s in table.samples if s["point"] in renamed]
    rewrite(folder, kept, samples, _column_names([*kept[:1], *planned]))
    return kept


def _nodes(row: Row) -> list[str]:
    return str(row["host_names"] or "").split()


def stands_for_a_job(row: Row) -> bool:
    """A launched job that failed before it knew its points leaves one row, without an id."""
    return bool(row["status"] in RETRIED and row["source"] == "busbench" and not row["placement"])


def _another_run(
    path: Path, row: Row, planned: Sequence[Row], recorded: Collection[str]
) -> UsageError:
    def differences(other: Row) -> list[str]:
        names = [axis for axis in axes.with_tags(recorded) if axis in recorded]
        return [axis for axis in names if cell(row.get(axis)) != cell(other.get(axis))]

    nearest = min(planned, key=lambda other: len(differences(other)))
    axis = differences(nearest)[0]
    return UsageError(
        f"{path} holds another run: its rows have {axis}={brief(cell(row.get(axis)))}, where this "
        f"command has {axis}={brief(cell(nearest.get(axis)))}. Repeat the first command, or name "
        "another out"
    )


def rewrite(
    folder: Folder, rows: Sequence[Row], samples: Sequence[Row], columns: Iterable[str] = ()
) -> None:
    """Replace the table. If that does more than add rows, the old one is kept beside it."""
    names = _column_names([dict.fromkeys(columns), *rows])
    path = folder.path / files.RESULTS
    before = path.read_bytes() if path.exists() else b""
    if before.count(b"\n") > 1 and not files.table_bytes(rows, names).startswith(before):
        copies = (folder.path / f"results.before-resume-{number}.csv" for number in count(1))
        files.replace(next(copy for copy in copies if not copy.exists()), before)
    folder.start(rows, samples, names)


def _column_names(rows: Iterable[Row]) -> list[str]:
    return list(
        dict.fromkeys([*COLUMNS, *(name for row in rows for name in row if name not in COLUMNS)])
    )

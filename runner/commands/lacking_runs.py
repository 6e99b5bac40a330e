"""Write the runs that a prediction lacks as commands to paste."""

import hashlib
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from runner.analysis.prediction.choosing import arguments_of
from runner.analysis.prediction.lacking import Run
from runner.config.grammar import spelled
from runner.model import axes
from runner.model.code import Source
from runner.model.columns import Row
from runner.model.errors import brief
from runner.model.job import keys
from runner.model.units import format_size
from runner.results.saved import LackingRun
from runner.schedules.strategy import LIBRARIES

_FOLDER = "more_runs"
_AS_THEY_RAN = ("dtype", "reduce_op", "root", "in_place", "buffers", "sms", "threads", "flush_l2")
_NCCL_TESTS = ("nccl-tests", "rccl-tests")
_THEIR_DTYPES = {"float16": "half", "float32": "float", "float64": "double"}


@dataclass(frozen=True)
class Lacking:
    runs: list[LackingRun]
    folders: list[str]  # that the commands write

    def lines(self, then: str) -> list[str]:
        """Return a shell script. `then` is the command that predicts from the new runs too."""
        if not self.runs:
            return []
        lines: list[str] = []
        for needs, runs in groupby(self.runs, key=lambda run: run.needs):
            lines += [f"# {need}" for need in needs]
            lines += [run.command for run in runs]
        return [*lines, "# Then predict again:", then]


def commands_for(runs: Iterable[Run], known: Mapping[str, Source]) -> Lacking:
    """Runs that differ only in their strategies share a command. `known` has their code."""
    alike: dict[str, list[Run]] = {}
    for run in _with_joined_sizes(runs):
        strategy = "any" if run.columns.get("strategy") else None
        of_any_strategy = replace(run, columns=run.columns | {"strategy": strategy})
        alike.setdefault(_command([of_any_strategy], known, out=""), []).append(run)
    lacking = Lacking([], [])
    for same in alike.values():
        # A command names its folder by its own text, so that no two commands share one.
        digest = hashlib.sha256(_command(same, known, "").encode()).hexdigest()[:6]
        out = f"{_FOLDER}/{same[0].columns['operation']}_on_{same[0].hosts}_{digest}"
        needs = list(dict.fromkeys(brief(run.need, 300) for run in same))
        lacking.runs.append(LackingRun(needs, _command(same, known, out)))
        lacking.folders.append(out)
    return lacking


def _with_joined_sizes(runs: Iterable[Run]) -> Iterator[Run]:
    """Make one run of those that differ only in their sizes, where the ranges overlap."""
    by_rest: dict[str, list[Run]] = {}
    for run in runs:
        by_rest.setdefault(repr(replace(run, sizes=(0, 0))), []).append(run)
    for same in by_rest.values():
        joined, *others = sorted(same, key=lambda run: run.sizes)
        for run in others:
            least, most = joined.sizes
            if run.sizes[0] <= most:
                joined = replace(joined, sizes=(least, max(most, run.sizes[1])))
            else:
                yield joined
                joined = run
        yield joined


def _command(runs: list[Run], known: Mapping[str, Source], out: str) -> str:
    run = runs[0]
    columns = run.columns
    srun = f"srun -N{run.hosts} --ntasks-per-node={run.per_node}"
    source = columns.get("source") or "busbench"
    if source in _NCCL_TESTS:  # our own rows would be another series
        return _of_nccl_tests(run, srun, out)
    if source != "busbench":
        return f"# Run the same command of {brief(source)} under {srun}, and import it to {out}"
    words = [f"operation={columns['operation']}"]
    if columns.get("strategy"):
        names = dict.fromkeys(_as_typed(str(each.columns["strategy"]), known) for each in runs)
        words.append(f"strategy={','.join(names)}")
    words += _settings(columns)
    least, most = (format_size(size).replace(" ", "") for size in run.sizes)
    words.append(f"sizes={least}" if least == most else f"sizes={least}..{most}")
    return f"{srun} python -m runner {' '.join(map(_quoted, [*words, f'out={out}']))}"


def _quoted(word: str) -> str:
    """Quote a word for the shell. Hydra's own quotes read better between double ones."""
    if "'" in word and re.fullmatch(r"[\w .,:=/'+-]+", word, re.ASCII):
        return f'"{word}"'
    return shlex.quote(word)


def _as_typed(name: str, known: Mapping[str, Source]) -> str:
    if name in known:
        source = known[name]
        return name if source.text is None else source.location
    return name if name in LIBRARIES else f"{name}.py"


def _settings(columns: Row) -> Iterator[str]:
    """Yield the overrides under which new rows get the same columns."""
    for name, value in arguments_of(columns).items():
        yield f"strategy.{name}={spelled(value)}"
    if columns.get("group"):
        yield f"group={columns['group']}"
    if columns.get("placement") == "cpu":
        yield "device=cpu"
    if columns.get("timing") not in (None, "steady"):
        yield f"timing={columns['timing']}"
    if columns.get("graph") and columns.get("executor") == "distributed":
        yield "graph=true"
    for axis in _AS_THEY_RAN:
        key = axes.DECLARED[axis].set_by
        if columns.get(axis) and columns[axis] != keys()[key].default:
            yield f"{key}={spelled(columns[axis])}"
    for name, value in _library_settings(columns):
        yield f"env.{name}={value if value.isalnum() else spelled(value)}"
    for tag in axes.tags(columns):
        if columns[tag] is not None:
            yield f"tags.{tag.removeprefix('tag_')}={spelled(columns[tag])}"


def _library_settings(columns: Row) -> list[tuple[str, str]]:
    return re.findall(r"(\w+)=(.*?)(?= \w+=|$)", columns.get("library_env") or "")


def _of_nccl_tests(run: Run, srun: str, out: str) -> str:
    columns = run.columns
    program = columns["operation"].replace("all_to_all", "alltoall") + "_perf"
    words = [f"{name}={value}" for name, value in _library_settings(columns)]
    if words:
        words.insert(0, "env")
    words += [program, "-b", str(run.sizes[0]), "-e", str(run.sizes[1]), "-f", "2"]
    if dtype := str(columns.get("dtype") or ""):
        words += ["-d", _THEIR_DTYPES.get(dtype, dtype)]
    if reduce_op := columns.get("reduce_op"):
        words += ["-o", reduce_op]
    tags = [
        f"--tag={tag.removeprefix('tag_')}={columns[tag]}"
        for tag in axes.tags(columns)
        if columns[tag] is not None
    ]
    log = f"{out.rpartition('/')[2]}.log"
    importing = shlex.join(["import", log, *tags, f"--out={out}"])
    return f"{srun} {shlex.join(words)} > {log} && python -m runner {importing}"

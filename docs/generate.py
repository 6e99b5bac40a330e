"""Write the reference pages that follow from the declarations in the source: `make docs`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from runner import operations
from runner.analysis.findings.codes import CODES
from runner.config import catalog, code_folder, presets
from runner.model import axes
from runner.model.facts import FACTS
from runner.model.job import GROUPS, LISTED_GROUPS, keys
from runner.model.keys import Key
from runner.model.measures import MEASURES, Measure, Pooled

REFERENCE = Path(__file__).parent / "reference"
_NOTICE = "<!-- `make docs` writes this page from the source. Edit the declarations there. -->"
_POOLING = {
    Pooled.MEDIAN: "the median",
    Pooled.LEAST: "the least",
    Pooled.GREATEST: "the greatest",
    Pooled.AT_THE_MEDIAN_TIME: "the rate at the median time",
}
_ROLES = {
    axes.Role.WORKLOAD: "Which work was done",
    axes.Role.SIZE: "At what size",
    axes.Role.METHOD: "How it was done",
    axes.Role.LOCATION: "Where it ran",
    axes.Role.PROVENANCE: "Which run it is from",
}


def pages() -> dict[Path, str]:
    parts = {"keys.md": _keys(), "columns.md": _columns(), "findings.md": _findings()}
    return {REFERENCE / name: "\n\n".join([_NOTICE, *page]) + "\n" for name, page in parts.items()}


def _keys() -> Iterable[str]:
    yield "# Keys"
    yield (
        "These are the settings that a command line or a preset can give. `python -m runner list`\n"
        "prints them too, and [Experiments](experiments.md) explains how to sweep them."
    )
    yield "## Experiments"
    shipped = catalog.yaml_files(catalog.SHIPPED)
    described = {name: presets.describe(path) for name, path in shipped.items()}
    yield _table(["`+experiment=`", "What it measures"], described.items())
    yield "## Operations"
    yield _table(
        ["`operation=`", "What it does", "`variant=`"],
        [(name, each.about, _names(each.variants)) for name, each in operations.known().items()],
    )
    yield "## Config groups"
    for group in LISTED_GROUPS:
        yield _table([f"`{group}=`", "Meaning"], catalog.options(group).items())
    yield "## Plain keys"
    yield _table(
        ["Key", "Meaning", "Default", "Values"],
        [
            *((name, key.help, _default(key), _values(key)) for name, key in keys().items()),
            (code_folder.KEY, code_folder.HELP, "", ""),
        ],
    )


def _default(key: Key) -> str:
    if key.default is None or callable(key.default):
        return ""
    return f"`{key.default}`".lower() if isinstance(key.default, bool) else f"`{key.default}`"


def _values(key: Key) -> str:
    if key.limits:
        return "{:,} to {:,}".format(*key.limits)
    if key.choices is MEASURES:
        return "a [measure](columns.md#measures)"
    return _names(key.choices)


def _columns() -> Iterable[str]:
    yield "# Columns"
    yield (
        "These are the columns of [results.csv](results.md). A cell is empty where its column\n"
        "does not apply. A row holds what really ran, and never `auto`. Rates are decimal."
    )
    yield "## Axes"
    yield (
        "An axis tells one point from another. Each tag adds an axis of your own:\n"
        "`tags.driver=580` fills the column `tag_driver`."
    )
    for role, title in _ROLES.items():
        yield f"### {title}"
        of_the_role = [axis for axis in axes.DECLARED.values() if axis.role is role]
        yield _table(
            ["Column", "Meaning", "Set by"],
            [(axis.name, axis.about, _key_of(axis)) for axis in of_the_role],
        )
    yield "## Measures"
    yield (
        "A measure says how well a point ran. Figures can show it, rules can limit it, and a\n"
        "search can optimise it. The last column says how a report merges a point's repeats,\n"
        "nodes or pairs. For the quartiles it takes the quartiles of the rows' times instead, if\n"
        "those are wider."
    )
    yield _table(
        ["Column", "Meaning", "Unit", "Short name", "Of several rows"],
        map(_measure, MEASURES.values()),
    )
    yield "## Other columns"
    yield _table(["Column", "Meaning"], [(name, fact.about) for name, fact in FACTS.items()])


def _key_of(axis: axes.Axis) -> str:
    has_a_key = axis.set_by in keys() or axis.set_by in GROUPS
    return f"`{axis.set_by}=`" if has_a_key else ""


def _measure(measure: Measure) -> list[str]:
    about = measure.about or f"The {measure.title}."
    pooling = _POOLING[measure.pooled]
    return [measure.column, about, measure.unit or "", _names(measure.aliases), pooling]


def _findings() -> Iterable[str]:
    yield "# Finding codes"
    yield (
        "Every [finding](reports.md#findings) has a `code`. A script should test the code, since\n"
        "a finding's sentence may be reworded."
    )
    for area, meanings in CODES.items():
        yield f"## {area}"
        yield _table(["Code", "Meaning"], meanings.items())


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Each row starts with a name."""
    lines = [headings, ["---"] * len(headings), *([f"`{name}`", *rest] for name, *rest in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8")

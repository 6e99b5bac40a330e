"""A diagnosis as sections of a summary."""

from collections import Counter
from dataclasses import replace

from runner.analysis.diagnosis.result import Diagnosis, Matrix
from runner.analysis.findings.summary import Level, Summary, joined
from runner.model.errors import brief
from runner.model.units import counted

FIGURE, NODES = "diagnosis", "nodes"  # the names of the heat map and of the chart of nodes
_MOST_MAPPED = 48  # ends of a heat map in which one can be picked out
_MOST_LINKS = 3  # more than these lead as one finding


def add(summary: Summary, diagnosis: Diagnosis) -> None:
    """All but its failed runs, which `failures` groups by cause."""
    content = diagnosis.as_json()
    slow, links = content["slow"], content["slow_links"]
    lines = replace(diagnosis, links={}, undecided={}, groups={}, failed=[]).findings()
    verdict = f"{joined(slow)} {'are' if slow[1:] else 'is'} slow." if slow else ""
    summary.add("Slow parts", Level.FAULT, lines, verdict, figure=_figure(diagnosis))
    if splits := content["groups"]:
        leading = [
            f"{len(split['members'])} groups, of "
            f"{joined([str(len(group)) for group in split['members']], 6)}, "
            f"each fast within itself: {split['evidence']}."
            for split in splits
        ]
        verdict = f"There is a split into {len(splits[0]['members'])} groups."
        lines = Diagnosis(groups=diagnosis.groups).findings()
        summary.add("Groups", Level.FAULT, lines, verdict, leading, FIGURE)
    listed = list(Diagnosis(links=diagnosis.links, undecided=diagnosis.undecided).findings())
    leading, verdict = listed, f"{counted(len(links), 'slow link')}." if links else ""
    if len(links) > _MOST_LINKS:
        ends = Counter(end for link in links for end in link["ends"]).most_common(3)
        leading = [
            f"{len(links):,} slow links that no slow end explains, down to "
            f"{links[0]['share']:.0%} ({' - '.join(links[0]['ends'])}). Most are at "
            f"{joined([f'{end} ({count})' for end, count in ends])}."
        ]
    level = Level.FAULT if links else Level.NOTE
    summary.add("Slow links", level, listed, verdict, leading, FIGURE)
    remarks = list(diagnosis.remarks())
    level = Level.NOTE if diagnosis.compared else Level.DETAIL
    summary.add("Limits of the diagnosis", level, remarks, leading=[brief(r, 200) for r in remarks])


def _figure(diagnosis: Diagnosis) -> str:
    """That which shows the slowest end."""
    slowest = diagnosis.as_json()["slow"][:1]
    maps = [m for m in worst_first(diagnosis)[:1] if m.has_finding and {*slowest} <= {*m.ends}]
    return FIGURE if maps and (len(maps[0].ends) <= _MOST_MAPPED or not maps[0].hosts) else NODES


def worst_first(diagnosis: Diagnosis) -> list[Matrix]:
    """The kinds of pair: that of the first finding, then others with findings, then the rest."""
    content = diagnosis.as_json()
    first = [
        found["kind"] for key in ("evidence", "groups", "slow_links") for found in content[key]
    ]
    return sorted(diagnosis.matrices, key=lambda m: (not m.has_finding, m.name not in first[:1]))

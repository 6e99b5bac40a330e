"""A verdict as a short Markdown summary, for a CI job's page or a pull request."""

from runner.analysis.findings.finding import Level
from runner.analysis.table.caveats import caveats
from runner.analysis.verdict import Verdict
from runner.model.errors import brief
from runner.report.html import heading
from runner.report.sections import contract
from runner.report.tables import markdown

_MOST_FINDINGS = 30


def text(verdict: Verdict) -> str:
    rows = verdict.state.rows
    saved = verdict.state.history.present.saved
    notes = [heading.counts(saved), heading.dates(verdict.state.history), *caveats(rows)]
    lines = [
        f"# {markdown.escaped(heading.title(rows))}: {verdict.outcome}",
        "",
        f"**{_line(verdict.sentence())}**",
        "",
    ]
    findings = [finding for finding in verdict.findings if finding.level < Level.DETAIL]
    for finding in findings[:_MOST_FINDINGS]:
        lines.append(f"- **{finding.level.name.lower()}** {_line(finding.text)}")
    if len(findings) > _MOST_FINDINGS:
        lines.append(f"- and {len(findings) - _MOST_FINDINGS:,} more, which `check` lists")
    return "\n".join([*lines, "", markdown.tables(contract.tables(verdict), notes)])


def _line(text: str) -> str:
    return markdown.escaped(brief(text, 1000))

"""A verdict as JUnit XML: a test case for the whole, for each limit, and for each node."""

from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from runner.analysis.acceptance.contract import MET
from runner.analysis.findings.finding import texts
from runner.analysis.verdict import Verdict
from runner.model.errors import brief
from runner.model.units import counted

_MOST_LINES = 200  # under one failure


def text(verdict: Verdict) -> str:
    """Some case fails exactly if the verdict is no pass."""
    suite = Element("testsuite", name="busbench")
    whole = _case(suite, "verdict", "verdict")
    if not verdict.passed:
        _fail(whole, verdict.sentence(), texts(verdict.faults or verdict.findings))
    for clause in verdict.check.contract:
        case = _case(suite, "limits", f"{clause.source}: {clause.demand}")
        if clause.missed:
            _fail(case, f"missed in {clause.missed:,} of {counted(clause.rows, 'row')}")
        elif clause.state != MET:
            _fail(case, clause.state)
    for node in verdict.nodes:
        case = _case(suite, "nodes", node)
        if node in verdict.drain:
            lines = texts(fault for fault in verdict.faults if node in fault.nodes)
            _fail(case, lines[0], lines)
    counts = {"tests": str(len(suite)), "failures": str(len(suite.findall("*/failure")))}
    suite.attrib |= counts | {"errors": "0", "skipped": "0"}
    root = Element("testsuites", counts)
    root.append(suite)
    ElementTree.indent(root)
    # In ASCII, with other letters as references, the text is right in any locale.
    content: bytes = ElementTree.tostring(root, "us-ascii", xml_declaration=True)
    return content.decode() + "\n"


def _case(suite: Element, kind: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=f"busbench.{kind}", name=brief(name, 300))


def _fail(case: Element, message: str, lines: Sequence[str] = ()) -> None:
    """`brief` also takes out the control characters, which XML cannot hold."""
    shown = [brief(line, 1000) for line in lines[:_MOST_LINES]]
    if len(lines) > len(shown):
        shown.append(f"... and {len(lines) - len(shown):,} more.")
    SubElement(case, "failure", message=brief(message, 1000)).text = "\n".join(shown)

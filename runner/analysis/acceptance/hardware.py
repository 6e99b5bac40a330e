"""Find the nodes that lack GPUs or links. Their rates alone would not show the lack."""

from collections.abc import Iterator, Mapping
from typing import Any

from runner.analysis.acceptance.findings import Miss, NoGpu
from runner.analysis.acceptance.limits import Rules
from runner.analysis.findings.finding import Finding
from runner.analysis.history.result import History
from runner.analysis.table.machines import Machines
from runner.model import differences
from runner.model.job import flattened
from runner.model.machine import Machine
from runner.results.saved import jobs_in


def faults(history: History, machines: Machines, rules: Rules) -> list[Finding]:
    """Each node counts as the latest folder describes it."""
    saved = history.present.saved
    in_order = sorted(machines, key=lambda folder: str(saved.environments[folder].get("started")))
    latest = {node: folder for folder in in_order for node in machines[folder]}
    found: list[Finding] = []
    for folder, by_name in machines.items():
        jobs = [flattened(job) for job in jobs_in(saved.configs[folder])]
        lacking: list[Finding] = [*_without_gpus(by_name, jobs)]
        for node, what, amount, usual in differences.shortfalls(list(by_name.values())):
            # Rules take the place of what most nodes' links give, but excuse no missing GPU.
            is_a_missing_gpu = what == "gpus" and amount and any(job.get("verdict") for job in jobs)
            if is_a_missing_gpu or not rules.get(folder):
                lacking.append(_miss(node, what, amount, usual, "what most nodes have"))
        is_whole = folder not in saved.remnants
        found += [each for each in lacking if is_whole or latest[each.nodes[0]] == folder]
    named = {fault.nodes[0] for fault in found}
    for node, count, due in history.lost_gpus():
        if node not in named:
            found.append(_miss(node, "gpus", count, due, "what earlier runs found"))
    return found


def _without_gpus(machines: Mapping[str, Machine], jobs: list[dict[str, Any]]) -> Iterator[NoGpu]:
    """With `verdict=true`, a node that can use GPUs must have some, or else say `device=cpu`."""
    if not any(job.get("verdict") and job.get("device.name") == "auto" for job in jobs):
        return
    others_have_gpus = any(machine.gpus for machine in machines.values())
    for name, machine in machines.items():
        if not machine.gpus and (machine.gpu_build or others_have_gpus):
            yield NoGpu(nodes=(name,), reason=machine.no_gpu or "none was found")


def _miss(node: str, what: str, amount: float, usual: float, source: str) -> Miss:
    return Miss(
        nodes=(node,),
        what="its hardware",
        column=what,
        measured=amount,
        bound="min",
        expected=usual,
        source=source,
    )

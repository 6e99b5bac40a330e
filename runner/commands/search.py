"""The `search` command: search once, and save the schedules as a strategy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.analysis.prediction.on_topology import OnTopology
from runner.commands.new_file import NewFile
from runner.commands.predict_options import listed
from runner.commands.predict_topology import USUAL_SIZES, root_of
from runner.commands.strategies import one_topology
from runner.model import limits
from runner.model.collectives import COLLECTIVES
from runner.model.errors import Unsupported, UsageError, brief, choose
from runner.model.sizes import parse_sizes
from runner.model.units import counted, format_size, format_time
from runner.schedules import saving
from runner.schedules.cost import Traffic
from runner.schedules.strategy import LIBRARIES, SEARCH, Strategy, shipped
from runner.schedules.verifier import Verified


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The options as the user gave them. A list is written with commas."""

    topology: str
    topology_settings: Sequence[str] = ()
    operation: str = "all_reduce"
    sizes: str | None = None
    root: int | None = None


def search(options: SearchOptions, out: Path, say: Callable[[str], None]) -> None:
    """Write the strategy to `out`, and say what each schedule is predicted to take."""
    _refuse_a_bad_name(out)
    file = NewFile(out)
    strategy = Strategy(shipped()[SEARCH])
    topology = one_topology(options.topology, options.topology_settings, "search")
    names = listed(options.operation)
    operations = list(dict.fromkeys(choose("collective", name, COLLECTIVES) for name in names))
    offered = [name for name in strategy.functions() if not COLLECTIVES[name].uneven]
    if lacking := [name for name in operations if name not in offered]:
        raise UsageError(f"the search has no {lacking[0]}; it has {', '.join(offered)}")
    root = root_of(options.root, operations, [topology])
    requested = parse_sizes(USUAL_SIZES if options.sizes is None else options.sizes, key="--sizes")
    cases = [
        OnTopology(topology=topology, strategy=strategy, operation=name, arguments={}, root=root)
        for name in operations
    ]

    about = [f"Predicted on {topology.name}:"]
    schedules: dict[str, dict[int, Verified]] = {operation: {} for operation in operations}
    try:
        sizes = [dict.fromkeys(map(case.rounded, requested)) for case in cases]
        say(about[0])
        for case, own_sizes in zip(cases, sizes, strict=True):
            for size in own_sizes:
                schedules[case.operation][size] = schedule = case.schedule(size)
                about.append(_summary(case, schedule, size))
                say(about[-1])
    except Unsupported as reason:
        raise UsageError(str(reason)) from None
    text = saving.as_python(schedules, about)
    if len(text) > limits.CODE_BYTES:
        raise UsageError(
            f"these schedules take {len(text) / 2**20:.1f} MiB, and a strategy's file may have "
            f"{limits.CODE_BYTES >> 20}. Save fewer sizes or collectives in one file"
        )
    file.write(text)


def _refuse_a_bad_name(out: Path) -> None:
    if out.suffix != ".py":
        raise UsageError(f"--out {brief(out, 200)} must end in .py, as a strategy's file does")
    if out.stem in (*shipped(), *LIBRARIES):
        raise UsageError(f"busbench has a strategy named {out.stem}. Name another --out")


def _summary(case: OnTopology, schedule: Verified, size: int) -> str:
    cost = Traffic.of(schedule, case.topology).cost(size)
    share = case.cells(size, cost)["bound_share"]
    text = (
        f"  {case.operation} at {format_size(size)}: {format_time(cost.seconds)}, "
        f"{share:.0%} of the bound, in {counted(cost.steps, 'step')} "
        f"with {counted(schedule.chunks, 'chunk')}"
    )
    if cost.is_relayed:
        text += ". It is a shipped schedule, whose messages other ranks must relay"
    return text

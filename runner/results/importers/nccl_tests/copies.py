"""Tell apart runs that printed into one log at the same time.

This happens when a launcher starts an nccl-tests that was built without MPI. Every process takes
itself for the only one, and prints a whole run. These runs are called copies here.
"""

from collections import Counter, defaultdict
from dataclasses import replace

from runner.results.importers.log import Log
from runner.results.importers.nccl_tests.run import Line, Rank, Run


def separated(runs: list[Run], log: Log) -> list[Run]:
    """Return the runs, with those that printed at the same time untangled into one for each copy.

    `runs` are the stretches of the log from one header to the next, up to the first summary.
    """
    if not any(run.summaries > 1 or len(_rank_lists(run.ranks)) > 1 for run in runs):
        return runs
    # The copies are the last stretches, which all have the same header or none.
    first = len(runs)
    while first > 0 and runs[first - 1].header in (None, runs[-1].header):
        first -= 1
    mixed = runs[first:]
    lists = _rank_lists([rank for run in mixed for rank in run.ranks])
    if len(lists) < 2:
        return runs
    lines = [line for run in mixed for line in run.lines]
    copy_of_task = {ranks[0].task: index for index, ranks in enumerate(lists)}
    tagged = len(copy_of_task) == len(lists) and all(line.task in copy_of_task for line in lines)
    # A launcher's tag says which copy printed a line. Without tags, the lines of each point are
    # dealt to the copies in turn.
    lines_of_copy: defaultdict[int, list[Line]] = defaultdict(list)
    seen: Counter[object] = Counter()
    for line in lines:
        index = copy_of_task[line.task] if tagged else seen[line.point] % len(lists)
        lines_of_copy[index].append(line)
        seen[line.point] += 1
    whole = _joined(mixed, len(lists))
    if not tagged:
        whole.remark = f"one of {len(lists)} runs at once; rows were given to them in printed order"
        log.note(whole.start, "runs at once", f"this is {whole.remark}, so hosts may be swapped")
    copies = [
        replace(whole, ranks=ranks, lines=lines_of_copy[index]) for index, ranks in enumerate(lists)
    ]
    for copy in copies:
        if not copy.stops_early():
            copy.failure = None
    return runs[:first] + copies


def _rank_lists(ranks: list[Rank]) -> list[list[Rank]]:
    """Return each copy's list of ranks. The next list begins where a rank's number repeats."""
    lists: list[dict[int, Rank]] = []
    for rank in dict.fromkeys(ranks):
        if not lists or rank.number in lists[-1]:
            lists.append({})
        lists[-1][rank.number] = rank
    return [list(found.values()) for found in lists]


def _joined(runs: list[Run], copies: int) -> Run:
    """Return one run with what the stretches say about all the copies."""
    whole = replace(runs[-1], start=runs[0].start, command=runs[0].command, copies=copies)
    for run in runs[:-1]:
        whole.named = whole.named or run.named
        whole.failure = whole.failure or run.failure
        whole.library.include(run.library)
    whole.ended = whole.summaries >= copies
    return whole

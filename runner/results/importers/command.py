"""A command line in a log, and what it says about the run below it."""

import re
from dataclasses import dataclass

# What a shell, MPI or Slurm prints when a run dies.
DIED = re.compile(
    r"Segmentation fault|\(core dumped\)|MPI_ABORT was invoked|BAD TERMINATION|"
    r"Fatal error in P?MPI_|An error occurred in MPI_|exited with non-zero status|"
    r"srun: error: |\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED|exited on signal"
)
PROMPT = re.compile(r"(?:\[[^\]]{1,200}\]|\S{1,200})?\$ \S|\[?\S{1,99}@[^#]{1,200}# \S")

_LAUNCHER = re.compile(r"\b(?:mpirun|mpirun_rsh|mpiexec|srun)\b")
_WRAPPER = re.compile(r"[ /](?:nice|ionice|numactl|taskset|nsys) ")
_COUNT = r"([1-9][0-9]{0,6})\b"
_PROCESSES = re.compile(rf" (?:--?np? ?|--ntasks[ =]){_COUNT}")
_NODES = re.compile(rf" (?:-N ?|--nodes[ =]){_COUNT}(?!-)")
_EACH_NODE = re.compile(rf" --ntasks-per-node[ =]{_COUNT}")
_HOSTS = re.compile(r" (?:-H|--?hosts?|-w|--nodelist)[ =]([\w.:,-]+)(?= |$)")
_VARIABLE = re.compile(r"""(?<![\w$])([A-Z][A-Z\d_]*)=["']?([^\s"'$;]+)["']?(?= |$)""")


@dataclass(frozen=True)
class Command:
    launcher: str = ""  # what precedes the program's name
    program: str = ""
    arguments: str = ""

    @property
    def processes(self) -> int | None:
        """Return how many processes the launcher started, or None if the line does not say."""
        counts = [_process_count(options) for options in self._launcher_options]
        return sum(counts) if counts and all(counts) else None

    @property
    def hosts(self) -> list[str]:
        """Return the hosts that the launcher was given.

        The list is empty if they have more slots than processes, since a host may then be unused.
        """
        lists = ",".join(_HOSTS.findall("".join(self._launcher_options)))
        hosts = re.findall(r"([\w.-]+)(?::(\d{1,6}))?", lists, re.ASCII)  # name or name:slots
        slots = sum(int(count or 1) for _, count in hosts)
        if self.processes and self.processes < slots:
            return []
        return sorted({name for name, _ in hosts})

    @property
    def variables(self) -> dict[str, str]:
        """Return the variables set before the program's name, as in `-x A=1` or `ALL,A=1,B=2`."""
        spaced = re.sub(",(?=[A-Z_]{1,99}=)", " ", self.launcher)
        return dict(_VARIABLE.findall(spaced))

    @property
    def _launcher_options(self) -> list[str]:
        """Return the innermost launcher's options, for each program that ` : ` separates."""
        *before, options = _LAUNCHER.split(self.launcher)
        if not before:  # the line has no launcher
            return []
        _, *other_programs = self.arguments.split(" : ")
        # What follows a wrapper belongs to the wrapper: `nice -n 5` is no process count.
        return [f" {_WRAPPER.split(part)[0]}" for part in (options, *other_programs)]


def _process_count(options: str) -> int:
    """Return the count that a launcher's options give, or 0 if they give none."""
    if found := _PROCESSES.search(options):
        return int(found[1])
    nodes = _NODES.search(options)
    on_each_node = _EACH_NODE.search(options)
    return int(nodes[1]) * int(on_each_node[1]) if nodes and on_each_node else 0

"""Under a launcher, code and settings that name files come from each process's own command line.

Every process is started with the same arguments, so none has to take these from the job's store.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner import operations
from runner.config import flags, users_file, validate
from runner.config.named_files import FirstRun
from runner.config.overrides import CommandLine
from runner.harness.protocol.trust import Trusted, setting_identity
from runner.model import code, variables
from runner.model.code import Source
from runner.model.errors import UsageError, brief
from runner.model.job import Job
from runner.model.rank_map import Process
from runner.operations import user

# A strategy is not among these: rank 0 runs it, and workers get only the schedule.
_RUN_BY_WORKERS = ("operation", "function")


def of_command_line(arguments: Sequence[str], first_run: FirstRun | None = None) -> Trusted:
    """Return what this process will run for rank 0: what is installed here, or named here."""
    users_operations = list(code.installed("operations").values())
    functions: list[Source] = []
    settings: set[str] = set()
    files: set[str] = set()
    for command_line in _each_that_parses(arguments, first_run):
        users_operations += command_line.sources("operation").values()
        functions += command_line.sources("function").values()
        settings.update(_library_settings(command_line))
        with suppress(UsageError):
            files.update(users_file.typed_names(command_line))
    prepares = {name: operation.prepare for name, operation in operations.known().items()}
    prepares |= {source.name: user.prepare for source in users_operations}
    return Trusted(
        operations=prepares,
        code={source.identity: source for source in (*users_operations, *functions)},
        settings=frozenset(settings),
        files=frozenset(files),
    )


def require_on_every_node(jobs: Sequence[Job], processes: Sequence[Process]) -> None:
    """Refuse the run now if another process would refuse one of its tasks later."""
    # The first of the processes that trust the same things stands for them all.
    distinct = {process.trusts: process for process in reversed(processes[1:])}
    for job in jobs:
        for process in distinct.values():
            for key in _RUN_BY_WORKERS:
                if key in job.code and job.code[key].identity not in process.trusts:
                    raise UsageError(_lacks_code(process.machine.host, key, job.code[key]))
            if _hides_operation(process, job):
                raise UsageError(
                    f"on {process.machine.host}, an entry point hides busbench's "
                    f"operation={job.operation}. Install its package on every node, or on none"
                )
            if job.file is not None and setting_identity("file", job.file) not in process.trusts:
                raise UsageError(
                    f"{process.machine.host} does not take a file's name from rank 0. Give "
                    f"file={brief(job.file, 200)} on the command line of every process"
                )
            for name, value in job.env.items():
                is_typed = setting_identity(name, value) in process.trusts
                if not (is_typed or variables.is_harmless(name, value)):
                    raise UsageError(
                        f"{name} could name a file or a library, so {process.machine.host} does "
                        "not take it from rank 0. Write its value out on the command line, as "
                        f"{name}={brief(value)}, or export it for every process"
                    )


def _hides_operation(process: Process, job: Job) -> bool:
    """Return whether the process would run a user's code for the job's shipped operation."""
    if "operation" in job.code:
        return False
    others = process.trusts - {source.identity for source in job.code.values()}
    return any(code.name_in_identity(identity) == job.operation for identity in others)


def _lacks_code(host: str, key: str, source: Source) -> str:
    if source.text is None:
        return f"{key}={source.name} is not installed on {host}. Install it on every node"
    return (
        f"{host} does not have the same {source.location} as rank 0, and code is not sent between "
        f"nodes. Every node must find the file at the path that the command gives: keep it on a "
        "shared file system, or copy it first, with sbcast for example"
    )


def _each_that_parses(
    arguments: Sequence[str], first_run: FirstRun | None
) -> Iterator[CommandLine]:
    """Yield a command line for each valid override.

    Rank 0 reports bad arguments. Here an override may also fail because this node lacks its file.
    """
    yield CommandLine.parse([], first_run=first_run)
    with suppress(UsageError):
        for override in flags.parse(arguments).overrides:
            with suppress(UsageError):
                yield CommandLine.parse([override], first_run=first_run)


def _library_settings(command_line: CommandLine) -> Iterator[str]:
    """Yield the identity of each value that the command line gives to a library setting."""
    for key, text in command_line.settings.items():
        if key.partition(".")[0] != "env":
            continue
        # A value that refers to another key cannot be resolved here, and so is not trusted.
        with suppress(UsageError, OmegaConfBaseException):
            for value in command_line.values(key, text):
                given = value if key == "env" else {key.removeprefix("env."): value}
                if isinstance(given, dict):
                    for name, resolved in OmegaConf.create(given).items():
                        yield setting_identity(str(name), validate.setting_text(resolved))

"""What the command line and the Python API hand to the engine, and what they get back."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.config.compose import Composition
from runner.config.named_files import FirstRun
from runner.harness.multinode import launcher_env
from runner.model.columns import exit_code
from runner.model.paths import with_home


@dataclass(frozen=True)
class Request:
    composition: Composition
    command: str  # a shell command that repeats the run in a new folder
    overrides: Sequence[str]  # as they were typed
    repeated: Path | None = None  # for a rerun, the first run's folder

    @classmethod
    def of(
        cls,
        overrides: Sequence[str],
        folders: Sequence[Path] = (),
        config_name: str | None = None,
        first_run: FirstRun | None = None,
    ) -> "Request":
        words = cls.without_destination(overrides)
        words += [f"--config-dir={folder}" for folder in folders]
        if config_name:
            words.append(f"--config-name={config_name}")
        composition = Composition(
            overrides, [with_home(folder) for folder in folders], config_name, first_run
        )
        return cls(
            composition, f"{launcher_env.command()} -m runner {shlex.join(words)}", overrides
        )

    @staticmethod
    def without_destination(words: Sequence[str]) -> list[str]:
        return [word for word in words if not word.lstrip("+").startswith(("out=", "resume="))]

    @property
    def is_judged(self) -> bool:
        """Whether the run ends with a verdict."""
        return any(job.rules or job.verdict for job in self.composition.jobs)


@dataclass(frozen=True)
class Finished:
    """How the run into one result folder ended."""

    folder: Path
    statuses: Counter[str]  # how many rows have each status
    stopped: BaseException | None = None  # what ended the run early; the caller raises it
    failed: bool = False  # a Hydra launcher or sweeper failed, whatever the rows say
    lost: Sequence[str] = ()  # the names of the nodes that were lost
    host: str | None = None  # the node that holds the folder, if the run had several nodes

    @property
    def exit_code(self) -> int:
        return 1 if self.failed else exit_code(self.statuses)

"""What the command line and the Python API hand to the engine, and what they get back."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.config.compose import Composition
from runner.harness.multinode import launcher_env
from runner.model.columns import exit_code


@dataclass(frozen=True)
class Request:
    composition: Composition
    command: str  # repeats the run, into a new folder

    @classmethod
    def of(
        cls, overrides: Sequence[str], folders: Sequence[Path] = (), config_name: str | None = None
    ) -> "Request":
        words = [word for word in overrides if not word.lstrip("+").startswith(("out=", "resume="))]
        words += [f"--config-dir={folder}" for folder in folders]
        words += [f"--config-name={config_name}"] if config_name else []
        composition = Composition(
            overrides, [folder.expanduser() for folder in folders], config_name
        )
        return cls(composition, f"{launcher_env.command()} -m runner {shlex.join(words)}")

    @property
    def is_judged(self) -> bool:
        return any(job.rules or job.verdict for job in self.composition.jobs)


@dataclass(frozen=True)
class Finished:
    """One result folder. `stopped` is what ended the run early, for the caller to raise."""

    folder: Path
    statuses: Counter[str]  # of its rows
    stopped: BaseException | None = None
    failed: bool = False  # a launcher or sweeper did, whatever the rows say
    lost: Sequence[str] = ()  # nodes
    host: str | None = None  # that the folder is on, in a job of several nodes

    @property
    def exit_code(self) -> int:
        return 1 if self.failed else exit_code(self.statuses)

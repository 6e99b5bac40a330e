"""Find the code of the strategies that `predict` is asked for, in `code=DIR` or with the runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from runner.commands.strategies import strategy_named
from runner.config import code_folder
from runner.model.code import Source
from runner.model.errors import UsageError
from runner.results import recipe
from runner.results.environment import file_digest, ran_users_code
from runner.results.saved import Saved
from runner.schedules.strategy import LIBRARIES, Strategy, shipped


def strategies_in(folder: str | None) -> dict[str, Source]:
    """Return the strategies of `code=DIR` by their names."""
    sources = code_folder.sources(folder) if folder else {}
    return {name: source for (key, name), source in sources.items() if key == "strategy"}


@dataclass(frozen=True)
class UsersCode:
    """A result folder's code runs only if `--strategy` names it, since it may be a stranger's."""

    runs: Saved
    folder: str | None = None  # of `code=DIR`

    @cached_property
    def given(self) -> dict[str, Source]:
        return strategies_in(self.folder)

    @cached_property
    def kept(self) -> dict[str, Source]:
        """The copies that the runs' folders hold."""
        folders = [file.parent for file in self.runs.files.values()]
        return {
            name: source
            for folder in folders
            for name, source in recipe.saved_strategies(folder).items()
        }

    @cached_property
    def measured(self) -> Mapping[str, set[str | None]]:
        """The user's strategies that ran, each with its files' digests. A package has none."""
        found: dict[str, set[str | None]] = {}
        for name in self.runs.table["strategy"].dropna().unique():
            for facts in self.runs.environments.values():
                if ran_users_code(facts, "strategy", name):
                    found.setdefault(name, set()).add(file_digest(facts, "strategy", name))
        return found

    def strategy(self, name: str, say: Callable[[str], None]) -> Strategy | None:
        """Return the strategy that `--strategy` means by `name`, or None for a library."""
        if name in self.given:
            return self._as_measured(self.given[name], say)
        if name in self.kept or any(self.measured.get(name, ())):
            source = self._kept_copy(name)
            say(f"running the saved code of {name}: {source.location}")
            return Strategy(source)
        if name in LIBRARIES:
            return None
        return self._as_measured(strategy_named(name).source, say)

    def _kept_copy(self, name: str) -> Source:
        source = self.kept.get(name)
        if source is None:
            raise UsageError(
                f"the runs of {name} are of your own code, which their folder lacks. Name its file "
                "in --strategy, or its folder with code=DIR"
            )
        if name in (*shipped(), *LIBRARIES):
            why = f"the runs of {name} are of a file that hides busbench's own"
        elif self.measured.get(name, {source.sha256}) != {source.sha256}:
            why = f"the saved {name} is not the code that all its runs were measured with"
        else:
            return source
        raise UsageError(f"{why}. To run that file, give --strategy {source.location}")

    def _as_measured(self, source: Source, say: Callable[[str], None]) -> Strategy:
        if self.measured.get(source.name, {source.sha256}) != {source.sha256}:
            say(f"the runs of {source.name} were measured with other code than {source.location}")
        return Strategy(source)

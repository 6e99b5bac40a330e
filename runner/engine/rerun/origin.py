"""What a result folder says of the command that made it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from runner.config.named_files import FirstRun, Reference
from runner.results import recipe as recipes
from runner.results.recipe import Recipe

CodeName = tuple[str, str]  # a key such as `strategy`, and its value


@dataclass
class Origin:
    arguments: list[str]
    first_run: FirstRun
    config_name: str | None = None
    folders: list[Path] = field(default_factory=list)  # they stand in for its --config-dir
    # The user's code that the run named, each with its digest. An entry point has none.
    code: dict[CodeName, str | None] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)  # on what is lacking, or has been edited
    lacking_options: list[Path] = field(default_factory=list)  # relative to its --config-dir
    # Where a folder that a config can refer to, such as ${oc.env:HOME}, was then and is now.
    moves: list[tuple[str, str]] = field(default_factory=list)


def from_recipe(folder: Path, recipe: Recipe) -> Origin:
    home = (folder / recipes.FOLDER).resolve()
    copies = {}
    for file in recipe.files:
        named_in = home / file.named_in if file.named_in else None
        copies[Reference(file.key, file.value, named_in)] = home / file.copy
    sources = {
        (kept.key, kept.name): recipes.source_of(folder, recipe, kept) for kept in recipe.code
    }
    states = {name: recipes.state_of(folder, recipe, name) for name in recipe.sha256}
    changed = [
        f"{folder / recipes.FOLDER / name} is {state}" for name, state in states.items() if state
    ]
    return Origin(
        arguments=recipe.arguments,
        first_run=FirstRun(
            copies=copies,
            code={name: source for name, source in sources.items() if source},
            variables=recipe.variables,
            parts=recipe.parts,
        ),
        config_name=recipe.config_name,
        folders=[home],
        code={
            (kept.key, kept.name): recipe.sha256.get(kept.copy, "") if kept.copy else None
            for kept in recipe.code
        },
        remarks=[*recipe.left_out, *changed],
        lacking_options=[Path(name) for name in recipe.options if not (home / name).is_file()],
        moves=_moves(recipe),
    )


def _moves(recipe: Recipe) -> list[tuple[str, str]]:
    moves = [(value, os.environ.get(name, value)) for name, value in recipe.variables.items()]
    if recipe.working_folder:
        moves.append((recipe.working_folder, os.getcwd()))
    return moves

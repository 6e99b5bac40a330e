"""Turn `key=value` as people type it into overrides that Hydra takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Glob

from runner.config import catalog, code_folder, names, users_code
from runner.config.grammar import Text
from runner.config.named_files import FirstRun, NamedFiles
from runner.model import axes, code
from runner.model.code import Source
from runner.model.errors import UsageError, brief, choose
from runner.model.job import GROUPS, LISTED_GROUPS

Settings = dict[str, Any]  # by dotted key; each value is a plain value or a `Text`

_PATH_KEYS = ("out", "function", "code")  # commas and brackets in these have no special meaning
_FREE_TEXT_KEYS = ("experiment", "matrix", "trace", "file", "topology")
_MAPPING_KEYS = ("env", "figure", "tags", "operation_params", "topology_params")
_INTEGER_KEYS = [
    axis.set_by for axis in axes.DECLARED.values() if (axis.key_type or axis.type) is int
]
_HYDRA_SYNTAX = re.compile(r"\s*(['\"]|(choice|glob|range|sort|shuffle)\()")


@dataclass
class CommandLine:
    """What the user typed. Only the command line may name code; a preset may not."""

    folders: Sequence[Path] = ()
    settings: dict[str, Text] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)  # `~key` takes back what a preset sets
    files: dict[tuple[str, str], Source] = field(default_factory=dict)  # by key and value
    # The code that a name alone chooses: a first run's, and that of `code=DIR`. By key and name.
    offered: dict[tuple[str, str], Source] = field(default_factory=dict)
    in_code_folder: set[str] = field(default_factory=set)  # the locations of the latter
    named: NamedFiles = field(default_factory=NamedFiles)

    @classmethod
    def parse(
        cls,
        arguments: Sequence[str],
        folders: Sequence[Path] = (),
        first_run: FirstRun | None = None,
    ) -> "CommandLine":
        command_line = cls(folders, named=NamedFiles(first_run or FirstRun()))
        in_code_folder = {}
        for argument in arguments:
            key = key_of(argument, folders)
            text = argument.partition("=")[2]
            if deletes(argument):
                command_line.deleted.append(key)
            elif key == code_folder.KEY:
                folder = as_text(key, text).values(key)[0]
                in_code_folder = {} if folder is None else code_folder.sources(str(folder))
            else:
                command_line.settings[key] = command_line._with_files(key, as_text(key, text))
        command_line.offered = command_line.named.first_run.code | in_code_folder
        command_line.in_code_folder = {source.location for source in in_code_folder.values()}
        command_line._refuse_two_of_one_name()
        command_line._keep_folders_apart()
        operation = command_line.settings.get("operation")
        if "function" in command_line.settings and operation not in (None, Text("function")):
            raise UsageError("function= is an operation of its own; leave operation= out")
        return command_line

    def options(self, group: str) -> list[str]:
        if group == "experiment":
            return list(catalog.presets(self.folders))
        return [*catalog.options(group, self.folders), *self.sources(group)]

    def sources(self, key: str) -> dict[str, Source]:
        """Return the Python files that `key` may choose among, by name."""
        files = self.offered | self.files
        return {name: source for (given, name), source in files.items() if given == key}

    def users_sources(self, key: str) -> dict[str, Source]:
        """Return the user's code for `key` by name: entry points, if it has any, and files."""
        if key not in users_code.ENTRY_POINT_GROUPS:
            return self.sources(key)
        return users_code.installed(key) | self.sources(key)

    def values(self, key: str, text: Text) -> list[Any]:
        """Return the values of a setting. A group's options get their standard spelling."""
        values = text.values(key)
        is_group = key == "experiment" or catalog.is_group(key, self.folders)
        if isinstance(values[0], Glob):
            if not (is_group or key in LISTED_GROUPS):
                raise UsageError(f"{key}={brief(text.text)}: glob() is for config groups")
            values = values[0].filter(self.options(key))
            if not values:
                raise UsageError(f"{key}={brief(text.text)} matches no option")
        if is_group:
            return [self.option(key, value) for value in values]
        return [int_if_whole(key, value) for value in values]

    def option(self, group: str, name: Any) -> Any:
        """Return an option of a shipped group in its standard spelling, and note a user's file."""
        option = self._spelled_option(group, name)
        # A preset may name an option that an override replaces. A rerun must still know it.
        if self.folders and not group.startswith("hydra") and catalog.is_group(group, self.folders):
            files = catalog.option_files(group, self.folders)
            if str(option) in files:
                self.named.options[f"{group}/{option}"] = files[str(option)]
        return option

    def _spelled_option(self, group: str, name: Any) -> Any:
        if group not in GROUPS or "${" in str(name) or name == "???":
            return name  # Hydra looks it up
        if str(name).endswith(".py"):
            if group == "strategy":
                raise UsageError(f"{group}={brief(name)}: {users_code.only_typed(group, name)}")
            raise UsageError(
                f"{group}={brief(name)}: only strategy=, operation= and function= take a file"
            )
        known = self.options(group)
        if group != "strategy":
            return name if name in known else choose(group, name, known)
        chosen = name if name in known else users_code.chosen(group, name, known)
        self.named.strategies.add(chosen)
        return chosen

    def override(self, key: str, text: Text) -> str:
        """Return the setting as Hydra spells it, with `+` or `++` in front where that is needed."""
        if key in _INTEGER_KEYS and text.text.startswith("interval("):
            text = Text(f"int({text.text})")
        values = self.values(key, text)
        is_respelled = repr(values) != repr(text.values(key))
        if is_respelled and "interval" not in text.text:
            text = Text.from_values(*values)
        if key in GROUPS or key in catalog.HYDRA_GROUPS:
            return f"{key}={text.text}"
        if catalog.is_group(key, self.folders):
            return f"+{key}={text.text}"
        if names.OPEN.fullmatch(key) or key in _MAPPING_KEYS or ".additional_parameters" in key:
            return f"++{key}={text.text}"
        return f"{key}={text.text}"

    def _with_files(self, key: str, text: Text) -> Text:
        """Read the Python files that `text` names. `strategy=a/star.py` becomes `strategy=star`."""
        # A key that is given again replaces its earlier value, and with it that value's files.
        self.files = {given: source for given, source in self.files.items() if given[0] != key}
        if key == "function" and (path := text.values(key)[0]) is not None:
            kept = self.named.first_run.code.get((key, path))
            self.files[key, path] = kept or Source.of_file(key, path)
        if key not in ("strategy", "operation") or ".py" not in text.text:
            return text
        values = text.values(key)
        files = users_code.files_by_name(key, values)
        self.files |= {(key, name): source for name, source in files.items()}
        return Text.from_values(
            *(code.name_of_file(value) if users_code.is_file(value) else value for value in values)
        )

    def _keep_folders_apart(self) -> None:
        sources = code.kept_apart([*self.offered.values(), *self.files.values()])
        self.offered = {name: sources[source] for name, source in self.offered.items()}
        self.files = {name: sources[source] for name, source in self.files.items()}

    def _refuse_two_of_one_name(self) -> None:
        """Refuse `strategy=star,new/star.py`, whose rows would all say `star`."""
        for (key, name), file in self.files.items():
            other = self.offered.get((key, name))
            if other and other.text != file.text and self.settings[key].values(key).count(name) > 1:
                raise UsageError(
                    f"{key}={name} is both {other.location} and {file.location}, and rows name a "
                    "file by its stem. Rename one"
                )


def key_of(argument: str, folders: Sequence[Path]) -> str:
    """Return the key that an argument sets or takes back, as the schema spells it."""
    name = argument.partition("=")[0].strip().lstrip("+")
    name = re.sub(r"^hydra\.sweeper\.params\.\+*", "", name)
    if "=" not in argument and not deletes(argument):
        raise UsageError(_not_an_override(argument))
    return names.known_key(name.removeprefix("~"), folders, trusted=True)


def deletes(argument: str) -> bool:
    return argument.strip().lstrip("+").startswith("~")


def as_text(key: str, text: str) -> Text:
    """Return a typed value with the quotes that Hydra needs around paths, file names and tags."""
    if key == "expect" and text.lstrip().startswith("{"):
        text = f"[{text}]"  # one rule
    if key in ("predict.nodes", "predict.sizes") and "," in text and "[" not in text:
        text = f"[{text}]"  # one prediction has them all, so they are no sweep
    is_file_of_rules = key == "expect" and not text.lstrip().startswith("[")
    is_a_text_of_names = key in ("labels", "order") and not text.lstrip().startswith(("[", "{"))
    if key in _PATH_KEYS or is_file_of_rules or is_a_text_of_names:
        if not text:
            raise UsageError(f"{key}= has no value")
        if re.fullmatch(r"'[^']*'|\"[^\"]*\"|null", text):
            return Text(text)
        return Text.from_values(with_hydra_resolver(text))
    names_code = key in ("strategy", "operation") and ".py" in text
    is_free_text = names_code or key in _FREE_TEXT_KEYS or key.startswith("tags.")
    is_inline = key == "topology" and text.lstrip().startswith("{")
    if is_free_text and text.strip() and not (is_inline or _HYDRA_SYNTAX.match(text)):
        # A comma separates the values of a sweep, except inside ${...}.
        items = [item.strip() for item in re.split(r",(?![^{]*\})", text)]
        return Text.from_values(*(None if item == "null" else item for item in items))
    return Text(" ".join(text.split()))


def with_hydra_resolver(path: str) -> str:
    """Return `path` with `${hydra:job.name}` in place of `${hydra.job.name}`.

    People write the second form in `hydra.run.dir`. That key becomes `out`, which needs the first.
    """
    return path.replace("${hydra.", "${hydra:")


def int_if_whole(key: str, value: Any) -> Any:
    """Return 1000 for `timing.iterations=1e3`. A strategy's or a library's 2.0 stays a float."""
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and not names.OPEN.fullmatch(key) else value


def _not_an_override(word: str) -> str:
    """Return the message for an argument without `=`."""
    if word in catalog.presets() or word.endswith((".yaml", ".yml")):
        return f"'{brief(word)}' is not key=value. Did you mean +experiment={brief(word)}?"
    if word.lower() in ("b", "kb", "mb", "gb", "kib", "mib", "gib"):
        return f"'{word}' stands alone. Write a size without the space (sizes=1{word}) or in quotes"
    return f"'{brief(word)}' is not key=value. See --help"

"""From `key=value` as people type it to overrides that Hydra takes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Glob

from runner import operations
from runner.config import catalog, names
from runner.config.grammar import Text
from runner.model import axes, code
from runner.model.code import Source
from runner.model.errors import UsageError, brief, choose
from runner.model.job import GROUPS

Settings = dict[str, Any]  # dotted key -> a plain value, or a `Text`

_PATHS = ("out", "function")  # in which commas and brackets mean nothing
_MAPPINGS = ("env", "figure", "tags")
_WHOLE = [axis.set_by for axis in axes.DECLARED.values() if (axis.key_type or axis.type) is int]
_HYDRA_SYNTAX = re.compile(r"\s*(['\"]|(choice|glob|range|sort|shuffle)\()")


@dataclass
class CommandLine:
    """What was typed. Only this may name code."""

    folders: Sequence[Path] = ()
    settings: dict[str, Text] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)  # `~key` takes back what a preset sets
    files: dict[tuple[str, str], Source] = field(default_factory=dict)  # by key and value

    @classmethod
    def parse(cls, arguments: Sequence[str], folders: Sequence[Path] = ()) -> "CommandLine":
        typed = cls(folders)
        for argument in arguments:
            name, equals, text = argument.partition("=")
            name = re.sub(r"^hydra\.sweeper\.params\.\+*", "", name.strip().lstrip("+"))
            if not equals and not name.startswith("~"):
                raise UsageError(_not_an_override(argument))
            key = names.known_key(name.removeprefix("~"), folders, trusted=True)
            if name.startswith("~"):
                typed.deleted.append(key)
            else:
                typed.settings[key] = typed._with_files(key, as_text(key, text))
        function, operation = (typed.settings.get(key) for key in ("function", "operation"))
        if function and operation not in (None, Text("function")):
            raise UsageError("function= is an operation of its own; leave operation= out")
        return typed

    def options(self, group: str) -> list[str]:
        if group == "experiment":
            return list(catalog.presets(self.folders))
        return [*catalog.options(group, self.folders), *self.sources(group)]

    def sources(self, key: str) -> dict[str, Source]:
        """The Python files that were given for `key`, by name."""
        return {name: source for (own, name), source in self.files.items() if own == key}

    def values(self, key: str, text: Text) -> list[Any]:
        """The values of a setting, with a group's options in their own spelling."""
        values = text.values(key)
        if not (key == "experiment" or catalog.is_group(key, self.folders)):
            if isinstance(values[0], Glob):
                raise UsageError(f"{key}={brief(text.text)}: glob() is for config groups")
            return [whole(key, value) for value in values]
        if isinstance(values[0], Glob) and not (values := values[0].filter(self.options(key))):
            raise UsageError(f"{key}={brief(text.text)} matches no option")
        return [self.option(key, value) for value in values]

    def option(self, group: str, name: Any) -> Any:
        if group not in GROUPS or "${" in str(name) or name == "???":
            return name  # Hydra looks it up
        if str(name).endswith(".py"):
            raise UsageError(
                f"{group}={brief(name)}: "
                + (
                    "code is taken only on the command line"
                    if group == "strategy"
                    else "only strategy=, operation= and function= take a file"
                )
            )
        known = self.options(group)
        return name if name in known else choose(group, name, known)

    def override(self, key: str, text: Text) -> str:
        """The setting in Hydra's spelling."""
        if key in _WHOLE and text.text.startswith("interval("):
            text = Text(f"int({text.text})")
        values = self.values(key, text)
        if repr(values) != repr(text.values(key)) and "interval" not in text.text:
            text = Text.of(*values)
        if key in GROUPS or key in catalog.HYDRA_GROUPS:
            return f"{key}={text.text}"
        if catalog.is_group(key, self.folders):
            return f"+{key}={text.text}"
        open_key = names.OPEN.fullmatch(key) or key in _MAPPINGS or ".additional_parameters" in key
        return f"{'++' if open_key else ''}{key}={text.text}"

    def _with_files(self, key: str, text: Text) -> Text:
        """Read the Python files that `text` names. Strategies and operations go by their stems."""
        if key == "function" and (path := text.values(key)[0]) is not None:
            self.files[key, path] = Source.of_file(key, path)
        if key not in ("strategy", "operation") or ".py" not in text.text:
            return text
        values = text.values(key)
        return Text.of(
            *(self._file(key, v, values) if str(v).endswith(".py") else v for v in values)
        )

    def _file(self, key: str, path: str, beside: Sequence[Any]) -> str:
        source = Source.of_file(key, path)
        taken = (
            [*catalog.yaml_files(catalog.CONF / key), *catalog.implemented(key)]
            if key == "strategy"
            else [*operations.known(), *code.installed("operations")]
        )
        hides = source.name in code.HIDEABLE and source.name not in beside
        clashes = source.name in taken and not hides
        if clashes or self.files.setdefault((key, source.name), source) != source:
            raise UsageError(
                f"{key}={brief(path, 200)}: rows name it by the file's stem, and there already is "
                f"{key}={source.name}. Rename the file"
            )
        return source.name


def as_text(key: str, text: str) -> Text:
    """Paths, file names and tags need no quotes, whatever their alphabet and punctuation."""
    if key in _PATHS or (key == "expect" and not text.lstrip().startswith(("[", "{"))):
        if not text:
            raise UsageError(f"{key}= has no value")
        quoted = re.fullmatch(r"'[^']*'|\"[^\"]*\"|null", text)
        return Text(text) if quoted else Text.of(path_value(text))
    files = key in ("experiment", "matrix", "trace") or (
        key in ("strategy", "operation") and ".py" in text
    )
    if (files or key.startswith("tags.")) and text.strip() and not _HYDRA_SYNTAX.match(text):
        items = [item.strip() for item in re.split(r",(?![^{]*\})", text)]  # not inside ${...}
        return Text.of(*(None if item == "null" else item for item in items))
    return Text(" ".join(text.split()))


def path_value(text: str) -> str:
    """`hydra.run.dir` may say `${hydra.job.name}`, where a job's own key needs the resolver."""
    return text.replace("${hydra.", "${hydra:")


def whole(key: str, value: Any) -> Any:
    """1e3 iterations are 1000, but a strategy's or a library's 2.0 stays as it is."""
    is_whole = isinstance(value, float) and value.is_integer()
    return int(value) if is_whole and not names.OPEN.fullmatch(key) else value


def _not_an_override(word: str) -> str:
    if word in catalog.presets() or word.endswith((".yaml", ".yml")):
        return f"'{brief(word)}' is not key=value. Did you mean +experiment={brief(word)}?"
    if word.lower() in ("b", "kb", "mb", "gb", "kib", "mib", "gib"):
        return f"'{word}' stands alone. Write a size without the space (sizes=1{word}) or in quotes"
    return f"'{brief(word)}' is not key=value. See --help"

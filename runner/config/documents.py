"""Read a user's YAML file as plain data. Its size is bounded, and nothing in it is run."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from runner.model import limits
from runner.model.errors import UsageError, brief
from runner.model.text import open_text
from runner.model.units import format_size

GLOBAL = "_global_"  # Hydra's name for the package at the top of a config


class _Loader(yaml.SafeLoader):
    """Keeps dates, `1:30` and `010` as text, as YAML 1.2 does, and `1e6` as a number."""


_Loader.yaml_implicit_resolvers = {
    first: [pair for pair in pairs if not pair[0].endswith((":timestamp", ":int", ":float"))]
    for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _tag, _form in (
    ("int", r"[-+]?(0|[1-9][0-9_]{0,40})$"),
    ("float", r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]{1,3})?$"),
):
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(_form), "-+.0123456789")


class _FastLoader(yaml.CSafeLoader):
    """Reads ten times as fast, and says less of what is wrong with a file."""

    yaml_implicit_resolvers = _Loader.yaml_implicit_resolvers


class Kind(NamedTuple):
    """What a file holds, and how large it may be."""

    noun: str
    most_bytes: int
    most_values: int
    loader: type[_Loader | _FastLoader]


PRESET = Kind("preset", limits.PRESET_BYTES, limits.PRESET_NODES, _Loader)
# A link counts as six values.
TOPOLOGY = Kind("topology", limits.TOPOLOGY_BYTES, 7 * limits.TOPOLOGY_LINKS, _FastLoader)


class Document(NamedTuple):
    content: dict[str, Any]
    package: str | None  # from Hydra's `# @package` line
    root: yaml.Node | None = None

    def line_of(self, *path: str | int) -> int:
        """Return the line that these keys and indices lead to, as far as the file has them."""
        assert self.root
        node = found = self.root
        for step in path:
            if isinstance(node, yaml.SequenceNode):
                node = found = node.value[step]
            else:
                entries = {key.value: (key, value) for key, value in node.value}
                found, node = entries.get(str(step), (found, node))
        return found.start_mark.line + 1


def read(
    path: Path, may_be_empty: bool = False, bare_list: str | None = None, kind: Kind = PRESET
) -> Document:
    """Return the file's mapping. A file that is a list becomes the value of the key `bare_list`."""
    with open_text(path, limits.PRESET_BYTES) as file:
        text = file.read(kind.most_bytes + 1)
    if len(text) > kind.most_bytes:
        raise UsageError(f"{path} is larger than the limit of {format_size(kind.most_bytes)}")
    text = text.replace("\u00a0", " ")  # indentation pasted from a web page
    try:
        _refuse_too_large(path, text, kind)
        nodes = [node for node in yaml.compose_all(text, kind.loader) if node.value]
        if len(nodes) > 1:
            raise UsageError(f"{_at(path, nodes[1])}: a second document; a {kind.noun} is one")
        if not nodes and may_be_empty:
            return Document({}, package=None)
        if not nodes:
            raise UsageError(f"{path} is empty")
        _refuse_bad_nodes(path, nodes[0], kind)
        if kind is PRESET:
            _keep_tags_as_text(nodes[0])
        content = _Loader("").construct_document(nodes[0])
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
        # PyYAML raises the last three for a value that does not suit its tag, as in `!!int x`.
        raise UsageError(f"{path} is not valid YAML: {brief(error)}") from None
    if bare_list and isinstance(content, list):
        content = {bare_list: content}
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold keys and values, such as 'gpus: 8'")
    header = re.match(r"(?:\s*#.*\n)*?\s*#\s*@package +(\S+)", text[:2000])
    return Document(content, package=header[1] if header else None, root=nodes[0])


def _syntax_error(path: Path, text: str, error: yaml.MarkedYAMLError) -> UsageError:
    mark = error.problem_mark
    letter = text[mark.index : mark.index + 1] if mark else ""
    # Only the slow loader quotes the character.
    problem = brief(str(error.problem).replace("character that", f"character {letter!r} that"), 200)
    if letter == "\t":
        problem = "a tab; YAML is indented with spaces"
    return UsageError(f"{path}, line {mark.line + 1 if mark else 1}: {problem}")


def _keep_tags_as_text(node: yaml.Node, under_tags: bool = False) -> None:
    """Under the key `tags`, read 12.10 and `no` as labels, and not as a number and a boolean."""
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            is_tags = key.value.lstrip("+").partition(".")[0] == "tags"
            _keep_tags_as_text(value, under_tags or is_tags)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _keep_tags_as_text(item, under_tags)
    elif under_tags and node.tag.endswith((":int", ":float", ":bool")):
        node.tag = "tag:yaml.org,2002:str"


def _at(path: Path, node: yaml.Node) -> str:
    return f"{path}, line {node.start_mark.line + 1}"


def _refuse_too_large(path: Path, text: str, kind: Kind) -> None:
    """Read the text's events, which stops at a limit before the whole file is in memory."""
    depth = values = 0
    for event in yaml.parse(text, kind.loader):
        values += isinstance(event, yaml.ScalarEvent)
        if values > 2 * kind.most_values:  # each value may have a key
            raise _too_many_values(path, kind)
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > limits.PRESET_DEPTH:
            raise UsageError(f"{path} is nested deeper than the limit of {limits.PRESET_DEPTH}")


def _refuse_bad_nodes(path: Path, root: yaml.Node, kind: Kind) -> None:
    """Visit every node with aliases expanded, since aliases can make a small file huge."""
    waiting = [(root, 0)]  # each with its depth
    seen = 0
    while waiting:
        node, depth = waiting.pop()
        seen += 1
        if seen + len(waiting) > kind.most_values or depth > limits.PRESET_DEPTH:
            raise _too_many_values(path, kind)
        if isinstance(node, yaml.SequenceNode):
            waiting += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            _refuse_bad_keys(path, [key for key, _ in node.value])
            waiting += [(value, depth + 1) for _, value in node.value]


def _too_many_values(path: Path, kind: Kind) -> UsageError:
    return UsageError(
        f"{path} expands beyond the limit of {kind.most_values:,} values, "
        f"{limits.PRESET_DEPTH} deep"
    )


def _refuse_bad_keys(path: Path, keys: list[yaml.Node]) -> None:
    lines: dict[str, int] = {}
    for key in keys:
        if not isinstance(key.value, str):
            raise UsageError(f"{_at(path, key)}: a key must be a name")
        if key.value.rpartition(".")[2] == "_target_":
            raise UsageError(f"{_at(path, key)}: _target_ is refused; a preset cannot run code")
        if key.value in lines:
            raise UsageError(
                f"{_at(path, key)}: duplicate key '{brief(key.value)}', "
                f"already set on line {lines[key.value]}"
            )
        lines[key.value] = key.start_mark.line + 1

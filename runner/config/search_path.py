"""Where Hydra finds configs: in memory, in users' folders, and in the shipped conf/."""

import copy
import re
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from runner.config import catalog, documents, hydra_internals, names, presets
from runner.config.documents import GLOBAL, Document
from runner.config.overrides import CommandLine
from runner.model.errors import UsageError
from runner.model.job import GROUPS


def loader(command_line: CommandLine, in_memory: dict[str, Document]) -> ConfigLoader:
    """Return Hydra's loader for a command. `in_memory` holds configs by their config paths."""
    Plugins.instance()  # finds the installed launchers and sweepers, which store their options
    users_folders = [_UsersFolder(folder, command_line) for folder in command_line.folders]
    return hydra_internals.new_loader(catalog.CONF, [_InMemory(in_memory), *users_folders])


class _DocumentSource(hydra_internals.FileSource):
    def _result(self, document: Document) -> ConfigResult:
        return ConfigResult(
            provider=self.provider,
            path=self.full_path(),
            config=OmegaConf.create(copy.deepcopy(document.content)),
            header={"package": document.package},
        )


class _InMemory(_DocumentSource):
    def __init__(self, by_path: dict[str, Document]) -> None:
        super().__init__("presets", str(catalog.SHIPPED))
        self.by_path = by_path

    def load_config(self, config_path: str) -> ConfigResult:
        return self._result(self.by_path[config_path])

    def is_config(self, config_path: str) -> bool:
        return config_path in self.by_path

    def is_group(self, config_path: str) -> bool:
        return config_path in ("", "experiment", *GROUPS)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        if results_filter == ObjectType.GROUP:
            return []
        paths = (path.rpartition("/") for path in self.by_path)
        return [name for group, _, name in paths if group == config_path]


class _UsersFolder(_DocumentSource):
    """The options under a --config-dir. They are read like presets, so they run no code."""

    def __init__(self, folder: Path, command_line: CommandLine) -> None:
        super().__init__("command-line", str(folder.resolve()))
        self.folder = folder.resolve()
        self.command_line = command_line

    def is_group(self, config_path: str) -> bool:
        if config_path and not catalog.is_group(config_path, [self.folder]):
            return False
        return super().is_group(config_path)

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._file(config_path)
        assert path
        self.command_line.named.options[config_path.removesuffix(".yaml")] = path
        document = documents.read(path, may_be_empty=True)
        group = config_path.rpartition("/")[0]
        try:
            return self._result(self._validated(document, group, option=path.stem))
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None

    def _file(self, config_path: str) -> Path | None:
        group, _, name = config_path.removesuffix(".yaml").rpartition("/")
        if not (group and self.is_group(group)):
            return None
        return catalog.yaml_files(self.folder / group).get(name)

    def _validated(self, document: Document, group: str, option: str) -> Document:
        """Return an option's file as Hydra is to see it. Refuse keys that it may not set."""
        content, package = document.content, document.package
        group_package = group.replace("/", ".")
        moves_itself = package not in (None, GLOBAL, "_group_", group_package)
        moves_another = "@" in str(content.get("defaults"))
        if moves_itself or moves_another:
            raise UsageError(f"a config's package is its group or {GLOBAL}, and cannot be moved")
        # A launcher's or sweeper's file may hold commands if the command line chose the plug-in.
        plugin_group = "/".join(group.split("/")[:2])
        trusted = group in catalog.HYDRA_GROUPS and plugin_group in self.command_line.settings
        content.pop("description", None)

        if package == GLOBAL or group not in (*GROUPS, *catalog.HYDRA_GROUPS):
            return Document(self._in_global_package(content, trusted), package=GLOBAL)
        settings = {name: value for name, value in content.items() if name != "defaults"}
        if group in catalog.HYDRA_GROUPS:
            # This is called only to refuse keys that are unknown, or could run code.
            presets.plain_settings({group_package: settings}, self.command_line, trusted)
            return Document(content, package=None)
        for name in settings:
            names.known_key(f"{group}.{name}", folders=(), trusted=False)  # may refuse
        if group == "sweep" or (group == "strategy" and "defaults" not in content):
            content = {"name": option} | content
        return Document(content, package=None)

    def _in_global_package(self, content: dict[str, Any], trusted: bool) -> dict[str, Any]:
        """Return the content with each choice, such as `strategy: tree`, in its defaults list."""
        config = presets.as_config(
            presets.plain_settings(content, self.command_line, trusted), self.command_line
        )
        listed = content.get("defaults", [])
        if not isinstance(listed, list):
            raise UsageError("defaults must be a list")
        for entry in list(listed):  # to Hydra, `topology` is a plain key
            if isinstance(entry, dict) and re.fullmatch(
                r"(override +)?/?topology", " ".join(map(str, entry))
            ):
                listed.remove(entry)
                config.setdefault("topology", *entry.values())
        added = [entry for entry in config["defaults"] if entry != "_self_"]
        # Hydra wants the entries that override at the end of the list.
        config["defaults"] = sorted([*listed, *added], key=lambda entry: "override " in str(entry))
        return config

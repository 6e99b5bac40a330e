"""Everything that busbench uses of Hydra's private parts, which is why Hydra is held to 1.3.

No other module names those parts, so a new release of Hydra needs changes only here.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from hydra.core.singleton import Singleton
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import HydraContext
from omegaconf import DictConfig

from runner.config.snapshot import Snapshot

FileSource = FileConfigSource  # the base class of a source that reads a folder

_Snapshots = dict[str, Snapshot[ConfigResult | None]]  # by config path
_INSTALLED: _Snapshots = {}


def new_loader(shipped: Path, first_sources: Sequence[ConfigSource]) -> ConfigLoader:
    """Return a loader that searches Hydra's configs, `first_sources`, `shipped` and the schema."""
    search_path = ConfigSearchPathImpl()
    search_path.append("hydra", "pkg://hydra.conf")
    search_path.append("main", f"file://{shipped}")
    search_path.append("schema", "structured://")
    loader = ConfigLoaderImpl(search_path)
    loader.repository = _Repository(search_path, first_sources)
    hydras_source, *last_sources = loader.repository.sources
    loader.repository.sources = [hydras_source, *first_sources, *last_sources]
    return loader


class _Repository(ConfigRepository):
    """Reads a command's own configs once, and the installed ones once for all commands.

    Hydra would read each of them again for every job.
    """

    def __init__(self, search_path: ConfigSearchPathImpl, own: Sequence[ConfigSource]) -> None:
        super().__init__(search_path)
        self._own_sources = own
        self._own_snapshots: _Snapshots = {}
        # Launchers pickle the repository, and their jobs could not make these snapshots again.
        self._installed_snapshots = _INSTALLED

    def __deepcopy__(self, memo: object) -> "_Repository":
        # Before each load, Hydra copies the repository so that it can replace the list of sources.
        # A shallow copy allows that too, and leaves out the copying of every stored schema.
        return copy.copy(self)

    def group_exists(self, config_path: str) -> bool:
        # busbench reads the options of `topology` itself, and Hydra must take it for a plain key.
        return config_path != "topology" and super().group_exists(config_path)

    def load_config(self, config_path: str) -> ConfigResult | None:
        is_own = any(source.is_config(config_path) for source in self._own_sources)
        snapshots = self._own_snapshots if is_own else self._installed_snapshots
        if config_path in snapshots:
            return snapshots[config_path].restored()
        result = super().load_config(config_path)
        snapshots[config_path] = Snapshot(result)
        return result


def apply_overrides(config: DictConfig, overrides: list[Override]) -> None:
    """Change values in a config that is already composed. No override may choose an option."""
    ConfigLoaderImpl._apply_overrides_to_config(overrides, config)


def sweep_combinations(overrides: list[Override]) -> list[list[str]]:
    """Return each job's overrides: `gpus=2,4` gives `[["gpus=2"], ["gpus=4"]]`."""
    (only_batch,) = BasicSweeper.split_arguments(overrides, max_batch_size=None)
    return only_batch


def override_dirname(
    overrides: list[Override], left_out: list[str], item_separator: str, key_separator: str
) -> str:
    """Return the value of `${hydra:job.override_dirname}`, without the keys in `left_out`."""
    return get_overrides_dirname(overrides, left_out, item_separator, key_separator)


def is_built_in(plugin: DictConfig) -> bool:
    """Return whether a launcher or a sweeper is Hydra's basic one."""
    return bool(plugin._target_.startswith("hydra._internal."))


def plugin_context(loader: ConfigLoader, config: DictConfig) -> HydraContext:
    """Return what Hydra hands to a launcher or a sweeper."""
    return HydraContext(config_loader=loader, callbacks=Callbacks(config))


def make_current(config: DictConfig) -> None:
    """Let `${hydra:...}` read from `config`. Hydra's public setter would make it read-only."""
    HydraConfig.instance().cfg = config  # type: ignore[assignment]


@contextmanager
def singletons_set_aside(kinds: Sequence[type]) -> Iterator[None]:
    """Give the block new instances of these singletons, and put the old ones back afterwards."""
    instances = Singleton._instances
    old = {kind: instances.pop(kind) for kind in kinds if kind in instances}
    try:
        yield
    finally:
        for kind in kinds:
            Singleton._instances.pop(kind, None)
        Singleton._instances.update(old)


def print_info(loader: ConfigLoader, topic: str, config_name: str, overrides: list[str]) -> None:
    """Print what Hydra prints for `--info TOPIC`."""
    Hydra("busbench", loader).show_info(topic, config_name, overrides)


def printable_hydra_node(config: DictConfig) -> Any:
    """Return `config.hydra` without the help texts, as Hydra prints it for `--cfg hydra`."""
    return Hydra.get_sanitized_hydra_cfg(config).hydra

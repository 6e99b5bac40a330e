"""Configs as text: for config.yaml, --cfg and --info."""

import json
from collections.abc import Sequence
from typing import Any

import yaml
from hydra._internal.hydra import Hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from runner.config.compose import Composition
from runner.config.grammar import Text
from runner.config.hydra_state import own_state, usage_errors
from runner.model.errors import UsageError, brief
from runner.model.job import Job
from runner.model.text import decoded


def resolved(jobs: Sequence[Job]) -> str:
    """The config as YAML. For a sweep: what all jobs share, then what differs under `jobs`."""
    return _yaml(_merged([job.config() for job in jobs]))


def config(composition: Composition, which: str, package: str | None, resolve: bool) -> str:
    """For `--cfg job`, `hydra` or `all`. Jobs are always shown resolved, as they will run."""
    hydra = {} if which == "job" else {"hydra": _hydra(composition, resolve)}
    configs = [hydra | ({} if which == "hydra" else job.config()) for job in composition.jobs]
    if package in (None, "_global_"):
        return _yaml(_merged(configs[:1] if which == "hydra" else configs))
    texts = []
    for node in configs:
        for name in package.split("."):
            if not isinstance(node, dict) or name not in node:
                raise UsageError(f"--package: the {which} config has no {brief(package)}")
            node = node[name]
        texts.append(
            f"# @package {package}\n{_yaml(node)}" if isinstance(node, dict | list) else f"{node}\n"
        )
    return "---\n".join(dict.fromkeys(texts))


def print_info(composition: Composition, what: str) -> None:
    """Hydra's own account, for the first job."""
    with own_state(), usage_errors():
        hydra = Hydra("busbench", composition.loader)
        hydra.show_info(what, composition.config_name, _first_job(composition))


def _first_job(composition: Composition) -> list[str]:
    job = composition.jobs[0]
    own = [each for each in composition.parts[0].fixed if each not in job.overrides]
    folders = [f"hydra.{name}.dir={Text.of(job.out).text}" for name in ("run", "sweep") if job.out]
    return [*own, *folders, *job.overrides]


def _hydra(composition: Composition, resolve: bool) -> Any:
    with own_state(), usage_errors():
        whole = composition.load(_first_job(composition))
        HydraConfig.instance().cfg = whole  # type: ignore[assignment]
        if resolve:
            OmegaConf.resolve(whole.hydra)
        return yaml.safe_load(OmegaConf.to_yaml(Hydra.get_sanitized_hydra_cfg(whole).hydra))


def _merged(configs: list[dict[str, Any]]) -> dict[str, Any]:
    first = configs[0]
    content = {key: value for key, value in first.items() if all(c[key] == value for c in configs)}
    if len(configs) > 1:
        content["jobs"] = [{k: v for k, v in each.items() if k not in content} for each in configs]
        for key in ("figures", "expect"):  # these are for the whole table
            every = {json.dumps(item): item for each in configs for item in each[key]}
            content[key] = list(every.values())
    return content


class _Dumper(yaml.SafeDumper):
    """Block style, as Hydra prints, but a list of sizes stays on its line."""

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        flow = not any(isinstance(item, dict | list) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=flow)


_Dumper.add_representer(list, _Dumper.represent_list)


def _yaml(content: Any) -> str:
    plain = json.loads(decoded(json.dumps(content, ensure_ascii=False)))  # so YAML has no aliases
    return yaml.dump(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True)

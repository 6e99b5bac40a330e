"""Write configs as text, for config.yaml, --cfg and --info."""

import json
from collections.abc import Sequence
from typing import Any

import yaml
from omegaconf import OmegaConf

from runner.config import grammar, hydra_internals
from runner.config.compose import Composition
from runner.config.documents import GLOBAL
from runner.config.hydra_state import own_state, usage_errors
from runner.model.errors import UsageError, brief
from runner.model.job import Job
from runner.model.text import decoded


def resolved(jobs: Sequence[Job]) -> str:
    """Return the config as YAML. In a sweep, the keys that differ are listed under `jobs`."""
    return _yaml(_merged([job.config() for job in jobs]))


def config(composition: Composition, which: str, package: str | None, resolve: bool) -> str:
    """Return the text of `--cfg job`, `hydra` or `all`. Jobs are always shown resolved."""
    hydra = {} if which == "job" else {"hydra": _hydra_node(composition, resolve)}
    configs = [hydra] if which == "hydra" else [hydra | job.config() for job in composition.jobs]
    if package is None or package == GLOBAL:
        return _yaml(_merged(configs))
    texts = []
    for node in configs:
        for name in package.split("."):
            if not isinstance(node, dict) or name not in node:
                raise UsageError(f"--package: the {which} config has no {brief(package)}")
            node = node[name]
        if isinstance(node, dict | list):
            texts.append(f"# @package {package}\n{_yaml(node)}")
        else:
            texts.append(f"{node}\n")
    return "---\n".join(dict.fromkeys(texts))


def print_info(composition: Composition, topic: str) -> None:
    """Print Hydra's `--info` for the first job."""
    with own_state(composition.named), usage_errors():
        overrides = _overrides_of_first_job(composition)
        hydra_internals.print_info(composition.loader, topic, composition.config_name, overrides)


def _overrides_of_first_job(composition: Composition) -> list[str]:
    job = composition.jobs[0]
    overrides = [each for each in composition.parts[0].fixed if each not in job.overrides]
    if job.out:
        out = grammar.spelled(job.out)
        overrides += [f"hydra.run.dir={out}", f"hydra.sweep.dir={out}"]
    return overrides + job.overrides


def _hydra_node(composition: Composition, resolve: bool) -> Any:
    with own_state(composition.named), usage_errors():
        whole = composition.load(_overrides_of_first_job(composition))
        hydra_internals.make_current(whole)
        if resolve:
            OmegaConf.resolve(whole.hydra)
        return yaml.safe_load(OmegaConf.to_yaml(hydra_internals.printable_hydra_node(whole)))


def _merged(configs: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the keys that all configs share, and each config's other keys under `jobs`."""
    if len(configs) == 1:
        return configs[0]
    shared = {
        key: value
        for key, value in configs[0].items()
        if all(each[key] == value for each in configs)
    }
    jobs = [{key: value for key, value in each.items() if key not in shared} for each in configs]
    content = shared | {"jobs": jobs}
    for key in ("figures", "expect"):  # these apply to the whole table, so every job's are listed
        distinct = {json.dumps(item): item for each in configs for item in each[key]}
        content[key] = list(distinct.values())
    return content


class _Dumper(yaml.SafeDumper):
    """Writes block style as Hydra does, but keeps a list of plain values on one line."""

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        flow = not any(isinstance(item, dict | list) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=flow)


_Dumper.add_representer(list, _Dumper.represent_list)


def _yaml(content: Any) -> str:
    # After a round trip through JSON no object occurs twice, so YAML writes no aliases.
    plain = json.loads(decoded(json.dumps(content, ensure_ascii=False)))
    return yaml.dump(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True)

"""Bring a key to the schema's spelling, and refuse one that is misspelt or could run code."""

import re
from collections.abc import Sequence
from pathlib import Path

from runner.config import catalog, code_folder
from runner.model.errors import UsageError, brief, hint
from runner.model.job import GROUPS, keys
from runner.model.variables import LIBRARY_VARIABLE

# Keys under which users choose the names. Hydra needs `++` in front of these.
OPEN = re.compile(
    r"env\.\w+|figure\.(filter\.|baseline\.|labels\.)?[\w-]+|tags\.[\w-]{1,60}"
    r"|(strategy|operation_params|topology_params)\.\w+",
    re.ASCII,
)
_RENAMED = {"hydra.run.dir": "out", "hydra.sweep.dir": "out"} | {
    f"{group}.name": group for group in (*GROUPS, "operation", "topology")
}
_MEANT = {"ranks": "gpus", "size": "sizes", "op": "operation", "output": "out"}
_HYDRA = re.compile(r"hydra\.(mode|job\.name|(job\.config|launcher|sweeper)\.[\w.-]+)")
# These settings are plain data, so a preset may hold them. The other settings of launchers and
# sweepers are shell commands, import paths or URLs.
_HYDRA_DATA = re.compile(
    r"""hydra\.(mode|job\.name|job\.config\..*
    |launcher\.(submitit_folder|timeout_min|[cg]pus_per_\w+|tasks_per_node|mem_\w+|nodes|name
        |stderr_to_stdout|partition|qos|comment|constraint|exclude|gres|account|signal_delay_s
        |max_num_timeout|array_parallelism|n_jobs|prefer|verbose|timeout|pre_dispatch|batch_size)
    |sweeper\.(max_batch_size|direction|study_name|n_trials|n_jobs|max_failure_rate
        |sampler\.[a-z]\w*))""",
    re.VERBOSE,
)


def known_key(name: str, folders: Sequence[Path], trusted: bool) -> str:
    """Return the key as the schema spells it, such as `env.NCCL_ALGO` for `NCCL_ALGO`.

    An unknown key is refused, even if it was written with a `+`. A key that can run code must be
    `trusted`, which means that it comes from the command line or from a file that is named there.
    """
    name = _RENAMED.get(name, name)
    if re.fullmatch(r"(operation|topology)\.\w+", name, re.ASCII):
        # These keys hold a name, so Hydra needs another key for the arguments.
        return name.replace(".", "_params.")
    if LIBRARY_VARIABLE.fullmatch(name):
        return f"env.{name}"
    if name == code_folder.KEY:
        if not trusted:
            raise UsageError("a preset cannot run code. Give code=DIR on the command line")
        return name
    if name in keys() or name == "experiment" or OPEN.fullmatch(name):
        return name
    if catalog.is_group(name, folders):
        return name
    if name.startswith("hydra"):
        return _hydra_key(name, trusted)
    raise unknown_key(name)


def unknown_key(name: str) -> UsageError:
    """Return the error for an unknown key, with the key that was probably meant."""
    if name == "jobs":
        return UsageError(
            "a result folder's config.yaml is a record, and no preset. To repeat that run, use "
            "`python -m runner rerun DIR`"
        )
    if name.startswith("tags."):
        return UsageError(f"'{brief(name)}': a tag's name is up to 60 letters, digits, _ and -")
    if inner := [key for key in keys() if key.startswith(f"{name}.")]:
        return UsageError(f"{name} has no value of its own. Set its keys: {', '.join(inner)}")
    known = ["experiment", code_folder.KEY, *GROUPS, *keys()]
    leaves = {key.split(".")[-1]: key for key in known if "." in key}
    meant = _MEANT.get(name) or leaves.get(name)
    advice = f"Did you mean {meant}?" if meant else hint(name, known)
    listing = "`python -m runner list` shows every key."
    sentences = [f"unknown key '{brief(name)}'.", advice, listing]
    return UsageError(" ".join(filter(None, sentences)))


def _hydra_key(name: str, trusted: bool) -> str:
    if not _HYDRA.fullmatch(name) or name.endswith("_target_"):
        raise UsageError(
            f"'{brief(name)}' would have no effect. Of Hydra's own settings, busbench takes the "
            "launcher, the sweeper, hydra.job.name, and hydra.run.dir for out; --config-dir "
            "extends the search path"
        )
    if not trusted and not _HYDRA_DATA.fullmatch(name):
        raise UsageError(
            f"{brief(name)} is not a setting that a preset may hold. One that can run code is "
            "taken only on the command line, or from a launcher's or sweeper's file named there"
        )
    return name

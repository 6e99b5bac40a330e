"""A real Slurm of four nodes, in a network namespace of its own. It needs root."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.helpers.support import wait_until

PROGRAMS = ("ip", "nsenter", "munged", "mungekey", "slurmctld", "slurmd", "sbatch")
NODES = [f"node{number}" for number in range(1, 5)]


def _config(folder):
    host = socket.gethostname().partition(".")[0]
    return {
        "ClusterName": "busbench",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmUser": "root",
        "AuthInfo": f"socket={folder}/munge",
        "StateSaveLocation": f"{folder}/state",
        "SlurmdSpoolDir": f"{folder}/%n",
        "SlurmdPidFile": f"{folder}/%n.pid",
        "SlurmctldPidFile": f"{folder}/slurmctld.pid",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "SlurmdParameters": "config_overrides",
        "NodeName": f"node[1-4] NodeHostname={host} NodeAddr=127.0.0.1 Port=[7001-7004] CPUs=2",
        "PartitionName": "main Nodes=ALL Default=YES",
    }


@contextmanager
def cluster(folder, settings=None):
    """Gives the prefix of commands that see the cluster. `settings` are added to slurm.conf."""
    if os.geteuid() or not all(map(shutil.which, PROGRAMS)):
        pytest.skip("needs root, Slurm, munge and iproute2")
    name = f"busbench-slurm-{os.getpid()}"
    config = _config(folder) | (settings or {})
    (folder / "slurm.conf").write_text("".join(f"{k}={v}\n" for k, v in config.items()))
    prefix = ["nsenter", f"--net=/run/netns/{name}", "env", f"SLURM_CONF={folder}/slurm.conf"]
    with ExitStack() as stack:
        log = stack.enter_context(open(folder / "log", "w"))

        def start(command):
            daemon = stack.enter_context(
                subprocess.Popen([*prefix, *command.split()], stdout=log, stderr=log)
            )
            stack.callback(daemon.terminate)

        subprocess.run(["ip", "netns", "add", name], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", name])
        # Slurm's resolver wants an address on some interface other than loopback.
        for step in (
            "link set lo up",
            "link add eth0 type veth peer name eth1",
            "addr add 10.78.0.1/24 dev eth0",
            "link set eth0 up",
            "link set eth1 up",
        ):
            subprocess.run(["ip", "-n", name, *step.split()], check=True)
        for child in ("state", *NODES):
            (folder / child).mkdir()
        subprocess.run(["mungekey", "--create", f"--keyfile={folder}/key"], check=True)
        files = " ".join(f"--{kind}-file={folder}/{kind}" for kind in ("key", "pid", "seed"))
        start(f"munged --foreground --force --socket={folder}/munge {files}")
        wait_until((folder / "munge").exists)
        for command in ("slurmctld -D", *(f"slurmd -D -N {node}" for node in NODES)):
            start(command)
        idle = [*prefix, "sinfo", "--noheader", "--states=idle", "--format=%D"]
        wait_until(lambda: subprocess.run(idle, capture_output=True, text=True).stdout == "4\n")
        yield prefix

"""Nodes that are network namespaces on one bridge, each with a host name of its own."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

FIRST_ADDRESS = "10.77.0.1"


def _namespace(name):
    return f"busbench-{os.getpid()}-{name}"


def prefix(name):
    """For commands that run on that node."""
    named = ["unshare", "--uts", "sh", "-c", f'hostname {name} && exec "$@"', "-"]
    return ["ip", "netns", "exec", _namespace(name), *named]


def slow_down(name, rate):
    """Both ways. The queue is long, since a dropped packet stalls TCP."""
    for place, link in ((name, "eth0"), ("switch", name)):
        limit = f"qdisc add dev {link} root tbf rate {rate} burst 128kb latency 2s"
        subprocess.run(["tc", "-n", _namespace(place), *limit.split()], check=True)


@contextmanager
def nodes(count):
    """Gives their names."""
    names, switch = [f"node{number}" for number in range(count)], _namespace("switch")
    steps = [f"-n {switch} link add bridge0 up type bridge"]
    for number, name in enumerate(names):
        own = _namespace(name)
        steps += [
            f"-n {switch} link add {name} type veth peer name eth0 netns {own}",
            f"-n {switch} link set {name} master bridge0 up",
            f"-n {own} addr add 10.77.0.{number + 1}/24 dev eth0",
            *(f"-n {own} link set {link} up" for link in ("eth0", "lo")),
        ]

    def ip(step):
        if not shutil.which("ip") or subprocess.run(["ip", *step.split()]).returncode:
            pytest.skip("needs iproute2 and the right to make network namespaces")

    with ExitStack() as stack:
        for namespace in (switch, *map(_namespace, names)):
            ip(f"netns add {namespace}")
            stack.callback(ip, f"netns delete {namespace}")
        for step in steps:
            ip(step)
        yield names

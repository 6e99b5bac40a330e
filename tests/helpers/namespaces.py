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
    """Both ways."""
    _hold(name, "eth0", rate)
    _hold("switch", name, rate)


def wire(one, other, rate):
    """Give two nodes a link of their own, which their packets then take instead of the bridge."""
    pair = f"link add {other} type veth peer name {one} netns {_namespace(other)}"
    subprocess.run(["ip", "-n", _namespace(one), *pair.split()], check=True)
    for name, peer in ((one, other), (other, one)):
        for step in (f"link set {peer} up", f"route add {_address(peer)}/32 dev {peer}"):
            subprocess.run(["ip", "-n", _namespace(name), *step.split()], check=True)
        _hold(name, peer, rate)


def _hold(name, link, rate):
    """The queue is long, since a dropped packet stalls TCP."""
    limit = f"qdisc add dev {link} root tbf rate {rate} burst 128kb latency 2s"
    subprocess.run(["tc", "-n", _namespace(name), *limit.split()], check=True)


def _address(name):
    return f"10.77.0.{int(name.removeprefix('node')) + 1}"


@contextmanager
def nodes(count):
    """Gives their names."""
    names, switch = [f"node{number}" for number in range(count)], _namespace("switch")
    steps = [f"-n {switch} link add bridge0 up type bridge"]
    for name in names:
        own = _namespace(name)
        steps += [
            f"-n {switch} link add {name} type veth peer name eth0 netns {own}",
            f"-n {switch} link set {name} master bridge0 up",
            f"-n {own} addr add {_address(name)}/24 dev eth0",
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

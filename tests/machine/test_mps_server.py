"""The life of a private MPS server, with a stand-in for NVIDIA's daemon."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from runner.cli import nodes
from runner.harness.supervisor.pool import Pool
from runner.operations import sharing
from tests.helpers import faults
from tests.helpers.support import BRIEFLY, column, environment, is_alive, wait_until

# With -f it is the daemon, whose server has a session of its own. Otherwise it takes commands and
# only notes them, so neither of the two ever ends by itself.
CONTROL = """#!/bin/sh
if [ "$1" = -f ]; then
    [ -e {notes}/broken ] && echo "no such driver" && exit 1
    setsid sleep 300 &
    echo "$CUDA_MPS_PIPE_DIRECTORY $$ $!" >> {notes}/daemons
    touch "$CUDA_MPS_PIPE_DIRECTORY/control"
    exec sleep 300
fi
[ -e "$CUDA_MPS_PIPE_DIRECTORY/control" ] || exit 1
tee -a {notes}/commands | grep -q get_server_list && echo 77
exit 0
"""
OWNER = """
import time
from runner.machine import mps
mps.PrivateServer().join()
print(flush=True)
time.sleep(300)
"""
# CUDA is a client wherever it finds a daemon.
CUDA = """
import os, torch
from runner.machine import mps
torch.cuda.init = lambda: None
mps.serves_this_process = lambda: os.path.exists(os.environ["CUDA_MPS_PIPE_DIRECTORY"] + "/control")
"""


@pytest.fixture
def notes(tmp_path, monkeypatch):
    """Put the stand-in on PATH, and return the folder of its notes."""
    program = tmp_path / "bin" / "nvidia-cuda-mps-control"
    program.parent.mkdir()
    program.write_text(CONTROL.format(notes=tmp_path))
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    return tmp_path


def leftovers(notes):
    """Return the folders and the processes that remain of all daemons so far."""
    found = []
    for line in (notes / "daemons").read_text().splitlines():
        folder, *pids = line.split()
        found += [folder] if Path(folder).exists() else []
        found += [
            each for each in psutil.process_iter() if str(each.pid) in pids and is_alive(each)
        ]
    return found


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_server_ends_when_its_owners_whole_group_is_killed(notes, number):
    options = {"env": environment(), "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", OWNER], **options) as owner:
        owner.stdout.readline()
        running = leftovers(notes)
        os.killpg(owner.pid, number)
    assert len(running) == 3
    wait_until(lambda: not leftovers(notes), seconds=20)


def test_a_daemon_that_does_not_start_gives_its_reason(notes):
    (notes / "broken").touch()
    done = subprocess.run([sys.executable, "-c", OWNER], env=environment(), capture_output=True)
    assert b"nvidia-cuda-mps-control did not start. no such driver" in done.stderr


@pytest.mark.long
def test_each_set_of_workers_has_a_server_and_a_hung_one_is_stopped_through_it(
    notes, call, patched, monkeypatch
):
    def under_mps(point):
        if not point.process_per_rank:
            return point
        return point.replace(sharing="mps", rank_map=replace(point.rank_map, mps="private"))

    variables = patched(CUDA + faults.in_call("time.sleep(300)", rank=1, size=4096))
    for name, value in environment(variables).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sharing, "settled", under_mps)
    monkeypatch.setattr(nodes, "Pool", Pool)
    command = "gpus=2", "executor=mapped", "sizes=[4KiB,16KiB]", "timeout=4", "out=out"
    assert column(call(*BRIEFLY, *command).rows, "status") == ["timeout", "ok"]
    assert len((notes / "daemons").read_text().splitlines()) == 2 and not leftovers(notes)
    commands = (notes / "commands").read_text()
    assert (commands.count("terminate_client 77 "), commands.count("quit")) == (2, 2)

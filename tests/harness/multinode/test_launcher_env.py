"""Which launcher started a process, going by the variables that real ones set."""

import json
import os
import re
import socket

import pytest

from runner.harness.multinode import cluster, launcher_env
from runner.machine import host
from runner.model.errors import UsageError
from runner.model.rank_map import Process
from tests.helpers import pods
from tests.helpers.support import DOCS, SAMPLES, column

MEETING = "MASTER_ADDR=first MASTER_PORT=61000"
BATCH_SCRIPT = "SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=4"


def step(rank, size):
    return f"SLURM_PROCID={rank} SLURM_LOCALID=0 SLURM_NTASKS={size} SLURM_STEP_NUM_TASKS={size}"


def container(rank, size):
    """enroot's hook for PyTorch images copies Slurm's numbers."""
    return f"{step(rank, size)} RANK={rank} WORLD_SIZE={size} LOCAL_RANK=0 {MEETING}"


def torchrun(rank, size):
    return f"TORCHELASTIC_RUN_ID=none RANK={rank} WORLD_SIZE={size} LOCAL_RANK=0 {MEETING}"


def open_mpi(rank, size):
    return f"OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE={size} OMPI_COMM_WORLD_LOCAL_RANK=0"


def variables(text):
    return dict(word.split("=") for word in text.split())


def detected(monkeypatch, text):
    monkeypatch.setattr(os, "environ", variables(text))
    found = launcher_env.detect()
    return found and (found.launcher, found.rank, found.size)


@pytest.mark.parametrize(
    "text",
    [
        "",
        MEETING,
        "RANK= WORLD_SIZE=",
        step(0, 1),
        container(0, 1),
        torchrun(0, 1),
        open_mpi(0, 1),
        f"RANK=0 WORLD_SIZE=1 {MEETING}",
        f"{container(0, 8)} SLURM_PTY_PORT=4000",
        f"{BATCH_SCRIPT} WORLD_SIZE=32 {MEETING}",
        f"{BATCH_SCRIPT} RANK=0 WORLD_SIZE=4 LOCAL_RANK=0 MASTER_PORT=61000",
        f"{step(1, 2)} {torchrun(0, 1)}",
        "SLURM_PROCID=1 PMI_RANK=1 PMI_SIZE=2",  # after env -u SLURM_STEP_NUM_TASKS
    ],
)
def test_a_process_on_its_own(monkeypatch, text):
    assert detected(monkeypatch, text) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (step(1, 4), ("srun", 1, 4)),
        (container(1, 4), ("srun", 1, 4)),
        (f"{step(1, 4)} PMI_RANK=1 PMI_SIZE=4", ("srun", 1, 4)),
        (f"{step(1, 4)} WORLD_SIZE=32 {MEETING}", ("srun", 1, 4)),
        (f"{step(1, 4)} RANK=0 WORLD_SIZE=4", ("srun", 1, 4)),
        (f"{step(1, 2)} {torchrun(0, 2)}", ("torchrun", 0, 2)),
        (f"{container(0, 1)} {torchrun(3, 8)}", ("torchrun", 3, 8)),
        (f"{container(0, 1)} {open_mpi(3, 8)}", ("mpirun", 3, 8)),
        (f"{BATCH_SCRIPT} {open_mpi(0, 4)}", ("mpirun", 0, 4)),
        (f"{BATCH_SCRIPT} PMI_RANK=0 PMI_SIZE=4 MPI_LOCALRANKID=0", ("mpirun", 0, 4)),
        ("PMI_RANK=2 PMI_SIZE=4", ("mpirun", 2, 4)),
        (f"RANK=2 WORLD_SIZE=4 {MEETING}", ("the launcher", 2, 4)),
        (f"{BATCH_SCRIPT} RANK=0 WORLD_SIZE=4 {MEETING}", ("the launcher", 0, 4)),
        (f"{step(1, 2)} RANK=9 WORLD_SIZE=16 LOCAL_RANK=1 {MEETING}", ("the launcher", 9, 16)),
        (f"{step(1, 2)} RANK=0 WORLD_SIZE=16 {MEETING}", ("srun", 1, 2)),
    ],
)
def test_the_innermost_launcher_counts(monkeypatch, text, expected):
    assert detected(monkeypatch, text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("RANK=1 WORLD_SIZE=2", "lacks MASTER_ADDR, MASTER_PORT."),
        ("RANK=0 WORLD_SIZE=2 MASTER_ADDR=first", "lacks MASTER_PORT."),
        (f"WORLD_SIZE=2 {MEETING}", "lacks RANK."),
        (f"RANK=1 {MEETING}", "lacks WORLD_SIZE."),
        (f"{BATCH_SCRIPT} RANK=1 WORLD_SIZE=2", "lacks MASTER_ADDR"),
        (f"RANK=2 WORLD_SIZE=2 {MEETING}", "RANK=2 must be less than WORLD_SIZE=2"),
        (f"RANK=pod-1 WORLD_SIZE=2 {MEETING}", "RANK must be a number"),
    ],
)
def test_a_launcher_that_is_partly_described_is_refused(monkeypatch, text, cause):
    with pytest.raises(UsageError, match=cause):
        detected(monkeypatch, text)


def test_commands_that_start_no_workers_do_not_mind_a_stray_variable(call, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    assert call("import", SAMPLES / "nccl.log", "--out", "out").code == 0


def test_the_torchrun_commands_that_we_give_avoid_its_unpickling_rendezvous(monkeypatch):
    from torch.distributed import run

    monkeypatch.setattr(os, "environ", variables(f"{torchrun(0, 2)} LOCAL_WORLD_SIZE=2"))
    page = (DOCS / "reference/launchers.md").read_text()
    manual = re.findall(r"(?m)^torchrun (?:.*\\\n)?.*", page)
    assert len(manual) == 2
    for line in (launcher_env.command(), *manual):
        flags = re.sub(r"\"?\$\w+\"?", "0", line).partition("-m runner")[0].split()[1:]
        parsed = run.parse_args([*(flag for flag in flags if flag != "\\"), "-m", "runner"])
        assert parsed.rdzv_backend == "static" and parsed.master_port and not parsed.standalone


@pytest.mark.long
def test_one_task_in_a_container_runs_all_the_ranks_that_it_is_asked_for(run):
    result = run("+experiment=ring", "gpus=8", "sizes=4KiB", env=variables(container(0, 1)))
    assert column(result.ok_rows(), "ranks") == ["8"]


@pytest.mark.long
def test_pods_form_one_job(tmp_path):
    with pods.started(tmp_path, "strategy=ring,library", "sizes=4KiB") as job:
        first, second = job.results()
    assert column(first.ok_rows(), "ranks") == ["2", "2"]
    assert (second.code, second.out) == (0, "") and not second.folder.exists()
    command = json.loads((first.folder / "environment.json").read_text())["command"]
    assert command.startswith("WORLD_SIZE=2 python -m runner")


@pytest.mark.parametrize(
    ("slurm_names", "expected"),
    [
        ("a a b", "a a b"),
        ("a a a", "first first second"),
        ("first first first", "first first second"),
    ],
)
def test_a_node_has_slurms_name_unless_that_was_copied(monkeypatch, slurm_names, expected):
    processes = []
    for name, hostname in zip(slurm_names.split(), ("first", "first", "second"), strict=True):
        monkeypatch.setenv("SLURMD_NODENAME", name)
        monkeypatch.setattr(socket, "gethostname", lambda hostname=hostname: hostname)
        processes.append(Process(host.survey()))
    named = cluster.without_copied_names(processes)
    assert [process.machine.host for process in named] == expected.split()

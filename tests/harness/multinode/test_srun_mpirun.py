"""One run over several nodes: on a real Slurm, and under Open MPI in network namespaces."""

import json
import shlex
import shutil
import tempfile
from itertools import combinations
from pathlib import Path

import pytest

from tests.helpers import faults, namespaces, slurm
from tests.helpers.support import column

pytestmark = pytest.mark.long

PAIRS = "strategy=library", "group=node_pairs"
# Every process that Slurm started on this node ends at once, as at a power cut.
POWER_CUT = "import psutil; psutil.Process().parent().parent().kill(); time.sleep(60)"


@pytest.fixture(scope="module")
def srun():
    with tempfile.TemporaryDirectory() as folder, slurm.cluster(Path(folder)) as prefix:
        yield lambda *options: [*prefix, "srun", *options]


@pytest.fixture
def mpirun(tmp_path):
    """Four nodes, which mpirun reaches through a script in place of ssh."""
    if not shutil.which("mpirun"):
        pytest.skip("needs Open MPI")
    with namespaces.nodes(4) as names:
        enter = "".join(
            f'{n}) exec {shlex.join(namespaces.prefix(n))} sh -c "$*";;\n' for n in names
        )
        agent = tmp_path / "agent"
        agent.write_text(f"#!/bin/sh\nnode=$1; shift\ncase $node in\n{enter}esac\n")
        agent.chmod(0o755)
        options = f"--allow-run-as-root --bind-to none --mca plm_rsh_agent {agent}"
        yield [*namespaces.prefix(names[0]), "mpirun", *options.split(), "-H", ",".join(names)]


def test_the_cluster_preset_under_srun(run, srun):
    result = run("+experiment=cluster", "sizes=64KiB", "retest=0", prefix=srun("-N4"))
    assert "c10d" not in result.err
    rows = [row for row in result.rows if row["status"] != "unsupported"]
    assert {(row["status"], row["wrong"]) for row in rows} == {("ok", "0")}, result.out
    places = {(row["group"], row["host_names"]) for row in rows}
    assert places == {
        *(("node", name) for name in slurm.NODES),
        *(("node_pairs", " ".join(pair)) for pair in combinations(slurm.NODES, 2)),
        ("", " ".join(slurm.NODES)),
    }
    # Four nodes on one machine's cores may well look slow to each other, but they never pass.
    verdict = json.loads((result.folder / "check.json").read_text())
    assert (result.code, verdict["passed"], verdict["failed"]) == (1, False, [])
    assert verdict["no_reference"]
    assert "The results are on node1" in result.out


def test_info_lists_every_node(cli, srun):
    result = cli("info", prefix=srun("-N2", "--ntasks-per-node=2", "-w", "node[2-3]"))
    assert result.code == 0 and "node2" in result.out and "node3" in result.out


def test_a_lost_node_is_named_and_the_run_resumes_without_it_and_with_it(run, srun, patched):
    fault = faults.in_call(f"{POWER_CUT}", 1, 4096)
    fault = fault.replace("if point.", "if point.host_names == 'node1 node3' and point.")
    sweep = (*PAIRS, "sizes=[1KiB,4KiB]", "timeout=10")
    three = ("-N3", "-w", "node[1-3]")
    first = run(*sweep, prefix=srun(*three, "--no-kill", "--wait=0"), env=patched(fault))
    assert first.code and "lost node node3" in first.err
    assert json.loads((first.folder / "environment.json").read_text())["lost"] == ["node3"]
    finished = [row for row in first.rows if row["status"] == "ok"]
    failed = [row for row in first.rows if row["status"] != "ok"]
    assert column(finished, "host_names").count("node1 node2") == 2
    assert failed and all("node node3 was lost" in row["reason"] for row in failed)
    without = run(*sweep, "resume=true", prefix=srun("-N2", "-w", "node[1-2]")).ok_rows()
    assert column(without, "time_s") == column(finished, "time_s")
    whole = run(*sweep, "resume=true", prefix=srun(*three)).ok_rows()
    assert len(whole) == 6 and {*column(finished, "time_s")} < {*column(whole, "time_s")}


def test_under_mpirun_one_job_names_the_node_with_a_slow_link(run, mpirun):
    for name in ("node0", "node1", "node2", "node3"):  # so that links set the pace, and not cores
        namespaces.slow_down(name, "20mbit" if name == "node2" else "100mbit")
    steady = "timing.samples=5"  # with only two samples, one delayed sample moves the median
    result = run(*PAIRS, "sizes=1MiB", "retest=9", "verdict=true", steady, prefix=mpirun)
    assert {(row["status"], row["hosts"]) for row in result.rows} == {("ok", "2")}, result.err
    found = json.loads((result.folder / "diagnosis.json").read_text())
    assert (result.code, found["slow"], found["slow_links"]) == (1, ["node2"], [])
    assert "[1/6] all_reduce" in result.out and "\x1b" not in result.out
    alone = {row["host_names"] for row in result.rows if row["alone"] == "True"}
    assert alone >= {"node0 node2", "node1 node2", "node2 node3"}

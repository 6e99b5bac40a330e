"""Runs with `topology=`."""

import pickle
import shutil
import subprocess
import sys

import pytest

from runner.backend import choices, winners
from runner.config import keywords
from runner.config.compose import Composition
from runner.engine.folder import resume_checks
from runner.model.errors import UsageError
from runner.schedules.strategy import unpack
from tests.helpers.machines import launched_on, machine
from tests.helpers.support import ROOT, column, made_up, plan, read_rows, save

LINE = "{gpus: 3, latency_us: 1, links: [{between: [0, 1], gb_s: 1}, {between: [1, 2], gb_s: 4}]}"
GATHER = "operation=all_gather", "sizes=48KiB"
# Rank 0 and its neighbours in the topology do all the work, which shows what the function got.
BY_THE_LINKS = """
from runner.schedule import Link, Schedule, Topology, given, pull, result
def broadcast(n, root, topology: Topology):
    assert isinstance(topology.links[0], Link)
    first = [root, *topology.links_of(root)]
    later = set(range(n)) - set(first)
    return Schedule([[pull(result(r), given(root)) for r in ranks] for ranks in (first, later)])
"""


def points(*arguments, gpus=8, processes=None):
    return list(plan(*arguments, machine=machine(gpus), processes=processes).points.values())


@pytest.mark.long
def test_rows_have_the_topology_and_its_bound(run, call, write, tmp_path):
    write("mine/line.yaml", LINE)
    write("mine/preset.yaml", "topology: line.yaml\nsweeper: {params: {strategy: [ring, search]}}")
    rows = run("+experiment=mine/preset.yaml", *GATHER).ok_rows()
    # Rank 0 gets two blocks of 16 KiB over a link of 1 GB/s.
    assert [float(cell) for cell in column(rows, "bound_s")] == pytest.approx([32768e-9] * 2)
    (name,) = set(column(rows, "topology"))
    assert name.startswith("line-") and column(rows, "ranks") == ["3", "3"]
    assert all(f"not on the links of {name}" in row["reason"] for row in rows)

    write("mine/line.yaml", LINE.replace("gb_s: 4", "gb_s: 5"))
    resumed = run("+experiment=mine/preset.yaml", *GATHER, "resume=true")
    assert resumed.code == 2 and f"its rows have topology={name}" in resumed.err
    jobs = Composition(["+experiment=mine/preset.yaml", *GATHER]).jobs
    with pytest.raises(UsageError, match=f"its rows have topology={name}"):
        resume_checks.require_same_jobs(tmp_path / "out", jobs, searched=())

    shutil.rmtree(tmp_path / "mine")
    call("rerun", "out", "out=again")
    assert column(read_rows(tmp_path / "again"), "point") == column(rows, "point")


@pytest.mark.long
def test_a_folder_is_kept_as_the_links_that_it_gave(run, call, tmp_path):
    ends = [("0", "1"), ("1", "0")]
    copy = {"operation": "device_to_device", "strategy": None, "ranks": 2}
    save(tmp_path / "p2p.1", [made_up(1 << 28, 1e-2, src=a, dst=b, **copy) for a, b in ends])
    (row,) = run("topology=p2p.1", *GATHER).ok_rows()
    shutil.rmtree(tmp_path / "p2p.1")
    call("rerun", "out", "out=again")
    (again,) = read_rows(tmp_path / "again")
    assert row["topology"].startswith("p2p.1-")
    assert (again["topology"], again["bound_s"]) == (row["topology"], row["bound_s"])


@pytest.mark.long
@pytest.mark.parametrize(
    ("preset", "typed", "names"),
    [
        ("", ["topology=dgx1,rails_2x2"], ["dgx1", "rails_2x2"]),
        ("", ["+topology=glob(a100*)"], ["a100_x2", "a100_x4"]),
        ("", ["topology=ring", "gpus=3,4", "topology.gb_s=9"], ["ring_3 gb_s=9", "ring_4 gb_s=9"]),
        ("", ["topology=a/t.yaml,b/t.yaml"], ["t-", "t-"]),
        ("defaults: [{override /topology: dgx1}]", [], ["dgx1"]),
        ("sweeper: {params: {topology: [t.yaml, ring_3]}}", [], ["t-", "ring_3"]),
        ("topology: b/t.yaml", [], ["t-"]),
        (f"topology: {LINE}", [], ["inline-"]),
        (f"topology: {LINE}", ["topology=dgx1"], ["dgx1"]),
        ("topology: {family: ring_3, gb_s: 9}", [], ["ring_3 gb_s=9"]),
        ("topology: {name: ring_3, gb_s: 9}", ["topology.gb_s=8"], ["ring_3 gb_s=8"]),
        ("topology: {name: ring_3, gb_s: 9}", ["topology=dgx1"], ["dgx1"]),
        ("topology: absent.yaml", ["topology=null"], [""]),
    ],
)
def test_the_ways_to_name_a_topology(write, tmp_path, monkeypatch, preset, typed, names):
    monkeypatch.chdir(tmp_path)
    write("a/t.yaml", LINE)
    write("b/t.yaml", LINE.replace("gb_s: 4", "gb_s: 5"))
    write("a/p.yaml", f"strategy: library\n{preset}")
    jobs = Composition(["+experiment=a/p.yaml", *typed]).jobs
    found = [job.wiring.name if job.wiring else "" for job in jobs]
    assert len(set(found)) == len(names)
    assert [name[:-6] if "-" in name else name for name in found] == names


def test_hydra_takes_the_key_when_it_composes_a_whole_job(call):
    result = call("topology=ring_4", "--cfg", "all")
    assert result.code == 0 and "topology: ring_4" in result.out, result.err


def test_a_config_dir_adds_options(write, tmp_path):
    write("conf/topology/lab.yaml", LINE)
    write("conf/site/here.yaml", "defaults: [{override /topology: lab}]")
    for choice in ("topology=lab", "+site=here"):
        (job,) = Composition([choice], [tmp_path / "conf"]).jobs
        assert job.wiring.gpus == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["topology=dgx1", "gpus=4"], "gpus=4 was asked for, and the topology dgx1 has 8 GPUs"),
        (["topology=ring_4", "group=block", "group_size=2"], "a group of group=block has 2 ranks"),
        (["topology=dgx1", "operation=host_to_device"], "applies to collectives"),
        (["topology=dgx1", "operation=barrier"], "and not to barrier"),
        (["topology.gb_s=5"], "needs a family"),
        (["strategy=search", "strategy.topology=dgx1"], "not a keyword argument of search"),
        (["topology=ring"], "needs a size"),
        ([f"topology={LINE.replace('gb_s: 4', 'gb_s: 0')}"], "topology, link 2: gb_s is 0"),
    ],
)
def test_a_run_that_does_not_suit_the_topology_is_refused(arguments, cause):
    with pytest.raises(UsageError, match=cause):
        points(*arguments)


def test_under_a_launcher_each_group_has_the_topologys_ranks():
    processes = launched_on(["a", "b"])
    with pytest.raises(UsageError, match="dgx1 has 8 GPUs, and torchrun started 4 ranks"):
        points("topology=dgx1", processes=processes)
    found = points(
        "topology=ring_2", "group=node", "strategy=library", *GATHER, processes=processes
    )
    assert [(point.topology, point.reason) for point in found] == [("ring_2", None)] * 2
    assert all(point.bound_s == 1e-6 for point in found)


def test_only_collectives_get_the_columns_and_workers_get_no_links():
    collective, copy = points(
        "topology=switch_2", "operation=all_gather,device_local", "sizes=1MiB", "src=0"
    )
    assert (collective.topology, collective.reason) == ("switch_2", None)
    assert copy.columns()["topology"] is None and copy.columns()["bound_s"] is None
    assert b"runner.model.topology" not in pickle.dumps(collective)
    (shared,) = points("topology=dgx1", *GATHER, gpus=1)
    assert "share GPUs, and not on the links of dgx1" in shared.reason


def test_a_strategy_gets_the_topology(write, tmp_path):
    strategy = f"strategy={tmp_path / write('near.py', BY_THE_LINKS)}"
    (point,) = points(strategy, "topology=dgx1", "operation=broadcast", "root=5", "sizes=1KiB")
    assert {op.rank for op in unpack(point.schedule.data).operations[0]} == {5, 1, 4, 6, 7}
    (point,) = points("strategy=search", *GATHER)
    assert point.refused and "add topology=" in point.reason


def test_a_users_argument_named_topology_does_not_reach_the_search(write, tmp_path):
    own = "from runner.schedules.strategies import ring\ndef all_gather(n, topology):\n"
    path = tmp_path / write("own.py", own + "    return ring.all_gather(n)")
    mine, search = points(f"strategy={path},search", "strategy.topology=flat", *GATHER)
    assert (mine.strategy_params, mine.refused) == ("topology=flat", False)
    assert search.refused and "add topology=" in search.reason


def test_a_strategy_gets_the_topologys_nodes_unless_nodes_is_given():
    same = "strategy=hierarchical", "gpus=8", *GATHER
    (of_the_links,) = points(*same, "topology=rails_2x4")
    (overridden,) = points(*same, "topology=rails_2x4", "nodes=4")
    two, four = points(*same, "nodes=2,4")
    assert (of_the_links.schedule, of_the_links.virtual_nodes) == (two.schedule, 2)
    assert overridden.schedule == four.schedule != two.schedule


def test_the_python_api_takes_a_path_or_a_mapping(tmp_path, write):
    mapping = {"gpus": 2, "links": [{"between": [0, 1], "gb_s": 5, "latency_us": 1}]}
    values = [tmp_path / write("a b.yaml", LINE), mapping, {"name": "ring_4", "gb_s": 9}]
    jobs = [Composition([*keywords.overrides({"topology": each})]).jobs[0] for each in values]
    assert [job.wiring.gpus for job in jobs] == [3, 2, 4]


def test_the_backend_says_why_it_cannot_search(tmp_path, capsys):
    times = {"search": 1e-3, "ring": 2e-3}
    same = {"topology": "dgx1", "dtype": "float32"}
    rows = [made_up(seconds=each, strategy=name, **same) for name, each in times.items()]
    (rule,) = winners.of_folder(save(tmp_path / "both", rows)).rules
    assert rule.way.source.name == "ring" and "rows of search" in capsys.readouterr().err
    with pytest.raises(UsageError, match="the backend knows none"):
        winners.of_folder(save(tmp_path / "alone", rows[:1]))
    with pytest.raises(UsageError, match="the backend knows none"):
        choices.of_dict({"all_reduce": "search"})


@pytest.mark.long
def test_planning_without_a_topology_loads_no_scipy():
    script = (
        "import sys; from tests.helpers.machines import machine\n"
        "from runner.config.compose import Composition\n"
        "from runner.engine.plan.planning import Plan, Process\n"
        "Plan(Composition(['strategy=ring,library']).jobs, [Process(machine(2))])\n"
        "print('scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT) == b"False\n"

"""`predict --topology`: schedules timed on a described machine, without any run."""

import pytest

import runner
from runner.model.errors import InputWarning
from tests.helpers.support import column, save
from tests.helpers.textbook import links, ring, runs

COUNTING = """from runner.schedule import Phase
def all_reduce(n, {}):
    with open("calls", "a") as calls:
        print({}, file=calls)
    return [Phase("all_reduce", [range(n)], "ring")]
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predicted(**options):
    return runner.predict(**{"sizes": "1MiB", "report": False} | options)


def test_a_ring_on_a_switch_has_the_textbook_time(call):
    asked = "--topology=switch_4", "--strategy=ring", "--operation=all_gather", "--sizes=1GiB"
    result = call("predict", *asked, "topology.gb_s=100", "--out=out")
    (row,) = result.rows
    sent = 3 << 28
    assert float(row["time_s"]) == pytest.approx(3 * 2e-6 + sent / 100e9)
    assert float(row["bound_s"]) == pytest.approx(sent / 100e9)
    assert float(row["bound_share"]) == pytest.approx(float(row["bound_s"]) / float(row["time_s"]))
    assert float(row["busbw_gb_s"]) == pytest.approx(100, rel=0.01)
    assert [row[name] for name in ("steps", "hops", "busiest_link_bytes")] == ["3", "6", str(sent)]
    assert (row["source"], row["topology"]) == ("prediction", "switch_4 gb_s=100")
    assert row["busiest_link"] == "0 → switch" and not row["reason"]

    page = (result.folder / "report.html").read_text()
    assert "Predicted, not measured" in result.out and "over 99% of the bound" in result.out
    for word in ("interval", "untried", "placement unknown", "Nothing was measured"):
        assert word not in result.out + page
    for command in (["check", "out"], ["diagnose", "out"], ["compare", "out", "out"]):
        assert "holds predictions" in call(*command).err


@pytest.mark.long
def test_by_default_every_strategy_that_has_the_collective_is_predicted():
    rows = predicted(topology="ring_4", operation="gather", root=2).set_index("strategy")
    assert "naive" in rows.index and "double_tree" not in rows.index
    assert set(rows["root"]) == {2} and "relay" in rows.loc["naive", "reason"]
    assert set(predicted(topology="ring_4", strategy="ring")["operation"]) == {"all_reduce"}
    assert set(predicted(topology="ring_4", strategy="bruck")["operation"]) == {"all_to_all"}


def test_sizes_round_as_those_of_a_run():
    rows = predicted(topology="ring_3", strategy="ring", operation="all_gather", sizes=[40, 1000])
    assert list(rows["status"]) == ["unsupported", "ok"] and rows["size_bytes"][1] == 960


@pytest.mark.parametrize(
    ("keyword", "calls"),
    [
        ("nodes", ["[[0, 1], [2, 3]]"]),
        ("size_bytes", ["1024", "4096"]),
    ],
)
def test_a_schedule_is_built_once_unless_it_takes_the_size(tmp_path, keyword, calls):
    (tmp_path / f"of_{keyword}.py").write_text(COUNTING.format(keyword, keyword))
    predicted(topology="rails_2x2", strategy=f"of_{keyword}.py", sizes="1KiB,4KiB")
    assert (tmp_path / "calls").read_text().splitlines() == calls


@pytest.mark.long
def test_topologies_and_arguments_are_swept():
    rows = predicted(
        topology=["ring_4", "switch_8"], strategy="ring,hierarchical", arguments={"group": [2, 4]}
    )
    assert list(rows["strategy_params"].fillna("")) == ["", "group=2", "group=4"] * 2
    assert list(rows["ranks"]) == [4] * 3 + [8] * 3


def test_a_strategy_that_declines_has_rows_that_say_so(tmp_path):
    (tmp_path / "shy.py").write_text(
        "from runner.schedule import Unsupported\n"
        "def all_reduce(n):\n    raise Unsupported('too many ranks')\n"
    )
    rows = predicted(topology="ring_4", strategy="shy.py,ring")
    assert list(rows["status"]) == ["unsupported", "ok"] and rows["reason"][0] == "too many ranks"
    with pytest.raises(runner.UsageError, match="shy's all_reduce on ring_4: too many ranks"):
        predicted(topology="ring_4", strategy="shy.py", out="out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--nodes=4", "--nodes has no effect"),
        ("--ranks-per-node=4", "--ranks-per-node has no effect"),
        ("--trace=.", "--trace needs measured runs"),
        ("runs", "predicts without measured runs"),
        ("strategy=ring", "as in --strategy ring"),
        ("--strategy=nccl", "nccl is no schedule"),
        ("--root=1", "--root has no effect"),
        ("--operation=reduce --root=8", "not one of the 8 ranks of dgx1"),
        ("--strategy=bruck --operation=reduce", "bruck has no reduce"),
        ("--strategy=ring strategy.group=2", "takes no arguments"),
        ("strategy.group=2", "needs --strategy"),
        ("--topology=ring_512", "256"),
    ],
)
def test_what_has_no_meaning_on_a_topology_is_refused(call, arguments, cause):
    result = call("predict", "--topology=dgx1", *arguments.split(), "--out=out")
    assert result.code == 2 and cause in result.err and not result.folder.exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "or --topology"),
        ("runs", "needs --nodes"),
        ("runs --nodes=8 --root=1", "--root is for --topology"),
        ("runs --nodes=8 topology.gb_s=1", "needs --topology"),
    ],
)
def test_what_needs_a_topology_is_refused_without_one(call, arguments, cause):
    result = call("predict", *arguments.split())
    assert result.code == 2 and cause in result.err


@pytest.mark.long
def test_a_searched_schedule_is_not_scaled_to_more_nodes(call):
    searched = runs(ring, (2, 4), strategy="search")
    rings = [
        row | {"topology": f"of_{row['hosts']}"} for row in runs(ring, (2, 4), strategy="ring")
    ]
    save("both", links() + searched + rings)
    save("alone", searched)
    cause = "search is not predicted on more nodes, since its schedule is for one topology"
    for arguments in (["alone"], ["both", "--strategy=search"]):
        result = call("predict", *arguments, "--nodes=8")
        assert result.code == 2 and cause in result.err and "lacking" not in result.err
    with pytest.warns(InputWarning, match=cause):
        rows = runner.predict("both", nodes=8, operation="all_reduce", report=False)
    assert set(rows["strategy"]) == {"ring"} and rows["topology"].isna().all()


@pytest.mark.long
def test_a_users_tree_does_not_grow_by_the_shipped_trees_steps():
    def times(name, folder, **facts):
        save(folder, runs(ring, (2, 4), strategy=name), **facts)
        return column(runner.predict(folder, nodes=64, report=False).to_dict("records"), "time_s")

    with pytest.warns(InputWarning, match="tree is taken to grow as a library does"):
        hiding = times("tree", "hiding", strategy_tree_sha256="0" * 64)
    assert hiding == times("library", "library") != times("tree", "shipped")

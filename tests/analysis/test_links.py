"""The topology that a result folder's pairs show."""

import random
from dataclasses import asdict
from itertools import combinations, permutations

import pytest

from runner.analysis.links.measured import topology_of
from runner.config.topologies import notes_on, topology_named
from runner.model.errors import InputWarning, UsageError
from runner.model.pcie import PcieLink
from runner.results import saved
from runner.topologies.bounds import bound_s
from tests.helpers import made_up_cluster
from tests.helpers.machines import machine
from tests.helpers.support import made_up, save

SIZE = 250_000_000


def copy(a, b, gb_s, ranks, size=SIZE, latency_s=0, **columns):
    columns = {"operation": "device_to_device", "variant": "alone", "strategy": None} | columns
    seconds = latency_s + size / gb_s / 1e9
    return made_up(size, seconds, src=str(a), dst=str(b), ranks=ranks, **columns)


def copies(ranks, rate, **columns):
    return [copy(a, b, rate(a, b), ranks, **columns) for a, b in permutations(range(ranks), 2)]


def node_pairs(count, rate, size=SIZE, latency_s=0, **columns):
    """One CPU rank on each node, whose `sendrecv` moves the size each way."""
    usual = {"operation": "sendrecv", "strategy": "library", "placement": "cpu", "backend": "gloo"}
    columns = usual | {"group": "node_pairs", "ranks": 2, "hosts": 2} | columns
    return [
        made_up(size, latency_s + size / rate(a, b) / 1e9, host_names=f"n{a} n{b}", **columns)
        for a, b in combinations(range(count), 2)
    ]


def on_all_nodes(count, operation, seconds, size=SIZE):
    names = " ".join(f"n{number}" for number in range(count))
    where = {"ranks": count, "hosts": count, "host_names": names, "placement": "cpu"}
    return made_up(size, seconds, operation=operation, **where)


@pytest.fixture
def derived(tmp_path_factory):
    def topology(rows, survey=None):
        folder = save(tmp_path_factory.mktemp("run"), rows, **asdict(survey) if survey else {})
        return topology_of(saved.load([folder]), "run").topology

    return topology


def rates(topology):
    return {link.between: link.gb_s for link in topology.links}


def ports(switch, *gb_s):
    return {(rank, switch): rate for rank, rate in enumerate(gb_s)}


def test_an_nvswitch_is_a_star_with_the_slower_direction(derived):
    rows = copies(4, lambda a, b: 200 if a == 2 else 400)
    assert rates(derived(rows, machine(4))) == ports("switch", 400, 400, 200, 400)


def test_a_slow_pair_on_a_switch_lies_behind_shared_ports(derived):
    found = rates(derived(copies(4, lambda a, b: 100 if {a, b} == {1, 3} else 400), machine(4)))
    assert found.pop(("port1", "port3")) == 100
    assert set(found.values()) == {400} and len(found) == 4 + 5


@pytest.mark.long
def test_the_surveys_nvlinks_are_separate_and_the_rest_shares_pcie(derived):
    wired = rates(topology_named("dgx1"))
    survey = machine(8, links="pcie")
    for a, b in wired:
        for near, far in permutations([survey.gpus[a], survey.gpus[b]]):
            near.nvlink_gb_s[far.bus_id] = 25
    found = derived(copies(8, lambda a, b: wired.get((min(a, b), max(a, b)), 10)), survey)
    assert rates(found) == wired | ports("switch", *[10] * 8)


@pytest.mark.long
def test_gpus_share_the_surveys_pcie_uplinks(derived):
    survey = machine(4, links="pcie")
    for number, gpu in enumerate(survey.gpus):
        devices = [gpu.bus_id, f"uplink{number // 2}"]
        gpu.pcie_links = [PcieLink(device, "port", 3, 16, 3, 16) for device in devices]
    found = derived(copies(4, lambda a, b: 13), survey)
    own = {(rank, f"pcie{rank // 2}"): 13 for rank in range(4)}
    assert rates(found) == own | {("root", "pcie0"): 15.8, ("root", "pcie1"): 15.8}


@pytest.mark.long
@pytest.mark.parametrize(("total", "expected"), [(None, None), (140, None), (55, 55)])
def test_without_a_survey_only_copies_at_once_show_a_shared_port(derived, total, expected):
    rows = copies(4, lambda a, b: 50)
    rows += [copy(rank, "all", total, 4, variant="one_to_all") for rank in range(4) if total]
    mesh = dict.fromkeys(combinations(range(4), 2), 50)
    assert rates(derived(rows)) == (ports("switch", *[expected] * 4) if expected else mesh)


def test_the_fastest_sample_of_the_smallest_size_gives_the_latency(derived):
    rows = [
        row
        for size in (1000, 50_000, SIZE)
        for row in node_pairs(3, lambda a, b: 2, size=size, latency_s=3e-3, spread=0)
    ]
    rows = [row | {"time_s": 0.02} if row["size_bytes"] == 1000 else row for row in rows]
    for link in derived(rows).links:
        assert (link.gb_s, link.latency_us) == pytest.approx((2, 1500), rel=1e-3)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_slow_ports_give_a_star_and_a_slow_pair_gives_a_mesh(derived, seed):
    chance = random.Random(seed)
    true = [8, 8, 8, *(chance.choice([1, 2, 4, 8]) for _ in range(3))]

    def rate(a, b):
        return min(true[a], true[b]) * chance.uniform(0.95, 1)

    assert rates(derived(node_pairs(6, rate))) == pytest.approx(ports("network", *true), rel=0.05)
    found = rates(derived(node_pairs(6, lambda a, b: 3 if (a, b) == (0, 2) else rate(a, b))))
    each = {(a, b): min(true[a], true[b]) for a, b in combinations(range(6), 2)}
    assert found == pytest.approx(each | {(0, 2): 3}, rel=0.05)


@pytest.mark.long
def test_gloos_all_to_all_counts_both_directions_unless_another_row_tells(derived):
    in_turns = node_pairs(2, lambda a, b: 4, operation="all_to_all")
    assert rates(derived(in_turns)) == {(0, 1): 4}
    assert rates(derived(in_turns + node_pairs(2, lambda a, b: 3))) == {(0, 1): 3}
    at_once = node_pairs(2, lambda a, b: 4, operation="all_to_all", strategy="ring")
    assert rates(derived(at_once)) == {(0, 1): 2}


@pytest.mark.long
def test_a_retest_replaces_a_pairs_first_rate(derived):
    rows = node_pairs(3, lambda a, b: 1 if a == 0 and b == 1 else 4)
    rows += node_pairs(2, lambda a, b: 4, alone=True)
    assert rates(derived(rows)) == ports("network", 4, 4, 4)


@pytest.mark.long
@pytest.mark.parametrize(("times_the_star", "switches"), [(1.1, ("network",)), (2.9, ()), (5, ())])
def test_no_collective_of_the_folder_beats_the_bound(derived, times_the_star, switches):
    seconds = SIZE * 3 / 4 / 1e9 / times_the_star
    rows = [on_all_nodes(4, "all_gather", seconds), on_all_nodes(4, "all_reduce", 1e-4, 64)]
    rows += node_pairs(4, lambda a, b: 1) + node_pairs(4, lambda a, b: 1, 1000, latency_s=1e-3)
    found = derived(rows)
    assert found.switches == switches
    assert 0.95 * seconds < bound_s(found, "all_gather", SIZE) <= seconds
    assert 0.99e-4 < bound_s(found, "all_reduce", 64) <= 1e-4


@pytest.mark.long
def test_a_cluster_run_shows_a_slow_node_and_a_slow_gpu(tmp_path):
    def share(point):
        if point.hosts > 1:
            return 0.5 if "a" in point.host_names.split() else 1
        is_slow = point.host_names == "c" and "1" in (
            point.columns()["src"],
            point.columns()["dst"],
        )
        return 0.5 if is_slow or point.operation.startswith("all_") else 1

    nodes = [made_up_cluster.node(name, gpus=4) for name in "cab"]
    few = "+experiment=cluster", "retest=0", "report=false", "sizes=1GiB"
    folder = made_up_cluster.run(tmp_path / "run", nodes, *few, share=share)
    found = topology_named(str(folder))
    assert found.nodes == ((0, 1, 2, 3), (4, 5, 6, 7), (8, 9, 10, 11))
    assert any("a collective on 12 ranks was that fast" in note for note in notes_on(str(folder)))
    gb_s = rates(found)
    assert gb_s[1, "node0.switch"] / gb_s[0, "node0.switch"] == pytest.approx(0.5, rel=0.03)
    assert gb_s["node1", "network"] / gb_s["node0", "network"] == pytest.approx(0.5, rel=0.03)
    assert gb_s[8, "node2"] == pytest.approx(gb_s["node2", "network"] / 4, rel=0.001)


@pytest.mark.long
def test_nodes_without_pairs_of_ranks_are_switches(derived):
    rows = node_pairs(2, lambda a, b: 8, operation="all_to_all", ranks=4, placement="dedicated")
    with pytest.raises(UsageError, match="lacks the pair of ranks 0 and 1 of n0"):
        derived(rows)
    rows += [made_up(SIZE, SIZE / 100e9, ranks=2, host_names=name) for name in ("n0", "n1")]
    found = rates(derived(rows))
    assert (found["node0", "node1"], found[3, "node1"], found[3, "node1.switch"]) == (8, 4, 100)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["cpu", "total"])
def test_a_faster_row_of_another_kind_hides_no_slow_link(derived, kind):
    rows = copies(3, lambda a, b: 5 if (a, b) == (0, 1) else 50)
    if kind == "cpu":
        rows += copies(3, lambda a, b: 20, placement="cpu")
    else:
        rows.append(copy("0+1", "0+1", 55, 3, variant="bidirectional"))
    assert rates(derived(rows)) == {(0, 1): 5, (0, 2): 50, (1, 2): 50}


def test_the_scatter_of_measured_rates_makes_no_nodes(derived):
    assert len(derived(copies(4, lambda a, b: 51 if a // 2 == b // 2 else 50)).nodes) == 1


ON_GPUS = {"ranks": 6, "placement": "dedicated", "backend": "nccl"}
TWO_NODES = [
    *(
        row
        for name in ("n0", "n1")
        for row in copies(3, lambda a, b: 100, host_names=name, group="node")
    ),
    *node_pairs(2, lambda a, b: 60, operation="all_reduce", **ON_GPUS),
]


@pytest.mark.long
@pytest.mark.parametrize(("gb_s", "raises_the_nodes"), [(45, False), (120, True)])
def test_a_fast_collective_on_a_cluster_raises_the_network_first(derived, gb_s, raises_the_nodes):
    on_gpus = ON_GPUS | {"ranks": 4}
    rows = node_pairs(3, lambda a, b: 20, operation="all_reduce", **on_gpus)
    for name in ("n0", "n1", "n2"):
        rows += copies(2, lambda a, b: 100, host_names=name, group="node")
    seconds = SIZE / gb_s / 1e9
    found = derived([*rows, on_all_nodes(3, "all_reduce", seconds) | ON_GPUS])
    assert 0.95 * seconds < bound_s(found, "all_reduce", SIZE) <= seconds
    assert rates(found)[0, 1] == pytest.approx(122 if raises_the_nodes else 100, rel=0.02)


def test_copies_between_cpu_ranks_are_no_links(derived):
    with pytest.warns(InputWarning, match="not an interconnect"):
        derived(copies(2, lambda a, b: 5, placement="cpu"))


GOOD = copies(3, lambda a, b: 50)
NODES = node_pairs(4, lambda a, b: 1)


@pytest.mark.long
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([made_up()], "no measured pairs"),
        ([row for row in GOOD if "1" in (row["src"], row["dst"])], "the pair of ranks 0 and 2"),
        ([*GOOD[1:], copy(0, 1, 50, 3, status="wrong")], "ranks 0 and 1 has the status wrong"),
        (copies(3, lambda a, b: 50, size=4096), "only at small sizes"),
        ([*GOOD, made_up(source="prediction")], "holds predictions"),
        ([row | {"host_names": host} for row in GOOD for host in "ab"], "no pairs of nodes"),
        ([NODES[0], NODES[5]], "no measured pairs lead from n0 to n2"),
        (
            [*NODES[1:], *node_pairs(2, lambda a, b: 1, status="timeout")],
            "n0 and n1 has the status",
        ),
        ([*NODES[1:], *node_pairs(2, lambda a, b: 1, ranks=4)], "different numbers of ranks"),
        ([*TWO_NODES[:-1], *node_pairs(2, lambda a, b: 20, **ON_GPUS)], "crosses at one GPU"),
        (
            [row for row in TWO_NODES if {row.get("src"), row.get("dst")} != {"0", "1"}]
            + [made_up(SIZE, ranks=3, host_names=name) for name in ("n0", "n1")],
            "lacks the pair of ranks 0 and 1 of n0",
        ),
    ],
)
def test_too_little_or_bad_data_is_refused(derived, rows, cause):
    with pytest.raises(UsageError, match=cause):
        derived(rows)


@pytest.mark.long
def test_an_imported_log_of_nvbandwidth(call, logs, tmp_path):
    call("import", logs / "nvbandwidth_01_v0.2_8xH800.txt", "--out", "h800")
    found = topology_named(str(tmp_path / "h800"))
    assert rates(found) == pytest.approx(ports("switch", *[177.7] * 8), rel=0.001)

"""Placement and every `auto`, on machines that exist only as data."""

import pytest

from runner.model.errors import UsageError
from runner.model.rank_map import Process
from tests.helpers.machines import launched_on, machine
from tests.helpers.support import plan


def points(*arguments, **where):
    return list(plan("sizes=1MiB", *arguments, **where).points.values())


@pytest.mark.parametrize(
    "gpus, device, placement, used",
    [
        (8, "auto", "dedicated", tuple(range(8))),
        (8, "cuda_shared", "dedicated", tuple(range(8))),
        (3, "auto", "shared", (0, 1, 2, 0, 1, 2, 0, 1)),
        (1, "auto", "shared", (0,) * 8),
        (0, "auto", "cpu", (None,) * 8),
        (8, "cpu", "cpu", (None,) * 8),
    ],
)
def test_placement(gpus, device, placement, used):
    planned = plan("+experiment=ring", "gpus=8", f"device={device}", machine=machine(gpus))
    assert (planned.jobs[0].rank_map.placement, planned.jobs[0].rank_map.gpus) == (
        placement,
        used,
    )
    assert f"placement {placement}" in planned.headline()
    assert ("not an interconnect" in planned.headline()) == (placement != "dedicated")
    assert "auto" not in {
        value for point in planned.points.values() for value in point.columns().values()
    }


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["device=cuda", "gpus=8"], "each of 8 ranks and found 4"),
        (["gpus=4", "root=4"], "ranks 0 to 3"),
        (["gpus=257"], "limit of 256"),
        (["numa_node=2"], r"nodes with memory are \[0, 1\]"),
        (["operation=d2d", "src=1", "dst=1"], "no route"),
        pytest.param(
            ["operation=d2d", "gpus=200", "sizes=1KiB..1GiB"],
            "more points than the limit",
            marks=pytest.mark.long,
        ),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(UsageError, match=message):
        plan(*arguments, machine=machine(4))


@pytest.mark.parametrize(
    "where, automatic, refusal",
    [
        (machine(4), "kernel", None),
        (machine(4, no_triton="no Triton"), "peer", "no Triton"),
        (machine(4, peers=False), "pinned", "GPU 0 cannot address GPU 1"),
    ],
)
def test_auto_falls_back_but_an_explicit_mode_does_not(where, automatic, refusal):
    (point,) = points(machine=where)
    assert (point.transfer, point.refused, point.ranks) == (automatic, False, 4)
    (point,) = points("transfer=kernel", machine=where)
    assert (point.transfer, point.refused) == ("kernel", bool(refusal))
    assert (refusal or "") in (point.reason or "")


@pytest.mark.parametrize(
    "links, arguments, transfer, launch",
    [
        ("nvlink", "gpus=8", "kernel", "once"),
        ("unknown", "gpus=8", "kernel", "once"),
        ("pcie", "gpus=2", "push", "once"),
        ("pcie", "gpus=4", "pinned", "per_step"),  # two host bridges
        ("pcie", "gpus=8", "pinned", "per_step"),  # two sockets
        ("pcie", "gpus=8 launch=once", "push", "once"),
        ("pcie", "gpus=8 executor=mapped", "push", "once"),
        ("pcie", "gpus=8 transfer=kernel", "kernel", "once"),
    ],
)
def test_auto_reads_other_gpus_only_over_nvlink(links, arguments, transfer, launch):
    (point,) = points(*arguments.split(), machine=machine(8, links=links))
    assert (point.transfer, point.launch, point.refused) == (transfer, launch, False)


@pytest.mark.parametrize(
    "gpus, arguments, launches",
    [
        (8, "strategy=fused", "once once once"),
        (4, "strategy=tree", "once once once"),
        (1, "strategy=ring", "once once once"),
        (1, "strategy=ring operation=all_to_all", "once once per_step"),
        (1, "strategy=tree", "once once per_step"),
        (1, "strategy=fused", "once once per_step"),
        (1, "strategy=hierarchical", "once once once"),
        (1, "strategy=naive", "once per_step per_step"),
        (1, "strategy=naive device.separate=true", "once once once"),
        (1, "strategy=naive operation=reduce", "once per_step per_step"),
        (1, "strategy=fused sms=8", "once once once"),
        (1, "executor=mapped device.mps=true", "once once once"),
        (1, "executor=mapped device.mps=true overlap=matmul", "per_step per_step per_step"),
        (1, "strategy=fused device.separate=true", "once once per_step"),
        (1, "executor=mapped", "once once per_step"),
        (1, "gpus=33", "per_step per_step per_step"),
        (8, "transfer=peer", "per_step per_step per_step"),
        (8, "executor=distributed", "None None None"),
        (0, "strategy=ring", "None None None"),
        (1, "device.separate=true overlap=matmul", "per_step per_step per_step"),
        (8, "device.separate=true overlap=matmul", "once once once"),
    ],
)
def test_launch_auto(gpus, arguments, launches):
    got = points("gpus=8", "sizes=[4KiB,1MiB,1GiB]", *arguments.split(), machine=machine(gpus))
    assert [str(point.launch) for point in got if not point.refused] == launches.split()


@pytest.mark.parametrize(
    "gpus, arguments, reason",
    [
        (0, "gpus=2", "needs a GPU"),
        (2, "transfer=peer", "not with transfer=peer"),
        (2, "executor=distributed", "needs executor=local or mapped"),
        (1, "gpus=33 device.separate=true", "hardware queue"),
        (1, "gpus=8 device.separate=true overlap=matmul", "can deadlock"),
    ],
)
def test_one_launch_is_refused_and_never_replaced(gpus, arguments, reason):
    (point,) = points("launch=once", *arguments.split(), machine=machine(gpus))
    assert (point.launch, point.refused) == ("once", True) and reason in point.reason


def test_a_refused_launch_names_the_machines_lack_and_is_not_called_unused():
    for where, cause in (
        (machine(2, peers=False), "GPU 0 cannot address GPU 1"),
        (machine(2, no_triton="no Triton"), "no Triton"),
    ):
        assert cause in points("launch=once", machine=where)[0].reason
    assert plan("launch=per_step,once", machine=machine()).unused(["launch"]) == []
    assert plan("launch=per_step", machine=machine()).unused(["launch"]) == ["launch"]


@pytest.mark.parametrize(
    "arguments, across",
    [
        ("launch=per_step", True),
        ("launch=per_step executor=mapped", False),
        ("operation=h2d variant=all", True),
        ("operation=d2d variant=all_to_one dst=0", True),
        ("operation=d2d variant=one_to_all src=0", False),
        ("operation=d2d transfer=pinned streams=2 src=0 dst=1", True),
        ("operation=memcpy variant=gpu", True),
        ("operation=memcpy variant=gpu gpus=1", False),
    ],
)
def test_on_rocm_no_graph_spans_gpus(arguments, across):
    nvidia, amd = machine(4), machine(4, links="unknown")
    amd.versions["rocm"] = "7.0"
    assert points(*arguments.split(), machine=nvidia)[-1].graph
    usual, asked = (
        points(*arguments.split(), *more, machine=amd)[-1] for more in ([], ["graph=true"])
    )
    assert (usual.graph, usual.refused, asked.refused) == (not across, False, across)


def test_sizes_are_rounded_as_in_nccl_tests():
    sizes = [
        point.size_bytes
        for point in points(
            "operation=all_reduce,all_gather", "sizes=[100,1001]", "gpus=12", machine=machine()
        )
    ]
    assert sizes == [100, 1000, 0, 960]


def test_copies_know_their_link_and_numa_node():
    host = points("operation=h2d", machine=machine(8))
    assert [(p.dst, p.numa_node, p.link_gb_s) for p in host] == [
        (str(i), i // 4, 63.0) for i in range(8)
    ]
    assert {p.numa_node for p in points("operation=h2d", "numa_node=1", machine=machine(8))} == {1}
    pairs = points("+experiment=p2p", machine=machine(8))
    assert (len(pairs), {(p.transfer, p.link_gb_s) for p in pairs}) == (56, {("peer", 450.0)})


def test_a_numa_node_that_a_container_closes_is_used_only_if_asked_for():
    closed = machine(8)
    closed.closed_numa_nodes = [1]
    assert [p.numa_node for p in points("operation=h2d", machine=closed)] == [0] * 4 + [None] * 4
    assert {p.numa_node for p in points("operation=h2d", "numa_node=1", machine=closed)} == {1}


def test_contention_gives_each_direction_and_the_total():
    both = points("operation=h2d", "variant=bidirectional", "gpus=1", machine=machine(1))
    assert [(p.operation, p.src, p.dst, p.size_bytes >> 20) for p in both] == [
        ("host_to_device", "host", "0", 1),
        ("device_to_host", "0", "host", 1),
        ("host_to_device", "host+0", "host+0", 2),
    ]
    crowd = points("operation=d2d", "variant=all_to_one", "dst=2", machine=machine(4))
    assert [(p.src, p.size_bytes >> 20) for p in crowd] == [
        ("0", 1),
        ("1", 1),
        ("3", 1),
        ("all", 3),
    ]


def test_memcpy_is_split_over_all_gpus():
    through = {
        (p.ranks, p.transfer, p.streams) for p in points("+experiment=memcpy", machine=machine(6))
    }
    assert {(1, "pinned", 16), (6, "pinned", 4), (1, "kernel", 1)} <= through


def test_two_nodes():
    processes = launched_on("ab")
    (point,) = points(machine=None, processes=processes)
    assert (point.placement, point.executor, point.backend, point.host_names) == (
        "dedicated",
        "distributed",
        "nccl",
        "a b",
    )
    assert points("executor=mapped", machine=None, processes=processes)[0].refused
    with pytest.raises(UsageError, match="started 4 ranks on 2 nodes"):
        points("gpus=8", machine=None, processes=processes)


def test_processes_that_each_see_one_gpu_are_still_on_several():
    processes = [Process(machine(1, host=f"gpu{rank}"), 0, rank) for rank in range(4)]
    where = {"machine": None, "processes": processes}
    (point,) = points("executor=mapped", "strategy=fused", "sizes=1GiB", **where)
    assert (point.placement, point.launch) == ("dedicated", "once")


def test_a_key_without_effect_is_pointed_out():
    planned = plan("strategy=library", "transfer=pinned", machine=machine(2))
    assert planned.unused(["strategy", "transfer"]) == ["transfer"]


def on_rocm():
    amd = machine(4, links="unknown")
    amd.versions["rocm"] = "7.0"
    return amd


def test_on_rocm_gpus_synchronise_between_steps_unless_they_are_one():
    def only(*arguments):
        (point,) = points("strategy=ring", "sizes=64KiB", *arguments, machine=on_rocm())
        return point

    assert (only().launch, only().executor, only().refused) == ("per_step", "local", False)
    assert "does not keep memory coherent" in only("launch=once").reason
    assert only("straggler.delay=0.01").executor == "distributed"
    shared = on_rocm()
    del shared.gpus[1:]
    assert points("strategy=ring", "sizes=64KiB", "gpus=4", machine=shared)[0].launch == "once"


@pytest.mark.parametrize("gpus, size", [(1, 4 << 20), (2, 8 << 30)])
def test_the_health_check_sends_little_between_ranks_that_share_a_gpu(gpus, size):
    points = plan("+experiment=health", machine=machine(gpus)).points.values()
    assert [p.requested_bytes for p in points if p.operation == "all_reduce"] == [size]

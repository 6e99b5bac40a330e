import pytest

from runner.machine import probe
from runner.operations.copies import prepare, traffic
from runner.operations.transfers import modes
from tests.helpers.support import BRIEFLY, column, measure_here, right

pytestmark = pytest.mark.gpu
SIZES = "sizes=[1,4099,30000001]"


@pytest.mark.parametrize("transfer", ["pageable", "pinned", "registered", "staged", "kernel"])
@pytest.mark.quick
def test_host_copies(transfer):
    both = "operation=host_to_device,device_to_host"
    assert right(
        measure_here(*BRIEFLY, both, SIZES, "gpus=1", f"transfer={transfer}", "streams=1,5")
    )
    rows = measure_here(
        *BRIEFLY,
        "operation=h2d",
        "sizes=3MB",
        "gpus=2",
        f"transfer={transfer}",
        "variant=bidirectional,all,all_bidirectional",
    )
    assert right(rows)
    totals = {row["src"]: row["size_bytes"] for row in rows if "+" in row["src"]}
    assert totals == {"host+0": 6_000_000, "host+1": 6_000_000, "host+all": 12_000_000}


@pytest.mark.parametrize(
    "transfer", ["peer", "kernel", "pinned", "pageable", "registered", "staged"]
)
@pytest.mark.quick
def test_pairs(transfer):
    pair = *BRIEFLY, "operation=device_to_device", f"transfer={transfer}"
    assert right(measure_here(*pair, SIZES, "gpus=2", "streams=1,3"))
    assert right(
        measure_here(*pair, "sizes=1MB", "gpus=3", "variant=bidirectional,all_to_one,one_to_all")
    )


def test_a_peer_copy_that_silently_does_nothing_is_wrong(monkeypatch):
    from runner.gpu import runtime

    monkeypatch.setattr(runtime, "copier", lambda *arguments: lambda: None)
    rows = measure_here(
        *BRIEFLY, "operation=device_to_device", "gpus=2", "sizes=1MB", "transfer=peer"
    )
    assert [(row["status"], row["wrong"]) for row in rows] == [("wrong", 1_000_000)] * 2


def test_behind_a_gate(run):
    rows = run("+experiment=transfer", "sizes=1MiB", "timing=device", "streams=1,40").rows
    for row in rows:
        gated = row["transfer"] in ("pinned", "kernel", "peer")
        assert row["status"] == ("ok" if gated else "unsupported"), row


def test_link_share_and_numa_node(run):
    (row,) = run("operation=host_to_device", "gpus=1", "sizes=64MiB").ok_rows()
    if row["link_gb_s"]:
        assert float(row["link_share"]) == pytest.approx(
            float(row["algbw_gb_s"]) / float(row["link_gb_s"])
        )
    assert row["transfer"] == "pinned"


@pytest.mark.parametrize("transfer", ["auto", "pinned"])
def test_tour(run, transfer):
    rows = run("+experiment=tour", "sizes=8MiB", f"transfer={transfer}").rows
    assert column(rows, "status") == ["ok"] * 18
    assert column(rows, "wrong") == ["", *["0"] * 17]


def test_memcpy(run):
    rows = run("+experiment=memcpy", "sizes=10000001").rows
    rows = [row for row in rows if "BatchAsync needs" not in row["reason"]]
    assert len(rows) >= 9 and {(row["status"], row["wrong"]) for row in rows} == {("ok", "0")}
    assert right(
        measure_here(
            *BRIEFLY,
            "operation=memcpy",
            "variant=gpu",
            "gpus=6",
            "streams=4",
            SIZES,
            "transfer=pinned,kernel",
            "graph=true,false",
        )
    )


@pytest.mark.parametrize("operation", list(traffic.VARIANTS))
def test_every_variant_in_every_mode(monkeypatch, operation):
    monkeypatch.setattr(prepare, "LEAST_LOAD_BYTES", 4 << 20)
    variants = ",".join(traffic.VARIANTS[operation])
    here = probe.probe()
    every = ",".join(name for name, mode in modes.known().items() if not mode.lacking(here))
    rows = measure_here(
        *BRIEFLY,
        f"operation={operation}",
        f"variant={variants}",
        f"transfer={every}",
        "gpus=3",
        "sizes=1MiB",
    )
    taken = [row for row in rows if " takes transfer=" not in (row["reason"] or "")]
    assert right(taken) and set(column(taken, "variant")) == set(traffic.VARIANTS[operation])


@pytest.mark.quick
def test_a_copy_under_the_load_of_two_pageable_ones(run):
    crowd = "operation=device_to_device", "variant=all_to_one", "gpus=4", "dst=0"
    assert len(run(*crowd, "transfer=pageable", "sizes=1MiB", "timeout=30").ok_rows()) == 4


def test_a_bounce_in_pieces_behind_a_gate(run):
    pair = "operation=device_to_device", "transfer=pinned", "src=0", "dst=1"
    assert run(*pair, "sizes=[70000001]", "timing=device", "timing.iterations=16").ok_rows()


@pytest.mark.multi_gpu
def test_on_several_physical_gpus(run):
    rows = run("+experiment=contention", "device=cuda", "sizes=16MiB").ok_rows()
    assert set(column(rows, "placement")) == {"dedicated"}


@pytest.mark.quick
def test_a_load_from_the_host_takes_longer_than_one_within_the_gpu():
    both = "operation=host_device_latency,device_to_device_latency"
    host, _, *pairs = rows = measure_here(*BRIEFLY, both, "gpus=2", "timing=device")
    assert right(rows) and [(row["src"], row["dst"]) for row in pairs] == [("0", "1"), ("1", "0")]
    assert 1e-7 < host["time_s"] < 1e-4 and host["size_bytes"] is None
    assert pairs[0]["placement"] != "shared" or pairs[0]["time_s"] < host["time_s"]


def test_a_chase_that_stops_short_is_wrong(monkeypatch):
    from runner.gpu.kernels import chase

    launch = chase.follow.run
    monkeypatch.setattr(chase.follow, "run", lambda *a, **k: launch(*a[:2], a[2] - 1, a[3], **k))
    (row,) = measure_here(*BRIEFLY, "operation=host_device_latency", "gpus=1")
    assert row["status"] == "wrong"

"""Network cards from a made-up /sys, and GPUs' complaints from a made-up NVML."""

from types import SimpleNamespace

import pynvml
import pytest

import runner
from runner.harness.worker import context
from runner.machine import cards, link_errors
from runner.model.machine import Card
from tests.helpers.machines import launched_on, machine
from tests.helpers.support import made_up, plan, save

NVML = """
import itertools, pynvml
from types import SimpleNamespace as Fields
from runner.harness.worker.context import Context
Context.gpu_uuids = lambda context, point: ["1", "2"]
replays = itertools.count(100, 3)
def counters(gpu, asked):
    value = Fields(uiVal=next(replays) if gpu == 2 else 7)
    return [Fields(nvmlReturn=0, valueType=pynvml.NVML_VALUE_TYPE_UNSIGNED_INT, value=value)]
pynvml.nvmlDeviceGetNvLinkState = lambda gpu, link: 0
idle, hot = pynvml.nvmlClocksThrottleReasonGpuIdle, pynvml.nvmlClocksThrottleReasonSwThermalSlowdown
pynvml.nvmlInit = lambda: None
pynvml.nvmlDeviceGetHandleByUUID = lambda uuid: int(uuid.removeprefix("GPU-"))
pynvml.nvmlDeviceGetPciInfo = lambda gpu: Fields(busId=f"00000000:0{gpu}:00.0")
pynvml.nvmlDeviceGetTemperature = lambda gpu, sensor: 44 * gpu
pynvml.nvmlDeviceGetCurrentClocksEventReasons = lambda gpu: hot if gpu == 2 else idle
pynvml.nvmlDeviceGetFieldValues = counters
"""


def test_cards_and_their_rates(write, tmp_path):
    for name, layer, state in (
        ("mlx5_0", "InfiniBand", "4: ACTIVE"),
        ("mlx5_1", "Ethernet", "1: DOWN"),
    ):
        for file, text in (
            ("link_layer", layer),
            ("state", state),
            ("rate", "400 Gb/sec (4X NDR)"),
        ):
            write(f"infiniband/{name}/ports/1/{file}", f"{text}\n")
    write("net/ib0/device/infiniband/mlx5_0", "")
    write("net/docker0/speed", "10000\n")
    for name, speed in (("eth0", "25000"), ("eth1", "-1")):
        for file, text in (("device/vendor", ""), ("operstate", "up"), ("speed", speed)):
            write(f"net/{name}/{file}", f"{text}\n")
    host = machine()
    host.cards = cards.survey(tmp_path)
    assert host.cards == [
        Card("mlx5_0", "InfiniBand", True, 50),
        Card("mlx5_1", "RoCE", False, None),
        Card("eth0", "Ethernet", True, 3.125),
        Card("eth1", "Ethernet", True, None),
    ]
    assert [card.name for card in host.fastest_cards()] == ["mlx5_0"]


def watched(point, rank):
    peers = SimpleNamespace(rank=rank)
    return context.Context(point.rank_map, None, 0, peers, None, None, None).gpu_uuids(point)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("gpus=4 strategy=ring", [[0, 1, 2, 3]]),
        ("gpus=8 strategy=ring", [[0, 1, 2, 3]]),
        ("gpus=2 strategy=library", [[0], [1]]),
        ("gpus=4 strategy=library group=stride group_size=2", [[0], [2], [1], [3]]),
        ("gpus=4 operation=device_to_device src=3 dst=1", [[1, 3]]),
        ("gpus=2 device=cpu", [[]]),
    ],
)
def test_a_worker_watches_the_gpus_that_it_drives(arguments, expected, monkeypatch):
    monkeypatch.setattr(context, "_uuid", int)
    points = plan("sizes=4KiB", *arguments.split(), machine=machine(4)).points.values()
    assert [watched(point, rank) for point in points for rank in range(point.processes)] == expected


def test_every_point_of_a_cluster_on_gpus_is_watched(monkeypatch):
    monkeypatch.setattr(context, "_uuid", int)
    processes = launched_on("abc")
    planned = plan("+experiment=cluster", machine=None, processes=processes).points.values()
    seen = {
        tuple(watched(point, rank))
        for point in planned
        for rank in range(0 if point.refused else point.processes)
    }
    assert seen == {(0,), (1,), (0, 1)}


def test_throttling_and_link_errors_reach_the_row_and_the_check(run, patched):
    result = run("sizes=4KiB", env=patched(NVML))
    (row,) = result.ok_rows()
    assert (row["temperature_c"], row["throttling"], row["link_errors"]) == (
        "88",
        "sw_thermal",
        "3",
    )
    assert row["affected_gpus"].partition("/")[2] == "0000:02:00.0"
    found = runner.check(result.folder, [{"max": {"link_errors": 0, "temperature_c": 90}}])
    assert [miss["column"] for miss in found["misses"]] == ["link_errors"]
    assert "Throttled (sw_thermal) in 1 row, at up to 88 °C" in found["warnings"][0]


def test_a_point_that_runs_only_once_has_its_readings_too(run, patched):
    rows = run("operation=tour", "sizes=4KiB", "gpus=2", env=patched(NVML)).rows
    assert {row["temperature_c"] for row in rows if row["status"] == "ok"} == {"88"}


PCIE = pynvml.NVML_FI_DEV_PCIE_REPLAY_COUNTER
# Each compute capability has its NVLink fields, of which the test lets one rise.
GENERATIONS = {
    8: ({38, 45, 52, 59}, (pynvml.NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL, 0)),
    9: ({161, 162, 163}, (pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC, 17)),
    10: (set(range(201, 223)), (pynvml.NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS, 17)),
}


def errors_seen(monkeypatch, major, fields, rises, links=18):
    """Count the errors of a made-up GPU that has `fields`, while its counters rise by `rises`."""
    values = {}

    def answer(counter):
        return SimpleNamespace(
            nvmlReturn=0 if counter[0] in fields else pynvml.NVML_ERROR_NOT_SUPPORTED,
            valueType=pynvml.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG,
            value=SimpleNamespace(ullVal=2**32 - 1 + values.get(counter, 0)),
        )

    monkeypatch.setattr(pynvml, "nvmlDeviceGetNvLinkState", lambda gpu, link: link < links)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetCudaComputeCapability", lambda gpu: (major, 0))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetFieldValues", lambda gpu, asked: map(answer, asked))
    counters = link_errors.counters_of("gpu")
    before = link_errors.read("gpu", counters)
    values.update(rises)
    return link_errors.between(before, link_errors.read("gpu", counters))


@pytest.mark.parametrize("major", GENERATIONS)
def test_each_generation_of_nvlink_is_read_from_its_own_counters(monkeypatch, major):
    fields, rising = GENERATIONS[major]
    assert errors_seen(monkeypatch, major, {PCIE, *fields}, {}) == 0
    assert errors_seen(monkeypatch, major, {PCIE, *fields}, {rising: 5, (PCIE, 0): 2}) == 7


@pytest.mark.parametrize("major", GENERATIONS)
def test_counters_that_were_not_read_never_give_zero(monkeypatch, major):
    fields, rising = GENERATIONS[major]
    assert errors_seen(monkeypatch, major, {PCIE}, {}) is None
    assert errors_seen(monkeypatch, major, fields, {}) is None
    assert errors_seen(monkeypatch, major, {PCIE, *fields}, {rising: -9}) is None  # it was reset
    assert errors_seen(monkeypatch, major, {PCIE}, {(PCIE, 0): 2}) == 2
    assert errors_seen(monkeypatch, major, {PCIE}, {}, links=0) == 0


def test_one_gpu_that_was_not_read_leaves_the_rows_count_empty():
    assert [link_errors.total(each) for each in ([0, None], [], [0, 0], [3, None])] == [
        None,
        None,
        0,
        3,
    ]


def test_a_limit_on_link_errors_is_not_met_by_a_gpu_that_was_not_read(tmp_path):
    rule = [{"max": {"link_errors": 0}}]
    rows = [made_up(link_errors=0), made_up(64, placement="cpu")]
    assert runner.check(save(tmp_path / "read", rows), rule)["unmatched"] == []
    found = runner.check(save(tmp_path / "unread", [*rows, made_up(128)]), rule)
    assert found["verdict"] == "fail" and "cannot be checked in 1 row" in found["unmatched"][0]


def test_a_link_whose_state_is_withheld_is_not_taken_for_absent(monkeypatch):
    def counters(code):
        def refuse(gpu, link):
            raise pynvml.NVMLError(code)

        monkeypatch.setattr(pynvml, "nvmlDeviceGetNvLinkState", refuse)
        monkeypatch.setattr(pynvml, "nvmlDeviceGetCudaComputeCapability", lambda gpu: (10, 0))
        return link_errors.counters_of("gpu")

    assert counters(pynvml.NVML_ERROR_NOT_SUPPORTED) == [(PCIE, 0)]
    assert GENERATIONS[10][1] in counters(pynvml.NVML_ERROR_NO_PERMISSION)

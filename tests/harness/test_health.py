"""Network cards from a made-up /sys, and GPUs' complaints from a made-up NVML."""

from types import SimpleNamespace

import pytest

import runner
from runner.harness import context
from runner.machine import cards
from runner.model.machine import Card
from tests.machines import launched_on, machine
from tests.support import plan

NVML = """
import itertools, pynvml
from types import SimpleNamespace as Fields
from runner.harness.context import Context
Context.gpu_uuids = lambda context, point: ["1", "2"]
replays = itertools.count(100, 3)
def counters(gpu, asked):
    first = Fields(nvmlReturn=0, value=Fields(uiVal=next(replays) if gpu == 2 else 7))
    return [first, *[Fields(nvmlReturn=pynvml.NVML_ERROR_NOT_SUPPORTED)] * (len(asked) - 1)]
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
    return context.Context(point.topology, None, 0, peers, None, None, None).gpu_uuids(point)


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

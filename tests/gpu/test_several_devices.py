"""Tests on several GPUs, physical or virtual, in every form that this machine can offer."""

import json
import subprocess
import sys

import pytest

from tests.helpers import virtual
from tests.helpers.support import BRIEFLY, COLLECTIVES, ROOT, SCHEDULES, column, environment

pytestmark = pytest.mark.gpu
ODD = "sizes=[100,1000012]"
# `rivals` runs NCCL in one process, and NCCL sees only the one real card behind virtual devices.
PRESETS = sorted(
    {path.stem for path in (ROOT / "experiments").glob("*.yaml")} - {"replay", "rivals"}
)
NO_PEERS = "cannot address GPU"


def in_one_process(devices, *commands):
    """Making a context on each device takes longer than a job, so these jobs share theirs."""
    source = (
        "import json; from tests.helpers.support import measure_here\n"
        "from runner.operations.copies import prepare; prepare.LEAST_LOAD_BYTES = 4 << 20\n"
        f"print(json.dumps([r for c in {commands} for r in measure_here(*{BRIEFLY}, *c.split())]))"
    )
    done = subprocess.run(
        [sys.executable, "-c", source], env=environment(devices, gpu=True), capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


def describe(row):
    return " ".join(str(row[name]) for name in ("operation", "variant", "transfer", "reason"))


def check(rows, devices, *gaps):
    """Every row must be right, unless the machine or one of `gaps` rules that row out."""
    gaps += (NO_PEERS,) * (devices.get("VIRTUAL_PEERS") != "1")
    rows = [row for row in rows if not any(gap in (row["reason"] or "") for gap in gaps)]
    assert not [describe(row) for row in rows if row["status"] != "ok"]
    assert "dedicated" in column(rows, "placement")
    return rows


@pytest.mark.long
def test_every_preset(devices):
    rows = in_one_process(devices, *(f"+experiment={name} sizes=1MiB n=1000" for name in PRESETS))
    gaps = "no direct I/O", "cache=cold", "TMA needs", "BatchAsync needs", "add topology="
    rows = check(rows, devices, *gaps)
    assert set(column(rows, "experiment")) == set(PRESETS) - {"backend", "straggler", "tune"}


@pytest.mark.long
@pytest.mark.parametrize("preset", ["straggler", "collectives"])
def test_the_presets_points_that_need_a_process_for_each_rank(run, devices, preset):
    check(run(f"+experiment={preset}", "strategy=library", "sizes=1MiB", env=devices).rows, devices)


def test_nccl_called_directly(run, devices):
    check(run(ODD, "strategy=nccl", "operation=all_reduce,all_to_all_v", env=devices).rows, devices)


@pytest.mark.quick
def test_schedules_in_one_process(devices):
    rows = in_one_process(
        devices,
        f"{ODD} strategy={SCHEDULES}",
        f"{ODD} operation={COLLECTIVES} root=1",
        "sizes=1000012 transfer=kernel,push launch=once,per_step graph=true,false",
        "sizes=1000012 strategy=ring,fused transfer=peer,pinned,pageable",
        "sizes=40000004 timing=steady,call,device timing.iterations=2",
    )
    rows = check(rows, devices, "less than 16 bytes")
    if peers := devices.get("VIRTUAL_PEERS"):
        automatic = ("kernel", "once") if peers == "1" else ("pinned", "per_step")
        assert (rows[0]["transfer"], rows[0]["launch"]) == automatic


@pytest.mark.parametrize("way", ["launch=once,per_step executor=mapped", "executor=distributed"])
def test_a_process_for_each_device(run, devices, way):
    rows = run(ODD, "strategy=ring,fused", *way.split(), env=devices).rows
    if "mapped" in way and devices.get("VIRTUAL_PEERS") == "0":
        assert all(NO_PEERS in row["reason"] or "transfer=pinned" in row["reason"] for row in rows)
    else:
        check(rows, devices)


@pytest.mark.quick
def test_copies_between_devices(devices):
    every = "transfer=peer,kernel,pinned,pageable,registered,staged"
    rows = in_one_process(
        devices,
        f"operation=d2d sizes=[5000001] src=0 {every} streams=1,3",
        f"operation=d2d sizes=1MiB dst=1 variant=all_to_one {every}",
        "operation=d2d sizes=1MiB dst=1 variant=alone_read,all_to_one_read transfer=peer,kernel",
        "operation=device_to_device_latency,host_device_latency dst=1",
    )
    check(rows, devices)


def test_blocks_and_files_on_each_device(devices):
    every = "transfer=peer,batch,kernel,tma"
    rows = in_one_process(
        devices,
        f"operation=d2d sizes=1MB block_size=4112 dst=1 variant=alone,alone_read {every}",
        "operation=h2d sizes=1MB block_size=4112 dst=1 transfer=pinned,batch,kernel,tma",
        "operation=memcpy variant=gpu sizes=1MB transfer=batch,tma",
        "operation=file_to_device sizes=9MB dst=1",
    )
    check(rows, devices, "TMA needs", "BatchAsync needs", "no direct I/O")


@pytest.mark.long
def test_ten_devices_that_can_have_eight_peers_each(virtual_library):
    """The planner cannot tell that virtual devices lack an NVSwitch, so the driver has to."""
    ten = virtual.variables(virtual_library, 10)
    rows = in_one_process(
        ten,
        "operation=device_to_device,device_to_device_latency sizes=4KiB src=0",
        "sizes=64KiB strategy=ring,fused,tree",
    )
    refused = [row for row in rows if row["status"] != "ok"]
    assert len(rows) == 21 and column(refused, "strategy") == ["fused"], list(map(describe, rows))
    assert "can take no more peers" in refused[0]["reason"]

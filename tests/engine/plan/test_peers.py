"""Machines whose GPUs cannot all reach each other at once, or at all."""

import dataclasses
from collections import Counter
from itertools import permutations

import pytest
import torch

from runner.gpu import peers, runtime
from runner.harness.worker.data import torch_dtype
from runner.model.errors import Unsupported, UsageError
from runner.model.rank_map import Process
from runner.schedules import channels, ordering, routines, staging
from runner.schedules.lowering import lower
from runner.schedules.strategy import unpack
from tests.helpers.machines import machine
from tests.helpers.support import COLLECTIVES, SCHEDULES, plan

GPUS = [torch.device("cuda", index) for index in range(10)]


@pytest.fixture
def enabled(monkeypatch):
    """The pairs that a made-up driver has enabled. It allows each GPU eight peers."""
    pairs = set()

    def enable(device, peer):
        if Counter(own for own, _ in pairs)[device] == 8:
            raise runtime.TooManyPeers
        pairs.add((device, peer))

    monkeypatch.setattr(peers, "_enabled", set())
    monkeypatch.setattr(runtime, "enable_peer_access", enable)
    monkeypatch.setattr(runtime, "disable_peer_access", lambda *pair: pairs.remove(pair))
    return pairs


def test_every_pair_of_ten_gpus_gets_its_turn(enabled):
    for one, other in permutations(GPUS, 2):
        peers.connect_only([(one, other)])
        assert enabled == {(one, other), (other, one)}


def test_a_point_that_needs_nine_peers_is_unsupported_and_costs_the_next_nothing(enabled):
    with pytest.raises(Unsupported, match="no more peers"):
        peers.connect_only((GPUS[0], other) for other in GPUS)
    peers.connect_only([(GPUS[0], GPUS[9])])
    assert len(enabled) == 2


def under_one_bridge(gpus):
    made = machine(gpus, links="pcie")
    for gpu in made.gpus:
        gpu.numa_node, gpu.host_bridge = 0, "pci0000:00"
    return made


@pytest.mark.parametrize(
    ("arguments", "on_ten", "on_nine"),
    [
        ("strategy=ring", "push", "push"),
        ("strategy=fused", "pinned", "push"),
        ("strategy=fused transfer=kernel", None, "kernel"),
        ("strategy=fused launch=once", None, "push"),
        ("strategy=ring executor=mapped", None, "push"),
        ("operation=device_to_device src=0 dst=8", "peer", "peer"),
        ("operation=device_to_device variant=all_to_one dst=0", "pinned", "peer"),
        ("operation=device_to_device variant=one_to_all src=0 transfer=peer", None, "peer"),
    ],
)
def test_the_plan_keeps_a_pcie_gpu_within_eight_peers(arguments, on_ten, on_nine):
    def transfer(host):
        point, *_ = plan("sizes=1MiB", *arguments.split(), machine=host).points.values()
        assert not point.refused or "GPU 0 would need 9 peers" in point.reason
        return None if point.refused else point.transfer

    assert (transfer(under_one_bridge(10)), transfer(under_one_bridge(9))) == (on_ten, on_nine)
    assert transfer(machine(16)) in ("kernel", "peer")  # an NVSwitch has no such limit


def touched_pairs(point, schedule):
    """From what the executors really run: moves, hops, flags and messages."""
    itemsize = torch_dtype(point.dtype).itemsize
    lowered = lower(schedule, 1024, itemsize, merge=False, counts=point.counts)
    for move in (move for step in lowered.steps for move in step):
        yield from ((move.rank, place.rank) for place in (*move.sources, *move.destinations))
    for step in staging.stage(lowered)[0]:
        yield from ((hop.source.rank, hop.destination.rank) for hop in step.fetches + step.sends)
    for steps in channels.split(lowered.steps, 4):
        for part in (routines.simple(steps, point.ranks), routines.low_latency(steps)):
            for rank, routine in part.items():
                yield from ((rank, peer) for peer in routine.peers)
                sends = (message for each in routine.instructions for message in each.sends)
                yield from ((rank, message.rank) for message in sends)


@pytest.mark.parametrize("way", ["transfer=kernel", "transfer=push", "in_place=true"])
def test_peer_access_is_enabled_for_every_pair_that_a_schedule_touches(way):
    every = f"strategy={SCHEDULES}", f"operation={COLLECTIVES}", "root=2", "sizes=1MiB", way
    planned = plan(*every, machine=machine(6)).points.values()
    points = [point for point in planned if not point.refused]
    assert len(points) > 15
    for point in points:
        schedule = unpack(point.schedule.data)
        touched = {tuple(sorted(pair)) for pair in touched_pairs(point, schedule)}
        assert {(a, b) for a, b in touched if a != b} <= ordering.partners(schedule), point


def one_gpu_each(confined):
    """Two nodes' tasks, as with --gpus-per-task=1. Confined ones cannot open the other GPU."""
    processes = []
    for node, host in enumerate(("first", "second")):
        whole = machine(2, host=host)
        for rank, gpu in enumerate(whole.gpus):
            own = dataclasses.replace(whole, gpus=[dataclasses.replace(gpu, peers=[])])
            permitted = frozenset(each.uuid for each in (own if confined else whole).gpus)
            processes.append(Process(own, node, rank, permitted_gpus=permitted))
    return processes


@pytest.mark.parametrize(
    "arguments",
    ["+experiment=cluster", "strategy=nccl", "strategy=ring group=node executor=mapped"],
)
def test_confined_tasks_are_refused_at_the_start_with_the_flags_to_use(arguments):
    assert plan(*arguments.split(), machine=None, processes=one_gpu_each(confined=False)).points
    with pytest.raises(UsageError, match=r"on first, .* --gpus-per-node=N .* --gpu-bind=none"):
        plan(*arguments.split(), machine=None, processes=one_gpu_each(confined=True))


@pytest.mark.parametrize(
    "arguments",
    ["strategy=nccl group=rail", "strategy=nccl NCCL_P2P_DISABLE=1", "operation=h2d", "device=cpu"],
)
def test_confined_tasks_run_what_needs_no_neighbours_gpu(arguments):
    planned = plan(*arguments.split(), machine=None, processes=one_gpu_each(confined=True))
    assert not any(point.refused for point in planned.points.values())

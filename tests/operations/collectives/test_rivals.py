"""Planning the rivals on made-up machines: NCCL in one process and under MPS, and symm_mem."""

from dataclasses import replace

import pytest

from runner.harness.protocol import wire
from runner.harness.protocol.messages import Meeting
from runner.harness.protocol.trust import Trusted
from runner.model.errors import UsageError
from runner.model.rank_map import Process
from tests.helpers.machines import machine
from tests.helpers.support import plan

OLD = {"versions": {"nccl": "2.28.9", "cuda": "12.8"}}
ROCM = {"versions": {"rocm": "7"}, "no_mps": "MPS is for NVIDIA GPUs"}
LOCAL = "strategy=nccl executor=local"
SYMM_MEM = "strategy=symm_mem strategy.kernel="


def with_gpus(count, peers=True, **changes):
    return replace(machine(count, peers), **{"versions": {"nccl": "2.30.7"}} | changes)


def points(arguments, gpus=1, **changes):
    if "sizes=" not in arguments:
        arguments += " sizes=1MiB"
    return list(plan(*arguments.split(), machine=with_gpus(gpus, **changes)).points.values())


@pytest.mark.parametrize(
    "arguments, gpus, changes, sharing, over_sockets, blocks",
    [
        (f"{LOCAL} gpus=8", 8, OLD, None, False, None),
        (f"{LOCAL} gpus=8 sms=6", 8, OLD, None, False, 6),
        (f"{LOCAL} gpus=8", 1, {}, "streams", False, 16),
        (f"{LOCAL} gpus=5", 2, {}, "streams", False, 44),
        (f"{LOCAL} gpus=8 sms=100 device.mps=true", 1, {}, "streams", False, 16),
        (f"{LOCAL} gpus=8 NCCL_MAX_CTAS=2", 1, {}, "streams", False, 2),
        (f"{LOCAL} gpus=8", 1, {"variables": {"NCCL_MAX_CTAS": "32"}}, "streams", False, 16),
        ("strategy=nccl gpus=8", 1, {}, "turns", True, None),
        ("strategy=nccl gpus=8 device.mps=true", 8, {}, None, False, None),
        ("strategy=library gpus=4 device.mps=true", 1, {}, "mps", False, 32),
        ("strategy=library gpus=4 device.mps=true", 1, OLD, "mps", True, None),
        ("strategy=library gpus=4", 1, {"mps": True}, "mps", False, 32),
        ("strategy=nccl gpus=8 device.mps=true group=block group_size=2", 1, {}, "mps", False, 16),
        ("executor=distributed gpus=4 device.mps=true", 1, {}, "mps", False, 32),
        ("executor=mapped gpus=4 device.mps=true", 1, OLD, "mps", False, None),
    ],
)
def test_how_ranks_share_and_what_nccl_may_take(
    arguments, gpus, changes, sharing, over_sockets, blocks
):
    point = points(arguments, gpus, **changes)[0]
    assert not point.refused, point.reason
    assert (point.sharing, point.over_sockets) == (sharing, over_sockets)
    assert ("not NCCL's speed" in (point.reason or "")) == over_sockets
    assert point.variables.get("NCCL_MAX_CTAS") == (blocks and str(blocks))
    has_own_kernels = bool(sharing) and point.backend == "nccl" and not over_sockets
    assert ("NCCL_MULTI_RANK_GPU_ENABLE" in point.variables) == has_own_kernels
    assert (point.default_variables.get("NCCL_CGA_CLUSTER_SIZE") == "0") == has_own_kernels


@pytest.mark.parametrize(
    "arguments, gpus, changes, reason",
    [
        (LOCAL, 1, OLD, "2.30, and this one is 2.28.9: pip install 'nvidia-nccl-cu12>=2.30'"),
        (f"{LOCAL} gpus=33", 1, {}, "a hardware queue for each rank"),
        (f"{LOCAL} operation=barrier", 2, {}, "between processes"),
        (f"{LOCAL} overlap=matmul", 1, {}, "can deadlock"),
        (f"{LOCAL} gpus=8 NCCL_MIN_NCHANNELS=17", 1, {}, "more than a rank's 16 multiprocessors"),
        (f"{LOCAL} sms=2", 2, {"variables": {"NCCL_SYM_CTAS": "4"}}, "NCCL_SYM_CTAS=4 is more"),
        ("strategy=library executor=local", 2, {}, "only with executor=distributed"),
        ("executor=mapped device.mps=true", 1, ROCM, "MPS is for NVIDIA GPUs"),
        ("executor=mapped device.mps=true gpus=49", 1, {}, "at most 48 processes"),
        ("sms=4", 0, {}, "or leave out sms"),
        ("sms=4 transfer=peer", 2, {}, "sms=4 cannot hold"),
        ("sms=4 executor=distributed", 2, {}, "sms=4 cannot hold"),
        ("sms=4 strategy=library", 2, ROCM, "only on NVIDIA GPUs"),
        (f"{SYMM_MEM}one_shot", 0, {}, "needs a GPU"),
        (f"{SYMM_MEM}one_shot in_place=true", 2, {}, "one_shot runs only out of place"),
        (f"{SYMM_MEM}two_shot in_place=false", 2, {}, "two_shot runs only in place"),
        (f"{SYMM_MEM}two_shot operation=barrier", 2, {}, "symm_mem has no barrier"),
        (f"{SYMM_MEM}two_shot dtype=fp16", 2, {}, "only sums of float32 and bfloat16"),
        (f"{SYMM_MEM}two_shot reduce_op=max", 2, {}, "only sums"),
        (f"{SYMM_MEM}two_shot dtype=bf16 sizes=1002", 2, {}, "a multiple of 4 bytes"),
        (f"{SYMM_MEM}two_shot sms=8", 2, {}, "takes 24 multiprocessors for a rank"),
        (f"{SYMM_MEM}two_shot", 2, {"peers": False}, "GPU 0 cannot address GPU 1"),
        (f"{SYMM_MEM}multimem device.mps=true", 1, {}, "NVSwitch"),
    ],
)
def test_what_cannot_run_says_why(arguments, gpus, changes, reason):
    (point,) = points(arguments, gpus, **changes)
    assert point.refused and reason in point.reason


def test_symm_mem_runs_up_to_the_size_whose_blocks_one_gpu_holds():
    command = f"{SYMM_MEM}two_shot gpus=8 sizes=[2MiB,2097168] device.mps=true,false"
    assert [point.refused for point in points(command)] == [False, True, False, False]


def test_the_kernel_is_an_argument_of_symm_mem_alone():
    found = points("strategy=ring,symm_mem strategy.kernel=one-shot,multimem", gpus=2)
    assert [p.strategy_params for p in found] == [None, "kernel=one_shot", "kernel=multimem"]
    with pytest.raises(UsageError, match="Did you mean two_shot"):
        points(f"{SYMM_MEM}two_shots")
    with pytest.raises(UsageError, match="not a keyword argument of nccl"):
        points("strategy=nccl strategy.kernel=one_shot")


def test_mps_is_named_where_it_has_no_effect_or_runs_already():
    command = "executor=mapped", "sizes=1MiB", "device.mps=true"
    assert plan(*command, machine=with_gpus(2)).unused(["device.mps"]) == ["device.mps"]
    assert not plan(*command, machine=with_gpus(1)).unused(["device.mps"])
    (remark,) = plan(*command, machine=with_gpus(1, mps=True)).remarks()
    assert "running already" in remark


@pytest.mark.parametrize("is_running", [False, True])
def test_a_launchers_processes_need_a_server_of_the_users(is_running):
    processes = [Process(with_gpus(1, mps=is_running), local_rank=rank) for rank in range(2)]
    command = "strategy=nccl", "sizes=1MiB", "device.mps=true"
    (planned,) = plan(*command, machine=None, processes=processes).jobs
    (point,) = planned.points
    assert point.refused != is_running
    task = replace(planned.task([point]), meeting=Meeting("localhost", 1, "", "", 1))
    trusted = Trusted({"all_reduce": task.prepare}, {}, frozenset())
    assert wire.decode_task(wire.encode_task(task), trusted).points == [point]


def test_on_eight_gpus_every_rival_runs_in_a_graph():
    found = points("+experiment=rivals", gpus=8, **OLD)
    assert {(point.refused, point.graph, point.sharing) for point in found} == {(False, True, None)}
    assert {point.strategy for point in found} >= {"ring", "fused", "nccl", "library", "symm_mem"}
    for point in found:
        assert (point.tag_processes == "one") != point.process_per_rank


def test_on_one_gpu_each_rank_of_the_rivals_has_a_stream_or_is_under_mps():
    found = points("+experiment=rivals gpus=8")
    ways = {(point.variant, point.sharing, point.over_sockets) for point in found}
    assert ways == {("separate", "streams", False), (None, "mps", False)}

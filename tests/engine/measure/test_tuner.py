"""The search for a tuner file's rules, on a made-up NCCL."""

import shlex
import shutil
from dataclasses import replace

import pytest

from runner.engine import trust
from runner.harness.protocol import wire
from runner.harness.protocol.messages import Meeting
from tests.helpers.machines import machine
from tests.helpers.made_up_cluster import nodes
from tests.helpers.made_up_nccl import KIB, MIB, Communicator, MadeUpNccl, cheapest, faster, tune
from tests.helpers.support import plan, read_rows

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
SWEEP = ("strategy=nccl", "NCCL_PROTO=null,LL128,Simple", "sizes=1MiB..64MiB", "tuner_file=true")
SIMPLE, LL128 = ("Ring", "Simple", 16), ("Ring", "LL128", 16)
GAINS = faster({SIMPLE: (8 * MIB, 16 * MIB, 1.4)})
RULE = f"allreduce,{8 * MIB},{16 * MIB},ring,simple,16,1,8,-1,-1"


def test_tune_writes_each_range_with_its_algorithm_protocol_and_channels(tmp_path):
    speed = faster(
        {
            ("Tree", "LL", 16): (0, 16 * KIB, 1.2),
            ("Ring", "LL", 4): (128 * KIB, 512 * KIB, 1.3),
            SIMPLE: (3 * MIB, 1 << 40, 1.4),
        }
    )
    sweep = "+experiment=tune", "operation=all_reduce", "NCCL_ALGO=null,Tree", "sizes=4KiB..16MiB"
    rules, _ = tune(tmp_path, MadeUpNccl(speed, nodes(2)), *sweep)
    assert rules == [  # no rule reaches beyond the smallest or the largest size
        f"allreduce,{4 * KIB},{16 * KIB},tree,ll,16,2,16,-1,-1",
        f"allreduce,{128 * KIB},{512 * KIB},ring,ll,4,2,16,-1,-1",
        f"allreduce,{4 * MIB},{16 * MIB},ring,simple,16,2,16,-1,-1",
    ]


def test_the_printed_export_loads_the_rules_also_after_a_move(call, tmp_path, monkeypatch):
    assert tune(tmp_path / "run", MadeUpNccl(GAINS), *SWEEP)[0] == [RULE]
    folder = (tmp_path / "run").rename(tmp_path / "my run")
    out = call("report", folder).out
    assert "8 ranks on 1 node, 8 MiB to 16 MiB: Ring Simple on 16 channels, 1.3" in out
    assert "export NCCL_PROTO=allreduce:Simple" in out and "displaces" not in out
    (line,) = [line for line in out.splitlines() if "export NCCL_TUNER" in line]
    exported = dict(word.split("=") for word in shlex.split(line.partition(" export ")[2]))
    monkeypatch.setenv("NCCL_TUNER_CONFIG_FILE", exported["NCCL_TUNER_CONFIG_FILE"])
    costs, channels = Communicator(exported["NCCL_TUNER_PLUGIN"]).choose(4, 10 * MIB, [1.0] * 21)
    assert (*cheapest(costs), channels) == ("ring", "simple", 16)

    (folder / "nccl_tuner.conf").unlink()
    out = call("report", folder).out
    assert "resume=true writes them" in out and "export NCCL_TUNER" not in out


@pytest.mark.parametrize("lucky", ["the setting", "the default"])
def test_a_gain_that_was_luck_is_not_kept(tmp_path, lucky):
    def speed(point, choice):
        if point.tuner:
            return 1 if choice[2] == 16 else 0.5
        if lucky == "the default":
            return 1 if point.library_env else 0.5
        return 2 if choice == SIMPLE else 1

    rules, messages = tune(tmp_path, MadeUpNccl(speed), *SWEEP)
    assert not rules and messages[-1] == "no tuner file: no rule gains"
    assert "on" in {row["tuner"] for row in read_rows(tmp_path)} and not [*tmp_path.glob("*.so")]


@pytest.mark.long
def test_a_protocol_that_nccl_forbids_gives_way_to_the_next_best(tmp_path):
    speed = faster({LL128: (0, 1 << 40, 2), SIMPLE: (8 * MIB, 16 * MIB, 1.4)})
    assert tune(tmp_path / "forbidden", MadeUpNccl(speed, forbidden=["LL128"]), *SWEEP)[0] == [RULE]
    assert ",ll128," in tune(tmp_path / "allowed", MadeUpNccl(speed), *SWEEP)[0][0]


def test_a_choice_that_was_wrong_at_one_size_is_kept_at_none(tmp_path):
    def wrong(point, choice):
        return point.tuner == "on" and point.size_bytes == 32 * MIB

    assert tune(tmp_path, MadeUpNccl(GAINS, wrong=wrong), *SWEEP)[0] == []


@pytest.mark.long
def test_a_rule_must_gain_for_every_dtype_but_each_count_of_ranks_has_its_own(tmp_path):
    def speed(point, choice):
        is_different = point.dtype == "bfloat16" and point.ranks == 4
        return faster({})(point, choice) if is_different else GAINS(point, choice)

    nccl = MadeUpNccl(speed)
    rules, _ = tune(tmp_path, nccl, *SWEEP, "dtype=fp32,bf16", "group=block", "group_size=4,8")
    assert rules == [RULE]


@pytest.mark.long
def test_a_range_is_in_nccls_bytes_and_does_not_bridge_what_was_not_measured(tmp_path):
    nccl = MadeUpNccl(faster({SIMPLE: (0, 1 << 40, 1.4)}), nodes(1, gpus=3))
    rules, _ = tune(tmp_path, nccl, *SWEEP, "operation=all_gather", "sizes=[1KiB,4KiB,1GiB]")
    sizes = [rule.split(",")[:3] for rule in rules]
    assert sizes == [["allgather", "1008", "4080"], ["allgather", "1073741808", "1073741808"]]


@pytest.mark.long
def test_a_stopped_run_has_no_file_until_it_is_resumed(tmp_path):
    def stopping(point, choice):
        if point.tuner == "on":
            raise KeyboardInterrupt
        return GAINS(point, choice)

    assert tune(tmp_path, MadeUpNccl(stopping), *SWEEP)[0] == []
    resumed, again = MadeUpNccl(GAINS), MadeUpNccl(GAINS)
    assert tune(tmp_path, resumed, *SWEEP, "resume=true")[0] == [RULE]
    assert [task.points[0].tuner for task in resumed.tasks] == ["on"]
    assert tune(tmp_path, again, *SWEEP, "resume=true")[0] == [RULE] and not again.tasks


@pytest.mark.long
def test_more_repeats_can_take_a_rule_back(tmp_path):
    assert tune(tmp_path, MadeUpNccl(GAINS), *SWEEP)[0] == [RULE]
    assert tune(tmp_path, MadeUpNccl(faster({})), *SWEEP, "resume=true", "repeats=3")[0] == []


@pytest.mark.long
def test_without_a_compiler_the_sweep_stands_and_can_be_resumed(call, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CC", "no-such-compiler")
        rules, messages = tune(tmp_path, MadeUpNccl(GAINS), *SWEEP)
    assert not rules and "needs a C compiler" in messages[-1] and "resume=true" in messages[-1]
    assert "but none was measured" in call("report", tmp_path).out
    assert tune(tmp_path, MadeUpNccl(GAINS), *SWEEP, "resume=true")[0] == [RULE]


@pytest.mark.long
def test_rccl_needs_only_the_file_and_a_displaced_tuner_is_named(call, tmp_path, monkeypatch):
    def speed(point, choice):
        return 0.5 if choice[0] == "Tree" else GAINS(point, choice)

    class WithItsOwnTable(MadeUpNccl):
        def choice(self, point):
            is_displaced = point.tuner == "on" and point.size_bytes == MIB
            return ("Tree", "LL", 16) if is_displaced else super().choice(point)

    monkeypatch.setenv("CC", "no-such-compiler")
    amd = [replace(each, versions={"rocm": "7"}) for each in nodes(1)]
    assert tune(tmp_path, WithItsOwnTable(speed, amd), *SWEEP, "strategy=library")[0] == [RULE]
    out = call("report", tmp_path).out
    assert "job: export NCCL_TUNER_CONFIG_FILE=" in out and "NCCL_TUNER_PLUGIN" not in out
    assert "× slower at 1 MiB, where no rule applies" in out


@pytest.mark.long
def test_two_runs_keep_their_own_files_and_their_trials_are_not_compared(call, tmp_path):
    def other_channels(point, choice):
        return 0.1 if choice[2] != 16 else GAINS(point, choice)

    tune(tmp_path / "a", MadeUpNccl(GAINS), *SWEEP)
    tune(tmp_path / "b", MadeUpNccl(other_channels), *SWEEP)
    assert call("compare", "a", "b").code == 0
    out = call("report", "a", "b").out
    assert all(f"CONFIG_FILE={tmp_path / name}/nccl_tuner.conf" in out for name in "ab")


def test_other_nodes_get_the_rules_as_data_and_no_path(tmp_path):
    nccl = MadeUpNccl(GAINS, nodes(2))
    tune(tmp_path, nccl, *SWEEP)
    task = replace(nccl.tasks[-1], meeting=Meeting("localhost", 1, "", "", 2))
    received = wire.decode_task(wire.encode_task(task), trust.of_command_line([]))
    assert received.points[0].tuner_rules == task.points[0].tuner_rules != ()
    assert received.points[0].tuner_rules[0].line.startswith("allreduce,")


def test_a_file_that_the_shell_exports_is_no_part_of_the_default():
    on = replace(machine(8), variables={"NCCL_TUNER_CONFIG_FILE": "/last/nccl_tuner.conf"})
    for wanted, value in (("true", ""), ("false", None)):
        (point,) = plan(
            "strategy=nccl", "sizes=1MiB", f"tuner_file={wanted}", machine=on
        ).points.values()
        assert point.variables.get("NCCL_TUNER_CONFIG_FILE") == value

"""What `register` makes of a result folder or a dict."""

import pytest

from runner.backend import choices, register, winners
from runner.backend.choices import Site
from runner.model.errors import UsageError
from tests.helpers.support import EXAMPLES, made_up, save

KIB, MIB = 1 << 10, 1 << 20
GPUS = Site("dedicated", "Made-up GPU")


def row(size, strategy, microseconds, **columns):
    return made_up(size, microseconds * 1e-6, strategy=strategy, **{"dtype": "float32"} | columns)


def rules_of(folder, rows, ranks=8, **facts):
    return [str(rule) for rule in winners.of_folder(save(folder, rows, **facts)).at(GPUS, ranks)]


def test_each_size_follows_the_winner_at_the_nearest_measured_size(tmp_path):
    times = {KIB: (3, 5, 9), 16 * KIB: (4, 5, 9), 256 * KIB: (20, 8, 12), 4 * MIB: (90, 50, 30)}
    times |= {64 * MIB: (900, 300, 400)}
    rows = [
        row(size, strategy, time)
        for size, each in times.items()
        for strategy, time in zip(("naive", "fused", "nccl"), each, strict=True)
    ]
    found = winners.of_folder(save(tmp_path, rows)).rules
    assert [(str(rule.way), rule.least, rule.most) for rule in found] == [
        ("naive", KIB, 64 * KIB),
        ("fused", 64 * KIB + 1, MIB),
        ("fused", 16 * MIB + 1, 64 * MIB),
    ]


@pytest.mark.parametrize(
    "columns",
    [
        {"status": "wrong"},
        {"source": "prediction"},
        {"source": "nccl-tests"},
        {"hosts": 2},
        {"virtual_nodes": 2},
        {"tuner": "on"},
        {"transfer": "pinned"},
        {"ranks": 4},
        {"dtype": "bfloat16"},
        {"hardware": "Another GPU"},
        {"placement": "shared"},
    ],
    ids=str,
)
def test_a_faster_row_of_another_kind_does_not_choose(tmp_path, columns):
    rows = [row(MIB, "ring", 20), row(MIB, "tree", 30), row(MIB, "fused", 1, **columns)]
    assert [rule for rule in rules_of(tmp_path, rows) if "bfloat16" not in rule] == [
        "float32 all_reduce of 1 MiB: ring"
    ]


def test_the_library_keeps_a_tie_and_buffers_that_a_job_lacks_do_not_compete(tmp_path):
    rows = [row(KIB, "ring", 10), row(KIB, "library", 10.05)]
    rows += [row(MIB, "ring", 20, transfer="push"), row(MIB, "nccl", 30)]
    rows += [row(MIB, "nccl", 5, buffers="symmetric"), row(MIB, "symm_mem", 5)]
    assert rules_of(tmp_path, rows) == [
        "float32 all_reduce from 32 KiB to 1 MiB: ring transfer=push"
    ]


@pytest.mark.parametrize(
    "columns", [{}, {"sms": 32}, {"graph": True}, {"tag_side": "ours"}], ids=str
)
def test_a_faster_library_keeps_its_size_however_the_strategies_ran(tmp_path, columns):
    rows = [
        row(MIB, "ring", 20, **columns),
        row(MIB, "tree", 30, **columns),
        row(MIB, "library", 9),
    ]
    assert rules_of(tmp_path, rows) == []


def test_a_strategy_that_was_wrong_at_one_size_runs_at_none(tmp_path):
    rows = [row(size, "tree", 20) for size in (KIB, MIB)]
    rows += [row(KIB, "ring", 1), row(32 * KIB, "ring", 1, status="wrong"), row(MIB, "ring", 1)]
    assert rules_of(tmp_path, rows) == ["float32 all_reduce from 1 KiB to 1 MiB: tree"]


def test_repeats_are_pooled_before_they_compete(tmp_path):
    rows = [row(MIB, "ring", time, repeat=n) for n, time in enumerate([1, 30, 30, 31, 31])]
    rows += [row(MIB, "tree", 20, repeat=n) for n in range(5)]
    assert rules_of(tmp_path, rows) == ["float32 all_reduce of 1 MiB: tree"]


def test_a_users_strategy_never_becomes_the_shipped_one_of_its_name(tmp_path):
    with pytest.raises(UsageError, match=r"ring won, but .* has no copy of its file"):
        rules_of(tmp_path, [row(MIB, "ring", 1)], strategy_ring_sha256="0" * 64)


@pytest.mark.long
def test_a_real_runs_code_and_arguments_are_taken_from_its_folder(run, write, tmp_path, capsys):
    write("mine.py", (EXAMPLES / "star.py").read_text().replace("(n)", "(n, hub=0)", 1))
    assert run("strategy=mine.py", "strategy.hub=1", "gpus=2", "sizes=[1KiB,4KiB]").ok_rows()
    (tmp_path / "mine.py").unlink()
    (rule,) = winners.of_folder(tmp_path / "out").rules
    assert str(rule) == "float32 all_reduce from 1 KiB to 4 KiB: mine hub=1"
    assert f"holds code, which this job runs: {rule.way.source.location}" in capsys.readouterr().err
    with open(rule.way.source.location, "a") as file:
        file.write("raise SystemExit\n")
    with pytest.raises(UsageError, match="has changed since it was measured"):
        winners.of_folder(tmp_path / "out")


def test_a_dict_takes_names_files_arguments_and_strategies_that_ask_for_the_size(write, tmp_path):
    sized = tmp_path / write("sized.py", "def reduce(n, root, size_bytes): ...")
    first, second, *others = choices.of_dict(
        {
            "AllReduce": {"name": "hierarchical", "group": 2},
            "all_gather": "ring",
            "broadcast": "library",
            "reduce": sized,
        }
    ).rules
    assert str(first) == "all_reduce of any size: hierarchical group=2"
    assert str(second) == "all_gather of any size: ring"
    assert [(rule.least, rule.most, rule.way.size_bytes) for rule in others[:2]] == [
        (0, 2 * KIB, KIB),
        (2 * KIB + 1, 8 * KIB, 4 * KIB),
    ]


@pytest.mark.parametrize(
    "given, message",
    [
        ("no/such/folder", "there is no folder no/such/folder"),
        ("", "a result folder or a dict"),
        (7, "a result folder or a dict"),
        ({"all_reduse": "ring"}, "Did you mean all_reduce"),
        ({"all_reduce": "rnig"}, "Did you mean ring"),
        ({"all_reduce": "ring", "allreduce": "tree"}, "names a collective twice"),
        ({"all_reduce": None}, "names no strategy"),
        ({"all_reduce": "bruck"}, "bruck has no all_reduce"),
        ({"all_reduce": "missing.py"}, "there is no such file"),
        ({"all_reduce": {"name": "ring", "group": 2}}, "takes no argument group"),
    ],
)
def test_bad_choices_are_refused_with_their_cause(given, message):
    with pytest.raises(UsageError, match=message):
        register(given)


def test_a_folder_without_a_measured_collective_is_refused(tmp_path):
    with pytest.raises(UsageError, match="has no collective that busbench measured"):
        register(save(tmp_path, [row(MIB, "ring", 1, source="prediction")]))

import itertools
import json
import re

import pytest

import runner
from tests.helpers.logs import (
    BANDWIDTH_TEST,
    JSON,
    NCCL,
    NVBANDWIDTH,
    OSU,
    P2P,
    PERFTEST,
    RCCL_CSV,
    cells,
    distinct,
    nccl_log,
    rank_lines,
)
from tests.helpers.support import read_rows


@pytest.fixture
def folder(call, write):
    def run(logs, *options, out="out"):
        for name, text in logs.items():
            write(f"{out}_logs/{name}", text)
        return call("import", f"{out}_logs", "--out", out, "--no-report", *options)

    return run


def with_setting(value, algbw, hosts="ab"):
    line = f"a:1:1 [0] NCCL INFO NCCL_ALGO set by environment to {value}\n"
    return nccl_log(rank_lines(hosts), 2, algbw, before=line)


def test_nothing_is_overwritten_and_nothing_is_no_result(imported):
    assert imported("hello\n").code == 2
    rows = imported(NCCL).rows
    again = imported(NVBANDWIDTH)
    assert (again.code, again.rows) == (2, rows)


def test_tags_from_options_and_from_the_path(folder):
    logs = {"ring/run_1.log": NCCL, "tree/run_2.log": NCCL, "other.txt": NCCL}
    result = folder(logs, "--tag", "rack==1+1", "--pattern", "{algo}/run_*.log")
    assert distinct(result, "tag_rack tag_algo") == ["'=1+1 -", "'=1+1 ring", "'=1+1 tree"]
    assert result.err == "out_logs/other.txt: --pattern does not fit its path\n"


def test_the_python_api_takes_the_same_options(tmp_path):
    (tmp_path / "n8.txt").write_text(re.sub(".*mpirun.*", "", OSU))
    table = runner.import_logs(
        tmp_path / "n8.txt",
        out=tmp_path / "out",
        tags={"mtu": 9000},
        pattern="n{ranks}.txt",
        report=False,
    )
    assert (list(table["ranks"]), set(table["tag_mtu"])) == ([2, 2, 8, 8], {"9000"})


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--tag rack", "NAME=VALUE"),
        ("--tag rack=", "one plain value"),
        ("--tag a/b=1", "a name of letters"),
        ("--tag a=1 --tag a=2", "for each name"),
        ("--tag a=1 --pattern {a}.log", "both by an option and by --pattern"),
        ("--pattern *.log", "needs fields in braces"),
        ("--pattern {a.log", "needs fields in braces"),
        ("--pattern {a}{b}.log", "nothing between"),
        ("--pattern {a}_{a}.log", "Only {host} may repeat"),
        ("--pattern {a}.txt", "fits the end of no log's path"),
        ("--pattern {a}_{b}.log", "in two ways: {a} is 'x_y' or 'x'"),
        ("--ranks 0", "a whole number from 1"),
    ],
)
def test_bad_labels_are_refused_and_nothing_is_written(folder, options, cause):
    result = folder({"x_y_z.log": NCCL}, *options.split())
    assert (result.code, cause in result.err, result.folder.exists()) == (2, True, False)


@pytest.mark.parametrize(
    "option", ["--size=1MB", "--ranks=9", "--operation=reduce", "--pattern={host}.log"]
)
def test_an_option_that_changes_nothing_says_so(folder, option):
    result = folder({"a.log": NCCL}, option)
    assert "had no effect" in result.err and distinct(result, "ranks hosts") == ["4 2"]


def test_like_messages_are_counted_across_files(folder):
    logs = {f"{number:02}.log": NCCL.replace("125.00", "12S.00") for number in range(40)}
    lines = folder(logs | {f"{n}.txt": "notes\n" for n in range(9)}).err.splitlines()
    assert len(lines) == 8 and "00.log, line 15" in "".join(lines)
    assert {
        "... and 37 more like these (not understood)",
        "... and 6 more like these (skipped files)",
    } < {*lines}


def test_settings_on_one_side_of_compare_are_not_pooled(folder, call):
    folder({"a": with_setting("Ring", 100), "b": with_setting("Tree", 10)}, out="base")
    folder({"a": with_setting("Ring", 100), "b": with_setting("Tree", 5)}, out="new")
    table = runner.compare("base", "new")
    assert set(zip(table["library_env"], table["verdict"], strict=True)) == {
        ("NCCL_ALGO=Ring", "same"),
        ("NCCL_ALGO=Tree", "slower"),
    }


def test_one_setting_or_version_may_stand_against_another(folder, call):
    folder(
        {"a": with_setting("Ring", 100).replace("a:1:1", "NCCL version 2.20.5\na:1:1")}, out="base"
    )
    folder({"a": with_setting("Tree", 50)}, out="new")
    result = call("compare", "base", "new")
    assert result.code == 1 and all(
        word in result.out for word in ("slower", "=Ring", "=Tree", "2.20.5")
    )


def test_a_setting_of_some_hosts_does_not_hide_their_pairs_and_a_tag_says_that_it_does(
    folder, call
):
    pairs = ["".join(pair) for pair in itertools.combinations("abcde", 2)]
    logs = {pair: with_setting(pair, 50 if "e" in pair else 100, pair) for pair in pairs}
    folder(logs)
    assert json.loads(call("diagnose", "out", "--json").out)["slow"] == ["e"]
    folder(logs, "--pattern={name}", out="tagged")
    assert "too few pairs have the same tag_name" in call("diagnose", "tagged").err


@pytest.mark.figure_files
@pytest.mark.long
def test_every_tool_in_one_log_gives_its_own_rows_and_a_report(call, folder, tmp_path):
    texts = [NCCL, P2P, BANDWIDTH_TEST, OSU, PERFTEST, NVBANDWIDTH, RCCL_CSV, JSON + "\n"]
    latency = "# OSU MPI Latency Test v7.2\n# Size Latency (us)\n0 1.00\n8 2.50\n16 2.75\n"
    names = "source operation ranks hardware time_s status"
    apart = cells(folder(dict(zip("abcdefghi", [*texts, latency], strict=True))), names)
    (tmp_path / "log").write_text("".join([*texts, latency]))
    result = call("import", "log", "--out", "together")
    rows = read_rows(tmp_path / "together")
    assert sorted(" ".join(row[name] or "-" for name in names.split()) for row in rows) == sorted(
        apart
    )
    drawn = {path.stem for path in (tmp_path / "together" / "figures").iterdir()}
    assert {"latency_by_size", "pairs", "operations_bandwidth"} < drawn and result.code == 1


def test_a_pair_that_never_began_is_a_finding_and_latencies_are_said_to_be_unjudged(folder, call):
    latency = "# OSU MPI Latency Test v7.2\n# Size Latency (us)\n8 2.50\n"
    logs = {"a_b": latency, "a_c": latency, "b_c": latency, "a_d": "", "b_d": "ssh: timed out\n"}
    assert folder(logs, "--pattern={host}_{host}").code == 1
    found = json.loads(call("diagnose", "out", "--json").out)
    assert found["failures_by_end"] == {"d": 2, "a": 1, "b": 1}
    assert found["notes"] == ["Not judged, as only bandwidths are: send_latency."]


def test_more_logs_are_no_change_in_the_environment(folder, call):
    log = "# nccl-tests version 2.20.0 nccl-headers=23102 nccl-library=23102\n" + NCCL
    folder({"a": log}, out="base")
    folder({"a": log, "b": log}, out="new")
    result = call("compare", "base", "new")
    assert result.code == 0 and "2.20.0" not in result.out

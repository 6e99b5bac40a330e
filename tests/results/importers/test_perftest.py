import itertools
import json
import re

import pytest

from tests.helpers.logs import PERFTEST, PERFTEST_JSON, cells


def test_gigabits_and_the_ends_of_the_pair(imported):
    result = imported(PERFTEST)
    assert cells(result, "operation transfer streams host_names size_bytes algbw_gb_s") == [
        "rdma_write rc 4 192.0.2.1 192.0.2.2 50000 10",
        "rdma_write rc 4 192.0.2.1 192.0.2.2 100000 12",
    ]
    assert result.err == ""


@pytest.mark.parametrize("unit", ["MB/sec", "MiB/sec"])
def test_its_megabyte_is_a_mebibyte_and_the_message_rate_checks_it(imported, unit):
    result = imported(PERFTEST.replace("Gb/sec", unit).replace("96.00", "11444.09"))
    assert float(result.rows[1]["algbw_gb_s"]) == pytest.approx(12)
    assert re.findall(r"line (\d+): BW average and MsgRate disagree", result.err) == ["14"]


def test_both_directions_are_a_total(imported):
    result = imported("initializing CUDA\n" + PERFTEST.replace("BW Test", "Bidirectional BW Test"))
    assert cells(result, "variant transfer size_bytes algbw_gb_s")[1] == (
        "bidirectional rc_gpudirect 200000 12"
    )


@pytest.mark.parametrize(
    "table, expected",
    [
        (
            "t_min[usec] t_max[usec] t_typical[usec] t_avg[usec] t_stdev[usec] "
            "99% percentile[usec] 99.9% percentile[usec]\n"
            " 2 1000 1.00 9.00 1.50 1.75 0.10 2.00 9.00",
            "1.5e-06 1e-06",
        ),
        ("t_avg[usec] tps average\n 2 1000 1.75 285714.29", "1.75e-06 -"),
    ],
    ids=["iterations", "duration"],
)
def test_latency(imported, table, expected):
    result = imported(f"Send Latency Test\n #bytes #iterations {table}\n")
    assert cells(result, "operation time_s time_min_s") == [f"rdma_send_latency {expected}"]


@pytest.mark.parametrize(
    "content",
    [
        PERFTEST_JSON,
        PERFTEST_JSON.replace("96.0", "11444.09"),
        re.sub(r"(?m)(?<=\w)$", ",", PERFTEST_JSON.replace('"', "")),
    ],
    ids=["Gb", "MiB", "without quotes"],
)
def test_json_has_the_unit_that_its_message_rate_shows(imported, content):
    (row,) = imported(content).rows
    assert (row["operation"], row["streams"]) == ("rdma_read", "2")
    assert float(row["algbw_gb_s"]) == pytest.approx(12)


def test_a_server_and_a_client_in_one_log(imported):
    result = imported("".join(line * 2 for line in PERFTEST.splitlines(True)))
    assert (cells(result, "algbw_gb_s"), result.err) == (["10", "10", "12", "12"], "")


@pytest.mark.parametrize(
    "line, status", [("Completion with error at client", "error"), ("VALIDATION: FAILED", "wrong")]
)
def test_a_failed_run(imported, line, status):
    result = imported(re.sub(" 100000 .*", line, PERFTEST))
    assert (cells(result, "status"), result.code) == (["ok", status], 1)


def test_pairs_feed_diagnose_by_address_or_by_the_names_in_the_path(call, tmp_path):
    (tmp_path / "logs").mkdir()
    for a, b in itertools.combinations(range(1, 6), 2):
        text = re.sub(
            r"02:0([12])\n", lambda end, ends=(a, b): f"02:0{ends[int(end[1]) - 1]}\n", PERFTEST
        )
        if 3 in (a, b):
            text = re.sub(r"80.00\s+0.200000", "40.00 0.100000", text)
            text = re.sub(r"96.00\s+0.120000", "48.00 0.060000", text)
        (tmp_path / "logs" / f"n{a}_n{b}.txt").write_text(text)
    for out, options, slow in (("a", (), "192.0.2.3"), ("b", ("--pattern={host}_{host}.*",), "n3")):
        assert call("import", "logs", "--out", out, "--no-report", *options).err == ""
        assert json.loads(call("diagnose", out, "--json").out)["slow"] == [slow]


@pytest.mark.parametrize(
    "attempt",
    ["initializing CUDA\nCouldn't allocate MR\n", "initializing CUDA\nRDMA_Write BW Test\n^C\n"],
)
def test_a_failed_attempt_is_an_error_and_leaves_the_next_run_alone(imported, attempt):
    result = imported(f"$ ib_write_bw --use_cuda=0 b\n{attempt}$ ib_write_bw b\n{PERFTEST}")
    assert cells(result, "status") == ["error", "ok", "ok"] and result.rows[1]["transfer"] == "rc"


@pytest.mark.parametrize(
    "content",
    [
        "ib_write_bw b\n" + PERFTEST[PERFTEST.index(" #bytes") :],
        re.sub("(?m)^", "node01: ", PERFTEST).removesuffix("node01: "),
        PERFTEST.replace("96.00", "**96.00**"),
    ],
    ids=["no title", "pdsh", "bold"],
)
def test_as_people_paste_it(imported, content):
    result = imported(content)
    assert (cells(result, "operation algbw_gb_s"), result.err) == (
        ["rdma_write 10", "rdma_write 12"],
        "",
    )

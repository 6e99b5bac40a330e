import json
import re

import pytest

from tests.helpers.logs import NVBANDWIDTH, cells, distinct, nvbandwidth_matrix
from tests.helpers.support import column

PEERS = "memcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)"
BANNER = "nvbandwidth Version: v0.10.0\n"
CLOSING = "NOTE: The reported results may not reflect the full capabilities of the platform.\n"
PROCESSES = "".join(
    f"Process {rank} (node-{'abc'[rank // 2]}): device {rank % 2}: Made-up GPU (00000000:01:00)\n"
    for rank in range(6)
)


@pytest.mark.parametrize("prefix", ["0: ", "node-02: ", "[1,0]<stdout>:"])
def test_nvbandwidth_under_a_launcher_and_cut_off(imported, prefix):
    text = re.sub("(?m)^", prefix, NVBANDWIDTH.partition(" 1    200.00")[0].rstrip())
    assert column(imported(text).rows, "algbw_gb_s") == ["50", "25", "100", ""]


def test_nvbandwidth_json_below_a_command_line_and_cut_off(imported):
    case = {"name": "device_local_copy", "status": "Passed", "bandwidth_matrix": [["700.5"]]}
    text = json.dumps({"nvbandwidth": {"testcases": [case, case]}}, indent=1)
    rows = imported(f"$ ./nvbandwidth -j\n{text[:-40]}").rows
    assert {(row["status"], row["algbw_gb_s"]) for row in rows} == {("ok", "700.5"), ("error", "")}


def test_nvbandwidth_text(imported):
    rows = imported(NVBANDWIDTH, "--size", "1GB").rows
    assert [
        (r["transfer"], r["src"], r["dst"], r["time_s"], r["algbw_gb_s"]) for r in rows[:-1]
    ] == [
        ("kernel", "host", "0", "0.02", "50"),
        ("kernel", "host", "1", "0.04", "25"),
        ("peer", "1", "0", "0.01", "100"),
        ("peer", "0", "1", "0.005", "200"),
        ("peer", "0", "1", "0.0111111111", "90"),
        ("peer", "0+1", "0+1", "0.0117647059", "170"),
        ("kernel", "host", "0", "6e-07", ""),
    ]
    assert (rows[-1]["operation"], rows[-1]["status"]) == ("device_local", "error")


def test_tma_and_local_cases_and_one_that_is_unknown(imported):
    latency = "Device to Device Latency SM GPU(row) <-> GPU(column) (ns)"
    result = imported(
        BANNER
        + nvbandwidth_matrix("device_to_device_latency_sm", latency, [[None, 825], [None, None]])
        + nvbandwidth_matrix("device_to_device_warp_drive", PEERS, [[None, 1], [2, None]])
        + nvbandwidth_matrix("device_to_device_memcpy_read_tma", PEERS, [[None, 370], [None, None]])
        + nvbandwidth_matrix("device_local_write_sm", "local GPU(column) (GB/s)", [[3000]])
        + "Waived all_to_one_write_tma: needs peers\n"
        + CLOSING
    )
    assert cells(result, "operation variant transfer algbw_gb_s status") == [
        "device_to_device_latency alone kernel - ok",
        "device_to_device alone_read tma 370 ok",
        "device_local write_only kernel 3000 ok",
        "device_to_device all_to_one tma - unsupported",
    ]
    assert result.rows[0]["time_s"] == "8.25e-07" and "needs peers" in result.rows[3]["reason"]
    assert result.err.count("\n") == 1 and "device_to_device_warp_drive is unknown" in result.err


def test_the_sum_line_names_the_case_and_checks_the_cells(imported):
    first = nvbandwidth_matrix("device_to_device_memcpy_write_ce", PEERS, [[None, 1], [2, None]])
    second = nvbandwidth_matrix("device_to_device_memcpy_read_sm", PEERS, [[None, 3], [4, None]])
    result = imported(first + second.partition("\n")[2].replace(" 1 4.00 N/A\n", "...\n"))
    assert cells(result, "variant algbw_gb_s") == ["alone 1", "alone 2", "alone_read 3"]
    assert "add up to 3.00, not 7.00" in result.err


def test_a_matrix_that_nothing_names_is_not_filed_under_the_case_before(imported):
    first = nvbandwidth_matrix("device_to_device_memcpy_write_ce", PEERS, [[None, 1], [2, None]])
    result = imported(f"{first}{PEERS}\n 0 1\n0 N/A 3.00\n1 4.00 N/A\n")
    assert cells(result, "algbw_gb_s") == ["1", "2"] and "no line names" in result.err


def test_joined_matrices_in_json(imported):
    case = {
        "name": "device_to_device_bidirectional_memcpy_write_ce",
        "bandwidth_description": "memcpy CE GPU(row) <-> GPU(column) Total bandwidth (GB/s)",
        "bandwidth_matrix": [
            row for x in ("390", "391", "781") for row in (["N/A", x], ["N/A"] * 2)
        ],
    }
    result = imported(json.dumps({"nvbandwidth": {"testcases": [case]}}))
    assert cells(result, "ranks src dst algbw_gb_s") == ["2 1 0 390", "2 0 1 391", "2 0+1 0+1 781"]


def test_diagnose_names_a_gpu_of_several_nodes_by_its_host(imported, call):
    rates = [[None if a == b else 400 if 5 in (a, b) else 800 for a in range(6)] for b in range(6)]
    matrix = nvbandwidth_matrix("multinode_device_to_device_memcpy_read_ce", PEERS, rates)
    result = imported(BANNER + PROCESSES + matrix + CLOSING)
    assert (distinct(result, "ranks hosts hardware"), result.err) == (["6 3 Made-up GPU"], "")
    assert json.loads(call("diagnose", "out", "--json").out)["slow"] == ["node-c GPU 1"]


def test_the_cases_for_several_nodes(imported):
    to_one, to_all = "multinode_device_to_device_all_to_one_write_sm", "All Gpus (GB/s)"
    result = imported(
        BANNER
        + PROCESSES
        + nvbandwidth_matrix(to_one, to_all, [[700] * 6])
        + nvbandwidth_matrix(
            to_one.replace("all_to_one_write", "broadcast_one_to_all"), to_all, [[700] * 6]
        )
        + "Running multinode_bisect_write_ce.\nBisect benchmarking, simultaneous write CE BW\n 0\n"
        + "".join(f"{rank}->{(rank + 3) % 6} 700.00\n" for rank in range(6))
        + f"SUM multinode_bisect_write_ce 4200.00\n{CLOSING}",
        "--size=1GB",
    )
    assert (cells(result, "algbw_gb_s"), result.err) == (["700"] * 18, "")
    assert cells(result, "variant src dst size_bytes")[::6] == [
        "all_to_one all 0 5000000000",
        "multicast 0 all 1000000000",
        "bisect 3 0 1000000000",
    ]


@pytest.mark.parametrize(
    "tail, expected",
    [
        (" Invalid value when checking the pattern at 0x7f00\nAborted (core dumped)\n", "wrong 1"),
        ("Error: out of memory\n", "error -"),
        ("local GPU(column) (GB/s)\n 0\n 0 5", "error -"),
    ],
    ids=["corrupt", "failed", "cut in a number"],
)
def test_a_case_that_gives_no_figure(imported, tail, expected):
    result = imported(NVBANDWIDTH + tail)
    assert cells(result, "status wrong")[7:] == [expected] and result.code == 1


@pytest.mark.parametrize(
    "start, mebibytes",
    [("", 512), ("nvbandwidth Version: v0.5\n", 64), (f"$ ./nvbandwidth -b 8\n{BANNER}", 8)],
)
def test_the_buffer_size(imported, start, mebibytes):
    result = imported(start + nvbandwidth_matrix("device_local_copy", "GPU(column) (GB/s)", [[9]]))
    assert cells(result, "size_bytes") == [str(mebibytes << 20)]
    assert ("assumed" in result.rows[0]["reason"]) == (mebibytes != 8)


def test_a_matrix_without_its_sum_takes_no_rows_from_a_later_table(imported):
    result = imported(NVBANDWIDTH + "local GPU(column) (GB/s)\n 0\n 0 5.00\nOurs:\n 0 612.40\n")
    assert cells(result, "algbw_gb_s")[7:] == ["5"] and "not understood" not in result.err

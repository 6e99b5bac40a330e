import json
import re

import pytest

from tests.helpers.logs import BANDWIDTH_TEST, P2P, cells


def test_p2p_matrices_without_their_diagonals_and_the_time_to_enqueue(imported):
    result = imported(P2P)
    assert cells(result, "variant transfer src dst size_bytes algbw_gb_s") == [
        "alone staged 0 1 160000000 10",
        "alone staged 1 0 160000000 16",
        "alone peer 0 1 160000000 20",
        "alone peer 1 0 160000000 32",
        "bidirectional peer 0+1 0+1 320000000 50",
        "bidirectional peer 0+1 0+1 320000000 51",
        "copy peer 0 1 - -",
        "copy peer 1 0 - -",
    ]
    assert (cells(result, "time_s")[-2:], result.err) == (["2e-06", "2.5e-06"], "")


@pytest.mark.parametrize(
    "content, expected",
    [
        (P2P.replace("Writes", "Reads"), "alone_read peer 1 0 160000000"),
        (P2P.replace("(P2P Writes) ", ""), "alone_read peer 1 0 40000000"),
        (P2P.replace("CAN ", "CANNOT "), "alone staged 0 1 160000000"),
        (f"./p2pBandwidthLatencyTest --sm_copy --numElems=250\n{P2P}", "alone kernel 0 1 1000"),
    ],
    ids=["reads", "old", "no peer access", "options"],
)
def test_what_the_enabled_matrix_measures(imported, content, expected):
    assert cells(imported(content), "variant transfer src dst size_bytes")[2] == expected


def test_totals_of_both_directions_feed_diagnose(imported, call):
    rows = "".join(
        f"{a} {' '.join('4.00' if 4 in (a, b) else '50.00' for b in range(5))}\n" for a in range(5)
    )
    imported(f"Bidirectional P2P=Enabled Bandwidth Matrix (GB/s)\n D\\D 0 1 2 3 4\n{rows}")
    assert json.loads(call("diagnose", "out", "--json").out)["slow"] == ["GPU 4"]


def test_bandwidth_test_counts_a_copy_within_the_gpu_once(imported):
    result = imported(BANDWIDTH_TEST)
    assert cells(result, "operation transfer src dst size_bytes algbw_gb_s") == [
        "host_to_device pinned host 3 16000000 20",
        "host_to_device pinned host 3 32000000 24",
        "device_to_host pageable 3 host 32000000 12.5",
        "device_local peer 3 3 32000000 500",
    ]
    assert result.err == ""


@pytest.mark.parametrize(
    "content, expected",
    [
        (BANDWIDTH_TEST.replace("GB/s", "MB/s"), "pinned 3 0.02048"),
        (BANDWIDTH_TEST.replace("1 Device", "2 Device"), "pinned - 10"),
        (
            "bandwidthTest-H2D-Pinned-WriteCombined, Bandwidth = 12.5 GB/s, Time = 0.00256 s, "
            "Size = 32000000 bytes, NumDevsUsed = 1\n",
            "write_combined - 12.5",
        ),
    ],
    ids=["its megabyte", "a sum over GPUs", "csv"],
)
def test_the_other_forms_of_bandwidth_test(imported, content, expected):
    assert cells(imported(content), "transfer dst algbw_gb_s")[0] == expected


def test_a_failed_sample_is_an_error(imported):
    text = BANDWIDTH_TEST.replace("PASS", "FAIL") + P2P.replace("NOTE: The", "Cuda failure:")
    assert cells(imported(text), "status").count("error") == 2


@pytest.mark.parametrize("gap", [r"Bidirectional(?s:.*)\(us\)", r"Bidirectional.*\n"])
def test_a_trimmed_matrix_takes_no_rows_from_a_later_table(imported, gap):
    result = imported(re.sub(r"     1  32.00 900.00\n" + gap, "...\n", P2P))
    assert [rate for rate in cells(result, "algbw_gb_s") if rate != "-"] == ["10", "16", "20"]
    assert "rows are missing" in result.err

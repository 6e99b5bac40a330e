import json
import re
from collections import Counter

import pytest

import runner


def test_the_public_logs(call, logs, tmp_path):
    result = call(
        "import", *sorted(logs.glob("n*_*")), logs / "pairs", "--out", "out", "--no-report"
    )
    assert "not understood" not in result.err
    table = runner.load(tmp_path / "out")

    def of(name, query="status == 'ok'"):
        return table[table["run"].str.contains(f"/{name}")].query(query)

    for path in (*logs.glob("nccl_*"), *logs.glob("pairs/*")):
        printed = re.findall(
            r"(?m)\d+ +\d+ +(?:float|double) .*?(\S+) +(\S+) +\S+ +\S+ +\S+ +(\S+) +\S+ *$",
            path.read_text(),
        )
        rows = of(path.name, "status != 'error'")
        for ours, theirs in zip(
            rows["busbw_gb_s"], (rate for line in printed for rate in line[1:]), strict=True
        ):
            assert ours != ours or ours == pytest.approx(float(theirs), rel=0.03, abs=0.011)
    assert list(of("nccl_01")["operation"].unique()) == [
        "all_gather",
        "all_reduce",
        "broadcast",
        "reduce",
        "reduce_scatter",
    ]
    assert of("nccl_01", "size_bytes == 2147483616")["algbw_gb_s"].iloc[0] == pytest.approx(
        78.99, abs=0.01
    )
    assert Counter(table["status"]) == {"ok": 1833, "wrong": 4, "error": 1, "unsupported": 17}
    assert [set(of(name)["operation"]) for name in ("nccl_02", "nccl_03", "nccl_04")] == [
        {"all_to_all"},
        {"all_reduce"},
        {"all_reduce"},
    ]
    assert of("nccl_02")["wrong"].isna().all() and of("nccl_08")["time_s"].max() == 17
    assert list(
        of("nvbandwidth_01", "variant == 'alone_read' and src == '1' and dst == '0'")["algbw_gb_s"]
    ) == [172.16, 167.56]
    assert list(of("nvbandwidth_05")["algbw_gb_s"]) == [42.4927, 47.7516, 1490.27]
    assert (
        of("nvbandwidth_02", "operation == 'host_device_latency'")["time_s"].iloc[0] == 574.737e-9
    )


@pytest.mark.parametrize(
    "name, columns, expected, message",
    [
        (
            "slurm_one_visible_gpu.log",
            "ranks hosts placement busbw_gb_s",
            {"8 2 dedicated 70": 6},
            "",
        ),
        ("rank_list_cut_short.log", "ranks busbw_gb_s", {"16 375": 6}, "trimmed"),
        ("rank_list_last_only.log", "ranks hosts", {"72 -": 6}, "trimmed"),
        ("pasted_without_ranks.log", "ranks", {"16": 10}, "inferred"),
        (
            "no_mpi_two_copies_g4.log",
            "ranks host_names busbw_gb_s",
            {"4 node-a 300": 6, "4 node-b 294": 6},
            "nothing crossed",
        ),
        (
            "no_mpi_two_copies_g1.log",
            "ranks host_names",
            {"1 node-a": 6, "1 node-b": 6},
            "nothing crossed",
        ),
        ("times_in_ms_2018.log", "time_s", {"0.002": 1, "1e-06": 1}, "inferred"),
        ("version_with_hash.log", "library_version", {"NCCL 2.31.2": 6}, ""),
        ("mpich_tags_in_row.log", "busbw_gb_s", {"150": 6}, ""),
        ("markdown_table.md", "busbw_gb_s", {"150": 6}, ""),
        ("rccl_algo_columns.log", "busbw_gb_s", {"150": 6}, ""),
        ("out_of_place_only.log", "in_place busbw_gb_s", {"False 150": 3}, ""),
        ("rccl_in_place_only.log", "in_place busbw_gb_s", {"True 150": 3}, ""),
        ("rccl_fp8_names.log", "dtype", {"float8_e4m3": 6, "float32": 6}, ""),
        ("rccl_plain.log", "backend library_version", {"rccl RCCL 2.27.7": 6}, ""),
        ("cray_counters_after_run.log", "status", {"ok": 6}, ""),
        ("nccl_cputime.log", "size_bytes time_s", {"8 -": 2, "1048576 2.6e-05": 2}, ""),
        ("nccl_aborted.json", "status", {"ok": 2, "error": 1}, ""),
        ("nccl_warned.json", "status", {"ok": 2}, ""),
        (
            "nvbandwidth_tma.log",
            "operation algbw_gb_s",
            {"device_to_device_latency -": 2, "device_to_device 370": 2, "device_local 3e+03": 2},
            "closing",
        ),
        (
            "nvbandwidth_bidirectional.json",
            "ranks algbw_gb_s",
            {"2 390": 2, "2 391": 2, "2 781": 2},
            "",
        ),
        ("nvbandwidth_multinode.log", "hosts hardware", {"3 HGX GB200": 30}, "closing"),
        ("nvbandwidth_multinode_cases.log", "algbw_gb_s", {"700": 18}, "closing"),
        (
            "nvbandwidth_no_running_line.log",
            "variant algbw_gb_s",
            {"alone_read 26": 4, "alone_read 22": 8},
            "closing",
        ),
        ("nvbandwidth_corrupt_copy.log", "status", {"wrong": 1}, ""),
        (
            "nvbandwidth_cut_in_a_number.log",
            "status algbw_gb_s",
            {"ok 52.1": 1, "error -": 1},
            "cut",
        ),
        (
            "p2pBandwidthLatencyTest.log",
            "variant algbw_gb_s",
            {"bidirectional 50": 12, "bidirectional 4": 8},
            "closing",
        ),
        (
            "bandwidthTest.log",
            "transfer size_bytes src algbw_gb_s",
            {"pinned 32000000 host 24": 1, "pinned 32000000 0 26": 1},
            "",
        ),
        ("osu_bw.log", "algbw_gb_s", {"70": 1, "90": 1}, ""),
        ("ib_write_bw.log", "size_bytes algbw_gb_s", {"65536 12": 1}, "closing"),
    ],
)
def test_the_shared_cases(imported, logs, name, columns, expected, message):
    result = imported((logs / "cases" / name).read_bytes())

    def rounded(row):
        texts = ((column, row[column]) for column in columns.split())
        return " ".join(f"{float(x):.3g}" if x and c.endswith("_s") else x or "-" for c, x in texts)

    assert Counter(map(rounded, result.rows)) == expected
    assert message in result.err if message else not result.err


@pytest.mark.parametrize(
    "name, slow",
    [("nvbandwidth_multinode.log", "node-c GPU 1"), ("p2pBandwidthLatencyTest.log", "GPU 4")],
)
def test_the_slow_gpus_of_the_shared_cases(imported, call, logs, name, slow):
    imported((logs / "cases" / name).read_bytes())
    assert json.loads(call("diagnose", "out", "--json").out)["slow"] == [slow]


def test_one_spike_in_the_shared_cases_is_inconclusive(logs, tmp_path):
    base, new = (
        runner.import_logs(
            logs / "cases" / f"one_spike_{side}.log", out=tmp_path / side, report=False
        )
        for side in ("base", "new")
    )
    assert Counter(runner.compare(base, new)["verdict"]) == {"same": 15, "inconclusive": 1}

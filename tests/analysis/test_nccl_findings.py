"""Advice on NCCL's settings, what NCCL chose and what PyTorch adds, from made-up times."""

import subprocess

from runner.report import automatic, bands
from runner.results import saved
from tests.analysis.test_findings import findings
from tests.support import made_up, save

SIZES = [1 << power for power in (10, 14, 18, 22, 26, 30)]
NCCL = {"strategy": "nccl", "executor": "distributed", "backend": "nccl", "in_place": False}


def curve(settings=None, gains=(1,) * 6, **columns):
    return [
        made_up(size, (1e-5 + size / 1e11) / gain, library_env=settings, **NCCL | columns)
        for size, gain in zip(SIZES, gains, strict=True)
        if gain
    ]


TRADES = [
    *curve(),
    *curve("NCCL_ALGO=Tree NCCL_PROTO=LL", [1.5, 1.3, 1, 0.5, 0.2, 0.125]),
    *curve("NCCL_ALGO=Ring", [0.5, 0.5, 1, 1, 1.04, 1.2]),
]


def test_each_range_of_sizes_gets_its_setting_with_its_gain_and_its_cost(tmp_path):
    assert findings(tmp_path, TRADES)["Tuning"] == [
        "all_reduce, 1 KiB to 16 KiB: 1.30 to 1.50× as fast as the default, and 8.00× slower at "
        "1 GiB: export NCCL_ALGO=allreduce:Tree NCCL_PROTO=allreduce:LL",
        "all_reduce, 1 GiB: 1.20× as fast as the default, and 2.00× slower at 1 KiB: "
        "export NCCL_ALGO=allreduce:Ring",
        "all_reduce: the default is as good at the other sizes.",
    ]


def test_settings_that_cost_nothing_are_joined_in_one_line_for_the_shell(call, tmp_path):
    rows = [*TRADES, *curve("NCCL_ALGO=NVLS", [1, 1, 1.1, 1.1, 1, 1])]
    rows += curve(operation="broadcast") + curve("NCCL_PROTO=LL", operation="broadcast")
    rows += curve(operation="all_gather")
    rows += curve("NCCL_ALGO=PAT", [2, 1, 1, 1, 1, 1], operation="all_gather")
    out = call("report", save(tmp_path / "run", rows)).out
    assert out.count("broadcast: the default is as good.") == 1
    assert "256 KiB to 4 MiB: 1.10× as fast as the default, and nowhere slower" in out
    export = out.split("`")[1]
    shell = subprocess.check_output(["sh", "-c", f"{export}; echo $NCCL_ALGO"], text=True)
    assert shell == "allreduce:NVLS;allgather:PAT\n"


def test_noise_is_no_gain(tmp_path):
    chose = {"nccl_algo": "Ring", "nccl_proto": "LL", "nccl_channels": 2}
    rows = curve(**chose) + curve("NCCL_ALGO=Ring", [1.3] * 6, **chose)  # the same ran both times
    rows += curve("NCCL_ALGO=Tree", [1.2] * 6, spread=0.5) + curve("NCCL_ALGO=NVLS", [1.04] * 6)
    assert findings(tmp_path, rows)["Tuning"] == ["all_reduce: the default is as good."]


def test_a_setting_that_did_not_run_everywhere_is_not_called_harmless(tmp_path):
    rows = curve() + curve("NCCL_PROTO=LL128", [2, 1, 1, 1, 1, None])
    advice, _, caution = findings(tmp_path, rows)["Tuning"]
    assert "not measured at 1 GiB" in advice and "corrupt data" in caution


def test_a_setting_that_gave_a_wrong_result_is_never_recommended(tmp_path):
    rows = TRADES + curve("NCCL_PROTO=LL128", [9] * 6)
    rows.append(made_up(8, status="wrong", library_env="NCCL_PROTO=LL128", **NCCL))
    advice = findings(tmp_path, rows)["Tuning"]
    assert len(advice) == 3 and "LL128" not in str(advice)


def test_other_settings_are_held_equal(tmp_path):
    rows = curve("NCCL_P2P_DISABLE=1") + curve("NCCL_ALGO=Tree", [2] * 6)
    assert "Tuning" not in findings(tmp_path / "apart", rows)
    rows += curve("NCCL_ALGO=Tree NCCL_P2P_DISABLE=1", [1.5] * 6)
    assert "1.50× as fast" in findings(tmp_path / "alike", rows)["Tuning"][0]


def test_ranks_that_share_a_gpu_get_no_advice(tmp_path):
    (line,) = findings(tmp_path, [row | {"placement": "shared"} for row in TRADES])["Tuning"]
    assert "No setting is recommended" in line


def test_what_nccl_chose_along_a_curve(tmp_path):
    ways = [("Tree", "LL", 1), ("Tree", "LL", 4), *[("Ring", "Simple", 24)] * 4]
    names = "nccl_algo", "nccl_proto", "nccl_channels"
    rows = [
        row | dict(zip(names, way, strict=True)) for row, way in zip(curve(), ways, strict=True)
    ]
    assert findings(tmp_path, rows)["What NCCL chose"] == [
        "all_reduce: NCCL chose Tree LL on up to 4 channels at 1 KiB to 16 KiB; "
        "Ring Simple on 24 channels at 256 KiB to 1 GiB."
    ]


def test_what_pytorch_adds(tmp_path):
    rows = curve() + curve(gains=[0.25] * 6, strategy="library", in_place=True)
    assert findings(tmp_path / "unlike", rows)["What PyTorch adds"] == [
        "all_reduce: PyTorch adds 30.0 µs to a call of 1 KiB "
        "(library, in place: 40.0 µs; nccl, out of place: 10.0 µs)."
    ]
    rows += curve(gains=[0.5] * 6, in_place=True)
    (line,) = findings(tmp_path / "alike", rows)["What PyTorch adds"]
    assert line.endswith("adds 20.0 µs to a call of 1 KiB (library: 40.0 µs; nccl: 20.0 µs).")


def test_of_many_settings_the_figures_show_the_best(tmp_path):
    rows = TRADES + [row for n in range(10) for row in curve(f"NCCL_ALGO=Slow{n}", [0.5] * 6)]
    lucky = curve("NCCL_ALGO=Slow0", [9] * 6)  # in one repeat of three
    rows = [row | {"repeat": n} for n in range(3) for row in rows if n or "Slow0" not in str(row)]
    measured = bands.measured(
        saved.load([save(tmp_path, rows + [r | {"repeat": 0} for r in lucky])])
    )
    for sheet in automatic.sheets(measured, []):
        assert len(sheet.panels) == 1 and "the best settings" in sheet.left_out
        shown = set(sheet.rows["library_env"].astype(object).fillna(""))
        assert shown == {"", "NCCL_ALGO=Tree NCCL_PROTO=LL", "NCCL_ALGO=Ring"}

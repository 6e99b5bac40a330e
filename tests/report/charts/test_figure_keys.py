"""A figure's keys do the same in YAML, on the command line and in `plot`, or say why not."""

import pytest
import yaml
from matplotlib.figure import Figure

import runner
from runner.model.errors import InputWarning, UsageError
from runner.report.html import document
from runner.results.saved import from_rows
from tests.helpers.drawn import curve, faults, lines, names, sheet
from tests.helpers.support import made_up, save

ROWS = [
    row
    for scale, strategy in enumerate(("ring", "tree", "library"), 1)
    for dtype in ("float16", "float32")
    for ranks in (2, 4)
    for row in curve(scale, strategy=strategy, dtype=dtype, ranks=ranks)
]
SOME = [  # one panel, and rows for each half of its filter to keep out
    row
    for row in ROWS
    if row["strategy"] == "ring" or (row["dtype"], row["ranks"]) == ("float16", 4)
]
FEW = [row for row in ROWS if row["dtype"] == "float16" and row["strategy"] != "library"]
ONE_PANEL = {"dtype": "fp16", "ranks": 4}
KEYS = {
    "filter": "dtype=fp16,ranks=4",
    "style": "paper",
    "size": "3.3x2.4",
    "title": "In $ and _",
    "xlabel": "Message",
    "ylabel": "Latency",
    "labels": "library=NCCL,ring=_Ours, tuned",
    "order": "NCCL,tree",
    "legend": "bottom",
    "xscale": "log",
    "yscale": "linear",
    "xlim": "1KiB..2MiB",
    "ylim": "0..100us",
}


@pytest.fixture
def first_figure(call, monkeypatch):
    """The first figure that `report` draws. Nothing is written."""

    def report(*arguments):
        drawn = []
        monkeypatch.setattr(
            document, "write", lambda _, drawings, out, asked: drawn.append(next(drawings))
        )
        result = call("report", *arguments)
        assert result.code == 0, result.err
        return drawn[0].figure

    return report


@pytest.mark.parametrize("way", [pytest.param("yaml", marks=pytest.mark.long), "options", "plot"])
def test_every_key_reaches_the_figure(way, first_figure, config, write, tmp_path):
    folder = save(tmp_path / "r", SOME)
    if way == "yaml":
        preset = write("mine.yaml", yaml.safe_dump({"figures": [KEYS]}))
        write("r/config.yaml", yaml.safe_dump(config(f"+experiment={preset}")))
        figure = first_figure(folder)
    elif way == "options":
        figure = first_figure(folder, *(f"--{key}={value}" for key, value in KEYS.items()))
    else:
        figure = runner.plot(from_rows(ROWS), **KEYS)
    (plot,) = figure.axes
    assert [name.strip() for name in names(figure)] == ["NCCL", "tree", "_Ours, tuned"]
    assert (figure.get_suptitle(), plot.get_xlabel(), plot.get_ylabel(), plot.get_yscale()) == (
        "In $ and _",
        "Message",
        "Latency",
        "linear",
    )
    assert (*plot.get_xlim(), *plot.get_ylim()) == pytest.approx((1 << 10, 2 << 20, 0, 1e-4))
    assert (*figure.get_size_inches(), faults(figure)) == (3.3, 2.4, [])
    assert figure.legends[0].get_window_extent().y1 < plot.bbox.y0


def test_all_of_a_filter_applies_and_a_title_may_be_empty(first_figure, tmp_path):
    options = ["--filter=strategy=ring,tree,dtype=fp16", "--filter=ranks=4", "--title", ""]
    figure = first_figure(save(tmp_path / "r", SOME), *options)
    assert (names(figure), len(figure.axes), figure.get_suptitle()) == (["ring", "tree"], 1, "")


@pytest.mark.parametrize("style", [[], ["--style=paper"]])
def test_a_size_alone_is_for_every_figure_and_adds_none(style, first_figure, tmp_path):
    """An added figure would show times. The first automatic one shows rates."""
    figure = first_figure(save(tmp_path / "r", curve()), "--size=3.3x2.4", *style)
    assert figure.axes[0].get_ylabel().startswith("Bus bandwidth")
    assert tuple(figure.get_size_inches()) == (3.3, 2.4)


@pytest.mark.long
@pytest.mark.parametrize("place", ["top", "right", "lower right"])
def test_a_legend_stands_where_it_is_asked_to(place):
    figure = runner.plot(from_rows(ROWS), filter=ONE_PANEL, legend=place, style="paper")
    assert faults(figure) == []
    (plot,) = figure.axes
    box = (plot.get_legend() or figure.legends[0]).get_window_extent()
    x, y = plot.transAxes.inverted().transform(box.get_points().mean(axis=0))
    assert {
        "top": y > 1,
        "right": x > 1,
        "lower right": 0 < y < 0.5 < x < 1,
    }[place]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"labels": {"rign": "Ring"}}, "'rign', which names no series or panel. Did you mean ring"),
        ({"order": ["fused"]}, "order has 'fused'"),
        ({"filter": ONE_PANEL | {"ranks": [4, 3]}}, "no measured row has 3 ranks"),
        ({"x": "strategy", "xscale": "log"}, "xscale has no effect on bars"),
        ({"ideal": True}, "ideal has no effect"),
        ({"series": "ranks", "facets": "ranks"}, "ranks is named twice"),
    ],
)
def test_a_key_without_effect_says_so(keys, message):
    with pytest.warns(InputWarning) as caught:
        sheet(ROWS, **{"filter": ONE_PANEL} | keys)
    assert any(message in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--x ranks --x dtype", "--x is given 2 times"),
        ("--filter ring", "is not column=value"),
        ("--filter ranks=2,dtpye=fp16", "Did you mean dtype?"),
        ("--xlim 1GiB..1KiB", "does not run from low to high"),
        ("--legend middle", "unknown legend position"),
        ("--kind winners --y busbw", "takes no y"),
    ],
)
def test_an_option_that_cannot_be_read_is_refused(call, tmp_path, options, message):
    result = call("report", save(tmp_path / "r", FEW), *options.split())
    assert (result.code, message in result.err) == (2, True), result.err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ylim": "0..1ms"}, "above 0 on a log scale"),
        ({"ylim": "5..9"}, "leaves nothing to see"),
        ({"labels": "ring=A,tree=A"}, "two series or panels one name"),
        ({"baseline": "strategy=ring,tree"}, "several values of strategy"),
        ({"filter": "strategy=ring,ranks=3"}, "passes the filter: ranks has 2, 4"),
    ],
)
def test_a_key_that_these_rows_cannot_keep_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        sheet(FEW, **keys)


@pytest.mark.filterwarnings("error")
def test_a_filter_selects_as_a_rule_of_check_does():
    rows = [row for k in (2, 4, 8) for row in curve(k, strategy_params=f"k={k}")]
    assert sheet(rows, filter="group=all,strategy.k=4,8").legend_order == [
        "strategy.k=4",
        "strategy.k=8",
    ]


def test_a_figure_without_a_footer_warns_of_what_it_leaves_out():
    rows = [made_up(2**power, ranks=ranks) for power in range(10, 20) for ranks in (2, 4)]
    with pytest.warns(InputWarning, match="Shows 3 of 10 sizes"):
        runner.plot(from_rows(rows), "ranks", style="paper")


def test_letters_that_the_font_lacks_are_named():
    with pytest.warns(InputWarning, match="the font lacks '速度'"):
        runner.plot(from_rows(curve()), style="paper", ylabel="速度 in µs → ж")


def test_own_axes_take_the_keys_that_they_can():
    plot, table = Figure().add_subplot(), from_rows(ROWS)
    runner.plot(table, filter=ONE_PANEL, labels={"ring": "A"}, ylabel="t", ax=plot)
    assert (lines(plot.figure)[0].get_label(), plot.get_ylabel()) == ("A", "t")
    with pytest.raises(UsageError, match="style is for a new figure"):
        runner.plot(table, style="paper", ax=plot)

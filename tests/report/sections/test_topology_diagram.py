"""`draw --topology`: the links' rates, or their load under a schedule."""

from itertools import pairwise

import numpy as np
import pytest

from runner.commands import draw_topology
from runner.config.topologies import topology_named
from runner.model.figure.spec import FigureSpec
from runner.model.topology import Link, Topology
from runner.report.charts import figures
from runner.report.sections.topology_diagram.places import places_of
from tests.helpers.drawn import faults, names
from tests.helpers.support import read_rows
from tests.helpers.topologies import random_topology


@pytest.fixture
def drawn(monkeypatch):
    """The command's drawings by their names. Rendering them would take most of the time."""
    found = {}
    monkeypatch.setattr(figures, "rendered", lambda drawing: found.update({drawing.name: drawing}))
    monkeypatch.setattr(figures, "save", lambda *_: None)
    return found


def test_each_direction_has_its_load(call, drawn):
    asked = "--topology=ring_4", "--operation=all_gather", "--size-bytes=4MiB", "--style=paper"
    result = call("draw", "ring", *asked, "--out=out")
    rows = read_rows(result.folder, "topology.csv")
    loads = {(int(row["src"]), int(row["dst"])): int(row["bytes"]) for row in rows}
    assert loads == {
        (a, (a + turn) % 4): (3 << 20) * (turn == 1) for a in range(4) for turn in (1, 3)
    }
    assert list(drawn) == ["topology", "steps"]
    figure = drawn["topology"].figure
    assert names(figure) == ["rank", "50 GB/s", "idle"] and not faults(figure)
    lanes, arrowheads = figure.axes[0].collections
    assert (len(lanes.get_paths()), len(arrowheads.get_paths())) == (8, 4)
    footer = " ".join(figure.get_supxlabel().split())
    assert footer.startswith("Predicted, not measured") and "0 → 1" in footer and "3 MiB" in footer


@pytest.mark.long
def test_steps_that_would_not_be_legible_are_left_out(call, drawn):
    result = call("draw", "ring", "--topology=switch_20", "--out=out")
    assert list(drawn) == ["topology"] and "steps are not drawn" in result.out


@pytest.mark.long
def test_a_switchs_name_stays_text():
    name = r"$\bad_{ <b>"
    topology = Topology("t", 2, (Link((0, name), 10, 1), Link((1, name), 20, 1)))
    (drawing,) = draw_topology.of_the_rates(topology, FigureSpec())
    assert [text.get_text() for text in drawing.figure.axes[0].texts] == ["0", "1", name]
    assert names(drawing.figure) == ["rank", "switch", "20 GB/s", "10 GB/s"]
    assert not faults(drawing.figure)


def test_a_torus_is_a_grid_and_boxes_lie_between_their_switches():
    assert places_of(topology_named("torus_3x4")).points[6].tolist() == [2, -1]
    boxes = topology_named("a100_x2")
    heights = dict(zip(boxes.switches, places_of(boxes).points[boxes.gpus :, 1], strict=True))
    assert heights["nvswitch0"] == heights["nvswitch1"] < 0 < heights["rail0"] == heights["rail1"]


def test_a_small_machine_leaves_the_circle_only_if_links_would_cross_there():
    def is_a_circle(topology):
        return np.allclose(np.linalg.norm(places_of(topology).points, axis=1), 1)

    order = 0, 3, 1, 5, 2, 4, 0
    shuffled_ring = Topology("t", 6, tuple(Link(pair, 10, 1) for pair in pairwise(order)))
    assert not is_a_circle(shuffled_ring)
    assert is_a_circle(topology_named("dgx1")) and is_a_circle(topology_named("ring_5"))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.long
def test_a_layout_is_always_the_same_and_keeps_its_ends_apart(seed):
    topology = random_topology(seed, gpus=4 + seed)
    points = places_of(topology).points
    assert np.array_equal(points, places_of(topology).points)
    assert len(np.unique(points.round(3), axis=0)) == len(points)


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "is_a_matrix"),
    [("dgx1", False), ("a100_x4", False), ("mi250_x2", False), ("rails_8x8", True)],
)
def test_machines_fit_a_paper(name, is_a_matrix):
    (drawing,) = draw_topology.of_the_rates(topology_named(name), FigureSpec(style=("paper",)))
    assert not faults(drawing.figure) and bool(drawing.figure.axes[0].images) == is_a_matrix


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "needs a strategy, --topology, or both"),
        ("search", "depends on the topology. Add --topology"),
        ("lab.yaml", "give it with --topology"),
        ("ring --topology=dgx1 --size=1MiB", "The message's is --size-bytes"),
        ("ring topology.gb_s=1", "needs --topology"),
        ("ring --topology=dgx1 --ranks=4", "dgx1 has 8 ranks, not 4"),
        ("hierarchical --topology=dgx1 --nodes=2", "--nodes has no effect"),
        ("ring --topology=dgx1 --root=1", "--root has no effect"),
        ("ring --topology=dgx1 --operation=all_gather --size-bytes=8", "less than 16 bytes"),
        ("--topology=dgx1 --operation=reduce", "--operation has no effect without a strategy"),
        ("--topology=ring_4 topology.gb_s=1,2", "one value for each setting"),
        ("hierarchical group=2,4", "one value for each argument"),
    ],
)
def test_what_cannot_be_drawn_is_refused(call, arguments, cause):
    result = call("draw", *arguments.split(), "--out=out")
    assert result.code == 2 and cause in result.err and not result.folder.exists()


@pytest.mark.long
def test_arguments_are_read_as_a_run_reads_them(call, drawn, tmp_path):
    (tmp_path / "told.py").write_text(
        "from runner.schedule import Phase\n"
        "def all_reduce(n, share=1.0, form='x'):\n"
        "    print(repr(share), repr(form))\n"
        "    return [Phase('all_reduce', [range(n)], 'naive')]\n"
    )
    assert "0.001 'no'" in call("draw", "told.py", "share=1e-3", "form=no", "--ranks=2").out

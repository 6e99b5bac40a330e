import numpy as np
import pytest
from matplotlib.collections import LineCollection

from runner.model.code import Source
from runner.model.collectives import COLLECTIVES
from runner.model.figure.spec import FigureSpec
from runner.report.plotting import layout
from runner.report.sections import schedule_diagram
from runner.schedules.strategy import Strategy, shipped
from tests.helpers.drawn import faults
from tests.helpers.support import EXAMPLES


def drawings(strategy, operation, ranks, **keys):
    source = strategy if isinstance(strategy, Source) else shipped()[strategy]
    schedule = Strategy(source).verified(operation, [range(ranks)])
    spec = FigureSpec.parse({"legend": "top"} | keys)
    return layout.drawings(schedule_diagram.sheet(schedule, source.name, "steps"), spec)


def transfers(figure):
    """(step, from, to) of each line, by its kind."""
    (plot,) = figure.axes
    drawn = [each for each in plot.collections if isinstance(each, LineCollection)]
    return {
        kind: sorted(
            (int(a[0]) + 1, round(a[1]), round(b[1])) for a, b in collection.get_segments()
        )
        for kind, collection in zip(plot.get_legend_handles_labels()[1], drawn, strict=True)
    }


def test_a_ring_reduces_and_then_copies_from_neighbour_to_neighbour():
    (drawing,) = drawings("ring", "all_reduce", 3)
    assert transfers(drawing.figure) == {
        kind: [(step, rank, (rank + 1) % 3) for step in numbers for rank in range(3)]
        for kind, numbers in (("reduced", (1, 2)), ("copied", (3, 4)))
    }


def widths(strategy, operation, ranks):
    """Of the cells, and of their fills."""
    (drawing,) = drawings(strategy, operation, ranks)
    return (
        np.array([np.ptp(path.vertices[:, 0]) for path in collection.get_paths()])
        for collection in drawing.figure.axes[0].collections[:2]
    )


def test_a_gather_has_a_cell_for_each_ranks_slice():
    frames, fills = widths("tree", "gather", 4)
    assert len(frames) == 3 * 4 * 4
    assert fills.sum() / frames[0] == pytest.approx(4 + 6 + 8)  # before and after each step


def test_cells_fill_as_a_tree_sums_and_spreads():
    frames, fills = widths("tree", "all_reduce", 4)
    inputs_held = [[1, 1, 1, 1], [2, 1, 2, 1], [4, 1, 2, 1], [4, 1, 4, 1], [4, 4, 4, 4]]
    assert (4 * fills / frames).reshape(5, 4) == pytest.approx(np.array(inputs_held))


@pytest.mark.long
@pytest.mark.parametrize("operation", COLLECTIVES)
def test_each_collective_fits_a_column(operation):
    (drawing,) = drawings("ring", operation, 4, style="paper")
    assert (drawing.figure.get_figwidth(), faults(drawing.figure)) == (3.3, [])


@pytest.mark.long
def test_a_long_schedule_is_split_and_loses_no_step():
    parts = drawings("ring", "all_reduce", 12, style="paper", size="column")
    drawn = [line for part in parts for own in transfers(part.figure).values() for line in own]
    assert len(parts) > 1 and sorted(step for step, *_ in drawn) == sorted([*range(1, 23)] * 12)


def test_a_users_strategy_with_its_arguments(call):
    result = call(
        "draw",
        EXAMPLES / "two_level.py",
        "strategy.group=3",
        "--ranks=6",
        "--style=paper",
        "out=out",
    )
    assert result.code == 0 and (result.folder / "steps.pdf").exists()
    caption = (result.folder / "steps.caption.txt").read_text()
    assert caption.startswith("all_reduce, two_level, between=ring group=3, 6 ranks")


def test_the_verifier_and_a_drawing_give_a_step_the_same_number(call, write):
    star = (EXAMPLES / "star.py").read_text().replace("[[gather], ", "[[], [gather], [], ")
    (drawing,) = drawings(Source("star", "star.py", star.encode()), "all_reduce", 2)
    assert transfers(drawing.figure)["copied"] == [(2, 0, 1)]
    wrong = write("wrong.py", star.replace("push(result(0)", "push(result(1)"))
    assert "is wrong: step 2: rank 1's output[0]" in call("draw", wrong).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("library", "is no schedule"),
        ("rnig", "Did you mean ring?"),
        ("tree --operation all_to_all", "tree has no all_to_all"),
        ("ring group=2", "takes no arguments"),
        ("ring --nodes 2", "--nodes has no effect"),
        ("ring --size-bytes 1MiB", "--size-bytes has no effect"),
        (f"{EXAMPLES}/folded.py", "Add --size-bytes"),
        ("ring --root 1", "--root has no effect"),
        ("ring --operation reduce --root 4", "is not one of 4 ranks"),
        ("hierarchical --nodes 3", "does not divide 4 ranks"),
        ("hierarchical group=3", "do not form equal groups"),
        ("ring --ranks 64", "Try fewer ranks"),
        ("ring --ranks 12 --size 3x1", "fewer ranks"),
    ],
)
def test_what_cannot_be_drawn_says_why_and_writes_nothing(call, tmp_path, arguments, message):
    result = call("draw", *arguments.split())
    assert (result.code, message in result.err, list(tmp_path.iterdir())) == (2, True, [])

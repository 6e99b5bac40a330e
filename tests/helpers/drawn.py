"""Made-up results to draw, and what a figure's drawn bounding boxes say of it."""

import io
import itertools
import random
import zlib

from matplotlib.figure import Figure
from matplotlib.text import Text

from runner.harness.protocol.messages import Measured
from runner.harness.supervisor import rows as outcomes
from runner.model.collectives import COLLECTIVES
from runner.model.figure.spec import FigureSpec
from runner.report.charts import figures
from runner.report.plotting.style import styled
from runner.results.saved import from_rows, numbered
from tests.helpers.machines import machine
from tests.helpers.support import made_up, plan, save

SIZES = [1 << 10, 1 << 20, 1 << 30]


def curve(scale=1, **columns):
    return [made_up(size, scale * (1e-5 + size / 1e11), **columns) for size in SIZES]


def lines(figure):
    """Those with a name in the legend."""
    return [
        line for plot in figure.axes for line in plot.lines if not line.get_label().startswith("_")
    ]


def names(figure):
    (legend,) = filter(None, [*figure.legends, *(plot.get_legend() for plot in figure.axes)])
    return [text.get_text() for text in legend.get_texts()]


def sheet(rows, **keys):
    return figures.sheet(numbered(from_rows(rows)), FigureSpec.parse(keys), "test")


def painted(sheet):
    """A sheet's one panel, without the time that laying a figure out takes."""
    (panel,), figure = sheet.panels, Figure()
    with styled():
        panel.paint(figure.add_subplot(), 50)
    return figure


def saved_preset(folder, *arguments, **where):
    """Every point that a command plans for eight GPUs, with made-up times."""
    noise, rows, samples = random.Random(0), [], []
    for point in plan(*arguments, machine=machine(8), **where).points.values():
        if point.refused:
            continue
        row = point.columns()
        nbytes = row["size_bytes"] or row["requested_bytes"] or 4 * (row["n"] or 0)
        way = zlib.crc32(repr([row[key] for key in ("strategy", "transfer", "variant")]).encode())
        seconds = (1 + way % 7) * 3e-6 + nbytes / ((1 + way % 11) * 3e10)
        collective = COLLECTIVES.get(point.operation)
        factor = collective and collective.bus_factor(point.ranks)
        delay, answers = point.straggler_delay_s or 0, []
        names = ("time_alone_s", "compute_s", "compute_alone_s") if point.overlap else ()
        beside = dict.fromkeys(names, 0.8 * seconds)
        for rank in range(point.processes):
            times = [(seconds + delay) * noise.uniform(1, 1.05) for _ in range(5)]
            late = [delay * (rank == point.straggler_rank)] * 5
            answers.append(Measured(times, late, 1, None, 0, 1, nbytes, 0, factor, columns=beside))
        outcome = outcomes.answered(point, answers)
        rows.append(outcome.row)
        samples += outcome.samples
    return save(folder, rows, samples)


def faults(figure):
    """What overlaps or is cut off in a real draw, and whether the axes have half the canvas."""
    texts, draw = [], Text.draw
    Text.draw = lambda text, renderer: (texts.append(text), draw(text, renderer))
    try:
        figure.savefig(io.BytesIO(), format="raw", dpi=figure.dpi)
    finally:
        Text.draw = draw
    boxes = [
        (text.get_text(), text.get_window_extent().padded(-0.5))
        for text in dict.fromkeys(texts)
        if text.get_text().strip() and text.get_visible()
    ]
    found = [
        f"{a} overlaps {b}"
        for (a, one), (b, other) in itertools.combinations(boxes, 2)
        if one.overlaps(other)
    ]
    found += [
        f"{text} is cut off"
        for text, box in boxes
        if not all(figure.bbox.contains(*corner) for corner in box.corners())
    ]
    plots = [plot for plot in figure.axes if plot.get_label() != "<colorbar>"]
    for plot in plots:
        outside = [*figure.legends, *figure.texts, *(o for o in figure.axes if o is not plot)]
        found += [
            f"{each} covers a panel"
            for each in outside
            if each.get_window_extent().overlaps(plot.bbox.padded(-0.5))
        ]
        if legend := plot.get_legend():
            paths = [line.get_path().transformed(line.get_transform()) for line in plot.lines]
            box = legend.get_window_extent()
            if any(len(path) and path.intersects_bbox(box, filled=False) for path in paths):
                found.append("the legend covers a line")
    share = sum(plot.bbox.size.prod() for plot in plots) / figure.bbox.size.prod()
    return found + [f"the axes have {share:.0%}"] * int(share < 0.5)

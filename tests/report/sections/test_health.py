from datetime import UTC, datetime, timedelta

import pytest

from runner.analysis.health import soak
from runner.analysis.table.pooling import PooledResults
from runner.model.figure.spec import FigureSpec
from runner.report.plotting import layout
from runner.report.sections import health
from runner.results import saved
from tests.helpers.drawn import SIZES, faults, lines
from tests.helpers.support import made_up, save


def test_a_soak_shows_each_event_at_its_time_and_counts_the_drifts_left_out(tmp_path):
    def row(size, minute):
        started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)
        event = {10: "dip", 20: "wrong", 25: "error"}.get(minute) if size == SIZES[0] else None
        seconds = 1e-3 * (1 + minute / 100) * (3 if event == "dip" else 1)
        status = "ok" if event in (None, "dip") else event
        return made_up(size, seconds, status=status, repeat=minute, started_at=started.isoformat())

    rows = [row(size, minute) for minute in range(30) for size in SIZES]
    results = PooledResults(saved.load([save(tmp_path / "r", rows, duration_s=1800)]))
    (sheet,) = health.sheets(list(soak.detect(results)))
    (drawing,) = layout.drawings(sheet, FigureSpec.parse({"style": "paper"}))
    drawn = {line.get_label(): line.get_xydata().tolist() for line in lines(drawing.figure)}
    assert drawn["dip"] == [[10, pytest.approx(1 / 3, rel=0.1)]]
    assert (drawn["wrong value"], drawn["failure"], len(drawn["a row"])) == (
        [[20, 0]],
        [[25, 0]],
        87,
    )
    assert sum(name.startswith("drift") for name in drawn) == 2
    assert "2 of 3 drifting points" in drawing.caption and faults(drawing.figure) == []

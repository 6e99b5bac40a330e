"""Which runs belong to one history."""

import json

import pandas as pd
import pytest

from runner.analysis.history.result import History
from runner.results import digest, saved
from tests.helpers.simulated_nights import when
from tests.helpers.support import made_up, save

OWN_RING = {"strategy_ring_sha256": "abc"}


def row_of(night, seconds, **columns):
    return made_up(1 << 28, seconds, started_at=when(night), **columns)


def save_night(parent, night, seconds, **facts):
    rows = [row_of(night, seconds)]
    folder = save(parent / f"night{night}", rows, host="a", started=when(night), **facts)
    (folder / "config.yaml").write_text("strategy: {name: ring}")
    return folder


@pytest.mark.long
@pytest.mark.parametrize(
    ("earlier", "last", "is_one_history"),
    [({}, OWN_RING, False), (OWN_RING, {}, False), (OWN_RING, OWN_RING, True)],
)
def test_a_users_ring_is_not_the_shipped_one(tmp_path, earlier, last, is_one_history):
    for night in range(4):
        save_night(tmp_path, night, 1e-3, **earlier)
    save_night(tmp_path, 4, 4e-3, **last)
    history = History(saved.load([tmp_path]))
    assert bool(history.faults()) == is_one_history
    assert len(history.present.rows) == len(history.present_tests) == (1 if is_one_history else 2)
    assert len({each.test.name for each in history.present_tests}) == len(history.present_tests)


@pytest.mark.long
def test_the_digests_of_an_earlier_release_go_on_in_a_users_history(tmp_path):
    earlier = []
    for night in range(4):
        folder = save_night(tmp_path, night, 1e-3, **OWN_RING)
        digest.write(History(saved.load([folder])).digests[0], folder / "results.csv")
        content = json.loads((folder / digest.DIGEST).read_text())
        assert content.pop("users_code") == ["strategy=ring"]
        (folder / digest.DIGEST).write_text(json.dumps(content))
        earlier.append(digest.read(folder / "results.csv"))
    last = saved.load([save_night(tmp_path, 4, 4e-3, **OWN_RING)])
    last.earlier = earlier
    assert len(History(last).faults()) == 1


def test_a_joined_table_is_one_history_though_only_its_later_rows_name_their_node():
    rows = [*(row_of(night, 1e-3) for night in range(4)), row_of(4, 4e-3, measured_on="a")]
    history = History(saved.from_table(pd.DataFrame(rows)))
    assert len(history.faults()) == len(history.present.rows) == 1

"""Shipped machines, families and files, as `topology=` and `--topology` name them."""

import re
from math import prod

import pytest

from runner.config.topologies import topology_named
from runner.model import limits
from runner.model.errors import UsageError
from runner.model.topology import Link
from runner.topologies.described import in_order
from runner.topologies.writing import as_yaml
from tests.helpers.support import LOGS
from tests.helpers.topologies import random_topology

FILE = """\
gpus: 3
links:
  - {between: [0, 1], gb_s: 50, latency_us: 1}
  - {between: [1, leaf], gb_s: 12.5, latency_us: 2}
  - {between: [2, leaf], gb_s: 25, latency_us: 0}
"""
LINKS = (Link((0, 1), 50, 1), Link((1, "leaf"), 12.5, 2), Link((2, "leaf"), 25, 0))


@pytest.fixture
def read(tmp_path):
    def topology(text, name="mine.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return topology_named(str(tmp_path / name))

    return topology


@pytest.mark.parametrize("name", ["dgx1", "a100_x2", "a100_x4", "mi250_x2", "torus_4x4"])
def test_a_shipped_machine_is_the_published_one(name):
    published = LOGS.parent / "topologies" / f"{name}.yaml"
    if not published.is_file():
        pytest.skip("the published topologies are not beside this checkout")
    assert topology_named(str(published)) == topology_named(name)
    assert topology_named(name).name == name


@pytest.mark.parametrize(
    ("name", "links", "switches"),
    [
        ("ring_2", 1, 0),
        ("ring_7", 7, 0),
        ("switch_5", 5, 1),
        ("full_mesh_6", 15, 0),
        ("mesh_3x4", 17, 0),
        ("mesh_1x4", 3, 0),
        ("torus_3x4", 24, 0),
        ("torus_4x4x2", 80, 0),
        ("rails_8", 8, 1),
        ("rails_16", 32, 10),
        ("rails_3x1", 3, 1),
        ("mi250_16", 28, 0),
        ("pcie_tree_8", 12, 5),
        ("pcie_tree_1x4", 4, 1),
        ("pcie_tree_2x2x2", 14, 7),
    ],
)
def test_a_family_gives_links_that_a_file_may_hold(read, name, links, switches):
    found = topology_named(name)
    gpus = prod(map(int, name.rpartition("_")[2].split("x")))
    assert (found.gpus, len(found.links), len(found.switches)) == (gpus, links, switches)
    assert read(as_yaml(found)).links == found.links


def test_a_family_takes_settings_and_its_size():
    found = topology_named("rails", {"network_gb_s": 50, "gb_s": 300.0, "rails": 4}, gpus=16)
    assert found.name == "rails_16 network_gb_s=50 rails=4"
    assert {end: link.gb_s for end, link in found.links_of(13).items()} == {
        "nvswitch1": 300,
        "rail1": 50,
    }
    assert topology_named("a100_x2", {"rails": 8}).name == "a100_x2 rails=8"
    assert topology_named("a100_x2", {"rails": 8}).links == topology_named("rails_2x8").links
    assert topology_named("a100_x2", {"rails": 2}).name == "a100_x2"


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("dgx", {}, "Did you mean dgx1"),
        ("absent.yaml", {}, "no topology file or result folder absent.yaml"),
        ("torus", {}, "needs a size in its name, as in torus_4x4x2"),
        ("ring_1", {}, "2 to 256 GPUs, not 1"),
        ("torus_999999x999999", {}, "2 to 256 GPUs"),
        ("ring_2x2", {}, "one number"),
        ("rails_12", {}, "do not divide into sets of 8"),
        ("rails_2x4", {"rails": 5}, "cannot be on 5 rails"),
        ("rails_2x4", {"rails": 0}, "rails is a count"),
        ("ring_4", {"gbs": 5}, "Did you mean gb_s"),
        ("ring_4", {"gb_s": float("nan")}, "gb_s is nan"),
        ("a100_x2", {"gb_s": "fast"}, "gb_s is 'fast'"),
        ("a100_x2", {"family": "ring_4"}, "unknown key 'family'"),
        ("dgx1", {"gb_s": 5}, "is for a family"),
    ],
)
def test_a_wrong_name_or_setting_is_refused(name, settings, cause):
    with pytest.raises(UsageError, match=re.escape(cause)):
        topology_named(name, settings, gpus=4)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (FILE.replace("\n", "\r\n"), "utf-8-sig"),
        (f"---\n# µs\n{FILE}...\n", "utf-16"),
        (FILE.replace("  - ", "\u00a0\u00a0- ").replace("50", "5e1"), "utf-8"),
        (FILE.replace("[1, leaf]", "['leaf', 1.0]"), "utf-8"),
        (FILE.replace(", latency_us: 1}", "}") + "latency_us: 1\n", "utf-8"),
        (FILE.replace("- {between: [0", "- &a {between: [0").replace("0}", "0, <<: *a}"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it(read, text, encoding):
    found = read(text, encoding=encoding)
    assert found.links == LINKS and found.name == read(FILE).name


def test_the_name_tells_any_two_files_apart(read):
    assert re.fullmatch("mine-[0-9a-f]{6}", read(FILE).name)
    edits = [("12.5", "12.6"), ("latency_us: 2", "latency_us: 3"), ("[0, 1]", "[0, 2]")]
    assert len({read(FILE).name, *(read(FILE.replace(*edit)).name for edit in edits)}) == 4
    assert read(FILE, "dgx1.yaml").name.startswith("dgx1-")


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("gpus: 3\n", "", 1, "gpus is missing"),
        ("gpus: 3", "gpus: '3'", 1, "without quotes"),
        ("gpus: 3", "gpus: 257", 1, "2 to 256 GPUs"),
        ("gpus: 3", "gpus: 5", 1, "ranks 3 and 4 have no link"),
        ("links:", "link:", 2, "Did you mean links"),
        ("links:", "gpus: 3\nlinks:", 2, "duplicate key 'gpus'"),
        ("  - {between: [1", "\t- {between: [1", 4, "a tab"),
        ("gpus", "```yaml\ngpus", 1, "character '`'"),
        ("gb_s: 12.5", "gb_s: 1, gb_s: 2", 4, "duplicate key 'gb_s'"),
        ("gb_s: 12.5", "gbps: 12.5", 4, "100 Gb/s is 12.5"),
        ("gb_s: 12.5", "gb_s:12.5", 4, "a space after the colon"),
        ("[1, leaf]", "[GPU1, leaf]", 4, "as a plain number, such as 1"),
        ("gb_s: 12.5, ", "", 4, "has no gb_s"),
        ("12.5", "0", 4, "gb_s is 0, and must be from"),
        ("12.5", "-1", 4, "gb_s is -1"),
        ("12.5", ".nan", 4, "gb_s is '.nan'"),
        ("12.5", "!!float nan", 4, "gb_s is nan"),
        ("12.5", "1e999", 4, "gb_s is inf"),
        ("12.5", "yes", 4, "gb_s is True"),
        ("12.5", "100 Gb/s", 4, "a plain number of GB/s"),
        ("12.5", "12,5", 4, "A decimal is written with a point"),
        ("latency_us: 2", "latency_us: -2", 4, "latency_us is -2"),
        ("[2, leaf]", "[3, leaf]", 5, "no rank 3"),
        ("[2, leaf]", '["2", leaf]', 5, "'2' is text"),
        ("[2, leaf]", "[02, leaf]", 5, "leading zero"),
        ("[2, leaf]", "[1.5, leaf]", 5, "and not 1.5"),
        ("[2, leaf]", "[2, 2]", 5, "joins rank 2 to itself"),
        ("[2, leaf]", "[2, leaf, 0]", 5, "two ends"),
        ("[2, leaf]", "[2, laef]", 4, "Did you mean laef"),
        ("[2, leaf]", "[1, 0]", 5, "linked already"),
        ("{between: [2, leaf], gb_s: 25, latency_us: 0}", "[2, leaf]", 5, "a link is written as"),
    ],
)
def test_a_malformed_file_is_refused_with_the_place(read, old, new, line, cause):
    with pytest.raises(UsageError, match=rf"mine\.yaml, line {line}: .*{re.escape(cause)}"):
        read(FILE.replace(old, new, 1))


@pytest.mark.parametrize(
    ("gpus", "more", "lost"),
    [(5, ["3, 4"], "rank 3"), (3, ["a, b", "b, c", "c, a"], "the switch 'a'")],
)
def test_a_disconnected_file_is_refused(read, gpus, more, lost):
    links = "".join(f"  - {{between: [{ends}], gb_s: 1, latency_us: 1}}\n" for ends in more)
    with pytest.raises(UsageError, match=f"line 6: .*no links lead from rank 0 to {lost}"):
        read(FILE.replace("gpus: 3", f"gpus: {gpus}") + links)


def test_a_file_past_a_limit_is_refused(read, monkeypatch):
    with pytest.raises(UsageError, match="larger than the limit of 4 MiB"):
        read("#" * (limits.TOPOLOGY_BYTES + 1))
    monkeypatch.setattr(limits, "TOPOLOGY_LINKS", 2)
    with pytest.raises(UsageError, match="line 2: 3 links are more than the limit of 2"):
        read(FILE)


@pytest.mark.parametrize("seed", range(5))
def test_any_topology_survives_being_written(read, seed):
    made = random_topology(seed, switches=0)
    names = ["no", "a: b # c", "é, [x]", "'", "1e3x"]
    links = [*made.links, *(Link((r, names[seed]), 1e-5 / 3, 1e-7) for r in range(made.gpus))]
    topology = in_order("", made.gpus, links)
    assert read(as_yaml(topology)).links == topology.links


def test_the_command_writes_a_file_with_the_bounds(call, tmp_path):
    printed = call("topology", "dgx1")
    assert re.search(r"# +all_gather +6\.26 ms, algbw 171 GB/s, busbw 150 GB/s", printed.out)
    assert call("topology", "ring_4", "topology.gb_s=7", "--out", "a/r.yaml").code == 0
    written = topology_named(str(tmp_path / "a" / "r.yaml"))
    assert written.links == topology_named("ring_4", {"gb_s": 7}).links
    again = call("topology", "dgx1", "--out", "a/r.yaml")
    assert again.code == 2 and "exists already" in again.err
    assert topology_named(str(tmp_path / "a" / "r.yaml")) == written

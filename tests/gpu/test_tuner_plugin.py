"""The tuner plug-in, compiled and called as NCCL calls it. These tests need no GPU."""

import ctypes
import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.gpu import nccl_tuner
from runner.model import nccl_rules
from runner.model.nccl_log.choices import Choice
from runner.model.nccl_rules import Rule, Scope
from tests.helpers.made_up_nccl import ALGORITHMS, COLLECTIVES, PROTOCOLS, Communicator, cheapest

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
ALL_REDUCE = COLLECTIVES.index("allreduce")
COSTS = [float(10 + at) for at in range(21)]  # NCCL would take Tree with LL
RULE = "allreduce,1024,4096,ring,simple,4,1,8"
# A logger that formats as NCCL's does. Python cannot define a function with C's `...`.
LOGGER = r"""
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
char warnings[1 << 16];
void hear(int level, unsigned long flags, const char *file, int line, const char *format, ...) {
    va_list values;
    va_start(values, format);
    if (level == 2) vsprintf(warnings + strlen(warnings), format, values), strcat(warnings, "\n");
    va_end(values);
}
"""


class Plugin:
    def __init__(self, folder):
        self.library, self.file = folder / "tuner.so", folder / "rules.conf"
        self.library.write_bytes(nccl_tuner.built_plugin())
        build = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", folder / "logger.so"]
        subprocess.run(build, input=LOGGER, text=True, check=True)
        self._logger = ctypes.CDLL(str(folder / "logger.so"))
        self._heard = (ctypes.c_char * (1 << 16)).in_dll(self._logger, "warnings")

    def at(self, path, **shape):
        self._heard.value = b""
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NCCL_TUNER_CONFIG_FILE", str(path))
            if path is None:
                patch.delenv("NCCL_TUNER_CONFIG_FILE")
            return Communicator(self.library, log=self._logger.hear, **shape)

    def reading(self, content, **shape):
        self.file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.at(self.file, **shape)

    @property
    def warnings(self):
        return self._heard.value.decode().splitlines()


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return Plugin(tmp_path_factory.mktemp("tuner"))


def chosen(communicator, size=2048, costs=COSTS):
    table, channels = communicator.choose(ALL_REDUCE, size, costs)
    return (*cheapest(table), channels) if (table, channels) != (costs, 0) else None


def mostly(usual, *others):
    return st.sampled_from([usual] * 3 * len(others) + list(others))


SIZES = st.sampled_from([0, 1023, 1024, 1025, 1 << 32, (1 << 64) - 1])
RULES = st.tuples(
    mostly("allreduce", *COLLECTIVES[:4]),
    st.tuples(SIZES, SIZES).map(sorted),
    st.sampled_from(ALGORITHMS),
    st.sampled_from(PROTOCOLS),
    st.sampled_from([-1, 1, 16, 64]),
    *(mostly(-1, 1, 2), mostly(-1, 8, 4), mostly(-1, 1, 2), mostly(-1, 0, 1)),
)
CALLS = st.tuples(
    mostly(ALL_REDUCE, 0, 1, 2, 3, 5, 11), SIZES, st.integers(1, 2), st.integers(0, 1)
)
TABLES = st.lists(st.sampled_from([-1.0, -1024.0, 3.0, 3.0, 40.0, 5e6]), min_size=21, max_size=21)


def by_the_model(rules, nodes, call, costs):
    """Return the first possible rule's algorithm, protocol and channels, for eight ranks."""
    collective, size, pipelined, registered = call
    for name, (least, most), algorithm, protocol, channels, *wanted in rules:
        actual = nodes, 8, pipelined, registered
        fits = all(each in (-1, value) for each, value in zip(wanted, actual, strict=True))
        is_possible = costs[3 * ALGORITHMS.index(algorithm) + PROTOCOLS.index(protocol)] >= 0
        if COLLECTIVES.index(name) == collective and least <= size <= most and fits and is_possible:
            in_the_network = "collnet" in algorithm or (algorithm == "nvls" and nodes > 1)
            return algorithm, protocol, 0 if in_the_network else max(channels, 0)
    return None


@given(
    st.lists(RULES, min_size=3, max_size=12),
    st.integers(1, 2),
    st.integers(3, 5),
    st.lists(CALLS, min_size=8, max_size=8),
    TABLES,
)
def test_it_follows_the_first_possible_rule_and_else_changes_nothing(
    plugin, rules, nodes, version, calls, costs
):
    lines = [",".join(map(str, (name, *sizes, *rest))) for name, sizes, *rest in rules]
    communicator = plugin.reading("\n".join(lines), nodes=nodes, version=version)
    assert not plugin.warnings
    for collective, size, pipelined, registered in calls:
        table, channels = communicator.choose(collective, size, costs, pipelined, registered)
        call = collective, size, pipelined, registered if version > 3 else 0
        if expected := by_the_model(rules, nodes, call, costs):
            assert (*cheapest(table), channels) == expected
            assert sum(new != old for new, old in zip(table, costs, strict=True)) == 1
        else:
            assert (table, channels) == (costs, 0)
    communicator.close()


@given(
    st.lists(
        st.sampled_from([*RULE.encode().split(b","), *(bytes([b]) for b in b",,,\n\r#- \xff")])
    )
)
def test_no_text_crashes_it_or_hides_the_rule_that_follows(plugin, pieces):
    communicator = plugin.reading(b"".join(pieces) + b"\n" + RULE.encode())
    assert chosen(communicator) == ("ring", "simple", 4)
    communicator.close()


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{RULE}\r\n",
        f"# mine\r\r{RULE}\r",
        " AllReduce, 1024 ,4096,\tRing,SIMPLE,4,1,8,-1  # from Tuesday\n\n",
        f"#{'x' * 100_000}\n{RULE}",
    ],
    ids=["Windows", "old Mac", "typed", "long line"],
)
def test_a_file_as_people_save_it(plugin, text):
    assert chosen(plugin.reading(text)) == ("ring", "simple", 4) and not plugin.warnings


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("allreduce", "alltoall", "unknown collective"),
        ("ring", "rnig", "unknown algorithm"),
        ("simple", "", "unknown protocol"),
        ("4096", "4K", "no whole number"),
        ("4096", "-1", "no whole number"),
        ("4096", "9" * 30, "no whole number"),
        ("4096", "0", "above the second"),
        (",4,", ",0,", "1 to 64"),
        (",4,", ",65,", "1 to 64"),
        (",8", ",4294967304", "-1 or positive"),
        (",8", ",8,-1,2", "-1, 0 or 1"),
        (",8", ",8,-1,-1,-1", "more than 10"),
        (",", ";", "fewer than 8"),
    ],
)
def test_a_bad_line_is_left_out_with_its_number_and_cause(plugin, old, new, cause):
    assert chosen(plugin.reading(f"# mine\r\n{RULE.replace(old, new)}\n")) is None
    (warning,) = plugin.warnings
    assert "rules.conf, line 2 is left out" in warning and cause in warning


def test_a_file_that_cannot_be_read_leaves_all_to_nccl(plugin, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "wide").write_text(RULE, "utf-16")
    (tmp_path / "huge").write_text(f"{RULE}\n" * 30_000)
    causes = {"none": "No such file", ".": "no regular", "pipe": "no regular"}
    for name, cause in (causes | {"wide": "UTF-8", "huge": "1 MiB", None: "not set"}).items():
        communicator = plugin.at(name and tmp_path / name)
        assert chosen(communicator) is None and cause in plugin.warnings[0]
        communicator.close()


def test_a_file_of_something_else_does_not_flood_the_log(plugin):
    assert chosen(plugin.reading("time_s,status\n" * 5000)) is None
    assert len(plugin.warnings) == 11 and "5000 bad lines" in plugin.warnings[-1]


def test_a_rule_costs_as_much_as_nccls_own_choice_so_a_symmetric_kernel_still_wins(plugin):
    table, _ = plugin.reading(RULE).choose(ALL_REDUCE, 2048, COSTS)
    assert min(table) == pytest.approx(min(COSTS), rel=0.01)


def test_a_rule_does_not_bring_back_the_ring_that_nccl_shuns_for_float8(plugin):
    communicator = plugin.reading(RULE.replace(",8", ",16"), ranks=16)
    shunned = [cost * 1024 if at // 3 == 1 else cost for at, cost in enumerate(COSTS)]
    assert chosen(communicator) and not chosen(communicator, costs=shunned)


def test_an_algorithm_beyond_nccls_table_is_not_touched(plugin):
    communicator = plugin.reading(RULE.replace("ring", "pat"), version=3)
    assert chosen(communicator) and not chosen(communicator, costs=COSTS[:18])  # 2.22 has no PAT


def test_a_worker_loads_every_rule_that_busbench_can_write(monkeypatch):
    ways = [(each, how) for each in nccl_rules.ALGORITHMS for how in nccl_rules.PROTOCOLS]
    operations = ["broadcast", "reduce", "all_gather", "reduce_scatter", "all_reduce"]
    rules = [
        Rule(Scope(operations[size % 5], 2, 16), size, size, Choice(*way))
        for size, way in enumerate(ways)
    ]
    variables = nccl_tuner.variables_that_load(rules, rocm=False)
    monkeypatch.setenv("NCCL_TUNER_CONFIG_FILE", variables["NCCL_TUNER_CONFIG_FILE"])
    communicator = Communicator(variables["NCCL_TUNER_PLUGIN"], ranks=16, nodes=2)
    for size, rule in enumerate(rules):
        table, _ = communicator.choose(size % 5, size, COSTS)
        assert table.index(min(table)) == size and min(table) < min(COSTS)
        assert nccl_rules.choice_in(rule.line) == rule.choice


def test_rccl_gets_only_the_file(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert list(nccl_tuner.variables_that_load([], rocm=True)) == ["NCCL_TUNER_CONFIG_FILE"]


def test_it_compiles_without_a_warning():
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
    subprocess.run(["cc", *strict, nccl_tuner.SOURCE], check=True)

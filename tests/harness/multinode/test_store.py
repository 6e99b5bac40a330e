"""Whoever writes to a run's store must not get code run, a library loaded or a file touched."""

import dataclasses
import mmap
import os
import pickle
import zlib
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.engine import trust
from runner.harness.protocol import messages, stores, wire
from runner.harness.protocol.messages import Assign, Meeting
from runner.harness.worker import shared
from runner.model.errors import UsageError
from runner.model.rank_map import Process
from runner.operations.collectives.point import Packed
from runner.schedules import strategy
from tests.helpers import pods
from tests.helpers.machines import launched_on
from tests.helpers.support import EXAMPLES, ROOT, SAMPLES, column, plan
from tests.test_users_code import ALL_REDUCE

MEETING = Meeting("127.0.0.1", 1, "workers/1", "127.0.0.1", 1)
FILL = f"operation={EXAMPLES / 'fill.py'}"
PRESETS = sorted({path.stem for path in (ROOT / "experiments").glob("*.yaml")} - {"replay"})


class MakesAFolder:
    """Unpickling this does something harmless that a test can see."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def tasks(*arguments, hosts="ab"):
    for planned in plan(*arguments, machine=None, processes=launched_on(hosts)).jobs:
        for points in (points for together in planned.rounds for points in together):
            yield dataclasses.replace(planned.task(points), meeting=MEETING)


def forged(*arguments, point=None, **changes):
    """A real task's message, with some of its fields and of its first point's replaced."""
    fields = msgspec.msgpack.decode(wire.encode_task(next(tasks("sizes=4KiB", *arguments))))
    fields["points"][0][1].update(point or {})
    return msgspec.msgpack.encode(fields | changes)


def intruder(job):
    return stores.connect("127.0.0.1", job.port, "busbench/0")


@pytest.mark.parametrize("queue", [pytest.param("up", marks=pytest.mark.long), "down"])
@pytest.mark.long
def test_a_forged_pickle_runs_nowhere_and_the_job_says_what_happened(tmp_path, queue):
    with pods.job(tmp_path) as job:
        job.start(0, "sizes=4KiB")
        stores.post(intruder(job), queue, pickle.dumps(MakesAFolder(tmp_path / "made")))
        job.start(1, "sizes=4KiB")
        first, second = job.results()
    assert not (tmp_path / "made").exists()
    assert (first.code, second.code) == (1, 1) and "Traceback" not in first.err + second.err
    assert "message in the job's store" in first.err
    assert "something else writes to that port" in first.err


@pytest.mark.long
def test_a_forged_task_brings_no_code_to_another_node(tmp_path):
    planted = tmp_path / "planted.py"
    planted.write_text(f"import os\nos.mkdir({str(tmp_path / 'made')!r})\n")
    code = {"name": "fill", "location": str(planted), "text": planted.read_bytes()}
    with pods.job(tmp_path) as job:
        job.start(0, FILL, "sizes=4KiB")
        store = intruder(job)
        store.set("tasks/99/0", forged(FILL, point={"code": code}))
        stores.post(store, "down", wire.encode_command(Assign(99, [[1]], 10.0, 0.0)))
        job.start(1, FILL, "sizes=4KiB")
        first, second = job.results()
    assert not (tmp_path / "made").exists()
    assert (first.code, second.code) == (1, 1) and "which is not known here" in first.err


@pytest.mark.parametrize(
    "changes",
    [
        {"operation": "os.system"},
        {"point": {"code": "fill os"}},
        {"point": {"code": {"name": "fill", "location": "os", "text": None}}},
        {"points": [["Deferred", {"module": "os", "function": "abort"}]]},
        {"point": {"ranks": "two"}},
        {"env": {"LD_PRELOAD": "libother.so"}},
        {"env": {"NCCL_NET_PLUGIN": "other"}},
        {"env": {"NCCL_NET_PLUGIN": None}},
        {"env": {"NCCL_DEBUG_FILE": "1"}},
        {"env": {"NCCL_TUNER_PLUGIN": "typed,other"}},
        {"env": {"UCX_GDB_COMMAND": "true"}},
        {"env": {"UCX_NOT_INVENTED_YET": "some_file"}},
    ],
    ids=str,
)
def test_a_task_gets_only_what_the_readers_own_command_line_names(changes):
    arguments = [FILL, "NCCL_TUNER_PLUGIN=typed"]
    trusted = trust.of_command_line(arguments)
    assert wire.decode_task(forged(*arguments), trusted).env == {"NCCL_TUNER_PLUGIN": "typed"}
    with pytest.raises(wire.BadMessage):
        wire.decode_task(forged(*arguments, **changes), trusted)


def test_a_node_loads_only_the_file_that_its_own_command_line_names():
    arguments = ["operation=file_to_device", f"file={EXAMPLES / 'fill.py'}"]
    trusted = trust.of_command_line(arguments)
    assert wire.decode_task(forged(*arguments), trusted).points[0].file == str(EXAMPLES / "fill.py")
    with pytest.raises(wire.BadMessage, match="names the file"):
        wire.decode_task(forged(*arguments, point={"file": str(EXAMPLES / "star.py")}), trusted)
    processes = launched_on("ab")
    jobs = [each.job for each in plan(*arguments, machine=None, processes=processes).jobs]
    with pytest.raises(UsageError, match="on the command line of every process"):
        trust.require_on_every_node(jobs, processes)
    told = [dataclasses.replace(process, trusts=trusted.identities) for process in processes]
    trust.require_on_every_node(jobs, told)


def test_a_task_cannot_name_a_file_to_log_to():
    message = forged(log="some.log", prepare="os.abort")
    assert wire.decode_task(message, trust.of_command_line([])).log is None


def test_a_schedule_is_not_unpickled(tmp_path):
    packed = Packed(zlib.compress(pickle.dumps(MakesAFolder(tmp_path / "made"))), 1, 1.0, False)
    with pytest.raises(msgspec.DecodeError):
        strategy.unpack(packed.data)
    assert not (tmp_path / "made").exists()


def test_a_peer_cannot_pass_off_a_file_as_its_shared_memory(tmp_path):
    (tmp_path / "file").write_bytes(bytes(mmap.PAGESIZE))
    with open(tmp_path / "file") as file, pytest.raises(RuntimeError, match="not a rank's shared"):
        shared.share(8, lambda own: [own, (os.getpid(), file.fileno())])


def test_no_module_that_talks_to_other_processes_unpickles():
    for path in (ROOT / "runner" / "harness").rglob("*.py"):
        source = path.read_text()
        assert "import pickle" not in source and "_object(" not in source, path


KINDS = [kind.__name__ for kind in (*messages.Command.__args__, *messages.EventBody.__args__)]
FIELD_NAMES = ["attempt", "rank", "gate", "workers", "timeout", "machine", "times", "node", "code"]
VALUES = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.sampled_from(KINDS),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(FIELD_NAMES), inner)
    ),
)


@given(st.binary() | VALUES.map(msgspec.msgpack.encode))
def test_any_bytes_give_a_known_message_or_are_refused(data):
    for decode in (wire.decode_command, lambda data: wire.decode_event(data).body):
        try:
            assert type(decode(data)).__name__ in KINDS
        except wire.BadMessage as refusal:
            assert str(refusal).isprintable()


@pytest.mark.parametrize(
    "arguments",
    [
        *([f"+experiment={name}", "sizes=[4KiB,1MiB]", "gpus=4"] for name in PRESETS),
        ["+experiment=replay", f"trace={SAMPLES / 'nccl_job' / 'profiler'}"],
        [FILL],
        [f"function={EXAMPLES / 'softmax.py'}", "n=1000"],
        ["operation=all_to_all_v,host_device_latency", "sizes=4KiB", "tags.driver=580"],
    ],
    ids=lambda arguments: Path(arguments[0]).name,
)
def test_every_kind_of_task_arrives_as_it_was_sent(arguments):
    trusted = trust.of_command_line(arguments)
    sent = list(tasks(*arguments))
    assert sent and [wire.decode_task(wire.encode_task(task), trusted) for task in sent] == sent


def test_what_the_points_of_a_task_share_is_sent_once():
    one, many = (next(tasks(f"sizes={sizes}", hosts="abcdefgh")) for sizes in ("4K", "4K..1G"))
    assert len(many.points) == 10
    assert len(wire.encode_task(many)) < 1.3 * len(wire.encode_task(one))


def check(*arguments, at_the_other_node=None):
    jobs = [job.job for job in plan(*arguments, machine=None, processes=launched_on("ab")).jobs]
    own = trust.of_command_line(arguments if at_the_other_node is None else at_the_other_node)
    first, *_, last = launched_on("ab")
    trust.require_on_every_node(jobs, [first, Process(last.machine, trusts=own.identities)])


@pytest.mark.parametrize(
    "setting",
    [
        "NCCL_NET_PLUGIN=ofi,none",
        "NCCL_SOCKET_IFNAME='eth0,eth1'",
        "env={NCCL_TOPO_FILE:/etc/topo.xml}",
        "env.NCCL_DEBUG_FILE='${oc.env:HOME}/%h.log'",
        "UCX_RNDV_SCHEME=get_zcopy",
    ],
)
def test_settings_on_the_command_line_reach_every_node(setting):
    check("sizes=4KiB", setting)
    with pytest.raises(UsageError, match="so b does not take it from rank 0"):
        check("sizes=4KiB", setting, at_the_other_node=[])


def test_a_presets_plain_settings_reach_every_node(tmp_path):
    settings = "{NCCL_ALGO: 'NVLS,Ring', NCCL_BUFFSIZE: 8388608, FI_PROVIDER: efa, UCX_X: null}"
    (tmp_path / "ours.yaml").write_text(f"env: {settings}\nsizes: 4KiB\n")
    check(f"+experiment={tmp_path / 'ours.yaml'}", at_the_other_node=[])


@pytest.mark.long
def test_a_users_operation_runs_on_nodes_that_have_the_file(tmp_path):
    """The strategy's file is only needed by rank 0."""
    with pods.job(tmp_path) as job:
        (job.home(0) / "star.py").write_text((EXAMPLES / "star.py").read_text())
        for rank in range(2):
            (job.home(rank) / "mine.py").write_text(ALL_REDUCE)
            job.start(rank, "strategy=star.py", "operation=all_reduce,mine.py", "sizes=4KiB")
        rows = job.results()[0].rows
    assert column(rows, "operation") == ["all_reduce", "mine", "mine"]
    assert column(rows, "status") == ["ok", "ok", "wrong"]


@pytest.mark.long
@pytest.mark.parametrize("other", [None, "# an older version\n"])
def test_a_node_without_the_same_file_is_named_before_anything_is_measured(tmp_path, other):
    text = (EXAMPLES / "fill.py").read_text()
    with pods.job(tmp_path) as job:
        (job.home(0) / "fill.py").write_text(text)
        if other:
            (job.home(1) / "fill.py").write_text(text + other)
        for rank in range(2):
            job.start(rank, "operation=fill.py", "sizes=4KiB")
        first, second = job.results()
    assert (first.code, second.code) == (2, 2) and not first.folder.exists()
    assert "does not have the same" in first.err and "shared file system" in first.err

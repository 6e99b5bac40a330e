"""An NCCL that exists only as a table of times, and a caller of the real tuner plug-in."""

import ctypes
import math
from dataclasses import replace

from runner.engine import run as engine
from runner.engine.measure.progress import Observer
from runner.engine.measure.request import Request
from tests.helpers.made_up_cluster import MadeUpPool, nodes

KIB, MIB = 1 << 10, 1 << 20
# NCCL's numbers are the places in these lists.
COLLECTIVES = ["broadcast", "reduce", "allgather", "reducescatter", "allreduce"]
ALGORITHMS = ["tree", "ring", "collnet_direct", "collnet_chain", "nvls", "nvls_tree", "pat"]
PROTOCOLS = ["ll", "ll128", "simple"]

_POINTER, _INT, _SIZE = ctypes.c_void_p, ctypes.c_int, ctypes.c_size_t


class Communicator:
    """Uses a tuner plug-in as one of NCCL's communicators does, through v3, v4 or v5."""

    def __init__(self, library, ranks=8, nodes=1, version=5, log=None):
        self.version = version
        members = (_POINTER * 4).in_dll(ctypes.CDLL(str(library)), f"ncclTunerPlugin_v{version}")
        _name, start, self._choose, self._finish = members
        self.context = _POINTER(0xBAD)
        shape, context = (_SIZE(ranks), _SIZE(nodes), log), ctypes.byref(self.context)
        if version == 5:
            _call(start, context, ctypes.c_uint64(7), *shape, None, None)
        else:
            _call(start, *shape, context)

    def choose(self, collective, size, costs, pipelined=1, registered=0):
        """Return the flat table of costs as the plug-in leaves it, and the channels."""
        table, channels = (ctypes.c_float * len(costs))(*costs), _INT(0)
        call = [_INT(collective), _SIZE(size), _INT(pipelined), table]
        call += [_INT(len(costs) // 3), _INT(3), *([_INT(registered)] if self.version > 3 else [])]
        _call(self._choose, self.context, *call, ctypes.byref(channels))
        return list(table), channels.value

    def close(self):
        _call(self._finish, self.context)


def _call(address, *arguments):
    function = ctypes.CFUNCTYPE(_INT)(address)
    function.argtypes = None
    assert function(*arguments) == 0  # NCCL fails the job on anything else


def cheapest(costs):
    """Return the algorithm and the protocol that NCCL takes from a table of costs."""
    at = min((cost, at) for at, cost in enumerate(costs) if cost >= 0)[1]
    return ALGORITHMS[at // 3], PROTOCOLS[at % 3]


class MadeUpNccl(MadeUpPool):
    """Its default is Ring LL on 16 channels. `speed(point, choice)` is 1 for the healthy rate.

    A rule cannot choose the protocols in `forbidden`, but NCCL_PROTO can.
    """

    def __init__(self, speed, machines=None, forbidden=(), wrong=lambda point, choice: False):
        super().__init__(machines or nodes(1))
        self.speed, self.forbidden, self.wrong = speed, forbidden, wrong
        self.tasks = []

    def start(self, tasks, timeout):
        self.tasks += tasks
        super().start(tasks, timeout)

    def choice(self, point):
        for rule in point.tuner_rules or ():
            if rule.covers(point.size_bytes) and rule.choice.protocol not in self.forbidden:
                return (*rule.choice[:2], rule.choice.channels or 16)
        settings = dict(word.split("=") for word in (point.library_env or "").split())
        algorithm = "Tree" if settings.get("NCCL_ALGO") == "Tree" else "Ring"
        return algorithm, settings.get("NCCL_PROTO", "LL"), 16

    def answer(self, point):
        choice, healthy = self.choice(point), super().answer(point)
        return replace(
            healthy,
            times=[time / self.speed(point, choice) for time in healthy.times],
            wrong=int(self.wrong(point, choice)),
            columns=dict(zip(("nccl_algo", "nccl_proto", "nccl_channels"), choice, strict=True)),
        )


def faster(gains):
    """Return a `speed` from {choice: (least bytes, most bytes, gain)}. All else is slower."""

    def speed(point, choice):
        least, most, gain = gains.get(choice, (0, math.inf, 0.7))
        if choice == ("Ring", "LL", 16):
            return 1
        return gain if least <= point.requested_bytes <= most else 0.7

    return speed


class Listening(Observer):
    def __init__(self):
        self.messages = []

    def message(self, line):
        self.messages.append(line)


def tune(out, nccl, *overrides):
    """Run a sweep on the made-up NCCL. Return the lines of the tuner file, and the messages."""
    observer = Listening()
    (finished,) = engine.run(Request.of([*overrides, f"out={out}"]), nccl, observer)
    file = finished.folder / "nccl_tuner.conf"
    lines = file.read_text().splitlines() if file.exists() else []
    return [line for line in lines if not line.startswith("#")], observer.messages

"""A cluster that exists only as its workers' answers. The planner, loop and files are real."""

import pickle
import random

from runner.engine import run as engine
from runner.engine.measure.progress import Observer
from runner.engine.measure.request import Request
from runner.harness.protocol.messages import Event, Measured
from runner.harness.supervisor.pool import Pool
from runner.model.machine import Card
from runner.model.rank_map import Process
from tests.helpers.machines import machine

HEALTHY_GB_S = {"host": 55.0, "peer": 390.0, "node": 475.0, "network": 380.0}


def node(name, gpus=8, model="NVIDIA H100 80GB HBM3", cards=8):
    made = machine(gpus, host=name)
    for gpu in made.gpus:
        gpu.name, gpu.pcie = model, "PCIe 5 x16"
    made.cards = [Card(f"mlx5_{number}", "InfiniBand", True, 50.0) for number in range(cards)]
    made.versions = {"driver": "580.1"}
    return made


def nodes(count, **facts):
    return [node(f"n{number:03}", **facts) for number in range(count)]


def route(point):
    if point.operation in ("host_to_device", "device_to_host"):
        return "host"
    if point.operation == "device_to_device":
        return "peer"
    return "network" if point.hosts > 1 else "node"


class MadeUpPool(Pool):
    """`share(point)` is the part of the healthy rate that a point gets."""

    launcher = "srun"

    def __init__(self, machines, share=lambda point: 1):
        super().__init__()
        self.processes = [
            Process(each, number, rank)
            for number, each in enumerate(machines)
            for rank in range(len(each.gpus) or 1)
        ]
        self.size, self.share, self.noise = len(self.processes), share, random.Random(0)

    def stop(self):
        pass

    def open(self, gate):
        pass

    def start(self, tasks, timeout):
        self.attempt += 1
        for rank, process in enumerate(() if tasks else self.processes):
            self.events.put(Event(self.attempt, rank, process))
        for task in tasks:
            pickle.dumps(task)
            for point in task.points:
                answer = self.answer(point)
                for worker in point.workers:
                    self.events.put(Event(self.attempt, worker, answer))

    def answer(self, point):
        factor = None if route(point) in ("host", "peer") else 2 * (point.ranks - 1) / point.ranks
        rate = HEALTHY_GB_S[route(point)] * 1e9 * self.share(point) * self.noise.gauss(1, 0.005)
        if route(point) == "network" and point.operation == "all_to_all":
            local = point.ranks / point.hosts  # each rank has one of eight cards
            rate *= (point.ranks - 1) / (point.ranks - local) / 8
        seconds = 5e-6 + point.size_bytes * (factor or 1) / rate
        times = [seconds * self.noise.gauss(1, 0.002) for _ in range(5)]
        return Measured(times, [0.0] * 5, 1, 1e-5, 0, 2, point.size_bytes, 0, factor)


def run(out, machines, *overrides, share=lambda point: 1):
    request = Request.of([*(overrides or ["+experiment=cluster"]), f"out={out}"])
    (finished,) = engine.run(request, MadeUpPool(machines, share), Observer())
    assert not finished.stopped
    return finished.folder

"""A job on loopback whose processes get only PyTorch's four variables, as Kubernetes pods do."""

import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.helpers.support import BRIEFLY, COMMAND, Result, environment


@dataclass
class Job:
    folder: Path
    port: int
    size: int
    stack: ExitStack

    def __post_init__(self):
        self.processes = {}

    def home(self, rank):
        """Each pod works in a folder of its own, as if no file system were shared."""
        (self.folder / str(rank)).mkdir(exist_ok=True)
        return self.folder / str(rank)

    def start(self, rank, *arguments, env=None, gpu=False):
        variables = {"RANK": str(rank), "WORLD_SIZE": str(self.size)}
        variables |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(self.port)}
        process = subprocess.Popen(
            [*COMMAND, *BRIEFLY, "out=out", *arguments],
            cwd=self.home(rank),
            env=environment(variables | (env or {}), gpu),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.processes[rank] = self.stack.enter_context(process)
        self.stack.callback(process.terminate)

    def results(self):
        found = []
        for rank, process in self.processes.items():
            out, err = process.communicate(timeout=200)
            found.append(Result(process.returncode, out, err, self.home(rank) / "out"))
        return found


@contextmanager
def job(folder, size=2):
    """No process runs until `start` is called for it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ExitStack() as stack:
        yield Job(folder, port, size, stack)


@contextmanager
def started(folder, *arguments, **options):
    with job(folder) as pair:
        for rank in range(pair.size):
            pair.start(rank, *arguments, **options)
        yield pair

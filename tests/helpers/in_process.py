"""What it takes to run many commands in one test process, as if each had its own."""

import contextlib
import os
import sys
from unittest import mock

from runner.harness.supervisor.pool import Pool
from runner.model import code
from runner.operations import user
from runner.operations.collectives import packing
from tests.helpers.support import ROOT, environment


class KeptPool(Pool):
    """Keeps its zygote from one command to the next. Like `cli`'s, it sees no GPU."""

    def warm(self):
        """Most commands of the tests end before they need a worker."""

    def close(self, exit_code):
        if self._process:
            self.stop()

    def _spawn(self):
        with mock.patch.dict(os.environ, self._variables, clear=True), contextlib.chdir(ROOT):
            super()._spawn()

    _variables = environment()  # as they were before any test changed them


@contextlib.contextmanager
def users_modules_forgotten(folder):
    """The next command must read the files in `folder` afresh, and not find them on its path."""
    path, before = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        sys.path[:] = path
        for name in sys.modules.keys() - before:
            if str(getattr(sys.modules[name], "__file__", "")).startswith(str(folder)):
                del sys.modules[name]
        if any(source.location.startswith(str(folder)) for source in code._LOADED_WITH):
            code._LOADED_WITH.clear()
            for cached in (code._load, user.operation, packing._packed):
                cached.cache_clear()

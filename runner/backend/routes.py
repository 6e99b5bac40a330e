"""A group's schedules on one kind of device, and the choice among them for a call."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from runner.backend.choices import Rule
from runner.harness.worker.data import torch_dtype
from runner.model.collectives import COLLECTIVES
from runner.model.dtypes import FLOAT8, ITEMSIZE
from runner.model.errors import Unsupported, UsageError
from runner.schedules import pushing, same_bits
from runner.schedules.strategy import Strategy, pack
from runner.schedules.verifier import Verified

_DTYPE_NAMES = {torch_dtype(name): name for name in ITEMSIZE}
_REDUCIBLE = {dtype for dtype, name in _DTYPE_NAMES.items() if name not in FLOAT8}
# The library averages the others: it rounds integers its own way, and keeps float16 from
# overflowing.
_AVERAGEABLE = {torch.float32, torch.float64, torch.bfloat16}


@dataclass(frozen=True)
class Route:
    rule: Rule
    schedules: Sequence[Verified]  # one for each root, or only one if the collective has none


class Routes:
    """Every rank builds the schedules, and `agree` makes sure that they are the same."""

    def __init__(self, rules: Sequence[Rule], ranks: int, fits: Callable[[Verified], bool]) -> None:
        self.routes: list[Route] = []
        self.notes: list[str] = []  # on each rule
        self._ranks = ranks
        self._failure: str | None = None
        self._digest = hashlib.sha256()
        distinct: dict[bytes, Verified] = {}
        built: dict[str, list[Verified]] = {}
        for rule in rules:
            key = f"{rule.collective} {rule.way!r}"
            try:
                if key not in built:
                    built[key] = [distinct.setdefault(pack(s), s) for s in _schedules(rule, ranks)]
                if not all(map(fits, built[key])):
                    raise Unsupported("its schedule needs too much memory")
            except Unsupported as reason:
                self.notes.append(f"{rule} cannot run, so the library does: {reason}")
            except UsageError as error:
                self._failure = str(error)
            else:
                self.routes.append(Route(rule, built[key]))
                self.notes.append(str(rule))
                self._digest.update(b"".join(map(pack, built[key])))
        self.schedules = list(distinct.values())

    def agree(self, from_everyone: Callable[[Any], list[Any]]) -> None:
        """Raise on every rank if any rank has failed to build a schedule, or has built others."""
        failures, digests = zip(*from_everyone([self._failure, self._digest.digest()]), strict=True)
        if failure := next(filter(None, failures), None):
            raise UsageError(failure)
        if len(set(digests)) > 1:
            raise UsageError(
                "a strategy gave the ranks different schedules. It must depend on its arguments "
                "alone, and not on chance or on the order of a set"
            )

    def find(
        self, collective: str, dtype: torch.dtype, block_bytes: int, reduce_op: str | None
    ) -> Route | None:
        """`reduce_op` is None if a schedule cannot reduce in the call's way."""
        declared = COLLECTIVES[collective]
        if declared.reduces:
            allowed = _AVERAGEABLE if reduce_op == "avg" else _REDUCIBLE
            if reduce_op is None or dtype not in allowed:
                return None
        size = block_bytes * declared.blocks(self._ranks)
        for route in self.routes:
            rule = route.rule
            is_covered = rule.dtype in (None, _DTYPE_NAMES.get(dtype))
            if rule.collective == collective and is_covered and rule.least <= size <= rule.most:
                return route if size else None
        return None

    def samples(self, sizes: Sequence[int]) -> Iterator[tuple[Route, torch.dtype, int]]:
        """Yield routes with a dtype and a block's length to try them at, each near a size."""
        seen = set()
        for route in self.routes:
            rule = route.rule
            collective = COLLECTIVES[rule.collective]
            dtype = torch_dtype(rule.dtype or "float32")
            if dtype not in _REDUCIBLE:
                dtype = torch.int32
            for wanted in sizes:
                size = int(min(max(wanted, rule.least), rule.most, max(sizes)))
                length = math.ceil(size / collective.blocks(self._ranks) / 16) * 16
                key = route.schedules[-1], dtype, wanted
                if key not in seen:
                    seen.add(key)
                    yield route, dtype, length // dtype.itemsize


def _schedules(rule: Rule, ranks: int) -> Iterator[Verified]:
    way = rule.way
    strategy = Strategy(way.source)
    nodes = [range(ranks)]
    for root in range(ranks if COLLECTIVES[rule.collective].rooted else 1):
        schedule = strategy.verified(rule.collective, nodes, root, way.arguments, way.size_bytes)
        if way.pushes:
            schedule = pushing.without_remote_reads(schedule)
        yield same_bits.rewritten(schedule)

"""A worker counts its progress in memory that it shares with the zygote."""

from runner.harness.protocol.messages import STAGE, STAGES, TICKS


class Heartbeat:
    """All ranks beat at the same places, so the rank with the fewest beats is the stuck one."""

    def __init__(self, counters: memoryview) -> None:
        self._counters = counters

    def beat(self) -> None:
        self._counters[TICKS] += 1

    def enter(self, stage: str) -> None:
        self._counters[STAGE] = STAGES.index(stage)
        self.beat()

    @property
    def stage(self) -> str:
        return STAGES[self._counters[STAGE]]

"""The base of the findings about one trace."""

from abc import abstractmethod
from dataclasses import dataclass

from runner.analysis.findings.finding import Finding
from runner.analysis.training.costs import Cost


@dataclass(frozen=True, kw_only=True, eq=False)
class OfATrace(Finding):
    """Where the results hold several traces, each has its own sections and names itself."""

    cost: Cost
    among_several: bool

    @property
    @abstractmethod
    def subject(self) -> str:
        """The heading, without the trace's name."""

    @property
    @abstractmethod
    def sentence(self) -> str:
        """The text, without the trace's name."""

    @property
    def heading(self) -> str:
        return f"{self.subject} of {self.cost.trace}" if self.among_several else self.subject

    @property
    def text(self) -> str:
        return self.named(self.sentence)

    def named(self, sentence: str) -> str:
        return f"{self.cost.trace}: {sentence}" if self.among_several else sentence

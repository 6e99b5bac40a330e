"""A config key's declaration, which gives the key's default, its valid values and its help."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from runner.model.errors import UsageError, brief, choose


@dataclass(frozen=True)
class Key:
    default: Any  # a value, or `dict` or `list` for an empty one
    help: str
    limits: tuple[float, float] | None = None
    choices: Collection[str] = ()
    aliases: Mapping[str, str] | None = None
    sweepable: bool = True  # False where rows have no column that would tell the values apart

    def as_field(self) -> Any:
        if callable(self.default):
            return field(default_factory=self.default, metadata={"key": self})
        return field(default=self.default, metadata={"key": self})

    def validated(self, name: str, value: Any) -> Any:
        """Return `value` in its standard spelling. Refuse it if it is out of range or unknown."""
        if value is None:
            return None
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            low, high = self.limits
            raise UsageError(f"{name}={brief(value)} is out of range: use {low} to {high}")
        return choose(name, value, self.choices, self.aliases) if self.choices else value


def key(default: Any, help: str, limits: tuple[float, float] | None = None, **more: Any) -> Any:
    """Return a dataclass field that declares a config key."""
    return Key(default, help, limits, **more).as_field()

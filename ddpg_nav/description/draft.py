"""The values of a profile while they are collected, each with where it came from."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ddpg_nav.util.errors import UserError

_DECIMALS = 4


class Value(NamedTuple):
    """A value of the profile. `source` says where it was read, or how it was guessed."""

    value: Any
    source: str
    guessed: bool


@dataclass
class Draft:
    """Values by the profile's dotted keys, and warnings. What was read beats any guess."""

    values: dict[str, Value] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def __getitem__(self, key: str) -> Any:
        """Return a key's value."""
        return self.values[key].value

    def add(self, key: str, value: Any, source: str, *, guessed: bool = False) -> None:
        """Set a value, unless the key already has one that is as certain."""
        if key not in self.values or (self.values[key].guessed and not guessed):
            rounded = round(float(value), _DECIMALS) + 0.0 if isinstance(value, float) else value
            self.values[key] = Value(rounded, source, guessed)

    def guess(self, key: str, value: Any, reason: str) -> None:
        """Set a value, unless the key already has one."""
        self.add(key, value, reason, guessed=True)

    def limit(self, key: str, value: float | None, source: str, *, guessed: bool = False) -> None:
        """Set a limit, of either sign, unless the key has a lower one.

        A command passes through each stage of the robot's software, so the lowest limit holds.
        Zero, infinity and NaN all mean that there is none, but a robot may have no reverse speed.
        """
        if value is None or not math.isfinite(value):
            return
        if value == 0 and key != "max_reverse_mps":
            return
        known = self.values.get(key)
        if known and round(abs(value), _DECIMALS) > known.value:
            return
        if known and round(abs(value), _DECIMALS) < known.value:
            del self.values[key]
        self.add(key, abs(value), source, guessed=guessed)

    def is_known(self, key: str) -> bool:
        """Tell whether a key has a value that is no guess."""
        return key in self.values and not self.values[key].guessed


class UnsupportedBaseError(UserError):
    """The base is of another kind, such as `holonomic` or `car-like`."""

    def __init__(self, kind: str, evidence: str) -> None:
        super().__init__(
            f"This base is {kind}: {evidence}. ddpg_nav drives only differential-drive and "
            "skid-steer bases, which turn on the spot and do not move sideways."
        )
        self.evidence = evidence

"""The values of a profile while they are collected, each with where it came from."""

import json
import math
import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

from ddpg_nav.config.files import keys_of
from ddpg_nav.config.robot import PROFILE_VERSION, Robot
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.page import printable
from ddpg_nav.util.tables import table

_DECIMALS = 4
_WIDTH = 98
_OPENING = (
    "Written by `ddpg-nav robot`. Lengths are from the middle of the wheel axle: x ahead, y left.",
    "Check each value that is marked GUESSED.",
)


class Value(NamedTuple):
    """A value of the profile. `source` says where it was read, or how it was guessed."""

    value: Any
    source: str
    guessed: bool

    @property
    def comment(self) -> str:
        """The source on one line, with a mark if it is a guess."""
        return ("GUESSED: " if self.guessed else "") + printable(self.source)


class Draft:
    """Values by the profile's dotted keys, and warnings. What was read beats any guess."""

    def __init__(self) -> None:
        self.values: dict[str, Value] = {}
        self.warnings: list[str] = []
        self.warn = self.warnings.append

    def __getitem__(self, key: str) -> Any:
        """Return a key's value."""
        return self.values[key].value

    def add(self, key: str, value: Any, source: str, *, guessed: bool = False) -> None:
        """Set a value, unless the key already has one that is as certain."""
        if key not in self.values or (self.values[key].guessed and not guessed):
            rounded = round(float(value), _DECIMALS) + 0.0 if isinstance(value, float) else value
            self.values[key] = Value(rounded, source, guessed)

    def add_section(
        self, section: str, values: Mapping[str, Any], source: str, *, guessed: bool = False
    ) -> None:
        """Add values from one source to a section, such as `lidar`."""
        for name, value in values.items():
            self.add(f"{section}.{name}", value, source, guessed=guessed)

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

    def as_yaml(self) -> str:
        """Return the profile's file. It has no `name`, so the robot is named after the file."""
        notes = [*_OPENING, *(f"Warning: {warning}" for warning in self.warnings)]
        lines = [f"# {line}" for note in notes for line in textwrap.wrap(printable(note), _WIDTH)]
        lines.append(f"format_version: {PROFILE_VERSION}")
        for key in filter(self.values.get, keys_of(Robot)):
            section, _, name = key.rpartition(".")
            if section and f"{section}:" not in lines:
                lines.append(f"{section}:")
            indent = "  " if section else ""
            lines.append(f"{indent}{name}: {json.dumps(self[key])}  # {self.values[key].comment}")
        return "\n".join(lines) + "\n"

    def as_table(self) -> str:
        """Return a row for each value, with its source."""
        rows = []
        for key in filter(self.values.get, keys_of(Robot)):
            text = (
                f"{len(self[key]) // 2} corners" if key == "footprint_m" else json.dumps(self[key])
            )
            rows.append({"key": key, "value": text, "source": self.values[key].comment})
        return table(rows)


class UnsupportedBaseError(UserError):
    """The base is of another kind, such as `holonomic` or `car-like`."""

    def __init__(self, kind: str, evidence: str) -> None:
        super().__init__(
            f"This base is {kind}: {evidence}. ddpg_nav drives only differential-drive and "
            "skid-steer bases, which turn on the spot and do not move sideways."
        )
        self.evidence = evidence

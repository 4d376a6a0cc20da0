"""Writes out a profile with the source of each value, as YAML and for the terminal."""

import json
import textwrap

from ddpg_nav.config.files import keys_of
from ddpg_nav.config.robot import PROFILE_VERSION, Robot
from ddpg_nav.description.draft import Draft, Value
from ddpg_nav.util.tables import table

_WIDTH = 98
_OPENING = (
    "Written by `ddpg-nav robot`. Lengths are from the middle of the wheel axle: x ahead, y left.",
    "Check each value that is marked GUESSED.",
)


def as_yaml(draft: Draft) -> str:
    """Return the profile's file. It has no `name`, so the robot is named after the file."""
    notes = [*_OPENING, *(f"Warning: {warning}" for warning in draft.warnings)]
    lines = [f"# {line}" for note in notes for line in textwrap.wrap(_printable(note), _WIDTH)]
    lines.append(f"format_version: {PROFILE_VERSION}")
    for key, entry in _in_order(draft):
        section, _, name = key.rpartition(".")
        if section and f"{section}:" not in lines:
            lines.append(f"{section}:")
        indent = "  " if section else ""
        lines.append(f"{indent}{name}: {json.dumps(entry.value)}  # {_source(entry)}")
    return "\n".join(lines) + "\n"


def as_table(draft: Draft) -> str:
    """Return a row for each value, with its source."""
    rows = []
    for key, entry in _in_order(draft):
        is_outline = isinstance(entry.value, list)
        value = f"{len(entry.value) // 2} corners" if is_outline else json.dumps(entry.value)
        rows.append({"key": key, "value": value, "source": _source(entry)})
    return table(rows)


def _in_order(draft: Draft) -> list[tuple[str, Value]]:
    return [(key, draft.values[key]) for key in keys_of(Robot) if key in draft.values]


def _source(entry: Value) -> str:
    return ("GUESSED: " if entry.guessed else "") + _printable(entry.source)


def _printable(text: str) -> str:
    """A line break in the name of a file or a link must not end a comment."""
    return "".join(character if character.isprintable() else " " for character in text)

"""The parameters that a ROS parameter file gives to other people's nodes."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ddpg_nav.config.files import dotted, read_tree
from ddpg_nav.config.node_sections import Flat, merge_sections, our_sections
from ddpg_nav.util.errors import UserError

_NOT_FINITE = re.compile(r"[+-]?\.?(inf|nan)", re.IGNORECASE)  # As YAML spells them.
# A costmap's node is in a namespace of its own name, below the robot's.
_COSTMAP_TWICE = re.compile(r"(\w+_costmap)[./]+\1(?=\.ros__parameters)")


@dataclass(frozen=True)
class Parameters:
    """One node's parameters by dotted name, as the text that was typed."""

    file: Path
    node: str
    values: Flat

    def source(self, name: str) -> str:
        """Say where a parameter is."""
        return f"{self.node} {name} in {self.file.name}"

    def text(self, name: str) -> str:
        """Return a parameter as text, which is empty if it is not set."""
        return str(self.values.get(name) or "")

    def names(self, name: str) -> list[str]:
        """Return a parameter that holds a list of names, or one name."""
        value = self.values.get(name) or []
        return [str(item) for item in (value if isinstance(value, list) else [value])]

    def number(self, name: str) -> float | None:
        """Return a parameter that holds a number, or None if it is not set or not finite."""
        return self._as_number(self.values.get(name), name)

    def flag(self, name: str) -> bool | None:
        """Return a parameter that is true or false, or None if it is not set."""
        return self._as(bool, self.values.get(name), name, "Give true or false")

    def twist(self, name: str) -> list[float | None] | None:
        """Return a list's x, y and yaw. Newer releases of Nav2 take all six axes as well."""
        value = self.values.get(name)
        if value is None:
            return None
        if not isinstance(value, list) or len(value) not in (3, 6):
            raise UserError(f"{self.source(name)} must be a list of x, y and yaw.")
        return [self._as_number(value[axis], name) for axis in (0, 1, -1)]

    def _as_number(self, text: Any, name: str) -> float | None:
        if _NOT_FINITE.fullmatch(str(text)):
            return None
        return self._as(float, text, name, "Give a number, with a decimal point")

    def _as(self, kind: type, text: Any, name: str, fix: str) -> Any:
        try:
            return None if text is None else TypeAdapter(kind).validate_python(text)
        except ValidationError as error:
            raise UserError(f"{self.source(name)} is {str(text)[:40]!r}. {fix}.") from error


class ParameterFile:
    """A ROS parameter file, whose headings may have namespaces and wildcards."""

    def __init__(self, path: Path, namespace: str) -> None:
        """A `namespace` picks among the robots of a file that has several."""
        self._path, self._namespace = path, namespace.strip("/") or None
        # ROS takes a duplicate key, so files that work have them.
        keys = dotted(read_tree(path, last_key_wins=True))
        self.keys = {_COSTMAP_TWICE.sub(r"\1", key): value for key, value in keys.items()}

    def of(self, node: str) -> Parameters:
        """Return the parameters that a node of this name would get."""
        wrapped = {key: value for key, value in self.keys.items() if ".ros__parameters" in key}
        sections = our_sections(wrapped, self._namespace, node)
        robots = sorted({each.namespace for each in sections if "*" not in each.namespace} - {""})
        if len(robots) > 1 and not self._namespace:
            raise UserError(
                f"{self._path} is for several robots: {', '.join(robots)}. "
                f"Choose one, as with --set namespace={robots[0]}"
            )
        return Parameters(self._path, node, merge_sections(sections))

"""The parameters that a ROS parameter file, or a plugin's tags, give to other people's software."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from ddpg_nav.config.files import dotted, read_tree
from ddpg_nav.config.node_sections import merge_sections, our_sections
from ddpg_nav.util.errors import UserError

_NOT_FINITE = re.compile(r"[+-]?\.?(inf|nan)", re.IGNORECASE)  # As YAML spells them.
# A costmap's node is in a namespace of its own name, below the robot's.
_COSTMAP_TWICE = re.compile(r"(\w+_costmap)[./]+\1(?=\.ros__parameters)")


class Parameter(NamedTuple):
    """A value as it was typed, or None if it is not set, and where it is."""

    value: Any = None
    source: str = ""

    @property
    def names(self) -> list[str]:
        """The list of names that it holds. One name is a list of one."""
        value = self.value or []
        return [str(item) for item in (value if isinstance(value, list) else [value])]

    @property
    def number(self) -> float | None:
        """The number that it holds, or None if it is not set or not finite."""
        if _NOT_FINITE.fullmatch(str(self.value)):
            return None
        return self._as(float, "Give a number, with a decimal point")

    @property
    def flag(self) -> bool | None:
        """Whether it is true, or None if it is not set."""
        return self._as(bool, "Give true or false")

    @property
    def twist(self) -> list[float | None]:
        """The x, y and yaw of its list. Newer releases of Nav2 take all six axes as well."""
        value = [None] * 3 if self.value is None else self.value
        if not isinstance(value, list) or len(value) not in (3, 6):
            raise UserError(f"{self.source} must be a list of x, y and yaw.")
        return [Parameter(value[axis], self.source).number for axis in (0, 1, -1)]

    def _as(self, kind: type, fix: str) -> Any:
        try:
            return None if self.value is None else TypeAdapter(kind).validate_python(self.value)
        except ValidationError as error:
            raise UserError(f"{self.source} is {str(self.value)[:40]!r}. {fix}.") from error


class Parameters(dict[str, Parameter]):
    """The parameters of one node or plugin, by dotted name."""

    def __missing__(self, name: str) -> Parameter:
        return Parameter()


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
        return Parameters(
            (name, Parameter(value, f"{node} {name} in {self._path.name}"))
            for name, value in merge_sections(sections).items()
        )

"""The `ros__parameters` sections of a ROS parameter file, and which of them are ours.

The policy's node and the guard share one set of settings, so the guard's section is applied
whichever of the two reads the file.
"""

from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger

POLICY_NODE = "ddpg_nav"
GUARD_NODE = "ddpg_nav_guard"
_EVERY_NODE = "/**"
_PARAMETERS = ".ros__parameters"
OF_ROS_ITSELF = ("use_sim_time", "start_type_description_service", "qos_overrides")

Flat = dict[str, Any]  # Values by dotted key, such as `agent.tau`.


@dataclass(frozen=True)
class NodeSection:
    """The parameters under one heading, such as `/**` or `/robot1/ddpg_nav_guard`."""

    heading: str
    parameters: Flat

    @property
    def name(self) -> str:
        """The node's name, or nothing for a wildcard."""
        return "" if self.heading.endswith("*") else self.heading.rpartition("/")[2]

    @property
    def namespace(self) -> str:
        """The namespace or a pattern for it, or nothing if any will do."""
        namespace = self.heading.rpartition("/")[0].strip("/")
        return namespace if namespace.strip("*/") else ""

    def reaches(self, namespace: str) -> bool:
        """Return whether the heading covers a node in this namespace."""
        pattern = (self.namespace or "*").removesuffix("/**")
        covers_deeper = self.heading.endswith("**") or "/**/" in self.heading
        return fnmatchcase(namespace, pattern) or (
            covers_deeper and fnmatchcase(namespace, f"{pattern}/*")
        )

    def is_for_another_node_than(self, other: "NodeSection") -> bool:
        """Return whether no one node could fall under both headings."""
        if self.name and other.name and self.name != other.name:
            return True
        if not (self.namespace and other.namespace):
            return False
        return not (self.reaches(other.namespace) or other.reaches(self.namespace))


def our_sections(
    flat: Flat, namespace: str | None = None, node_name: str = POLICY_NODE
) -> list[NodeSection]:
    """Group dotted keys by their heading, and pass over the sections of other people's nodes.

    Keys under no heading count as `/**`. A `namespace` of None stands for any.
    """
    by_heading: dict[str, Flat] = defaultdict(dict)
    for key, value in flat.items():
        heading, is_wrapped, name = key.partition(_PARAMETERS)
        name = name.removeprefix(".")
        if not is_wrapped:
            by_heading[_EVERY_NODE][key] = value
            continue
        parameters = by_heading[heading.replace(".", "/").replace("//", "/")]
        if name and not name.startswith(OF_ROS_ITSELF):
            parameters[name] = value

    sections = []
    for heading, parameters in by_heading.items():
        section = NodeSection(heading, parameters)
        if section.name not in ("", GUARD_NODE) and not section.name.endswith(node_name):
            continue
        if namespace is None or section.reaches(namespace):
            sections.append(section)
        elif section.name:
            logger.warning(f"The section {heading} is passed over: the namespace is /{namespace}.")
    return sections


def merge_sections(sections: list[NodeSection]) -> Flat:
    """Merge sections so that a specific heading beats a wildcard, in whatever order they come."""
    merged: Flat = {}
    by_precedence = sorted(sections, key=lambda each: (bool(each.name), bool(each.namespace)))
    for index, section in enumerate(by_precedence):
        for earlier in filter(section.is_for_another_node_than, by_precedence[:index]):
            _check_agreement(earlier, section)
        merged |= section.parameters
    return merged


def _check_agreement(one: NodeSection, other: NodeSection) -> None:
    for key, value in one.parameters.items():
        if other.parameters.get(key, value) == value:
            continue
        fix = "The policy and its guard share their settings, so give it once."
        if one.namespace and other.namespace and one.namespace != other.namespace:
            fix = f"Choose a robot, as with --set namespace={one.namespace}"
        raise UserError(f"{one.heading} and {other.heading} disagree on {key}. {fix}")

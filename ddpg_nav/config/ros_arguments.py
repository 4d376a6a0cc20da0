"""Reads the parameters among a node's `--ros-args` again, by the rules of `--config`.

rcl takes `out:=001` for the number 1, and hands a node nothing of the guard's section.
"""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, get_origin

from ddpg_nav.config.files import Flat, dotted, keys_of, read_tree
from ddpg_nav.config.node_sections import GUARD_NODE, OF_ROS_ITSELF, merge_sections, our_sections
from ddpg_nav.config.settings import Settings, parse_assignment
from ddpg_nav.config.upgrade import upgrade_settings
from ddpg_nav.config.yaml_text import parse_yaml
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger


def parameters_as_typed(
    arguments: Sequence[str], node_name: str, namespace: str, received: Flat
) -> Flat:
    """Return the parameters that a node has `received` as they were typed, and the guard's."""
    no_settings = (*OF_ROS_ITSELF, "format_version")
    typed = {name: value for name, value in received.items() if not name.startswith(no_settings)}
    of_guard: Flat = {}  # Kept apart, so that a later file's wildcard does not replace them.
    for flag, argument in pairwise(arguments):
        if flag == "--params-file":
            keys = _keys_of_file(Path(argument))
        elif flag in ("-p", "--param"):
            target, _, value = argument.partition(":=")
            node, _, name = target.rpartition(":")
            keys = {f"{node or '/**'}.ros__parameters.{name}": parse_yaml(value.encode())}
            if node in ("", node_name):
                of_guard.pop(name, None)
        else:
            continue
        sections = our_sections(keys, namespace, node_name)
        # ROS decides which sections reach the node.
        written = {k: v for k, v in merge_sections(sections).items() if k in received}
        typed |= upgrade_settings(written, argument)
        guards = [each for each in sections if each.name == GUARD_NODE]
        of_guard |= upgrade_settings(merge_sections(guards), argument)
    return {name: _as_list_if_meant(name, value) for name, value in (typed | of_guard).items()}


def _as_list_if_meant(name: str, value: Any) -> Any:
    """Read the text `[a, b]` as a list, since launch arguments arrive as text.

    It stays text for a setting that takes no list, and where it names a file or folder.
    """
    field = keys_of(Settings).get(name)
    takes_list = field is not None and get_origin(field.annotation) is list
    is_bracketed = isinstance(value, str) and value.startswith("[") and value.endswith("]")
    if takes_list and is_bracketed and not os.path.exists(value):
        return parse_assignment(f"{name}={value}")[1]
    return value


def asks_for_sim_time(config: Path, namespace: str) -> bool:
    """Tell whether a file of settings has `use_sim_time: true` for our nodes. ROS never sees it."""
    keys = {  # Under its own name, `our_sections` would leave it to ROS.
        key.replace(".use_sim_time", ".simulated"): value
        for key, value in dotted(read_tree(config)).items()
        if key.endswith(".ros__parameters.use_sim_time")
    }
    asked = merge_sections(our_sections(keys, namespace)).get("simulated")
    return str(asked).lower() in ("true", "yes", "on")


def _keys_of_file(path: Path) -> Flat:
    try:
        return dotted(read_tree(path))
    except UserError as error:  # rcl has read it, as it does a file with duplicate keys.
        if GUARD_NODE.encode() in path.read_bytes():
            raise
        logger.warning(f"{error} ROS's own reading is used, in which 001 is a number.")
        return {}

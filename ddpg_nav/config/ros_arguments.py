"""Reads the parameters among a node's `--ros-args` again, by the rules of `--config`.

rcl takes `out:=001` for the number 1, and hands a node nothing of the guard's section.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path

from ddpg_nav.config.files import Flat, dotted, read_numbers, read_tree
from ddpg_nav.config.node_sections import GUARD_NODE, merge_sections, our_sections
from ddpg_nav.config.yaml_text import parse_yaml
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger


def parameters_as_typed(
    arguments: Sequence[str], node_name: str, namespace: str, received: Collection[str]
) -> Flat:
    """Return the parameters that a node has `received` as they were typed, and the guard's."""
    typed: Flat = {}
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
        typed |= merge_sections(sections)
        of_guard |= merge_sections([each for each in sections if each.name == GUARD_NODE])
    parameters = {name: value for name, value in typed.items() if name in received} | of_guard
    if "format_version" in parameters:  # It is no setting, so nothing else would convert it.
        parameters["format_version"] = read_numbers(parameters["format_version"])
    return parameters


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

"""What a guard says of its own settings, and whether they are those that a policy's run asks."""

import json
from typing import Any

from rclpy.node import Node

from ddpg_nav.config.files import flatten
from ddpg_nav.config.robot import CLOUD_TOPICS, SCAN_TOPICS, SHIPPED_ROBOTS, Robot, load_robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.cmd_vel import NAV2_TOPIC
from ddpg_nav.ros.graph import namespace_of
from ddpg_nav.util.errors import UserError

WIRED_TOPICS = (*SCAN_TOPICS, *CLOUD_TOPICS, "odom", "cmd_vel", NAV2_TOPIC, "joy")
_AT_LEAST = ("guard.margin_m", "guard.lookahead_s")
_AT_MOST = ("guard.sensor_timeout_s", "max_speed")
_NONE = {"max_speed": 0, "guard.deadman_button": -1, "attach": False, "drive.cmd_vel_type": "auto"}


def guard_settings(node: Node, settings: Settings, robot: Robot) -> dict[str, Any]:
    """Return all that decides how a guard on this node behaves, by dotted key."""
    values = flatten(settings.model_dump(include={"guard", "max_speed", "attach", "nav2"}))
    values["drive.cmd_vel_type"] = settings.drive.cmd_vel_type
    values["use_sim_time"] = node.get_parameter("use_sim_time").value
    wiring = {topic: node.resolve_topic_name(topic) for topic in WIRED_TOPICS}
    wiring["emergency_stop"] = node.resolve_service_name("emergency_stop")
    home = namespace_of(node)
    remaps = {f"-r {name}": full for name, full in wiring.items() if full != f"{home}/{name}"}
    return values | remaps | {"robot": _profile(robot)}


def _profile(robot: Robot) -> dict[str, Any]:
    return robot.model_dump(mode="json", exclude_defaults=True)


def check_guard(told: str, node: Node, settings: Settings, robot: Robot) -> None:
    """Refuse a guard that lacks what this run asks for. `told` is its `guard_settings` as JSON.

    A setting that the run leaves at its default is the guard's to choose, and it may be stricter.
    """
    if not told:
        raise UserError("The running guard is of an older release. Stop it, or upgrade it.")
    has, wanted = json.loads(told), guard_settings(node, settings, robot)
    lacks = _robot_mismatches(has["robot"], wanted.pop("robot"), is_named=bool(settings.robot))
    given = settings.given()
    for key, value in wanted.items():
        is_asked = key in given or key.startswith(("-r ", "nav2", "use_sim_time"))
        if is_asked and not _serves(key, has.get(key), value):
            lacks.append(f"{key} is {has.get(key, 'not given')}, and not {value}")
    if lacks:
        raise UserError(
            f"Not driving: the running guard's {'; its '.join(lacks)}. "
            "Stop that guard, or start it again with this run's settings."
        )


def _serves(key: str, has: Any, wanted: Any) -> bool:
    if has == wanted or wanted == _NONE.get(key):
        return True
    if has is None or has == _NONE.get(key):
        return False
    return bool(has > wanted if key in _AT_LEAST else key in _AT_MOST and has < wanted)


def _robot_mismatches(has: dict[str, Any], wanted: dict[str, Any], *, is_named: bool) -> list[str]:
    if has["name"] != wanted["name"]:
        return [f"robot is a {has['name']}, and not a {wanted['name']}"]
    # A stored policy has the profile that it was trained with, which may be an earlier release's.
    is_shipped = not is_named and has["name"] in SHIPPED_ROBOTS
    if is_shipped and has == _profile(load_robot(has["name"])):
        return []
    has, wanted = flatten(has), flatten(wanted)
    keys = sorted(key for key in has | wanted if has.get(key) != wanted.get(key))
    return [f"robot profile differs in {', '.join(keys)}"] if keys else []

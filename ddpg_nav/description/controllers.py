"""Reads what drives a URDF's wheels: a Gazebo plugin, or a controller of ros2_control."""

import math
import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ddpg_nav.config.robot import load_robot
from ddpg_nav.description.draft import Draft, UnsupportedBaseError
from ddpg_nav.description.packages import find_file, why_missing
from ddpg_nav.description.parameters import ParameterFile, Parameters
from ddpg_nav.description.urdf import Urdf, attribute
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.sdf_poses import numbers

_DIFFERENTIAL = re.compile(r"diff[-_]?drive|skid[-_]?steer", re.IGNORECASE)
_OTHER_KINDS = {
    "holonomic": re.compile(r"mecanum|omni|swerve", re.IGNORECASE),
    "car-like": re.compile(r"ackermann|tricycle|bicycle|four_wheel_steer", re.IGNORECASE),
}
_JOINT_TAG = re.compile(r"(left|right)_?(front|rear)?_?joint", re.IGNORECASE)
# The profile's keys for each limit of modern Gazebo's DiffDrive. Its accelerations have signs, so
# the largest one also brakes a reversing robot, and a turn is braked by either.
_PLUGIN_LIMITS = {
    "max_linear_velocity": ["max_linear_mps"],
    "min_linear_velocity": ["max_reverse_mps"],
    "max_angular_velocity": ["max_angular_radps"],
    "min_angular_velocity": ["max_angular_radps"],
    "max_linear_acceleration": ["linear_accel_mps2", "reverse_decel_mps2"],
    "min_linear_acceleration": ["linear_decel_mps2"],
    "max_angular_acceleration": ["angular_accel_radps2", "angular_decel_radps2"],
    "min_angular_acceleration": ["angular_accel_radps2", "angular_decel_radps2"],
}
# The limits of diff_drive_controller, each with the profile's keys for linear.x and angular.z.
# Of a limit's parameters, the first that is set holds. Without the last, the limit is off.
_CONTROLLER_LIMITS = {
    ("max_velocity",): ("max_linear_mps", "max_angular_radps"),
    ("min_velocity", "max_velocity"): ("max_reverse_mps", "max_angular_radps"),
    ("max_acceleration",): ("linear_accel_mps2", "angular_accel_radps2"),
    ("max_deceleration", "min_acceleration", "max_acceleration_reverse", "max_acceleration"): (
        "linear_decel_mps2",
        "angular_decel_radps2",
    ),
    # Its documentation says that this one follows max_deceleration, but its code does as here.
    ("max_deceleration_reverse", "max_acceleration"): (
        "reverse_decel_mps2",
        "angular_decel_radps2",
    ),
}
_SINCE_JAZZY = ("max_deceleration", "_reverse")  # Humble has no parameter that ends so.
# A TurtleBot's firmware limits its speeds, and its URDF does not say so. Its shipped profile does.
_TURTLEBOTS = {
    "turtlebot3_burger": "burger",
    "turtlebot3_waffle": "waffle_pi",
    "turtlebot4": "turtlebot4",
}
_SPEEDS = ("max_linear_mps", "max_reverse_mps", "max_angular_radps", "max_wheel_mps")


@dataclass
class Controllers:
    """The differential drives that a URDF names."""

    wheel_joints: list[str] = field(default_factory=list)
    wheel_accel_mps2: float = 0.0  # Of Gazebo Classic's plugin, which limits nothing else.


def read_controllers(urdf: Urdf, file: Path | None, namespace: str, draft: Draft) -> Controllers:
    """Add the wheels and limits that are declared. Raise a `UserError` for another kind of base.

    A `file` of ros2_control's parameters takes the place of those that the URDF names for Gazebo.
    """
    found, kinds = Controllers(), []
    for path in [file] if file else _parameter_files(urdf, draft):
        parameters = ParameterFile(path, namespace)
        kinds += [str(value) for key, value in parameters.keys.items() if key.endswith(".type")]
        controllers = _diff_drive_controllers(parameters)
        if file and not controllers:
            raise UserError(f"{file} has no diff_drive_controller with left_wheel_names")
        for controller in controllers:
            found.wheel_joints += controller.names("left_wheel_names")
            found.wheel_joints += controller.names("right_wheel_names")
            _add_controller(controller, draft)
    for plugin in urdf.root.findall("gazebo/plugin"):
        library = plugin.get("filename", "")
        kinds.append(library)
        if _DIFFERENTIAL.search(library):
            tags = [tag for tag in plugin if _JOINT_TAG.fullmatch(tag.tag)]
            found.wheel_joints += [(tag.text or "").strip() for tag in tags]
            # Whatever its documentation says of the unit, it ramps the speed of the wheel's rim.
            accel_mps2 = _tag(plugin, "max_wheel_acceleration") or _tag(plugin, "wheelAcceleration")
            found.wheel_accel_mps2 = accel_mps2 or found.wheel_accel_mps2
            _add_plugin(plugin, draft)
    for kind, pattern in _OTHER_KINDS.items():
        if not found.wheel_joints and (named := next(filter(pattern.search, kinds), None)):
            raise UnsupportedBaseError(kind, f"its URDF drives it with {named}")
    for beginning, name in _TURTLEBOTS.items():
        if urdf.root.get("name", "").startswith(beginning):
            for key in _SPEEDS:
                draft.limit(key, getattr(load_robot(name), key), f"the firmware of a {beginning}")
    return found


def wheel_limit_radps(urdf: Urdf, joints: list[str]) -> float:
    """Return the lowest limit on these joints' speed, or infinity if they have none."""
    limits = [
        attribute(urdf.joints[name].find("limit"), "velocity", [0.0], name) for name in joints
    ]
    for joint in urdf.root.findall("ros2_control/joint"):
        if joint.get("name") in joints:
            limits.append(numbers(joint, "command_interface[@name='velocity']/*[@name='max']", [0]))
    return min((limit for (limit,) in limits if limit > 0), default=math.inf)


def _parameter_files(urdf: Urdf, draft: Draft) -> Iterator[Path]:
    """Yield the controllers' files, which the URDF names only in a plugin for Gazebo."""
    for element in urdf.root.findall("gazebo/plugin/parameters"):
        uri = (element.text or "").strip()
        if path := find_file(uri, urdf.file):
            yield path
        elif uri:
            cause = why_missing(uri, urdf.file)
            draft.warnings.append(f"The parameters of ros2_control are left out: {cause}.")


def _diff_drive_controllers(file: ParameterFile) -> list[Parameters]:
    """A controller has a name of the user's choice, so it is known by its parameters."""
    ending = ".ros__parameters.left_wheel_names"
    headings = [key.removesuffix(ending) for key in file.keys if key.endswith(ending)]
    nodes = dict.fromkeys(re.split(r"[./]", heading)[-1] for heading in headings)
    return [file.of(node) for node in nodes]


def _add_controller(controller: Parameters, draft: Draft) -> None:
    for name in ("wheel_radius", "wheel_separation"):
        if (length_m := controller.number(name) or 0) > 0:
            draft.add(f"{name}_m", length_m, controller.source(name))
    may_be_humble = not any(name.endswith(_SINCE_JAZZY) for name in controller.values)
    for parameters, keys in _CONTROLLER_LIMITS.items():
        for axis, key in zip(("linear.x", "angular.z"), keys, strict=True):
            names = [f"{axis}.{parameter}" for parameter in parameters]
            given = [name for name in names if controller.number(name) is not None]
            switch = f"has_{parameters[-1].removeprefix('max_')}_limits"
            is_on = controller.flag(f"{axis}.{switch}")
            if is_on is False or names[-1] not in given:
                continue
            guessed = may_be_humble and not is_on
            source = controller.source(given[0]) + guessed * f", which on Humble needs {switch}"
            draft.limit(key, controller.number(given[0]), source, guessed=guessed)


def _add_plugin(plugin: ET.Element, draft: Draft) -> None:
    def source(tag: str) -> str:
        return f"<{tag}> of the URDF's drive plugin"

    for tag, key, share in (
        ("wheel_separation", "wheel_separation_m", 1),
        ("wheelSeparation", "wheel_separation_m", 1),
        ("wheel_radius", "wheel_radius_m", 1),
        ("wheel_diameter", "wheel_radius_m", 0.5),
        ("wheelDiameter", "wheel_radius_m", 0.5),
    ):
        if (length_m := _tag(plugin, tag) or 0) > 0:
            draft.add(key, share * length_m, source(tag))
    if "gazebo_ros" in plugin.get("filename", ""):  # Classic's plugin ignores the tags below.
        return
    for tag, keys in _PLUGIN_LIMITS.items():
        if plugin.find(tag) is None:
            tag = re.sub("_(linear|angular)", "", tag)  # Such as <max_velocity>, which is for both.
        for key in keys:
            draft.limit(key, _tag(plugin, tag), source(tag))


def _tag(plugin: ET.Element, tag: str) -> float | None:
    text = (plugin.findtext(tag) or "").strip()
    if not text or text.lstrip("+-").lower() == "inf":
        return None
    return numbers(plugin, tag, [0.0])[0]

"""Reads what drives a URDF's wheels: a Gazebo plugin, or a controller of ros2_control."""

import re
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

from ddpg_nav.config.robot import load_robot
from ddpg_nav.description.draft import Draft, UnsupportedBaseError
from ddpg_nav.description.packages import find_file, why_missing
from ddpg_nav.description.parameters import Parameter, ParameterFile, Parameters
from ddpg_nav.description.urdf import Urdf
from ddpg_nav.util.errors import UserError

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
_WHEEL_SIZES = {  # For each parameter, the profile's key and the share of it that this is.
    "wheel_separation": ("wheel_separation_m", 1),
    "wheelSeparation": ("wheel_separation_m", 1),
    "wheel_radius": ("wheel_radius_m", 1),
    "wheel_diameter": ("wheel_radius_m", 0.5),
    "wheelDiameter": ("wheel_radius_m", 0.5),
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


def read_controllers(urdf: Urdf, file: Path | None, namespace: str, draft: Draft) -> list[str]:
    """Add the wheels' sizes and the limits that are declared, and return the wheels' joints.

    A `file` of ros2_control's parameters takes the place of those that the URDF names for Gazebo.
    It raises a `UserError` for another kind of base.
    """
    joints, kinds = [], []
    for path in [file] if file else _parameter_files(urdf, draft):
        parameters = ParameterFile(path, namespace)
        kinds += [str(value) for key, value in parameters.keys.items() if key.endswith(".type")]
        controllers = _diff_drive_controllers(parameters)
        if file and not controllers:
            raise UserError(f"{file} has no diff_drive_controller with left_wheel_names")
        for controller in controllers:
            joints += controller["left_wheel_names"].names + controller["right_wheel_names"].names
            _add_wheel_sizes(controller, draft)
            _add_controller_limits(controller, draft)
    for plugin in _drive_plugins(urdf):
        joints += [(tag.text or "").strip() for tag in plugin if _JOINT_TAG.fullmatch(tag.tag)]
        _add_wheel_sizes(_tags_of(plugin), draft)
        if "gazebo_ros" not in plugin.get("filename", ""):  # Classic's plugin ignores these.
            _add_plugin_limits(_tags_of(plugin), draft)
    kinds += [plugin.get("filename", "") for plugin in urdf.root.findall("gazebo/plugin")]
    for kind, pattern in _OTHER_KINDS.items():
        if not joints and (named := next(filter(pattern.search, kinds), None)):
            raise UnsupportedBaseError(kind, f"its URDF drives it with {named}")
    for beginning, name in _TURTLEBOTS.items():
        if urdf.root.get("name", "").startswith(beginning):
            for key in _SPEEDS:
                draft.limit(key, getattr(load_robot(name), key), f"the firmware of a {beginning}")
    return joints


def add_wheel_acceleration(urdf: Urdf, draft: Draft) -> None:
    """Add the one limit of Gazebo Classic's plugin, once the draft has the wheels' separation."""
    source = "the wheel acceleration of the URDF's drive plugin"
    for tags in map(_tags_of, _drive_plugins(urdf)):
        # Whatever its documentation says of the unit, it ramps the speed of the wheel's rim.
        accel_mps2 = tags["max_wheel_acceleration"].number or tags["wheelAcceleration"].number or 0
        for key in ("linear_accel_mps2", "linear_decel_mps2", "reverse_decel_mps2"):
            draft.limit(key, accel_mps2, source)
        if track := draft.values.get("wheel_separation_m"):
            for key in ("angular_accel_radps2", "angular_decel_radps2"):
                draft.limit(key, 2 * accel_mps2 / track.value, source)


def _parameter_files(urdf: Urdf, draft: Draft) -> Iterator[Path]:
    """Yield the controllers' files, which the URDF names only in a plugin for Gazebo."""
    for element in urdf.root.findall("gazebo/plugin/parameters"):
        uri = (element.text or "").strip()
        if path := find_file(uri, urdf.file):
            yield path
        elif uri:
            cause = why_missing(uri, urdf.file)
            draft.warn(f"The parameters of ros2_control are left out: {cause}.")


def _diff_drive_controllers(file: ParameterFile) -> list[Parameters]:
    """A controller has a name of the user's choice, so it is known by its parameters."""
    ending = ".ros__parameters.left_wheel_names"
    headings = [key.removesuffix(ending) for key in file.keys if key.endswith(ending)]
    nodes = dict.fromkeys(re.split(r"[./]", heading)[-1] for heading in headings)
    return [file.of(node) for node in nodes]


def _drive_plugins(urdf: Urdf) -> list[ET.Element]:
    plugins = urdf.root.findall("gazebo/plugin")
    return [plugin for plugin in plugins if _DIFFERENTIAL.search(plugin.get("filename", ""))]


def _tags_of(plugin: ET.Element) -> Parameters:
    texts = {tag.tag: (tag.text or "").strip() or None for tag in plugin}
    return Parameters(
        (tag, Parameter(text, f"<{tag}> of the URDF's drive plugin")) for tag, text in texts.items()
    )


def _add_wheel_sizes(drive: Parameters, draft: Draft) -> None:
    for name, (key, share) in _WHEEL_SIZES.items():
        if (length_m := drive[name].number or 0) > 0:
            draft.add(key, share * length_m, drive[name].source)


def _add_controller_limits(controller: Parameters, draft: Draft) -> None:
    may_be_humble = not any(name.endswith(_SINCE_JAZZY) for name in controller)
    for names, keys in _CONTROLLER_LIMITS.items():
        switch = f"has_{names[-1].removeprefix('max_')}_limits"
        for axis, key in zip(("linear.x", "angular.z"), keys, strict=True):
            limits = [controller[f"{axis}.{name}"] for name in names]
            is_on = controller[f"{axis}.{switch}"].flag
            if is_on is not False and limits[-1].number is not None:
                limit = next(each for each in limits if each.number is not None)
                guessed = may_be_humble and not is_on
                doubt = f", which on Humble needs {switch}" if guessed else ""
                draft.limit(key, limit.number, limit.source + doubt, guessed=guessed)


def _add_plugin_limits(tags: Parameters, draft: Draft) -> None:
    for name, keys in _PLUGIN_LIMITS.items():
        # A tag such as <max_velocity> is for both.
        limit = tags.get(name) or tags[re.sub("_(linear|angular)", "", name)]
        for key in keys:
            draft.limit(key, limit.number, limit.source)

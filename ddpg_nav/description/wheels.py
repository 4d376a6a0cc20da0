"""Finds a URDF's driven wheels, and from them the middle of the axle and the floor."""

import math
import re
import xml.etree.ElementTree as ET
from typing import NamedTuple

import numpy as np

from ddpg_nav.description.draft import UnsupportedBaseError
from ddpg_nav.description.urdf import Urdf, attribute
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.sdf_poses import numbers

_PARALLEL_COSINE = 0.98  # About 11 degrees, which allows for camber.
_UPRIGHT_SINE = 0.5  # A wheel's axis is within 30 degrees of level.
_TURNING = ("continuous", "revolute")
_OFF_CENTRE_M = 0.01  # A left and a right wheel are at least this far apart.
_SAME_SIZE = 0.9  # A wheel smaller than this share of the largest is taken for an idler.
_IDLER = re.compile(r"cast[eo]r|swivel|passive|idler", re.IGNORECASE)
_SIDEWAYS_WHEEL = re.compile(r"mecanum|omni", re.IGNORECASE)


class Wheel(NamedTuple):
    """A wheel in the frame of the base link."""

    joint: str
    link: str
    centre: Array  # x, y and z in metres.
    radius_m: float  # It is 0 if the wheel has no shape.
    axis: Array


def driven_wheels(urdf: Urdf, named_joints: list[str]) -> list[Wheel]:
    """Return the wheels that a controller names, or else those that look driven. It may be none.

    Raises a `UserError` if they are not those of a differential drive.
    """
    if named_joints and set(named_joints) <= urdf.joints.keys():
        wheels = [_wheel(urdf, urdf.joints[name]) for name in dict.fromkeys(named_joints)]
    else:
        # A URDF that only serves TF may have its wheels on fixed joints.
        wheels = _likely_wheels(urdf, _TURNING) or _likely_wheels(urdf, ("fixed",))
        _check_kind(urdf, wheels)
    for wheel in wheels:
        if abs(wheel.axis[1]) < _PARALLEL_COSINE:
            raise UserError(
                f"the wheel {wheel.link} does not roll along the x axis of {urdf.base_link}. "
                "Turn that link so that x points ahead and z up, as REP 103 asks"
            )
    return wheels if wheels and separation_m(wheels) > _OFF_CENTRE_M else []


def separation_m(wheels: list[Wheel]) -> float:
    """Return the distance from the leftmost wheel's centre to the rightmost's."""
    return float(np.ptp([wheel.centre[1] for wheel in wheels]))


def wheel_limit_radps(urdf: Urdf, wheels: list[Wheel]) -> float:
    """Return the lowest limit on the speed of these wheels' joints, or infinity."""
    names = [wheel.joint for wheel in wheels]
    limits = [attribute(urdf.joints[name].find("limit"), "velocity", [0.0], name) for name in names]
    for joint in urdf.root.findall("ros2_control/joint"):
        if joint.get("name") in names:
            limits.append(numbers(joint, "command_interface[@name='velocity']/*[@name='max']", [0]))
    return min((limit for (limit,) in limits if limit > 0), default=math.inf)


def axle_origin(urdf: Urdf, wheels: list[Wheel], radius_m: float) -> Array:
    """Return the point on the floor that the robot turns about, in the frame of the base link.

    `radius_m` serves for wheels that have no shape, and is 0 if it is not known.
    """
    origin = np.mean([wheel.centre for wheel in wheels], axis=0) if wheels else np.zeros(3)
    if wheels and (radius_m := wheels[0].radius_m or radius_m):
        origin[2] -= radius_m
    else:
        origin[2] = 0.0 if urdf.base_link.endswith("footprint") else _lowest_m(urdf)
    return origin


def _lowest_m(urdf: Urdf) -> float:
    return min((shape.points[:, 2].min() for shape in urdf.shapes), default=0.0)


def _wheel(urdf: Urdf, joint: ET.Element) -> Wheel:
    link = urdf.child_of(joint)
    centre, radius_m = urdf.poses[link][:3, 3].copy(), 0.0
    if shapes := [shape.points for shape in urdf.shapes_of[link]]:
        points = np.vstack(shapes)
        low, high = points.min(axis=0), points.max(axis=0)
        centre[1] = (low[1] + high[1]) / 2  # The joint is often at the wheel's inner face.
        radius_m = (high[2] - low[2]) / 2
    axis = np.array([0.0, 1.0, 0.0]) if joint.get("type") == "fixed" else urdf.axis_of(joint)
    return Wheel(joint.get("name", ""), link, centre, radius_m, axis)


def _likely_wheels(urdf: Urdf, joint_types: tuple[str, ...]) -> list[Wheel]:
    """Return the largest of the wheels on joints of these types, without the casters."""
    candidates, floor_m = [], _lowest_m(urdf)
    swivels = urdf.nearest_joints(lambda joint: _turns_about_the_vertical(urdf, joint))
    for joint in urdf.joints.values():
        wheel = _wheel(urdf, joint)
        if joint.get("type") not in joint_types or abs(wheel.axis[2]) > _UPRIGHT_SINE:
            continue
        names = f"{wheel.joint} {wheel.link}"
        # A carelessly modelled part may reach below the floor, so this allows a whole radius.
        is_low = wheel.centre[2] - floor_m < 2 * wheel.radius_m
        if "wheel" not in names.lower() and not (is_low and joint.get("type") in _TURNING):
            continue
        swivel = swivels.get(urdf.parent_of(joint))
        if swivel is not None and _steers(urdf, swivel):
            raise UnsupportedBaseError(
                "car-like, or a swerve drive", f"its joint {swivel.get('name')} steers a wheel"
            )
        if swivel is None and not _IDLER.search(names):
            candidates.append(wheel)
    largest_m = max((wheel.radius_m for wheel in candidates), default=0)
    return [wheel for wheel in candidates if wheel.radius_m >= _SAME_SIZE * largest_m]


def _turns_about_the_vertical(urdf: Urdf, joint: ET.Element) -> bool:
    return joint.get("type") in _TURNING and abs(urdf.axis_of(joint)[2]) > _PARALLEL_COSINE


def _steers(urdf: Urdf, swivel: ET.Element) -> bool:
    """Tell a steering joint from a caster's, which turns freely all the way round."""
    name = swivel.get("name", "")
    commanded = urdf.root.findall("ros2_control/joint[command_interface]")
    if name in [joint.get("name") for joint in commanded]:
        return True
    if _IDLER.search(name):
        return False
    limit = swivel.find("limit")
    (lower,), (upper,) = (attribute(limit, end, [0.0], name) for end in ("lower", "upper"))
    return "steer" in name.lower() or (swivel.get("type") == "revolute" and upper - lower < math.pi)


def _check_kind(urdf: Urdf, wheels: list[Wheel]) -> None:
    if any(abs(wheel.axis @ wheels[0].axis) < _PARALLEL_COSINE for wheel in wheels):
        raise UnsupportedBaseError("holonomic", "its wheels' axes are not parallel")
    if len(wheels) == 2:  # Whatever they are called, and however Gazebo moves them.
        return
    for wheel in wheels:
        meshes = [mesh.get("filename", "") for mesh in urdf.links[wheel.link].iter("mesh")]
        names = [wheel.link, *(mesh.rpartition("/")[2] for mesh in meshes)]
        if named := next(filter(_SIDEWAYS_WHEEL.search, names), None):
            raise UnsupportedBaseError("holonomic", f"it has a wheel called {named}")
    for plugin in urdf.root.findall("gazebo/plugin"):
        if "planar_move" in (library := plugin.get("filename", "")):
            raise UnsupportedBaseError("holonomic", f"its URDF drives it with {library}")

"""Builds small URDF files for tests."""

import math
from pathlib import Path

WHEEL = '<cylinder radius="0.1" length="0.04"/>'
ON_ITS_SIDE = f"{math.pi / 2} 0 0"


def link(name, shape="", xyz="0 0 0", rpy="0 0 0", mass=0, tag="collision"):
    part = f'<{tag}><origin xyz="{xyz}" rpy="{rpy}"/><geometry>{shape}</geometry></{tag}>'
    inertial = f'<inertial><mass value="{mass}"/></inertial>'
    return f'<link name="{name}">{part * bool(shape)}{inertial * bool(mass)}</link>\n'


def joint(child, xyz, rpy="0 0 0", kind="fixed", parent="base_link", axis="0 1 0", more=""):
    return (
        f'<joint name="{child}_joint" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{xyz}" rpy="{rpy}"/><axis xyz="{axis}"/>{more}</joint>\n'
    )


def wheel(name, xyz, shape=WHEEL, **options):
    return link(name, shape, rpy=ON_ITS_SIDE, mass=1) + joint(
        name, xyz, kind="continuous", **options
    )


def lidar(
    name="laser", xyz="0.3 0 0.05", rpy="0 0 0", degrees=(-135, 135), beams=271, kind="ray", more=""
):
    block = "lidar" if "lidar" in kind else "ray"
    first, last = map(math.radians, degrees)
    angles = (
        f"<samples>{beams}</samples><min_angle>{first}</min_angle><max_angle>{last}</max_angle>"
    )
    scan = (
        f"<scan><horizontal>{angles}</horizontal></scan><range><min>0.1</min><max>12</max></range>"
    )
    sensor = f'<sensor name="s" type="{kind}">{more}<{block}>{scan}</{block}></sensor>'
    return link(name) + joint(name, xyz, rpy) + f'<gazebo reference="{name}">{sensor}</gazebo>\n'


def plugin(library, **tags):
    inner = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags.items())
    return f'<gazebo><plugin name="p" filename="{library}">{inner}</plugin></gazebo>\n'


def robot(*parts):
    return f'<robot name="cart" xmlns:xacro="http://www.ros.org/wiki/xacro">\n{"".join(parts)}</robot>\n'


# A box of 0.7 by 0.5 m. Its centre is 0.2 m above the floor, and 0.15 m ahead of the axle.
BOX = link("base_link", '<box size="0.7 0.5 0.2"/>', mass=20)
WHEELS = wheel("left", "-0.15 0.2 -0.1") + wheel("right", "-0.15 -0.2 -0.1")
CORNERS = {(0.5, 0.25), (0.5, -0.25), (-0.2, 0.25), (-0.2, -0.25)}
JOINTS = {"left_joint": "left_joint", "right_joint": "right_joint"}


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def corners(profile):
    return set(map(tuple, profile.robot.corners.tolist()))


def braking(robot):
    """Forwards, in reverse, and in a turn."""
    (forwards, turning), (backwards, _) = robot.braking([[1, 1], [-1, -1]])
    return forwards, backwards, turning


def guessed(profile):
    return {key for key, entry in profile.draft.values.items() if entry.guessed}


def warned(profile, words):
    return any(words in warning for warning in profile.draft.warnings)

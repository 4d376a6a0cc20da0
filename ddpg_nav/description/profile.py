"""Puts a profile together from a URDF, Nav2's parameters and a running robot, or any of them."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ddpg_nav.config.files import validate
from ddpg_nav.config.robot import CLOUD_TOPICS, LIDAR_KEYS, SCAN_TOPICS, Robot
from ddpg_nav.description import guesses
from ddpg_nav.description.body import Body, add_base_frame
from ddpg_nav.description.draft import Draft, UnsupportedBaseError
from ddpg_nav.description.footprint import add_footprint
from ddpg_nav.description.lidars import (
    UrdfLidar,
    add_sensor,
    add_urdf_lidar,
    apart_from,
    best_ahead,
)
from ddpg_nav.description.nav2_params import Nav2Footprint, Nav2Params
from ddpg_nav.description.running_robot import RunningRobot, add_running_lidar
from ddpg_nav.description.shadows import narrow_view
from ddpg_nav.description.xacro_file import read_urdf
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.xml_file import parse_xml


class Profile(NamedTuple):
    """A profile, with where its values came from and what else its picture shows."""

    robot: Robot
    draft: Draft
    body: Body | None
    nav2_footprint: Nav2Footprint | None
    unused_lidars: list[UrdfLidar]


def build_profile(
    name: str,
    *,
    urdf: Path | None = None,
    xacro_arguments: Mapping[str, str] | None = None,
    nav2_params: Path | None = None,
    controllers: Path | None = None,
    running: RunningRobot | None = None,
    namespace: str = "",
) -> Profile:
    """Read the sources that are given, and guess the rest. A URDF file beats `robot_description`.

    `namespace` picks the robot in a parameter file that has several.
    """
    draft, body = Draft(), None
    description = running.description if running else ""
    if urdf or description:
        file = urdf or Path("robot_description")
        root = (
            read_urdf(urdf, xacro_arguments or {})
            if urdf
            else parse_xml(description.encode(), file)
        )
        try:
            body = Body(root, file, controllers, namespace, draft)
        except UnsupportedBaseError:
            raise
        except UserError as error:
            raise UserError(f"{file}: {str(error).rstrip('.')}.") from error
        add_base_frame(draft, body, running.base_frame if running else "")
    elif controllers:
        raise UserError("--controllers names the joints of a URDF, so give --urdf too.")
    elif running:
        draft.warn("Nothing was heard on robot_description.")

    footprint = None
    if nav2_params:
        nav2 = Nav2Params(nav2_params, namespace)
        _check_kind(nav2, body, draft)
        nav2.add_limits(draft)
        footprint = nav2.footprint(body)
    add_footprint(draft, body, footprint)
    unused_lidars = _add_lidars(draft, body, running)
    guesses.guess_body(draft)
    guesses.guess_limits(draft, body.wheel_limit_radps if body else math.inf)
    return Profile(_validated(name, draft), draft, body, footprint, unused_lidars)


def _check_kind(nav2: Nav2Params, body: Body | None, draft: Draft) -> None:
    """One Nav2 file may serve several kinds of base, so the URDF's own controller decides."""
    try:
        nav2.check_kind()
    except UnsupportedBaseError as error:
        if not (body and body.is_differential):
            raise
        draft.warn(f"The URDF has a differential drive, although {error.evidence}.")


def _add_lidars(draft: Draft, body: Body | None, running: RunningRobot | None) -> list[UrdfLidar]:
    """Add the lidars that were heard, then the URDF's other level ones. Return those left out."""
    left, heard = body.lidars if body else [], running.lidars if running else []
    names = []  # The frame or the link of each.
    for index, key in enumerate(LIDAR_KEYS):
        if running and index < len(heard):
            names.append(heard[index].frame)
            if lidar := add_running_lidar(draft, key, heard[index], running.base_frame, body, left):
                add_sensor(draft, key, lidar)  # It only fills in the ranges that the scans lack.
        elif lidar := best_ahead(left):
            names.append(lidar.link)
            add_urdf_lidar(draft, key, lidar)
        elif index:  # A profile always has the first.
            break
        left = apart_from(lidar, left) if lidar else left
        is_placed = f"{key}.z_m" in draft.values
        guesses.guess_lidar(draft, key)
        if body and is_placed and not (lidar and lidar.is_camera):
            narrow_view(draft, key, body.shapes)
    _warn_of_lidars(draft, names, left, running.unused_topics if running else ())
    return left


def _warn_of_lidars(
    draft: Draft, names: list[str], left_out: list[UrdfLidar], unused_topics: Sequence[str]
) -> None:
    if not names:
        draft.warn(
            "No level lidar was found, so all of `lidar` is a guess. Correct it, or add --real. "
            "A xacro file may need --xacro-arg to include its lidar."
        )
    if len(names) > 1:
        are_clouds = [f"{key}.layers" in draft.values for key in LIDAR_KEYS]
        kinds = [CLOUD_TOPICS if is_cloud else SCAN_TOPICS for is_cloud in are_clouds]
        topics = ", ".join(f"{name} on {kinds[index][index]}" for index, name in enumerate(names))
        draft.warn(
            f"The real robot drives only while every lidar sends: {topics}. Remap those topics, "
            "as with --ros-args -r scan_2:=TOPIC, or take out a lidar that it does not have."
        )
    if left_out:
        links = ", ".join(each.link for each in left_out)
        draft.warn(
            f"A profile holds up to {len(LIDAR_KEYS)} level lidars, so it leaves out {links}."
        )
    if unused_topics:
        draft.warn(
            f"The scans on {', '.join(unused_topics)} were not read. If they are a further "
            "lidar's, remap scan_2 to them, then scan_3, as with --ros-args -r scan_2:=TOPIC."
        )


def _validated(name: str, draft: Draft) -> Robot:
    keys = {key: entry.value for key, entry in draft.values.items()}
    try:
        robot = validate(Robot, {"name": name} | keys, "The profile")
    except UserError as error:
        sources = [entry.source for key, entry in draft.values.items() if f" {key} =" in str(error)]
        raise UserError(f"{error} That is from {sources[0]}." if sources else str(error)) from error
    if contradiction := next(robot.contradictions(), None):
        sources = [
            f"{key} is from {entry.source}."
            for key, entry in draft.values.items()
            if key in contradiction or key in ("radius_m", "footprint_m")
        ]
        problem = f"The profile would contradict itself: {contradiction}."
        raise UserError(" ".join([problem, *sources, *draft.warnings]))
    return robot

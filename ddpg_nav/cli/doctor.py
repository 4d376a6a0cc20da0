"""`ddpg-nav doctor`."""

import json
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from ddpg_nav.cli import options
from ddpg_nav.cli.running import robot_node, ros_arguments
from ddpg_nav.config.robot import load_robot
from ddpg_nav.policy.loading import SHIPPED_POLICIES, read_policy
from ddpg_nav.robot.doctor.findings import LISTEN_S, DoctorCommand, Finding
from ddpg_nav.ros.gazebo.installed import classic_gazebo, modern_gazebo, outdated_bridge
from ddpg_nav.util.errors import UserError, require_ros

_LISTEN_RANGE_S = (2, 120)
_EXIT_CODES = {"problem": 1, "unknown": 3}  # The worst first. A mistake in the command gives 2.
_NEEDS = (
    (
        "training",
        "torch numba gymnasium matplotlib scipy shapely PIL",
        "pip install -r requirements.txt",
    ),
    ("bags", "rosbags", "pip install rosbags"),
    (
        "ROS 2",
        "rclpy sensor_msgs nav_msgs diagnostic_msgs std_srvs visualization_msgs",
        "Source ROS's setup.bash.",
    ),
    ("goals in other frames", "tf2_ros", "apt install ros-$ROS_DISTRO-tf2-ros-py"),
    ("the navigate_to_pose action", "nav2_msgs", "apt install ros-$ROS_DISTRO-nav2-msgs"),
)


def _check_gazebos() -> Iterator[Finding]:
    gazebos = {"gazebo": modern_gazebo(), "classic": classic_gazebo()}
    if not any(gazebo.present for gazebo in gazebos.values()):
        reasons = ", and ".join(gazebo.missing for gazebo in gazebos.values())
        yield Finding("warning", reasons, "Only `--sim gazebo` or `classic` needs one.")
    for sim, gazebo in gazebos.items():
        if not gazebo.missing:
            yield Finding("ok", f"`--sim {sim}` uses {gazebo.description}")
        elif gazebo.present:
            yield Finding("warning", gazebo.missing, f"Only `--sim {sim}` needs that.")
    if gazebos["gazebo"].bridge and (version := outdated_bridge()):
        yield Finding(
            "warning",
            f"ros_gz_bridge {version} cannot teleport, so resets go through the slow `gz service`",
            "Upgrade it to 1.0.11 or newer.",
        )


def _check_installation() -> Iterator[Finding]:
    yield Finding("ok", f"Python {sys.version.split()[0]} at {sys.executable}")
    for purpose, modules, fix in _NEEDS:
        if missing := [module for module in modules.split() if not find_spec(module)]:
            yield Finding("warning", f"{', '.join(missing)} missing, for {purpose}", fix)
        else:
            yield Finding("ok", f"all is installed for {purpose}")
    yield from _check_gazebos()
    try:
        for name in SHIPPED_POLICIES:
            read_policy(name)
        yield Finding("ok", "the shipped policies load")
    except UserError as error:
        yield Finding("problem", str(error), "Install ddpg_nav again.")


def _check_options(command: DoctorCommand, robot: str) -> None:
    """Refuse what can be refused before anyone has driven the robot for it."""
    least_s, most_s = _LISTEN_RANGE_S
    if not least_s <= command.seconds <= most_s:
        raise UserError(f"--seconds must be from {least_s} to {most_s}.")
    load_robot(robot)
    if command.out:
        require_ros()
        options.new_file(Path(command.out), "--out")


def _print(finding: Finding) -> None:
    print(f"{finding.level:8} {finding.text}")
    if finding.fix:
        print(f"{'':8} {'Next' if finding.level == 'ok' else 'Fix'}: {finding.fix}")
    if finding.command:
        print(f"{'':10} {finding.command}")


def doctor(
    robot: options.Robot = None,
    config: options.Config = "",
    assignments: options.Assignments = None,
    seconds: Annotated[
        float,
        Option(metavar="S", help="Listen this long. Drive the robot meanwhile to check more."),
    ] = LISTEN_S,
    out: Annotated[
        str, Option(metavar="F", help="Write the robot's profile, corrected by what was heard.")
    ] = "",
    as_json: options.Json = False,
) -> None:
    """Check the installation and, without moving it, the robot.

    Exits with 1 on a problem, and with 3 on a sign of one that a robot at rest cannot settle.
    """
    settings = options.settings_from(config, assignments, robot=robot)
    command = DoctorCommand(
        robot or "", config, tuple(assignments or ()), seconds, out, tuple(ros_arguments()[1:])
    )
    _check_options(command, settings.robot)
    findings = list(_check_installation())
    if find_spec("rclpy"):
        from ddpg_nav.ros.robot.doctor import Doctor

        with robot_node("ddpg_nav_doctor", settings) as (node, settings):
            findings += Doctor(node, settings, command).findings()
    if as_json:
        print(json.dumps([finding._asdict() for finding in findings], indent=2))
    else:
        for finding in findings:
            _print(finding)
    for level, code in _EXIT_CODES.items():
        if any(finding.level == level for finding in findings):
            raise Exit(code)

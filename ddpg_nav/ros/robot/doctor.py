"""Listens to a running robot for `ddpg-nav doctor`, and has it judged. It publishes nothing."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from ddpg_nav.config.robot import SCAN_TOPICS, Robot, load_robot, save_robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.perception.scan import Scan
from ddpg_nav.robot.doctor.findings import LISTEN_S, DoctorCommand, Finding
from ddpg_nav.robot.doctor.profile import corrected, judge_name, judge_profile
from ddpg_nav.robot.doctor.recording import HeardCommand, HeardOdometry, HeardScan, Recording
from ddpg_nav.robot.doctor.sensors import judge_rate, judge_scans, judge_together
from ddpg_nav.ros.clock import stamp_now_s
from ddpg_nav.ros.cmd_vel import command_of, listeners, not_simulated
from ddpg_nav.ros.robot.doctor_graph import (
    check_base,
    check_further_lidars,
    check_turtlebot4,
    check_wiring,
    no_robot,
)
from ddpg_nav.ros.robot.sensors import DISCOVERY_S, Sensors
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.log import logger

_LEAST_SCAN_HZ = 4.0
_LEAST_ODOMETRY_HZ = 9.0
_COMMAND_TYPES = {"geometry_msgs/msg/Twist": Twist, "geometry_msgs/msg/TwistStamped": TwistStamped}


def check_robot(node: Node, settings: Settings, command: DoctorCommand) -> list[Finding]:
    """Listen to the robot, and return what is right and wrong with it."""
    sensors = Sensors(node)
    if settings.robot:
        sensors.use_profile(load_robot(settings.robot))
    # The guard finds some faults only once its timeout has passed.
    recordings = _listen(node, sensors, max(command.seconds, settings.guard.sensor_timeout_s + 1))
    recording, out = recordings[0], command.out
    if not (recording.scans or recording.odometry) and (absent := no_robot(node)):
        findings = [absent]
    else:
        findings = list(check_wiring(node, sensors, recording, command))
        findings += check_further_lidars(node, sensors, command)
        findings += _check_rates(node, sensors, recordings, settings, command)
        findings += check_base(node, recording, settings, command)
    if all(each.scans for each in recordings):
        findings += _check_sensors(node, sensors, recordings, settings, command)
    if out and not Path(out).expanduser().exists():
        findings.append(Finding("problem", f"{out} was not written", "Mend the rest first."))
    return findings


def _listen(node: Node, sensors: Sensors, seconds: float) -> list[Recording]:
    """Wait a little for the sensors, and then record for `seconds` if any has been heard.

    There is a recording for each lidar. They share their odometry and their commands.
    """
    recording = Recording()
    recordings = [recording, *(replace(recording, scans=[]) for _ in sensors.lidars[1:])]
    epoch_s = time.time() - time.monotonic()  # So that a clock being set makes no gap.

    def now_s() -> float:
        return stamp_now_s(node) if sensors.clock.is_simulated else epoch_s + time.monotonic()

    def on_scan(index: int, scan: Scan) -> None:
        recordings[index].scans.append(HeardScan(now_s(), scan.stamp or 0.0, scan))

    def on_odometry(stamp_s: float, pose: Array, velocity: Array) -> None:
        recording.odometry.append(HeardOdometry(now_s(), stamp_s, pose, velocity))

    def on_command(message: Any) -> None:
        command = command_of(message)
        recording.commands.append(HeardCommand(now_s(), command))

    def spin(for_s: float, is_done: Callable[[], object] = bool) -> None:
        until_s = time.monotonic() + for_s
        while time.monotonic() < until_s and not is_done():
            node.executor.spin_once(0.05)

    sensors.on_scan, sensors.on_odometry = on_scan, on_odometry
    spin(DISCOVERY_S, lambda: all(each.scans and each.odometry for each in recordings))
    if recording.scans or recording.odometry:
        if kinds := sorted({base.topic_type for base in listeners(node)} & _COMMAND_TYPES.keys()):
            kind = _COMMAND_TYPES[kinds[0]]
            node.create_subscription(kind, "cmd_vel", on_command, qos_profile_sensor_data)
        logger.info(f"Listening for {seconds:g} s.")
        spin(seconds)
    return [replace(each, end_s=now_s()) for each in recordings]


def _check_rates(
    node: Node,
    sensors: Sensors,
    recordings: list[Recording],
    settings: Settings,
    command: DoctorCommand,
) -> Iterator[Finding]:
    streams = [
        (name, recording.gaps_s(recording.scans), _LEAST_SCAN_HZ)
        for name, recording in zip(SCAN_TOPICS, recordings, strict=False)
    ]
    streams.append(("odom", recordings[0].gaps_s(recordings[0].odometry), _LEAST_ODOMETRY_HZ))
    for name, gaps_s, least_hz in streams:
        if not len(gaps_s):
            continue
        topic = node.resolve_topic_name(name)
        label = "odometry from TF" if name == "odom" and sensors.odometry_from_tf else topic
        yield judge_rate(label, list(gaps_s), least_hz, settings.guard.sensor_timeout_s, command)
        publishers = node.get_publishers_info_by_topic(topic)
        if len(publishers) > 1:
            names = ", ".join(sorted(info.node_name for info in publishers))
            fix = "Stop all but one, or give each robot its own namespace."
            yield Finding("problem", f"{topic} has several publishers: {names}", fix)
        elif publishers:
            qos = publishers[0].qos_profile.reliability.name.lower().replace("_", " ")
            yield Finding("ok", f"{topic} is {qos}, which is compatible")


def _check_sensors(
    node: Node,
    sensors: Sensors,
    recordings: list[Recording],
    settings: Settings,
    command: DoctorCommand,
) -> Iterator[Finding]:
    found = sensors.recognised()
    robot = load_robot(settings.robot or (found[0] if found else ""))
    naming = judge_name(recordings[0], found, settings, command)
    yield naming
    if robot.name == "turtlebot4":
        yield from check_turtlebot4(node, settings, command)
    scans = list(_for_each_lidar(_check_scans, recordings, robot))
    yield from scans
    if any(each.level == "problem" for each in (naming, *scans)):
        return  # All that follows would only repeat it.
    if command.out and recordings[0].odometry:
        pairs = zip(recordings, robot.per_lidar(), strict=True)
        robot = robot.with_lidars([corrected(*pair, settings).lidar for pair in pairs])
        command = _write(robot, command)
        fix = "Give it as --robot from now on."
        yield Finding("ok", f"wrote {command.robot}, and judged the rest by it", fix, str(command))
    judge = partial(judge_profile, settings=settings, command=command)
    yield from _for_each_lidar(judge, recordings, robot)
    if recordings[0].odometry:
        bases = listeners(node)
        together = partial(
            judge_together,
            settings=settings.guard,
            command=command,
            simulated=bool(bases) and not not_simulated(node),
            stamped_commands=any(base.topic_type.endswith("Stamped") for base in bases),
        )
        yield from _for_each_lidar(together, recordings, robot)


def _for_each_lidar(
    judge: Callable[[Recording, Robot], Iterable[Finding]],
    recordings: list[Recording],
    robot: Robot,
) -> Iterator[Finding]:
    """Judge the robot with one lidar at a time. A finding that holds for only some names them."""
    found = [list(judge(*pair)) for pair in zip(recordings, robot.per_lidar(), strict=True)]
    for index, findings in enumerate(found):
        for finding in findings:
            if not all(finding in others for others in found):
                yield finding._replace(text=robot.about_lidar(index, finding.text))
            elif not index:
                yield finding


def _check_scans(recording: Recording, robot: Robot) -> Iterator[Finding]:
    if not recording.scans[-1].scan.mount:
        yield Finding(
            "warning",
            "TF does not place the lidar, so the profile's mounting is used",
            "Run robot_state_publisher, as the bring-up does, and install tf2_ros.",
        )
    yield judge_scans(recording, robot)


def _write(robot: Robot, command: DoctorCommand) -> DoctorCommand:
    """Write the profile of `--out`, and return the command that uses it."""
    save_robot(robot, Path(command.out).expanduser())
    return replace(command, robot=command.out, out="", seconds=LISTEN_S)

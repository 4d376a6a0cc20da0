"""Listens to a running robot for `ddpg-nav doctor`, and has it judged. It publishes nothing."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from ddpg_nav.config.robot import Robot, load_robot, save_robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.perception.clouds import cloud_in
from ddpg_nav.perception.scan import Scan
from ddpg_nav.robot.doctor.clouds import judge_floor
from ddpg_nav.robot.doctor.findings import LISTEN_S, DoctorCommand, Finding
from ddpg_nav.robot.doctor.profile import corrected, judge_name, judge_profile
from ddpg_nav.robot.doctor.recording import HeardCommand, HeardOdometry, HeardScan, Recording
from ddpg_nav.robot.doctor.sensors import judge_rate, judge_scans, judge_together
from ddpg_nav.ros.clock import stamp_now_s
from ddpg_nav.ros.cmd_vel import TYPES, command_of, kinds_taken, listeners, not_simulated
from ddpg_nav.ros.graph import DISCOVERY_S, spin_for, spin_until
from ddpg_nav.ros.robot import doctor_graph, turtlebot4
from ddpg_nav.ros.robot.sensors import Sensors
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.log import logger

_LEAST_SCAN_HZ = 4.0
_LEAST_ODOMETRY_HZ = 9.0
_Judge = Callable[[Recording, Robot], Iterable[Finding]]


class Doctor:
    """Listens to a robot, and finds what is right and wrong with it."""

    def __init__(self, node: Node, settings: Settings, command: DoctorCommand) -> None:
        self._node, self._settings, self._command = node, settings, command
        self._sensors = sensors = Sensors(node)
        if settings.robot:
            sensors.use_profile(load_robot(settings.robot))
        # There is a recording for each lidar. They share their odometry and their commands.
        self._first = Recording()
        self._recordings = [
            self._first,
            *(replace(self._first, scans=[]) for _ in sensors.lidars[1:]),
        ]
        self._epoch_s = time.time() - time.monotonic()  # So that a clock being set makes no gap.
        sensors.on_scan, sensors.on_odometry = self._on_scan, self._on_odometry
        self._newest: dict[str, Any] = {}  # Each topic's last message.
        sensors.on_message = self._newest.__setitem__

    def _now_s(self) -> float:
        is_simulated = self._sensors.clock.is_simulated
        return stamp_now_s(self._node) if is_simulated else self._epoch_s + time.monotonic()

    def _on_scan(self, index: int, scan: Scan) -> None:
        self._recordings[index].scans.append(HeardScan(self._now_s(), scan.stamp or 0.0, scan))

    def _on_odometry(self, stamp_s: float, pose: Array, velocity: Array) -> None:
        self._first.odometry.append(HeardOdometry(self._now_s(), stamp_s, pose, velocity))

    def _on_command(self, message: Any) -> None:
        self._first.commands.append(HeardCommand(self._now_s(), command_of(message)))

    def _listen(self) -> None:
        """Wait for the sensors, and then record for a while if any has been heard."""
        node, recordings = self._node, self._recordings
        spin_until(
            node, lambda: all(each.scans and each.odometry for each in recordings), DISCOVERY_S
        )
        if self._first.scans or self._first.odometry:
            if kinds := kinds_taken(node):
                node.create_subscription(
                    TYPES[kinds[0]], "cmd_vel", self._on_command, qos_profile_sensor_data
                )
            # The guard finds some faults only once its timeout has passed.
            seconds = max(self._command.seconds, self._settings.guard.sensor_timeout_s + 1)
            logger.info(f"Listening for {seconds:g} s.")
            spin_for(node, seconds)
        for recording in recordings:
            recording.end_s = self._now_s()

    def findings(self) -> Iterator[Finding]:
        """Listen, and then yield the lines of the report."""
        node, sensors, first, command = self._node, self._sensors, self._first, self._command
        self._listen()
        if not (first.scans or first.odometry) and (absent := doctor_graph.no_robot(node)):
            yield absent
        else:
            yield from doctor_graph.check_wiring(node, sensors, first, command)
            yield from doctor_graph.check_further_lidars(node, sensors, command)
            for lidar, recording in zip(sensors.lidars, self._recordings, strict=True):
                gaps_s = recording.gaps_s(recording.scans)
                yield from self._check_rate(lidar.name, gaps_s, _LEAST_SCAN_HZ)
            yield from self._check_rate("odom", first.gaps_s(first.odometry), _LEAST_ODOMETRY_HZ)
            yield from doctor_graph.check_base(node, first, self._settings, command)
        if all(each.scans for each in self._recordings):
            yield from self._check_sensors()
        if command.out and not Path(command.out).expanduser().exists():
            yield Finding("problem", f"{command.out} was not written", "Mend the rest first.")

    def _check_rate(self, name: str, gaps_s: Array, least_hz: float) -> Iterator[Finding]:
        if not len(gaps_s):
            return
        topic = self._node.resolve_topic_name(name)
        timeout_s = self._settings.guard.sensor_timeout_s
        label = "odometry from TF" if name == "odom" and self._sensors.odometry_from_tf else topic
        yield judge_rate(label, list(gaps_s), least_hz, timeout_s, self._command)
        publishers = self._node.get_publishers_info_by_topic(topic)
        if len(publishers) > 1:
            names = ", ".join(sorted(info.node_name for info in publishers))
            fix = "Stop all but one, or give each robot its own namespace."
            yield Finding("problem", f"{topic} has several publishers: {names}", fix)
        elif publishers:
            qos = publishers[0].qos_profile.reliability.name.lower().replace("_", " ")
            yield Finding("ok", f"{topic} is {qos}, which is compatible")

    def _check_sensors(self) -> Iterator[Finding]:
        node, settings, command = self._node, self._settings, self._command
        found = self._sensors.recognised()
        robot = load_robot(settings.robot or (found[0] if found else ""))
        naming = judge_name(self._first, found, settings, command)
        yield naming
        if robot.name == "turtlebot4":
            yield from turtlebot4.check_set_up(node, settings, command)
        scans = list(self._for_each_lidar(_check_scans, robot))
        scans += self._check_floors(robot)
        yield from scans
        if any(each.level == "problem" for each in (naming, *scans)):
            return  # All that follows would only repeat it.
        if command.out and self._first.odometry:
            pairs = zip(self._recordings, robot.per_lidar(), strict=True)
            robot = robot.with_lidars([corrected(*pair, settings).lidar for pair in pairs])
            save_robot(robot, Path(command.out).expanduser())
            command = replace(command, robot=command.out, out="", seconds=LISTEN_S)
            fix = "Give it as --robot from now on."
            yield Finding(
                "ok", f"wrote {command.robot}, and judged the rest by it", fix, str(command)
            )
        judge = partial(judge_profile, settings=settings, command=command)
        yield from self._for_each_lidar(judge, robot)
        if self._first.odometry:
            together = partial(
                judge_together,
                settings=settings.guard,
                command=command,
                simulated=bool(listeners(node)) and not not_simulated(node),
                stamped_commands="twist_stamped" in kinds_taken(node),
            )
            yield from self._for_each_lidar(together, robot)

    def _check_floors(self, robot: Robot) -> Iterator[Finding]:
        for index, lidar in enumerate(robot.lidars):
            heard = self._sensors.lidars[index]
            if lidar.is_cloud and heard.scan and not heard.scan.trouble:
                finding = judge_floor(cloud_in(self._newest[heard.topic]), lidar)
                yield finding._replace(text=robot.about_lidar(index, finding.text))

    def _for_each_lidar(self, judge: _Judge, robot: Robot) -> Iterator[Finding]:
        """Judge with one lidar at a time. A finding that holds for only some names them."""
        pairs = zip(self._recordings, robot.per_lidar(), strict=True)
        found = [list(judge(*pair)) for pair in pairs]
        for index, findings in enumerate(found):
            for finding in findings:
                if not all(finding in others for others in found):
                    yield finding._replace(text=robot.about_lidar(index, finding.text))
                elif not index:
                    yield finding


def _check_scans(recording: Recording, robot: Robot) -> Iterator[Finding]:
    if not recording.scans[-1].scan.mount:
        text = "TF does not place the lidar, so the profile's mounting is used"
        fix = "Run robot_state_publisher, as the bring-up does, and install tf2_ros."
        yield Finding("warning", text, fix)
    yield judge_scans(recording, robot)

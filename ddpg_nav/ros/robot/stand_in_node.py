"""The stand-in robot as a ROS node, in real time. Its sensor topics are best effort."""

import math
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import String

from ddpg_nav.env.snapshot import moved
from ddpg_nav.perception.scan import Scan, is_valid
from ddpg_nav.ros import messages
from ddpg_nav.ros.cmd_vel import command_of
from ddpg_nav.ros.robot.stand_in_truth import QUEUE, TOPIC, Truth
from ddpg_nav.ros.robot.trial_inputs import START_TOPIC
from ddpg_nav.ros.rviz import PeopleMarkers
from ddpg_nav.ros.simulation.sensor_messages import sensor_message
from ddpg_nav.ros.transforms import SimulatedFrames
from ddpg_nav.sim.stand_in import STEP_S, OdometryReading, StandIn
from ddpg_nav.sim.stand_in_lidar import LIDARS
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import frame_origin, from_local
from ddpg_nav.util.log import logger

_COMMAND_TIMEOUT_S = 0.5  # With `base-clock`, the base drops an older command.


class StandInNode:
    """Publishes a stand-in's sensors, and takes its commands."""

    def __init__(
        self, node: Node, stand_in: StandIn, base: Any = Twist, scan_topic: str = "scan"
    ) -> None:
        """`base` is the type that the base takes on `cmd_vel`, or None for no base yet."""
        self.node = node
        self.stand_in = stand_in
        self.real_time_factor = 1.0
        # Each may change a message, or drop it by giving None.
        self.edit_scan: Callable[[Any], Any] = lambda message: message
        self.edit_odometry: Callable[[Any], Any] = lambda message: message
        self.frames = list(messages.LIDAR_FRAMES)
        if stand_in.lidars[0].model is LIDARS["rplidar"]:
            self.frames[0] = "rplidar_link"
        faults, qos = stand_in.faults, qos_profile_sensor_data
        outputs = [
            (messages.SENSOR_TYPES[topic], scan_topic if topic == "scan" else topic)
            for topic in stand_in.robot.scan_topics
        ]
        if "point-cloud" in faults:
            outputs[-1] = PointCloud2, "points"
        self._scans = [node.create_publisher(kind, topic, qos) for kind, topic in outputs]
        if "tf-odometry" in faults:
            if not find_spec("tf2_msgs"):
                raise UserError("tf-odometry needs tf2_msgs: apt install ros-$ROS_DISTRO-tf2-msgs")
            self._send_odometry = SimulatedFrames(node, "tf", stand_in.robot).update
        else:
            self._send_odometry = node.create_publisher(Odometry, "odom", qos).publish
        self._truth = node.create_publisher(Odometry, "ground_truth", qos)
        self._people = PeopleMarkers(node, "people")
        self._told = node.create_publisher(String, TOPIC, QUEUE)
        self._encounters: list[Any] = []  # Of the steps that it has yet to tell of.
        node.create_subscription(PoseStamped, START_TOPIC, self._on_start, 1)
        self._lead_s = 0.0  # Of its stamps over the stand-in's own time.
        if "base-clock" in faults:
            self._lead_s = time.time() + faults["base-clock"] - stand_in.time_s
            base = base and TwistStamped
        if base:
            self.start_base(base)

    def start_base(self, kind: Any) -> None:
        """Subscribe to `cmd_vel` as this type, Twist or TwistStamped."""
        self.node.create_subscription(kind, "cmd_vel", self.on_command, 10)

    def on_command(self, message: Twist | TwistStamped) -> None:
        """Give the base a command, which it keeps until the next."""
        now_s = self.stand_in.time_s + self._lead_s
        if not self._lead_s or now_s - messages.stamp_s(message) < _COMMAND_TIMEOUT_S:
            self.stand_in.command = command_of(message)

    def _on_start(self, message: PoseStamped) -> None:
        """Move to a trial's start, as the operator would carry a real robot."""
        pose = messages.from_pose(message.pose)
        if math.isfinite(pose.sum()):
            self.stand_in.carry_to(pose)

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Step and publish in real time, until `should_stop`."""
        due_s = time.monotonic()
        struck = set(self.stand_in.faults)
        touches = False
        while not should_stop():
            self.node.executor.spin_once(max(due_s - time.monotonic(), 0))
            if time.monotonic() < due_s:
                continue
            due_s = max(due_s + STEP_S / self.real_time_factor, time.monotonic() - 4 * STEP_S)
            odometry, *scans = self.stand_in.step()
            self._encounters.append(self.stand_in.encounter.tolist())
            was_touching, touches = touches, self._encounters[-1][0] <= 0
            if touches and not was_touching:
                logger.warning("The robot touches a person.")
            if odometry:
                self._publish_odometry(odometry)
                self._publish_truth()
            for index, scan in enumerate(scans):
                if scan:
                    self._publish_scan(index, scan)
            if scans[0]:
                self._show_people()
            for name in set(self.stand_in.faults) - struck:
                logger.info(f"The fault {name} strikes now.")
                struck.add(name)

    def _show_people(self) -> None:
        stand_in = self.stand_in
        poses = stand_in.true_pose, stand_in.odometry
        self._people.show(stand_in.people, *poses, messages.ODOM_FRAME)

    def _publish_truth(self) -> None:
        stand_in, origin = self.stand_in, self.stand_in.map_origin
        if stand_in.has_people or origin is not None:
            people = moved(frame_origin(stand_in.odometry, stand_in.true_pose), stand_in.people)
            truth = Truth(
                map_origin=None if origin is None else origin.tolist(),
                people=people.tolist() if stand_in.has_people else None,
                encounters=self._encounters,
            )
            self._told.publish(String(data=truth.model_dump_json()))
        self._encounters = []

    def _publish_odometry(self, reading: OdometryReading) -> None:
        stand_in, stamp_s = self.stand_in, reading.stamp_s + self._lead_s
        pose, velocity = reading.pose, reading.velocity
        if (base := stand_in.robot.base_frame) and base.tracked_by_odometry:
            pose = np.append(from_local(pose, np.array([base.x_m, base.y_m])), pose[2])
            velocity = velocity - (velocity[1] * base.y_m, 0)
        message = messages.to_odometry(pose, velocity, stamp_s, messages.ODOM_FRAME)
        if message := self.edit_odometry(message):
            self._send_odometry(message)
        if self._truth.get_subscription_count():
            truth = messages.to_odometry(stand_in.true_pose, stand_in.velocity, stamp_s, "map")
            self._truth.publish(truth)

    def _publish_scan(self, index: int, scan: Scan) -> None:
        stamp_s = (scan.stamp or 0) + self._lead_s
        if message := self.edit_scan(sensor_message(scan, stamp_s, self.stand_in.robot, index)):
            message.header.frame_id, publisher = self.frames[index], self._scans[index]
            as_cloud = not isinstance(message, publisher.msg_type)
            publisher.publish(_point_cloud(scan, message.header) if as_cloud else message)


def _point_cloud(scan: Scan, header: Any) -> PointCloud2:
    beams = np.flatnonzero(is_valid(scan))
    bearings_rad = scan.angle_min + scan.angle_increment * beams
    directions = np.column_stack([np.cos(bearings_rad), np.sin(bearings_rad), np.zeros(len(beams))])
    return messages.to_cloud(np.asarray(scan.ranges)[beams, None] * directions, "xyz", header)

"""A process that carries Gazebo's topics to ROS and back.

It is apart from the process that steps Gazebo: where one Python both subscribes and makes
blocking requests, a few requests in a hundred hang until their timeout.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from threading import Event, Lock
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.node import Node
from std_msgs.msg import Empty, Header, UInt8MultiArray

from ddpg_nav.config.robot import CLOUD_TOPICS, SCAN_TOPICS, Robot
from ddpg_nav.perception.scan import Scan
from ddpg_nav.ros import messages
from ddpg_nav.ros.gazebo import upper_robots
from ddpg_nav.ros.gazebo.models import on_storey, topic_in_gazebo
from ddpg_nav.ros.gazebo.services import Bindings
from ddpg_nav.ros.graph import spin_until
from ddpg_nav.ros.node import open_plain_node
from ddpg_nav.util.processes import signals_set


def _time_s(message: Any) -> float:
    return float(message.header.stamp.sec + message.header.stamp.nsec * 1e-9)


def _odometry_forwarder(publisher: Any, frame: str) -> Callable[[Any], None]:
    """Return a callback that refills one message, since making one is slower than sending it."""
    ours = messages.to_odometry((0, 0, 0), (0, 0), 0, frame)
    pose, twist, stamp = ours.pose.pose, ours.twist.twist, ours.header.stamp

    def forward(theirs: Any) -> None:
        stamp.sec, stamp.nanosec = theirs.header.stamp.sec, theirs.header.stamp.nsec
        pose.position.x, pose.position.y = theirs.pose.position.x, theirs.pose.position.y
        for axis in "xyzw":
            setattr(pose.orientation, axis, getattr(theirs.pose.orientation, axis))
        twist.linear.x, twist.angular.z = theirs.twist.linear.x, theirs.twist.angular.z
        publisher.publish(ours)

    return forward


def _scan_forwarder(publisher: Any, index: int) -> Callable[[Any], None]:
    def forward(scan: Any) -> None:
        ours = Scan(
            list(scan.ranges), scan.angle_min, scan.angle_step, scan.range_min, scan.range_max
        )
        publisher.publish(messages.to_laser_scan(ours, _time_s(scan), index))

    return forward


def _cloud_forwarder(publisher: Any, index: int) -> Callable[[Any], None]:
    def forward(cloud: Any) -> None:
        stamp, frame = messages.to_time(_time_s(cloud)), messages.LIDAR_FRAMES[index]
        # Each of Gazebo's points begins with x, y and z.
        shape, strides = (cloud.width * cloud.height, 3), (cloud.point_step, 4)
        points = np.ndarray(shape, np.float32, cloud.data, strides=strides)
        publisher.publish(messages.to_cloud(points, "xyz", Header(stamp=stamp, frame_id=frame)))

    return forward


class _UpperRelay:
    """Gathers what the upper robots send, and publishes it once all of it has the same stamp."""

    def __init__(self, node: Node, bindings: Bindings, count: int, beams: Sequence[int]) -> None:
        self._rows = np.zeros(count, upper_robots.step_layout(beams))
        self._rows["stamps_s"][:, 2:] = -1  # So that time 0 is published once it has every scan.
        self._lock = Lock()
        self._steps = node.create_publisher(UInt8MultiArray, upper_robots.STEPS, 10)
        self._twist = bindings.message_type("twist", "Twist")
        self._commands = []
        gazebo = bindings.node
        odometry = bindings.message_type("odometry", "Odometry")
        scan = bindings.message_type("laserscan", "LaserScan")
        for index in range(count):
            named = partial(on_storey, storey=index + 1)
            self._commands.append(gazebo.advertise(named("/cmd_vel"), self._twist))
            gazebo.subscribe(odometry, named("/odom"), partial(self._on_odometry, index))
            gazebo.subscribe(odometry, named("/ground_truth"), partial(self._on_truth, index))
            for lidar, topic in enumerate(SCAN_TOPICS[: len(beams)]):
                gazebo.subscribe(scan, named(f"/{topic}"), partial(self._on_scan, index, lidar))
        taken = node.create_publisher(Empty, upper_robots.TAKEN, 10)
        empty = bindings.message_type("empty", "Empty")
        gazebo.subscribe(empty, named("/cmd_vel_taken"), lambda _: taken.publish(Empty()))
        node.create_subscription(UInt8MultiArray, upper_robots.COMMANDS, self._on_commands, 10)

    def _on_commands(self, message: UInt8MultiArray) -> None:
        commands = np.frombuffer(message.data).reshape(-1, 2).tolist()
        for publisher, (linear, angular) in zip(self._commands, commands, strict=True):
            publisher.publish(self._twist(linear={"x": linear}, angular={"z": angular}))

    def _on_odometry(self, index: int, message: Any) -> None:
        velocity = message.twist.linear.x, message.twist.angular.z
        self._rows["odometry"][index] = *messages.from_pose(message.pose), *velocity
        self._note_stamp(index, 0, message)

    def _on_truth(self, index: int, message: Any) -> None:
        truth = self._rows["truth"][index]
        truth[:-1] = truth[1:]
        truth[-1] = _time_s(message), *messages.from_pose(message.pose)
        self._note_stamp(index, 1, message)

    def _on_scan(self, index: int, lidar: int, scan: Any) -> None:
        header = scan.angle_min, scan.angle_step, scan.range_min, scan.range_max
        self._rows["headers"][index, lidar] = header
        self._rows[f"ranges_{lidar}"][index] = scan.ranges[:]
        self._note_stamp(index, 2 + lidar, scan)

    def _note_stamp(self, index: int, column: int, message: Any) -> None:
        stamps_s = self._rows["stamps_s"]
        with self._lock:
            stamps_s[index, column] = time_s = _time_s(message)
            if (stamps_s == time_s).all():
                self._steps.publish(upper_robots.to_bytes_message(self._rows))


def relay(node: Node, bindings: Bindings, robots: int, robot: Robot) -> None:
    """Forward commands to Gazebo, and its scans, odometry and true poses to ROS."""
    if robots > 1:
        _UpperRelay(node, bindings, robots - 1, [lidar.beams for lidar in robot.lidars])
    gazebo = bindings.node
    message_type = bindings.message_type
    gz_twist = message_type("twist", "Twist")
    gz_odometry = message_type("odometry", "Odometry")
    commands = gazebo.advertise("/cmd_vel", gz_twist)
    odometry = node.create_publisher(Odometry, "odom", 10)
    truth = node.create_publisher(Odometry, "ground_truth", messages.TRUTH_QUEUE)
    taken = node.create_publisher(Empty, "cmd_vel_taken", 10)

    def on_command(twist: Twist) -> None:
        commands.publish(gz_twist(linear={"x": twist.linear.x}, angular={"z": twist.angular.z}))

    node.create_subscription(Twist, "cmd_vel", on_command, 10)
    for index, topic in enumerate(robot.scan_topics):
        publisher = node.create_publisher(messages.SENSOR_TYPES[topic], topic, 10)
        kind, forwarder = message_type("laserscan", "LaserScan"), _scan_forwarder
        if topic in CLOUD_TOPICS:
            kind = message_type("pointcloud_packed", "PointCloudPacked")
            forwarder = _cloud_forwarder
        gazebo.subscribe(kind, topic_in_gazebo(topic), forwarder(publisher, index))
    gazebo.subscribe(
        message_type("empty", "Empty"), "/cmd_vel_taken", lambda _: taken.publish(Empty())
    )
    gazebo.subscribe(gz_odometry, "/odom", _odometry_forwarder(odometry, messages.ODOM_FRAME))
    gazebo.subscribe(gz_odometry, "/ground_truth", _odometry_forwarder(truth, messages.WORLD_FRAME))


if __name__ == "__main__":
    namespace, transport_package, messages_package, count, profile = sys.argv[1:]
    stop = Event()
    with signals_set(stop), open_plain_node("gazebo_relay", namespace) as relay_node:
        transport = Bindings((transport_package, messages_package))
        relay(relay_node, transport, int(count), Robot.model_validate_json(profile))
        spin_until(relay_node, stop.is_set)

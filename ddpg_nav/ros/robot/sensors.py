"""A running robot's scans and odometry, and which robot they come from."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nav_msgs.msg import Odometry
from rclpy.node import Node
from sensor_msgs.msg import LaserScan, PointCloud2

from ddpg_nav.config.robot import SCAN_TOPICS, BaseFrame, Robot
from ddpg_nav.perception.base_frame import odometry_of_axle, placed_by_tf
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.perception.scan import Scan, mounted
from ddpg_nav.robot.identity import UNKNOWN_ROBOT, recognise
from ddpg_nav.ros import messages
from ddpg_nav.ros.clock import clock_of, stamp_now_s
from ddpg_nav.ros.graph import NEWEST_ONLY, Reminder, spin_until
from ddpg_nav.ros.recorder import MessageCallback, ignore_message, recording
from ddpg_nav.ros.transforms import Frames, NoTransformError
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import StoppedError, UserError
from ddpg_nav.util.frames import to_local, wrap
from ddpg_nav.util.log import logger

_TF_WAIT_S = 0.7
_ODOM_WAIT_S = 1.0  # Once `odom` has been silent for this long, and has no publisher, TF serves.
_BASE_FRAMES = ("base_footprint", "base_link")
_VELOCITY_OVER_S = 0.09  # TF has no velocity, so it is measured over at least this long.


@dataclass
class LidarInput:
    """One lidar's subscription, and its newest scan with that scan's frame."""

    name: str  # Of its topic, before any remapping.
    subscription: Any
    read: Callable[[Any], Scan] = messages.from_laser_scan  # It makes a scan of a message.
    scan: Scan | None = None
    frame: str = ""
    mount: tuple[Array, bool] | None = None  # As `placed_by_tf` gives it.

    @property
    def topic(self) -> str:
        """The full name of its topic."""
        return str(self.subscription.topic_name)


class Sensors:
    """Subscribes to `scan`, `odom` and TF, and feeds a monitor once it has one.

    `use_profile` adds the topics of any further lidars.
    """

    def __init__(self, node: Node) -> None:
        self.clock = clock_of(node)
        self.frames = Frames(node, lambda *heard: self.on_message(*heard), self._on_link)
        self.monitor: SensorMonitor | None = None
        self.on_message: MessageCallback = ignore_message
        # These get a lidar's index and scan, or a stamp, pose and velocity, all from the axle.
        self.on_scan: Callable[[int, Scan], None] = lambda *_: None
        self.on_odometry: Callable[[float, Array, Array], None] = lambda *_: None
        self.lidars: list[LidarInput] = []
        self.odom_frame = self.base_frame = ""
        self.odometry_from_tf = False
        self.odometry_lead_s = 0.0  # How far the odometry's stamps are ahead of the node's clock.
        self._node, self._has_odometry = node, False
        self._heard_s = time.monotonic()  # When the topic `odom` last had a message.
        self._from_tf: tuple[float, Array, Array] | None = None  # A stamp, its pose and velocity.
        self._base: BaseFrame | None = None
        self.listen_to(SCAN_TOPICS[:1])
        self._odometry = node.create_subscription(Odometry, "odom", self._on_odometry, NEWEST_ONLY)

    def listen_to(self, topics: Sequence[str]) -> None:
        """Subscribe to the topic of each lidar, in place of any other that it had."""
        for index, topic in enumerate(topics):
            if index < len(self.lidars):
                if self.lidars[index].name == topic:
                    continue
                self._node.destroy_subscription(self.lidars[index].subscription)
            kind, on_scan = messages.SENSOR_TYPES[topic], partial(self._on_scan, index)
            subscription = self._node.create_subscription(kind, topic, on_scan, NEWEST_ONLY)
            self.lidars[index : index + 1] = [LidarInput(topic, subscription)]

    def use_profile(self, robot: Robot) -> None:
        """Listen to each of a robot's lidars, and measure from the middle of its axle."""
        self.listen_to(robot.scan_topics)
        for index in range(len(robot.lidars)):
            self.lidars[index].read = messages.scan_reader(robot, index)
        topics = [lidar.topic for lidar in self.lidars]
        if len(set(topics)) < len(topics):  # One side would be guarded by the other's scans.
            raise UserError(f"Each lidar needs a topic of its own, and not {', '.join(topics)}.")
        if robot.base_frame != self._base:
            self._base = robot.base_frame
            self.lidars = [replace(lidar, scan=None, mount=None) for lidar in self.lidars]

    def feed(self, monitor: SensorMonitor) -> None:
        """Give all that comes from now on to a monitor, going by its robot's profile."""
        self.use_profile(monitor.robot)
        self.monitor = monitor

    @property
    def need_tf(self) -> bool:
        """Whether the odometry may come through TF, or TF has yet to place a lidar."""
        has_topic = self._has_odometry and not self.odometry_from_tf
        return not (has_topic and all(lidar.mount for lidar in self.lidars))

    @contextmanager
    def recording(self, bag: Path) -> Iterator[None]:
        """Make `on_message` write to a bag for a while. The bag begins with the static TF."""
        with recording(bag, lambda: stamp_now_s(self._node)) as self.on_message:
            for message in self.frames.static_messages:
                self.on_message("/tf_static", message)
            try:
                yield
            finally:
                self.on_message = ignore_message

    def _on_scan(self, index: int, message: LaserScan | PointCloud2) -> None:
        lidar = self.lidars[index]
        lidar.frame = message.header.frame_id
        if lidar.mount is None and self.base_frame and lidar.frame:
            look_up = partial(self._look_up, child=lidar.frame)
            lidar.mount = placed_by_tf(look_up, self.base_frame, self._base)
        scan = lidar.read(message)
        lidar.scan = mounted(scan, *lidar.mount) if lidar.mount else scan
        if self.monitor:
            self.monitor.on_scan(lidar.scan, self.clock.now_s(), index)
        self.on_scan(index, lidar.scan)
        self.on_message(lidar.topic, message)

    def _look_up(self, parent: str, child: str) -> tuple[Array, bool] | None:
        try:
            return self.frames.newest(parent, child)
        except NoTransformError:
            return None

    def _on_odometry(self, message: Odometry) -> None:
        self.odom_frame, self.base_frame = message.header.frame_id, message.child_frame_id
        self._has_odometry = True
        if not self.odometry_from_tf:
            self._heard_s = time.monotonic()
        self.odometry_lead_s = messages.stamp_s(message) - stamp_now_s(self._node)
        sent = messages.from_pose(message.pose.pose), messages.from_twist(message.twist.twist)
        pose, velocity = odometry_of_axle(*sent, self._base)
        if self.monitor:
            self.monitor.on_odometry(pose, velocity, messages.stamp_s(message), self.clock.now_s())
        self.on_odometry(messages.stamp_s(message), pose, velocity)
        self.on_message(self._odometry.topic_name, message)

    def _on_link(self, link: Any) -> None:
        """Take the transform from odom to the base for odometry, while no topic has any."""
        prefix, _, child = link.child_frame_id.rpartition("/")
        if link.header.frame_id.rpartition("/")[2] != "odom" or child not in _BASE_FRAMES:
            return
        if prefix.strip("/") not in ("", self.lidars[0].frame.rpartition("/")[0].strip("/")):
            return  # It is another robot's.
        is_silent, topic = (
            time.monotonic() - self._heard_s > _ODOM_WAIT_S,
            self._odometry.topic_name,
        )
        self.odometry_from_tf = is_silent and not self._node.count_publishers(topic)
        if not self.odometry_from_tf:
            return
        pose, stamp_s = messages.from_transform(link.transform), messages.stamp_s(link)
        then_s, then, velocity = self._from_tf or (-np.inf, pose, np.zeros(2))
        if not 0 <= stamp_s - then_s < _VELOCITY_OVER_S:
            moved = np.array([to_local(then, pose)[0], wrap(pose[2] - then[2])])
            velocity = moved / (stamp_s - then_s)
            self._from_tf = stamp_s, pose, velocity
        odometry = messages.to_odometry(pose, velocity, stamp_s, link.header.frame_id)
        odometry.child_frame_id = link.child_frame_id
        self._on_odometry(odometry)

    def wait_for_robot(self, should_stop: Callable[[], bool]) -> list[Scan]:
        """Spin until all sensors have sent and TF has had a moment. Return each lidar's scan."""
        reminder = Reminder()

        def all_have_sent() -> bool:
            if should_stop():
                raise StoppedError
            silent = [lidar.topic for lidar in self.lidars if not lidar.scan]
            if not self._has_odometry:
                silent.append(self._odometry.topic_name)
            if silent:
                reminder.tell(
                    f"Waiting for {' and '.join(silent)}. `ddpg-nav doctor` can tell why."
                )
            return not silent

        spin_until(self._node, all_have_sent)
        if self.frames.available:
            spin_until(self._node, lambda: all(lidar.mount for lidar in self.lidars), _TF_WAIT_S)
        return [lidar.scan for lidar in self.lidars if lidar.scan]

    def recognised(self) -> tuple[str, str] | None:
        """Return a shipped robot's name and the evidence for it, if there is any."""
        lidar = self.lidars[0]
        assert lidar.scan is not None
        namespace = lidar.topic.rpartition("/")[0]
        topics = [
            name.removeprefix(f"{namespace}/") for name, _ in self._node.get_topic_names_and_types()
        ]
        return recognise(lidar.frame, topics, lidar.scan, os.getenv("TURTLEBOT3_MODEL", ""))

    def robot_name(self) -> str:
        """Return the name of the robot that this is, and say so. Refuse one that is not known."""
        if not (found := self.recognised()):
            raise UserError(UNKNOWN_ROBOT)
        logger.info(f"The robot is a {found[0]}, going by {found[1]}.")
        return found[0]

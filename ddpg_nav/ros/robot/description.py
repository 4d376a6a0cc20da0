"""Listens to a running robot for `ddpg-nav robot --real`. It publishes nothing."""

import time
from collections import defaultdict
from contextlib import suppress
from itertools import takewhile
from typing import Any

import numpy as np
from rclpy.node import Node
from scipy.spatial.transform import Rotation
from std_msgs.msg import String

from ddpg_nav.config.robot import SCAN_TOPICS
from ddpg_nav.description.running_robot import RunningLidar, RunningRobot
from ddpg_nav.perception.scan import Scan
from ddpg_nav.ros import messages
from ddpg_nav.ros.graph import DISCOVERY_S, LATCHED, spin_for
from ddpg_nav.ros.robot.doctor_graph import other_scan_topics
from ddpg_nav.ros.robot.sensors import Sensors
from ddpg_nav.ros.transforms import NoTransformError
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import StoppedError, UserError

_LISTEN_S = 2.5  # For the latched topics, and for enough scans to see whether their length varies.


def listen_to_robot(node: Node) -> RunningRobot:
    """Return the robot's description, and each lidar's scans and place in TF."""
    descriptions: list[String] = []
    scans: dict[str, list[Scan]] = defaultdict(list)  # By their topic.

    def on_sensor(topic: str, message: Any) -> None:
        if hasattr(message, "ranges"):
            scans[topic].append(messages.from_laser_scan(message))

    node.create_subscription(String, "robot_description", descriptions.append, LATCHED)
    sensors = Sensors(node)
    sensors.on_message = on_sensor
    until_s = time.monotonic() + DISCOVERY_S
    with suppress(StoppedError):  # Without odometry, the URDF can still place the lidar.
        sensors.wait_for_robot(lambda: time.monotonic() > until_s)
    if not scans:
        raise UserError(
            f"No scan came on {node.resolve_topic_name('scan')}. Start the robot's bring-up. "
            "`ddpg-nav doctor` finds a namespace or another topic, and this command takes the same "
            "--set namespace and --ros-args."
        )
    sensors.listen_to(SCAN_TOPICS)
    spin_for(node, _LISTEN_S)
    description = descriptions[-1].data if descriptions else ""
    lidars = [
        RunningLidar(scans[lidar.topic], lidar.frame, _lidar_pose(sensors, lidar.frame))
        for lidar in takewhile(lambda lidar: lidar.scan, sensors.lidars)
    ]
    unused = other_scan_topics(node, sensors)
    unused += [lidar.topic for lidar in sensors.lidars[len(lidars) :] if lidar.scan]
    return RunningRobot(description, lidars, sensors.base_frame, unused)


def _lidar_pose(sensors: Sensors, frame: str) -> Array | None:
    if not (sensors.base_frame and frame):
        return None
    try:
        link = sensors.frames.newest_transform(sensors.base_frame, frame)
    except NoTransformError:
        return None
    shift, turn, pose = link.translation, link.rotation, np.eye(4)
    pose[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    pose[:3, 3] = shift.x, shift.y, shift.z
    return pose

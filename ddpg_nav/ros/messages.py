"""Converts between ROS messages and arrays. Every number gets the type that its field needs."""

import array
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion, Twist
from nav_msgs.msg import Odometry
from numpy.typing import ArrayLike
from sensor_msgs.msg import LaserScan, PointCloud2, PointField

from ddpg_nav.config.robot import CLOUD_TOPICS, SCAN_TOPICS, Robot
from ddpg_nav.perception.clouds import CloudToScan, cloud_in
from ddpg_nav.perception.scan import Scan
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import yaw_of

ODOM_FRAME = "odom"
BASE_FRAME = "base_footprint"
LIDAR_FRAMES = tuple(f"base_{topic}" for topic in SCAN_TOPICS)
SENSOR_TYPES = dict.fromkeys(SCAN_TOPICS, LaserScan) | dict.fromkeys(CLOUD_TOPICS, PointCloud2)
WORLD_FRAME = "world"  # The frame of a simulator's true poses.
TRUTH_QUEUE = 200  # The depth of `ground_truth`, on which a step's poses come all at once.


def stamp_s(message: Any) -> float:
    """Return the stamp in a message's header, in seconds."""
    return float(message.header.stamp.sec + message.header.stamp.nanosec * 1e-9)


def to_time(seconds: float) -> Time:
    """Return seconds as a Time message."""
    sec, nanosec = divmod(round(seconds * 1e9), 10**9)
    return Time(sec=sec, nanosec=nanosec)


def to_twist(command: ArrayLike) -> Twist:
    """Return a command of shape (2,), in m/s and rad/s, as a Twist."""
    twist = Twist()
    twist.linear.x, twist.angular.z = np.asarray(command, float).tolist()
    return twist


def from_twist(twist: Any) -> Array:
    """Return a Twist's forward speed in m/s and turn rate in rad/s, with shape (2,)."""
    return np.array([twist.linear.x, twist.angular.z])


def to_pose(pose: ArrayLike) -> Pose:
    """Return x and y in metres and yaw in radians as a Pose."""
    message = Pose()
    message.position.x, message.position.y, yaw = np.asarray(pose, float).tolist()
    message.orientation.z, message.orientation.w = math.sin(yaw / 2), math.cos(yaw / 2)
    return message


def pose_of(fields: Mapping[str, Any]) -> Pose:
    """Return a Pose from a mapping of its `position` and `orientation` fields."""
    return Pose(
        position=Point(**fields["position"]), orientation=Quaternion(**fields["orientation"])
    )


def from_pose(pose: Any) -> Array:
    """Return a Pose's x and y in metres and yaw in radians, with shape (3,)."""
    q = pose.orientation
    return np.array([pose.position.x, pose.position.y, yaw_of(q.x, q.y, q.z, q.w)])


def from_transform(transform: Any) -> Array:
    """Return a Transform's x and y in metres and yaw in radians, with shape (3,)."""
    shift, q = transform.translation, transform.rotation
    return np.array([shift.x, shift.y, yaw_of(q.x, q.y, q.z, q.w)])


def to_odometry(pose: ArrayLike, velocity: ArrayLike, time_s: float, frame: str) -> Odometry:
    """Return an Odometry message of a pose (x, y, yaw) in `frame` and a velocity (m/s, rad/s)."""
    message = Odometry(child_frame_id=BASE_FRAME)
    message.header.stamp = to_time(time_s)
    message.header.frame_id = frame
    message.pose.pose = to_pose(pose)
    message.twist.twist = to_twist(velocity)
    return message


def to_laser_scan(scan: Scan, time_s: float, index: int = 0) -> LaserScan:
    """Return a scan of one robot's lidar `index` as a LaserScan with the stamp `time_s`."""
    ranges = np.asarray(scan.ranges, np.float32).ravel()
    message = LaserScan(
        angle_min=float(scan.angle_min),
        angle_max=float(scan.angle_min + (len(ranges) - 1) * scan.angle_increment),
        angle_increment=float(scan.angle_increment),
        range_min=float(scan.range_min),
        range_max=float(scan.range_max),
        ranges=array.array("f", ranges.tobytes()),  # The type that rclpy takes without a check.
    )
    message.header.stamp = to_time(time_s)
    message.header.frame_id = LIDAR_FRAMES[index]
    return message


def to_cloud(points: Array, names: Sequence[str], header: Any) -> PointCloud2:
    """Return rows of shape (n, len(names)) as a cloud with a float field for each name."""
    fields = [
        PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
        for index, name in enumerate(names)
    ]
    cloud = PointCloud2(header=header, height=1, width=len(points), fields=fields, is_dense=True)
    cloud.point_step, cloud.row_step = 4 * len(names), 4 * points.size
    cloud.data = array.array("B", points.astype("<f4").tobytes())
    return cloud


def from_laser_scan(message: LaserScan) -> Scan:
    """Return a LaserScan as a Scan, with ranges of shape (beams,) in metres."""
    return Scan(
        np.asarray(message.ranges, np.float32),
        message.angle_min,
        message.angle_increment,
        message.range_min,
        message.range_max,
        stamp=stamp_s(message),
    )


def scan_reader(robot: Robot, index: int) -> Callable[[Any], Scan]:
    """Return the function that makes a scan of each message of one of a robot's sensors."""
    if not robot.lidars[index].is_cloud:
        return from_laser_scan
    to_scan = CloudToScan(robot, index)
    return lambda message: to_scan(cloud_in(message))

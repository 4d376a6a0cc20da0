"""The messages that the built-in simulator's sensors send, as a node or as the stand-in."""

from sensor_msgs.msg import LaserScan, PointCloud2

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.scan import Scan
from ddpg_nav.ros import messages
from ddpg_nav.sim.clouds import points_of_cloud


def sensor_message(scan: Scan, time_s: float, robot: Robot, index: int) -> LaserScan | PointCloud2:
    """Return what one of a robot's sensors sends for a scan, with the stamp `time_s`."""
    lidar, message = robot.lidars[index], messages.to_laser_scan(scan, time_s, index)
    if not lidar.is_cloud:
        return message
    return messages.to_cloud(points_of_cloud(scan, lidar, robot.lidar.z_m), "xyz", message.header)

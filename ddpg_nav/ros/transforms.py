"""All use of TF, which a ROS made of wheels lacks."""

from importlib.util import find_spec

from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node

from ddpg_nav.config.robot import Lidar
from ddpg_nav.ros.messages import BASE_FRAME, LIDAR_FRAME, ODOM_FRAME, to_pose


class SimulatedFrames:
    """Publishes where a simulated robot and its lidar are, so that RViz can draw its scans."""

    def __init__(self, node: Node, topic: str, lidar: Lidar) -> None:
        self._lidar, self._publisher = lidar, None
        if find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            self._publisher = node.create_publisher(TFMessage, topic, 10)

    def update(self, odometry: Odometry) -> None:
        if self._publisher is None or not self._publisher.get_subscription_count():
            return
        message = self._publisher.msg_type()
        for parent, child, pose, height_m in (
            (ODOM_FRAME, BASE_FRAME, odometry.pose.pose, 0.0),
            (BASE_FRAME, LIDAR_FRAME, to_pose(self._lidar.mount), self._lidar.z_m),
        ):
            link = TransformStamped(child_frame_id=child)
            link.header.stamp, link.header.frame_id = odometry.header.stamp, parent
            shift = link.transform.translation
            shift.x, shift.y, shift.z = pose.position.x, pose.position.y, height_m
            link.transform.rotation = pose.orientation
            message.transforms.append(link)
        self._publisher.publish(message)

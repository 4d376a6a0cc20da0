"""All use of TF, which not every ROS installation has."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.time import Time

from ddpg_nav.config.robot import Robot
from ddpg_nav.ros.messages import BASE_FRAME, LIDAR_FRAMES, ODOM_FRAME, from_transform, to_pose
from ddpg_nav.ros.recorder import MessageCallback
from ddpg_nav.util.arrays import Array


class NoTransformError(LookupError):
    """TF cannot relate two frames."""


class Frames:
    """Listens to TF, both global and in the node's namespace: robots use either."""

    def __init__(
        self, node: Node, on_message: MessageCallback, on_link: Callable[[Any], None]
    ) -> None:
        """`on_message` gets every message, and `on_link` each transform that moves."""
        self.available = find_spec("tf2_ros") is not None
        self.static_messages: list[Any] = []
        self._node, self._on_message, self._on_link = node, on_message, on_link
        self._subscriptions: list[Any] = []
        if not self.available:
            return
        from tf2_msgs.msg import TFMessage
        from tf2_ros import Buffer

        self._buffer = Buffer()
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        for name, qos in (("tf", qos_profile_sensor_data), ("tf_static", latched)):
            for topic in {f"/{name}", node.resolve_topic_name(name)}:
                hear = partial(self._hear, name)
                self._subscriptions.append(node.create_subscription(TFMessage, topic, hear, qos))

    def stop_listening(self) -> None:
        """Hear no more of TF, of which a robot sends far more than of its sensors."""
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.pop())

    def _hear(self, name: str, message: Any) -> None:
        self._on_message(f"/{name}", message)
        if name == "tf_static":
            self.static_messages.append(message)
            for link in message.transforms:
                self._buffer.set_transform_static(link, "")
        else:
            for link in message.transforms:
                self._buffer.set_transform(link, "")
                self._on_link(link)

    def newest(self, parent: str, child: str) -> tuple[Array, bool]:
        """Return the child's x, y and yaw in the parent frame, and whether it is upside down."""
        link = self.newest_transform(parent, child)
        return from_transform(link), link.rotation.x**2 + link.rotation.y**2 > 0.5

    def newest_transform(self, parent: str, child: str) -> Any:
        """Return the child's pose in the parent frame, as a Transform message."""
        if not self.available:
            raise NoTransformError("tf2_ros is not installed")
        from tf2_ros import TransformException

        try:
            return self._buffer.lookup_transform(
                parent.lstrip("/"), child.lstrip("/"), Time()
            ).transform
        except TransformException as error:
            raise NoTransformError(f"TF has no transform from '{child}' to '{parent}'") from error


class SimulatedFrames:
    """Publishes where a simulated robot and its lidars are, so that RViz can draw its scans."""

    def __init__(self, node: Node, topic: str, robot: Robot) -> None:
        self._lidars, self._publisher = robot.lidars, None
        if find_spec("tf2_msgs"):
            from tf2_msgs.msg import TFMessage

            self._publisher = node.create_publisher(TFMessage, topic, 10)

    def update(self, odometry: Odometry) -> None:
        """Publish the transforms for this odometry, if anyone listens."""
        if self._publisher is None or not self._publisher.get_subscription_count():
            return
        message = self._publisher.msg_type()
        links = [(ODOM_FRAME, BASE_FRAME, odometry.pose.pose, 0.0)]
        for lidar, frame in zip(self._lidars, LIDAR_FRAMES, strict=False):
            links.append((BASE_FRAME, frame, to_pose(lidar.mount), lidar.z_m))
        for parent, child, pose, height_m in links:
            link = TransformStamped(child_frame_id=child)
            link.header.stamp, link.header.frame_id = odometry.header.stamp, parent
            shift = link.transform.translation
            shift.x, shift.y, shift.z = pose.position.x, pose.position.y, height_m
            link.transform.rotation = pose.orientation
            message.transforms.append(link)
        self._publisher.publish(message)

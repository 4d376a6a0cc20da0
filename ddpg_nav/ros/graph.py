"""Looks at the ROS graph, and waits for what comes through it."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ddpg_nav.util.log import logger

DISCOVERY_S = 8.0  # For another program's first messages. That can take 3 s even on one host.
NAMELESS = "_NODE_NAME_UNKNOWN_"  # Discovery may bring a node's topics before its name.
ONLOOKERS = ("_ros2cli", "rosbag2_recorder", "rviz", "rqt_gui", "plotjuggler")  # They move nothing.
# Best effort matches every publisher, and a queue of one never serves old news.
NEWEST_ONLY = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_SPIN_S = 0.05  # The longest that the end of a wait goes unnoticed.
_LOOK_PERIOD_S = 0.5
_FIRST_REMINDER_S = 3.0
_NEXT_REMINDER_S = 10.0


def namespace_of(node: Node) -> str:
    """Return a node's namespace as `/a/b`, or empty for the root."""
    return str(node.get_namespace().rstrip("/"))


def type_name(kind: type) -> str:
    """Return the name that the graph has for a class of messages, as `nav_msgs/msg/Odometry`."""
    return f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"


def published(node: Node, kind: str) -> list[str]:
    """Name the topics that have a publisher of this type."""
    topics = [topic for topic, kinds in node.get_topic_names_and_types() if kind in kinds]
    return [
        topic
        for topic in sorted(topics)
        if any(info.topic_type == kind for info in node.get_publishers_info_by_topic(topic))
    ]


def subscribe_once_published(
    node: Node, topic: str, kinds: Sequence[type], callback: Callable[[Any], None]
) -> None:
    """Subscribe to a topic when it appears, as whichever of these types it then has."""

    def look() -> None:
        for kind in kinds:
            if node.resolve_topic_name(topic) in published(node, type_name(kind)):
                node.create_subscription(kind, topic, callback, NEWEST_ONLY)
                timer.cancel()
                return

    timer = node.create_timer(_LOOK_PERIOD_S, look)


def spin_until(node: Node, done: Callable[[], object], limit_s: float = math.inf) -> bool:
    """Spin a node until `done` is true, and return whether that came within `limit_s`."""
    deadline_s = time.monotonic() + limit_s
    while not done():
        if time.monotonic() > deadline_s:
            return False
        node.executor.spin_once(_SPIN_S)
    return True


def spin_for(node: Node, duration_s: float) -> None:
    """Spin a node for a fixed time."""
    spin_until(node, lambda: False, duration_s)


class Reminder:
    """Logs what a long wait is for: whenever that changes, and otherwise now and then."""

    def __init__(self) -> None:
        self._began_s = self._told_s = time.monotonic()
        self._told = ""

    def tell(self, text: str) -> None:
        """Log this if it is time to. Call it at every turn of the wait."""
        now_s = time.monotonic()
        is_due = text != self._told or now_s - self._told_s > _NEXT_REMINDER_S
        if is_due and now_s - self._began_s > _FIRST_REMINDER_S:
            logger.info(text)
            self._told, self._told_s = text, now_s

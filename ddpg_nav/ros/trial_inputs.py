"""What trials on a robot hear beside its sensors: the operator, a better pose, and `cmd_vel`."""

import os
import queue
from threading import Thread
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from std_msgs.msg import String

from ddpg_nav.common import say
from ddpg_nav.ros import messages
from ddpg_nav.ros.sensors import NEWEST_ONLY

ANSWER_TOPIC, START_TOPIC = "trial/answer", "trial/start"
_POSES = {
    "geometry_msgs/msg/PoseStamped": PoseStamped,
    "geometry_msgs/msg/PoseWithCovarianceStamped": PoseWithCovarianceStamped,
    "nav_msgs/msg/Odometry": Odometry,
}
_COMMANDS = {"geometry_msgs/msg/Twist": Twist, "geometry_msgs/msg/TwistStamped": TwistStamped}


class Operator:
    """Answers come as lines on standard input or, as under `ros2 launch`, on a topic."""

    def __init__(self, node: Node) -> None:
        self._answers: queue.Queue[str] = queue.Queue()
        # A script answers ahead. Reading `yes` without end would starve the policy.
        self._piped: queue.Queue[str] = queue.Queue(maxsize=1)
        node.create_subscription(String, ANSWER_TOPIC, lambda m: self._answers.put(m.data), 10)
        if not os.isatty(0):
            topic = node.resolve_topic_name(ANSWER_TOPIC)
            say(f"There is no terminal. Answer with ok, touched or discard on {topic}.")
        Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        pending, answers = b"", self._answers if os.isatty(0) else self._piped
        try:  # Unbuffered: a thread that holds sys.stdin's lock would abort Python's exit.
            while read := os.read(0, 1024):
                *lines, pending = (pending + read).split(b"\n")
                for line in lines:
                    answers.put(line.decode(errors="replace"))
        except OSError:
            return

    def forget(self) -> None:
        """A key pressed before the question must not set a robot going."""
        while not self._answers.empty():
            self._answers.get()

    def answer(self) -> str | None:
        answers = self._piped if self._answers.empty() else self._answers
        return None if answers.empty() else answers.get().strip().lower()


class Listener:
    """Subscribes to a topic once it is published, whichever of some types it has."""

    def __init__(self, node: Node, topic: str, kinds: dict[str, Any], hear: Any) -> None:
        self._node, self._kinds, self._hear = node, kinds, hear
        self.topic, self._subscription = node.resolve_topic_name(topic), None

    def look(self) -> None:
        if self._subscription is None:
            for info in self._node.get_publishers_info_by_topic(self.topic):
                if kind := self._kinds.get(info.topic_type):
                    node, hear = self._node, self._hear
                    self._subscription = node.create_subscription(
                        kind, self.topic, hear, NEWEST_ONLY
                    )
                    return


def pose_listener(node: Node, topic: str, hear: Any) -> Listener:
    def on_message(message: Any) -> None:
        pose = messages.from_pose(getattr(message.pose, "pose", message.pose))
        if np.isfinite(pose).all():
            hear(pose)

    return Listener(node, topic, _POSES, on_message)


def turn_listener(node: Node, hear: Any) -> Listener:
    def on_message(message: Any) -> None:
        hear(getattr(message, "twist", message).angular.z)

    return Listener(node, "cmd_vel", _COMMANDS, on_message)

"""The `cmd_vel` topic: which type the base takes, whether it is simulated, and who else sends."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from ddpg_nav.config.settings import Settings
from ddpg_nav.ros import messages
from ddpg_nav.ros.clock import stamp_now_s
from ddpg_nav.ros.graph import NAMELESS, ONLOOKERS, type_name
from ddpg_nav.util.arrays import Array

NAV2_TOPIC = "cmd_vel_nav"  # Nav2's velocity smoother listens here.
TYPES = {"twist": Twist, "twist_stamped": TwistStamped}  # By their names in `drive.cmd_vel_type`.
_LOOK_PERIOD_S = 0.25  # A look at the graph is slow, and discovery is slower still.
_SIMULATORS = (
    "ros_gz_bridge",
    "parameter_bridge",
    "bridge_ros_gz",
    "gazebo",
    "turtlebot3_diff_drive",
    "builtin_simulator",
)


def command_of(message: Twist | TwistStamped) -> Array:
    """Return a command's m/s and rad/s."""
    return messages.from_twist(getattr(message, "twist", message))


def listeners(node: Node, topic: str = "cmd_vel") -> list[Any]:
    """Return the subscriptions to a command topic that may move something."""
    found = node.get_subscriptions_info_by_topic(node.resolve_topic_name(topic))
    passive = (*ONLOOKERS, "ddpg_nav", node.get_name())
    return [info for info in found if not info.node_name.startswith(passive)]


def kinds_taken(node: Node, topic: str = "cmd_vel") -> list[str]:
    """Name those of `TYPES` that something takes on a command topic."""
    taken = {info.topic_type for info in listeners(node, topic)}
    return [name for name, kind in TYPES.items() if type_name(kind) in taken]


def not_simulated(node: Node) -> list[str]:
    """Name the listeners that are not a simulator's own node with a simulated clock."""
    clock = node.count_publishers("/clock") or node.count_publishers(
        node.resolve_topic_name("clock")
    )
    names = Counter(info.node_name for info in listeners(node))
    # A Create 3 has a motion_control, real or simulated. Only the latter reads the true pose.
    truth = node.get_subscriptions_info_by_topic(node.resolve_topic_name("sim_ground_truth_pose"))
    names -= Counter(i.node_name for i in truth if clock and i.node_name == "motion_control")
    return sorted(name for name in names if not (clock and name.startswith(_SIMULATORS)))


class CmdVel:
    """Publishes commands as Twist or TwistStamped, whichever the base subscribes to.

    Inside Nav2 they go to its velocity smoother, which then stands for the base.
    """

    def __init__(
        self, node: Node, settings: Settings, on_heard: Callable[[Any, bool], None] | None = None
    ) -> None:
        """`on_heard` gets each message on `cmd_vel`, and whether this object sent it."""
        self._name = NAV2_TOPIC if settings.nav2 else "cmd_vel"
        self.topic = node.resolve_topic_name(self._name)
        # Inside Nav2, this gets each command at the base, whoever sent it.
        self.on_base_command: Callable[[Array], None] | None = None
        self.kind = ""
        self.frame = ""
        self.clock_lead_s = 0.0  # How far the base's clock is ahead of the node's.
        self.ever_connected = False
        self._node, self._settings, self._on_heard = node, settings, on_heard
        self._publisher: Any = None
        self._subscriptions: list[Any] = []
        self._unheard: deque[tuple[float, ...]] = deque(maxlen=100)
        self._moving = False
        self._sound_s = -math.inf  # When a look at the graph last found no problem.

    def problem(self) -> str | None:
        """Say why commands cannot be sent. Call it often, as it also follows the base's type."""
        if time.monotonic() - self._sound_s < _LOOK_PERIOD_S and not self._settings.attach:
            return None
        taken = kinds_taken(self._node, self._name)
        wanted: str = self._settings.drive.cmd_vel_type
        if wanted == "auto":
            wanted = self.kind if self.kind in taken or not taken else taken[0]
        if self._settings.attach and (unknown := not_simulated(self._node)):
            if named := ", ".join(name for name in unknown if name != NAMELESS):
                return f"{named} listens on {self.topic}, and is not known to be simulated"
            return f"a node that listens on {self.topic} has yet to tell its name"
        if wanted != self.kind:
            self._advertise(wanted)
        if not taken and self._settings.nav2:
            return f"Nav2's velocity smoother does not listen on {self.topic}"
        if not taken:
            return f"no base listens on {self.topic}"
        if wanted not in taken:
            return f"the base takes {taken[0]}, but drive.cmd_vel_type is {wanted}"
        self.ever_connected, self._sound_s = True, time.monotonic()
        return None

    def _advertise(self, kind: str) -> None:
        node = self._node
        if self._publisher:
            node.destroy_publisher(self._publisher)
        while self._subscriptions:
            node.destroy_subscription(self._subscriptions.pop())
        self.kind, self._publisher = kind, node.create_publisher(TYPES[kind], self._name, 10)
        if self._on_heard:
            self._subscribe(self._name, self._hear)
        if on_base_command := self.on_base_command:
            self._subscribe("cmd_vel", lambda message: on_base_command(command_of(message)))

    def _subscribe(self, topic: str, callback: Callable[[Any], None]) -> None:
        qos = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
        kind = TYPES[self.kind]
        self._subscriptions.append(self._node.create_subscription(kind, topic, callback, qos))

    def _hear(self, message: Any) -> None:
        # Not every rclpy tells who sent a message, so ours are known by their values.
        command = tuple(command_of(message))
        ours = command in self._unheard
        if ours:
            self._unheard.remove(command)
        assert self._on_heard is not None
        self._on_heard(message, ours)

    def publish(self, command: Array) -> None:
        """Send m/s and rad/s to the base. With `attach`, only a simulator is sent anything."""
        if self._settings.attach and not_simulated(self._node):
            if not self._moving:
                return
            command = np.zeros(2)  # A robot that has only just appeared may have heard the last.
        if self._publisher is None:
            return
        message = twist = messages.to_twist(command)
        if self.kind == "twist_stamped":
            message = TwistStamped(twist=twist)
            # A base drops a command that is old by its own clock, but takes one from the future.
            # Nav2's smoother would repeat one from the future until its own clock got there.
            lead_s = 0.0 if self._settings.nav2 else max(self.clock_lead_s, 0)
            message.header.stamp = messages.to_time(stamp_now_s(self._node) + lead_s)
            message.header.frame_id = self.frame
        self._unheard.append(tuple(messages.from_twist(twist)))
        self._moving = bool(command.any())
        self._publisher.publish(message)

    def stop_for_good(self) -> None:
        """Send zero several times, in case the first is lost as the process ends."""
        for _ in range(4):
            self.publish(np.zeros(2))
            time.sleep(0.03)

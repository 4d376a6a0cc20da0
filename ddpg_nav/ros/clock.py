"""The clock that a robot's timeouts go by: the simulated one with `use_sim_time`, else the wall."""

import math
import time
from functools import cache

from rclpy.node import Node
from rclpy.parameter import Parameter

_STALLED_S = 0.5  # A simulated clock has stalled if it stands still for this long on the wall.


def use_sim_time(node: Node) -> None:
    """Put a node on the simulated clock. Call this before `clock_of`."""
    node.set_parameters([Parameter("use_sim_time", value=True)])


def stamp_now_s(node: Node) -> float:
    """Return the time in seconds that the node would stamp a message with. It may jump."""
    return float(node.get_clock().now().nanoseconds * 1e-9)


class Clock:
    """A node's time, which never goes back, even when a simulator is reset."""

    def __init__(self, node: Node) -> None:
        self.is_simulated = node.get_parameter("use_sim_time").value is True
        self._node = node
        self._stamp_s = 0.0  # ROS's time is 0 until the first message on /clock.
        self._now_s, self._advanced_s = time.monotonic(), -math.inf

    def now_s(self) -> float:
        """Return the time in seconds, from an arbitrary start."""
        if not self.is_simulated:
            return time.monotonic()
        stamp_s = stamp_now_s(self._node)
        if stamp_s > self._stamp_s > 0:
            self._now_s += stamp_s - self._stamp_s
            self._advanced_s = time.monotonic()
        self._stamp_s = stamp_s
        return self._now_s

    def trouble(self) -> str | None:
        """Say that the simulated clock stands still, if it does. No timeout can then pass."""
        self.now_s()
        if self.is_simulated and time.monotonic() - self._advanced_s > _STALLED_S:
            return "use_sim_time is set, and /clock does not advance"
        return None


@cache
def clock_of(node: Node) -> Clock:
    """Return the one clock of a node, so that all its parts agree on the time."""
    return Clock(node)

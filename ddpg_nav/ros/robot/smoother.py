"""Reads the limits of Nav2's velocity smoother, which stands between the guard and the base."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.node import Node

from ddpg_nav.ros.cmd_vel import NAV2_TOPIC, listeners
from ddpg_nav.ros.graph import NAMELESS
from ddpg_nav.safety.nav2_chain import SmootherLimits

_PARAMETERS = ["min_velocity", "max_velocity", "max_decel"]
_ASK_PERIOD_S = 1.0  # They can be changed while Nav2 runs.
_TRIES = 5  # A node that has told no limits by then is taken to be no smoother.


class SmootherWatch:
    """Asks whichever node takes the guard's commands for its limits, again and again."""

    def __init__(self, node: Node, on_change: Callable[[SmootherLimits], None]) -> None:
        self.limits: SmootherLimits | None = None
        self._node, self._on_change = node, on_change
        self._clients: dict[str, Any] = {}
        self._asked: Counter[str] = Counter()
        node.create_timer(_ASK_PERIOD_S, self._ask)

    def _listeners(self) -> set[str]:
        found = listeners(self._node, NAV2_TOPIC)
        return {f"{info.node_namespace.rstrip('/')}/{info.node_name}" for info in found}

    def _ask(self) -> None:
        for name in self._listeners():
            if NAMELESS in name:
                continue
            if name not in self._clients:
                service = f"{name}/get_parameters"
                self._clients[name] = self._node.create_client(GetParameters, service)
            self._asked[name] += 1
            if self._clients[name].service_is_ready():
                reply = self._clients[name].call_async(GetParameters.Request(names=_PARAMETERS))
                reply.add_done_callback(self._hear)

    def _hear(self, reply: Any) -> None:
        axes = [value.double_array_value for value in reply.result().values]
        if len(axes) < len(_PARAMETERS) or not all(axes):
            return
        # Each has x, y and yaw, or all six axes. Either way, x is the first and yaw the last.
        limits = SmootherLimits(*((each[0], each[-1]) for each in axes))
        if limits != self.limits:
            self.limits = limits
            self._on_change(limits)

    def problem(self) -> str | None:
        """Say that the limits are not known yet, for as long as an answer may still come."""
        if self.limits is None and any(self._asked[name] < _TRIES for name in self._listeners()):
            return "Nav2's velocity smoother has not told its limits yet"
        return None

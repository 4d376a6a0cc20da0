"""What `nav2_simple_commander` waits for before its first goal, where Nav2 does not run."""

from typing import Any

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.msg import State
from lifecycle_msgs.srv import GetState
from rclpy.node import Node

from ddpg_nav.ros import messages
from ddpg_nav.ros.graph import LATCHED
from ddpg_nav.ros.robot.goals import MAP_FRAME, GoalFrames
from ddpg_nav.util.log import logger

_NAVIGATOR = "bt_navigator"
_LOCALISER = "amcl"
_LOOK_PERIOD_S = 0.5


class CommanderServices:
    """Answers `waitUntilNav2Active` in place of each of Nav2's nodes that is absent.

    The commander asks `amcl` and `bt_navigator` for their lifecycle states, and sends
    `initialpose` until `amcl_pose` comes back. Nothing is offered until a client asks for it, and
    it is withdrawn when the real node or its lifecycle manager appears.
    """

    def __init__(self, node: Node, frames: GoalFrames, prefix: str) -> None:
        """`prefix` is a dry run's, or empty."""
        self._node, self._frames, self._prefix = node, frames, prefix
        self._services: dict[str, Any] = {}
        self._initial_poses: Any = None
        self._poses: Any = None
        self._warned = False
        node.create_timer(_LOOK_PERIOD_S, self._look)

    def _look(self) -> None:
        node = self._node
        # A service is listed if it has a client or a server. Only Nav2 itself uses change_state.
        listed = {name for name, _ in node.get_service_names_and_types()}
        for name in (_LOCALISER, _NAVIGATOR):
            service = node.resolve_service_name(f"{self._prefix}{name}/get_state")
            is_real = node.resolve_service_name(f"{self._prefix}{name}/change_state") in listed
            if is_real and name in self._services:
                self._withdraw(name)
            elif not is_real and service in listed and name not in self._services:
                self._offer(name, service)

    def _offer(self, name: str, service: str) -> None:
        node, kind = self._node, PoseWithCovarianceStamped
        if name == _LOCALISER:
            self._poses = node.create_publisher(kind, f"{self._prefix}amcl_pose", LATCHED)
            self._initial_poses = node.create_subscription(
                kind, f"{self._prefix}initialpose", self._on_initial_pose, 1
            )
        self._services[name] = node.create_service(GetState, service, _report_active)

    def _withdraw(self, name: str) -> None:
        self._node.destroy_service(self._services.pop(name))
        if name == _LOCALISER:
            self._node.destroy_subscription(self._initial_poses)
            self._node.destroy_publisher(self._poses)
            self._frames.forget_map()

    def _on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        pose = messages.from_pose(message.pose.pose)
        if not np.isfinite(pose).all() or message.header.frame_id.lstrip("/") != MAP_FRAME:
            logger.warning(f"Ignored an initial pose: it must be finite, and in '{MAP_FRAME}'.")
            return
        self._frames.fix_map(pose)
        if not self._warned:  # The commander repeats the pose until it has the answer.
            logger.warning(
                f"AMCL is not running. Unless TF has '{MAP_FRAME}', the initial pose fixes it to "
                "the odometry, and goals there drift."
            )
            self._warned = True
        self._poses.publish(message)


def _report_active(request: Any, response: Any) -> Any:
    response.current_state = State(id=State.PRIMARY_STATE_ACTIVE, label="active")
    return response

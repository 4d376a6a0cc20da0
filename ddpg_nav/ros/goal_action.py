"""Nav2's `navigate_to_pose` action, and all use of `nav2_msgs`."""

import time
from importlib.util import find_spec
from typing import Any

from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.task import Future

from ddpg_nav.common import Array, say
from ddpg_nav.real.goals import Agenda, Goal, LostGoalError
from ddpg_nav.ros import messages
from ddpg_nav.ros.goal_topic import goal_from
from ddpg_nav.ros.sensors import Sensors

ACTION = "navigate_to_pose"
_TYPICAL_MPS = 0.18


def other_servers(node: Node) -> list[str]:
    """The nodes, ours apart, that serve the action in this namespace."""
    found = node.get_publishers_info_by_topic(f"{node.resolve_topic_name(ACTION)}/_action/status")
    return sorted({info.node_name for info in found} - {node.get_name(), "_NODE_NAME_UNKNOWN_"})


class GoalAction:
    def __init__(self, node: Node, sensors: Sensors, agenda: Agenda) -> None:
        self._node, self._sensors, self._agenda = node, sensors, agenda
        self._rivals: list[str] = []
        self._goals: dict[bytes, Goal] = {}
        self.available = find_spec("nav2_msgs") is not None
        node.create_timer(1.0, self._look_for_rivals)
        if self.available:
            from nav2_msgs.action import NavigateToPose

            self._type = NavigateToPose
            self._server = ActionServer(
                node,
                NavigateToPose,
                node.resolve_topic_name(ACTION),
                self._execute,
                goal_callback=self._consider,
                cancel_callback=self._cancel,
                callback_group=ReentrantCallbackGroup(),
            )

    def _look_for_rivals(self) -> None:
        if (rivals := other_servers(self._node)) and rivals != self._rivals:
            say(
                f"Warning: {', '.join(rivals)} also serves {ACTION}. Stop Nav2's navigation, "
                "or both will answer each goal."
            )
        self._rivals = rivals

    def _consider(self, request: Any) -> Any:
        try:
            goal_from(request.pose, ACTION, self._sensors)
        except LostGoalError as error:
            say(f"Refused a goal: {error}.")
            return GoalResponse.REJECT
        return GoalResponse.ACCEPT

    def _cancel(self, handle: Any) -> Any:
        if goal := self._goals.get(bytes(handle.goal_id.uuid)):
            goal.withdrawn = "it was cancelled"
        return CancelResponse.ACCEPT

    async def _execute(self, handle: Any) -> Any:
        ended, began_s = Future(executor=self._node.executor), time.monotonic()

        def on_progress(pose: Array, distance_m: float) -> None:
            feedback = self._type.Feedback(distance_remaining=distance_m)
            feedback.current_pose.header.frame_id = self._sensors.odom_frame
            feedback.current_pose.header.stamp = self._node.get_clock().now().to_msg()
            feedback.current_pose.pose = messages.to_pose(pose)
            feedback.navigation_time = Duration(seconds=time.monotonic() - began_s).to_msg()
            feedback.estimated_time_remaining = Duration(
                seconds=min(distance_m / _TYPICAL_MPS, 1e9)
            ).to_msg()
            handle.publish_feedback(feedback)

        try:
            goal = self._goals[bytes(handle.goal_id.uuid)] = goal_from(
                handle.request.pose, ACTION, self._sensors
            )
            goal.on_progress, goal.on_end = on_progress, lambda *how: ended.set_result(how)
            if handle.is_cancel_requested:
                raise LostGoalError("it was cancelled")
            self._agenda.offer(goal)
            arrived, reason = await ended
        except LostGoalError as error:
            arrived, reason = False, str(error)
        self._goals.pop(bytes(handle.goal_id.uuid), None)

        result = self._type.Result()
        if arrived:
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
            if hasattr(result, "error_code"):  # Humble's result is empty.
                result.error_code = getattr(result, "UNKNOWN", 9000)
            if hasattr(result, "error_msg"):
                result.error_msg = reason
        return result

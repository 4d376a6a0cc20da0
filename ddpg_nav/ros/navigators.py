"""What drives in a trial: our own policy in this process, or any `navigate_to_pose` server."""

from importlib.util import find_spec
from typing import Any

from rclpy.action import ActionClient
from rclpy.node import Node

from ddpg_nav.common import Array, UserError
from ddpg_nav.real.goals import Agenda, fixed_goal
from ddpg_nav.ros import messages
from ddpg_nav.ros.sensors import Sensors

_STATUSES = {4: "it reports success", 5: "it was cancelled", 6: "it aborted"}  # GoalStatus's.


class OwnNavigator:
    def __init__(self, agenda: Agenda) -> None:
        self._agenda = agenda
        self._ending: str | None = None

    def ready(self) -> bool:
        return True

    def send(self, pose: Array) -> None:
        def on_end(arrived: bool, reason: str) -> None:
            self._ending = "it reports success" if arrived else reason

        goal, self._ending = fixed_goal("the trial", *pose[:2]), None
        goal.on_end = on_end
        self._agenda.offer(goal)

    def cancel(self) -> None:
        if not self._ending:
            self._agenda.withdraw("the trial is over")

    def ending(self) -> str | None:
        return self._ending


class ServerNavigator:
    def __init__(self, node: Node, action: str, sensors: Sensors) -> None:
        if not find_spec("nav2_msgs"):
            raise UserError("trial.server needs nav2_msgs: apt install ros-$ROS_DISTRO-nav2-msgs")
        from nav2_msgs.action import NavigateToPose

        self._type, self._sensors = NavigateToPose, sensors
        self._client = ActionClient(node, NavigateToPose, node.resolve_topic_name(action))
        self._handle: Any = None
        self._ending: str | None = "it has had no goal"
        self._unwanted = False

    def ready(self) -> bool:
        return bool(self._client.server_is_ready())

    def send(self, pose: Array) -> None:
        goal = self._type.Goal()
        goal.pose.header.frame_id, goal.pose.pose = self._sensors.odom_frame, messages.to_pose(pose)
        self._handle, self._ending, self._unwanted = None, None, False
        self._client.send_goal_async(goal).add_done_callback(self._on_reply)

    def _on_reply(self, reply: Any) -> None:
        if not reply.result().accepted:
            self._ending = "it refused the goal"
            return
        self._handle = reply.result()
        self._handle.get_result_async().add_done_callback(self._on_result)
        if self._unwanted:
            self.cancel()

    def _on_result(self, result: Any) -> None:
        self._ending = _STATUSES.get(result.result().status, "it ended")

    def cancel(self) -> None:
        self._unwanted = True
        if self._handle and not self._ending:
            self._handle.cancel_goal_async()

    def ending(self) -> str | None:
        return self._ending or (None if self.ready() else "its server has gone")

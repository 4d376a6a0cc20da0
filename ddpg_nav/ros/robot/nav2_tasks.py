"""Watches and cancels Nav2's tasks, so that nothing that Nav2 sends lifts a safety stop."""

import math
import time
from collections.abc import Callable

from action_msgs.msg import GoalStatus, GoalStatusArray
from action_msgs.srv import CancelGoal
from rclpy.node import Node
from rclpy.qos import qos_profile_action_status_default

from ddpg_nav.robot.goals import Failure, GoalQueue, LostGoalError

_NAVIGATORS = ("navigate_to_pose", "navigate_through_poses")
_FOLLOWERS = ("follow_waypoints", "follow_gps_waypoints")
RECOVERIES = ("spin", "backup", "drive_on_heading", "assisted_teleop")
DOCKING = ("dock_robot", "undock_robot", "follow_object")  # These publish on cmd_vel themselves.
# A program answers a failed goal with its next one sooner than this, and a person takes longer.
QUIET_S = 2.0
_UNDER_WAY = {GoalStatus.STATUS_ACCEPTED, GoalStatus.STATUS_EXECUTING}


class Nav2Action:
    """One action of another node, known by its status alone. That needs no `nav2_msgs`."""

    def __init__(self, node: Node, name: str) -> None:
        self.on_status: Callable[[], None] = lambda: None
        self._statuses: set[int] = set()
        name = f"{node.resolve_topic_name(name)}/_action"
        self._canceller = node.create_client(CancelGoal, f"{name}/cancel_goal")
        qos = qos_profile_action_status_default
        node.create_subscription(GoalStatusArray, f"{name}/status", self._hear, qos)

    def _hear(self, message: GoalStatusArray) -> None:
        self._statuses = {task.status for task in message.status_list}
        self.on_status()

    @property
    def has_task(self) -> bool:
        """Whether a task has yet to end. A server that has died has none."""
        is_listed = self._statuses & {*_UNDER_WAY, GoalStatus.STATUS_CANCELING}
        return bool(is_listed and self._canceller.service_is_ready())

    @property
    def is_under_way(self) -> bool:
        """Whether it has a task that is not cancelled. Only such a task sends further goals."""
        return bool(self._statuses & _UNDER_WAY) and self.has_task

    def cancel(self) -> None:
        """Cancel every task that is under way."""
        if self.is_under_way:
            self._canceller.call_async(CancelGoal.Request())  # With no id, it is for every task.


class Nav2Tasks:
    """Keeps a safety stop in force against whatever a program sends by itself.

    The waypoint follower answers a failed goal with the next, and a behaviour tree with a spin
    and a new path. So from the stop on, each of Nav2's tasks is cancelled and each action's goal
    is refused, until there has been neither for `QUIET_S`. The next goal is taken for a person's.
    """

    def __init__(self, node: Node, goal_queue: GoalQueue, *, inside_nav2: bool) -> None:
        self._goal_queue = goal_queue
        self._hold_until_s = -math.inf  # On the wall clock, which the waypoint follower runs on.
        self._was_navigating = False
        self._navigators = [Nav2Action(node, name) for name in _NAVIGATORS if inside_nav2]
        self._actions = [*(Nav2Action(node, name) for name in _FOLLOWERS), *self._navigators]
        for action in self._actions:
            action.on_status = self._on_status
        goal_queue.on_suspend = self._on_stop

    def check_goal(self) -> None:
        """Raise LostGoalError if the goal that has just come on an action is a program's."""
        if time.monotonic() < self._hold_until_s:
            self._hold()
            raise LostGoalError(
                f"the robot has stopped for safety. Send it again after a pause of {QUIET_S:g} s",
                Failure.SAFETY_STOP,
            )

    def _on_stop(self) -> None:
        """This is called again and again for as long as the stop's cause lasts."""
        if not self._goal_queue.is_suspended or any(each.is_under_way for each in self._actions):
            self._hold()

    def _on_status(self) -> None:
        if time.monotonic() < self._hold_until_s:
            self._hold()
        is_navigating = any(action.has_task for action in self._navigators)
        # A tree that is cancelled just as it sends a path never cancels that path.
        if self._was_navigating and not is_navigating:
            self._goal_queue.withdraw("Nav2's task has ended")
        self._was_navigating = is_navigating

    def _hold(self) -> None:
        """Cancel Nav2's tasks, and hold for as long as there is one, and then for `QUIET_S`."""
        # The waypoint follower can hang as it cancels, which must not lock a person out.
        running = [action for action in self._actions if action.is_under_way]
        self._hold_until_s = math.inf if running else time.monotonic() + QUIET_S
        for action in running:
            action.cancel()

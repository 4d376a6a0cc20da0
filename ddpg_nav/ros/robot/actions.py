"""Serves Nav2's actions, and hears its speed limits. All of it needs `nav2_msgs`."""

from collections import deque
from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.task import Future

from ddpg_nav.robot.backend import RobotBackend
from ddpg_nav.robot.goals import Failure, Goal, GoalQueue, LostGoalError
from ddpg_nav.robot.paths import ERROR_CODES, PathGoals, speed_limit_mps
from ddpg_nav.ros import messages
from ddpg_nav.ros.robot.goals import ACTION, GoalFrames, other_servers
from ddpg_nav.ros.robot.nav2_tasks import Nav2Tasks
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger

THROUGH_POSES = "navigate_through_poses"
FOLLOW_PATH = "follow_path"
NAV2_FOLLOW_PATH = "ddpg_nav/follow_path"  # Inside Nav2, `controller_server` has the plain name.
_TYPICAL_MPS = 0.18  # For the feedback's estimate of the time that remains.
_UNKNOWN_ERROR = 9000


def available() -> bool:
    """Tell whether `nav2_msgs` is installed."""
    return find_spec("nav2_msgs") is not None


def require_nav2_msgs(setting: str) -> None:
    """Raise UserError for a setting that needs `nav2_msgs`, unless that is installed."""
    if not available():
        raise UserError(f"{setting} needs nav2_msgs: apt install ros-$ROS_DISTRO-nav2-msgs")


class _GoalServer:
    """An action whose requests become the robot's goals. A subclass has its type's name."""

    _results_kept_s = 900  # As by rclpy's default.

    def __init__(
        self,
        node: Node,
        name: str,
        frames: GoalFrames,
        goal_queue: GoalQueue,
        tasks: Nav2Tasks | None,
    ) -> None:
        """`tasks` refuses the goals that a program sends after a safety stop."""
        from nav2_msgs import action

        self._type = getattr(action, type(self).__name__)
        self._node, self._frames, self._goal_queue = node, frames, goal_queue
        self._paths, self._tasks = PathGoals(goal_queue), tasks
        self._goals: dict[bytes, Goal] = {}  # Those that have not ended, by their ids.
        self._server = ActionServer(
            node,
            self._type,
            node.resolve_topic_name(name),
            self._execute,
            goal_callback=self._consider,
            cancel_callback=self._cancel,
            callback_group=ReentrantCallbackGroup(),
            result_timeout=self._results_kept_s,
        )

    def _consider(self, request: Any) -> Any:
        return GoalResponse.ACCEPT

    def _offer(self, request: Any) -> Goal:
        """Give the robot the request's goal and return it, or raise LostGoalError."""
        raise NotImplementedError

    def _feedback(self, goal: Goal, pose: Array, distance_m: float, elapsed_s: float) -> Any:
        raise NotImplementedError

    def _error_code(self, failure: Failure) -> int:
        raise NotImplementedError

    def _stamped(self, pose: Array) -> PoseStamped:
        stamped = PoseStamped(pose=messages.to_pose(pose))
        stamped.header.frame_id = self._frames.sensors.odom_frame
        stamped.header.stamp = self._node.get_clock().now().to_msg()
        return stamped

    def _cancel(self, handle: Any) -> Any:
        if goal := self._goals.get(bytes(handle.goal_id.uuid)):
            goal.withdraw("it was cancelled")
        return CancelResponse.ACCEPT

    def _start(self, handle: Any, ended: Future) -> None:
        if self._tasks:
            self._tasks.check_goal()
        now_s = self._frames.sensors.clock.now_s
        key, began_s = bytes(handle.goal_id.uuid), now_s()
        goal = self._goals[key] = self._offer(handle.request)

        def on_progress(pose: Array, distance_m: float) -> None:
            handle.publish_feedback(self._feedback(goal, pose, distance_m, now_s() - began_s))

        def on_end(arrived: bool, reason: str) -> None:
            del self._goals[key]
            ended.set_result((None if arrived else goal.failure, reason))

        goal.on_progress, goal.on_end = on_progress, on_end

    async def _execute(self, handle: Any) -> Any:
        ended = Future(executor=self._node.executor)
        try:
            if handle.is_cancel_requested:
                raise LostGoalError("it was cancelled")
            self._start(handle, ended)
            failure, reason = await ended
        except LostGoalError as error:
            logger.warning(f"Refused a goal: {error}.")
            failure, reason = error.failure, str(error)

        result = self._type.Result()
        if failure is None:
            handle.succeed()
        elif handle.is_cancel_requested:
            handle.canceled()
        else:
            handle.abort()
            if hasattr(result, "error_code"):  # Humble's results are empty.
                result.error_code = self._error_code(failure)
            if hasattr(result, "error_msg"):
                result.error_msg = reason
        return result


class NavigateToPose(_GoalServer):
    """Drives to one pose."""

    def _goal(self, request: Any) -> Goal:
        return self._frames.goal(request.pose, ACTION)

    def _consider(self, request: Any) -> Any:
        try:
            self._goal(request)
        except LostGoalError as error:
            logger.warning(f"Refused a goal: {error}.")
            return GoalResponse.REJECT
        return GoalResponse.ACCEPT

    def _offer(self, request: Any) -> Goal:
        goal = self._goal(request)
        self._goal_queue.offer(goal)
        return goal

    def _feedback(self, goal: Goal, pose: Array, distance_m: float, elapsed_s: float) -> Any:
        feedback = self._type.Feedback(distance_remaining=distance_m)
        feedback.current_pose = self._stamped(pose)
        feedback.navigation_time = Duration(seconds=elapsed_s).to_msg()
        remaining_s = min(distance_m / _TYPICAL_MPS, 1e9)
        feedback.estimated_time_remaining = Duration(seconds=remaining_s).to_msg()
        return feedback

    def _error_code(self, failure: Failure) -> int:
        return int(getattr(self._type.Result, "UNKNOWN", _UNKNOWN_ERROR))


class NavigateThroughPoses(NavigateToPose):
    """Drives through several poses in turn, and stops and turns only at the last."""

    def _goal(self, request: Any) -> Goal:
        poses = getattr(request.poses, "goals", request.poses)  # Kilted wraps the list.
        if not poses:
            raise LostGoalError("it has no poses")
        *vias, goal = (self._frames.goal(pose, THROUGH_POSES) for pose in poses)
        goal.vias = deque(via.locate for via in vias)
        return goal

    def _feedback(self, goal: Goal, pose: Array, distance_m: float, elapsed_s: float) -> Any:
        feedback = super()._feedback(goal, pose, distance_m, elapsed_s)
        feedback.number_of_poses_remaining = len(goal.vias) + 1
        return feedback


class FollowPath(_GoalServer):
    """Follows a path, as Nav2's `controller_server` does. It has one controller, of any id."""

    _results_kept_s = 10  # A path comes every second, and each status message lists them all.

    def _offer(self, request: Any) -> Goal:
        try:
            return self._paths.offer(self._frames.path(request.path))
        except LostGoalError:
            # Its sender has let go of the last path, and could no longer cancel that.
            for goal in self._goals.values():
                goal.withdraw("a path that is of no use replaced it")
            raise
        finally:
            # rclpy keeps each request, and thousands of poses would slow every garbage collection.
            request.path.poses = []

    def _feedback(self, goal: Goal, pose: Array, distance_m: float, elapsed_s: float) -> Any:
        assert self._frames.sensors.monitor is not None
        feedback = self._type.Feedback()
        tracking = getattr(feedback, "tracking_feedback", feedback)  # Lyrical wraps the fields.
        tracking.distance_to_goal = distance_m
        tracking.speed = abs(float(self._frames.sensors.monitor.odometry.velocity[0]))
        if tracking is not feedback:
            tracking.robot_pose = self._stamped(pose)
            tracking.header, tracking.remaining_path_length = tracking.robot_pose.header, distance_m
        return feedback

    def _error_code(self, failure: Failure) -> int:
        return ERROR_CODES[failure]


def serve(
    node: Node, frames: GoalFrames, goal_queue: GoalQueue, prefix: str, *, inside_nav2: bool
) -> None:
    """Serve the action that our behaviour trees call inside Nav2, or else Nav2's own three.

    `prefix` is a dry run's, which leaves Nav2 and its tasks alone.
    """
    if not (prefix or inside_nav2):
        _warn_of_other_servers(node)
    if not available():
        return
    tasks = None if prefix else Nav2Tasks(node, goal_queue, inside_nav2=inside_nav2)
    alone = {ACTION: NavigateToPose, THROUGH_POSES: NavigateThroughPoses, FOLLOW_PATH: FollowPath}
    for name, server in ({NAV2_FOLLOW_PATH: FollowPath} if inside_nav2 else alone).items():
        server(node, prefix + name, frames, goal_queue, tasks)  # The node keeps it alive.


def _warn_of_other_servers(node: Node) -> None:
    rivals: list[str] = []

    def look() -> None:
        if (others := other_servers(node)) and others != rivals:
            logger.warning(
                f"{', '.join(others)} also serves {ACTION}. Stop Nav2's navigation, or both will "
                "answer each goal. To be its controller, use nav2.launch.py."
            )
        rivals[:] = others

    node.create_timer(1.0, look)


def listen_for_speed_limits(node: Node, backend: RobotBackend, top_mps: float) -> None:
    """Give the backend each limit on `speed_limit`, where Nav2's speed filter publishes them."""
    if not available():
        return
    from nav2_msgs.msg import SpeedLimit

    def on_limit(message: Any) -> None:
        try:
            backend.speed_limit_mps = speed_limit_mps(
                message.speed_limit, is_percentage=message.percentage, top_mps=top_mps
            )
        except ValueError as error:
            logger.warning(f"Ignored a message on speed_limit: {error}.")

    node.create_subscription(SpeedLimit, "speed_limit", on_limit, 10)

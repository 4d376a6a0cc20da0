"""Goals and paths in any frame, and goals from the `goal_pose` topic."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path
from rclpy.node import Node

from ddpg_nav.robot.goals import Failure, Goal, GoalQueue, LostGoalError, check_within_reach
from ddpg_nav.robot.paths import FramedPath
from ddpg_nav.ros import messages
from ddpg_nav.ros.graph import NAMELESS, ONLOOKERS
from ddpg_nav.ros.robot.sensors import Sensors
from ddpg_nav.ros.transforms import NoTransformError
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import frame_origin
from ddpg_nav.util.log import logger

ACTION = "navigate_to_pose"
TOPIC = "goal_pose"
# Nav2 takes goals by both of those names too, and would drive. A dry run puts this before them.
DRY_RUN_PREFIX = "dry_run/"
MAP_FRAME = "map"
_ON_THE_ROBOT = ("base_link", "base_footprint")


class GoalFrames:
    """Places goals in the odometry frame, whichever frame they come in."""

    def __init__(self, sensors: Sensors) -> None:
        self.sensors = sensors
        self._map: tuple[Array, int] | None = None  # Its origin, and the odometry's resets by then.

    def fix_map(self, pose_in_map: Array) -> None:
        """Take the robot to be at this x, y and yaw in `map`, for as long as TF has no `map`."""
        assert self.sensors.monitor is not None
        origin = frame_origin(self.sensors.monitor.pose, pose_in_map)
        self._map = origin, self.sensors.monitor.odometry.resets

    def forget_map(self) -> None:
        """Leave `map` to TF alone."""
        self._map = None

    def map_origin(self) -> Array:
        """Return the x, y and yaw of `map` in the odometry frame, or raise LostGoalError."""
        try:
            return self._origin(MAP_FRAME)
        except LostGoalError as error:
            raise LostGoalError(
                f"the robot is not on the map, as {error.__cause__}. Start a localiser such as "
                "AMCL, and give it an initial pose",
                Failure.NO_TRANSFORM,
            ) from error

    def _origin(self, frame: str) -> Array:
        """Return the x, y and yaw of a frame that is not on the robot, in the odometry frame."""
        sensors, odom = self.sensors, self.sensors.odom_frame
        if frame.lstrip("/") in ("", odom.lstrip("/"), odom.rpartition("/")[2]):
            return np.zeros(3)
        try:
            return sensors.frames.newest(odom, frame)[0]
        except NoTransformError as error:
            if frame.lstrip("/") == MAP_FRAME and self._map and sensors.monitor:
                origin, resets = self._map
                if resets == sensors.monitor.odometry.resets:
                    return origin
            reason = f"it is in '{frame}', and {error}. Send it in '{odom}'"
            raise LostGoalError(reason, Failure.NO_TRANSFORM) from error

    def _locator(self, frame: str) -> Callable[[], Array]:
        """Return a function that gives any frame's x, y and yaw in the odometry frame."""
        pinned: Array | None = None

        def origin() -> Array:
            nonlocal pinned
            if _is_on_the_robot(frame) and self.sensors.monitor and pinned is None:
                # Placed once: a goal that kept to the robot's frame would never be reached.
                pinned = self.sensors.monitor.pose
            return self._origin(frame) if pinned is None else pinned

        return origin

    def path(self, message: Path) -> FramedPath:
        """Return a message's path, or raise LostGoalError with the reason that it is of no use."""
        if not message.poses:
            raise LostGoalError("the path is empty")
        last = message.poses[-1]
        points = np.array([(at.pose.position.x, at.pose.position.y) for at in message.poses])
        frame = message.header.frame_id or last.header.frame_id
        return FramedPath(points, _pose_of(last)[2], self._locator(frame))

    def goal(self, message: PoseStamped, source: str) -> Goal:
        """Return a message's goal, or raise LostGoalError with the reason that it is of no use."""
        sensors, frame, pose = self.sensors, message.header.frame_id, _pose_of(message)
        locate = FramedPath(pose[None, :2], pose[2], self._locator(frame)).locate_end
        if _is_on_the_robot(frame):
            check_within_reach(pose, np.zeros(2))
        elif sensors.odom_frame:
            located = locate()
            if sensors.monitor and sensors.monitor.odometry.newest:
                check_within_reach(located, sensors.monitor.pose)
        return Goal(source, locate)


def _is_on_the_robot(frame: str) -> bool:
    return frame.rpartition("/")[2] in _ON_THE_ROBOT


def _pose_of(message: PoseStamped) -> Array:
    """Return the x, y and yaw. A quaternion of zeros asks for no heading, and gives a NaN yaw."""
    pose, turn = messages.from_pose(message.pose), message.pose.orientation
    if not np.isfinite(pose).all():
        raise LostGoalError("its pose is not finite")
    if not any((turn.x, turn.y, turn.z, turn.w)):
        pose[2] = np.nan
    return pose


def listen_for_goals(node: Node, frames: GoalFrames, goal_queue: GoalQueue, prefix: str) -> None:
    """Offer each goal that arrives on `goal_pose` to the queue. `prefix` is a dry run's, or empty.

    A dry run has a topic of its own. It takes the usual one too, unless another node listens.
    """

    def on_goal(topic: str, message: PoseStamped) -> None:
        frames.sensors.on_message(node.resolve_topic_name(topic), message)
        try:
            if prefix and topic == TOPIC and (others := other_goal_listeners(node)):
                raise LostGoalError(
                    f"{', '.join(others)} heard it too, and MAY BE DRIVING THERE. "
                    f"Send a dry run's goals on {node.resolve_topic_name(prefix + TOPIC)}"
                )
            goal_queue.offer(frames.goal(message, TOPIC))
        except LostGoalError as error:
            logger.warning(f"Refused a goal: {error}.")

    for topic in {TOPIC, prefix + TOPIC}:
        node.create_subscription(PoseStamped, topic, partial(on_goal, topic), 1)


def other_goal_listeners(node: Node) -> list[str]:
    """Name the nodes, this one apart, that may drive to a goal on `goal_pose`."""
    found = node.get_subscriptions_info_by_topic(node.resolve_topic_name(TOPIC))
    names = [info.node_name for info in found if not info.node_name.startswith(ONLOOKERS)]
    with suppress(ValueError):
        names.remove(node.get_name())  # Only once, since a second ddpg_nav may be driving.
    return sorted(set(names))


def other_servers(node: Node) -> list[str]:
    """Name the nodes, ours apart, that serve the action in this namespace."""
    found = node.get_publishers_info_by_topic(f"{node.resolve_topic_name(ACTION)}/_action/status")
    return sorted({info.node_name for info in found} - {node.get_name(), NAMELESS})

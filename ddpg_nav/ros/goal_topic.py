"""Goals sent as a PoseStamped, in any frame, as RViz's 2D Goal Pose does."""

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node

from ddpg_nav.common import Array, say
from ddpg_nav.real.goals import Agenda, Goal, LostGoalError
from ddpg_nav.ros import messages
from ddpg_nav.ros.sensors import Sensors
from ddpg_nav.ros.transforms import NoTransformError
from ddpg_nav.task.frames import from_local

_ON_THE_ROBOT = ("base_link", "base_footprint")


def goal_from(message: PoseStamped, source: str, sensors: Sensors) -> Goal:
    """Raises LostGoalError, with the reason, for a goal that cannot be driven to."""
    pose, frame, turn = (
        messages.from_pose(message.pose),
        message.header.frame_id,
        message.pose.orientation,
    )
    if not np.isfinite(pose).all():
        raise LostGoalError("its pose is not finite")
    if not any((turn.x, turn.y, turn.z, turn.w)):
        pose[2] = np.nan
    name = frame.rpartition("/")[2]
    pinned: list[Array] = []

    def origin() -> Array:
        if frame.lstrip("/") in (
            "",
            sensors.odom_frame.lstrip("/"),
            sensors.odom_frame.rpartition("/")[2],
        ):
            return np.zeros(3)
        if name in _ON_THE_ROBOT and sensors.perception:
            # Placed once: a goal that kept to the robot's frame would never be reached.
            pinned.append(sensors.perception.pose)
            del pinned[1:]
            return pinned[0]
        try:
            return sensors.frames.newest(sensors.odom_frame, frame)[0]
        except NoTransformError as error:
            raise LostGoalError(
                f"it is in '{frame}', and {error}. Send it in '{sensors.odom_frame}'"
            ) from error

    def locate() -> Array:
        placed = origin()
        return np.append(from_local(placed, pose), placed[2] + pose[2])

    if sensors.odom_frame and name not in _ON_THE_ROBOT:
        locate()
    return Goal(source, locate)


def listen_for_goals(node: Node, sensors: Sensors, agenda: Agenda) -> None:
    def on_goal(message: PoseStamped) -> None:
        sensors.tap(subscription.topic_name, message)
        try:
            agenda.offer(goal_from(message, "goal_pose", sensors))
        except LostGoalError as error:
            say(f"Refused a goal: {error}.")

    subscription = node.create_subscription(PoseStamped, "goal_pose", on_goal, 1)

"""The logic of Nav2's `FollowPath` action, free of its messages: paths, limits and error codes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ddpg_nav.planner.path_follower import LONGEST_PATH_M
from ddpg_nav.robot.goals import Failure, Goal, GoalQueue, LostGoalError
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local, path_length_m, wrap

# Nav2's behaviour trees run their recoveries after the first two, and give up after the rest.
ERROR_CODES = {
    Failure.WITHDRAWN: 100,  # UNKNOWN
    Failure.NO_PROGRESS: 105,  # FAILED_TO_MAKE_PROGRESS
    Failure.NO_TRANSFORM: 102,  # TF_ERROR
    Failure.INVALID: 103,  # INVALID_PATH
    Failure.SAFETY_STOP: 107,  # CONTROLLER_TIMED_OUT
    Failure.CONTACT: 107,
}
# To a robot that has arrived, a new path asks nothing more if it stays this near to the old end,
_SAME_END_M = 0.4
_SAME_HEADING_RAD = 0.1  # and ends at this nearly the same heading.


@dataclass(frozen=True)
class FramedPath:
    """A path in any frame. One that is of no use raises LostGoalError."""

    points: Array  # Shape (n, 2), in metres.
    yaw_rad: float  # To turn to at the end, or NaN for any.
    locate_frame: Callable[[], Array]  # Gives the frame's x, y and yaw in the odometry frame now.

    def __post_init__(self) -> None:
        if not np.isfinite(self.points).all():
            raise LostGoalError("the path is not finite")
        with np.errstate(over="ignore"):
            if path_length_m(self.points) > LONGEST_PATH_M:
                raise LostGoalError(
                    f"the path is over {LONGEST_PATH_M:g} m long, which is the limit"
                )

    def locate(self) -> Array:
        """Return the points in the odometry frame."""
        return from_local(self.locate_frame(), self.points)

    def locate_end(self) -> Array:
        """Return the x, y and yaw of the end in the odometry frame."""
        origin = self.locate_frame()
        with np.errstate(over="ignore", invalid="ignore"):  # Such an end is refused as too far.
            return np.append(from_local(origin, self.points[-1]), origin[2] + self.yaw_rad)


class PathGoals:
    """Makes goals of paths. A path that replaces another is taken up without a stop."""

    def __init__(self, goal_queue: GoalQueue) -> None:
        self._goal_queue = goal_queue
        self._goal: Goal | None = None

    def offer(self, path: FramedPath) -> Goal:
        """Have the robot follow this path, and return its goal, for the sender's callbacks."""
        goal = self._goal
        if goal and self._can_go_on(goal, path):
            goal.on_end(False, "a new path replaced it")
            goal.locate, goal.locate_path = path.locate_end, path.locate
            return goal
        self._goal = Goal("follow_path", path.locate_end, locate_path=path.locate)
        self._goal_queue.offer(self._goal)
        return self._goal

    def _can_go_on(self, goal: Goal, path: FramedPath) -> bool:
        if goal is not self._goal_queue.current or goal.withdrawn:
            return False
        if not goal.is_reached:
            return True
        *end, yaw_rad = goal.locate()
        stays = np.hypot(*(path.locate() - end).T).max() < _SAME_END_M
        new_yaw_rad = path.locate_end()[2]
        turns_alike = (
            math.isnan(new_yaw_rad) or abs(wrap(new_yaw_rad - yaw_rad)) < _SAME_HEADING_RAD
        )
        return bool(stays and turns_alike)


def speed_limit_mps(limit: float, *, is_percentage: bool, top_mps: float) -> float:
    """Return the m/s of one of Nav2's speed limits. As there, 0 is no limit."""
    if not 0 <= limit < math.inf:
        raise ValueError(f"{limit:g} is no speed limit")
    return limit / 100 * top_mps if is_percentage else limit

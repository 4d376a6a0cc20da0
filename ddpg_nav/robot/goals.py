"""Goals for a real robot, and the order in which it takes them."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import DriveSettings
from ddpg_nav.perception.scan import SensorReadings, returns
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local

_RANDOM_GOAL_CLEARANCE_M = 0.15
_NEAREST_RANDOM_GOAL_M = 0.5
FARTHEST_GOAL_M = 1000.0  # From the robot. A farther goal is a mistake, in its frame or its units.


class Failure(Enum):
    """The kinds of reason for which a goal is not reached."""

    WITHDRAWN = auto()  # It was cancelled or replaced.
    INVALID = auto()
    NO_TRANSFORM = auto()
    NO_PROGRESS = auto()
    CONTACT = auto()
    SAFETY_STOP = auto()  # The robot must not move again until a person says so.


class LostGoalError(Exception):
    """A goal cannot be placed in the odometry frame."""

    def __init__(self, reason: str, failure: Failure = Failure.INVALID) -> None:
        super().__init__(reason)
        self.failure = failure


@dataclass(eq=False)
class Goal:
    """A goal, with callbacks for whoever sent it."""

    source: str
    locate: Callable[[], Array]  # Its x, y and yaw in the odometry frame now; yaw is NaN for any.
    on_progress: Callable[[Array, float], None] = lambda pose, distance_m: None
    on_end: Callable[[bool, str], None] = lambda arrived, reason: None
    withdrawn: str = ""  # Why, once it is no longer wanted.
    docks: bool = False  # Whether it must be met to 5 cm and 3°, and not merely turned to.
    failure: Failure = Failure.WITHDRAWN  # The kind of reason, once it has failed.
    # Places to pass first, each given as `locate` gives the goal. Passed ones are removed.
    vias: deque[Callable[[], Array]] = field(default_factory=deque)
    # The path to follow to it, as (n, 2) in the odometry frame now, or None for any way.
    locate_path: Callable[[], Array | None] = lambda: None
    is_reached: bool = False  # Whether the robot is there, though it may yet have to turn.

    def withdraw(self, reason: str, failure: Failure = Failure.WITHDRAWN) -> None:
        """Mark it as no longer wanted. The first reason stands."""
        if not self.withdrawn:
            self.withdrawn, self.failure = reason, failure


def check_within_reach(goal: Array, pose: Array) -> None:
    """Raise LostGoalError for a goal that is too far from the robot. Both begin with x and y."""
    if not math.hypot(goal[0] - pose[0], goal[1] - pose[1]) <= FARTHEST_GOAL_M:
        raise LostGoalError(f"it is more than {FARTHEST_GOAL_M:g} m away, which is the limit")


def fixed_goal(source: str, x: float, y: float, yaw: float = np.nan) -> Goal:
    """Return a goal in the odometry frame, in metres and radians. A NaN yaw is any heading."""
    return Goal(source, lambda: np.array([x, y, yaw]))


class GoalQueue:
    """A robot's goals: one from a person comes first, then the waypoints, then random ones."""

    def __init__(self, settings: DriveSettings, seed: int) -> None:
        self._settings = settings
        self._waypoints = deque(np.reshape(settings.waypoints, (-1, 2)))
        self._rng = np.random.default_rng(seed)
        self._origin: Array | None = None
        self._offered: Goal | None = None
        self.is_suspended = False  # Whether it waits for a person after a stop for safety.
        self.current: Goal | None = None
        self.on_suspend: Callable[[], None] = lambda: None

    def offer(self, goal: Goal) -> None:
        """Make this the next goal, in place of the current one."""
        self.withdraw("a new goal replaced it")
        self._offered, self.is_suspended = goal, False

    def withdraw(self, reason: str, failure: Failure = Failure.WITHDRAWN) -> None:
        """Drop the current goal, and any that is waiting."""
        if self._offered:
            self._offered.withdraw(reason, failure)
            self._offered.on_end(False, reason)
            self._offered = None
        if self.current:
            self.current.withdraw(reason, failure)

    def suspend(self, reason: str) -> None:
        """Drop the goal, and take no other until a person sends one."""
        self.on_suspend()
        self.withdraw(reason, Failure.SAFETY_STOP)
        self._waypoints.clear()
        self.is_suspended = True

    @property
    def has_offer(self) -> bool:
        """Whether a goal from a person is waiting to be taken."""
        return self._offered is not None

    def forget_origin(self) -> None:
        """Count waypoints and random goals from wherever the robot stands next."""
        self._origin = None

    def take(self, readings: SensorReadings, robot: Robot) -> Goal | None:
        """Make the next goal the current one and return it, if there is any."""
        if self._origin is None:
            self._origin = readings.pose[0].copy()
        self.current, self._offered = self._offered, None
        if self.current is None and not self.is_suspended:
            if self._waypoints:
                point = self._waypoints.popleft()
                if self._settings.waypoint_frame == "start":
                    point = from_local(self._origin, point)
                self.current = fixed_goal("the waypoints", *point)
            elif self._settings.random_goal_m:
                self.current = self._random(readings, robot, self._origin[:2])
        return self.current

    def _random(self, readings: SensorReadings, robot: Robot, centre: Array) -> Goal | None:
        """Draw a goal on the way to a return, so in space that the lidar has seen to be free."""
        points = returns(readings.scan, robot.lidar)
        if not len(points):
            return None
        spots = self._rng.choice(points, 100) * np.sqrt(self._rng.uniform(size=(100, 1)))
        room_m = np.linalg.norm(spots[:, None] - points, axis=-1).min(axis=1)
        placed = from_local(readings.pose[0], spots)
        good = (
            (room_m > robot.enclosing_radius_m + _RANDOM_GOAL_CLEARANCE_M)
            & (np.hypot(*spots.T) > _NEAREST_RANDOM_GOAL_M)
            & (np.hypot(*(placed - centre).T) <= self._settings.random_goal_m)
        )
        return fixed_goal("a random draw", *placed[good.argmax()]) if good.any() else None

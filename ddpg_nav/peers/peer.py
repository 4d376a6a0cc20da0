"""The interface of a controller that takes the actor's place in the navigator."""

from abc import ABC, abstractmethod
from dataclasses import replace

from ddpg_nav.config.defaults import robot_defaults
from ddpg_nav.config.files import Flat
from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.perception.scan import Scan, rows_of
from ddpg_nav.util.arrays import Array


class Peer(ABC):
    """Drives one robot of a navigator's batch. The later stages treat its command as an actor's."""

    period: float  # The seconds between two commands.

    def defaults(self, robot: Robot) -> Flat:
        """Return the settings that it runs with, unless the user gives others."""
        # With a blind side, the stop check may lead the robot away, which must not be a jolt.
        return {"observation.memory": False, "action.ramp": not robot.sees_all_round}

    @abstractmethod
    def reset(self) -> None:
        """Make ready for a new goal."""

    @abstractmethod
    def command(self, navigator: Navigator, index: int) -> Array:
        """Return m/s and rad/s for the robot of this index, which has just been observed."""


def scan_of(navigator: Navigator, index: int) -> Scan:
    """Return one robot's scan as it was read, with the place of its lidar."""
    scan = navigator.readings.scan
    return replace(rows_of(scan, index), mount=scan.mount or navigator.robot.lidar.mount)


def limits_of(navigator: Navigator, index: int) -> VelocityLimits:
    """Return one robot's limits where it is now, which a speed mask may have lowered."""
    return replace(navigator.limits, linear_mps=float(navigator.speed_limits_mps[index]))


def like_a_policy(robot: Robot) -> Flat:
    """Return the period, the limits and the range that a policy for this robot trains with."""
    keys = "action.period_s", "action.max_angular_radps", "observation.max_range_m"
    return {key: value for key, value in robot_defaults(robot).items() if key in keys}

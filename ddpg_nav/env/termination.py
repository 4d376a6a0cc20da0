"""Termination: arrival, collision and the time limit.

Simulators, real robots, trials and bags all end their episodes by these rules.
"""

import math
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.navigator.goals import is_standing
from ddpg_nav.perception.footprint import FARTHEST_CLEARANCE_M
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

TIME_ALLOWANCE = 3  # A long path may take this many times as long as it would at top speed.
ON_PATH_M = 0.15  # An episode that has a path to keep to fails farther from it than this.
PERSONAL_SPACE_M = 0.5  # From the edge of a person to that of the robot.


class Outcome(IntEnum):
    """How an episode ended, or that it is still running."""

    RUNNING = 0
    ARRIVAL = 1
    COLLISION = 2
    TIMEOUT = 3  # Or the robot gave up, left its path, or came to rest short of the goal.
    DROPPED = 4  # The simulator failed, or a robot's goal was cancelled, replaced or unsafe.


@dataclass(frozen=True)
class GroundTruth:
    """What episodes are judged by: a simulator's true state, or a real robot's best estimate."""

    pose: Array  # Shape (robots, 3): x and y in metres, and yaw in radians.
    goal_distance_m: Array  # Shape (robots,), in a straight line.
    path_left_m: Array  # Shape (robots,), along the shortest free path.
    clearance_m: Array  # Shape (robots,): the least during the step. Zero is contact.
    cut_short: Outcome = Outcome.RUNNING  # The backend's own reason to end the episode.
    # Shape (robots,): the yaw less the goal's heading, or NaN if it has none.
    heading_error_rad: Array = field(default_factory=lambda: np.full(1, np.nan))
    # Only simulators and the stand-in know of people. Shape (robots, people, 5): x, y, their
    # velocities and the radius, in the frame of `pose`. Rows of zeros are nobody.
    people: Array = field(default_factory=lambda: np.zeros((1, 0, 5)))
    # Shape (robots,), over the step: the least gap from edge to edge, which `clearance_m` includes;
    # the time within `PERSONAL_SPACE_M`; and whether a contact with a person was the robot's doing.
    person_gap_m: Array = field(default_factory=lambda: np.full(1, FARTHEST_CLEARANCE_M))
    personal_space_s: Array = field(default_factory=lambda: np.zeros(1))
    drove_into: Array = field(default_factory=lambda: np.zeros(1, bool))
    # Shape (robots,): the distance from a path that the episode must keep to, or else zero.
    off_path_m: Array = field(default_factory=lambda: np.zeros(1))


def time_limit_s(path_m: float, settings: Settings, robot: Robot) -> float:
    """Return the time allowed for a path of this length, as a whole number of control periods.

    A path of 0 m gets `episode.time_limit_s`, and an infinite one has no limit.
    """
    period_s = settings.action.period_s
    if settings.episode.max_steps:
        return settings.episode.max_steps * period_s
    if path_m == math.inf:
        return math.inf
    top_mps = VelocityLimits.of(robot, settings.action).linear_mps
    top_mps = min(top_mps, settings.max_speed or math.inf)
    limit_s = max(settings.episode.time_limit_s, TIME_ALLOWANCE * path_m / top_mps)
    return math.ceil(limit_s / period_s - 1e-9) * period_s


def has_arrived(
    goal_distance_m: ArrayLike,
    heading_error_rad: ArrayLike,
    velocity: ArrayLike,
    tolerances: ArrayLike,
    stops: ArrayLike = True,
) -> Array:
    """Tell which robots are within their goals' tolerances, and stand there if they must stop.

    `velocity` has shape (..., 2), in m/s and rad/s, and `tolerances` likewise, in metres and
    radians. The error is NaN at a goal with no heading.
    """
    within_m, within_rad = np.transpose(tolerances)
    is_askew = np.abs(wrap(heading_error_rad)) > within_rad
    rests = is_standing(velocity) | np.logical_not(stops)
    return np.less_equal(goal_distance_m, within_m) & ~is_askew & rests


def judge(
    arrived: ArrayLike,
    clearance_m: ArrayLike,
    out_of_time: ArrayLike = False,
    otherwise: Outcome = Outcome.RUNNING,
) -> Array:
    """Return an `Outcome` for each element. Contact outranks arrival, and arrival the clock."""
    outcome = np.where(out_of_time, int(Outcome.TIMEOUT), int(otherwise))
    outcome = np.where(arrived, int(Outcome.ARRIVAL), outcome)
    return np.where(np.less_equal(clearance_m, 0), int(Outcome.COLLISION), outcome)


def is_terminal(outcome: Array) -> Array:
    """Tell where no reward can follow. A timeout only truncates, so its value still bootstraps."""
    return (outcome == int(Outcome.ARRIVAL)) | (outcome == int(Outcome.COLLISION))

"""The observation: a percept and a goal, laid out as the fixed-size vector that a policy reads."""

from typing import Any

import numpy as np

from ddpg_nav.config import any_robot
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ObservationSettings
from ddpg_nav.navigator.old_observations import motion
from ddpg_nav.perception import danger
from ddpg_nav.perception.perception import Percept
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local

BOUND = 3.0  # No value of an observation is larger, either way.
FARTHEST_GOAL_M = 5.0  # Farther goals look alike, so that a large world holds no surprise.
_DANGER_SCALE = 2.0  # Makes the dangers about as large as the other values.
_HALF_CALM = 3.0  # The sum of the dangers at which smoothness counts half.
_HALF_NEAR_M = 0.2  # A gap to the body of this size reads as half as near as contact.
_NEAR_WAYPOINT_M = 0.4  # The unit of the near waypoint's place, for a robot whose `scale` is 1.
_WAYPOINT_SIGNS = [1, -1, 1, -1, 1, -1]  # Of their values, when left and right are swapped.
_NEAREST_RANGE_M = 1e-3  # Keeps a reciprocal finite.


def block_sizes(settings: ObservationSettings) -> dict[str, int]:
    """Return the number of values in each block of the observation, in their order."""
    return {
        "sectors": settings.sectors * settings.history,
        "motion": 2 * motion.SECTORS if settings.motion_steps else 0,
        "danger": danger.CANDIDATES if settings.tracks else 0,
        "waypoints": len(_WAYPOINT_SIGNS) if settings.footprint else 0,
        "goal": 3 if settings.goal == "sincos" else 2,
        "velocity": 2 if settings.velocity else 0,
        "previous_action": 2 if settings.previous_action else 0,
        "body": any_robot.INPUTS if settings.body else 0,
    }


def observation_size(settings: ObservationSettings) -> int:
    """Return the number of values in the observation that these settings lay out."""
    return sum(block_sizes(settings).values())


def calm_of(settings: ObservationSettings, observations: Any) -> Any:
    """Return for each observation a weight that is 1 with no danger, and less the more there is.

    Smoothness counts for less where the robot has to dodge. It takes arrays and tensors alike.
    """
    first = settings.sectors * settings.history + 2 * motion.SECTORS * bool(settings.motion_steps)
    dangers = observations[:, first : first + danger.CANDIDATES * settings.tracks]
    return 1 / (1 + dangers.sum(1) / _HALF_CALM)


def mirror_of(settings: ObservationSettings) -> tuple[Array, Array]:
    """Return the order and the signs with which `observations[:, order] * signs` swaps sides."""
    sectors = np.arange(settings.sectors)[::-1]
    if settings.field_of_view_deg == 360 and settings.sectors % 2 == 0:
        sectors = np.roll(sectors, 1)  # The first points straight back.
    blocks = [(sectors, 1)] * settings.history
    if settings.motion_steps:
        blocks += [(np.arange(motion.SECTORS)[::-1], sign) for sign in (1, -1)]
    if settings.tracks:
        blocks.append((danger.mirrored_candidates(), 1))
    signs = _WAYPOINT_SIGNS * settings.footprint
    signs += [1, -1, 1] if settings.goal == "sincos" else [1, -1]
    signs += [1, -1] * (settings.velocity + settings.previous_action)
    signs += [1] * any_robot.INPUTS * settings.body
    blocks += [(np.zeros(1, int), sign) for sign in signs]

    order: list[int] = []
    all_signs: list[int] = []
    for indices, sign in blocks:
        order += (len(order) + indices).tolist()
        all_signs += [sign] * len(indices)
    return np.array(order), np.array(all_signs, np.float32)


class ObservationBuilder:
    """Lays out the observations of a batch of robots, and keeps their earlier sectors.

    In order: the sectors of each scan (newest scan first, sectors counter-clockwise), motion,
    danger, waypoints, goal distance, goal bearing, velocity, previous action and body.
    `docs/formats.md` gives each scale.
    """

    def __init__(self, settings: ObservationSettings, robot: Robot, count: int) -> None:
        self._settings = settings
        self._diameter_m = 2 * robot.enclosing_radius_m
        self._near_waypoint_m = _NEAR_WAYPOINT_M * robot.scale
        self._top_speeds = np.array([robot.max_linear_mps, robot.max_angular_radps])
        self._body = any_robot.body_inputs(robot) if settings.body else None
        self._history = np.zeros((count, settings.history, settings.sectors), np.float32)
        self._motion = motion.Motion(settings, count) if settings.motion_steps else None

    def build(
        self,
        percept: Percept,
        goals: Array,
        waypoints: Array | None,
        previous_action: Array,
        robots: Array,
        first: Array,
    ) -> Array:
        """Return float32 observations of shape (robots, size), for the robots of these indices.

        `goals` are metres ahead of and to the left of each robot. `waypoints` are those of
        `LatticePlanner`, if there is one. `first` is true where the last scans are of no use,
        as after a pause.
        """
        settings = self._settings
        parts = [self._scans(percept, robots, first)]
        if self._motion:
            shifts = self._motion.shifts(percept.scan_image, percept.pose, robots, first)
            parts.append(shifts * self._diameter_m)
        if percept.danger is not None:
            parts.append(percept.danger * _DANGER_SCALE)
        if settings.footprint:
            parts.append(self._waypoints(waypoints, percept.pose, goals))

        ahead_m, left_m = goals.T
        distance_m = np.minimum(np.hypot(ahead_m, left_m), FARTHEST_GOAL_M)
        parts.append(distance_m * (2 / FARTHEST_GOAL_M))
        bearing_rad = np.arctan2(left_m, ahead_m)
        if settings.goal == "sincos":
            parts += [np.sin(bearing_rad), np.cos(bearing_rad)]
        else:
            parts.append(bearing_rad / np.pi)

        if settings.velocity:
            parts.append(percept.velocity / self._top_speeds)
        if settings.previous_action:
            parts.append(previous_action)
        if self._body is not None:
            parts.append(np.tile(self._body, (len(robots), 1)))
        return np.column_stack(parts).astype(np.float32).clip(-BOUND, BOUND)

    def _waypoints(self, waypoints: Array | None, poses: Array, goals: Array) -> Array:
        """Return the near waypoint's place and both headings, as each robot sees them."""
        if waypoints is None:  # The way to the sub-goal is then a straight line.
            ahead = goals / np.maximum(np.hypot(*goals.T), _NEAREST_RANGE_M)[:, None]
            return np.tile(ahead, 3)
        near = to_local(poses, waypoints[:, 0, :2]) / self._near_waypoint_m
        headings = to_local(poses[:, None] * (0, 0, 1), waypoints[..., 2:])
        return np.column_stack([near, headings.reshape(len(poses), -1)])

    def _scans(self, percept: Percept, robots: Array, first: Array) -> Array:
        settings, sectors_m = self._settings, percept.sectors_m
        if percept.gaps_m is not None:
            newest = 2 * _HALF_NEAR_M / (_HALF_NEAR_M + np.maximum(percept.gaps_m, 0))
        elif settings.ranges == "reciprocal":
            newest = self._diameter_m / np.maximum(sectors_m, _NEAREST_RANGE_M)
        else:
            newest = sectors_m / settings.max_range_m
        if settings.history == 1:
            return newest
        older = np.where(first[:, None, None], newest[:, None], self._history[robots, :-1])
        self._history[robots] = scans = np.concatenate([newest[:, None], older], axis=1)
        return scans.reshape(len(scans), -1)

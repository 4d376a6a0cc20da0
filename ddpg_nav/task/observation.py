"""Any scan, pose and goal become the fixed-size vector that a policy reads."""

import math

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ObservationSettings
from ddpg_nav.task.frames import to_local
from ddpg_nav.task.sensing import Scan, Senses, beam_ends

BOUND = 3.0  # No value of an observation is larger, either way.
FARTHEST_GOAL_M = 5.0  # Farther goals look alike, so a large world holds no surprise.
_FAR_AWAY_M = 1e4
_QUARTER = 4096  # Cells in a quarter turn: each spans under 0.03 degrees.


def _diamond_cell(x: Array, y: Array) -> Array:
    """Where a direction crosses the diamond |x| + |y| = 1. Several times faster than arctan2."""
    around = np.copysign(1 - x / (np.abs(x) + np.abs(y) + np.float32(1e-12)), y)
    return (around * np.float32(_QUARTER) + np.float32(2 * _QUARTER + 0.5)).astype(np.intp)


def _diamond_bearings() -> Array:
    """The bearing of each cell, nudged so that those on a sector's edge all fall to one side."""
    around = np.arange(-2 * _QUARTER, 2 * _QUARTER + 1) / _QUARTER
    x = 1 - np.abs(around)
    return np.copysign(np.arctan2(1 - np.abs(x), x), around) + 1e-9


class Observer:
    """Keeps each robot's history, and lays out its observation.

    In order: the sectors of each scan (newest scan first, sectors counter-clockwise), goal
    distance, goal bearing, velocity, previous action.
    """

    def __init__(self, settings: ObservationSettings, robot: Robot, count: int = 1) -> None:
        self._settings = settings
        self._lidar = robot.lidar
        self._diameter_m = 2 * robot.enclosing_radius_m
        self._top_speeds = np.array([robot.max_linear_mps, robot.max_angular_radps])
        self._width_rad = math.radians(settings.field_of_view_deg) / settings.sectors
        full_circle = settings.field_of_view_deg == 360
        # Around a full circle one sector points straight ahead, whatever their number.
        ahead = settings.sectors // 2 if full_circle else (settings.sectors - 1) / 2
        self.bearings_rad = (np.arange(settings.sectors) - ahead) * self._width_rad
        sector = np.floor(_diamond_bearings() / self._width_rad + ahead + 0.5).astype(np.intp)
        in_view = full_circle | (sector >= 0) & (sector < settings.sectors)
        self._sector_of = np.where(in_view, sector % settings.sectors, settings.sectors)
        self._history = np.zeros((count, settings.history, settings.sectors), np.float32)
        self._fresh = np.ones(count, bool)
        self.previous_action = np.zeros((count, 2), np.float32)
        self.size = (
            settings.sectors * settings.history
            + (3 if settings.goal == "sincos" else 2)
            + 2 * (settings.velocity + settings.previous_action)
        )

    def reset(self, robots: Array | slice = slice(None)) -> None:
        self._fresh[robots] = True
        self.previous_action[robots] = 0

    def sector_ranges(self, scan: Scan) -> Array:
        """The nearest return of each sector, in metres from the robot's centre."""
        sectors = self._settings.sectors
        # Coarse beams are split, or they would leave sectors between them looking free.
        split = min(max(math.ceil(1.9 * abs(scan.angle_increment) / self._width_rad), 1), 128)
        x, y = beam_ends(scan, self._lidar, _FAR_AWAY_M, split)
        x, y = np.atleast_2d(x, y)
        column = self._sector_of.take(_diamond_cell(x, y))
        column += np.arange(len(x))[:, None] * (sectors + 1)
        squared = np.full(len(x) * (sectors + 1), self._settings.max_range_m**2, np.float32)
        np.minimum.at(squared, column.ravel(), (x * x + y * y).ravel())
        return np.sqrt(squared.reshape(len(x), -1)[:, :sectors])

    def observe(self, senses: Senses, goal: Array, robots: Array | slice = slice(None)) -> Array:
        """Observations for `robots`, whose senses and goals (in the odometry frame) are given."""
        settings = self._settings
        ranges_m = self.sector_ranges(senses.scan)
        if settings.ranges == "reciprocal":
            newest = self._diameter_m / np.maximum(ranges_m, 1e-3)
        else:
            newest = ranges_m / settings.max_range_m
        scans = newest[:, None]
        if settings.history > 1:
            fresh = self._fresh[robots, None, None]
            older = np.where(fresh, scans, self._history[robots, :-1])
            self._history[robots] = scans = np.concatenate([scans, older], axis=1)
            self._fresh[robots] = False

        ahead, left = to_local(senses.pose, goal).T
        bearing = np.arctan2(left, ahead)
        parts = [
            scans.reshape(len(scans), -1),
            np.minimum(np.hypot(ahead, left), FARTHEST_GOAL_M) * (2 / FARTHEST_GOAL_M),
        ]
        parts += (
            [np.sin(bearing), np.cos(bearing)] if settings.goal == "sincos" else [bearing / np.pi]
        )
        if settings.velocity:
            # A TurtleBot 3 reports a turn rate of over 100 rad/s whenever its heading wraps.
            speeds = senses.velocity / self._top_speeds
            parts.append(np.where(np.abs(speeds) <= BOUND, speeds, 0))
        if settings.previous_action:
            parts.append(self.previous_action[robots])
        return np.clip(np.column_stack(parts), -BOUND, BOUND).astype(np.float32)

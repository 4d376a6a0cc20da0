"""Any scan, pose and goal become the fixed-size vector that a policy reads."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ObservationSettings
from ddpg_nav.task import memory, motion, sight
from ddpg_nav.task.blind_spots import BlindSpots
from ddpg_nav.task.frames import to_local
from ddpg_nav.task.own_parts import OwnObservation, View
from ddpg_nav.task.sensing import Scan, Senses, beams_of
from ddpg_nav.task.sight import BINS

BOUND = 3.0  # No value of an observation is larger, either way.
FARTHEST_GOAL_M = 5.0  # Farther goals look alike, so a large world holds no surprise.
_STEADINESS = 0.6  # Of the last sub-goal, kept in the next. Its jitter would reach the wheels.


class Kernels(NamedTuple):
    """The simulator has these same functions compiled."""

    pool: Callable[..., None] = sight.pool
    motion: Callable[..., None] = motion.motion
    remember: Callable[..., None] = memory.remember


_PLAIN = Kernels()


class Observer:
    """Keeps each robot's history, and lays out its observation.

    In order: the sectors of each scan (newest scan first, sectors counter-clockwise), motion,
    goal distance, goal bearing, velocity, previous action.
    """

    def __init__(
        self,
        settings: ObservationSettings,
        robot: Robot,
        count: int = 1,
        kernels: Kernels = _PLAIN,
        own: OwnObservation | None = None,
    ) -> None:
        self._settings, self._kernels, self._own = settings, kernels, own
        self._lidar, self._all = robot.lidar, np.arange(count)
        self._diameter_m = 2 * robot.enclosing_radius_m
        self._top_speeds = np.array([robot.max_linear_mps, robot.max_angular_radps])
        self._width_rad = math.radians(settings.field_of_view_deg) / settings.sectors
        full_circle = settings.field_of_view_deg == 360
        # Around a full circle one sector points straight ahead, whatever their number.
        ahead = settings.sectors // 2 if full_circle else (settings.sectors - 1) / 2
        self.bearings_rad = (np.arange(settings.sectors) - ahead) * self._width_rad
        sector = np.floor(sight.cell_bearings() / self._width_rad + ahead + 0.5)
        in_view = full_circle | (sector >= 0) & (sector < settings.sectors)
        self._sector_of = np.where(in_view, sector % settings.sectors, settings.sectors).astype("H")
        self._history = np.zeros((count, settings.history, settings.sectors), np.float32)
        self._past_bins = np.zeros((count, settings.motion_steps, BINS), np.float32)
        self._past_poses = np.zeros((count, settings.motion_steps, 3))
        self._steps = np.zeros(count, int)
        self._blind_spots = BlindSpots(robot, count) if settings.blind_spots else None
        self._memory = (
            memory.new_memory(robot, settings.max_range_m, count) if settings.memory else None
        )
        self.previous_action = np.zeros((count, 2), np.float32)
        self.sectors_m = np.zeros((count, settings.sectors), np.float32)
        self.aims = np.zeros((count, 2))  # The sub-goals, or else the goals.
        self.size = (
            settings.sectors * settings.history
            + 2 * motion.SECTORS * bool(settings.motion_steps)
            + (3 if settings.goal == "sincos" else 2)
            + 2 * (settings.velocity + settings.previous_action)
        )
        if own:
            self.size = own.size_for(self.bearings_rad, self.size)

    def reset(self, robots: Array | slice = slice(None)) -> None:
        self._steps[robots] = self.previous_action[robots] = 0

    def _pool(self, scan: Scan) -> tuple[Array, Array]:
        """The nearest return of each sector and each bin. A bin with no beam is infinite."""
        # Coarse beams are split, or they would leave sectors between them looking free.
        finest_rad = min(self._width_rad / 1.9, 2 * np.pi / BINS)
        split = min(max(math.ceil(abs(scan.angle_increment) / finest_rad), 1), 128)
        raw, beams = beams_of(scan, self._lidar, split)
        raw, settings = np.atleast_2d(raw), self._settings
        sectors = np.full((len(raw), settings.sectors + 1), settings.max_range_m, np.float32)
        bins = np.full((len(raw), BINS), np.inf, np.float32)
        self._kernels.pool(raw, beams, self._sector_of, sectors, bins)
        return sectors[:, :-1], bins

    def sector_ranges(self, scan: Scan) -> Array:
        """The nearest return of each sector, in metres from the robot's centre."""
        return self._pool(scan)[0]

    def _scans(self, ranges_m: Array, robots: Array, fresh: Array) -> Array:
        settings = self._settings
        if settings.ranges == "reciprocal":
            newest = self._diameter_m / np.maximum(ranges_m, 1e-3)
        else:
            newest = ranges_m / settings.max_range_m
        if settings.history == 1:
            return newest
        older = np.where(fresh[:, None, None], newest[:, None], self._history[robots, :-1])
        self._history[robots] = scans = np.concatenate([newest[:, None], older], axis=1)
        return scans.reshape(len(scans), -1)

    def _motion(self, bins: Array, pose: Array, robots: Array, fresh: Array) -> Array:
        if fresh.any():
            self._past_bins[robots[fresh]] = bins[fresh, None]
            self._past_poses[robots[fresh]] = pose[fresh, None]
        oldest = robots, self._steps[robots] % self._settings.motion_steps
        then, shifts = self._past_poses[oldest], np.zeros((len(bins), 2, motion.SECTORS), "f")
        turn, sight_m = pose[:, 2] - then[:, 2], np.float32(self._settings.max_range_m)
        moves = np.column_stack([to_local(then, pose), np.cos(turn), np.sin(turn)]).clip(-1e3, 1e3)
        self._kernels.motion(bins, self._past_bins[oldest], moves.astype("f"), sight_m, shifts)
        self._past_bins[oldest], self._past_poses[oldest] = bins, pose
        return shifts.reshape(len(bins), -1) * self._diameter_m

    def _fill_blind_spots(
        self, sectors: Array, bins: Array, pose: Array, robots: Array, fresh: Array
    ) -> None:
        assert self._blind_spots is not None
        rows, points = self._blind_spots.recall(robots, pose, fresh)
        if len(rows):
            cells, ranges_m = sight.cell_of(points.real, points.imag), np.abs(points).astype("f")
            np.minimum.at(bins, (rows, sight.BIN_OF[cells]), ranges_m)
            shown = (sector := self._sector_of[cells]) < self._settings.sectors
            np.minimum.at(sectors, (rows[shown], sector[shown]), ranges_m[shown])
        self._blind_spots.keep(robots, pose, bins)

    def observe(self, senses: Senses, goal: Array, robots: Array | None = None) -> Array:
        """Observations for `robots`, or all, whose senses and goals (in odometry) are given."""
        settings, robots = self._settings, self._all if robots is None else robots
        (ranges_m, bins), fresh = self._pool(senses.scan), self._steps[robots] == 0
        # A TurtleBot 3 reports a turn rate of over 100 rad/s whenever its heading wraps.
        velocity = np.where(np.abs(senses.velocity) <= BOUND * self._top_speeds, senses.velocity, 0)
        aims = goal.astype(float)
        if self._memory:
            memory.roll(self._memory, robots, senses.pose[:, :2], fresh)
            turns = velocity[:, 1].copy()
            self._kernels.remember(self._memory, robots, bins, senses.pose, turns, aims)
            settling = ~fresh & (aims != goal).any(axis=1)
            aims += _STEADINESS * settling[:, None] * (self.aims[robots] - aims)
        if self._blind_spots:
            self._fill_blind_spots(ranges_m, bins, senses.pose, robots, fresh)
        self.aims[robots], self.sectors_m[robots] = aims, ranges_m

        parts = [self._scans(ranges_m, robots, fresh)]
        if settings.motion_steps:
            parts.append(self._motion(bins, senses.pose, robots, fresh))
        self._steps[robots] += 1
        ahead, left = (seen := to_local(senses.pose, aims)).T
        bearing = np.arctan2(left, ahead)
        parts.append(np.minimum(np.hypot(ahead, left), FARTHEST_GOAL_M) * (2 / FARTHEST_GOAL_M))
        parts += (
            [np.sin(bearing), np.cos(bearing)] if settings.goal == "sincos" else [bearing / np.pi]
        )
        if settings.velocity:
            parts.append(velocity / self._top_speeds)
        if settings.previous_action:
            parts.append(self.previous_action[robots])
        observations = np.column_stack(parts).astype(np.float32).clip(-BOUND, BOUND)
        if not self._own:
            return observations
        previous = self.previous_action[robots]
        view = View(observations, ranges_m, self.bearings_rad, seen, velocity, previous)
        return self._own(view).clip(-BOUND, BOUND)

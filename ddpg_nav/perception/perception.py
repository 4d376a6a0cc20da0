"""The perception stage: scans and odometry become range images, sectors, and what moves."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import DEFAULT_PERIOD_S, ObservationSettings
from ddpg_nav.perception import danger, motion, range_image, tracker
from ddpg_nav.perception.blind_spots import BlindSpots
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.perception.merge import blank_unseen
from ddpg_nav.perception.range_image import BIN_DIRECTIONS, BINS
from ddpg_nav.perception.scan import Scan, SensorReadings, beams_of
from ddpg_nav.perception.scan_delay import ScanDelay
from ddpg_nav.perception.seen_ground import SeenGround
from ddpg_nav.perception.surroundings import Surroundings, View
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local

# A TurtleBot 3 reports a turn rate of over 100 rad/s whenever its heading wraps.
_CREDIBLE_SPEED_FACTOR = 3.0  # A velocity above this many times the robot's limit reads as zero.
_BEAMS_A_SECTOR = 1.9  # At least, after splitting coarse beams, so that no sector goes without.
_MOST_SPLITS = 128  # Bounds the work on a scan whose header gives a wild angle increment.
_LONGEST_MOVE_M = 1e3  # Keeps a wild jump of the odometry within single precision.


class Kernels(NamedTuple):
    """Perception's inner loops, which may be the compiled versions in `kernels.py`."""

    pool: Callable[..., None] = range_image.pool
    motion: Callable[..., None] = motion.motion
    track: Callable[..., None] = tracker.track_step
    danger: Callable[..., None] = danger.rate_danger


_NUMPY_KERNELS = Kernels()


class Percept(NamedTuple):
    """What perception makes of one step, with a row for each robot."""

    pose: Array  # Shape (robots, 3): x and y in metres and yaw in radians, from odometry.
    velocity: Array  # Shape (robots, 2): m/s and rad/s, without the spikes.
    range_image: Array  # Shape (robots, BINS), in metres: what is seen to stand still.
    surroundings: Array  # Likewise, with what moves and with the blind spots filled in.
    sectors_m: Array  # Shape (robots, sectors), with the blind spots filled in.
    gaps_m: Array | None  # The same as gaps to the body, if the settings ask for them.
    motion: Array | None  # Shape (robots, 2 * motion.SECTORS), likewise.
    danger: Array | None  # Shape (robots, danger.CANDIDATES), likewise.


class Perception:
    """Turns a batch of robots' readings into percepts, and keeps the past scans that takes."""

    def __init__(
        self,
        settings: ObservationSettings,
        robot: Robot,
        count: int = 1,
        kernels: Kernels = _NUMPY_KERNELS,
        period_s: float = DEFAULT_PERIOD_S,
    ) -> None:
        """`period_s` is the time between two updates."""
        self._settings = settings
        self._lidar = robot.lidar
        self._is_merged = len(robot.lidars) > 1
        self._kernels = kernels
        self.tracker = tracker.make_tracker(robot, period_s, count) if settings.tracks else None
        self._candidates = danger.make_candidates(robot)
        self._footprint = Footprint(robot)
        top_speeds = np.array([robot.max_linear_mps, robot.max_angular_radps])
        self._credible_speeds = _CREDIBLE_SPEED_FACTOR * top_speeds
        self._surroundings = Surroundings(robot, count) if settings.footprint else None
        needs_blind_spots = settings.blind_spots and not settings.footprint
        self._blind_spots = BlindSpots(robot, count) if needs_blind_spots else None
        self.scan_delay = ScanDelay(count, period_s)
        self.seen_ground = None if robot.sees_all_round else SeenGround(robot, count)
        self._past_images = np.zeros((count, settings.motion_steps, BINS), np.float32)
        self._past_poses = np.zeros((count, settings.motion_steps, 3))

        self._width_rad = math.radians(settings.field_of_view_deg) / settings.sectors
        full_circle = settings.field_of_view_deg == 360
        # Around a full circle one sector points straight ahead, whatever their number.
        ahead = settings.sectors // 2 if full_circle else (settings.sectors - 1) / 2
        self.bearings_rad = (np.arange(settings.sectors) - ahead) * self._width_rad
        sector = np.floor(range_image.direction_bearings() / self._width_rad + ahead + 0.5)
        in_view = full_circle | (sector >= 0) & (sector < settings.sectors)
        # Directions out of view go to one extra sector, which is then thrown away.
        sector = np.where(in_view, sector % settings.sectors, settings.sectors)
        self._sector_of = sector.astype(np.uint16)
        # The range image's bins that cover each sector, as (bins in a sector, sectors).
        bins_each = math.ceil(self._width_rad * BINS / (2 * np.pi) - 1e-9)
        within_rad = ((np.arange(bins_each) + 0.5) / bins_each - 0.5) * self._width_rad
        directions = np.exp(1j * (self.bearings_rad + within_rad[:, None]))
        self._bins_of = range_image.BIN_OF[
            range_image.direction_of(directions.real, directions.imag)
        ]

    def sector_ranges(self, scan: Scan) -> Array:
        """Return each sector's nearest return, in metres from the centre, as (robots, sectors)."""
        return self._pool(scan)[0]

    def range_images(self, scan: Scan) -> Array:
        """Return a scan's range images around the robot's centre, as (robots, BINS)."""
        return self._pool(scan)[1]

    def forget(self, robots: Array) -> None:
        """Drop what these robots know of their surroundings, which otherwise outlasts a goal."""
        for memory in (self._blind_spots, self._surroundings, self.scan_delay, self.seen_ground):
            if memory:
                memory.forget(robots)

    def room_behind_m(self, robots: Array, poses: Array) -> Array:
        """Return how far these robots, at poses (robots, 3), know the ground behind them."""
        if not self.seen_ground:
            return np.full(len(robots), np.inf)
        return self.seen_ground.room_behind_m(robots, poses)

    def update(
        self, readings: SensorReadings, robots: Array, steps: Array, pause_s: float = 0.0
    ) -> Percept:
        """Take in the readings of the robots of these indices, `steps` into their episodes.

        `pause_s` is the time since the last readings, if that was not one period.
        """
        restarts = (steps == 0) | bool(pause_s)  # The last scan does not lead up to this one.
        sectors_m, image = self._pool(readings.scan)
        credible = np.abs(readings.velocity) <= self._credible_speeds
        velocity = np.where(credible, readings.velocity, 0)
        filled = image
        if self._blind_spots:
            rows, points = self._blind_spots.hidden_points(robots, readings.pose)
            filled = self._fill_in(sectors_m, image, rows, points)
            self._blind_spots.store(robots, readings.pose, filled)
        moved = None
        if self._settings.motion_steps:
            moved = self._motion(filled, readings.pose, robots, steps, restarts)
        moving = np.zeros(image.shape, bool)
        pose = readings.pose
        if self.tracker:
            elapsed_s = pause_s or self.tracker.period_s
            self._kernels.track(
                self.tracker, robots, steps, elapsed_s, filled, pose, velocity, moving
            )

        gaps_m, then = None, pose
        if self._surroundings:
            then = self.scan_delay.scan_poses(robots, image, pose, velocity, restarts)
        if self.seen_ground:
            self.seen_ground.add(robots, image, then)
        if self._surroundings:
            view = self._view(readings.scan, image)
            filled, still = self._surroundings.update(robots, image, moving, view, pose, then)
            image, gaps_m = still, self._gaps_m(filled)
        else:
            image = np.where(moving, np.float32(np.inf), image)
            still = np.where(moving, np.float32(range_image.NO_RETURN_M), filled)
        dangers = self._danger(still, pose, velocity, robots) if self.tracker else None
        return Percept(pose, velocity, image, filled, sectors_m, gaps_m, moved, dangers)

    def _view(self, scan: Scan, images: Array) -> View:
        """Return the scan as its lidar saw it, given its range images around the robot's centre."""
        x_m, y_m, yaw_rad = scan.mount or self._lidar.mount
        if x_m or y_m:
            images = self.range_images(replace(scan, mount=(0.0, 0.0, yaw_rad)))
        return View(complex(x_m, y_m), images)

    def _gaps_m(self, images: Array) -> Array:
        """Return each sector's least gap to the body, as (robots, sectors)."""
        points = np.minimum(images, np.float32(self._settings.max_range_m)) * BIN_DIRECTIONS
        gaps_m = self._footprint.gaps(points[..., None].view(np.float32))
        return gaps_m[:, self._bins_of].min(axis=1)

    def _danger(self, still: Array, pose: Array, velocity: Array, robots: Array) -> Array:
        """Rate the candidates, given the range images of what stands still."""
        speeds_mps = velocity[:, 0].copy()
        dangers = np.zeros((len(robots), danger.CANDIDATES))
        self._kernels.danger(
            self.tracker, self._candidates, robots, pose, still, speeds_mps, dangers
        )
        return dangers

    def _pool(self, scan: Scan) -> tuple[Array, Array]:
        """Return the sectors and the range image. A bin with no beam is infinite."""
        # Coarse beams are split, or they would leave the sectors between them looking free.
        finest_rad = min(self._width_rad / _BEAMS_A_SECTOR, 2 * np.pi / BINS)
        split = min(max(math.ceil(abs(scan.angle_increment) / finest_rad), 1), _MOST_SPLITS)
        ranges, beams = beams_of(scan, self._lidar, split)
        ranges = np.atleast_2d(ranges)
        shape = (len(ranges), self._settings.sectors + 1)
        sectors_m = np.full(shape, self._settings.max_range_m, np.float32)
        image = np.full((len(ranges), BINS), np.inf, np.float32)
        self._kernels.pool(ranges, beams, self._sector_of, sectors_m, image)
        if self._is_merged:
            blank_unseen(image, ranges, beams)
        return sectors_m[:, :-1], image

    def _fill_in(self, sectors_m: Array, image: Array, rows: Array, points: Array) -> Array:
        """Add hidden points, as x + iy, to the sectors in place and to a copy of the image."""
        if not len(rows):
            return image
        directions = range_image.direction_of(points.real, points.imag)
        ranges_m = np.abs(points).astype(np.float32)
        sectors = self._sector_of[directions]
        in_view = sectors < self._settings.sectors
        np.minimum.at(sectors_m, (rows[in_view], sectors[in_view]), ranges_m[in_view])
        filled = image.copy()
        np.minimum.at(filled, (rows, range_image.BIN_OF[directions]), ranges_m)
        return filled

    def _motion(
        self, image: Array, pose: Array, robots: Array, steps: Array, first: Array
    ) -> Array:
        """Match the range image against that of `motion_steps` ago."""
        if first.any():
            self._past_images[robots[first]] = image[first, None]
            self._past_poses[robots[first]] = pose[first, None]
        oldest = robots, steps % self._settings.motion_steps
        pose_then = self._past_poses[oldest]
        turn_rad = pose[:, 2] - pose_then[:, 2]
        moves = np.column_stack([to_local(pose_then, pose), np.cos(turn_rad), np.sin(turn_rad)])
        moves = moves.clip(-_LONGEST_MOVE_M, _LONGEST_MOVE_M).astype(np.float32)
        shifts = np.zeros((len(image), 2, motion.SECTORS), np.float32)
        max_range_m = np.float32(self._settings.max_range_m)
        self._kernels.motion(image, self._past_images[oldest], moves, max_range_m, shifts)
        self._past_images[oldest] = image
        self._past_poses[oldest] = pose
        return shifts.reshape(len(image), -1)

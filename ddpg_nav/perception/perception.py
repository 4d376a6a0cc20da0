"""The perception stage: scans and odometry become range images, sectors, and what moves."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import DEFAULT_PERIOD_S, ObservationSettings
from ddpg_nav.perception import danger, range_image, tracker
from ddpg_nav.perception.footprint import Footprint, gaps_by_bin
from ddpg_nav.perception.merge import blank_unseen
from ddpg_nav.perception.range_image import BINS
from ddpg_nav.perception.scan import Scan, SensorReadings, beams_of
from ddpg_nav.perception.seen_ground import SeenGround
from ddpg_nav.perception.surroundings import HIDDEN, MOVING, STILL, make_surroundings, surround
from ddpg_nav.util.arrays import Array

# The compiled version of each inner loop, by the plain one. A robot has none, and runs in NumPy.
Kernels = Mapping[Callable[..., None], Callable[..., None]]
NUMPY_KERNELS: Kernels = {}

# A velocity above this many times the robot's limit reads as zero. A TurtleBot 3 reports a turn
# rate of over 100 rad/s whenever its heading wraps.
_CREDIBLE_SPEED_FACTOR = 3.0
# Coarse beams are split until a sector has this many, so that none goes without.
_BEAMS_A_SECTOR = 1.9
# This bounds the work on a scan whose header gives a wild angle increment.
_MOST_SPLITS = 128


class Percept(NamedTuple):
    """What perception makes of one step, with a row for each robot."""

    pose: Array  # Shape (robots, 3): x and y in metres and yaw in radians, from odometry.
    velocity: Array  # Shape (robots, 2): m/s and rad/s, without the spikes.
    range_image: Array  # Shape (robots, BINS), in metres: all that is known to stand still.
    surroundings: Array  # Likewise, with what moves.
    scan_image: Array  # Likewise, as the scan shows it, and with the blind spots of the settings.
    sectors_m: Array  # Shape (robots, sectors): the nearest return of that scan in each.
    gaps_m: Array | None  # Each sector's least gap to the body, if the settings ask for that.
    danger: Array | None  # Shape (robots, danger.CANDIDATES), likewise.
    tracks: Array  # Shape (robots, MOST_TRACKS, 5), as `tracker.report` fills it. The rest is zero.


class Perception:
    """Turns a batch of robots' readings into percepts, and keeps the past scans that takes."""

    def __init__(
        self,
        settings: ObservationSettings,
        robot: Robot,
        count: int = 1,
        kernels: Kernels = NUMPY_KERNELS,
        period_s: float = DEFAULT_PERIOD_S,
    ) -> None:
        """`period_s` is the time between two updates."""
        self._settings = settings
        self._lidar = robot.lidar
        self._is_merged = len(robot.lidars) > 1
        self._kernels = kernels
        self._candidates = danger.make_candidates(robot)
        self._outline = Footprint(robot).outline
        top_speeds = np.array([robot.max_linear_mps, robot.max_angular_radps])
        self._credible_speeds = _CREDIBLE_SPEED_FACTOR * top_speeds
        self._surroundings = make_surroundings(robot, count)
        self.tracker = tracker.make_tracker(robot, period_s, count)
        self.seen_ground = None if robot.sees_all_round else SeenGround(robot, count)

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
        bins_each = math.ceil(self._width_rad / range_image.BIN_RAD - 1e-9)
        within_rad = ((np.arange(bins_each) + 0.5) / bins_each - 0.5) * self._width_rad
        self._bins_of = range_image.bins_of(np.exp(1j * (self.bearings_rad + within_rad[:, None])))

    def sector_ranges(self, scan: Scan) -> Array:
        """Return each sector's nearest return, in metres from the centre, as (robots, sectors)."""
        return self._pool(scan)[0]

    def range_images(self, scan: Scan) -> Array:
        """Return a scan's range images around the robot's centre, as (robots, BINS)."""
        return self._pool(scan)[1]

    def forget(self, robots: Array) -> None:
        """Drop what these robots know of their surroundings, which otherwise outlasts a goal."""
        self._surroundings.ranges_m[robots] = np.inf
        tracker.forget(self.tracker, robots)
        if self.seen_ground:
            self.seen_ground.forget(robots)

    def update(
        self, readings: SensorReadings, robots: Array, steps: Array, pause_s: float = 0.0
    ) -> Percept:
        """Take in the readings of the robots of these indices, `steps` after a fresh start.

        `pause_s` is the time since the last readings, if that was not one period.
        """
        settings, pose = self._settings, readings.pose
        sectors_m, image = self._pool(readings.scan)
        credible = np.abs(readings.velocity) <= self._credible_speeds
        velocity = np.where(credible, readings.velocity, 0)

        moving, scan_pose = np.zeros(image.shape, bool), np.empty(pose.shape)
        elapsed_s = pause_s or self.tracker.period_s
        track = self._kernel(tracker.track_step)
        track(self.tracker, robots, steps, elapsed_s, image, pose, velocity, moving, scan_pose)
        tracks = np.zeros((len(robots), tracker.MOST_TRACKS, 5))
        self._kernel(tracker.report)(self.tracker, robots, tracks)
        if self.seen_ground:
            self.seen_ground.add(robots, image, scan_pose)

        layers = np.full((len(robots), 3, BINS), np.inf, np.float32)
        view = self._from_the_lidar(readings.scan, image)
        draw = self._kernel(surround)
        draw(self._surroundings, robots, image, moving, *view, scan_pose, pose, layers)
        still = np.minimum(layers[:, STILL], layers[:, HIDDEN])
        surroundings = np.minimum(still, layers[:, MOVING])
        if settings.blind_spots:
            image = np.minimum(image, layers[:, HIDDEN])
            sectors_m = np.minimum(sectors_m, self._least_by_sector(layers[:, HIDDEN]))

        gaps_m = dangers = None
        if settings.footprint:
            by_bin = np.minimum(surroundings, np.float32(settings.max_range_m))
            self._kernel(gaps_by_bin)(self._outline, by_bin, by_bin)
            gaps_m = self._least_by_sector(by_bin)
        if settings.tracks:
            dangers, speeds_mps = np.zeros((len(robots), danger.CANDIDATES)), velocity[:, 0].copy()
            rate = self._kernel(danger.rate_danger)
            rate(self.tracker, self._candidates, robots, pose, still, speeds_mps, dangers)
        return Percept(
            pose, velocity, still, surroundings, image, sectors_m, gaps_m, dangers, tracks
        )

    def _kernel(self, function: Callable[..., None]) -> Callable[..., None]:
        return self._kernels.get(function, function)

    def _least_by_sector(self, by_bin: Array) -> Array:
        return by_bin.take(self._bins_of, axis=1).min(axis=1)

    def _from_the_lidar(self, scan: Scan, images: Array) -> tuple[complex, Array]:
        """Return the lidar's place and the range images around it, given those around the axle."""
        x_m, y_m, yaw_rad = scan.mount or self._lidar.mount
        if x_m or y_m:
            images = self.range_images(replace(scan, mount=(0.0, 0.0, yaw_rad)))
        return complex(x_m, y_m), images

    def _pool(self, scan: Scan) -> tuple[Array, Array]:
        """Return the sectors and the range image. A bin with no beam is infinite."""
        # Coarse beams are split, or they would leave the sectors between them looking free.
        finest_rad = min(self._width_rad / _BEAMS_A_SECTOR, range_image.BIN_RAD)
        split = min(max(math.ceil(abs(scan.angle_increment) / finest_rad), 1), _MOST_SPLITS)
        ranges, beams = beams_of(scan, self._lidar, split)
        ranges = np.atleast_2d(ranges)
        shape = (len(ranges), self._settings.sectors + 1)
        sectors_m = np.full(shape, self._settings.max_range_m, np.float32)
        image = np.full((len(ranges), BINS), np.inf, np.float32)
        self._kernel(range_image.pool)(ranges, beams, self._sector_of, sectors_m, image)
        if self._is_merged:
            blank_unseen(image, ranges, beams)
        return sectors_m[:, :-1], image

"""Pools the beams of scans into range images, and into the sectors of the observation."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ObservationSettings
from ddpg_nav.perception import range_image
from ddpg_nav.perception.merge import blank_unseen
from ddpg_nav.perception.range_image import BIN_RAD, BINS
from ddpg_nav.perception.scan import Scan, beams_of
from ddpg_nav.util.arrays import Array

# Coarse beams are split until a sector has this many, so that none goes without.
_BEAMS_A_SECTOR = 1.9
# This bounds the work on a scan whose header gives a wild angle increment.
_MOST_SPLITS = 128
_USUAL_SECTORS = ObservationSettings()


class Pooling:
    """Takes the nearest return in each bin and each sector around a robot's axle."""

    def __init__(
        self,
        robot: Robot,
        settings: ObservationSettings = _USUAL_SECTORS,
        pool: Callable[..., None] = range_image.pool,
    ) -> None:
        """`pool` may be the compiled version of `range_image.pool`."""
        self.lidar, self._is_merged = robot.lidar, len(robot.lidars) > 1
        self._settings, self._pool = settings, pool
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
        bins_each = math.ceil(self._width_rad / BIN_RAD - 1e-9)
        within_rad = ((np.arange(bins_each) + 0.5) / bins_each - 0.5) * self._width_rad
        self._bins_of = range_image.bins_of(np.exp(1j * (self.bearings_rad + within_rad[:, None])))

    def __call__(self, scan: Scan) -> tuple[Array, Array]:
        """Return the sectors, as (robots, sectors), and the range images, as (robots, BINS).

        Both are in metres. A bin with no beam is infinite.
        """
        # Coarse beams are split, or they would leave the sectors between them looking free.
        finest_rad = min(self._width_rad / _BEAMS_A_SECTOR, BIN_RAD)
        split = min(max(math.ceil(abs(scan.angle_increment) / finest_rad), 1), _MOST_SPLITS)
        ranges, beams = beams_of(scan, self.lidar, split)
        ranges = np.atleast_2d(ranges)
        shape = (len(ranges), self._settings.sectors + 1)
        sectors_m = np.full(shape, self._settings.max_range_m, np.float32)
        images = np.full((len(ranges), BINS), np.inf, np.float32)
        self._pool(ranges, beams, self._sector_of, sectors_m, images)
        if self._is_merged:
            blank_unseen(images, ranges, beams)
        return sectors_m[:, :-1], images

    def sectors_m(self, scan: Scan) -> Array:
        """Return only the sectors."""
        return self(scan)[0]

    def images(self, scan: Scan) -> Array:
        """Return only the range images."""
        return self(scan)[1]

    def around_lidar(self, scan: Scan, images: Array) -> tuple[complex, Array]:
        """Return the lidar's place and the range images around it, given those around the axle."""
        x_m, y_m, yaw_rad = scan.mount or self.lidar.mount
        if x_m or y_m:
            images = self.images(replace(scan, mount=(0.0, 0.0, yaw_rad)))
        return complex(x_m, y_m), images

    def least_by_sector(self, by_bin: Array) -> Array:
        """Return the least value in each sector, of values that have shape (robots, BINS)."""
        return by_bin.take(self._bins_of, axis=1).min(axis=1)

"""Takes the robot's own posts and cables out of its scans, and turns an upside-down scan over."""

from dataclasses import replace

import numpy as np

from ddpg_nav.config.robot import Lidar, Robot
from ddpg_nav.perception.footprint import DEEP_INSIDE_M, Footprint
from ddpg_nav.perception.scan import Scan, is_valid, mounted
from ddpg_nav.util.arrays import Array

# A return nearer to the edge may be a wall that the robot touches, seen through noise. So it is
# taken for a part only if it lies inside on average, during the first scans.
_INSIDE_M = 0.008
_LEARNING_SCANS = 10
PART_RADIUS_M = 0.035  # Around a part, which covers the lidar's noise.


def as_mounted(scan: Scan, lidar: Lidar) -> Scan:
    """Return a scan that has no mounting of its own turned over, if the profile says so."""
    if scan.mount is None and lidar.upside_down:
        return mounted(scan, np.array(lidar.mount), True)
    return scan


def near_returns(scan: Scan, lidar: Lidar, within_m: float) -> tuple[Array, Array]:
    """Return the beams that end this near the robot's centre, and their ends as (n, 2)."""
    x_m, y_m, yaw_rad = lidar.mount if scan.mount is None else scan.mount
    ranges_m = np.asarray(scan.ranges, np.float32).ravel()
    beams = np.flatnonzero(is_valid(scan).ravel() & (ranges_m < within_m + np.hypot(x_m, y_m)))
    bearings_rad = yaw_rad + scan.angle_min + scan.angle_increment * beams
    directions = np.column_stack([np.cos(bearings_rad), np.sin(bearings_rad)])
    return beams, ranges_m[beams, None] * directions + (x_m, y_m)


def in_discs(points: Array, discs: Array) -> Array:
    """Tell, as (points, discs), which point lies in which disc of x, y and radius."""
    return np.linalg.norm(points[:, None] - discs[:, :2], axis=2) <= discs[:, 2]


class SelfFilter:
    """Masks the discs of the profile's `lidar.mask_m`, and the parts inside the footprint."""

    def __init__(self, robot: Robot, *, from_footprint: bool = True) -> None:
        self.parts = np.zeros((0, 3))  # The discs that were found inside the footprint.
        self._lidar = robot.lidar
        self._footprint = Footprint(robot) if from_footprint else None
        self._given = np.reshape(robot.lidar.mask_m, (-1, 3))
        farthest_m = (np.hypot(*self._given[:, :2].T) + self._given[:, 2]).max(initial=0)
        self._reach_m = max(robot.enclosing_radius_m + PART_RADIUS_M, farthest_m)
        self._first_points: list[Array] = []

    def __call__(self, scan: Scan) -> Scan:
        """Return one scan the right way up, with NaN for each return from the robot itself."""
        scan = as_mounted(scan, self._lidar)
        if not self._footprint and not len(self._given):
            return scan
        beams, points = near_returns(scan, self._lidar, self._reach_m)
        own = in_discs(points, self._given).any(axis=1)
        if self._footprint:
            own |= self._footprint.gaps(points) < -DEEP_INSIDE_M
            if len(self._first_points) < _LEARNING_SCANS:
                self._learn(points, self._footprint)
            own |= in_discs(points, self.parts).any(axis=1)
        if not own.any():
            return scan
        ranges_m = np.array(scan.ranges, np.float32)
        ranges_m.flat[beams[own]] = np.nan
        return replace(scan, ranges=ranges_m)

    def _learn(self, points: Array, footprint: Footprint) -> None:
        self._first_points.append(points)
        points = np.vstack(self._first_points)
        gaps_m = footprint.gaps(points)
        parts = []
        left = gaps_m < -_INSIDE_M
        while left.any():
            near = np.hypot(*(points - points[left.argmax()]).T) < PART_RADIUS_M
            if gaps_m[near].mean() < -_INSIDE_M:
                parts.append([*points[near].mean(axis=0), PART_RADIUS_M])
            left &= ~near
        self.parts = np.reshape(parts, (-1, 3))

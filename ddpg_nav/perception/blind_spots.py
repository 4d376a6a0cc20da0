"""Keeps the returns that the lidars have lost: too near, or outside their fields of view."""

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.range_image import BIN_DIRECTIONS, BINS
from ddpg_nav.util.arrays import Array

_KEPT_WITHIN_M = 0.3  # Of the robot's enclosing circle. Odometry would misplace farther ones.
_NOISE_M = 0.01  # Range noise, at the edge of the blind zone.


class BlindSpots:
    """Carries hidden returns from step to step by odometry, as if they stood still."""

    def __init__(self, robot: Robot, count: int) -> None:
        self._lidars = robot.lidars
        blind_m = max(lidar.widest_blind_m for lidar in robot.lidars)
        self._max_range_m = max(robot.enclosing_radius_m, blind_m) + _KEPT_WITHIN_M
        self._images = np.full((count, BINS), np.inf, np.float32)
        self._poses = np.zeros((count, 3))

    def forget(self, robots: Array) -> None:
        """Drop what the robots of these indices remember."""
        self._images[robots] = np.inf

    def hidden_points(self, robots: Array, poses: Array) -> tuple[Array, Array]:
        """Return the last step's returns that are hidden now.

        For each there is its row in `robots`, and its place as x + iy in the robot's frame.
        """
        near = self._images[robots] < self._max_range_m
        rows, bins = np.divmod(np.flatnonzero(near), BINS)
        if not len(rows):
            return rows, np.empty(0, complex)
        last_poses = self._poses[robots]
        rotations = np.exp(1j * (last_poses[:, 2] - poses[:, 2]))
        origins = (last_poses[:, :2] - poses[:, :2]) @ (1, 1j) * np.exp(-1j * poses[:, 2])
        points = self._images[robots[rows], bins] * BIN_DIRECTIONS[bins]
        points = points * rotations[rows] + origins[rows]

        hidden = np.ones(len(points), bool)
        for lidar in self._lidars:
            hidden &= ~lidar.sees(points, _NOISE_M)
        return rows[hidden], points[hidden]

    def store(self, robots: Array, poses: Array, images: Array) -> None:
        """Keep these robots' poses and filled-in range images for the next step."""
        self._images[robots] = images
        self._poses[robots] = poses

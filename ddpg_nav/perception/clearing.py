"""How far each beam of a scan may clear a costmap.

A lidar reports a lost beam just as it reports open space. A run of lost beams that cleared the
costmap would erase a wall, and all that the robot knows to lie behind it.
"""

import numpy as np

from ddpg_nav.perception.range_image import BIN_RAD, BINS, NO_RETURN_M
from ddpg_nav.util.arrays import Array

# A costmap is cleared only up to this far in front of what seems to move.
_SHORT_OF_MOVING_M = 0.15


class Clearing:
    """Makes the range images that clear the costmaps of a batch of robots."""

    def __init__(self, count: int) -> None:
        # Each robot's last ranges. The bins are bearings in the odometry frame.
        self._last_m = np.full((count, BINS), np.inf, np.float32)

    def forget(self, robots: Array) -> None:
        """Drop the last scans of the robots of these indices."""
        self._last_m[robots] = np.inf

    def __call__(self, still: Array, surroundings: Array, robots: Array, yaws_rad: Array) -> Array:
        """Return images of shape (robots, BINS), from those of `Percept` for these robots.

        They end short of whatever seems to move, so a post that is taken to move keeps its marks.
        A beam with no return ends where the last scan's did.
        """
        ranges_m = np.where(surroundings < still, surroundings - _SHORT_OF_MOVING_M, still)
        turns = np.rint(yaws_rad / BIN_RAD).astype(int)
        bins = robots[:, None], (np.arange(BINS) + turns[:, None]) % BINS
        last_m = self._last_m[bins]
        self._last_m[bins] = ranges_m
        return np.where(ranges_m > NO_RETURN_M / 2, np.minimum(ranges_m, last_m), ranges_m)

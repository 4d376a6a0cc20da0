"""A map and its masks, as the global planner and the navigator take them. It needs SciPy."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ddpg_nav.config.robot import Lidar, Robot
from ddpg_nav.perception.scan import SensorReadings, beams_of, is_valid
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local, to_local

_MAPPED_M = 0.2  # A return this near to a mapped obstacle is that obstacle, for no pose is exact.
_BOTH_WAYS = np.array([(1.0, 0.0), (-1.0, 0.0)])  # A velocity forwards, and one backwards.


class Layer(NamedTuple):
    """A map or a mask."""

    cells: Array  # By x and y: whether each is blocked, or in a speed mask its least s/m.
    resolution_m: float
    origin: Array  # The pose of the lower left corner, in the map frame.


class StaticMap:
    """Walls, keep-out zones and speed limits on one grid along the axes of the map frame.

    Cell (i, j) of the endless grid begins at x = i and y = j times the resolution.
    """

    def __init__(
        self, walls: Layer, masks: Sequence[Layer], resolution_m: float, paces: Sequence[Layer] = ()
    ) -> None:
        """`masks` are the keep-out masks, and `paces` the speed masks."""
        self.resolution_m = resolution_m
        free_i, free_j = (np.flatnonzero(~walls.cells.all(axis=axis)) for axis in (1, 0))
        box = list(product((free_i[0], free_i[-1] + 1), (free_j[0], free_j[-1] + 1)))
        corners = from_local(walls.origin, walls.resolution_m * np.array(box)) / resolution_m
        # A border of blocked cells stands for all that is beyond the free space.
        self.first = np.floor(corners.min(axis=0)).astype(int) - 1
        self.shape = tuple(np.ceil(corners.max(axis=0)).astype(int) + 1 - self.first)
        self._keep_out = np.zeros(self.shape, bool)
        for mask in masks:
            self._keep_out |= self._resampled(mask, beyond=False)
        self._has_keep_out = bool(self._keep_out.any())
        self._paces = [self._resampled(pace, beyond=False) for pace in paces]
        self._blocked = self._resampled(walls, beyond=True) | self._keep_out
        reach = round(_MAPPED_M / resolution_m)
        disc = np.hypot(*np.indices((2 * reach + 1,) * 2) - reach) <= reach
        self._mapped = ndimage.binary_dilation(self._blocked, disc)

    def _resampled(self, layer: Layer, *, beyond: bool) -> Array:
        """Return a layer on this grid. `beyond` says whether all around it is blocked."""
        ratio = self.resolution_m / layer.resolution_m
        # In a finer layer, a thin wall could otherwise fall between two of our cells.
        cells = ndimage.maximum_filter(layer.cells, math.ceil(ratio - 0.05))
        cos, sin = math.cos(layer.origin[2]), math.sin(layer.origin[2])
        first_centre = to_local(layer.origin, self.resolution_m * (self.first + 0.5))
        return ndimage.affine_transform(
            cells,
            ratio * np.array([[cos, sin], [-sin, cos]]),
            offset=first_centre / layer.resolution_m - 0.5,
            output_shape=self.shape,
            order=0,
            mode="grid-constant",
            cval=beyond,
        )

    def blocked(self, low: Array, high: Array) -> Array:
        """Return which cells are walls or kept out of, from cell `low` up to cell `high`."""
        i, j = (np.arange(low[axis], high[axis]) - self.first[axis] for axis in (0, 1))
        return self._blocked.take(i, axis=0, mode="clip").take(j, axis=1, mode="clip")

    def explains(self, points: Array) -> Array:
        """Tell which returns, at points (n, 2) in metres, are of something that is mapped."""
        return self._at(self._mapped, points)

    def keeps_out(self, points: Array) -> Array:
        """Tell which points (..., 2), in metres, lie in a keep-out zone."""
        return self._at(self._keep_out, points)

    def speed_limit_mps(self, position: Array, robot: Robot, late_s: float) -> float:
        """Return the speed from which a robot can still slow to the limit of any zone, or infinity.

        It may turn any way, and drives on at its top speed for `late_s` before it brakes.
        """
        if not self._paces:
            return math.inf
        top_mps, braking_mps2 = robot.max_linear_mps, robot.braking(_BOTH_WAYS)[:, 0].min()
        late_m = late_s * top_mps + self.resolution_m
        reach = math.ceil((late_m + top_mps**2 / (2 * braking_mps2)) / self.resolution_m)
        offsets_m = self.resolution_m * (np.indices((2 * reach + 1,) * 2).T - reach)
        braking_m = (np.linalg.norm(offsets_m, axis=-1) - late_m).clip(0)
        paces = np.max([self._at(pace, position + offsets_m) for pace in self._paces], axis=0)
        squares = paces[paces > 0] ** -2.0 + 2 * braking_mps2 * braking_m[paces > 0]
        return math.sqrt(squares.min(initial=math.inf))

    def _at(self, grid: Array, points: Array) -> Array:
        cells = np.floor(points / self.resolution_m) - self.first
        i, j = (cells[..., axis].clip(0, self.shape[axis] - 1).astype(int) for axis in (0, 1))
        return grid[i, j]

    def with_keep_out(
        self, readings: SensorReadings, poses: Array, lidar: Lidar, reach_m: float
    ) -> SensorReadings:
        """Return readings whose scans show the keep-out zones within `reach_m` as walls.

        Any policy then avoids them. `poses` (robots, 3) are in the map frame. A robot that stands
        in a zone is shown none, so that it can drive out.
        """
        if not self._has_keep_out:
            return readings
        scan = readings.scan
        ranges, beams = beams_of(scan, lidar)
        ranges = ranges.copy()
        measured_m = np.where(is_valid(scan) | (ranges == -np.inf), ranges, np.inf)
        steps_m = np.arange(0.0, min(reach_m, scan.range_max), self.resolution_m / 2)
        along_beams = np.stack([beams.cos, beams.sin], axis=-1)[:, None] * steps_m[:, None]
        along_beams += (beams.x_m, beams.y_m)
        for row, pose in enumerate(poses):
            if self.keeps_out(pose[:2]) or not self._is_near_keep_out(pose[:2], reach_m):
                continue
            inside = self.keeps_out(from_local(pose, along_beams))
            zone_m = np.where(inside.any(axis=1), steps_m[inside.argmax(axis=1)], np.inf)
            shown_m = np.where(zone_m > beams.lowest_m, zone_m, -np.inf)
            ranges[row] = np.where(zone_m < measured_m[row], shown_m, ranges[row])
        return replace(readings, scan=replace(scan, ranges=ranges))

    def _is_near_keep_out(self, position: Array, reach_m: float) -> bool:
        box = (position + np.array([[-reach_m], [reach_m]])) / self.resolution_m - self.first
        (low_i, low_j), (high_i, high_j) = box.clip(0, self.shape).astype(int)
        return bool(self._keep_out[low_i:high_i, low_j:high_j].any())

"""Nav2's local costmap with its inflation layer, as `mppi` reads it.

It is drawn anew in each step, in the robot's frame. Points are x + iy, in metres.
"""

from functools import lru_cache

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import Footprint, gaps_to
from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_xy

CELL_M = 0.05
PADDING_M = 0.01  # Nav2's `footprint_padding`.
HEADINGS = 64  # A cell has a bit for each, which is set if the body would collide there.
INSCRIBED = 253  # The cost of a cell that is within the inscribed radius of an obstacle.
_COST_SCALING_PER_M = 3.0
_INFLATION_M = 0.7
_STOCK_RADIUS_M = 0.22  # The inflation reaches as far beyond a larger body as beyond this one.


class LocalCostmap:
    """A square of cells around the robot. Every heading collides in its outermost cells."""

    def __init__(self, robot: Robot, half_side_m: float) -> None:
        """`half_side_m` is for the stock body, and a larger one gets as much more."""
        self._stamps = _stamps(robot.model_dump_json())
        self._middle = round((half_side_m + _beyond_stock_m(robot)) / CELL_M) + 1
        self.costs = np.zeros((2 * self._middle + 1,) * 2, np.uint8)
        self.collides = np.zeros(self.costs.shape, np.uint64)

    def draw(self, returns: Array) -> None:
        """Mark and inflate these returns, in place of the last ones."""
        self.costs[:] = self.collides[:] = 0
        marks = self._cells(returns[self.holds(returns)])
        _inflate(marks, *self._stamps, self.costs, self.collides)
        self.collides[[0, -1]] = self.collides[:, [0, -1]] = ~np.uint64(0)

    def holds(self, points: Array) -> Array:
        """Tell which points lie within the square."""
        return np.maximum(np.abs(points.real), np.abs(points.imag)) < (self._middle - 0.5) * CELL_M

    def is_free(self, points: Array) -> Array:
        """Tell which points within the square are beyond the inscribed radius of all obstacles."""
        return self.costs[tuple(self._cells(points).T)] < INSCRIBED

    def _cells(self, points: Array) -> Array:
        cells = np.rint(to_xy(points) / CELL_M)
        return cells.astype(int) + self._middle


def _beyond_stock_m(robot: Robot) -> float:
    return max(robot.enclosing_radius_m - _STOCK_RADIUS_M, 0)


@lru_cache(maxsize=2)  # A batch has a costmap for each robot, and they share these.
def _stamps(profile_json: str) -> tuple[Array, Array]:
    """Return what a marked cell adds to `costs` and to `collides`, in the square around it."""
    robot = Robot.model_validate_json(profile_json)
    outline = Footprint(robot).outline
    inflation_m = _INFLATION_M + _beyond_stock_m(robot)
    reach = round(inflation_m / CELL_M)
    axis_m = CELL_M * np.arange(-reach, reach + 1)
    to_mark = -np.add.outer(axis_m, 1j * axis_m)
    inscribed_m = PADDING_M - gaps_to(outline, np.zeros(1, complex))[0]
    beyond_m = np.abs(to_mark) - inscribed_m
    costs = (INSCRIBED - 1) * np.exp(-_COST_SCALING_PER_M * beyond_m)
    costs[beyond_m <= 0] = INSCRIBED
    costs[np.abs(to_mark) > inflation_m] = 0
    # Nav2 checks a polygon by the cells that its sides cross, and a disc by its middle.
    margin_m = PADDING_M + CELL_M / 2 * bool(len(outline.normals))
    bits = np.arange(HEADINGS, dtype=np.uint64)
    gaps_m = gaps_to(outline, to_mark[..., None] * np.exp(-2j * np.pi * bits / HEADINGS))
    return costs.astype(np.uint8), ((gaps_m <= margin_m).astype(np.uint64) << bits).sum(axis=-1)


@jit.kernel()
def _inflate(marks: Array, cost_stamp: Array, bit_stamp: Array, costs: Array, bits: Array) -> None:
    reach, side = len(cost_stamp) // 2, len(costs)
    for i, j in marks:
        low, high = max(j - reach, 0), min(j + reach + 1, side)
        for row in range(max(i - reach, 0), min(i + reach + 1, side)):
            part = row - i + reach, slice(low - j + reach, None)
            old_costs, new_costs = costs[row, low:high], cost_stamp[part]
            old_bits, new_bits = bits[row, low:high], bit_stamp[part]
            for k in range(high - low):
                old_costs[k] = max(old_costs[k], new_costs[k])
                old_bits[k] |= new_bits[k]

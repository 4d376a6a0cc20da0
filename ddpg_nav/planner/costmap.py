"""The rolling costmap: an obstacle grid that follows each robot, and its inflation into costs.

Obstacles are marked in fine cells. Plans are made on coarse cells, each two by two fine ones.
"""

import math
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.range_image import BIN_COS, BIN_SIN, ranges_towards
from ddpg_nav.util.arrays import Array

SIZE = 224  # Coarse cells along a side: 22.4 m at the finest resolution.
FREE_COST = 4  # Of a coarse cell of open floor. Whole numbers are exact, and quick.
# Within this many fine cells a return is cleared and marked anew by each scan, or its errors
# would thicken it until gaps closed. Farther away, a beam must pass well beyond it.
NEAR_RANGE = 20.0
NEAR_CLEARING = 0.8  # Fine cells beyond a near return that are cleared too.
FAR_CLEARING = -1.2  # The same for a far one: clearing stops short of it.

_FINEST_RESOLUTION_M = 0.05
_MAX_INFLATION = 10  # Fine cells. The sum of two squared distances must fit a byte.
_MAX_RANGE = 100  # Fine cells. Returns then stay inside the grid.
_RANGE_MARGIN_M = 0.1  # At the lidar's limit, a return cannot be told from a miss.
_ROLL_DISTANCE = 16  # Coarse cells off the centre at which the grid moves along.
_LONGEST_ROLL = 32  # A robot that is farther off, as after a long pause, gets an empty grid.
# The cost of a cell, in lengths of open floor, by the gap that it leaves beside the robot.
_COST_BY_GAP_M = {0.02: 50, 0.06: 8, 0.11: 2.6, 0.2: 1.6, 0.4: 1}
_LETHAL_COST = 500  # With less of a gap. It is finite, so that there is always a plan.
# The same for the lattice planner, which must take a door with little to spare. Marks are a few
# centimetres off, so a small overlap is dear, and only a deep one is lethal.
FOOTPRINT_COST_BY_GAP_M = {-0.1: 1500, -0.05: 150, 0.0: 14, 0.05: 4, 0.1: 2.2, 0.2: 1.3, 0.3: 1}

CellPose = tuple[float, float, float, float]  # x and y in fine cells; cosine and sine of the yaw.


class Costmap(NamedTuple):
    """The rolling costmaps of a batch of robots, in a form that Numba takes."""

    resolution_m: float  # The side of a fine cell.
    max_range_m: float  # Farther returns neither mark nor clear.
    inflation: Array  # A cell's cost, by its squared distance to an obstacle in fine cells.
    obstacles: Array  # Shape (robots, 2 * SIZE, 2 * SIZE): whether each fine cell is marked.
    origin: Array  # Shape (robots, 2): the grid's corner, in metres in the odometry frame.
    bounds: Array  # Shape (robots, 4): low x and y, high x and y of the marks, in coarse cells.


def footprint_costs(gaps_m: Array) -> Array:
    """Return the lattice planner's cost of a cell that leaves each of these gaps to the body."""
    log_costs = np.log(list(FOOTPRINT_COST_BY_GAP_M.values()))
    costs = np.exp(np.interp(gaps_m, list(FOOTPRINT_COST_BY_GAP_M), log_costs))
    return np.rint(FREE_COST * costs).astype(np.int32)


def resolution_for(robot: Robot) -> float:
    """Return the side of a fine cell, in metres."""
    # A wide robot gets larger cells, so that all radii but the last fit within the inflation.
    radius_m = robot.half_width_m + list(_COST_BY_GAP_M)[-2]
    return max(_FINEST_RESOLUTION_M, radius_m / (_MAX_INFLATION - 1))


def make_costmap(
    robot: Robot, max_range_m: float, count: int, by_footprint: bool = False
) -> Costmap:
    """Return `count` empty costmaps, with a resolution and an inflation that suit the robot."""
    reach_m = min(lidar.range_max_m for lidar in robot.lidars)
    radii_m = robot.half_width_m + np.array(list(_COST_BY_GAP_M))
    resolution_m = resolution_for(robot)
    radii_m[-1] = min(radii_m[-1], _MAX_INFLATION * resolution_m)
    radius = math.ceil(radii_m[-1] / resolution_m - 1e-6)
    distances_m = resolution_m * np.sqrt(np.arange(radius**2 + 1))
    log_costs = np.log(list(_COST_BY_GAP_M.values()))
    costs = np.exp(np.interp(distances_m, radii_m, log_costs, left=math.log(_LETHAL_COST)))
    inflation = np.rint(FREE_COST * costs).astype(np.int32)
    if by_footprint:
        inflation = footprint_costs(distances_m - robot.half_width_m)
        inflation[-1] = FREE_COST
    max_range_m = min(max_range_m, reach_m - _RANGE_MARGIN_M, _MAX_RANGE * resolution_m)
    return Costmap(
        resolution_m=resolution_m,
        max_range_m=max_range_m,
        inflation=inflation,
        obstacles=np.zeros((count, 2 * SIZE, 2 * SIZE), bool),
        origin=np.zeros((count, 2)),
        bounds=np.zeros((count, 4), np.int64),
    )


def roll(
    costmap: Costmap, robots: Array, positions: Array, reset: Array
) -> dict[int, Array | None]:
    """Keep these robots, at `positions` in metres, near the centres of their grids.

    Return the shift, in coarse cells, of each grid that moved. It is None for a grid that was
    emptied, either because `reset` asks for it or because the robot has gone too far.
    """
    coarse_m = 2 * costmap.resolution_m
    offsets = (positions - costmap.origin[robots]) / coarse_m - SIZE / 2
    distances = np.abs(offsets).max(axis=1)
    shifts: dict[int, Array | None] = {}
    for row in np.flatnonzero(reset | (distances > _ROLL_DISTANCE)):
        robot = robots[row]
        obstacles = costmap.obstacles[robot]
        if reset[row] or distances[row] > _LONGEST_ROLL:
            obstacles[:] = False
            costmap.origin[robot] = positions[row] - coarse_m * (SIZE + 0.5) / 2
            costmap.bounds[robot] = SIZE // 2
            shifts[robot] = None
            continue
        shift = shifts[robot] = offsets[row].astype(int)
        low, high = np.maximum(2 * shift, 0), 2 * (SIZE + shift)
        kept = obstacles[low[0] : high[0], low[1] : high[1]].copy()
        i, j = np.maximum(-2 * shift, 0)
        obstacles[:] = False
        obstacles[i : i + kept.shape[0], j : j + kept.shape[1]] = kept
        costmap.origin[robot] += shift * coarse_m
        costmap.bounds[robot] -= np.tile(shift, 2)
    return shifts


def clear(obstacles: Array, ranges: Array, pose: CellPose, max_range: float) -> None:
    """Clear the cells that a range image sees through. All lengths are in fine cells."""
    x, y, cos, sin = pose
    reach = int(max_range) + 1
    i, j = int(x) - reach, int(y) - reach
    side = 2 * reach + 1
    rows, columns = np.divmod(np.flatnonzero(obstacles[i : i + side, j : j + side]), side)
    dx, dy = rows + (i + 0.5 - x), columns + (j + 0.5 - y)
    distance = np.sqrt(dx * dx + dy * dy)
    measured = ranges_towards(ranges, (dx + 1j * dy) * complex(cos, -sin))
    free_range = measured + np.where(distance < NEAR_RANGE, NEAR_CLEARING, FAR_CLEARING)
    free = distance < np.minimum(free_range, max_range)
    free &= measured < np.inf  # A bin with no beam says nothing.
    obstacles[rows[free] + i, columns[free] + j] = False


def mark(obstacles: Array, ranges: Array, pose: CellPose, max_range: float, bounds: Array) -> None:
    """Mark the cells of a range image's returns, and grow `bounds` around them."""
    x, y, cos, sin = pose
    if (hit := ranges < max_range).any():
        ahead, left = ranges[hit] * BIN_COS[hit], ranges[hit] * BIN_SIN[hit]
        cells = np.array([x + cos * ahead - sin * left, y + sin * ahead + cos * left], int)
        obstacles[cells[0], cells[1]] = True
        bounds[:2] = np.minimum(bounds[:2], cells.min(axis=1) // 2)
        bounds[2:] = np.maximum(bounds[2:], cells.max(axis=1) // 2)


def inflate(obstacles: Array, window: Array, inflation: Array, costs: Array) -> None:
    """Fill the flat `costs` of a window's coarse cells, each from its freest fine cell."""
    low_x, low_y, high_x, high_y = (2 * window).tolist()
    columns = high_y - low_y
    max_squared = len(inflation) - 1
    # A Euclidean distance transform, squared, along one axis and then the other.
    squared = (~obstacles[low_x:high_x, low_y:high_y] * np.uint8(max_squared)).ravel()
    for stride in (1, columns):
        source = squared.copy()
        for distance in range(1, math.isqrt(max_squared - 1) + 1):
            shift = distance * stride
            grown = source + np.uint8(distance * distance)
            np.minimum(squared[shift:], grown[:-shift], out=squared[shift:])
            np.minimum(squared[:-shift], grown[shift:], out=squared[:-shift])
    pairs = squared.reshape(-1, 2, columns).max(axis=1)
    inflation.take(np.maximum(pairs[:, ::2], pairs[:, 1::2]).ravel(), out=costs)

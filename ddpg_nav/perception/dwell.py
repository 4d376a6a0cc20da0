"""The dwell grid, which tells for how long something has stood in each place around a robot.

Real lidars lose beams, so a thin or slanted thing comes and goes, and its pieces seem to move.
Its place is hit again and again, though, which that of a walker is not.

Points are complex numbers x + iy, in metres in the odometry frame. The simulator compiles these
functions, so they keep to what Numba knows.
"""

from typing import NamedTuple

import numpy as np

from ddpg_nav.util.arrays import Array

_CELL_M = 0.1
# The grid has this many cells along a side. It wraps around, so it never has to be moved.
_SIDE = 160
# A hit makes up for this many steps without one.
_STEPS_A_HIT = 8
# A cell counts at most this many hits.
_MOST_HITS = 20
# Something stands alone if nothing else stands within this distance.
ALONE_M = 0.55
# It is looked round on these rings. A person's other leg may lie on the first two.
_RINGS_M = (0.22, 0.3, 0.35, 0.45, ALONE_M)
_AROUND = np.outer(_RINGS_M, np.exp(2j * np.pi * np.arange(32) / 32)).ravel()


class Dwell(NamedTuple):
    """The dwell grids of a batch of robots, in a form that Numba takes."""

    steps: Array  # Shape (robots,): each robot's clock.
    empty_at: Array  # Shape (robots, _SIDE**2): the step by which each cell's hits have faded.


def make_dwell(count: int) -> Dwell:
    """Return the grids of `count` robots that have seen nothing yet."""
    return Dwell(np.zeros(count, np.int32), np.zeros((count, _SIDE**2), np.int32))


def let_all_fade(dwell: Dwell, robots: Array) -> None:
    """Empty the grids of the robots of these indices."""
    dwell.steps[robots] += _STEPS_A_HIT * _MOST_HITS


def cells_of(points: Array) -> Array:
    """Return the index of each point's cell."""
    rows = np.floor(points.real / _CELL_M).astype(np.int64)
    columns = np.floor(points.imag / _CELL_M).astype(np.int64)
    return rows % _SIDE * _SIDE + columns % _SIDE


def hits_at(dwell: Dwell, robot: int, cells: Array) -> Array:
    """Return how many scans have hit each of these cells, less those that have faded."""
    return np.maximum(dwell.empty_at[robot][cells] - dwell.steps[robot], 0) / _STEPS_A_HIT


def look_around(dwell: Dwell, robot: int, place: complex) -> tuple[bool, bool]:
    """Tell whether a place stands alone, and whether something runs on from it, as a wall does."""
    is_hit = hits_at(dwell, robot, cells_of(place + _AROUND)).reshape(len(_RINGS_M), -1) > 1
    runs_on = is_hit[0] & is_hit[1] & (is_hit[3] | is_hit[4])
    return not is_hit[2:].any(), bool(runs_on.any())


def add_scan(dwell: Dwell, robot: int, cells: Array) -> None:
    """Count one hit in each cell that holds returns of a scan."""
    now, empty_at = dwell.steps[robot], dwell.empty_at[robot]
    later = np.maximum(empty_at[cells], now) + _STEPS_A_HIT
    empty_at[cells] = np.minimum(later, now + _STEPS_A_HIT * _MOST_HITS)
    dwell.steps[robot] += 1

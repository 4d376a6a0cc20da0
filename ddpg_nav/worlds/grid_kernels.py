"""Compiled work on grids: inflating shapes, and path lengths by fast marching.

Grids are indexed [x, y], and cell (0, 0) is centred on the origin.
"""

import math
from collections.abc import Iterable

import numpy as np

from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array

CELL_M = 0.05  # The side of a cell, as in Nav2's usual maps.
UNREACHED = 1e6  # The path length where there is no path. Fast maths has no infinity.
_BUCKET_M = CELL_M / 50  # Cells whose lengths differ by less than this are settled in any order.
_SEED_CELLS = 2  # Marching is least exact at its source, so lengths this near to it are given.


@jit.kernel(fastmath=True, inline="always")
def squared_gap(x: float, y: float, x1: float, y1: float, x2: float, y2: float) -> float:
    """Return the squared distance from the point (x, y) to a segment."""
    dx, dy = x2 - x1, y2 - y1
    along = min(max(((x - x1) * dx + (y - y1) * dy) / (dx * dx + dy * dy + 1e-18), 0.0), 1.0)
    return (x1 + along * dx - x) ** 2 + (y1 + along * dy - y) ** 2


@jit.kernel(inline="always")
def _cells(low_m: float, high_m: float, count: int) -> range:
    """Return the indices of the cells that cover a span, on an axis of `count` cells."""
    return range(max(int(low_m / CELL_M), 0), min(int(high_m / CELL_M) + 2, count))


def free_cells(solids: Array, origin: Array, shape: Iterable[int], *reaches_m: float) -> Array:
    """Return a grid for each reach, of the cells that are farther than it from `Scene.solids`."""
    free = np.ones((len(reaches_m), *shape), bool)
    _block_near(free, origin, solids, np.array(reaches_m), max(reaches_m))
    _block_inside(free, origin, solids)
    return free


@jit.kernel(fastmath=True, nogil=True, error_model="numpy")
def _block_near(
    free: Array, origin: Array, solids: Array, reaches_m: Array, widest_m: float
) -> None:
    """Clear the cells of each `free[k]` that lie within `reaches_m[k]` of an edge or a circle."""
    for k in range(len(solids)):
        x1, y1, x2, y2, radius, _ = solids[k]
        reach = radius + widest_m
        pieces = int(min(abs(x2 - x1), abs(y2 - y1))) + 1  # A long slant would cover a large box.
        dx, dy = (x2 - x1) / pieces, (y2 - y1) / pieces
        for piece in range(pieces):
            x, y = x1 + piece * dx - origin[0], y1 + piece * dy - origin[1]
            for i in _cells(min(x, x + dx) - reach, max(x, x + dx) + reach, free.shape[1]):
                for j in _cells(min(y, y + dy) - reach, max(y, y + dy) + reach, free.shape[2]):
                    squared = squared_gap(i * CELL_M, j * CELL_M, x, y, x + dx, y + dy)
                    for layer in range(len(free)):
                        free[layer, i, j] &= squared > (radius + reaches_m[layer]) ** 2


@jit.kernel()
def _block_inside(free: Array, origin: Array, solids: Array) -> None:
    """Clear the cells of each `free[k]` that polygons wind around."""
    columns, rows = free.shape[1:]
    crossings = np.zeros((columns, rows + 1), np.int8)
    for k in range(len(solids)):
        x1, y1, x2, y2, _, _ = solids[k]
        x1, x2 = (x1 - origin[0]) / CELL_M, (x2 - origin[0]) / CELL_M
        for i in range(max(math.ceil(min(x1, x2)), 0), min(math.ceil(max(x1, x2)), columns)):
            y = (y1 + (y2 - y1) * (i - x1) / (x2 - x1) - origin[1]) / CELL_M
            crossings[i, min(max(math.ceil(y), 0), rows)] += 1 if x2 > x1 else -1
    for i in range(columns):
        winding = 0
        for j in range(rows):
            winding += crossings[i, j]
            if winding > 0:
                for layer in range(len(free)):
                    free[layer, i, j] = False


@jit.kernel(fastmath=True, inline="always")
def _upwind(near: float, far: float, other_near: float, other_far: float) -> tuple[float, float]:
    """Return the length that the front brings along one axis, and the step that it comes over.

    The arguments are the lengths one and two cells away, on each side. It is of second order
    where both cells of the shorter side are settled.
    """
    if other_near < near:
        near, far = other_near, other_far
    if far <= near < UNREACHED:
        return (4 * near - far) / 3, CELL_M * 2 / 3
    return near, CELL_M


@jit.kernel(fastmath=True, nogil=True, error_model="numpy")
def march(passable: Array, goal_i: int, goal_j: int, spread: int, longest_m: float) -> Array:
    """Return the length in metres of the shortest passable path from each cell to the goal's.

    It stops at `longest_m`. Lengths are then carried `spread` cells into the rest, where a robot
    may still stray. The outermost cells are never entered. The front is kept in buckets of
    nearly equal length, each a linked list, which is several times quicker than a heap.
    """
    columns, rows = passable.shape
    length = np.full((columns, rows), UNREACHED, np.float32)
    settled = np.full((columns + 1, rows + 1), UNREACHED)
    heads = np.full(int(longest_m / _BUCKET_M) + 1, -1, np.int32)  # Each bucket's first entry.
    # An entry is i, j and the next entry. A cell gets one as a seed, or from each neighbour.
    entries = np.empty((4 * columns * rows + (2 * _SEED_CELLS + 1) ** 2, 3), np.int32)
    used = 0
    for i in range(max(goal_i - _SEED_CELLS, 1), min(goal_i + _SEED_CELLS + 1, columns - 1)):
        for j in range(max(goal_j - _SEED_CELLS, 1), min(goal_j + _SEED_CELLS + 1, rows - 1)):
            if passable[i, j]:
                length[i, j] = CELL_M * math.hypot(i - goal_i, j - goal_j)
                entries[used, 0], entries[used, 1], entries[used, 2] = i, j, heads[0]
                heads[0] = used
                used += 1

    for bucket in range(len(heads)):
        while heads[bucket] >= 0:
            entry = heads[bucket]
            at_i, at_j = entries[entry, 0], entries[entry, 1]
            heads[bucket] = entries[entry, 2]
            if settled[at_i, at_j] < UNREACHED:
                continue
            settled[at_i, at_j] = length[at_i, at_j]
            for side in range(4):  # The neighbours at +x, -x, +y and -y.
                i, j = at_i + (side == 0) - (side == 1), at_j + (side == 2) - (side == 3)
                if not (0 < i < columns - 1 and 0 < j < rows - 1 and passable[i, j]):
                    continue
                is_seed = abs(i - goal_i) <= _SEED_CELLS and abs(j - goal_j) <= _SEED_CELLS
                if settled[i, j] < UNREACHED or is_seed:
                    continue
                a, a_step = _upwind(
                    settled[i + 1, j], settled[i + 2, j], settled[i - 1, j], settled[i - 2, j]
                )
                b, b_step = _upwind(
                    settled[i, j + 1], settled[i, j + 2], settled[i, j - 1], settled[i, j - 2]
                )
                new = min(a + a_step, b + b_step)
                if new > max(a, b):  # The front comes along both axes: solve the eikonal equation.
                    squares = a_step**2 + b_step**2
                    root = math.sqrt(max(squares - (a - b) ** 2, 0.0))
                    new = (a * b_step**2 + b * a_step**2 + a_step * b_step * root) / squares
                if new < length[i, j] - 1e-6:
                    length[i, j] = new
                    due = max(int(new / _BUCKET_M), bucket)
                    if due < len(heads):
                        entries[used, 0], entries[used, 1], entries[used, 2] = i, j, heads[due]
                        heads[due] = used
                        used += 1

    for _ in range(spread):
        known = length.copy()
        for i in range(1, columns - 1):
            for j in range(1, rows - 1):
                if known[i, j] >= UNREACHED and not passable[i, j]:
                    beside = min(known[i - 1, j], known[i + 1, j], known[i, j - 1], known[i, j + 1])
                    length[i, j] = min(beside + CELL_M, UNREACHED)
    return length


@jit.kernel(fastmath=True)
def interpolate(grids: Array, origins: Array, poses: Array) -> Array:
    """Return each robot's grid at its position, bilinear over the cells that are reached."""
    values = np.full(len(poses), UNREACHED)
    for robot in range(len(poses)):
        x = (poses[robot, 0] - origins[robot, 0]) / CELL_M
        y = (poses[robot, 1] - origins[robot, 1]) / CELL_M
        if not (0 <= x < grids.shape[1] - 1 and 0 <= y < grids.shape[2] - 1):
            continue
        total = weights = 0.0
        for i in (int(x), int(x) + 1):
            for j in (int(y), int(y) + 1):
                if grids[robot, i, j] < UNREACHED:
                    weight = (1 - abs(x - i)) * (1 - abs(y - j)) + 1e-9
                    total += weight * grids[robot, i, j]
                    weights += weight
        if weights > 0:
            values[robot] = total / weights
    return values

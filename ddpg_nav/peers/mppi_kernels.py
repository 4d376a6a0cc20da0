"""The inner loops of `mppi`: its sampled trajectories, and the critics that walk along them.

`controls` has shape (2, steps, samples), in m/s and rad/s. `poses` has shape (3, steps, samples),
as x, y and yaw. Both are in single precision with the samples innermost, so that loops vectorise.
"""

import numpy as np
from numpy import float32, int32, uint64

from ddpg_nav.peers.local_costmap import CELL_M, HEADINGS, INSCRIBED
from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array

MODEL_DT_S = 0.05
PATH_STEP_M = 0.025  # The critics count in points of the path, which NavFn puts this far apart.
COLLISION_COST = 1e6
_CRITICAL_COST = 300  # Of a pose within the inscribed radius of an obstacle.
_COST_STRIDE = 2  # `CostCritic` looks at every second pose.
_ALIGN_STRIDE = 4  # `PathAlignCritic` looks at every fourth.

_kernel = jit.kernel(error_model="numpy", fastmath=True)


@_kernel
def sample_axis(
    sequence: Array, now: float, most_change: float, noise: Array, starts: Array, controls: Array
) -> None:
    """Fill one axis of `controls` with the `sequence` plus noise, within the acceleration limit.

    Each step takes its noise from its own one of the `starts` on.
    """
    last, change = np.full(controls.shape[1], now, float32), float32(most_change)
    for step in range(len(sequence)):
        mean, row, drawn = float32(sequence[step]), controls[step], noise[starts[step] :]
        for k in range(len(row)):
            row[k] = min(max(mean + drawn[k], last[k] - change), last[k] + change)
        last = row


@_kernel
def roll_out(start: Array, velocity: Array, controls: Array, poses: Array) -> None:
    """Fill `poses`. The first step is at the present velocity, and each later one at a control."""
    now = np.array([start[0], start[1], start[2], np.cos(start[2]), np.sin(start[2]), *velocity, 1])
    x, y, yaw, cos, sin, mps, radps, ones = [np.full(poses.shape[2], v, float32) for v in now]
    for step in range(poses.shape[1]):
        x = _integrate(x, mps, cos, poses[0, step])
        y = _integrate(y, mps, sin, poses[1, step])
        yaw = _integrate(yaw, radps, ones, poses[2, step])
        _turn(cos, sin, radps)
        mps, radps = controls[0, step], controls[1, step]


@_kernel
def _integrate(last: Array, rates: Array, shares: Array, new: Array) -> Array:
    for k in range(len(new)):
        new[k] = last[k] + float32(MODEL_DT_S) * rates[k] * shares[k]
    return new


@_kernel
def _turn(cos: Array, sin: Array, radps: Array) -> None:
    for k in range(len(cos)):
        turn = float32(MODEL_DT_S) * radps[k]
        # A step turns so little that two terms of each series are enough.
        along = float32(1) - turn * turn / float32(2)
        across = turn - turn * turn * turn / float32(6)
        cos[k], sin[k] = cos[k] * along - sin[k] * across, sin[k] * along + cos[k] * across


@_kernel
def travel_beyond(speeds: Array, lowest_mps: float, highest_mps: float) -> Array:
    """Return the metres that each sample gains by speeds (steps, samples) outside these limits."""
    total = np.zeros(speeds.shape[1], float32)
    low, high = float32(lowest_mps), float32(highest_mps)
    for step in range(len(speeds) - 1):
        for k in range(len(total)):
            total[k] += max(speeds[step, k] - high, low - speeds[step, k], float32(0))
    return total * float32(MODEL_DT_S)


@_kernel
def obstacle_costs(poses: Array, costs: Array, collides: Array, repels: bool) -> Array:
    """Return each sample's mean cost in the costmap. Unless it `repels`, inflation is free."""
    count, side = poses.shape[2], len(costs)
    prices = np.arange(256).astype(float32) * float32(repels)
    prices[INSCRIBED:] = _CRITICAL_COST
    total, hits = np.zeros(count, float32), np.zeros(count, uint64)
    cells, headings = np.empty(count, np.uint32), np.empty(count, np.uint32)
    flat_costs, flat_collides = costs.ravel(), collides.ravel()
    middle, edge, per_m = float32(side / 2), float32(side - 1), float32(1 / CELL_M)
    for step in range(0, poses.shape[1], _COST_STRIDE):
        x, y, yaw = poses[0, step], poses[1, step], poses[2, step]
        for k in range(count):
            i = int32(min(max(x[k] * per_m + middle, float32(0)), edge))
            j = int32(min(max(y[k] * per_m + middle, float32(0)), edge))
            cells[k] = i * side + j
            headings[k] = int32(np.rint(yaw[k] * float32(HEADINGS / 2 / np.pi))) & (HEADINGS - 1)
        for k in range(count):
            total[k] += prices[flat_costs[cells[k]]]
            hits[k] |= flat_collides[cells[k]] >> headings[k]
    return np.where(hits & uint64(1), COLLISION_COST, total) / (poses.shape[1] // _COST_STRIDE)


@_kernel
def furthest_reached(poses: Array, path: Array) -> int:
    """Return the last index of the `path`, as x + iy, that is the nearest to some sample's end."""
    x, y = poses[0, -1], poses[1, -1]
    least, nearest = np.full(len(x), 1e9, float32), np.zeros(len(x), int32)
    for index, point in enumerate(path):
        for k in range(len(x)):
            squared = (x[k] - point.real) ** 2 + (y[k] - point.imag) ** 2
            nearest[k] = int32(index) if squared < least[k] else nearest[k]
            least[k] = min(squared, least[k])
    return nearest.max()


@_kernel
def misalignment_m(poses: Array, path: Array, is_free: Array) -> Array:
    """Return each sample's mean distance from the free points that are as far along the path."""
    count = poses.shape[2]
    driven_m, total_m, points = np.zeros((3, count), float32)
    for step in range(_ALIGN_STRIDE, poses.shape[1], _ALIGN_STRIDE):
        x, y = poses[0, step], poses[1, step]
        last_x, last_y = poses[0, step - _ALIGN_STRIDE], poses[1, step - _ALIGN_STRIDE]
        for k in range(count):
            driven_m[k] += np.sqrt((x[k] - last_x[k]) ** 2 + (y[k] - last_y[k]) ** 2)
        for k in range(count):
            as_far = int32(driven_m[k] * float32(1 / PATH_STEP_M) + float32(0.5))
            index = uint64(min(int(as_far), len(path) - 1))
            if is_free[index]:
                dx, dy = x[k] - path[index].real, y[k] - path[index].imag
                total_m[k] += np.sqrt(dx * dx + dy * dy)
                points[k] += float32(1)
    return total_m / np.maximum(points, float32(1))

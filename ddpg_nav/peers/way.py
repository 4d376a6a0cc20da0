"""The navigator's plan as a path, for peers that look farther ahead than its sub-goal."""

import math

import numpy as np

import ddpg_nav.planner.kernels  # noqa: F401 - It lets a kernel call the planner's functions.
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.planner.planner import NO_RAY, RAY_DISCOUNT, RAY_X, RAY_Y, Plans, best_ray, plan_of
from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local

_MOST_RAYS = 8
_AT_GOAL_M = 0.3  # A plan that ends this near to the goal leads to the goal.


def planned_path(
    navigator: Navigator, index: int, step_m: float, length_m: float
) -> tuple[Array, float]:
    """Return up to `length_m` of one robot's path, and its whole length if it ends at the goal.

    Its points are `step_m` apart, as x + iy in the robot's frame. It is the global plan if there
    is one, or else the local planner's, or else the line to the goal.
    """
    pose, goal = navigator.poses[index], navigator.goals.poses[index, :2]
    corners = navigator.routes.plan(index)
    if len(corners) < 2 and (planner := navigator.planner):
        costmap = planner.costmap
        cell_m, origin = 2 * costmap.resolution_m, costmap.origin[index]
        corners = origin + cell_m * _descent(planner.plans, index, (pose[:2] - origin) / cell_m)
    if len(corners) < 2 or (navigator.subgoals[index] == goal).all():
        corners = np.array([pose[:2], navigator.subgoals[index]])
    if ends_at_goal := math.dist(corners[-1], goal) < _AT_GOAL_M:
        corners[-1] = goal
    corners = to_local(pose, corners) @ (1, 1j)
    along_m = np.append(0, np.abs(np.diff(corners)).cumsum())
    steps_m = np.arange(0, min(along_m[-1], length_m) + step_m, step_m)
    left_m = abs(corners[0]) + along_m[-1] if ends_at_goal else math.inf
    return np.interp(steps_m, along_m, corners), left_m


@jit.kernel()
def _descent(plans: Plans, robot: int, start: Array) -> Array:
    """Return the corners (n, 2) of the rays that lead down a plan's potential, in coarse cells."""
    window, costs, potential, columns = plan_of(plans, robot, 1 - plans.pending[robot])
    corners, ray = np.empty((_MOST_RAYS + 1, 2)), plans.last_ray[robot]
    x, y, last = start[0] - window[0], start[1] - window[1], np.inf
    for count in range(len(corners)):
        is_inside = 0 <= x < window[2] - window[0] and 0 <= y < columns
        if not is_inside or potential[int(x) * columns + int(y)] >= last:
            return corners[:count]
        corners[count] = x + window[0], y + window[1]
        last = potential[int(x) * columns + int(y)]
        along, ray = best_ray(potential, costs, columns, x, y, ray, RAY_DISCOUNT)
        x, y, ray = x + RAY_X[along, ray], y + RAY_Y[along, ray], NO_RAY
    return corners

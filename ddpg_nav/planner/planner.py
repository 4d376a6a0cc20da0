"""The planner stage, which turns a goal into sub-goals on the way around what the robot has seen.

It uses scans and odometry alone, and starts afresh for each goal. Like Nav2's NavFn, it spreads
a potential from the goal over the costmap, with unknown space as free. That work is shared among
several steps, so that none is slow. Lengths are in coarse cells unless their names give a unit.

The simulator compiles `plan_step` and what it calls, so those keep to what Numba knows.
"""

import math
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.perception import Percept
from ddpg_nav.planner.costmap import (
    FREE_COST,
    NEAR_RANGE,
    SIZE,
    Costmap,
    clear,
    inflate,
    make_costmap,
    mark,
    roll,
)
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.kernels import NUMPY_KERNELS, Kernels

STRAIGHT = 5  # The length of a step to a neighbouring cell.
DIAGONAL = 7  # 7 / 5 is nearly the root of two.
UNREACHED = 2**29  # A potential that costs can be added to within 32 bits.
BORDER_COST = 16_000  # Keeps sweeps over the flat grid from wrapping from row to row.
_MAX_GOAL_DISTANCE = 84  # A farther goal is pulled in, so that it lies inside the grid.
_MAX_DETOUR = 50  # How far a plan's window follows obstacles beyond the robot and the goal.
_WINDOW_MARGIN = 9  # Leaves a way around the outermost obstacles.
_SWEEPS = 16  # Four rounds of the four directions: enough for a path with several turns.
_CELLS_PER_STEP = 16_000  # The sweeps of one control step cover about this many.
# A return is not marked while the robot's turn moves it faster than this. A scan's time is never
# exact, so it would be smeared across a corridor, and the plan would turn the robot round again.
_FASTEST_SPIN_MPS = 2.0

RAYS = 72  # The sub-goal is chosen on straight rays from the robot, 5 degrees apart.
RAY_CELLS = 24  # The length of each.
_RAY_ANGLES = np.arange(RAYS) * 2 * np.pi / RAYS
RAY_X = np.outer(np.arange(1, RAY_CELLS + 1), np.cos(_RAY_ANGLES)).astype(np.float32)
RAY_Y = np.outer(np.arange(1, RAY_CELLS + 1), np.sin(_RAY_ANGLES)).astype(np.float32)
# Each cell of a ray costs this much less than the grid's own steps, so that a long stretch wins
# over a short one. On a path it takes more, or the two take turns, and the robot snakes along.
RAY_DISCOUNT, _PATH_DISCOUNT = 1, FREE_COST * STRAIGHT // 2
# A bonus by the angle to the last ray, or two routes of like cost would take turns.
HYSTERESIS = np.rint(2 * FREE_COST * STRAIGHT * np.cos(_RAY_ANGLES)).astype(np.int32)
NO_RAY = -1
_MIN_LOOKAHEAD = 7.0  # A nearer sub-goal is pushed out, or the policy would slow down for it.
_GOAL_TOLERANCE = 2.5  # A sub-goal this near to the goal gives way to the goal itself.
_SMOOTHING = 0.6  # The share of the last sub-goal in the next. Its jitter would reach the wheels.


class Plans(NamedTuple):
    """Two plans for each robot of a batch: it follows one while the other is being made."""

    windows: Array  # Shape (robots, 2, 4): the low x and y, and high x and y, that a plan covers.
    costs: Array  # Shape (robots, 2, SIZE**2): of entering each cell of the window, flat.
    potential: Array  # The same shape: the cost from each of those cells to the goal.
    pending: Array  # Shape (robots,): which of the two is being made.
    progress: Array  # Shape (robots,): 0 before that plan starts, then 1 plus its sweeps so far.
    last_ray: Array  # Shape (robots,): the ray of the last sub-goal, or NO_RAY.
    is_on_path: Array  # Shape (robots,): whether its goal leads it along a path that is free.


class Planner:
    """The stage between the goal and the observation, which gives each robot a sub-goal."""

    def __init__(
        self,
        robot: Robot,
        max_range_m: float,
        count: int,
        kernels: Kernels = NUMPY_KERNELS,
        *,
        by_footprint: bool = False,
    ) -> None:
        self._plan_step = kernels[plan_step]
        self.costmap = make_costmap(robot, max_range_m, count, by_footprint)
        self.plans = Plans(
            windows=np.zeros((count, 2, 4), np.int64),
            costs=np.zeros((count, 2, SIZE**2), np.int32),
            potential=np.zeros((count, 2, SIZE**2), np.int32),
            pending=np.zeros(count, np.int64),
            progress=np.zeros(count, np.int64),
            last_ray=np.zeros(count, np.int64),
            is_on_path=np.zeros(count, bool),
        )
        self._subgoals = np.zeros((count, 2))

    def keep_to_paths(self, robots: list[int]) -> None:
        """Keep the plans of these robots, and of no others, near the lines to their goals.

        Unknown space counts as free, so they would leave a sound path to look for a wider way.
        Their sub-goals also go by `_PATH_DISCOUNT`, and their windows allow for no detour.
        """
        self.plans.is_on_path[:] = False
        self.plans.is_on_path[robots] = True

    def drop_plans(self, robot: int) -> None:
        """Make one robot plan afresh. Its old plan would lead to its old goal for some seconds."""
        self.plans.windows[robot] = SIZE // 2  # An empty window is no plan.
        self.plans.pending[robot] = self.plans.progress[robot] = 0
        self.plans.last_ray[robot] = NO_RAY

    def subgoals(self, percept: Percept, goals: Array, robots: Array, first: Array) -> Array:
        """Take in one step of the robots of these indices, and return their sub-goals.

        Goals and sub-goals have shape (robots, 2), in metres in the odometry frame. `first` is
        true for the robots that have a new goal, whose costmaps are reset.
        """
        costmap, plans = self.costmap, self.plans
        for robot, shift in roll(costmap, robots, percept.pose[:, :2], first).items():
            if shift is None:
                self.drop_plans(robot)
            else:
                plans.windows[robot] -= np.tile(shift, 2)

        subgoals = goals.astype(float)
        images = _sure_returns(percept, costmap), percept.clearing
        self._plan_step(costmap, plans, robots, *images, percept.pose, subgoals)
        smoothed = ~first & (subgoals != goals).any(axis=1)
        subgoals += _SMOOTHING * smoothed[:, None] * (self._subgoals[robots] - subgoals)
        self._subgoals[robots] = subgoals
        return subgoals


def _sure_returns(percept: Percept, costmap: Costmap) -> Array:
    """Return the range images of what is still, without what a turn may have put out of place."""
    sure_m = _FASTEST_SPIN_MPS / np.abs(percept.velocity[:, 1:]).clip(min=1e-3)
    # Every scan clears the near returns, so it must also mark them anew.
    sure_m = sure_m.clip(min=(NEAR_RANGE + 1) * costmap.resolution_m)
    return np.where(percept.range_image < sure_m, percept.range_image, np.float32(np.inf))


def plan_step(
    costmap: Costmap,
    plans: Plans,
    robots: Array,
    still: Array,
    clearing: Array,
    poses: Array,
    goals: Array,
) -> None:
    """Update these robots' costmaps and plans, and replace their `goals` with sub-goals.

    The range images of what is `still` mark cells, and those of `Percept.clearing` clear them.
    """
    fine_m = costmap.resolution_m
    coarse_m = 2 * fine_m
    for row in range(len(robots)):
        robot = robots[row]
        x_m, y_m, yaw = poses[row, 0], poses[row, 1], poses[row, 2]
        origin = costmap.origin[robot]
        x, y = (x_m - origin[0]) / coarse_m, (y_m - origin[1]) / coarse_m
        dx, dy = (goals[row, 0] - x_m) / coarse_m, (goals[row, 1] - y_m) / coarse_m

        # Update the costmap.
        obstacles = costmap.obstacles[robot]
        pose = (2 * x, 2 * y, math.cos(yaw), math.sin(yaw))
        max_range = costmap.max_range_m / fine_m
        clear(obstacles, clearing[row] / fine_m, pose, max_range)
        mark(obstacles, still[row] / fine_m, pose, max_range, costmap.bounds[robot])

        # Work on the pending plan.
        if plans.progress[robot]:
            continue_plan(plans, robot)
        else:
            share = _MAX_GOAL_DISTANCE / max(abs(dx), abs(dy), _MAX_GOAL_DISTANCE)
            goal = int(x + share * dx), int(y + share * dy)
            start_plan(costmap, plans, robot, (int(x), int(y)), goal)

        # Take the sub-goal from the finished plan.
        window, costs, potential, columns = plan_of(plans, robot, 1 - plans.pending[robot])
        if not (window[0] + 1 < x < window[2] - 2 and window[1] + 1 < y < window[3] - 1):
            continue  # There is no plan yet, or the robot has left it.
        start, last_ray = (x - window[0], y - window[1]), plans.last_ray[robot]
        discount = _PATH_DISCOUNT if plans.is_on_path[robot] else RAY_DISCOUNT
        along, ray = best_ray(potential, costs, columns, start[0], start[1], last_ray, discount)
        plans.last_ray[robot] = ray
        ray_x, ray_y = RAY_X[along, ray], RAY_Y[along, ray]
        if math.hypot(ray_x - dx, ray_y - dy) > _GOAL_TOLERANCE:
            scale_m = coarse_m * max(_MIN_LOOKAHEAD / (along + 1), 1.0)
            goals[row, 0], goals[row, 1] = x_m + ray_x * scale_m, y_m + ray_y * scale_m


def plan_of(plans: Plans, robot: int, which: int) -> tuple[Array, Array, Array, int]:
    """Return views of one plan's window, flat costs and flat potential, and its columns."""
    window = plans.windows[robot, which]
    columns = window[3] - window[1]
    size = (window[2] - window[0]) * columns
    return window, plans.costs[robot, which, :size], plans.potential[robot, which, :size], columns


def start_plan(
    costmap: Costmap, plans: Plans, robot: int, start: tuple[int, int], goal: tuple[int, int]
) -> None:
    """Begin a plan, on a window around the start, the goal and the obstacles near them."""
    window = plans.windows[robot, plans.pending[robot]]
    bounds, detour = costmap.bounds[robot], 0 if plans.is_on_path[robot] else _MAX_DETOUR
    for axis in range(2):
        low, high = min(start[axis], goal[axis]), max(start[axis], goal[axis])
        low = min(low, max(bounds[axis], low - detour))
        high = max(high, min(bounds[axis + 2], high + detour))
        window[axis] = max(low - _WINDOW_MARGIN, 0)
        window[axis + 2] = min(high + _WINDOW_MARGIN, SIZE)
    _, costs, potential, columns = plan_of(plans, robot, plans.pending[robot])
    inflate(costmap.obstacles[robot], window, costmap.inflation, costs)
    costs[::columns] = costs[columns - 1 :: columns] = BORDER_COST
    potential[:] = UNREACHED
    cell = (goal[0] - window[0]) * columns + goal[1] - window[1]
    for middle in (cell - columns, cell, cell + columns):  # Arrival is anywhere near the goal.
        potential[middle - 1 : middle + 2] = FREE_COST * STRAIGHT
    potential[cell] = 0
    plans.progress[robot] = 1


def continue_plan(plans: Plans, robot: int) -> None:
    """Do one control step's share of the sweeps, and swap the two plans after the last."""
    _, costs, potential, columns = plan_of(plans, robot, plans.pending[robot])
    strides = (columns - 1, 1, columns, columns + 1)
    lengths = (DIAGONAL, STRAIGHT, STRAIGHT, DIAGONAL)
    affordable = max(_CELLS_PER_STEP // len(costs), 1)
    for _ in range(min(affordable, _SWEEPS + 1 - plans.progress[robot])):
        direction = plans.progress[robot] % len(strides)
        sweep(potential, costs, strides[direction], lengths[direction], lengths[direction])
        plans.progress[robot] += 1
    if plans.progress[robot] > _SWEEPS:
        plans.progress[robot] = 0
        plans.pending[robot] = 1 - plans.pending[robot]


def sweep(potential: Array, costs: Array, stride: int, down_length: int, up_length: int) -> None:
    """Relax the potential both ways along the lines of cells `stride` apart.

    A step to the lower index has `down_length`, and one to the higher `up_length`. A length of 0
    forbids it. This is the fast sweeping method: repeated, it comes to Dijkstra's result.
    """
    whole = len(potential) // stride * stride
    lines = potential[:whole].reshape(-1, stride)
    line_costs = costs[:whole].reshape(-1, stride)
    # Less the cost so far, a relaxation along a line is a running minimum.
    sums = np.cumsum(line_costs, axis=0, dtype=np.int32)
    if down_length:
        so_far = sums * np.int32(down_length)
        lines[:] = np.minimum.accumulate(lines - so_far) + so_far
    if up_length:
        so_far = (sums - line_costs) * np.int32(up_length)
        lines[:] = np.minimum.accumulate((lines + so_far)[::-1])[::-1] - so_far


def best_ray(
    potential: Array, costs: Array, columns: int, x: float, y: float, last_ray: int, discount: int
) -> tuple[int, int]:
    """Return the index into `RAY_X` of the best cell to drive straight to from (x, y)."""
    i = np.minimum(np.maximum(RAY_X + np.float32(x), 0), len(costs) // columns - 1)
    j = np.minimum(np.maximum(RAY_Y + np.float32(y), 0), columns - 1)
    cells = i.astype(np.intp) * columns + j.astype(np.intp)
    totals = np.cumsum(costs.take(cells) * STRAIGHT - discount, axis=0) + potential.take(cells)
    if last_ray != NO_RAY:
        totals -= HYSTERESIS.take(np.arange(RAYS) - last_ray)
    return divmod(int(totals.argmin()), RAYS)

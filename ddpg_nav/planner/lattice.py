"""The local planner for a body that is not round, which plans over position and heading.

It works on a square of the costmap around the robot, with a plane of cells for each of 16
headings. The robot may drive along its heading, reverse, or turn on the spot, at a cost that goes
by the gap to its real footprint. Where the square ends, the potential of `planner.py` takes over.
Lengths are in coarse cells unless their names give a unit.

The simulator compiles `lattice_step` and what it calls, so those keep to what Numba knows.
"""

import math
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.perception.perception import Percept
from ddpg_nav.perception.range_image import points_in
from ddpg_nav.perception.seen_ground import SeenGround
from ddpg_nav.planner.costmap import FOOTPRINT_COST_BY_GAP_M, FREE_COST, Costmap, footprint_costs
from ddpg_nav.planner.planner import (
    BORDER_COST,
    STRAIGHT,
    UNREACHED,
    Planner,
    Plans,
    plan_of,
    sweep,
)
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local, to_xy, wrap
from ddpg_nav.util.kernels import Kernels

# The step in cells that driving along each heading makes.
_QUARTER = np.array([1, 2 + 1j, 1 + 1j, 1 + 2j])
_STEPS = np.concatenate([_QUARTER * 1j**turns for turns in range(4)])
HEADINGS = len(_STEPS)
_STEP_I, _STEP_J = np.rint(_STEPS.real).astype(int), np.rint(_STEPS.imag).astype(int)
_LENGTHS = np.rint(STRAIGHT * np.abs(_STEPS)).astype(int)
_YAWS_RAD = np.angle(_STEPS)
TURN_LENGTH = 4  # Of a turn to the next heading, where a step of one cell is `STRAIGHT`.
_REVERSE_FACTOR = 3  # It would sooner turn round than reverse for more than a few cells.
_PASSES = 4  # Around the headings, by turns in each direction. Each finds one more bend.
_REPLAN_STEPS = 3
BORDER = 2  # Cells. The longest step cannot jump it, and so wrap from row to row.
_HALF_SIDE_M = 1.0  # The square reaches this far,
_HALF_SIDE_RADII = 1.6  # plus this many enclosing radii.
_GAPS_M = np.arange(min(FOOTPRINT_COST_BY_GAP_M), max(FOOTPRINT_COST_BY_GAP_M) + 0.005, 0.01)
_WAYPOINT_SHARES = np.array([0.22, 0.65])  # How far along the path, over the square's half side.
WAYPOINTS = len(_WAYPOINT_SHARES)
_SMOOTHING = 0.4  # The share of the last waypoints in the next.
_AHEAD_RAD = 1.2  # The robot heads straight for a goal that is within this of its heading,
_OPEN_M = 0.15  # if that leaves this much room on each side.


class Lattice(NamedTuple):
    """The local plans of a batch of robots, in a form that Numba takes."""

    side: int
    # Shape (2, 2, cells, cells, HEADINGS): for a mark in each fine cell of a coarse one, the gap
    # to the body in the cells around it. A gap is an index into `cost_by_gap`.
    stamps: Array
    cost_by_gap: Array
    exits: Array  # Shape (exits, 2): the cells of a circle, where the other potential takes over.
    origin: Array  # Shape (robots, 2): the square's corner, in metres in the odometry frame.
    costs: Array  # Shape (robots, HEADINGS, side**2).
    potential: Array  # The same shape: the cost from each state to the goal.
    reverses: Array  # Shape (robots,): whether the plan may.


class LatticePlanner(Planner):
    """A `Planner` that goes by the real footprint, and gives poses along the way to each robot."""

    def __init__(
        self,
        robot: Robot,
        max_range_m: float,
        count: int,
        kernels: Kernels,
        seen_ground: SeenGround | None,
    ) -> None:
        """A robot with a blind side plans to reverse only onto its `seen_ground`."""
        super().__init__(robot, max_range_m, count, kernels, by_footprint=True)
        self._lattice_step = kernels[lattice_step]
        self._lattice = _make_lattice(robot, 2 * self.costmap.resolution_m, count)
        self._seen_ground = seen_ground if robot.max_reverse_mps else None
        self._steps = np.zeros(count, int)
        self._waypoints = np.zeros((count, WAYPOINTS, 4))
        half_side_m = 2 * self.costmap.resolution_m * (self._lattice.side // 2 - BORDER)
        self._waypoints_m = _WAYPOINT_SHARES * half_side_m
        self._open_m = robot.half_width_m + _OPEN_M

    def waypoints(
        self, percept: Percept, goals: Array, headings: Array, robots: Array, first: Array
    ) -> Array:
        """Take in one step as `subgoals` does, and return a near pose and a far one for each robot.

        The shape is (robots, WAYPOINTS, 4): x, y, and the cosine and sine of the yaw, in the
        odometry frame. The far one is the sub-goal. `headings` are the goals', or NaN for any.
        """
        self.subgoals(percept, goals, robots, first)  # This keeps the costmap and the potential up.
        self._steps[robots] = np.where(first, 0, self._steps[robots] + 1)
        due = self._steps[robots] % _REPLAN_STEPS == 0
        if self._seen_ground:
            room_m = self._seen_ground.room_behind_m(robots[due], percept.pose[due])
            self._lattice.reverses[robots[due]] = room_m > 0

        waypoints = np.zeros((len(robots), WAYPOINTS, 4))
        targets = np.column_stack([goals, headings])
        self._lattice_step(
            self._lattice, self.costmap, self.plans, robots, due, percept.pose, targets, waypoints
        )
        self._straighten(waypoints, percept, targets)
        is_goal = (waypoints[..., :2] == goals[:, None]).all(axis=2)
        smoothed = ~first[:, None] & ~is_goal
        waypoints += _SMOOTHING * smoothed[..., None] * (self._waypoints[robots] - waypoints)
        self._waypoints[robots] = waypoints
        return waypoints

    def _straighten(self, waypoints: Array, percept: Percept, goals: Array) -> None:
        """Put the waypoints on the line to each goal that lies ahead, with room all along that.

        The lattice has so few headings that a robot would weave, and stray from a path.
        """
        ways = (goals - percept.pose)[:, :2] @ (1, 1j)
        lengths_m, yaws_rad = np.abs(ways), np.angle(ways)
        bearings_rad = wrap(yaws_rad - percept.pose[:, 2])
        along = points_in(percept.range_image) * np.exp(-1j * bearings_rad)[:, None]
        apart_m = np.abs(along - along.real.clip(0, lengths_m[:, None])).min(axis=1)
        is_open = (apart_m > self._open_m) & (lengths_m < self.costmap.max_range_m)
        is_straight = is_open & (np.abs(bearings_rad) < _AHEAD_RAD) & np.isnan(goals[:, 2])

        headings = to_xy(np.exp(1j * yaws_rad))[:, None]
        short_m = (lengths_m[:, None] - self._waypoints_m).clip(min=0)[..., None]
        waypoints[is_straight, :, :2] = (goals[:, None, :2] - short_m * headings)[is_straight]
        waypoints[is_straight, :, 2:] = headings[is_straight]


def _make_lattice(robot: Robot, cell_m: float, count: int) -> Lattice:
    footprint = Footprint(robot)
    radius = round((_HALF_SIDE_M + _HALF_SIDE_RADII * footprint.reach_m) / cell_m)
    side = 2 * (radius + BORDER) + 1
    from_centre = np.hypot(*(np.indices((side, side)) - side // 2))
    exits = np.argwhere((radius - 2 < from_centre) & (from_centre <= radius))

    reach = math.ceil((footprint.reach_m + _GAPS_M[-1]) / cell_m)
    along = np.array([[-0.25], [0.25]]) - np.arange(-reach, reach + 1)
    marks = np.stack(np.broadcast_arrays(along[:, None, :, None], along[None, :, None, :]), axis=-1)
    poses = np.column_stack([np.zeros((HEADINGS, 2)), _YAWS_RAD])
    gaps_m = footprint.gaps(to_local(poses, cell_m * marks[..., None, :]))
    return Lattice(
        side=side,
        stamps=np.searchsorted(_GAPS_M[1:], gaps_m).astype(np.uint8),
        cost_by_gap=footprint_costs(_GAPS_M),
        exits=np.ascontiguousarray(exits),
        origin=np.zeros((count, 2)),
        costs=np.zeros((count, HEADINGS, side**2), np.int32),
        potential=np.zeros((count, HEADINGS, side**2), np.int32),
        reverses=np.full(count, robot.max_reverse_mps > 0),
    )


def lattice_step(
    lattice: Lattice,
    costmap: Costmap,
    plans: Plans,
    robots: Array,
    due: Array,
    poses: Array,
    goals: Array,
    waypoints: Array,
) -> None:
    """Plan anew for the robots that are `due`, and fill in the `waypoints` of all."""
    cell_m = 2 * costmap.resolution_m
    for row in range(len(robots)):
        robot, pose, goal = robots[row], poses[row], goals[row]
        origin = lattice.origin[robot]
        strayed_m = np.abs(pose[:2] - origin - cell_m * lattice.side / 2).max()
        if due[row] or strayed_m > cell_m * lattice.side / 4:
            corner_i = int((pose[0] - costmap.origin[robot, 0]) / cell_m) - lattice.side // 2
            corner_j = int((pose[1] - costmap.origin[robot, 1]) / cell_m) - lattice.side // 2
            origin[0] = costmap.origin[robot, 0] + cell_m * corner_i
            origin[1] = costmap.origin[robot, 1] + cell_m * corner_j
            fill_costs(lattice, costmap.obstacles[robot], corner_i, corner_j, lattice.costs[robot])
            goal_x, goal_y = (goal[0] - origin[0]) / cell_m, (goal[1] - origin[1]) / cell_m
            seed(lattice, plans, robot, (corner_i, corner_j), (goal_x, goal_y, goal[2]))
            spread(lattice, robot, nearest_heading(pose[2]))
        follow(lattice, robot, cell_m, pose, goal, waypoints[row])


def nearest_heading(yaw_rad: float) -> int:
    """Return the index of the heading that is nearest to a yaw."""
    return int(np.cos(_YAWS_RAD - yaw_rad).argmax())


def fill_costs(lattice: Lattice, obstacles: Array, low_i: int, low_j: int, costs: Array) -> None:
    """Fill one robot's `costs`, for the square whose first coarse cell is (low_i, low_j)."""
    side, width = lattice.side, lattice.stamps.shape[2]
    reach = width // 2
    padded = side + 4 * reach  # Marks lie up to `reach` outside, and reach as far again.
    gaps = np.full((padded, padded, HEADINGS), len(lattice.cost_by_gap) - 1, np.uint8)
    first_i, first_j, fine_side = 2 * (low_i - reach), 2 * (low_j - reach), 2 * (side + 2 * reach)
    marks = np.argwhere(obstacles[first_i : first_i + fine_side, first_j : first_j + fine_side])
    for i, j in marks.tolist():
        around = gaps[i // 2 : i // 2 + width, j // 2 : j // 2 + width]
        np.minimum(around, lattice.stamps[i % 2, j % 2], out=around)
    inner = gaps[2 * reach + BORDER :, 2 * reach + BORDER :]
    inner = inner[: side - 2 * BORDER, : side - 2 * BORDER]
    costs[:] = BORDER_COST
    planes = costs.reshape(HEADINGS, side, side)
    planes[:, BORDER:-BORDER, BORDER:-BORDER] = lattice.cost_by_gap[inner.transpose(2, 0, 1)]


def seed(
    lattice: Lattice,
    plans: Plans,
    robot: int,
    corner: tuple[int, int],
    goal: tuple[float, float, float],
) -> None:
    """Start the potential at the goal, and at the exits that are nearer to it than the robot is."""
    side, potential = lattice.side, lattice.potential[robot]
    x, y, yaw_rad = goal
    # The robot's own cell comes last.
    i = np.append(lattice.exits[:, 0], side // 2)
    j = np.append(lattice.exits[:, 1], side // 2)
    window, _, beyond, columns = plan_of(plans, robot, 1 - plans.pending[robot])
    row, column = i + (corner[0] - window[0]), j + (corner[1] - window[1])
    inside = (row >= 0) & (row < window[2] - window[0]) & (column > 0) & (column < columns - 1)
    if inside[-1]:
        left = np.where(inside, beyond[(row * columns + column) * inside], UNREACHED)
    else:  # Until there is a plan, the straight line has to do.
        straight = FREE_COST * STRAIGHT * np.hypot(i + 0.5 - x, j + 0.5 - y)
        left = np.minimum(straight, UNREACHED / 2).astype(np.int64)
    is_nearer = left < left[-1]
    plane = np.full(side * side, UNREACHED, np.int32)
    plane[(i * side + j)[is_nearer]] = left[is_nearer]
    for heading in range(HEADINGS):
        potential[heading] = plane

    if min(x, y) < BORDER + 1 or max(x, y) >= side - BORDER - 1:
        return
    # Arrival is in any of the four cells around the goal, at a heading that the body fits at.
    first = int(x - 0.5) * side + int(y - 0.5)
    low = 0 if math.isnan(yaw_rad) else nearest_heading(yaw_rad)
    for heading in range(low, HEADINGS if math.isnan(yaw_rad) else low + 1):
        for cell in (first, first + 1, first + side, first + side + 1):
            potential[heading, cell] = STRAIGHT * lattice.costs[robot, heading, cell]


def spread(lattice: Lattice, robot: int, own_heading: int) -> None:
    """Spread the potential over all states. Each pass ends at the robot's own heading."""
    costs, potential = lattice.costs[robot], lattice.potential[robot]
    reverse_factor = _REVERSE_FACTOR if lattice.reverses[robot] else 0
    for count in range(_PASSES * HEADINGS):
        direction = 1 if count // HEADINGS % 2 else -1
        heading = (own_heading + direction * (count + 1)) % HEADINGS
        turn(potential[heading], potential[(heading - direction) % HEADINGS], costs[heading])
        stride = _STEP_I[heading] * lattice.side + _STEP_J[heading]
        forwards, backwards = _LENGTHS[heading], _LENGTHS[heading] * reverse_factor
        if stride > 0:
            sweep(potential[heading], costs[heading], stride, backwards, forwards)
        else:
            sweep(potential[heading], costs[heading], -stride, forwards, backwards)


def turn(potential: Array, neighbour: Array, costs: Array) -> None:
    """Relax one heading's potential by a turn on the spot to that of its `neighbour`."""
    np.minimum(potential, neighbour + costs * np.int32(TURN_LENGTH), out=potential)


def follow(
    lattice: Lattice, robot: int, cell_m: float, pose: Array, goal: Array, waypoints: Array
) -> None:
    """Walk down the potential, and note the waypoints. The walk ends where it would change gear."""
    side, origin = lattice.side, lattice.origin[robot]
    costs, potential = lattice.costs[robot], lattice.potential[robot]
    cell, heading = best_start(lattice, robot, cell_m, pose)
    walked, gear, first_heading = 0, 0, heading
    for index in range(WAYPOINTS):
        while walked < _WAYPOINT_SHARES[index] * STRAIGHT * (side // 2 - BORDER):
            stride, length = _STEP_I[heading] * side + _STEP_J[heading], _LENGTHS[heading]
            moves = (
                (1, heading, length),
                (0, (heading + 1) % HEADINGS, TURN_LENGTH),
                (0, (heading - 1) % HEADINGS, TURN_LENGTH),
                (-1, heading, length * _REVERSE_FACTOR),
            )
            best, least = -1, potential[heading, cell] + 1
            for move in range(len(moves) if lattice.reverses[robot] else len(moves) - 1):
                way, to_heading, move_length = moves[move]
                there = potential[to_heading, (cell + way * stride) % side**2]
                if there + move_length * costs[heading, cell] < least:
                    best, least = move, there + move_length * costs[heading, cell]
            if best < 0 or moves[best][0] * gear < 0:
                break
            way, heading, _ = moves[best]
            cell = (cell + way * stride) % side**2
            gear = way if way else gear
            walked += length if way else TURN_LENGTH // 2
            # After a half turn on the spot, the near waypoint would not show which way to turn.
            if index == gear == 0 and (heading - first_heading) % (HEADINGS // 2) == HEADINGS // 4:
                break
        waypoints[index, 0] = origin[0] + cell_m * (cell // side + 0.5)
        waypoints[index, 1] = origin[1] + cell_m * (cell % side + 0.5)
        waypoints[index, 2] = math.cos(_YAWS_RAD[heading])
        waypoints[index, 3] = math.sin(_YAWS_RAD[heading])
        if np.abs(waypoints[index, :2] - goal[:2]).max() <= cell_m:
            waypoints[index, :2] = goal[:2]


def best_start(lattice: Lattice, robot: int, cell_m: float, pose: Array) -> tuple[int, int]:
    """Return the cell and heading with the least potential, of the eight states around a pose.

    In a tight place the very nearest may touch a wall, although the robot does not.
    """
    potential, origin = lattice.potential[robot], lattice.origin[robot]
    i, j = int((pose[0] - origin[0]) / cell_m - 0.5), int((pose[1] - origin[1]) / cell_m - 0.5)
    nearest = nearest_heading(pose[2])
    other = (nearest + (1 if math.sin(pose[2] - _YAWS_RAD[nearest]) > 0 else -1)) % HEADINGS
    first = i * lattice.side + j
    best = first, nearest
    for heading in (nearest, other):
        for cell in (first, first + 1, first + lattice.side, first + lattice.side + 1):
            if potential[heading, cell] < potential[best[1], best[0]]:
                best = cell, heading
    return best

"""The planners and the stop check, compiled: their steps, with loops in place of array work.

Each function here gives the result of its namesake, and a test holds the two together. Indices
are unsigned where that lets a loop be vectorised.
"""

import math

import numpy as np
from numba import uint64

from ddpg_nav.perception.footprint import Outline, arc_end
from ddpg_nav.perception.kernels import gap_to
from ddpg_nav.perception.range_image import BIN_COS, BIN_OF, BIN_SIN, BINS, direction_of
from ddpg_nav.planner import costmap, lattice, planner, stop_check
from ddpg_nav.planner.costmap import FAR_CLEARING, NEAR_CLEARING, NEAR_RANGE, CellPose
from ddpg_nav.planner.lattice import BORDER, HEADINGS, TURN_LENGTH, Lattice
from ddpg_nav.planner.planner import (
    BORDER_COST,
    HYSTERESIS,
    NO_RAY,
    RAY_CELLS,
    RAY_X,
    RAY_Y,
    RAYS,
    STRAIGHT,
)
from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.kernels import Kernel
from ddpg_nav.util.threads import in_threads

_FLAT_RAY_X, _FLAT_RAY_Y = RAY_X.ravel(), RAY_Y.ravel()

for _function in (
    *(planner.plan_of, planner.start_plan, planner.continue_plan),
    *(lattice.nearest_heading, lattice.seed, lattice.spread, lattice.follow, lattice.best_start),
    *(stop_check.slowed, stop_check.free_share, stop_check.share_short_of),
    *(stop_check.sweep_of, stop_check.braking_s),
    *(stop_check.speed_among_people, stop_check.nears_someone),
):
    jit.allow_in_kernels(_function, error_model="numpy")
_kernel = jit.kernel(nogil=True, error_model="numpy")
KERNELS: dict[Kernel, Kernel] = {
    planner.plan_step: in_threads(
        _kernel(planner.plan_step), "robots", "still", "clearing", "poses", "goals"
    ),
    lattice.lattice_step: in_threads(
        _kernel(lattice.lattice_step), "robots", "due", "poses", "goals", "waypoints"
    ),
    stop_check.check_step: in_threads(
        _kernel(stop_check.check_step),
        *("commands", "velocities", "in_flight", "returns", "unseen", "people", "margins_m"),
    ),
}


@jit.replaces(stop_check.spares_along, error_model="numpy")
def _spares_along(
    outline: Outline, points: Array, allowed_m: Array, arc: stop_check.Pair, samples: int
) -> Array:
    spares_m = np.empty(samples)
    for sample in range(samples):
        share, least_m = sample / (samples - 1), np.inf
        origin, heading = arc_end(share * arc[0], share * arc[1])
        for k in range(len(points)):
            gap_m = gap_to(outline, (points[k] - origin) * heading.conjugate())
            least_m = min(least_m, gap_m - allowed_m[k])
        spares_m[sample] = least_m
    return spares_m


@jit.replaces(costmap.clear, error_model="numpy")
def _clear(obstacles: Array, ranges: Array, pose: CellPose, max_range: float) -> None:
    x, y, cos, sin = pose
    rows, columns = _marked_near(obstacles, int(x), int(y), int(max_range) + 1)
    distances = np.empty(len(rows))
    directions = np.empty(len(rows), np.uint16)
    for k in range(len(rows)):
        dx, dy = rows[k] + 0.5 - x, columns[k] + 0.5 - y
        distances[k] = math.sqrt(dx * dx + dy * dy)
        directions[k] = direction_of(cos * dx + sin * dy, cos * dy - sin * dx)
    nearest = np.empty(BINS)
    for k in range(BINS):
        nearest[k] = min(ranges[k - 1], ranges[k], ranges[k + 1 - BINS])
    for k in range(len(rows)):
        distance, measured = distances[k], nearest[BIN_OF[directions[k]]]
        beyond = NEAR_CLEARING if distance < NEAR_RANGE else FAR_CLEARING
        is_free = distance < min(measured + beyond, max_range)
        obstacles[uint64(rows[k]), uint64(columns[k])] = not (is_free & (measured < np.inf))


@jit.kernel(inline="always")
def _marked_near(obstacles: Array, x: int, y: int, reach: int) -> tuple[Array, Array]:
    """Return the rows and columns of the marked cells within `reach` of (x, y), and a few more.

    Each candidate is written down and then counted or not, since a branch would be mispredicted.
    """
    words = obstacles.view(np.uint64)  # Most cells are free, so eight are skipped at a time.
    first_word, last_word = (y - reach) // 8, (y + reach) // 8
    used = np.empty(((2 * reach + 1) * (last_word - first_word + 1) + 1, 2), np.int32)
    count = uint64(0)
    for i in range(uint64(x - reach), uint64(x + reach + 1)):
        for word in range(uint64(first_word), uint64(last_word + 1)):
            used[count, 0], used[count, 1] = i, word
            count += uint64(words[i, word] != 0)
    rows = np.empty(8 * int(count) + 1, np.int32)
    columns = np.empty(len(rows), np.int32)
    marked = uint64(0)
    for k in range(count):
        i, first = uint64(used[k, 0]), uint64(8 * used[k, 1])
        for offset in range(uint64(8)):
            rows[marked], columns[marked] = i, first + offset
            marked += uint64(obstacles[i, first + offset])
    return rows[:marked], columns[:marked]


@jit.replaces(costmap.mark, error_model="numpy")
def _mark(obstacles: Array, ranges: Array, pose: CellPose, max_range: float, bounds: Array) -> None:
    x, y, cos, sin = pose
    for k in range(BINS):
        if ranges[k] < max_range:
            ahead, left = ranges[k] * BIN_COS[k], ranges[k] * BIN_SIN[k]
            i, j = int(x + cos * ahead - sin * left), int(y + sin * ahead + cos * left)
            obstacles[i, j] = True
            bounds[0], bounds[1] = min(bounds[0], i // 2), min(bounds[1], j // 2)
            bounds[2], bounds[3] = max(bounds[2], i // 2), max(bounds[3], j // 2)


@jit.replaces(costmap.inflate, error_model="numpy")
def _inflate(obstacles: Array, window: Array, inflation: Array, costs: Array) -> None:
    max_squared = len(inflation) - 1
    rows, columns = 2 * (window[2] - window[0]), 2 * (window[3] - window[1])
    squared = np.empty(rows * columns, np.uint8)
    for i in range(rows):
        marked = obstacles[2 * window[0] + i, 2 * window[1] :]
        row = squared[i * columns :]
        for j in range(columns):
            row[j] = 0 if marked[j] else max_squared
    for stride in (1, columns):
        source = squared.copy()
        for distance in range(1, int(math.sqrt(max_squared - 1)) + 1):
            shift = uint64(distance * stride)
            added = np.uint8(distance * distance)
            for k in range(uint64(len(squared)) - shift):
                squared[k + shift] = min(squared[k + shift], np.uint8(source[k] + added))
            for k in range(uint64(len(squared)) - shift):
                squared[k] = min(squared[k], np.uint8(source[k + shift] + added))
    for i in range(rows // 2):
        upper, lower = squared[2 * i * columns :], squared[(2 * i + 1) * columns :]
        row_costs = costs[i * (columns // 2) :]
        for j in range(columns):
            upper[j] = max(upper[j], lower[j])
        for j in range(uint64(columns // 2)):
            row_costs[j] = inflation[max(upper[j + j], upper[j + j + uint64(1)])]


@jit.replaces(planner.sweep, **jit.NO_ARRAYS)
def _sweep(potential: Array, costs: Array, stride: int, down_length: int, up_length: int) -> None:
    rows = len(potential) // stride
    for direction, length in ((1, down_length), (-1, up_length)):
        if not length:
            continue
        factor = np.int32(length)
        first = 0 if direction > 0 else rows - 1
        if stride == 1:
            carried = potential[first]
            for move in range(1, rows):
                at = uint64(first + direction * move)
                potential[at] = carried = min(potential[at], np.int32(carried + factor * costs[at]))
            continue
        for move in range(1, rows):
            here = (first + direction * move) * stride
            previous = here - direction * stride
            _relax(potential[here:], potential[previous:], costs[here:], factor, stride)


@jit.kernel(inline="always")
def _relax(potential: Array, neighbour: Array, costs: Array, length: np.int32, count: int) -> None:
    """Lower the first `count` cells to what a step of this length from their neighbours costs."""
    for k in range(count):
        potential[k] = min(potential[k], np.int32(neighbour[k] + np.int32(length * costs[k])))


@jit.replaces(planner.best_ray, error_model="numpy")
def _best_ray(
    potential: Array, costs: Array, columns: int, x: float, y: float, last_ray: int, discount: int
) -> tuple[int, int]:
    last_i, last_j = np.float32(len(costs) // columns - 1), np.float32(columns - 1)
    cells = np.empty(RAY_CELLS * RAYS, np.uint32)
    for k in range(len(cells)):
        i = np.int32(min(max(_FLAT_RAY_X[k] + np.float32(x), np.float32(0)), last_i))
        j = np.int32(min(max(_FLAT_RAY_Y[k] + np.float32(y), np.float32(0)), last_j))
        cells[k] = i * np.int32(columns) + j
    totals = np.empty(len(cells), np.int32)
    for ray in range(uint64(RAYS)):
        so_far = 0 if last_ray == NO_RAY else -HYSTERESIS[np.int64(ray) - last_ray]
        for along in range(uint64(RAY_CELLS)):
            at = along * uint64(RAYS) + ray
            so_far += costs[cells[at]] * STRAIGHT - discount
            totals[at] = so_far + potential[cells[at]]
    least = totals[0]
    for k in range(len(totals)):
        least = min(least, totals[k])
    best = 0
    while totals[best] != least:
        best += 1
    return divmod(best, RAYS)


@jit.replaces(lattice.fill_costs, error_model="numpy")
def _fill_costs(lattice: Lattice, obstacles: Array, low_i: int, low_j: int, costs: Array) -> None:
    side, width = lattice.side, lattice.stamps.shape[2]
    reach = width // 2
    padded = side + 4 * reach
    gaps = np.full(padded * padded * HEADINGS, len(lattice.cost_by_gap) - 1, np.uint8)
    stamps = lattice.stamps.ravel()
    stamp_row = width * HEADINGS
    for i in range(2 * (side + 2 * reach)):
        marked = obstacles[2 * (low_i - reach) + i, 2 * (low_j - reach) :]
        for j in range(2 * (side + 2 * reach)):
            if not marked[uint64(j)]:
                continue
            # Only the rows that lie within the square matter.
            for row in range(max(2 * reach - i // 2, 0), min(2 * reach + side - i // 2, width)):
                source = uint64(((i % 2 * 2 + j % 2) * width + row) * stamp_row)
                target = uint64(((i // 2 + row) * padded + j // 2) * HEADINGS)
                for k in range(uint64(stamp_row)):
                    gaps[target + k] = min(gaps[target + k], stamps[source + k])
    costs[:] = BORDER_COST
    cost_by_gap = lattice.cost_by_gap
    for heading in range(HEADINGS):
        plane = costs[heading]
        for i in range(BORDER, side - BORDER):
            first = uint64(((i + 2 * reach) * padded + 2 * reach) * HEADINGS + heading)
            for k in range(uint64(BORDER), uint64(side - BORDER)):
                plane[uint64(i * side) + k] = cost_by_gap[gaps[first + k * uint64(HEADINGS)]]


@jit.replaces(lattice.turn, error_model="numpy")
def _turn(potential: Array, neighbour: Array, costs: Array) -> None:
    _relax(potential, neighbour, costs, np.int32(TURN_LENGTH), len(potential))

"""Where walkers want to go: from one destination to the next, with stops, alone or in pairs."""

import math
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.settings import EpisodeSettings
from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.grid_kernels import UNREACHED
from ddpg_nav.worlds.people.orca import ALWAYS, NEVER, OrcaCrowd, OrcaParameters, Rvo

RADII_M = (0.2, 0.3)
PAIR_SPACING_M = 0.7  # Between the centres of two who walk together.
GRID_M = 0.1  # The cells in which walkers find their way.

_STEP_S = 0.2
ORCA = OrcaParameters(
    _STEP_S, neighbour_m=4.0, neighbours=8, horizon_s=2.0, obstacle_horizon_s=0.5, margin_m=0.03
)
_TOP_MPS = 1.8
_HURRY = 1.2  # To get out of the way, a walker goes this much faster than usual,
_SIDESTEP_MPS = 0.6  # and can always go this fast.
_ACCEL_MPS2 = 2.0
_ARRIVAL_M = 0.7
_PATIENCE_S = 3.0  # A walker who is held up for so long turns to the next destination.
_HELD_UP_SHARE = 0.3  # Of the usual speed.
_PAIR_PULL_PER_S = 0.8
_RETURN_PER_S = 1.0
_STOPPING_SHARE = 0.3  # Of walkers.
_STOP_EVERY_S = (8.0, 20.0)
_STOP_FOR_S = (1.0, 4.0)
_LATE_M = 0.35  # Someone who notices the robot late does so at this gap.


class Plans(NamedTuple):
    """What each walker means to do."""

    speeds_mps: Array  # Zero for those who stand.
    itineraries: Array  # Shape (walkers, legs): indices of destinations, which repeat for ever.
    leaders: Array  # The walker whom each walks beside, or their own index.
    destinations: Array  # Shape (destinations, 2).
    # Shape (destinations, x, y): falls along the way to each. With no cells, the ways are straight.
    path_lengths: Array = np.zeros((0, 0, 0), np.float32)
    origin: Array = np.zeros(2)  # Of cell (0, 0).


def draw_notice_m(settings: EpisodeSettings, count: int, rng: np.random.Generator) -> Array:
    """Return the gap at which each of `count` walkers begins to avoid the robot."""
    ranks, rounding = rng.permutation(count), rng.random()
    noticing = settings.make_way + settings.notice_late * (1 - settings.make_way)
    kinds = [
        ranks < math.floor(share * count + rounding) for share in (settings.make_way, noticing)
    ]
    return np.select(kinds, [ALWAYS, _LATE_M], NEVER)


def walking_crowd(
    plans: Plans,
    positions: Array,
    notice_m: Array,
    rng: np.random.Generator,
    robot_radius_m: float,
    rvo: Rvo,
) -> OrcaCrowd:
    """Return the crowd that follows these plans from these positions, already in its stride."""
    count = len(positions)
    every_s = rng.uniform(*_STOP_EVERY_S, count)
    for_s = rng.uniform(*_STOP_FOR_S, count) * (rng.random(count) < _STOPPING_SHARE)
    stops = np.column_stack([every_s, for_s, rng.uniform(0, every_s)])
    legs, held_up_s = np.zeros(count, np.int64), np.zeros(count)
    wishes = np.zeros((count, 2))
    # Numba is slow to take a named tuple, so the plans go field by field.
    arguments = (*plans, positions, stops, legs, held_up_s, wishes)

    def steer(time_s: float, positions: Array, velocities: Array) -> Array:
        _steer(time_s, positions, velocities, _ACCEL_MPS2 * _STEP_S, *arguments)
        return wishes

    _steer(0.0, positions, np.zeros((count, 2)), _TOP_MPS, *arguments)
    top_speeds_mps = np.clip(_HURRY * plans.speeds_mps, _SIDESTEP_MPS, _TOP_MPS)
    bodies = np.column_stack([rng.uniform(*RADII_M, count), top_speeds_mps])
    return OrcaCrowd(positions, wishes, bodies, notice_m, steer, rvo, robot_radius_m)


@jit.kernel(fastmath=True, inline="always")
def _downhill(lengths: Array, x_m: float, y_m: float) -> tuple[float, float]:
    """Return the direction in which path lengths fall, at a point measured from cell (0, 0)."""
    i = min(max(round(x_m / GRID_M), 1), lengths.shape[0] - 2)
    j = min(max(round(y_m / GRID_M), 1), lengths.shape[1] - 2)
    wall = min(lengths[i, j] + GRID_M, UNREACHED)  # Stands in for cells that have no path.
    dx = min(lengths[i - 1, j], wall) - min(lengths[i + 1, j], wall)
    dy = min(lengths[i, j - 1], wall) - min(lengths[i, j + 1], wall)
    return dx, dy


@jit.kernel(fastmath=True, error_model="numpy")
def _steer(
    time_s: float,
    positions: Array,
    velocities: Array,
    most_change_mps: float,
    speeds_mps: Array,
    itineraries: Array,
    leaders: Array,
    destinations: Array,
    path_lengths: Array,
    origin: Array,
    starts: Array,
    stops: Array,
    legs: Array,
    held_up_s: Array,
    wishes: Array,
) -> None:
    """Move each walker's preferred velocity in `wishes` towards what their plan asks for now.

    `stops` holds the time between a walker's stops, their length and their phase, in seconds.
    """
    for walker in range(len(positions)):
        leader = leaders[walker]
        x, y = positions[walker, 0], positions[walker, 1]
        target = itineraries[leader, legs[leader] % itineraries.shape[1]]
        dx, dy = destinations[target, 0] - x, destinations[target, 1] - y
        is_stopped = (time_s + stops[leader, 2]) % stops[leader, 0] < stops[leader, 1]
        speed_mps = 0.0 if is_stopped else speeds_mps[leader]

        actual_mps = math.hypot(velocities[walker, 0], velocities[walker, 1])
        is_held_up = actual_mps < _HELD_UP_SHARE * speed_mps
        held_up_s[walker] = held_up_s[walker] + _STEP_S if is_held_up else 0.0
        if math.hypot(dx, dy) < _ARRIVAL_M or held_up_s[walker] > _PATIENCE_S:
            legs[leader] += 1
            held_up_s[walker] = 0.0

        if path_lengths.size:
            dx, dy = _downhill(path_lengths[target], x - origin[0], y - origin[1])
        scale = speed_mps / max(math.hypot(dx, dy), 1e-9)
        vx, vy = scale * dx, scale * dy
        if not speeds_mps[leader]:  # Someone who stands steps aside for others, and then back.
            vx = _RETURN_PER_S * (starts[walker, 0] - x)
            vy = _RETURN_PER_S * (starts[walker, 1] - y)
        elif leader != walker:  # Draw level with the leader, and close in from the side.
            to_x, to_y = positions[leader, 0] - x, positions[leader, 1] - y
            apart_m = max(math.hypot(to_x, to_y), 1e-9)
            pull = min(_PAIR_PULL_PER_S * (apart_m - PAIR_SPACING_M), speed_mps / 2) / apart_m
            vx, vy = vx + pull * to_x, vy + pull * to_y

        change_x, change_y = vx - wishes[walker, 0], vy - wishes[walker, 1]
        share = min(most_change_mps / max(math.hypot(change_x, change_y), 1e-9), 1.0)
        wishes[walker, 0] += share * change_x
        wishes[walker, 1] += share * change_y

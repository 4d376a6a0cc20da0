"""A way round, for a policy that has stalled.

The policy has no memory, so it can circle in a dead end for ever. This remembers the returns
since the goal was set, and proposes a nearer point to aim at. The policy still does the driving.
"""

import math

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.real.surroundings import thinned
from ddpg_nav.task.frames import from_local, to_local

_CELL_M = 0.05
_SIGHT_M = 3.5
_FARTHEST_GOAL_M = 5.0  # A goal beyond this is approached in stages.
_BORDER_M = 3.0  # How far out of its way the robot may go.
_AIM_M = 1.2
_BINS = 120
_UNREACHED = 30_000


class Detour:
    def __init__(self, radii_m: tuple[float, ...], arrival_m: float) -> None:
        """It looks for a way for a disc of each radius in turn."""
        self._radii_m, self._arrival_m = radii_m, arrival_m
        self._points = np.zeros((0, 2))
        self._path = np.zeros((0, 2))

    def observe(self, pose: Array, returns: Array) -> None:
        """A new scan replaces all that it can see, which also undoes the odometry's drift."""
        old, ranges_m = to_local(pose, self._points), np.hypot(*returns.T)
        seen_to_m = np.full(_BINS, np.inf)
        np.minimum.at(seen_to_m, _bins(returns), ranges_m)
        seen_to_m[np.isinf(seen_to_m)] = 0
        old_m = np.hypot(*old.T)
        kept = (old_m > np.minimum(seen_to_m[_bins(old)] + 0.15, _SIGHT_M)) & (old_m < 3 * _SIGHT_M)
        new = from_local(pose, returns[ranges_m < _SIGHT_M])
        self._points = thinned(np.vstack([new, self._points[kept]]), _CELL_M)

    def plan(self, position: Array, goal: Array) -> None:
        """Space that it has not seen counts as free."""
        target = position + (goal - position) / max(
            np.hypot(*(goal - position)) / _FARTHEST_GOAL_M, 1
        )
        origin = np.minimum(position, target) - _BORDER_M
        shape = tuple(np.ceil((np.abs(target - position) + 2 * _BORDER_M) / _CELL_M).astype(int))
        room_m = _room(self._points - origin, shape, max(self._radii_m))
        x, y = np.ogrid[: shape[0], : shape[1]]
        to_target_m, to_robot_m = (
            np.hypot(origin[0] + x * _CELL_M - point[0], origin[1] + y * _CELL_M - point[1])
            for point in (target, position)
        )
        self._path = np.zeros((0, 2))
        for radius_m in self._radii_m:
            free = room_m >= radius_m
            free[[0, -1]] = free[:, [0, -1]] = False
            cells = _shortest_way(
                free, free & (to_robot_m < 0.15), free & (to_target_m < self._arrival_m)
            )
            if len(cells):
                self._path = origin + cells * _CELL_M
                return

    def aim(self, position: Array, goal: Array) -> Array:
        """The farthest point along the way that lies in a clear straight line; else the goal."""
        if not len(self._path):
            return goal
        nearest = int(np.argmin(np.hypot(*(self._path - position).T)))
        ahead = self._path[nearest : nearest + round(_AIM_M / _CELL_M)] - position
        # Each point's straight line must keep close to the way up to it.
        directions = ahead / np.maximum(np.hypot(*ahead.T), 1e-6)[:, None]
        aside_m = np.abs(
            np.outer(directions[:, 0], ahead[:, 1]) - np.outer(directions[:, 1], ahead[:, 0])
        )
        straight = np.flatnonzero(np.tril(aside_m).max(axis=1) < 0.15)
        last = int(straight[-1])
        if (
            nearest + last == len(self._path) - 1
            and np.hypot(*(self._path[-1] - goal)) < 2 * self._arrival_m
        ):
            return goal
        return position + directions[last] * max(np.hypot(*ahead[last]), 0.5)


def _bins(points: Array) -> Array:
    return (
        np.floor(np.arctan2(points[:, 1], points[:, 0]) * _BINS / (2 * np.pi)).astype(int) % _BINS
    )


def _room(points: Array, shape: tuple[int, ...], reach_m: float) -> Array:
    """Each cell's distance to the nearest point, up to `reach_m`."""
    room_m = np.full(shape, reach_m + _CELL_M)
    span = np.arange(-math.ceil(reach_m / _CELL_M), math.ceil(reach_m / _CELL_M) + 1)
    cells = np.rint(points / _CELL_M).astype(int)
    i = np.clip(cells[:, 0, None, None] + span[:, None], 0, shape[0] - 1)
    j = np.clip(cells[:, 1, None, None] + span, 0, shape[1] - 1)
    squared = (i * _CELL_M - points[:, 0, None, None]) ** 2 + (
        j * _CELL_M - points[:, 1, None, None]
    ) ** 2
    np.minimum.at(room_m.reshape(-1), (i * shape[1] + j).ravel(), np.sqrt(squared).ravel())
    return room_m


def _shortest_way(free: Array, starts: Array, ends: Array) -> Array:
    """Cells from a start to an end, by a wave from the ends. None if there is no way."""
    rows = free.shape[1]
    sides, corners = (
        np.array([1, -1, rows, -rows]),
        np.array([1 + rows, 1 - rows, rows - 1, -rows - 1]),
    )
    around = np.concatenate([sides, corners])
    steps, untouched = np.full(free.size, _UNREACHED), free.flatten()
    front, wave = np.flatnonzero(ends), 0
    while len(front):
        steps[front], untouched[front] = wave, False
        if starts.flat[front].any():
            way = [front[starts.flat[front]][0]]
            while steps[way[-1]]:
                way.append(way[-1] + around[np.argmin(steps[way[-1] + around])])
            return np.column_stack(np.divmod(way, rows))
        wave += 1
        # Every other wave also goes diagonally, which makes the front nearly round.
        reached = (front[:, None] + (around if wave % 2 else sides)).ravel()
        front = np.unique(reached[untouched[reached]])
    return np.zeros((0, 2))

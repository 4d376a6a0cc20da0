"""A way round, for a policy that has stalled.

The policy has no memory, so it can circle in a dead end for ever. This remembers the returns
since the goal was set, finds a way through them, and proposes a nearer point to aim at.
"""

import math

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.real.surroundings import thinned
from ddpg_nav.task.frames import from_local, to_local

_CELL_M = 0.05
_SIGHT_M = 3.5
_CERTAIN_M = 1.5  # Older or farther returns may be misplaced, so they close no way for good.
_FARTHEST_GOAL_M = 5.0  # A goal beyond this is approached in stages.
_BORDER_M = 3.0  # How far out of its way the robot may go.
_AIM_M, _FOLLOW_M, _LOYAL_M = 1.2, 0.25, 0.3
_BINS = 120
_UNREACHED = 2**30
_TIGHTEST_COST, _DOUBTFUL_COST = 12, 80  # Of a cell, where one with ample room costs 1.


class Detour:
    def __init__(self, least_room_m: float, ample_room_m: float, arrival_m: float) -> None:
        """Room is measured from the robot's centre. A way keeps to the middle of tight places."""
        self._rooms_m, self._arrival_m = (least_room_m, ample_room_m), arrival_m
        self._points = self._certain = np.zeros((0, 2))
        self._path, self._path_room_m = np.zeros((0, 2)), np.zeros(0)

    @property
    def length_m(self) -> float:
        """Of the last way planned; infinite if there was none."""
        steps_m = np.hypot(*np.diff(self._path, axis=0).T)
        return float(steps_m.sum()) if len(self._path) else math.inf

    @property
    def is_tight(self) -> bool:
        """Whether the next stretch of that way leaves little room."""
        return bool(np.any(self._path_room_m[: round(_AIM_M / _CELL_M)] < np.mean(self._rooms_m)))

    def observe(self, pose: Array, returns: Array) -> None:
        """A new scan replaces all that it can see, which also undoes the odometry's drift."""
        old, ranges_m = to_local(pose, self._points), np.hypot(*returns.T)
        seen_to_m = np.full(_BINS, np.inf)
        np.minimum.at(seen_to_m, _bins(returns), ranges_m)
        seen_to_m[np.isinf(seen_to_m)] = 0
        old_m = np.hypot(*old.T)
        kept = (old_m > np.minimum(seen_to_m[_bins(old)] + 0.15, _SIGHT_M)) & (old_m < 3 * _SIGHT_M)
        new = from_local(pose, returns[ranges_m < _SIGHT_M])
        self._certain = thinned(from_local(pose, returns[ranges_m < _CERTAIN_M]), _CELL_M / 2)
        self._points = thinned(np.vstack([new, self._points[kept]]), _CELL_M)

    def plan(self, position: Array, goal: Array) -> None:
        """Space that it has not seen counts as free."""
        target = position + (goal - position) / max(
            np.hypot(*(goal - position)) / _FARTHEST_GOAL_M, 1
        )
        origin = np.minimum(position, target) - _BORDER_M
        shape = tuple(np.ceil((np.abs(target - position) + 2 * _BORDER_M) / _CELL_M).astype(int))
        room_m = _room(self._points - origin, shape, max(self._rooms_m))
        x, y = np.ogrid[: shape[0], : shape[1]]
        to_target_m, to_robot_m = (
            np.hypot(origin[0] + x * _CELL_M - point[0], origin[1] + y * _CELL_M - point[1])
            for point in (target, position)
        )
        tightness = np.interp(room_m, self._rooms_m, (1, 0))
        least_m = self._rooms_m[0]
        costs = np.rint(_TIGHTEST_COST**tightness).astype(int)
        costs[room_m < least_m] = _DOUBTFUL_COST
        costs[_room(self._certain - origin, shape, least_m) < least_m - _CELL_M / 4] = 0
        # Keeping near the last way is cheaper, or two ways of like cost would take turns.
        costs[_room(self._path[::3] - origin, shape, _LOYAL_M) > _LOYAL_M] *= 2
        costs[[0, -1]] = costs[:, [0, -1]] = 0
        for within_m in (0.6 * self._arrival_m, self._arrival_m + _CELL_M):
            cells = _cheapest_way(costs, to_robot_m < 1.5 * _CELL_M, to_target_m < within_m)
            if len(cells):
                break
        self._path, self._path_room_m = origin + cells * _CELL_M, room_m[tuple(cells.T)]

    def next_point(self, position: Array, goal: Array) -> Array | None:
        """A point just ahead on the way, to follow it closely. None if there is no way."""
        if not len(self._path):
            return None
        ahead = self._ahead(position, _FOLLOW_M)
        return goal if len(ahead) < 3 else position + ahead[-1]

    def _ahead(self, position: Array, length_m: float) -> Array:
        nearest = int(np.argmin(np.hypot(*(self._path - position).T)))
        return self._path[nearest : nearest + round(length_m / _CELL_M)] - position

    def aim(self, position: Array, goal: Array) -> Array:
        """The farthest point along the way that lies in a clear straight line; else the goal."""
        if not len(self._path):
            return goal
        ahead = self._ahead(position, _AIM_M)
        # Each point's straight line must keep close to the way up to it.
        directions = ahead / np.maximum(np.hypot(*ahead.T), 1e-6)[:, None]
        aside_m = np.abs(
            np.outer(directions[:, 0], ahead[:, 1]) - np.outer(directions[:, 1], ahead[:, 0])
        )
        straight = np.flatnonzero(np.tril(aside_m).max(axis=1) < 0.15)
        last = int(straight[-1])
        if np.hypot(*(position + ahead[last] - goal)) < 1.5 * self._arrival_m:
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


def _cheapest_way(costs: Array, starts: Array, ends: Array) -> Array:
    """Cells from a start to an end, or none. A cell that costs 0 is closed.

    A wave spreads from the ends, and waits in each cell for as long as that cell costs.
    """
    rows = costs.shape[1]
    sides, corners = (
        np.array([1, -1, rows, -rows]),
        np.array([1 + rows, 1 - rows, rows - 1, -rows - 1]),
    )
    around = np.concatenate([sides, corners])
    costs, is_start = costs.ravel(), starts.ravel()
    steps, untouched = np.full(costs.size, _UNREACHED), costs > 0
    front = np.flatnonzero(ends.ravel() & untouched)
    steps[front], untouched[front] = 0, False
    while len(front):
        due = steps[front] == (wave := int(steps[front].min()))
        leaving = front[due]
        if is_start[leaving].any():
            way = [leaving[is_start[leaving]][0]]
            while steps[way[-1]]:
                way.append(way[-1] + around[np.argmin(steps[way[-1] + around])])
            return np.column_stack(np.divmod(way, rows))
        # Every other wave also goes diagonally, which makes the front nearly round.
        reached = (leaving[:, None] + (around if wave % 4 < 2 else sides)).ravel()
        reached = np.unique(reached[untouched[reached]])
        steps[reached], untouched[reached] = wave + costs[reached], False
        front = np.concatenate([front[~due], reached])
    return np.zeros((0, 2), int)

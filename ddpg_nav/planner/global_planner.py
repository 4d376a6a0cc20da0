"""The global planner, which finds a path through a whole building for the local planner to follow.

It plans on a map if it has one, together with the obstacles that the robot has seen and the map
lacks. With no map, all that it has not seen counts as free. It needs SciPy.
"""

import math
from concurrent.futures import BrokenExecutor, Executor, Future

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.range_image import ranges_towards, returns_of
from ddpg_nav.planner.costmap import inflate, make_costmap
from ddpg_nav.planner.grid_search import cheapest_path
from ddpg_nav.planner.path_follower import DETOUR_M, STEP_M, PathFollower
from ddpg_nav.planner.static_map import StaticMap
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import RunError
from ddpg_nav.util.frames import from_local, to_local, to_xy

_WINDOW_M = 40.0  # A plan keeps within this of the rectangle around the robot and its goal.
_AROUND_M = 2.0  # With no map, it leaves this much room around the outermost obstacles.
_SEEN_THROUGH_M = 0.1  # An obstacle is forgotten once the beams pass this far beyond it.
_LOOK_S = 0.4  # The time between two updates of the obstacles.
_REPLAN_S = 1.5  # The least time between two plans.
# It plans anew if an obstacle leaves less than this beside the robot.
_NARROWED_M = 0.05
# It does so too if one that lay this near to the path has gone, or people would leave detours.
_BENT_M = 1.0
# It does so if the robot is this far from the path.
_STRAYED_M = 2.0
# It is progress to gain this much on the path.
_PROGRESS_M = 0.5
# After this long with none, the robot keeps getting new plans from where it is.
_SLOW_S = 3.0
# After this long it has stalled, and the next plan shuns the place ahead of it.
_STALLED_S = 12.0
_STALLED_AT_M = np.array([0.4, 0.6, 0.8])  # How far ahead that is.
_MOST_STALLS = 3  # For one goal. After that it stays, so that a robot can give the goal up.


class GlobalPlanner:
    """Plans for one robot. All places are in metres in the map frame, or else in odometry's."""

    def __init__(
        self,
        robot: Robot,
        max_range_m: float,
        period_s: float,
        static_map: StaticMap | None,
        executor: Executor | None = None,
    ) -> None:
        """`period_s` is the time between two calls of `update`.

        With an `executor`, no call waits for a plan. The robot keeps to its last path meanwhile.
        """
        costmap = make_costmap(robot, max_range_m, 0)
        self._resolution_m, self._inflation = costmap.resolution_m, costmap.inflation
        self._max_range_m = costmap.max_range_m
        self._robot, self._period_s, self._map = robot, period_s, static_map
        self._executor = executor
        self.forget()
        self.reset()

    def forget(self) -> None:
        """Drop the obstacles that the robot has seen."""
        self._seen = np.zeros(0, complex)  # Cells, as i + 1j * j.

    def reset(self) -> None:
        """Make ready for a new goal."""
        self.follower = PathFollower(self._robot)
        self._stalls: list[Array] = []
        self._now_s = self._progressed_s = 0.0
        self._looked_s = self._planned_s = -math.inf
        self._left_m = math.inf  # Of the path, when the robot last made progress.
        self._goal = np.full(2, np.inf)
        self._avoided = np.zeros(0, complex)  # The cells that the last plan knew of.
        self._is_outdated = False
        self._awaited: Future[Array] | None = None  # The plan that the executor is working on.

    def update(self, pose: Array, still: Array, clearing: Array, goal: Array) -> None:
        """Take in one step, and give `follower` a new path if the old one will not do.

        The range image of what is `still` marks obstacles, and `Percept.clearing` clears them.
        """
        self._now_s += self._period_s
        if self._now_s - self._looked_s > _LOOK_S - 1e-6:
            self._look(pose, still, clearing)
        try:
            if self._awaited and self._awaited.done():
                self._follow(self._awaited.result())
            is_due = not self._awaited and self._now_s - self._planned_s > _REPLAN_S
            if is_due and self._needs_plan(pose, goal):
                self._plan(pose[:2], goal)
        except BrokenExecutor as error:
            raise RunError("The planner's process has ended, perhaps out of memory.") from error

    def _look(self, pose: Array, still: Array, clearing: Array) -> None:
        """Clear and mark obstacles, and note whether that outdates the path."""
        self._looked_s = self._now_s
        local = to_local(pose, self._centres(self._seen)) @ (1, 1j)
        distances_m = np.abs(local)
        near = np.flatnonzero(distances_m < self._max_range_m)
        measured_m = ranges_towards(clearing, local[near])
        is_gone = (distances_m[near] + _SEEN_THROUGH_M < measured_m) & (measured_m < np.inf)
        gone, kept = self._seen[near[is_gone]], np.delete(self._seen, near[is_gone])

        hits = returns_of(still, self._max_range_m)
        points = from_local(pose, to_xy(hits))
        if self._map:
            points = points[~self._map.explains(points)]
        cells = np.floor(points / self._resolution_m).view(complex).ravel()
        new = np.setdiff1d(cells, self._seen[near])
        self._seen = np.concatenate([kept, new])
        self._is_outdated |= self._is_by_the_path(new, self._robot.half_width_m + _NARROWED_M)
        self._is_outdated |= self._is_by_the_path(np.intersect1d(gone, self._avoided), _BENT_M)

    def _is_by_the_path(self, cells: Array, within_m: float) -> bool:
        ahead = self.follower.ahead[: round(2 * self._max_range_m / STEP_M)]
        apart_m = np.abs(ahead.view(complex) - self._centres(cells).view(complex).T)
        return bool((apart_m < within_m).any())

    def _centres(self, cells: Array) -> Array:
        return self._resolution_m * (to_xy(cells) + 0.5)

    def _needs_plan(self, pose: Array, goal: Array) -> bool:
        if math.dist(goal, self._goal) > _STRAYED_M:
            return True
        ahead = self.follower.ahead
        left_m = STEP_M * len(ahead)
        if left_m < self._left_m - _PROGRESS_M:
            self._left_m, self._progressed_s = left_m, self._now_s
        has_stalled = self._now_s - self._progressed_s > _STALLED_S and left_m > _STRAYED_M
        if has_stalled and len(self._stalls) < _MOST_STALLS:
            self._stalls.append(ahead[np.rint(_STALLED_AT_M / STEP_M).astype(int)])
            self._progressed_s = self._now_s
            return True
        is_slow = self._now_s - self._progressed_s > _SLOW_S and left_m > _STRAYED_M
        return self._is_outdated or is_slow or math.dist(pose[:2], ahead[0]) > _STRAYED_M

    def _plan(self, position: Array, goal: Array) -> None:
        obstacles = np.vstack([self._centres(self._seen), *self._stalls])
        low, high = self._window(position, goal, obstacles)
        walls = np.zeros(2 * (high - low), bool)
        if self._map:
            walls = self._map.blocked(2 * low, 2 * high)
        ends = np.array([position, goal])  # A copy, since the executor may read it later.
        problem = walls, low, self._resolution_m, self._inflation, obstacles, ends
        self._goal, self._planned_s = goal.copy(), self._now_s
        self._avoided, self._is_outdated = self._seen, False
        if not self._executor:
            self._follow(_path(*problem))
            return
        self._awaited = self._executor.submit(_path, *problem)
        if not len(self.follower.ahead):  # Until its first plan, it drives as it does with no map.
            self.follower.follow(ends)

    def _follow(self, path: Array) -> None:
        before_m = STEP_M * len(self.follower.ahead)
        self.follower.follow(path)
        after_m = STEP_M * len(self.follower.ahead)
        self._left_m += after_m - before_m  # A new plan is no progress.
        if after_m > before_m + DETOUR_M:
            self._progressed_s = self._now_s
        self._awaited = None

    def _window(self, position: Array, goal: Array, obstacles: Array) -> tuple[Array, Array]:
        """Return the first coarse cell of a plan, and the one past its last."""
        if self._map:
            known = self._resolution_m * (self._map.first + np.array([(0, 0), self._map.shape]))
        else:
            # Beyond all that it has seen, the way to a far goal is a straight line.
            near_goal = goal.clip(position - _WINDOW_M, position + _WINDOW_M)
            known = np.vstack([obstacles, position, near_goal])
            known = np.vstack([known - _AROUND_M, known + _AROUND_M])
        box = np.sort([position, goal], axis=0) + np.array([[-_WINDOW_M], [_WINDOW_M]])
        low, high = box.clip(known.min(axis=0), known.max(axis=0)) / (2 * self._resolution_m)
        return np.floor(low).astype(int), np.floor(high).astype(int) + 1


def _path(
    walls: Array, low: Array, resolution_m: float, inflation: Array, obstacles: Array, ends: Array
) -> Array:
    """Return the cheapest path (n, 2) between two `ends`, in metres.

    `walls` are the fine cells that the map blocks, in a window that begins at coarse cell `low`.
    `obstacles` (n, 2) are what the robot has seen.
    """
    is_open = ~(walls[::2, ::2] | walls[1::2, ::2] | walls[::2, 1::2] | walls[1::2, 1::2])
    # What the robot has seen is only dear to cross, so that there is always a plan.
    marks = np.floor(obstacles / resolution_m).astype(int) - 2 * low
    marks = marks[((marks >= 0) & (marks < walls.shape)).all(axis=1)]
    walls[marks[:, 0], marks[:, 1]] = True
    costs = np.zeros(is_open.shape, np.int32)
    inflate(walls, np.array([0, 0, *costs.shape]), inflation, costs.ravel())

    coarse_m = 2 * resolution_m
    start, end = ends / coarse_m - 0.5 - low
    path = coarse_m * (cheapest_path(costs, is_open, start, end) + low + 0.5)
    return np.vstack([ends[0], path[1:], ends[1]])

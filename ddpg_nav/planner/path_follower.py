"""Follows a global path, by giving the local planner a goal that moves along it."""

import math

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.range_image import ranges_towards, returns_of
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local, to_local, to_xy

STEP_M = 0.1  # A path is kept as points this far apart.
# These lengths are along the path, for a robot whose `scale` is 1.
_NEAR_M = 1.3  # The local goal is at least this far ahead,
_FAR_M = 1.8  # and this far where the path is straight.
_FARTHEST_M = 6.0  # It passes over whatever blocks the path, up to this far ahead.
_STRAIGHT_SHARE = 0.9  # The chord of a straight stretch is at least this share of its length.
_BLOCKED_SHARE = 0.6  # A return blocks the path within this share of the robot's half width.
_HIDDEN_M = 2.0  # On a new path, a point behind a wall counts as this much farther away,
_AS_NEAR_M = 0.3  # and the robot starts from the first that is within this of the nearest.
# To keep close to a path, a robot steers for the point that it would reach in this time,
_CLOSE_S = 1.25
# but for one between these distances along. With more, a fast robot would cut every bend.
_CLOSE_M = np.array([0.3, 1.25])
# An actor may keep to one side. So that point is moved across the path, by the robot's own offset
# times this over its top speed. A fast robot would weave with more.
_PULL_MPS = 0.55
_MOST_PULL = 0.75  # So would a slow one whose commands arrive late, as they do through Nav2.
_MOST_PULL_M = 0.25
# That point's bearing is taken as it will be after this long, when the command takes effect.
_DELAY_S = 0.18
# A fast robot's actor turns too gently to hold a bend. So that bearing grows by this share for each
# m/s of its top speed, up to 1 m/s.
_GAIN_PER_MPS = 0.4
# Those two change the bearing by at most this.
_MOST_ADDED_RAD = 0.4
# This near to the path's end, the robot makes straight for it.
_LAST_STRETCH_M = 0.5
# The path's last direction is taken over this many steps, since the last one may be very short.
_END_STEPS = 2
# A planner's paths jitter by a cell or two, and a robot that steered by each would weave. So where
# a new path lies this near to the last, the robot changes over gradually, within `_BLEND_M`.
_JITTER_M = 0.1
_BLEND_M = 2.0
_SAME_SHAPE_M = 1e-3
DETOUR_M = 2.0  # A new path that is this much longer than the rest of the last is a detour.
LONGEST_PATH_M = 5_000.0  # A longer path is a mistake in its units, and would be slow.


class PathFollower:
    """Keeps one robot's place on a path, which only ever moves on to a point that it can see."""

    def __init__(self, robot: Robot) -> None:
        lengths_m = robot.scale * np.array([_NEAR_M, _FAR_M, _FARTHEST_M])
        self._near, self._far, self._farthest = np.rint(lengths_m / STEP_M).astype(int).tolist()
        self._blocked_m = _BLOCKED_SHARE * robot.half_width_m
        self._close_m = float(np.clip(_CLOSE_S * robot.max_linear_mps, *robot.scale * _CLOSE_M))
        self._pull = min(_PULL_MPS / robot.max_linear_mps, _MOST_PULL)
        self._gain = 1 + _GAIN_PER_MPS * min(robot.max_linear_mps, 1)
        self._along_m = np.zeros(0)  # Of each point of the path as it was given.
        self._points = np.zeros((0, 2))
        self._to_blend = np.zeros((0, 2))  # From each point to where it blends with earlier paths.
        self._is_new = True
        self._last_goal = np.full(2, np.nan)
        self.has_jumped = False  # Whether a new path has just put the local goal somewhere else.
        # These are indices of `_points`: the robot's place, and the local goal.
        self._reached = self._aimed = 0
        self._last_blocked = -1  # This one is of the farthest point that had a return on it.
        self._is_met = True  # Whether the last scan had a return on the path.

    @property
    def ahead(self) -> Array:
        """The rest of the path, as points (n, 2) that are `STEP_M` apart."""
        return self._points[self._reached :]

    @property
    def aims_at_end(self) -> bool:
        """Whether the local goal is the path's last point."""
        return self._aimed == len(self._points) - 1

    @property
    def is_blocked(self) -> bool:
        """Whether an obstacle stands on the path, and the robot has yet to get past it."""
        return self._last_blocked >= self._reached

    def follow(self, path: Array) -> None:
        """Take a path of shape (n, 2), in metres.

        The robot keeps its place if this is the last path again, even if a localiser has shifted
        it. That is how it can drive a loop, or out and back.
        """
        along_m = np.append(0.0, np.cumsum(np.hypot(*np.diff(path, axis=0).T)))
        if along_m[-1] > LONGEST_PATH_M:
            raise UserError(f"The path is over {LONGEST_PATH_M:g} m long, which is the limit.")
        is_same = len(along_m) == len(self._along_m)
        is_same = is_same and np.abs(along_m - self._along_m).max() <= _SAME_SHAPE_M
        if not is_same:
            self._along_m = along_m
        steps_m = np.append(np.arange(0.0, self._along_m[-1], STEP_M), np.inf)
        points = np.column_stack([np.interp(steps_m, along_m, axis) for axis in path.T])
        if not is_same:
            last = (self._points + self._to_blend)[max(self._reached - self._near, 0) :]
            self._to_blend, self._is_new, self._reached = _blend(points, last), True, 0
        self._points = points

    def local_goal(self, pose: Array, range_image: Array) -> Array:
        """Take in one step, and return the x and y to drive to. `pose` is in the path's frame."""
        is_new = self._is_new
        if is_new:
            distances_m, hidden = _as_seen(self._points, pose, range_image)
            distances_m += _HIDDEN_M * hidden
            is_near = distances_m < distances_m.min() + _AS_NEAR_M
            self._reached = self._aimed = int(is_near.argmax())
            self._is_new, self._last_blocked = False, -1
        stretch = self._points[self._reached : self._aimed + 1]
        distances_m, hidden = _as_seen(stretch, pose, range_image)
        self._reached += int(np.where(hidden, np.inf, distances_m).argmin())

        ahead = self.ahead[: self._farthest + 1]
        straight = _straight_steps(ahead[: self._far + 1])
        steps = max(self._aimed - self._reached, self._near, straight)
        blocked = self._blocked(to_local(pose, ahead[: steps + self._near]), range_image)
        was_met, self._is_met = self._is_met, bool(len(blocked))
        if was_met and self._is_met:  # A return in one scan alone may be a false one.
            steps = max(steps, blocked[-1] + self._near)
            self._last_blocked = max(self._last_blocked, self._reached + blocked[-1])
        self._aimed = self._reached + min(steps, len(ahead) - 1)
        goal = self._points[self._aimed]
        self.has_jumped = is_new and math.dist(goal, self._last_goal) > STEP_M * self._near
        self._last_goal = goal
        return goal

    def close_goal(self, pose: Array, velocity: Array, range_image: Array) -> Array | None:
        """Return the last local goal, turned about the robot so that it cuts no corners.

        It stays as far away, or the robot would slow down for it. None means that no turn is due.
        `velocity` is the robot's m/s and rad/s.
        """
        ahead = self.ahead + self._to_blend[self._reached :]
        here, far = to_local(pose, np.array([ahead[0], self._points[self._aimed]])) @ (1, 1j)
        # From beside the path it looks farther ahead, and so comes back gently.
        close_m = self._close_m + abs(here)
        is_close_enough = abs(far) < (_LAST_STRETCH_M if self.aims_at_end else close_m)
        if self.is_blocked or is_close_enough or len(ahead) <= _END_STEPS:
            return None
        near = to_local(pose, _point_along(ahead, close_m)) @ (1, 1j)
        near += 1j * np.clip(self._pull * here.imag, -_MOST_PULL_M, _MOST_PULL_M)
        bearing_rad = np.angle(near)
        soon_rad = np.angle(near - _DELAY_S * velocity[0]) - _DELAY_S * velocity[1]
        added_rad = np.clip(self._gain * soon_rad - bearing_rad, -_MOST_ADDED_RAD, _MOST_ADDED_RAD)
        way = np.exp(1j * (bearing_rad + added_rad))
        free_m = ranges_towards(range_image, np.array([way]))[0] - self._close_m
        return from_local(pose, to_xy(way * min(abs(far), max(free_m, abs(near)))))

    def _blocked(self, points: Array, range_image: Array) -> Array:
        """Return the indices of those points, in the robot's frame, that have a return on them."""
        hits = returns_of(range_image, STEP_M * self._farthest)
        apart_m = np.abs(points.view(complex) - hits)
        return np.flatnonzero((apart_m < self._blocked_m).any(axis=1))


def _point_along(points: Array, along_m: float) -> Array:
    """Return the point this far along a path, which runs straight on at its end."""
    if (steps := round(along_m / STEP_M)) < len(points):
        return points[steps]
    last = points[-1] - points[-1 - _END_STEPS]
    beyond_m = along_m - STEP_M * (len(points) - 1)
    return points[-1] + beyond_m * last / max(np.hypot(*last), STEP_M)


def _blend(points: Array, last: Array) -> Array:
    """Return the way from each point of a new path to its blend with the `last`, as (n, 2)."""
    ways = np.zeros(points.shape)
    if len(last) < 2:
        return ways
    count = min(round(_BLEND_M / STEP_M), len(points))
    new = points[:count, None] @ (1, 1j)
    old = last[: 3 * count] @ (1, 1j)  # It begins behind the robot, so it takes more points.
    steps = np.diff(old)
    shares = ((new - old[:-1]) * steps.conj()).real / (np.abs(steps) ** 2 + 1e-9)
    to_steps = old[:-1] + shares.clip(0, 1) * steps - new
    to_old = to_steps[np.arange(count), np.abs(to_steps).argmin(axis=1)]
    is_jitter = np.abs(to_old) < _JITTER_M
    ways[:count] = to_xy(to_old * is_jitter * np.linspace(1, 0, count))
    return ways


def _as_seen(points: Array, pose: Array, range_image: Array) -> tuple[Array, Array]:
    """Return each point's distance from the robot, and whether something stands in between."""
    local = to_local(pose, points) @ (1, 1j)
    distances_m = np.abs(local)
    return distances_m, ranges_towards(range_image, local) < distances_m


def _straight_steps(points: Array) -> int:
    """Return for how many steps these points keep to a fairly straight line."""
    chords_m = np.hypot(*(points - points[0]).T)
    is_bent = chords_m < _STRAIGHT_SHARE * STEP_M * np.arange(len(points))
    return int(is_bent.argmax()) - 1 if is_bent.any() else len(points) - 1

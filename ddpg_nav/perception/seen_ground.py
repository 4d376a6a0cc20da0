"""The ground that a robot with a blind side has seen to be free, or has driven over."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import Footprint, Outline, gaps_to
from ddpg_nav.perception.range_image import BINS, DIRECTIONS, NO_RETURN_M, bins_of
from ddpg_nav.perception.views import is_in_view, make_views
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap
from ddpg_nav.util.kernels import NUMPY_KERNELS, Kernels

KEYFRAMES = 24  # Scans that are kept: about 6 m of driving, or two turns on the spot.
_KEYFRAME_M = 0.25  # One is kept after this far, for a robot whose `scale` is 1,
_KEYFRAME_RAD = 0.5  # or after this much of a turn.
_PROBES = 4  # The ground is looked up at this many distances behind the tail,
_PROBED_S = 1.5  # which reach as far as the robot reverses in this time,
_LEAST_PROBED_M = 0.2  # or this far.
_ACROSS = np.array([-0.9, 0.0, 0.9])  # And at these shares of the half width.
_OFFSETS = 9  # The edge of unseen ground is looked for at this many distances from the body.
_FIRST_OFFSET_M = 0.015  # This is the least of them.
_AGES = np.split(np.arange(KEYFRAMES), [2, 4, 8])  # Most ground is found in the newest scans.
_TURNED_RAD = 1.7  # A robot that has turned this far has seen the blind side that it started with.
_LEAVING_STEP_M = 0.025  # The way out of the place where a robot starts is known to within this.
_SET_OFF_M = 0.1  # A robot that is this far from where it started has had a way out.
_CREEP_MPS = 0.05  # In a turn over unseen ground, no part of the body is faster than this.
_DEAD_BAND_MARGIN = 1.1  # That turn is this many times the dead band, if the base would ignore it.


class Keyframes(NamedTuple):
    """The past scans of some robots, as those see them now, in a form that Numba takes."""

    images: Array  # Shape (all robots, KEYFRAMES, BINS): a ring of range images.
    robots: Array  # The rest has a row for each of these.
    added: Array  # How many scans each has ever put into its ring.
    # Shape (rows, KEYFRAMES). A point p of the robot's frame lies at origin + turn * p in a scan's.
    turns: Array
    origins: Array


class SeenGround:
    """Keeps some past scans of a batch of robots, and tells where each may turn and reverse."""

    def __init__(self, robot: Robot, count: int, kernels: Kernels = NUMPY_KERNELS) -> None:
        self._robot, self._footprint = robot, Footprint(robot)
        self._find_known = kernels[find_known]
        self._keyframe_m = _KEYFRAME_M * robot.scale
        self._step_m = max(_PROBED_S * robot.max_reverse_mps, _LEAST_PROBED_M) / _PROBES
        behind_m = robot.tail_m + self._step_m * np.arange(1, _PROBES + 1)
        self._probes = (-behind_m[:, None] + 1j * robot.half_width_m * _ACROSS).ravel()
        reverse = np.array([-robot.max_reverse_mps, 0])
        reversed_m = robot.max_reverse_mps * (_PROBED_S + float(robot.stopping_s(reverse)) / 2)
        offsets_m = np.geomspace(
            _FIRST_OFFSET_M, max(reversed_m, robot.enclosing_radius_m), _OFFSETS
        )
        outline, normals = _outline(robot)
        # Shape (rays, 1 + _OFFSETS): points from the outline outwards, on the blind side.
        rays = outline[:, None] + normals[:, None] * np.append(0, offsets_m)
        is_blind = ~_is_faced(robot, rays[:, 1:])
        self._rays = rays[is_blind.any(axis=1)].astype(np.complex64)
        self._is_blind = is_blind[is_blind.any(axis=1)]
        self._in_turn = np.abs(self._rays[:, :-1]) < robot.enclosing_radius_m - _FIRST_OFFSET_M / 2
        self._in_turn |= not sees_ahead(robot)  # It may then drive forwards onto unseen ground too.
        self._leaving_m = leaving_m(robot)
        self._start_m = self._leaving_m and self._leaving_m + self._keyframe_m
        # A beam with no return may be lost, or out of range. It frees only what a turn needs.
        turning_m = robot.enclosing_radius_m + self._leaving_m + self._keyframe_m
        self._no_return_m = min(turning_m, *(lidar.range_max_m for lidar in robot.lidars))
        least_radps = _DEAD_BAND_MARGIN * robot.response.dead_band_radps
        self.creep_radps = max(_CREEP_MPS / robot.enclosing_radius_m, least_radps)
        self._poses = np.zeros((count, KEYFRAMES, 3))
        self._images = np.zeros((count, KEYFRAMES, BINS), np.float32)
        self._added = np.zeros(count, int)
        self._views = make_views(robot)

    def forget(self, robots: Array) -> None:
        """Drop all that the robots of these indices have seen."""
        self._added[robots] = 0

    def wants_scan(self, robots: Array, poses: Array) -> Array:
        """Tell for each robot whether a scan from this pose would be kept."""
        added = self._added[robots]
        last = self._poses[robots, (added - 1) % KEYFRAMES]
        moved = (poses[:, :2] - last[:, :2]) @ (1, 1j) * np.exp(-1j * last[:, 2])
        # Reversing shows no new ground, and must not push out the scans that allow it.
        has_moved = (np.abs(moved) > self._keyframe_m) & (moved.real > 0)
        has_turned = np.abs(wrap(poses[:, 2] - last[:, 2])) > _KEYFRAME_RAD
        return has_moved | has_turned | (added == 0)

    def add(self, robots: Array, images: Array, poses: Array) -> None:
        """Take in range images (robots, BINS), with the poses (robots, 3) of their scans."""
        due = self.wants_scan(robots, poses)
        slots = robots[due], self._added[robots[due]] % KEYFRAMES
        self._poses[slots] = poses[due]
        # A lidar off the centre leaves some bins without a beam, though it sees their near part.
        near_m = self._footprint.reach_m + self._keyframe_m
        seen_m = np.where(images[due] > NO_RETURN_M / 2, self._no_return_m, images[due])
        self._images[slots] = np.where(images[due] < np.inf, seen_m, near_m)
        self._added[robots[due]] += 1

    def room_behind_m(self, robots: Array, poses: Array) -> Array:
        """Return how far straight behind its tail each robot knows the ground to be free."""
        rows = np.repeat(np.arange(len(robots)), len(self._probes))
        is_known = self._is_known(robots, poses, rows, np.tile(self._probes, len(robots)))
        whole_rows = is_known.reshape(len(robots), _PROBES, len(_ACROSS)).all(axis=2)
        return self._step_m * whole_rows.cumprod(axis=1).sum(axis=1)

    def restrict(
        self, commands: Array, robots: Array, poses: Array, creeps: Array
    ) -> tuple[Array, Array]:
        """Return the commands and the edge of unseen ground that the stop check is to be given.

        A robot that `creeps` has no seen way out. It may turn on the spot over unseen ground,
        though only very slowly, until it faces one.
        """
        creeps = (creeps & (commands[:, 1] != 0))[:, None]
        turns = commands.clip((0, -self.creep_radps), (0, self.creep_radps))
        unseen = self._unseen_edge(robots, poses, commands[:, 0] < 0)
        return np.where(creeps, turns, commands), np.where(creeps, NO_RETURN_M, unseen)

    def has_no_way_out(self, robots: Array, poses: Array, returns: Array, margin_m: float) -> Array:
        """Tell which robots cannot drive far enough ahead from their starts to see room to turn.

        `returns` has shape (robots, n), as x + iy. The body keeps `margin_m` from them.
        """
        robot = self._robot
        moved_m = np.hypot(*(poses - self._poses[robots, 0])[:, :2].T)
        way_m = robot.nose_m + margin_m + self._leaving_m - moved_m
        is_ahead = (returns.real > 0) & (returns.real < way_m[:, None])
        is_in_the_way = is_ahead & (np.abs(returns.imag) < robot.half_width_m + margin_m)
        has_not_left = self.is_at_start(robots, poses) & (moved_m < _SET_OFF_M)
        return has_not_left & is_in_the_way.any(axis=1)

    def _unseen_edge(self, robots: Array, poses: Array, reverses: Array) -> Array:
        """Return where known ground ends around these robots, as (robots, n) of x + iy.

        It looks as far as a turn reaches, and farther for those for which `reverses` is true.
        A point is far away where all that ground is known.
        """
        is_unseen = self._is_blind & (self._in_turn | reverses[:, None, None])
        rows, rays, offsets = asked = np.nonzero(is_unseen)
        points = self._rays[rays, offsets + 1]
        is_unseen[asked] = ~self._is_known(robots, poses, rows, points)
        last_known = self._rays[np.arange(len(self._rays)), is_unseen.argmax(axis=2)]
        return np.where(is_unseen.any(axis=2), last_known, np.complex64(NO_RETURN_M))

    def is_at_start(self, robots: Array, poses: Array) -> Array:
        """Tell which robots are still beside the ground that their first scan could not see."""
        x_m, y_m, turn_rad = (poses - self._poses[robots, 0]).T
        is_early = self._added[robots] <= KEYFRAMES / 2
        return (
            is_early & (np.hypot(x_m, y_m) < self._start_m) & (np.abs(wrap(turn_rad)) < _TURNED_RAD)
        )

    def _is_known(self, robots: Array, poses: Array, rows: Array, points: Array) -> Array:
        """Tell which points were seen or covered. Each lies in the frame of its row of `poses`."""
        then = self._poses[robots]
        turns = np.exp(1j * (poses[:, None, 2] - then[..., 2])).astype(np.complex64)
        origins = (poses[:, None, :2] - then[..., :2]) @ (1, 1j) * np.exp(-1j * then[..., 2])
        origins = origins.astype(np.complex64)
        keyframes = Keyframes(self._images, robots, self._added[robots], turns, origins)
        is_known = np.zeros(len(points), bool)
        body = self._footprint.outline, self._views
        self._find_known(*body, keyframes, rows, points.astype(np.complex64), is_known)
        return is_known


def find_known(
    outline: Outline, views: Array, frames: Keyframes, rows: Array, points: Array, is_known: Array
) -> None:
    """Set `is_known` for each point that some keyframe of its row saw to be free, or covered."""
    left = np.arange(len(points))
    for ages in _AGES:
        slots = np.maximum(frames.added[:, None] - 1 - ages, 0) % KEYFRAMES
        left = left[~is_known[left] & (frames.added > ages[0])[rows[left]]]
        row = rows[left]
        local = np.take_along_axis(frames.turns, slots, 1).take(row, axis=0) * points[left, None]
        local += np.take_along_axis(frames.origins, slots, 1).take(row, axis=0)
        starts = ((frames.robots[:, None] * KEYFRAMES + slots) * BINS).take(row, axis=0)
        ranges_m = frames.images.take(starts + bins_of(local))
        in_view = np.any([is_in_view(view, local) for view in views], axis=0)
        was_covered = gaps_to(outline, local) < 0
        is_known[left] = (in_view & (np.abs(local) < ranges_m) | was_covered).any(axis=1)


def leaving_m(robot: Robot) -> float:
    """Return how far a robot must drive straight ahead before it has seen room to turn round."""
    circle = (robot.enclosing_radius_m - _FIRST_OFFSET_M / 2) * DIRECTIONS
    ways_m = np.arange(0, 3 * robot.span_m, _LEAVING_STEP_M)
    is_driven_over = np.abs(circle.imag) < robot.half_width_m
    is_known = is_driven_over | _is_faced(robot, circle + ways_m[:, None])
    least_m = float(ways_m[is_known.all(axis=1).argmax()])
    return least_m + 2 * _LEAVING_STEP_M if least_m else 0.0


def sees_ahead(robot: Robot) -> bool:
    """Tell whether some lidar faces the ground straight ahead of a robot."""
    return bool(_is_faced(robot, np.array(robot.nose_m + robot.span_m + 0j)))


def _is_faced(robot: Robot, points: Array) -> Array:
    """Tell which points, as x + iy in metres, lie in the field of view of some lidar."""
    views = [lidar.faces(points - complex(lidar.x_m, lidar.y_m)) for lidar in robot.lidars]
    return np.any(views, axis=0)


def _outline(robot: Robot) -> tuple[Array, Array]:
    """Return points around the edge of the body, and the way outwards from each, as x + iy."""
    gaps_m, corners = partial(gaps_to, Footprint(robot).outline), robot.corners @ (1, 1j)
    directions = np.append(DIRECTIONS[1::3], np.exp(1j * np.angle(corners - corners.mean())))
    rays = corners.mean() + directions[:, None] * np.linspace(0, robot.span_m, 2000)
    outline = rays[np.arange(len(rays)), (gaps_m(rays) > 0).argmax(axis=1)]
    slopes = sum(step * gaps_m(outline + 0.003 * step) for step in (1, 1j, -1, -1j))
    return outline, np.exp(1j * np.angle(slopes))

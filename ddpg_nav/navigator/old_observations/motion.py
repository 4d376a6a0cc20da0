"""Estimates what has moved between two range images, and which way.

The newer image is cut into segments wherever its range jumps. A segment that does not lie where
the older image saw something is tried at many shifts, and has moved by those that fit.
"""

import numpy as np

from ddpg_nav.config.settings import ObservationSettings
from ddpg_nav.perception.range_image import BIN_COS, BIN_OF, BIN_SIN, BINS, direction_of
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local

SECTORS = 18  # Of the result, counter-clockwise from behind.
_MOTION_RANGE_M = np.float32(1.7)  # Farther things are ignored.
_NEAREST_M = np.float32(0.2)  # Shifts are divided by their range, but by no less than this.

# A scan of unknown age is rotated by however fast the robot was turning.
_MAX_ROTATION = 8  # The bins by which the older image may be rotated to undo that.
_ROTATION_COST_M = np.float32(0.05)  # For each bin, so that a featureless scan is left alone.
_OUTLIER_M = np.float32(0.2)  # Caps a bin's error there, so that moving things do not count much.

_JUMP_M = np.float32(0.07)  # A jump in range of over this ends a segment,
_JUMP_SHARE = np.float32(0.045)  # plus this share of the range, which is about a bin's width.

# Match costs are like negative log likelihoods.
_NOISE_M = np.float32(0.01)  # A smaller error costs nothing.
_MISMATCH_M = np.float32(0.1)  # An error of this much more has the full cost of 1.
_OCCLUDED_COST = np.float32(0.5)  # The most for a point that may just have been hidden.
_COST_SCALE = np.float32(5)  # Multiplies a segment's summed cost, over the root of its size.
_STATIC_PRIOR = np.float32(4.5)  # Comes off the cost of no shift, since most things stand still.
_MOVING_COST = np.float32(2.5)  # A segment that fits better than this unshifted is not searched.

# The shifts that are tried, in rings: the number of directions at each distance in metres.
_RINGS = {0.0: 1, 0.05: 6, 0.1: 12, 0.15: 15, 0.2: 15, 0.26: 15}
_SHIFTS = [m * np.exp(2j * np.pi * k / count) for m, count in _RINGS.items() for k in range(count)]
_SHIFT_X = np.real(_SHIFTS).astype(np.float32)
_SHIFT_Y = np.imag(_SHIFTS).astype(np.float32)
_LONGEST_MOVE_M = 1e3  # Keeps a wild jump of the odometry within single precision.


class Motion:
    """The first release's view of what moves. It keeps the past range images of a batch."""

    def __init__(self, settings: ObservationSettings, count: int) -> None:
        self._max_range_m = np.float32(settings.max_range_m)
        self._images = np.zeros((count, settings.motion_steps, BINS), np.float32)
        self._poses = np.zeros((count, settings.motion_steps, 3))

    def shifts(self, images: Array, poses: Array, robots: Array, first: Array) -> Array:
        """Return the shifts since `motion_steps` ago, as (robots, 2 * SECTORS).

        `first` is true for the robots whose last image does not lead up to this one.
        """
        older = np.where(first[:, None, None], images[:, None], self._images[robots])
        then = np.where(first[:, None, None], poses[:, None], self._poses[robots])
        self._images[robots] = np.concatenate([older[:, 1:], images[:, None]], axis=1)
        self._poses[robots] = np.concatenate([then[:, 1:], poses[:, None]], axis=1)
        turn_rad = poses[:, 2] - then[:, 0, 2]
        moves = np.column_stack([to_local(then[:, 0], poses), np.cos(turn_rad), np.sin(turn_rad)])
        moves = moves.clip(-_LONGEST_MOVE_M, _LONGEST_MOVE_M).astype(np.float32)
        shifts = np.zeros((len(images), 2, SECTORS), np.float32)
        _add_shifts(images, older[:, 0], moves, self._max_range_m, shifts)
        return shifts.reshape(len(images), -1)


def _match_cost(beyond_m: Array) -> Array:
    """Return the cost, from 0 to 1, of a point that lies this far beyond the older return."""
    error = np.maximum(np.abs(beyond_m) - _NOISE_M, np.float32(0)) / _MISMATCH_M
    return np.minimum(error * error, np.where(beyond_m < 0, np.float32(1), _OCCLUDED_COST))


def _aligned(older_m: Array, bins: Array, expected_m: Array) -> Array:
    """Return the older image, rotated so that its `bins` best fit the expected ranges."""
    rotations = np.arange(-_MAX_ROTATION, _MAX_ROTATION + 1)
    errors_m = np.abs(older_m.take(bins + rotations[:, None], mode="wrap") - expected_m)
    totals_m = np.minimum(errors_m, _OUTLIER_M).sum(axis=1) + _ROTATION_COST_M * np.abs(rotations)
    return older_m.take(np.arange(BINS) + rotations[totals_m.argmin()], mode="wrap")


def _add_shifts(
    newer: Array, older: Array, moves: Array, max_range_m: np.float32, out: Array
) -> None:
    """Add each bin's shift, over its range, to its sector in `out`.

    The images have shape (robots, BINS). `moves` has shape (robots, 4): x, y, and the cosine and
    sine of the yaw, in the frame of the older pose. `out` has shape (robots, 2, SECTORS): shifts
    towards the robot, then counter-clockwise.
    """
    for robot, (ahead_m, left_m, cos, sin) in enumerate(moves):
        # Move the newer returns into the older frame.
        ranges_m = np.minimum(newer[robot], max_range_m)
        ray_x, ray_y = cos * BIN_COS - sin * BIN_SIN, sin * BIN_COS + cos * BIN_SIN
        x, y = ranges_m * ray_x + ahead_m, ranges_m * ray_y + left_m
        bins = BIN_OF.take(direction_of(x, y))
        expected_m = np.minimum(np.sqrt(x * x + y * y), max_range_m)
        older_m = _aligned(np.minimum(older[robot], max_range_m), bins, expected_m)

        # Find the near segments that do not fit where they are.
        jumps_m = np.abs(ranges_m - ranges_m.take(np.arange(-1, BINS - 1)))
        segments = np.cumsum(jumps_m > _JUMP_M + _JUMP_SHARE * ranges_m)
        near = np.flatnonzero(ranges_m < min(max_range_m, _MOTION_RANGE_M))
        segments = segments[near] % max(segments[-1], 1)  # The last joins the first.
        scales = _COST_SCALE / np.sqrt(np.maximum(np.bincount(segments), 1))
        static_costs = np.bincount(segments, _match_cost(expected_m - older_m.take(bins))[near])
        is_moving = (static_costs * scales)[segments] > _MOVING_COST
        moving, segments = near[is_moving], segments[is_moving]
        if not len(moving):
            continue

        # Average the shifts, each weighted by how well the whole segment fits there.
        was_x, was_y = x[moving, None] - _SHIFT_X, y[moving, None] - _SHIFT_Y
        measured_m = older_m.take(BIN_OF.take(direction_of(was_x, was_y)))
        costs = _match_cost(np.sqrt(was_x * was_x + was_y * was_y) - measured_m)
        same_segment = segments[:, None] == segments
        totals = (same_segment * scales[segments]).astype(np.float32) @ costs
        totals[:, 0] -= _STATIC_PRIOR
        weights = np.exp(totals.min(axis=1, keepdims=True) - totals)
        weights /= (weights.sum(axis=1) * np.maximum(ranges_m[moving], _NEAREST_M))[:, None]
        dx, dy = weights @ _SHIFT_X, weights @ _SHIFT_Y
        sectors = moving // (BINS // SECTORS)
        out[robot, 0] -= np.bincount(sectors, dx * ray_x[moving] + dy * ray_y[moving], SECTORS)
        out[robot, 1] += np.bincount(sectors, dy * ray_x[moving] - dx * ray_y[moving], SECTORS)

"""Perception's inner loops, compiled. A test holds them to the originals.

Arithmetic and table look-ups are in loops of their own, so that the arithmetic is vectorised.
"""

import numpy as np
from numba import uint64

from ddpg_nav.perception import danger, detections, tracker
from ddpg_nav.perception.motion import (
    COST_SCALE,
    JUMP_M,
    JUMP_SHARE,
    MAX_ROTATION,
    MOTION_RANGE_M,
    MOVING_COST,
    NEAREST_M,
    OUTLIER_M,
    ROTATION_COST_M,
    SECTORS,
    SHIFT_X,
    SHIFT_Y,
    STATIC_PRIOR,
    match_cost,
)
from ddpg_nav.perception.range_image import (
    BIN_COS,
    BIN_OF,
    BIN_SIN,
    BINS,
    NO_RETURN_M,
    direction_of,
)
from ddpg_nav.perception.scan import Beams
from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.threads import in_threads

_SHIFTS = len(SHIFT_X)
_PADDED_ROTATIONS = 32  # More than are needed, since whole vectors are quicker.

_kernel = jit.kernel(nogil=True, error_model="numpy")
jit.allow_in_kernels(direction_of, inline="always")
jit.allow_in_kernels(match_cost, inline="always")


@_kernel
def pool(ranges: Array, beams: Beams, sector_of: Array, sectors_m: Array, image: Array) -> None:
    """Do what `range_image.pool` does."""
    cos, sin, x_m, y_m, lowest_m, highest_m, too_near_m = beams
    count = ranges.shape[1]
    directions = np.empty(count, np.uint16)
    distances_m = np.empty(count, np.float32)
    for robot in range(len(ranges)):
        for k in range(count):
            measured = ranges[robot, k]
            valid = (measured >= lowest_m) & (measured <= highest_m)
            missing = too_near_m if measured == -np.inf else np.float32(NO_RETURN_M)
            length = measured if valid else missing
            x, y = length * cos[k] + x_m, length * sin[k] + y_m
            directions[k] = direction_of(x, y)
            distances_m[k] = np.sqrt(x * x + y * y)
        for k in range(count):
            sector, image_bin = sector_of[directions[k]], BIN_OF[directions[k]]
            sectors_m[robot, sector] = min(sectors_m[robot, sector], distances_m[k])
            image[robot, image_bin] = min(image[robot, image_bin], distances_m[k])


@_kernel
def _aligned(older: Array, max_range_m: np.float32, directions: Array, expected_m: Array) -> Array:
    """Return the older image, rotated to fit the expected ranges best, with padding after it."""
    wrapped = np.empty(BINS + _PADDED_ROTATIONS, np.float32)
    totals_m = np.empty(_PADDED_ROTATIONS, np.float32)
    for k in range(len(wrapped)):
        wrapped[k] = min(older[(k + BINS - MAX_ROTATION) % BINS], max_range_m)
    for rotation in range(len(totals_m)):
        totals_m[rotation] = ROTATION_COST_M * abs(rotation - MAX_ROTATION)
    for k in range(BINS):
        first = uint64(BIN_OF[directions[k]])
        expected = expected_m[k]
        for rotation in range(uint64(len(totals_m))):
            totals_m[rotation] += min(abs(wrapped[first + rotation] - expected), OUTLIER_M)
    return wrapped[totals_m[: 2 * MAX_ROTATION + 1].argmin() :]


@_kernel
def _shift(x: Array, y: Array, bins: Array, older_m: Array, scale: float) -> tuple[float, float]:
    """Return the mean shift of the segment of these bins, weighted by how well each fits."""
    totals = np.zeros(_SHIFTS, np.float32)
    beyond_m = np.empty(_SHIFTS, np.float32)
    directions = np.empty(_SHIFTS, np.uint16)
    for k in bins:
        for shift in range(len(directions)):
            was_x, was_y = x[k] - SHIFT_X[shift], y[k] - SHIFT_Y[shift]
            directions[shift] = direction_of(was_x, was_y)
            beyond_m[shift] = np.sqrt(was_x * was_x + was_y * was_y)
        for shift in range(len(directions)):
            beyond_m[shift] -= older_m[BIN_OF[directions[shift]]]
        for shift in range(len(directions)):
            totals[shift] += match_cost(beyond_m[shift])
    totals *= scale
    totals[0] -= STATIC_PRIOR
    least = totals.min()
    dx = dy = weights = 0.0
    for shift in range(_SHIFTS):
        weight = np.exp(least - totals[shift])
        dx += weight * SHIFT_X[shift]
        dy += weight * SHIFT_Y[shift]
        weights += weight
    return dx / weights, dy / weights


@_kernel
def _motion(newer: Array, older: Array, moves: Array, max_range_m: np.float32, out: Array) -> None:
    """Do what `motion.motion` does."""
    ranges_m, ray_x, ray_y, x, y, expected_m = [np.empty(BINS, np.float32) for _ in range(6)]
    directions = np.empty(BINS, np.uint16)
    segments = np.empty(BINS, np.int64)
    sizes = np.empty(BINS, np.int64)
    static_costs = np.empty(BINS)
    for robot in range(len(newer)):
        # Move the newer returns into the older frame.
        ahead_m, left_m, cos, sin = moves[robot]
        for k in range(BINS):
            ranges_m[k] = min(newer[robot, k], max_range_m)
            ray_x[k] = cos * BIN_COS[k] - sin * BIN_SIN[k]
            ray_y[k] = sin * BIN_COS[k] + cos * BIN_SIN[k]
        for k in range(BINS):
            x[k], y[k] = ranges_m[k] * ray_x[k] + ahead_m, ranges_m[k] * ray_y[k] + left_m
        for k in range(BINS):
            directions[k] = direction_of(x[k], y[k])
            expected_m[k] = min(np.sqrt(x[k] * x[k] + y[k] * y[k]), max_range_m)
        older_m = _aligned(older[robot], max_range_m, directions, expected_m)

        # Cut them into segments, and see how well each near one fits where it is.
        jumps = 0
        for k in range(BINS):
            jumps += abs(ranges_m[k] - ranges_m[k - 1]) > JUMP_M + JUMP_SHARE * ranges_m[k]
            segments[k] = jumps
        sizes[:] = 0
        static_costs[:] = 0
        for k in range(BINS):
            if ranges_m[k] < min(max_range_m, MOTION_RANGE_M):
                segment = segments[k] if segments[k] < jumps else 0  # The last joins the first.
                segments[k] = segment
                sizes[segment] += 1
                static_costs[segment] += match_cost(expected_m[k] - older_m[BIN_OF[directions[k]]])
            else:
                segments[k] = -1

        # Search for the shift of those that fit badly.
        for segment in range(max(jumps, 1)):
            scale = COST_SCALE / np.sqrt(max(sizes[segment], 1))
            if static_costs[segment] * scale > MOVING_COST:
                bins = np.flatnonzero(segments == segment)
                dx, dy = _shift(x, y, bins, older_m, scale)
                for j in bins:
                    sector = j // (BINS // SECTORS)
                    range_m = max(ranges_m[j], NEAREST_M)
                    out[robot, 0, sector] -= (dx * ray_x[j] + dy * ray_y[j]) / range_m
                    out[robot, 1, sector] += (dy * ray_x[j] - dx * ray_y[j]) / range_m


for _function in (
    *(detections.detect, detections.split, detections.close_segment),
    *(detections.is_leg, detections.pair_legs),
    *(tracker.remember, tracker.scan_pose, tracker.predict, tracker.noise_m, tracker.associate),
    *(tracker.predict_covariance, tracker.correct, tracker.correct_turn, tracker.classify),
    *(tracker.was_free, tracker.body_radius_m),
):
    jit.allow_in_kernels(_function, **jit.NO_ARRAYS)
jit.allow_in_kernels(tracker.renew, error_model="numpy")
jit.allow_in_kernels(danger.danger_of, inline="always")
motion = in_threads(_motion, "newer", "older", "moves", "out")
track_step = in_threads(
    _kernel(tracker.track_step), "robots", "steps", "images", "poses", "velocities", "moving_bins"
)
rate_danger = in_threads(
    _kernel(danger.rate_danger), "robots", "poses", "images", "speeds_mps", "danger"
)


@jit.replaces(tracker.nearest, **jit.NO_ARRAYS)
def _nearest(points: Array, place: complex) -> int:
    best, least = 0, np.inf
    for k in range(len(points)):
        step = points[k] - place
        if step.real**2 + step.imag**2 < least:
            best, least = k, step.real**2 + step.imag**2
    return best


@jit.replaces(danger.trace_paths, error_model="numpy")
def _trace_paths(
    candidates: danger.Candidates, image: Array, speed_mps: float, paths: Array
) -> None:
    ahead_m = np.empty(danger.CANDIDATES, np.float32)
    ahead_m[:] = np.inf
    for pooled in range(len(candidates.along)):
        range_m = np.float32(NO_RETURN_M)
        for k in range(danger.POOLED_BINS):
            range_m = min(range_m, image[pooled * danger.POOLED_BINS + k])
        for k in range(len(ahead_m)):
            is_in_way = range_m < candidates.in_way_m[pooled, k]
            along_m = range_m * candidates.along[pooled, k]
            ahead_m[k] = min(ahead_m[k], along_m if is_in_way else np.float32(np.inf))
    for k in range(len(ahead_m)):
        free_m = max(ahead_m[k] - np.float32(candidates.radius_m), np.float32(0))
        for knot in range(len(paths)):
            travel_m = min(candidates.travel_m[knot, k], free_m)
            reacted_m = speed_mps * candidates.reacting_s[knot, 0]
            paths[knot, k] = reacted_m + travel_m * candidates.headings[k]


@jit.replaces(danger.rate_one, fastmath=True, **jit.NO_ARRAYS)
def _rate_one(paths: Array, course: Array, reach_m: float, blur_m: float, worst: Array) -> None:
    for knot in range(1, len(course)):
        start, end = danger.KNOTS[knot - 1], danger.KNOTS[knot]
        before, after = course[knot - 1], course[knot]
        for k in range(len(worst)):
            first, last = before - paths[knot - 1, k], after - paths[knot, k]
            worst[k] = max(worst[k], danger.danger_of(first, last, start, end, reach_m, blur_m))

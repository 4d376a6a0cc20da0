"""Perception's inner loops, compiled. A test holds them to the originals.

Arithmetic and table look-ups are in loops of their own, so that the arithmetic is vectorised.
"""

import math

import numpy as np

from ddpg_nav.perception import (
    danger,
    detections,
    dwell,
    footprint,
    legs,
    motion_signs,
    range_image,
    scan_delay,
    seen_ground,
    speckle,
    standing,
    surroundings,
    track_filter,
    track_report,
    tracker,
    views,
)
from ddpg_nav.perception.range_image import (
    BIN_COS,
    BIN_OF,
    BIN_SIN,
    BINS,
    DIRECTIONS,
    NO_RETURN_M,
    direction_of,
)
from ddpg_nav.perception.scan import Beams
from ddpg_nav.util import jit, records
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.kernels import Kernel
from ddpg_nav.util.threads import in_threads

_kernel = jit.kernel(nogil=True, error_model="numpy")
jit.allow_in_kernels(direction_of, inline="always")
jit.allow_in_kernels(danger.danger_of, inline="always")
jit.allow_in_kernels(speckle.is_same, inline="always")
jit.allow_in_kernels(views.is_in_view, inline="always")
for _function in (
    *(detections.close_segment, detections.is_thinner, detections.pair_legs),
    detections.continues_a_wall,
    *(scan_delay.scan_pose, scan_delay.refined),
    *(track_filter.start, track_filter.predict, track_filter.predict_covariance),
    *(track_filter.may_walk, track_filter.add_evidence),
    *(track_filter.start_on_body, track_filter.body_variance, track_filter.is_stepping),
    *(track_filter.is_walking, track_filter.measured, track_filter.allow_for_a_swerve),
    *(track_filter.noise_m, track_filter.correct, track_filter.correct_turn),
    *(tracker.remember, tracker.correct_delay, track_report.write_row),
    *(track_report.scan_age_s, track_report.is_worth_reporting),
    *(tracker.classify, track_report.body_radius_m, track_filter.is_moving),
    *(track_filter.looks_like, track_filter.is_post, track_filter.stands),
    *(standing.room_of, standing.may_be_legs, standing.needs_care, standing.hints_at_leg),
    *(standing.keeps_its_place, standing.has_two_legs, standing.is_among_pillars),
    *(tracker.is_shadowed_wall, tracker.is_lost),
    *(motion_signs.was_free, motion_signs.has_left),
    *(motion_signs.seen_towards, tracker.is_new),
    *(surroundings.store, footprint.arc_end, legs.legs_in),
):
    jit.allow_in_kernels(_function, **jit.NO_ARRAYS)
for _making_arrays in (
    *(tracker.renew, tracker.note_dwell, scan_delay.surface_evidence),
    standing.look_for_second_leg,
    *(tracker.tracks_of, tracker.associate, tracker.positions_of),
    *(tracker.pose_at, tracker.scan_at, tracker.last_scans),
    *(detections.detect, detections.split),
    *(dwell.cells_of, dwell.hits_at, dwell.add_scan, dwell.look_around),
    *(surroundings.keep_hidden, footprint.seen_after),
):
    jit.allow_in_kernels(_making_arrays, error_model="numpy")


@_kernel
def _pool(ranges: Array, beams: Beams, sector_of: Array, sectors_m: Array, image: Array) -> None:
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
def _gaps_by_bin(outline: footprint.Outline, images: Array, gaps_m: Array) -> None:
    """Do what `footprint.gaps_by_bin` does."""
    for robot in range(len(images)):
        for k in range(BINS):
            gaps_m[robot, k] = gap_to(outline, images[robot, k] * DIRECTIONS[k])


@_kernel
def _draw_discs(images: Array, rows: Array, centres: Array, radii_m: Array) -> None:
    """Do what `range_image.draw_discs` does."""
    for disc in range(len(rows)):
        image = images[rows[disc]]
        x, y = np.float32(centres[disc].real), np.float32(centres[disc].imag)
        for k in range(BINS):
            half_chord_m2 = radii_m[disc] ** 2 - (y * BIN_COS[k] - x * BIN_SIN[k]) ** 2
            range_m = x * BIN_COS[k] + y * BIN_SIN[k] - math.sqrt(abs(half_chord_m2))
            image[k] = min(image[k], range_m if (half_chord_m2 > 0) & (range_m > 0) else np.inf)


@_kernel
def _look_up(images: Array, robots: Array, points: Array, turns_rad: Array, is_seen: Array) -> None:
    """Do what `speckle.look_up` does."""
    for row in range(len(points)):
        for scan in range(points.shape[1]):
            x, y = points[row, scan].real, points[row, scan].imag
            middle, range_m = BIN_OF[direction_of(x, y)], math.sqrt(x * x + y * y)
            for aside in range(speckle.AROUND.shape[1]):
                seen_m = images[robots[row], scan, speckle.AROUND[middle, aside]]
                if seen_m < np.inf and speckle.is_same(seen_m, range_m, aside, turns_rad[row]):
                    is_seen[row, scan] = True
                    break


@_kernel
def _find_known(
    outline: footprint.Outline,
    lidars: Array,
    frames: seen_ground.Keyframes,
    rows: Array,
    points: Array,
    is_known: Array,
) -> None:
    """Do what `seen_ground.find_known` does."""
    for index in range(len(points)):
        row = rows[index]
        images, added = frames.images[frames.robots[row]], frames.added[row]
        for age in range(min(added, seen_ground.KEYFRAMES)):
            slot = (added - 1 - age) % seen_ground.KEYFRAMES
            local = frames.turns[row, slot] * points[index] + frames.origins[row, slot]
            x, y = local.real, local.imag
            if math.sqrt(x * x + y * y) < images[slot, BIN_OF[direction_of(x, y)]]:
                for k in range(len(lidars)):
                    is_known[index] |= views.is_in_view(lidars[k], local)
            if is_known[index] or gap_to(outline, local) < 0:
                is_known[index] = True
                break


KERNELS: dict[Kernel, Kernel] = {
    range_image.draw_discs: _draw_discs,
    speckle.look_up: _look_up,
    seen_ground.find_known: in_threads(_find_known, "rows", "points", "is_known"),
    legs.count_legs: _kernel(legs.count_legs),
    range_image.pool: _pool,
    footprint.gaps_by_bin: _gaps_by_bin,
    tracker.detect_step: _kernel(tracker.detect_step),
    track_report.report: _kernel(track_report.report),
    tracker.track_step: in_threads(
        _kernel(tracker.track_step),
        *("robots", "steps", "images", "poses", "velocities", "moving_bins", "scan_poses"),
    ),
    surroundings.surround: in_threads(
        _kernel(surroundings.surround),
        *("robots", "images", "moving_bins", "lidar_images", "scan_poses", "poses", "layers"),
    ),
    danger.rate_danger: in_threads(
        _kernel(danger.rate_danger), "robots", "poses", "images", "speeds_mps", "danger"
    ),
}


@jit.replaces(records.unpacked)
def _itself(array: Array) -> Array:
    return array


@jit.replaces(records.pack, **jit.NO_ARRAYS)
def _pack(array: Array, index: int, record: records.Record) -> None:
    array[index] = record


@jit.replaces(range_image.draw, **jit.NO_ARRAYS)
def _draw(image: Array, points: Array) -> None:
    for point in points:
        k = BIN_OF[direction_of(point.real, point.imag)]
        image[k] = min(image[k], math.sqrt(point.real**2 + point.imag**2))


@jit.replaces(range_image.ranges_towards, error_model="numpy")
def _ranges_towards(image: Array, points: Array) -> Array:
    ranges_m = np.empty(len(points), np.float32)
    for index in range(len(points)):
        k = np.int64(BIN_OF[direction_of(points[index].real, points[index].imag)])
        ranges_m[index] = min(image[k - 1], image[k], image[k + 1 - BINS])
    return ranges_m


@jit.kernel(inline="always")
def gap_to(outline: footprint.Outline, point: complex) -> float:
    """Do what `footprint.gaps_to` does, for one point."""
    if not len(outline.normals):
        return math.sqrt(point.real**2 + point.imag**2) - outline.radius_m
    beyond_m = -np.inf
    for side in range(len(outline.normals)):
        along_m = outline.normals[side, 0] * point.real + outline.normals[side, 1] * point.imag
        beyond_m = max(beyond_m, along_m - outline.offsets_m[side])
    return beyond_m - outline.radius_m


@jit.replaces(footprint.gaps_to, error_model="numpy")
def _gaps_to(outline: footprint.Outline, points: Array) -> Array:
    gaps_m = np.empty(len(points))
    for index in range(len(points)):
        gaps_m[index] = gap_to(outline, points[index])
    return gaps_m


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


@jit.replaces(danger.rate_discs, fastmath=True, **jit.NO_ARRAYS)
def _rate_discs(
    paths: Array, courses: Array, reaches_m: Array, blurs_m: Array, worst: Array
) -> None:
    for disc in range(len(courses)):
        reach_m, blur_m = reaches_m[disc], blurs_m[disc]
        for knot in range(1, len(paths)):
            start, end = danger.KNOTS[knot - 1], danger.KNOTS[knot]
            before, after = courses[disc, knot - 1], courses[disc, knot]
            for k in range(len(worst)):
                first, last = before - paths[knot - 1, k], after - paths[knot, k]
                worst[k] = max(worst[k], danger.danger_of(first, last, start, end, reach_m, blur_m))

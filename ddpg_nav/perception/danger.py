"""How dangerous each of a fan of candidate manoeuvres is, if all that moves keeps its course.

It is a soft velocity obstacle for a robot that must turn first, and that walls stop. Each
candidate turns to a heading, drives straight on, and stands still where its way is blocked.
Points are complex numbers x + iy, in metres. The simulator compiles `rate_danger`.
"""

import cmath
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.range_image import BINS, NO_RETURN_M
from ddpg_nav.perception.track_filter import is_moving
from ddpg_nav.perception.track_report import body_radius_m, scan_age_s
from ddpg_nav.perception.tracker import MOST_TRACKS, Tracker, tracks_of
from ddpg_nav.util.arrays import Array

# Shares of the top speed, each with its number of headings, counter-clockwise from ahead.
_RINGS = {1.0: 24, 0.5: 12, 0.0: 1}
CANDIDATES = sum(_RINGS.values())
_REACTION_S = 0.3  # The robot keeps its present speed for this long.
_TURNING_SHARE = 0.6  # Of a turn on the spot. In the rest of that time it is already under way.
POOLED_BINS = 3  # Of the range image, when the free distances are worked out.

_TIME_SCALE = 1.6  # Danger halves in this many times the time that the robot needs to pass a point.
_TIME_SCALES_S = (1.0, 2.0)  # But between these.
KNOTS = np.array([0, 0.3, 1, 1.8, 2.8, 4])  # In those times. Paths are straight between them.
_BLUR_M = 0.04  # A gap of this much is half as dangerous as a sure hit,
_BLUR_S = 0.1  # plus the distance that the other covers in this time.


def mirrored_candidates() -> Array:
    """Return for each candidate the index of the one that has left and right swapped."""
    firsts = np.cumsum([0, *_RINGS.values()])
    rings = zip(firsts, _RINGS.values(), strict=False)
    return np.concatenate([first + -np.arange(count) % count for first, count in rings])


class Candidates(NamedTuple):
    """The candidate manoeuvres of one kind of robot, in a form that Numba takes."""

    radius_m: float
    time_scale_s: float
    headings: Array  # Shape (CANDIDATES,): unit vectors.
    reacting_s: Array  # Shape (knots, 1): how long it has kept its present speed by each knot.
    travel_m: Array  # Shape (knots, CANDIDATES): how far it has then gone, with nothing in its way.
    # Shape (pooled bins, CANDIDATES): how far along each heading a return at a range of 1 m lies,
    along: Array
    in_way_m: Array  # and the range within which a return is in the body's way.


def make_candidates(robot: Robot) -> Candidates:
    """Return the candidate manoeuvres of this robot."""
    radius_m = robot.enclosing_radius_m
    passing_s = 2 * radius_m / robot.max_linear_mps
    time_scale_s = float(np.clip(_TIME_SCALE * passing_s, *_TIME_SCALES_S))
    headings = np.concatenate(
        [np.exp(2j * np.pi * np.arange(count) / count) for count in _RINGS.values()]
    )
    speeds_mps = robot.max_linear_mps * np.repeat(list(_RINGS), list(_RINGS.values()))
    turning_s = _TURNING_SHARE * np.abs(np.angle(headings)) / robot.max_angular_radps
    knots_s = time_scale_s * KNOTS[:, None]

    bins = BINS // POOLED_BINS
    bearings_rad = (np.arange(bins) + 0.5) * (2 * np.pi / bins) - np.pi
    seen = np.exp(1j * bearings_rad)[:, None] / headings
    in_way_m = np.where(seen.real > 0, robot.half_width_m / np.abs(seen.imag), 0)
    return Candidates(
        radius_m=radius_m,
        time_scale_s=time_scale_s,
        headings=headings,
        reacting_s=np.minimum(knots_s, _REACTION_S),
        travel_m=speeds_mps * np.maximum(knots_s - _REACTION_S - turning_s, 0),
        along=seen.real.astype(np.float32),
        in_way_m=in_way_m.astype(np.float32),
    )


def trace_paths(candidates: Candidates, image: Array, speed_mps: float, paths: Array) -> None:
    """Fill `paths`, of shape (knots, CANDIDATES), with each candidate's places from the robot.

    `image` is the range image of what stands still, and `speed_mps` the robot's own.
    """
    ranges_m = np.minimum(image.reshape(-1, POOLED_BINS).min(axis=1), NO_RETURN_M)[:, None]
    is_in_way = ranges_m < candidates.in_way_m
    ahead_m = np.where(is_in_way, ranges_m * candidates.along, np.float32(np.inf))
    free_m = np.maximum(ahead_m.min(axis=0) - candidates.radius_m, 0)
    travel_m = np.minimum(candidates.travel_m, free_m)
    paths[:] = speed_mps * candidates.reacting_s + travel_m * candidates.headings


def rate_danger(
    tracker: Tracker,
    candidates: Candidates,
    robots: Array,
    poses: Array,
    images: Array,
    speeds_mps: Array,
    danger: Array,
) -> None:
    """Raise `danger`, of shape (robots, CANDIDATES), to each candidate's worst, from 0 to 1.

    `images` are the range images of what stands still, and `speeds_mps` the robots' own.
    """
    time_scale_s = candidates.time_scale_s
    courses = np.empty((MOST_TRACKS, len(KNOTS)), np.complex128)
    reaches_m, blurs_m = np.empty(MOST_TRACKS), np.empty(MOST_TRACKS)
    paths = np.empty((len(KNOTS), CANDIDATES), np.complex128)
    for row in range(len(robots)):
        robot, count = robots[row], 0
        origin, turn = complex(poses[row, 0], poses[row, 1]), cmath.rect(1.0, -poses[row, 2])
        for track in tracks_of(tracker, robot):
            if not is_moving(track):
                continue
            velocity, course = track["velocity"] * turn, courses[count]
            course[0] = (track["position"] - origin) * turn + scan_age_s(tracker, robot) * velocity
            for knot in range(1, len(KNOTS)):
                middle_s = time_scale_s * (KNOTS[knot] + KNOTS[knot - 1]) / 2
                step_s = time_scale_s * (KNOTS[knot] - KNOTS[knot - 1])
                veer = cmath.rect(1.0, track["turn_radps"] * middle_s)
                course[knot] = course[knot - 1] + step_s * velocity * veer
            reaches_m[count] = candidates.radius_m + body_radius_m(track)
            blurs_m[count] = _BLUR_M + _BLUR_S * abs(velocity)
            count += 1
        if count:
            trace_paths(candidates, images[row], speeds_mps[row], paths)
            rate_discs(paths, courses[:count], reaches_m[:count], blurs_m[:count], danger[row])


def rate_discs(
    paths: Array, courses: Array, reaches_m: Array, blurs_m: Array, danger: Array
) -> None:
    """Raise `danger` by discs that take these courses, and hit within their reaches of a path."""
    apart = courses[:, :, None] - paths
    sizes_m = reaches_m[:, None, None], blurs_m[:, None, None]
    ratings = danger_of(apart[:, :-1], apart[:, 1:], KNOTS[:-1, None], KNOTS[1:, None], *sizes_m)
    np.maximum(danger, ratings.max(axis=(0, 1)), out=danger)


def danger_of(first: Any, last: Any, start: Any, end: Any, reach_m: Any, blur_m: Any) -> Any:
    """Rate the closest approach of a disc that goes from `first` to `last`, as the robot sees it.

    `start` and `end` are the times of those, in time scales.
    """
    x, y = first.real, first.imag
    dx, dy = last.real - x, last.imag - y
    share = np.minimum(np.maximum(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-9), 0.0), 1.0)
    miss_m = np.sqrt((x + share * dx) ** 2 + (y + share * dy) ** 2)
    inside = (reach_m - miss_m) / blur_m + 1
    nearness = 0.5 + 0.5 * inside / np.sqrt(2 + inside**2)  # A sigmoid, with no exponential.
    return nearness / (1 + start + share * (end - start))

"""The top speeds close to people, and at corners and doors from which someone could step.

The stop check trusts a person to keep roughly to their course. These speeds leave time to stop for
one who turns, sets off or appears. Strict passive safety would crawl past every door.
Points are complex numbers x + iy, in metres in the robot's frame.
"""

import numpy as np

from ddpg_nav.perception.range_image import BINS, DIRECTIONS, NO_RETURN_M, points_in
from ddpg_nav.perception.track_filter import PERSON_RADIUS_M, WALKING_MPS
from ddpg_nav.planner.stop_check import BRISK_MPS
from ddpg_nav.util.arrays import Array

# The robot closes on a person no faster than would bring it within a gap in this time.
_CLOSING_S = 1.6
# That gap is `_GAP_M`, plus the way that it covers at its top speed in `_GAP_S`.
_GAP_M, _GAP_S = 0.1, 0.17
# It may always close at this speed on someone who stands, or both could wait for ever.
_NUDGE_MPS = 0.25
# This share of its speed counts as closing even when it passes them, since they may step aside.
_PASSING_SHARE = 0.1
# They are judged where they are, and where they will be after this long.
_SOON_S = 0.4
# It must dodge a walker who would come within `_DODGING_M` in `_DODGING_S`, if it stopped.
_DODGING_M, _DODGING_S = 0.15, 3.0
# It would stop in the distance that it covers in this time.
_STOPPING_S = 0.5

# A wall ends at an edge if the next return is this much farther away.
_DEEP_M = 1.0
# Anything shorter counts as furniture. To slow for all of that would cost much, and save little.
_WALL_M = 2.2
# Someone who is hidden there is this far beyond the edge, and this far to its covered side.
_BEHIND_M, _ASIDE_M = 0.3, 0.2
# The robot keeps `_ROOM_M` from that place, and what it covers in `_ROOM_S`.
_ROOM_M, _ROOM_S = 0.5, 1.6
# It may always pass a corner at this speed.
CORNER_MPS = 0.55


def speeds_near_people(
    people: Array, signs: Array, speeds_mps: Array, radius_m: float, top_mps: float
) -> Array:
    """Return each robot's top speed, forwards or backwards as its sign says.

    `people` are as `track_report.seen_from` gives them, and `speeds_mps` are the robots' own.
    """
    places, velocities, radii_m = people.transpose(2, 0, 1)
    reach_m, walking_mps = radius_m + PERSON_RADIUS_M, np.abs(velocities)
    from_rest = places - _STOPPING_S * speeds_mps[:, None]
    nearest_s = -(from_rest * velocities.conjugate()).real / (walking_mps**2 + 1e-6)
    misses_m = np.abs(from_rest + np.minimum(nearest_s, _DODGING_S) * velocities)
    must_dodge = (walking_mps > WALKING_MPS) & (nearest_s > 0) & (misses_m < reach_m + _DODGING_M)

    places = np.stack([places, places + _SOON_S * velocities])
    ranges_m = np.abs(places) + 1e-6
    nudge_mps = _NUDGE_MPS * np.maximum(1 - walking_mps / BRISK_MPS, 0)
    spare_m = ranges_m - reach_m - _GAP_M - _GAP_S * top_mps
    closing_mps = np.maximum(spare_m / _CLOSING_S, nudge_mps)
    shares = np.minimum(signs[:, None] * places.real / ranges_m + _PASSING_SHARE, 1)
    counts = (radii_m != 0) & ~must_dodge & (shares > 0)
    return (closing_mps / np.maximum(shares, 1e-6)).min(axis=(0, 2), initial=np.inf, where=counts)


def speeds_at_corners(images: Array, radius_m: float) -> Array:
    """Return the top speed forwards for each range image of a robot's surroundings."""
    least_m = _hidden_m(np.concatenate([images, images[:, ::-1]])).reshape(2, -1).min(axis=0)
    return np.maximum((least_m - radius_m - _ROOM_M) / _ROOM_S, CORNER_MPS)


def _hidden_m(images: Array) -> Array:
    """Return the distance to the nearest hiding place ahead, of those to the right of an edge."""
    rows, bins = np.arange(len(images))[:, None], np.arange(BINS)
    # A bin whose beams were lost takes the last return, so that it is no door.
    last = np.maximum.accumulate(bins * (images < NO_RETURN_M / 2), axis=1)
    points = points_in(images)[rows, last]
    ranges_m = np.abs(points)
    steps_m = ranges_m[:, 1:] - ranges_m[:, :-1]
    # Each surface begins after a step.
    firsts = np.maximum.accumulate(bins[1:] * (np.abs(steps_m) > _DEEP_M), axis=1)
    ends, beginnings = points[:, 1:-1], points[rows, firsts[:, :-1]]
    is_edge = (steps_m[:, 1:] > _DEEP_M) & (np.abs(ends - beginnings) > _WALL_M)
    hidden = ends + (_BEHIND_M - 1j * _ASIDE_M) * DIRECTIONS[1:-1]
    return np.abs(hidden).min(axis=1, initial=np.inf, where=is_edge & (hidden.real > 0))

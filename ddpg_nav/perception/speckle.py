"""Judges each lone return of a scan by the scans before it.

Sunlight and dust cause false ones, which are taken out. A chair's leg may be a lone return too, but
it is in the same place in scan after scan. So it is kept, and put back where its beam was lost.

Points are complex numbers x + iy, in metres.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ddpg_nav.config.robot import Lidar
from ddpg_nav.perception.range_image import BIN_RAD, BINS, bins_of
from ddpg_nav.perception.scan import Scan, beams_of, beams_towards, is_valid
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

# A lone return is looked for in this many earlier scans.
_PAST_SCANS = 3
# Where the beams are nearer together than this, few miss a chair's leg. Two scans must confirm it.
_DENSE_M = 0.025
# Where they are nearer together than this, one must. Farther away, every return is kept.
_SPARSE_M = 0.06
# Where they are nearer together than this, several meet such a leg. All three scans must.
_FINE_M = 0.007
# Two returns are of one thing if they are within this, plus `_SAME_SHARE` of their range.
_SAME_M = 0.04
_SAME_SHARE = 0.08
# A scan's pose is never exact. So its bearings may be out by this share of a turn between scans.
_TURN_SHARE = 0.8
# A scan is searched in this many bins on either side of a return's bearing.
_REACH = 8
_ASIDE_RAD = np.abs(np.arange(-_REACH, _REACH + 1)) * BIN_RAD
_WRAPPED = np.arange(-_REACH, BINS + _REACH) % BINS


class SpeckleFilter:
    """Keeps the thin things in a batch of robots' last scans, and mends each new scan by them."""

    def __init__(self, lidar: Lidar, count: int = 1) -> None:
        self._lidar = lidar
        # These are range images of the thin things, and their poses. The newest comes first.
        self._images = np.full((count, 1 + _PAST_SCANS, BINS), np.inf, np.float32)
        self._poses = np.zeros((count, 1 + _PAST_SCANS, 3))
        self._stamps_s = np.full(count, -np.inf)  # It is NaN for a scan with no stamp.
        # By bin, the places in the odometry frame of those that are true. The rest is NaN.
        self._true = np.full((count, BINS), np.nan, complex)

    def forget(self, robots: Array) -> None:
        """Drop the past scans of the robots of these indices."""
        self._images[robots], self._true[robots] = np.inf, np.nan
        self._stamps_s[robots] = -np.inf

    def __call__(self, scan: Scan, robots: Array, poses: Array) -> Scan:
        """Return the mended scan, with NaN for each false return. `poses` has shape (robots, 3)."""
        ranges_m, beams = beams_of(scan, self._lidar)
        ranges_m, mount = np.atleast_2d(ranges_m).copy(), complex(beams.x_m, beams.y_m)
        origins, headings = poses[:, :2] @ (1, 1j), np.exp(1j * poses[:, 2])
        valid_m = np.where(is_valid(scan), ranges_m, np.nan)
        apart_m = valid_m * abs(scan.angle_increment)  # Between two beams, at each return.
        is_lone = _has_none_like_it(valid_m, (1, 2)) & (apart_m < _SPARSE_M)
        is_narrow = _has_none_like_it(valid_m, (3, 4)) & (apart_m < _DENSE_M)
        rows, thin = np.nonzero(is_lone | is_narrow)
        points = mount + valid_m[rows, thin] * (beams.cos + 1j * beams.sin)[thin]
        self._remember(scan.stamp, robots, poses)
        np.minimum.at(self._images[:, 0], (robots[rows], bins_of(points)), np.abs(points))

        places = origins[rows] + headings[rows] * points
        old_rows, old_bins = np.nonzero(~np.isnan(self._true[robots]))
        old_places = self._true[robots[old_rows], old_bins]
        is_seen = self._is_seen(np.append(places, old_places), robots[np.append(rows, old_rows)])
        sightings, is_seen = is_seen[: len(rows), 1:].sum(axis=1), is_seen[len(rows) :]
        needed = _sightings_needed(apart_m[rows, thin], is_lone[rows, thin])
        is_false = (sightings < needed) & ~_is_in_line(valid_m, rows, thin)
        ranges_m[rows[is_false], thin[is_false]] = np.nan

        is_lost = ~is_seen[:, 0] & (is_seen.sum(axis=1) >= 2)
        lost_rows, lost_places = old_rows[is_lost], old_places[is_lost]
        lost = (lost_places - origins[lost_rows]) / headings[lost_rows]
        self._put_back(scan, ranges_m, valid_m, lost_rows, lost - mount)

        is_true = (sightings >= 2) & ~is_false
        self._true[robots] = np.nan
        self._true[robots[lost_rows], bins_of(lost)] = lost_places
        self._true[robots[rows[is_true]], bins_of(points[is_true])] = places[is_true]
        return replace(scan, ranges=ranges_m.reshape(np.shape(scan.ranges)))

    def _remember(self, stamp_s: float | None, robots: Array, poses: Array) -> None:
        """Make room for a new scan. A slow lidar's may come twice, and must not confirm itself."""
        stamp_s = stamp_s or math.nan
        is_first = self._stamps_s[robots] == -np.inf
        self._poses[robots[is_first]] = poses[is_first, None]
        with_news = robots[self._stamps_s[robots] != stamp_s]
        self._images[with_news, 1:] = self._images[with_news, :-1]
        self._poses[with_news, 1:] = self._poses[with_news, :-1]
        self._images[robots, 0], self._poses[robots, 0] = np.inf, poses
        self._stamps_s[robots] = stamp_s

    def _is_seen(self, places: Array, robots: Array) -> Array:
        """Tell, as (places, scans), which of its robot's scans have a thin thing at each place."""
        x_m, y_m, yaws_rad = self._poses.transpose(2, 0, 1)
        then = (places[:, None] - (x_m + 1j * y_m)[robots]) * np.exp(-1j * yaws_rad)[robots]
        around = sliding_window_view(self._images.take(_WRAPPED, axis=2), len(_ASIDE_RAD), axis=2)
        seen_m = around[robots[:, None], np.arange(1 + _PAST_SCANS), bins_of(then)]
        # Few bins hold a thin thing, so only those are measured.
        place, scan, aside = np.nonzero(seen_m < np.inf)
        ranges_m = np.abs(then)[place, scan]
        turns_rad = np.abs(wrap(np.diff(yaws_rad))).max(axis=1)[robots[place]]
        aside_m = ranges_m * (_ASIDE_RAD[aside] - _TURN_SHARE * turns_rad)
        apart_m = np.maximum(np.abs(seen_m[place, scan, aside] - ranges_m), aside_m)
        is_near = apart_m < _SAME_M + _SAME_SHARE * ranges_m
        is_seen = np.zeros(then.shape, bool)
        is_seen[place[is_near], scan[is_near]] = True
        return is_seen

    def _put_back(
        self, scan: Scan, ranges_m: Array, valid_m: Array, rows: Array, rays: Array
    ) -> None:
        """End a beam at each of these points from the lidar, unless one near it does already."""
        if not len(rows):
            return
        beams, lengths_m = beams_towards(scan, self._lidar, np.angle(rays)), np.abs(rays)
        beside_m = valid_m[rows[:, None], (beams[:, None] + np.arange(-2, 3)) % valid_m.shape[1]]
        is_there = (beside_m < lengths_m[:, None] + _SAME_M).any(axis=1)
        is_put = (beams >= 0) & ~is_there & (lengths_m > scan.range_min)
        ranges_m[rows[is_put], beams[is_put]] = lengths_m[is_put]


def _sightings_needed(apart_m: Array, is_lone: Array) -> Array:
    """Return how many earlier scans must confirm each thin return, by its beams' spacing."""
    if_lone = (apart_m[:, None] < (_SPARSE_M, _DENSE_M, _FINE_M)).sum(axis=1)
    # Two false returns may fall side by side. Close to the body, they would pass for a contact.
    return np.where(is_lone, if_lone, apart_m < _FINE_M)


def _is_in_line(ranges_m: Array, rows: Array, beams: Array) -> Array:
    """Tell which returns lie on a line with those on both sides, as on a wall seen at a slant."""
    beside = (beams[:, None, None] + np.array([[-1, 1], [-2, 2]])) % ranges_m.shape[1]
    # Along a straight wall, the inverse of the range changes evenly from beam to beam.
    on_line_m = 2 / (1 / ranges_m[rows[:, None, None], beside]).sum(axis=2)
    return (np.abs(on_line_m - ranges_m[rows, beams, None]) < _SAME_M).any(axis=1)


def _has_none_like_it(ranges_m: Array, beams_away: tuple[int, ...]) -> Array:
    """Tell which returns, of shape (robots, beams), differ from those so many beams away."""
    differs = np.ones(ranges_m.shape, bool)
    within_m = _SAME_M + _SAME_SHARE * ranges_m
    for apart in beams_away:
        is_unlike = ~(np.abs(ranges_m[:, apart:] - ranges_m[:, :-apart]) < within_m[:, apart:])
        differs[:, apart:] &= is_unlike
        differs[:, :-apart] &= is_unlike
    return differs

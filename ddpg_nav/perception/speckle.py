"""Judges each lone return of a scan by the scans before it.

Sunlight and dust cause false ones, which are taken out. A chair's leg may be a lone return too, but
it is in the same place in scan after scan. So it is kept, and put back where its beam was lost.

Points are complex numbers x + iy, in metres.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ddpg_nav.config.robot import Lidar
from ddpg_nav.perception.range_image import BIN_RAD, BINS, bins_of
from ddpg_nav.perception.scan import Scan, beams_of, beams_towards, is_valid
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap
from ddpg_nav.util.kernels import NUMPY_KERNELS, Kernels

# A lone return is looked for in this many earlier scans. A true thing is known for as many.
_PAST_SCANS = 4
# It is put back for this many scans in which every beam has missed it.
_LOST_SCANS = 2
# Where the beams are nearer together than this, few miss a chair's leg. Two scans must confirm it.
_DENSE_M = 0.025
# Where they are nearer together than this, one must. Farther away, every return is kept.
_SPARSE_M = 0.06
# Where they are nearer together than this, several meet such a leg. Three scans must.
_FINE_M = 0.007
# Where they are nearer together than this, two returns side by side need confirming too.
_PAIR_M = 0.015
# One return may stand out of a surface by this much, as the tip of a corner does.
_PROUD_M = 0.015
# Two returns are of one thing if they are within this, plus `_SAME_SHARE` of their range.
_SAME_M = 0.04
_SAME_SHARE = 0.08
# For an earlier scan to confirm one, this share holds. With more, false ones confirm each other.
_AGAIN_SHARE = 0.04
# A scan's pose is never exact. So its bearings may be out by this share of a turn between scans.
_TURN_SHARE = 0.8
# So a thing may be lost with beams that are this far from where it is expected.
_ASKEW_RAD = 0.3
# A scan is searched in this many bins on either side of a return's bearing.
_REACH = 8
_ASIDE_RAD = np.abs(np.arange(-_REACH, _REACH + 1)) * BIN_RAD
_BESIDE = np.arange(-2, 3)  # These beams are next to one, or that one itself.
AROUND = (np.arange(BINS)[:, None] + np.arange(-_REACH, _REACH + 1)) % BINS  # By bin.


class SpeckleFilter:
    """Keeps the thin things in a batch of robots' last scans, and mends each new scan by them."""

    def __init__(self, lidar: Lidar, count: int = 1, kernels: Kernels = NUMPY_KERNELS) -> None:
        self._lidar, self._kernels = lidar, kernels
        # These are range images of the thin things, and their poses. The newest comes first.
        self._images = np.full((count, 1 + _PAST_SCANS, BINS), np.inf, np.float32)
        self._poses = np.zeros((count, 1 + _PAST_SCANS, 3))
        self._stamps_s = np.full(count, -np.inf)  # It is NaN for a scan with no stamp.
        # By bin, the places in the odometry frame of those that are true. The rest is NaN.
        self._true = np.full((count, BINS), np.nan, complex)
        self._last_m = np.full((count, 0), np.nan, np.float32)  # The last scans' true returns.
        self._scans = np.zeros(count, int)  # Since each robot last forgot.

    @property
    def is_ready(self) -> Array:
        """Whether each robot has had the scans to confirm a post. Until then it may miss one."""
        return self._scans > _PAST_SCANS

    def forget(self, robots: Array) -> None:
        """Drop the past scans of the robots of these indices."""
        self._images[robots], self._true[robots] = np.inf, np.nan
        self._stamps_s[robots], self._last_m[robots] = -np.inf, np.nan
        self._scans[robots] = 0

    def __call__(self, scan: Scan, robots: Array, poses: Array) -> Scan:
        """Return the mended scan, with NaN for each false return. `poses` has shape (robots, 3)."""
        ranges_m, beams = beams_of(scan, self._lidar)
        ranges_m, mount = np.atleast_2d(ranges_m).copy(), complex(beams.x_m, beams.y_m)
        origins, headings = poses[:, :2] @ (1, 1j), np.exp(1j * poses[:, 2])
        valid_m = np.where(is_valid(scan), ranges_m, np.nan)
        apart_m = valid_m * abs(scan.angle_increment)  # Between two beams, at each return.
        is_lone = _has_none_like_it(valid_m, (1, 2)) & (apart_m < _SPARSE_M)
        is_narrow = _has_none_like_it(valid_m, (3, 4)) & (apart_m < _DENSE_M)
        _flatten(ranges_m, valid_m, (apart_m < _DENSE_M) & ~is_lone)
        rows, thin = np.nonzero(is_lone | is_narrow)
        points = mount + valid_m[rows, thin] * (beams.cos + 1j * beams.sin)[thin]
        self._remember(scan.stamp, robots, poses)
        np.minimum.at(self._images[:, 0], (robots[rows], bins_of(points)), np.abs(points))

        places = origins[rows] + headings[rows] * points
        old_rows, old_bins = np.nonzero(~np.isnan(self._true[robots]))
        old_places = self._true[robots[old_rows], old_bins]
        is_seen = self._is_seen(np.append(places, old_places), np.append(rows, old_rows), robots)
        sightings, is_seen = is_seen[: len(rows), 1:].sum(axis=1), is_seen[len(rows) :]
        needed = _sightings_needed(apart_m[rows, thin], is_lone[rows, thin])
        is_false = (sightings < needed) & ~_is_in_line(valid_m, rows, thin)
        is_false &= ~self._was_there(valid_m, robots[rows], rows, thin)
        # Once confirmed, a post stays true, or one lost beam would hide it for several scans.
        doubted = np.flatnonzero(is_false & (sightings > 0))
        known = doubted[self._is_known(places[doubted], points[doubted], robots[rows[doubted]])]
        is_false[known], sightings[known] = False, _PAST_SCANS
        false = rows[is_false], thin[is_false]
        ranges_m[false] = valid_m[false] = np.nan

        is_lost = ~is_seen[:, 0] & is_seen[:, 1:].any(axis=1)
        lost_rows, lost_places = old_rows[is_lost], old_places[is_lost]
        lost = (lost_places - origins[lost_rows]) / headings[lost_rows]
        is_recent = is_seen[is_lost, : 1 + _LOST_SCANS].any(axis=1)
        self._put_back(scan, ranges_m, valid_m, lost_rows[is_recent], lost[is_recent] - mount)

        is_true = (sightings >= 2) & ~is_false
        self._true[robots] = np.nan
        self._true[robots[lost_rows], bins_of(lost)] = lost_places
        self._true[robots[rows[is_true]], bins_of(points[is_true])] = places[is_true]
        # What was moved back may be the tip of a post, which is all that the next scan shows of it.
        self._last_m[robots] = np.fmin(ranges_m, valid_m)
        return replace(scan, ranges=ranges_m.reshape(np.shape(scan.ranges)))

    def _remember(self, stamp_s: float | None, robots: Array, poses: Array) -> None:
        """Make room for a new scan. A slow lidar's may come twice, and must not confirm itself."""
        stamp_s = stamp_s or math.nan
        is_first = self._stamps_s[robots] == -np.inf
        self._poses[robots[is_first]] = poses[is_first, None]
        with_news = robots[self._stamps_s[robots] != stamp_s]
        self._scans[with_news] += 1
        self._images[with_news, 1:] = self._images[with_news, :-1]
        self._poses[with_news, 1:] = self._poses[with_news, :-1]
        self._images[robots, 0], self._poses[robots, 0] = np.inf, poses
        self._stamps_s[robots] = stamp_s

    def _is_seen(self, places: Array, rows: Array, robots: Array) -> Array:
        """Tell, as (places, scans), which scans of `robots[rows]` show a thin thing there."""
        x_m, y_m, yaws_rad = self._poses[robots].transpose(2, 0, 1)
        then = (places[:, None] - (x_m + 1j * y_m)[rows]) * np.exp(-1j * yaws_rad)[rows]
        turns_rad = np.abs(wrap(yaws_rad[:, 1:] - yaws_rad[:, :-1])).max(axis=1)
        is_seen = np.zeros(then.shape, bool)
        self._kernels[look_up](self._images, robots[rows], then, turns_rad[rows], is_seen)
        return is_seen

    def _was_there(self, valid_m: Array, robots: Array, rows: Array, beams: Array) -> Array:
        """Tell which returns the last scan had on the same beam or beside it.

        A post that was too wide to be remembered can narrow to a single beam.
        """
        if self._last_m.shape[1] != valid_m.shape[1]:  # The first scan tells its size.
            self._last_m = np.full((len(self._last_m), valid_m.shape[1]), np.nan, np.float32)
        last_m = self._last_m[robots[:, None], (beams[:, None] + _BESIDE) % valid_m.shape[1]]
        return (np.abs(last_m - valid_m[rows, beams, None]) < _SAME_M).any(axis=1)

    def _is_known(self, places: Array, points: Array, robots: Array) -> Array:
        """Tell which places are those of true things. `points` are the same in a robot's frame."""
        within_m = _same_within_m(np.abs(points))
        return (np.abs(self._true[robots] - places[:, None]) < within_m[:, None]).any(axis=1)

    def _put_back(
        self, scan: Scan, ranges_m: Array, valid_m: Array, rows: Array, rays: Array
    ) -> None:
        """End a beam at each of these points from the lidar, if those near it may have missed."""
        if not len(rows):
            return
        beams, lengths_m = beams_towards(scan, self._lidar, np.angle(rays)), np.abs(rays)
        beside_m = valid_m[rows[:, None], (beams[:, None] + _BESIDE) % valid_m.shape[1]]
        is_there = (beside_m < lengths_m[:, None] + _SAME_M).any(axis=1)
        reach = round(_ASKEW_RAD / abs(scan.angle_increment))
        around = (beams[:, None] + np.arange(-reach, reach + 1)) % valid_m.shape[1]
        may_be_missed = np.isnan(valid_m[rows[:, None], around]).any(axis=1)
        may_be_missed |= lengths_m * abs(scan.angle_increment) > _FINE_M
        is_put = (beams >= 0) & ~is_there & may_be_missed & (lengths_m > scan.range_min)
        ranges_m[rows[is_put], beams[is_put]] = lengths_m[is_put]


def look_up(images: Array, robots: Array, points: Array, turns_rad: Array, is_seen: Array) -> None:
    """Set `is_seen` where a range image, of shape (robots, scans, BINS), has a return at a point.

    `points` has shape (n, scans), in each scan's frame. Each row has its robot and its turn.
    """
    scans = np.arange(images.shape[1])
    seen_m = images[robots[:, None, None], scans[:, None], AROUND[bins_of(points)]]
    # Few bins hold a thin thing, so only those are measured.
    row, scan, aside = np.nonzero(seen_m < np.inf)
    is_near = is_same(seen_m[row, scan, aside], np.abs(points[row, scan]), aside, turns_rad[row])
    is_seen[row[is_near], scan[is_near]] = True


def is_same(seen_m: Any, range_m: Any, aside: Any, turn_rad: Any) -> Any:
    """Tell whether a return, in the column `aside` of `AROUND`, confirms one at this range."""
    aside_m = range_m * (_ASIDE_RAD[aside] - _TURN_SHARE * turn_rad)
    return np.maximum(np.abs(seen_m - range_m), aside_m) < _SAME_M + _AGAIN_SHARE * range_m


def _sightings_needed(apart_m: Array, is_lone: Array) -> Array:
    """Return how many earlier scans must confirm each thin return, by its beams' spacing."""
    if_lone = (apart_m[:, None] < (_SPARSE_M, _DENSE_M, _FINE_M)).sum(axis=1)
    # Two false returns may fall side by side. Close to the body, they would pass for a contact.
    if_narrow = (apart_m[:, None] < (_PAIR_M, _FINE_M)).sum(axis=1)
    return np.where(is_lone, if_lone, if_narrow)


def _flatten(ranges_m: Array, valid_m: Array, is_judged: Array) -> None:
    """Move back each judged return that stands out in front of both of its neighbours.

    It passes for a part of their surface, and would close a gap that the robot only just fits.
    """
    least_m = np.minimum(valid_m[:, :-2], valid_m[:, 2:]) - _PROUD_M
    stands_out = is_judged[:, 1:-1] & (valid_m[:, 1:-1] < least_m)
    # Merged lidars may show a near thing in only every second beam, with a far wall in between.
    stands_out &= least_m - valid_m[:, 1:-1] < _same_within_m(valid_m[:, 1:-1])
    np.copyto(ranges_m[:, 1:-1], least_m, where=stands_out)


def _is_in_line(ranges_m: Array, rows: Array, beams: Array) -> Array:
    """Tell which returns lie on a line with those on both sides, as on a wall seen at a slant."""
    beside = (beams[:, None, None] + np.array([[-1, 1], [-2, 2]])) % ranges_m.shape[1]
    # Along a straight wall, the inverse of the range changes evenly from beam to beam.
    on_line_m = 2 / (1 / ranges_m[rows[:, None, None], beside]).sum(axis=2)
    return (np.abs(on_line_m - ranges_m[rows, beams, None]) < _SAME_M).any(axis=1)


def _has_none_like_it(ranges_m: Array, beams_away: tuple[int, ...]) -> Array:
    """Tell which returns, of shape (robots, beams), differ from those so many beams away."""
    differs = np.ones(ranges_m.shape, bool)
    within_m = _same_within_m(ranges_m)
    for apart in beams_away:
        is_unlike = ~(np.abs(ranges_m[:, apart:] - ranges_m[:, :-apart]) < within_m[:, apart:])
        differs[:, apart:] &= is_unlike
        differs[:, :-apart] &= is_unlike
    return differs


def _same_within_m(ranges_m: Array) -> Array:
    """Return how near to each other two returns of one thing are, at these ranges."""
    return _SAME_M + _SAME_SHARE * ranges_m

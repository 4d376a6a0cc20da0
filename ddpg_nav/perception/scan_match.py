"""Tests whether a lidar can have moved in a given way between two scans.

It tries a grid of motions within given bounds, and counts the
points of the earlier scan that the later one confirms or contradicts under the best of them. So
where the scene cannot tell, as along a bare corridor, nothing is contradicted.

Points are complex numbers x + iy, in metres in the lidar's own frame.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ddpg_nav.perception.scan import Scan, is_valid
from ddpg_nav.util.arrays import Array

SPACING_M = 0.08  # Between the points that are kept, so that counting them measures surface.
_BINS = 360
_BIN_RAD = 2 * np.pi / _BINS
_FARTHEST_M = 12.0
_MOST_POINTS = 128  # Of the earlier scan. This bounds the time that a match takes.

_WALL_POINTS = 7  # This many in a straight line are a wall, which no person is.
_WALL_GAP_M = 0.15  # The widest gap between two of them,
_WALL_GAP_BEAMS = 3  # and the missing beams that may add to it.
_LEAST_FACING = 0.4  # The sine of a wall's angle to the beams. People in a row look like one below.
_NOISE_M = 0.03  # A range may be out by this,
_NOISE_SHARE = 0.015  # and by this share of itself.
_SHIFT_M = 0.6  # A wall that is out by more has gone, as a door does, or has been hidden.

_GRID = np.linspace(0, 1, 5)  # The positions that are tried along x and along y.
_TURN_STEP_RAD = 4 * _BIN_RAD  # Between the headings that are tried.
_MOST_TURNS = 40
WIDEST_TURN_RAD = (_MOST_TURNS - 2) * _TURN_STEP_RAD  # Between the bounds of one match.
_REFINEMENTS = 2  # Of a wide search, each around the best motion of the last.

CLEAR_LEAD = 6  # Points of wall, about half a metre, by which one motion must fit better.
# A wrong motion may contradict little, and only fail to confirm. Another one is far better if it
_FAR_LEAD = 30  # confirms this many more points,
_FAR_FACTOR = 2.5  # and this many times as many,
_FAR_WRONG_SHARE = 0.1  # with at most this share as many contradicted.


class Bounds(NamedTuple):
    """The least and the most that a lidar may have moved, as x, y and yaw from where it was."""

    low: Array
    high: Array


class Match(NamedTuple):
    """What became of the earlier scan's points, under the motion that fits best."""

    confirmed: int  # The later scan has a return there.
    shifted: int  # It has one a little nearer or farther instead.
    gone: int  # It sees far past the place.
    motion: Array  # That motion, as x, y and yaw.
    in_view: int = 0  # The later scan has returns in that direction, at whatever range.

    @property
    def wrong(self) -> int:
        """The number of points that the later scan contradicts."""
        return self.shifted + self.gone


def _far_more_than(fit: Match) -> float:
    """Return how many points a far better match would confirm."""
    return max(fit.confirmed + _FAR_LEAD, _FAR_FACTOR * fit.confirmed)


def confirms_little(fit: Match) -> bool:
    """Tell whether far more points lie in the lidar's view than a match confirms."""
    return fit.in_view >= _far_more_than(fit)


def is_better(fit: Match, other: Match) -> bool:
    """Tell whether one match is clearly better than another."""
    is_clean = fit.wrong <= _FAR_WRONG_SHARE * fit.confirmed
    if is_clean and confirms_little(other) and fit.confirmed >= _far_more_than(other):
        return True
    lead = min(other.wrong - fit.wrong, fit.confirmed - other.confirmed)
    return lead >= CLEAR_LEAD and 3 * fit.wrong <= other.wrong


class ScanPoints:
    """One scan, thinned to evenly spaced points and pooled into a range image."""

    def __init__(self, scan: Scan) -> None:
        ranges_m = np.asarray(scan.ranges, np.float32).ravel()
        beams = np.flatnonzero(is_valid(scan).ravel() & (ranges_m < _FARTHEST_M))
        bearings_rad = scan.angle_min + scan.angle_increment * beams
        ranges_m = ranges_m[beams]
        points = ranges_m * np.exp(1j * bearings_rad)
        kept = _evenly_spaced(points)
        self.beam_rad = abs(scan.angle_increment)
        self.points = points[kept].astype(np.complex64)
        self.on_wall = _on_walls(self.points, self.beam_rad)

        bins = np.floor(bearings_rad / _BIN_RAD).astype(int) % _BINS
        self.nearest_m = np.full(_BINS, np.inf, np.float32)
        np.minimum.at(self.nearest_m, bins, ranges_m)
        self.farthest_m = np.zeros(_BINS, np.float32)
        np.maximum.at(self.farthest_m, bins, ranges_m)
        # Every beam counts as the kept point before it does.
        beam_on_wall = self.on_wall[np.searchsorted(kept, np.arange(len(beams)), "right") - 1]
        self.shows_wall = np.bincount(bins[beam_on_wall], minlength=_BINS) > 0


def _evenly_spaced(points: Array) -> Array:
    """Return the indices of the points that lie `SPACING_M` or more from the last one kept."""
    kept = []
    last = complex(np.inf)
    for index, point in enumerate(points.tolist()):
        if abs(point - last) >= SPACING_M:
            kept.append(index)
            last = point
    return np.array(kept, int)


def _on_walls(points: Array, beam_rad: float) -> Array:
    """Tell which points belong to a straight run of `_WALL_POINTS`."""
    if len(points) < _WALL_POINTS:
        return np.zeros(len(points), bool)
    runs = sliding_window_view(points, _WALL_POINTS)
    chords = runs[:, -1:] - runs[:, :1]
    lengths_m = np.abs(chords)
    aside_m = ((runs[:, 1:-1] - runs[:, :1]) * chords.conj()).imag / (lengths_m + 1e-6)
    middles = runs[:, _WALL_POINTS // 2]
    ranges_m = np.abs(middles)
    across_m2 = np.abs((chords[:, 0] * middles.conj()).imag)
    straight = (
        (np.abs(np.diff(runs)).max(axis=1) < _WALL_GAP_M + _WALL_GAP_BEAMS * beam_rad * ranges_m)
        & (across_m2 > _LEAST_FACING * lengths_m[:, 0] * ranges_m)
        & (lengths_m[:, 0] > (_WALL_POINTS - 1) * SPACING_M)
        & (np.abs(aside_m).max(axis=1) < _NOISE_M + 2 * _NOISE_SHARE * ranges_m)
        # Noise averages out, and the bulge of a round body does not.
        & (np.abs(aside_m.mean(axis=1)) < _NOISE_M + _NOISE_SHARE / 3 * ranges_m)
    )
    return np.convolve(straight, np.ones(_WALL_POINTS)) > 0


def _around(values: Array, reach: int) -> Array:
    """Return each bin with `reach` neighbours on both sides, as (2 * reach + 1, _BINS)."""
    return sliding_window_view(np.concatenate([values[-reach:], values, values[:reach]]), _BINS)


def match(
    earlier: ScanPoints, later: ScanPoints, bounds: Bounds, blur_rad: float, *, walls_only: bool
) -> Match:
    """Return how well two scans fit under the best motion within the bounds.

    `blur_rad` is how far a bearing may be out, because the robot turned during a sweep. With
    `walls_only`, things that may have moved by themselves are left out.
    """
    points = earlier.points[earlier.on_wall] if walls_only else earlier.points
    stride = -(-len(points) // _MOST_POINTS)
    span = bounds.high - bounds.low
    turns = int(span[2] / _TURN_STEP_RAD) + 2
    if not len(points) or turns > _MOST_TURNS:
        return Match(0, 0, 0, bounds.low)

    # A point is confirmed by any return within a few degrees, which spares grazing beams.
    reach_rad = max(blur_rad + _TURN_STEP_RAD / 2, later.beam_rad + _BIN_RAD)
    reach = min(round(reach_rad / _BIN_RAD), _BINS // 8)
    nearest_m = _around(later.nearest_m, reach).min(axis=0)
    around_m = _around(later.farthest_m, reach)
    farthest_m = around_m.max(axis=0)
    # It is contradicted only between two returns, since a missing one tells nothing.
    flanked = around_m[:reach].any(axis=0) & around_m[-reach:].any(axis=0)
    # A wall that has shifted is still a wall. Anything else there may be someone in front of it.
    shows_wall = later.shows_wall | (not walls_only)

    xs, ys = bounds.low[:2, None] + span[:2, None] * _GRID
    places = (xs[:, None] + 1j * ys).astype(np.complex64).ravel()
    moved = points[::stride] - places[:, None]
    yaws_rad = np.linspace(bounds.low[2], bounds.high[2], turns, dtype=np.float32)
    bins = np.floor((np.angle(moved) - yaws_rad[:, None, None]) / _BIN_RAD).astype(np.intp) % _BINS
    ranges_m = np.abs(moved)
    slack_m = _NOISE_M + _NOISE_SHARE * ranges_m + np.float32(span[:2].max() * _GRID[1] / 2)

    short_m = nearest_m.take(bins) - ranges_m  # The later scan sees past the point by this,
    long_m = ranges_m - farthest_m.take(bins)  # or ends this far before it.
    off_m = np.maximum(short_m, long_m)
    confirmed = (off_m <= slack_m).sum(axis=2)
    gone = (flanked.take(bins) & (short_m >= _SHIFT_M)).sum(axis=2)
    shifted = ((flanked & shows_wall).take(bins) & (off_m > slack_m) & (off_m < _SHIFT_M)).sum(
        axis=2
    )
    turn, place = np.unravel_index(np.argmax(confirmed - 2 * (shifted + gone)), confirmed.shape)
    counts = [stride * int(count[turn, place]) for count in (confirmed, shifted, gone)]
    motion = np.array([places[place].real, places[place].imag, yaws_rad[turn]])
    in_view = stride * int(flanked.take(bins[turn, place]).sum())
    return Match(counts[0], counts[1], counts[2], motion, in_view)


def search(
    earlier: ScanPoints, later: ScanPoints, bounds: Bounds, blur_rad: float, *, walls_only: bool
) -> Match:
    """Do as `match` does, from coarse to fine, for bounds that are too wide for one grid."""
    found = match(earlier, later, bounds, blur_rad, walls_only=walls_only)
    reach = (bounds.high - bounds.low) / 2
    for _ in range(_REFINEMENTS):
        reach = reach * 0.4  # A little less than one step of the last grid.
        around = Bounds(found.motion - reach, found.motion + reach)
        found = match(earlier, later, around, blur_rad, walls_only=walls_only)
    return found

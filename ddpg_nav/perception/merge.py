"""Merges the scans of a robot's lidars into one, which is all that the later stages take."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ddpg_nav.config.robot import Lidar
from ddpg_nav.perception.range_image import BIN_OF, NO_RETURN_M, direction_of
from ddpg_nav.perception.scan import (
    Beams,
    Scan,
    beams_of,
    beams_towards,
    is_valid,
    off_plane_returns,
    points_of,
)
from ddpg_nav.util.arrays import Array

_FINEST_RAD = math.radians(0.5)  # Five beams for each bin of the range image.
_FARTHEST_M = NO_RETURN_M / 2  # A point beyond this stands for a beam with no return.
# Returns are joined if they lie within this of each other, and of the circle of the lidars.
_NEAR_M = 1.0
_BEYOND_M = 0.1  # A beam that ends farther than this behind a place shows it to be free.
_CENTRE = (0.0, 0.0, 0.0)


def merged_lidar(lidars: Sequence[Lidar]) -> Lidar:
    """Return the lidar that would send the merged scans: the only one, or one above the axle."""
    if len(lidars) == 1:
        return lidars[0]
    # Finer beams than the coarsest lidar's would leave holes in its walls.
    step_rad = max(_FINEST_RAD, *(lidar.angle_increment_rad for lidar in lidars))
    return Lidar(
        z_m=lidars[0].z_m,
        beams=max(round(2 * math.pi / step_rad), 4),
        angle_min_rad=-math.pi,
        range_min_m=0.0,
        range_max_m=max(lidar.range_max_m + math.hypot(lidar.x_m, lidar.y_m) for lidar in lidars),
    )


def merge(scans: Sequence[Scan], lidars: Sequence[Lidar]) -> Scan:
    """Return the nearest return in each direction from the axle, as a scan of `merged_lidar`.

    There is a scan for each lidar, with ranges of shape (beams,) or (robots, beams). A direction
    is +inf if its beams have no return, and NaN if no beam ends there, as in the shadow of a post.
    Near the robot such gaps are filled in. The returns off the plane are all kept.
    The stamp is the first scan's. A lone scan is returned as it is.
    """
    if len(scans) == 1:
        return scans[0]
    merged = merged_lidar(lidars)
    step_rad = merged.angle_increment_rad
    shape = (*np.shape(scans[0].ranges)[:-1], merged.beams)
    nearest_m = np.full(math.prod(shape), np.inf, np.float32)
    row_starts = np.arange(0, len(nearest_m), merged.beams)[:, None]
    for scan, lidar in zip(scans, lidars, strict=True):
        x, y = points_of(*beams_of(scan, lidar), missing_m=NO_RETURN_M)
        beams = np.rint((np.arctan2(y, x) + np.pi) / step_rad).astype(np.int32)
        beams[beams == merged.beams] = 0  # The circle closes behind the robot.
        np.minimum.at(nearest_m, (row_starts + beams).ravel(), np.sqrt(x * x + y * y).ravel())
    nearest_m[nearest_m == np.inf] = np.nan
    nearest_m[nearest_m > _FARTHEST_M] = np.inf
    _join_near_returns(nearest_m.reshape(-1, merged.beams), scans, lidars)
    header = merged.angle_min_rad, step_rad, merged.range_min_m, merged.range_max_m
    scan = Scan(nearest_m.reshape(shape), *header, stamp=scans[0].stamp, mount=_CENTRE)
    return replace(scan, off_plane=merged_off_plane(scans, lidars))


def _join_near_returns(ranges_m: Array, scans: Sequence[Scan], lidars: Sequence[Lidar]) -> None:
    """Fill in the straight line between two near returns, wherever no lidar sees past it.

    A lidar on a corner sees a wall beside the body as a few points, which would pass for speckle.
    A face in a shadow it does not see at all. Another corner could swing into either.
    """
    near_m = _NEAR_M + max(math.hypot(lidar.x_m, lidar.y_m) for lidar in lidars)
    rows, beams, places = _lines_between_returns(ranges_m, near_m)
    by_lidar = zip(scans, lidars, strict=True)
    beyond_m = np.fmax.reduce([_seen_beyond_m(*each, rows, places) for each in by_lidar])
    is_filled = beyond_m < _BEYOND_M
    ranges_m[rows[is_filled], beams[is_filled]] = np.abs(places[is_filled])


def _lines_between_returns(ranges_m: Array, near_m: float) -> tuple[Array, Array, Array]:
    """Return the row and beam of each ray between two near returns, and where it meets their line.

    `ranges_m` has shape (robots, beams), and the places are x + iy.
    """
    count = ranges_m.shape[1]
    directions = np.exp(1j * np.linspace(-np.pi, np.pi, count, endpoint=False))
    rows, beams = np.nonzero(ranges_m < near_m)
    starts = ranges_m[rows, beams] * directions[beams]
    following = np.arange(1, len(rows) + 1)
    is_last = np.diff(rows, append=-1) != 0
    following[is_last] = np.searchsorted(rows, rows[is_last])  # The circle closes.
    lines = starts[following] - starts
    rays_between = (beams[following] - beams - 1) % count
    rays_between[(rays_between > count // 4) | (np.abs(lines) > _NEAR_M)] = 0

    line = np.repeat(np.arange(len(rows)), rays_between)  # For each ray, the line that it meets.
    earlier_rays = np.arange(len(line)) - np.searchsorted(line, line)
    beams = (beams[line] + 1 + earlier_rays) % count
    normals = 1j * lines[line].conjugate()
    on_line_m = (starts[line] * normals).real / (directions[beams] * normals).real
    return rows[line], beams, on_line_m * directions[beams]


def _seen_beyond_m(scan: Scan, lidar: Lidar, rows: Array, places: Array) -> Array:
    """Return how far past each place, as x + iy, a row of a scan sees. It is NaN out of view."""
    ranges_m, beams = beams_of(scan, lidar)
    rays = places - complex(beams.x_m, beams.y_m)
    towards = beams_towards(scan, lidar, np.angle(rays))
    in_view = towards >= 0
    around = (towards[in_view, None] + (-1, 0, 1)).clip(0, ranges_m.shape[-1] - 1)
    around_m = np.atleast_2d(ranges_m)[rows[in_view, None], around]
    around_m[~is_valid(replace(scan, ranges=around_m))] = NO_RETURN_M
    seen_m = np.full(len(places), np.nan)
    seen_m[in_view] = np.median(around_m, axis=1)  # One lost beam or false return changes nothing.
    return seen_m - np.abs(rays)


def merged_off_plane(scans: Sequence[Scan], lidars: Sequence[Lidar]) -> Array | None:
    """Return the `off_plane` of the scan that `merge` makes of these."""
    if len(scans) == 1 or not any(lidar.is_cloud for lidar in lidars):
        return scans[0].off_plane
    return np.concatenate(list(map(off_plane_returns, scans, lidars)), axis=-2, dtype=np.float32)


def blank_unseen(image: Array, ranges: Array, beams: Beams) -> None:
    """Make infinite each bin of a merged scan's range image, (robots, BINS), that has only NaN.

    No lidar saw there, so the planner must not take it for free space.
    """
    unseen = image > _FARTHEST_M
    robots, clear = np.nonzero(ranges == np.inf)
    unseen[robots, BIN_OF[direction_of(beams.cos, beams.sin)][clear]] = False
    image[unseen] = np.inf

"""Merges the scans of a robot's lidars into one, which is all that the later stages take."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ddpg_nav.config.robot import Lidar
from ddpg_nav.perception.range_image import BIN_OF, NO_RETURN_M, direction_of
from ddpg_nav.perception.scan import Beams, Scan, beams_of, off_plane_returns, points_of
from ddpg_nav.util.arrays import Array

_FINEST_RAD = math.radians(0.5)  # Five beams for each bin of the range image.
_FARTHEST_M = NO_RETURN_M / 2  # A point beyond this stands for a beam with no return.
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
    The returns off the plane are all kept. The stamp is the first scan's.
    A lone scan is returned as it is.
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
    header = merged.angle_min_rad, step_rad, merged.range_min_m, merged.range_max_m
    scan = Scan(nearest_m.reshape(shape), *header, stamp=scans[0].stamp, mount=_CENTRE)
    return replace(scan, off_plane=merged_off_plane(scans, lidars))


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

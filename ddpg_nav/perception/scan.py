"""Laser scans and sensor readings, and how a scan becomes points in the robot's frame."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ddpg_nav.config.robot import Lidar
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local, to_local, wrap

_SHORTEST_M = 1e-6  # A range of zero is a missing return, even where `range_min` is zero.
_LONGEST_M = 1e6  # An infinite range is one too, even where `range_max` is infinite.

Mount = tuple[float, float, float]  # A lidar's x, y and yaw on the robot.


@dataclass(frozen=True, eq=False)
class Scan:
    """A laser scan as the lidar sent it: the fields of a LaserScan, in metres and radians.

    A range of 0, NaN or +inf, or outside `range_min` to `range_max`, is a missing return;
    -inf is something too near to measure. `stamp` is in seconds. `mount` is the lidar's
    (x, y, yaw) on the robot, and defaults to the robot profile's.
    """

    ranges: ArrayLike
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float
    _: KW_ONLY
    stamp: float | None = None
    mount: Mount | None = None
    # `mount` has been moved to make up for this much of the scan's age, in which people walked on.
    age_s: float = 0.0
    # These two are only for a scan that was made of clouds. The first has shape (..., n, 3). It
    # holds the returns above and below the beams: x and y from `mount`, and z above the floor.
    # Rows of NaN fill up a batch.
    off_plane: Array | None = None
    trouble: str = ""  # Why the cloud cannot be driven on.


@dataclass(frozen=True)
class SensorReadings:
    """The newest readings of a batch of robots that share one kind of lidar."""

    scan: Scan  # Its ranges have shape (robots, beams).
    pose: Array  # Shape (robots, 3): x and y in metres and yaw in radians, from odometry.
    velocity: Array  # Shape (robots, 2): m/s and rad/s.

    @classmethod
    def of_one(cls, scan: Scan, pose: ArrayLike, velocity: ArrayLike) -> "SensorReadings":
        """Return one robot's readings as a batch of one."""
        return cls(stacked([scan]), np.array([pose], float), np.array([velocity], float))

    def of(self, robots: Array) -> "SensorReadings":
        """Return the readings of the robots of these indices."""
        return SensorReadings(rows_of(self.scan, robots), self.pose[robots], self.velocity[robots])


class Beams(NamedTuple):
    """A scan's header in the robot's frame, in a form that Numba takes."""

    cos: Array  # Of each beam's bearing.
    sin: Array
    x_m: np.float32  # The lidar's position.
    y_m: np.float32
    lowest_m: np.float32  # The span of valid ranges.
    highest_m: np.float32
    too_near_m: np.float32  # What a range of -inf stands for.


def scan_from(lidar: Lidar, ranges: Array) -> Scan:
    """Return a scan of these ranges, with the header that a profile's lidar sends."""
    return Scan(
        ranges, lidar.angle_min_rad, lidar.angle_increment_rad, lidar.range_min_m, lidar.range_max_m
    )


def stacked(scans: Sequence[Scan]) -> Scan:
    """Return one robot's scan after another as a batch, with the header of the first."""
    ranges = np.vstack([np.asarray(scan.ranges, np.float32).ravel() for scan in scans])
    clouds = [scan.off_plane.reshape(-1, 3) for scan in scans if scan.off_plane is not None]
    if not clouds:
        return replace(scans[0], ranges=ranges)
    off_plane = np.full((len(scans), max(map(len, clouds)), 3), np.nan, np.float32)
    for row, points in zip(off_plane, clouds, strict=True):
        row[: len(points)] = points
    return replace(scans[0], ranges=ranges, off_plane=off_plane)


def rows_of(scan: Scan, robots: Array | int) -> Scan:
    """Return the part of a batch's scan that the robots of these indices took."""
    off_plane = None if scan.off_plane is None else scan.off_plane[robots]
    return replace(scan, ranges=np.asarray(scan.ranges)[robots], off_plane=off_plane)


def _valid_span_m(scan: Scan) -> tuple[np.float32, np.float32]:
    return np.float32(max(scan.range_min, _SHORTEST_M)), np.float32(min(scan.range_max, _LONGEST_M))


def is_valid(scan: Scan) -> Array:
    """Tell for each beam whether it measured a distance."""
    ranges = np.asarray(scan.ranges, np.float32)
    lowest_m, highest_m = _valid_span_m(scan)
    return (ranges >= lowest_m) & (ranges <= highest_m)


def beams_of(scan: Scan, lidar: Lidar, split: int = 1) -> tuple[Array, Beams]:
    """Return a scan's ranges and beams, with each beam spread into `split` over its width."""
    mount_x, mount_y, mount_yaw = lidar.mount if scan.mount is None else scan.mount
    if not math.isfinite(scan.angle_min + scan.angle_increment + mount_x + mount_y + mount_yaw):
        raise UserError("A scan's angles and mounting must be finite numbers.")
    ranges = np.ascontiguousarray(scan.ranges, np.float32)
    if split > 1:
        ranges = np.repeat(ranges, split, axis=-1)
    beam = (np.arange(ranges.shape[-1]) + 0.5) / split - 0.5
    angles = (mount_yaw + scan.angle_min + scan.angle_increment * beam).astype(np.float32)
    x_m, y_m = np.float32(mount_x), np.float32(mount_y)
    lowest_m, highest_m = _valid_span_m(scan)
    too_near_m = np.float32(scan.range_min or lidar.range_min_m)
    return ranges, Beams(np.cos(angles), np.sin(angles), x_m, y_m, lowest_m, highest_m, too_near_m)


def beams_towards(scan: Scan, lidar: Lidar, bearings_rad: Array) -> Array:
    """Return the beam at each bearing from the robot's heading. It is -1 outside the view."""
    yaw_rad, step_rad = (scan.mount or lidar.mount)[2], max(abs(scan.angle_increment), 1e-6)
    from_first_rad = (bearings_rad - yaw_rad - scan.angle_min) * math.copysign(
        1, scan.angle_increment
    )
    turns = (from_first_rad + step_rad / 2) / math.tau
    beams = ((turns - np.floor(turns)) * (math.tau / step_rad)).astype(int)  # `%` is far slower.
    return np.where(beams < np.shape(scan.ranges)[-1], beams, -1)


def points_of(ranges: Array, beams: Beams, missing_m: float) -> tuple[Array, Array]:
    """Return the x and y of each beam's end in the robot's frame; missing ones at `missing_m`."""
    valid = (ranges >= beams.lowest_m) & (ranges <= beams.highest_m)
    lengths_m = np.where(valid, ranges, np.float32(missing_m))
    lengths_m = np.where(ranges == -np.inf, beams.too_near_m, lengths_m)
    return lengths_m * beams.cos + beams.x_m, lengths_m * beams.sin + beams.y_m


def returns(scan: Scan, lidar: Lidar) -> Array:
    """Return all that one scan hit, as (points, 2), in metres in the robot's frame."""
    ranges, beams = beams_of(scan, lidar)
    x, y = points_of(ranges, beams, missing_m=np.nan)
    off_plane = off_plane_returns(scan, lidar)[..., :2].reshape(-1, 2)
    points = np.vstack([np.column_stack([x.ravel(), y.ravel()]), off_plane], dtype=float)
    return points[np.isfinite(points[:, 0])]


def off_plane_returns(scan: Scan, lidar: Lidar) -> Array:
    """Return a scan's `off_plane` points in the robot's frame, as (..., n, 3) in metres."""
    if scan.off_plane is None:
        return np.zeros((*np.shape(scan.ranges)[:-1], 0, 3))
    places = from_local(np.array(scan.mount or lidar.mount), scan.off_plane)
    return np.concatenate([places, scan.off_plane[..., 2:]], axis=-1)


def mounted(scan: Scan, pose: Array, upside_down: bool) -> Scan:
    """Return the scan with its lidar at `pose` on the robot. Upside down, its beams turn back.

    The scan of a cloud is the right way up already. A camera's stays where its profile puts it,
    since the yaw of an optical frame is not the way that it looks.
    """
    is_cloud = scan.off_plane is not None
    if is_cloud and scan.angle_increment * (np.size(scan.ranges) - 1) < math.pi:
        return scan
    sign = -1 if upside_down and not is_cloud else 1
    x, y, yaw = pose.tolist()
    first, step = sign * scan.angle_min, sign * scan.angle_increment
    return replace(scan, mount=(x, y, yaw), angle_min=first, angle_increment=step)


def seen_from(pose: Array, scan: Scan, pose_then: Array, lidar: Lidar, age_s: float = 0.0) -> Scan:
    """Return a scan that was taken at `pose_then`, mounted so that it is right for `pose`.

    `age_s` is the time between those two poses.
    """
    mount = lidar.mount if scan.mount is None else scan.mount
    x, y = to_local(pose, from_local(pose_then, np.array(mount[:2]))).tolist()
    yaw_rad = float(wrap(mount[2] + pose_then[2] - pose[2]))
    return replace(scan, mount=(x, y, yaw_rad), age_s=age_s)

"""Turns the point cloud of a depth camera or a 3D lidar into a scan.

The points at the first lidar's height become its ranges. Of the rest, it keeps the outlines of what
the body could hit or fall down, as `Scan.off_plane`.
"""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import ArrayLike

from ddpg_nav.config.robot import Lidar, Robot
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.perception.scan import Scan, scan_from
from ddpg_nav.perception.self_filter import in_discs
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local

NO_POINTS = "the clouds have no points with x, y and z, so the sensor may be covered"
_MISPLACED = (
    "the clouds' points lie outside the view that the profile gives. "
    "They must be in metres, in the sensor's own frame"
)
# Returns off the plane are kept out to this range.
FARTHEST_M = 4.0
# A point is floor within this height of it, plus `_TILT_RAD` times its range.
_FLOOR_M = 0.025
_TILT_RAD = 0.01
# A drop is deeper than that by this much.
_DROP_M = 0.03
# A deeper point than this may lie under a thin floor, and so does not mark a rim.
_RIM_M = 0.2
# A point is in the plane within this height of it, plus the gap between two layers.
_PLANE_M = 0.01
# A point belongs to the return in the plane unless it is this much nearer, plus the share of it.
_IN_FRONT_M = 0.04
_IN_FRONT_SHARE = 0.02
# Outlines are found on a polar grid of this many columns, in cells of this depth.
_COLUMNS = 360
_CELL_M = 0.025
_ROWS = round(FARTHEST_M / _CELL_M)
# A point that is nearer to the body than this is a part of the robot.
_OWN_PART_M = 0.01
# A cloud's frame is judged by about this many of its points.
_SAMPLES = 301
# Half of those must lie within this of the profile's view.
_VIEW_SLACK_RAD = 0.15
# From an optical frame, which has z ahead and y down, to one that has x ahead and z up.
_FROM_OPTICAL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_FIELD_TYPES = {7: "f4", 8: "f8"}  # By the `datatype` of a PointField.


@dataclass(frozen=True, eq=False)
class Cloud:
    """A point cloud: rows of x, y and z in metres, in its sensor's frame. NaN is no return.

    That frame has x ahead and z up, or is a camera's optical frame. `stamp` is in seconds.
    """

    points: ArrayLike
    _: KW_ONLY
    stamp: float | None = None


def cloud_in(message: Any) -> Cloud:
    """Return the cloud in a PointCloud2 of rclpy or of a bag. A malformed one has no points."""
    stamp_s = message.header.stamp.sec + message.header.stamp.nanosec * 1e-9
    fields, order = {field.name: field for field in message.fields}, "<>"[message.is_bigendian]
    try:
        layout: Any = {
            "names": list("xyz"),
            "formats": [order + _FIELD_TYPES[fields[name].datatype] for name in "xyz"],
            "offsets": [fields[name].offset for name in "xyz"],
        }
        shape, strides = (message.height, message.width), (message.row_step, message.point_step)
        rows = np.ndarray(shape, np.dtype(layout), message.data, strides=strides)
    except (KeyError, TypeError, ValueError):
        return Cloud(np.zeros((0, 3)), stamp=stamp_s)
    return Cloud(structured_to_unstructured(rows.reshape(-1)), stamp=stamp_s)


def tilt_of(lidar: Lidar) -> Array:
    """Return the rotation, of shape (3, 3), from a sensor's frame to the level one of its mount."""
    cos, sin = math.cos(lidar.pitch_rad), math.sin(lidar.pitch_rad)
    up = -1 if lidar.upside_down else 1
    return np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]) * (1, up, up)


def in_view(lidar: Lidar, points: Array, margin_rad: float = 0.0) -> Array:
    """Tell which points a sensor sees, with a margin. They are laid out as `Scan.off_plane` is."""
    x, y, z = ((points - (0, 0, lidar.z_m)) @ tilt_of(lidar)).T
    depth_m = x if lidar.is_camera else np.hypot(x, y)
    elevation_rad = np.arctan2(z, depth_m)
    is_seen = (depth_m > lidar.widest_blind_m) & (depth_m < lidar.range_max_m)
    is_seen &= elevation_rad > math.radians(lidar.lowest_deg) + margin_rad
    is_seen &= elevation_rad < math.radians(lidar.highest_deg) - margin_rad
    directions = (x + (-1j if lidar.upside_down else 1j) * y) * np.exp(1j * lidar.yaw_rad)
    left, right = lidar.faces(directions * np.exp(1j * margin_rad * np.array([[1], [-1]])))
    return is_seen & (left & right if margin_rad > 0 else left | right)


def levelling(lidar: Lidar, points: Array) -> Array:
    """Return the rotation from the frame of a sensor's cloud to the level one of its mount.

    A frame's name is no guide to its axes: Gazebo's clouds have x ahead even in an optical frame.
    """
    x, _, z = sample_of(points).T
    is_optical = lidar.is_camera and np.count_nonzero(z > np.abs(x)) > len(x) / 2
    return tilt_of(lidar) @ _FROM_OPTICAL if is_optical else tilt_of(lidar)


def sample_of(points: Array, count: int = _SAMPLES) -> Array:
    """Return the returns among about this many points. Some drivers send zeros for the rest."""
    sample = points[:: len(points) // count | 1]
    return sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)]


def floor_band_m(ranges_m: Array) -> Array:
    """Return the height within which a point at each range is taken for the floor."""
    return _FLOOR_M + _TILT_RAD * ranges_m


def is_in_front(ranges_m: Array, scan_m: Array, beams: Array) -> Array:
    """Tell which ranges are clearly shorter than a scan's, in their beams and in those beside."""
    nearest_m = np.minimum(scan_m, np.minimum(np.roll(scan_m, 1), np.roll(scan_m, -1)))
    return ranges_m < ((1 - _IN_FRONT_SHARE) * nearest_m - _IN_FRONT_M).take(beams, mode="clip")


def excused(scan: Scan, lidar: Lidar, nearby: Array) -> Scan:
    """Believe an empty cloud if some known point, of shape (n, 2), is too near for its sensor."""
    rays = nearby @ (1, 1j) - complex(lidar.x_m, lidar.y_m)
    is_too_near = lidar.faces(rays) & (np.abs(rays) < lidar.widest_blind_m + _IN_FRONT_M)
    return replace(scan, trouble="") if scan.trouble == NO_POINTS and is_too_near.any() else scan


class CloudToScan:
    """Turns the clouds of one of a robot's sensors into scans."""

    def __init__(self, robot: Robot, index: int) -> None:
        self._robot, self._lidar = robot, robot.lidars[index]
        self._footprint = Footprint(robot)
        lidar = self._lidar
        self._layer_rad = math.radians(lidar.highest_deg - lidar.lowest_deg) / (lidar.layers - 1)
        # Bearings are counted from the middle beam, so that they need no wrapping.
        self._half_rad = (lidar.beams - 1) * lidar.angle_increment_rad / 2
        middle_rad = lidar.angle_min_rad + self._half_rad
        cos, sin = math.cos(middle_rad), math.sin(middle_rad)
        self._to_middle = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]], np.float32)

    def __call__(self, cloud: Cloud) -> Scan:
        """Return the scan of a cloud. It is +inf where nothing stands in the plane."""
        lidar, points = self._lidar, np.asarray(cloud.points, np.float32).reshape(-1, 3)
        rotation = levelling(lidar, points)
        with np.errstate(invalid="ignore", over="ignore"):  # A point may be infinite.
            x, y, z = (self._to_middle @ rotation).astype(np.float32) @ points.T
            z += lidar.z_m
            ranges_m = np.sqrt(x * x + y * y)
            scan_m = self._plane(x, y, z, ranges_m)
            off_plane = self._off_plane(x, y, z, ranges_m, scan_m)
        sample = sample_of(points) @ rotation.T + (0, 0, lidar.z_m)
        is_misplaced = in_view(lidar, sample, -_VIEW_SLACK_RAD).sum() < len(sample) / 2
        trouble = _MISPLACED if is_misplaced else "" if len(sample) else NO_POINTS
        scan = replace(scan_from(lidar, scan_m), stamp=cloud.stamp, mount=lidar.mount)
        return replace(scan, off_plane=off_plane, trouble=trouble)

    def _beams(self, bearings_rad: Array) -> Array:
        step_rad = self._lidar.angle_increment_rad
        return np.rint((bearings_rad + self._half_rad) / step_rad).astype(np.int32)

    def _plane(self, x: Array, y: Array, z: Array, ranges_m: Array) -> Array:
        """Return each beam's nearest point at the height of the robot's first lidar."""
        lidar = self._lidar
        is_level = np.abs(z - self._robot.lidar.z_m) < _PLANE_M + self._layer_rad / 2 * ranges_m
        level = np.flatnonzero(is_level & (ranges_m > lidar.range_min_m))
        level = level[z[level] > floor_band_m(ranges_m[level])]
        beams = self._beams(np.arctan2(y[level], x[level]))
        is_beam = (beams >= 0) & (beams < lidar.beams)
        scan_m = np.full(lidar.beams, np.inf, np.float32)
        np.minimum.at(scan_m, beams[is_beam], ranges_m[level[is_beam]])
        return scan_m

    def _off_plane(self, x: Array, y: Array, z: Array, ranges_m: Array, scan_m: Array) -> Array:
        """Return the outlines of what stands in front of those, and of the drops in the floor."""
        lidar, band_m = self._lidar, floor_band_m(ranges_m)
        drops = np.flatnonzero((z < -_DROP_M - band_m) & (ranges_m < np.inf))
        is_return = (z > band_m) & (z < self._robot.height_m + _FLOOR_M)
        # A drop lies where the ray to a point below the floor passes through the floor.
        shares = lidar.z_m / (lidar.z_m - z[drops])
        # That stops short of a pit's far rim. So every other point just below stays where it is.
        shares[::2][z[drops[::2]] > -_RIM_M] = 1
        for values in (x, y, ranges_m):
            values[drops] *= shares
        z[drops], is_return[drops] = 0, True

        near = np.flatnonzero(is_return & (ranges_m < FARTHEST_M) & (ranges_m > _CELL_M))
        near_m, bearings_rad = ranges_m.take(near), np.arctan2(y.take(near), x.take(near))
        in_front = np.flatnonzero(is_in_front(near_m, scan_m, self._beams(bearings_rad)))
        kept = near[in_front[_outlines(near_m.take(in_front), bearings_rad.take(in_front))]]
        points = np.column_stack([x[kept], y[kept], z[kept]]) @ self._to_middle
        places = from_local(np.array(lidar.mount), points)
        is_own = self._footprint.gaps(places) < _OWN_PART_M
        return points[~is_own & ~in_discs(places, np.reshape(lidar.mask_m, (-1, 3))).any(axis=1)]


def _outlines(ranges_m: Array, bearings_rad: Array) -> Array:
    """Return the index of one point for each cell at the edge of a patch. A lone point is noise."""
    columns = ((bearings_rad + np.pi) * (_COLUMNS / math.tau)).astype(np.int32)
    width = _ROWS + 3  # Empty cells surround the grid, so that every cell has neighbours.
    cells = (columns + 1) * width + (ranges_m / _CELL_M).astype(np.int32) + 1
    counts = np.bincount(cells, minlength=(_COLUMNS + 3) * width)
    one_point = np.empty(len(counts), np.intp)
    one_point[cells] = np.arange(len(cells))
    filled = np.flatnonzero(counts)
    three = np.arange(-1, 2)
    around = counts[filled[:, None] + (three + width * three[:, None]).ravel()]
    return one_point[filled[(around.sum(axis=1) > 1) & ~around.all(axis=1)]]

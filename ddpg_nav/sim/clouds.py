"""The built-in simulator's clouds, which are a scan and the outlines of what that misses.

Only what stands in the lidar's plane hides anything, and the points off it have no noise.
"""

import numpy as np

from ddpg_nav.config.robot import Lidar
from ddpg_nav.perception.clouds import FARTHEST_M, floor_band_m, in_view, is_in_front, tilt_of
from ddpg_nav.perception.scan import Scan, is_valid
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local
from ddpg_nav.worlds.scene import Scene

# A cloud shows the floor at these ranges.
_FLOOR_RANGES_M = np.geomspace(0.2, FARTHEST_M, 16)
# It shows the ground this far below the edge of a drop.
_DROP_DEPTH_M = 0.2


def off_plane_seen(scan: Scan, lidar: Lidar, scene: Scene, pose: Array) -> Array:
    """Return the `off_plane` of a scan that one robot has taken at `pose`."""
    places = to_local(np.array(lidar.mount), to_local(pose, scene.off_plane))
    points = np.column_stack([places, scene.off_plane[:, 2]])
    points = points[np.hypot(*places.T) < FARTHEST_M]
    is_clear = (points[:, 2] == 0) | (points[:, 2] > floor_band_m(np.hypot(*points[:, :2].T)))
    return _visible(scan, lidar, points[is_clear])


def points_of_cloud(scan: Scan, lidar: Lidar, plane_m: float) -> Array:
    """Return the cloud (n, 3) that such a scan stands for, in its sensor's own frame.

    `plane_m` is the height of the robot's first lidar.
    """
    directions = np.exp(1j * (scan.angle_min + scan.angle_increment * np.arange(lidar.beams)))
    hit = is_valid(scan).ravel()
    in_plane = _at_height(np.ravel(scan.ranges)[hit] * directions[hit], plane_m)
    floor = _at_height(np.outer(_FLOOR_RANGES_M, directions).ravel(), 0.0)
    off_plane = np.zeros((0, 3)) if scan.off_plane is None else scan.off_plane.reshape(-1, 3)
    off_plane = off_plane[~np.isnan(off_plane[:, 0])]
    sensor = np.array([0, 0, lidar.z_m])
    # The ray that passes the edge of a drop goes on, to below the floor.
    lengths = np.where(off_plane[:, 2:] == 0, 1 + _DROP_DEPTH_M / lidar.z_m, 1)
    beside = np.repeat((off_plane - sensor) * lengths, 2, axis=0)  # A lone point would be noise.
    rays = [in_plane[in_view(lidar, in_plane)] - sensor, _visible(scan, lidar, floor) - sensor]
    return np.vstack([*rays, beside]) @ tilt_of(lidar)


def _at_height(places: Array, z_m: float) -> Array:
    return np.column_stack([places.real, places.imag, np.full(len(places), z_m)])


def _visible(scan: Scan, lidar: Lidar, points: Array) -> Array:
    """Return the points (n, 3) that are in the sensor's view, and in front of its scan."""
    places = points[:, :2] @ (1, 1j)
    beams = np.rint((np.angle(places) - scan.angle_min) % (2 * np.pi) / scan.angle_increment)
    scan_m = np.where(is_valid(scan), scan.ranges, np.inf).ravel()
    return points[in_view(lidar, points) & is_in_front(np.abs(places), scan_m, beams.astype(int))]

"""Remembers what clouds have shown above and below the lidar's plane.

A step or a table top leaves a camera's view as the robot comes near, and the lidar then sees
straight through its place. So only a sensor that looks at that very height may clear it.
"""

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.clouds import FARTHEST_M, in_view
from ddpg_nav.perception.footprint import DEEP_INSIDE_M, Footprint
from ddpg_nav.perception.range_image import ranges_towards, returns_of
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local, to_local

_POINT = np.dtype(
    [
        ("place", float, 3),  # x and y in the odometry frame, and z above the floor.
        ("was_in_view", bool),  # In the last update.
        # For how long no return in the plane has been near it. It is -inf for a point that has
        # been seen without one, and so stands by itself.
        ("alone_s", float),
    ]
)
# One point is kept in each cell of this side.
_CELL_M = 0.03
# A point is cleared only this far inside a view, since a sensor's pose is not exact.
_EDGE_RAD = 0.04
# A point this near to a return in the plane may be a part of that, as a foot is of a leg.
PART_OF_M = 0.3
# It goes with that return, once that has been gone for this long.
_LEFT_S = 1.0
# What stands by itself is recognised again in cells of this side.
_SAME_THING_M = 0.12


class OffPlaneMemory:
    """The returns off the plane around one robot. They are kept with no time limit."""

    def __init__(self, robot: Robot) -> None:
        self._lidars, self._footprint = robot.lidars, Footprint(robot)
        self._points = np.zeros(0, _POINT)

    @property
    def places(self) -> Array:
        """Their x and y in metres in the odometry frame, with shape (n, 2)."""
        return self._points["place"][:, :2]

    def update(self, seen: Array, image: Array, pose: Array, elapsed_s: float) -> None:
        """Take in the returns (n, 3) off the plane, and the range image of those in it.

        Both are in the frame of the robot at `pose`. `elapsed_s` is the time since the last call.
        """
        seen = seen[~np.isnan(seen[:, 0])]
        if not (len(seen) or len(self._points)):
            return
        old, new = self._points, np.zeros(len(seen), _POINT)
        new["place"] = np.column_stack([from_local(pose, seen), seen[:, 2]])
        new["was_in_view"] = True
        returns = returns_of(image, FARTHEST_M + PART_OF_M)
        standing_alone = np.sort(_cells(old["place"][old["alone_s"] < 0], _SAME_THING_M))
        cells = _cells(new["place"], _SAME_THING_M)
        # This finds the cells that are not among those. `np.isin` is slower.
        is_part = standing_alone.searchsorted(cells) == standing_alone.searchsorted(cells, "right")
        is_part[is_part] = are_near(seen[is_part, :2] @ (1, 1j), returns)
        new["alone_s"][~is_part] = -np.inf

        points = np.concatenate([new, self._kept(image, returns, pose, elapsed_s)])
        firsts = np.unique(_cells(points["place"], _CELL_M), return_index=True)[1]
        self._points = points.take(firsts)

    def _kept(self, image: Array, returns: Array, pose: Array, elapsed_s: float) -> Array:
        """Return the old points, less those that are gone or that the newest clouds replace."""
        old = self._points
        local = to_local(pose, self.places)
        places = local @ (1, 1j)
        is_in_view, lidar_sees = np.zeros((2, len(old)), bool)
        for lidar in self._lidars:
            lidar_sees |= lidar.sees(places, 0.0) & (not lidar.is_camera)
            if lidar.is_cloud:
                from_mount = to_local(np.array(lidar.mount), local)
                points = np.column_stack([from_mount, old["place"][:, 2]])
                is_in_view |= in_view(lidar, points, _EDGE_RAD)
        is_open = np.abs(places) < ranges_towards(image, places)
        # A cloud may be older than the scan that it is merged with, so one sighting is too few.
        is_replaced = is_in_view & is_open & old["was_in_view"]
        old["was_in_view"] = is_in_view & is_open

        parts = np.flatnonzero((old["alone_s"] >= 0) & ~is_replaced)
        is_alone = (is_open & lidar_sees)[parts] & ~are_near(places[parts], returns)
        old["alone_s"][parts] = (old["alone_s"][parts] + elapsed_s) * is_alone
        is_covered = self._footprint.gaps(local) < -DEEP_INSIDE_M
        is_gone = (old["alone_s"] > _LEFT_S) | is_covered | (np.abs(places) > FARTHEST_M)
        return old.compress(~is_replaced & ~is_gone)


def are_near(points: Array, returns: Array) -> Array:
    """Tell which points lie within `PART_OF_M` of some return. All are x + iy in metres."""
    apart = points.astype(np.complex64)[:, None] - returns.astype(np.complex64)
    return (apart.real**2 + apart.imag**2).min(axis=1, initial=np.inf) < PART_OF_M**2


def _cells(places: Array, side_m: float) -> Array:
    rows, columns = np.floor(places[:, :2] / side_m).astype(np.int64).T
    return (rows << 32) + columns

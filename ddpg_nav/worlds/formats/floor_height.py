"""Finds the height of the floor among a world's collision shapes, and the drops in it.

The search starts on the lowest ground plane, or at zero, and climbs onto each broad, level surface
that most of the obstacles stand on. It never climbs onto a roof, a table or an upper storey.
"""

import numpy as np
import shapely

from ddpg_nav.util.arrays import Array

STEP_HEIGHT_M = 0.02  # Anything that rises less than this above the floor is floor.

_SMALLEST_FLOOR_M2 = 2.0
_NARROWEST_FLOOR_M = 1.0  # The tops of walls are narrower.
_EDGE_M = 0.3  # A wall this near to a floor's edge belongs to that floor.
_LEAST_COVER = 0.6  # Of the convex hull of what stands on it, which allows for an L or a U.
_THICKEST_BARE_FLOOR_M = 0.2  # A higher slab with nothing on it is an obstacle.
_DEEPEST_STEP_DOWN_M = 0.06  # A robot cannot drive down a deeper one.
_CRACK_M = 0.02  # It rolls over a gap of twice this width.
_PLANE_HALF_SIDE_M = 1e4  # A plane has no edge.


def floor_height_m(triangles: Array, planes_m: list[float], robot_height_m: float) -> float:
    """Return the floor's z, from faces of shape (triangles, 3, 3) and the ground planes' z."""
    corner = _PLANE_HALF_SIDE_M
    planes = [
        [(-corner, -corner, z), (3 * corner, -corner, z), (-corner, 3 * corner, z)]
        for z in planes_m
    ]
    faces = _Faces(np.vstack([triangles, np.reshape(planes, (-1, 3, 3))]), robot_height_m)
    floor_m = min(planes_m, default=-np.inf)
    for level_m in np.unique(faces.top_m[faces.up]):
        if level_m > 0 and floor_m == -np.inf:
            floor_m = 0.0
        if level_m > floor_m and faces.is_floor(level_m, floor_m):
            floor_m = level_m
    return float(floor_m) + 0.0 if floor_m > -np.inf else 0.0


def drops_in(triangles: Array, floor_m: float, ground_m: float) -> list[Array]:
    """Return the rings, of shape (corners, 2), of the places where a raised floor is missing.

    `ground_m` is the height of what lies below. Each ring has its drop on its left.
    """
    faces = _Faces(triangles, 0.0)
    tiles = faces.up & (np.abs(faces.top_m - floor_m) < _DEEPEST_STEP_DOWN_M)
    if ground_m > floor_m - _DEEPEST_STEP_DOWN_M or not tiles.any():
        return []
    floor = shapely.union_all(shapely.polygons(triangles[tiles, :, :2])).buffer(_CRACK_M)
    world = shapely.multipoints(triangles[..., :2].reshape(-1, 2)).envelope
    drops = world.buffer(_EDGE_M, join_style="mitre").difference(floor.buffer(-_CRACK_M))
    parts = shapely.get_parts(shapely.orient_polygons(drops.simplify(_CRACK_M / 10)))
    return [np.array(ring.coords)[:-1] for ring in shapely.get_rings(parts)]


class _Faces:
    """Triangles, sorted into those that face up, those that face down, and sides."""

    def __init__(self, triangles: Array, robot_height_m: float) -> None:
        self._robot_height_m = robot_height_m
        self._xy = triangles[..., :2]
        self._bottom_m = triangles[..., 2].min(axis=1)
        # Rounded up to a millimetre, so that a mesh's rounding errors make no levels of their own.
        self.top_m = np.ceil(1000 * triangles[..., 2].max(axis=1) - 0.01) / 1000
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        self._area_m2 = np.abs(normals[:, 2]) / 2  # Seen from above.
        level = (self.top_m - self._bottom_m < STEP_HEIGHT_M) & (self._area_m2 > 1e-9)
        self.up = level & (normals[:, 2] > 0)
        self._down = level & (normals[:, 2] < 0)
        self._side_length_m = np.where(level, 0, np.hypot(*np.ptp(self._xy, axis=1).T))

    def is_floor(self, level_m: float, below_m: float) -> bool:
        """Tell whether the robot belongs at `level_m`, rather than on the floor found so far."""
        lowest_m = max(level_m - STEP_HEIGHT_M, below_m + 0.0005)
        tiles = self.up & (self.top_m >= lowest_m) & (self.top_m <= level_m)
        area_m2 = self._area_m2[tiles].sum()
        if area_m2 < _SMALLEST_FLOOR_M2:
            return False
        met_below = self._met_from(below_m)
        overhead = (self._bottom_m > below_m + self._robot_height_m) & (self.top_m <= level_m)
        is_ceiling = self._area_m2[self._down & overhead].sum() > area_m2 / 2
        if is_ceiling and met_below.any() and level_m != 0:  # Below zero is a basement.
            return False

        surface = shapely.union_all(shapely.polygons(self._xy[tiles])).buffer(_EDGE_M)
        if surface.buffer(-_EDGE_M - _NARROWEST_FLOOR_M / 2).is_empty:
            return False
        met = self._met_from(level_m)
        within = (met > 0) | (met_below > 0)
        within[within] = shapely.contains_xy(surface, *self._xy[within].T).all(axis=0)
        on_it = within & (met > 0)
        beside_it = np.maximum(met, met_below)[~within].sum()
        if not on_it.any():
            is_bare = beside_it == 0 and self.top_m.max() <= level_m + STEP_HEIGHT_M
            return is_bare and level_m <= max(below_m, 0) + _THICKEST_BARE_FLOOR_M
        hull = shapely.linestrings(self._xy[on_it].reshape(-1, 2)).convex_hull
        covered_m2 = surface.buffer(-_EDGE_M).intersection(hull).area
        return met[on_it].sum() > beside_it and covered_m2 >= _LEAST_COVER * hull.area

    def _met_from(self, floor_m: float) -> Array:
        """Roughly how many square metres of each side a robot on this floor could touch."""
        low_m = np.maximum(self._bottom_m, floor_m + STEP_HEIGHT_M)
        high_m = np.minimum(self.top_m, floor_m + self._robot_height_m)
        return self._side_length_m * np.maximum(high_m - low_m, 0)

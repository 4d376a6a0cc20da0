"""A world as one robot meets it: flat shapes that its lidar sees or its body hits."""

import xml.etree.ElementTree as ET
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ddpg_nav.util.arrays import Array

if TYPE_CHECKING:
    from ddpg_nav.worlds.formats.nav2_map import Nav2Map
    from ddpg_nav.worlds.people.paths import TimedPath

# A shape's flags. A kerb is only solid; a shape that widens downwards is one of each.
SEEN = 1  # The lidar sees it.
SOLID = 2  # The body hits it.
BOTH = SEEN | SOLID

_EMPTY_BOUNDS = (-2.5, -2.5, 2.5, 2.5)
_UNIT_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


@dataclass(frozen=True, eq=False)
class Scene:
    """The obstacles of one world, seen from above, in metres."""

    # Corners and flags. The shape is to the left of each edge, so a hole runs clockwise.
    polygons: list[tuple[Array, int]]
    circles: Array  # Shape (circles, 4): x, y, radius, flags
    # x, y, radius and flags at time zero; then x, y of the orbit's centre, and rad/s about it.
    movers: Array = field(default_factory=lambda: np.zeros((0, 7)))
    sdf: ET.Element | None = None  # The <world> that it was sliced from, if any.
    grid: "Nav2Map | None" = None  # The map that it was traced from, if any.
    floor_height_m: float = 0.0  # The z that the robot stands at, in the frame of the SDF file.
    paths: "tuple[TimedPath, ...]" = ()  # Of actors and scripted models.
    extent: tuple[float, float, float, float] | None = None  # The bounds of an open floor.
    # For a robot with clouds: points (n, 3) on what its lidar misses. The edge of a drop has z = 0.
    off_plane: Array = field(default_factory=lambda: np.zeros((0, 3)))
    ground_m: float = 0.0  # The height of the ground beyond any drop, from the floor.

    @cached_property
    def segments(self) -> Array:
        """Every polygon edge, as a row of `shapes`."""
        if not self.polygons:
            return np.zeros((0, 6))
        rings, flags = zip(*self.polygons, strict=True)
        corners, counts = np.concatenate(rings), np.array([len(ring) for ring in rings])
        following = np.arange(1, len(corners) + 1)
        following[counts.cumsum() - 1] -= counts
        radii = np.zeros(len(corners))
        return np.column_stack([corners, corners[following], radii, np.repeat(flags, counts)])

    @cached_property
    def shapes(self) -> Array:
        """All that stands still, with shape (shapes, 6): x1, y1, x2, y2, radius and flags.

        Each is a segment grown by its radius. An edge has no radius, and a circle has no length.
        """
        return np.concatenate([self.segments, as_shapes(self.circles)])

    @cached_property
    def solids(self) -> Array:
        """Those of `shapes` that the body hits."""
        return self.shapes[self.shapes[:, 5].astype(int) & SOLID > 0]

    def shapes_at(self, time_s: float) -> Array:
        """Return `shapes`, and the moving obstacles where they are at this time."""
        if not len(self.movers):
            return self.shapes
        return np.concatenate([self.shapes, as_shapes(self.movers_at(time_s))])

    @cached_property
    def _index(self) -> Any:
        import shapely  # Slow to load, and small scenes do without it.

        return shapely.STRtree(shapely.linestrings(np.stack(extents(self.shapes), axis=1)))

    def near(self, x: float, y: float, reach_m: float) -> Array:
        """Return the `shapes` within reach, and perhaps a few more, from an index."""
        import shapely

        square = shapely.box(x - reach_m, y - reach_m, x + reach_m, y + reach_m)
        return self.shapes[self._index.query(square)]

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        """x_min, y_min, x_max, y_max of all that stands still; 5 m square if nothing does."""
        if self.extent:
            return self.extent
        # A keep-out mask may reach beyond a map's frame, which is its first polygon.
        points = self.polygons[0][0] if self.grid else np.concatenate(extents(self.shapes))
        if not len(points):  # An open floor reaches as far as its actors walk.
            corners = np.reshape(_EMPTY_BOUNDS, (2, 2))
            points = np.concatenate([corners, *(path.points[:, :2] for path in self.paths)])
        x_min, y_min = points.min(axis=0).tolist()
        x_max, y_max = points.max(axis=0).tolist()
        return x_min, y_min, x_max, y_max

    def enlarged(self, scale: float) -> "Scene":
        """Return a generated scene with every length times `scale`. Speeds stay as they are."""
        return replace(
            self,
            polygons=[(scale * corners, flags) for corners, flags in self.polygons],
            circles=self.circles * (scale, scale, scale, 1),
            movers=self.movers * (scale, scale, scale, 1, scale, scale, 1 / scale),
        )

    def movers_at(self, time_s: float) -> Array:
        """Return the moving obstacles at this time, laid out as `circles` is."""
        circles = self.movers[:, :4].copy()
        centre = self.movers[:, 4] + 1j * self.movers[:, 5]
        arm = circles[:, 0] + 1j * circles[:, 1] - centre
        place = centre + arm * np.exp(1j * self.movers[:, 6] * time_s)
        circles[:, 0], circles[:, 1] = place.real, place.imag
        return circles


def as_shapes(circles: Array) -> Array:
    """Return rows that begin with x, y, radius and flags as rows of `Scene.shapes`."""
    return np.concatenate([circles[:, :2], circles[:, :4]], axis=1)


def extents(shapes: Array) -> tuple[Array, Array]:
    """Return the least x and y, and the greatest, of each row of `Scene.shapes`."""
    starts, ends, radii = shapes[:, :2], shapes[:, 2:4], shapes[:, 4:5]
    return np.minimum(starts, ends) - radii, np.maximum(starts, ends) + radii


def rectangle(x: float, y: float, yaw: float, length: float, width: float) -> Array:
    """Return the corners of a rectangle centred on x and y, anticlockwise, with shape (4, 2)."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    return _UNIT_SQUARE @ [[length * cos, length * sin], [-width * sin, width * cos]] + (x, y)

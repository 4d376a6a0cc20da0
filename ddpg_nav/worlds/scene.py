"""A world as one robot meets it: flat shapes that its lidar sees or its body hits."""

import xml.etree.ElementTree as ET
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ddpg_nav.common import Array

SEEN, SOLID = 1, 2  # A kerb is only solid; a shape that widens downwards is one of each.
BOTH = SEEN | SOLID


@dataclass(frozen=True, eq=False)
class Scene:
    polygons: list[tuple[Array, int]]  # Convex counter-clockwise corners, and flags.
    circles: Array  # x, y, radius, flags
    # x, y, radius and flags at time zero; then x, y of the orbit's centre, and rad/s about it.
    movers: Array = field(default_factory=lambda: np.zeros((0, 7)))
    sdf: ET.Element | None = None  # The <world> that it was sliced from, if any.

    @cached_property
    def segments(self) -> Array:
        """Every polygon edge, as x1, y1, x2, y2, flags."""
        segments = np.empty((sum(len(corners) for corners, _ in self.polygons), 5))
        row = 0
        for corners, flags in self.polygons:
            edges = segments[row : row + len(corners)]
            edges[:, :2], edges[:-1, 2:4], edges[-1, 2:4] = corners, corners[1:], corners[0]
            edges[:, 4] = flags
            row += len(corners)
        return segments

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        """x_min, y_min, x_max, y_max of all that stands still; 5 m square if nothing does."""
        centres, radii = self.circles[:, :2], self.circles[:, 2:3]
        points = np.concatenate([self.segments[:, :2], centres - radii, centres + radii])
        if not len(points):
            return -2.5, -2.5, 2.5, 2.5
        (x_min, y_min), (x_max, y_max) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return x_min, y_min, x_max, y_max

    def movers_at(self, time_s: float) -> Array:
        """The moving obstacles as circles."""
        circles = self.movers[:, :4].copy()
        centre = self.movers[:, 4] + 1j * self.movers[:, 5]
        arm = circles[:, 0] + 1j * circles[:, 1] - centre
        place = centre + arm * np.exp(1j * self.movers[:, 6] * time_s)
        circles[:, 0], circles[:, 1] = place.real, place.imag
        return circles


_UNIT_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def rectangle(x: float, y: float, yaw: float, length: float, width: float) -> Array:
    cos, sin = np.cos(yaw), np.sin(yaw)
    return _UNIT_SQUARE @ [[length * cos, length * sin], [-width * sin, width * cos]] + (x, y)

"""The outline, from above, of the part of a convex SDF shape that lies between two heights."""

import itertools
import xml.etree.ElementTree as ET

import numpy as np
import shapely

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.sdf_poses import numbers, transformed

CONVEX = ("box", "cylinder", "sphere", "capsule", "ellipsoid", "cone")

_UPRIGHT_COSINE = 0.99999  # A cylinder whose axis is this near to vertical slices as a circle.
_CUBE = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_CUBE_SIDES = _CUBE[
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
]
_CUBE_TRIANGLES = np.vstack([_CUBE_SIDES[:, [0, 1, 2]], _CUBE_SIDES[:, [0, 2, 3]]])
# Round shapes that do not slice as circles are stood in for by points on a unit rim and dome.
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_RIM = np.c_[np.cos(_ANGLES), np.sin(_ANGLES), np.zeros_like(_ANGLES)]
_UP = np.array([0, 0, 1.0])
_DOME = np.vstack([np.cos(up) * _RIM + np.sin(up) * _UP for up in np.linspace(0, np.pi / 2, 6)])


def bounding_box(shape: ET.Element) -> Array:
    """Return the box around a shape in its own frame, as triangles of shape (12, 3, 3)."""
    return _CUBE_TRIANGLES * np.ptp(surface_points(shape), axis=0)


def outline_between(shape: ET.Element, pose: Array, low_m: float, high_m: float) -> Array | None:
    """Return a polygon's corners, or a circle's x, y and radius, or None if no part is there."""
    x, y, z = pose[:3, 3]
    _, radius_m, length_m = _dimensions(shape)
    if shape.tag == "sphere":
        squared = radius_m**2 - (z - np.clip(z, low_m, high_m)) ** 2
        return np.array([x, y, np.sqrt(squared)]) if squared > 0 else None
    if shape.tag == "cylinder" and abs(pose[2, 2]) > _UPRIGHT_COSINE:
        overlaps = z - length_m / 2 <= high_m and z + length_m / 2 >= low_m
        return np.array([x, y, radius_m]) if overlaps and radius_m > 0 else None
    return _hull_between(transformed(surface_points(shape), pose), low_m, high_m)


def surface_points(shape: ET.Element) -> Array:
    """Return points whose convex hull stands for a shape, as (points, 3) in its own frame."""
    size, radius_m, length_m = _dimensions(shape)
    top = length_m / 2 * _UP
    if shape.tag == "box":
        return _CUBE * size
    if shape.tag in ("ellipsoid", "sphere"):
        return np.vstack([_DOME, -_DOME]) * (radius_m if shape.tag == "sphere" else size)
    if shape.tag == "cone":
        return np.vstack([radius_m * _RIM - top, top])
    end = radius_m * (_DOME if shape.tag == "capsule" else _RIM) + top
    return np.vstack([end, -end])


def _dimensions(shape: ET.Element) -> tuple[list[float], float, float]:
    """Its size or radii, its radius and its length, with SDF's default of 1 m for each."""
    size = numbers(shape, "radii" if shape.tag == "ellipsoid" else "size", [1.0] * 3)
    (radius_m,) = numbers(shape, "radius", [1.0])
    (length_m,) = numbers(shape, "length", [1.0])
    if min(*size, radius_m, length_m) < 0:
        raise UserError(f"a {shape.tag} has a negative size")
    return size, radius_m, length_m


def _hull_between(corners: Array, low_m: float, high_m: float) -> Array | None:
    points = [corners[(corners[:, 2] >= low_m) & (corners[:, 2] <= high_m)]]
    for height in {low_m, high_m}:
        # The shape is convex, so every line from a corner below to one above lies within it.
        below = corners[corners[:, 2] < height, None]
        above = corners[None, corners[:, 2] > height]
        share = (height - below[..., 2:]) / (above - below)[..., 2:]
        points.append((below + share * (above - below)).reshape(-1, 3))
    hull = shapely.multipoints(np.concatenate(points)[:, :2]).convex_hull.simplify(1e-6)
    if hull.area < 1e-10:
        return None
    ring = hull.exterior
    outline = np.array(ring.coords)[:-1]
    return outline if ring.is_ccw else outline[::-1].copy()

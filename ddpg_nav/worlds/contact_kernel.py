"""The compiled distance between a robot's true footprint and a scene."""

import math

from ddpg_nav.perception.footprint import FARTHEST_CLEARANCE_M
from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.grid_kernels import squared_gap
from ddpg_nav.worlds.scene import SOLID

_FAR = 1e18  # Stands in for infinity, which fast maths does not have.


@jit.kernel(fastmath=True, inline="always")
def seen_from(pose: Array, x: float, y: float) -> tuple[float, float]:
    """Return a point as it is seen from a pose."""
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    x, y = x - pose[0], y - pose[1]
    return cos * x + sin * y, cos * y - sin * x


@jit.kernel(fastmath=True, error_model="numpy")
def polygon_gap(corners: Array, ax: float, ay: float, bx: float, by: float) -> float:
    """Return the distance from a convex polygon to the segment a-b, which may be a point."""
    nearest = _FAR
    inside = len(corners) > 2
    px, py = corners[-1, 0], corners[-1, 1]
    for k in range(len(corners)):
        qx, qy = corners[k, 0], corners[k, 1]
        # The edge p-q crosses the segment if the ends of each lie on both sides of the other.
        side_a = (qx - px) * (ay - py) - (qy - py) * (ax - px)
        side_b = (qx - px) * (by - py) - (qy - py) * (bx - px)
        side_p = (bx - ax) * (py - ay) - (by - ay) * (px - ax)
        side_q = (bx - ax) * (qy - ay) - (by - ay) * (qx - ax)
        if side_a * side_b < 0 and side_p * side_q < 0:
            return 0.0
        inside = inside and side_a >= 0
        nearest = min(
            nearest,
            squared_gap(qx, qy, ax, ay, bx, by),
            squared_gap(ax, ay, px, py, qx, qy),
            squared_gap(bx, by, px, py, qx, qy),
        )
        px, py = qx, qy
    return 0.0 if inside else math.sqrt(nearest)


@jit.kernel(fastmath=True, error_model="numpy")
def clearance(pose: Array, corners: Array, radius_m: float, reach_m: float, shapes: Array) -> float:
    """Return the distance in metres from a robot's footprint to the nearest solid shape.

    The footprint is `corners` grown by `radius_m`, and lies within `reach_m` of the centre.
    `shapes` are laid out as `Scene.shapes`.
    """
    x, y = pose[0], pose[1]
    # The shape nearest to the robot's centre bounds the search, and is quick to find.
    inset_m = math.hypot(corners[0, 0], corners[0, 1]) - radius_m
    squared = _FAR
    for k in range(len(shapes)):
        gap = squared_gap(x, y, shapes[k, 0], shapes[k, 1], shapes[k, 2], shapes[k, 3])
        squared = min(squared, gap if int(shapes[k, 5]) & SOLID else _FAR)
    nearest = min(FARTHEST_CLEARANCE_M, max(math.sqrt(squared) + inset_m, 0.0))

    for k in range(len(shapes)):
        ax, ay, bx, by, grown = shapes[k, 0], shapes[k, 1], shapes[k, 2], shapes[k, 3], shapes[k, 4]
        may_be_nearer = squared_gap(x, y, ax, ay, bx, by) < (nearest + reach_m + grown) ** 2
        if may_be_nearer and int(shapes[k, 5]) & SOLID:
            (ax, ay), (bx, by) = seen_from(pose, ax, ay), seen_from(pose, bx, by)
            gap_m = polygon_gap(corners, ax, ay, bx, by) - grown - radius_m
            nearest = max(min(nearest, gap_m), 0.0)
    return nearest

"""The compiled ray casting of a perfect lidar."""

import math

import numpy as np

from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.scene import SEEN

_TURN = 2 * math.pi
_NOTHING = np.float32(1e9)  # The range of a beam that hits nothing. Fast maths has no infinity.
_ROUGH_RAD = 1.5e-3  # The error of `_bearing`, at most.
_SLACK = np.float32(1e-6)  # Keeps a beam from slipping between two edges that meet on it.


@jit.kernel(fastmath=True, inline="always")
def _beams(low_rad: float, high_rad: float, per_rad: float, count: int) -> range:
    """Return the beams between two rough bearings, unsigned so that loops are vectorised."""
    first = min(max(math.ceil((low_rad - _ROUGH_RAD) * per_rad), 0), count)
    last = min(max(math.floor((high_rad + _ROUGH_RAD) * per_rad) + 1, first), count)
    return range(np.uint64(first), np.uint64(last))


@jit.kernel(fastmath=True, inline="always")
def _bearing(y: float, x: float) -> float:
    """Return arctan2 to within `_ROUGH_RAD`, from a polynomial, in a fifth of the time."""
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), 1e-30)
    angle = ratio * (0.995354 + ratio * ratio * (0.079331 * ratio * ratio - 0.288679))
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)


@jit.kernel(fastmath=True, inline="always")
def _cast_circle(
    ranges: Array, cx: float, cy: float, radius: float, per_rad: float, directions: Array
) -> None:
    """Shorten the ranges that meet a circle, whose centre is given in the first beam's frame."""
    squared = cx * cx + cy * cy
    if squared <= radius * radius:
        return
    middle = _bearing(cy, cx)
    half = _bearing(radius, math.sqrt(squared - radius * radius))
    x1, y1 = np.float32(cx), np.float32(cy)
    radius_squared = np.float32(radius * radius)
    for lap in range(2):
        turned = middle + lap * _TURN
        for beam in _beams(turned - half, turned + half, per_rad, len(ranges)):
            along = directions[0, beam] * x1 + directions[1, beam] * y1
            aside = directions[0, beam] * y1 - directions[1, beam] * x1
            inside = radius_squared - aside * aside  # Half the chord, squared.
            length = along - np.sqrt(max(inside, np.float32(0)))
            ranges[beam] = min(ranges[beam], length if inside >= 0 else _NOTHING)


@jit.kernel(fastmath=True, error_model="numpy")
def cast(
    ranges: Array, pose: tuple, step_rad: float, directions: Array, shapes: Array, discs: Array
) -> None:
    """Fill `ranges` with the true distances in metres to `shapes`, as in `Scene`, and to `discs`.

    `pose` is the lidar's x and y, and the yaw of its first beam. `directions` has shape (2, beams):
    each beam's cosine and sine, counted from the first. Each shape is moved into that frame, and
    tested against only the beams that it spans. A disc is x, y and a radius, which may be zero.
    """
    x, y, yaw = pose
    count = len(ranges)
    per_rad = 1 / step_rad
    ranges[:] = _NOTHING
    cos, sin = math.cos(yaw), math.sin(yaw)
    for k in range(len(discs)):
        if discs[k, 2] > 0:
            cx, cy = discs[k, 0] - x, discs[k, 1] - y
            cx, cy = cos * cx + sin * cy, cos * cy - sin * cx
            _cast_circle(ranges, cx, cy, discs[k, 2], per_rad, directions)

    for k in range(len(shapes)):
        if not int(shapes[k, 5]) & SEEN:
            continue
        ax, ay = shapes[k, 0] - x, shapes[k, 1] - y
        bx, by = shapes[k, 2] - x, shapes[k, 3] - y
        cross = ax * by - ay * bx
        ax, ay = cos * ax + sin * ay, cos * ay - sin * ax
        bx, by = cos * bx + sin * by, cos * by - sin * bx
        if shapes[k, 4] > 0:
            _cast_circle(ranges, ax, ay, shapes[k, 4], per_rad, directions)
        elif cross < 0:  # The edge faces the lidar.
            low = _bearing(by, bx)
            high = low + _bearing(-cross, ax * bx + ay * by)
            x1, y1, x2, y2 = np.float32(ax), np.float32(ay), np.float32(bx), np.float32(by)
            for lap in range(2):  # Bearings run from -pi, and beams from 0 to a full turn.
                for beam in _beams(low + lap * _TURN, high + lap * _TURN, per_rad, count):
                    to_a = directions[0, beam] * y1 - directions[1, beam] * x1
                    to_b = directions[0, beam] * y2 - directions[1, beam] * x2
                    hits = (to_a > -_SLACK) & (to_b < _SLACK)
                    length = np.float32(cross) / min(to_b - to_a, np.float32(-1e-12))
                    ranges[beam] = min(ranges[beam], length if hits else _NOTHING)

"""The compiled lidar. Each shape is drawn onto only the beams that it spans."""

import math

import numpy as np
from numba import njit

from ddpg_nav.common import Array
from ddpg_nav.worlds.scene import SEEN

_TURN = 2 * math.pi
_NOTHING = 1e9


@njit(cache=True, fastmath=True, inline="always")
def mover_at(movers: Array, k: int, time_s: float) -> tuple[float, float]:
    cos, sin = math.cos(movers[k, 6] * time_s), math.sin(movers[k, 6] * time_s)
    x, y = movers[k, 0] - movers[k, 4], movers[k, 1] - movers[k, 5]
    return movers[k, 4] + cos * x - sin * y, movers[k, 5] + sin * x + cos * y


@njit(cache=True, fastmath=True, inline="always")
def _beams(low_rad: float, high_rad: float, step_rad: float, count: int) -> range:
    # The slack keeps a beam from slipping between two edges that meet on it.
    first, last = math.ceil(low_rad / step_rad - 1e-7), math.floor(high_rad / step_rad + 1e-7)
    return range(max(first, 0), min(last + 1, count))


@njit(cache=True, fastmath=True, error_model="numpy")
def cast(
    ranges: Array,
    x: float,
    y: float,
    first_beam_rad: float,
    step_rad: float,
    directions: Array,
    segments: Array,
    circles: Array,
    movers: Array,
    time_s: float,
) -> None:
    """Fill `ranges` with true distances. `directions` holds cos and sin from the first beam."""
    count = len(ranges)
    ranges[:] = _NOTHING
    cos, sin = math.cos(first_beam_rad), math.sin(first_beam_rad)
    for k in range(len(segments)):
        ax, ay, bx, by = (
            segments[k, 0] - x,
            segments[k, 1] - y,
            segments[k, 2] - x,
            segments[k, 3] - y,
        )
        cross = ax * by - ay * bx
        if cross >= 0 or not int(segments[k, 4]) & SEEN:  # It faces away.
            continue
        ax, ay = cos * ax + sin * ay, cos * ay - sin * ax
        bx, by = cos * bx + sin * by, cos * by - sin * bx
        low = math.atan2(by, bx)
        high = low + math.atan2(-cross, ax * bx + ay * by)
        for turn in (0.0, _TURN):
            for beam in _beams(low + turn, high + turn, step_rad, count):
                facing = directions[0, beam] * (by - ay) - directions[1, beam] * (bx - ax)
                ranges[beam] = min(ranges[beam], cross / min(facing, -1e-12))
    for k in range(len(circles) + len(movers)):
        if k < len(circles):
            cx, cy, radius, flags = circles[k, 0], circles[k, 1], circles[k, 2], circles[k, 3]
        else:
            cx, cy = mover_at(movers, k - len(circles), time_s)
            radius, flags = movers[k - len(circles), 2], movers[k - len(circles), 3]
        cx, cy = cos * (cx - x) + sin * (cy - y), cos * (cy - y) - sin * (cx - x)
        squared = cx * cx + cy * cy
        if squared <= radius * radius or not int(flags) & SEEN:
            continue
        middle, half = math.atan2(cy, cx), math.asin(radius / math.sqrt(squared))
        for turn in (0.0, _TURN):
            for beam in _beams(middle - half + turn, middle + half + turn, step_rad, count):
                along = directions[0, beam] * cx + directions[1, beam] * cy
                depth = math.sqrt(max(radius * radius - squared + along * along, 0.0))
                ranges[beam] = min(ranges[beam], along - depth)


@njit(cache=True)
def spoil(
    ranges: Array, seed: int, noise_m: float, dropout: float, blind_m: float, max_m: float
) -> None:
    """Add noise, and turn what a real lidar would miss into +inf, too near or not.

    The draws depend on `seed` alone (SplitMix64), so an episode is the same in any batch.
    """
    for beam in range(len(ranges)):
        bits = np.uint64(seed) + np.uint64(beam + 1) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        draw = np.int64(bits ^ (bits >> np.uint64(31)))
        # Three uniform draws sum to a near-normal one, with a deviation of a half.
        bell = ((draw & 0xFFFF) + (draw >> 16 & 0xFFFF) + (draw >> 32 & 0xFFFF)) / 65536 - 1.5
        measured = ranges[beam] + 2 * noise_m * bell
        lost = (draw >> 48 & 0xFFFF) < dropout * 65536
        ranges[beam] = np.inf if lost or not blind_m <= measured <= max_m else measured

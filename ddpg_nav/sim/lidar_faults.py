"""The faults of real lidars, compiled. Each function changes one scan's ranges in place.

The draws depend on `seed` alone (SplitMix64), so an episode is the same in any batch.
"""

import math

import numpy as np

from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array

# A draw's 64 random bits make four uniform numbers of this many levels.
_LEVELS = 2**16
# Each fault has its own draws, which are numbered from these. No lidar has as many beams.
_NOISE, _EDGES, _FALSE_RETURNS, _LOST_RUN = range(1, 2**18, 2**16)
# A beam may mix two surfaces if the gap between them lies within these.
_MIXED_GAPS_M = (0.2, 2.0)


@jit.kernel(inline="always")
def _bits(seed: int, number: int) -> np.int64:
    bits = np.uint64(seed) + np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))


@jit.kernel(inline="always")
def _uniform(seed: int, number: int) -> tuple[float, float, float]:
    """Return three numbers from 0 up to 1."""
    bits = _bits(seed, number)
    return (
        (bits & 0xFFFF) / _LEVELS,
        (bits >> 16 & 0xFFFF) / _LEVELS,
        (bits >> 32 & 0xFFFF) / _LEVELS,
    )


@jit.kernel(error_model="numpy")
def skew(ranges: Array, turn_rad: float) -> None:
    """Bend a scan as if the robot had turned by `turn_rad` during one revolution of the lidar."""
    true, last = ranges.copy(), len(ranges) - 1
    for beam in range(len(ranges)):
        looks_at = beam + (beam - last / 2) * turn_rad / (2 * math.pi)
        ranges[beam] = true[min(max(int(looks_at + 0.5), 0), last)]


@jit.kernel(error_model="numpy")
def mix_edges(ranges: Array, seed: int, share: float) -> None:
    """At this share of the edges, put the beam that just passes between the two surfaces."""
    before_m = ranges[0]
    for beam in range(1, len(ranges)):
        range_m = ranges[beam]
        if _MIXED_GAPS_M[0] < abs(range_m - before_m) < _MIXED_GAPS_M[1]:
            chance, along, _ = _uniform(seed, _EDGES + beam)
            if chance < share:
                farther = beam if range_m > before_m else beam - 1
                ranges[farther] = before_m + along * (range_m - before_m)
        before_m = range_m


@jit.kernel(error_model="numpy")
def add_noise(
    ranges: Array, seed: int, noise_m: float, dropout: float, blind_m: float, max_m: float
) -> None:
    """Add noise, and turn what a real lidar would miss into +inf, too near or not."""
    scale_m = np.float32(2 * noise_m / _LEVELS)
    threshold = np.int32(math.ceil(dropout * _LEVELS))
    nearest, farthest = np.float32(blind_m), np.float32(max_m)
    for beam in range(len(ranges)):
        draw = _bits(seed, _NOISE + beam)
        # Three uniform draws sum to a near-normal one, with a deviation of a half.
        total = (draw & 0xFFFF) + (draw >> 16 & 0xFFFF) + (draw >> 32 & 0xFFFF)
        measured = ranges[beam] + scale_m * np.float32(np.int32(total - 3 * _LEVELS // 2))
        returned = np.int32(draw >> 48 & 0xFFFF) >= threshold
        valid = returned & (nearest <= measured) & (measured <= farthest)
        ranges[beam] = measured if valid else np.float32(np.inf)


@jit.kernel(error_model="numpy")
def lose_run(ranges: Array, seed: int, longest_beams: float) -> None:
    """Lose one run of up to this many beams, as on a dark or shiny patch."""
    place, length, _ = _uniform(seed, _LOST_RUN)
    first = int(place * len(ranges))
    ranges[first : first + int(length * longest_beams)] = np.inf


@jit.kernel(error_model="numpy")
def add_false_returns(ranges: Array, seed: int, count: float, blind_m: float, max_m: float) -> None:
    """End `count` beams on average in mid-air, as sunlight and dust do."""
    for index in range(math.ceil(count)):
        chance, place, along = _uniform(seed, _FALSE_RETURNS + index)
        beam = int(place * len(ranges))
        if chance < count - index and ranges[beam] > blind_m:
            ranges[beam] = blind_m + along * (min(ranges[beam], max_m) - blind_m)

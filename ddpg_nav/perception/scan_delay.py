"""Finds where a scan was taken, since it is older than the pose that comes with it.

Stamps undo what they can of that delay, and the tracker keeps the one estimate of the rest. With
the wrong delay, two scans in a row fail to line up whenever the robot's velocity changes. Here the
new returns are fitted to the last scan's surfaces. On an open floor, the tracks have to tell.

Points are complex numbers x + iy, in metres. The simulator compiles these functions.
"""

import cmath

import numpy as np

from ddpg_nav.perception.range_image import BIN_RAD, BINS, DIRECTIONS
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.records import Record

# The robot's motion in one step: its pose, its velocity, and its mean velocity since the last.
MOTION = np.dtype(
    [(name, float) for name in ("x", "y", "yaw", "mps", "radps", "mean_mps", "mean_radps")],
    align=True,
)
# The first guess at the delay.
USUAL_DELAY_S = 0.06
# The weight of that guess, which is the inverse of its variance.
FIRST_WEIGHT = 0.06**-2
# The estimate stays between these. On a robot, most of the delay has been undone already.
_DELAYS_S = (-0.1, 0.3)
# Each step keeps this share of the evidence so far.
_MEMORY = 0.98
# Every second bin of the new scan is enough.
_STRIDE = 2
_FARTHEST_M = 8.0
# Neighbouring bins are one surface if their ranges differ by less than this share.
_SURFACE_SHARE = 0.15
# The standard deviation of a return's distance from its surface.
_NOISE_M = 0.04
# A return that is farther than this from a surface lies on something else.
_OUTLIER_M = 0.15

ScanPose = tuple[complex, complex, float, float]  # The position, the heading, m/s and rad/s.


def scan_pose(motion: Record, delay_s: float, period_s: float) -> ScanPose:
    """Return the pose `delay_s` before the end of a step's `MOTION`, and the velocity since."""
    share = min(max(delay_s / period_s, 0.0), 1.0)
    mps = motion["mps"] + share * (motion["mean_mps"] - motion["mps"])
    radps = motion["radps"] + share * (motion["mean_radps"] - motion["radps"])
    heading = cmath.rect(1.0, motion["yaw"] - radps * delay_s)
    return complex(motion["x"], motion["y"]) - heading * mps * delay_s, heading, mps, radps


def surface_evidence(
    older: Array, then: ScanPose, newer: Array, now: ScanPose
) -> tuple[float, float]:
    """Return the weight and the pull of a least-squares fit of one range image to an older one.

    The pull over the weight is the change of the delay that would line the two up best.
    """
    turn, origin = now[1] * then[1].conjugate(), (now[0] - then[0]) * then[1].conjugate()
    bins = _STRIDE * np.flatnonzero(newer[::_STRIDE] < _FARTHEST_M)
    rays = turn * newer[bins] * DIRECTIONS[bins]
    points = origin + rays  # As the older scan saw them.

    # Each one's surface is the line between the older returns on either side.
    lefts = (np.angle(points) / BIN_RAD + (BINS + 1) / 2).astype(np.int64) % BINS
    left_m = np.minimum(older[lefts], _FARTHEST_M)
    right_m = np.minimum(older[lefts - 1], 2 * _FARTHEST_M)
    starts = right_m * DIRECTIONS[lefts - 1]
    along = left_m * DIRECTIONS[lefts] - starts
    across = np.conj(along) / np.maximum(np.abs(along), 1e-9)
    errors_m = ((points - starts) * across).imag
    is_surface = (left_m < _FARTHEST_M) & (np.abs(left_m - right_m) < _SURFACE_SHARE * left_m)

    moves = then[2] - turn * now[2] + 1j * (then[3] * points - now[3] * rays)
    by_delay = (moves * across).imag * (is_surface & (np.abs(errors_m) < _OUTLIER_M))
    return (by_delay**2).sum() / _NOISE_M**2, -(by_delay * errors_m).sum() / _NOISE_M**2


def refined(delay_s: float, weight: float, new_weight: float, pull: float) -> tuple[float, float]:
    """Return the estimate of the delay and its weight, after one more step's evidence."""
    weight = max(_MEMORY * weight, FIRST_WEIGHT) + new_weight
    return min(max(delay_s + pull / weight, _DELAYS_S[0]), _DELAYS_S[1]), weight

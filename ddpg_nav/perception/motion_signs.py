"""The two signs that a thing has really moved: its place was free, or its old place is free now.

A track's velocity alone shows little, since the visible part of a fixed thing shifts too. The
simulator compiles these functions, so they keep to what Numba knows.
"""

import cmath
import math
from typing import NamedTuple

from ddpg_nav.perception.range_image import BIN_RAD, BINS
from ddpg_nav.perception.scan_delay import ScanPose
from ddpg_nav.util.records import Record, Rows

# An earlier scan must have seen this far past a place, plus `_FREE_MARGIN_SHARE` of its range.
_FREE_MARGIN_M = 0.045
_FREE_MARGIN_SHARE = 0.02
# The scans' delay is never known better than this.
_LEAST_DELAY_SPREAD_S = 0.015
# A beam was taken about this long before or after the middle of its scan.
_SKEW_S = 0.015
# This bounds the work after a jump of the odometry.
_WILDEST_RAD = 0.6
# A thing is going away if it is faster than this along the ray, and mostly moves along it.
_AWAY_MPS = 0.2
_AWAY_SHARE = 0.7
# A thing's return lies this near to its centre.
_OWN_RETURN_M = 0.3
# The newest scan must see this far past a thing's old return.
_LEFT_M = 0.08
# A return that is this far in front of a place is something else, such as a door's frame.
_IN_FRONT_M = 0.5


class Scans(NamedTuple):
    """One robot's newest range image and two earlier ones, each with where it was taken."""

    newest: tuple[Rows, ScanPose]
    earlier: tuple[tuple[Rows, ScanPose], tuple[Rows, ScanPose]]
    age_s: float  # Of the first of the earlier ones.
    delay_spread_s: float  # The standard deviation of the estimate of their delay.
    max_range_m: float


def was_free(scans: Scans, detection: Record) -> bool:
    """Tell whether an earlier scan saw through the place of either end of a detection."""
    spread_s = max(scans.delay_spread_s, _LEAST_DELAY_SPREAD_S)
    image, (origin, heading, mps, radps) = scans.newest
    for old_image, (old_origin, old_heading, old_mps, old_radps) in scans.earlier:
        # An error in the delay matters as much as the robot's velocity has changed since.
        margin_m = _FREE_MARGIN_M + spread_s * abs(mps * heading - old_mps * old_heading)
        blur_rad = (spread_s + _SKEW_S) * abs(radps - old_radps)
        reach = 1 + int(min(blur_rad, _WILDEST_RAD) / BIN_RAD + 0.5)
        for end in (detection["first_bin"] % BINS, detection["last_bin"] % BINS):
            place = origin + heading * cmath.rect(image[end], (end + 0.5) * BIN_RAD - math.pi)
            range_m, bearing_rad = cmath.polar((place - old_origin) / old_heading)
            past_m = range_m * (1 + _FREE_MARGIN_SHARE) + margin_m
            seen_m = seen_towards(old_image, bearing_rad, reach, 0.0)
            if past_m < seen_m < math.inf and range_m < scans.max_range_m:
                return True
    return False


def has_left(scans: Scans, track: Record) -> bool:
    """Tell whether a track goes away, and the newest scan sees through its earlier return.

    Someone who walks away hides the ground ahead of them, so `was_free` tells nothing of them.
    """
    velocity = track["velocity"]
    image, (origin, heading, _, _) = scans.earlier[0]
    ray = track["position"] - scans.age_s * velocity - origin
    outwards = ray / (abs(ray) + 1e-9)
    if (velocity * outwards.conjugate()).real < max(_AWAY_MPS, _AWAY_SHARE * abs(velocity)):
        return False
    seen_m = seen_towards(image, cmath.phase(ray / heading), 1, abs(ray) - _IN_FRONT_M)
    if abs(seen_m - abs(ray)) > _OWN_RETURN_M:
        return False
    old_return = origin + outwards * seen_m
    image, (origin, heading, _, _) = scans.newest
    range_m, bearing_rad = cmath.polar((old_return - origin) / heading)
    return range_m + _LEFT_M < seen_towards(image, bearing_rad, 1, range_m - _IN_FRONT_M) < math.inf


def seen_towards(image: Rows, bearing_rad: float, reach: int, beyond_m: float) -> float:
    """Return an image's least range within `reach` bins of a bearing, which may straddle bins.

    A return that is not `beyond_m` counts only in the bearing's own bin.
    """
    middle = int((bearing_rad + math.pi) / BIN_RAD)
    least_m = image[middle % BINS]
    for k in range(middle - reach, middle + reach + 1):
        if image[k % BINS] > beyond_m:
            least_m = min(least_m, image[k % BINS])
    return least_m

"""Finds the things in a range image that are small enough to move: bodies, and pairs of legs.

Points are complex numbers x + iy, in metres in the robot's frame. The simulator compiles these
functions, so they keep to what Numba knows.
"""

import numpy as np

from ddpg_nav.perception.legs import ENOUGH_EVIDENCE
from ddpg_nav.perception.range_image import BIN_RAD, BINS, DIRECTIONS
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.records import Record, Rows, unpacked

DETECTION = np.dtype(
    [
        ("centre", complex),
        ("width_m", float),
        ("dwell_s", float),  # For how long something has stood there. The tracker fills it in.
        ("first_bin", int),
        ("last_bin", int),  # Past the last bin of the image, the count goes on.
        ("is_legs", bool),
        ("is_occluded", bool),  # Something nearer may hide a part of it.
        # `legs.py` fills in the rest.
        ("to_lidar", complex),  # The direction from the centre to the lidar.
        ("legs", int),  # How many legs it shows from there, or 0 if that cannot be told.
        ("evidence", float, len(ENOUGH_EVIDENCE)),  # What this sighting adds to that of a track.
        ("to_body", complex),  # From the centre to the middle of a walker, if it is one.
        ("body_noise_m", float),  # The standard deviation of that.
    ],
    align=True,
)

_GAP_M = 0.08  # Two returns are one surface if they are nearer to each other than this,
_GAP_SHARE = 0.045  # plus this share of their range, which is about one bin.
_MOST_MISSING_BINS = 1  # Within one surface.
_WIDEST_M = 0.8  # Anything wider is a wall or furniture.
_WIDEST_LEG_M = 0.145
_LONGEST_STRIDE_M = 0.5
_MOST_SEGMENTS_BETWEEN_LEGS = 2
_CENTRE_DEPTH = 0.39  # A disc's centre lies this share of its width behind its mean return.
# A wall is looked for in each of these pairs of bins beside a return, since a beam may be lost.
_BESIDE = ((1, 2), (1, 3), (2, 3), (-1, -2), (-1, -3), (-2, -3))
# The return may be out of line with them by this many bins.
_OUT_OF_LINE = 0.4


def detect(image: Array, max_range_m: float, found: Rows) -> int:
    """Fill `found`, which has `BINS` records of `DETECTION`, and return how many there are."""
    segments = split(image, max_range_m, found)
    count = 0
    for index in range(segments):
        detection = found[index]
        if not 0 < detection["width_m"] < _WIDEST_M:
            continue
        pair_legs(found, index, segments)
        first, last = detection["first_bin"], detection["last_bin"]
        if first == last and continues_a_wall(image, first):
            continue
        hidden_before = image[(first - 1) % BINS] < image[first % BINS]
        hidden_after = image[(last + 1) % BINS] < image[last % BINS]
        detection["is_occluded"] = hidden_before or hidden_after
        found[count] = detection
        count += 1
    return count


def split(image: Array, max_range_m: float, found: Rows) -> int:
    """Cut the returns into segments wherever they leave a gap, and return how many there are."""
    # It begins in the farthest bin, so that nothing small is cut in two where the circle closes.
    start = int(image.argmax())
    count = returns = last_bin = 0
    first_point = last_point = total = 0j
    ranges_m, directions = unpacked(image), unpacked(DIRECTIONS)
    for k in range(start, start + BINS):
        range_m = float(ranges_m[k % BINS])
        if range_m >= max_range_m:
            continue
        point = range_m * directions[k % BINS]
        step = point - last_point
        widest_gap_m = _GAP_M + (_GAP_SHARE + (k - last_bin - 1) * BIN_RAD) * range_m
        too_far = step.real**2 + step.imag**2 > widest_gap_m**2
        if not count or too_far or k - last_bin > 1 + _MOST_MISSING_BINS:
            if count:
                close_segment(found[count - 1], first_point, last_point, total / returns, last_bin)
            found[count]["first_bin"] = k
            count += 1
            first_point, total, returns = point, 0j, 0
        last_point, last_bin = point, k
        total += point
        returns += 1
    if count:
        close_segment(found[count - 1], first_point, last_point, total / returns, last_bin)
    return count


def close_segment(
    segment: Record, first: complex, last: complex, mean: complex, last_bin: int
) -> None:
    """Note the width and the centre of a segment, from its two ends and its mean return."""
    range_m = abs(mean) + 1e-9
    width_m = abs(last - first) + range_m * BIN_RAD
    if last_bin - segment["first_bin"] > BINS // 3:  # It bends round the robot.
        width_m = _WIDEST_M
    segment["centre"] = mean * (1 + _CENTRE_DEPTH * min(width_m, range_m) / range_m)
    segment["width_m"] = width_m
    segment["last_bin"] = last_bin
    segment["is_legs"] = False


def is_thinner(segment: Record, than_m: float) -> bool:
    """Tell whether a segment may be this thin. Every width may be out by that of one bin."""
    return bool(0 < segment["width_m"] < than_m + abs(segment["centre"]) * BIN_RAD)


def continues_a_wall(image: Array, k: int) -> bool:
    """Tell whether the return in bin `k` is in line with two nearer ones beside it.

    Far along a corridor, a wall's returns lie so far apart that each is a segment. They slide along
    the wall as the robot drives, and would pass for walkers.
    """
    range_m = float(image[k % BINS])
    for inner, outer in _BESIDE:
        inner_m, outer_m = float(image[(k + inner) % BINS]), float(image[(k + outer) % BINS])
        if 0 < outer_m < inner_m < range_m:
            # Along a straight wall, the inverse of the range changes evenly from bin to bin.
            change = (1 / outer_m - 1 / inner_m) / abs(outer - inner)
            if abs(1 / inner_m - abs(inner) * change - 1 / range_m) < _OUT_OF_LINE * change:
                return True
    return False


def pair_legs(found: Rows, index: int, count: int) -> None:
    """Join a leg with the nearest of the next few, whose width then becomes zero."""
    leg = found[index]
    if not is_thinner(leg, _WIDEST_LEG_M):
        return
    partner, stride_m = index, _LONGEST_STRIDE_M
    for other in range(index + 1, min(index + 2 + _MOST_SEGMENTS_BETWEEN_LEGS, count)):
        distance_m = abs(found[other]["centre"] - leg["centre"])
        if distance_m < stride_m and is_thinner(found[other], _WIDEST_LEG_M):
            partner, stride_m = other, distance_m
    if partner != index:
        leg["centre"] = (leg["centre"] + found[partner]["centre"]) / 2
        leg["last_bin"] = found[partner]["last_bin"]
        leg["is_legs"] = True
        found[partner]["width_m"] = 0

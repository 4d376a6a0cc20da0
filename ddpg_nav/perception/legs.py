"""Tells a pair of legs from furniture by its shape, and finds the middle of a walker.

So someone who stands is a person too, a chair is none, and a track does not swing with the legs.
Two small networks look at the beams around a detection, one for each job. From nearby, the same
beams also tell how many legs show.
`benchmarks/train_legs.py` trains them on the built-in simulator's scans.
Points are complex numbers x + iy, in metres in the robot's frame. The simulator compiles
`count_legs`, so that keeps to what Numba knows.
"""

import cmath
import math
from functools import cache

import numpy as np

from ddpg_nav.config.robot import Lidar
from ddpg_nav.perception.scan import Scan, beams_towards, is_valid
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.files import shipped
from ddpg_nav.util.records import Rows, unpacked

# Farther from the lidar than this, too few beams meet a leg.
FARTHEST_M = 5.5
# A track sums up evidence of being each of these: a person, a thin post, at least one leg, and a
# clear pair of legs. From the side one leg hides the other, and a pillar of its size looks alike.
PERSON, POST, LEG, CLEAR_PAIR = range(4)
# With this much, the track is one.
ENOUGH_EVIDENCE = (4.0, 1.5, 4.0, 4.0)
MOST_EVIDENCE = 14.0
# The first network has an output for the first three. This is the one that each goes by,
_OUTPUTS = [PERSON, POST, LEG, PERSON]
# and this is added to its log odds. To miss a person is worse than to see one too many.
_PRIOR_ODDS = np.array([0.8, 0.0, 2.0, -1.0])
# A sighting adds the network's log odds, up to this much.
_MOST_A_SIGHTING = 4.0
# Odds against count in full only at this size, since from the side one leg hides the other.
_CLEAR_ODDS = 3.0
# Each network sees the beams that pass the detection's centre at these distances.
_HALF_WIDTH_M = 0.45
_ACROSS_M = np.linspace(-_HALF_WIDTH_M, _HALF_WIDTH_M, 41, dtype=np.float32)
# It sees ranges up to this much nearer or farther than that centre.
_DEPTH_M = 0.4
BODY_UNIT_M = 0.1  # The unit of the second network's outputs.
_ACROSS_STEP_M = float(_ACROSS_M[1] - _ACROSS_M[0])
# Both legs lie within this distance of a detection's centre, even if that is one leg's.
_STANCE_M = 0.28
# The edge of a leg lies at least this much nearer than the leg that shows behind it.
_LEG_STEP_M = 0.08
# Returns that span less than this are of one leg, even if lost beams part them.
_ONE_LEG_M = 0.17
# Neither leg of a pair is thicker than this.
_THICKEST_LEG_M = 0.21
# Legs are counted while the beams pass them at most this far apart.
_FINE_M = 0.028


def rays_to(centres: Array, scan: Scan, lidar: Lidar) -> Array:
    """Return the way from the lidar to each centre."""
    return centres - complex(*(scan.mount or lidar.mount)[:2])


def cutouts(scan: Scan, lidar: Lidar, rows: Array, centres: Array) -> Array:
    """Return the networks' inputs for each centre, from its row of a scan's (robots, beams)."""
    rays = rays_to(centres, scan, lidar)[:, None].astype(np.complex64)
    ranges_m, step_rad = np.abs(rays) + 1e-6, abs(scan.angle_increment)
    beams = beams_towards(scan, lidar, np.angle(rays) + _ACROSS_M / ranges_m)
    valid_m = np.where(is_valid(scan), np.asarray(scan.ranges, np.float32), np.inf)
    seen_m = valid_m.take(rows[:, None] * valid_m.shape[1] + beams)
    is_missing = (beams < 0) | (seen_m == np.inf)
    depths = np.where(is_missing, 1, np.clip((seen_m - ranges_m) / _DEPTH_M, -1, 1))
    coarseness = step_rad * ranges_m / _ACROSS_STEP_M
    return np.hstack([depths, is_missing, coarseness, ranges_m / FARTHEST_M], dtype=np.float32)


def count_legs(inputs: Array, counts: Array) -> None:
    """Fill `counts` with the legs that each row of `cutouts` shows: 1, 2, or 0 if unclear."""
    for row in range(len(inputs)):
        is_fine = inputs[row, -2] * _ACROSS_STEP_M < _FINE_M
        counts[row] = legs_in(unpacked(inputs[row])) if is_fine else 0


def legs_in(cutout: Rows) -> int:
    """Count the runs of neighbouring beams that end near the centre, at about the same depth."""
    beams, range_m = len(_ACROSS_M), cutout[-1] * FARTHEST_M
    ray = cmath.rect(1.0, -_HALF_WIDTH_M / range_m)
    turn = cmath.rect(1.0, _ACROSS_STEP_M / range_m)
    runs, most = 0, 2
    left_m = near_m = math.inf  # These four are the box around the returns of all the runs.
    right_m = far_m = -math.inf
    first, last_depth, was_near, was_joined = 0j, 0.0, False, False
    for k in range(beams):
        # A lost beam takes its neighbour's depth, or it would cut a leg in two.
        depth = float(cutout[(k - 1) % beams] if cutout[beams + k] else cutout[k])
        point = (range_m + _DEPTH_M * depth) * ray - range_m
        is_near = point.real**2 + point.imag**2 < _STANCE_M**2
        is_smooth = k > 0 and _DEPTH_M * abs(depth - last_depth) < _LEG_STEP_M
        is_joined = is_near and was_near and is_smooth
        runs += is_joined and not was_joined
        first = first if is_joined else point
        if is_near:
            near_m, far_m = min(near_m, point.real), max(far_m, point.real)
            left_m, right_m = min(left_m, point.imag), max(right_m, point.imag)
        # A run that goes on beyond the stance, or is too long for a leg, is no part of a pair.
        goes_on = is_near != was_near and is_smooth and max(abs(depth), abs(last_depth)) < 1
        if goes_on or (is_joined and abs(point - first) > _THICKEST_LEG_M):
            most = 1
        ray, last_depth, was_near, was_joined = ray * turn, depth, is_near, is_joined
    if math.hypot(far_m - near_m, right_m - left_m) < _ONE_LEG_M:
        runs = min(runs, 1)
    return runs if runs <= most else 0


@cache
def _layers(network: str) -> list[tuple[Array, Array]]:
    with np.load(shipped("models") / f"{network}.npz") as file:
        return [(file[f"weight{k}"], file[f"bias{k}"]) for k in range(len(file) // 2)]


def _outputs(network: str, inputs: Array) -> Array:
    for weight, bias in _layers(network):
        outputs = inputs @ weight.T + bias
        inputs = np.maximum(outputs, 0)
    return outputs


def evidence_in(inputs: Array, centres: Array) -> Array:
    """Return what each row of `cutouts` adds to a track's evidence, with shape (rows, 4)."""
    odds = _outputs("legs", inputs)[:, _OUTPUTS] + _PRIOR_ODDS
    added = np.where(odds > 0, np.minimum(odds, _MOST_A_SIGHTING), -(odds**2) / _CLEAR_ODDS)
    return added * (np.abs(centres) < FARTHEST_M)[:, None]


def bodies_in(inputs: Array, centres: Array) -> tuple[Array, Array]:
    """Return the way from each centre to the middle of a walker, and its standard deviation."""
    # A product's last digits depend on the size of the batch. Spare ones are dropped for that.
    along, across, log_noise = _outputs("bodies", inputs.astype(float)).round(3).T
    rays = np.exp(1j * np.angle(centres))
    return BODY_UNIT_M * (along + 1j * across) * rays, BODY_UNIT_M * np.exp(log_noise)

"""Tells a pair of legs from furniture by its shape, and finds the middle of a walker.

So someone who stands is a person too, a chair is none, and a track does not swing with the legs.
Two small networks look at the beams around a detection, one for each job. From nearby, the same
beams also tell how many legs show.
`benchmarks/train_legs.py` trains them on the built-in simulator's scans.
Points are complex numbers x + iy, in metres in the robot's frame.
"""

from functools import cache

import numpy as np

from ddpg_nav.config.robot import Lidar
from ddpg_nav.perception.scan import Scan, beams_towards, is_valid
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.files import shipped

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
_ACROSS_M = np.linspace(-0.45, 0.45, 41, dtype=np.float32)
# It sees ranges up to this much nearer or farther than that centre.
_DEPTH_M = 0.4
BODY_UNIT_M = 0.1  # The unit of the second network's outputs.
_ACROSS_STEP_M = _ACROSS_M[1] - _ACROSS_M[0]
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


def legs_in(inputs: Array) -> Array:
    """Return how many legs each row of `cutouts` shows: 1, 2, or 0 if that cannot be told."""
    is_fine = inputs[:, -2] * _ACROSS_STEP_M < _FINE_M
    counts = np.zeros(len(inputs), int)
    counts[is_fine] = _count_legs(inputs[is_fine])
    return counts


def _count_legs(inputs: Array) -> Array:
    """Do the work of `legs_in` for rows whose beams lie close enough together."""
    depths, is_missing = np.split(inputs[:, :-2], 2, axis=1)
    ranges_m = inputs[:, -1:] * FARTHEST_M
    # A lost beam takes its neighbour's depth, or it would cut a leg in two.
    depths_m = _DEPTH_M * np.where(is_missing, np.roll(depths, 1, axis=1), depths)
    from_centre = (ranges_m + depths_m) * np.exp(1j * _ACROSS_M / ranges_m) - ranges_m
    is_near = np.abs(from_centre) < _STANCE_M
    # A leg is a run of neighbouring beams that end near the centre, at about the same depth.
    is_smooth = np.abs(np.diff(depths_m)) < _LEG_STEP_M
    is_joined = is_near[:, 1:] & is_near[:, :-1] & is_smooth
    runs = (np.diff(is_joined.astype(int), prepend=0) > 0).sum(axis=1)
    runs = np.where(_span_m(from_centre, is_near) < _ONE_LEG_M, np.minimum(runs, 1), runs)
    # A run that goes on beyond the stance, or is too long for a leg, is no part of a pair.
    is_in_view = np.abs(depths_m) < _DEPTH_M
    goes_on = np.diff(is_near) & is_smooth & is_in_view[:, 1:] & is_in_view[:, :-1]
    is_too_long = _longest_run_m(from_centre, is_joined) > _THICKEST_LEG_M
    most = np.where(goes_on.any(axis=1) | is_too_long, 1, 2)
    return np.where(runs <= most, runs, 0)


def _longest_run_m(points: Array, is_joined: Array) -> Array:
    """Return how far each row's points lie, at most, from the first of their run.

    `is_joined` tells whether each point but the first belongs to the run of the one before.
    """
    starts = np.maximum.accumulate(np.where(is_joined, 0, np.arange(1, points.shape[1])), axis=1)
    return np.abs(points[:, 1:] - np.take_along_axis(points, starts, axis=1)).max(axis=1)


def _span_m(points: Array, is_counted: Array) -> Array:
    """Return the diagonal of the box around each row's counted points."""
    first = np.take_along_axis(points, is_counted.argmax(axis=1, keepdims=True), axis=1)
    counted = np.where(is_counted, points, first)
    return np.hypot(np.ptp(counted.real, axis=1), np.ptp(counted.imag, axis=1))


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

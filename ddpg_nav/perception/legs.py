"""Tells a pair of legs from furniture by its shape, and a thin post from a walker's leg.

So someone who stands is a person too, and a chair is none. A small network looks at the beams
around a detection. `benchmarks/train_legs.py` trains it on the built-in simulator's scans.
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
_MOST_EVIDENCE = 14.0
# The network has an output for the first three. This is the one that each goes by,
_OUTPUTS = [PERSON, POST, LEG, PERSON]
# and this is added to its log odds. To miss a person is worse than to see one too many.
_PRIOR_ODDS = np.array([0.8, 0.0, 2.0, -1.0])
# A sighting adds the network's log odds, up to this much.
_MOST_A_SIGHTING = 4.0
# Odds against count in full only at this size, since from the side one leg hides the other.
_CLEAR_ODDS = 3.0
# The network sees the beams that pass the detection's centre at these distances.
_ACROSS_M = np.linspace(-0.45, 0.45, 41, dtype=np.float32)
# It sees ranges up to this much nearer or farther than that centre.
_DEPTH_M = 0.4


def cutouts(scan: Scan, lidar: Lidar, rows: Array, centres: Array) -> Array:
    """Return the network's inputs for each centre, from its row of a scan's (robots, beams)."""
    rays = (centres - complex(*(scan.mount or lidar.mount)[:2]))[:, None].astype(np.complex64)
    ranges_m, step_rad = np.abs(rays) + 1e-6, abs(scan.angle_increment)
    beams = beams_towards(scan, lidar, np.angle(rays) + _ACROSS_M / ranges_m)
    valid_m = np.where(is_valid(scan), np.asarray(scan.ranges, np.float32), np.inf)
    seen_m = valid_m.take(rows[:, None] * valid_m.shape[1] + beams)
    is_missing = (beams < 0) | (seen_m == np.inf)
    depths = np.where(is_missing, 1, np.clip((seen_m - ranges_m) / _DEPTH_M, -1, 1))
    coarseness = step_rad * ranges_m / (_ACROSS_M[1] - _ACROSS_M[0])
    return np.hstack([depths, is_missing, coarseness, ranges_m / FARTHEST_M], dtype=np.float32)


@cache
def _layers() -> list[tuple[Array, Array]]:
    with np.load(shipped("models") / "legs.npz") as file:
        return [(file[f"weight{k}"], file[f"bias{k}"]) for k in range(len(file) // 2)]


def log_odds(inputs: Array) -> Array:
    """Return the log odds of `PERSON`, `POST` and `LEG` for each row of `cutouts`."""
    for weight, bias in _layers():
        outputs = inputs @ weight.T + bias
        inputs = np.maximum(outputs, 0)
    return outputs


def with_sighting(evidence: Array, inputs: Array) -> Array:
    """Return the evidence of some tracks, of shape (tracks, 4), after one more sighting of each."""
    odds = log_odds(inputs)[:, _OUTPUTS] + _PRIOR_ODDS
    added = np.where(odds > 0, np.minimum(odds, _MOST_A_SIGHTING), -(odds**2) / _CLEAR_ODDS)
    return np.clip(evidence + added, 0, _MOST_EVIDENCE)

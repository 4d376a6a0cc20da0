"""What the look-ahead's manoeuvres risk, where each comes nearest to each person.

People are expected to walk straight on, but the farther they walk, the less sure their place is.
The cost follows the chance of a contact, and so nearly levels off. With a steeper one, the
robot would rather graze two people for certain than hope that one of them makes way.

Points are complex numbers x + iy, in metres in the robot's frame. Costs are in seconds of delay.
The numbers were chosen on validation episodes.
"""

import numpy as np

from ddpg_nav.util.arrays import Array

_CONTACT_COST = 40.0  # Of one that is sure, and about to happen.
_MOVING_SHARE = 0.8  # It costs this share more for each m/s of the robot,
_DEPTH_SHARE = 0.5  # and this share more for each metre of overlap.
_FORESIGHT_S = 6.0  # One that is this far ahead costs 1 / e as much.
_CLOSE_COST = 6.0  # For passing with no gap, even where that is safe.
_CLOSE_M = 0.8  # That cost has faded to nothing at this gap.
_BODY_SHARE = 0.87  # Of a track's radius, which is that of a large person.

_SPREAD_M = 0.13  # The standard deviation of someone's place now.
# It grows by these shares of their way: along it, across it, and across it for someone who crosses
# the robot's way, and so may turn into that.
_ALONG, _ACROSS, _TURNING_IN = 0.2, 0.095, 0.1
# For someone who stands it grows at the first of these speeds. That fades out by the second.
_SETTING_OFF_MPS, _UNDER_WAY_MPS = 0.22, 0.6


def contact_costs(
    places: Array,
    moves: Array,
    counts: Array,
    times_s: Array,
    people: Array,
    subgoals: Array,
    radius_m: float,
) -> Array:
    """Return the cost of each manoeuvre, with shape (robots, manoeuvres).

    The first three have shape (steps, robots, manoeuvres): where a robot of `radius_m` is after
    each step, how it moved in that, and whether the step counts. `times_s` has shape (steps, 1, 1),
    and is evenly spaced. `people` are from `track_report.seen_from`.
    """
    step_s = times_s[1] - times_s[0]
    # These have shape (people, robots, 1), and all that follows (people, robots, manoeuvres).
    starts, velocities, radii_m = people.astype(np.complex64).T[..., None]
    apart = starts + velocities * times_s[:, None] - places[:, None]
    nearest = np.where(counts[:, None], apart.real**2 + apart.imag**2, np.inf).argmin(axis=0)
    time_s, move = times_s.take(nearest), np.take_along_axis(moves, nearest, axis=0)
    miss = _nearest_on(np.take_along_axis(apart, nearest[None], 0)[0], velocities * step_s - move)

    gap_m = np.abs(miss) - radius_m - _BODY_SHARE * radii_m.real
    spread_m = np.hypot(_SPREAD_M, time_s * _straying_mps(velocities, miss, subgoals[:, None]))
    hit = _chance_below(-gap_m / spread_m) + _DEPTH_SHARE * np.maximum(-gap_m, 0)
    costs = _CONTACT_COST * hit * (1 + _MOVING_SHARE * np.abs(move) / step_s)
    costs += _CLOSE_COST * (1 - gap_m / _CLOSE_M).clip(0, 1) ** 2
    # It fades to nothing, or waiting would pay by putting a meeting just out of sight.
    urgency = np.exp(-time_s / _FORESIGHT_S) * (1 - ((nearest + 0.5) / len(times_s)) ** 4)
    return (costs * urgency * (radii_m != 0)).sum(axis=0)


def _nearest_on(middle: Array, line: Array) -> Array:
    """Return the point of a line, which is centred on `middle`, that is nearest to zero."""
    share = -(middle * line.conjugate()).real / (np.abs(line) ** 2 + 1e-9)
    return middle + share.clip(-0.5, 0.5) * line


def _straying_mps(velocities: Array, misses: Array, subgoals: Array) -> Array:
    """Return how fast the standard deviation of each one's place grows, in the line of a miss."""
    speeds_mps = np.abs(velocities)
    seen = velocities * misses.conjugate() / (np.abs(misses) + 1e-6)
    crossing = np.abs(np.sin(np.angle(velocities) - np.angle(subgoals)))
    walking_mps = np.hypot(_ALONG * seen.real, (_ACROSS + _TURNING_IN * crossing) * seen.imag)
    return np.hypot(walking_mps, _SETTING_OFF_MPS * np.maximum(1 - speeds_mps / _UNDER_WAY_MPS, 0))


def _chance_below(spreads: Array) -> Array:
    """Return the chance that an error is below this many standard deviations. It has long tails."""
    share = 0.5 + 0.5 * spreads / np.sqrt(1 + spreads**2)
    return share**2 * (3 - 2 * share)

"""Finds the speed and the turn rate below which a base ignored its commands."""

import numpy as np

from ddpg_nav.util.arrays import Array

_SMALLEST_SHARE = 0.02  # Of the top speed. Smaller commands tell nothing.
_LARGEST_SHARE = 0.6  # Of the top speed. A base that ignores larger commands is stuck.
_LARGEST = (1.0, 2.0)  # The m/s and rad/s that a profile takes.
_IGNORED_SHARE = 0.25  # Of the expected motion. A base that moves less has ignored the command.
_LEAST_SIGNAL = 8.0  # The missing motion must be this many times the odometry's noise.
_APART_S = 1.0  # It must be missing twice, this far apart. Once may be a bump.
_WIDEST_RATIO = 2.0  # Of the smallest command that was followed to the largest that was ignored.


def find_dead_band(
    times_s: Array, sizes: Array, expected: Array, measured: Array, top_speeds: Array
) -> Array:
    """Return the dead band in m/s and rad/s, with zero where the samples show none.

    `sizes` are the commands' magnitudes, `expected` the velocities of a base with no dead band,
    and `measured` the odometry's. Each has shape (samples, 2).
    """
    dead_band = np.zeros(2)
    smallest = _SMALLEST_SHARE * top_speeds
    largest = np.minimum(_LARGEST_SHARE * top_speeds, _LARGEST)
    for axis, other in ((0, 1), (1, 0)):
        telling = sizes[:, axis] > smallest[axis]
        # If the dead band is each motor's, a slow turn is ignored only on the spot.
        alone = telling & (sizes[:, other] <= smallest[other])
        columns = np.array([times_s, sizes[:, axis], expected[:, axis], measured[:, axis]])
        edge = _edge(*columns[:, telling]) or _edge(*columns[:, alone])
        dead_band[axis] = edge if edge <= largest[axis] else 0.0
    return dead_band


def _edge(times_s: Array, sizes: Array, expected: Array, measured: Array) -> float:
    """Return the smallest command that was followed, if those just below it were ignored, or 0."""
    levels, level_of = np.unique(sizes, return_inverse=True)
    if len(levels) < 2:
        return 0.0
    # How much the squared error falls, if all commands up to each level are taken as ignored.
    gained = np.cumsum(np.bincount(level_of, (measured - expected) ** 2 - measured**2))
    last = int(gained.argmax())
    if gained[last] <= 0 or last + 1 == len(levels):
        return 0.0
    ignored = level_of <= last
    missing = np.linalg.norm(expected[ignored])
    stood = measured[ignored] @ expected[ignored] < _IGNORED_SHARE * missing**2
    clear = missing > _LEAST_SIGNAL * np.sqrt(np.mean(measured[ignored] ** 2))
    twice = np.any(np.diff(times_s[ignored]) > _APART_S)
    narrow = levels[last + 1] <= _WIDEST_RATIO * levels[last]
    return float(levels[last + 1]) if stood and clear and twice and narrow else 0.0

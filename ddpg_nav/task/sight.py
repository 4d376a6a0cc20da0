"""What scans show: the nearest return in each direction, and what has moved."""

from typing import Any

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.task.sensing import Beams, points_of

BINS = 144  # The fine division of the circle, counter-clockwise from behind.
MOTION_SECTORS = 36
_BIN_BEARINGS = (np.arange(BINS) + 0.5) * (2 * np.pi / BINS) - np.pi
BIN_COS, BIN_SIN = np.cos(_BIN_BEARINGS).astype("f"), np.sin(_BIN_BEARINGS).astype("f")
FAR_AWAY_M = 1e4
_QUARTER = 4096  # Cells in a quarter turn: each spans under 0.03 degrees.
LARGEST_SLIP = 8  # Bins by which a scan of unknown age may be turned.
SLIP_COST_M, NOISE_M, STRIDE_M = np.float32(0.05), np.float32(0.03), np.float32(0.2)


def cell_bearings() -> Array:
    """The bearing of each cell, nudged so that those on a sector's edge all fall to one side."""
    around = np.arange(-2 * _QUARTER, 2 * _QUARTER + 1) / _QUARTER
    x = 1 - np.abs(around)
    return np.copysign(np.arctan2(1 - np.abs(x), x), around) + 1e-9


BIN_OF = (np.floor((cell_bearings() / (2 * np.pi) + 0.5) * BINS) % BINS).astype(np.uint8)


def cell_of(x: Any, y: Any) -> Any:
    """Where a direction crosses the diamond |x| + |y| = 1. Several times faster than arctan2."""
    around = np.copysign(np.float32(1) - x / (np.abs(x) + np.abs(y) + np.float32(1e-12)), y)
    return np.uint16(around * np.float32(_QUARTER) + np.float32(2 * _QUARTER + 0.5))


def pool(raw: Array, beams: Beams, sector_of: Array, sectors: Array, bins: Array) -> None:
    """Lower each robot's `sectors` and `bins` to their nearest returns, from its centre."""
    for robot in range(len(raw)):
        x, y = points_of(raw[robot], beams, FAR_AWAY_M)
        cells, ranges_m = cell_of(x, y), np.sqrt(x * x + y * y)
        np.minimum.at(sectors[robot], sector_of.take(cells), ranges_m)
        np.minimum.at(bins[robot], BIN_OF.take(cells), ranges_m)


def motion(now: Array, then: Array, moves: Array, sight_m: np.float32, into: Array) -> None:
    """How much nearer each bin's return is than it would be if all had stood still, from -1 to 1.

    `moves` holds each robot's x, y, and cosine and sine of its yaw, as seen from its pose then.
    """
    slips = np.arange(-LARGEST_SLIP, LARGEST_SLIP + 1)
    for robot, (ahead_m, left_m, cos, sin) in enumerate(moves):
        ranges_m, before = np.minimum(now[robot], sight_m), np.minimum(then[robot], sight_m)
        x, y = ranges_m * BIN_COS, ranges_m * BIN_SIN
        x, y = cos * x - sin * y + ahead_m, sin * x + cos * y + left_m
        expected_m = np.minimum(np.sqrt(x * x + y * y), sight_m)
        bins = BIN_OF.take(cell_of(x, y))

        # A late scan is turned by however fast the robot was turning. The best fit undoes that.
        errors_m = np.abs(before.take(bins + slips[:, None], mode="wrap") - expected_m)
        misfits = np.minimum(errors_m, STRIDE_M).sum(axis=1) + SLIP_COST_M * np.abs(slips)
        beside = slips[misfits.argmin()] + np.array([[-1], [0], [1]])
        around = before.take(bins + beside, mode="wrap")
        nearer_m = around.min(axis=0) - expected_m - NOISE_M
        farther_m = expected_m - around.max(axis=0) - NOISE_M
        # A return much farther than before was only hidden.
        receded_m = np.maximum(farther_m, 0) * (farther_m < STRIDE_M)
        change_m = np.minimum(np.maximum(nearer_m, 0), STRIDE_M) - receded_m
        into[robot] = change_m * (ranges_m < sight_m) / STRIDE_M

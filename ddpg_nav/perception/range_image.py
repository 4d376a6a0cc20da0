"""The range image: the nearest return in each bin of bearing around the robot's centre."""

from typing import Any

import numpy as np

from ddpg_nav.perception.scan import Beams, points_of
from ddpg_nav.util.arrays import Array

BINS = 144  # Each is 2.5 degrees wide. They run counter-clockwise from behind.
BIN_RAD = 2 * np.pi / BINS
DIRECTIONS = np.exp(1j * ((np.arange(BINS) + 0.5) * BIN_RAD - np.pi))  # Of each bin, as x + iy.
BIN_COS, BIN_SIN = DIRECTIONS.real.astype(np.float32), DIRECTIONS.imag.astype(np.float32)
_SINGLE_DIRECTIONS = DIRECTIONS.astype(np.complex64)  # Single precision is quicker for a batch.
NO_RETURN_M = 1e4  # The range of a beam that hit nothing. A bin with no beam at all is infinite.
_QUARTER = 4096  # Directions in a quarter turn: each spans under 0.03 degrees.
# These keep the arithmetic in single precision.
_ONE, _TINY, _A_QUARTER, _AHEAD = np.array([1, 1e-12, _QUARTER, 2 * _QUARTER + 0.5], np.float32)


def direction_of(x: Any, y: Any) -> Any:
    """Return the index of each point's direction, for tables such as `BIN_OF`.

    It is where the direction crosses the diamond |x| + |y| = 1: several times faster than arctan2.
    """
    quarters = np.copysign(_ONE - x / (np.abs(x) + np.abs(y) + _TINY), y)
    return np.uint16(quarters * _A_QUARTER + _AHEAD)


def direction_bearings() -> Array:
    """Return the bearing of each direction index, in radians."""
    quarters = np.arange(-2 * _QUARTER, 2 * _QUARTER + 1) / _QUARTER
    x = 1 - np.abs(quarters)
    nudge = 1e-9  # Directions on a sector's edge then all fall to the same side.
    return np.copysign(np.arctan2(1 - np.abs(x), x), quarters) + nudge


BIN_OF = (np.floor((direction_bearings() / (2 * np.pi) + 0.5) * BINS) % BINS).astype(np.uint8)


def bins_of(points: Array) -> Array:
    """Return the bin of each point, as x + iy in the robot's frame."""
    return BIN_OF.take(direction_of(points.real, points.imag))


def points_in(images: Array) -> Array:
    """Return a point for each bin of range images (..., BINS), as x + iy in the robot's frame."""
    return np.minimum(images, np.float32(NO_RETURN_M)) * _SINGLE_DIRECTIONS


def returns_of(image: Array, reach_m: float) -> Array:
    """Return one range image's returns within `reach_m`, as x + iy in the robot's frame."""
    return points_in(image)[image < reach_m]


def ranges_towards(image: Array, points: Array) -> Array:
    """Return one range image's range towards each point, as x + iy in the robot's frame.

    It is the least of three bins, so that a lost beam does not look through a wall.
    """
    return image.take(bins_of(points) + np.array([[-1], [0], [1]]), mode="wrap").min(axis=0)


def draw(image: Array, points: Array) -> None:
    """Add points, as x + iy in the robot's frame, to one range image."""
    np.minimum.at(image, bins_of(points), np.abs(points).astype(np.float32))


def ranges_to_discs(centres: Array, radius_m: float | Array) -> Array:
    """Return a range image of a disc for each centre, which is x + iy in the robot's frame."""
    turned = centres.astype(np.complex64)[:, None] * _SINGLE_DIRECTIONS.conjugate()
    half_chords_m2 = radius_m**2 - turned.imag**2
    ranges_m = turned.real - np.sqrt(np.abs(half_chords_m2))
    return np.where((half_chords_m2 > 0) & (ranges_m > 0), ranges_m, np.float32(np.inf))


def draw_discs(images: Array, rows: Array, centres: Array, radii_m: Array) -> None:
    """Add each disc to its row of the range images."""
    np.minimum.at(images, rows, ranges_to_discs(centres, radii_m[:, None]))


def pool(ranges: Array, beams: Beams, sector_of: Array, sectors_m: Array, image: Array) -> None:
    """Min-pool `ranges`, of shape (robots, beams), into each robot's sectors and range image."""
    for robot in range(len(ranges)):
        x, y = points_of(ranges[robot], beams, NO_RETURN_M)
        directions = direction_of(x, y)
        distances_m = np.sqrt(x * x + y * y)
        np.minimum.at(sectors_m[robot], sector_of.take(directions), distances_m)
        np.minimum.at(image[robot], BIN_OF.take(directions), distances_m)

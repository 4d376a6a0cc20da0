"""Distances from a robot's body to points, and where its commands take it."""

import cmath
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.range_image import points_in
from ddpg_nav.util.arrays import Array

# A clearance that is larger than this is given as this.
FARTHEST_CLEARANCE_M = 3.0
# Nothing but the robot itself can be this far inside its footprint.
DEEP_INSIDE_M = 0.03


class Outline(NamedTuple):
    """A convex body, in a form that Numba takes. A disc has no sides."""

    normals: Array  # Shape (sides, 2): the way outwards from each side.
    offsets_m: Array  # Shape (sides,): how far that way each side lies from the axle.
    radius_m: float  # The body is grown by this.
    reach_m: float  # No part of it is farther from the axle.


class Footprint:
    """The outline of a robot's body, for measuring how far points are from it."""

    def __init__(self, robot: Robot, *, bevelled: bool = True) -> None:
        """Unless `bevelled`, the sides run on past a corner, so gaps there are smaller still."""
        self.reach_m, self.half_width_m = robot.enclosing_radius_m, robot.half_width_m
        corners, normals = robot.corners, np.zeros((0, 2))
        if len(corners) > 1:
            edges = np.roll(corners, -1, axis=0) - corners
            normals = edges[:, ::-1] * (1, -1) / np.hypot(*edges.T)[:, None]
        if bevelled:
            between = normals + np.roll(normals, 1, axis=0)  # These round the corners off.
            normals = np.vstack([normals, between / np.hypot(*between.T)[:, None]])
        offsets_m = (normals @ corners.T).max(axis=1)
        self.outline = Outline(normals.copy(), offsets_m, float(robot.radius_m), self.reach_m)

    def gaps(self, points: Array) -> Array:
        """Do what `gaps_to` does, for points of shape (..., 2)."""
        return gaps_to(self.outline, points[..., 0] + 1j * points[..., 1])

    def speed_mps(self, commands: Array) -> Array:
        """Return the most that any point of the body moves at, under commands of shape (..., 2)."""
        return np.abs(commands[..., 0]) + np.abs(commands[..., 1]) * self.reach_m


def gaps_to(outline: Outline, points: Array) -> Array:
    """Return the distance in metres from a body to each point, as x + iy in the robot's frame.

    It is negative inside the body, and up to 8% too small off a corner.
    """
    if not len(outline.normals):
        return np.abs(points) - outline.radius_m
    precision = points.real.dtype  # Single is quicker, for large batches.
    beyond_m = outline.normals.astype(precision) @ points.ravel()[:, None].view(precision).T
    beyond_m -= outline.offsets_m.astype(precision)[:, None]
    return beyond_m.max(axis=0).reshape(points.shape) - outline.radius_m


def gaps_by_bin(outline: Outline, images: Array, gaps_m: Array) -> None:
    """Fill `gaps_m` with the gap to the return in each bin of finite range images."""
    gaps_m[:] = gaps_to(outline, points_in(images))


def along_arc(start: Array, command: Array, times_s: Array) -> Array:
    """Return the poses, of shape (times, 3), that holding m/s and rad/s from `start` leads to."""
    turns = command[1] * times_s
    chords = command[0] * times_s * np.sinc(turns / (2 * np.pi))
    headings = start[2] + turns / 2
    return start + np.column_stack([chords * np.cos(headings), chords * np.sin(headings), turns])


def arc_end(length_m: float, turn_rad: float) -> tuple[complex, complex]:
    """Return where an arc ends, as x + iy, and the heading there, as a complex number of size 1."""
    half_turn = cmath.rect(1.0, turn_rad / 2)
    chord_m = length_m * half_turn.imag / (turn_rad / 2) if abs(turn_rad) > 1e-9 else length_m
    return chord_m * half_turn, half_turn * half_turn


def seen_after(points: Array, length_m: float, turn_rad: float) -> Array:
    """Return points, as x + iy in the robot's frame, as it sees them at the end of an arc."""
    origin, heading = arc_end(length_m, turn_rad)
    return (points - origin) * heading.conjugate()

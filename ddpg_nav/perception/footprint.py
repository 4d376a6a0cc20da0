"""Distances from a robot's body to points, and where its commands take it."""

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.util.arrays import Array

FARTHEST_CLEARANCE_M = 3.0  # Anything farther is given as this.
_ROUNDING_M = 1e-6


class Footprint:
    """The outline of a robot's body, for measuring how far points are from it."""

    def __init__(self, robot: Robot, *, bevelled: bool = True) -> None:
        """Unless `bevelled`, the sides run on past a corner, so gaps there are smaller still."""
        self._corners, self._radius_m = robot.corners, robot.radius_m
        self.reach_m, self.half_width_m = robot.enclosing_radius_m, robot.half_width_m
        if len(self._corners) > 1:
            edges = np.roll(self._corners, -1, axis=0) - self._corners
            normals = edges[:, ::-1] * (1, -1) / np.hypot(*edges.T)[:, None]
            between = normals + np.roll(normals, 1, axis=0)  # These round the corners off.
            between /= np.hypot(*between.T)[:, None]
            self._normals = np.vstack([normals, between]) if bevelled else normals
            self._offsets = (self._normals @ self._corners.T).max(axis=1)

    def gaps(self, points: Array) -> Array:
        """Return the distance in metres to each point of shape (..., 2) in the robot's frame.

        It is negative inside the body, and up to 8% too small off a corner.
        """
        if len(self._corners) == 1:
            return np.hypot(points[..., 0], points[..., 1]) - self._radius_m
        precision = np.result_type(points, np.float32)  # Single is quicker, for large batches.
        beyond = self._normals.astype(precision) @ points.reshape(-1, 2).T
        beyond -= self._offsets.astype(precision)[:, None]
        return beyond.max(axis=0).reshape(points.shape[:-1]) - self._radius_m

    def speed_mps(self, commands: Array) -> Array:
        """Return the most that any point of the body moves at, under commands of shape (..., 2)."""
        return np.abs(commands[..., 0]) + np.abs(commands[..., 1]) * self.reach_m

    def free_shares(
        self, travels: Array, rows: Array, points: Array, allowed_m: Array, samples: int
    ) -> Array:
        """Return the share of each arc that the body can drive before a point comes too near.

        `travels` has shape (arcs, 2), in metres and radians. Each of the `points`, as x + iy, has
        the row of its arc in the sorted `rows`, and may come as near as its `allowed_m`.
        """
        shares = np.ones(len(travels))
        if not len(rows):
            return shares
        origins, turns = arc_ends(np.linspace(0, 1, samples)[:, None, None] * travels)
        origins, turns = origins.astype(points.dtype), turns.conj().astype(points.dtype)
        local = (points - origins.take(rows, axis=1)) * turns.take(rows, axis=1)
        spares_m = self.gaps(local[..., None].view(points.real.dtype)) - allowed_m
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))
        spares_m = np.minimum.reduceat(spares_m, firsts, axis=1)  # Shape (samples, arcs).

        is_blocked = spares_m[1:] < -_ROUNDING_M
        arcs = np.flatnonzero(is_blocked.any(axis=0))
        last = is_blocked[:, arcs].argmax(axis=0)  # The last sample that is still free.
        before_m, after_m = np.maximum(spares_m[last, arcs], 0), spares_m[last + 1, arcs]
        shares[rows[firsts[arcs]]] = (last + before_m / (before_m - after_m)) / (samples - 1)
        return shares


def along_arc(start: Array, command: Array, times_s: Array) -> Array:
    """Return the poses, of shape (times, 3), that holding m/s and rad/s from `start` leads to."""
    turns = command[1] * times_s
    chords = command[0] * times_s * np.sinc(turns / (2 * np.pi))
    headings = start[2] + turns / 2
    return start + np.column_stack([chords * np.cos(headings), chords * np.sin(headings), turns])


def arc_ends(travels: Array) -> tuple[Array, Array]:
    """Return where arcs of shape (..., 2), in metres and radians, end: as x + iy, and as a turn.

    The turn is a complex number of length 1.
    """
    half_turns = np.exp(0.5j * travels[..., 1])
    chords = travels[..., 0] * np.sinc(travels[..., 1] / (2 * np.pi))
    return chords * half_turns, half_turns * half_turns

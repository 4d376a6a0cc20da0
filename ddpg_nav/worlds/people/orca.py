"""Simulates people who avoid each other by ORCA (van den Berg et al., 2011)."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.people.orca_kernel import orca_velocities
from ddpg_nav.worlds.people.tracks import (
    AHEAD_S,
    COLUMNS,
    GAIT,
    HEADING,
    OUT_OF_STEP_RAD,
    RADIUS,
    TURNING_MPS,
    Tracks,
    sample_range,
)

# Gives preferred velocities (people, 2) from the time, and the positions and velocities.
Steer = Callable[[float, Array, Array], Array]
Outline = list[list[float]]  # The corners of an obstacle, anticlockwise, or the ends of a wall.

# These are the gaps at which someone who makes way notices the robot, and someone who does not.
ALWAYS, NEVER = np.inf, -np.inf

_BERTH_M = 0.15  # Those who make way leave the robot this much room.


class OrcaParameters(NamedTuple):
    """ORCA's parameters, which all people of a crowd share."""

    step_s: float
    neighbour_m: float
    neighbours: int
    horizon_s: float
    obstacle_horizon_s: float
    margin_m: float  # Added to each radius.


class Rvo:
    """Reciprocal velocity obstacles among some walls. It keeps no state, so crowds can share it."""

    def __init__(self, parameters: OrcaParameters, obstacles: Sequence[Outline] = ()) -> None:
        self.parameters = parameters
        self._numbers = tuple(map(float, parameters))  # Each mix of types would compile anew.
        edges = [(a, b) for ring in obstacles for a, b in pairwise([*ring, ring[0]]) if a != b]
        self._walls = _complex(edges).reshape(-1, 2)

    def velocities(
        self,
        bodies: ArrayLike,
        positions: ArrayLike,
        velocities: ArrayLike,
        preferred: ArrayLike,
        avoided: Array | None = None,
    ) -> Array:
        """Return the next velocities of the agents that have a preferred one, which come first.

        Each argument has a row of two for each agent. `bodies` holds its radius and top speed.
        Agent i takes notice of the first `avoided[i]` agents, or by default of all.
        """
        bodies = np.asarray(bodies, float)
        if avoided is None:
            avoided = np.full(len(bodies), len(bodies))
        state = map(_complex, (positions, velocities, preferred))
        chosen = orca_velocities(self._numbers, self._walls, bodies, *state, avoided)
        return chosen.view(float).reshape(-1, 2)


def _complex(points: ArrayLike) -> Array:
    return np.ascontiguousarray(points, float).ravel().view(complex)


class OrcaCrowd:
    """`People` who are simulated as far as they are asked for, and remembered."""

    def __init__(
        self,
        positions: Array,
        velocities: Array,
        bodies: Array,
        notice_m: Array,
        steer: Steer,
        rvo: Rvo,
        robot_radius_m: float = 0.0,
    ) -> None:
        """The arrays have a row for each person. `bodies` holds their radii and top speeds.

        Each avoids the robot while the gap to it, from edge to edge, is within their `notice_m`.
        """
        self._steer = steer
        self._rvo = rvo
        self._step_s = rvo.parameters.step_s
        # The robot is the last agent.
        self._places = np.vstack([positions, (0.0, 0.0)])
        self._motions = np.vstack([velocities, (0.0, 0.0)])
        self._positions, self._velocities = self._places[:-1], self._motions[:-1]
        self._bodies = np.vstack([bodies, (robot_radius_m + _BERTH_M, 0.0)])
        self._notice_m = notice_m + bodies[:, 0] + robot_radius_m  # From middle to middle.
        self._reacts = bool((notice_m > NEVER).any())

        self._samples = np.zeros((64, len(positions), COLUMNS), np.float32)
        self._last = 0  # The newest sample.
        facing = self._velocities + 1e-6 * steer(0.0, self._positions, self._velocities)
        self._samples[0, :, :2] = positions
        self._samples[0, :, HEADING] = np.arctan2(facing[:, 1], facing[:, 0])
        self._samples[0, :, RADIUS] = bodies[:, 0]
        self._samples[0, :, GAIT] = OUT_OF_STEP_RAD * np.arange(len(facing))

    def tracks(self, from_s: float, until_s: float, robot: Array) -> Tracks:
        """Return the tracks that `People.tracks` describes."""
        ahead_s = 0.0 if self._reacts else AHEAD_S
        first, last = sample_range(from_s, until_s + ahead_s, self._step_s)
        while self._last < last:
            if self._last + 1 == len(self._samples):
                self._samples = np.concatenate([self._samples, np.zeros_like(self._samples)])
            self._step(robot, self._last * self._step_s - from_s)
        samples = self._samples[first : last + 1]
        return Tracks(samples, first * self._step_s, self._step_s)

    def _step(self, robot: Array, robot_age_s: float) -> None:
        positions, velocities = self._positions, self._velocities
        preferred = self._steer(self._last * self._step_s, positions, velocities)
        self._places[-1], self._motions[-1] = robot[:2] + robot_age_s * robot[2:], robot[2:]
        avoided = len(positions) + (np.hypot(*(positions - self._places[-1]).T) < self._notice_m)
        velocities[:] = self._rvo.velocities(
            self._bodies, self._places, self._motions, preferred, avoided
        )
        self._last += 1
        _walk(positions, velocities, self._step_s, self._samples, self._last)


@jit.kernel()
def _walk(positions: Array, velocities: Array, step_s: float, samples: Array, row: int) -> None:
    """Move everybody for one step, and write the sample of this row."""
    for person in range(len(positions)):
        for column in range(COLUMNS):
            samples[row, person, column] = samples[row - 1, person, column]
        for axis in range(2):
            positions[person, axis] += step_s * velocities[person, axis]
            samples[row, person, axis] = positions[person, axis]
        vx, vy = velocities[person, 0], velocities[person, 1]
        if np.hypot(vx, vy) > TURNING_MPS:
            samples[row, person, HEADING] = np.arctan2(vy, vx)

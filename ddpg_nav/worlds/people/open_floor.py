"""What the worlds of people on an open floor share: the floor, and a pool of crowds to train in."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.floor import Floor, Route
from ddpg_nav.worlds.people.tracks import COLUMNS, People, Tracks
from ddpg_nav.worlds.scene import Scene

GOAL = np.array([0.0, 4.0])

_EXTENT = (-6.0, -6.0, 6.0, 6.0)
_LONGEST_PATH_M = 16.0
_FIRST_CROWDS = 32
_EPISODES_PER_CROWD = 32  # Simulating a crowd costs about as much as learning from one episode.
_MOST_CROWDS = 2000
_POOL_SEED = 0  # The seeds of episodes begin with their split, which is never zero.


@cache
def open_floor(radius_m: float) -> tuple[Floor, Route]:
    """Return a floor with nothing on it for a robot of this radius, and the route to `GOAL`."""
    floor = Floor(Scene([], np.zeros((0, 4)), extent=_EXTENT), radius_m)
    return floor, floor.route_to(GOAL, _LONGEST_PATH_M)


class Pool:
    """Crowds that ignore the robot, which training simulates once and replays many times."""

    def __init__(self, make: Callable[[np.random.Generator], People]) -> None:
        self._crowd = cache(lambda number: make(np.random.default_rng([_POOL_SEED, number])))

    def draw(
        self, episode: int, rng: np.random.Generator, centre: Array, later_s: float = 0.0
    ) -> People:
        """Return a crowd turned about `centre`, and perhaps mirrored. Later episodes have more."""
        size = min(_FIRST_CROWDS + episode // _EPISODES_PER_CROWD, _MOST_CROWDS)
        return _Replayed(self._crowd(int(rng.integers(size))), later_s, centre, rng)


class _Replayed:
    """A crowd from a later time on, perhaps mirrored, and turned about an origin at `centre`."""

    def __init__(
        self, people: People, later_s: float, centre: Array, rng: np.random.Generator
    ) -> None:
        self._people = people
        self._later_s = later_s
        yaw = rng.uniform(0, 2 * np.pi)
        cos, sin, side = math.cos(yaw), math.sin(yaw), -1.0 if rng.random() < 0.5 else 1.0
        self._matrix = np.eye(COLUMNS, dtype=np.float32)
        self._matrix[:3, :3] = np.array([[cos, sin, 0], [-side * sin, side * cos, 0], [0, 0, side]])
        self._shift = np.array([*centre, yaw, 0, 0], np.float32)

    def tracks(self, from_s: float, until_s: float, robot: Array) -> Tracks:
        """Return the tracks that `People.tracks` describes."""
        later_s = self._later_s
        samples, start_s, step_s = self._people.tracks(from_s + later_s, until_s + later_s, robot)
        moved = samples.reshape(-1, COLUMNS) @ self._matrix + self._shift
        return Tracks(moved.reshape(samples.shape), start_s - later_s, step_s)

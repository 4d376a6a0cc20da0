"""The nine scenes of `encounters`, each as its floor and its people.

The robot drives along x, and meets the people near the origin. Points are complex numbers x + iy,
in metres. A pair of numbers is the range that a value is drawn from.
"""

import cmath
import math
from collections.abc import Callable
from typing import NamedTuple

from numpy.random import Generator

from ddpg_nav.worlds.generators.corridors import WALL_M, Box

CORRIDOR_M = (1.8, 2.6)
DOOR_M = (1.0, 1.3)

_WIDE_CORRIDOR_M = 3.0
_ROOM_M = 4.0  # The width of a room behind a door.
_HALL_M = 12.0
_END_M = 12.0  # Every corridor ends this far from the origin.
_TURNING_M = _END_M - 0.5  # People turn back this far from it.
_SPEEDS_MPS = (0.7, 1.5)
_OVERTAKING_MPS = (1.3, 1.8)
_FROM_WALLS_M = 0.4  # People mean to keep their middles this far from a wall.
_TALKING_M = 0.75  # Between the middles of two who stand together.


class Walker(NamedTuple):
    """Someone who walks from `origin` past `meeting` to `end`, and then back."""

    origin: complex
    meeting: complex
    end: complex
    late_s: float  # They reach `meeting` this long after a robot at top speed would.
    speed_mps: float


class Encounter(NamedTuple):
    """One scene. Its floor depends only on the widths that it was given."""

    boxes: list[Box]
    people: list[Walker]
    way_out: complex = 1  # The direction from the origin to the goal.


def _along_x(width_m: float) -> Box:
    return -_END_M, -width_m / 2, _END_M, width_m / 2


def _lane_m(rng: Generator, width_m: float) -> float:
    """Draw how far from the middle of a corridor someone walks."""
    return rng.uniform(-1, 1) * (width_m / 2 - _FROM_WALLS_M)


def _walker(
    rng: Generator,
    meeting: complex,
    headings: tuple[complex, complex],
    late_s: tuple[float, float] = (-1.0, 1.0),
    speeds_mps: tuple[float, float] = _SPEEDS_MPS,
) -> Walker:
    """Draw someone who walks along the axes, with one heading up to `meeting` and one after it."""
    ends = (-headings[0], headings[1])
    origin, end = (meeting + (_TURNING_M - (meeting / way).real) * way for way in ends)
    return Walker(origin, meeting, end, rng.uniform(*late_s), rng.uniform(*speeds_mps))


def head_on(rng: Generator, corridor_m: float, door_m: float) -> Encounter:
    """Two people come towards the robot in a corridor."""
    places = [complex(rng.uniform(-1, 2), _lane_m(rng, corridor_m)) for _ in range(2)]
    return Encounter([_along_x(corridor_m)], [_walker(rng, at, (-1, -1)) for at in places])


def overtaken(rng: Generator, corridor_m: float, door_m: float) -> Encounter:
    """One or two come up behind it there."""
    count = rng.integers(1, 3)
    places = [complex(rng.uniform(0, 2), _lane_m(rng, corridor_m)) for _ in range(count)]
    people = [_walker(rng, at, (1, 1), speeds_mps=_OVERTAKING_MPS) for at in places]
    return Encounter([_along_x(corridor_m)], people)


def doorway(rng: Generator, corridor_m: float, door_m: float) -> Encounter:
    """One or two want to pass a door the other way, at about the same time."""
    rooms = [(x, -_ROOM_M / 2, x + _END_M, _ROOM_M / 2) for x in (-_END_M - WALL_M, 0.0)]
    people = []
    for _ in range(rng.integers(1, 3)):
        origin, end = (complex(x, _lane_m(rng, _ROOM_M)) for x in (_TURNING_M, -_TURNING_M))
        people.append(_walker(rng, 0j, (-1, -1), (-2, 1))._replace(origin=origin, end=end))
    return Encounter([*rooms, (-WALL_M, -door_m / 2, 0, door_m / 2)], people)


def corner(rng: Generator, corridor_m: float, door_m: float) -> Encounter:
    """One or two come round a blind corner."""
    half_m = corridor_m / 2
    boxes = [(-_END_M, -half_m, half_m, half_m), (-half_m, -half_m, half_m, _END_M)]
    count = rng.integers(1, 3)
    places = [complex(_lane_m(rng, corridor_m), _lane_m(rng, corridor_m)) for _ in range(count)]
    return Encounter(boxes, [_walker(rng, at, (-1j, -1), (-1.5, 1)) for at in places], 1j)


def junction(rng: Generator, corridor_m: float, door_m: float) -> Encounter:
    """Two or three cross its corridor from either side, or turn into it."""
    boxes = [_along_x(corridor_m), (-corridor_m / 2, -_END_M, corridor_m / 2, _END_M)]
    people = []
    for _ in range(rng.integers(2, 4)):
        place = complex(_lane_m(rng, corridor_m), _lane_m(rng, corridor_m))
        heading = rng.choice([1j, -1j])
        onwards = rng.choice([heading, heading, 1, -1])
        people.append(_walker(rng, place, (heading, onwards), (-1.5, 1.5)))
    return Encounter(boxes, people)


def standing(rng: Generator, corridor_m: float, door_m: float) -> Encounter:
    """Two stand and talk, and leave at least a door's width beside them."""
    first = complex(0, _WIDE_CORRIDOR_M / 2 - _FROM_WALLS_M - rng.uniform(0, 0.5))
    second = first + cmath.rect(_TALKING_M, rng.uniform(-math.pi, 0))
    people = [Walker(at, at, at, 0.0, 0.0) for at in (first, second)]
    return Encounter([_along_x(_WIDE_CORRIDOR_M)], people)


def hall(rng: Generator, corridor_m: float, door_m: float) -> Encounter:
    """Six cross a hall in any direction."""
    people = []
    for _ in range(6):
        place = complex(rng.uniform(-2, 3), rng.uniform(-1, 1))
        reach = cmath.rect(_HALL_M / 2 - 1 - _FROM_WALLS_M, rng.uniform(0, math.tau))
        late_s, speed_mps = rng.uniform(-1.5, 1.5), rng.uniform(*_SPEEDS_MPS)
        people.append(Walker(place - reach, place, place + reach, late_s, speed_mps))
    return Encounter([_along_x(_HALL_M)], people)


def side_door(rng: Generator, corridor_m: float, door_m: float) -> Encounter:
    """Someone steps out of a door just ahead of the robot, and turns either way."""
    wall_m = corridor_m / 2 + WALL_M
    door, room = (-door_m / 2, 0, door_m / 2, wall_m), (-_ROOM_M / 2, wall_m, _ROOM_M / 2, _END_M)
    place = complex(0, -abs(_lane_m(rng, corridor_m)))
    walker = _walker(rng, place, (-1j, rng.choice([-1, 1])), (-1.5, 0.5))
    return Encounter([_along_x(corridor_m), door, room], [walker])


def stream(rng: Generator, corridor_m: float, door_m: float) -> Encounter:
    """Ten walk up and down a wide corridor."""
    people = []
    for heading in rng.choice([-1, 1], 10):
        place = complex(rng.uniform(-3, 4), _lane_m(rng, _WIDE_CORRIDOR_M))
        people.append(_walker(rng, place, (heading, heading), (-3, 3)))
    return Encounter([_along_x(_WIDE_CORRIDOR_M)], people)


# Each takes a random generator, and the widths of a corridor and of a door.
SCENES: tuple[Callable[[Generator, float, float], Encounter], ...] = (
    *(head_on, overtaken, doorway, corner, junction),
    *(standing, hall, side_door, stream),
)

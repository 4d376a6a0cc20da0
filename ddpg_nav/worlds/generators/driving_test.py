"""`driving_test`: elementary manoeuvres, each of which a policy should always get right.

The robot starts at the origin and faces along x. Each scene is then turned at random, and enlarged
for a large robot. Points are complex numbers x + iy, in metres.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Split
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_xy
from ddpg_nav.worlds.footprint_floor import floor_for
from ddpg_nav.worlds.generators.corridors import WALL_M, Box, corridors
from ddpg_nav.worlds.people.tracks import Standing
from ddpg_nav.worlds.world import FixedEpisode, World

NAME = "driving_test"

_NEAR_M = (0.3, 0.8)
_BEARINGS_DEG = range(-135, 181, 45)
# A far goal is this many seconds away at top speed,
_FAR_S = 5.0
# but between these distances.
_FAR_M = (3.0, 5.0)
_BEND_M = 2.0  # The radius of a curved path.
_AROUND_M = 2.0  # An empty room reaches this far beyond any goal.
_SPARE_M = 0.15  # A door, a corridor or a wall leaves the body this much room.
_PERSON_M = 0.3  # In radius.
# The time limit is that of the path at this share of the top speed,
_SLOWEST_SHARE = 0.5
# plus this for turning and stopping.
_SPARE_S = 15.0
# Each episode draws its number of false returns in a scan from none to this.
# The robot does not creep, since that would pass many manoeuvres for any actor.
_RULES = {"randomise.false_returns": 8.0, "drive.creep": False}


class _Manoeuvre(NamedTuple):
    name: str
    goal: complex
    boxes: list[Box]  # Of its floor.
    path: Array | None = None
    person: complex | None = None


def driving_test(robot: Robot) -> World:
    """Return the world. Its episodes take the manoeuvres in turn, and are named after them."""
    manoeuvres = _manoeuvres(robot)

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        return _episode(manoeuvres[number % len(manoeuvres)], robot, rng)

    return World(
        NAME,
        lambda rng: episode(Split.TEST, 0, rng).floor,
        fixed_episode=episode,
        rules_in=lambda split: _RULES if split == Split.TEST else {},
        episodes=len(manoeuvres),
    )


def _manoeuvres(robot: Robot) -> list[_Manoeuvre]:
    """Return them in units of `robot.scale`."""
    far_m = float(np.clip(_FAR_S * robot.max_linear_mps, *_FAR_M))
    edge_m = far_m + _AROUND_M
    room = [(-_AROUND_M, -edge_m, edge_m, edge_m)]
    turning_m, passing_m = (
        (body_m + _SPARE_M) / robot.scale
        for body_m in (robot.enclosing_radius_m, robot.half_width_m)
    )
    found = [
        _Manoeuvre(
            f"goal {near_m} m away at {bearing_deg}°",
            cmath.rect(near_m / robot.scale, math.radians(bearing_deg)),
            room,
        )
        for near_m in _NEAR_M
        for bearing_deg in _BEARINGS_DEG
    ]

    corridor = [(-edge_m, -turning_m, edge_m, turning_m)]
    dead_end = [(-_AROUND_M, -edge_m, far_m + turning_m, edge_m)]
    wall_m, door_m = far_m / 2, far_m / 5  # The door's x and y.
    two_rooms = [
        (-_AROUND_M, -edge_m, wall_m, edge_m),
        (wall_m, door_m - passing_m, wall_m + WALL_M, door_m + passing_m),
        (wall_m + WALL_M, -edge_m, edge_m, edge_m),
    ]
    found += [
        _Manoeuvre("goal behind in a corridor", -far_m, corridor),
        _Manoeuvre("stop in an empty room", far_m, room),
        _Manoeuvre("stop before a wall", far_m, dead_end),
        _Manoeuvre("door", far_m, two_rooms),
        _Manoeuvre("standing person", far_m, room, person=far_m / 2),
    ]

    left = 1j * _BEND_M * (1 - np.exp(1j * np.linspace(0, np.pi / 2, 30)))
    first_half = left[: len(left) // 2]
    paths = {
        "straight path": np.array([0j, far_m]),
        "path that bends left": left,
        "path that bends right": left.conjugate(),
        "path that bends both ways": np.append(first_half, 2 * first_half[-1] - first_half[-2::-1]),
    }
    return found + [_Manoeuvre(name, path[-1], room, path) for name, path in paths.items()]


def _episode(manoeuvre: _Manoeuvre, robot: Robot, rng: np.random.Generator) -> FixedEpisode:
    yaw_rad = rng.uniform(-math.pi, math.pi)
    turn, start = cmath.rect(robot.scale, yaw_rad), np.array([0, 0, yaw_rad])
    floor = floor_for(corridors(manoeuvre.boxes, turn), robot, walled=True)
    goal = turn * manoeuvre.goal
    route = floor.route_to(to_xy(goal), abs(goal) + robot.scale, tight=True)
    people = None
    if manoeuvre.person is not None:
        heading_rad = rng.uniform(-math.pi, math.pi)
        people = Standing(np.append(to_xy(turn * manoeuvre.person), heading_rad), _PERSON_M)
    return FixedEpisode(
        manoeuvre.name,
        floor,
        route,
        start,
        people=people,
        time_limit_s=_SPARE_S + route.length_from(start) / (_SLOWEST_SHARE * robot.max_linear_mps),
        path=None if manoeuvre.path is None else to_xy(turn * manoeuvre.path),
    )

"""`path`: a winding path through an empty room, which the robot is given and must keep to.

Points are complex numbers x + iy, in metres. The room is enlarged for a large robot.
"""

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Split
from ddpg_nav.util.frames import to_xy
from ddpg_nav.worlds.footprint_floor import floor_for
from ddpg_nav.worlds.generators.corridors import corridors
from ddpg_nav.worlds.world import FixedEpisode, World

_GOAL_M = 6.0  # The goal lies this far along x from the start.
_ROOM = (-2.0, -3.5, 8.0, 3.5)
_POINTS = 60
# The path is a sum of sines that fit one, two and three half waves, with up to these amplitudes.
_AMPLITUDES_M = np.array([1.2, 0.4, 0.18])
_START_NOISE_RAD = 0.2


def path_world(robot: Robot) -> World:
    """Return the world. Each of its episodes has a new path to the same goal."""
    floor = floor_for(corridors([_ROOM], complex(robot.scale)), robot, walled=True)
    goal_m = robot.scale * _GOAL_M
    route = floor.route_to(np.array([goal_m, 0]), goal_m + robot.scale, tight=True)
    # A robot with a blind side must set off straight ahead, so it could not correct its heading.
    noise_rad = _START_NOISE_RAD if robot.sees_all_round else 0.0
    shares = np.linspace(0, 1, _POINTS)
    waves = np.sin(np.pi * np.outer(1 + np.arange(len(_AMPLITUDES_M)), shares))

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        aside_m = rng.uniform(-_AMPLITUDES_M, _AMPLITUDES_M) @ waves
        path = robot.scale * (_GOAL_M * shares + 1j * aside_m)
        yaw_rad = np.angle(path[1]) + rng.uniform(-noise_rad, noise_rad)
        return FixedEpisode("path", floor, route, np.array([0, 0, yaw_rad]), path=to_xy(path))

    return World("path", lambda _: floor, fixed_episode=episode)

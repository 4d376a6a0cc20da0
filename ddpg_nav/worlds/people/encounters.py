"""`encounters`: a world of nine small scenes, in which the robot meets people between walls.

Each scene is mirrored and turned at random, and enlarged for a large robot. Points are complex
numbers x + iy, in metres.
"""

import cmath
import math
from functools import lru_cache, partial

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import EpisodeSettings, Split
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_xy
from ddpg_nav.worlds.floor import Floor
from ddpg_nav.worlds.footprint_floor import floor_for
from ddpg_nav.worlds.generators.corridors import corridors
from ddpg_nav.worlds.people.encounter_scenes import CORRIDOR_M, DOOR_M, SCENES, Walker
from ddpg_nav.worlds.people.orca import OrcaCrowd, Rvo
from ddpg_nav.worlds.people.steering import ORCA, RADII_M, Plans, draw_notice_m, walking_crowd
from ddpg_nav.worlds.people.tracks import too_near
from ddpg_nav.worlds.people.walkers import NoRoomError, outlines_of
from ddpg_nav.worlds.world import FixedEpisode, World

NAME = "encounters"

# The start and the goal are this many seconds at top speed from the scene's origin,
_APPROACH_S = 4.0
# but between these distances.
_APPROACH_M = (2.0, 4.0)
# A start is moved by up to this in x, y and yaw.
_START_NOISE = np.array([0.2, 0.3, 0.3])
# In training, this share of starts face anywhere, so that the robot learns to turn in a corridor.
_TURNED_SHARE = 0.2
# A robot loses about this time as it sets off.
_SETTING_OFF_S = 0.5
# Making a floor costs more than driving on it, so training reuses this many of each scene.
_TRAINING_LAYOUTS = 16
_DRAWS = 1000  # Of a scene's people, before it is taken to have no room for them.
_EPISODES = 60 * len(SCENES)


def encounters(robot: Robot) -> World:
    """Return the world. Its episodes take the scenes in turn, and are named after them."""

    @lru_cache(maxsize=_TRAINING_LAYOUTS * len(SCENES))
    def for_training(index: int) -> _Layout:
        return _Layout(robot, index, np.random.default_rng([Split.TRAIN, index]))

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        if split == Split.TRAIN:
            layout = for_training(rng.integers(_TRAINING_LAYOUTS * len(SCENES)))
            return layout.episode(rng, faces_anywhere=rng.random() < _TURNED_SHARE)
        return _Layout(robot, number, rng).episode(rng, faces_anywhere=False)

    def first_floor(rng: np.random.Generator) -> Floor:
        return _Layout(robot, 0, rng).floor

    return World(
        NAME, first_floor, fixed_episode=episode, episodes=_EPISODES, own_walkers="its walkers"
    )


class _Layout:
    """One scene with its walls in place, and the robot's route through it."""

    def __init__(self, robot: Robot, number: int, rng: np.random.Generator) -> None:
        self._scene = SCENES[number % len(SCENES)]
        self._scale, self._top_mps = robot.scale, robot.max_linear_mps
        self._widths_m = rng.uniform(*CORRIDOR_M), rng.uniform(*DOOR_M)
        self._turn = cmath.rect(robot.scale, rng.uniform(-math.pi, math.pi))
        self._side = rng.choice([-1, 1])
        self._approach_m = float(np.clip(_APPROACH_S * robot.max_linear_mps, *_APPROACH_M))

        boxes, _, way_out = self._scene(rng, *self._widths_m)
        if self._side < 0:
            boxes = [(x_min, -y_max, x_max, -y_min) for x_min, y_min, x_max, y_max in boxes]
        scene = corridors(boxes, self._turn)
        self.floor = floor_for(scene, robot, walled=True)
        goal = to_xy(self._placed(self._approach_m * way_out))
        self._route = self.floor.route_to(goal, 2.2 * robot.scale * self._approach_m, tight=True)
        self._rvo = Rvo(ORCA, outlines_of(scene, *np.reshape(scene.bounds, (2, 2))))

    def episode(self, rng: np.random.Generator, *, faces_anywhere: bool) -> FixedEpisode:
        """Draw a start. The people are drawn later, since the settings say how they behave."""
        x, y, yaw = rng.uniform(-1, 1, 3) * _START_NOISE
        if faces_anywhere:
            yaw = rng.uniform(-math.pi, math.pi)
        place = self._placed(complex(x - self._approach_m, y))
        start = np.array([place.real, place.imag, yaw + cmath.phase(self._turn)])
        walkers = partial(self._crowd, start)
        return FixedEpisode(self._scene.__name__, self.floor, self._route, start, walkers=walkers)

    def _placed(self, points: complex | Array) -> Array:
        return np.asarray(self._turn * (np.real(points) + 1j * self._side * np.imag(points)))

    def _crowd(
        self, start: Array, settings: EpisodeSettings, rng: np.random.Generator
    ) -> OrcaCrowd:
        """Draw people until they start apart, and leave the robot room."""
        radius_m = self.floor.radius_m
        for _ in range(_DRAWS):
            people = self._scene(rng, *self._widths_m).people
            starts = self._placed(np.array([self._start_of(each) for each in people]))
            if (np.abs(starts[:, None] - starts) < 2 * RADII_M[1]).sum() > len(people):
                continue
            ways = [(each.meeting, each.end, each.meeting, each.origin) for each in people]
            plans = Plans(
                speeds_mps=np.array([each.speed_mps for each in people]),
                itineraries=np.arange(np.size(ways)).reshape(len(people), -1),
                leaders=np.arange(len(people)),
                destinations=to_xy(self._placed(np.ravel(ways))),
            )
            notice_m = draw_notice_m(settings, len(people), rng)
            crowd = walking_crowd(plans, to_xy(starts), notice_m, rng, radius_m, self._rvo)
            states = crowd.tracks(0.0, 0.0, np.append(start[:2], (0, 0))).at(0.0)
            if not too_near(states, start[:2], radius_m).any():
                return crowd
        raise NoRoomError

    def _start_of(self, walker: Walker) -> complex:
        """Return where someone starts, in order to be at their meeting place on time."""
        scale, back = self._scale, walker.origin - walker.meeting
        robots_m = scale * (self._approach_m + walker.meeting.real)
        time_s = robots_m / self._top_mps + _SETTING_OFF_S + walker.late_s
        walked_m = max(time_s, 0) * walker.speed_mps / scale
        return walker.meeting + cmath.rect(min(walked_m, abs(back)), cmath.phase(back))

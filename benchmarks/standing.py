"""Driving among people who stand, and among furniture that must not be taken for people.

Usage: python benchmarks/standing.py [EPISODES] [test|validation] [POLICY]...
"""

import sys
from collections import Counter
from collections.abc import Callable

import numpy as np
from scenes import scene_of
from threadpoolctl import threadpool_limits

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.perception.track_filter import PERSON_RADIUS_M
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.worlds.floor import Floor
from ddpg_nav.worlds.people.tracks import LEG_RADIUS_M, Standing
from ddpg_nav.worlds.world import FixedEpisode, World

_WALLS = [(3, -2.5, 0, 8, 0.1), (3, 2.5, 0, 8, 0.1), (-1, 0, 0, 0.1, 5), (7, 0, 0, 0.1, 5)]
_CHAIR_LEGS = 0.21 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
_THICK_RADII_M = (0.07, 0.12)
_SPARE_M = 0.2  # Beside a leg, a passage is this much wider than the robot. A body closes that gap.


def hall(robot: Robot, kind: str) -> World:
    """Three `people` or three `chairs` stand within 0.6 m of the straight way, facing anywhere."""

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        poses = rng.uniform((-0.1, -0.6, -np.pi), (0.1, 0.6, np.pi), (3, 3))
        poses[:, 0] += (1.5, 3, 4.5)
        posts = _chair_legs(poses) if kind == "chairs" else []
        return _crossing(robot, _WALLS, posts, poses if kind == "people" else None)

    return _world(kind, episode)


def passage(robot: Robot, kind: str) -> World:
    """Someone stands in the middle of a passage, `side-on` or `turned` anywhere, or a pillar does.

    A `pillar` has one leg's size, and a `thick` one that of two. From the start, they may look like
    the person. The robot should wait for the one, and pass the others.
    """
    side_m = LEG_RADIUS_M + 2 * robot.half_width_m + _SPARE_M + 0.05
    walls = [(3, side_m, 0, 8, 0.1), (3, -side_m, 0, 8, 0.1), *_WALLS[2:]]

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        pose = rng.uniform((2.5, 0, np.pi / 2 - 0.1), (3.5, 0, np.pi / 2 + 0.1))
        if kind == "turned":
            pose[2] = rng.uniform(-np.pi, np.pi)
        if kind in ("pillar", "thick"):
            radius_m = LEG_RADIUS_M if kind == "pillar" else rng.uniform(*_THICK_RADII_M)
            return _crossing(robot, walls, [(pose[0], 0, radius_m)], None)
        return _crossing(robot, walls, [], pose)

    return _world(kind, episode)


def doorway(robot: Robot, kind: str) -> World:
    """Someone stands in the only door, facing anywhere, and two chairs flank the way to it."""
    middle_m = LEG_RADIUS_M + 2 * robot.half_width_m + _SPARE_M + 1
    walls = [*_WALLS, (3, middle_m, 0, 0.1, 2), (3, -middle_m, 0, 0.1, 2)]

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        chairs = rng.uniform((1.5, 1.3, -np.pi), (2.4, 1.8, np.pi), (2, 3))
        chairs[1, 1] *= -1
        pose = rng.uniform((2.8, 0, -np.pi), (3.2, 0, np.pi))
        return _crossing(robot, walls, _chair_legs(chairs), pose)

    return _world(kind, episode)


def _chair_legs(poses: np.ndarray) -> list:
    legs = (poses[:, :2] @ (1, 1j))[:, None] + np.exp(1j * poses[:, 2:]) * _CHAIR_LEGS
    return [(leg.real, leg.imag, 0.015) for leg in legs.ravel()]


def _crossing(robot: Robot, walls: list, posts: list, poses: np.ndarray | None) -> FixedEpisode:
    floor = Floor(scene_of(walls, posts), robot.enclosing_radius_m, walled=True)
    people = None if poses is None else Standing(poses, PERSON_RADIUS_M)
    route = floor.route_to(np.array([6.0, 0.0]), 12.0)
    return FixedEpisode("standing", floor, route, np.zeros(3), people=people)


def _world(name: str, episode: Callable[..., FixedEpisode]) -> World:
    first = episode(Split.TRAIN, 0, np.random.default_rng(0))
    return World(name, lambda _: first.floor, fixed_episode=episode)


_WORLDS = {"people": hall, "chairs": hall, "doorway": doorway}
_WORLDS |= dict.fromkeys(("side-on", "turned", "pillar", "thick"), passage)


def cross(policy: str, kind: str, count: int, split: Split) -> tuple[list[EpisodeResult], float]:
    """Return the results, and the share of the steps in which the tracker has some person."""
    stored = read_policy(policy)
    settings, robot = stored.adopt(load_settings("", {"mode": "eval"}))
    env = make_builtin_env(
        EnvConfig(settings, robot, [_WORLDS[kind](robot, kind)]), split, min(count, 50), 0
    )
    has_person: list[bool] = []

    def act(observations: np.ndarray) -> np.ndarray:
        radii_m = env.navigator.tracks[env.navigator.awaits_action, :, 4]
        has_person.extend((radii_m >= PERSON_RADIUS_M).any(axis=1))
        return stored.actor(observations)

    return play_episodes(act, env, count), float(np.mean(has_person))


if __name__ == "__main__":
    threadpool_limits(1)
    episodes, name = [*sys.argv[1:3], *("200", "test")[len(sys.argv) - 1 :]]
    for each in sys.argv[3:] or ("burger", "turtlebot4", "courier"):
        for things in _WORLDS:
            results, share = cross(each, things, int(episodes), Split[name.upper()])
            outcomes = dict(Counter(result.outcome.name for result in results))
            print(f"{each}, {things}: {outcomes}; a person in {share:.1%} of steps", flush=True)

"""Crossing a hall among people who stand, and among chairs that must not be taken for people.

Usage: python benchmarks/standing.py [EPISODES] [test|validation] [POLICY]...
"""

import sys
from collections import Counter

import numpy as np
from scenes import scene_of
from threadpoolctl import threadpool_limits

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.perception.tracker import PERSON_RADIUS_M
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.worlds.floor import Floor
from ddpg_nav.worlds.people.tracks import Standing
from ddpg_nav.worlds.world import FixedEpisode, World

_WALLS = [(3, -2.5, 0, 8, 0.1), (3, 2.5, 0, 8, 0.1), (-1, 0, 0, 0.1, 5), (7, 0, 0, 0.1, 5)]
_CHAIR_LEGS = 0.21 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])


def hall(robot: Robot, kind: str) -> World:
    """Three `people` or three `chairs` stand within 0.6 m of the straight way, facing anywhere."""

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        poses = rng.uniform((-0.1, -0.6, -np.pi), (0.1, 0.6, np.pi), (3, 3))
        poses[:, 0] += (1.5, 3, 4.5)
        legs = (poses[:, :2] @ (1, 1j))[:, None] + np.exp(1j * poses[:, 2:]) * _CHAIR_LEGS
        posts = [(leg.real, leg.imag, 0.015) for leg in legs.ravel() if kind == "chairs"]
        floor = Floor(scene_of(_WALLS, posts), robot.enclosing_radius_m, walled=True)
        people = Standing(poses, PERSON_RADIUS_M) if kind == "people" else None
        route = floor.route_to(np.array([6.0, 0.0]), 12.0)
        return FixedEpisode(kind, floor, route, np.zeros(3), people=people)

    first = episode(Split.TRAIN, 0, np.random.default_rng(0))
    return World(kind, lambda _: first.floor, fixed_episode=episode)


def cross(policy: str, kind: str, count: int, split: Split) -> tuple[list[EpisodeResult], float]:
    """Return the results, and the share of the steps in which the tracker has some person."""
    stored = read_policy(policy)
    settings, robot = stored.adopt(load_settings("", {"mode": "eval"}))
    env = make_builtin_env(
        EnvConfig(settings, robot, [hall(robot, kind)]), split, min(count, 50), 0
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
        for things in ("people", "chairs"):
            results, share = cross(each, things, int(episodes), Split[name.upper()])
            outcomes = dict(Counter(result.outcome.name for result in results))
            print(f"{each}, {things}: {outcomes}; a person in {share:.1%} of steps", flush=True)

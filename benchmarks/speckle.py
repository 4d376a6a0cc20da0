"""What four false returns in every scan cost in `clutter`, and whether thin posts are still seen.

Usage: python benchmarks/speckle.py bare|guarded|posts [EPISODES] [test|validation] [POLICY]...
"""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np
from stand_in import guarded_goals
from threadpoolctl import threadpool_limits

from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_sim_env
from ddpg_nav.sim.fleet_kernel import FALSE_RETURNS
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.floor import Floor
from ddpg_nav.worlds.generators.clutter import SIDE_M, clutter
from ddpg_nav.worlds.scene import BOTH

FALSE_RETURNS_A_SCAN = 4
_POSTS = 15
_POST_RADIUS_M = 0.01


def with_posts(rng: np.random.Generator, radius_m: float) -> Floor:
    """Return the floor of a `clutter` scene with posts of 2 cm all over it."""
    scene, places = clutter(rng), rng.uniform(-SIDE_M / 2, SIDE_M / 2, (_POSTS, 2))
    posts = np.column_stack([places, np.tile((_POST_RADIUS_M, BOTH), (_POSTS, 1))])
    return Floor(replace(scene, circles=np.vstack([scene.circles, posts])), radius_m, walled=True)


def bare(
    policy: str, false: int, count: int, split: Split, posts: bool = False
) -> list[EpisodeResult]:
    """Play episodes in the built-in simulator, with this many false returns in each scan."""
    stored = read_policy(policy)
    settings, robot = stored.adopt(load_settings("", {"mode": "eval"}))
    world = load_world("clutter", robot)
    if posts:
        world = replace(world, floor=lambda rng: with_posts(rng, robot.enclosing_radius_m))
    simulator = BuiltinSimulator(
        robot, settings.randomise.without_drift(), settings.action.period_s, 64
    )
    simulator._fault_bounds[:, FALSE_RETURNS] = false  # A setting gives only the most.
    env = make_sim_env(EnvConfig(settings, robot, [world]), simulator, split, 0)
    return play_episodes(stored.actor, env, count)


def guarded(policy: str, false: int, count: int, split: Split) -> list[EpisodeResult]:
    """Play them on the stand-in behind the guard. A true contact counts as a collision."""
    drives = guarded_goals(policy, "", range(count), split, faults={"speckle": false})
    return [
        result if link.stand_in.least_clearance_m else replace(result, outcome=Outcome.COLLISION)
        for result, link, _ in drives
    ]


if __name__ == "__main__":
    threadpool_limits(1)
    logger.handlers.clear()
    part, episodes, kind = [*sys.argv[1:4], *("200", "test")[len(sys.argv) - 2 :]]
    play = {"bare": bare, "guarded": guarded, "posts": lambda *given: bare(*given, True)}[part]
    for name in sys.argv[4:] or ("burger", "turtlebot4", "courier"):
        runs = [
            play(name, false, int(episodes), Split[kind.upper()])
            for false in (0, FALSE_RETURNS_A_SCAN)
        ]
        both = [
            pair
            for pair in zip(*runs, strict=True)
            if {each.outcome for each in pair} == {Outcome.ARRIVAL}
        ]
        clean_s, speckled_s = np.mean([[each.time_s for each in pair] for pair in both], axis=0)
        outcomes = [dict(Counter(each.outcome.name for each in run)) for run in runs]
        print(
            f"{name}: {clean_s:.2f} s, then {speckled_s / clean_s - 1:+.1%}; {outcomes}", flush=True
        )

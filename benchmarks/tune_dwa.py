"""Searches for the dynamic-window planner's weights, on validation episodes.

python benchmarks/tune_dwa.py [ROUNDS] [EPISODES] [WORLD] [ROBOT]

Each round changes some weights of the best so far. It prints each `Tuning` that did better.
"""

import sys
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.planner.dwa import Dwa, Tuning
from ddpg_nav.policy.drivers import OtherPolicy
from ddpg_nav.sim.backend import BUILTIN
from ddpg_nav.worlds.catalogue import checked_worlds


def score(tuning: Tuning, episodes: int, world: str, robot: str) -> Score:
    driver = OtherPolicy("dwa", partial(Dwa, tuning=tuning), episodes)
    settings, profile = driver.adopt(load_settings("", {"world": world, "robot": robot}))
    with BUILTIN.open(EnvConfig(settings, profile, checked_worlds(settings, profile))) as make_env:
        env = make_env(Split.VALIDATION, min(episodes, 32), 0)
        return Score.of(play_episodes(driver.acting_on(env.navigator), env, episodes))


def main(
    rounds: str = "40", episodes: str = "96", world: str = "mixed", robot: str = "burger"
) -> None:
    threadpool_limits(1)
    rng, best, merit = np.random.default_rng(0), Tuning(), -np.inf
    for done in range(int(rounds)):
        factors = np.exp(rng.normal(0, 0.6, len(best)) * (rng.random(len(best)) < 0.4 * bool(done)))
        tried = Tuning(*(float(f"{value:.2g}") for value in best * factors))
        if (found := score(tried, int(episodes), world, robot)).merit > merit:
            best, merit = tried, found.merit
            print(done, found.success_rate, found.collision_rate, best, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

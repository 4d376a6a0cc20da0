"""Gives a policy the driving test, and says which manoeuvres it failed."""

from collections.abc import Sequence
from pathlib import Path

from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.worlds.generators.driving_test import driving_test


def take_driving_test(file: Path | str, observation: str = "") -> list[EpisodeResult]:
    """Play each manoeuvre once, as `eval` does. `observation` is a user's own, if there is one."""
    policy = read_policy(str(file), observation)
    settings, robot = policy.adopt(load_settings("", {"parts.observation": observation}))
    world = driving_test(robot)
    config = EnvConfig(settings.changed(dict(world.rules_in(Split.TEST))), robot, [world])
    env = make_builtin_env(config, Split.TEST, world.episodes, settings.seed)
    return play_episodes(policy.acting_on(env.navigator), env, world.episodes)


def failed_manoeuvres(results: Sequence[EpisodeResult]) -> list[str]:
    """Return the name of each manoeuvre that failed at least once."""
    return list(dict.fromkeys(each.world for each in results if each.outcome != Outcome.ARRIVAL))


def verdict(policy: str, results: Sequence[EpisodeResult]) -> str:
    """Say in one line how a policy did."""
    count = len({each.world for each in results})
    if failed := failed_manoeuvres(results):
        names = "; ".join(failed)
        return f"{policy} failed {len(failed)} of the driving test's {count} manoeuvres: {names}."
    return f"{policy} passed the driving test's {count} manoeuvres."

"""How each robot's policies, and the peers, do among people and how smoothly they drive."""

import multiprocessing
from argparse import Namespace
from dataclasses import asdict

import learning
import numpy as np
from threadpoolctl import threadpool_limits

from ddpg_nav.bags.events import oscillations
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.sim.backend import BUILTIN
from ddpg_nav.worlds.catalogue import checked_worlds

EPISODES = 500  # A recording has its own number.
TURTLEBOT_TASKS = {
    "clutter": {"world": "clutter"},
    "crowd": {"world": "crowd"},
    "rooms, 12 who make way": {"world": "rooms", "episode.people": 12, "episode.make_way": 1},
}
COURIER_TASKS = {
    "circle_crossing": {"world": "circle_crossing"},
    "encounters, half notice late": {"world": "encounters", "episode.notice_late": 1},
    "encounters, half never notice": {"world": "encounters"},
    "clutter": {"world": "clutter"},
    "rooms, 10 of whom half make way": {"world": "rooms", "episode.people": 10},
    "rooms, 10 who make way": {"world": "rooms", "episode.people": 10, "episode.make_way": 1},
}
_RECORDINGS = ("biwi_hotel", "crowds_zara01")


def score(driver: str, task: dict, split: Split = Split.TEST, episodes: int = EPISODES) -> dict:
    """Play the episodes that `ddpg-nav eval` would. `driver` is what `--policy` takes."""
    threadpool_limits(1)
    policy = open_driver(driver)
    settings, robot = policy.adopt(load_settings("", task))
    (world,) = checked_worlds(settings, robot)
    settings = settings.changed(dict(world.rules_in(Split.TEST)))
    episodes = min(episodes, world.episodes or episodes)
    with BUILTIN.open(EnvConfig(settings, robot, [world])) as make_env:
        env = make_env(split, min(episodes, 64), 0)
        act = policy.acting_on(env.navigator)
        turn_rates: list[list[float]] = []  # Those that were commanded, for each episode.
        current: dict[int, list[float]] = {}  # The list of each robot's running episode.

        def note_and_act(observations: np.ndarray) -> np.ndarray:
            for index in np.flatnonzero(env.outcome == 0):
                if not env.steps[index]:
                    current[index] = []
                    turn_rates.append(current[index])
                current[index].append(env.navigator.commands[index, 1])
            return act(observations)

        results = play_episodes(note_and_act, env, episodes)
    flagged = [
        any(oscillations(env.period_s * np.arange(len(rates)), np.array(rates)))
        for rates in turn_rates
    ]
    return asdict(Score.of(results)) | {"oscillation_rate": float(np.mean(flagged))}


def people(options: Namespace) -> list[dict]:
    """Score each robot's three seeds on its tasks, and the peers on the courier's."""
    courier_tasks = dict(COURIER_TASKS)
    for name in _RECORDINGS if options.data else ():
        courier_tasks[name] = {"world": str(options.data / "pedestrians" / f"{name}.txt")}
    entrants = {robot: learning.trained(options, robot) for robot in learning.STEPS}
    entrants |= {f"courier, by {peer}": [peer] for peer in ("mppi", "predictive")}
    rows = []
    with multiprocessing.get_context("spawn").Pool() as pool:
        for name, drivers in entrants.items():
            tasks = courier_tasks if name.startswith("courier") else TURTLEBOT_TASKS
            for label, task in tasks.items():
                task = task | {"robot": name.partition(",")[0]}
                scores = pool.starmap(score, [(str(driver), task) for driver in drivers])
                rows.append({"driver": name, "task": label, "scores": scores})
    return rows

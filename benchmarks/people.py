"""How each robot's policies, and ORCA, do among people and how smoothly they drive."""

import multiprocessing
from argparse import Namespace
from dataclasses import asdict

import learning
import numpy as np
import orca_peer
from threadpoolctl import threadpool_limits

from ddpg_nav.bags.events import oscillations
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.policy.loading import read_policy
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
    "clutter": {"world": "clutter"},
    "rooms, 10 of whom half make way": {"world": "rooms", "episode.people": 10},
    "rooms, 10 who make way": {"world": "rooms", "episode.people": 10, "episode.make_way": 1},
}
_RECORDINGS = ("biwi_hotel", "crowds_zara01")


def score(driver: str, task: dict, split: Split = Split.TEST, episodes: int = EPISODES) -> dict:
    """Play the episodes that `ddpg-nav eval` would. `driver` is a policy, or "orca"."""
    threadpool_limits(1)
    if driver == "orca":
        settings, robot = load_settings("", task | orca_peer.SETTINGS), load_robot("courier")
    else:
        policy = read_policy(driver)
        settings, robot = policy.adopt(load_settings("", task))
    (world,) = checked_worlds(settings, robot)
    settings = settings.changed(dict(world.rules_in(Split.TEST)))
    episodes = min(episodes, world.episodes or episodes)
    with BUILTIN.open(EnvConfig(settings, robot, [world])) as make_env:
        env = make_env(split, min(episodes, 64), 0)
        if driver != "orca":
            act = policy.acting_on(env.navigator)
        elif world.name in ("clutter", "rooms"):
            act = orca_peer.acting_in(env, orca_peer.AMONG_WALLS)
        else:
            act = orca_peer.acting_in(env, orca_peer.IN_THE_OPEN)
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
    """Score each robot's three seeds on its tasks, and ORCA on the courier's."""
    courier_tasks = dict(COURIER_TASKS)
    for name in _RECORDINGS if options.data else ():
        courier_tasks[name] = {"world": str(options.data / "pedestrians" / f"{name}.txt")}
    entrants = {robot: learning.trained(options, robot) for robot in learning.STEPS}
    entrants["courier, by ORCA"] = ["orca"]
    rows = []
    with multiprocessing.get_context("spawn").Pool() as pool:
        for name, drivers in entrants.items():
            tasks = courier_tasks if name.startswith("courier") else TURTLEBOT_TASKS
            for label, task in tasks.items():
                scores = pool.starmap(score, [(str(driver), task) for driver in drivers])
                rows.append({"driver": name, "task": label, "scores": scores})
    return rows

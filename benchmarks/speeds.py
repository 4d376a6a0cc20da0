"""Speeds, each beside its peer's in the same run. All are lists of repeated timings."""

import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from contextlib import contextmanager

import ir_sim
import numpy as np

from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.navigator.action import to_actions
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes

SETTINGS, ROBOT = load_settings(), ir_sim.ROBOT
_REPEATS, _ROBOTS = 5, 256
_GAZEBOS = ((1, 1), (1, 8), (2, 8))  # The servers, and the robots in each.
_SPIN = np.array([0.02, 0.5])  # A tight circle, which touches nothing.


def rates(
    step: Callable[[], object],
    units: int,
    seconds: float = 1.0,
    repeats: int = _REPEATS,
    settle: Callable[[], object] = lambda: None,
) -> list[float]:
    """`settle` waits for any work that a step leaves running."""
    # Until it has freed a large block, glibc gives arrays back to the kernel at every step. The
    # page faults halve ir-sim's speed on a virtual machine.
    np.empty(30 * 2**20, np.uint8)
    step()
    settle()
    found = []
    for _ in range(repeats):
        began_s, calls = time.perf_counter(), 0
        while time.perf_counter() - began_s < seconds:
            step()
            calls += 1
        settle()
        found.append(calls * units / (time.perf_counter() - began_s))
    return found


def _episode(world: str = "clutter"):
    return Episodes([load_world(world, ROBOT)], SETTINGS.episode, Split.VALIDATION, 0)[0]


def _our_rates(repeats: int = _REPEATS, robots: int = _ROBOTS) -> list[float]:
    episode, commands = _episode(), np.tile(_SPIN, (robots, 1))
    simulator = BuiltinSimulator(ROBOT, SETTINGS.randomise, 0.2, robots)
    for index in range(robots):
        simulator.place(index, episode.floor.scene, episode.start, 0.0, index)
    return rates(lambda: simulator.drive(commands), robots, repeats=repeats)


def simulator(_: Namespace) -> dict:
    """A step moves the robot, checks for contact, and takes a noisy scan of 360 beams."""
    import gymnasium

    episode = _episode()
    theirs = ir_sim.make(episode.floor.scene, episode.start)
    found = defaultdict(list)
    for _ in range(2 * _REPEATS):  # By turns, so that a change in the machine's speed hits both.
        found["ir-sim, one robot"] += rates(lambda: theirs.step(_SPIN[:, None]), 1, repeats=1)
        found["ours, one robot"] += _our_rates(repeats=1, robots=1)
        found[f"ours, {_ROBOTS} robots"] += _our_rates(repeats=1)
    envs = gymnasium.make_vec("ddpg_nav/Navigate-v0", _ROBOTS, world="everything")
    envs.reset(seed=0)
    whole = rates(lambda: envs.step(envs.action_space.sample()), _ROBOTS)
    return found | {"our environment": whole}


def updates(_: Namespace) -> dict:
    """Each update includes sampling its batch. Ours also has layer norm and n-step returns."""
    import gymnasium
    import torch
    from stable_baselines3 import DDPG

    from ddpg_nav.env.opening import EnvConfig
    from ddpg_nav.sim.backend import BUILTIN
    from ddpg_nav.training.learner import Learner
    from ddpg_nav.worlds.catalogue import checked_worlds

    agent, learner = SETTINGS.agent, Learner(SETTINGS, ROBOT)
    with BUILTIN.open(EnvConfig(SETTINGS, ROBOT, checked_worlds(SETTINGS, ROBOT))) as make_env:
        experience = learner.experience(make_env(Split.TRAIN, 64, 0))
        while learner.steps < 5000:
            next(experience)
    env = gymnasium.make("ddpg_nav/Navigate-v0")
    model = DDPG("MlpPolicy", env, policy_kwargs={"net_arch": agent.hidden}, learning_starts=5000)
    model.learn(5000)
    found = defaultdict(list)
    for _ in range(_REPEATS):  # By turns, so that a change in the machine's speed hits all alike.
        found["ours"] += rates(lambda: learner.learn(8), 8, 2.0, 1, learner.actor)
        for threads in (1, 2):
            torch.set_num_threads(threads)
            theirs = rates(lambda: model.train(20, agent.batch_size), 20, repeats=1)
            found[f"Stable-Baselines3, {threads} of its threads"] += theirs
    return found


def gazebo(_: Namespace) -> dict | None:
    """Bare is the same server and world, asked for one period at a time, with no ROS.

    Ours are the steps of robots that drive in circles, so none is ever reset.
    """
    from ddpg_nav.ros.gazebo.installed import modern_gazebo

    if not modern_gazebo().bindings:
        print("Skipped: this needs Gazebo with its Python bindings.")
        return None
    from bare_gazebo import bare_gazebo

    found, episode = defaultdict(list), _episode("stage2")
    for _ in range(3):  # By turns, and one at a time, since even a paused server is busy.
        for instances, robots in _GAZEBOS:
            name = f"ours, {instances} x {robots} robots" if robots > 1 else "ours, one robot"
            with _in_gazebo(instances, robots) as (step, count):
                found[name] += rates(step, count, 2.0, 2)
        with bare_gazebo(ROBOT, episode.floor.scene, episode.start, _SPIN) as step:
            found["bare, one robot"] += rates(step, 1, 2.0, 2)
    return found


@contextmanager
def _in_gazebo(instances: int, robots: int):
    """Give a function that steps the robots of some servers, and the number of those robots."""
    from ddpg_nav.env.factory import choose_backend
    from ddpg_nav.env.opening import EnvConfig
    from ddpg_nav.worlds.catalogue import checked_worlds

    changes = {"sim": "gazebo", "world": "stage2", "episode.max_steps": 10**6}
    settings = SETTINGS.changed(changes | {"ros.instances": instances, "ros.robots": robots})
    count = instances * robots
    config = EnvConfig(settings, ROBOT, checked_worlds(settings, ROBOT), robots=count)
    with choose_backend(settings).open(config) as make_env:
        env = make_env(Split.TRAIN, count, 0)
        env.reset()
        actions = to_actions(env.limits, np.tile(_SPIN, (count, 1)))
        while env.backend.placing.any():
            env.step(actions)
        yield lambda: env.step(actions), count

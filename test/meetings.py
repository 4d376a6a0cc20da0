"""A robot that drives straight at a goal 5 m ahead, among people who walk straight."""

from dataclasses import replace
from functools import reduce
from types import SimpleNamespace

import numpy as np
from helpers import episodes

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import NO_FAULTS, load_settings
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.navigator.action import to_actions
from ddpg_nav.navigator.kernels import COMPILED_KERNELS
from ddpg_nav.sim.backend import SimBackend
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.worlds.people.tracks import Together, Tracks

COURIER = load_robot("courier")


def walker(start, velocity, gait=0.0):
    """One person, with the robot's start at the origin and its goal along x."""
    times_s = np.arange(0, 200, 0.5)
    samples = np.zeros((len(times_s), 1, 5), np.float32)
    samples[:, 0, :2] = np.add(start, np.outer(times_s, velocity))
    samples[:, 0, 2:] = np.arctan2(velocity[1], velocity[0]), 0.25, gait
    return SimpleNamespace(tracks=lambda *_: Tracks(samples, 0.0, 0.5))


def meeting(speed_mps, *people, **changes):
    """Returns the environment, and an actor that always asks for this speed."""
    unaided = {"action.brake": False, "drive.look_ahead": False, "drive.creep": False}
    settings = load_settings("", {"mode": "eval"} | unaided | changes)
    episode = episodes("plaza", COURIER)[0]
    route = episode.floor.route_to(np.array([5.0, 0.0]), 16)
    episode = replace(episode, start=np.zeros(3), route=route, people=reduce(Together, people))
    backend = SimBackend(
        BuiltinSimulator(COURIER, NO_FAULTS, settings.action.period_s, 1), [episode], settings
    )
    env = NavigationEnv(backend, settings, COURIER, kernels=COMPILED_KERNELS)
    return env, lambda _: to_actions(env.limits, np.array([[speed_mps, 0.0]]))

"""Creeping, which takes over from an actor that has stalled."""

import numpy as np
import people
from meetings import meeting, walker

from ddpg_nav.config.settings import Split
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.navigator.action import to_actions

FAR_AWAY = walker((30, 30), (0, 0))


def spinning(*others):
    env, _ = meeting(0.0, *others)
    return env, lambda _: to_actions(env.limits, np.array([[0.0, 0.5]]))


def test_it_brings_an_actor_that_only_spins_to_its_goal_slowly():
    env, spin = spinning(FAR_AWAY)
    speeds_mps = []
    (result,) = play_episodes(
        spin, env, 1, on_step=lambda: speeds_mps.append(env.navigator.commands[0, 0])
    )
    assert result.path_m > 4
    assert result.goal_distance_m < 1
    assert max(speeds_mps[:100]) <= 0.3


def test_a_robot_that_is_told_to_stand_stands():
    env, stand = meeting(0.0, FAR_AWAY)
    (result,) = play_episodes(stand, env, 1)
    assert (result.outcome, result.path_m < 1e-6) == (Outcome.TIMEOUT, True)


def test_it_waits_while_something_moves_near():
    env, spin = spinning(walker((-2.2, 1.5), (0.5, 0)))
    env.reset()
    for _ in range(40):
        env.step(spin(None))
    assert np.hypot(*env.ground_truth.pose[0, :2]) < 0.01


def test_with_it_the_courier_passes_more_tight_places(monkeypatch):
    def success():
        return people.score("courier", {"world": "clutter"}, Split.VALIDATION, 400)["success_rate"]

    helped = success()
    monkeypatch.setattr("ddpg_nav.navigator.creeping._STALL_S", np.inf)
    assert helped > success() + 0.01

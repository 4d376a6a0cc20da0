"""The driving test: its manoeuvres, what fails them, and that a run ends with it."""

import json
from pathlib import Path

import numpy as np
import pytest

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.driving_test import failed_manoeuvres, take_driving_test
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.worlds.catalogue import load_world


@pytest.mark.parametrize("name", ["burger", "waffle_pi", "turtlebot4", "courier"])
def test_a_shipped_policy_passes_it(name):
    results = take_driving_test(read_policy(name).path)
    assert (len(results), failed_manoeuvres(results)) == (25, [])


def test_a_robot_that_only_drives_ahead_fails_where_it_leaves_a_path():
    robot = load_robot("burger")
    world = load_world("driving_test", robot)
    env = make_builtin_env(EnvConfig(Settings(), robot, [world]), Split.TEST, world.episodes, 0)
    results = play_episodes(lambda _: np.tile((1, 0), (env.count, 1)), env, env.count)
    by_name = {result.world: result for result in results}
    assert by_name["straight path"].outcome == Outcome.ARRIVAL
    assert by_name["path that bends left"].outcome == Outcome.TIMEOUT
    # A tangent is 15 cm from a circle of 2 m radius after this far.
    assert by_name["path that bends left"].path_m == pytest.approx(0.79, abs=0.06)
    assert {"door", "goal behind in a corridor"} < set(failed_manoeuvres(results))


def test_a_run_names_what_its_policy_failed_as_an_evaluation_does(cli):
    trained = cli("train", "--steps", 3000, "--set", "train.validation_episodes=1", "--out", "run")
    failed = json.loads(Path("run/summary.json").read_text())["failed_manoeuvres"]
    said = f"failed {len(failed)} of the driving test's 25 manoeuvres: {'; '.join(failed)}."
    assert failed
    assert said in trained.stdout
    assert said in cli("eval", "--policy", "run", "--world", "driving_test").stdout


def test_in_training_a_robot_beside_its_path_drives_on_and_pays_for_each_metre():
    robot = load_robot("burger")
    config = EnvConfig(Settings(world=["path"]), robot, [load_world("path", robot)])
    env = make_builtin_env(config, Split.TRAIN, 8, 0)
    env.reset()
    metre_seconds = np.zeros(env.count)
    for _ in range(50):
        env.step(np.tile((1, 0), (env.count, 1)))
        metre_seconds += env.period_s * env.ground_truth.off_path_m
    assert env.ground_truth.off_path_m.max() > 0.3
    assert not env.outcome.any()
    paid = [env.result(index).terms["off_path"] for index in range(env.count)]
    assert paid == pytest.approx(-8 * metre_seconds)

"""The driving test: its manoeuvres, what fails them, and that a run ends with it."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import CART_POLICY, navigator_of
from scenes import scene_of

from ddpg_nav.config.robot import SHIPPED_ROBOTS, load_robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.driving_test import failed_manoeuvres, take_driving_test
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.sim.world_summary import true_scan
from ddpg_nav.worlds.catalogue import load_world


@pytest.mark.parametrize("name", SHIPPED_ROBOTS)
def test_a_shipped_policy_passes_it(name):
    results = take_driving_test(name)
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


def test_the_cart_keeps_to_winding_paths():
    stored = read_policy(CART_POLICY)
    settings, robot = stored.adopt(Settings(mode="eval"))
    config = EnvConfig(settings, robot, [load_world("path", robot)])
    results = play_episodes(stored.actor, make_builtin_env(config, Split.VALIDATION, 20, 0), 20)
    assert [result.outcome for result in results].count(Outcome.ARRIVAL) >= 18


@pytest.mark.parametrize("side", [-1, 1])
def test_with_its_goal_behind_it_a_cart_is_shown_a_quarter_turn_first(side):
    robot = read_policy(CART_POLICY).layout.robot
    navigator = navigator_of(robot)
    readings = SensorReadings.of_one(true_scan(scene_of([]), robot, np.zeros(3)), (0, 0, 0), (0, 0))
    for _ in range(4):
        observation = navigator.observe(readings, Goals.at((-4, 0.3 * side)))[0]
    near_x, near_y, near_cos, near_sin = observation[-13:-9]
    assert abs(np.arctan2(near_sin, near_cos)) == pytest.approx(np.pi / 2, abs=0.5)
    assert np.hypot(near_x, near_y) < 0.4

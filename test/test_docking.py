"""Goals that have a heading: the rule that scores them, and the drive to them."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from helpers import BODIES, CART_POLICY, body, episodes, example_body, rows, solids
from scenes import scene_of
from stand_in import FastLink, env_over, localised_goal

from ddpg_nav import load_policy
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import NO_FAULTS, load_settings
from ddpg_nav.config.trials import Trial
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.trials import TrialScorer
from ddpg_nav.perception.scan import scan_from
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.frames import wrap

ROOM = [(0, 3, 0, 8, 0.1), (0, -3, 0, 8, 0.1), (4, 0, 0, 0.1, 6), (-4, 0, 0, 0.1, 6)]
BAY = [*ROOM, (3.25, 1.7, 0, 1.5, 2.6), (3.25, -1.7, 0, 1.5, 2.6)]


def assert_docked(pose, goal):
    assert math.dist(pose[:2], goal[:2]) < 0.05
    assert abs(wrap(pose[2] - goal[2])) < math.radians(3)


@pytest.mark.parametrize(
    ("pose", "velocity", "outcome"),
    [
        ((1.04, 0, 3.1), (0, 0), Outcome.ARRIVAL),
        ((1.04, 0, -3.14), (0, 0), Outcome.ARRIVAL),
        ((1.06, 0, 3.1), (0, 0), Outcome.RUNNING),
        ((1, 0, 3.06), (0, 0), Outcome.RUNNING),
        ((1, 0, 3.1), (0.1, 0), Outcome.RUNNING),
        ((1, 0, 3.1), (0, -0.2), Outcome.RUNNING),
    ],
)
def test_docked_is_at_rest_within_five_centimetres_and_three_degrees(
    burger, pose, velocity, outcome
):
    trial = Trial(name="dock", start=[0, 0, 0], goal=[1, 0, 3.13])
    scorer = TrialScorer(0, trial, load_settings(), burger, np.zeros(2))
    scorer.update(np.array(pose), np.array(velocity), 1.0, 0.0, 5.0)
    assert scorer.outcome == outcome


@pytest.mark.parametrize(
    ("name", "boxes", "goal"),
    [
        ("burger", ROOM, (1, 0.5, -2.5)),
        ("courier", ROOM, (-2, 1, 1.0)),
        (CART_POLICY, ROOM, (2, -1, 3.0)),
        (CART_POLICY, BAY, (3.3, 0.03, 0)),
    ],
)
def test_a_policy_docks_at_a_goal_with_a_yaw_and_stays_there(name, boxes, goal):
    robot, policy = read_policy(name).layout.robot, load_policy(name)
    simulator = BuiltinSimulator(robot, NO_FAULTS, policy.period, 1)
    simulator.place(0, scene_of(boxes), np.array([0, 1, 0.0]), 0.0, 0)
    for _ in range(150):
        readings = simulator.readings()
        scan = scan_from(robot.lidar, readings.scan.ranges[0])
        command = policy.command(scan, readings.pose[0], readings.velocity[0], goal)
        simulator.drive(np.array([command]))
        assert simulator.truth()[1][0] > 0
    assert command == (0, 0)
    assert_docked(simulator.truth()[0][0], goal)


def test_trials_with_a_yaw_are_scored_as_docking(cli):
    trials = [
        {"name": "near", "start": [-1.2, 0, 0], "goal": [1, 0]},
        {"name": "docked", "start": [-1.2, 0, 0], "goal": [1, 0, 2]},
    ]
    Path("t.yaml").write_text(json.dumps({"world": "stage2", "trials": trials}))
    done = cli("eval", "--trials", "t.yaml", "--out", "e")
    assert done.returncode == 0, done.stderr
    near, docked = rows("e/episodes.csv")
    assert near["outcome"] == docked["outcome"] == "arrival"
    assert float(docked["goal_distance_m"]) < 0.05 < float(near["goal_distance_m"])


def test_a_trial_is_refused_if_the_body_does_not_fit_its_goal_at_that_yaw(cli):
    for yaw, fits in ((np.pi / 2, True), (0, False)):
        trial = {"name": "wall", "start": [0, 0, 0], "goal": [2.01, 0, yaw]}
        Path("t.yaml").write_text(json.dumps({"world": "stage1", "trials": [trial]}))
        done = cli(
            "eval", "--trials", "t.yaml", "--policy", CART_POLICY, "--set", "episode.max_steps=2"
        )
        assert (done.returncode == 0) == fits, done.stderr
    assert "The goal of the trial 'wall'" in done.stderr


def test_the_setting_gives_the_same_episodes_a_heading_that_the_body_fits_at():
    robot = example_body("rear_axle")
    plain, docking = episodes("clutter", robot), episodes("clutter", robot, docking=True)
    for number in range(8):
        before, after = plain[number], docking[number]
        assert math.isnan(before.route.goal_yaw_rad)
        assert (after.start == before.start).all()
        parked = body(robot, [*after.route.goal, after.route.goal_yaw_rad])
        assert parked.distance(solids(after.floor.scene)) > 0.05


def test_a_robot_behind_the_guard_docks_in_a_bay():
    robot, settings = load_robot(str(BODIES / "cart.yaml")), load_settings("", {"mode": "eval"})
    stand_in = StandIn(robot, "", scene_of(BAY), np.array([0, 1, 0.0]), 0)
    env, goal_queue, _ = env_over(FastLink(stand_in, robot, settings), CART_POLICY, settings)
    goal_queue.offer(localised_goal(stand_in, (3.2, 0), 0.0))
    (result,) = play_episodes(read_policy(CART_POLICY).actor, env, 1)
    assert result.outcome == Outcome.ARRIVAL
    assert stand_in.least_clearance_m > 0
    assert_docked(stand_in.true_pose, (3.2, 0, 0))

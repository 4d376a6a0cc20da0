"""Arrival means standing at the goal: in scores, on a robot and in Python."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from helpers import CART_POLICY, rows, write_map
from scenes import scene_of
from stand_in import FastLink

from ddpg_nav import load_policy, make_policy
from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import load_robot, save_robot
from ddpg_nav.config.settings import NO_FAULTS, Split, load_settings
from ddpg_nav.config.trials import Trial
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.trials import TrialScorer
from ddpg_nav.navigator.approach import Approach, Situation
from ddpg_nav.perception.scan import scan_from
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.backend import RobotBackend
from ddpg_nav.robot.goals import GoalQueue, fixed_goal
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.worlds.catalogue import checked_worlds

HALL = [(0, 3, 0, 16, 0.1), (0, -3, 0, 16, 0.1), (8, 0, 0, 0.1, 6), (-8, 0, 0, 0.1, 6)]
# From its top speed, this robot needs 0.72 m to stop.
GENTLE = load_robot("courier").model_copy(
    update={"max_linear_mps": 0.6, "linear_accel_mps2": 0.25, "angular_accel_radps2": 1.0}
)


def flat_out(observations):
    """An actor that steers for the goal, and never slows down."""
    sine = observations[..., -6]
    return np.stack([np.ones_like(sine), 0.4 * sine], axis=-1)


def drive(policy, robot, steps, **target):
    """Returns the commands and the true places of a drive in Python, from (-5, 0)."""
    simulator = BuiltinSimulator(robot, NO_FAULTS, policy.period, 1)
    simulator.place(0, scene_of(HALL), np.array([-5, 0, 0.0]), 0.0, 0)
    commands, places = [], []
    for _ in range(steps):
        readings = simulator.readings()
        scan = scan_from(robot.lidar, readings.scan.ranges[0])
        commands.append(policy.command(scan, readings.pose[0], readings.velocity[0], **target))
        simulator.drive(np.array(commands[-1:]))
        places.append(simulator.truth()[0][0, :2].copy())
    return np.array(commands), np.array(places)


@pytest.mark.parametrize("ramp", [True, False])
def test_a_robot_that_brakes_gently_stands_at_the_goal_when_it_says_so(ramp):
    settings = load_settings("", {"mode": "eval", "action.ramp": ramp})
    stand_in = StandIn(GENTLE, "", scene_of(HALL), (-5, 0, 0))
    link, goal_queue = FastLink(stand_in, GENTLE, settings), GoalQueue(settings.drive, 0)
    backend = RobotBackend(link, goal_queue, settings, GENTLE, lambda: False)
    goal, speeds = stand_in.in_odometry((0, 0.5)), []
    goal_queue.offer(fixed_goal("the test", *goal))

    def on_step():
        speeds.append(stand_in.velocity[0])

    env = NavigationEnv(backend, settings, GENTLE)
    (result,) = play_episodes(flat_out, env, 1, on_step=on_step)
    assert result.outcome == Outcome.ARRIVAL
    assert max(speeds) > 0.55
    assert abs(speeds[-1]) < 0.01
    link.hold((0, 0), 3)
    assert math.dist(stand_in.odometry[:2], goal) < 0.2


def test_a_robot_that_would_overshoot_goes_on_braking():
    robot, settings = load_robot("jackal"), load_settings("", {"action.period_s": 0.11})
    approach = Approach(robot, VelocityLimits.of(robot, settings.action), settings)
    fast, goal, far = np.array([2.1, 0]), np.array([0, 0, np.nan]), np.array([9 + 0j])
    for x_m in (-0.56, -0.32):  # Its base has yet to follow the first zero.
        pose, tolerances = np.array([x_m, 0, 0]), np.array([0.2, 0.1])
        approach.update(Situation(pose, fast, fast, far, goal, tolerances, False, True, 0, 0, 0))
        assert approach.command.tolist() == [0, 0]


@pytest.mark.parametrize("name", ["burger", "courier", CART_POLICY])
@pytest.mark.parametrize("target", [{"goal": (-3, 1)}, {"path": [(-5, 0), (-4, 1), (-3, 1)]}])
def test_command_gives_zeros_once_it_is_at_the_goal_or_the_end_of_the_path(name, target):
    policy = load_policy(name)
    commands, places = drive(policy, read_policy(name).layout.robot, 130, **target)
    assert policy.status == "arrived"
    assert not commands[-30:].any()
    assert math.dist(places[-1], (-3, 1)) < 0.2


def test_it_sets_off_again_for_a_goal_that_moves_and_takes_another_tolerance(burger):
    policy = load_policy("burger", settings={"episode.arrival_m": 0.04})
    _, places = drive(policy, burger, 70, goal=(-4, 0.3))
    assert (policy.status, math.dist(places[-1], (-4, 0.3)) < 0.04) == ("arrived", True)
    scan = scan_from(burger.lidar, np.full(360, 3.0))
    assert any(policy.command(scan, (*places[-1], 0), (0, 0), (-3, 0.3)))
    assert policy.status == "driving"


def test_a_path_that_is_taken_away_no_longer_holds_up_the_arrival(burger):
    policy = load_policy("burger")
    drive(policy, burger, 2, path=[(-5, 0), (5, 0)])
    drive(policy, burger, 50, goal=(-4, 0))
    assert policy.status == "arrived"


def test_an_agent_of_ones_own_is_stopped_too():
    save_robot(GENTLE, Path("gentle.yaml"))
    policy = make_policy(flat_out, robot="gentle.yaml")
    commands, places = drive(policy, GENTLE, 100, goal=(0, 0))
    assert commands[:, 0].max() > 0.55
    assert policy.status == "arrived"
    assert np.abs(places[-1]).max() < 0.2
    assert places[:, 0].max() < 0.2


@pytest.mark.parametrize("left_m", [0.3, -0.3])
def test_a_goal_that_the_actor_would_circle_is_driven_to(left_m):
    save_robot(GENTLE, Path("gentle.yaml"))
    policy = make_policy(lambda _: (-0.5, math.copysign(0.1, left_m)), robot="gentle.yaml")
    _, places = drive(policy, GENTLE, 100, goal=(-5, left_m))
    assert policy.status == "arrived"
    assert math.dist(places[-1], (-5, left_m)) < 0.2


def test_a_policy_says_when_it_is_stuck(burger):
    policy = make_policy(lambda _: (-1, 0), settings={"drive.patience_s": 3})
    drive(policy, burger, 14, goal=(0, 0))
    assert policy.status == "driving"
    drive(policy, burger, 4, goal=(0, 0))
    assert policy.status == "stuck"


@pytest.mark.parametrize(
    ("world", "split", "stands"),
    [
        ("stage2", Split.TEST, True),
        ("stage2", Split.VALIDATION, True),
        ("stage2", Split.TRAIN, False),
        ("circle_crossing", Split.TEST, False),  # Its published rule.
    ],
)
def test_a_score_counts_only_a_robot_that_stands(world, split, stands):
    stored = read_policy("courier")
    settings, robot = stored.adopt(load_settings("", {"world": world}))
    env = make_builtin_env(EnvConfig(settings, robot, checked_worlds(settings, robot)), split, 1, 0)
    (result,) = play_episodes(stored.actor, env, 1)
    assert result.outcome == Outcome.ARRIVAL
    assert (abs(env.navigator.readings.velocity[0, 0]) < 0.02) == stands


def test_a_robot_that_stops_where_its_localiser_wrongly_puts_the_goal_has_failed(cli):
    pixels = np.full((100, 100), 254)
    pixels[[0, -1]] = pixels[:, [0, -1]] = 0
    wrong = ("--set", "episode.localisation_error_m=0.6", "--episodes", 3, "--out", "e", "--json")
    done = cli("eval", "--map", write_map(pixels), *wrong)
    assert json.loads(done.stdout)["success_rate"] == 0
    assert all(float(row["goal_distance_m"]) > 0.2 for row in rows("e/episodes.csv"))


@pytest.mark.parametrize(("mps", "outcome"), [(0.0, Outcome.ARRIVAL), (0.2, Outcome.RUNNING)])
def test_a_trial_is_not_won_by_passing_the_goal(burger, mps, outcome):
    trial = Trial(name="pass", start=[0, 0, 0], goal=[1, 0])
    scorer = TrialScorer(0, trial, load_settings(), burger, np.zeros(2))
    scorer.update(np.array([0.9, 0, 0]), np.array([mps, 0]), 1.0, 0.0, 5.0)
    assert scorer.outcome == outcome

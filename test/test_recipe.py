"""What a new run starts from, and the ramp that its policies drive with."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from drills import drive
from helpers import QUICK, ROOT
from scenes import scene_of
from stand_in import FastLink, StandIn, guarded_goals

from ddpg_nav import load_policy
from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.termination import Outcome
from ddpg_nav.experiments.sweep import new_plan
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.world_summary import true_scan
from ddpg_nav.training.budget import default_budget, validation_within
from ddpg_nav.training.recipe import recipe, with_recipe
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes

RELEASED = ROOT / "test" / "release"
COURIER = load_robot("courier")
ACCELS = np.array([COURIER.linear_accel_mps2, COURIER.angular_accel_radps2])


def started(config="", over_ros=False, **given):
    return with_recipe(load_settings(str(config), given), over_ros=over_ros)


def test_a_new_run_tracks_and_stores_that_and_what_is_given_wins(cli):
    done = cli("train", "--steps", 256, *QUICK, "--set", "agent.gamma=0.9", "--out", "run")
    assert done.returncode == 0, done.stderr
    stored, layout = load_settings("run/settings.yaml"), read_policy("run").layout
    assert (stored.world, stored.agent.gamma) == (["everything"], 0.9)
    assert (layout.observation.tracks, layout.observation.motion_steps) == (True, 0)
    assert started("run/settings.yaml").model_dump() == stored.model_dump()


@pytest.mark.parametrize(
    ("config", "given"),
    [
        (RELEASED / "run" / "settings.yaml", {}),
        ("sparse10", {}),
        ("", {"observation.motion_steps": 4}),
        ("", {"policy": [str(RELEASED / "policy.npz")]}),
        ("", {"parts.observation": "mine:own"}),
        ("", {"parts.actor": "mine:Own"}),
    ],
)
def test_what_goes_by_the_first_releases_observation_gets_no_recipe(config, given):
    assert started(config, **given) == load_settings(str(config), given)


def test_a_policy_that_tracks_goes_on_with_its_recipe_and_ros_gets_no_people():
    settings = started(policy=["courier"], over_ros=True)
    assert settings.reward.collision == recipe(COURIER)["reward.collision"]
    assert (settings.world, "action.ramp" in settings.given()) == (["mixed"], False)


def test_a_robot_with_a_blind_side_gets_the_brake_and_only_a_symmetric_one_is_mirrored():
    dump = COURIER.model_dump()
    lopsided = Robot.model_validate(dump | {"lidar": dump["lidar"] | {"y_m": 0.1}})
    robots = COURIER, load_robot("jackal"), lopsided
    found = [("action.brake" in recipe(robot), recipe(robot)["agent.mirror"]) for robot in robots]
    assert found == [(False, True), (True, True), (False, False)]


@pytest.mark.parametrize("part", ["reward", "observation", "actor", "critic"])
def test_the_points_of_a_sweep_over_an_own_part_differ_in_nothing_else(part):
    plan = new_plan(load_settings(), {f"parts.{part}": ["default", "mine:own"]}, 1)
    ours, theirs = plan.points.values()
    assert theirs == ours | {f"parts.{part}": "mine:own"}
    assert ours.get("observation.tracks", False) == (part == "reward")


def test_a_released_sweep_makes_its_missing_runs_as_it_made_the_others(cli):
    folder = Path(shutil.copytree(RELEASED / "sweep", "sweep"))
    plan = json.loads((folder / "sweep.json").read_text())
    del plan["points"]["001-0.01"], plan["points"]["002-0.05"]["observation.motion_steps"]
    (folder / "sweep.json").write_text(json.dumps(plan))
    shutil.rmtree(folder / "002-0.05")
    assert cli("sweep", "--resume", folder).returncode == 0
    observation = read_policy(folder / "002-0.05" / "seed-0").layout.observation
    assert (observation.tracks, observation.motion_steps) == (False, 4)


@pytest.mark.parametrize(("name", "family"), [("burger", "crowd"), ("courier", "plaza")])
def test_everything_holds_what_a_robot_of_that_speed_can_win(name, family):
    robot, settings = load_robot(name), load_settings()
    episodes = Episodes([load_world("everything", robot)], settings.episode, Split.VALIDATION, 0)
    names = {episodes[number].world.name for number in range(24)}
    assert names & {"crowd", "plaza"} == {family}
    assert names >= {"clutter", "rooms", "busy"}


def test_commands_keep_within_the_accelerations_whatever_the_goal_does():
    policy, scan = load_policy("courier"), true_scan(scene_of(), COURIER, np.zeros(3))
    goals = [(5, 0)] * 5 + [(-1, 0.5), (-1, -0.5)] * 4
    commands = [(0, 0), *(policy.command(scan, (0, 0, 0), (0, 0), goal) for goal in goals)]
    changes = np.abs(np.diff(commands, axis=0)) / (ACCELS * policy.period)
    assert changes.max() == pytest.approx(1)


def test_on_a_robot_the_ramp_reaches_the_base_twenty_times_a_second():
    settings = load_settings("", {"mode": "eval"})
    stand_in = StandIn(COURIER, "", scene_of([(0, 3, 0, 20, 0.1)]), (0, 0, 0))
    link, heard = FastLink(stand_in, COURIER, settings), {}

    def listen():
        heard[stand_in.time_s] = stand_in.command

    assert drive(link, settings, (4, 1), listen)[0] == Outcome.ARRIVAL
    rates = [abs(b - a) / (later - now) for (now, a), (later, b) in pairwise(heard.items())]
    assert np.diff(list(heard)).max() <= 0.05 + 1e-6
    assert max(command[0] for command in heard.values()) > 0.8
    assert (np.array(rates) <= ACCELS + 1e-6).all()


def test_the_guard_lets_the_courier_cross_a_circle_of_people():
    for result, link, _ in guarded_goals(
        "courier", "", range(2), Split.VALIDATION, "circle_crossing"
    ):
        assert (result.outcome, result.time_s < 20) == (Outcome.ARRIVAL, True)
        assert 0 < link.stand_in.least_clearance_m < 1.5


@pytest.mark.parametrize(
    ("given", "validations", "episodes"),
    [
        ({"steps": 3000}, 1, 32),
        ({"steps": 200_000}, 2, 125),
        ({"steps": 4_000_000}, 4, 500),
        ({"steps": 3000, "train.validations": 3}, 3, 500),
    ],
)
def test_validation_shrinks_with_a_small_budget_unless_it_is_given(given, validations, episodes):
    settings = started(**given)
    train = settings.changed(validation_within(settings, over_ros=False)).train
    assert (train.validations, train.validation_episodes) == (validations, episodes)


@pytest.mark.parametrize(
    ("robot", "given", "steps", "validations"),
    [
        ("burger", {}, 1_100_000, 2),
        ("burger", {"train.validations": 6}, 1_100_000, 6),
        ("burger", {"observation.motion_steps": 4}, 4_000_000, 4),
        ("courier", {}, 2_200_000, 4),
        ("courier", {"agent.algorithm": "sac"}, 1_100_000, 2),
        ("jackal", {}, 950_000, 2),
    ],
)
def test_the_default_budget_is_in_steps_alone(robot, given, steps, validations):
    settings = started(robot=robot, **given)
    settings = settings.changed(default_budget(settings, load_robot(robot), over_ros=False))
    assert (settings.steps, settings.minutes) == (steps, 0)
    assert settings.train.validations == validations

"""What a new run starts from, and the ramp that its policies drive with."""

import json
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from drills import drive
from helpers import QUICK, ROOT
from scenes import scene_of
from stand_in import FastLink, StandIn, guarded_goals

from ddpg_nav import load_policy, make_policy
from ddpg_nav.config.defaults import default_steps, robot_defaults
from ddpg_nav.config.files import flatten
from ddpg_nav.config.robot import SHIPPED_ROBOTS, Robot, load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.task import training_worlds
from ddpg_nav.env.termination import Outcome
from ddpg_nav.experiments.sweep import new_plan
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import BUILTIN
from ddpg_nav.sim.world_summary import true_scan
from ddpg_nav.training.budget import with_budget
from ddpg_nav.training.new_run import new_run
from ddpg_nav.training.phase import plan_phases
from ddpg_nav.worlds.catalogue import checked_worlds, load_world
from ddpg_nav.worlds.episodes import Episodes

RELEASED = ROOT / "test" / "release"
LEARNED_FROM = ("observation.", "action.", "reward.", "randomise.", "agent.", "noise.")
COURIER = load_robot("courier")
ACCELS = np.array([COURIER.linear_accel_mps2, COURIER.angular_accel_radps2])


def started(config="", **given):
    return new_run(load_settings(str(config), given))[0]


def budgeted(**given):
    given = load_settings("", given)
    settings, robot, _ = new_run(given)
    return with_budget(settings, robot, given, over_ros=False)


def changes(one, other):
    before, after = (flatten(each.model_dump()) for each in (one, other))
    return {key for key in before if before[key] != after[key]}


def test_a_new_run_tracks_and_stores_that_and_what_is_given_wins(cli):
    done = cli("train", "--steps", 256, *QUICK, "--set", "agent.gamma=0.9", "--out", "run")
    assert done.returncode == 0, done.stderr
    stored, layout = load_settings("run/settings.yaml"), read_policy("run").layout
    assert (stored.world, stored.agent.gamma) == (["everything"], 0.9)
    assert (layout.observation.tracks, layout.observation.motion_steps) == (True, 0)
    assert started("run/settings.yaml").model_dump() == stored.model_dump()


@pytest.mark.parametrize("robot", ["burger", "courier", "jackal"])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("observation.motion_steps", 4),
        ("observation.tracks", False),
        ("observation.footprint", False),
        ("world", ["rooms"]),
        ("episode.people", 3),
        ("noise.floor", 0.2),
        ("agent.algorithm", "sac"),
        ("agent.hidden", [400, 300]),
        ("parts.actor", "mine:Own"),
        ("parts.critic", "mine:Own"),
    ],
)
def test_typing_a_setting_changes_that_setting_alone(robot, key, value):
    typed = budgeted(robot=robot, **{key: value})
    assert changes(budgeted(robot=robot), typed) <= {key}
    assert typed.given()[key] == value


@pytest.mark.parametrize("key", ["parts.reward", "parts.observation", "demo"])
def test_what_may_prefer_a_side_turns_mirroring_off_and_says_so(key, capsys):
    assert changes(budgeted(), budgeted(**{key: "mine:own"})) == {key, "agent.mirror"}
    assert "agent.mirror is off" in capsys.readouterr().err


@pytest.mark.parametrize("robot", ["burger", "courier", "jackal"])
def test_gymnasium_and_make_policy_have_the_task_that_train_uses(robot):
    trained = started(robot=robot)
    envs = gymnasium.make_vec("ddpg_nav/Navigate-v0", 1, robot=robot)
    assert not changes(envs.navigation_env.navigator.settings, trained.for_training())
    made = make_policy(lambda _: (0, 0), robot=robot)._navigator.settings
    assert (made.observation, made.action) == (trained.observation, trained.action)


@pytest.mark.parametrize("robot", ["burger", "courier", "jackal"])
@pytest.mark.parametrize("preset", ["sparse10", "dense360"])
def test_a_textbook_preset_is_the_same_for_every_robot(preset, robot):
    old = started("legacy", **load_settings(preset).given())
    differing = changes(old, started(preset, robot=robot))
    assert not [key for key in differing if key.startswith(LEARNED_FROM)]


@pytest.mark.parametrize(
    ("name", "through_ros"),
    [
        ("burger", {"clutter", "rooms", "crowd"}),
        ("courier", {"clutter", "rooms", "door", "passage", "path"}),
        ("jackal", {"clutter", "rooms", "door", "bay"}),
    ],
)
def test_the_first_phase_is_the_default_training_and_ros_gets_no_people(name, through_ros):
    settings, robot = started(robot=name, pretrain=True), load_robot(name)
    first, second = plan_phases(settings, replace(BUILTIN, batched=False))
    worlds = checked_worlds(settings, robot)
    assert first.steps == default_steps(robot)
    assert training_worlds(worlds, first.factory) == worlds
    assert "encounters" in {part.name for part in worlds[0].mixture}
    (world,) = training_worlds(worlds, second.factory)
    assert {part.name for part in world.mixture} == through_ros
    assert world.name == "everything without people"


def test_a_policy_brings_its_observation_and_its_robots_defaults():
    settings = started(policy=["courier"])
    assert settings.reward == started(robot="courier").reward
    assert settings.observation == read_policy("courier").layout.observation
    old = started(policy=[str(RELEASED / "policy.npz")]).observation
    assert (old.tracks, old.motion_steps) == (False, 4)


def test_only_a_symmetric_robot_is_mirrored():
    dump = COURIER.model_dump()
    lopsided = Robot.model_validate(dump | {"lidar": dump["lidar"] | {"y_m": 0.1}})
    robots = COURIER, load_robot("jackal"), lopsided
    assert [robot_defaults(robot)["agent.mirror"] for robot in robots] == [True, True, False]


@pytest.mark.parametrize(
    "name", ["dwa", "burger", RELEASED / "policy.npz", RELEASED / "e2046cc" / "run"]
)
def test_the_stop_check_is_on_for_every_driver_unless_it_is_turned_off(name):
    driver = open_driver(str(name))
    assert driver.adopt(load_settings())[0].action.brake
    assert not driver.adopt(load_settings("", {"action.brake": False}))[0].action.brake


def test_a_textbook_policy_has_no_stop_check_whichever_release_stored_it(cli):
    assert (
        cli("train", "--config", "sparse10", "--steps", 256, *QUICK, "--out", "run").returncode == 0
    )
    with np.load("run/policy.npz") as stored:
        np.savez("older.npz", **dict(stored) | {"format_version": np.array(2)})
    for name in ("run", "older.npz"):
        assert not read_policy(name).adopt(load_settings())[0].action.brake


@pytest.mark.parametrize("part", ["reward", "observation", "actor", "critic"])
def test_the_points_of_a_sweep_over_an_own_part_differ_in_nothing_else(part):
    plan = new_plan(load_settings(), {f"parts.{part}": ["default", "mine:own"]}, 1)
    ours, theirs = plan.points.values()
    assert theirs == ours | {f"parts.{part}": "mine:own"}
    assert ours["agent.mirror"] == (part in ("actor", "critic"))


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
        ({"steps": 3000, "robot": "jackal"}, 1, 32),
        ({"steps": 200_000}, 2, 125),
        ({"steps": 4_000_000}, 2, 500),
        ({"steps": 3000, "train.validations": 3}, 3, 500),
    ],
)
def test_validation_shrinks_with_a_small_budget_unless_it_is_given(given, validations, episodes):
    train = budgeted(**given).train
    assert (train.validations, train.validation_episodes) == (validations, episodes)


@pytest.mark.parametrize("robot", SHIPPED_ROBOTS)
def test_the_default_budget_is_in_steps_alone(robot):
    settings = budgeted(robot=robot)
    assert (settings.steps > 100_000, settings.minutes) == (True, 0)

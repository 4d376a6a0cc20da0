"""One policy for a range of robots: how it is trained, fitted to one robot, and refused."""

import json
import shlex
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import BODIES, QUICK, example_body
from rig import REAL, Rig

from ddpg_nav import load_policy
from ddpg_nav.config import any_robot
from ddpg_nav.config.robot import SHIPPED_ROBOTS, load_robot, save_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.navigator.observation import mirror_of
from ddpg_nav.policy.loading import default_policy, read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.training.drawn_robots import DrawnRobots, draw_robot
from ddpg_nav.training.learner import Learner
from ddpg_nav.training.train import check_training
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.catalogue import checked_worlds

CART = str(BODIES / "cart.yaml")
SMALL = ["--set", "agent.replay_size=20000", "--set", "train.robots=8", *QUICK]


def saved_cart(**changes):
    robot = example_body("cart")
    for key, value in changes.items():
        if isinstance(value, dict):
            changes[key] = getattr(robot, key).model_copy(update=value)
    save_robot(robot.model_copy(update=changes), Path("my robot.yaml"))
    return "my robot.yaml"


def test_the_drawn_robots_fill_the_range_and_are_all_served():
    policy, rng = read_policy("any"), np.random.default_rng(0)
    robots = [draw_robot(rng) for _ in range(300)]
    assert all(map(policy.serves, robots))
    inputs = np.array([any_robot.body_inputs(robot) for robot in robots])
    assert inputs.min(axis=0).max() < -0.5  # None speeds up in less than 0.1 s.
    assert inputs.max(axis=0).min() > 0.8


def test_each_drawn_robot_trains_with_its_own_period_and_a_resumed_run_goes_on_with_the_next():
    settings = load_settings("any", {"train.robots": 2, "world": "clutter"})
    drawn, envs = DrawnRobots(settings, 0), []
    for steps in range(0, 2400, 200):
        if drawn.advances([], steps):
            envs.append(drawn.make_env(Split.TRAIN, 1, 0))
    assert len({env.robot.max_linear_mps for env in envs}) == len(envs) == 5
    periods_s = [any_robot.task_settings(env.robot)["action.period_s"] for env in envs]
    assert [env.period_s for env in envs] == periods_s
    assert len(set(periods_s)) > 1
    assert DrawnRobots(settings, 2200).make_env(Split.TRAIN, 1, 0).robot == envs[-1].robot


@pytest.mark.parametrize("robot", ["burger", CART])
def test_fitted_to_one_robot_it_acts_as_it_did_in_training(robot):
    policy = read_policy("any")
    settings, profile = policy.adopt(load_settings("", {"robot": robot, "world": "clutter"}))
    worlds, seen = checked_worlds(settings, profile), []
    for each in (settings, settings.changed({"observation.body": True})):
        env = make_builtin_env(EnvConfig(each, profile, worlds), Split.VALIDATION, 16, 0)
        env.reset()
        seen.append(env.observations)
    actions = policy.acting_on(env.navigator)(seen[0])
    assert np.ptp(actions[:, 1]) > 0.5
    np.testing.assert_allclose(actions, policy.actor(seen[1]), atol=1e-4)
    order, signs = mirror_of(policy.layout.observation)
    body = slice(-any_robot.INPUTS, None)
    np.testing.assert_array_equal((seen[1][:, order] * signs)[:, body], seen[1][:, body])


def test_it_is_the_default_for_every_robot_that_no_other_shipped_policy_serves():
    assert [default_policy(name) for name in SHIPPED_ROBOTS] == list(SHIPPED_ROBOTS)
    save_robot(load_robot("burger").model_copy(update={"radius_m": 0.05}), Path("wide.yaml"))
    assert default_policy("wide.yaml") == default_policy(CART) == "any"
    assert load_policy("any", settings={"robot": "burger"}).period == 0.2
    assert load_policy("any", settings={"robot": "jackal"}).period == 0.11


@pytest.mark.parametrize(
    ("robot", "figures", "task"),
    [
        ("burger", [-85, -95, -62, -55, -86, -43, 100, -27, 67, -42, -35, -29], (0.2, 1.5, 3.5)),
        ("jackal", [-13, -26, -21, -44, 100, 95, 100, 100, 100, -60, -55, -27], (0.11, 4, 3.5)),
        (CART, [6, 1, 8, -21, 19, -3, 10, -27, 100, 26, 41, 29], (0.2, 1.51, 4.63)),
    ],
)
def test_a_stored_policy_for_a_range_keeps_the_meaning_of_its_inputs(robot, figures, task):
    """Its file holds none of these. Before one changes, `upgrade.py` must bring the old back."""
    profile = load_robot(robot)
    assert 100 * any_robot.body_inputs(profile)[:12] == pytest.approx(figures, abs=0.51)
    layout = read_policy("any").for_robot(profile).layout
    action = layout.action
    assert (action.period_s, action.max_angular_radps, layout.observation.max_range_m) == task


@pytest.mark.parametrize("body", ["cart", "small_disc", "corner_lidars"])
def test_a_new_robot_drives_with_no_training(cli, body):
    done = cli("eval", "--robot", BODIES / f"{body}.yaml", "--episodes", 30, "--json")
    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert (summary["policy"], summary["robot"], summary["collision_rate"]) == ("any", body, 0)
    assert summary["success_rate"] >= 0.9


@pytest.mark.parametrize("world", ["bay", "empty"])
def test_it_enters_a_dead_end_and_sets_off_with_nothing_in_range(cli, world):
    done = cli("eval", "--robot", CART, "--world", world, "--episodes", 20, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["success_rate"] >= 0.9


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"max_linear_mps": 2.2, "max_wheel_mps": 3}, "top speed in m/s is 2.2"),
        ({"radius_m": 0.3}, "half width in metres is 0.55"),
        ({"linear_decel_mps2": 0.4}, "time to brake"),
        ({"response": {"delay_s": 0.4}}, "delay and time constant"),
        ({"response": {"angular_gain": 0.5}}, "gain"),
        ({"max_wheel_mps": 0.5}, "wheels' limit"),
        ({"lidar": {"x_m": -0.35, "yaw_rad": np.pi}}, "view around the heading in degrees is 0"),
        ({"lidar": {"angle_min_rad": -np.pi / 4, "field_of_view_deg": 90}}, "degrees is 90"),
        ({"lidar": {"range_max_m": 2.0}}, "sees only 2 m"),
        ({"lidar": {"range_min_m": 0.6}}, "blind within 0.6 m"),
        ({"lidar": {"beams": 30}}, "9.3° apart"),
    ],
)
def test_a_robot_outside_the_range_is_refused_with_the_cause(changes, cause):
    with pytest.raises(UserError, match=cause):
        load_policy("any", settings={"robot": saved_cart(**changes)})


def test_the_command_in_a_refusal_trains_a_policy_for_that_robot_alone(cli):
    robot = saved_cart(linear_decel_mps2=0.4)
    refused = cli("eval", "--robot", robot)
    assert refused.returncode == 2
    command = shlex.split(refused.stderr.partition("ddpg-nav train")[2])
    done = cli("train", *command, "--steps", 800, "--out", "run", *SMALL)
    assert done.returncode == 0, done.stderr
    policy = read_policy("run")
    assert (policy.serves(load_robot(robot)), policy.serves(load_robot("burger"))) == (True, False)


def test_a_run_on_many_robots_gives_a_policy_that_drives_others_and_can_go_on(cli):
    done = cli("train", "--config", "any", "--steps", 4000, "--out", "run", *SMALL)
    assert done.returncode == 0, done.stderr
    done = cli("train", "--resume", "run", "--steps", 5000)
    assert done.returncode == 0, done.stderr
    assert read_policy("run").serves(example_body("cart"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set", "action.period_s=0.5"], "each robot has its own action.period_s"),
        (["--world", "bay"], "Not every robot can leave a bay"),
        (["--set", "parts.observation=json:loads"], "cannot learn with parts.observation"),
    ],
)
def test_what_a_changing_robot_would_override_is_refused(cli, flags, cause):
    done = cli("train", "--config", "any", *flags)
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_a_policy_for_a_robot_with_an_empty_name_is_not_taken_for_one_of_a_range():
    policy = read_policy("burger")
    robot = policy.layout.robot.model_copy(update={"name": ""})
    policy = replace(policy, layout=policy.layout.model_copy(update={"robot": robot}))
    assert policy.for_robot(robot) is policy
    assert not policy.serves(example_body("cart"))


def test_it_is_exported_for_one_robot(cli):
    assert "--robot" in cli("export", "--policy", "any").stderr
    assert cli("export", "--policy", "any", "--robot", CART).returncode == 0
    fitted = read_policy("any").for_robot(load_robot(CART))
    seen = np.random.default_rng(0).uniform(0, 1, (8, fitted.layout.observation_size))
    session = onnxruntime.InferenceSession("policy.onnx")
    (actions,) = session.run(["action"], {"observation": seen.astype(np.float32)})
    np.testing.assert_allclose(actions, fitted.actor(seen), atol=1e-4)


def test_an_export_for_a_robot_that_cannot_reverse_never_commands_it(cli):
    seen = np.random.default_rng(0).uniform(-1, 1, (200, 122)).astype(np.float32)
    save_robot(load_robot("courier").model_copy(update={"max_reverse_mps": 0}), Path("ahead.yaml"))
    commands = {}
    for robot in ("courier", "ahead.yaml"):
        assert cli("export", "--policy", "courier", "--robot", robot).returncode == 0
        session = onnxruntime.InferenceSession("policy.onnx")
        commands[robot] = session.run(["command"], {"observation": seen})[0][:, 0]
    assert commands["courier"].min() < -0.05
    np.testing.assert_allclose(commands["ahead.yaml"], commands["courier"].clip(min=0), atol=1e-5)


def test_a_sweep_refuses_such_settings_before_it_starts():
    with pytest.raises(UserError, match="its own action.period_s"):
        check_training(load_settings("any", {"action.period_s": 0.5}))


def test_only_the_inputs_that_describe_the_robot_are_blurred_and_alike_within_a_step():
    settings = load_settings("any", {"agent.replay_size": 5000, "agent.mirror": False})
    learner = Learner(settings, load_robot("courier"))
    seen, no = np.zeros((8, learner.layout.observation_size)), np.zeros(8, bool)
    learner.replay.add(seen, seen[:, :2], seen[:, 0], seen, no, no)
    batch = learner._sample(1)
    blurred = np.flatnonzero(batch.observations.std(axis=0) > 0.1)
    assert blurred.tolist() == list(range(122, 122 + len(any_robot.RANGES)))
    np.testing.assert_array_equal(batch.observations, batch.next_observations)


@pytest.mark.ros
def test_a_profile_is_all_that_a_real_robot_needs(spawn):
    profile = str(BODIES / "small_disc.yaml")
    with ExitStack() as stack:
        rig = Rig(stack, spawn, robot=profile, lidar="")
        rig.launch(*REAL, "--robot", profile).says("any.npz").says("Ready.")
        rig.send((1.5, 0.5)).says("Arrived", 60)
        assert np.hypot(*(rig.stand_in.true_pose[:2] - (1.5, 0.5))) < 0.35

"""A policy on a robot other than its own: refused, or driven with its actions' meaning kept."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import CART_POLICY

from ddpg_nav.config.robot import save_robot
from ddpg_nav.config.settings import load_settings
from ddpg_nav.navigator.action import to_commands
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.policy.loading import read_policy, write_policy
from ddpg_nav.util.errors import UserError


def changed(policy, **changes):
    """Writes the policy's profile with these changes, and returns settings that name it."""
    robot = read_policy(policy).layout.robot
    for key, value in changes.items():
        if isinstance(value, dict):
            changes[key] = getattr(robot, key).model_copy(update=value)
    save_robot(robot.model_copy(update=changes), Path("my robot.yaml"))
    return load_settings("", {"robot": "my robot.yaml"})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"lidar": {"x_m": -0.35, "yaw_rad": np.pi}}, "does not see"),
        ({"lidar": {"angle_min_rad": -np.pi / 4, "field_of_view_deg": 90}}, "does not see"),
        ({"lidar": {"range_max_m": 2.0}}, "does not see"),
        ({"lidar": {"range_min_m": 0.6}}, "does not see"),
        ({"lidar": {"beams": 30}}, "beams are 9.3° apart"),
        ({"linear_accel_mps2": 0.2}, "4.0 s longer to brake"),
        ({"linear_decel_mps2": 0.4}, "longer to brake"),
        ({"angular_accel_radps2": 0.6}, "longer to brake or to begin a turn"),
        ({"response": {"delay_s": 0.3}}, "0.30 s later"),
        ({"response": {"angular_gain": 0.5}}, "another speed"),
        ({"max_wheel_mps": 0.5}, "another speed"),
        ({"max_linear_mps": 1.2}, "another max_linear_mps"),
    ],
)
def test_a_robot_that_sees_less_or_answers_worse_is_refused(changes, cause):
    with pytest.raises(UserError, match=cause):
        read_policy(CART_POLICY).adopt(changed(CART_POLICY, **changes))


@pytest.mark.parametrize(
    ("policy", "changes"),
    [
        (CART_POLICY, {"lidar": {"beams": 1081, "range_max_m": 30.0, "x_m": 0.33}}),
        (CART_POLICY, {"linear_accel_mps2": 0.3, "linear_decel_mps2": 2.0, "mass_kg": 50.0}),
        # These are what a real TurtleBot 3's bag gives.
        ("burger", {"response": {"delay_s": 0.13, "time_constant_s": 0.04, "angular_gain": 0.85}}),
        ("burger", {"lidar": {"beams": 230, "range_min_m": 0.16, "range_max_m": 8.0}}),
    ],
)
def test_a_robot_that_differs_no_more_than_training_allows_for_is_driven(policy, changes):
    settings, robot = read_policy(policy).adopt(changed(policy, **changes))
    assert robot != read_policy(policy).layout.robot
    assert settings.robot == "my robot.yaml"


def test_the_refusal_gives_a_command_that_trains_on_from_the_policy(cli):
    changed(CART_POLICY, linear_accel_mps2=0.2)
    done = cli("eval", "--policy", CART_POLICY, "--robot", "my robot.yaml")
    assert done.returncode
    _, *command = shlex.split(done.stderr.partition("with: ")[2])
    quick = ("--steps", 256, "--world", "stage1", "--set", "episode.max_steps=2")
    assert cli(*command, *quick, "--out", "run").returncode == 0
    assert read_policy("run").layout.robot.linear_accel_mps2 == 0.2


@pytest.mark.parametrize("policy", ["burger", "courier", CART_POLICY])
@pytest.mark.parametrize("reverse_mps", [0.0, 0.05, 0.22])
def test_actions_keep_their_meaning_and_are_then_limited(policy, reverse_mps):
    stored = read_policy(policy)
    as_trained, ours = (
        Navigator(*reversed(stored.adopt(settings))).limits
        for settings in (load_settings(), changed(policy, max_reverse_mps=reverse_mps))
    )
    actions = np.column_stack([np.linspace(-1, 1, 41), np.zeros(41)])
    meant_mps = to_commands(as_trained, actions)[:, 0]
    np.testing.assert_allclose(to_commands(ours, actions)[:, 0], meant_mps.clip(min=-reverse_mps))


def test_a_policy_that_learned_on_with_less_reverse_exports_the_limit(cli):
    import onnxruntime

    stored = read_policy("burger")
    settings, robot = stored.adopt(changed("burger", max_reverse_mps=0.0))
    layout = stored.layout.model_copy(update={"robot": robot, "action": settings.action})
    write_policy(Path("ahead.npz"), layout, stored.actor)
    assert cli("export", "--policy", "ahead.npz").returncode == 0
    seen = np.random.default_rng(0).uniform(-1, 1, (200, layout.observation_size))
    session = onnxruntime.InferenceSession("policy.onnx")
    commands, actions = session.run(None, {"observation": seen.astype(np.float32)})
    assert (actions[:, 0] < -0.5).any()
    limits = Navigator(robot, settings).limits
    np.testing.assert_allclose(commands, to_commands(limits, actions), atol=1e-5)

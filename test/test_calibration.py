"""A second phase whose robot does not respond as the first phase had it."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import rows

from ddpg_nav.config.robot import Response
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.training.calibration import Calibration
from ddpg_nav.training.checkpoint import read_checkpoint
from ddpg_nav.training.learner import Learner
from ddpg_nav.worlds.catalogue import checked_worlds

HEAVY = {"linear_accel_mps2": 0.1, "angular_accel_radps2": 1.0}
SLIPPING = {"response": Response(linear_gain=0.7, angular_gain=0.6)}


def calibrated(robot, changes):
    """The learner and the calibration, after 160 steps of two robots that are not as told."""
    settings = load_settings("", {"world": "clutter", "train.robots": 3, "randomise.gain": 0.0})
    config = EnvConfig(settings, robot, checked_worlds(settings, robot))
    env = make_builtin_env(config, Split.TRAIN, 2, 0, body=robot.model_copy(update=changes))
    learner = Learner(settings, robot)
    calibration, experience = Calibration(config, learner), learner.experience(env)
    for _ in range(160):
        next(experience)
        calibration.after_step(env, learner.steps)
    return learner, calibration


def test_a_robot_that_is_as_known_gets_no_added_steps(burger, capfd):
    learner, calibration = calibrated(burger, {})
    assert (calibration.steps, len(learner.replay)) == (0, 320)
    assert "responds as the first phase had it" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("changes", "pattern", "true"),
    [
        (HEAVY, r"of (\S+) m/s² and (\S+) rad", (0.1, 1)),
        (SLIPPING, r"gains of (\S+) and (\S+),", (0.7, 0.6)),
    ],
)
def test_another_response_is_measured_and_then_simulated(burger, capfd, changes, pattern, true):
    learner, calibration = calibrated(burger, changes)
    told = re.search(pattern, capfd.readouterr().err).groups()
    np.testing.assert_allclose(np.array(told, float), true, rtol=0.15)
    assert (learner.steps, calibration.steps, len(learner.replay)) == (320, 120, 440)

    # Each environment's steps are linked among themselves, although the two take turns.
    stored = learner.replay._columns
    linked = np.flatnonzero(stored["successor"][:440] >= 0)
    following = stored["observation"][stored["successor"][linked]]
    np.testing.assert_array_equal(stored["next_observation"][linked], following)
    assert (linked >= 300).sum() > 120


@pytest.mark.gazebo
def test_a_load_in_gazebo_is_found_and_the_budget_counts_gazebos_steps(cli):
    sets = "pretrain=true", "ros.pretrain_steps=20000", "ros.load_kg=9", "ros.validations=1"
    sets += "ros.validation_episodes=1", "train.validations=1", "train.validation_episodes=4"
    flags = [word for each in sets for word in ("--set", each)]
    done = cli(
        "train", "--sim", "gazebo", "--world", "stage1", "--steps", 320, *flags, "--out", "r"
    )
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"of (\S+) m/s²", done.stderr)[1]) == pytest.approx(0.1, abs=0.02)
    learner = read_checkpoint(Path("r"))["learner"]
    assert int(rows("r/validation.csv")[-1]["steps"]) == learner["steps"] == 20_096 + 320
    assert learner["replay"]["added"] == learner["steps"] + 20 * 2 * 128

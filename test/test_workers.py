"""A run whose robots step in several processes."""

import multiprocessing
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, rows

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.training.workers import Workers
from ddpg_nav.util.errors import RunError
from ddpg_nav.worlds.catalogue import checked_worlds

SHORT = ("--world", "clutter", "--set", "episode.max_steps=5", "--set", "noise.warmup_steps=64")
TWO = ("train", *SHORT, *QUICK, "--set", "train.robots=8", "--set", "train.workers=2")


@pytest.fixture(autouse=True)
def _no_worker_outlives_its_run():
    before = set(multiprocessing.active_children())
    yield
    for child in set(multiprocessing.active_children()) - before:
        child.join(30)
        assert child.exitcode is not None


def maker(count):
    settings, robot = load_settings("", {"episode.max_steps": 4}), load_robot("burger")
    config = EnvConfig(settings, robot, checked_worlds(settings, robot))
    return partial(make_builtin_env, config, Split.TRAIN, count, 0)


def test_a_workers_robots_do_what_they_would_in_this_process():
    waits = []
    alone, shared = maker(3)(), Workers(maker(3), 2, 3, lambda: waits.append(1))
    alone.reset()
    shared.reset(np.arange(6))
    alone.caution = shared.caution = 0.5
    for actions in np.random.default_rng(0).uniform(-1, 1, (10, 6, 2)):
        np.testing.assert_array_equal(shared.observations[:3], alone.observations)
        assert not np.array_equal(shared.observations[3:], alone.observations)
        step = shared.step(actions)
        for ours, theirs in zip(step, alone.step(actions[:3]), strict=True):
            np.testing.assert_array_equal(ours[:3], theirs)
        if len(ended := np.flatnonzero(step.truncated)):
            assert shared.result(2) == alone.result(2)
            shared.reset(ended)
            alone.reset()
        np.testing.assert_array_equal(shared.steps[:3], alone.steps)
    shared.close()
    assert (len(waits), shared.next_number) == (10, alone.next_number)


def test_a_seed_repeats_and_no_episode_does_after_a_resume(cli):
    for run in ("one", "two"):
        done = cli(*TWO, "--steps", 480, "--out", run)
        assert done.returncode == 0, done.stderr
    one, two = (read_policy(run).actor.weights["weight0"] for run in ("one", "two"))
    np.testing.assert_array_equal(one, two)
    assert cli("train", "--resume", "one", "--steps", 960).returncode == 0
    numbers = [row["episode"] for row in rows("one/episodes.csv")]
    assert len(set(numbers)) == len(numbers) >= 960 // 5 - 16


def test_each_stage_of_a_curriculum_gets_workers_of_its_own(cli):
    Path("c.yaml").write_text("stages: [{world: stage1, until_steps: 160}]")
    assert cli(*TWO, "--curriculum", "c.yaml", "--steps", 320).returncode == 0
    found = {(row["stage"], row["world"]) for row in rows("runs/001/episodes.csv")}
    assert found == {("1", "stage1"), ("2", "clutter")}


def test_a_fault_in_a_workers_reward_is_told_as_in_any_run(cli):
    Path("late_fault.py").write_text(
        "import multiprocessing\n"
        "def reward(step):\n"
        "    return step.missing if multiprocessing.parent_process() else step.default\n"
    )
    done = cli(*TWO, "--steps", 320, "--set", "parts.reward=late_fault:reward")
    assert (done.returncode, "missing" in done.stderr) == (2, True)


def test_a_worker_that_dies_is_an_error_and_no_endless_wait():
    shared = Workers(partial(os._exit, 1), 2, 3, lambda: None)
    with pytest.raises(RunError, match="A worker has ended"):
        shared.reset(np.arange(6))
    shared.close()

"""Kernels that share their robots among cores, and a first run's compiling."""

import os
import subprocess
import sys
import threading
from concurrent.futures import Future

import numpy as np
import pytest
from helpers import QUICK, example_body

from ddpg_nav.config.defaults import robot_defaults
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.util.threads import in_threads, leave_a_core_to
from ddpg_nav.worlds.catalogue import checked_worlds


@pytest.fixture
def cores(monkeypatch):
    return lambda count: monkeypatch.setattr("ddpg_nav.util.threads.usable_cores", lambda: count)


@pytest.mark.parametrize("rows", [0, 1, 31, 32, 77, 500])
def test_every_row_is_done_once(cores, rows):
    def add(amount, values):
        values += amount

    cores(8)
    values = np.arange(rows)
    in_threads(add, "values")(1000, values)
    np.testing.assert_array_equal(values, 1000 + np.arange(rows))


def test_every_core_gets_a_part_and_a_helpers_error_is_raised(cores):
    everyone = threading.Barrier(4, timeout=20)

    def fail_elsewhere(values):
        everyone.wait()
        if threading.current_thread() is not threading.main_thread():
            raise ZeroDivisionError

    cores(4)
    with pytest.raises(ZeroDivisionError):
        in_threads(fail_elsewhere, "values")(np.zeros(64))


def test_a_core_is_left_to_other_work_while_that_runs(cores):
    sizes, work = [], Future()
    note_size = in_threads(lambda values: sizes.append(len(values)), "values")
    cores(2)
    leave_a_core_to(work)
    note_size(np.zeros(64))
    work.set_result(None)
    note_size(np.zeros(64))
    assert sizes == [64, 16, 16, 16, 16]


@pytest.mark.parametrize("body", ["first release", "burger", "corner_lidars"])
def test_an_environment_is_the_same_on_any_number_of_cores(cores, body):
    robot = example_body(body) if body == "corner_lidars" else load_robot("burger")
    values = load_settings("legacy").given() if body == "first release" else robot_defaults(robot)
    settings = load_settings("", values | {"world": "crowd", "episode.people": 2})

    def play(count):
        cores(count)
        config = EnvConfig(settings, robot, checked_worlds(settings, robot))
        env = make_builtin_env(config, Split.TRAIN, 50, 0)
        env.reset()
        actions = np.random.default_rng(0).uniform(-1, 1, (12, 50, 2))
        return [np.column_stack(env.step(each)) for each in actions]

    np.testing.assert_array_equal(play(1), play(3))


@pytest.mark.slow
def test_only_a_first_run_compiles_and_it_says_so(tmp_path):
    def train(out):
        command = [sys.executable, "-m", "ddpg_nav", "train", "--steps", "256", *QUICK]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        options = {"env": environment, "capture_output": True, "text": True, "check": True}
        return subprocess.run([*command, "--out", out], **options).stderr

    assert "compiling function" in train("first")
    assert "compiling" not in train("second")
    # A kernel that the second process compiled for other types would be of no use to the run.
    for kernel in ("plan_step", "track_step", "rate_danger"):
        assert len(list((tmp_path / "cache").rglob(f"*.{kernel}.*.nbc"))) == 1

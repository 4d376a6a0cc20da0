"""TD3 by name, Stable-Baselines3 through our adapter, and the live view."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, rows

import ddpg_nav
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.training.checkpoint import read_checkpoint
from ddpg_nav.training.learners import make_learner
from ddpg_nav.worlds.catalogue import checked_worlds

TINY = ("--world", "stage1", "--set", "episode.max_steps=10", *QUICK)


def test_td3_is_ddpg_with_the_three_switches(cli):
    switches = ("agent.twin_critics=true", "agent.policy_delay=2", "agent.target_noise=0.2")
    cli("train", "--steps", 2560, *TINY, "--set", "agent.algorithm=td3")
    cli("train", "--steps", 2560, *TINY, *(word for each in switches for word in ("--set", each)))
    np.testing.assert_equal(*(read_policy(f"runs/00{k}").actor.weights for k in (1, 2)))


def test_the_adapter_resets_at_once_and_tells_a_timeout_from_a_collision():
    envs = ddpg_nav.make_sb3_env(
        8, world="stage1", settings={"episode.max_steps": 40, "action.brake": False}
    )
    envs.seed(3)
    first = envs.reset()
    truncations = set()
    for _ in range(40):
        observations, _, dones, infos = envs.step(np.tile([1.0, 0.0], (8, 1)))
        assert [bool(info) for info in infos] == dones.tolist()
        for index in np.flatnonzero(dones):
            info = infos[index]
            assert info["TimeLimit.truncated"] == (info["result"].outcome.name == "TIMEOUT")
            assert (info["terminal_observation"][-2], observations[index, -2]) == (1, 0)
            truncations.add(info["TimeLimit.truncated"])
    assert truncations == {True, False}
    envs.seed(3)
    np.testing.assert_array_equal(envs.reset(), first)


@pytest.mark.parametrize("algorithm", ["sac", "ppo"])
def test_the_policy_file_acts_as_the_librarys_model_does_also_after_a_checkpoint(burger, algorithm):
    changes = {"agent.algorithm": algorithm, "noise.warmup_steps": 0, "train.robots": 16}
    settings = load_settings("", changes | {"world": "stage1"})
    config = EnvConfig(settings, burger, checked_worlds(settings, burger))
    env, learner = (
        make_builtin_env(config, Split.TRAIN, 16, 0),
        make_learner(settings, burger, None),
    )
    untrained, experience = learner.actor(), learner.experience(env)
    for _ in range(3):
        next(experience)
    restored = make_learner(settings, burger, None)
    restored.load_state_dict(learner.state_dict())
    np.testing.assert_equal(restored.state_dict(), learner.state_dict())
    theirs = learner._model.predict(env.observations, deterministic=True)[0]
    np.testing.assert_allclose(restored.actor()(env.observations), theirs, atol=1e-5)
    assert not np.allclose(untrained(env.observations), theirs, atol=1e-3)


@pytest.mark.parametrize("algorithm", ["sac", "ppo"])
def test_its_run_resumes_and_numbers_its_episodes_on(cli, algorithm):
    done = cli("train", "--steps", 4096, *TINY, "--set", f"agent.algorithm={algorithm}")
    assert done.returncode == 0, done.stderr
    assert cli("train", "--resume", "runs/001", "--steps", 8192).returncode == 0
    assert read_checkpoint(Path("runs/001"))["learner"]["steps"] == 8192
    numbers = [row["episode"] for row in rows("runs/001/episodes.csv")]
    assert len(set(numbers)) == len(numbers) > 700
    assert cli("eval", "--policy", "runs/001", "--episodes", 1).returncode == 0


def test_it_refuses_what_only_our_learner_has(cli):
    done = cli("train", "--policy", "burger", "--set", "agent.algorithm=sac")
    assert (done.returncode, "cannot learn with policy" in done.stderr) == (2, True)


def test_the_default_path_loads_none_of_the_extras():
    script = (
        "import sys; from ddpg_nav.config.settings import load_settings; "
        "from ddpg_nav.training.train import check_training; check_training(load_settings()); "
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    extras = {"torch", "rerun", "stable_baselines3", "rosbags", "imitation", "curriculum"}
    extras |= {"prioritised_replay", "recurrent", "discriminator", "live"}
    ours = {name.rpartition(".")[2] for name in loaded if name.startswith("ddpg_nav")}
    assert not extras & {*loaded, *ours}


def test_with_no_display_the_live_view_goes_to_a_file_with_robots_and_curves(cli, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    done = cli("train", "--live", "--steps", 2560, *TINY)
    assert done.returncode == 0, done.stderr
    from rerun.chunk import RrdReader

    entities = {chunk.entity_path for chunk in RrdReader("runs/001/live-1.rrd").stream()}
    assert {"/robot_3/walls", "/robot_0/scan", "/robot_0/robot", "/success/validation"} <= entities

"""Settings as users write them, and the one message that each mistake gets."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import load_settings

BURGER = (ROOT / "config/burger.yaml").read_text()
POLICY = ROOT / "policies/burger.npz"


def assert_refused(result, *words):
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert all(word in result.stderr.splitlines()[-1] for word in words), result.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "text",
    [
        b"agent:\n  actor_lr: 0.001\nsteps: 1000000\nminutes: 2.0\nworld: [stage1]\n",
        b"\xef\xbb\xbfagent:\r\n  actor_lr: 1e-3\r\nsteps: 1e6\r\nminutes: 2\r\nworld: stage1\r\n",
        "agent.actor_lr: '1E-3'\nsteps: 1_000_000\nminutes: 2\nworld: stage1".encode("utf-16"),
        b"/**:\n  ros__parameters: {agent: {actor_lr: .001}, steps: 1000000, minutes: 2, world: stage1}\n"
        b"amcl:\n  ros__parameters: {alpha1: 0.2}\n",
    ],
)
def test_a_settings_file_reads_the_same_however_it_was_written(text):
    Path("my settings.yaml").write_bytes(text)
    expected = {"agent.actor_lr": 0.001, "steps": 10**6, "minutes": 2.0, "world": ["stage1"]}
    assert load_settings("my settings.yaml").given() == expected


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "agent.gama=0.9"], ["agent.gama", "agent.gamma"]),
        (["--set", "gamma=0.9"], ["agent.gamma"]),
        (["--set", "agent.gamma=1.5"], ["agent.gamma", "less than 1"]),
        (["--set", "agent.tau=.nan"], ["agent.tau"]),
        (["--set", "agent.n_step=true"], ["agent.n_step"]),
        (["--set", "agent.hidden=[]"], ["agent.hidden"]),
        (["--set", "agent.replay_size=1e12"], ["agent.replay_size"]),
        (["--real", "--set", "keep_out=a.yaml"], ["keep_out", "with a map"]),
        (["--set", "episode.arrival_m=2"], ["arrival_m", "min_goal_m"]),
        (["--set", "tau"], ["key=value"]),
        (["--steps", "-1"], ["steps"]),
        (["--sim", "webots"], ["sim", "gazebo"]),
        (["--config", "gone.yaml"], ["gone.yaml"]),
        (["--world", "stage5"], ["stage5", "stage4"]),
        (["--world", "."], ["no .sdf"]),
        (["--robot", "waffle"], ["waffle", "waffle_pi"]),
        (["--resume", "gone"], ["gone", "checkpoint"]),
        (["--policy", "gone"], ["gone"]),
        (["--policy", "burger", "--set", "observation.sectors=10"], ["observation.sectors = 72"]),
    ],
)
def test_a_mistaken_argument(cli, arguments, words):
    assert_refused(cli("train", *arguments), *words)


@pytest.mark.parametrize(
    ("flag", "text", "words"),
    [
        ("--config", "seed: 1\nseed: 2", ["duplicate"]),
        ("--config", "agent:\n\ttau: 1", ["line 2"]),
        ("--config", "- a list", ["key: value"]),
        ("--config", "seed:", ["seed has no value"]),
        ("--config", "format_version: 3", ["Upgrade"]),
        ("--config", "format_version: one", ["format_version", "whole number"]),
        ("--config", "a: &a {b: *a}", ["keys"]),
        ("--config", "other:\n  ros__parameters: {seed: 1}", ["/**"]),
        ("--robot", BURGER.replace("0.033, 0.089, -0.033", "0.0, 0.0, -0.033"), ["convex"]),
        ("--robot", BURGER.replace("mass_kg: 1.0", ""), ["mass_kg"]),
    ],
)
def test_a_mistaken_file(cli, flag, text, words):
    Path("mine.yaml").write_text(text)
    assert_refused(cli("train", flag, "mine.yaml"), "mine.yaml", *words)


def test_a_world_with_no_room(cli):
    Path("lorry.yaml").write_text(BURGER + "radius_m: 3\n")
    assert_refused(cli("train", "--robot", "lorry.yaml", "--world", "stage1"), "stage1", "no room")


def _edited(**changes):
    with np.load(POLICY) as archive:
        np.savez("bad.npz", **{k: v for k, v in (dict(archive) | changes).items() if v is not None})


@pytest.mark.parametrize(
    "damage",
    [
        lambda: Path("bad.npz").write_bytes(POLICY.read_bytes()[:5000]),
        lambda: Path("bad.npz").write_bytes(b""),
        lambda: _edited(bias1=None),
        lambda: _edited(weight0=np.zeros((128, 5))),
        lambda: _edited(bias2=np.array([np.nan, 0])),
        lambda: _edited(layout=np.array(json.dumps({}))),
        lambda: _edited(layout=np.array([print], object)),
        lambda: _edited(format_version=np.array(99)),
    ],
)
def test_a_damaged_policy(cli, damage):
    damage()
    assert_refused(cli("eval", "--policy", "bad.npz"), "bad.npz")


def test_a_video_of_an_unknown_kind(cli):
    assert_refused(cli("eval", "--video", "film.avi"), "film.avi", ".gif")


def test_profiles_enclose_their_robots():
    radii = [load_robot(name).enclosing_radius_m for name in ("burger", "waffle_pi", "turtlebot4")]
    assert radii == pytest.approx([0.124, 0.238, 0.171], abs=0.001)

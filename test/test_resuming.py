"""A resumed run, sweep or set of trials applies or refuses each edit, and loses none."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import QUICK, ROOT

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import load_settings
from ddpg_nav.evaluation.trials import TrialLog
from ddpg_nav.training.checkpoint import read_checkpoint
from ddpg_nav.util.errors import UserError

TINY = [*QUICK, "--set", "episode.max_steps=5", "--set", "train.robots=8", "--world", "stage1"]
MINE = ["--robot", "my robot.yaml"]


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))
    return Path(path).read_text()


def assert_refused(done, *words):
    assert done.returncode == 2, done.stderr
    assert all(word in done.stderr for word in words), done.stderr


@pytest.fixture
def profile(cli):
    shutil.copy(ROOT / "config" / "burger.yaml", "my robot.yaml")


@pytest.fixture
def run(cli, profile):
    assert cli("train", "--steps", 16, "--out", "run", *MINE, *TINY).returncode == 0


def test_an_edit_that_may_be_applied_is_and_notes_in_the_files_stay(cli, run):
    settings = edit("run/settings.yaml", " steps: 16", " steps: 48  # Mine.")
    robot = edit("run/robot.yaml", "name:", "# Mine.\nname:")
    assert cli("train", "--resume", "run").returncode == 0
    assert read_checkpoint(Path("run"))["learner"]["steps"] == 48
    assert Path("run/settings.yaml").read_text() == settings
    assert Path("run/robot.yaml").read_text() == robot


def test_any_other_edit_is_refused_and_stays_in_its_file(cli, run):
    for path, old, new, named in [
        ("run/settings.yaml", "tau: 0.05", "tau: 0.01", "agent.tau = 0.05"),
        ("run/settings.yaml", "      max_steps: 5\n", "", "episode.max_steps = 5"),
        ("run/settings.yaml", " seed: 0", " seed: 0\n    real: true", "real"),
        ("run/settings.yaml", "validation_episodes: 4", "validation_episodes: 9", "episodes = 4"),
        ("run/settings.yaml", "tau: 0.05", "tau: [", "settings.yaml"),
        ("run/robot.yaml", "height_m: 0.", "height_m: 1.", "--robot run/robot.yaml"),
        ("my robot.yaml", "height_m: 0.", "height_m: 1.", "a robot with height_m = 0."),
    ]:
        before, edited = Path(path).read_text(), edit(path, old, new)
        assert_refused(cli("train", "--resume", "run", "--steps", 32, *MINE), named)
        assert Path(path).read_text() == edited
        Path(path).write_text(before)


@pytest.mark.parametrize(
    "flags",
    [
        [*MINE, "--sim", "auto", "--set", "pretrain=true", "--curriculum", "./c.yaml"],
        ["--policy", "burger", "--robot", "burger", "--config", "mine.yaml"],
    ],
)
def test_the_first_command_can_be_repeated_with_resume(cli, profile, monkeypatch, flags):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("c.yaml").write_text("stages: [{world: stage2}]")
    Path("mine.yaml").write_text("{seed: 3, agent.tau: 1e-2, out: ''}")
    command = ["train", *flags, *TINY, "--out", "~/run"]
    assert cli(*command, "--steps", 16).returncode == 0
    done = cli(*command, "--steps", 32, "--resume", "run")
    assert done.returncode == 0, done.stderr
    assert read_checkpoint(Path("run"))["learner"]["steps"] == 32


def test_an_edited_curriculum_is_refused(cli):
    Path("c.yaml").write_text("stages: [{world: stage2}]")
    assert cli("train", "--steps", 16, "--curriculum", "c.yaml", *TINY).returncode == 0
    edit("c.yaml", "stage2", "stage3")
    assert_refused(cli("train", "--resume", "runs/001"), "c.yaml has been edited")


def test_a_sweep_takes_its_flags_again_and_refuses_edits(cli, profile):
    command = ["sweep", "--seeds", 1, "--grid", "agent.tau=0.01", "--steps", 16, "--episodes", 2]
    command += [*MINE, *TINY, "--out", "s"]
    assert cli(*command).returncode == 0
    assert "0 of 1 runs to do" in cli(*command, "--resume", "s").stderr
    assert_refused(cli("sweep", "--resume", "s", "--grid", "agent.tau=0.5"), "other settings")
    for path, old, new, named in [
        ("my robot.yaml", "height_m: 0.", "height_m: 1.", "height_m"),
        ("s/sweep.json", '"agent.tau": 0.01', '"agent.tau": 0.5', "agent.tau = 0.01"),
        ("s/001-0.01/seed-0/settings.yaml", "tau: 0.01", "tau: 0.5", "agent.tau = 0.5"),
    ]:
        before, edited = Path(path).read_text(), edit(path, old, new)
        assert_refused(cli("sweep", "--resume", "s"), named)
        assert Path(path).read_text() == edited
        Path(path).write_text(before)


def test_trials_go_on_only_with_the_same_trials_robot_and_speed(cli):
    Path("t.yaml").write_text("repeats: 1\ntrials: [{name: a, start: [0, 0, 0], goal: [1, 0]}]")
    burger = load_robot("burger")
    TrialLog(load_settings("", {"trials": "t.yaml", "out": "t"}), "dwa", burger)
    resumed = load_settings("", {"trials": "t/trials.yaml", "resume": "t"})
    edit("t/trials.yaml", "repeats: 1", "repeats: 2")
    assert TrialLog(resumed, "dwa", burger).trials.episodes == 2
    assert json.loads(Path("t/summary.json").read_text())["robot"] == "burger"
    with pytest.raises(UserError, match="another profile"):
        TrialLog(resumed, "dwa", burger.model_copy(update={"max_linear_mps": 0.1}))
    with pytest.raises(UserError, match="max_speed"):
        TrialLog(resumed.changed({"max_speed": 0.1}), "dwa", burger)
    edit("t/trials.yaml", "goal: [1, 0]", "goal: [2, 0]")
    with pytest.raises(UserError, match="other trials"):
        TrialLog(resumed, "dwa", burger)

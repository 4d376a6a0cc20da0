"""Stages of training, and a world generator of the user's own."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, ROOT, rows

from ddpg_nav.config.curriculum import read_stages
from ddpg_nav.config.settings import EpisodeSettings, Split
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes

TINY = ("--world", "stage2", "--set", "episode.max_steps=5", "--set", "train.robots=32", *QUICK)
ORCHARD = "my_parts:orchard"
TWO_STAGES = """\
stages:
  - {world: stage1, reward: {time: -1}, until_steps: 320}
  - {world: clutter, reward.time: -2, until_steps: 3.2e2}
"""


@pytest.fixture(autouse=True)
def _examples(_in_a_scratch_folder):
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)


def stages_of(run):
    found = {
        (r["stage"], r["world"], r["reward_time"])
        for r in rows(f"{run}/episodes.csv")
        if r["outcome"] == "timeout"
    }
    return sorted(found)


def test_stages_advance_by_steps_in_one_run_that_resumes_without_the_file(cli):
    Path("my stages.yaml").write_text("\ufeff" + TWO_STAGES, newline="\r\n")
    done = cli("train", "--curriculum", "my stages.yaml", "--steps", 480, *TINY)
    assert done.returncode == 0, done.stderr
    Path("my stages.yaml").unlink()
    assert cli("train", "--resume", "runs/001", "--steps", 960).returncode == 0
    assert stages_of("runs/001") == [
        ("1", "stage1", "-1"),
        ("2", "clutter", "-2"),
        ("3", "stage2", "-0.35"),
    ]
    stages = json.loads(Path("runs/001/summary.json").read_text())["stages"]
    assert [stage["began_at_steps"] for stage in stages] == [0, 320, 640]


@pytest.mark.parametrize(("policy", "stages"), [(("--policy", "burger"), 2), ((), 1)])
def test_a_stage_advances_by_success_only_once_the_policy_has_it(cli, policy, stages):
    Path("c.yaml").write_text(
        "stages: [{world: stage1, episode: {min_goal_m: 0.3, max_goal_m: 0.5, max_steps: 30}, "
        "until_success: 0.7}]"
    )
    assert cli("train", "--curriculum", "c.yaml", "--steps", 3840, *policy, *TINY).returncode == 0
    assert len(json.loads(Path("runs/001/summary.json").read_text())["stages"]) == stages


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stages: []", "must hold only `stages:`"),
        ("stages: [stage1]", "must hold only `stages:`"),
        ("format_version: 2\nstages: [{}]", "Upgrade ddpg_nav"),
        ("stages: [{world: stage1}, {}]", "stage 1 never ends"),
        ("stages: [{until_success: 80}]", "until_success = 80"),
        ("stages: [{observation.sectors: 8}]", "cannot set 'observation.sectors'"),
        ("stages: [{until_steps: 1}, {reward.tiem: 1}]", "stage 2: unknown key 'reward.tiem'"),
        ("stages: [{until_steps: 1}, {world: nowhere}]", "stage 2: No world"),
        ("stages: [{parts.reward: 'absent:it'}]", "no module absent"),
    ],
)
def test_a_mistake_in_any_stage_shows_before_the_run_begins(cli, text, message):
    Path("c.yaml").write_text(text)
    done = cli("train", "--curriculum", "c.yaml", *TINY)
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert not Path("runs").exists()


def test_the_example_is_read():
    assert [stage.until_success for stage in read_stages("curriculum.yaml")] == [0.9, 0.8]


def test_a_checkpoint_does_not_get_a_stages_code_run(cli):
    Path("c.yaml").write_text(f"stages: [{{parts.world: '{ORCHARD}'}}]")
    assert cli("train", "--curriculum", "c.yaml", "--steps", 160, *TINY).returncode == 0
    assert {row["world"] for row in rows("runs/001/episodes.csv")} == {ORCHARD}
    del sys.modules["my_parts"]
    refused = cli("train", "--resume", "runs/001", "--steps", 320)
    assert (refused.returncode, "my_parts" in sys.modules) == (2, False)
    assert (
        cli("train", "--resume", "runs/001", "--steps", 320, "--curriculum", "c.yaml").returncode
        == 0
    )


def test_an_own_generator_gives_repeatable_worlds_that_differ_between_splits(burger):
    world = load_world(ORCHARD, burger, own=ORCHARD)
    test, again, train = (
        Episodes([world], EpisodeSettings(), split, 0)[0]
        for split in (Split.TEST, Split.TEST, Split.TRAIN)
    )
    np.testing.assert_array_equal(test.floor.scene.circles, again.floor.scene.circles)
    assert not np.allclose(test.floor.scene.circles, train.floor.scene.circles)
    assert (np.abs(test.floor.position(test.floor.spots_within(()))) < (3, 2.3)).all()


def test_an_own_generator_trains_evaluates_and_is_drawn(cli, burger):
    own = ("--set", f"parts.world={ORCHARD}")
    assert cli("train", *own, "--steps", 160, *TINY[2:]).returncode == 0
    assert {row["world"] for row in rows("runs/001/episodes.csv")} == {ORCHARD}
    assert " ".join(own) in cli("train", "--resume", "runs/001").stderr
    assert cli("eval", *own, "--episodes", 3, "--out", "scored").returncode == 0
    assert [row["outcome"] for row in rows("scored/episodes.csv")] == ["arrival"] * 3
    assert cli("world", ORCHARD, *own, "--sdf", "orchard.sdf").returncode == 0
    assert len(load_world("orchard.sdf", burger).floor(None).scene.circles) == 15
    assert " ".join(own) in cli("world", ORCHARD).stderr


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("[]", "must return a dict"),
        ("{'walls': []}", "must return a dict"),
        ("{'boxes': [(0, 0, 1, 1)]}", "x, y, yaw, length, width"),
        ("{'circles': [(0, 0, float('nan'))]}", "finite"),
        ("{'circles': [(0, 0, -1)]}", "sizes above 0"),
        ("{'circles': [(2000, 0, 100)]}", "in metres"),
        ("1 / 0", "mine.py, line 1"),
    ],
)
def test_a_generator_that_returns_something_else_is_told_what(burger, returned, message):
    Path("mine.py").write_text(f"def world(rng): return {returned}")
    with pytest.raises(UserError, match=message):
        load_world("mine:world", burger, own="mine:world").floor(np.random.default_rng(0))

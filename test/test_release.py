"""What users stored with each release opens whole, and drives as well as it did."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import rows, wait_until
from release import recipes
from release.e2046cc import recipes as second
from ruamel.yaml import YAML

import ddpg_nav
from ddpg_nav.config.curriculum import read_stages
from ddpg_nav.config.files import flatten
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import load_settings
from ddpg_nav.ros.launch.arguments import ARGUMENTS
from ddpg_nav.training.new_run import new_run

CLOSE = {"rtol": 0, "atol": 2e-4}  # Processors round compiled sums differently.


def stored(name):
    path = recipes.HERE / name
    return json.loads(path.read_text()) if path.suffix == ".json" else np.load(path)


def copied(name):
    return Path(shutil.copytree(recipes.HERE / name, name))


def assert_same_rows(path, released_path):
    """Every released column still holds its values. Later releases may add columns."""
    for row, released in zip(rows(path), rows(released_path), strict=True):
        for column, value in released.items():
            if row[column] != value and column != "wall_s":
                assert float(row[column]) == pytest.approx(float(value), abs=2e-3), column


def assert_alike(values, released):
    """A stored policy keeps the meaning of its inputs, though not its last digits.

    Perception and the planner change between releases, and may tip a few steps the other way.
    """
    assert np.median(np.abs(values - released).max(axis=1)) < 0.05
    assert np.median(np.abs(released[::-1] - released).max(axis=1)) > 0.1  # So that it can fail.


def test_a_policy_gives_like_commands_for_a_recorded_drive():
    drive = stored("drive.npz")
    policy = ddpg_nav.load_policy(recipes.HERE / "policy.npz", settings={"action.brake": False})
    assert_alike(recipes.commands_for(policy, drive), drive["commands"])


@pytest.mark.parametrize("name", second.POLICIES)
def test_a_policy_of_each_observation_gives_like_actions(name):
    actions = second.actions_for(second.HERE / f"{name}.npz", stored("drive.npz"))
    assert_alike(actions, stored("e2046cc/actions.npz")[name])


@pytest.mark.parametrize("name", second.POLICIES)
def test_a_policy_of_each_observation_stops_at_as_many_goals_as_it_reached(cli, name):
    done = cli(*second.EVAL, "--policy", second.HERE / f"{name}.npz")
    score, released = json.loads(done.stdout), stored("e2046cc/scores.json")[name]
    assert score["success_rate"] >= released["success_rate"] - 0.0101
    assert score["collision_rate"] <= released["collision_rate"]
    stopping_s, leaving_unseen_ground_s = 2, 2 * (name == "footprint")
    assert score["time_s"] < released["time_s"] + stopping_s + leaving_unseen_ground_s


def test_the_first_policy_stops_at_the_goals_that_it_reached(cli):
    assert cli(*recipes.EVAL, "--policy", recipes.HERE / "policy.npz").returncode == 0
    pairs = zip(
        rows("evaluation/episodes.csv"), rows(recipes.HERE / "evaluation/episodes.csv"), strict=True
    )
    for row, released in pairs:
        assert (row["outcome"], row["shortest_m"]) == (released["outcome"], released["shortest_m"])
        assert float(row["time_s"]) < float(released["time_s"]) + 2


def test_a_run_resumes_in_the_middle_of_its_curriculum(cli):
    folder = copied("e2046cc/run")
    before = rows(folder / "episodes.csv")
    done = cli("train", "--resume", folder, "--steps", 768)
    assert done.returncode == 0, done.stderr
    assert "Stage 2 ended at 640 steps" in done.stderr
    assert rows(folder / "episodes.csv")[: len(before)] == before
    assert [row["steps"] for row in rows(folder / "validation.csv")] == ["512", "768"]


def test_a_curriculum_is_read_whole():
    stages = read_stages(str(second.HERE / "curriculum.yaml"))
    first, last = (load_settings("", stage.settings) for stage in stages)
    assert [(stage.until_steps, stage.until_success) for stage in stages] == [(320, 0), (320, 0.8)]
    assert (first.world, first.episode.max_goal_m) == (["stage1"], 2.5)
    assert (last.world, last.reward.collision) == (["clutter"], -3)


def test_a_profile_with_two_lidars_is_read_whole_and_drives(cli):
    path = second.HERE / "two_lidars.yaml"
    written = flatten(YAML(typ="safe").load(path))
    del written["format_version"]
    assert written.items() <= flatten(load_robot(str(path)).model_dump()).items()
    assert "lidar_2.beams" in written
    done = cli(
        "eval", "--robot", path, "--policy", "dwa", "--episodes", 1, "--set", "episode.max_steps=5"
    )
    assert done.returncode == 0, done.stderr


def test_a_run_folder_resumes_to_the_same_networks(cli):
    copied("run")
    assert cli(*recipes.RESUME).returncode == 0
    for name, weights in recipes.learned("run").items():
        np.testing.assert_allclose(weights, stored("resumed.npz")[name], **CLOSE)
    assert [row["steps"] for row in rows("run/validation.csv")] == ["512", "640"]


def test_a_sweep_goes_on_and_gives_the_same_table(cli):
    folder = copied("sweep")
    (folder / "results.csv").unlink()
    shutil.rmtree(folder / "002-0.05/seed-0/test")
    done = cli("sweep", "--resume", folder)
    assert "1 of 2 runs to do" in done.stderr
    assert_same_rows(folder / "results.csv", recipes.HERE / "sweep/results.csv")


def test_a_trials_folder_is_tabled(cli):
    assert cli("plot", copied("trials")).returncode == 0
    (row,) = rows("plot.csv")
    assert float(row["spl"]) == pytest.approx(stored("trials/summary.json")["spl"], abs=1e-5)


@pytest.mark.ros
def test_a_trials_folder_goes_on_with_its_next_trial(spawn):
    folder, namespace = copied("trials"), f"release_{os.getpid()}"
    spawn("-m", "ddpg_nav", "stand-in", "--namespace", namespace)
    Path("answers").write_text("\n" * 2)
    command = ["-m", "ddpg_nav", "eval", "--real", "--robot", "burger", "--resume", folder]
    command += ["--trials", folder / "trials.yaml", "--set", f"namespace={namespace}"]
    with Path("answers").open() as answers:
        said, _ = spawn(*command, stdin=answers).communicate(timeout=150)
    first, second = rows(folder / "episodes.csv")
    assert first == rows(recipes.HERE / "trials/episodes.csv")[0]
    assert (second["world"], second["verdict"]) == ("second", "ok"), said


def test_every_setting_is_read():
    path = recipes.HERE / "settings.yaml"
    written = flatten(YAML(typ="safe").load(path))
    del written["format_version"]
    assert written.items() <= flatten(load_settings(str(path)).model_dump()).items()


@pytest.mark.parametrize("robot", ["burger", "courier", "jackal"])
def test_the_legacy_preset_is_the_task_of_a_run_that_the_first_release_stored(robot):
    """It fails if a default changes, and `config/upgrade.py` is not given the old one."""
    typed = {word.partition("=")[0] for word in recipes.TRAIN}
    typed |= {"world", "steps", "seed", "robot", "sim", "pretrain", "train.margin_m"}
    tasks = [
        flatten(new_run(load_settings(str(config), {"robot": robot}))[0].model_dump())
        for config in ("legacy", recipes.HERE / "run/settings.yaml")
    ]
    assert {key for key, value in tasks[0].items() if tasks[1][key] != value} <= typed
    assert (tasks[1]["observation.tracks"], tasks[1]["episode.stop_at_goal"]) == (False, False)


def test_a_file_that_named_only_a_few_settings_gets_todays_defaults_for_the_rest():
    for text in ("format_version: 1\nseed: 1", "observation: {motion_steps: 4}"):
        Path("mine.yaml").write_text(text)
        assert len(load_settings("mine.yaml").given()) == 1


@pytest.mark.ros
def test_a_runs_settings_are_upgraded_as_a_ros_parameter_file_too(monkeypatch):
    from ddpg_nav.cli.running import robot_node

    path = str(recipes.HERE / "run/settings.yaml")
    monkeypatch.setattr("sys.argv", ["node", "--ros-args", "--params-file", path])
    with robot_node("ddpg_nav", load_settings()) as (_, settings):
        assert settings == load_settings(path)


def test_every_flag_and_launch_argument_is_still_taken():
    for command, flags in stored("flags.json").items():
        assert flags.items() <= recipes.flags()[command].items(), command
    assert set(stored("launch_arguments.json")) <= set(ARGUMENTS)


@pytest.mark.ros
@pytest.mark.parametrize("kind", ["simulated", "real"])
def test_every_topic_and_service_is_still_there(spawn, kind):
    from ddpg_nav.ros.node import open_node

    namespace, released = f"/{kind}_{os.getpid()}", set(stored("topics.json")[kind])
    with Path("log").open("w") as log, open_node("onlooker", local=True) as node:
        for command in recipes.ros_commands(namespace)[kind]:
            spawn(*command, stdout=log)
        wait_until(lambda: released <= set(recipes.ros_graph(node, namespace)))

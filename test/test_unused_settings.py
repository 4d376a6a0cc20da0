"""The warnings for settings that are given where they have no effect."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, ROOT, rows

from ddpg_nav.cli import unused_settings
from ddpg_nav.cli.options import settings_from
from ddpg_nav.config.files import flatten, keys_of
from ddpg_nav.config.needs import Need
from ddpg_nav.config.settings import Settings, load_settings, parse_assignment, save_settings
from ddpg_nav.env.factory import Kind
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.training.new_run import new_run
from ddpg_nav.util.errors import UserError


@pytest.fixture
def warnings(capfd):
    def of(assignments, config="", has_node=False):
        settings = load_settings(str(config), dict(map(parse_assignment, assignments.split())))
        unused_settings.warn_of_unused_in_run(settings, has_node=has_node)
        return capfd.readouterr().err.splitlines()

    return of


@pytest.mark.parametrize(
    ("assignment", "unused_with", "used_with"),
    [
        ("gui=true", "", "sim=gazebo"),
        ("gui=true", "real=true", "sim=classic"),
        ("rviz=true", "mode=eval", "record=true"),
        ("namespace=a", "", "real=true"),
        ("dry_run=true", "mode=eval sim=gazebo", "mode=eval real=true"),
        ("dry_run=true", "resume=run", "mode=eval attach=true"),
        ("video=a.gif", "", "mode=eval"),
        ("episodes=3", "", "mode=eval"),
        ("episodes=3", "mode=eval replay=0", "mode=eval real=true"),
        ("episodes=3", "mode=eval real=true trials=a", "mode=eval trials=a"),
        ("steps=5", "mode=eval", ""),
        ("minutes=5", "mode=eval real=true", "real=true"),
        ("agent.tau=0.5", "mode=eval", ""),
        ("pretrain=true", "", "sim=gazebo"),
        ("pretrain=true", "sim=gazebo policy=burger", "record=true"),
        ("trial.server=a", "mode=eval trials=a", "mode=eval trials=a real=true"),
        ("trial.pose_topic=a", "mode=eval real=true", "mode=eval trials=a real=true"),
        ("drive.waypoints=[1,1]", "attach=true world=stage1", "attach=true"),
        ("drive.cmd_vel_type=twist", "sim=gazebo", "attach=true world=stage1"),
        ("guard.margin_m=0.1", "sim=gazebo", "real=true"),
        ("guard.deadman_button=1", "real=true drive.guard=none", "real=true drive.guard=remote"),
        ("ros.instances=2", "", "sim=gazebo"),
        ("ros.model=a", "sim=gazebo", "attach=true world=stage1"),
        ("ros.validations=1", "", "resume=run"),
        ("train.robots=2", "sim=gazebo pretrain=false", "sim=gazebo"),
        ("randomise.dropout=0", "mode=eval sim=gazebo", "mode=eval"),
        ("world=rooms", "real=true", ""),
        ("map=a.yaml", "", "mode=eval real=true"),
        ("episode.localisation_error_m=0.1", "mode=eval", "mode=eval map=b.yaml"),
        ("speed_mask=a.yaml", "mode=eval", "mode=eval map=b.yaml"),
        ("speed_mask=a.yaml", "", "mode=eval map=b.yaml real=true"),
        ("failures=a", "mode=eval", ""),
        ("drive.keep_costmap=true", "mode=eval", "mode=eval real=true"),
        ("episode.make_way=0.2", "world=rooms", ""),
        ("noise.ou_theta=0.5", "", "noise.kind=ou"),
    ],
)
def test_a_setting_is_warned_of_only_where_it_is_unused(
    warnings, assignment, unused_with, used_with
):
    (warning,) = warnings(f"{assignment} {unused_with}")
    assert warning.startswith(f"Warning: {assignment.partition('=')[0]} has no effect: ")
    assert warnings(f"{assignment} {used_with}") == []


def test_the_node_uses_ros_with_any_simulator(warnings):
    assert warnings("rviz=true namespace=a ros.instances=2 sim=builtin", has_node=True) == []


def test_a_runs_own_settings_cause_no_flood(warnings):
    config = ROOT / "test/release/run/settings.yaml"
    assert warnings("", config) == []
    (warning,) = warnings("mode=eval", config)
    assert "steps" in warning


def other_value(value):
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int) else 0.9 * value or 0.7


@pytest.mark.parametrize(
    "command",
    [
        "train --steps 256 --set train.robots=8 --set noise.warmup_steps=64 " + " ".join(QUICK),
        "eval --episodes 2",
    ],
    ids=["train", "eval"],
)
def test_what_is_called_unused_does_change_nothing(cli, warnings, command):
    base = f"mode={command.split()[0]} world=clutter"
    unused = []
    for key, value in flatten(Settings().model_dump()).items():
        # These flags pick another backend.
        if isinstance(value, int | float) and key not in ("real", "attach", "record"):
            assignment = f"{key}={other_value(value)}"
            with suppress(UserError):  # The value is out of bounds.
                said = warnings(f"{base} {assignment}")
                unused += ["--set", assignment] * any(f" {key} has no" in line for line in said)
    assert len(unused) > 40
    small = ["--world", "clutter", "--set", "episode.max_steps=20"]
    for out, more in (("plain", []), ("changed", unused)):
        done = cli(*command.split(), *small, *more, "--out", out)
        assert done.returncode == 0, done.stderr
    plain, changed = (rows(f"{out}/episodes.csv") for out in ("plain", "changed"))
    assert [row["path_m"] for row in plain] == [row["path_m"] for row in changed] != []
    if command.startswith("train"):
        np.testing.assert_equal(*(read_policy(out).actor.weights for out in ("plain", "changed")))


def test_a_large_robots_own_settings_cause_no_warning(warnings):
    save_settings(new_run(Settings(robot="jackal", world="rooms"))[0], Path("stored.yaml"))
    assert warnings("pretrain=false", "stored.yaml") == []


def test_every_need_is_judged_and_some_setting_has_it():
    fields = [*keys_of(Settings).values(), *Settings.model_fields.values()]
    declared = {need for field in fields for need in field.metadata if isinstance(need, Need)}
    assert declared == set(unused_settings._needs_met(Settings(), Kind.BUILTIN, [])) == set(Need)


def test_every_name_that_a_command_reads_is_a_setting_or_a_section():
    for names in unused_settings._READ_BY_COMMAND.values():
        assert set(names) <= {*keys_of(Settings), *Settings.model_fields}


def test_a_world_is_drawn_with_its_speed_mask_and_no_warning(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["ddpg-nav", "world"])
    settings_from("", ["speed_mask=a.yaml"])
    assert capsys.readouterr().err == ""


def test_a_command_warns_and_goes_on(cli):
    done = cli("eval", "--world", "stage1", "--episodes", 1, "--dry-run", "--set", "gui=true")
    assert done.returncode == 0
    assert "Warning: dry_run has no effect" in done.stderr
    assert "Warning: gui has no effect" in done.stderr


@pytest.mark.parametrize("command", ["guard", "sweep", "world"])
def test_other_commands_warn_of_typed_keys_and_of_any_dry_run(
    command, tmp_path, monkeypatch, capsys
):
    (tmp_path / "mine.yaml").write_text("dry_run: true\ndrive: {gap_s: 9}")
    monkeypatch.setattr("sys.argv", ["ddpg-nav", command])
    settings_from("mine.yaml", ["trial.pose_topic=a"], robot="jackal")
    said = capsys.readouterr().err
    assert "dry_run" in said
    assert "trial.pose_topic" in said
    assert "gap_s" not in said

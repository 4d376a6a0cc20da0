"""Learning from bags: what is used of them, and what is made of that."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from bag_writer import Drive, goal, guard_report, in_order, journal, write_bag
from helpers import PLAIN_ACTION, QUICK, rows

from ddpg_nav.agent.discriminator import Discriminator
from ddpg_nav.bags.demonstrations import read_demonstrations
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import load_settings
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.training.checkpoint import read_checkpoint
from ddpg_nav.training.imitation import DemoLearner
from ddpg_nav.util.errors import UserError

START = (0.0, -1.0, 0.0)
CIRCLING = (0.15, 0.15)  # Round the middle of the room, at a radius of 1 m.
SHORT = ("--steps", 1280, "--world", "stage1", "--set", "episode.max_steps=10", *QUICK)
DISTANCE = -7  # The goal's, in an observation.


def read(records, **settings):
    write_bag("my bag", records)
    chosen = load_settings("", PLAIN_ACTION | {"demo": "my bag"} | settings)
    steps, (report,) = read_demonstrations(chosen, load_robot("burger"))
    return steps, report


def summary(run="runs/001"):
    return json.loads(Path(run, "summary.json").read_text())


@pytest.fixture(scope="module")
def circling(tmp_path_factory):
    return write_bag(tmp_path_factory.mktemp("bags") / "circling", Drive([(45, *CIRCLING)], START))


def test_with_no_goal_each_stretch_arrives_where_the_robot_went(burger):
    top_mps, top_radps = burger.max_linear_mps, burger.max_angular_radps
    steps, report = read(Drive([(60, *CIRCLING)], START))
    assert report["hindsight_s"] == report["used_s"] == pytest.approx(58, abs=2)
    assert steps.terminal.sum() == steps.ended.sum() == report["stretches"] > 2
    np.testing.assert_allclose(
        steps.actions, [[2 * 0.15 / top_mps - 1, 0.15 / top_radps]] * len(steps.ended), atol=1e-5
    )
    assert (steps.rewards[steps.terminal] > 2).all()
    assert (steps.rewards[~steps.terminal] < load_settings().reward.progress / 30).all()
    going_on = ~steps.ended[:-1]
    np.testing.assert_array_equal(
        steps.next_observations[:-1][going_on], steps.observations[1:][going_on]
    )
    assert 0.1 < steps.is_held_out.mean() < 0.2


def test_a_goal_in_the_bag_is_the_goal():
    drive = Drive([(30, 0.1, 0)], (-1.5, 0, 0))
    steps, report = read(in_order(drive, [goal(0, 1.5, 0)]), **{"observation.memory": False})
    assert report["hindsight_s"] == 0
    assert steps.observations[0, DISTANCE] == pytest.approx(3 * 2 / 5, abs=0.01)
    assert steps.terminal.tolist() == [False] * (len(steps.terminal) - 1) + [True]


def test_a_pause_is_cut_out_and_a_short_stop_is_not():
    legs = [(20, *CIRCLING), (0.6, 0, 0), (10, *CIRCLING), (12, 0, 0), (20, *CIRCLING)]
    steps, report = read(Drive(legs, START))
    assert report["dropped_s"]["pauses"] == pytest.approx(12, abs=0.4)
    assert (steps.actions[:, 0] == -1).sum() == 3


def test_a_gap_in_the_scans_is_cut_out():
    drive = Drive([(60, *CIRCLING)], START)
    _, report = read(r for r in drive if r.topic != "/scan" or not 30 < r.time_s < 31.5)
    assert report["dropped_s"]["sensor gaps"] == pytest.approx(2, abs=0.4)


def test_a_contact_is_cut_out_with_what_led_to_it():
    steps, report = read(Drive([(34.8, 0.1, 0)], (-1.5, 0, 0)))
    assert report["dropped_s"]["contacts"] > 2
    assert report["used_s"] < 33
    assert steps.rewards.min() > -1


def test_commands_that_move_nothing_are_cut_out():
    legs = [(40, *CIRCLING), (10, 0.02, 0)]
    _, report = read(Drive(legs, START, dead_band=(0.03, 0)))
    lost_s = report["dropped_s"]["commands that the base did not follow"]
    assert lost_s == pytest.approx(10, abs=0.5)


def test_a_keyboard_that_sends_only_on_a_key_press_still_teaches():
    drive = Drive([(45, *CIRCLING)], START)
    _, report = read(r for r in drive if r.topic != "/cmd_vel" or r.time_s < 0.15)
    assert report["used_s"] > 40


def test_commands_beyond_the_limits_are_cut_to_them_and_reported(cli):
    write_bag("fast", Drive([(30, 0.4, 0.4)], START))
    done = cli("train", "--demo", "fast", *SHORT)
    assert "beyond what the policy may send" in done.stderr
    assert "0.40 m/s" in done.stderr
    (report,) = summary()["demonstrations"]["bags"]
    assert report["beyond_limits_s"] == report["used_s"]
    actions = read_checkpoint(Path("runs/001"))["learner"]["demonstrations"]["actions"]
    assert np.abs(actions).max() <= 1


def test_a_take_over_is_a_correction_towards_the_policys_goal(burger):
    begin = {"event": "begin", "format_version": 1, "world": "real", "shortest_m": 3.4}
    begin |= {"goal": [1.9, 0], "arrival_m": 0.2, "period_s": 0.25, "exploring": False}
    told = [
        journal(0, **begin, robot=burger.model_dump()),
        guard_report(0, "clear"),
        guard_report(20, "taken over", "teleoperation has the base"),
        journal(20.1, event="end", outcome="dropped"),
        guard_report(28, "idle"),
    ]
    drive = Drive([(20, 0.1, 0), (8, 0.1, 0.2), (2, 0, 0)], (-1.5, 0, 0))
    steps, report = read(in_order(drive, told), **{"observation.memory": False})
    assert report["corrections_s"] == pytest.approx(8, abs=0.3)
    assert report["dropped_s"]["what led to a take-over"] == pytest.approx(2, abs=0.5)
    corrections = steps.is_correction
    assert steps.observations[corrections][0, DISTANCE] == pytest.approx(1.4 * 2 / 5, abs=0.01)
    assert (steps.actions[corrections, 1] > 0).all()
    assert not steps.is_held_out[corrections].any()

    learner = DemoLearner(load_settings("", {"demo": "my bag", "agent.mirror": False}), burger)
    share = (learner._demonstrated(4000).actions[:, 1] > 0).mean()
    assert share > 2 * corrections.mean()


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (lambda: (r for r in Drive([(30, *CIRCLING)]) if r.topic != "/cmd_vel"), "no usable commands"),
        (lambda: (r for r in Drive([(30, *CIRCLING)]) if r.topic != "/odom"), "no usable odometry"),
        (lambda: Drive([(30, 0, 0)]), r"no driving to learn from. Dropped 30.0 s for pauses"),
        (lambda: Drive([(10, *CIRCLING)], START), "needs at least 20 s"),
    ],
)  # fmt: skip
def test_a_bag_that_cannot_teach_says_why(records, message):
    with pytest.raises(UserError, match=message):
        read(records())


def test_one_of_two_command_topics_is_chosen_by_a_setting():
    drive = Drive([(30, *CIRCLING)], START)
    copies = (record._replace(topic="/a") for record in drive.commands())
    records = [r._replace(topic="/b") if r.topic == "/cmd_vel" else r for r in drive]
    records = list(in_order(records, copies))
    with pytest.raises(UserError, match=r"imitation.topics=\["):
        read(records)
    shutil.rmtree("my bag")
    assert read(records, **{"imitation.topics": ["/scan", "/odom", "/b"]})[1]["used_s"] > 20


def test_a_missing_bag_leaves_no_run_folder(cli):
    done = cli("train", "--demo", "absent")
    assert (done.returncode, "absent" in done.stderr) == (2, True)
    assert not Path("runs").exists()


def test_cloning_alone_agrees_with_held_out_driving_and_takes_no_step(cli):
    """The driver stands in for a goal seeker: the way that it turns shows where it will go."""
    left, right = (Drive([(45, 0.15, side * 0.3)], (0, -side / 2, 0)) for side in (1, -1))
    demos = ["--demo", write_bag("left", left), "--demo", write_bag("right", right)]
    done = cli("train", *demos, "--set", "imitation.method=cloning", "--world", "stage1", *QUICK)
    assert done.returncode == 0, done.stderr
    found = summary()
    cloned = found["demonstrations"]["cloned"]
    assert cloned["agreement"] > 0.9 > 0.5 > cloned["of_a_constant_command"]["agreement"]
    assert (found["phases"][0]["steps"], found["kept_from"]) == (0, "behaviour cloning")
    assert "warm-up" not in done.stderr


@pytest.mark.parametrize("more", ["imitation.method=gail", "agent.priority=0.6"])
def test_a_run_resumes_without_its_bag(cli, circling, more):
    shutil.copytree(circling, "bag")
    assert cli("train", "--demo", "bag", "--set", more, *SHORT).returncode == 0
    before = read_checkpoint(Path("runs/001"))["learner"]
    shutil.rmtree("bag")
    done = cli("train", "--resume", "runs/001", "--demo", "bag", "--steps", 2560)
    assert done.returncode == 0, done.stderr
    after = read_checkpoint(Path("runs/001"))["learner"]
    np.testing.assert_equal(after["demonstrations"], before["demonstrations"])
    assert after["agent"]["updates"] > before["agent"]["updates"]
    assert [row["steps"] for row in rows("runs/001/validation.csv")] == ["0", "1280", "2560"]
    assert summary()["demonstrations"]["cloned"] == before["report"]["cloned"]
    assert "mirror: false" in Path("runs/001/settings.yaml").read_text()


def test_a_policy_that_is_corrected_is_not_cloned_over(cli, circling):
    assert cli("train", "--demo", circling, "--policy", "burger", *SHORT).returncode == 0
    np.testing.assert_allclose(
        read_policy("runs/001").actor.weights["bias0"], read_policy("burger").actor.weights["bias0"]
    )
    assert summary()["kept_from"] == "builtin"


@pytest.mark.parametrize(
    "ruin", [("imitation.method=cloning",), ("agent.critic_warmup=0", "agent.actor_lr=0.5")]
)
def test_a_policy_that_demonstrations_made_worse_is_not_kept(cli, circling, ruin):
    ruin += ("episode.max_steps=150",)  # Long enough for the starting policy to arrive.
    sets = [word for assignment in ruin for word in ("--set", assignment)]
    done = cli("train", "--demo", circling, "--policy", "burger", *SHORT, *sets)
    assert done.returncode == 0, done.stderr
    (phase,) = summary()["phases"]
    assert phase["inherited"]["success_rate"] > phase["best"]["success_rate"]
    assert "from the starting policy" in done.stdout
    first, kept, latest = (
        read_policy(name).actor.weights["bias0"]
        for name in ("burger", "runs/001", "runs/001/latest.npz")
    )
    assert np.array_equal(kept, first)
    assert not np.array_equal(latest, first)


def test_the_discriminator_rewards_the_demonstrators_way_of_acting():
    rng, discriminator = np.random.default_rng(0), Discriminator(3, 0)

    def steps(side):
        observations = rng.uniform(-1, 1, (64, 3))
        return observations, side * np.sign(observations[:, :2]) * 0.8

    for _ in range(400):
        discriminator.update(steps(1), steps(-1))
    restored = Discriminator(3, 1)
    restored.load_state_dict(discriminator.state_dict())
    alike, unlike = restored.reward(*steps(1)), restored.reward(*steps(-1))
    assert -1 <= unlike.min() < unlike.mean() < -0.7 < -0.3 < alike.mean() < alike.max() <= 0


def test_the_public_bag_of_a_real_turtlebot_trains(cli, data):
    done = cli("train", "--demo", data / "bags/tb3_lds02_lab07", *SHORT)
    assert done.returncode == 0, done.stderr
    assert "held-out driving" in done.stderr
    assert summary()["demonstrations"]["bags"][0]["used_s"] > 20
    without_odometry = cli("train", "--demo", data / "bags/tb3_lds01_wall_follower.bag")
    assert "no usable odometry" in without_odometry.stderr


@pytest.mark.ros
def test_a_recording_of_ours_gives_back_the_drivers_episodes(cli, spawn):
    command = ("eval", "--policy", "dwa", "--world", "stage1", "--episodes", 4, "--record")
    said, _ = spawn("-m", "ddpg_nav", *command, "--out", "dwa").communicate()
    assert cli("train", "--demo", "dwa/bag", *SHORT).returncode == 0, said
    (report,) = summary()["demonstrations"]["bags"]
    assert report["used_s"] == pytest.approx(
        sum(float(r["time_s"]) for r in rows("dwa/episodes.csv"))
    )
    steps = read_checkpoint(Path("runs/001"))["learner"]["demonstrations"]
    assert steps["terminal"].sum() == report["stretches"] == 4

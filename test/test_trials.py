import json
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, rows
from rig import REAL, Rig

from ddpg_nav.config.settings import load_settings
from ddpg_nav.config.trials import Trial
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.trials import TrialFrame, TrialScorer

EXAMPLE = ROOT / "examples" / "trials.yaml"
SHORT = "trials:\n- {name: a, start: [1, 1, 3.14], goal: [0.4, 1]}\n- {name: b, start: [0, -1, 0], goal: [0.6, -1]}"


@pytest.fixture
def rig(spawn):
    Path("short.yaml").write_text(SHORT)
    with ExitStack() as stack:
        yield Rig(stack, spawn)


def answer(rig, after, text=""):
    """Types a line once the question has been asked anew."""
    rig.says(after).forget_log()
    rig.process.stdin.write(f"{text}\n")
    rig.process.stdin.flush()


def test_a_simulator_plays_each_trial_with_its_repeats(cli):
    Path("my trials.yaml").write_bytes(
        b"\xef\xbb\xbf" + EXAMPLE.read_bytes().replace(b"\n", b"\r\n")
    )
    found = json.loads(cli("eval", "--trials", "my trials.yaml", "--out", "e", "--json").stdout)
    assert (found["episodes"], found["success_rate"]) == (6, 1)
    log = rows("e/episodes.csv")
    assert [row["world"] for row in log] == ["across the middle", "round a pillar", "turn back"] * 2
    assert float(log[2]["shortest_m"]) == pytest.approx(1.5, abs=0.06)
    assert log[0]["path_m"] != log[3]["path_m"]  # Each repeat draws its own faults.


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("goal: [0, -2]", "goal: [1.2, 0.9]", "goal of the trial 'turn back'"),
        ("goal: [0, -2]", "goal: [3, 0]", "has no path"),
        ("start: [1.5, -2, 0]", "start: [0, 0]", "trials.2.start"),
        ("turn back", "round a pillar", "name of its own"),
        ("world: stage2", "world: clutter", "one fixed world"),
        ("format_version: 1", "format_version: 2", "Upgrade"),
    ],
)
def test_a_faulty_trials_file_is_explained(cli, old, new, message):
    Path("t.yaml").write_text(EXAMPLE.read_text().replace(old, new))
    done = cli("eval", "--trials", "t.yaml")
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("shortest_m", "changes", "limit_s"),
    [
        (0, {}, 9.4),
        (0, {"episode.time_limit_s": 30}, 30),
        (1.2, {}, 17.2),
        (0, {"action.max_linear_mps": 0.1}, 19.8),
        (1.2, {"max_speed": 0.15}, 24),
        (1.2, {"max_speed": 0.15, "episode.max_steps": 7}, 1.4),
    ],
)
def test_a_trial_has_one_time_limit_in_a_simulator_and_on_a_robot(
    cli, burger, shortest_m, changes, limit_s
):
    # A wall of stage4 lies between the two, so the simulator knows of a detour and a robot does not.
    trial = Trial(name="t", start=[0.23, -0.23, 0], goal=[-0.236, 0.236], shortest_m=shortest_m)
    Path("t.yaml").write_text(json.dumps({"world": "stage4", "trials": [trial.model_dump()]}))
    Path("still.py").write_text(
        "class Still:\n    period = 0.2\n    def reset(self): pass\n    def command(self, *_): return 0, 0"
    )
    changes = {"episode.time_limit_s": 1} | changes
    flags = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    done = cli("eval", "--trials", "t.yaml", "--policy", "still:Still", "--out", "e", *flags)
    assert done.returncode == 0, done.stderr
    (row,) = rows("e/episodes.csv")
    assert float(row["shortest_m"]) > 1.3
    assert (row["outcome"], float(row["time_s"])) == ("timeout", pytest.approx(limit_s))

    start = np.array(trial.start[:2])
    scorer = TrialScorer(0, trial, load_settings("", changes), burger, start)
    for time_s, outcome in ((limit_s - 0.01, Outcome.RUNNING), (limit_s + 0.01, Outcome.TIMEOUT)):
        scorer.update(np.array(trial.start), np.zeros(2), 1.0, 0.0, time_s)
        assert scorer.outcome == outcome


def test_the_scorer_keeps_a_simulators_rules_and_ignores_jitter(burger):
    trial = Trial(name="t", start=[0, 0, 0], goal=[1, 0])
    scorer = TrialScorer(0, trial, load_settings(), burger, np.zeros(2))
    for step in range(100):
        scorer.update(np.array([0.01 * (step % 2), 0, 0]), np.zeros(2), 1.0, 0.0, step / 10)
    assert (scorer.outcome, scorer.result(Outcome.TIMEOUT).path_m) == (Outcome.RUNNING, 0.01)
    for x, gap_m, time_s, outcome in (
        (0.7, 1, 81, "TIMEOUT"),
        (0.85, 1, 9, "ARRIVAL"),
        (1, 0, 9, "COLLISION"),
    ):
        scorer.update(np.array([x, 0, 0]), np.zeros(2), gap_m, 0.0, time_s)
        assert scorer.outcome == Outcome[outcome]
    anchor = TrialFrame(np.array([5, 5, np.pi / 2]), np.array([1, 0, 0]))
    np.testing.assert_allclose(anchor.in_odometry(np.array([3, 1, 0])), [4, 7, np.pi / 2])
    np.testing.assert_allclose(anchor.pose(np.array([4, 7, 0])), [3, 1, -np.pi / 2])


@pytest.mark.ros
def test_trials_wait_for_the_operator_take_verdicts_and_go_on_after_a_kill(rig, cli):
    command = (*REAL, "--trials", "short.yaml", "--robot", "burger")
    rig.launch(*command, "--out", "t", stdin=-1).says("Trial 1 of 2")
    assert rig.stand_in.travelled_m == 0
    for verdict in ("d", "t"):
        answer(rig, "Trial 1 of 2")
        answer(rig, "Arrived after", verdict)
    rig.says("Trial 2 of 2").process.kill()
    Path("other.yaml").write_text(SHORT.replace("0.6", "0.7"))
    other = rig.launch(*REAL, "--trials", "other.yaml", "--resume", "t").says("other trials")
    assert other.status() == 2

    rig.launch(*command, "--resume", "t", stdin=-1)
    answer(rig, "Trial 2 of 2")
    answer(rig, "Arrived after")
    assert rig.status() == 0
    found = [(row["world"], row["outcome"], row["verdict"]) for row in rows("t/episodes.csv")]
    assert found == [
        ("a", "dropped", "discard"),
        ("a", "collision", "touched"),
        ("b", "arrival", "ok"),
    ]
    assert np.hypot(*(rig.stand_in.true_pose[:2] - (0.6, -1))) < 0.25
    assert cli("plot", "t").returncode == 0
    assert [rows("plot.csv")[0][key] for key in ("episodes", "success_rate")] == ["2", "0.5"]


@pytest.mark.ros
def test_endless_piped_answers_are_read_only_as_they_are_needed(spawn):
    Path("yes").write_text("ok\n" * 100_000)
    program = (
        "import os, time, rclpy\n"
        "from ddpg_nav.ros.robot.trial_inputs import Operator\n"
        "rclpy.init()\n"
        "operator = Operator(rclpy.create_node('asker'))\n"
        "while not (answer := operator.answer()): pass\n"
        "time.sleep(0.3)\n"
        "print(answer, os.lseek(0, 0, os.SEEK_CUR))\n"
    )
    with Path("yes").open() as answers:
        said, _ = spawn("-c", program, stdin=answers).communicate(timeout=60)
    assert "ok 1024\n" in said


@pytest.mark.ros
def test_a_better_pose_shows_up_odometry_that_overstates_the_way(rig):
    rig.stand_in._drift[0] = 2.5
    shutil.copy(ROOT / "examples" / "my_policy.py", ".")
    better = ("--set", "trial.pose_topic=ground_truth", "--policy", "my_policy:Beeline")
    rig.launch(
        *REAL, "--trials", "short.yaml", *better, "--robot", "burger", "--out", "t", stdin=-1
    )
    answer(rig, "Trial 1 of 2")
    answer(rig, "Did not arrive")
    rig.says("Trial 2 of 2").process.send_signal(signal.SIGINT)
    rig.says("--resume t")
    (row,) = rows("t/episodes.csv")
    assert row["outcome"] == "timeout"
    assert 0.25 < float(row["goal_distance_m"]) < 0.45


@pytest.mark.ros
@pytest.mark.needs("nav2_msgs")
def test_an_outside_server_is_scored_by_the_same_rules(rig, cli):
    rig.launch(*REAL, "--set", "episode.arrival_m=0.1", log="server.txt").says("Ready.")
    server = ("--set", "trial.server=navigate_to_pose", "--robot", "burger", "--out", "t")
    rig.launch(*REAL, "--trials", "short.yaml", *server, stdin=-1, ros=("-r", "__node:=scorer"))
    for number in (1, 2):
        answer(rig, f"Trial {number} of 2")
        answer(rig, "Arrived after")
    assert rig.status() == 0
    assert not rig.robot.moving
    assert cli("plot", "t").returncode == 0
    assert [rows("plot.csv")[0][key] for key in ("name", "success_rate")] == [
        "navigate_to_pose",
        "1",
    ]


@pytest.mark.ros
def test_stable_baselines3_learns_and_then_drives_through_the_node_and_guard(rig, spawn, cli):
    shutil.copy(ROOT / "examples" / "sb3_agent.py", ".")
    policy = ("--policy", "sb3_agent:Sb3Policy", "--robot", "burger")
    rates = []
    for steps in (0, 10_000):
        assert spawn("sb3_agent.py", steps).wait(400) == 0
        scored = cli("eval", *policy, "--world", "stage1", "--episodes", 10, "--json")
        rates.append(json.loads(scored.stdout)["success_rate"])
    assert rates[0] <= 0.3 < 0.7 <= rates[1], rates

    # An untrained actor drives straight on, which would never reach this goal.
    rig.launch(*REAL, *policy, "--episodes", 1, "--out", "real").says("Ready.").send((0.3, 1.2))
    assert "guard" in " ".join(rig.guard().cmdline())
    assert rig.status() == 0
    assert [row["outcome"] for row in rows("real/episodes.csv")] == ["arrival"]
    assert np.hypot(*(rig.stand_in.true_pose[:2] - (0.3, 1.2))) < 0.3

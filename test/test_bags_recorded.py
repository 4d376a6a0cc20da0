"""Our own recordings, made by real processes, tell what the live run told."""

from contextlib import ExitStack
from pathlib import Path

import pytest
from helpers import rows, wait_until
from test_real_robot import REAL, Rig

pytestmark = pytest.mark.ros


def assert_replay_is_exact(found, least_steps):
    (replay,) = found["replays"]
    assert replay["steps"] >= least_steps
    assert replay["max_difference"] == pytest.approx([0, 0], abs=1e-5)


@pytest.mark.parametrize("sim", ["builtin", pytest.param("gazebo", marks=pytest.mark.gazebo)])
def test_a_simulated_run_gives_the_live_outcomes_and_commands(spawn, told, sim):
    options = ["--sim", sim, "--world", "stage4", "--episodes", 4, "--set", "episode.max_steps=50"]
    process = spawn("-m", "ddpg_nav", "eval", *options, "--record", "--out", "run")
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, output
    live, found = rows("run/episodes.csv"), told("run", "--policy", "burger", "--video", "run.gif")
    assert found["warnings"] == []
    assert len(live) == 4
    for ours, theirs in zip(found["episodes"], live, strict=True):
        assert ours["outcome"] == theirs["outcome"]
        # Scans and odometry alone agree, so this is more than the journal being read back.
        assert (ours["sensed_outcome"] or "timeout") == theirs["outcome"]
        assert ours["time_s"] == pytest.approx(float(theirs["time_s"]), abs=1e-3)
        assert ours["path_length_m"] == pytest.approx(float(theirs["path_m"]), rel=0.05)
    assert_replay_is_exact(found, round(sum(float(row["time_s"]) for row in live) / 0.2))


@pytest.mark.parametrize(
    ("robot", "lidar", "base"),
    [("burger", "lds02", "Twist"), ("turtlebot4", "rplidar", "TwistStamped")],
)
def test_a_real_run_replays_exactly(spawn, told, robot, lidar, base):
    with ExitStack() as stack:
        rig = Rig(stack, spawn, robot, lidar, base)
        rig.launch(*REAL, "--episodes", 1, "--record", "--out", "run").says("Ready.")
        assert rig.send((0.7, 0.2)).process.wait(60) == 0
    found = told("run", "--policy", robot)
    assert found["robot"] == robot
    assert all(found["topics"].values())
    assert [(e["outcome"], e["sensed_outcome"]) for e in found["episodes"]] == [("arrival",) * 2]
    assert found["path_length_m"] == pytest.approx(rig.stand_in.travelled_m, rel=0.1)
    assert_replay_is_exact(found, 5)


def test_a_recording_survives_a_kill_and_holds_what_the_guard_did(spawn, told):
    with ExitStack() as stack:
        rig = Rig(stack, spawn).driving("--record", "--out", "run")
        wait_until(lambda: rig.stand_in.travelled_m > 0.2)
        rig.emergency_stop(True)
        for _ in range(2):  # Two flushes later, the stop is on disk.
            size = Path("run/bag/bag.mcap").stat().st_size
            wait_until(lambda size=size: Path("run/bag/bag.mcap").stat().st_size > size)
        rig.process.kill()
        rig.process.wait()
    found = told("run", "--policy", "burger")
    assert any("cut short" in warning for warning in found["warnings"])
    assert any("emergency" in e["detail"] for e in found["events"] if e["kind"] == "guard")
    assert found["path_length_m"] > 0.19
    assert_replay_is_exact(found, 3)

"""Our own recordings, made by real processes, tell what the live run told."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from helpers import rows, wait_until
from rig import REAL, Rig
from ruamel.yaml import YAML

from ddpg_nav.config.settings import ActionSettings, ObservationSettings
from ddpg_nav.navigator.observation import observation_size
from ddpg_nav.policy.loading import write_policy
from ddpg_nav.policy.policy import Actor, Layout

pytestmark = pytest.mark.ros


def write_reckless_policy(path, robot):
    """It heads for the goal through anything, and every input sways it a little."""
    layout = Layout(
        robot=robot,
        observation=ObservationSettings(sectors=36, tracks=False, footprint=False, memory=False),
        action=ActionSettings(reverse=False, ramp=False, brake=False),
    )
    sectors, size = layout.observation.sectors, observation_size(layout.observation)
    weights = np.random.default_rng(0).normal(0, 0.02, (2, size)).astype(np.float32)
    weights[0, sectors + 2], weights[1, sectors + 1] = 3, 1  # The bearing's cosine and sine.
    write_policy(Path(path), layout, Actor({"weight0": weights, "bias0": np.zeros(2, np.float32)}))


def assert_replay_is_exact(found, least_steps):
    (replay,) = found["replays"]
    assert replay["steps"] >= least_steps
    assert replay["max_difference"] == pytest.approx([0, 0], abs=1e-5)


@pytest.mark.parametrize("sim", ["builtin", pytest.param("gazebo", marks=pytest.mark.gazebo)])
def test_a_simulated_run_gives_the_live_outcomes_and_commands(spawn, told, burger, sim):
    write_reckless_policy("reckless.npz", burger)
    options = ["--sim", sim, "--world", "stage4", "--episodes", 5, "--set", "episode.max_steps=32"]
    options += ["--policy", "reckless.npz", "--record", "--out", "run"]
    process = spawn("-m", "ddpg_nav", "eval", *options)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, output
    live = rows("run/episodes.csv")
    assert {row["outcome"] for row in live} == {"arrival", "collision", "timeout"}

    found = told("run", "--policy", "reckless.npz", "--out", "report")
    assert found["warnings"] == []
    assert found["disagreements"] == []  # Nor is a teleport one.
    assert not [event for event in found["events"] if event["kind"] == "sensor gap"]
    for ours, theirs in zip(found["episodes"], live, strict=True):
        assert ours["outcome"] == theirs["outcome"]
        assert ours["time_s"] == pytest.approx(float(theirs["time_s"]), abs=1e-3)
        assert ours["path_length_m"] == pytest.approx(float(theirs["path_m"]), rel=0.05)
        # Scans and odometry agree too, so this is more than the journal being read back.
        assert ours["min_clearance_m"] == pytest.approx(float(theirs["clearance_m"]), abs=0.05)
        assert ours["goal_distance_m"] == pytest.approx(float(theirs["goal_distance_m"]), abs=0.05)
    assert found["fit"]["linear_gain"] == pytest.approx(1, abs=0.1)  # In spite of the teleports.
    assert_replay_is_exact(found, round(sum(float(row["time_s"]) for row in live) / 0.2))


@pytest.mark.parametrize(
    ("robot", "lidar", "base"),
    [("burger", "lds02", "Twist"), ("turtlebot4", "rplidar", "TwistStamped")],  # Skewed clocks.
)
def test_a_real_run_replays_exactly(spawn, told, robot, lidar, base):
    with ExitStack() as stack:
        rig = Rig(stack, spawn, robot, lidar, base)
        rig.launch(*REAL, "--episodes", 1, "--record", "--out", "run").says("Ready.")
        assert rig.send((0.7, 0.2)).process.wait(60) == 0
    found = told("run", "--policy", robot)
    assert found["robot"] == robot
    assert all(found["topics"].values())
    assert found["disagreements"] == []
    assert [(e["outcome"], e["sensed_outcome"]) for e in found["episodes"]] == [("arrival",) * 2]
    assert found["path_length_m"] == pytest.approx(rig.stand_in.travelled_m, rel=0.1)
    assert_replay_is_exact(found, 5)


@pytest.mark.parametrize(("distro", "file"), [("jazzy", "bag.mcap"), ("humble", "bag.db3")])
def test_a_recording_survives_a_kill_and_holds_what_the_guard_did(
    spawn, told, monkeypatch, distro, file
):
    monkeypatch.setenv("ROS_DISTRO", distro)
    with ExitStack() as stack:
        rig = Rig(stack, spawn).driving("--record", "--out", "run")
        wait_until(lambda: rig.stand_in.travelled_m > 0.2)
        rig.emergency_stop(True)
        for _ in range(2):  # Two flushes later, the stop is on disk.
            size = Path("run/bag", file).stat().st_size
            wait_until(lambda size=size: Path("run/bag", file).stat().st_size > size)
        rig.process.kill()
        rig.process.wait()
    found = told("run", "--policy", "burger")
    assert any("cut short" in warning for warning in found["warnings"])
    assert any("emergency" in e["detail"] for e in found["events"] if e["kind"] == "guard")
    assert found["path_length_m"] > 0.19
    assert_replay_is_exact(found, 3)


@pytest.mark.parametrize(("distro", "storage"), [("humble", "sqlite3"), ("jazzy", "mcap")])
def test_a_recording_has_a_form_that_the_distributions_rosbag2_opens(monkeypatch, distro, storage):
    from rosbags.rosbag2 import Reader
    from std_msgs.msg import String

    from ddpg_nav.ros.recorder import recording

    monkeypatch.setenv("ROS_DISTRO", distro)
    bag = Path("run #1, 50%25?/bag")
    with recording(bag, lambda: 5.0) as write:
        write("/tf_static", String(data="latched"))
    assert list(Path().iterdir()) == [bag.parent]
    metadata = YAML().load(bag / "metadata.yaml")["rosbag2_bagfile_information"]
    assert (metadata["storage_identifier"], metadata["version"]) == (storage, 8)
    (topic,) = metadata["topics_with_message_count"]
    (qos,) = YAML().load(topic["topic_metadata"]["offered_qos_profiles"])
    assert qos["durability"] == 1  # Humble takes only numbers, in a string of YAML.
    with Reader(bag.rename("plain")) as reader:
        ((_, time_ns, data),) = reader.messages()
    assert (time_ns, b"latched" in data) == (5 * 10**9, True)

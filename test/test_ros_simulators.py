"""Real rclpy, against the built-in simulator's node and real Gazebo."""

import json
import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from helpers import NODE, parameters, rows, wait_until
from scenes import scene_of
from simulators import GAZEBOS, env, opened, programs

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import NO_FAULTS, load_settings
from ddpg_nav.ros.isolation import claim, local_environment, simulation_namespace
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.training.learner import Learner
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import to_local, wrap
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.scene import BOTH

pytestmark = pytest.mark.ros
SIMS = ["builtin", *GAZEBOS]


@pytest.fixture(scope="module", params=SIMS)
def simulator(request, burger):
    with opened(request.param, burger) as opened_simulator:
        yield opened_simulator


def assert_same_as_in_process(simulator, world, robot, episodes=3):
    ours, theirs = (
        env(s, world, robot) for s in (BuiltinSimulator(robot, NO_FAULTS, 0.2, 1), simulator)
    )
    # Classic has no exact step, and its robot skids a little after a teleport.
    exact = "Classic" not in simulator.simulators[0].handle.name
    for _ in range(episodes):
        for task in (ours, theirs):
            task.reset()
        # Also the goal: Gazebo's odometry does not follow a teleport.
        np.testing.assert_allclose(
            theirs.observations[0, 72:], ours.observations[0, 72:], atol=0.02
        )
        for step in range(12):
            if step == 0 or (step == 11 and exact):
                true, seen = (task.backend.sense()[0].scan.ranges[0] for task in (ours, theirs))
                both = np.isfinite(true) & np.isfinite(seen)
                assert both.sum() > 0.95 * np.isfinite(true).sum()
                assert np.mean(np.abs(true[both] - seen[both]) < 0.05) > (0.88 if exact else 0.75)
            for task in (ours, theirs):
                task.step(np.array([[-0.6, 0.1]]))
        np.testing.assert_allclose(
            theirs.ground_truth.pose[0, :2],
            ours.ground_truth.pose[0, :2],
            atol=0.01 if exact else 0.025,
        )


@pytest.mark.parametrize("world", ["rooms", "crowd", "stage4"])
def test_it_senses_and_moves_as_the_simulator_in_this_process_does(simulator, burger, world):
    assert_same_as_in_process(simulator, world, burger)


def test_people_are_seen_and_judged_as_in_this_process(simulator, burger):
    changes = {"episode.people": 5, "episode.make_way": 0}
    ours, theirs = (
        env(s, "stage1", burger, **changes)
        for s in (BuiltinSimulator(burger, NO_FAULTS, 0.2, 1), simulator)
    )
    for _ in range(2):
        for task in (ours, theirs):
            task.reset()
        agreed, on_legs = [], []
        while not ours.outcome[0]:
            true, seen = (task.backend.sense()[0].scan.ranges[0] for task in (ours, theirs))
            rays = np.linspace(0, 2 * np.pi, 360, endpoint=False) + ours.ground_truth.pose[0, 2]
            ends = (
                ours.ground_truth.pose[0, :2]
                + true.clip(0, 9)[:, None] * np.c_[np.cos(rays), np.sin(rays)]
            )
            to_people_m = np.linalg.norm(
                ends[:, None] - ours.ground_truth.people[0, :, :2], axis=-1
            )
            on_legs.append(to_people_m.min(axis=1) < 0.25)
            agreed.append(np.isclose(true, seen, atol=0.06))
            for task in (ours, theirs):
                task.step(task.standstill[None])
        assert np.array(agreed)[np.array(on_legs)].mean() > 0.85
        assert np.array(agreed)[0][on_legs[0]].mean() > 0.7
        here, there = ours.result(0), theirs.result(0)
        assert (there.time_s, there.person_contact) == (here.time_s, "walked_into")
        assert there.personal_space_s == pytest.approx(here.personal_space_s, abs=0.25)


def test_rviz_is_shown_the_people_around_the_robot(simulator, burger):
    from visualization_msgs.msg import MarkerArray

    task, handle, sent = (
        env(simulator, "circle_crossing", burger),
        simulator.simulators[0].handle,
        [],
    )
    handle.subscribe(MarkerArray, "people", sent.append, 1)
    task.reset()
    wait_until(lambda: task.step(task.standstill[None]) and sent)
    handle.spin_for(0.3)
    shown = [(marker.pose.position.x, marker.pose.position.y) for marker in sent[-1].markers[1:]]
    truth = to_local(task.ground_truth.pose[0], task.ground_truth.people[0, :, :2])
    assert to_local(task.navigator.readings.pose[0], np.array(shown)) == pytest.approx(
        truth, abs=1e-3
    )


@pytest.mark.parametrize(
    "world",
    [
        "worlds/turtlebot3_jazzy/worlds/turtlebot3_dqn_stage4.world",
        "worlds/turtlebot3_jazzy/worlds/turtlebot3_world.world",
        "maps/turtlebot3_world/map.yaml",
    ],
)
def test_a_users_world_is_the_same_too(simulator, burger, data, world):
    assert_same_as_in_process(simulator, data / world, burger, episodes=1)
    assert_is_solid(simulator, data / world, burger)


def test_a_polyline_is_the_same_too(simulator, burger):
    def ring(half):
        corners = [(-half, -half), (half, -half), (half, half), (0, 0.6 * half), (-half, half)]
        points = "".join(f"<point>{x} {y}</point>" for x, y in corners)
        return f"<polyline><height>1</height>{points}</polyline>"

    Path("pen.sdf").write_text(
        "<sdf version='1.6'><world name='w'><model name='pen'><pose>0.3 0 0 0 0 0.4</pose>"
        f"<link name='l'><collision name='c'><geometry>{ring(2.3)}{ring(2)}</geometry>"
        "</collision></link></model></world></sdf>"
    )
    assert_same_as_in_process(simulator, Path("pen.sdf").absolute(), burger, episodes=1)
    assert_is_solid(simulator, Path("pen.sdf").absolute(), burger)


def face_a_wall(simulator):
    """Turn squarely to the flattest wide face. Off a corner, the robot may glance and drive on."""
    ranges_m = simulator.readings().scan.ranges[0]
    depths_m = [np.roll(ranges_m, aside) * np.cos(np.radians(aside)) for aside in range(-15, 16)]
    unevenness_m = np.nan_to_num(np.ptp(depths_m, axis=0), nan=np.inf)
    wanted_rad = simulator.truth()[0][0, 2] + np.radians(unevenness_m.argmin())
    for _ in range(30):
        left_rad = wrap(wanted_rad - simulator.truth()[0][0, 2])
        simulator.drive(np.array([[0, np.clip(2 * left_rad, -1, 1)]]))


def assert_is_solid(simulator, world, robot):
    """Modern Gazebo's lidar sees visuals, so a scan says nothing of the collisions."""
    if "built-in" in simulator.simulators[0].handle.name:
        return  # There, contact only ends the episode.
    task = env(simulator, world, robot)
    task.reset()
    face_a_wall(simulator)
    yaw_rad = simulator.truth()[0][0, 2]
    for _ in range(150):
        simulator.drive(np.array([[0.2, 0]]))
        if simulator.truth()[1][0] < 0.005:
            break
    else:
        pytest.fail("The robot never reached the wall.")
    touched, heading = simulator.truth()[0][0], np.array([np.cos(yaw_rad), np.sin(yaw_rad)])
    for _ in range(10):
        simulator.drive(np.array([[0.2, 0]]))
        # It rocks against the wall, but gets no farther. Without the wall it would drive 0.4 m.
        assert (simulator.truth()[0][0] - touched)[:2] @ heading < 0.1


@pytest.mark.gazebo
@pytest.mark.parametrize("world", ["crowd", "maps/turtlebot3_world/map.yaml"])
def test_gazebo_runs_a_world_that_was_written_as_sdf(cli, request, world):
    world = request.getfixturevalue("data") / world if "/" in world else world
    assert cli("world", world, "--sdf", "first/copy.sdf").returncode == 0
    Path("first").rename("moved")
    done = subprocess.run(
        ["gz", "sim", "-s", "-r", "-v", "3", "--iterations", "20", "moved/copy.sdf"],
        env=os.environ | {"GZ_PARTITION": f"written_{os.getpid()}"},
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    assert re.search(r"World \[.*default.*\] initialized", done.stdout + done.stderr)
    assert not re.search(r"\[Err|\[error|Failed to load", done.stdout + done.stderr)


@pytest.mark.parametrize(
    ("sim", "way", "fix"),
    [
        pytest.param("gazebo", "ros_gz_bridge", "ros-gz", marks=pytest.mark.bridge),
        pytest.param("classic", "gazebo_ros", "gazebo-ros-pkgs", marks=pytest.mark.classic),
    ],
)
def test_the_doctor_names_the_way_to_gazebo_or_the_package_that_it_lacks(
    monkeypatch, sim, way, fix
):
    from ddpg_nav.cli.doctor import _check_gazebos

    assert any(re.match(f"`--sim {sim}` uses .* {way}$", found.text) for found in _check_gazebos())
    for variable in ("AMENT_PREFIX_PATH", "GAZEBO_PLUGIN_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(variable, raising=False)
    assert any(f"apt install ros-$ROS_DISTRO-{fix}" in found.text for found in _check_gazebos())


def test_an_obstacle_keeps_to_its_orbit_through_a_wall_and_hits_the_robot(simulator, burger):
    scene = scene_of([(-1, 0, 0, 0.6, 0.1)], movers=[(0, 1, 0.15, BOTH, 0, 0, 0.4)])
    start = np.array([1.0, 0.0, np.pi])
    simulator.place(0, scene, start, 0.0, 0)
    began_s, lidar = simulator.readings().scan.stamp, np.array([1.032, 0.0])
    while simulator.truth()[1][0] > 0:
        simulator.drive(np.zeros((1, 2)))
        scan = simulator.readings().scan
        away_m = np.hypot(*(scene.movers_at(scan.stamp - began_s)[0, :2] - lidar)) - 0.15
        if 0.15 < away_m < 1.5:
            assert np.sort(scan.ranges[0])[2] == pytest.approx(away_m, abs=0.04)
    assert scan.stamp - began_s == pytest.approx((1.5 * np.pi - 0.24) / 0.4, abs=0.3)
    if "built-in" not in simulator.simulators[0].handle.name:  # There, contact only ends it.
        for _ in range(3):
            simulator.drive(np.zeros((1, 2)))
        assert np.hypot(*(simulator.truth()[0][0] - start)[:2]) > 0.03


@pytest.mark.parametrize("sim", GAZEBOS)
@pytest.mark.parametrize("name", ["waffle_pi", "turtlebot4"])
def test_each_profile_makes_a_robot_for_gazebo(name, sim):
    with opened(sim, load_robot(name)) as gazebo:
        assert_same_as_in_process(gazebo, "stage2", load_robot(name), episodes=2)


@pytest.mark.gazebo
def test_a_jackals_odometry_holds_through_its_hardest_starts_and_turns():
    with opened("gazebo", load_robot("jackal"), **{"action.period_s": 0.1}) as simulator:
        simulator.place(0, scene_of([(-3, 0, 0, 0.2, 4)]), np.zeros(3), 0.0, 0)
        first = simulator.readings().pose[0].copy()
        for command in np.random.default_rng(0).uniform((0, -2), (1.3, 2), (50, 1, 2)):
            simulator.drive(command)
        felt, true = to_local(first, simulator.readings().pose[0]), simulator.truth()[0][0, :2]
    assert np.hypot(*true) > 2
    assert np.hypot(*(felt - true)) < 0.05


@pytest.mark.parametrize("sim", SIMS)
@pytest.mark.parametrize(("accel", "decel", "load_kg"), [(0.1, 0.5, 0), (0.5, 0.1, 0), (1, 0.4, 1)])
def test_a_robot_brakes_as_its_profile_says(sim, burger, accel, decel, load_kg):
    limits = {"linear_accel_mps2": accel, "linear_decel_mps2": decel, "angular_decel_radps2": 1.0}
    robot = burger.model_copy(update=limits | {"mass_kg": 1.0, "max_reverse_mps": 0.2})

    def coasting(command):
        simulator.place(0, scene_of(circles=[(3, 3, 0.1)]), np.zeros(3), 0.0, 0)
        for _ in range(15):
            simulator.drive(np.array([command]))
        start = simulator.truth()[0][0]
        for _ in range(15):
            simulator.drive(np.zeros((1, 2)))
        return abs(simulator.truth()[0][0] - start) / (1 + load_kg)

    with opened(sim, robot, **{"ros.load_kg": load_kg}) as simulator:
        # Classic's drive stops ramping 0.01 m/s short of a command, and brakes from that speed.
        braking_m = (0.19 if sim == "classic" else 0.2) ** 2 / (2 * decel)
        assert coasting([0.2, 0])[0] == pytest.approx(braking_m, abs=0.015)
        assert coasting([-0.2, 0])[0] < braking_m + 0.015
        if sim != "classic":  # Its one limit is on the wheels.
            assert coasting([0, 0.6])[2] == pytest.approx(0.6**2 / 2, abs=0.02)


def test_a_scene_that_was_replaced_leaves_nothing_to_hit(simulator, burger):
    simulator.place(
        0, load_world("stage2", burger).floor(None).scene, np.array([-0.5, 0, 0]), 0.0, 0
    )
    simulator.place(0, scene_of(circles=[(3, 3, 0.1)]), np.array([-0.5, 0, 0]), 0.0, 0)
    for _ in range(15):
        simulator.drive(np.array([[0.2, 0]]))
    assert simulator.truth()[0][0, 0] > 0


def test_each_command_lasts_exactly_one_period(simulator):
    simulator.place(0, scene_of(circles=[(3, 3, 0.1)]), np.zeros(3), 0.0, 0)
    stamps, speeds = [], np.random.default_rng(0).uniform(0.05, 0.15, 40)
    for speed in speeds:
        simulator.drive(np.array([[speed, 0]]))
        stamps.append(simulator.readings().scan.stamp)
    np.testing.assert_allclose(np.diff(stamps), 0.2, atol=1e-6)
    assert simulator.truth()[0][0, 0] == pytest.approx(0.2 * speeds.sum(), abs=0.012)


def test_contact_is_true_contact_and_the_goal_is_unseen(simulator):
    simulator.place(0, scene_of([(0.55, 0, 0, 0.1, 2)]), np.zeros(3), 0.0, 0)
    simulator.show_goal(0, np.array([0.25, 0.0]))
    simulator.drive(np.zeros((1, 2)))
    assert simulator.readings().scan.ranges[0, 0] == pytest.approx(0.532, abs=0.04)
    for _ in range(20):
        simulator.drive(np.array([[0.2, 0]]))
        if simulator.truth()[1][0] == 0:
            break
    assert simulator.truth()[1][0] == 0
    # In Classic, the robot may rebound before the step ends.
    farthest_m = max(pose[0] for _, pose in simulator.simulators[0].last_step.poses)
    assert farthest_m == pytest.approx(0.5 - 0.038, abs=0.005)


def test_nothing_of_a_collision_is_left_in_the_wheels_after_a_teleport(simulator):
    wall = scene_of([(0.55, 0, 0, 0.1, 2)])
    for attempt in range(32):  # In Classic, it depends on when the pause comes.
        simulator.place(0, wall, np.array([0.41, 0, 0.1 * (attempt % 4)]), 0.0, 0)
        for _ in range(3):
            simulator.drive(np.array([[0.2, 0]]))
        simulator.place(0, wall, np.zeros(3), 0.0, 0)
        simulator.drive(np.array([[0.04, 0]]))
        assert simulator.truth()[0][0] == pytest.approx([0.008, 0, 0], abs=0.01)


def test_a_teleport_that_did_nothing_is_repeated(simulator, monkeypatch):
    teleport, calls = simulator.simulators[0].control.teleport, []

    def lose_the_first(*arguments):
        calls.append(arguments)
        return len(calls) == 1 or teleport(*arguments)

    monkeypatch.setattr(simulator.simulators[0].control, "teleport", lose_the_first)
    simulator.place(0, scene_of(circles=[(3, 3, 0.1)]), np.array([1.0, -1.0, 2.0]), 0.0, 0)
    np.testing.assert_allclose(simulator.truth()[0][0], [1, -1, 2], atol=0.02)


@pytest.mark.gazebo
def test_gazebo_is_a_gymnasium_environment():
    import ddpg_nav  # noqa: F401

    before = set(psutil.Process().children(recursive=True))
    with gymnasium.make("ddpg_nav/Navigate-v0", world="stage1", sim="gazebo") as env:
        start_m = env.reset(seed=0)[1]["goal_distance_m"]
        observation, _, _, _, info = env.step(np.array([1.0, 0.0]))
        assert observation in env.observation_space
        assert 0 < abs(info["goal_distance_m"] - start_m) < 0.05
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.mark.parametrize("sim", SIMS)
def test_the_node_trains_in_two_phases_and_evaluates(spawn, sim):
    Path("p.yaml").write_text(
        "ddpg_nav:\n  ros__parameters:\n    minutes: 5\n    train: {validations: 1, validation_episodes: 8}\n"
        "    episode.max_steps: 45\n    ros: {pretrain_steps: 6400, validations: 1, validation_episodes: 2}\n"
    )
    training = spawn(
        NODE,
        *parameters(sim=sim, steps=70, world="stage2", robot="waffle_pi"),
        "--params-file",
        "p.yaml",
    )
    output = training.communicate(timeout=200)[0]
    assert training.returncode == 0, output
    first, second = json.loads(Path("runs/001/summary.json").read_text())["phases"]
    assert (first["name"], first["steps"], second["steps"]) == ("builtin", 6400, 70)
    assert second["inherited"]["episodes"] == second["best"]["episodes"] == 2
    assert {row["phase"] for row in rows("runs/001/episodes.csv")} == {"builtin", second["name"]}

    options = parameters(mode="eval", sim=sim, episodes=3, policy="waffle_pi", out="e")
    evaluation = spawn(
        NODE,
        "--ros-args",
        "--params-file",
        "runs/001/settings.yaml",
        *options[1:],
        "-p",
        "episode.max_steps:=0",
    )
    output = evaluation.communicate(timeout=200)[0]
    assert evaluation.returncode == 0, output
    assert json.loads(Path("e/summary.json").read_text())["success_rate"] == 1


def test_with_no_gazebo_the_node_says_so_and_can_skip_the_first_phase(spawn):
    options = {"ros.validations": 1, "ros.validation_episodes": 1, "episode.max_steps": 5}
    process = spawn(
        NODE,
        *parameters(pretrain="false", steps=10, **options),
        env=os.environ | {"PATH": "/usr/bin:/bin"},
    )
    output = process.communicate(timeout=100)[0]
    assert process.returncode == 0, output
    assert "Using sim:=builtin, because Gazebo is not installed" in output
    assert [
        phase["name"] for phase in json.loads(Path("runs/001/summary.json").read_text())["phases"]
    ] == ["builtin through ROS"]


def test_a_mistyped_parameter_ends_the_node_with_one_line(spawn):
    process = spawn(NODE, *parameters(**{"agent.gama": 0.9}))
    assert (
        process.communicate(timeout=60)[0].splitlines()[-1].endswith("Did you mean 'agent.gamma'?")
    )
    assert process.returncode == 2


def test_a_nodes_messages_and_its_fatal_error_reach_rosout(spawn):
    from rcl_interfaces.msg import Log
    from rclpy.logging import LoggingSeverity
    from rclpy.qos import DurabilityPolicy, QoSProfile

    from ddpg_nav.ros.node import open_node

    namespace, heard = f"log{os.getpid()}", {}

    def on_log(log):
        if log.name == f"{namespace}.ddpg_nav":
            heard[log.level] = log.msg

    with open_node("listener", local=True) as node:
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        node.create_subscription(Log, "/rosout", on_log, latched)
        options = parameters(mode="eval", attach="true", world="stage1", gui="true")
        process = spawn(NODE, *options, "-r", f"__ns:=/{namespace}")
        wait_until(lambda: node.executor.spin_once(0.05) or LoggingSeverity.FATAL in heard)
    output = process.communicate(timeout=60)[0]
    warning, fatal = heard[LoggingSeverity.WARN], heard[LoggingSeverity.FATAL]
    assert "gui" in warning
    assert fatal.startswith("Cannot attach")
    assert (process.returncode, output.splitlines()[-1]) == (2, f"Error: {fatal}")


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("out:=001", "001"),
        ("out:=1.10", "1.10"),
        ("out:=my run", "my run"),
        ("out:='[b]'", "[b]"),
        ("namespace:=no", "no"),
        ("world:='[a]'", ["[a]"]),  # A folder of that name is there.
        ("world:='[001, b]'", ["001", "b"]),
        ("world:='[2024] lab'", ["[2024] lab"]),
        ("drive.waypoints:='[1, 2.5]'", [1, 2.5]),
    ],
)
def test_a_parameters_text_stays_as_typed(monkeypatch, assignment, expected):
    from ddpg_nav.cli.running import node_settings
    from ddpg_nav.ros.node import open_node

    Path("[a]").mkdir()
    arguments = ["--ros-args", "-p", assignment]
    monkeypatch.setattr("sys.argv", ["node", *arguments])
    with open_node("ddpg_nav", local=True, arguments=arguments) as node:
        settings = node_settings(node, load_settings())
    assert settings.given()[assignment.partition(":=")[0]] == expected


@pytest.mark.parametrize(
    ("window", "installed", "reason"),
    [
        ("gui", False, "has no window"),
        ("rviz", False, "not installed"),
        ("rviz", True, "no display"),
    ],
)
def test_a_window_that_cannot_open_says_why(burger, monkeypatch, capfd, window, installed, reason):
    if installed:
        Path("rviz2").write_text("#!/bin/sh\nexit 1\n")
        Path("rviz2").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:/usr/bin:/bin")
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    with opened("builtin", burger, **{window: True}):
        assert reason in capfd.readouterr().err


@contextmanager
def watching(spawn, sim, **options):
    """A long evaluation in `robot1`, beside a robot that listens in the same namespace."""
    from geometry_msgs.msg import Twist
    from visualization_msgs.msg import MarkerArray

    from ddpg_nav.ros.node import open_node

    heard = {}
    with open_node("watcher", local=True) as node:
        for kind, topic in (
            (Twist, "/robot1/cmd_vel"),
            (Twist, "/cmd_vel"),
            (Twist, "/robot1/sim/cmd_vel"),
            (MarkerArray, "/robot1/sim/markers"),
        ):
            node.create_subscription(
                kind, topic, lambda message, topic=topic: heard.update({topic: message}), 10
            )
        process = spawn(
            NODE, *parameters(mode="eval", sim=sim, episodes=999, namespace="robot1"), **options
        )
        wait_until(lambda: node.executor.spin_once(0.05) or len(heard) >= 2)
        yield process, node, heard


def test_the_node_publishes_its_tracks_as_a_cloud(spawn):
    from sensor_msgs.msg import PointCloud2

    from ddpg_nav.ros.node import open_node

    clouds = []
    with open_node("watcher", local=True) as node:
        node.create_subscription(PointCloud2, "/tracking/sim/tracks", clouds.append, 10)
        given = {"robot": "courier", "world": "circle_crossing", "namespace": "tracking"}
        spawn(NODE, *parameters(mode="eval", sim="builtin", **given))
        wait_until(lambda: node.executor.spin_once(0.05) or (clouds and clouds[-1].width >= 3))
    cloud = clouds[-1]
    tracks = np.frombuffer(cloud.data, [(field.name, "<f4") for field in cloud.fields])
    assert (cloud.header.frame_id, len(tracks)) == ("odom", cloud.width)
    assert tracks.dtype.names == ("x", "y", "z", "vx", "vy", "radius")
    assert np.hypot(tracks["x"], tracks["y"]).max() < 6  # They cross a circle of 4 m radius.
    assert 0 < np.hypot(tracks["vx"], tracks["vy"]).max() < 2.5


def test_a_simulated_run_keeps_to_its_own_topics_whatever_server_the_shell_names(spawn):
    from rcl_interfaces.srv import GetParameters

    shell = os.environ | {
        "ROS_DISCOVERY_SERVER": "127.0.0.1:11899",
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "OFF",
    }
    with watching(spawn, "builtin", env=shell) as (_, node, heard):
        assert set(heard) == {"/robot1/sim/cmd_vel", "/robot1/sim/markers"}
        assert {marker.ns for marker in heard["/robot1/sim/markers"].markers if marker.points} >= {
            "goal",
            "path",
        }
        client = node.create_client(GetParameters, "/ddpg_nav/get_parameters")
        assert client.wait_for_service(30)
        reply = client.call_async(GetParameters.Request(names=["mode", "agent.tau"]))
        node.executor.spin_until_future_complete(reply, 30)
        assert (reply.result().values[0].string_value, reply.result().values[1].double_value) == (
            "eval",
            0.05,
        )


def test_nothing_that_names_another_host_reaches_a_simulated_run(monkeypatch):
    for name in (
        "ROS_DISCOVERY_SERVER",
        "ROS_STATIC_PEERS",
        "CYCLONEDDS_URI",
        "FASTRTPS_DEFAULT_PROFILES_FILE",
        "GZ_IP",
        "ROS_AUTOMATIC_DISCOVERY_RANGE",
    ):
        monkeypatch.setenv(name, "elsewhere")
    assert "elsewhere" not in local_environment().values()
    assert simulation_namespace("") != simulation_namespace("")


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("sim", GAZEBOS)
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_behind(spawn, sim, ending):
    with watching(spawn, sim) as (process, _, _):
        family = psutil.Process(process.pid).children(recursive=True)
        assert programs("world.sdf", process.pid)
        process.send_signal(ending)
        wait_until(lambda: not any(map(is_running, family)))


def test_a_namespace_that_is_in_use_is_refused_before_anything_starts(burger):
    with claim("/robot2/sim"):
        with pytest.raises(UserError, match="Another run is using /robot2/sim"):
            opened("builtin", burger, namespace="robot2").__enter__()
        assert not programs("/robot2/sim")


@pytest.mark.parametrize("sim", SIMS)
def test_several_simulators_feed_one_learner_and_do_not_hear_each_other(burger, sim):
    learner = Learner(load_settings(), burger)
    with opened(sim, burger, **{"ros.instances": 2}) as pair:
        for index in range(2):
            pair.place(index, scene_of(circles=[(2 - index, 0, 0.1)]), np.zeros(3), 0.0, 0)
        for _ in range(5):
            pair.drive(np.array([[0.2, 0], [0, 0]]))
        np.testing.assert_allclose(pair.truth()[0][:, 0], [0.18, 0], atol=0.015)
        np.testing.assert_allclose(pair.readings().scan.ranges[:, 0], [1.75, 0.93], atol=0.05)
        experience = learner.experience(env(pair, "stage2", burger))
        for _ in range(5):
            next(experience)
    assert len(learner.replay) == 10


@pytest.mark.parametrize("sim", SIMS)
def test_a_simulator_closes_its_nodes_when_it_ends(burger, sim):
    from ddpg_nav.ros.graph import spin_until
    from ddpg_nav.ros.node import open_node

    def publishers():
        return watcher.count_publishers(f"/closing_{sim}/sim/odom")

    with open_node("watcher", local=True) as watcher:
        with opened(sim, burger, namespace=f"closing_{sim}"):
            assert spin_until(watcher, publishers, 30)
        # DDS drops a dead node only when its lease runs out, which takes 20 s in Fast DDS.
        assert spin_until(watcher, lambda: not publishers(), 8)

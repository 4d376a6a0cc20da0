"""A robot with several lidars, in each backend, in the guard and in a bag."""

import json
import math
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely
from bag_writer import Drive, transform, write_bag
from helpers import CORNER_LIDARS, corner_robot, solids, wait_until
from hypothesis import given
from hypothesis import strategies as st
from rig import REAL, ROOM, Rig
from scenes import scene_of
from simulators import opened
from stand_in import FastLink
from test_bags_recorded import assert_replay_is_exact, write_reckless_policy

from ddpg_nav import Scan, load_policy
from ddpg_nav.config.robot import load_robot, save_robot
from ddpg_nav.config.settings import NO_FAULTS, ObservationSettings, RandomiseSettings, Settings
from ddpg_nav.perception.merge import merge
from ddpg_nav.perception.obstacles import NearbyObstacles
from ddpg_nav.perception.perception import Perception
from ddpg_nav.perception.range_image import BIN_COS, returns_of
from ddpg_nav.perception.scan import SensorReadings, returns
from ddpg_nav.safety.guard import State
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.sim.world_summary import true_scan
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local

ROBOT = corner_robot()
ORIGIN = np.zeros(3)
FURNISHED = scene_of([*ROOM, (2, 1.5, 0.3, 0.5, 0.8)], [(-1.8, -1.2, 0.2)])


def simulated(robot, scene=FURNISHED, pose=ORIGIN, faults=NO_FAULTS, count=1):
    simulator = BuiltinSimulator(robot, faults, 0.2, count)
    for index in range(count):
        simulator.place(index, scene, np.array(pose, float), 0.0, count - index)
    return simulator


def own_scans(robot=ROBOT, scene=FURNISHED, pose=ORIGIN):
    return [true_scan(scene, each, np.array(pose, float)) for each in robot.per_lidar()]


def off_the_walls_m(scan, pose, scene=FURNISHED):
    points = from_local(np.asarray(pose), returns(scan, ROBOT.lidar))
    return shapely.distance(solids(scene).boundary, shapely.points(points))


def test_a_saved_profile_keeps_its_lidars(burger):
    for robot in (ROBOT, burger):
        save_robot(robot, Path("saved.yaml"))
        assert load_robot("saved.yaml") == robot


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("lidar_2:", "lidar_3:", "lidar_2 is missing"),
        ("lidar_2:", "lidar2:", "Did you mean 'lidar_2"),
        ("beams: 271", "beams: 2", "lidar_2.beams = 2"),
        ("version: 2", "version: 4", "Upgrade"),
    ],
)
def test_a_mistake_in_the_profile_is_named(old, new, words):
    Path("robot.yaml").write_text(CORNER_LIDARS.read_text().replace(old, new))
    with pytest.raises(UserError, match=words):
        load_robot("robot.yaml")


@given(st.floats(-0.8, 0.8), st.floats(-0.3, 0.3), st.floats(-math.pi, math.pi))
def test_the_merged_scan_lies_on_the_walls_all_round(x, y, yaw):
    scan = true_scan(FURNISHED, ROBOT, np.array([x, y, yaw]))
    assert off_the_walls_m(scan, (x, y, yaw)).max() < 0.05  # Half a beam, at 5.5 m.
    assert np.isfinite(scan.ranges).mean() > 0.8
    assert not np.isinf(scan.ranges).any()  # A shadow is not free space.


def test_the_merge_keeps_the_nearest_and_what_is_too_near_and_drops_what_is_missing():
    ahead = Scan([2.0, np.nan, 0, np.inf, 99], 0.0, 0.5, 0.1, 10, mount=(0.5, 0, 0))
    behind = Scan([4.0, -np.inf], 0.0, math.pi, 0.1, 10, mount=(-0.5, 0, 0))
    points = returns(merge([ahead, behind], ROBOT.lidars), ROBOT.lidar)
    np.testing.assert_allclose(points, [(-0.6, 0), (2.5, 0)], atol=1e-5)


def first_surroundings(scene):
    """The points that the stop check gets from the first scans, as shapely's."""
    readings, first = simulated(ROBOT, scene).readings(), np.zeros(1, int)
    percept = Perception(ObservationSettings(), ROBOT).update(readings, first, first, first > 0)
    points = returns_of(percept.surroundings[0], 3)
    return shapely.multipoints(np.column_stack([points.real, points.imag]))


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("gap_m", [0.08, 0.14, 0.2])
def test_a_wall_beside_the_body_has_no_hole_that_a_corner_could_swing_into(side, gap_m):
    face_m = side * (0.4 + gap_m)
    known = first_surroundings(scene_of([*ROOM, (0, face_m + side * 0.05, 0, 3, 0.1)]))
    along = shapely.points(np.linspace(-0.7, 0.7, 50), face_m)
    assert shapely.distance(known, along).max() < 0.04


def test_a_face_that_a_corner_hides_from_both_lidars_is_known():
    corner, along = np.array([0, 0.52]), np.array([-math.cos(0.5), math.sin(0.5)])
    centre = corner + 0.6 * along + 0.3 * np.array([along[1], -along[0]])
    known = first_surroundings(scene_of([*ROOM, (*centre, -0.5, 1.2, 0.6)]))
    face = shapely.points(corner + np.linspace(0, 0.7, 30)[:, None] * along)
    assert shapely.distance(known, face).max() < 0.05


@given(st.floats(-math.pi, math.pi), st.floats(0.9, 1.4), st.floats(0.3, 0.9))
def test_a_gap_that_a_lidar_sees_through_stays_open(bearing_rad, range_m, width_m):
    posts = np.exp(1j * bearing_rad) * (range_m + 0.5j * width_m * np.array([1, -1]))
    scene = scene_of([], [(post.real, post.imag, 0.03) for post in posts])
    scan = merge(own_scans(scene=scene), ROBOT.lidars)
    assert off_the_walls_m(scan, ORIGIN, scene).max(initial=0) < width_m / 4


def test_a_further_lidar_changes_neither_the_first_nor_the_motion_and_any_batch_is_alike():
    faults = RandomiseSettings()
    alone = simulated(ROBOT.per_lidar()[0], faults=faults)
    both, batch = simulated(ROBOT, faults=faults), simulated(ROBOT, faults=faults, count=3)
    for _ in range(15):  # Into the wall.
        for simulator in (alone, both, batch):
            simulator.drive(np.tile([1.5, 0.1], (simulator.count, 1)))
        np.testing.assert_array_equal(alone.scans()[0].ranges, both.scans()[0].ranges)
        np.testing.assert_array_equal(alone.truth()[1], both.truth()[1])
        merged = both.readings().scan.ranges
        np.testing.assert_array_equal(merged, merge(both.scans(), ROBOT.lidars).ranges)
        np.testing.assert_array_equal(merged[0], batch.readings().scan.ranges[-1])
    assert both.truth()[1] == 0


def test_where_no_lidar_faces_nothing_counts_as_free():
    ahead = {"yaw_rad": 0, "angle_min_rad": -math.pi / 2, "field_of_view_deg": 180, "x_m": 0.6}
    robot = ROBOT.with_lidars([each.model_copy(update=ahead) for each in ROBOT.lidars])
    readings, first = simulated(robot, scene_of()).readings(), np.zeros(1, int)
    perception = Perception(ObservationSettings(), robot)
    image = perception.update(readings, first, first, np.array([False])).scan_image
    assert np.isinf(image[0, BIN_COS < -0.05]).all()
    assert np.isfinite(image[0, BIN_COS > 0]).all()
    assert [each.sees_all_round for each in (robot, ROBOT)] == [False, True]


@pytest.mark.parametrize(("robot", "kept"), [(ROBOT.per_lidar()[0], True), (ROBOT, False)])
def test_only_what_no_lidar_faces_is_remembered(robot, kept):
    perception, only = Perception(ObservationSettings(), robot), np.zeros(1, int)
    for scene, pose in (
        (scene_of([], [(1.2, -0.9, 0.1)]), ORIGIN),
        (scene_of(), (2, 0, 0)),
    ):
        scan = merge(own_scans(robot, scene, np.array(pose, float)), robot.lidars)
        readings = SensorReadings.of_one(scan, pose, (0, 0))
        percept = perception.update(readings, only, only, np.array([False]))
    assert (percept.surroundings.min() < 2) == kept

    obstacles, passed = NearbyObstacles(robot), np.array([2.0, 0, 0])
    person = scene_of(ROOM, [(1.2, -0.9, 0.1)])  # Who leaves once the robot has passed.
    for scene, pose in ((person, ORIGIN), *[(scene_of(ROOM), passed)] * 3):
        for index, scan in enumerate(own_scans(robot, scene, pose)):
            obstacles.add(scan, pose, index)
    assert (np.hypot(*(obstacles.points(ORIGIN) - (1.2, -0.9)).T) < 0.15).any() == kept


def test_a_policy_takes_a_scan_of_each_lidar_or_a_merged_one():
    write_reckless_policy("policy.npz", ROBOT)
    scans = own_scans()

    def command(scan):
        return load_policy("policy.npz").command(scan, (0, 0, 0), (0, 0), (1, 2))

    blinded = [scans[0], replace(scans[1], ranges=np.full(271, np.inf))]
    assert command(scans) == command(true_scan(FURNISHED, ROBOT, ORIGIN)) != command(blinded)
    for wrong in (scans[0], [], scans * 2):
        with pytest.raises(UserError, match="has 2 lidar"):
            command(wrong)


def guarded(scene=FURNISHED, pose=ORIGIN):
    link = FastLink(StandIn(ROBOT, "", scene, pose), ROBOT, Settings())
    link.hold((0, 0), 0.5)
    return link


@pytest.mark.parametrize(
    ("command", "post"), [((1.5, 0), (2.2, -0.3)), ((-0.5, 0), (-1.5, 0.3)), ((0, 1), (0, -0.6))]
)
def test_the_guard_stops_for_a_post_that_only_one_lidar_sees(command, post):
    link = guarded(scene_of(ROOM, [(*post, 0.05)]))
    link.hold(command, 4)
    assert 0 < link.stand_in.least_clearance_m < 0.2
    assert State.DISAGREEMENT not in link.states
    seen = link.monitor.readings().scan
    seen = replace(seen, ranges=seen.ranges[0])
    assert np.median(off_the_walls_m(seen, link.stand_in.true_pose, scene_of(ROOM))) < 0.05


@pytest.mark.parametrize(
    ("fault", "within_s", "words"),
    [("silent-scans", 1, "no scans are arriving"), ("frozen-scans", 2, "repeats the same ranges")],
)
def test_the_guard_stops_and_names_the_lidar_that_fails(fault, within_s, words):
    link = guarded(pose=(-1, 0, 0))
    link.hold((0.5, 0), 1)
    assert link.verdict().state == State.CLEAR
    link.stand_in.strike(fault)
    link.hold((0.5, 0), within_s)
    assert not link.stand_in.command.any()
    assert link.verdict().reason.startswith("lidar_2 on scan_2: ")
    assert words in link.verdict().reason


def test_a_bag_is_read_with_each_lidar_on_a_topic_of_any_name(told, cli):
    def records(topic, lidar):
        drive = Drive([(5, -0.22, 0)], mount=lidar.mount)
        half = np.where(np.abs(np.arange(360) - 180) > 45, 1, np.inf).astype(np.float32)
        for scan in drive.scans():
            fields = {"header.frame_id": topic, "ranges": scan.fields["ranges"] * half}
            if topic == "/front" or not 1 < scan.time_s < 3:
                yield scan.changed(fields)._replace(topic=topic)
        yield transform("base_footprint", topic, lidar.mount)
        if topic == "/front":
            yield from drive.odometry()

    every = [*records("/front", ROBOT.lidar), *records("/rear", ROBOT.lidar_2)]
    bag = write_bag(Path("bag"), sorted(every, key=lambda record: record.time_s))
    found = told(bag, "--robot", CORNER_LIDARS, "--scan-topic", "front,rear", "--out", "report")
    assert found["min_range_m"] == pytest.approx(2 - 0.6 - 4.8 * 0.22, abs=0.01)
    assert [event["detail"] for event in found["events"]] == ["lidar_2 on scan_2: no scans"]
    assert found["disagreements"] == []

    found = told(bag, "--robot", CORNER_LIDARS, "--scan-topic", "front")
    assert any("what lidar_2 saw is left out" in warning for warning in found["warnings"])
    for topics, words in (("front,front", "cannot both"), ("front,rear,x", "has 2 lidar")):
        done = cli("bag", bag, "--robot", CORNER_LIDARS, "--scan-topic", topics)
        assert (done.returncode, words in done.stderr) == (2, True)


@pytest.mark.ros
@pytest.mark.parametrize("sim", ["builtin", pytest.param("gazebo", marks=pytest.mark.gazebo)])
def test_a_simulator_behind_ros_sends_each_lidar(sim):
    pose = np.array([0.3, -0.2, 0.7])
    with opened(sim, ROBOT) as simulator:
        simulator.place(0, FURNISHED, pose, 0.0, 0)
        sent = simulator.simulators[0].last_step.scans
        assert [scan.header.frame_id for scan in sent] == ["base_scan", "base_scan_2"]
        for scan, true in zip(sent, own_scans(pose=pose), strict=True):
            assert np.isclose(scan.ranges, true.ranges, atol=0.06).mean() > 0.95
        merged = simulator.readings().scan
        merged = replace(merged, ranges=merged.ranges[0])
        assert np.isfinite(merged.ranges).mean() > 0.8
        assert np.percentile(off_the_walls_m(merged, pose), 98) < 0.06


@pytest.mark.ros
def test_a_simulated_recording_replays_exactly(spawn, told):
    write_reckless_policy("policy.npz", ROBOT)
    options = ["--sim", "builtin", "--world", "clutter", "--episodes", 2, "--policy", "policy.npz"]
    options += ["--set", "episode.max_steps=10", "--record", "--out", "run"]
    process = spawn("-m", "ddpg_nav", "eval", *options)
    output = process.communicate(timeout=200)[0]
    assert process.returncode == 0, output
    found = told("run", "--policy", "policy.npz", "--video", "run.gif")
    assert (found["warnings"], found["disagreements"]) == ([], [])
    assert_replay_is_exact(found, 6)


@pytest.mark.ros
def test_classic_and_attach_refuse_it(cli):
    from ddpg_nav.ros.simulation.startup import _start_classic

    with pytest.raises(UserError, match="Classic takes one lidar"):
        _start_classic(None, Settings(), ROBOT)
    done = cli("eval", "--attach", "--world", "stage1", "--robot", CORNER_LIDARS, "--policy", "dwa")
    assert (done.returncode, "attach takes one lidar" in done.stderr) == (2, True), done.stderr


def with_a_lidar_on_rear(stack, spawn):
    rig = Rig(stack, spawn, str(CORNER_LIDARS), "")
    unused = rig.robot._scans[1]
    rig.robot._scans[1] = rig.node.create_publisher(unused.msg_type, "rear", unused.qos_profile)
    rig.node.destroy_publisher(unused)
    return rig


@pytest.mark.ros
def test_a_robot_drives_on_remapped_topics_and_stops_when_one_lidar_falls_silent(spawn, told):
    write_reckless_policy("policy.npz", ROBOT)
    with ExitStack() as stack:
        rig = with_a_lidar_on_rear(stack, spawn)
        options = ["--policy", "policy.npz", "--max-speed", 0.15, "--record", "--out", "run"]
        rig.launch(*REAL, *options, ros=["-r", "scan_2:=rear"]).says("Ready.").send((2, 0))
        wait_until(lambda: rig.stand_in.travelled_m > 0.3)
        rig.stand_in.strike("silent-scans")
        rig.says("waiting: lidar_2 on scan_2: no scans are arriving")
        wait_until(lambda: not rig.robot.moving, 5)
        rig.process.terminate()
        rig.process.wait(30)
    topics = f"{rig.namespace}/scan,{rig.namespace}/rear"
    (replay,) = told("run", "--policy", "policy.npz", "--scan-topic", topics)["replays"]
    assert replay["rms_difference"] == pytest.approx([0, 0], abs=0.05)


@pytest.mark.ros
def test_the_doctor_judges_each_lidar(cli, spawn):
    def doctor(*options):
        where = ["--robot", CORNER_LIDARS, "--set", f"namespace={rig.namespace}"]
        findings = json.loads(cli("doctor", "--json", "--seconds", 2, *where, *options).stdout)
        return [each for each in findings if each["level"] == "problem" and "scan" in each["text"]]

    with ExitStack() as stack:
        rig, remap = with_a_lidar_on_rear(stack, spawn), ["--ros-args", "-r", "scan_2:=rear"]
        (problem,) = doctor()
        assert "no scans of lidar_2" in problem["text"]
        assert f"scan_2:={rig.namespace}/rear" in problem["command"]
        assert doctor("--out", "checked.yaml", *remap) == []
        assert load_robot("checked.yaml") == ROBOT
        rig.stand_in.strike("frozen-scans")
        (problem,) = doctor(*remap)
        assert problem["text"].startswith("lidar_2 on scan_2: the scans are frozen")
        twice = cli("doctor", "--robot", CORNER_LIDARS, "--ros-args", "-r", "scan_2:=scan")
        assert (twice.returncode, "a topic of its own" in twice.stderr) == (2, True)

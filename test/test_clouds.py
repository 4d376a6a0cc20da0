"""Depth cameras and 3D lidars: what is made of their clouds, in each backend and in the guard."""

import json
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import clouds
import numpy as np
import pytest
from clouds import CAMERA, HAZARDS, RINGS, room_cloud
from helpers import wait_until
from hypothesis import given
from hypothesis import strategies as st
from rig import REAL, Rig
from scenes import scene_of
from stand_in import FastLink
from urdf_samples import BOX, WHEELS, joint, lidar, link, robot, write

from ddpg_nav import Cloud, Scan, load_policy
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.description.profile import build_profile
from ddpg_nav.env.termination import Outcome
from ddpg_nav.perception.clouds import NO_POINTS, CloudToScan, cloud_in, tilt_of
from ddpg_nav.perception.off_plane import OffPlaneMemory
from ddpg_nav.perception.range_image import BINS, NO_RETURN_M, draw
from ddpg_nav.perception.scan import off_plane_returns
from ddpg_nav.robot.doctor.clouds import judge_floor
from ddpg_nav.safety.guard import State
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.catalogue import load_world

ROBOT = load_robot(CAMERA)
SENSOR = ROBOT.lidar_2
ROOM = room_cloud(SENSOR, 160, 94)
OPEN = np.full(BINS, NO_RETURN_M, np.float32)
FAR_WALLS = Scan(np.full(360, 5.0), 0.0, np.radians(1), 0.12, 10.0)


def as_sent(points):
    """The cloud of points (n, 3) that lie in the robot's frame."""
    return Cloud((np.asarray(points) - (SENSOR.x_m, 0, SENSOR.z_m)) @ tilt_of(SENSOR))


def patch(x_m, z_m, side_m=0.2):
    x, y = np.mgrid[0:side_m:0.01, -side_m / 2 : side_m / 2 : 0.01].reshape(2, -1)
    return np.column_stack([x + x_m, y, np.full(len(x), z_m)])


def found_in(cloud):
    return off_plane_returns(CloudToScan(ROBOT, 1)(cloud), SENSOR)


def hazards_scene(profile):
    return load_world(HAZARDS, profile).floor(None).scene


@given(st.floats(1.4, 2.0), st.floats(0.05, 0.9))
def test_all_from_just_above_the_floor_to_the_robots_height_is_a_return(x_m, z_m):
    scan = CloudToScan(ROBOT, 1)(as_sent(patch(x_m, z_m)))
    nearest_m = min(np.min(scan.ranges), np.min(scan.off_plane[:, 0], initial=np.inf))
    assert nearest_m + SENSOR.x_m == pytest.approx(x_m, abs=0.03)


@pytest.mark.parametrize("z_m", [-0.03, 0.0, 0.02, 0.95])
def test_the_floor_and_what_it_can_pass_under_are_none(z_m):
    assert len(found_in(as_sent(patch(1.8, z_m)))) == 0


def test_a_drop_is_a_return_at_its_edge_and_a_lone_point_is_none():
    # The ray that passes the edge at 1.48 m meets the ground below at 2.48 m.
    assert found_in(as_sent(patch(2.48, -0.5)))[:, 0].min() == pytest.approx(1.48, abs=0.03)
    assert len(found_in(as_sent([*patch(1.8, 0.0), (1.0, 0.1, 0.5)]))) == 0


def test_a_pit_reaches_to_its_far_rim():
    wall = [(1.5, y, z) for y in np.arange(-0.2, 0.2, 0.01) for z in np.arange(-0.3, 0, 0.01)]
    assert found_in(as_sent(wall))[:, 0].max() == pytest.approx(1.5, abs=0.01)


def test_an_optical_frame_and_points_that_are_no_returns_change_nothing():
    x, y, z = np.transpose(ROOM.points)
    missing = np.tile([[0, 0, 0], [np.nan] * 3, [np.inf, -np.inf, 0]], (500, 1))
    optical = Cloud(np.vstack([np.column_stack([-y, -z, x]), missing]))
    assert len(found_in(ROOM)) > 100
    np.testing.assert_allclose(found_in(optical), found_in(ROOM), atol=1e-3)


@pytest.mark.parametrize(("kind", "datatype"), [("<f4", 7), (">f4", 7), ("<f8", 8)])
def test_a_message_is_read_by_its_fields_whatever_lies_between(kind, datatype):
    layout = np.dtype([("ring", "u2"), *((name, kind) for name in "zxy"), ("rgb", "u4")])
    rows = np.zeros((2, 4), layout)  # The last of each row is padding.
    for index, name in enumerate("xyz"):
        rows[name] = 10 * index + np.arange(8).reshape(2, 4)
    message = SimpleNamespace(
        header=SimpleNamespace(stamp=SimpleNamespace(sec=3, nanosec=0)),
        fields=[
            SimpleNamespace(name=name, offset=layout.fields[name][1], datatype=datatype)
            for name in "xyz"
        ],
        **{"height": 2, "width": 3, "is_bigendian": kind[0] == ">", "data": rows.tobytes()},
        **{"point_step": layout.itemsize, "row_step": 4 * layout.itemsize},
    )
    expected = np.add.outer([0, 1, 2, 4, 5, 6], [0, 10, 20])
    np.testing.assert_array_equal(cloud_in(message).points, expected)
    message.data = message.data[:20]
    assert CloudToScan(ROBOT, 1)(cloud_in(message)).trouble == NO_POINTS


def test_a_step_is_remembered_out_of_view_and_cleared_only_by_a_look_at_it():
    memory, nothing = OffPlaneMemory(ROBOT), np.zeros((0, 3))
    memory.update(patch(1.5, 0.05), OPEN, np.zeros(3), 0.2)
    for pose in [(1, 0, 0)] * 50 + [(0, 0, 2)] * 50:
        memory.update(nothing, OPEN, np.array(pose, float), 0.2)
    assert memory.places[:, 0].min() == pytest.approx(1.5)
    for _ in range(2):
        memory.update(nothing, OPEN, np.zeros(3), 0.2)
    assert len(memory.places) == 0


@pytest.mark.parametrize(("was_seen_alone", "stays"), [(False, False), (True, True)])
def test_a_foot_leaves_with_its_leg_but_a_step_that_someone_stood_by_stays(was_seen_alone, stays):
    memory, foot, with_leg = OffPlaneMemory(ROBOT), patch(1.3, 0.06, 0.1), OPEN.copy()
    draw(with_leg, np.array([1.45 + 0j]))
    for image in (OPEN,) * was_seen_alone + (with_leg,):
        memory.update(foot, image, np.zeros(3), 0.2)
    for _ in range(7):
        memory.update(np.zeros((0, 3)), OPEN, np.array([0, 0, 2.0]), 0.2)
    assert bool(len(memory.places)) == stays


def test_a_policy_takes_a_cloud_and_stands_for_one_that_is_empty_or_in_another_frame():
    def speed(scans):
        policy = load_policy("courier", settings={"robot": CAMERA})
        return [policy.command(scans, (0, 0, 0), (0, 0), (3, 0))[0] for _ in range(8)][-1]

    floor = as_sent(patch(1.5, 0.0))
    assert speed([FAR_WALLS, floor]) > 0.5
    table = as_sent([*patch(1.5, 0.0), *patch(0.5, 0.62, 0.4)])
    assert speed([FAR_WALLS, table]) < 0.3
    for cloud in (np.zeros((0, 3)), np.full((9, 3), np.nan), -floor.points, 1000 * floor.points):
        assert speed([FAR_WALLS, Cloud(cloud)]) == 0
    for wrong in ([floor, FAR_WALLS], FAR_WALLS, floor, [FAR_WALLS, Cloud([1, 2])]):
        with pytest.raises(UserError, match="Cloud"):
            speed(wrong)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [("layers: 94", "", "need layers"), ("highest_deg: 29", "highest_deg: -29", "greater")],
)
def test_a_mistake_in_the_profile_is_named(old, new, words):
    Path("mine.yaml").write_text(Path(CAMERA).read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(UserError, match=words):
        load_robot("mine.yaml")


def test_the_doctor_gives_the_true_height_and_pitch():
    assert judge_floor(ROOM, SENSOR).level == "ok"
    found = judge_floor(ROOM, SENSOR.model_copy(update={"z_m": 0.65, "pitch_rad": 0.14}))
    assert found.level == "problem"
    z_m, pitch_rad = (float(found.fix.split(key)[1].split()[0]) for key in ("z_m:", "pitch_rad:"))
    assert (z_m, pitch_rad) == pytest.approx((0.6, 0.17), abs=0.01)


def test_a_urdf_gives_its_depth_camera_and_the_layers_of_its_lidar():
    camera = (
        '<gazebo reference="camera"><sensor type="rgbd_camera"><camera><horizontal_fov>1.2'
        "</horizontal_fov><image><width>640</width><height>480</height></image>"
        "<clip><near>0.3</near><far>100</far></clip></camera></sensor></gazebo>"
    )
    rings = "<vertical><samples>16</samples><min_angle>-0.26</min_angle><max_angle>0.26</max_angle>"
    parts = link("camera"), joint("camera", "0.2 0 0.1", "0 0.3 0"), camera
    text = robot(BOX, WHEELS, lidar(), *parts)
    text = text.replace("</horizontal>", f"</horizontal>{rings}</vertical>")
    profile = build_profile("cart", urdf=write("cart.urdf", text)).robot
    assert profile.scan_topics == ("points", "points_2")
    assert (profile.lidar.layers, profile.lidar.lowest_deg) == (16, pytest.approx(-14.9, abs=0.01))
    seen = profile.lidar_2
    values = seen.pitch_rad, seen.field_of_view_deg, seen.highest_deg, seen.range_min_m
    assert values == pytest.approx((0.3, 68.75, 27.16, 0.3), abs=0.01)


def test_it_passes_what_its_lidar_misses_and_a_lidar_alone_does_not():
    def drives(profile):
        return clouds.play(profile, clouds.hazards_world, "builtin", 4, Split.VALIDATION)

    assert {result.outcome for result in drives(CAMERA)} == {Outcome.ARRIVAL}
    assert {result.outcome for result in drives("courier")} == {Outcome.COLLISION}


@pytest.mark.parametrize("x_m", [0.0, 3.2, 6.0, 8.8], ids=["table", "step", "pit", "edge"])
def test_the_guard_stops_a_blind_driver(x_m):
    start = np.array([x_m, 0.35, 0])
    link = FastLink(StandIn(ROBOT, "", hazards_scene(ROBOT), start), ROBOT, Settings())
    link.hold((1, 0), 7)
    assert 0 < link.stand_in.least_clearance_m < 0.12
    assert link.verdict().state == State.BLOCKED


def test_a_cloud_that_stops_stops_the_robot():
    link = FastLink(
        StandIn(ROBOT, "", scene_of([(6, 0, 0, 0.1, 9)]), np.zeros(3)), ROBOT, Settings()
    )
    link.hold((0.5, 0), 1.5)
    link.stand_in.strike("silent-scans")
    link.hold((0.5, 0), 0.8)
    assert link.verdict()[:2] == (State.WAITING, "lidar_2 on points_2: no scans are arriving")
    assert not link.stand_in.command.any()


@pytest.mark.ros
@pytest.mark.parametrize("sim", ["builtin", pytest.param("gazebo", marks=pytest.mark.gazebo)])
def test_through_ros_it_passes_what_its_lidar_misses(sim):
    (result,) = clouds.play(CAMERA, clouds.hazards_world, sim, 1, Split.VALIDATION, over_ros=True)
    assert result.outcome == Outcome.ARRIVAL


@pytest.mark.ros
@pytest.mark.parametrize("profile", [CAMERA, RINGS], ids=["camera", "rings"])
def test_a_robot_is_checked_driven_recorded_and_replayed(profile, cli, spawn, told):
    with ExitStack() as stack:
        rig = Rig(stack, spawn, profile, "", scene=hazards_scene(load_robot(profile)))
        where = ["--robot", profile, "--set", f"namespace={rig.namespace}"]
        findings = json.loads(cli("doctor", "--json", "--seconds", 2, *where).stdout)
        assert [each["text"] for each in findings if each["level"] == "problem"] == []
        assert any("show the floor where" in each["text"] for each in findings)

        options = ["--policy", "courier", "--robot", profile, "--record", "--out", "run"]
        rig.launch(*REAL, *options, "--max-speed", 0.5).says("Ready.").send((3.8, 0))
        rig.says("Arrived.")
        assert rig.stand_in.least_clearance_m > 0
        rig.process.terminate()
        wait_until(lambda: rig.process.poll() is not None, 30)
    found = told("run", "--policy", "courier", "--robot", profile)
    assert found["replays"][0]["rms_difference"] == pytest.approx([0, 0], abs=0.05)
    assert not any("left out" in text or "no scans" in text for text in found["warnings"])

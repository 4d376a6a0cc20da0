"""Where a lidar is: placed by TF from a frame that is not at the axle, or upside down."""

import math
from pathlib import Path

import numpy as np
import pytest
import shapely
from bag_writer import Drive, transform, write_bag
from helpers import corner_robot, solids, wait_until
from rig import ROOM
from scenes import scene_of
from test_doctor import record

from ddpg_nav.config.robot import BaseFrame, save_robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.perception.base_frame import odometry_of_axle, placed_by_tf
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.perception.scan import returns
from ddpg_nav.perception.self_filter import as_mounted
from ddpg_nav.robot.doctor.profile import corrected
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.sim.world_summary import true_scan

AHEAD = BaseFrame(name="base_link", x_m=0.12)  # As on Nav2's sam_bot.


@pytest.mark.parametrize(
    ("odometry_child", "frames", "base", "x_m"),
    [
        ("base_link", {"base_link": 0.1}, None, 0.1),
        ("base_link", {"base_link": 0.1}, AHEAD, 0.22),
        ("axle", {"axle": 0.22, "base_link": 0.1}, AHEAD, 0.22),
        ("a/base_footprint", {"a/base_link": 0.1, "base_link": 7}, AHEAD, 0.22),
        ("chassis", {"chassis": 0.1}, AHEAD, None),  # The profile's own mounting then holds.
    ],
)
def test_tf_places_a_lidar_from_the_axle_whatever_the_odometry_names(
    odometry_child, frames, base, x_m
):
    poses = {name: (np.array([ahead_m, 0, 1]), True) for name, ahead_m in frames.items()}
    found = placed_by_tf(poses.get, odometry_child, base)
    assert found is None if x_m is None else found[0] == pytest.approx([x_m, 0, 1]) and found[1]


def test_a_tracked_frame_that_circles_the_axle_leaves_the_axle_standing():
    base, yaws = BaseFrame(name="b", x_m=0.3, y_m=0.1, tracked_by_odometry=True), np.arange(6.0)
    places = (0.3 + 0.1j) * np.exp(1j * yaws) + 2
    sent = np.column_stack([places.real, places.imag, yaws]), np.tile([-0.1, 1.0], (6, 1))
    poses, velocities = odometry_of_axle(*sent, base)
    np.testing.assert_allclose(poses, [(2, 0, yaw) for yaw in yaws], atol=1e-9)
    np.testing.assert_allclose(velocities, [(0, 1)] * 6, atol=1e-9)
    assert odometry_of_axle(*sent, AHEAD)[0] is sent[0]


@pytest.mark.ros
@pytest.mark.parametrize("tracked", [False, True])
def test_the_guards_monitor_has_the_true_clearance_and_the_axles_pose(monkeypatch, tracked):
    """It needs no tf2_ros, which no package registry has."""
    from stand_in_node import StandInNode

    from ddpg_nav.ros.node import open_node
    from ddpg_nav.ros.robot.sensors import Sensors
    from ddpg_nav.ros.transforms import Frames

    base_frame = AHEAD.model_copy(update={"tracked_by_odometry": tracked})
    robot = corner_robot().model_copy(update={"base_frame": base_frame})
    in_tf = {"base_scan": (0.48, 0.4, math.pi / 4), "base_scan_2": (-0.72, -0.4, -2.3562)}
    monkeypatch.setattr(Frames, "newest", lambda _, parent, child: (np.array(in_tf[child]), False))
    stand_in = StandIn(robot, "", scene_of(ROOM), (2.05, 0, 0))
    with open_node("guard", local=True, logs=False, namespace="/offset") as node:
        sensors, monitor = Sensors(node), SensorMonitor(robot, Settings().guard)
        sensors.feed(monitor)
        base = StandInNode(node, stand_in)  # Its thread spins the node.
        try:
            wait_until(lambda: all(each.scan and each.scan.mount for each in monitor.lidars))
        finally:
            base.close()
    assert monitor.obstacles.clearance_m(monitor.pose) == pytest.approx(0.3, abs=0.04)
    assert monitor.pose == pytest.approx(stand_in.odometry)
    assert monitor.lidars[1].scan.mount == pytest.approx(robot.lidar_2.mount, abs=1e-4)


def test_a_bag_allows_for_the_base_frame_too(told, burger):
    base = BaseFrame(name="base_footprint", x_m=0.12, tracked_by_odometry=True)
    save_robot(burger.model_copy(update={"base_frame": base}), Path("robot.yaml"))
    drive = Drive([(1, 0, 0)], start=(1.6, 0, 0))
    records = [transform("base_footprint", "base_scan", (-0.152, 0, 0))]
    records += sorted([*drive.scans(), *drive.odometry()], key=lambda record: record.time_s)
    found = told(write_bag(Path("bag"), records), "--robot", "robot.yaml", "--goal", 1.48, 0)
    assert found["lidar_pose"] == pytest.approx([-0.032, 0, 0])
    assert found["episodes"][0]["goal_distance_m"] == pytest.approx(0, abs=1e-6)
    assert found["motion"]["min_clearance_m"] == pytest.approx(0.4 - 0.038, abs=0.005)


def lopsided(robot, **changes):
    """The robot with a lidar that sees from 30° to its right to 150° to its left."""
    view = {"angle_min_rad": -math.pi / 6, "field_of_view_deg": 180.0, "beams": 181, "yaw_rad": 0.4}
    lidar = robot.lidar.model_copy(update=view | {"range_max_m": 9.0} | changes)
    return robot.with_lidars([lidar])


@pytest.mark.parametrize("upside_down", [False, True])
def test_the_profile_the_simulator_and_the_stand_in_cover_the_same_side(burger, upside_down):
    robot, scene = lopsided(burger, upside_down=upside_down), scene_of(ROOM, [(1, 1, 0.3)])
    stand_in = StandIn(robot, "", scene, (0, 0, 0))
    sent = next(scan for _ in range(40) if (scan := stand_in.step()[1]))
    assert math.degrees(sent.angle_min) == pytest.approx(-150 if upside_down else -30)
    for scan in (true_scan(scene, robot, np.zeros(3)), as_mounted(sent, robot.lidar)):
        points = returns(scan, robot.lidar)
        assert shapely.distance(solids(scene).boundary, shapely.points(points)).max() < 0.15
        bearings_deg = np.angle((points - robot.lidar.mount[:2]) @ (1, 1j) / np.exp(0.4j), deg=True)
        assert (bearings_deg.min(), bearings_deg.max()) == pytest.approx((-30, 150), abs=5)


@pytest.mark.parametrize(
    "wrong", [{"angle_min_rad": -5 * math.pi / 6}, {"upside_down": True, "field_of_view_deg": 300}]
)
def test_the_doctor_writes_the_view_as_seen_from_above(burger, wrong):
    stand_in = StandIn(lopsided(burger, upside_down=True), "", scene_of(ROOM), (0.5, 0.3, 0))
    recording = record(stand_in, [(1, 0, 0), (2, 0.15, 0), (2.5, 0, 0.7), (1, 0, 0)])
    lidar = corrected(recording, lopsided(burger, **wrong), Settings()).lidar
    assert (lidar.upside_down, round(math.degrees(lidar.angle_min_rad))) == (True, -30)

import numpy as np
import pytest
import shapely
from helpers import body, solids
from hypothesis import assume, given
from hypothesis import strategies as st
from scenes import scene_of

from ddpg_nav.config.robot import SHIPPED_ROBOTS, Response, load_robot
from ddpg_nav.config.settings import NO_FAULTS, RandomiseSettings
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.util.frames import from_local
from ddpg_nav.worlds.generators.clutter import clutter
from ddpg_nav.worlds.scene import BOTH

ROBOTS = {name: load_robot(name) for name in SHIPPED_ROBOTS}
robots = st.sampled_from(sorted(ROBOTS)).map(ROBOTS.get)
poses = st.tuples(st.floats(-2.2, 2.2), st.floats(-2.2, 2.2), st.floats(-3.2, 3.2)).map(np.array)
scenes = st.integers(0, 10**6).map(lambda seed: clutter(np.random.default_rng(seed)))


def placed(robot, scene, pose=(0, 0, 0), faults=NO_FAULTS, seed=0, period_s=0.2):
    simulator = BuiltinSimulator(robot, faults, period_s, 1)
    simulator.place(0, scene, np.array(pose, float), 0.0, seed)
    return simulator


def drive(simulator, linear, angular, steps=1):
    for _ in range(steps):
        simulator.drive(np.array([[linear, angular]]))
    return simulator.truth()[0][0]


@given(robots, scenes, poses)
def test_ranges_agree_with_shapely(robot, scene, pose):
    shapes, lidar = solids(scene), robot.lidar
    origin = from_local(pose, np.array(lidar.mount[:2]))
    assume(shapes.distance(shapely.Point(origin)) > 0.01)
    ranges = placed(robot, scene, pose).readings().scan.ranges[0]
    for beam in range(0, lidar.beams, 17):
        angle = pose[2] + lidar.yaw_rad + lidar.angle_min_rad + beam * lidar.angle_increment_rad
        ray = shapely.LineString([origin, origin + 20 * np.array([np.cos(angle), np.sin(angle)])])
        true = shapes.intersection(ray).distance(shapely.Point(origin))
        expected = true if lidar.range_min_m <= true <= lidar.range_max_m else np.inf
        assert ranges[beam] == pytest.approx(expected, abs=2e-3)


@given(robots, scenes, poses)
def test_clearance_agrees_with_shapely(robot, scene, pose):
    shapes, outline = solids(scene), body(robot, pose)
    assume(not shapes.contains(outline))
    clearance = placed(robot, scene, pose).truth()[1][0]
    assert clearance == pytest.approx(shapes.distance(outline), abs=2e-4)


@given(st.floats(0.5, 3), st.floats(1, 20), st.booleans())
def test_a_fast_robot_cannot_tunnel(distance, speed, wall):
    quick = {"max_wheel_mps": 20.0, "linear_accel_mps2": 1e4}
    scene = (
        scene_of([(distance, 0, 0, 0.001, 4)]) if wall else scene_of(circles=[(distance, 0, 0.001)])
    )
    simulator = placed(ROBOTS["burger"].model_copy(update=quick), scene, period_s=1.0)
    assert drive(simulator, speed, 0, 4)[0] == pytest.approx(distance - 0.038, abs=0.002)
    assert simulator.truth()[1][0] == 0


def test_the_tail_swings_into_what_the_nose_clears(burger):
    simulator = placed(burger, scene_of([(0.16, 0, 0, 0.1, 2)]))
    assert simulator.truth()[1][0] == pytest.approx(0.11 - 0.038)
    drive(simulator, 0, 2, 10)
    assert simulator.truth()[1][0] == 0


def test_a_robot_in_contact_can_back_away(burger):
    simulator = placed(burger, scene_of([(0.3, 0, 0, 0.1, 2)]))
    drive(simulator, 0.2, 0, 10)
    assert drive(simulator, -0.2, 0, 5)[0] < 0.1


def test_a_moving_obstacle_is_seen_to_move_and_hits_a_robot_at_rest(burger):
    simulator = placed(burger, scene_of(movers=[(2, 0, 0.1, BOTH, 1, 0, np.pi / 4)]))
    assert simulator.readings().scan.ranges[0, 0] == pytest.approx(1.932)
    drive(simulator, 0, 0, 10)
    assert np.argmin(simulator.readings().scan.ranges[0]) == 44
    drive(simulator, 0, 0, 10)
    assert simulator.truth()[1][0] == 0


def test_acceleration_and_each_wheel_are_limited(burger):
    simulator = placed(burger, scene_of(), period_s=0.1)
    drive(simulator, 0.2, 0)
    assert simulator.readings().velocity[0, 0] == pytest.approx(0.1)
    drive(simulator, 0.2, 2.5, 10)
    np.testing.assert_allclose(simulator.readings().velocity[0], [0.267 / 2, 0.267 / 0.16])


def test_the_profiles_response_is_followed(burger):
    response = Response(delay_s=0.4, linear_gain=0.5)
    simulator = placed(burger.model_copy(update={"response": response}), scene_of())
    assert drive(simulator, 0.2, 0, 2)[0] == 0
    drive(simulator, 0.2, 0)
    assert simulator.readings().velocity[0, 0] == pytest.approx(0.1)


@pytest.mark.parametrize("fault", RandomiseSettings.model_fields)
def test_each_fault_changes_what_is_sensed_and_repeats_with_its_seed(burger, fault):
    def sensed(faults, seed):
        simulator = placed(burger, scene_of([(0.28, 0, 0, 0.1, 6)]), faults=faults, seed=seed)
        drive(simulator, 0.2, 0.3, 4)
        readings = simulator.readings()
        return np.concatenate([readings.scan.ranges[0], readings.pose[0]]).tolist()

    only = NO_FAULTS.model_copy(update={fault: getattr(RandomiseSettings(), fault)})
    assert sensed(only, 4) == sensed(only, 4)
    assert any(sensed(only, seed) != sensed(NO_FAULTS, seed) for seed in range(3))

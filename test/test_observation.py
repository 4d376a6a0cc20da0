from dataclasses import replace

import numpy as np
import pytest
from helpers import navigator_of, scan_of
from hypothesis import given
from hypothesis import strategies as st

from ddpg_nav import Scan
from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import ActionSettings
from ddpg_nav.navigator.action import to_commands
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.navigator.observation import BOUND
from ddpg_nav.perception.scan import SensorReadings

BURGER = load_robot("burger")
AHEAD = 18


def sectors(scan, robot=BURGER, **settings):
    return navigator_of(robot, **{"sectors": 36} | settings).perception.pooling.sectors_m(scan)[0]


def wavy(bearings):
    return 1.5 + 0.5 * np.sin(bearings) + 0.3 * np.cos(2 * bearings + 1)


@pytest.mark.parametrize("mount", [(0.0, 0.0, 0.0), (-0.032, 0.0, 0.0), (0.1, 0.05, np.pi / 2)])
def test_one_scene_reads_the_same_from_any_start_angle_and_direction(mount):
    step = np.radians(1)
    expected = sectors(scan_of(wavy, mount=mount))
    for angle_min, increment in ((-np.pi, step), (np.pi, -step), (0.0, -step), (-2 * np.pi, step)):
        as_sent = np.float32(angle_min).item(), np.float32(increment).item()
        np.testing.assert_allclose(
            sectors(scan_of(wavy, 360, *as_sent, mount)), expected, atol=1e-5
        )


@given(st.integers(150, 1100), st.floats(-7, 7), st.sampled_from([1, -1]), st.floats(-3, 3))
def test_bearings_come_from_each_scans_own_header(beams, angle_min, direction, yaw):
    scan = scan_of(wavy, beams, angle_min, direction * 2 * np.pi / beams, (0.0, 0.0, yaw))
    np.testing.assert_allclose(sectors(scan), sectors(scan_of(wavy, 7200)), atol=0.05)


def test_a_turtlebot4_sees_a_box_at_beams_260_to_275_straight_ahead():
    ranges = np.full(1080, np.inf)
    ranges[260:276] = 1.0
    seen = sectors(Scan(ranges, -3.1241, 0.005807, 0.15, 12.0), load_robot("turtlebot4"))
    assert np.flatnonzero(seen < 3).tolist() == [AHEAD]
    assert seen[AHEAD] == pytest.approx(0.96, abs=0.001)


@pytest.mark.parametrize("missing", [0.0, np.nan, np.inf, 3.6, 65.5, 0.05, -1.0])
def test_a_missing_return_is_neither_an_obstacle_nor_a_hole_in_one(missing):
    ranges = np.full(360, missing)
    ranges[[358, 359, 1, 2]] = 0.5
    seen = sectors(Scan(ranges, 0.0, np.radians(1), 0.12, 3.5, mount=(0, 0, 0)))
    assert seen[AHEAD] == pytest.approx(0.5)
    assert np.all(np.delete(seen, AHEAD) == 3.5)


def test_zero_is_missing_even_where_the_lidar_declares_a_minimum_of_zero():
    assert np.all(sectors(Scan(np.zeros(200), 0.0, 0.0314, 0.0, 100.0)) == 3.5)


def test_minus_infinity_is_something_too_near():
    scan = Scan([-np.inf] + [2.0] * 359, 0.0, np.radians(1), 0.12, 3.5, mount=(0, 0, 0))
    assert sectors(scan)[AHEAD] == pytest.approx(0.12)


def test_coarse_beams_leave_no_gaps_in_fine_sectors():
    seen = sectors(scan_of(lambda b: np.full(len(b), 0.3), 160, mount=(-0.032, 0, 0)), sectors=360)
    assert seen.max() < 0.34


def test_a_narrow_field_of_view_ignores_what_is_behind():
    seen = sectors(
        scan_of(lambda b: np.where(abs(b) > 1.6, 0.2, 2.0)), sectors=10, field_of_view_deg=180
    )
    np.testing.assert_allclose(seen, np.full(10, 2.0), atol=1e-5)


def test_history_is_newest_first_and_is_forgotten_on_reset():
    navigator = navigator_of(
        BURGER, sectors=1, history=3, footprint=False, ranges="linear", max_range_m=4
    )

    def look(range_m):
        readings = SensorReadings.of_one(scan_of(lambda b: b * 0 + range_m), (0, 0, 0), (0, 0))
        return (4 * navigator.observe(readings, Goals.at((1, 1)))[0, :3]).round(4).tolist()

    assert [look(1), look(2), look(3)] == [[1, 1, 1], [2, 1, 1], [3, 2, 1]]
    navigator.reset()
    assert look(2) == [2, 2, 2]


def test_the_goal_is_in_the_robots_frame_and_a_spike_in_turn_rate_is_ignored():
    readings = SensorReadings.of_one(scan_of(wavy), (1, 1, np.pi / 2), (0.211, 125.0))
    observation = navigator_of(BURGER).observe(readings, Goals.at((-1.5, 1)))
    np.testing.assert_allclose(observation[0, -7:], [1, 1, 0, 1, 0, 0, 0], atol=1e-6)


@given(st.lists(st.floats(width=32), max_size=50), st.floats(-1, 1))
def test_any_ranges_give_a_finite_observation_of_one_size(ranges, increment):
    navigator = navigator_of(BURGER)
    scan = replace(scan_of(wavy), ranges=ranges, angle_increment=increment, mount=None)
    observation = navigator.observe(
        SensorReadings.of_one(scan, (0, 0, 0), (0, 0)), Goals.at((1, 1))
    )
    assert observation.shape == (1, navigator.size)
    assert np.abs(observation).max() <= BOUND


@given(st.floats(-2, 2), st.floats(-2, 2), st.booleans())
def test_commands_keep_to_every_limit(linear, angular, reverse):
    v, w = to_commands(
        VelocityLimits.of(BURGER, ActionSettings(reverse=reverse)), np.array([linear, angular])
    )
    assert (-0.211 if reverse else 0) <= v <= 0.211
    assert abs(w) <= 2.635
    assert abs(v) + abs(w) * 0.08 <= 0.267 + 1e-9


def test_the_wheel_limit_keeps_the_curvature_and_caps_never_raise_a_limit():
    v, w = to_commands(VelocityLimits.of(BURGER, ActionSettings(reverse=False)), np.ones(2))
    assert w / v == pytest.approx(2.635 / 0.211)
    capped = VelocityLimits.of(BURGER, ActionSettings(max_linear_mps=0.25, max_angular_radps=0.5))
    assert to_commands(capped, np.ones(2)).tolist() == [0.211, 0.5]

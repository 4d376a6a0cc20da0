"""A policy raises an error for an impossible scan, and stands still for a dead lidar's."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import corner_robot, example_body
from scenes import scene_of

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import GuardSettings
from ddpg_nav.perception.given_scans import GivenScans
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.sim.world_summary import true_scan
from ddpg_nav.util.errors import UserError

WALLS = [(2.5, 0, 0, 0.1, 6), (-2.5, 0, 0, 0.1, 6), (0, 3, 0, 5, 0.1), (0, -2, 0, 5, 0.1)]
ROOM = scene_of([*WALLS, (1.6, 0, 0, 0.4, 0.8)])
ORIGIN = np.zeros(3)
BURGER = load_robot("burger")
SOUND = true_scan(ROOM, BURGER, ORIGIN)
RANGES = np.ravel(SOUND.ranges)

IMPOSSIBLE = {
    "no range_max": ({"range_max": 0}, "range_max = 0"),
    "NaN range_max": ({"range_max": np.nan}, "range_max = nan"),
    "NaN range_min": ({"range_min": np.nan}, "range_min = nan"),
    "swapped limits": ({"range_min": 3.5, "range_max": 0.12}, "no range in them counts"),
    "no increment": ({"angle_increment": 0}, "no angles"),
    "NaN angle": ({"angle_min": np.nan}, "no angles"),
    "degrees": ({"angle_increment": 1.0}, "not in radians"),
    "first angle in degrees": ({"angle_min": -180.0}, "not in radians"),
    "radians twice": ({"angle_increment": np.radians(np.radians(1))}, "not in radians"),
    "millimetres": ({"ranges": RANGES * 1e3}, "not in metres"),
    "centimetres": ({"ranges": RANGES * 1e2}, "not in metres"),
    "limits in millimetres": ({"range_min": 0, "range_max": 3500}, "not in metres"),
    "limits in centimetres": ({"range_min": 12, "range_max": 350}, "not in metres"),
    "negative": ({"ranges": -RANGES}, "negative"),
}
DEAD = [[], *(np.full(360, value) for value in (np.nan, 0, -1, -np.inf, 0.12))]


def monitor_refuses(scan):
    monitor = SensorMonitor(BURGER, GuardSettings())
    monitor.on_odometry(ORIGIN, np.zeros(2), 0, 0)
    monitor.on_scan(scan, 0)
    return monitor.trouble(0)


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_an_impossible_scan_is_an_error_that_names_the_cause(name):
    changes, cause = IMPOSSIBLE[name]
    scan = replace(SOUND, **changes)
    with pytest.raises(UserError, match=cause):
        GivenScans(BURGER, 0.2).merged(scan, ORIGIN)
    assert cause in monitor_refuses(scan)


@pytest.mark.parametrize("age_s", [np.nan, -0.1, 80])
def test_an_age_that_no_scan_can_have_is_an_error(age_s):
    with pytest.raises(UserError, match="age_s is"):
        GivenScans(BURGER, 0.2).merged(replace(SOUND, age_s=age_s), ORIGIN)


@pytest.mark.parametrize("ranges", [None, "far", np.ones((2, 180)), 1.0])
def test_ranges_that_are_no_row_of_numbers_are_an_error(ranges):
    with pytest.raises(UserError, match="one range for each beam"):
        GivenScans(BURGER, 0.2).merged(replace(SOUND, ranges=ranges), ORIGIN)


@pytest.mark.parametrize("ranges", DEAD)
def test_a_dead_lidar_holds_the_robot_until_it_is_back(ranges):
    given, dead = GivenScans(BURGER, 0.2), replace(SOUND, ranges=ranges)
    drives = [bool(given.merged(scan, ORIGIN)) for scan in (dead, SOUND, dead, dead, SOUND)]
    assert drives == [False, True, False, False, True]
    assert monitor_refuses(dead)


@pytest.mark.parametrize("nothing", [np.inf, 4.5])
def test_no_returns_are_an_open_field_unless_near_walls_have_vanished(nothing):
    given, empty = GivenScans(BURGER, 0.2), replace(SOUND, ranges=np.full(360, nothing))
    drives = [bool(given.merged(scan, ORIGIN)) for scan in (empty, empty, SOUND, empty, empty)]
    assert drives == [True, True, True, False, False]


def test_a_lone_post_that_passes_out_of_view_is_no_dead_lidar():
    cart, field = example_body("cart"), scene_of(circles=[(1, 0.6, 0.05)])
    given = GivenScans(cart, 0.2)
    poses = [np.array([x, 0, 0]) for x in np.arange(0, 3, 0.2)]
    assert all(given.merged(true_scan(field, cart, pose), pose) for pose in poses)


def test_a_scan_whose_stamp_stays_the_same_for_a_second_is_dead():
    given = GivenScans(BURGER, 0.2)
    drives = [bool(given.merged(replace(SOUND, stamp=7.0), ORIGIN)) for _ in range(8)]
    assert (drives[:5], drives[-2:]) == ([True] * 5, [False] * 2)
    assert given.merged(replace(SOUND, stamp=8.6), ORIGIN)


def scans_of(robot, pose):
    return [replace(true_scan(ROOM, each, pose), mount=None) for each in robot.per_lidar()]


def test_two_models_of_lidar_in_the_wrong_order_are_refused_at_once():
    with pytest.raises(UserError, match="wrong order"):
        GivenScans(corner_robot(), 0.2).merged(scans_of(corner_robot(), ORIGIN)[::-1], ORIGIN)


def test_one_dead_lidar_of_two_holds_the_robot():
    front, rear = scans_of(corner_robot(), ORIGIN)
    rear = replace(rear, ranges=np.full(271, np.nan))
    assert GivenScans(corner_robot(), 0.2).merged([front, rear], ORIGIN) is None


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (0, 0)])
def test_two_lidars_of_one_model_are_told_apart_within_a_short_move(order):
    robot = corner_robot()
    robot = robot.with_lidars([each.model_copy(update={"beams": 541}) for each in robot.lidars])
    given = GivenScans(robot, 0.2)

    def drive():
        for x_m in np.arange(0, 0.21, 0.05):
            scans = scans_of(robot, np.array([x_m, 0, 0]))
            assert given.merged([scans[index] for index in order], (x_m, 0, 0))

    if order == (0, 1):
        drive()
    else:
        with pytest.raises(UserError, match="wrong order"):
            drive()

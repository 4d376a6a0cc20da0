"""What a robot knows of the space around it, when its lidar is late and has a blind side."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import body, example_body, solids
from scenes import scene_of
from test_tracker import walker

from ddpg_nav.config.settings import NO_FAULTS, ActionSettings, ObservationSettings, Settings
from ddpg_nav.navigator.action import to_actions
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.navigator.kernels import COMPILED_KERNELS
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.navigator.observation import mirror_of
from ddpg_nav.perception.footprint import Footprint, along_arc
from ddpg_nav.perception.range_image import DIRECTIONS
from ddpg_nav.planner.stop_check import Base, share_short_of
from ddpg_nav.sim.fleet_kernel import SCAN_DELAY
from ddpg_nav.sim.simulator import BuiltinSimulator

CART = example_body("cart")
ONLY = np.zeros(1, int)
ROOM = [(0, 3, 0, 8, 0.1), (0, -3, 0, 8, 0.1), (4, 0, 0, 0.1, 6), (-4, 0, 0, 0.1, 6)]
BAY = [*ROOM, (3.25, 1.7, 0, 1.5, 2.6), (3.25, -1.7, 0, 1.5, 2.6)]


class Rig:
    """A simulated robot with the stages on both sides of a policy, and no policy."""

    def __init__(self, boxes, start, robot=CART, goal=(0, 0), delay_s=0.0, **settings):
        faults = NO_FAULTS.model_copy(update={"scan_delay_s": 0.15})
        self.simulator = BuiltinSimulator(robot, faults, 0.2, 1)
        self.simulator.place(0, scene_of(boxes), np.array(start, float), 0.0, 0)
        self.simulator._fleet.faults[0, SCAN_DELAY] = delay_s
        seeing = ObservationSettings(footprint=True, motion_steps=0, **settings)
        action = ActionSettings(reverse=True, ramp=True, brake=True)
        # As in training, the navigator neither stops at the goal nor backs away.
        self.settings = Settings(observation=seeing, action=action).changed(
            {"episode.stop_at_goal": False}
        )
        self.navigator = Navigator(robot, self.settings, 1, COMPILED_KERNELS)
        self.goal, self.sent, self.least_m = np.array([goal], float), np.zeros((1, 2)), np.inf
        self.observe()

    def observe(self):
        goals = Goals.at(self.goal, stops=False)
        self.observation = self.navigator.observe(self.simulator.readings(), goals)[0]

    def drive(self, command, seconds):
        for _ in range(round(seconds / 0.2)):
            actions = to_actions(self.navigator.limits, np.array([command], float))
            self.sent = self.navigator.command(actions)
            self.simulator.drive(self.sent)
            self.least_m = min(self.least_m, self.simulator.truth()[1][0])
            self.observe()

    @property
    def pose(self):
        return self.simulator.truth()[0][0]

    def known_points(self):
        ranges_m = self.navigator.surroundings[0]
        near = ranges_m < 2
        points = ranges_m[near] * DIRECTIONS[near] * np.exp(1j * self.pose[2])
        return np.column_stack([points.real, points.imag]) + self.pose[:2]

    def room_behind_m(self):
        return self.navigator.perception.seen_ground.room_behind_m(ONLY, self.navigator.poses)[0]


@pytest.mark.parametrize("delay_s", [0.0, 0.06, 0.14])
def test_a_late_scan_is_moved_to_where_the_walls_are(delay_s):
    rig = Rig(ROOM, (2.5, 1.5, 0), delay_s=delay_s)
    for turn_radps in (1.5, -1.5, 1.5):
        rig.drive((0.1, turn_radps), 1.2)
    assert rig.navigator.perception.tracker.delay_s[0] == pytest.approx(delay_s, abs=0.01)
    off_m = shapely.distance(solids(scene_of(ROOM)).boundary, shapely.points(rig.known_points()))
    assert np.median(off_m) < 0.02


def test_in_a_bay_it_still_knows_the_walls_behind_its_lidar_and_those_round_the_corner():
    rig = Rig(BAY, (0.5, 0, 0))
    rig.drive((0.4, 0), 6.4)
    rig.drive((0, 0), 3)
    assert 2.8 < rig.pose[0] < 3.2
    known = shapely.multipoints(rig.known_points())
    for place in ((2.7, 0.4), (2.7, -0.4), (2.5, 0.4), (2.5, -0.4)):
        assert known.distance(shapely.Point(place)) < 0.04

    rig = Rig(BAY, (0.5, 0, 0))  # Its nose is inside, and the room's wall is hidden from it.
    rig.drive((0.4, 0), 4.6)
    rig.drive((0, 0), 2)
    assert rig.pose[0] + CART.nose_m > 2.6
    assert shapely.multipoints(rig.known_points()).distance(shapely.Point(2.5, 0.6)) < 0.05


def test_what_it_knows_outlasts_a_goal_but_not_a_move_by_hand():
    rig = Rig(BAY, (0.5, 0, 0))
    rig.drive((0.4, 0), 6)
    rig.navigator.reset()
    rig.observe()
    assert rig.room_behind_m() > 0.3
    rig.simulator.place(0, scene_of(BAY), np.array([1.5, 0, 0]), 0.0, 0)
    rig.navigator.reset()
    rig.observe()
    assert rig.room_behind_m() == 0


@pytest.mark.parametrize("jump", [(1.1, 0, 0), (0, 3, 0)])
def test_it_forgets_its_surroundings_when_the_odometry_jumps_on_the_way(jump):
    rig = Rig(BAY, (0.5, 0, 0))
    rig.drive((0.4, 0), 6)
    readings = rig.simulator.readings()
    rig.navigator.observe(replace(readings, pose=readings.pose + jump), Goals.at(rig.goal))
    assert rig.room_behind_m() == 0
    assert np.isinf(rig.navigator.surroundings[0, :5]).all()


def test_something_that_moves_into_the_blind_zone_is_remembered(burger):
    oncoming = walker(0.8 + 0j, -0.1 + 0j, 0.02)
    rig = Rig([], (0, 0, 0), burger)
    rig.simulator.place(0, scene_of([], [], [oncoming]), np.zeros(3), 0.0, 0)
    rig.drive((0, 0), 7.2)
    assert np.isinf(rig.simulator.readings().scan.ranges).all()
    assert rig.navigator.surroundings.min() < 0.15


def test_it_reverses_over_the_ground_that_it_came_by_and_no_farther():
    rig = Rig(ROOM, (0, 0, 0))
    rig.drive((-0.3, 0), 3)
    assert rig.pose[0] == pytest.approx(0, abs=1e-6)
    rig.drive((0.5, 0), 4)
    rig.drive((-0.3, 0), 20)
    assert -0.05 < rig.pose[0] < 0.25


def test_it_reverses_over_ground_that_it_has_only_seen():
    rig = Rig(ROOM, (0, 0, np.pi))
    rig.drive((0, -1), 3.2)
    rig.drive((-0.3, 0), 4)
    assert rig.pose[0] < -0.8


def test_a_robot_that_sees_all_round_reverses_at_once():
    rig = Rig(ROOM, (0, 0, 0), example_body("rear_axle"))
    rig.drive((-0.3, 0), 3)
    assert rig.pose[0] < -0.7


@pytest.mark.parametrize("name", ["cart", "rear_axle", "corner_lidars"])
@pytest.mark.parametrize("seed", range(5))
def test_the_brake_keeps_random_commands_off_the_walls(name, seed):
    rng = np.random.default_rng(seed)
    posts = [(x, y, 0.5, 0.1, 0.1) for x in (-2, 1.6) for y in (-1.5, 0, 1.5)]
    rig = Rig([*ROOM, *posts], (0, 0, seed), example_body(name), delay_s=0.1, memory=False)
    for _ in range(20):
        rig.drive(rng.uniform((-0.3, -1.2), (1.5, 1.2)), 1.6)
    assert 0 < rig.least_m < 0.15


@pytest.mark.parametrize("name", ["cart", "rear_axle", "small_disc"])
def test_the_free_share_of_an_arc_ends_where_the_body_meets_a_point(name):
    robot, rng, stopped = example_body(name), np.random.default_rng(1), 0
    travels, points = rng.uniform(-1, 1, (150, 2)), rng.uniform(-1, 1, (150, 2)) * (1, 0.7)
    rows = np.flatnonzero(Footprint(robot).gaps(points) > 0.05)
    base = Base(Footprint(robot).outline, 1, 1, 1, True)
    for row in rows:
        share = share_short_of(base, points[[row]] @ (1, 1j), 0.02, (0, 0), travels[row], 60)
        poses = along_arc(np.zeros(3), travels[row], np.linspace(0, share, 10))
        gaps_m = [body(robot, pose).distance(shapely.Point(points[row])) for pose in poses]
        assert min(gaps_m) > 0.015
        assert share == 1 or gaps_m[-1] < 0.025
        stopped += share < 1
    assert stopped > 5


def near_waypoint(rig):
    """Its place ahead and to the left, in units of the observation, and its heading's cosine."""
    return rig.observation[-13:-10]


def test_the_plan_backs_out_of_a_bay_but_turns_round_in_the_open():
    robot = example_body("rear_axle")
    wide_bay = [*ROOM, (3.25, 1.75, 0, 1.5, 2.6), (3.25, -1.75, 0, 1.5, 2.6)]
    rig = Rig(wide_bay, (2.9, 0, 0), robot, goal=(-2, 0))
    ahead, left, facing = near_waypoint(rig)
    assert ahead < -0.5
    assert abs(left) < 0.3
    assert facing > 0.9
    rig = Rig(ROOM, (1.5, 0, 0), robot, goal=(-3, 0))
    ahead, _, facing = near_waypoint(rig)
    assert ahead > -0.5
    assert facing < 0.5


def test_the_plan_does_not_reverse_onto_unknown_ground():
    ahead, _, facing = near_waypoint(Rig(BAY, (3.2, 0, 0), goal=(0, 0)))
    assert ahead > 0 or facing < 0.5


def test_the_mirrored_observation_is_that_of_the_mirrored_world():
    boxes = [*ROOM, (1.5, 0.5, 0.4, 0.2, 1.5), (0.2, -1, 0, 0.3, 0.3)]
    seen = []
    for side in (1, -1):
        flipped = [(x, side * y, side * yaw, a, b) for x, y, yaw, a, b in boxes]
        rig = Rig(flipped, (0, 0, 0), goal=(3, side * 1.0), memory=False, sectors=72)
        rig.drive((0.3, side * 0.3), 1)
        seen.append(rig.observation)
    order, signs = mirror_of(rig.settings.observation)
    assert np.abs(seen[0] - seen[1]).max() > 0.3
    assert np.quantile(np.abs(seen[0][order] * signs - seen[1]), 0.95) < 0.02
    np.testing.assert_allclose((seen[0][order] * signs)[-13:], seen[1][-13:], atol=1e-3)

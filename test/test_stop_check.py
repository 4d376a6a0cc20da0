"""The stop check and what it is told: unseen ground, a dead band, and returns that are gone."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, example_body
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import scene_of
from stand_in import FastLink, env_over
from test_guard import fed, room
from test_surroundings import ROOM, Rig

from ddpg_nav.config.robot import Response, load_robot
from ddpg_nav.config.settings import GuardSettings, load_settings
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.navigator.kernels import COMPILED_KERNELS
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.perception.pooling import Pooling
from ddpg_nav.perception.seen_ground import SeenGround
from ddpg_nav.planner.stop_check import StopCheck
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.goals import fixed_goal
from ddpg_nav.safety.guard import Guard, State
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.sim.world_summary import true_scan

CART = example_body("cart")
ORIGIN = np.zeros(3)


def with_view(degrees):
    view = {"field_of_view_deg": degrees, "angle_min_rad": -np.radians(degrees) / 2}
    return CART.with_lidars([CART.lidar.model_copy(update=view)])


def post(x_m, side, gap_m=0.03):
    """Returns a post of 4 cm, as a box beside the cart."""
    return x_m, side * (CART.half_width_m + gap_m + 0.02), 0, 0.04, 0.04


# The view in degrees, a post that it never shows, and a command that would swing into that.
HIDDEN_POSTS = [
    (270.0, post(-0.3, -1), (0, 1)),
    (270.0, post(-0.2, 1), (0.1, -1.5)),
    (270.0, post(-0.25, 1, 0.01), (0.5, -1.5)),
    (270.0, post(0, -1), (-0.2, 1)),
    (180.0, post(0.25, 1), (0, 1)),
    (120.0, post(0.3, -1), (0.2, -1)),
]


@pytest.mark.parametrize(("degrees", "box", "command"), HIDDEN_POSTS)
def test_a_policy_leaves_unseen_ground_by_the_way_that_it_can_see(degrees, box, command):
    rig = Rig([*ROOM, box], ORIGIN, with_view(degrees), memory=False)
    turned_rad = 0.0
    for _ in range(40):
        rig.drive(command, 0.2)
        turned_rad += abs(rig.sent[0, 1]) * 0.2
    assert rig.least_m > 0
    assert turned_rad > 1.5


@pytest.mark.parametrize(("degrees", "box", "command"), HIDDEN_POSTS)
def test_the_guard_lets_no_driver_swing_over_unseen_ground(degrees, box, command):
    robot = with_view(degrees)
    link = FastLink(StandIn(robot, "", scene_of([*ROOM, box]), ORIGIN), robot, load_settings())
    link.monitor = None
    link.hold(command, 4)
    assert link.stand_in.least_clearance_m > 0


def test_the_guard_says_why_it_holds_a_turn_and_allows_it_after_a_way_ahead():
    link = FastLink(StandIn(CART, "", scene_of(ROOM), ORIGIN), CART, load_settings())
    link.hold((0, 1), 1)
    assert (link.verdict().state, "not seen" in link.verdict().reason) == (State.BLOCKED, True)
    link.hold((0.3, 0), 2)
    link.hold((0, 1), 3)
    assert link.verdict().state == State.CLEAR
    assert link.stand_in.true_pose[2] > 2


@pytest.mark.parametrize(("range_max_m", "lost"), [(3.5, 0), (10.0, 10)])
def test_a_beam_with_no_return_does_not_free_the_ground_behind_a_wall(range_max_m, lost):
    robot = CART.with_lidars([CART.lidar.model_copy(update={"range_max_m": range_max_m})])
    ground, only = SeenGround(robot, 1), np.zeros(1, int)
    scan = true_scan(scene_of([(4.55, 0, 0, 0.1, 20)]), robot, ORIGIN)
    ranges = np.ravel(scan.ranges).copy()
    ranges[len(ranges) // 2 - lost : len(ranges) // 2 + lost] = np.inf
    ground.add(only, Pooling(robot).images(replace(scan, ranges=ranges)), ORIGIN[None])
    with_tail_at_the_wall = np.array([[4.5 - robot.tail_m, 0, np.pi]])
    points = np.array([-robot.tail_m - 0.3 + 0j, 4.5 - robot.tail_m - 0.7])
    known = ground._is_known(only, with_tail_at_the_wall, np.zeros(2, int), points)
    assert known.tolist() == [False, True]


def test_with_nothing_in_range_it_still_turns_round_and_backs_along_its_way():
    rig = Rig([], ORIGIN, memory=False)
    rig.drive((0.5, 0), 4)
    rig.drive((-0.3, 0), 3)
    assert rig.sent[0, 0] == pytest.approx(-0.3)
    rig.drive((0, 1), 3)
    assert rig.pose[2] > 2.5


FACING_A_WALL = [*ROOM, (CART.nose_m + 0.3, 0, 0, 0.1, 3)]


def test_with_no_way_out_in_sight_it_turns_at_a_creep_until_it_faces_one():
    rig, turns = Rig(FACING_A_WALL, ORIGIN, CART, memory=False), []
    for _ in range(100):
        rig.drive((0, 1), 0.2)
        if np.hypot(*rig.pose[:2]) < 0.01:
            turns.append(rig.sent[0, 1])
    assert max(turns[:25]) * CART.enclosing_radius_m == pytest.approx(0.05)
    assert np.hypot(*rig.pose[:2]) > 0.1  # It has driven out by that way.
    assert rig.least_m > 0


def test_the_guard_holds_any_driver_to_that_creep_and_lets_none_reverse():
    link = FastLink(StandIn(CART, "", scene_of(FACING_A_WALL), ORIGIN), CART, load_settings())
    link.hold((-0.3, 0), 2)
    link.hold((-0.3, 1.5), 4)
    assert np.hypot(*link.stand_in.true_pose[:2]) < 0.01
    assert 0.025 < link.stand_in.true_pose[2] * CART.enclosing_radius_m / 4 <= 0.05


def test_a_real_robot_makes_that_turn_only_once_a_person_has_sent_the_goal_again():
    policy, settings = str(ROOT / "examples/bodies/cart.npz"), load_settings("", {"mode": "eval"})
    link = FastLink(StandIn(CART, "", scene_of(FACING_A_WALL), ORIGIN), CART, settings)
    env, goal_queue, told = env_over(link, policy, settings)

    def sent():
        goal_queue.offer(fixed_goal("a person", -1.5, 0))
        return play_episodes(read_policy(policy).actor, env, 1)[0].outcome

    assert sent() == Outcome.DROPPED
    assert "cannot see beside its tail" in told[-1]
    assert goal_queue.is_suspended
    assert abs(link.stand_in.true_pose[2]) < 1e-3
    assert sent() == Outcome.ARRIVAL


def test_a_disc_turns_at_once_whatever_its_lidar_sees():
    rig = Rig(ROOM, ORIGIN, example_body("small_disc"), memory=False)
    rig.drive((0, 1), 2)
    assert (rig.pose[2] > 1.7, np.hypot(*rig.pose[:2])) == (True, 0)


speeds = st.floats(-1.5, 1.5)


@given(speeds, speeds, st.integers(0, 1000))
def test_it_only_slows_a_command_along_its_arc_or_drops_a_part(linear, angular, seed):
    returns, unseen = np.random.default_rng(seed).uniform(-1.5, 1.5, (2, 1, 4, 2)) @ (1, 1j)
    command = np.array([[linear, angular]])
    safe = StopCheck(CART)(command, command, 0.2 * command, returns, unseen, 0.03, 0.4)
    assert (safe * command >= 0).all()
    assert (np.abs(safe) <= np.abs(command)).all()
    assert not safe.all() or safe[0, 0] * angular == pytest.approx(safe[0, 1] * linear)


@given(speeds, speeds, st.integers(0, 1000))
@settings(deadline=None)
def test_compiled_it_gives_the_same_commands(linear, angular, seed):
    returns, unseen = np.random.default_rng(seed).uniform(-1.5, 1.5, (2, 1, 4, 2)) @ (1, 1j)
    command = np.array([[linear, angular]])
    people = np.stack([2 * returns, unseen, np.full((1, 4), 0.3) * (1, 1, 0, 0)], axis=-1)
    arguments = command, 1.5 * command, 0.2 * command, returns, unseen, 0.03, 0.4, people
    compiled = StopCheck(CART, COMPILED_KERNELS)(*arguments)
    np.testing.assert_allclose(compiled, StopCheck(CART)(*arguments), atol=1e-9)


def among(place, velocity, command=(1.0, 0.2)):
    """Returns what is left of a command with one person about, and nothing else."""
    nothing, command = np.full((1, 1), 99 + 0j), np.array([command])
    people = np.array([[[place, velocity, 0.3]]], complex)
    return StopCheck(CART)(command, command, 0 * command, nothing, nothing, 0.03, 0.4, people)[0]


@pytest.mark.parametrize(("place", "velocity"), [(2.5, -1.2), (1 + 1.5j, -1.2j), (1.3, 0)])
def test_it_slows_for_someone_who_will_be_in_its_way_and_keeps_the_turn(place, velocity):
    linear, angular = among(place, velocity)
    assert (linear < 0.7, angular) == (True, 0.2)


@pytest.mark.parametrize(("place", "velocity"), [(1.5, 1.2), (1 + 1.5j, 1.2j), (-0.7, 1)])
def test_it_does_not_slow_for_someone_who_leaves_or_comes_from_behind(place, velocity):
    assert among(place, velocity).tolist() == [1.0, 0.2]


def test_it_waits_until_a_walker_has_gone_by_and_not_only_until_they_are_abreast():
    assert among(0.05 + 0.58j, -1.4, (0.4, 0))[0] == 0
    assert among(-0.6 + 0.58j, -1.4, (0.4, 0))[0] == 0.4


def test_it_creeps_past_someone_who_shuffles_but_not_past_a_walker():
    assert among(0.5 + 0.55j, -0.05, (0.05, 0))[0] == 0.05
    assert among(0.5 + 0.55j, -1.0, (0.05, 0))[0] == 0


def test_the_guard_checks_the_path_of_a_base_that_ignores_a_slow_turn(burger):
    deaf = burger.model_copy(update={"response": Response(dead_band_radps=0.5)})
    sent = [
        fed(Guard(each, load_settings()), room(), 0, (0.2, 0.4)).command for each in (burger, deaf)
    ]
    assert np.array(sent).tolist() == [[0.2, 0.4], [0.2, 0]]


def test_the_guard_never_raises_a_command_out_of_the_dead_band(burger):
    deaf = burger.model_copy(update={"response": Response(dead_band_mps=0.08)})
    assert fed(Guard(deaf, load_settings("", {"max_speed": 0.05})), room(), 0).command[0] <= 0.05


def test_the_guard_allows_for_a_base_that_responds_late():
    slow = CART.model_copy(update={"response": Response(delay_s=1.0, time_constant_s=0.5)})
    scan = true_scan(scene_of([(2.05, 0, 0, 0.1, 4)]), CART, ORIGIN)
    sent = [fed(Guard(each, load_settings()), scan, 0, (1, 0)).command[0] for each in (CART, slow)]
    assert (sent[0], sent[1] < 0.7) == (1, True)


class Watch:
    """A monitor in an open field, in which only a person is in sight."""

    def __init__(self, robot):
        self.robot, self.monitor, self.now_s = robot, SensorMonitor(robot, GuardSettings()), 0.0

    def clearance_m(self, person, x_m=0.0, *others):
        pose, self.now_s = np.array([x_m, 0, 0]), self.now_s + 0.2
        self.monitor.on_odometry(pose, np.zeros(2), self.now_s - 0.15, self.now_s - 0.15)
        self.monitor.on_scan(
            true_scan(scene_of(circles=[person, *others]), self.robot, pose), self.now_s
        )
        return self.monitor.obstacles.clearance_m(pose)


@pytest.mark.parametrize("bearing_rad", [0.5, 1.0, 1.5, -1.2])
@pytest.mark.parametrize("robot", [CART, load_robot("waffle_pi")], ids=["cart", "waffle_pi"])
def test_a_contact_is_over_once_the_person_has_walked_off(robot, bearing_rad):
    watch, way = Watch(robot), np.exp(1j * bearing_rad)
    places = way * np.r_[np.arange(1.5, 0.2, -0.05), np.arange(0.3, 3, 0.2)]
    gaps_m = [watch.clearance_m((place.real, place.imag, 0.15)) for place in places]
    assert min(gaps_m) == 0
    assert min(gaps_m[-5:]) > 0


@pytest.mark.parametrize("bearing_rad", [0, 0.8])
@pytest.mark.parametrize("name", ["cart", "burger", "waffle_pi", "turtlebot4"])
def test_the_guard_lets_it_drive_on_once_a_person_has_stepped_back(name, bearing_rad):
    robot = CART if name == "cart" else load_robot(name)
    watch, guard = Watch(robot), Guard(robot, load_settings())
    watch.monitor = guard.monitor
    for away_m in robot.nose_m + np.r_[np.arange(0.6, 0.14, -0.03), np.arange(0.3, 2.5, 0.2)]:
        watch.clearance_m((away_m * np.cos(bearing_rad), away_m * np.sin(bearing_rad), 0.15))
    guard.on_request(np.array([0.2, 0]), watch.now_s)
    assert guard.decide(watch.now_s).state == State.CLEAR


def test_a_post_in_the_blind_zone_is_remembered_while_someone_walks_past(burger):
    watch, post_at = Watch(burger), (0.4, 0, 0.02)
    for x_m in np.arange(0, 0.315, 0.01):
        watch.clearance_m(post_at, x_m)
    for y_m in np.arange(-1, 1, 0.15):
        assert watch.clearance_m((0.7, y_m, 0.15), 0.31, post_at) < 0.04


def test_a_person_who_crosses_an_open_field_leaves_no_returns_behind():
    watch = Watch(CART)
    gaps_m = [watch.clearance_m((1.0 + way_m, way_m, 0.15)) for way_m in np.arange(0, 3, 0.2)]
    assert (gaps_m[0] < 0.6, gaps_m[-1] > 2) == (True, True)


def test_driving_into_what_has_passed_into_the_blind_zone_is_a_contact_but_once(burger):
    watch, far = Watch(burger), (3.0, 1.0, 0.3)
    for x_m in np.arange(0, 0.25, 0.03):  # Until the post is at the edge of the blind zone.
        watch.clearance_m((0.4, 0, 0.05), x_m)
    touching_m = 0.35 - burger.nose_m
    gaps_m = [watch.clearance_m(far, x_m) for x_m in [0.24, *[touching_m] * 6]]
    assert (gaps_m[1], 0 < gaps_m[-1] < 0.02) == (0, True)

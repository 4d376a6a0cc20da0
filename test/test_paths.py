"""A policy follows a global path, or keeps its costmap, through `policy.command`."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from helpers import CART_POLICY, ROOT
from scenes import scene_of

from ddpg_nav import load_policy
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import RandomiseSettings
from ddpg_nav.perception.range_image import BINS, NO_RETURN_M
from ddpg_nav.planner.grid_search import cheapest_path
from ddpg_nav.planner.path_follower import PathFollower
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local, wrap

HALL = [(0, 9, 0, 18, 0.1), (0, -9, 0, 18, 0.1), (9, 0, 0, 0.1, 18), (-9, 0, 0, 0.1, 18)]
FIRST_RELEASE = str(ROOT / "test" / "release" / "policy.npz")
NOTHING = np.full(BINS, NO_RETURN_M, np.float32)


class Drive:
    """One simulated robot with noise and delays, whose odometry is true."""

    def __init__(self, name, boxes=(), start=(0, 0, 0), late_s=0.0):
        self.policy = load_policy(name)
        faults = RandomiseSettings().without_drift()
        robot = read_policy(name).layout.robot
        late = robot.response.model_copy(update={"delay_s": robot.response.delay_s + late_s})
        robot = robot.model_copy(update={"response": late})
        self.simulator = BuiltinSimulator(robot, faults, self.policy.period, 1)
        self.simulator.place(0, scene_of([*HALL, *boxes]), np.array(start, float), 0.0, 1)

    def step(self, **target):
        readings = self.simulator.readings()
        scan = replace(readings.scan, ranges=readings.scan.ranges[0])
        pose = self.simulator.truth()[0][0].copy()
        command = self.policy.command(scan, pose, readings.velocity[0], **target)
        self.simulator.drive(np.array([command]))
        assert self.simulator.truth()[1][0] > 0, f"It touched something at {pose}"
        return pose, command

    def to(self, end, after_steps=0, steps=900, **target):
        """Return the line that it drove, up to `end`."""
        places = []
        for step in range(steps):
            places.append(self.step(**target)[0][:2])
            if step > after_steps and np.hypot(*(places[-1] - end)) < 0.2:
                return shapely.LineString(places)
        raise AssertionError(f"It got no farther than {places[-1]}")


@pytest.mark.parametrize("name", ["turtlebot4", "courier", CART_POLICY, FIRST_RELEASE])
def test_it_drives_a_loop_in_order_although_it_starts_at_the_end(name):
    loop = [(0, 0), (4, 0), (4, 4), (0, 4), (0, 0)]
    driven = Drive(name).to((0, 0), after_steps=30, path=loop)
    assert driven.hausdorff_distance(shapely.LineString(loop)) < 0.9


def test_it_leaves_the_path_for_what_blocks_it_and_returns():
    path = [(0, 0), (8, 0)]
    driven = Drive("turtlebot4", [(3, 0, 0, 1.5, 2.5)]).to((8, 0), path=path)
    x, y = np.transpose(driven.coords)
    assert np.abs(y).max() > 1.4
    assert np.abs(y[x > 6.8]).max() < 0.6


def test_it_does_not_take_the_later_leg_that_is_nearer_but_behind_a_wall():
    wall = (-2.5, 0, 0, 13, 0.1)
    path = [(0, -1), (5, -1), (5, 0.35), (0, 0.35)]
    driven = Drive("turtlebot4", [wall], start=(1, -0.3, 0)).to((0, 0.35), path=path)
    assert 4.2 < driven.bounds[2] < 5.3
    assert driven.length < 11


def test_it_keeps_to_a_narrow_door_on_its_path_and_looks_for_no_wider_one():
    walls = [(3, -4.675, 0, 0.1, 8.65), (3, 1.175, 0, 0.1, 1.65)]  # The second ends at y = 2.
    driven = Drive(CART_POLICY, walls).to((6, 0), path=[(0, 0), (6, 0)])
    assert driven.bounds[3] < 0.5


def test_a_new_path_in_mid_drive_needs_no_stop_and_a_goal_with_a_yaw_is_docked_at():
    drive = Drive("turtlebot4")
    for _ in range(25):
        pose, before = drive.step(path=[(0, 0), (8, 0)])
    path, goal = [pose[:2], (3, 0), (4, 1)], (4, 1.5, np.pi / 2)
    poses, commands = zip(*(drive.step(path=path, goal=goal) for _ in range(200)), strict=True)
    assert min(linear for linear, _ in commands[:10]) > 0.8 * before[0] > 0.2
    assert np.hypot(*(poses[-1][:2] - goal[:2])) < 0.05
    assert abs(wrap(poses[-1][2] - goal[2])) < np.radians(3)


@pytest.mark.parametrize("seed", range(10))
def test_the_place_on_a_crossing_path_only_moves_on_however_a_localiser_shifts_it(burger, seed):
    rng = np.random.default_rng(seed)
    path = rng.uniform(-4, 4, (8, 2))
    line, follower = shapely.LineString(path), PathFollower(burger)
    for along_m in np.arange(0, line.length, 0.05):
        origin = rng.normal(0, 0.02, 3)
        follower.follow(from_local(origin, path))
        place = from_local(origin, np.array(line.interpolate(along_m).coords[0]))
        follower.local_goal(np.append(place, 0.0), NOTHING)
        left_m = 0.1 * len(follower.ahead)
        assert -0.3 < line.length - along_m - left_m < 2.6  # It is never behind, nor a leg ahead.
    assert follower.aims_at_end


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ({}, "a goal or a path"),
        ({"path": []}, "at least one row"),
        ({"path": [1, 2]}, "shape"),
        ({"path": [(0, 0), (1,)]}, "rows of x and y"),
        ({"path": [(0, 0), (np.nan, 1)]}, "finite"),
        ({"path": [(0, 0), (1e8, 0)]}, "limit"),
    ],
)
def test_a_mistaken_path_is_refused(target, words):
    with pytest.raises(UserError, match=words):
        Drive("burger").step(**target)


def test_a_path_of_one_point_or_of_poses_is_a_goal():
    paths = [(2, 1)], [(2, 1, 3), (2, 1, 3)]
    commands = [Drive("burger").step(path=path)[1] for path in paths]
    assert commands == [Drive("burger").step(goal=(2, 1))[1]] * 2


def test_with_a_kept_costmap_the_second_delivery_shuns_the_dead_end_that_the_first_one_found():
    dead_end = [(5, 0, 0, 0.1, 5), (1.5, 2.5, 0, 7, 0.1), (1.5, -2.5, 0, 7, 0.1)]
    lengths_m = {}
    for keeps in (True, False):
        drive = Drive("turtlebot4", dead_end, start=(-5, 0, 0))
        for goal in ((4, 0), (-5, 0), (7, 0)):
            drive.policy.reset(keep_costmap=keeps)
            lengths_m[keeps] = drive.to(goal, goal=goal).length
    assert lengths_m[True] < 18 < 25 < lengths_m[False]


@pytest.mark.parametrize("seed", range(5))
def test_a_grid_path_keeps_to_open_cells_and_is_nearly_straight_where_it_can_be(seed):
    rng = np.random.default_rng(seed)
    start, goal = rng.integers(0, 25, (2, 2)) + np.array([[0], [35]])
    is_open = np.ones((60, 60), bool)
    path = cheapest_path(np.ones((60, 60)), is_open, start, goal)
    assert shapely.LineString(path).length < 1.03 * np.hypot(*(goal - start))

    is_open[29:32] = False  # The goal is out of reach, so it gets as near as it can.
    assert cheapest_path(np.ones((60, 60)), is_open, start, goal)[-1].tolist() == [28, goal[1]]
    is_open[29:32, 0] = True
    path = cheapest_path(np.ones((60, 60)), is_open, start, goal)
    assert is_open[tuple(path.T)].all()
    assert path[[0, -1]].tolist() == [start.tolist(), goal.tolist()]


def test_a_return_in_one_scan_does_not_block_the_path_and_one_in_two_does(burger):
    post = NOTHING.copy()
    post[BINS // 2] = 2.0
    follower, blocked = PathFollower(burger), []
    follower.follow(np.array([[0.0, 0], [9, 0]]))
    for image in (NOTHING, post, NOTHING, post, post, NOTHING):
        follower.local_goal(np.zeros(3), image)
        blocked.append(follower.is_blocked)
    assert blocked == [False] * 4 + [True] * 2


def test_a_fast_robot_does_not_cut_the_last_bend_of_a_path():
    follower, pose = PathFollower(read_policy("courier").layout.robot), np.zeros(3)
    follower.follow(np.array([[0.0, 0], [1.3, 0], [1.6, 0.3]]))
    end = follower.local_goal(pose, NOTHING)
    assert follower.aims_at_end
    assert follower.close_goal(pose, np.zeros(2), NOTHING) == pytest.approx((np.hypot(*end), 0))


def test_a_very_fast_robot_does_not_steer_for_a_bend_that_is_still_far():
    follower, pose = PathFollower(load_robot("jackal")), np.zeros(3)
    follower.follow(np.array([[0.0, 0], [1.4, 0], [4, 2]]))
    follower.local_goal(pose, NOTHING)
    assert follower.close_goal(pose, np.zeros(2), NOTHING)[1] == pytest.approx(0)


@pytest.mark.parametrize(("name", "most_radps2"), [("turtlebot4", 0.1), (CART_POLICY, 0.15)])
def test_it_does_not_weave_along_a_straight_path_beside_a_wall(name, most_radps2):
    turn = np.exp(0.2j)  # This lies between two of the lattice's headings.
    start, end, wall = turn * np.array([-7, 7, 0.55j])
    drive = Drive(name, [(wall.real, wall.imag, 0.2, 16, 0.1)], (start.real, start.imag, 0.2))
    path = [(start.real, start.imag), (end.real, end.imag)]
    radps = np.array([drive.step(path=path)[1][1] for _ in range(60)])[15:]
    assert np.abs(np.diff(radps)).mean() / drive.policy.period < most_radps2


@pytest.mark.parametrize("name", ["burger", "turtlebot4"])
def test_a_slow_robot_does_not_snake_along_a_path_when_its_commands_arrive_late(name):
    drive = Drive(name, start=(-7, 0.05, 0.2), late_s=0.2)
    poses = np.array([drive.step(path=[(-7, 0), (7, 0)])[0] for _ in range(120)])[60:]
    assert np.ptp(poses[:, 2]) < 0.2


def replanned_goals(robot, offsets_m):
    """Return the close goal of a robot at the origin, on a new path at each of these offsets."""
    follower, pose, goals = PathFollower(robot), np.zeros(3), []
    for count, offset_m in enumerate(offsets_m):
        follower.follow(np.array([[0, offset_m], [8 + count, offset_m]]))
        follower.local_goal(pose, NOTHING)
        goals.append(follower.close_goal(pose, np.zeros(2), NOTHING))
    return np.array(goals)


def test_a_new_path_that_differs_by_a_cell_hardly_turns_the_robot(burger):
    alone = replanned_goals(burger, [0.05])[-1]
    assert 0 < replanned_goals(burger, [0, 0.05])[-1, 1] < 0.2 * alone[1]


def test_a_new_path_that_truly_differs_is_taken_at_once(burger):
    alone = replanned_goals(burger, [0.3])[-1]
    assert replanned_goals(burger, [0, 0.3])[-1] == pytest.approx(alone)

"""The rolling costmap, and the sub-goals that the planner takes from it."""

import numpy as np
import pytest
from helpers import CART_POLICY
from scenes import scene_of
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import dijkstra

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import NO_FAULTS, Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.perception.clearing import Clearing
from ddpg_nav.perception.perception import Percept
from ddpg_nav.perception.range_image import BIN_RAD, BINS, NO_RETURN_M
from ddpg_nav.perception.scan import scan_from
from ddpg_nav.planner import planner
from ddpg_nav.planner.costmap import make_costmap, roll
from ddpg_nav.policy.loading import load_policy, read_policy
from ddpg_nav.sim.backend import BUILTIN
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.worlds.catalogue import checked_worlds

NOTHING = np.full((1, BINS), NO_RETURN_M, np.float32)
CUP = [(1.5, 0, 0, 0.1, 3.0), (0.0, 1.5, 0, 3.1, 0.1), (0.0, -1.5, 0, 3.1, 0.1)]


@pytest.mark.parametrize(
    ("world", "name"), [("rooms", "burger"), ("crowd", "turtlebot4"), ("rooms", CART_POLICY)]
)
def test_the_robot_observes_in_numpy_what_the_simulator_does_compiled(world, name):
    stored = read_policy(name)
    settings, robot = stored.adopt(load_settings("", {"world": world}))
    with BUILTIN.open(EnvConfig(settings, robot, checked_worlds(settings, robot))) as make_env:
        env = make_env(Split.VALIDATION, 4, 0)
    plain = Navigator(robot, settings, 4)
    env.reset()
    alike, detours = [], 0
    for _ in range(120):
        plain.previous_action[:] = env.navigator.previous_action
        seen = plain.observe(env.navigator.readings, env.navigator.goals)
        alike += (
            np.isclose(seen, env.observations, atol=1e-4).all(axis=1)[env.outcome == 0].tolist()
        )
        detours += np.any(plain.subgoals != env.navigator.goals.poses[:, :2])
        env.step(stored.actor(env.observations))
    assert np.mean(alike) > 0.99  # Rounding may tip a rare tie.
    assert detours > 50


@pytest.mark.parametrize("seed", range(5))
def test_sweeps_come_to_dijkstras_costs(seed):
    side, cells = 12, np.arange(144)
    costs = np.random.default_rng(seed).choice([4, 7, 24, 1600], len(cells)).astype(np.int32)
    ways = {1: 5, side: 5, side + 1: 7, side - 1: 7}
    edges = [
        (a, b, length * costs[b])
        for stride, length in ways.items()
        for low in cells[: len(cells) // stride * stride - stride]
        for a, b in ((low, low + stride), (low + stride, low))
    ]
    sources, targets, weights = np.transpose(edges)
    potential = np.where(cells == 65, 0, planner.UNREACHED).astype(np.int32)
    for stride, length in [*ways.items()] * 20:
        planner.sweep(potential, costs, stride, length, length)
    assert (
        potential.tolist()
        == dijkstra(coo_matrix((weights, (sources, targets))), indices=65).tolist()
    )


def drive(robot, policy, boxes, goal, seconds, offset=(0, 0, 0)):
    """Whether it arrives untouched, with odometry that began at `offset`."""
    simulator = BuiltinSimulator(robot, NO_FAULTS, policy.period, 1)
    simulator.place(0, scene_of(boxes), np.zeros(3), 0.0, 0)
    policy.reset()
    for _ in range(round(seconds / policy.period)):
        readings = simulator.readings()
        if np.hypot(*(readings.pose[0, :2] - goal)) < 0.2 or not simulator.truth()[1][0]:
            return bool(simulator.truth()[1][0])
        scan, pose = scan_from(robot.lidar, readings.scan.ranges[0]), readings.pose[0] + offset
        command = policy.command(scan, pose, readings.velocity[0], np.add(goal, offset[:2]))
        simulator.drive(np.array([command]))
    return False


@pytest.mark.parametrize("name", ["burger", "waffle_pi", "turtlebot4"])
def test_it_leaves_a_dead_end_far_from_the_odometrys_origin(name):
    assert drive(load_robot(name), load_policy(name), CUP, (2.5, 0), 80, (-5e5, 4e6, 0))


def test_without_the_planner_it_stays_in_the_dead_end(cli):
    with open("cup.sdf", "w") as file:
        boxes = "".join(
            f'<collision name="c{k}"><pose>{x} {y} 0 0 0 0</pose><geometry><box><size>{a} {b} 1</size></box></geometry></collision>'
            for k, (x, y, _, a, b) in enumerate([*CUP, (5, 4, 0, 0.1, 0.1), (-5, -4, 0, 0.1, 0.1)])
        )
        file.write(
            f'<sdf version="1.8"><model name="cup"><link name="l">{boxes}</link></model></sdf>'
        )
    with open("out.yaml", "w") as file:
        file.write("world: cup.sdf\ntrials: [{name: out, start: [0, 0, 0], goal: [2.5, 0]}]")
    for switch, rate in (("true", 1.0), ("false", 0.0)):
        done = cli(
            "eval", "--trials", "out.yaml", "--set", f"observation.memory={switch}", "--json"
        )
        assert done.returncode == 0, done.stderr
        assert f'"success_rate": {rate}' in done.stdout


def test_the_costmap_rolls_along_to_a_goal_beyond_its_edge(burger):
    hall = [(10, 1, 0, 30, 0.1), (10, -1, 0, 30, 0.1), (12, 0.4, 0, 0.1, 1.2)]
    assert drive(burger, load_policy("burger"), hall, (16, 0), 110)


@pytest.mark.parametrize("shift", [(2.0, -1.7), (-1.7, 2.5)])
def test_rolling_keeps_obstacles_in_their_place(burger, shift):
    costmap, one = make_costmap(burger, 3.5, 1), np.zeros(1, int)

    def place():
        return costmap.origin[0] + costmap.resolution_m * np.argwhere(costmap.obstacles[0])

    roll(costmap, one, np.zeros((1, 2)), np.array([True]))
    costmap.obstacles[0, 200, 260] = True
    before, origin = place(), costmap.origin.copy()
    roll(costmap, one, np.array([shift]), np.array([False]))
    assert np.all(costmap.origin != origin)
    np.testing.assert_allclose(place(), before)
    roll(costmap, one, np.array([[90.0, 0]]), np.array([False]))  # Odometry has leapt.
    assert not costmap.obstacles.any()


def marks_after(robot, *scans, radps=0.0):
    """Returns the costmap's marks after each scan. That is two range images and a yaw."""
    local_planner, clearing = planner.Planner(robot, 3.5, 1), Clearing(1)
    robots, marks = np.zeros(1, int), []
    for still, surroundings, yaw_rad in scans:
        images = still, surroundings, clearing(still, surroundings, robots, np.array([yaw_rad]))
        percept = Percept(np.array([[0, 0, yaw_rad]]), np.array([[0, radps]]), *images, *[None] * 6)
        local_planner.subgoals(percept, np.array([[3.0, 0]]), robots, np.array([not marks]))
        marks.append(local_planner.costmap.obstacles.sum())
    return marks


@pytest.mark.parametrize("range_m", [0.5, 0.9, 2.0])
def test_a_post_that_is_wrongly_taken_to_move_stays_in_the_costmap(burger, range_m):
    post, left_out = NOTHING.copy(), NOTHING.copy()
    post[0, 80], left_out[0, 80] = range_m, np.inf
    scans = (post, post, 0), (left_out, post, 0), *[(NOTHING, NOTHING, 0)] * 2
    assert marks_after(burger, *scans) == [1, 1, 1, 0]


@pytest.mark.parametrize(("radps", "marks"), [(0.3, 2), (1.5, 1), (-1.5, 1)])
def test_a_robot_that_spins_marks_only_what_is_near(burger, radps, marks):
    posts = NOTHING.copy()
    posts[0, 80], posts[0, 20] = 0.95, 2.5
    assert marks_after(burger, *[(posts, posts, 0)] * 2, radps=radps) == [marks] * 2


@pytest.mark.parametrize("turn_bins", [0, 9, -100])
def test_a_run_of_lost_beams_erases_nothing_behind_a_wall(burger, turn_bins):
    post, wall = NOTHING.copy(), NOTHING.copy()
    post[0, 80], wall[0, 76:85] = 2.5, 1.5
    lost = NOTHING, NOTHING, turn_bins * BIN_RAD
    marks = marks_after(burger, (post, post, 0), (wall, wall, 0), lost, lost)
    assert marks[2] == marks[1] > 5
    assert marks[3] == 0  # The second such scan shows that both have gone.

"""Planning on a Nav2 map, in the simulator and on the stand-in."""

import json
import os
import signal
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import CART_POLICY, ROOT, rows, wait_until, write_map
from PIL import Image
from rig import REAL, Rig
from stand_in import FastLink, env_over, localised_goal

from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.maps import load_map
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.perception.range_image import BINS, NO_RETURN_M, ranges_to_discs
from ddpg_nav.planner.global_planner import GlobalPlanner
from ddpg_nav.planner.static_map import Layer, StaticMap
from ddpg_nav.policy.drivers import load_driver
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.goals import LostGoalError
from ddpg_nav.sim.backend import make_builtin_env
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.errors import RunError, UserError
from ddpg_nav.util.frames import frame_origin, from_local
from ddpg_nav.util.processes import background_process
from ddpg_nav.worlds.catalogue import checked_worlds, load_world

# Rectangles, as x_min, y_min, x_max and y_max in metres. A wall has a near door and a far one.
WALL = [(5, 0, 5.2, 1), (5, 2.2, 5.2, 12), (5, 13.2, 5.2, 14)]
NEAR_DOOR = (5, 1, 5.2, 2.2)
START, GOAL = (2, 1.6, 0), (8, 1.6)


def drawn(name, rectangles, border=0):
    """A map of 10 by 14 m."""
    cells = np.pad(np.full((196, 276), 254), 2, constant_values=border)
    for x_min, y_min, x_max, y_max in np.rint(20 * np.array(rectangles)).astype(int):
        cells[x_min:x_max, y_min:y_max] = 0
    return str(write_map(cells.T[::-1], name))


def delivery(cli, *flags, policy="turtlebot4"):
    trial = {"name": "across", "start": START, "goal": GOAL, "shortest_m": 30}
    Path("trials.yaml").write_text(json.dumps({"repeats": 1, "trials": [trial]}))
    done = cli("eval", "--policy", policy, "--trials", "trials.yaml", *flags)
    assert done.returncode == 0, done.stderr
    (row,) = rows(max(Path("runs").glob("*/episodes.csv")))
    return row["outcome"], float(row["path_m"])


@pytest.mark.parametrize("policy", ["turtlebot4", "dwa", CART_POLICY])
def test_with_a_map_any_policy_goes_straight_to_the_far_door(cli, policy):
    outcome, path_m = delivery(cli, "--map", drawn("lab map", [*WALL, NEAR_DOOR]), policy=policy)
    assert outcome == "arrival"
    assert path_m < 25


def test_it_plans_anew_when_a_mapped_door_is_shut_although_its_pose_is_off(cli):
    flags = "--map", drawn("mapped", WALL), "--set", "episode.localisation_error_m=0.1"
    assert delivery(cli, *flags) == ("arrival", pytest.approx(6.0, abs=0.2))
    outcome, path_m = delivery(cli, *flags, "--world", drawn("today", [*WALL, NEAR_DOOR]))
    assert outcome == "arrival"
    assert 22 < path_m < 28


def test_it_arrives_through_a_door_that_is_shut_in_the_map(cli):
    shut = drawn("mapped", [(5, 0, 5.2, 14)])
    assert delivery(cli, "--map", shut, "--world", drawn("today", WALL))[0] == "arrival"


@pytest.mark.parametrize("policy", ["turtlebot4", "dwa"])
def test_only_with_a_map_does_it_keep_out_of_a_zone(cli, policy):
    building = drawn("lab", WALL)
    zone = "--set", f"keep_out={drawn('stairs', [(4, 0, 6, 3)], border=254)}"
    assert delivery(cli, "--world", building, *zone, policy=policy)[0] == "collision"
    assert delivery(cli, "--map", building, *zone, policy=policy)[0] == "arrival"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--map", "gone.yaml", "--world", "stage1"], "gone.yaml"),
        (["--map", "lab.pgm", "--world", "stage1"], "YAML"),
        (["--map", "lab.yaml", "--world", "rooms"], "one fixed world"),
        (["--map", "solid.yaml", "--world", "stage1"], "no free cell"),
    ],
)
def test_a_mistaken_map_is_refused_before_anything_is_written(cli, flags, words):
    drawn("lab", WALL)
    write_map(np.zeros((9, 9)), "solid")
    done = cli("eval", *flags)
    assert done.returncode == 2
    assert words in done.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize("seed", range(8))
def test_a_wall_of_one_pixel_stays_whole_and_in_place_at_any_resolution_and_origin(seed):
    rng = np.random.default_rng(seed)
    pixel_m, origin = rng.choice([0.01, 0.03, 0.05, 0.1]), rng.uniform(-3, 3, 3)
    side = round(4 / pixel_m)
    line = np.zeros((side, side), bool)
    line[side // 2] = True
    floor = Layer(np.zeros_like(line), pixel_m, origin)
    static_map = StaticMap(floor, [Layer(line, pixel_m, origin)], 0.05)
    off_m = np.linspace(-1, 1, 401)
    for y_m in rng.uniform(0.5, 3.5, 20):
        across = np.column_stack([pixel_m * (side // 2 + 0.5) + off_m, np.full(401, y_m)])
        inside = static_map.keeps_out(from_local(origin, across))
        assert inside.any()
        assert np.abs(off_m[inside]).max() < 0.13


@pytest.mark.parametrize("far", ["robot", "goal", "both"])
def test_a_robot_or_a_goal_that_is_off_the_map_still_gets_a_path(burger, far):
    static_map = load_map(load_settings("", {"map": drawn("lab", WALL)}), burger)
    planner = GlobalPlanner(burger, 3.5, 0.2, static_map)
    pose = np.array([2.0, 2, 0] if far == "goal" else [-200.0, 90, 0])
    goal = np.array([8.0, 8] if far == "robot" else [-190.0, 80])
    planner.update(pose, *np.full((2, BINS), NO_RETURN_M), goal)
    np.testing.assert_allclose(planner.follower.ahead[[0, -1]], [pose[:2], goal])


def test_a_detour_ends_when_what_was_in_the_way_has_left(burger):
    planner = GlobalPlanner(burger, 3.5, 0.2, None)
    walls = np.full(BINS, 3.4)
    someone = np.minimum(walls, ranges_to_discs(np.array([1.5 + 0j]), 0.3).min(axis=0))

    def farthest_aside_m(image):
        for _ in range(10):  # This is too short a time to count as being held up.
            planner.update(np.zeros(3), image, image, np.array([3.0, 0]))
        return np.abs(planner.follower.ahead[:, 1]).max()

    assert farthest_aside_m(someone) > 0.4
    assert farthest_aside_m(walls) < 0.15


class HeldExecutor(Executor):
    """It works only when the test says so."""

    def __init__(self):
        self.jobs = []

    def submit(self, *call):
        self.jobs.append((future := Future(), call))
        return future

    def finish(self):
        future, (function, *arguments) = self.jobs.pop(0)
        future.set_result(function(*arguments))


def planner_behind_a_wall(robot, executor=None):
    static_map = load_map(load_settings("", {"map": drawn("lab", [*WALL, NEAR_DOOR])}), robot)
    return GlobalPlanner(robot, 3.5, 0.2, static_map, executor)


def path_after_a_step(planner, goal=GOAL):
    planner.update(np.array(START, float), *np.full((2, BINS), NO_RETURN_M), np.array(goal, float))
    return planner.follower.ahead


def test_no_step_waits_for_a_plan_and_a_plan_for_a_dropped_goal_is_never_followed(burger):
    planner = planner_behind_a_wall(burger, executor := HeldExecutor())
    for _ in range(30):
        assert np.ptp(path_after_a_step(planner)[:, 1]) == 0  # It is the straight line.
    assert len(executor.jobs) == 1
    planner.reset()
    path_after_a_step(planner, (8, 3))
    executor.finish()
    assert path_after_a_step(planner, (8, 3))[:, 1].max() == 3
    executor.finish()
    expected = path_after_a_step(planner_behind_a_wall(burger), (8, 3))
    assert expected[:, 1].max() > 12
    np.testing.assert_array_equal(path_after_a_step(planner, (8, 3)), expected)


def test_another_process_makes_the_same_plan_and_its_death_is_a_clear_error(burger):
    expected = path_after_a_step(planner_behind_a_wall(burger))
    with background_process(GlobalPlanner.__module__) as executor:
        planner = planner_behind_a_wall(burger, executor)
        wait_until(lambda: np.array_equal(path_after_a_step(planner), expected))
        os.kill(executor.submit(os.getpid).result(), signal.SIGKILL)
        planner.reset()
        with pytest.raises(RunError, match="planner's process has ended"):
            wait_until(lambda: path_after_a_step(planner) is None)


class Robot:
    """The stand-in behind its guard, in a building, with a localiser that is exact."""

    def __init__(self, building, **changes):
        settings = load_settings("", {"mode": "eval", "episode.max_steps": 900} | changes)
        robot = load_robot("turtlebot4")
        scene = load_world(building, robot).floor(None).scene
        self.stand_in = StandIn(robot, "", scene, np.array(START, float))
        self.places, self.is_localised = [], True
        on_map = {"static_map": load_map(settings, robot), "locate_map": self._locate_map}
        link = FastLink(self.stand_in, robot, settings)
        self.env, self.goal_queue, self.told = env_over(link, "turtlebot4", settings, **on_map)

    def _locate_map(self):
        if not self.is_localised:
            raise LostGoalError("it is lost")
        self.places.append(self.stand_in.true_pose[:2].copy())
        return frame_origin(self.stand_in.odometry, self.stand_in.true_pose)

    def drive_to(self, place):
        self.goal_queue.offer(localised_goal(self.stand_in, place))
        return play_episodes(read_policy("turtlebot4").actor, self.env, 1)[0].outcome


def test_a_robot_goes_round_a_zone_and_refuses_a_goal_in_it():
    building, zone = drawn("lab", []), drawn("stairs", [(4, 0, 6, 3)], border=254)
    robot = Robot(building, map=building, keep_out=[zone])
    assert robot.drive_to((5, 1)) == Outcome.DROPPED
    assert "Dropped the goal: it is in a keep-out zone." in robot.told
    assert robot.drive_to(GOAL) == Outcome.ARRIVAL
    x, y = np.transpose(robot.places)
    assert y[(x > 4) & (x < 6)].min() > 3.17  # So all of its body kept out.

    robot.is_localised = False
    assert robot.drive_to(START[:2]) == Outcome.DROPPED


def test_a_robot_does_not_give_up_on_the_long_way_back_from_a_shut_door():
    corridor = [(0, 2.4, 8.5, 2.6), (8.3, 0, 8.5, 1), (8.3, 2.2, 8.5, 2.6)]
    mapped = drawn("mapped", [(1.5, *corridor[0][1:]), *corridor[1:]])
    today = drawn("today", [(1.5, *corridor[0][1:]), (8.3, 0, 8.5, 2.6)])
    robot = Robot(today, map=mapped, **{"drive.patience_s": 8})
    assert robot.drive_to((9.3, 1.6)) == Outcome.ARRIVAL
    assert robot.stand_in.travelled_m > 16


@pytest.mark.ros
def test_the_node_waits_for_a_pose_on_the_map_and_then_plans_there(spawn):
    from geometry_msgs.msg import PoseWithCovarianceStamped
    from lifecycle_msgs.srv import GetState
    from visualization_msgs.msg import MarkerArray

    zone = drawn("stairs", [(4.4, 5.6, 5.6, 5.8)], border=254)
    with ExitStack() as stack:
        rig = Rig(stack, spawn, robot="turtlebot4", lidar="rplidar")
        rig.launch(*REAL, "--map", drawn("lab", []), "--set", f"keep_out={zone}").says("Ready.")
        rig.send((1, 0)).says("the robot is not on the map")
        assert rig.stand_in.travelled_m == 0

        # With no AMCL, the pose that a commander sends places the map.
        drawings, start = [], PoseWithCovarianceStamped()
        rig.node.create_subscription(MarkerArray, "markers", drawings.append, 1)
        rig.node.create_client(GetState, "amcl/get_state")
        starts = rig.node.create_publisher(PoseWithCovarianceStamped, "initialpose", 1)
        pose = rig.pose((5, 5), frame="map", yaw=np.pi / 2)
        start.header, start.pose.pose = pose.header, pose.pose
        wait_until(starts.get_subscription_count)
        starts.publish(start)
        rig.says("goals there drift").send((5, 6.5), frame="map").says("Arrived", 60)
        assert np.hypot(*(rig.stand_in.true_pose[:2] - (1.5, 0))) < 0.35
        assert rig.stand_in.travelled_m > 2  # It went round the zone, where the floor is bare.
        assert "plan" in {marker.ns for drawing in drawings for marker in drawing.markers}
        helpers = psutil.Process(rig.process.pid).children()
        (planner,) = (each for each in helpers if "--multiprocessing-fork" in each.cmdline())
        rig.process.terminate()
        assert (rig.status(), planner.is_running(), "Traceback" in rig.said) == (0, False, False)


def slow_zone(grey=77, name="slow", **keys):
    """A speed mask for `drawn`, from x = 4 to 6 m. Its grey is 30% of the top speed."""
    cells = np.full((200, 280), 255)
    cells[80:120] = grey
    keys = {"mode": "scale", "free_thresh": 0, "occupied_thresh": 1} | keys
    return str(write_map(cells.T, name, **keys))


def map_with(*masks, robot="courier", **changes):
    settings = load_settings("", {"map": drawn("lab", []), "speed_mask": list(masks)} | changes)
    return load_map(settings, load_robot(robot))


@pytest.mark.parametrize(
    ("mask", "limit_mps"),
    [
        ({}, 0.3),
        ({"grey": 153}, 0.6),
        ({"grey": 40, "mode": "raw"}, 0.6),
        ({"free_thresh": 0.2, "occupied_thresh": 0.825}, 0.2),
        ({"base": 0, "multiplier": 1}, 0.7),
        ({"type": 2, "base": "1e-1", "multiplier": 0.005}, 0.45),
        ({"grey": 0, "mode": "trinary", "type": 2, "base": 0.25, "multiplier": 0}, 0.25),
    ],
)
def test_a_speed_mask_means_what_it_does_to_nav2s_speed_filter(mask, limit_mps):
    static_map, robot = map_with(slow_zone(**mask)), load_robot("courier")
    inside, outside = (static_map.speed_limit_mps(np.array([x, 7]), robot, 0.5) for x in (5, 2))
    assert (inside, outside) == (pytest.approx(limit_mps), np.inf)


def test_the_lowest_of_two_speed_masks_holds():
    static_map = map_with(slow_zone(153, "mild"), slow_zone())
    limit_mps = static_map.speed_limit_mps(np.array([5, 7]), load_robot("courier"), 0.5)
    assert limit_mps == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        ({"grey": 0}, "black and white mean no limit"),
        ({"mode": "trinary", "occupied_thresh": 0.65}, "mode: scale"),
        ({"origin": [50, 0, 0]}, "origin"),
        ({"type": 2}, "base and multiplier"),
        ({"type": 0}, "type"),
    ],
)
def test_a_speed_mask_that_slows_nothing_is_refused(cli, mask, words):
    flags = drawn("lab", []), "--set", f"speed_mask={slow_zone(**mask)}"
    for done in (cli("eval", "--map", *flags), cli("world", *flags)):
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert not Path("runs").exists()


def test_a_limit_within_the_dead_band_is_refused():
    Path("stiff.yaml").write_text(
        (ROOT / "config" / "courier.yaml").read_text() + "response: {dead_band_mps: 0.1}\n"
    )
    with pytest.raises(UserError, match=r"0\.05 m/s.* dead band"):
        map_with(slow_zone(13), robot="stiff.yaml")


@pytest.mark.parametrize("policy", ["courier", "dwa", CART_POLICY])
def test_any_driver_has_slowed_when_it_enters_a_zone_and_gets_the_time_for_it(policy):
    lab = drawn("lab", [])
    given = {"mode": "eval", "world": lab, "map": lab, "speed_mask": slow_zone(26)}
    given |= {"episode.start_region": [1, 5, 2, 9], "episode.goal_region": [8, 5, 9, 9]}
    given |= {"episode.time_limit_s": 1, "randomise.gain": 0}
    given |= {"robot": "courier"} if policy == "dwa" else {}
    driver, settings, robot = load_driver(policy, load_settings("", given))
    env = make_builtin_env(
        EnvConfig(settings, robot, checked_worlds(settings, robot)), Split.TEST, 4, 0
    )
    poses = []
    act = driver.acting_on(env.navigator)
    results = play_episodes(act, env, 4, on_step=lambda: poses.append(env.ground_truth.pose.copy()))

    x = np.array(poses)[1:, :, 0]
    speeds_mps = np.linalg.norm(np.diff(poses, axis=0)[..., :2], axis=-1) / env.period_s
    assert speeds_mps[(x > 4) & (x < 6)].max() == pytest.approx(0.1, abs=0.003)
    assert min(speeds_mps[x < 3].max(), speeds_mps[x > 7].max()) > 0.6
    assert {result.outcome for result in results} == {Outcome.ARRIVAL}
    assert all(result.time_s > 3 * result.shortest_m for result in results)  # The usual limit.


def test_a_robot_is_not_driven_with_a_speed_mask_that_it_would_ignore():
    with pytest.raises(UserError, match="speed_mask only in an evaluation with a map"):
        load_settings("", {"mode": "eval", "real": True, "speed_mask": "slow.yaml"})


def test_a_robot_slows_for_a_zone():
    building = drawn("lab", [])
    robot = Robot(building, map=building, speed_mask=[slow_zone()])
    assert robot.drive_to(GOAL) == Outcome.ARRIVAL
    x = np.array(robot.places)[1:, 0]
    speeds_mps = np.hypot(*np.diff(robot.places, axis=0).T) / robot.env.period_s
    shares = speeds_mps / robot.env.limits.linear_mps
    assert shares[(x > 4) & (x < 6)].max() == pytest.approx(0.3, abs=0.03)
    assert shares[x > 7].max() > 0.8


def test_world_tells_and_draws_the_speed_zones(cli):
    flags = "--robot", "courier", "--set", f"speed_mask={slow_zone()}"
    done = cli("world", drawn("lab", []), *flags, "--png", "zones.png")
    assert "Speed limits: 0.30 to 0.30 m/s" in done.stdout
    pixels = np.asarray(Image.open("zones.png").convert("RGB"), int)
    is_purple = pixels[..., 2] - pixels[..., 1] > 60
    assert 0.08 < is_purple.mean() < 0.2  # The zone is a fifth of the map.
    assert "one fixed world" in cli("world", "rooms", *flags).stderr

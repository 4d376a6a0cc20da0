"""The peers `mppi` and `predictive`. DWA has its own file."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import shapely
from helpers import BODIES, body, example_body, rows, write_map

from ddpg_nav.config.robot import Response, load_robot, save_robot
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.peers import mppi_kernels
from ddpg_nav.peers.local_costmap import CELL_M, HEADINGS, LocalCostmap
from ddpg_nav.peers.mppi import Mppi
from ddpg_nav.perception.footprint import along_arc
from ddpg_nav.perception.track_report import seen_from
from ddpg_nav.policy import drivers
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.sim.backend import BUILTIN
from ddpg_nav.worlds.catalogue import checked_worlds

both = pytest.mark.parametrize("peer", ["mppi", "predictive"])


def play(peer, robot, episodes, at_once=0, **changes):
    driver = open_driver(peer)
    given = {"world": "clutter", "robot": str(robot), "episode.max_steps": 150} | changes
    settings, robot = driver.adopt(load_settings("", given))
    with BUILTIN.open(EnvConfig(settings, robot, checked_worlds(settings, robot))) as make_env:
        env = make_env(Split.VALIDATION, at_once or episodes, 0)
        return play_episodes(driver.acting_on(env.navigator), env, episodes)


def on_open_floor(peer, name):
    """Return a peer, and the navigator of a robot at the origin whose goal is far along x."""
    driver = open_driver(peer)
    settings, robot = driver.adopt(load_settings("", {"robot": name, "observation.memory": False}))
    navigator = Navigator(robot, settings)
    navigator.goals, navigator.subgoals[0] = Goals.at((30, 0)), (30, 0)
    return driver.policy(robot), navigator


def drive(peer, navigator, steps, look=lambda time_s: None):
    """Drive a robot that follows its commands at once. Return rows of x, y, yaw, m/s and rad/s."""
    driven = []
    for step in range(steps):
        look(step * peer.period)
        navigator.commands[0] = navigator.velocities[0] = command = peer.command(navigator, 0)
        navigator.poses[0] = along_arc(navigator.poses[0], command, np.array([peer.period]))[0]
        driven.append([*navigator.poses[0], *command])
    return np.array(driven)


@both
@pytest.mark.parametrize(
    "robot", ["turtlebot4", "courier", BODIES / "cart.yaml", BODIES / "corner_lidars.yaml"], ids=str
)
def test_a_peer_drives_any_body(peer, robot):
    score = Score.of(play(peer, robot, 4))
    assert (score.success_rate >= 0.5, score.collision_rate) == (True, 0)


@both
@pytest.mark.parametrize(
    "changes",
    [{"linear_decel_mps2": 0.3}, {"response": Response(delay_s=0.3, dead_band_mps=0.1, dead_band_radps=0.15)}],
    ids=["brakes gently", "late and deaf"],
)  # fmt: skip
def test_with_the_stop_check_a_peer_drives_a_robot_that_responds_slowly(peer, changes):
    """Neither MPPI nor the collision monitor allows for a delay, so alone they may collide."""
    save_robot(load_robot("courier").model_copy(update=changes), Path("slow.yaml"))
    score = Score.of(play(peer, "slow.yaml", 4, **{"action.brake": True}))
    assert (score.success_rate >= 0.5, score.collision_rate) == (True, 0)


@both
def test_a_result_does_not_depend_on_the_batch(peer):
    short = {"world": "plaza", "episode.max_steps": 15}
    alone, together = (play(peer, "courier", 3, at_once, **short) for at_once in (1, 3))
    assert [each.path_m for each in alone] == [each.path_m for each in together]
    assert min(each.path_m for each in alone) > 0


@both
@pytest.mark.parametrize("name", ["turtlebot4", "courier", "jackal"])
def test_a_peer_reaches_the_top_speed_and_keeps_to_a_straight_path(peer, name):
    peer, navigator = on_open_floor(peer, name)
    navigator.routes.plan = lambda _: np.array([[navigator.poses[0, 0], 0], [30, 0]])
    navigator.subgoals[0] = 29, 0
    driven = drive(peer, navigator, 30)
    assert driven[-10:, 3].mean() > 0.9 * navigator.limits.linear_mps
    assert np.abs(driven[:, 1]).max() < 0.1


@both
def test_a_peer_plans_within_a_speed_limit(peer):
    peer, navigator = on_open_floor(peer, "courier")
    navigator.speed_limits_mps[0] = 0.4
    assert drive(peer, navigator, 15)[-5:, 3].mean() == pytest.approx(0.4, abs=0.04)


def test_predictive_gets_out_of_the_way_of_someone_who_walks_at_it():
    peer, navigator = on_open_floor("predictive", "courier")
    gaps_m = []

    def look(time_s):
        navigator.tracks[0, 0] = 7 - 1.2 * time_s, 0, -1.2, 0, 0.3
        navigator.people = seen_from(navigator.poses, navigator.tracks)
        gaps_m.append(np.hypot(*(navigator.tracks[0, 0, :2] - navigator.poses[0, :2])) - 0.6)

    driven = drive(peer, navigator, 30, look)
    assert (min(gaps_m) > 0.15, driven[-1, 0] > 4.5) == (True, True)


def test_predictive_is_as_good_as_when_it_was_tuned():
    """A change to code that it shares with us must not quietly weaken it."""
    assert Score.of(play("predictive", "courier", 24, world="circle_crossing")).success_rate > 0.8


def test_mppi_stands_while_every_sample_collides_and_then_drives_on():
    peer, navigator = on_open_floor("mppi", "turtlebot4")
    navigator.surroundings[0] = 0.185
    assert not drive(peer, navigator, 2)[:, 3:].any()
    navigator.surroundings[0] = np.inf
    navigator.surroundings[0, 100] = 0.15  # A return under the body is cleared.
    assert drive(peer, navigator, 5)[-1, 3] > 0.1


def test_the_collision_monitor_slows_a_command_by_its_time_to_collision():
    peer, wall = Mppi(load_robot("courier")), 1j * np.linspace(-0.05, 0.05, 5)
    command = np.array([1.0, 0.0])
    assert peer._monitored(command, wall + 0.96)[0] == pytest.approx(0.6 / 1.2)
    assert peer._monitored(command, wall + 1.6)[0] == 1


def test_the_costmap_has_the_costs_of_nav2s_inflation_layer():
    costmap = LocalCostmap(load_robot("turtlebot4"), 1.5)
    costmap.draw(np.array([0.5 + 0j, 9]))
    middle = len(costmap.costs) // 2
    # By hand: 252 exp(-3 (d - 0.181)) at 0.2, 0.5 and 0.7 m, and nothing beyond.
    found = costmap.costs[middle + 10, middle + np.array([3, 4, 10, 13, 15])]
    assert found.tolist() == [253, 238, 96, 61, 0]


def test_a_footprint_collides_at_the_headings_at_which_it_covers_a_return():
    robot, point = example_body("rear_axle"), 0.5 + 0.3j
    costmap = LocalCostmap(robot, 1.5)
    costmap.draw(np.array([point]))
    poses = np.zeros((3, 2, HEADINGS), np.float32)
    poses[2] = yaws = 2 * np.pi * (np.arange(HEADINGS) / HEADINGS - 0.5)
    collides = mppi_kernels.obstacle_costs(poses, costmap.costs, costmap.collides, True) > 1e5
    mark = shapely.Point(point.real, point.imag)
    gaps_m = np.array([body(robot, np.array([0, 0, yaw])).distance(mark) for yaw in yaws])
    assert (gaps_m == 0).any()
    assert collides[gaps_m == 0].all()
    assert not collides[gaps_m > CELL_M].any()


def test_samples_are_rolled_out_from_the_present_velocity():
    controls = np.random.default_rng(0).uniform(-1, 2, (2, 56, 5)).astype(np.float32)
    poses, start, now = np.zeros((3, 56, 5), np.float32), np.array([1, 2, 0.5]), np.array([0.3, -1])
    mppi_kernels.roll_out(start, now, controls, poses)
    mps, radps = np.concatenate([np.tile(now[:, None, None], 5), controls[:, :-1]], axis=1)
    yaws = 0.5 + 0.05 * radps.cumsum(axis=0)
    places = 1 + 2j + 0.05 * (mps * np.exp(1j * (yaws - 0.05 * radps))).cumsum(axis=0)
    assert poses == pytest.approx(np.array([places.real, places.imag, yaws]), abs=1e-3)


@pytest.mark.parametrize(("peer", "brakes"), [("mppi", False), ("predictive", True)])
def test_a_peer_has_the_planner_and_limits_of_the_policy_and_its_stop_check_switches(peer, brakes):
    given = load_settings("", {"robot": "turtlebot4"})
    ours, theirs = (open_driver(name).adopt(given)[0] for name in ("turtlebot4", peer))
    assert theirs.action == ours.action.model_copy(update={"brake": brakes})
    assert theirs.observation == ours.observation.model_copy(update={"tracks": False})
    switched, _ = open_driver(peer).adopt(given.changed({"action.brake": not brakes}))
    assert switched.action.brake != brakes


def test_a_peer_is_set_up_for_the_robot_of_the_policy_that_it_is_compared_with(cli):
    cart, few = BODIES / "cart.npz", ("--episodes", 1, "--set", "episode.max_steps=3", "--json")
    done = cli("eval", "--policy", cart, "--policy", "mppi", *few)
    assert [each["stop_check"] for each in json.loads(done.stdout)] == [True, True]


def test_peers_go_round_a_wall_on_a_map(cli):
    pixels = np.full((120, 120), 254, np.uint8)
    pixels[[0, -1]] = pixels[:, [0, -1]] = pixels[:80, 58:62] = 0
    regions = "episode.start_region=[1.5,4,2,4.5]", "episode.goal_region=[4,4,4.5,4.5]"
    done = cli(
        *("eval", "--robot", "courier", "--policy", "mppi", "--policy", "predictive", "--json"),
        *("--map", write_map(pixels), "--episodes", 1),
        *(word for region in regions for word in ("--set", region)),
    )
    assert [each["success_rate"] for each in json.loads(done.stdout)] == [1, 1], done.stderr


@both
def test_a_light_install_is_told_what_a_peer_needs(cli, monkeypatch, peer):
    monkeypatch.setattr(drivers, "find_spec", lambda _: None)
    done = cli("eval", "--policy", peer)
    assert (done.returncode, "pip install numba" in done.stderr) == (2, True)


@pytest.mark.slow
def test_no_kernel_is_first_needed_while_a_robot_drives():
    script = """
import sys
sys.path.insert(0, sys.argv[1])
from test_peers import BODIES, open_driver, play
from ddpg_nav.peers import local_costmap, mppi_kernels, predictive, way
def compiled():
    found = [each for module in (local_costmap, mppi_kernels, predictive, way) for each in vars(module).values()]
    return sum(len(each.signatures) for each in found if hasattr(each, "signatures"))
open_driver("mppi"), open_driver("predictive")
before = compiled()
for peer in ("mppi", "predictive"):
    play(peer, "turtlebot4", 1, world="plaza", **{"episode.max_steps": 30})
    play(peer, BODIES / "cart.yaml", 1)
print(compiled() - before)
"""
    done = subprocess.run(
        [sys.executable, "-c", script, Path(__file__).parent], capture_output=True, text=True
    )
    assert done.stdout.strip() == "0", done.stderr


@both
@pytest.mark.ros
def test_a_peer_drives_the_stand_in_behind_the_guard(spawn, peer):
    from rig import REAL, Rig

    with ExitStack() as stack:
        rig = Rig(stack, spawn)
        rig.launch(*REAL, "--policy", peer, "--episodes", 1).says("Ready.", 120)
        assert rig.send((0.9, 0.3)).status() == 0
        assert np.hypot(*(rig.stand_in.true_pose[:2] - (0.9, 0.3))) < 0.25
        assert [row["outcome"] for row in rows("runs/real-001/episodes.csv")] == ["arrival"]

"""Several robots in one real Gazebo world."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
from helpers import rows
from scenes import scene_of
from simulators import THROUGH_BRIDGE, env, opened, programs

from ddpg_nav.config.settings import NO_FAULTS, load_settings
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.training.learner import Learner
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.scene import BOTH

pytestmark = [
    pytest.mark.gazebo,
    pytest.mark.skipif(THROUGH_BRIDGE, reason="Several robots need Gazebo's Python bindings"),
]
ROBOTS = 3


@pytest.fixture(scope="module")
def world(burger):
    with opened("gazebo", burger, ROBOTS) as simulator:
        yield simulator


def drive_until_placed(simulator, commands):
    for steps in range(30):
        if not simulator.placing.any():
            return steps
        simulator.drive(commands)
    raise AssertionError("A robot never got to its start.")


def test_each_robot_sees_and_hits_only_its_own_scene(world):
    assert len(programs("world.sdf")) == 1
    for index, wall_m in enumerate((2.05, 0.35, 1.05)):
        world.place(index, scene_of([(wall_m, 0, 0, 0.1, 2)]), np.zeros(3), 0.0, 0)
    drive_until_placed(world, np.zeros((ROBOTS, 2)))
    np.testing.assert_allclose(world.readings().scan.ranges[:, 0], [2.03, 0.33, 1.03], atol=0.04)
    for _ in range(15):
        world.drive(np.array([[0.2, 0], [0.2, 0], [0.15, 0]]))
    poses, clearances_m = world.truth()
    np.testing.assert_allclose(poses[:, 0], [0.58, 0.3 - 0.038, 0.44], atol=0.015)
    assert (clearances_m == 0).tolist() == [False, True, False]


def test_an_obstacle_is_seen_on_its_orbit_and_hits_the_robot_on_every_storey(world):
    scene = scene_of(movers=[(0, 1, 0.15, BOTH, 0, 0, 0.4)])
    clocks_s = np.array([6.0, 7.0, 8.0])
    for index, clock_s in enumerate(clocks_s):
        world.place(index, scene, np.array([1.0, 0.0, np.pi]), clock_s, 0)
    drive_until_placed(world, np.zeros((ROBOTS, 2)))
    hit_at_s = {}
    while len(hit_at_s) < ROBOTS and clocks_s[0] < 13:
        world.drive(np.zeros((ROBOTS, 2)))
        clocks_s += 0.2
        for index in set(range(ROBOTS)) - set(hit_at_s):
            away_m = np.hypot(*(scene.movers_at(clocks_s[index])[0, :2] - (1.032, 0))) - 0.15
            if world.truth()[1][index] == 0:
                hit_at_s[index] = clocks_s[index]
            elif 0.15 < away_m < 1.5:
                seen_m = np.sort(world.readings().scan.ranges[index])[2]
                assert seen_m == pytest.approx(away_m, abs=0.04)
    expected_s = (1.5 * np.pi - 0.24) / 0.4
    assert list(hit_at_s.values()) == pytest.approx([expected_s] * ROBOTS, abs=0.3)


@pytest.mark.parametrize("placed", [0, 2])
def test_placing_one_robot_costs_the_others_no_step(world, placed):
    scene = scene_of(circles=[(3, 3, 0.1)])
    for index in range(ROBOTS):
        world.place(index, scene, np.zeros(3), 0.0, 0)
    drive_until_placed(world, np.zeros((ROBOTS, 2)))
    ahead = np.tile([0.2, 0], (ROBOTS, 1))
    for _ in range(3):
        world.drive(ahead)
    before_m = world.truth()[0][1, 0]
    world.place(placed, scene, np.array([1.0, -1.0, 2.0]), 0.0, 0)
    steps = drive_until_placed(world, ahead)
    assert world.truth()[0][1, 0] - before_m == pytest.approx(0.04 * steps, abs=0.002)
    np.testing.assert_allclose(world.truth()[0][placed], [1, -1, 2], atol=0.02)
    np.testing.assert_allclose(world.readings().velocity[placed], 0, atol=0.01)


@pytest.mark.parametrize(("name", "people"), [("crowd", 0), ("stage1", 4)])
def test_episodes_go_as_in_the_simulator_in_this_process(world, burger, name, people):
    changes = {"episode.people": people, "episode.make_way": 0, "episode.max_steps": 15}

    def play(simulator):
        task, scans = env(simulator, name, burger, **changes), {}

        def note_scans():
            for index in np.flatnonzero(~task.backend.placing & (task.steps <= 5)).tolist():
                key = task.backend.playing[index].number, task.steps[index]
                scans[key] = task.navigator.readings.scan.ranges[index].copy()

        action = np.tile([-0.5, 0.1], (ROBOTS, 1))
        return play_episodes(lambda _: action, task, 7, on_step=note_scans), scans

    ours, true = play(BuiltinSimulator(burger, NO_FAULTS, 0.2, ROBOTS))
    theirs, seen = play(world)
    for here, there in zip(ours, theirs, strict=True):
        assert there.time_s == pytest.approx(here.time_s, abs=0.21)
        assert there.goal_distance_m == pytest.approx(here.goal_distance_m, abs=0.02)
        for key in (here.number, 0), (here.number, 1):
            assert np.isclose(true[key], seen[key], atol=0.06).mean() > 0.85


def test_the_steps_to_a_start_are_not_learned_from(world, burger):
    learner = Learner(load_settings(), burger)
    experience = learner.experience(env(world, "stage2", burger, **{"episode.max_steps": 4}))
    episodes = [episode for _ in range(24) for episode in next(experience)]
    stored = learner.replay.state_dict()
    assert 4 * len(episodes) <= learner.steps == len(stored["reward"]) < 24 * ROBOTS
    assert len(episodes) >= 2 * ROBOTS
    assert np.abs(stored["reward"]).max() < 0.7  # A teleport would count as metres of progress.


def test_a_server_that_dies_costs_every_robot_its_episode_and_loses_none(burger, capfd):
    before = set(programs("world.sdf"))
    with opened("gazebo", burger, ROBOTS) as simulator:
        task, steps = env(simulator, "stage2", burger, **{"episode.max_steps": 6}), []

        def kill_once():
            steps.append(1)
            if len(steps) == 12:
                (set(programs("world.sdf")) - before).pop().send_signal(signal.SIGKILL)

        results = play_episodes(lambda _: np.zeros((ROBOTS, 2)), task, 7, on_step=kill_once)
    assert [(each.number, round(each.time_s, 1)) for each in results] == [
        (k, 1.2) for k in range(7)
    ]
    assert "3 episodes are dropped" in capfd.readouterr().err


def test_an_evaluation_takes_several_robots_unless_it_is_recorded(cli):
    flags = ["eval", "--sim", "gazebo", "--world", "stage1", "--episodes", 8]
    assert "with 2 robots" in cli(*flags, "--out", "many").stderr
    assert json.loads(Path("many/summary.json").read_text())["success_rate"] == 1
    assert [row["episode"] for row in rows("many/episodes.csv")] == list("01234567")
    recorded = cli(*flags, "--record", "--set", "episode.max_steps=2")
    assert "is starting, with its topics" in recorded.stderr


def test_a_load_slows_the_robots_response(burger):
    with opened("gazebo", burger, **{"ros.load_kg": 9}) as simulator:
        simulator.place(0, scene_of(circles=[(3, 3, 0.1)]), np.zeros(3), 0.0, 0)
        for _ in range(5):
            simulator.drive(np.array([[0.2, 0]]))
        assert simulator.truth()[0][0, 0] == pytest.approx(0.5 * 0.1 * 1.0**2, abs=0.005)


def test_a_simulator_for_one_robot_refuses_more(burger):
    with pytest.raises(UserError, match="ros.robots needs modern Gazebo"):
        opened("builtin", burger, 2, **{"ros.robots": 2}).__enter__()

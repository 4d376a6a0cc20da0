"""One navigator drives everywhere: the same readings give the same commands, and a bag replays."""

import json
from collections import deque
from dataclasses import replace

import numpy as np
import pytest
from bag_writer import Drive, Record, in_order, write_bag
from helpers import CART_POLICY, write_map
from scenes import scene_of
from stand_in import FastLink, env_over, localised_goal

from ddpg_nav import load_policy
from ddpg_nav.config.settings import Split, load_settings
from ddpg_nav.env.journal import begin_entry, step_entry
from ddpg_nav.env.maps import load_map
from ddpg_nav.env.opening import EnvConfig
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.paths import FramedPath, PathGoals
from ddpg_nav.sim.backend import make_sim_env
from ddpg_nav.sim.simulator import BuiltinSimulator
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.frames import frame_origin
from ddpg_nav.worlds.catalogue import checked_worlds

ROOM = [(3, 0, 0, 6, 0.1), (3, 6, 0, 6, 0.1), (0, 3, 0, 0.1, 6), (6, 3, 0, 0.1, 6)]
SCENE = scene_of([*ROOM, (4, 4, 0.3, 0.5, 0.5)], [(2, 4, 0.15)])


class Journal:
    """Keeps the entries that the node would publish, and each step's readings and command."""

    def __init__(self):
        self.records, self.steps = [], []

    def _write(self, event, fields):
        text = json.dumps({"event": event} | fields, default=lambda array: array.tolist())
        time_s = 0.2 * len(self.records)
        self.records.append(
            Record(time_s, "/ddpg_nav/journal", "std_msgs/msg/String", {"data": text})
        )

    def began(self, episode, navigator):
        self._write("begin", begin_entry(episode, navigator))

    def stepped(self, navigator, command):
        self._write("step", step_entry(navigator, command))
        if command is not None:
            readings = navigator.readings.of(np.array([0]))
            self.steps.append((readings, navigator.goals.poses[0].copy(), command.copy()))

    def ended(self, result):
        self._write("end", result.as_row())

    def assert_replays_exactly(self, told, policy):
        standing = Drive([(0.2 * len(self.records), 0, 0)])
        bag = write_bag("bag", in_order(standing, self.records))
        (replay,) = told(bag, "--policy", policy)["replays"]
        assert replay["steps"] == len(self.steps) > 30
        assert replay["max_difference"] == pytest.approx([0, 0], abs=1e-5)


class Robot:
    """A stand-in behind its guard, at (1.2, 1.2) in the room."""

    def __init__(self, policy, **changes):
        settings = load_settings("", {"mode": "eval", "episode.max_steps": 250} | changes)
        self.stored, self.journal = read_policy(policy), Journal()
        robot = self.stored.layout.robot
        self.stand_in = StandIn(robot, "", SCENE, (1.2, 1.2, 0.3))
        self.link = FastLink(self.stand_in, robot, settings)
        on_map = {}
        if settings.map:
            on_map = {"static_map": load_map(settings, robot), "locate_map": self.locate_room}
        self.env, self.goal_queue, _ = env_over(
            self.link, policy, settings, journal=self.journal, **on_map
        )

    def locate_room(self):
        return frame_origin(self.stand_in.odometry, self.stand_in.true_pose)

    def drive(self, goal=None):
        if goal:
            self.goal_queue.offer(goal)
        assert play_episodes(self.stored.actor, self.env, 1)[0].outcome == Outcome.ARRIVAL


def simulated(policy, world, robots, episodes, **changes):
    driver, journal = open_driver(policy), Journal()
    settings, robot = driver.adopt(load_settings("", {"mode": "eval", "world": world} | changes))
    faults, period_s = settings.randomise.without_drift(), settings.action.period_s
    simulator = BuiltinSimulator(robot, faults, period_s, robots)
    config = EnvConfig(settings, robot, checked_worlds(settings, robot))
    env = make_sim_env(config, simulator, Split.VALIDATION, 0, journal)
    play_episodes(driver.acting_on(env.navigator), env, episodes)
    return journal


@pytest.mark.parametrize("policy", ["turtlebot4", CART_POLICY])
@pytest.mark.parametrize("where", ["simulator", "robot"])
def test_load_policy_gives_the_commands_that_the_same_readings_gave(policy, where):
    if where == "robot":
        robot = Robot(policy)
        robot.drive(localised_goal(robot.stand_in, (3, 2.5)))
        journal = robot.journal
    else:
        journal = simulated(policy, "stage2", 1, 1)
    loaded = load_policy(policy)
    for readings, goal, command in journal.steps:
        scan = replace(readings.scan, ranges=readings.scan.ranges[0])
        ours = loaded.command(scan, readings.pose[0], readings.velocity[0], goal[:2])
        np.testing.assert_allclose(ours, command, atol=1e-4)
    assert ours == (0, 0)
    assert len(journal.steps) > 15


@pytest.mark.parametrize("policy", ["turtlebot4", CART_POLICY])
def test_goals_vias_a_path_and_a_pause_replay_exactly(told, policy):
    robot = Robot(policy)
    goal = localised_goal(robot.stand_in, (4.5, 2))
    goal.vias = deque([localised_goal(robot.stand_in, (2.5, 2)).locate])
    steps = []

    def pause_once(*_):
        steps.append(robot.link.now_s())
        if len(steps) == 8:
            robot.link.hold((0, 0), 1.5)

    goal.on_progress = pause_once
    robot.drive(goal)
    path = FramedPath(np.array([(4.5, 2), (3, 2), (3, 4.8)]), 2.0, robot.locate_room)
    PathGoals(robot.goal_queue).offer(path)
    robot.drive()
    robot.drive(localised_goal(robot.stand_in, (2.8, 3), 1.0))
    robot.journal.assert_replays_exactly(told, policy)


def test_a_drive_on_a_map_with_masks_replays_exactly_without_any_of_them(told):
    floor, zone = np.pad(np.full((116, 116), 254), 2), np.full((120, 120), 254)
    zone[80:, 50:60] = 0
    files = write_map(floor, "lab"), write_map(zone, "zone")
    files += (write_map(np.where(zone.T, 255, 128), "slow", mode="scale", free_thresh=0),)
    robot = Robot("turtlebot4", map=str(files[0]), keep_out=str(files[1]), speed_mask=str(files[2]))
    robot.drive(localised_goal(robot.stand_in, (4.5, 1)))
    for file in files:
        file.unlink()
    robot.journal.assert_replays_exactly(told, "turtlebot4")


@pytest.mark.parametrize(
    ("policy", "world", "changes"),
    [
        ("burger", "crowd", {}),
        ("burger", "stage2", {"observation.memory": False, "episode.arrival_m": 0.4}),
        (CART_POLICY, "bay", {}),
        ("dwa", "stage2", {"observation.memory": True}),
    ],
)
def test_the_first_of_several_simulated_robots_replays_exactly(told, policy, world, changes):
    simulated(policy, world, 3, 6, **changes).assert_replays_exactly(told, policy)

"""Drives the stand-in robot through the real guard, faster than real time."""

import logging
from dataclasses import replace

import numpy as np

from ddpg_nav.config.settings import load_settings
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.perception.monitor import SensorMonitor
from ddpg_nav.policy.loading import read_policy
from ddpg_nav.robot.backend import NEEDS_A_LOOK, RobotBackend, TruePeople
from ddpg_nav.robot.goals import Goal, GoalQueue, fixed_goal
from ddpg_nav.safety.guard import TICK_S, Guard, State, Verdict
from ddpg_nav.sim.stand_in import StandIn
from ddpg_nav.util.log import logger
from ddpg_nav.worlds.catalogue import load_world
from ddpg_nav.worlds.episodes import Episodes


class FastLink:
    """The real guard between a backend and a stand-in, on the stand-in's clock."""

    def __init__(self, stand_in, robot, settings):
        self.stand_in, self.guard = stand_in, Guard(robot, settings)
        self.monitor = SensorMonitor(robot, settings.guard)
        self.bumps, self.states, self.people = 0, set(), TruePeople()
        self.scans_flow = self.odometry_flows = True
        self._verdict, self._due_s = Verdict(State.IDLE), 0.0

    def now_s(self):
        return self.stand_in.time_s

    def verdict(self):
        return self._verdict

    def send(self, command, until_s):
        stand_in = self.stand_in
        self.guard.on_request(command, self.now_s())
        while self.now_s() < until_s - 1e-6:
            if self.now_s() >= self._due_s - 1e-6:
                self._due_s, self._verdict = self.now_s() + TICK_S, self.guard.decide(self.now_s())
                self.states.add(self._verdict.state)
                if self._verdict.command is not None:
                    stand_in.command = self._verdict.command
            odometry, *scans = stand_in.step()
            if stand_in.has_people:  # Only their encounters are scored, and not their places.
                self.people.states = np.zeros((0, 5))
                self.people.encounters.append(tuple(stand_in.encounter))
            for monitor in filter(None, (self.monitor, self.guard.monitor)):
                if odometry and self.odometry_flows:
                    monitor.on_odometry(*odometry, self.now_s())
                for index, scan in enumerate(scans):
                    if scan and self.scans_flow:
                        monitor.on_scan(scan, self.now_s(), index)

    def hold(self, command, seconds):
        for _ in range(round(seconds / TICK_S)):
            self.send(np.array(command, float), self.now_s() + TICK_S)


def env_over(link, policy, settings, should_stop=lambda: False, journal=None, **on_map):
    """The environment over a link, with its goal queue and the list of what it logs."""
    stored = read_policy(policy)
    settings, robot = stored.adopt(settings)
    goal_queue, told = GoalQueue(settings.drive, settings.seed), []
    collecting = logging.Handler()
    collecting.emit = lambda record: told.append(record.getMessage())
    logger.handlers[1:] = [collecting]
    backend = RobotBackend(
        link, goal_queue, settings, robot, should_stop, people=link.people, **on_map
    )
    return NavigationEnv(backend, settings, robot, journal), goal_queue, told


def play_goal(actor, env, goal):
    """Returns the result of one goal. It is sent again if the robot asks for a look at its tail."""
    while True:
        sent = replace(goal)
        env.backend.goal_queue.offer(sent)
        (result,) = play_episodes(actor, env, 1)
        if sent.withdrawn != NEEDS_A_LOOK:
            return result


def _linked(robot, lidar, episode, settings, faults=None):
    stand_in = StandIn(
        robot,
        lidar,
        episode.floor.scene,
        episode.start,
        episode.seed,
        faults,
        people=episode.people,
        people_wait=True,
    )
    return FastLink(stand_in, robot, settings)


def localised_goal(stand_in, place, yaw=np.nan):
    """A goal that stays at its true place, however the odometry drifts."""

    def locate():
        drift_rad = stand_in.odometry[2] - stand_in.true_pose[2]
        return np.append(stand_in.in_odometry(place), yaw + drift_rad)

    return Goal("the test", locate, docks=not np.isnan(yaw))


def guarded_goals(policy, lidar, numbers, split, world="clutter", localised=False, faults=None):
    """Yields the result, the link and the messages of each episode, with the guard on.

    A goal drifts with the odometry, unless it is `localised`, as one in the map frame is.
    """
    settings = load_settings("", {"mode": "eval", "episode.max_steps": 400})
    stored = read_policy(policy)
    robot = stored.layout.robot
    world = load_world(world, robot)
    rules = settings.changed(dict(world.rules_in(split))).episode
    episodes = Episodes([world], rules, split, 0)
    for number in numbers:
        link = _linked(robot, lidar, episodes[number], settings, faults)
        env, _, told = env_over(link, policy, settings)
        for route in filter(None, (episodes[number].via, episodes[number].route)):
            goal = localised_goal(link.stand_in, route.goal)
            goal = goal if localised else fixed_goal("the test", *goal.locate())
            result = play_goal(stored.actor, env, goal)
            if result.outcome != Outcome.ARRIVAL:
                break
        yield result, link, told


BAD_POLICIES = {
    "full speed ahead": lambda rng: ((9.0, 0.0), 1.0),
    "random commands": lambda rng: (
        rng.uniform([-0.3, -3], [0.5, 3]),
        rng.choice([0.2, 0.2, 0.6, 2.0]),
    ),
}


def bad_episodes(robot, lidar, policy, numbers, split, seconds=30):
    """Yields the stand-in after each episode in which a bad policy drove it through the guard."""
    settings = load_settings()
    episodes = Episodes([load_world("clutter", robot)], settings.episode, split, 0)
    for number in numbers:
        link, rng = _linked(robot, lidar, episodes[number], settings), np.random.default_rng(number)
        link.monitor = None  # Only the guard's is needed.
        until_s = link.now_s() + seconds
        while link.now_s() < until_s:
            link.hold(*BAD_POLICIES[policy](rng))
        yield link.stand_in

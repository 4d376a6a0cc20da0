"""The RL environment, which is the same for every simulator and for a real robot."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.action import to_actions
from ddpg_nav.env.backend import Backend, BrokenStepError
from ddpg_nav.env.episode import DROVE_INTO, WALKED_INTO, EpisodeInfo, EpisodeResult
from ddpg_nav.env.own_parts import OwnReward, Step, own_observation
from ddpg_nav.env.pipeline import NUMPY_KERNELS, Kernels, Pipeline
from ddpg_nav.env.reward import CAUTION_TERMS, TERMS, progress_m, reward_terms
from ddpg_nav.env.smoother import Smoother
from ddpg_nav.env.termination import (
    GroundTruth,
    Outcome,
    arrival_radius_m,
    is_terminal,
    judge,
    time_limit_s,
)
from ddpg_nav.perception.footprint import FARTHEST_CLEARANCE_M
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import pose_in

_UNDER_WAY_M = 0.1  # BARN starts its clock once the robot is this far from its start.


class StepResult(NamedTuple):
    """What `NavigationEnv.step` returns, with a row for each robot, in Gymnasium's order."""

    observations: Array
    rewards: Array
    terminated: Array
    truncated: Array


class Journal(Protocol):
    """Is told all that the first robot does, in order to publish or record it."""

    def began(self, episode: EpisodeInfo, goal: Array) -> None:
        """Note a new episode. The goal is x and y in metres, in the odometry frame."""

    def commanded(self, readings: SensorReadings, goal: Array, command: Array, plan: Array) -> None:
        """Note a command, in m/s and rad/s, with the readings that it was chosen from.

        The goal is x, y and the yaw to dock at, which is NaN for none. `plan` has shape (n, 2),
        and is the rest of the global planner's path.
        """

    def ended(self, result: EpisodeResult) -> None:
        """Note the end of the episode."""


class NavigationEnv:
    """Drives a batch of robots to their goals, from laser scans and odometry.

    Every array has a row for each robot, and a real robot is a batch of one. The figures below
    are the default settings.

    Action
        Shape (robots, 2), from -1 to 1: the linear and the angular velocity over the robot's
        range, held for 0.2 s. Without `action.reverse`, a linear action of -1 stands still.
    Observation
        Shape (robots, 79), float32, within ±3: the nearest return in each of 36 sectors (36), how
        things near the robot have moved (36), the goal's distance and bearing (3), the velocity
        (2) and the previous action (2). With `observation.memory`, the goal that it shows is the
        planner's sub-goal. `train` turns on `observation.tracks`, which shows the danger of 37
        manoeuvres in place of the motion. For a robot that is not like a TurtleBot it also turns
        on `observation.footprint`, which adds the planner's waypoints. See `observation.py`.
    Reward
        The sum of progress along the shortest free path, arrival, collision, time, nearness to
        obstacles and changes of steering. See `reward.py`.
    Start
        In a simulator, at rest in free space, 1 to 10 m from a goal that it has a path to. A real
        robot starts where it stands, once it is sent a goal.
    End
        Terminated by contact, or by arrival within 0.2 m; at a goal with a heading, within 5 cm
        and 3°. Truncated at the time limit, or when the backend drops the episode. See
        `termination.py`.

    Call `reset`, then `step`, and `reset` again for the robots that have ended. Where robots share
    a Gazebo world, one that is reset spends some steps on getting to its start. Those are `void`.
    """

    ground_truth: GroundTruth
    readings: SensorReadings  # What the last observations were made from.

    def __init__(
        self,
        backend: Backend,
        settings: Settings,
        robot: Robot,
        journal: Journal | None = None,
        kernels: Kernels = NUMPY_KERNELS,
    ) -> None:
        self.backend = backend
        self.robot = robot
        self.count = count = backend.count
        self.period_s = settings.action.period_s
        self.limits = VelocityLimits.of(robot, settings.action)
        self.standstill = to_actions(self.limits, np.zeros(2))  # The action that stands still.
        self.caution = 1.0  # Scales the costs of contact and nearness. Training may ramp it up.
        self.next_number = 0  # Of the episode that the next reset starts.
        own = own_observation(settings.parts.observation)
        self.pipeline = Pipeline(settings.observation, robot, count, kernels, own, self.period_s)
        if backend.static_map or backend.keeps_costmap:
            self.pipeline.plan_globally(backend.static_map)
        self.observations = np.zeros((count, self.pipeline.size), np.float32)
        self.outcome = np.zeros(count, int)
        self.broken = np.zeros(count, bool)  # The last step is void, and its episode dropped.
        self.void = np.zeros(count, bool)  # It was broken, or spent on getting to the start.
        self.steps = np.zeros(count, int)
        self.commands_sent = np.zeros((count, 2))  # The last ones, in m/s and rad/s.

        self._settings = settings
        self._smoother = Smoother(robot, settings.action, self.pipeline)
        self._journal = journal
        self._own_reward = None
        if name := settings.parts.reward:
            self._own_reward = OwnReward(name, self.pipeline.bearings_rad, self.period_s)
        self._episodes: dict[int, EpisodeInfo] = {}
        self._limit_s = np.zeros(count)
        self._before_via = np.zeros(count, bool)

        # These measure the running episodes.
        self._terms = np.zeros((count, len(TERMS)))
        self._starts = np.zeros((count, 2))
        self._path_m = np.zeros(count)
        self._clearance_m = np.zeros(count)
        self._commands = np.zeros((count, 2))
        self._command_changes = np.zeros((count, 2))
        self._personal_space_s = np.zeros(count)
        self._idle_steps = np.zeros(count)

    def reset(self, robots: Array | None = None) -> Array:
        """Start the next episodes on the robots of these indices, or on all.

        It returns the observations of all robots.
        """
        robots = np.arange(self.count) if robots is None else robots
        numbers = range(self.next_number, self.next_number + len(robots))
        self.next_number += len(robots)
        self._start(robots, numbers)
        return self.observations

    def restart(self, robots: Array) -> None:
        """Put the robots of these indices back at the start of the episodes that they had."""
        self._start(robots, [self._episodes[index].number for index in robots.tolist()])

    def step(self, actions: Array) -> StepResult:
        """Drive for one control period. A robot that has ended keeps its outcome until reset."""
        actions = np.clip(actions, -1, 1)
        self.commands_sent = commands = self._smoother.commands(actions, self.commands_sent)
        was_placing = self.backend.placing
        running = (self.outcome == 0) & ~was_placing
        if self._journal and running[0]:
            goal, plan = self.pipeline.goals[0], self.pipeline.planned_path(0)
            self._journal.commanded(self.readings, goal, commands[0], plan)

        self.broken[:] = False
        try:
            self.backend.drive(commands)
        except BrokenStepError as error:
            self.broken[:] = error.robots
        self.void = self.broken | was_placing
        running |= self.broken & was_placing
        self.steps += ~was_placing
        before = self.ground_truth
        self.ground_truth = self.backend.ground_truth()
        self.outcome = np.where(running, self._judge(), self.outcome)
        self._pass_vias()

        previous_actions = self.pipeline.previous_action.copy()
        self.pipeline.previous_action[:] = actions
        self._observe(np.flatnonzero(running))
        terms = self._reward_terms(before, actions, previous_actions)
        self._measure(before, commands, terms)

        ended = self.outcome > 0
        for index in np.flatnonzero(running & ended).tolist():
            self.backend.end(index, Outcome(self.outcome[index]))
            if self._journal and index == 0:
                self._journal.ended(self.result(index))
        if was_placing.any():
            self._begin(np.flatnonzero(was_placing & ~self.backend.placing & ~self.broken))
        terminated = is_terminal(self.outcome)
        return StepResult(self.observations, terms.sum(axis=1), terminated, ended & ~terminated)

    def result(self, index: int) -> EpisodeResult:
        """Return the measures of one robot's episode."""
        episode = self._episodes[index]
        steps = self.steps[index]
        linear_accel, turn_accel = self._command_changes[index] / max(steps, 1) / self.period_s
        person_contact = ""
        if self.ground_truth.person_gap_m[index] <= 0:
            person_contact = DROVE_INTO if self.ground_truth.drove_into[index] else WALKED_INTO
        return EpisodeResult(
            episode.number,
            episode.world,
            Outcome(self.outcome[index]),
            time_s=float(steps * self.period_s),
            path_m=float(self._path_m[index]),
            shortest_m=episode.shortest_m,
            clearance_m=max(float(self._clearance_m[index]), 0.0),
            goal_distance_m=float(self.ground_truth.goal_distance_m[index]),
            terms=dict(zip(TERMS, self._terms[index].tolist(), strict=True)),
            turn_accel_radps2=float(turn_accel),
            moving_s=float((steps - self._idle_steps[index]) * self.period_s),
            optimal_s=episode.optimal_s,
            linear_accel_mps2=float(linear_accel),
            personal_space_s=float(self._personal_space_s[index]) if episode.has_people else None,
            person_contact=person_contact,
        )

    def _start(self, robots: Array, numbers: Sequence[int]) -> None:
        settings = self._settings
        for index, number in zip(robots.tolist(), numbers, strict=True):
            onward = settings.episode.chain_goals and self.outcome[index] == Outcome.ARRIVAL
            self._episodes[index] = episode = self.backend.reset(index, number, onward=onward)
            usual_limit_s = time_limit_s(episode.timed_path_m, settings, self.robot)
            self._limit_s[index] = episode.time_limit_s or usual_limit_s
            self._before_via[index] = episode.has_via
        self.outcome[robots] = self.steps[robots] = 0
        self._begin(robots[~self.backend.placing[robots]])

    def _begin(self, robots: Array) -> None:
        """Make the first observations of robots that stand at their starts."""
        for index in robots.tolist():
            episode = self._episodes[index]
            if not episode.is_onward:
                self.pipeline.forget(np.array([index]))
            elif self.pipeline.global_planners and not self.backend.keeps_costmap:
                self.pipeline.global_planners[index].forget()
            if self._journal and index == 0:
                self._journal.began(episode, self.backend.goals[index])
        self.ground_truth = self.backend.ground_truth()
        self._terms[robots] = self._path_m[robots] = self._idle_steps[robots] = 0
        self._commands[robots] = self._command_changes[robots] = self._personal_space_s[robots] = 0
        self._clearance_m[robots] = self.ground_truth.clearance_m[robots]
        self._starts[robots] = self.ground_truth.pose[robots, :2]
        self.pipeline.reset(robots)
        self._observe(robots)
        self.commands_sent = self.commands_sent.copy()  # The backend may still hold them.
        self.commands_sent[robots] = self.limits.bound(self.readings.velocity[robots])

    def _pass_vias(self) -> None:
        """Let the robots that have reached a via go on to their next goal."""
        robots = np.flatnonzero(self._before_via & (self.outcome == Outcome.ARRIVAL))
        if not len(robots):
            return
        for index in robots.tolist():
            self._before_via[index] = self.backend.pass_via(index)
        self.outcome[robots] = Outcome.RUNNING
        self.ground_truth = self.backend.ground_truth()
        self.pipeline.reset(robots)

    def _judge(self) -> Array:
        truth = self.ground_truth
        out_of_time = self.steps * self.period_s >= self._limit_s
        arrival_m: float | Array = self._settings.episode.arrival_m
        if not np.isnan(truth.heading_error_rad).all():
            velocity = self.backend.readings().velocity
            arrival_m = arrival_radius_m(float(arrival_m), truth.heading_error_rad, velocity)
        outcome = judge(
            truth.goal_distance_m, truth.clearance_m, arrival_m, out_of_time, truth.cut_short
        )
        outcome[self.broken] = Outcome.DROPPED
        return outcome

    def _observe(self, robots: Array) -> None:
        self.readings = self.backend.readings()
        if static_map := self.backend.static_map:
            self.pipeline.map_origins = self.backend.localise()
            poses = pose_in(self.pipeline.map_origins, self.readings.pose)
            lidar, reach_m = self.robot.lidar, self._settings.observation.max_range_m
            self.readings = static_map.with_keep_out(self.readings, poses, lidar, reach_m)
        self.observations = self.observations.copy()  # The caller may still hold the last ones.
        for index, path in self.backend.paths.items():
            self.pipeline.follow(index, path)
        if len(robots):
            readings = self.readings if len(robots) == self.count else self.readings.of(robots)
            goals = np.column_stack([self.backend.goals, self.backend.headings])[robots]
            self.observations[robots] = self.pipeline.observe(readings, goals, robots)
        for index in self.backend.paths:
            self.backend.note_path_left(index, self.pipeline.path_left_m(index))
        for index, planner in enumerate(self.pipeline.global_planners):
            if planner.took_detour:
                self.backend.note_detour(index)

    def _reward_terms(self, before: GroundTruth, actions: Array, previous: Array) -> Array:
        settings = self._settings.reward
        after = self.ground_truth
        gained_m = progress_m(settings, before, after)
        terms = reward_terms(
            settings,
            gained_m,
            before,
            after,
            self.outcome,
            actions - previous,
            self.commands_sent,
            self._smoother.braked_mps,
            self.period_s,
        )
        terms[:, CAUTION_TERMS] *= self.caution
        if self._own_reward:
            step = Step(
                default=terms.sum(axis=1),
                progress_m=gained_m,
                goal_distance_m=after.goal_distance_m,
                clearance_m=after.clearance_m.clip(0, FARTHEST_CLEARANCE_M),
                sectors_m=self.pipeline.sectors_m,
                bearings_rad=self.pipeline.bearings_rad,
                velocity=self.readings.velocity,
                action=actions,
                previous_action=previous,
                arrived=self.outcome == Outcome.ARRIVAL,
                collided=self.outcome == Outcome.COLLISION,
                period_s=self.period_s,
            )
            terms[:] = 0
            terms[:, TERMS.index("own")] = self._own_reward(step)
        terms[self.void] = 0
        return terms

    def _measure(self, before: GroundTruth, commands: Array, terms: Array) -> None:
        after = self.ground_truth
        self._terms += terms
        self._path_m += np.hypot(*(after.pose - before.pose)[:, :2].T)
        np.minimum(self._clearance_m, after.clearance_m, out=self._clearance_m)
        self._command_changes += np.abs(commands - self._commands)
        self._commands[:] = commands
        self._personal_space_s += after.personal_space_s
        near_start = np.hypot(*(after.pose[:, :2] - self._starts).T) < _UNDER_WAY_M
        idle_so_far = self._idle_steps == self.steps - 1
        self._idle_steps += near_start & idle_so_far

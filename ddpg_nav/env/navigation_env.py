"""The RL environment, which is the same for every simulator and for a real robot."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import NamedTuple, Protocol

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.backend import Backend, BrokenStepError
from ddpg_nav.env.episode import DROVE_INTO, WALKED_INTO, EpisodeInfo, EpisodeResult
from ddpg_nav.env.own_reward import OwnReward, Step, nearest_people
from ddpg_nav.env.reward import CAUTION_TERMS, TERMS, progress_m, reward_terms
from ddpg_nav.env.snapshot import CUT_MPS
from ddpg_nav.env.termination import (
    ON_PATH_M,
    GroundTruth,
    Outcome,
    has_arrived,
    is_terminal,
    judge,
    time_limit_s,
)
from ddpg_nav.navigator.action import to_actions
from ddpg_nav.navigator.goals import Status
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.perception.footprint import FARTHEST_CLEARANCE_M, Footprint
from ddpg_nav.planner.stop_check import STANDING_MPS
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap
from ddpg_nav.util.kernels import NUMPY_KERNELS, Kernels

_UNDER_WAY_M = 0.1  # BARN starts its clock once the robot is this far from its start.


class StepResult(NamedTuple):
    """What `NavigationEnv.step` returns, with a row for each robot, in Gymnasium's order."""

    observations: Array
    rewards: Array
    terminated: Array
    truncated: Array


class Journal(Protocol):
    """Is told all that the first robot does, in order to publish or record it."""

    def began(self, episode: EpisodeInfo, navigator: Navigator) -> None:
        """Note a new episode, whose first readings the navigator has just taken in."""

    def stepped(self, navigator: Navigator, command: Array | None) -> None:
        """Note what the navigator last took in, and its command. The last step has no command."""

    def ended(self, result: EpisodeResult) -> None:
        """Note the end of the episode."""


class NavigationEnv:
    """A backend and a navigator, with a reward and the rules that end an episode.

    Every array has a row for each robot, and a real robot is a batch of one. The figures below
    are the default settings.

    Action
        Shape (robots, 2), from -1 to 1: the linear and the angular velocity over the robot's
        range, held for 0.2 s. The navigator ramps the command, and slows it by the stop check.
        Outside training, its look-ahead also corrects the command near people.
    Observation
        Shape (robots, 122), float32, within ±3: the gap to the body in each of 72 sectors (72),
        the danger of 37 manoeuvres among what moves (37), the planner's waypoints (6), the
        distance and bearing of its sub-goal (3), the velocity (2) and the previous action (2).
        See `observation.py`.
    Reward
        The sum of progress along the shortest free path, arrival, collision, time, nearness to
        obstacles and to people, reversing, straying from a given path, and what the stop check
        cut. See `reward.py`.
    Start
        In a simulator, at rest in free space, 1 to 10 m from a goal that it has a path to. A real
        robot starts where it stands, once it is sent a goal.
    End
        Terminated by contact, or by arrival: standing within 0.2 m, or at a goal with a heading
        within 5 cm and 3°. The navigator does that stopping, so in training it is enough to come
        within 0.2 m. Truncated at the time limit, when the navigator is stuck or stops short, or
        when the backend drops the episode. See `termination.py`.

    Call `reset`, then `step`, and `reset` again for the robots that have ended. Where robots share
    a Gazebo world, one that is reset spends some steps on getting to its start. Those are `void`.
    """

    ground_truth: GroundTruth

    def __init__(
        self,
        backend: Backend,
        settings: Settings,
        robot: Robot,
        journal: Journal | None = None,
        kernels: Kernels = NUMPY_KERNELS,
        planning: Executor | None = None,
    ) -> None:
        """A real robot makes its global plans in `planning`, so that no command waits for one."""
        self.backend = backend
        self.robot = robot
        self.count = count = backend.count
        self.period_s = settings.action.period_s
        self.navigator = navigator = Navigator(robot, settings, count, kernels)
        keep_costmap = settings.drive.keep_costmap
        navigator.routes.plan_on(backend.static_map, keep_costmap=keep_costmap, executor=planning)
        self.limits = navigator.limits
        self.standstill = to_actions(self.limits, np.zeros(2))  # The action that stands still.
        self.caution = 1.0  # Scales the costs of contact and nearness. Training may ramp it up.
        self.next_number = 0  # Of the episode that the next reset starts.
        self.observations = np.zeros((count, navigator.size), np.float32)
        self.outcome = np.zeros(count, int)
        self.broken = np.zeros(count, bool)  # The last step is void, and its episode dropped.
        self.void = np.zeros(count, bool)  # It was broken, or spent on getting to the start.
        # The last step reached a via. Its episode goes on, but a learner ends the return there:
        # with the way out counted in, no dead end would be worth entering.
        self.at_via = np.zeros(count, bool)
        self.steps = np.zeros(count, int)
        self.episodes: dict[int, EpisodeInfo] = {}  # By robot.

        self._settings = settings
        self._journal = journal
        self._own_reward = None
        if name := settings.parts.reward:
            self._own_reward = OwnReward(name, navigator.bearings_rad, self.period_s)
        self._footprint = Footprint(robot)
        self._limit_s = np.zeros(count)

        # These measure the running episodes.
        self._terms = np.zeros((count, len(TERMS)))
        self._starts = np.zeros((count, 2))
        self._path_m = np.zeros(count)
        self._clearance_m = np.zeros(count)
        self._commands = np.zeros((count, 2))
        self._command_changes = np.zeros((count, 2))
        self._personal_space_s = np.zeros(count)
        self._time_s = np.zeros(count)
        self._moving_s = np.zeros(count)  # Since the robot first left its start.
        self._speeds_mps = np.zeros(count)  # The higher of those before and after the last step.
        self._moving_gap_m = np.zeros(count)
        self._cuts = np.zeros(count, int)

    @property
    def has_new_goal(self) -> Array:
        """Whether each robot's observation is its first of the goal that it has now."""
        return self.navigator.steps == 1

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
        self._start(robots, [self.episodes[index].number for index in robots.tolist()])

    def step(self, actions: Array, on_command: Callable[[], None] = lambda: None) -> StepResult:
        """Drive for one control period. A robot that has ended keeps its outcome until reset.

        `on_command` is called once the navigator has chosen its commands, before they are driven.
        """
        navigator, journal = self.navigator, self._journal
        previous_actions = navigator.previous_action.copy()
        commands = navigator.command(actions)
        actions = navigator.previous_action.copy()
        was_placing = self.backend.placing
        running = (self.outcome == 0) & ~was_placing
        if journal and running[0]:
            journal.stepped(navigator, commands[0])
        on_command()

        self.broken[:] = False
        elapsed_s = self.period_s
        try:
            elapsed_s = self.backend.drive(commands, navigator.feedback)
        except BrokenStepError as error:
            self.broken[:] = error.robots
        self.void = self.broken | was_placing
        running |= self.broken & was_placing
        self.steps += ~was_placing
        if not self._settings.episode.max_steps:  # What a speed mask costs does not count.
            slowed_by = 1 - navigator.speed_limits_mps / self.limits.linear_mps
            self._limit_s += self.period_s * slowed_by
        before, self.ground_truth = self.ground_truth, self.backend.ground_truth()
        speeds_mps = np.abs(navigator.velocities[:, 0])
        self._observe(np.flatnonzero(running), elapsed_s)
        self._speeds_mps = np.maximum(speeds_mps, np.abs(navigator.velocities[:, 0]))

        self.outcome = np.where(running, self._judge(), self.outcome)
        ended = self.outcome > 0
        self.at_via = self.has_new_goal & running & ~ended
        if journal and running[0] and ended[0]:
            journal.stepped(navigator, None)
        for index in np.flatnonzero(running & ended).tolist():
            self.outcome[index] = self.backend.end(index, Outcome(self.outcome[index]))
        terms = self._reward_terms(before, actions, previous_actions)
        self._measure(before, commands, terms, elapsed_s * ~was_placing)
        if journal and running[0] and ended[0]:
            journal.ended(self.result(0))
        if was_placing.any():
            self._begin(np.flatnonzero(was_placing & ~self.backend.placing & ~self.broken))
        terminated = is_terminal(self.outcome)
        return StepResult(self.observations, terms.sum(axis=1), terminated, ended & ~terminated)

    def result(self, index: int) -> EpisodeResult:
        """Return the measures of one robot's episode."""
        episode = self.episodes[index]
        time_s = round(float(self._time_s[index]), 6)  # A sum of periods has rounding errors.
        linear_accel, turn_accel = self._command_changes[index] / max(time_s, self.period_s)
        truth, person_contact = self.ground_truth, ""
        if truth.person_gap_m[index] <= 0:
            person_contact = DROVE_INTO if truth.drove_into[index] else WALKED_INTO
        collided = self.outcome[index] == Outcome.COLLISION
        rests = self.navigator.status[index] == Status.ARRIVED and self.navigator.goals.stops[index]
        askew_rad = abs(float(wrap(truth.heading_error_rad[index])))
        return EpisodeResult(
            episode.number,
            episode.world,
            Outcome(self.outcome[index]),
            time_s=time_s,
            path_m=float(self._path_m[index]),
            shortest_m=episode.shortest_m,
            clearance_m=max(float(self._clearance_m[index]), 0.0),
            goal_distance_m=float(truth.goal_distance_m[index]),
            terms=dict(zip(TERMS, self._terms[index].tolist(), strict=True)),
            turn_accel_radps2=float(turn_accel),
            moving_s=round(float(self._moving_s[index]), 6),
            optimal_s=episode.optimal_s,
            linear_accel_mps2=float(linear_accel),
            personal_space_s=float(self._personal_space_s[index]) if episode.has_people else None,
            person_contact=person_contact,
            contact_mps=float(self._speeds_mps[index]) if collided else None,
            moving_gap_m=float(self._moving_gap_m[index]) if episode.has_people else None,
            rest_error_m=float(truth.goal_distance_m[index]) if rests else None,
            rest_error_rad=askew_rad if rests and np.isfinite(askew_rad) else None,
            cut_share=float(self._cuts[index] / max(self.steps[index], 1)),
        )

    def _start(self, robots: Array, numbers: Sequence[int]) -> None:
        settings = self._settings
        for index, number in zip(robots.tolist(), numbers, strict=True):
            onward = settings.episode.chain_goals and self.outcome[index] == Outcome.ARRIVAL
            self.episodes[index] = episode = self.backend.reset(index, number, onward=onward)
            usual_limit_s = time_limit_s(episode.timed_path_m, settings, self.robot)
            self._limit_s[index] = episode.time_limit_s or usual_limit_s
        self.outcome[robots] = self.steps[robots] = 0
        self._begin(robots[~self.backend.placing[robots]])

    def _begin(self, robots: Array) -> None:
        """Make the first observations of robots that stand at their starts."""
        is_onward = np.array([self.episodes[index].is_onward for index in robots.tolist()], bool)
        self.navigator.forget(robots[~is_onward])
        self.navigator.reset(robots)
        self.ground_truth = self.backend.ground_truth()
        self._terms[robots] = self._path_m[robots] = self._personal_space_s[robots] = 0
        self._commands[robots] = self._command_changes[robots] = 0
        self._time_s[robots] = self._moving_s[robots] = self._cuts[robots] = 0
        self._moving_gap_m[robots] = FARTHEST_CLEARANCE_M
        self._clearance_m[robots] = self.ground_truth.clearance_m[robots]
        self._starts[robots] = self.ground_truth.pose[robots, :2]
        self._observe(robots)
        if self._journal and 0 in robots:
            self._journal.began(self.episodes[0], self.navigator)

    def _observe(self, robots: Array, elapsed_s: float = 0.0) -> None:
        self.observations = self.observations.copy()  # The caller may still hold the last ones.
        if len(robots):
            readings, goals = self.backend.sense()
            self.observations[robots] = self.navigator.observe(readings, goals, robots, elapsed_s)

    def _judge(self) -> Array:
        if self.void.all():  # The navigator may have had no readings yet.
            return self.broken * int(Outcome.DROPPED)
        truth, navigator, goals = self.ground_truth, self.navigator, self.navigator.goals
        velocity = navigator.readings.velocity
        arrived = has_arrived(
            truth.goal_distance_m, truth.heading_error_rad, velocity, goals.tolerances, goals.stops
        )
        has_stopped = navigator.status == int(Status.ARRIVED)
        arrived &= has_stopped | ~goals.stops
        is_over = has_stopped | (self.steps * self.period_s >= self._limit_s)
        if self._settings.stops_at_goal:
            is_over |= (navigator.status == int(Status.STUCK)) | (truth.off_path_m > ON_PATH_M)
        outcome = judge(arrived, truth.clearance_m, is_over, truth.cut_short)
        outcome[self.broken] = Outcome.DROPPED
        return outcome

    def _reward_terms(self, before: GroundTruth, actions: Array, previous: Array) -> Array:
        settings = self._settings.reward
        after = self.ground_truth
        gained_m = progress_m(settings, before, after)
        collided = self.outcome == Outcome.COLLISION
        arrived = self.at_via | (self.outcome == Outcome.ARRIVAL)
        terms = reward_terms(
            settings,
            gained_m,
            before,
            after,
            arrived,
            collided,
            actions - previous,
            self.navigator.commands,
            self.navigator.braked_mps,
            self.period_s,
        )
        terms[:, CAUTION_TERMS] *= self.caution
        if self._own_reward:
            gaps_m, closing_mps = nearest_people(before, after, self._footprint, self.period_s)
            met = after.person_gap_m <= 0
            step = Step(
                default=terms.sum(axis=1),
                progress_m=gained_m,
                goal_distance_m=after.goal_distance_m,
                clearance_m=after.clearance_m.clip(0, FARTHEST_CLEARANCE_M),
                sectors_m=self.navigator.sectors_m,
                bearings_rad=self.navigator.bearings_rad,
                velocity=self.navigator.readings.velocity,
                action=actions,
                previous_action=previous,
                arrived=arrived,
                collided=collided,
                period_s=self.period_s,
                person_gaps_m=gaps_m,
                closing_mps=closing_mps,
                drove_into=met & after.drove_into,
                walked_into=met & ~after.drove_into,
            )
            terms[:] = 0
            terms[:, TERMS.index("own")] = self._own_reward(step)
        terms[self.void] = 0
        return terms

    def _measure(
        self, before: GroundTruth, commands: Array, terms: Array, elapsed_s: Array
    ) -> None:
        after = self.ground_truth
        self._terms += terms
        self._path_m += np.hypot(*(after.pose - before.pose)[:, :2].T)
        np.minimum(self._clearance_m, after.clearance_m, out=self._clearance_m)
        self._command_changes += np.abs(commands - self._commands)
        self._commands[:] = commands
        self._personal_space_s += after.personal_space_s
        moves = self._speeds_mps > STANDING_MPS
        np.minimum(self._moving_gap_m, after.person_gap_m, out=self._moving_gap_m, where=moves)
        self._cuts += self.navigator.braked_mps > CUT_MPS
        self._time_s += elapsed_s
        has_left = np.hypot(*(after.pose[:, :2] - self._starts).T) >= _UNDER_WAY_M
        self._moving_s += elapsed_s * (has_left | (self._moving_s > 0))

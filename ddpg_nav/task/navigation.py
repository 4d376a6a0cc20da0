"""The task played on a course: actions in; observations, rewards and outcomes out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.task.action import Limits
from ddpg_nav.task.course import BrokenStepError, Course, Leg
from ddpg_nav.task.observation import Kernels, Observer
from ddpg_nav.task.outcome import FARTHEST_CLEARANCE_M, Outcome, Standing, judge
from ddpg_nav.task.own_parts import OwnReward, Step, own_observation
from ddpg_nav.task.reward import TERMS, progress_m, reward_terms
from ddpg_nav.task.sensing import Senses

_UNDER_WAY_M = 0.1


@dataclass(frozen=True)
class Result:
    """One finished episode."""

    number: int
    world: str
    outcome: Outcome
    time_s: float
    path_m: float
    shortest_m: float
    clearance_m: float
    goal_distance_m: float
    terms: dict[str, float]
    turn_accel_radps2: float = 0.0  # The mean size of the change in the commanded turn rate.
    moving_s: float = 0.0  # Since it was first 0.1 m from its start.
    optimal_s: float = 0.0

    @property
    def spl(self) -> float:
        """Success weighted by path length. What was left to the goal counts as driven."""
        if self.outcome != Outcome.ARRIVAL:
            return 0.0
        return self.shortest_m / max(self.path_m + self.goal_distance_m, self.shortest_m, 1e-9)


class Journal(Protocol):
    """Is told all that the first robot does."""

    def began(self, leg: Leg, goal: Array) -> None: ...

    def commanded(self, senses: Senses, goal: Array, command: Array) -> None: ...

    def ended(self, result: Result) -> None: ...


class Navigation:
    """Call `begin` on every robot, then `step`, then `begin` again on those that have ended."""

    standing: Standing
    _senses: Senses

    def __init__(
        self,
        course: Course,
        settings: Settings,
        robot: Robot,
        journal: Journal | None = None,
        kernels: Kernels | None = None,
    ) -> None:
        self.course, self._journal = course, journal
        self.count = count = course.count
        self.robot, self.period_s = robot, settings.action.period_s
        self.next_number = 0
        self.observer = Observer(
            settings.observation,
            robot,
            count,
            kernels or Kernels(),
            own_observation(settings.parts.observation),
        )
        name = settings.parts.reward
        self._own_reward = (
            OwnReward(name, self.observer.bearings_rad, self.period_s) if name else None
        )
        self.observations = np.zeros((count, self.observer.size), np.float32)
        self.outcome = np.zeros(count, int)
        self.broken = np.zeros(count, bool)  # The last step is void, and the episode dropped.
        self.steps = np.zeros(count, int)
        self._settings = settings
        self.limits = Limits.of(robot, settings.action)
        reverse, forward = self.limits.reverse_mps, self.limits.linear_mps
        self.standstill = np.array([(reverse - forward) / (reverse + forward), 0])  # As an action.
        self._legs: dict[int, Leg] = {}
        self._step_limit = np.zeros(count, int)
        self._terms = np.zeros((count, len(TERMS)))
        self._path_m = np.zeros(count)
        self._clearance_m = np.zeros(count)
        self._turn_radps, self._turn_changes_radps, self._idle_steps = np.zeros((3, count))
        self._starts = np.zeros((count, 2))

    @property
    def senses(self) -> Senses:
        """What the last observations were made from."""
        return self._senses

    def begin(self, robots: Array | None = None) -> None:
        """Give these robots, or all, the next episodes."""
        robots = np.arange(self.count) if robots is None else robots
        first, self.next_number = self.next_number, self.next_number + len(robots)
        self._begin(robots, range(first, self.next_number))

    def begin_again(self, robots: Array) -> None:
        """Put these robots back at the start of the episodes that they had."""
        self._begin(robots, [self._legs[index].number for index in robots.tolist()])

    def _begin(self, robots: Array, numbers: Sequence[int]) -> None:
        for index, number in zip(robots.tolist(), numbers, strict=True):
            onward = self._settings.episode.chain_goals and self.outcome[index] == Outcome.ARRIVAL
            self._legs[index] = leg = self.course.begin(index, number, onward=onward)
            self._step_limit[index] = self._steps_allowed(leg)
            if self._journal and index == 0:
                self._journal.began(leg, self.course.goals[index])
        self.standing = self.course.standing()
        self.outcome[robots] = self.steps[robots] = self._terms[robots] = self._path_m[robots] = 0
        self._clearance_m[robots] = self.standing.clearance_m[robots]
        self._turn_radps[robots] = self._turn_changes_radps[robots] = self._idle_steps[robots] = 0
        self._starts[robots] = self.standing.pose[robots, :2]
        self.observer.reset(robots)
        self._observe(robots)

    def _observe(self, robots: Array) -> None:
        self._senses = self.course.senses()
        self.observations = self.observations.copy()  # The caller may still hold the last ones.
        if len(robots):
            senses = self._senses if len(robots) == self.count else self._senses.of(robots)
            self.observations[robots] = self.observer.observe(
                senses, self.course.goals[robots], robots
            )

    def _steps_allowed(self, leg: Leg) -> int:
        episode = self._settings.episode
        if leg.time_limit == "none":
            return episode.max_steps or np.iinfo(int).max
        unhurried_s = (
            0 if leg.time_limit == "fixed" else 3 * leg.shortest_m / self.limits.linear_mps
        )
        limit_s = max(episode.time_limit_s, unhurried_s)
        return episode.max_steps or math.ceil(limit_s / self.period_s - 1e-9)

    def step(self, actions: Array) -> Array:
        """Drive for one period and return the rewards. `observations` and `outcome` are renewed."""
        settings, before = self._settings, self.standing
        actions = np.clip(actions, -1, 1)
        commands, running = self.limits.commands(actions), self.outcome == 0
        if self._journal and running[0]:
            self._journal.commanded(self._senses, self.course.goals[0], commands[0])
        self.broken[:] = False
        try:
            self.course.drive(commands)
        except BrokenStepError as error:
            self.broken[:] = error.robots
        self.standing = after = self.course.standing()
        self.steps += 1
        judged = judge(after, self.steps, self._step_limit, settings.episode)
        judged[self.broken] = Outcome.DROPPED
        self.outcome = np.where(running, judged, self.outcome)
        previous = self.observer.previous_action.copy()
        self.observer.previous_action[:] = actions
        self._observe(np.flatnonzero(running))
        terms = self._reward_terms(before, actions, previous)
        self._terms += terms
        self._measure(before, commands)
        for index in np.flatnonzero(running & (self.outcome > 0)).tolist():
            self.course.end(index, Outcome(self.outcome[index]))
            if self._journal and index == 0:
                self._journal.ended(self.result(index))
        return terms.sum(axis=1)

    def _reward_terms(self, before: Standing, actions: Array, previous: Array) -> Array:
        settings, after, outcome = self._settings.reward, self.standing, self.outcome
        gained_m = progress_m(settings, before, after)
        terms = reward_terms(settings, gained_m, after, outcome, actions - previous, self.period_s)
        if self._own_reward:
            step = Step(
                terms.sum(axis=1),
                gained_m,
                after.goal_distance_m,
                after.clearance_m.clip(0, FARTHEST_CLEARANCE_M),
                self.observer.sectors_m,
                self.observer.bearings_rad,
                self._senses.velocity,
                actions,
                previous,
                outcome == Outcome.ARRIVAL,
                outcome == Outcome.COLLISION,
                self.period_s,
            )
            terms[:, :-1], terms[:, -1] = 0, self._own_reward(step)
        terms[self.broken] = 0
        return terms

    def _measure(self, before: Standing, commands: Array) -> None:
        after = self.standing
        self._path_m += np.hypot(*(after.pose - before.pose)[:, :2].T)
        np.minimum(self._clearance_m, after.clearance_m, out=self._clearance_m)
        self._turn_changes_radps += np.abs(commands[:, 1] - self._turn_radps)
        self._turn_radps[:] = commands[:, 1]
        near_start = np.hypot(*(after.pose[:, :2] - self._starts).T) < _UNDER_WAY_M
        self._idle_steps += near_start & (self._idle_steps == self.steps - 1)

    def result(self, index: int) -> Result:
        leg = self._legs[index]
        return Result(
            leg.number,
            leg.world,
            Outcome(self.outcome[index]),
            float(self.steps[index] * self.period_s),
            float(self._path_m[index]),
            leg.shortest_m,
            max(float(self._clearance_m[index]), 0.0),
            float(self.standing.goal_distance_m[index]),
            dict(zip(TERMS, self._terms[index].tolist(), strict=True)),
            float(self._turn_changes_radps[index] / max(self.steps[index], 1) / self.period_s),
            float((self.steps[index] - self._idle_steps[index]) * self.period_s),
            leg.optimal_s,
        )

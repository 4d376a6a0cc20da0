"""Judges one trial on a robot, by the rules of a simulator, whoever does the navigating."""

import math
from dataclasses import replace

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.config.trials import Trial
from ddpg_nav.task.frames import from_local, to_local
from ddpg_nav.task.navigation import Result
from ddpg_nav.task.outcome import Outcome, Standing, judge
from ddpg_nav.task.reward import TERMS

_STRIDE_M = 0.03  # The path is measured in strides, or a pose's jitter would add to it.


class Anchor:
    """Ties odometry to the frame of the trials, by a pose that is known in both."""

    def __init__(self, odometry: Array, pose: Array) -> None:
        self._odometry, self._pose = odometry.copy(), pose.copy()

    def position(self, odometry: Array) -> Array:
        return from_local(self._pose, to_local(self._odometry, odometry))

    def in_odometry(self, point: Array) -> Array:
        return from_local(self._odometry, to_local(self._pose, point))


class Referee:
    def __init__(
        self, number: int, trial: Trial, settings: Settings, robot: Robot, start: Array
    ) -> None:
        self._number, self._trial, self._settings = number, trial, settings
        self._shortest_m = trial.shortest_m or math.dist(trial.start[:2], trial.goal)
        unhurried_s = 3 * self._shortest_m / robot.max_linear_mps
        self._limit_s = max(settings.episode.time_limit_s, unhurried_s)
        self._position = self._mark = start
        self._path_m = self._time_s = self._turn_radps = self._turn_changes_radps = 0.0
        self._clearance_m = math.inf
        self.outcome = Outcome.RUNNING

    def watch(self, position: Array, clearance_m: float, turn_radps: float, time_s: float) -> None:
        """`time_s` counts from the goal's sending. `turn_radps` is the command on the wire."""
        self._position, self._time_s = position, time_s
        if (stride_m := math.dist(position, self._mark)) >= _STRIDE_M:
            self._path_m, self._mark = self._path_m + stride_m, position
        self._clearance_m = min(self._clearance_m, clearance_m)
        self._turn_changes_radps += abs(turn_radps - self._turn_radps)
        self._turn_radps = turn_radps
        distance_m = np.array([math.dist(position, self._trial.goal)])
        standing = Standing(position[None], distance_m, distance_m, np.array([clearance_m]))
        times_s = np.array([time_s]), np.array([self._limit_s])
        self.outcome = Outcome(judge(standing, *times_s, self._settings.episode)[0])

    def result(self, outcome: Outcome) -> Result:
        """With the outcome that the operator has confirmed. There is no reward."""
        result = Result(
            self._number,
            self._trial.name,
            outcome,
            self._time_s,
            self._path_m + math.dist(self._position, self._mark),
            self._shortest_m,
            self._clearance_m,
            math.dist(self._position, self._trial.goal),
            dict.fromkeys(TERMS, 0.0),
            self._turn_changes_radps / max(self._time_s, 1e-3),
        )
        return replace(result, clearance_m=0.0) if outcome == Outcome.COLLISION else result

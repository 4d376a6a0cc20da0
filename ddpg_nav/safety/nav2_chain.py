"""What Nav2's velocity smoother and collision monitor make of the commands that they are sent."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.util.arrays import Array

_INPUT_LASTS_S = 1.5  # The smoother repeats a command for 1 s, if no other comes.
_OUTPUT_LASTS_S = 0.5
# A closed-loop smoother adds the odometry's noise, up to these m/s and rad/s.
_TOLERANCE = np.array([0.05, 0.15])


class SmootherLimits(NamedTuple):
    """The parameters of Nav2's velocity smoother, each for the speed and for the turn."""

    min_velocity: tuple[float, float]  # In m/s and rad/s.
    max_velocity: tuple[float, float]
    max_decel: tuple[float, float]  # In m/s² and rad/s², negative.

    def within(self, command: Array) -> Array:
        """Slow a command along its arc, since the smoother would clamp each axis and bend it."""
        if not np.isfinite(command).all():  # The guard refuses it.
            return command
        clamped = command.clip(self.min_velocity, self.max_velocity)
        moves = clamped * command > 0  # An axis with a limit of 0 is dropped.
        return command * moves * (clamped[moves] / command[moves]).min(initial=1.0)

    def braked(self, robot: Robot) -> Robot:
        """Return the profile with no harder braking than the smoother lets through."""
        most = np.where(self.max_decel, np.abs(self.max_decel), np.inf)
        (forwards, turning), (backwards, _) = robot.braking(np.array([[1, 1], [-1, 1]])).clip(
            0, most
        )
        keys = ("linear_decel_mps2", "reverse_decel_mps2", "angular_decel_radps2")
        return robot.model_copy(update=dict(zip(keys, (forwards, backwards, turning), strict=True)))


class Nav2Chain:
    """Tells the commands at the base that came through Nav2 from those that a person sent.

    The smoother moves from its last output towards a recent input, and the collision monitor only
    slows that down. So a command outside the span of those and zero came from someone else.
    """

    def __init__(self) -> None:
        self._inputs: deque[tuple[float, Array]] = deque()
        self._explained = self._output = np.zeros(2)
        self._output_s = -math.inf

    def on_input(self, command: Array, now_s: float) -> None:
        """Take in a command for the smoother, in m/s and rad/s: the guard's or a recovery's."""
        self._inputs.append((now_s, command))
        while now_s - self._inputs[0][0] > _INPUT_LASTS_S:
            self._inputs.popleft()

    def on_output(self, command: Array, now_s: float) -> bool:
        """Take in a command at the base, and tell whether Nav2 can have made it of its inputs."""
        self._output, self._output_s = command, now_s
        span = np.array([np.zeros(2), self._explained, *(sent for _, sent in self._inputs)])
        possible = command.clip(span.min(axis=0), span.max(axis=0))
        is_explained = bool((np.abs(command - possible) <= _TOLERANCE).all())
        if is_explained:
            self._explained = possible
        return is_explained

    def output(self, now_s: float) -> Array | None:
        """Return the command that the base has, or None if it has had none lately."""
        is_usable = now_s - self._output_s < _OUTPUT_LASTS_S and np.isfinite(self._output).all()
        return self._output if is_usable else None

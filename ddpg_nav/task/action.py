"""Actions, from -1 to 1, become velocities that the robot can really drive."""

from dataclasses import dataclass

import numpy as np

from ddpg_nav.common import Array
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ActionSettings


@dataclass(frozen=True)
class Limits:
    linear_mps: float
    reverse_mps: float
    angular_radps: float
    wheel_mps: float
    half_track_m: float

    @classmethod
    def of(cls, robot: Robot, settings: ActionSettings) -> "Limits":
        linear = min(settings.max_linear_mps or np.inf, robot.max_linear_mps)
        return cls(
            linear,
            min(linear, robot.max_reverse_mps) if settings.reverse else 0.0,
            min(settings.max_angular_radps or np.inf, robot.max_angular_radps),
            robot.max_wheel_mps,
            robot.wheel_separation_m / 2,
        )

    def commands(self, actions: Array) -> Array:
        """Linear and angular velocity for each action."""
        half_span = (self.linear_mps + self.reverse_mps) / 2
        scaled = np.clip(actions, -1, 1).astype(float) * (half_span, self.angular_radps)
        scaled[..., 0] += half_span - self.reverse_mps
        return self.bound(scaled)

    def actions(self, commands: Array) -> Array:
        """The actions that ask for these velocities."""
        half_span = (self.linear_mps + self.reverse_mps) / 2
        return (commands - (half_span - self.reverse_mps, 0)) / (half_span, self.angular_radps)

    def bound(self, commands: Array) -> Array:
        """Commands within every limit.

        A base clips each wheel by itself, which bends the path. Slowing both keeps its shape.
        """
        commands = np.clip(
            commands,
            (-self.reverse_mps, -self.angular_radps),
            (self.linear_mps, self.angular_radps),
        )
        outer_wheel = np.abs(commands[..., :1]) + np.abs(commands[..., 1:]) * self.half_track_m
        return commands / np.maximum(outer_wheel / self.wheel_mps, 1)

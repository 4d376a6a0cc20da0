"""The velocities that a robot may be sent, by its profile and the settings."""

from dataclasses import dataclass

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ActionSettings
from ddpg_nav.util.arrays import Array


@dataclass(frozen=True)
class VelocityLimits:
    """The top speeds of a differential-drive robot, and of each of its wheels."""

    linear_mps: float
    reverse_mps: float
    angular_radps: float
    wheel_mps: float
    half_track_m: float
    # A linear action of -1 asks for this. It is above `reverse_mps` for a policy that was trained
    # on a robot that reverses faster.
    action_reverse_mps: float

    @classmethod
    def of(cls, robot: Robot, settings: ActionSettings) -> "VelocityLimits":
        """Return the profile's limits, lowered by any caps in the settings."""
        linear_mps = min(settings.max_linear_mps or np.inf, robot.max_linear_mps)
        asked_mps = (
            min(linear_mps, settings.reverse_mps or robot.max_reverse_mps) * settings.reverse
        )
        return cls(
            linear_mps,
            min(asked_mps, robot.max_reverse_mps),
            min(settings.max_angular_radps or np.inf, robot.max_angular_radps),
            robot.max_wheel_mps,
            robot.wheel_separation_m / 2,
            asked_mps,
        )

    def bound(self, commands: Array) -> Array:
        """Bring commands of shape (..., 2), in m/s and rad/s, within every limit.

        A base clips each wheel by itself, which bends the path. Slowing both keeps its shape.
        """
        lowest = (-self.reverse_mps, -self.angular_radps)
        commands = np.clip(commands, lowest, (self.linear_mps, self.angular_radps))
        outer_wheel_mps = np.abs(commands[..., :1]) + np.abs(commands[..., 1:]) * self.half_track_m
        return commands / np.maximum(outer_wheel_mps / self.wheel_mps, 1)


def speed_capped(commands: Array, max_speed_mps: float | Array) -> Array:
    """Slow commands of shape (..., 2) along their own arcs. A cap of 0 is none."""
    caps_mps = np.where(max_speed_mps, max_speed_mps, np.inf)
    return commands / np.maximum(np.abs(commands[..., :1]) / caps_mps, 1)

"""The action: two numbers from -1 to 1, which span the robot's linear and angular velocities."""

import numpy as np

from ddpg_nav.config.limits import VelocityLimits
from ddpg_nav.config.robot import Robot
from ddpg_nav.util.acceleration import largest_change
from ddpg_nav.util.arrays import Array


def scale_and_offset(limits: VelocityLimits) -> tuple[Array, Array]:
    """Return the two pairs for which `command = action * scale + offset`, in m/s and rad/s."""
    half_span_mps = (limits.linear_mps + limits.action_reverse_mps) / 2
    scale = np.array([half_span_mps, limits.angular_radps])
    return scale, np.array([half_span_mps - limits.action_reverse_mps, 0])


def to_commands(limits: VelocityLimits, actions: Array) -> Array:
    """Turn actions of shape (..., 2) into m/s and rad/s that the robot can really drive."""
    scale, offset = scale_and_offset(limits)
    return limits.bound(np.clip(actions, -1, 1) * scale + offset)


def to_actions(limits: VelocityLimits, commands: Array) -> Array:
    """Return the actions that ask for commands of shape (..., 2), in m/s and rad/s."""
    scale, offset = scale_and_offset(limits)
    return (commands - offset) / scale


def says_to_stand(commands: Array) -> Array:
    """Tell which commands of shape (..., 2) are zero. Creeping and the look-ahead obey those."""
    return np.abs(commands).max(axis=-1) < 1e-6


def ramped(robot: Robot, last: Array, commands: Array, period_s: float) -> Array:
    """Go from the `last` commands towards these, as far as the robot can speed up or brake.

    Both have shape (..., 2), in m/s and rad/s. The two parts of the change are cut alike, so the
    result lies between two commands that the wheels can drive.
    """
    accels = np.array([robot.linear_accel_mps2, robot.angular_accel_radps2])
    most = largest_change(last, commands, accels, robot.braking(last), period_s)
    share = np.min(most / np.maximum(np.abs(commands - last), 1e-12), axis=-1, keepdims=True)
    return np.where(share < 1, last + (commands - last) * share, commands)

"""Carries a policy over to a robot of another shape or speed, as the start of its training."""

from dataclasses import replace

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ObservationSettings, Settings
from ddpg_nav.navigator.observation import block_sizes
from ddpg_nav.perception.pooling import Pooling
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.policy.policy import Actor, Layout
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

_NOWHERE = -1


def transferred(policy: PolicyFile, settings: Settings, robot: Robot) -> PolicyFile:
    """Return the policy with its first layer rewired to the observation of these settings.

    Each weight goes to the input that means what its own did. Inputs that are new start with no
    weight. Velocities are shares of the robot's limits, so the last layer holds as it is.
    """
    if policy.actor.is_own or policy.layout.own_observation or settings.parts.observation:
        raise UserError(
            f"{policy.path} was trained for {policy.trained_for}. With an actor or an observation "
            f"of your own, it cannot be carried over to {robot.name}. Train without --policy."
        )
    old = policy.actor.weights["weight0"]
    layout = Layout(robot=robot, observation=settings.observation, action=settings.action)
    targets = _targets(policy.layout.observation, settings.observation, robot)
    new = np.zeros((len(old), layout.observation_size), old.dtype)
    np.add.at(new.T, targets[targets != _NOWHERE], old.T[targets != _NOWHERE])
    return replace(policy, layout=layout, actor=Actor(policy.actor.weights | {"weight0": new}))


def _targets(old: ObservationSettings, new: ObservationSettings, robot: Robot) -> Array:
    """Return for each value of the old observation its index in the new one, or `_NOWHERE`."""
    old_rad, new_rad = (Pooling(robot, each).bearings_rad for each in (old, new))
    nearest = np.cos(old_rad[:, None] - new_rad).argmax(axis=1)
    targets = [nearest + new.sectors * min(scan, new.history - 1) for scan in range(old.history)]

    (_, first), *blocks = block_sizes(new).items()
    for name, size in blocks:
        old_size = block_sizes(old)[name]
        targets.append(first + np.arange(size) if size == old_size else np.full(old_size, _NOWHERE))
        first += size
    return np.concatenate(targets)

"""A user's own reward. The fields of `Step` are public, and have a row for each robot."""

from dataclasses import dataclass

import numpy as np

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.user_code import SAMPLE_ROBOTS, call_on_batch, find


@dataclass(frozen=True)
class Step:
    """What `parts.reward` is given. Arrays have shape (robots,) unless they say otherwise."""

    default: Array  # Our own reward.
    progress_m: Array  # Gained on the goal in this step.
    goal_distance_m: Array  # In a straight line.
    clearance_m: Array  # The least gap between the body and an obstacle.
    sectors_m: Array  # Shape (robots, sectors): the nearest return in each.
    bearings_rad: Array  # Shape (sectors,).
    velocity: Array  # Shape (robots, 2): m/s and rad/s, from odometry.
    action: Array  # Shape (robots, 2), from -1 to 1.
    previous_action: Array
    arrived: Array
    collided: Array
    period_s: float


class OwnReward:
    """Calls the function that `parts.reward` names. It is tried at once, to show mistakes early."""

    def __init__(self, name: str, bearings_rad: Array, period_s: float) -> None:
        self._what = f"parts.reward = {name}"
        self._function = find(name, "parts.reward")
        values = np.linspace(0.1, 0.3, SAMPLE_ROBOTS)
        pairs = np.full((SAMPLE_ROBOTS, 2), 0.1)
        sample = Step(
            default=values,
            progress_m=values,
            goal_distance_m=values,
            clearance_m=values,
            sectors_m=np.ones((SAMPLE_ROBOTS, len(bearings_rad))),
            bearings_rad=bearings_rad,
            velocity=pairs,
            action=pairs,
            previous_action=pairs,
            arrived=np.array([False, False, True]),
            collided=np.array([True, False, False]),
            period_s=period_s,
        )
        self(sample)

    def __call__(self, step: Step) -> Array:
        """Return rewards of shape (robots,)."""
        return call_on_batch(self._what, self._function, step, ndim=1)

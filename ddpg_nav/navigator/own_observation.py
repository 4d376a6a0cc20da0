"""A user's own observation. The fields of `View` are public, and have a row for each robot."""

from dataclasses import dataclass

import numpy as np

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.user_code import SAMPLE_ROBOTS, call_on_batch, find


@dataclass(frozen=True)
class View:
    """What `parts.observation` is given. Fields that a reward's `Step` has too mean the same."""

    default: Array  # Shape (robots, size): our own observation.
    sectors_m: Array
    bearings_rad: Array
    goal: Array  # Shape (robots, 2): metres ahead and to the left. It is the planner's sub-goal.
    velocity: Array
    previous_action: Array


class OwnObservation:
    """Calls the function that `parts.observation` names."""

    def __init__(self, name: str) -> None:
        self._what = f"parts.observation = {name}"
        self._function = find(name, "parts.observation")
        self._size = 0

    def size_for(self, bearings_rad: Array, default_size: int) -> int:
        """Try the function, and return the size of its observations, which it must then keep."""
        pairs = np.full((SAMPLE_ROBOTS, 2), 0.1)
        sample = View(
            default=np.ones((SAMPLE_ROBOTS, default_size)),
            sectors_m=np.ones((SAMPLE_ROBOTS, len(bearings_rad))),
            bearings_rad=bearings_rad,
            goal=pairs,
            velocity=pairs,
            previous_action=pairs,
        )
        self._size = self(sample).shape[1]
        return self._size

    def __call__(self, view: View) -> Array:
        """Return observations of shape (robots, size)."""
        values = call_on_batch(self._what, self._function, view, ndim=2)
        size = values.shape[1]
        if self._size and size != self._size:
            raise UserError(f"{self._what} changed its size from {self._size} to {size}.")
        return values


def own_observation(name: str) -> OwnObservation | None:
    """Return the observation that `module:name` names, or None for an empty name."""
    return OwnObservation(name) if name else None

"""Whether a robot is still getting anywhere."""

import math

import numpy as np

from ddpg_nav.common import Array

_NEARER_M, _NEW_GROUND_M = 0.05, 0.75


class Progress:
    """It is, while it comes nearer to its goal or, on a way round, reaches new ground."""

    def __init__(self, now_s: float) -> None:
        self.last_s = now_s
        self._nearest_m, self._trail = math.inf, np.zeros((0, 2))

    def note(self, position: Array, goal_distance_m: float, now_s: float) -> None:
        if goal_distance_m < self._nearest_m - _NEARER_M:
            self._nearest_m, self.last_s = goal_distance_m, now_s
        if np.hypot(*(self._trail - position).T).min(initial=math.inf) > _NEW_GROUND_M:
            self._trail, self.last_s = np.vstack([self._trail, position]), now_s

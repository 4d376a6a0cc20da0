"""The stop check for one of the backend's own manoeuvres."""

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import GuardSettings
from ddpg_nav.planner.stop_check import StopCheck
from ddpg_nav.util.arrays import Array


class CollisionCheck:
    """Checks a command against the points around a robot that stands."""

    def __init__(self, robot: Robot, settings: GuardSettings) -> None:
        self._check, self._settings = StopCheck(robot), settings

    def safe(self, command: Array, points: Array, hidden: Array, _: list[Array]) -> Array:
        """Return the command, slowed. It never drives towards a `hidden` point."""
        if np.any(hidden[:, 0] * command[0] > 0):
            command = command * (0, 1)
        returns, settings = points[None] @ (1, 1j), self._settings
        around = *np.zeros((2, 1, 2)), returns, returns[:, :0]
        return self._check(command[None], *around, settings.margin_m, settings.lookahead_s)[0]

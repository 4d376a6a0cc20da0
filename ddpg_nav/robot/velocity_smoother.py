"""Turns the navigator's commands, of one a period, into the quicker stream that a base gets."""

import math

import numpy as np

from ddpg_nav.config.limits import VelocityLimits, speed_capped
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.navigator.action import ramped
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.log import logger

# A command below this share of the dead band is as good as zero.
_MEANT_SHARE = 1 / 3
# Any other is raised to at least this many times the dead band.
_DEAD_BAND_MARGIN = 1.1


class VelocitySmoother:
    """Ramps commands and lifts them out of the base's dead band, within every speed limit."""

    def __init__(self, robot: Robot, settings: Settings) -> None:
        self._robot, self._ramps = robot, settings.action.ramp
        self._limits = VelocityLimits.of(robot, settings.action)
        self._top_mps = min(settings.max_speed or math.inf, self._limits.linear_mps)
        self._last = np.zeros(2)
        self._told = ""
        if too_slow := self.too_slow():
            raise UserError(f"Not driving: {too_slow}. Raise the limit.")

    def too_slow(self, limit_mps: float = 0.0) -> str:
        """Say why the base cannot keep to this speed limit and to the settings', if it cannot."""
        top_mps = min(limit_mps or math.inf, self._top_mps)
        least_mps = self._robot.response.dead_band_mps
        if top_mps >= least_mps:
            return ""
        return (
            f"the speed limit is {top_mps:g} m/s, and the base cannot move so slowly, since its "
            f"dead band is {least_mps:g} m/s"
        )

    def stop(self) -> None:
        """Note that the base is stopped at once, so that the next ramp begins at rest."""
        self._last = np.zeros(2)

    def next(self, command: Array, elapsed_s: float, limit_mps: float) -> Array:
        """Return what to send for a command in m/s and rad/s. A `limit_mps` of 0 is no limit."""
        if too_slow := self.too_slow(limit_mps):
            command = self._last = np.zeros(2)
            if too_slow != self._told:
                logger.warning(f"The robot stands still: {too_slow}.")
        self._told = too_slow
        top_mps = min(limit_mps or math.inf, self._top_mps)
        command = speed_capped(command, top_mps)
        if self._ramps:
            command = ramped(self._robot, self._last, command, elapsed_s)
        self._last = command

        dead_band = self._robot.response.dead_band
        is_meant = np.abs(command) >= _MEANT_SHARE * dead_band
        raised = np.copysign(np.maximum(np.abs(command), _DEAD_BAND_MARGIN * dead_band), command)
        return speed_capped(self._limits.bound(np.where(is_meant, raised, command)), top_mps)

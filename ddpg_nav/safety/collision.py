"""Slows a command until the footprint's swept path is clear."""

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import GuardSettings
from ddpg_nav.perception.footprint import NEARLY_BLOCKED, Footprint
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local

_SAMPLES = 13  # Poses at which the path is checked.
_LEAST_GAP_M = 0.02  # Even out of a tight spot, nothing new may come nearer than this.
_TIGHT_TURN_RADPS = 0.6  # The fastest turn with an obstacle at the margin.
_TURN_RADPS_PER_M = 12.0  # What each further metre of clearance adds to that.
_LEAST_SPEED_MPS = 0.003  # Anything slower is sent as zero.


class CollisionCheck:
    """Checks commands against the points around a robot."""

    def __init__(self, robot: Robot, settings: GuardSettings) -> None:
        self._robot, self._settings, self._footprint = robot, settings, Footprint(robot)
        self.extra_lookahead_s = 0.0  # While the scans may not show the present.

    def free_share(self, command: Array, points: Array, starts: list[Array]) -> float:
        """Return the share of its speed at which a command leaves time to react and brake.

        `points` of shape (n, 2), and `starts`, the poses at which the command may take effect, are
        in the robot's frame.
        """
        robot, footprint, margin_m = self._robot, self._footprint, self._settings.margin_m
        braking_s = robot.stopping_s(command) / 2
        horizon_s = self._settings.lookahead_s + self.extra_lookahead_s + braking_s
        travel = command[None] * horizon_s
        reach_m = self.body_speed_mps(command) * horizon_s + margin_m
        share = 1.0
        for start in starts:
            local = to_local(start, points)
            gaps = footprint.gaps(local)
            near = gaps < reach_m
            if not near.any():
                continue
            # Where it is already too near, it may go on as long as it gets no nearer.
            allowed = np.minimum(gaps[near], np.clip(gaps.min(), _LEAST_GAP_M, margin_m))
            rows = np.zeros(len(allowed), int)
            shares = footprint.free_shares(travel, rows, local[near] @ (1, 1j), allowed, _SAMPLES)
            share = min(share, float(shares[0]))
        return share

    def safe(self, command: Array, points: Array, hidden: Array, starts: list[Array]) -> Array:
        """Return the command slowed along its arc or, if that is blocked, one of its two parts.

        It never drives towards a `hidden` point, which has passed into the lidar's blind zone.
        """
        footprint = self._footprint
        if not len(points) or not command.any():
            return command
        # Scan and pose are never paired exactly, and turning fast makes that error large.
        spare_m = max(footprint.gaps(points).min() - self._settings.margin_m, 0)
        top_turn_radps = _TIGHT_TURN_RADPS + _TURN_RADPS_PER_M * spare_m
        command = command * (top_turn_radps / max(abs(command[1]), top_turn_radps))
        in_line = hidden[np.abs(hidden[:, 1]) < footprint.half_width_m, 0]
        if np.any(in_line * command[0] > 0):
            command = command * (0, 1)

        best = command * self.free_share(command, points, starts)
        is_nearly_blocked = self.body_speed_mps(best) < NEARLY_BLOCKED * self.body_speed_mps(
            command
        )
        if command.all() and is_nearly_blocked:
            parts = (command * (0, 1), command * (1, 0))
            slowed = [part * self.free_share(part, points, starts) for part in parts]
            best = max([best, *slowed], key=self.body_speed_mps)
        return best if self.body_speed_mps(best) > _LEAST_SPEED_MPS else np.zeros(2)

    def body_speed_mps(self, command: Array) -> float:
        """Return the most that the body's fastest point moves at under a command."""
        return float(self._footprint.speed_mps(command))

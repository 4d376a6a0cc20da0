"""The brake, which slows a policy's command until the footprint's swept path is clear.

It is the guard's collision check, made on what the policy knows and for a whole batch. So a
policy trains with it, and meets nothing new when a guard slows it on the robot.
"""

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.env.pipeline import Pipeline
from ddpg_nav.perception.footprint import NEARLY_BLOCKED, Footprint, arc_ends
from ddpg_nav.perception.range_image import BIN_DIRECTIONS, NO_RETURN_M
from ddpg_nav.util.arrays import Array

_MARGIN_M = 0.025  # The gap that it keeps,
_MARGIN_S = 0.03  # plus what the body covers in this time, since wheels never follow exactly.
_IN_FLIGHT_S = 0.2  # The robot keeps its present velocity for this long, plus the profile's delays.
_SPARE_S = 0.2  # It wants a free path for this long, beyond one period and its braking.
_SAMPLES = 12  # Poses at which that path is checked. A corner could cut a post between fewer.
_FIRST_SAMPLES = 5  # The same for the start of the path, if the command takes effect at once.


class Brake:
    """Slows the commands of a batch of robots, and stops their reversing onto unknown ground."""

    def __init__(self, robot: Robot, period_s: float) -> None:
        self.footprint = Footprint(robot)
        self._robot = robot
        self._in_flight_s = _IN_FLIGHT_S + robot.response.delay_s + robot.response.time_constant_s
        self._lookahead_s = period_s + _SPARE_S

    def slowed(self, commands: Array, pipeline: Pipeline) -> Array:
        """Return each command slowed along its arc or, if that is blocked, one of its two parts.

        Commands have shape (robots, 2), in m/s and rad/s.
        """
        commands = self._on_known_ground(commands, pipeline)
        origins, turns = (
            each.astype(np.complex64)[:, None]
            for each in arc_ends(pipeline.velocities * self._in_flight_s)
        )
        now = np.minimum(pipeline.surroundings, NO_RETURN_M) * BIN_DIRECTIONS
        points = np.stack([now, (now - origins) * turns.conj()], axis=1)

        speed_mps = self.footprint.speed_mps
        margins_m = _MARGIN_M + _MARGIN_S * speed_mps(pipeline.velocities)
        best = self._slowed_along_arcs(commands, points, margins_m)
        blocked = np.flatnonzero(speed_mps(best) < NEARLY_BLOCKED * speed_mps(commands))
        for part in ((0, 1), (1, 0)) if len(blocked) else ():
            tried = self._slowed_along_arcs(
                commands[blocked] * part, points[blocked], margins_m[blocked]
            )
            is_better = speed_mps(tried) > speed_mps(best[blocked])
            best[blocked[is_better]] = tried[is_better]
        return best

    def _horizons_s(self, commands: Array) -> Array:
        return self._lookahead_s + self._robot.stopping_s(commands) / 2

    def _on_known_ground(self, commands: Array, pipeline: Pipeline) -> Array:
        reversing = np.flatnonzero(commands[:, 0] < 0)
        if not len(reversing):
            return commands
        room_m = pipeline.perception.room_behind_m(reversing, pipeline.poses[reversing])
        fastest_mps = room_m / (self._in_flight_s + self._horizons_s(commands[reversing]))
        commands = commands.copy()
        commands[reversing, 0] = np.maximum(commands[reversing, 0], -fastest_mps)
        return commands

    def _slowed_along_arcs(self, commands: Array, points: Array, margins_m: Array) -> Array:
        """`points` has shape (robots, 2, BINS): as seen now, and after the commands in flight."""
        travels = commands * self._lookahead_s
        at_once = self._free_shares(travels, points[:, 0], margins_m, _FIRST_SAMPLES)
        travels = commands * self._horizons_s(commands)[:, None]
        later = self._free_shares(travels, points[:, 1], margins_m, _SAMPLES)
        return commands * np.minimum(at_once, later)[:, None]

    def _free_shares(self, travels: Array, points: Array, margins_m: Array, samples: int) -> Array:
        gaps_m = self.footprint.gaps(points[..., None].view(np.float32))
        is_near = gaps_m < (self.footprint.speed_mps(travels) + margins_m)[:, None]
        rows = np.nonzero(is_near)[0]
        # Where it is already too near, it may go on as long as it gets no nearer.
        allowed_m = np.minimum(gaps_m[is_near], margins_m[rows])
        return self.footprint.free_shares(travels, rows, points[is_near], allowed_m, samples)

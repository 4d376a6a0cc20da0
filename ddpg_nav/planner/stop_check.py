"""The stop check, which slows commands until the robot can stop short of all that is in its way.

A policy's loop calls it for a batch of robots, and the guard calls it on its own reading of the
sensors. Points are complex numbers x + iy, in metres in the robot's frame.
"""

import numpy as np
from numpy.typing import ArrayLike

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import Footprint, arc_ends
from ddpg_nav.perception.seen_ground import sees_ahead
from ddpg_nav.util.arrays import Array

_SAMPLES = 12  # Poses at which a path is checked. A corner could cut a post between fewer.
_FIRST_SAMPLES = 5  # The same for the start of the path, if the command takes effect at once.
_LONG_STOP_S = 1.2  # A robot that takes longer to stop may leave its arc while it brakes.
_NEARLY_BLOCKED = 0.2  # Below this share of its speed, a command's two parts are tried alone.
_LEAST_SPEED_MPS = 0.003  # Anything slower becomes zero.


class StopCheck:
    """Slows the commands of a batch of robots. It keeps no state, and never raises a speed."""

    def __init__(self, robot: Robot) -> None:
        self._robot, self.footprint = robot, Footprint(robot)
        self._sees_ahead = sees_ahead(robot)

    def __call__(
        self,
        commands: Array,
        velocities: Array,
        in_flight: Array,
        returns: Array,
        unseen: Array,
        margins_m: ArrayLike,
        lookahead_s: float,
    ) -> Array:
        """Return each command slowed along its arc or, if that is blocked, one of its two parts.

        `commands` and the present `velocities` have shape (robots, 2), in m/s and rad/s.
        `in_flight` holds the metres and radians that each robot may still drive before its command
        takes effect. The body keeps `margins_m` from the `returns`, of shape (robots, n). It
        neither turns nor reverses over the edge of `unseen` ground, of shape (robots, m). The path
        must be free for `lookahead_s`, and then for the braking.
        """
        points = np.hstack([returns, unseen])
        origins, turns = (each.astype(np.complex64)[:, None] for each in arc_ends(in_flight))
        # The points as they lie now, and after the commands in flight.
        points = np.array([points, (points - origins) * turns.conj()], np.complex64)
        gaps_m = self.footprint.gaps(points[..., None].view(np.float32))
        is_unseen = np.arange(points.shape[-1]) >= returns.shape[1]
        kept_m = np.broadcast_to(margins_m, len(commands))[:, None] * ~is_unseen

        def along_arcs(rows: Array, wanted: Array) -> Array:
            # Driving straight ahead is the only way to see more, so unseen ground never stops it.
            goes_ahead = self._sees_ahead & (wanted[:, :1] > 0) & (wanted[:, 1:] == 0)
            counts = ~(is_unseen & goes_ahead)
            stopped_s = lookahead_s + self._robot.stopping_s(wanted)[:, None] / 2
            paths = [(0, wanted * lookahead_s, _FIRST_SAMPLES), (1, wanted * stopped_s, _SAMPLES)]
            if (coasting := self._coasting(wanted, velocities[rows], lookahead_s)).any():
                paths.append((1, coasting, 2 * _SAMPLES))
            shares = np.ones(len(rows))
            for start, travels, samples in paths:
                gaps, kept = gaps_m[start, rows], kept_m[rows]
                near = np.nonzero(
                    counts & (gaps - kept < self.footprint.speed_mps(travels)[:, None])
                )
                # Where it is already too near, it may go on as long as it gets no nearer.
                allowed_m, in_reach = np.minimum(gaps[near], kept[near]), points[start, rows][near]
                free = self.footprint.free_shares(travels, near[0], in_reach, allowed_m, samples)
                shares = np.minimum(shares, free)
            return wanted * shares[:, None]

        speed_mps = self.footprint.speed_mps
        best = along_arcs(np.arange(len(commands)), commands)
        is_blocked = speed_mps(best) < _NEARLY_BLOCKED * speed_mps(commands)
        blocked = np.flatnonzero(is_blocked & commands.all(axis=1))
        for part in ((0, 1), (1, 0)) if len(blocked) else ():
            tried = along_arcs(blocked, commands[blocked] * part)
            is_better = speed_mps(tried) > speed_mps(best[blocked])
            best[blocked[is_better]] = tried[is_better]
        return best * (speed_mps(best) > _LEAST_SPEED_MPS)[:, None]

    def _coasting(self, commands: Array, velocities: Array, lookahead_s: float) -> Array:
        """Return the metres and radians of a long stop, in which each part brakes by itself.

        A robot that is still faster than its command sets out at that speed.
        """
        fastest = np.where(np.abs(velocities) > np.abs(commands), velocities, commands)
        stops_s = np.abs(fastest) / self._robot.braking(fastest)
        is_long = stops_s.max(axis=1, keepdims=True) > _LONG_STOP_S
        return is_long * fastest * (lookahead_s + stops_s / 2)

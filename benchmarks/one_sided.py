"""Two scripted drivers that pass every obstacle on the same side, as demonstrators of a style."""

import numpy as np

from ddpg_nav.config.robot import load_robot
from ddpg_nav.perception.scan import returns
from ddpg_nav.util.frames import to_local, wrap

_HALF_WIDTH_M = 0.21  # Of the lane that must be free,
_LOOKAHEAD_M = 1.0  # for this far.
_SWEEP_RAD = np.radians(np.arange(0, 360, 3))


class Left:
    """Takes the first free heading, going counter-clockwise from the goal's."""

    period = 0.2
    side = 1

    def __init__(self):
        self._lidar = load_robot("burger").lidar

    def reset(self):
        pass

    def command(self, scan, pose, velocity, goal):
        ahead_m, left_m = to_local(np.array(pose), np.array(goal))
        headings = np.arctan2(left_m, ahead_m) + self.side * _SWEEP_RAD
        points = returns(scan, self._lidar) @ (1, 1j)
        in_lanes = points * np.exp(-1j * headings)[:, None]
        length_m = min(np.hypot(ahead_m, left_m), _LOOKAHEAD_M)
        blocks = (in_lanes.real > 0) & (in_lanes.real < length_m)
        blocks &= np.abs(in_lanes.imag) < _HALF_WIDTH_M
        heading = float(wrap(headings[blocks.sum(axis=1).argmin()]))
        return 0.2 * max(np.cos(heading), 0) ** 4, np.clip(1.5 * heading, -1.2, 1.2)


class Right(Left):
    """The mirror image."""

    side = -1

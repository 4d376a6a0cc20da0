"""A policy with no learning in it. Copy this file, and from its folder run:

ddpg-nav eval --policy my_policy:Beeline --world stage1
"""

import math


class Beeline:
    """Turns to the goal and drives at it, whatever is in the way."""

    period = 0.2

    def reset(self):
        """It has nothing to forget."""

    def command(self, scan, pose, velocity, goal):
        x, y, yaw = pose
        error_rad = math.remainder(math.atan2(goal[1] - y, goal[0] - x) - yaw, math.tau)
        return 0.2 * (abs(error_rad) < 0.5), 1.5 * error_rad

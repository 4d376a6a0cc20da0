"""Backing away, which frees a robot that stands wedged against something."""

from collections.abc import Callable

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import Footprint, arc_ends
from ddpg_nav.util.arrays import Array

# A robot is wedged if it has stood for this long, with less than `ROOM_M` around it.
WEDGED_S = 1.5
# It backs away until it has this much room.
ROOM_M = 0.1
# With less room than this at the start of a goal, as after a contact, it backs away at once.
STARTING_ROOM_M = 0.035
# It gives the actor another try after this long, with or without that room.
BACKING_S = 6.0
# The stop check stays on for this long afterwards, since the actor did not expect the move.
CHECKED_S = 3.0
# It backs away at these m/s and rad/s.
_GENTLE_MPS, _GENTLE_RADPS = 0.08, 0.6
# A move must gain this much room in a second to be worth making.
_LEAST_GAIN_M = 0.005
# A body has corners if it reaches this much farther than its sides do.
_CORNER_M = 0.02


def away_from(points: Array, robot: Robot, checked: Callable[[Array], Array]) -> Array:
    """Return the gentle command that gains most room. A robot that cannot reverse turns away.

    `points` are x + iy in metres, in the robot's frame. `checked` is the stop check, for commands
    of shape (n, 2) in m/s and rad/s.
    """
    footprint = Footprint(robot)
    turn_radps = 0.0 if _swings_unseen(robot) else _GENTLE_RADPS
    speeds = [speed for speed in (-min(_GENTLE_MPS, robot.max_reverse_mps), _GENTLE_MPS) if speed]
    moves = checked(np.array([(mps, side * turn_radps) for mps in speeds for side in (0, -1, 1)]))
    origins, turns = arc_ends(moves)
    afterwards = (points - origins[:, None]) * turns.conj()[:, None]
    rooms_m = footprint.gaps(afterwards[..., None].view(float)).min(axis=1)
    gaps_m = footprint.gaps(points[:, None].view(float))
    if rooms_m.max() > gaps_m.min() + _LEAST_GAIN_M:
        return moves[rooms_m.argmax()]
    return np.array([0.0, -np.copysign(turn_radps, points[gaps_m.argmin()].imag)])


def _swings_unseen(robot: Robot) -> bool:
    """Tell whether a turn may swing a corner where no lidar looks, and it can reverse instead.

    What it remembers there has drifted with the odometry, by as much as a wedged robot has room.
    """
    has_corners = robot.enclosing_radius_m > robot.half_width_m + _CORNER_M
    return has_corners and not robot.sees_all_round and robot.max_reverse_mps > 0

"""Backing away, which frees a robot that stands wedged against something."""

from collections.abc import Callable

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import Footprint, gaps_to, seen_after
from ddpg_nav.perception.range_image import points_in
from ddpg_nav.util.arrays import Array

# A robot is wedged if it has stood for this long, with less than `_ROOM_M` around it.
_WEDGED_S = 1.5
# It backs away until it has this much room.
_ROOM_M = 0.1
# With less room than this at the start of a goal, as after a contact, it backs away at once.
STARTING_ROOM_M = 0.035
# It gives the actor another try after this long, with or without that room.
_BACKING_S = 6.0
# The stop check stays on for this long afterwards, since the actor did not expect the move.
_CHECKED_S = 3.0
# It backs away at these m/s and rad/s.
_GENTLE_MPS, _GENTLE_RADPS = 0.08, 0.6
# A move is judged after each of these times in turn. Beside a door post, it gains only in the end.
_AHEAD_S = (1.0, 5.0)
# It must gain this much room to be worth making.
_LEAST_GAIN_M = 0.005
# A body has corners if it reaches this much farther than its sides do.
_CORNER_M = 0.02


class Backing:
    """Tells which robots of a batch are to back away, and how."""

    def __init__(self, robot: Robot, count: int, period_s: float) -> None:
        self._outline, self._period_s = Footprint(robot).outline, period_s
        self._turn_radps = 0.0 if _swings_unseen(robot) else _GENTLE_RADPS
        speeds = [mps for mps in (-min(_GENTLE_MPS, robot.max_reverse_mps), _GENTLE_MPS) if mps]
        turns = self._turn_radps * np.array([0, -1, 1])
        self._moves = np.array([(mps, radps) for mps in speeds for radps in turns])
        self._left_s = np.zeros(count)  # For how much longer each robot may back away.
        self._since_s = np.full(count, np.inf)  # Since each last did.

    @property
    def is_on(self) -> Array:
        """Whether each robot is backing away."""
        return self._left_s > 0

    @property
    def is_recent(self) -> Array:
        """Whether each is, or has only just stopped."""
        return self._since_s < _CHECKED_S

    def reset(self, robots: Array) -> None:
        """Make the robots of these indices ready for a new goal."""
        self._left_s[robots], self._since_s[robots] = 0, np.inf

    def update(
        self, robots: Array, images: Array, standing_s: Array, first: Array, may_stand: Array
    ) -> None:
        """Take in one step of the robots of these indices, with the range images around them.

        `first` is true at the first step to a goal. `may_stand` is true where standing is a part
        of the final approach.
        """
        was_on = self.is_on[robots]
        is_wedged = ((standing_s > _WEDGED_S) | first | was_on) & ~may_stand
        room_m = gaps_to(self._outline, points_in(images[is_wedged])).min(axis=1)
        is_wedged[is_wedged] = room_m <= np.where(first[is_wedged], STARTING_ROOM_M, _ROOM_M)
        left_s = np.where(was_on, self._left_s[robots] - self._period_s, _BACKING_S)
        self._left_s[robots] = is_wedged * left_s
        self._since_s[robots] += self._period_s
        self._since_s[self.is_on] = 0

    def command(self, image: Array, checked: Callable[[Array], Array]) -> Array:
        """Return the gentle command that gains most room. A robot that cannot reverse turns away.

        `checked` is the stop check, for commands of shape (n, 2) in m/s and rad/s.
        """
        points, moves = points_in(image), checked(self._moves)
        gaps_m = gaps_to(self._outline, points)
        for ahead_s in _AHEAD_S:
            after = (seen_after(points, *move * ahead_s) for move in moves)
            rooms_m = [gaps_to(self._outline, each).min() for each in after]
            if max(rooms_m) > gaps_m.min() + _LEAST_GAIN_M:
                return moves[np.argmax(rooms_m)]
        return np.array([0.0, -np.copysign(self._turn_radps, points[gaps_m.argmin()].imag)])


def _swings_unseen(robot: Robot) -> bool:
    """Tell whether a turn may swing a corner where no lidar looks, and it can reverse instead.

    What it remembers there has drifted with the odometry, by as much as a wedged robot has room.
    """
    has_corners = robot.enclosing_radius_m > robot.half_width_m + _CORNER_M
    return has_corners and not robot.sees_all_round and robot.max_reverse_mps > 0

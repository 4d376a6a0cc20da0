"""The progress checker, which tells for how long each robot has been getting nowhere."""

import numpy as np

from ddpg_nav.navigator.goals import is_standing
from ddpg_nav.util.arrays import Array

# It is progress to come this many metres nearer to the goal, or radians nearer to its heading.
_NEARER = (0.05, 0.1)
# On a detour, it is progress to get this far from everywhere that the robot has been.
_NEW_GROUND_M = 0.75
# After a stall of the first of these times, a robot counts as held up for the second.
_LONG_STALL_S, _HELD_UP_S = 2.0, 15.0


class Progress:
    """Times the stalls of a batch of robots. A pause in the steps does not count."""

    def __init__(self, count: int, period_s: float) -> None:
        self.stalled_s = np.zeros(count)  # Since each robot last made progress.
        self.standing_s = np.zeros(count)  # Since each last moved at all.
        self.held_up_s = np.zeros(count)  # For how much longer each counts as held up.
        self._period_s = period_s
        self._least_errors = np.full((count, 2), np.inf)
        self._trails = [np.zeros(0, complex)] * count
        self._last_marks = np.full(count, np.inf, complex)  # The newest point of each trail.

    def reset(self, robots: Array) -> None:
        """Count afresh for the robots of these indices."""
        self.stalled_s[robots] = self.standing_s[robots] = self.held_up_s[robots] = 0
        self._least_errors[robots] = self._last_marks[robots] = np.inf
        for index in robots.tolist():
            self._trails[index] = np.zeros(0, complex)

    def update(self, robots: Array, poses: Array, velocities: Array, errors: Array) -> None:
        """Take in one step of the robots of these indices.

        `errors` has shape (robots, 2): the metres left to drive, and the radians left to turn.
        The second is infinite until the robot turns to its goal's heading.
        """
        stands = is_standing(velocities)
        self.standing_s[robots] = np.where(stands, self.standing_s[robots] + self._period_s, 0)

        is_nearer = errors < self._least_errors[robots] - _NEARER
        self._least_errors[robots] = np.where(is_nearer, errors, self._least_errors[robots])
        progressed = is_nearer.any(axis=1)

        places = poses[:, 0] + 1j * poses[:, 1]
        for row in np.flatnonzero(np.abs(places - self._last_marks[robots]) > _NEW_GROUND_M):
            index, place = robots[row], places[row]
            if np.abs(self._trails[index] - place).min(initial=np.inf) > _NEW_GROUND_M:
                self._trails[index] = np.append(self._trails[index], place)
                self._last_marks[index] = place
                progressed[row] = True
        self.stalled_s[robots] = np.where(progressed, 0, self.stalled_s[robots] + self._period_s)
        self.held_up_s[robots] -= self._period_s
        self.held_up_s[robots[self.stalled_s[robots] > _LONG_STALL_S]] = _HELD_UP_S

"""Creeping, which takes a robot through a tight place that its actor hesitates at.

The robot turns to the free straight line that ends nearest to its sub-goal, and follows it slowly.
On open floor it never creeps, so that a score still shows whether the actor can drive.
Points are complex numbers x + iy, in metres in the robot's frame.
"""

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.navigator.brake import MARGIN_M
from ddpg_nav.perception.range_image import DIRECTIONS, points_in, ranges_to_discs, returns_of
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

# A robot creeps once it has made no progress for this long.
_STALL_S = 3.0
# It does so for this long.
_CREEPING_S = 6.0
# The actor then has at least this long for another try.
_RETRY_S = 3.0
# It leaves the driving to the actor while something moves this near, since it cannot dodge.
_MOVER_M = 3.0
# A place is tight if the body would pass within this of something, on its way to the sub-goal.
_TIGHT_M = 0.1
# It creeps at up to these m/s and rad/s.
_CREEP_MPS, _CREEP_RADPS = 0.3, 1.2
# It turns at this many rad/s for each radian that its heading is off.
_TURN_GAIN = 2.0
# It stands still while its heading is off by more than this.
_ALIGNED_RAD = 0.5
# A turn goes on for about this long before a new command takes effect, besides the profile's lag.
_DELAY_S = 0.25
# A line is at most this long.
_REACH_M = 0.7
# It keeps this gap from the returns, which is just what the stop check allows.
_GAP_M = MARGIN_M + 0.003
# It must end this much nearer for each radian that it is off the last one, or two would take turns.
_SWITCH_M = 0.05


class Creeping:
    """Tells which robots of a batch are to creep, and how. They must be able to turn anywhere."""

    def __init__(self, robot: Robot, count: int, period_s: float) -> None:
        self._radius_m, self._period_s = robot.enclosing_radius_m, period_s
        self._delay_s = _DELAY_S + robot.response.lag_s
        self._since_s = np.full(count, np.inf)  # Since each robot last began to creep.
        self._ways_rad = np.zeros(count)  # The headings of their lines, in the odometry frame.

    @property
    def is_on(self) -> Array:
        """Whether each robot is creeping."""
        return self._since_s < _CREEPING_S

    def reset(self, robots: Array) -> None:
        """Make the robots of these indices ready for a new goal."""
        self._since_s[robots] = np.inf

    def update(
        self,
        robots: Array,
        stalled_s: Array,
        yaws_rad: Array,
        subgoals: Array,
        images: Array,
        people: Array,
    ) -> None:
        """Take in one step of the robots of these indices. `people` are from `seen_from`."""
        self._since_s[robots] += self._period_s
        begins = (stalled_s > _STALL_S) & (self._since_s[robots] > _CREEPING_S + _RETRY_S)
        self._since_s[robots[begins]], self._ways_rad[robots[begins]] = 0, yaws_rad[begins]
        for row in np.flatnonzero(self.is_on[robots]):
            has_company = ((np.abs(people[row, :, 0]) < _MOVER_M) & (people[row, :, 1] != 0)).any()
            if has_company or not self._is_tight(images[row], subgoals[row]):
                self._since_s[robots[row]] = _CREEPING_S

    def _is_tight(self, image: Array, subgoal: complex) -> bool:
        along = points_in(image) * np.exp(-1j * np.angle(subgoal))
        apart_m = np.abs(along - along.real.clip(0, _REACH_M))
        return bool(apart_m.min() < self._radius_m + _TIGHT_M)

    def command(
        self, index: int, image: Array, subgoal: complex, yaw_rad: float, radps: float
    ) -> Array:
        """Return one robot's m/s and rad/s, from the range image around it and its last turn."""
        returns = returns_of(image, self._radius_m + _GAP_M + _REACH_M)
        # From within the gap, the robot may still move away.
        radii_m = np.minimum(self._radius_m + _GAP_M, np.abs(returns)[:, None] - 1e-3)
        free_m = ranges_to_discs(returns, radii_m).min(axis=0, initial=_REACH_M)
        lengths_m = (subgoal * DIRECTIONS.conjugate()).real.clip(0, free_m)
        costs_m = np.abs(lengths_m * DIRECTIONS - subgoal)
        bearings_rad = np.angle(DIRECTIONS)
        costs_m += _SWITCH_M * np.abs(wrap(yaw_rad + bearings_rad - self._ways_rad[index]))
        bearing_rad = bearings_rad[costs_m.argmin()]
        self._ways_rad[index] = yaw_rad + bearing_rad

        error_rad = bearing_rad - radps * self._delay_s
        mps = _CREEP_MPS * max(1 - abs(error_rad) / _ALIGNED_RAD, 0)
        return np.array([mps, np.clip(_TURN_GAIN * error_rad, -_CREEP_RADPS, _CREEP_RADPS)])

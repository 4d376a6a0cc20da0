"""The last seconds of a robot's motion, as its odometry tells it and as its commands do."""

import cmath
from collections import deque

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.scan_match import Bounds
from ddpg_nav.util.acceleration import largest_change
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

KEPT_S = 12.0
_SAMPLE_S = 0.04  # Faster odometry is thinned to this.
_LONGEST_STAMP_STEP_S = 1.0  # A longer one is a clock being set.

# How far a healthy base may stray from its commands.
_GAINS = np.array([[0.6], [1.25]])
_DEAD_BAND = (0.06, 0.25)  # It may ignore less than these m/s and rad/s, whatever its profile says.
_COMMAND_TIMEOUT_S = 0.5  # After this it may hold its last command, or stop.
_AT_REST = (0.02, 0.1)  # A base below these m/s and rad/s is acting on no command.
_COMMAND_LAGS_S = np.linspace(0, 0.6, 7)  # On top of the profile's response.

# How far healthy odometry may stray from the truth.
_SLACK_M = 0.015
_SLACK_RAD = 0.04
_DISTANCE_SHARE = 0.1  # Of the distance driven, in any direction.
_TURN_SHARE = 0.2  # Of the net turn. Skid steering is this bad.
_WEAVING_SHARE = 0.03  # Of all the turning, left and right.
_VEER_RAD_PER_M = 0.05

# The columns of a sample. All but the poses are sums since the history began.
_TIME = 0
_POSES = {"odometry": slice(1, 4), "commands": slice(4, 7)}  # With the yaw unwrapped.
_TRAVEL = slice(7, 9)  # Metres ahead and radians to the left, by odometry.
_LEAST = slice(9, 11)  # The same, at the least that the commands allow,
_MOST = slice(11, 13)  # and at the most.
_EFFORT = slice(13, 15)  # Metres and radians whichever way, by odometry or commands.


class MotionHistory:
    """Odometry and dead reckoning from commands, sampled together.

    Its time runs with the odometry's stamps. So messages that Wi-Fi has bunched up, and a
    simulator that runs slower than the wall clock, still give the true speeds.
    """

    def __init__(self, robot: Robot) -> None:
        response = robot.response
        self._gains = np.array([response.linear_gain, response.angular_gain])
        self._accels = np.array([robot.linear_accel_mps2, robot.angular_accel_radps2])
        self._braking = robot.braking
        self._dead_band = np.maximum(_DEAD_BAND, 1.2 * response.dead_band)
        self._lags_s = _COMMAND_LAGS_S * (1 + (response.delay_s + response.time_constant_s) / 0.6)
        self._samples: deque[Array] = deque(maxlen=round(KEPT_S / _SAMPLE_S))
        self._table: Array | None = None
        self._command = np.zeros(2)
        self._command_s = -np.inf
        self._velocity = np.zeros(2)  # What the commands have ramped up to.
        self._knows_command = False
        self._commanded_since_s = 0.0
        self.arrival_s = self.stamp_s = 0.0

    @property
    def time_s(self) -> float:
        """The time of the newest sample."""
        return float(self._samples[-1][_TIME]) if self._samples else 0.0

    def __bool__(self) -> bool:
        return bool(self._samples)

    def on_command(self, command: Array | None, now_s: float) -> None:
        """Take in the m/s and rad/s that the base was sent, or None if that is not known."""
        self._knows_command = command is not None
        self._command = np.zeros(2) if command is None else command * self._gains
        self._command_s = now_s

    def on_odometry(self, pose: Array, stamp_s: float, now_s: float) -> bool:
        """Take in a pose as x, y and yaw, and tell whether it made a new sample."""
        if not self._samples:
            sample = np.zeros(_EFFORT.stop)
            sample[_POSES["odometry"]] = pose
        else:
            step_s = stamp_s - self.stamp_s
            if not 0 < step_s < _LONGEST_STAMP_STEP_S:
                step_s = now_s - self.arrival_s
            if step_s < _SAMPLE_S:
                return False
            sample = self._advanced(pose, step_s, now_s)
        self._samples.append(sample)
        self._table = None
        self.arrival_s = now_s
        self.stamp_s = stamp_s
        return True

    def _advanced(self, pose: Array, step_s: float, now_s: float) -> Array:
        sample = self._samples[-1].copy()
        sample[_TIME] += step_s

        x, y, yaw = sample[_POSES["odometry"]].tolist()
        turn_rad = float(wrap(pose[2] - yaw))
        moved = complex(pose[0] - x, pose[1] - y) * cmath.rect(1, -yaw - turn_rad / 2)
        sample[_POSES["odometry"]] = pose[0], pose[1], yaw + turn_rad
        sample[_TRAVEL] += moved.real, turn_rad
        is_moving = any(np.abs([moved, turn_rad]) / step_s > _AT_REST)
        if is_moving and not self._knows_command:
            self._commanded_since_s = sample[_TIME]

        decels = self._braking(self._velocity)
        ramp = largest_change(self._velocity, self._command, self._accels, decels, step_s)
        self._velocity += np.clip(self._command - self._velocity, -ramp, ramp)
        asked = self._velocity * step_s
        heading = cmath.rect(1, sample[_POSES["commands"]][2] + asked[1] / 2)
        sample[_POSES["commands"]] += asked[0] * heading.real, asked[0] * heading.imag, asked[1]
        sample[_EFFORT] += np.maximum(np.abs(asked), (abs(moved), abs(turn_rad)))

        may_ignore = np.abs(self._command) < self._dead_band
        may_ignore |= now_s - self._command_s > _COMMAND_TIMEOUT_S
        allowed = [*(_GAINS * self._velocity), *(_GAINS * self._command)]
        allowed.append(np.where(may_ignore, 0, self._command))
        sample[_LEAST] += np.min(allowed, axis=0) * step_s
        sample[_MOST] += np.max(allowed, axis=0) * step_s
        return sample

    def _at(self, times_s: Array, columns: slice) -> Array:
        """Interpolate some columns, to shape (times, columns)."""
        if self._table is None:
            self._table = np.array(self._samples).T.copy()
        known_s = self._table[_TIME]
        return np.transpose([np.interp(times_s, known_s, row) for row in self._table[columns]])

    def effort_since(self, times_s: Array) -> Array:
        """Return the metres driven and the radians turned since each time, as (times, 2)."""
        return self._samples[-1][_EFFORT] - self._at(times_s, _EFFORT)

    def fastest_turn_radps(self, times_s: Array) -> float:
        """Return the fastest turn rate between any two of these ascending times."""
        yaws_rad = self._at(times_s, _POSES["odometry"])[:, 2]
        return float(np.abs(np.diff(yaws_rad) / np.diff(times_s)).max())

    def is_commanded_since(self, time_s: float) -> bool:
        """Tell whether all that the base has acted on since this time is known."""
        return bool(self._commanded_since_s <= time_s - self._lags_s[-1])

    def off_command(self, window_s: float) -> Array:
        """Return by how many metres and radians the odometry has lately left what was commanded."""
        start_s = self.time_s - window_s
        if not self.is_commanded_since(start_s):
            return np.zeros(2)
        travel = self._samples[-1][_TRAVEL] - self._at(np.array([start_s]), _TRAVEL)[0]
        ends_s, starts_s = self.time_s - self._lags_s, start_s - self._lags_s
        least = (self._at(ends_s, _LEAST) - self._at(starts_s, _LEAST)).min(axis=0)
        most = (self._at(ends_s, _MOST) - self._at(starts_s, _MOST)).max(axis=0)
        return np.abs(travel - np.clip(travel, least, most))

    def bounds(self, source: str, starts_s: Array, ends_s: Array, mount: Array) -> Bounds:
        """Bound a lidar's motion from any start to the matching end, by `odometry` or `commands`.

        `mount` is the lidar's x, y and yaw on the robot.
        """
        x, y, yaws_rad = self._at(np.concatenate([starts_s, ends_s]), _POSES[source]).T
        places = x + 1j * y + complex(mount[0], mount[1]) * np.exp(1j * yaws_rad)
        (start, end), (start_rad, end_rad) = places.reshape(2, -1), yaws_rad.reshape(2, -1)
        moved = (end - start) * np.exp(-1j * (start_rad + mount[2]))
        motions = np.column_stack([moved.real, moved.imag, end_rad - start_rad])

        first, last = self._at(np.array([starts_s.min(), ends_s.max()]), _EFFORT)
        distance_m = np.abs(moved).max()
        slack_m = _SLACK_M + _DISTANCE_SHARE * distance_m
        slack_rad = _SLACK_RAD + _VEER_RAD_PER_M * distance_m
        slack_rad += _TURN_SHARE * np.abs(motions[:, 2]).max() + _WEAVING_SHARE * (last - first)[1]
        slack = np.array([slack_m, slack_m, slack_rad])
        return Bounds(motions.min(axis=0) - slack, motions.max(axis=0) + slack)

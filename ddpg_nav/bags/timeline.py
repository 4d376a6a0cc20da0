"""Puts a bag's scans, odometry and commands on one clock, and leaves garbage poses out.

Time is bag time, which all streams share, except where a simulator ran faster or slower than the
wall clock: then it is the simulator's, so that speeds and delays are the robot's own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter

from ddpg_nav.bags.reading import FARTHEST_M, POSE, STAMP, TIME, VELOCITY, BagContents
from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.scan import mounted
from ddpg_nav.perception.self_filter import SelfFilter
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

SPEED_STEP_S = 0.2  # Speeds come from poses this far apart.
ROUNDING_S = 1e-6  # Times this close are the same time.
_JUMP_M = 1.0  # A pose this far from its neighbours was not driven to.
_FLICKER_M = 0.05  # Nor was one this far aside, if the next ones are back.
_FASTEST_MPS = 5.0  # A longer step is no jump if this speed explains it.
_LARGEST_TWIST = 20.0  # In m/s or rad/s. Anything larger is garbage.
_SILENCE_S = 60.0  # A longer gap means that a clock was set, or the recording paused.
_YEARS_S = 1e8  # A simulator's clock starts at zero, so it is years behind the recorder's.
_REAL_TIME_WITHIN = 0.02  # A real-time factor this near to 1 needs no correction.
_STEADY_LAG_S = 1.0  # Stamps are trusted if 95% of their lags are this near the median.
_SAME_CLOCK_AGE_S = (-0.3, 0.6)  # The usual age of scans that share the odometry's clock.
_OLDEST_STAMP_S = 1.5  # A single stamp that is farther off is wrong.


def latest(times_s: Array, values: Array, at_s: ArrayLike, before: float = np.nan) -> Array:
    """Return the newest row of `values` at each time, or `before` where there is none yet."""
    padded = np.concatenate([np.full((1, *values.shape[1:]), before), values])
    return padded[np.searchsorted(times_s, np.asarray(at_s) + 1e-9)]


def sample_times(start_s: float, end_s: float, step_s: float, data_s: Array) -> Array:
    """Return even times from start to end, but none in a long silence of `data_s`.

    A robot that sets its clock while recording leaves a silence of years.
    """
    samples = [np.zeros(0)]
    for run in np.split(data_s, np.flatnonzero(np.diff(data_s) > _SILENCE_S) + 1):
        if len(run):
            samples.append(np.arange(max(run[0], start_s), min(run[-1], end_s) + 1e-9, step_s))
    return np.concatenate(samples)


def forward_distances(before: Array, after: Array) -> Array:
    """Return the metres from each pose to its partner, along the heading half way between."""
    moves, headings = after - before, (after[:, 2] + before[:, 2]) / 2
    return moves[:, 0] * np.cos(headings) + moves[:, 1] * np.sin(headings)


@dataclass(frozen=True)
class Trajectory:
    """The valid poses of the odometry, one a row."""

    times_s: Array
    poses: Array  # x and y in metres, and the unwrapped yaw.
    velocities: Array  # The odometry's own twist, in m/s and rad/s.
    jumps: Array  # Whether the robot got there without driving.
    teleports: Array  # The jumps that our simulator made between episodes.
    travelled_m: Array

    def __len__(self) -> int:
        return len(self.times_s)

    def pose_at(self, times_s: ArrayLike) -> Array:
        """Return interpolated poses, of shape (..., 3)."""
        times_s = np.asarray(times_s)
        return np.stack([np.interp(times_s, self.times_s, axis) for axis in self._columns], -1)

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self.poses.T)  # Else each interpolation would copy them.

    def speeds(self, start_s: float, end_s: float) -> tuple[Array, Array]:
        """Return times, and the linear and angular velocity that the poses show around each.

        The odometry's own twist is often noisy, late or left at zero.
        """
        times_s = sample_times(start_s, end_s, SPEED_STEP_S, self.times_s)
        poses = self.pose_at(times_s)
        moves = np.column_stack([forward_distances(poses[:-1], poses[1:]), np.diff(poses[:, 2])])
        velocities = moves / np.diff(times_s)[:, None]
        jumps_begun = np.searchsorted(self.times_s[np.roll(self.jumps, -1)], times_s[1:])
        jumps_ended = np.searchsorted(self.times_s[self.jumps], times_s[:-1])
        driven = jumps_begun == jumps_ended
        return times_s[1:][driven] - SPEED_STEP_S / 2, velocities[driven]

    def between(self, start_s: float, end_s: float) -> slice:
        """Return the rows from start to end, both included."""
        return slice(*np.searchsorted(self.times_s, [start_s - ROUNDING_S, end_s + ROUNDING_S]))


@dataclass(eq=False)
class Drive:
    """What a robot was told, and where it went, on one clock."""

    track: Trajectory
    command_times_s: Array
    commands: Array  # Shape (n, 2), in m/s and rad/s.

    def commands_at(self, times_s: Array, timeout_s: float) -> Array:
        """Return the command in force at each time, on a base that stops after `timeout_s`."""
        sent_s = self.command_times_s
        commands = latest(sent_s, self.commands, times_s, before=0.0)
        commands[times_s - latest(sent_s, sent_s, times_s, before=0.0) > timeout_s] = 0
        return commands


class Timeline(Drive):
    """A bag's trajectory, commands and scans, with their times on one clock."""

    def __init__(self, bag: BagContents, warnings: list[str]) -> None:
        self.resets = _resets(bag)
        garbage = ~np.all(np.abs(bag.odometry[:, POSE]) < FARTHEST_M, axis=1)
        if not self.resets:  # A teleport would pass for an outlier.
            garbage[~garbage] = _outliers(bag.odometry[~garbage, POSE], _JUMP_M)
        self.garbage_poses = int(garbage.sum())
        if self.garbage_poses:
            warnings.append(f"{self.garbage_poses:,} garbage poses were left out.")
        odometry = bag.odometry[~garbage]
        self._set_clock(odometry, bag.start_s, warnings)
        self.end_s = float(self.clock(bag.duration_s))

        self.track = self._trajectory(odometry)
        self.path_length_m = float(self.track.travelled_m[-1]) if len(odometry) else None
        if not self.resets and (flickers := _outliers(odometry[:, POSE], _FLICKER_M)).any():
            self.track = self._trajectory(odometry[~flickers])
            warnings.append(
                f"The odometry flicks aside and back in {flickers.sum():,} pose(s). Only the "
                f"whole path's length counts them; without, it is "
                f"{self.track.travelled_m[-1]:,.2f} m."
            )
        if jumps := int(np.sum(self.track.jumps & ~self.track.teleports)):
            warnings.append(
                f"The odometry jumps {jumps} time(s); the path's length leaves that out."
            )

        self.command_times_s = self.clock(bag.commands[:, TIME])
        self.commands = bag.commands[:, 1:]
        self.raw_scans = [mounted(scan, *bag.mount) if bag.mount else scan for _, scan in bag.scans]
        self.scans = self.raw_scans  # Until `filter_scans` is told which robot it is.
        self.scan_arrivals_s = self.clock([time_s for time_s, _ in bag.scans])
        self.scan_times_s = self._when_scans_were_taken(warnings)

    def filter_scans(self, robot: Robot, warnings: list[str]) -> None:
        """Mask the robot's own parts and turn upside-down scans over, as driving does."""
        if self.resets:  # Our simulators show neither.
            return
        self_filter = SelfFilter(robot)
        self.scans = [self_filter(scan) for scan in self.raw_scans]
        if places := [f"({x_m:.2f}, {y_m:.2f})" for x_m, y_m, _ in self_filter.parts]:
            warnings.append(
                f"Returns inside the footprint of a {robot.name}, at {', '.join(places)} m, "
                "are taken for its own parts and left out."
            )

    def clock(self, bag_s: ArrayLike) -> Array:
        """Convert bag times to this timeline's."""
        times_s = np.asarray(bag_s, float)
        if not self._simulated:
            return times_s
        beyond_s = times_s - np.clip(times_s, self._bag_s[0], self._bag_s[-1])
        return np.interp(times_s, self._bag_s, self._stamps_s) + self._lag_s + beyond_s

    def scans_between(self, start_s: float, end_s: float) -> Array:
        """Tell for each scan whether it was taken from start to end, both included."""
        return (self.scan_times_s > start_s - ROUNDING_S) & (self.scan_times_s < end_s + ROUNDING_S)

    def _set_clock(self, odometry: Array, start_s: float, warnings: list[str]) -> None:
        self._bag_s, self._stamps_s = odometry[:, TIME], odometry[:, STAMP]
        self._lag_s = 0.0  # From a stamp to this timeline.
        self._simulated = self._uses_stamps = False
        gaps_s = np.diff(self._stamps_s)
        if len(odometry) < 3 or np.any(gaps_s < 0) or not gaps_s.any():
            return
        lags_s = self._bag_s - self._stamps_s
        factor = np.ptp(self._stamps_s) / max(np.ptp(self._bag_s), 1e-9)
        years_behind = start_s - self._stamps_s[0] > _YEARS_S
        # A robot that sets its clock on the way leaps ahead, which no simulator does.
        if years_behind and abs(factor - 1) > _REAL_TIME_WITHIN and gaps_s.max() < _SILENCE_S:
            self._lag_s = float(lags_s[0])
            self._simulated = self._uses_stamps = True
            warnings.append(f"A simulator ran at {factor:.2f} times real time. Times are its own.")
        else:  # Stamps are steadier than arrival times, where they keep pace with them.
            self._lag_s = float(np.median(lags_s))
            usual_s, worst_s = np.percentile(np.abs(lags_s - self._lag_s), [95, 100])
            self._uses_stamps = bool(usual_s < _STEADY_LAG_S and worst_s < _SILENCE_S)

    def _when_scans_were_taken(self, warnings: list[str]) -> Array:
        """Go by their stamps where those are on the odometry's clock, else by arrival."""
        arrivals_s = self.scan_arrivals_s
        if not self._uses_stamps or not self.scans:
            return arrivals_s
        stamps_s = np.array([scan.stamp for scan in self.scans]) + self._lag_s
        ages_s = arrivals_s - stamps_s
        skew_s = float(np.median(ages_s))
        if _SAME_CLOCK_AGE_S[0] < skew_s < _SAME_CLOCK_AGE_S[1]:
            return np.where(np.abs(ages_s) < _OLDEST_STAMP_S, stamps_s, arrivals_s - skew_s)
        warnings.append(
            f"Scans and odometry are stamped {abs(skew_s):,.1f} s apart, "
            "so they are paired by arrival."
        )
        return arrivals_s

    def _trajectory(self, odometry: Array) -> Trajectory:
        bag_s, poses = odometry[:, TIME].copy(), odometry[:, POSE].copy()
        times_s = odometry[:, STAMP] + self._lag_s if self._uses_stamps else bag_s
        steps = np.diff(poses, axis=0, prepend=poses[:1])
        poses[:, 2] = poses[:1, 2] + np.cumsum(wrap(steps[:, 2]))
        lengths_m = np.hypot(steps[:, 0], steps[:, 1])
        drivable_m = _FASTEST_MPS * np.diff(times_s, prepend=times_s[:1])
        teleports = np.zeros(len(poses), bool)
        for reset_s in self.resets:
            teleports[slice(*np.searchsorted(bag_s, reset_s, "right"))] = True
        jumps = teleports | (lengths_m > np.maximum(_JUMP_M, drivable_m))
        jumps[:1] = False
        twists = odometry[:, VELOCITY]
        twists = np.where(np.abs(twists) < _LARGEST_TWIST, twists, np.nan)
        return Trajectory(times_s, poses, twists, jumps, teleports, np.cumsum(lengths_m * ~jumps))


def _outliers(poses: Array, aside_m: float) -> Array:
    """Tell which poses lie this far from their neighbours, beyond what the speed explains."""
    if len(poses) < 3:
        return np.zeros(len(poses), bool)
    places = poses[:, :2]
    usual = np.column_stack([median_filter(axis, 9, mode="mirror") for axis in places.T])
    steps_m = np.hypot(*np.diff(places, axis=0, prepend=places[1:2]).T)
    usual_step_m = median_filter(steps_m, 15, mode="mirror")
    return np.hypot(*(places - usual).T) > aside_m + 4 * usual_step_m  # Half a window of steps.


def _resets(bag: BagContents) -> list[tuple[float, float]]:
    """Return the stretches of bag time in which our simulator set an episode up."""
    resets, before_s = [], -np.inf
    for time_s, entry in bag.journal:
        if entry["event"] == "begin" and entry["world"] != "real":
            resets.append((before_s, time_s))
        before_s = time_s
    return resets

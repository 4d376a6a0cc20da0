"""Puts a bag's odometry and commands on one clock, and leaves garbage poses out.

Time is bag time, which all streams share, except where a simulator ran faster or slower than the
wall clock: then it is the simulator's, so that speeds and delays are the robot's own.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter

from ddpg_nav.bags.reading import FARTHEST_M, POSE, STAMP, TIME, VELOCITY, Bag
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

SPEED_STEP_S = 0.2  # Speeds come from poses this far apart.
ROUNDING_S = 1e-6  # Times this close are the same time.
_TWIST_OVER_S = 0.1  # Where odometry has no twist, it is measured over this long.
_STEADY_SAMPLES = 5  # A second of speeds, so that a hiccup in the odometry is not the top speed.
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


def intervals(times_s: Array, happening: Array, joined_within_s: float = -np.inf) -> list[slice]:
    """Return the runs of true values in `happening`, joined over short interruptions."""
    where = np.flatnonzero(happening)
    breaks = (np.diff(where) > 1) & (np.diff(times_s[where]) > joined_within_s)
    runs = np.split(where, np.flatnonzero(breaks) + 1)
    return [slice(run[0], run[-1] + 1) for run in runs if len(run)]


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
        """Return interpolated poses, of shape (..., 3). With no odometry they are all zero."""
        times_s = np.asarray(times_s)
        if not len(self):
            return np.zeros((*times_s.shape, 3))
        return np.stack([np.interp(times_s, self.times_s, axis) for axis in self._columns], -1)

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self.poses.T)  # Else each interpolation would copy them.

    def velocities_over(self, from_s: Array, to_s: Array) -> Array:
        """Return the mean m/s and rad/s of each span, as (spans, 2), or NaN if it has a jump.

        They come from the poses, since the odometry's own twist is often noisy, late or zero.
        """
        before = self.pose_at(from_s)
        x_m, y_m, turns_rad = (self.pose_at(to_s) - before).T
        headings_rad = before[:, 2] + turns_rad / 2
        chords_m = x_m * np.cos(headings_rad) + y_m * np.sin(headings_rad)
        arcs_m = chords_m / np.sinc(np.clip(turns_rad, -2, 2) / (2 * np.pi))
        velocities = np.transpose([arcs_m, turns_rad] / np.maximum(to_s - from_s, 1e-3))
        jumps_begun = np.searchsorted(self.times_s[:-1][self.jumps[1:]], to_s, "right")
        jumps_ended = np.searchsorted(self.times_s[1:][self.jumps[1:]], from_s, "right")
        velocities[jumps_begun != jumps_ended] = np.nan
        return velocities

    def speeds(self, start_s: float = -np.inf, end_s: float = np.inf) -> tuple[Array, Array]:
        """Return even times, and the m/s and rad/s at which the robot drove around each."""
        times_s = sample_times(start_s, end_s, SPEED_STEP_S, self.times_s)
        velocities = self.velocities_over(times_s[:-1], times_s[1:])
        driven = np.isfinite(velocities[:, 0])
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


class Timeline(Drive):
    """A bag's trajectory and commands, with the clock that they are on."""

    def __init__(self, bag: Bag) -> None:
        self.bag, warnings = bag, bag.warnings
        self.resets = _resets(bag)
        garbage = ~np.all(np.abs(bag.odometry[:, POSE]) < FARTHEST_M, axis=1)
        if not self.resets:  # A teleport would pass for an outlier.
            garbage[~garbage] = _outliers(bag.odometry[~garbage, POSE], _JUMP_M)
        self.garbage_poses = int(garbage.sum())
        if self.garbage_poses:
            warnings.append(f"{self.garbage_poses:,} garbage poses were left out.")
        odometry = bag.odometry[~garbage]
        self._set_clock(odometry)
        self.end_s = float(self.clock(bag.duration_s))
        self.command_times_s, self.commands = self.clock(bag.commands[:, TIME]), bag.commands[:, 1:]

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

    def clock(self, bag_s: ArrayLike) -> Array:
        """Convert bag times to this timeline's."""
        times_s = np.asarray(bag_s, float)
        if not self._simulated:
            return times_s
        beyond_s = times_s - np.clip(times_s, self._bag_s[0], self._bag_s[-1])
        return np.interp(times_s, self._bag_s, self._stamps_s) + self._lag_s + beyond_s

    def when_taken(self, arrivals_s: Array, stamps_s: Array) -> Array:
        """Return when scans were taken: by stamps on the odometry's clock, or else by arrival."""
        if not self._uses_stamps or not len(arrivals_s):
            return arrivals_s
        stamps_s = stamps_s + self._lag_s
        ages_s = arrivals_s - stamps_s
        skew_s = float(np.median(ages_s))
        if _SAME_CLOCK_AGE_S[0] < skew_s < _SAME_CLOCK_AGE_S[1]:
            return np.where(np.abs(ages_s) < _OLDEST_STAMP_S, stamps_s, arrivals_s - skew_s)
        self.bag.warnings.append(
            f"Scans and odometry are stamped {abs(skew_s):,.1f} s apart, "
            "so they are paired by arrival."
        )
        return arrivals_s

    def _set_clock(self, odometry: Array) -> None:
        self._bag_s, self._stamps_s = odometry[:, TIME].copy(), odometry[:, STAMP].copy()
        self._lag_s = 0.0  # From a stamp to this timeline.
        self._simulated = self._uses_stamps = False
        gaps_s = np.diff(self._stamps_s)
        if len(odometry) < 3 or np.any(gaps_s < 0) or not gaps_s.any():
            return
        lags_s = self._bag_s - self._stamps_s
        factor = np.ptp(self._stamps_s) / max(np.ptp(self._bag_s), 1e-9)
        years_behind = self.bag.start_s - self._stamps_s[0] > _YEARS_S
        # A robot that sets its clock on the way leaps ahead, which no simulator does.
        if years_behind and abs(factor - 1) > _REAL_TIME_WITHIN and gaps_s.max() < _SILENCE_S:
            self._lag_s = float(lags_s[0])
            self._simulated = self._uses_stamps = True
            self.bag.warnings.append(
                f"A simulator ran at {factor:.2f} times real time. Times are its own."
            )
        else:  # Stamps are steadier than arrival times, where they keep pace with them.
            self._lag_s = float(np.median(lags_s))
            usual_s, worst_s = np.percentile(np.abs(lags_s - self._lag_s), [95, 100])
            self._uses_stamps = bool(usual_s < _STEADY_LAG_S and worst_s < _SILENCE_S)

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
        track = Trajectory(times_s, poses, twists, jumps, teleports, np.cumsum(lengths_m * ~jumps))
        if np.isnan(twists).all():  # As in TF.
            twists = np.nan_to_num(track.velocities_over(times_s - _TWIST_OVER_S, times_s))
        return replace(track, velocities=twists)


def steady(velocities: Array) -> Array:
    """Return the sizes of velocities (n, 2) from `Trajectory.speeds`, without short spikes."""
    return np.abs(median_filter(velocities, (_STEADY_SAMPLES, 1), mode="mirror"))


def _outliers(poses: Array, aside_m: float) -> Array:
    """Tell which poses lie this far from their neighbours, beyond what the speed explains."""
    if len(poses) < 3:
        return np.zeros(len(poses), bool)
    places = poses[:, :2]
    usual = np.column_stack([median_filter(axis, 9, mode="mirror") for axis in places.T])
    steps_m = np.hypot(*np.diff(places, axis=0, prepend=places[1:2]).T)
    usual_step_m = median_filter(steps_m, 15, mode="mirror")
    return np.hypot(*(places - usual).T) > aside_m + 4 * usual_step_m  # Half a window of steps.


def _resets(bag: Bag) -> list[tuple[float, float]]:
    """Return the stretches of bag time in which our simulator set an episode up."""
    resets, before_s = [], -np.inf
    for time_s, entry in bag.journal:
        if entry["event"] == "begin" and entry["world"] != "real":
            resets.append((before_s, time_s))
        before_s = time_s
    return resets

"""A bag's streams on one clock, with garbage poses left out.

Time is bag time, which all streams share, except where a simulator ran faster or slower than the
wall clock: then it is the simulator's, so that speeds and delays are the robot's own.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import median_filter

from ddpg_nav.bags.reading import Contents
from ddpg_nav.common import Array
from ddpg_nav.task.frames import wrap
from ddpg_nav.task.sensing import Scan, mounted

_JUMP_M = 1.0
_FASTEST_MPS = 5.0
_SILENCE_S = 60.0


@dataclass(frozen=True)
class Track:
    """Sound odometry."""

    times_s: Array
    poses: Array  # With the heading unwrapped.
    velocities: Array
    jumps: Array  # For each pose, whether the odometry leapt to it.
    travelled_m: Array

    def __len__(self) -> int:
        return len(self.times_s)

    def pose_at(self, times_s: ArrayLike) -> Array:
        return np.stack(
            [np.interp(np.asarray(times_s), self.times_s, column) for column in self._columns], -1
        )

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self.poses.T)

    def between(self, start_s: float, end_s: float) -> slice:
        return slice(
            np.searchsorted(self.times_s, start_s - 1e-6),
            np.searchsorted(self.times_s, end_s + 1e-6),
        )


def held(times_s: Array, values: Array, at_s: ArrayLike, before: float = np.nan) -> Array:
    """The newest row of `values` at each time."""
    padded = np.concatenate([np.full((1, *values.shape[1:]), before), values])
    return padded[np.searchsorted(times_s, np.asarray(at_s) + 1e-9)]


def _garbage(poses: Array) -> Array:
    wild = ~np.all(np.abs(poses) < 1e7, axis=1)
    rest = np.flatnonzero(~wild)
    if len(rest) > 2:
        usual = np.column_stack([median_filter(poses[rest, k], 9, mode="nearest") for k in (0, 1)])
        wild[rest] = np.hypot(*(poses[rest, :2] - usual).T) > _JUMP_M
    return wild


class Timeline:
    def __init__(self, bag: Contents, warnings: list[str]) -> None:
        garbage = _garbage(bag.odometry[:, 2:5])
        self.garbage_poses = int(garbage.sum())
        if self.garbage_poses:
            warnings.append(f"{self.garbage_poses:,} garbage poses were left out.")
        odometry = bag.odometry[~garbage]
        self._bag_s, self._stamps_s = odometry[:, 0], odometry[:, 1]
        rising = (
            len(odometry) > 2
            and np.all(np.diff(self._stamps_s) >= 0)
            and np.ptp(self._stamps_s) > 0
        )
        lags_s = self._bag_s - self._stamps_s
        self._lag_s = float(np.median(lags_s)) if rising else 0.0
        pace = np.ptp(self._stamps_s) / max(np.ptp(self._bag_s), 1e-9) if rising else 1.0
        self._simulated = bool(
            rising and abs(pace - 1) > 0.02 and bag.start_s - self._stamps_s[0] > 1e8
        )
        if self._simulated:
            self._lag_s = float(lags_s[0])
            warnings.append(f"A simulator ran at {pace:.2f} times real time. Times are its own.")
        # Stamps are steadier than arrival times, where they keep pace with them.
        self._stamped = self._simulated or bool(
            rising and np.percentile(np.abs(lags_s - self._lag_s), 95) < 1
        )

        self.end_s = float(self.clock(bag.duration_s))
        self.track = self._track(odometry)
        if count := int(self.track.jumps.sum()):
            warnings.append(
                f"The odometry jumps {count} time(s); the path's length leaves that out."
            )
        self.command_times_s, self.commands = self.clock(bag.commands[:, 0]), bag.commands[:, 1:]
        self.scans: list[Scan] = [
            mounted(scan, *bag.mount) if bag.mount else scan for _, scan in bag.scans
        ]
        arrivals_s = np.array([time_s for time_s, _ in bag.scans])
        self.scan_arrivals_s = self.scan_times_s = self.clock(arrivals_s)
        if self._stamped and self.scans:
            stamps_s = np.array([scan.stamp for scan in self.scans]) + self._lag_s
            skew_s = float(np.median(self.scan_arrivals_s - stamps_s))
            if (
                -0.3 < skew_s < 0.6
                and np.percentile(np.abs(self.scan_arrivals_s - stamps_s), 95) < 1.5
            ):
                self.scan_times_s = stamps_s
            else:
                warnings.append(
                    f"Scans and odometry are stamped {abs(skew_s):,.1f} s apart, "
                    "so they are paired by arrival."
                )

    def clock(self, bag_s: ArrayLike) -> Array:
        times_s = np.asarray(bag_s, float)
        if not self._simulated:
            return times_s
        beyond_s = times_s - np.clip(times_s, self._bag_s[0], self._bag_s[-1])
        return np.interp(times_s, self._bag_s, self._stamps_s) + self._lag_s + beyond_s

    def _track(self, odometry: Array) -> Track:
        times_s = odometry[:, 1] + self._lag_s if self._stamped else odometry[:, 0].copy()
        poses = odometry[:, 2:5].copy()
        steps = np.diff(poses, axis=0, prepend=poses[:1])
        steps[:, 2] = wrap(steps[:, 2])
        poses[:, 2] = poses[:1, 2] + np.cumsum(steps[:, 2])
        lengths_m = np.hypot(steps[:, 0], steps[:, 1])
        jumps = lengths_m > np.maximum(
            _JUMP_M, _FASTEST_MPS * np.diff(times_s, prepend=times_s[:1])
        )
        velocities = np.where(np.abs(odometry[:, 5:7]) < 20, odometry[:, 5:7], np.nan)
        return Track(times_s, poses, velocities, jumps, np.cumsum(lengths_m * ~jumps))


def sample_times(start_s: float, end_s: float, step_s: float, data_s: Array) -> Array:
    """Even times from start to end, but none in a long silence of `data_s`.

    A robot that sets its clock while recording leaves a silence of years.
    """
    breaks = np.flatnonzero(np.diff(data_s) > _SILENCE_S)
    spans = (
        zip(data_s[np.r_[0, breaks + 1]], data_s[np.r_[breaks, -1]], strict=True)
        if len(data_s)
        else []
    )
    runs = [
        np.arange(max(first, start_s), min(last, end_s) + 1e-9, step_s) for first, last in spans
    ]
    return np.concatenate([np.zeros(0), *runs])

"""Measures what each scan shows, how healthy the sensors were, and how the robot moved."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from ddpg_nav.bags.timeline import ROUNDING_S, SPEED_STEP_S, Timeline
from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.obstacles import CONTACT_MARGIN_M, NearbyObstacles
from ddpg_nav.perception.scan import is_valid, returns
from ddpg_nav.perception.scan_rules import nonsense_in
from ddpg_nav.util.arrays import Array

_REMEMBER_WITHIN_M = 0.15  # Farther than this, one scan tells the clearance, and much faster.
_LONGEST_DELAY_S = 5.0  # Stamps that are older on arrival are on another clock.
_TOP_SPEED_SAMPLES = 5  # A second of them, so that a hiccup in the odometry is not the top speed.


@dataclass(frozen=True)
class ScanMeasures:
    """One value for each scan. NaN where it has no return."""

    nearest_m: Array  # From the lidar, with the robot's own parts.
    clearance_m: Array  # From the footprint. Zero is contact.
    missing_share: Array  # Of the beams.
    unusable: Array  # Whether driving would refuse it.


def measure_scans(timeline: Timeline, robot: Robot) -> ScanMeasures:
    """Measure every scan. Clearance counts returns that have gone into the blind zone too."""
    nearest, clearance, missing = np.full((3, len(timeline.scans)), np.nan)
    unusable = np.zeros(len(timeline.scans), bool)
    obstacles = NearbyObstacles(robot)
    remembering = False
    track, times_s = timeline.track, timeline.scan_times_s
    poses = track.pose_at(times_s) if len(track) else None
    jumps_so_far = np.searchsorted(track.times_s[track.jumps], times_s + ROUNDING_S)
    for index, scan in enumerate(timeline.scans):
        if index and jumps_so_far[index] != jumps_so_far[index - 1]:
            obstacles.forget()
            remembering = False
        raw = timeline.raw_scans[index]
        ranges = np.asarray(raw.ranges)[is_valid(raw)]
        missing[index] = 1 - len(ranges) / max(np.size(raw.ranges), 1)
        nearest[index] = ranges.min() if len(ranges) else np.nan
        unusable[index] = nonsense_in(raw, robot.lidar.widest_blind_m) is not None
        if unusable[index]:
            continue
        gaps = obstacles.outside_body(returns(scan, robot.lidar))[1]
        if len(gaps) > 1:  # The nearest is passed over, as in driving: one return may be noise.
            clearance[index] = np.partition(gaps, 1)[1]
        if poses is not None and (remembering or clearance[index] < _REMEMBER_WITHIN_M):
            obstacles.add(scan, poses[index])
            remembered_m = obstacles.clearance_m(poses[index])
            remembering = remembered_m < _REMEMBER_WITHIN_M
            if remembering:
                clearance[index] = remembered_m
            else:
                obstacles.forget()
    clearance[clearance <= CONTACT_MARGIN_M] = 0
    return ScanMeasures(nearest, clearance, missing, unusable)


def least(values: Array) -> float | None:
    """Return the smallest finite value, if there is one."""
    known = values[np.isfinite(values)]
    return float(known.min()) if len(known) else None


def stream_health(
    arrivals_s: Array, stamps_s: Array | None, start_s: float
) -> dict[str, float | None]:
    """Return a topic's rate, jitter, longest gap and delay, from its arrivals in bag time."""
    health: dict[str, float | None] = {"messages": len(arrivals_s)}
    gaps_s = np.diff(arrivals_s)
    if not gaps_s.any():
        return health | dict.fromkeys(("rate_hz", "jitter_s", "longest_gap_s", "delay_s"))
    delay_s = np.inf if stamps_s is None else float(np.median(start_s - stamps_s + arrivals_s))
    return health | {
        "rate_hz": float(1 / gaps_s.mean()),
        "jitter_s": float(np.percentile(np.abs(gaps_s - np.median(gaps_s)), 95)),
        "longest_gap_s": float(gaps_s.max()),
        "delay_s": delay_s if abs(delay_s) < _LONGEST_DELAY_S else None,
    }


def measure_motion(
    timeline: Timeline, scans: ScanMeasures, start_s: float, end_s: float
) -> dict[str, float | None]:
    """Return the length, speeds, accelerations and least clearance of a stretch of the drive."""
    track = timeline.track
    length_m = mean_mps = top_mps = linear_mps2 = angular_radps2 = None
    if len(track):
        length_m = float(np.ptp(np.interp([start_s, end_s], track.times_s, track.travelled_m)))
        mean_mps = length_m / max(end_s - start_s, 1e-9)
        _, velocities = track.speeds(start_s, end_s)
        if len(velocities) > 1:
            steady_mps = median_filter(velocities[:, 0], _TOP_SPEED_SAMPLES, mode="mirror")
            top_mps = float(np.abs(steady_mps).max())
            accelerations = np.diff(velocities, axis=0) / SPEED_STEP_S
            linear_mps2, angular_radps2 = np.sqrt(np.mean(accelerations**2, axis=0)).tolist()
    return {
        "time_s": end_s - start_s,
        "path_length_m": length_m,
        "mean_speed_mps": mean_mps,
        "max_speed_mps": top_mps,
        "linear_accel_rms_mps2": linear_mps2,
        "angular_accel_rms_radps2": angular_radps2,
        "min_clearance_m": least(scans.clearance_m[timeline.scans_between(start_s, end_s)]),
    }

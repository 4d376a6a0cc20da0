"""Measures how the robot moved, and how healthy its sensors were, for `summary.json`."""

from typing import Any

import numpy as np

from ddpg_nav.bags.episodes import Episode
from ddpg_nav.bags.reading import STAMP, TIME
from ddpg_nav.bags.recording import Recording
from ddpg_nav.bags.timeline import SPEED_STEP_S, steady
from ddpg_nav.util.arrays import Array

_LONGEST_DELAY_S = 5.0  # Stamps that are older on arrival are on another clock.


def least(values: Array) -> float | None:
    """Return the smallest finite value, if there is one."""
    known = values[np.isfinite(values)]
    return float(known.min()) if len(known) else None


def measure_sensors(recording: Recording) -> dict[str, Any]:
    """Return the health of the topics for scan, odom and cmd_vel, or None for one that is empty."""
    bag, scans = recording.bag, recording.scans
    scan_arrivals_s = np.array([time_s for time_s, _ in bag.scans[bag.lidar_topics[0]]])
    health = {
        "scan": _health(scan_arrivals_s, scans.stamps_s - bag.start_s),
        "odom": _health(bag.odometry[:, TIME], bag.odometry[:, STAMP] - bag.start_s),
        "cmd_vel": _health(bag.commands[:, TIME], np.nan),
    }
    if health["scan"]:
        health["scan"]["missing_share"] = float(scans.missing_share.mean())
    return health


def _health(arrivals_s: Array, stamps_s: Array | float) -> dict[str, Any] | None:
    """Return a topic's rate, jitter, longest gap and delay. Both times are the bag's."""
    count, gaps_s = {"messages": len(arrivals_s)}, np.diff(arrivals_s)
    if not len(arrivals_s):
        return None
    if not gaps_s.any():
        return count | dict.fromkeys(("rate_hz", "jitter_s", "longest_gap_s", "delay_s"))
    delay_s = float(np.median(arrivals_s - stamps_s))
    return count | {
        "rate_hz": float(1 / gaps_s.mean()),
        "jitter_s": float(np.percentile(np.abs(gaps_s - np.median(gaps_s)), 95)),
        "longest_gap_s": float(gaps_s.max()),
        "delay_s": delay_s if abs(delay_s) < _LONGEST_DELAY_S else None,
    }


def measure_motion(recording: Recording, start_s: float, end_s: float) -> dict[str, float | None]:
    """Return the length, speeds, accelerations and least clearance of a stretch of the drive."""
    track, scans = recording.track, recording.scans
    length_m = mean_mps = top_mps = linear_mps2 = angular_radps2 = None
    if len(track):
        length_m = float(np.ptp(np.interp([start_s, end_s], track.times_s, track.travelled_m)))
        mean_mps = length_m / max(end_s - start_s, 1e-9)
    _, velocities = track.speeds(start_s, end_s)
    if len(velocities) > 1:
        top_mps = float(steady(velocities)[:, 0].max())
        accelerations = np.diff(velocities, axis=0) / SPEED_STEP_S
        linear_mps2, angular_radps2 = np.sqrt(np.mean(accelerations**2, axis=0)).tolist()
    return {
        "time_s": end_s - start_s,
        "path_length_m": length_m,
        "mean_speed_mps": mean_mps,
        "max_speed_mps": top_mps,
        "linear_accel_rms_mps2": linear_mps2,
        "angular_accel_rms_radps2": angular_radps2,
        "min_clearance_m": least(scans.clearance_m[scans.between(start_s, end_s)]),
    }


def measure_episode(recording: Recording, number: int, episode: Episode) -> dict[str, Any]:
    """Return an episode's goal, outcome and motion."""
    motion = measure_motion(recording, episode.start_s, episode.end_s)
    places = recording.track.pose_at([episode.start_s, episode.end_s])[:, :2]
    at_first_m, at_last_m = np.hypot(*(places - episode.goal).T).tolist()
    gained_m, length_m = max(at_first_m - at_last_m, 0), motion["path_length_m"]
    return {
        "episode": number,
        "source": episode.source,
        "start_s": episode.start_s,
        "goal": episode.goal.tolist(),
        "outcome": episode.outcome,
        "sensed_outcome": episode.sensed_outcome or None,
        "goal_distance_m": at_last_m,
        "efficiency": min(gained_m / length_m, 1.0) if length_m else None,
    } | motion

"""Turns a bag's episodes into control steps: what a policy would have been given at each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.bags.episodes import Episode
from ddpg_nav.bags.recording import Recording
from ddpg_nav.bags.timeline import latest, sample_times
from ddpg_nav.env import journal
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.perception.scan import SensorReadings, seen_from

_OLDEST_SCAN_S = 2.0  # No step is made on an older scan.


class Step(NamedTuple):
    """The readings and the goal at one moment, in the odometry frame, as a batch of one."""

    time_s: float
    readings: SensorReadings
    recorded: Any  # The command that the driver answered with, in m/s and rad/s, or NaN.
    goals: Goals
    elapsed_s: float  # Since the step before.


def is_journalled(episode: Episode, period_s: float) -> bool:
    """Tell whether the journal holds an episode's very steps, at this control period."""
    return bool(episode.begin.get("action")) and episode.begin["period_s"] == period_s


def steps_of(recording: Recording, episode: Episode, period_s: float) -> Iterator[Step]:
    """Yield exactly what the live policy was given, or else the readings once a period."""
    if not is_journalled(episode, period_s):
        yield from _sampled(recording, episode, period_s)
        return
    for time_s, step in episode.steps:
        readings = SensorReadings.of_one(journal.scan_of(step), step["pose"], step["velocity"])
        goals = journal.goals_of(step, episode.arrival_m)
        yield Step(time_s, readings, step["command"] or (np.nan, np.nan), goals, step["elapsed_s"])


def _sampled(recording: Recording, episode: Episode, period_s: float) -> Iterator[Step]:
    """Yield the newest usable scan and the pose. There is no step where the scans have stopped."""
    track, scans = recording.track, recording.scans
    usable = np.flatnonzero(~scans.unusable)
    arrivals_s = scans.arrivals_s[usable]
    start_s = max(episode.start_s, track.times_s[0])
    end_s = min(episode.end_s, track.times_s[-1])
    times_s = sample_times(start_s, end_s, period_s, arrivals_s)
    newest = np.searchsorted(arrivals_s, times_s + 1e-9) - 1
    fresh = times_s - arrivals_s[newest] < _OLDEST_SCAN_S
    times_s, indices = times_s[fresh], usable[newest[fresh]]
    poses, poses_then = track.pose_at(times_s), track.pose_at(scans.times_s[indices])
    velocities = np.nan_to_num(latest(track.times_s, track.velocities, times_s))
    # The command in force as a step begins answered an earlier one. A base may keep it for ever.
    commands = latest(recording.command_times_s, recording.commands, times_s + period_s / 2)
    goals = Goals.at(episode.goal, episode.arrival_m)
    elapsed_s, ages_s = np.diff(times_s, prepend=times_s[:1]), times_s - scans.times_s[indices]
    for k, index in enumerate(indices.tolist()):
        taken = scans.filtered[index], poses_then[k], recording.robot.lidar
        scan = seen_from(poses[k], *taken, float(ages_s[k]))
        readings = SensorReadings.of_one(scan, poses[k], velocities[k])
        yield Step(times_s[k], readings, commands[k], goals, elapsed_s[k])

"""Turns a bag's episodes into control steps: what a policy would have been given at each."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.bags.episodes import Episode
from ddpg_nav.bags.measures import ScanMeasures
from ddpg_nav.bags.timeline import Timeline, latest, sample_times
from ddpg_nav.config.robot import Robot
from ddpg_nav.env import journal
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.perception.scan import Scan, seen_from

_OLDEST_SCAN_S = 2.0  # No step is made on an older scan.


class Step(NamedTuple):
    """The readings and the goal at one moment, in the odometry frame."""

    time_s: float
    scan: Scan
    pose: Any  # These three are tuples from a journal, or else arrays.
    velocity: Any
    recorded: Any  # The command in the bag, in m/s and rad/s, or NaN.
    goals: Goals
    elapsed_s: float  # Since the step before.


class Steps:
    """The steps of a bag, at one control period."""

    def __init__(
        self, timeline: Timeline, scans: ScanMeasures, robot: Robot, period_s: float
    ) -> None:
        self._timeline = timeline
        self._robot = robot
        self._period_s = period_s
        self._usable = np.flatnonzero(~scans.unusable)

    def are_journalled(self, episode: Episode) -> bool:
        """Tell whether the journal holds an episode's very steps."""
        return bool(episode.begin.get("action")) and episode.begin["period_s"] == self._period_s

    def of(self, episode: Episode) -> list[Step]:
        """Return an episode's steps. There are none where the scans have stopped."""
        find = self._journalled if self.are_journalled(episode) else self._sampled
        return list(find(episode))

    def _journalled(self, episode: Episode) -> Iterator[Step]:
        """Yield exactly what the live policy was given."""
        for time_s, step in episode.steps:
            given = journal.scan_of(step), step["pose"], step["velocity"]
            command = step["command"] or (np.nan, np.nan)
            goals = journal.goals_of(step, episode.arrival_m)
            yield Step(time_s, *given, command, goals, step["elapsed_s"])

    def _sampled(self, episode: Episode) -> Iterator[Step]:
        """Yield the newest usable scan and the pose, once a period."""
        timeline, track = self._timeline, self._timeline.track
        arrivals_s = timeline.scan_arrivals_s[self._usable]
        start_s = max(episode.start_s, track.times_s[0])
        end_s = min(episode.end_s, track.times_s[-1])
        times_s = sample_times(start_s, end_s, self._period_s, arrivals_s)
        newest = np.searchsorted(arrivals_s, times_s + 1e-9) - 1
        fresh = times_s - arrivals_s[newest] < _OLDEST_SCAN_S
        times_s, indices = times_s[fresh], self._usable[newest[fresh]]
        poses, poses_then = track.pose_at(times_s), track.pose_at(timeline.scan_times_s[indices])
        velocities = latest(track.times_s, track.velocities, times_s)
        commands = latest(timeline.command_times_s, timeline.commands, times_s)
        goals = Goals.at(episode.goal, episode.arrival_m)
        elapsed_s = np.diff(times_s, prepend=times_s[:1])
        for k, index in enumerate(indices.tolist()):
            scan = seen_from(poses[k], timeline.scans[index], poses_then[k], self._robot.lidar)
            yield Step(times_s[k], scan, poses[k], velocities[k], commands[k], goals, elapsed_s[k])

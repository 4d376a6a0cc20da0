"""Turns a bag's episodes into control steps: what a policy would have been given at each."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.bags.episodes import Episode
from ddpg_nav.bags.measures import ScanMeasures
from ddpg_nav.bags.timeline import Timeline, latest, sample_times
from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.scan import Scan, seen_from

_OLDEST_SCAN_S = 2.0  # No step is made on an older scan.


class Step(NamedTuple):
    """The readings and the goal at one moment, in the odometry frame."""

    time_s: float
    scan: Scan
    pose: Any  # These four are tuples from a journal, or else arrays.
    velocity: Any
    goal: Any
    recorded: Any  # The command in the bag, in m/s and rad/s.


class Steps:
    """The steps of a bag, at one control period."""

    def __init__(
        self, timeline: Timeline, scans: ScanMeasures, robot: Robot, period_s: float
    ) -> None:
        self._timeline = timeline
        self._robot = robot
        self._period_s = period_s
        self._usable = np.flatnonzero(~scans.unusable)
        self._by_stamp: dict[float | None, list[int]] = defaultdict(list)
        for index, scan in enumerate(timeline.scans):
            self._by_stamp[scan.stamp].append(index)

    def are_journalled(self, episode: Episode) -> bool:
        """Tell whether the journal holds an episode's very steps."""
        return episode.begin.get("period_s") == self._period_s

    def of(self, episode: Episode) -> list[Step]:
        """Return an episode's steps. There are none where the scans have stopped."""
        find = self._journalled if self.are_journalled(episode) else self._sampled
        return list(find(episode))

    def _journalled(self, episode: Episode) -> Iterator[Step]:
        """Yield exactly what the live policy was given."""
        arrivals_s = self._timeline.scan_arrivals_s
        for time_s, step in episode.steps:
            if same := self._by_stamp.get(step["scan_stamp"]):
                index = max((i for i in same if arrivals_s[i] <= time_s), default=same[0])
                header = {key: step[key] for key in ("angle_min", "angle_increment", "mount")}
                scan = replace(self._timeline.scans[index], **header)
                given = step["pose"], step["velocity"], step["goal"]
                yield Step(time_s, scan, *given, step["command"])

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
        for k, index in enumerate(indices.tolist()):
            scan = seen_from(poses[k], timeline.scans[index], poses_then[k], self._robot.lidar)
            yield Step(times_s[k], scan, poses[k], velocities[k], episode.goal, commands[k])

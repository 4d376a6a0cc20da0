"""Splits a bag into episodes, by our journal, by the goals in it, or by a goal that is given."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from ddpg_nav.bags.recording import Recording
from ddpg_nav.bags.tf_buffer import BASE_FRAMES
from ddpg_nav.bags.timeline import ROUNDING_S, SPEED_STEP_S, latest
from ddpg_nav.config.settings import DEFAULT_ARRIVAL_M
from ddpg_nav.env.termination import Outcome, has_arrived, judge
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import from_local

NAV2_ARRIVAL_M = 0.25  # Nav2's default `xy_goal_tolerance`.
_ODOMETRY_ERROR_M = 0.02  # Between odometry and the truth that our simulator judged by.
_AFTER_START_S = 1e-3  # The scan at the very start may still show the last episode's contact.


@dataclass
class Episode:
    """One drive towards a goal, with its times on the timeline's clock."""

    source: str  # Where the goal came from.
    start_s: float
    end_s: float
    goal: Array  # In the odometry frame.
    arrival_m: float
    outcome: str = "unfinished"
    sensed_outcome: str = ""  # What scans and odometry alone say; a journal may know better.
    begin: dict[str, Any] = field(default_factory=dict)  # Its journal's entries, if any.
    steps: list[tuple[float, dict[str, Any]]] = field(default_factory=list)

    @property
    def teleported(self) -> bool:
        """Whether one of our simulators placed the robot at its start."""
        return self.begin.get("world", "real") != "real"


def find_episodes(recording: Recording, goal: Array | None = None) -> list[Episode]:
    """Return the bag's episodes, each with its outcome. A given `goal` makes the bag just one."""
    if not len(recording.track):
        if goal is not None:
            recording.bag.warnings.append("--goal has no effect, since the bag has no odometry.")
        return []
    if goal is not None:
        episodes = [Episode("--goal", 0.0, recording.end_s, goal, DEFAULT_ARRIVAL_M)]
    else:
        episodes = _from_journal(recording) or _from_goals(recording)
    for episode in episodes:
        episode.sensed_outcome, end_s = _sense_outcome(episode, recording)
        if not episode.begin:
            episode.outcome = episode.sensed_outcome or episode.outcome
            episode.end_s = end_s
    return episodes


def _from_journal(recording: Recording) -> list[Episode]:
    episodes: list[Episode] = []
    for bag_s, entry in recording.bag.journal:
        time_s = float(recording.clock(bag_s))
        if entry["event"] == "begin":
            goal, arrival_m = np.array(entry["goal"]), entry["arrival_m"]
            episodes.append(Episode("journal", time_s, time_s, goal, arrival_m, begin=entry))
        elif episodes and episodes[-1].outcome == "unfinished":
            episodes[-1].end_s = time_s
            if entry["event"] == "end":
                episodes[-1].outcome = entry["outcome"]
            else:
                episodes[-1].steps.append((time_s, entry))
    return episodes


def _from_goals(recording: Recording) -> list[Episode]:
    bag, episodes = recording.bag, []
    # A goal that is sent again and again is one goal.
    goals = [next(same) for _, same in groupby(bag.goals, lambda goal: (goal.frame, *goal.point))]
    for index, (sent_s, frame, point) in enumerate(goals):
        until_s = goals[index + 1].time_s if index + 1 < len(goals) else bag.duration_s
        start_s, end_s = recording.clock([sent_s, until_s]).tolist()
        if frame in ("", bag.odom_frame):
            goal = point
        elif frame.endswith(BASE_FRAMES):
            goal = from_local(recording.track.pose_at(start_s), point)
        elif link := bag.tf.pose(bag.odom_frame, frame, until_s):
            goal = from_local(link[0], point)  # By the localisation at the end, when it matters.
        else:
            bag.warnings.append(
                f"Goals in '{frame}' are left out: no TF leads to '{bag.odom_frame}'."
            )
            continue
        outcome = "dropped" if until_s < bag.duration_s else "unfinished"
        episodes.append(Episode("goal_pose", start_s, end_s, goal, NAV2_ARRIVAL_M, outcome))
    return episodes


def _sense_outcome(episode: Episode, recording: Recording) -> tuple[str, float]:
    """Judge each pose and scan as a live run would. Return the first outcome, and its time."""
    track, scans = recording.track, recording.scans
    during = track.between(episode.start_s, episode.end_s)
    pose_times_s = track.times_s[during]
    velocities = track.velocities_over(pose_times_s, pose_times_s + SPEED_STEP_S)
    distances_m = np.hypot(*(track.poses[during, :2] - episode.goal).T)
    tolerances = (episode.arrival_m + (_ODOMETRY_ERROR_M if episode.begin else 0.0), np.pi)
    # A simulator moves the robot as soon as it has stopped.
    stops = not episode.teleported
    arrived = has_arrived(distances_m, np.nan, velocities, tolerances, stops)
    taken = np.flatnonzero(scans.between(episode.start_s + _AFTER_START_S, episode.end_s))
    taken = taken[np.argsort(scans.times_s[taken])]
    scan_times_s = scans.times_s[taken]

    times_s = np.union1d(pose_times_s, scan_times_s)
    outcomes = judge(
        arrived=latest(pose_times_s, arrived, times_s, before=False),
        clearance_m=latest(scan_times_s, scans.clearance_m[taken], times_s),
    )
    ended = np.flatnonzero(outcomes != Outcome.RUNNING)
    if not len(ended):
        return "", episode.end_s
    return Outcome(outcomes[ended[0]]).name.lower(), float(times_s[ended[0]])


def episode_at(episodes: list[Episode], times_s: Array) -> Array:
    """Return the number of the episode that each time lies in, or -1."""
    numbers = np.full(len(times_s), -1)
    for number, each in enumerate(episodes):
        numbers[(times_s > each.start_s - ROUNDING_S) & (times_s < each.end_s + ROUNDING_S)] = (
            number
        )
    return numbers

"""Splits a bag into episodes, by our journal, by the goals in it, or by a goal that is given."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from ddpg_nav.bags.measures import ScanMeasures, measure_motion
from ddpg_nav.bags.reading import BagContents
from ddpg_nav.bags.timeline import SPEED_STEP_S, Timeline, latest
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


def find_episodes(
    bag: BagContents,
    timeline: Timeline,
    scans: ScanMeasures,
    goal: Array | None,
    warnings: list[str],
) -> list[Episode]:
    """Return the bag's episodes, each with its outcome. A given `goal` makes the bag just one."""
    if not len(timeline.track):
        if goal is not None:
            warnings.append("--goal has no effect, since the bag has no odometry.")
        return []
    if goal is not None:
        episodes = [Episode("--goal", 0.0, timeline.end_s, goal, DEFAULT_ARRIVAL_M)]
    else:
        episodes = _from_journal(bag, timeline) or _from_goals(bag, timeline, warnings)
    for episode in episodes:
        episode.sensed_outcome, end_s = _sense_outcome(episode, timeline, scans)
        if not episode.begin:
            episode.outcome = episode.sensed_outcome or episode.outcome
            episode.end_s = end_s
    return episodes


def _from_journal(bag: BagContents, timeline: Timeline) -> list[Episode]:
    episodes: list[Episode] = []
    times_s = timeline.clock([time_s for time_s, _ in bag.journal]).tolist()
    for time_s, (_, entry) in zip(times_s, bag.journal, strict=True):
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


def _from_goals(bag: BagContents, timeline: Timeline, warnings: list[str]) -> list[Episode]:
    episodes: list[Episode] = []
    # A goal that is sent again and again is one goal.
    goals = [next(same) for _, same in groupby(bag.goals, lambda goal: (goal.frame, *goal.point))]
    for index, (sent_s, frame, point) in enumerate(goals):
        until_s = goals[index + 1].time_s if index + 1 < len(goals) else bag.duration_s
        start_s, end_s = timeline.clock([sent_s, until_s]).tolist()
        if frame in ("", bag.odom_frame):
            goal = point
        elif frame.endswith(("base_link", "base_footprint")):
            goal = from_local(timeline.track.pose_at(start_s), point)
        elif link := bag.tf.pose(bag.odom_frame, frame, until_s):
            goal = from_local(link[0], point)  # By the localisation at the end, when it matters.
        else:
            warnings.append(f"Goals in '{frame}' are left out: no TF leads to '{bag.odom_frame}'.")
            continue
        outcome = "dropped" if until_s < bag.duration_s else "unfinished"
        episodes.append(Episode("goal_pose", start_s, end_s, goal, NAV2_ARRIVAL_M, outcome))
    return episodes


def _sense_outcome(episode: Episode, timeline: Timeline, scans: ScanMeasures) -> tuple[str, float]:
    """Judge each pose and scan as a live run would. Return the first outcome, and its time."""
    poses = timeline.track.between(episode.start_s, episode.end_s)
    pose_times_s = timeline.track.times_s[poses]
    there = timeline.track.poses[poses]
    # The odometry's own twist is often left at zero, so the next poses tell whether it stands.
    moves = timeline.track.pose_at(pose_times_s + SPEED_STEP_S) - there
    velocities = np.column_stack([np.hypot(*moves[:, :2].T), moves[:, 2]]) / SPEED_STEP_S
    distances_m = np.hypot(*(there[:, :2] - episode.goal).T)
    tolerances = (episode.arrival_m + (_ODOMETRY_ERROR_M if episode.begin else 0.0), np.pi)
    # A simulator moves the robot as soon as it has stopped.
    stops = not episode.teleported
    arrived = has_arrived(distances_m, np.nan, velocities, tolerances, stops)
    taken = np.flatnonzero(timeline.scans_between(episode.start_s + _AFTER_START_S, episode.end_s))
    taken = taken[np.argsort(timeline.scan_times_s[taken])]
    scan_times_s = timeline.scan_times_s[taken]

    times_s = np.union1d(pose_times_s, scan_times_s)
    outcomes = judge(
        arrived=latest(pose_times_s, arrived, times_s, before=False),
        clearance_m=latest(scan_times_s, scans.clearance_m[taken], times_s),
    )
    ended = np.flatnonzero(outcomes != Outcome.RUNNING)
    if not len(ended):
        return "", episode.end_s
    return Outcome(outcomes[ended[0]]).name.lower(), float(times_s[ended[0]])


def describe(
    number: int, episode: Episode, timeline: Timeline, scans: ScanMeasures
) -> dict[str, Any]:
    """Return the episode's entry in `summary.json`."""
    motion = measure_motion(timeline, scans, episode.start_s, episode.end_s)
    places = timeline.track.pose_at([episode.start_s, episode.end_s])[:, :2]
    at_first_m, at_last_m = np.hypot(*(places - episode.goal).T).tolist()
    gained_m = max(at_first_m - at_last_m, 0)
    length_m = motion["path_length_m"]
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

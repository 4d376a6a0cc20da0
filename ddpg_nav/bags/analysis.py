"""Analyses a bag: reads it, measures it, replays policies on it and fits the robot's response."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ddpg_nav.bags.disagreements import Disagreement, find_disagreements
from ddpg_nav.bags.episodes import Episode, describe, find_episodes
from ddpg_nav.bags.events import Event, find_events
from ddpg_nav.bags.fit import Fit, PoorBagError, fit_response
from ddpg_nav.bags.lidars import LidarView, further_views, merged_measures, merged_scans, view_of
from ddpg_nav.bags.measures import ScanMeasures, least, measure_motion, stream_health
from ddpg_nav.bags.reading import STAMP, TIME, BagContents, read_bag
from ddpg_nav.bags.replay import Replay, replay
from ddpg_nav.bags.timeline import Timeline
from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import DEFAULT_ARRIVAL_M
from ddpg_nav.perception.scan import mounted
from ddpg_nav.policy.drivers import Driver, open_driver
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.robot.identity import recognise
from ddpg_nav.util.arrays import Array


@dataclass(frozen=True)
class Analysis:
    """All that a bag tells."""

    path: Path
    bag: BagContents
    robot: Robot
    timeline: Timeline
    scans: ScanMeasures
    episodes: list[Episode]
    events: list[Event]
    disagreements: list[Disagreement] | None  # None if there is nothing to compare.
    replays: list[Replay]
    fit: Fit | None
    why_no_fit: str | None
    warnings: list[str]

    @cached_property
    def document(self) -> dict[str, Any]:
        """What `--json` prints. What the bag cannot tell is None."""
        bag, timeline, scans = self.bag, self.timeline, self.scans
        start_s = min([0.0, *timeline.track.times_s[:1]])  # A stamp may precede the bag's start.
        return {
            "bag": str(self.path),
            "duration_s": bag.duration_s,
            "topics": bag.topics,
            "robot": self.robot.name,
            "scans": len(timeline.scans),
            "path_length_m": timeline.path_length_m,
            "min_range_m": least(scans.nearest_m),
            "lidar_pose": bag.mount[0].tolist() if bag.mount else None,
            "garbage_poses": timeline.garbage_poses,
            "motion": measure_motion(timeline, scans, start_s, timeline.end_s),
            "episodes": [
                describe(n, each, timeline, scans) for n, each in enumerate(self.episodes)
            ],
            "events": [event._asdict() for event in self.events],
            "disagreements": self.disagreements and [asdict(each) for each in self.disagreements],
            "sensors": self._health(),
            "replays": [each.summary() for each in self.replays],
            "fit": self.fit.summary() if self.fit else None,
            "why_no_fit": self.why_no_fit,
            "warnings": list(dict.fromkeys(self.warnings)),
        }

    def _health(self) -> dict[str, Any]:
        bag = self.bag
        scan_times = np.reshape([(time_s, scan.stamp) for time_s, scan in bag.scans], (-1, 2))
        streams: dict[str, Any] = {
            "scan": scan_times.T,
            "odom": (bag.odometry[:, TIME], bag.odometry[:, STAMP]),
            "cmd_vel": (bag.commands[:, TIME], None),
        }
        health = {
            name: stream_health(arrivals_s, stamps_s, bag.start_s) if len(arrivals_s) else None
            for name, (arrivals_s, stamps_s) in streams.items()
        }
        if health["scan"]:
            health["scan"]["missing_share"] = float(self.scans.missing_share.mean())
        return health


def recorded_robot(bag: BagContents) -> Robot | None:
    """Return the robot that a bag is from, if its journal or its scans tell."""
    for _, entry in bag.journal:
        if entry["event"] == "begin":
            return entry["robot"]
    names = [topic.rpartition("/")[2] for topic in bag.topic_names]
    if bag.scans:
        scan = mounted(bag.scans[0][1], *bag.mount) if bag.mount else bag.scans[0][1]
        if found := recognise(bag.scan_frame, names, scan, ""):
            return load_robot(found[0])
    return None


def _robot_of(bag: BagContents, policies: Sequence[Driver], warnings: list[str]) -> Robot:
    if robot := recorded_robot(bag):
        return robot
    files = [policy for policy in policies if isinstance(policy, PolicyFile)]
    robot = files[0].layout.robot if files else load_robot("burger")
    warnings.append(
        f"The bag does not say which robot it is from; assuming {robot.name}. --robot names it."
    )
    return robot


def _disagreements(
    views: list[LidarView], robot: Robot, fitted: Robot | None
) -> list[Disagreement] | None:
    """Check each lidar against the odometry. What is not the scans' fault is told only once."""
    stretches = []
    for index, view in enumerate(views):
        as_fitted = fitted and fitted.with_lidars(view.robot.lidars)
        found = find_disagreements(view.bag, view.timeline, view.robot, as_fitted)
        if found is None:
            return None
        for each in found:
            if each.odd_one_out.startswith("scans"):
                stretches.append(replace(each, why=robot.about_lidar(index, each.why)))
            elif not index:
                stretches.append(each)
    return sorted(stretches, key=lambda each: each.start_s)


def _gaps_of_further_lidars(views: list[LidarView], robot: Robot, told: list[Event]) -> list[Event]:
    return [
        event._replace(detail=robot.about_lidar(index, event.detail))
        for index, view in enumerate(views[1:], 1)
        for event in find_events(view.bag, view.timeline, view.measures, [], [])
        if event.kind == "sensor gap" and event not in told
    ]


def read_drive(
    path: Path,
    robot: Robot | None,
    topics: Mapping[str, str | None],
    warnings: list[str],
    policies: Sequence[Driver] = (),
) -> tuple[Robot, list[LidarView], ScanMeasures]:
    """Return a bag's robot, each lidar's view, and their measures. The first view has all scans.

    Without a `robot`, it is the one that the bag or else the first of the `policies` is from.
    """
    asked = dict(topics)
    asked["scan"], *further = (topic.strip() for topic in (asked.get("scan") or "").split(","))
    bag = read_bag(path, asked, warnings)
    robot = robot or _robot_of(bag, policies, warnings)
    views = [view_of(bag, robot.per_lidar()[0], warnings)]
    views += further_views(path, bag, robot, further, warnings)
    scans = merged_measures(views)
    if len(robot.lidars) > 1:
        views[0].timeline.scans = merged_scans(views, robot)
    if len(views) > 1:  # The other topics were used after all.
        warnings[:] = [text for text in warnings if "--scan-topic chooses another" not in text]
    return robot, views, scans


def analyse(
    path: Path,
    policy_names: Sequence[str] = (),
    robot_name: str | None = None,
    goal: Array | None = None,
    topics: Mapping[str, str | None] | None = None,
    observation: str = "",
) -> Analysis:
    """Analyse a bag. `observation` names the `parts.observation` that a policy may need."""
    policies = [open_driver(name, observation) for name in policy_names]
    robot = load_robot(robot_name) if robot_name else None
    warnings: list[str] = []
    robot, views, scans = read_drive(path, robot, topics or {}, warnings, policies)
    bag, timeline = views[0].bag, views[0].timeline
    episodes = find_episodes(bag, timeline, scans, goal, warnings)

    replays = []
    if policies and timeline.scans and len(timeline.track):
        to_the_end = [
            Episode("the end", 0.0, timeline.end_s, timeline.track.poses[-1, :2], DEFAULT_ARRIVAL_M)
        ]
        if not episodes:
            warnings.append(
                "The bag has no goal, so policies aim at where it ended. --goal gives one."
            )
        if any(episode.begin.get("exploring") for episode in episodes):
            warnings.append(
                "This is a training run, so its recorded commands carry exploration noise."
            )
        for name, policy in zip(policy_names, policies, strict=True):
            if (other := policy.trained_for) not in (None, robot.name):
                warnings.append(f"The policy {name} is for a {other}, not a {robot.name}.")
            replays.append(replay(name, policy, robot, timeline, scans, episodes or to_the_end))
    try:
        fit, why_no_fit = fit_response(timeline, robot), None
    except PoorBagError as error:
        fit, why_no_fit = None, str(error)
    disagreements = _disagreements(views, robot, fit.robot if fit else None)
    events = find_events(bag, timeline, scans, episodes, disagreements or [])
    events = sorted(events + _gaps_of_further_lidars(views, robot, events))
    return Analysis(
        path,
        bag,
        robot,
        timeline,
        scans,
        episodes,
        events,
        disagreements,
        replays,
        fit,
        why_no_fit,
        warnings,
    )

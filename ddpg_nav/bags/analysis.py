"""Analyses a bag: reads it, measures it, replays policies on it and fits the robot's response."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from ddpg_nav.bags.disagreements import find_disagreements
from ddpg_nav.bags.episodes import Episode, find_episodes
from ddpg_nav.bags.events import Event, find_events
from ddpg_nav.bags.fit import Fit, PoorBagError, fit_response
from ddpg_nav.bags.measures import least, measure_episode, measure_motion, measure_sensors
from ddpg_nav.bags.recording import Recording
from ddpg_nav.bags.replay import Replay, replay
from ddpg_nav.config.robot import load_robot
from ddpg_nav.config.settings import DEFAULT_ARRIVAL_M
from ddpg_nav.policy.drivers import Driver, open_driver
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.util.arrays import Array


class Analysis(Recording):
    """A recording, with all that it tells."""

    def __init__(
        self,
        path: Path,
        policy_names: Sequence[str] = (),
        robot_name: str | None = None,
        goal: Array | None = None,
        topics: Mapping[str, str | None] | None = None,
        observation: str = "",
    ) -> None:
        """`observation` names the `parts.observation` that a policy may need."""
        policies = [(name, open_driver(name, observation)) for name in policy_names]
        robots = (each.layout.robot for _, each in policies if isinstance(each, PolicyFile))
        robot = load_robot(robot_name) if robot_name else None
        super().__init__(path, topics or {}, robot, assumed=next(robots, None))
        self.episodes = find_episodes(self, goal)
        can_replay = self.scans.raw and len(self.track)
        self.replays = [self._replay(name, each) for name, each in policies if can_replay]
        self.fit: Fit | None
        try:
            self.fit, self.why_no_fit = fit_response(self, self.robot), ""
        except PoorBagError as error:
            self.fit, self.why_no_fit = None, str(error)
        self.disagreements = find_disagreements(self, self.fit.robot if self.fit else None)
        self.events = find_events(self, self.episodes)
        for each in self.disagreements or []:
            detail = f"the odd one out: {each.odd_one_out}"
            self.events.append(Event(each.start_s, each.end_s, "disagreement", detail))
        self.events.sort()

    def _replay(self, name: str, policy: Driver) -> Replay:
        episodes, warn = self.episodes, self.bag.warnings.append
        if not episodes:
            warn("The bag has no goal, so policies aim at where it ended. --goal gives one.")
            end = self.track.poses[-1, :2]
            episodes = [Episode("the end", 0.0, self.end_s, end, DEFAULT_ARRIVAL_M)]
        if any(episode.begin.get("exploring") for episode in episodes):
            warn("This is a training run, so its recorded commands carry exploration noise.")
        if policy.trained_for not in (None, self.robot.name):
            warn(f"The policy {name} is for a {policy.trained_for}, not a {self.robot.name}.")
        return replay(name, policy, self, episodes)

    @cached_property
    def document(self) -> dict[str, Any]:
        """What `--json` prints. What the bag cannot tell is None."""
        start_s = min([0.0, *self.track.times_s[:1]])  # A stamp may precede the bag's start.
        mount = self.scans.raw[0].mount if self.scans.raw else None
        return {
            "bag": str(self.path),
            "duration_s": self.bag.duration_s,
            "topics": self.bag.topics,
            "robot": self.robot.name,
            "scans": len(self.scans.raw),
            "path_length_m": self.path_length_m,
            "min_range_m": least(self.scans.nearest_m),
            "lidar_pose": mount and list(mount),
            "garbage_poses": self.garbage_poses,
            "motion": measure_motion(self, start_s, self.end_s),
            "episodes": [measure_episode(self, *each) for each in enumerate(self.episodes)],
            "events": [event._asdict() for event in self.events],
            "disagreements": self.disagreements and [asdict(each) for each in self.disagreements],
            "sensors": measure_sensors(self),
            "replays": [each.summary() for each in self.replays],
            "fit": self.fit.summary() if self.fit else None,
            "why_no_fit": self.why_no_fit or None,
            "warnings": list(dict.fromkeys(self.bag.warnings)),
        }

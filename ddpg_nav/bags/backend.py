"""A backend that plays stretches of a bag, so that they get our observations and rewards."""

import math
from typing import Any

import numpy as np

from ddpg_nav.bags.stretches import Stretch
from ddpg_nav.config.settings import Settings
from ddpg_nav.env.episode import EpisodeInfo
from ddpg_nav.env.termination import GroundTruth, Outcome
from ddpg_nav.navigator.goals import Feedback, Goals
from ddpg_nav.perception.footprint import FARTHEST_CLEARANCE_M
from ddpg_nav.perception.obstacles import CONTACT_MARGIN_M
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.util.arrays import Array


class BagBackend:
    """The `Backend` of one robot that does what it did in the bag, whatever it is told.

    Episode N is stretch N. As on a real robot, odometry and scans stand in for the truth.
    """

    count = 1
    static_map: Any = None
    placing = np.zeros(1, bool)

    def __init__(self, stretches: list[Stretch], settings: Settings) -> None:
        self._stretches = stretches
        self._arrival_m, self._period_s = settings.episode.arrival_m, settings.action.period_s
        self._stretch = stretches[0]
        self._step = 0

    def reset(self, index: int, number: int, *, onward: bool) -> EpisodeInfo:
        """Go to the first step of a stretch."""
        self._stretch, self._step = self._stretches[number], 0
        distance_m = float(self.ground_truth().goal_distance_m[0])
        return EpisodeInfo(number, "bag", distance_m, math.inf, time_limit_s=math.inf)

    def drive(self, commands: Array, feedback: Feedback) -> float:
        """Go to the next step."""
        self._step += 1
        return self._period_s

    def sense(self) -> tuple[SensorReadings, Goals]:
        """Return this step's scan and odometry, and the stretch's goal."""
        readings = self._stretch.steps[self._step].readings
        return readings, Goals.at(self._stretch.goal, self._arrival_m, stops=False)

    def ground_truth(self) -> GroundTruth:
        """Return estimates by which the episode ends at the stretch's last step, and no sooner."""
        stretch = self._stretch
        pose = stretch.steps[self._step].readings.pose
        is_last = self._step == len(stretch.steps) - 1
        distance_m = np.hypot(*(stretch.goal - pose[:, :2]).T)
        if is_last and stretch.arrives:
            distance_m = distance_m.clip(max=self._arrival_m)
        else:
            distance_m = distance_m.clip(min=math.nextafter(self._arrival_m, math.inf))
        clearance_m = np.nan_to_num(stretch.clearance_m[[self._step]], nan=FARTHEST_CLEARANCE_M)
        return GroundTruth(
            pose,
            distance_m,
            distance_m,  # With no map, the only known path is the straight line.
            clearance_m.clip(min=CONTACT_MARGIN_M),
            Outcome.TIMEOUT if is_last else Outcome.RUNNING,
        )

    def end(self, index: int, outcome: Outcome) -> Outcome:
        """Return the outcome as it is."""
        return outcome

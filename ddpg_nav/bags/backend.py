"""A backend that plays stretches of a bag, so that they get our observations and rewards."""

import math
from typing import Any

import numpy as np

from ddpg_nav.bags.stretches import Stretch
from ddpg_nav.env.episode import EpisodeInfo
from ddpg_nav.env.termination import GroundTruth, Outcome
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
    keeps_costmap = False
    placing = np.zeros(1, bool)

    def __init__(self, stretches: list[Stretch], arrival_m: float) -> None:
        self.goals = np.zeros((1, 2))
        self.headings = np.full(1, math.nan)
        self.paths: dict[int, Array | None] = {}
        self._stretches = stretches
        self._arrival_m = arrival_m
        self._stretch = stretches[0]
        self._step = 0

    def reset(self, index: int, number: int, *, onward: bool) -> EpisodeInfo:
        """Go to the first step of a stretch."""
        self._stretch, self._step = self._stretches[number], 0
        self.goals[0] = self._stretch.goal
        distance_m = float(self.ground_truth().goal_distance_m[0])
        return EpisodeInfo(number, "bag", distance_m, math.inf, time_limit_s=math.inf)

    def drive(self, commands: Array) -> None:
        """Go to the next step."""
        self._step += 1

    def readings(self) -> SensorReadings:
        """Return this step's scan and odometry."""
        step = self._stretch.steps[self._step]
        return SensorReadings.of_one(step.scan, step.pose, np.nan_to_num(step.velocity))

    def ground_truth(self) -> GroundTruth:
        """Return estimates by which the episode ends at the stretch's last step, and no sooner."""
        stretch = self._stretch
        pose = np.array([stretch.steps[self._step].pose], float)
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

    def pass_via(self, index: int) -> bool:
        """Tell that there is no via, since a stretch has only its goal."""
        return False

    def localise(self) -> Array:
        """Return the origin, since there is no map."""
        return np.zeros((1, 3))

    def note_path_left(self, index: int, length_m: float) -> None:
        """Do nothing, since the robot is given no path."""

    def note_detour(self, index: int) -> None:
        """Do nothing, since there is no time limit."""

    def end(self, index: int, outcome: Outcome) -> None:
        """Do nothing, since there is no robot to stop."""

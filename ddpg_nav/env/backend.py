"""The interface between the environment and wherever its robots are."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from ddpg_nav.env.episode import EpisodeInfo
from ddpg_nav.env.termination import GroundTruth, Outcome
from ddpg_nav.navigator.goals import Feedback, Goals
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.util.arrays import Array

if TYPE_CHECKING:
    from ddpg_nav.planner.static_map import StaticMap


class BrokenStepError(Exception):
    """The simulators of some robots failed to step. The other robots have made their step."""

    def __init__(self, robots: Array) -> None:
        super().__init__()
        self.robots = robots  # Shape (robots,): true where the step did not happen as asked.


class Backend(Protocol):
    """A batch of robots and their goals: a simulator with its episodes, or one real robot."""

    count: int  # The number of robots.
    static_map: StaticMap | None  # The map to plan on, if there is one at the start.
    # Shape (robots,): true for one that `reset` has not yet got to its start. It takes no commands.
    placing: Array

    def reset(self, index: int, number: int, *, onward: bool) -> EpisodeInfo:
        """Start episode `number` on one robot. If `onward`, it starts where the robot stands."""

    def drive(self, commands: Array, feedback: Feedback) -> float:
        """Hold commands (robots, 2), in m/s and rad/s, for one period. Return the seconds it took.

        It raises BrokenStepError if the step failed for some robots.
        """

    def sense(self) -> tuple[SensorReadings, Goals]:
        """Return the newest scans and odometry, and the goals. A navigator may use nothing else."""

    def ground_truth(self) -> GroundTruth:
        """Return the poses and clearances that episodes are judged by."""

    def end(self, index: int, outcome: Outcome) -> Outcome:
        """End one robot's episode. Return its outcome, which a real robot may yet overrule."""

"""The interface between the task and wherever its robots are."""

from dataclasses import dataclass
from typing import Literal, Protocol

from ddpg_nav.common import Array
from ddpg_nav.task.outcome import Outcome, Standing
from ddpg_nav.task.sensing import Senses


@dataclass(frozen=True)
class Leg:
    """What is known of an episode as it begins."""

    number: int
    world: str
    shortest_m: float
    time_limit: Literal["fixed", "by length", "none"] = "by length"
    optimal_s: float = 0.0  # BARN's yardstick for the time.


class BrokenStepError(Exception):
    """The simulators of some robots failed them. The other robots have made their step."""

    def __init__(self, robots: Array) -> None:
        super().__init__()
        self.robots = robots  # True for each whose step did not happen as asked.


class Course(Protocol):
    """Robots, and the goals set for them: a simulator with its episodes, or a real room."""

    count: int
    goals: Array  # (robots, 2), in each one's odometry frame

    def begin(self, index: int, number: int, *, onward: bool) -> Leg:
        """Start episode `number` on one robot; if `onward`, from where it stands if possible."""

    def drive(self, commands: Array) -> None:
        """Hold each robot's command for one control period. May raise BrokenStepError."""

    def end(self, index: int, outcome: Outcome) -> None:
        """One robot's episode is over."""

    def senses(self) -> Senses: ...

    def standing(self) -> Standing: ...

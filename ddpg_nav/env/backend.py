"""The interface between the environment and wherever its robots are, and how one is opened."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.episode import EpisodeInfo
from ddpg_nav.env.termination import GroundTruth, Outcome
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.perception.scan import SensorReadings
from ddpg_nav.util.arrays import Array

if TYPE_CHECKING:
    from ddpg_nav.env.navigation_env import NavigationEnv
    from ddpg_nav.planner.static_map import StaticMap
    from ddpg_nav.worlds.world import World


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

    def drive(self, commands: Array, left_m: Array) -> float:
        """Hold commands (robots, 2), in m/s and rad/s, for one period. Return the seconds it took.

        `left_m` is how far each robot has yet to go, for whoever sent its goal. It raises
        BrokenStepError if the step failed for some robots.
        """

    def sense(self) -> tuple[SensorReadings, Goals]:
        """Return the newest scans and odometry, and the goals. A navigator may use nothing else."""

    def ground_truth(self) -> GroundTruth:
        """Return the poses and clearances that episodes are judged by."""

    def end(self, index: int, outcome: Outcome) -> Outcome:
        """End one robot's episode. Return its outcome, which a real robot may yet overrule."""


@dataclass(frozen=True)
class EnvConfig:
    """The settings, robot and worlds that an environment is built from."""

    settings: Settings
    robot: Robot
    worlds: list[World] = field(default_factory=list)  # A real robot has none.
    bag: Path = Path("bag")  # Where to record, if the settings ask for it.
    should_stop: Callable[[], bool] = lambda: False  # Polled whenever the backend has to wait.
    # How many robots the caller has use for. With over one, it must allow for `Backend.placing`.
    robots: int = 1


# `make_env(split, robots, seed)`. A backend with a fixed number of robots ignores `robots`.
MakeEnv = Callable[[Split, int, int], "NavigationEnv"]


@dataclass(frozen=True)
class EnvFactory:
    """Opens one kind of backend: `with factory.open(config) as make_env: ...`."""

    name: str  # As logs and summaries show it.
    sim: str  # As the setting `sim` names it.
    open: Callable[[EnvConfig], AbstractContextManager[MakeEnv]]
    # Whether each environment gets as many new robots as it asks for. Behind ROS topics there are
    # only a few slow robots, which all environments share.
    batched: bool = False
    real_time: bool = False  # Whether it can neither be paused nor repeat an episode.
    # Fills in the settings that only the backend knows, such as which robot is connected.
    complete: Callable[[Settings], Settings] = lambda settings: settings

"""How a backend is opened: what it is built from, and the factory that makes its environments."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.navigation_env import NavigationEnv

if TYPE_CHECKING:
    from ddpg_nav.worlds.world import World


@dataclass(frozen=True)
class EnvConfig:
    """The settings, robot and worlds that an environment is built from."""

    settings: Settings
    robot: Robot
    worlds: list["World"] = field(default_factory=list)  # A real robot has none.
    bag: Path = Path("bag")  # Where to record, if the settings ask for it.
    should_stop: Callable[[], bool] = lambda: False  # Polled whenever the backend has to wait.
    # How many robots the caller has use for. With over one, it must allow for `Backend.placing`.
    robots: int = 1


# `make_env(split, robots, seed)`. A backend with a fixed number of robots ignores `robots`.
MakeEnv = Callable[[Split, int, int], NavigationEnv]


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

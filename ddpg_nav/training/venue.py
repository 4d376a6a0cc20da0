"""Where training and evaluation take place."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from ddpg_nav.common import say
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.sim.course import SimulatedCourse
from ddpg_nav.sim.simulator import BuiltinSimulator, Simulator
from ddpg_nav.task.navigation import Navigation
from ddpg_nav.worlds.catalogue import World, load_worlds
from ddpg_nav.worlds.episodes import Episodes, Split

Simulators = Callable[[Split, int], Simulator]  # Given the robots wanted; it may offer just one.


@dataclass(frozen=True)
class Venue:
    name: str  # In logs and summaries.
    sim: str  # As a setting.
    open: Callable[[Settings, Robot], AbstractContextManager[Simulators]]
    through_ros: bool = False


def _open_builtin(settings: Settings, robot: Robot) -> AbstractContextManager[Simulators]:
    def simulators(split: Split, count: int) -> Simulator:
        faults = settings.randomise if split == Split.TRAIN else settings.randomise.without_drift()
        return BuiltinSimulator(robot, faults, settings.action.period_s, count)

    return nullcontext(simulators)


BUILTIN = Venue("builtin", "builtin", _open_builtin)


def checked_worlds(settings: Settings, robot: Robot) -> list[World]:
    """The worlds of the settings, each shown to have room for an episode."""
    worlds = load_worlds(settings.world, robot)
    for world in worlds:
        for warning in world.warnings:
            say(f"Warning: {Path(world.name).name}: {warning}")
        Episodes([world], settings.episode, Split.TRAIN, settings.seed)[0]
    return worlds


def navigation_in(
    simulators: Simulators,
    worlds: list[World],
    settings: Settings,
    robot: Robot,
    split: Split,
    count: int,
) -> Navigation:
    if split != Split.TRAIN:  # Every policy must meet the same episodes.
        settings = settings.changed({"episode.chain_goals": False})
    seed = 0 if split == Split.VALIDATION else settings.seed
    episodes = Episodes(worlds, settings.episode, split, seed)
    return Navigation(SimulatedCourse(simulators(split, count), episodes), settings, robot)

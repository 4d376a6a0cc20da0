"""Where training and evaluation take place."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from ddpg_nav.common import UserError, say
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.config.trials import load_trials
from ddpg_nav.sim.course import SimulatedCourse
from ddpg_nav.sim.memory_kernel import COMPILED
from ddpg_nav.sim.simulator import BuiltinSimulator, Simulator
from ddpg_nav.task.navigation import Journal, Navigation
from ddpg_nav.worlds.catalogue import FAMILIES, load_worlds
from ddpg_nav.worlds.episodes import Episodes
from ddpg_nav.worlds.trial_world import trial_world
from ddpg_nav.worlds.world import Split, World

# Gives the task for a split, the robots wanted (it may offer just one) and a seed.
Stage = Callable[[Split, int, int], Navigation]


def for_learning(settings: Settings) -> Settings:
    """The actor learns to reach goals near enough to need no memory, as its sub-goals will be."""
    episode, changes = settings.episode, dict[str, object]()
    changes["observation.memory"] = settings.observation.memory and settings.train.memory
    regions = episode.start_region or episode.goal_region
    if episode.min_goal_m < settings.train.max_goal_m < episode.max_goal_m and not regions:
        changes["episode.max_goal_m"] = settings.train.max_goal_m
    return settings.changed(changes)


@dataclass(frozen=True)
class Booking:
    """What a venue is opened for."""

    settings: Settings
    robot: Robot
    worlds: list[World]
    bag: Path = Path("bag")  # Where to record, if the settings say so.
    should_stop: Callable[[], bool] = lambda: False  # Asked while a robot waits for a goal.

    def navigation(
        self, simulator: Simulator, split: Split, seed: int, journal: Journal | None = None
    ) -> Navigation:
        rules = {
            key: value for world in self.worlds for key, value in world.rules_in(split).items()
        }
        settings = self.settings.changed(rules)
        if split != Split.TRAIN:  # Every policy must meet the same episodes.
            settings = settings.changed({"episode.chain_goals": False})
        else:
            settings = for_learning(settings)
        course = SimulatedCourse(simulator, Episodes(self.worlds, settings.episode, split, seed))
        return Navigation(course, settings, self.robot, journal, COMPILED)


@dataclass(frozen=True)
class Venue:
    name: str  # In logs and summaries.
    sim: str  # As a setting.
    open: Callable[[Booking], AbstractContextManager[Stage]]
    through_ros: bool = False
    real_time: bool = False  # It cannot be paused, nor made to repeat an episode.


def _open_builtin(booking: Booking) -> AbstractContextManager[Stage]:
    def stage(split: Split, count: int, seed: int) -> Navigation:
        settings, booked = booking.settings, booking
        faults = settings.randomise if split == Split.TRAIN else settings.randomise.without_drift()
        body = booking.robot
        if split == Split.TRAIN and settings.train.margin_m:
            body = body.model_copy(update={"radius_m": body.radius_m + settings.train.margin_m})
            booked = replace(booking, worlds=load_worlds(settings.world, body, settings.keep_out))
        period_s, sight_m = settings.action.period_s, settings.observation.max_range_m
        simulator = BuiltinSimulator(body, faults, period_s, count, sight_m)
        return booked.navigation(simulator, split, seed)

    return nullcontext(stage)


BUILTIN = Venue("builtin", "builtin", _open_builtin)


def attaches_to_a_world(settings: Settings) -> bool:
    """Whether a running simulator plays our episodes, for which we must know its world."""
    return settings.attach and not set(settings.world) <= set(FAMILIES)


def checked_worlds(settings: Settings, robot: Robot) -> list[World]:
    """The worlds of the settings, each shown to have room for an episode."""
    if settings.on_running_topics and not attaches_to_a_world(settings):
        return []
    worlds = load_worlds(settings.world, robot, settings.keep_out)
    if settings.trials:
        worlds = [trial_world(world, load_trials(settings.trials)) for world in worlds]
    if settings.mode == "train" and len(worlds) > 1 and any(world.fixture for world in worlds):
        raise UserError("A BARN folder has rules of its own. Train on it alone.")
    for world in worlds:
        for warning in world.warnings:
            say(f"Warning: {Path(world.name).name}: {warning}")
        Episodes([world], settings.episode, Split.TRAIN, settings.seed)[0]
    return worlds

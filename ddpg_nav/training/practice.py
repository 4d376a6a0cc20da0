"""Mixes episodes that are like an evaluation's failures into training and validation."""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ddpg_nav.config.files import Flat
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings, Split
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.opening import MakeEnv
from ddpg_nav.env.termination import Outcome
from ddpg_nav.sim.backend import SimBackend
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.catalogue import worlds_of
from ddpg_nav.worlds.episodes import Episode, Episodes
from ddpg_nav.worlds.world import World

_RETRIES = 2  # Of a practice episode that fails in training.


class Practice:
    """Draws the practice episodes of a run. Those that fail in training are played again."""

    def __init__(self, settings: Settings, robot: Robot, situations: list[Flat]) -> None:
        """`situations` are as `read_failures` gives them."""
        self.situations = situations
        margin_m = settings.train.margin_m
        larger = robot.model_copy(update={"radius_m": robot.radius_m + margin_m})
        self._sources = {
            Split.TRAIN: self._sources_of(settings, larger, Split.TRAIN, settings.seed),
            Split.VALIDATION: self._sources_of(settings, robot, Split.VALIDATION, 0),
        }
        self._first_tries: dict[Episode, int] = {}  # The numbers of those that are under way.
        self._retries: deque[int] = deque()

    def _sources_of(self, run: Settings, robot: Robot, split: Split, seed: int) -> list[Episodes]:
        worlds: dict[str, World] = {}
        sources: dict[str, Episodes] = {}  # The failures of a generated world all share one.
        for key, situation in {repr(each): each for each in self.situations}.items():
            settings = Settings(train=run.train, parts=run.parts).changed(situation)
            if (name := settings.world[0]) not in worlds:
                world = worlds_of(settings, robot)[0]
                worlds[name] = replace(world, fixed_episode=None) if world.recorded else world
            settings = settings.for_training() if split == Split.TRAIN else settings
            source = Episodes([worlds[name]], settings.episode, split, seed)
            with suppress(UserError):  # The place may have no room for another start or goal.
                source[0]
                sources[key] = source
        if not sources:
            raise UserError(f"The failures in {run.failures} leave no room for other trips.")
        return [sources[key] for key in map(repr, self.situations) if key in sources]

    def mixed_into(self, make_env: MakeEnv) -> MakeEnv:
        """Return a maker of the same environments, of whose episodes half are practice."""

        def make_mixed(split: Split, count: int, seed: int) -> NavigationEnv:
            env = make_env(split, count, seed)
            assert isinstance(env.backend, SimBackend)
            env.backend.episodes = _Mixed(env.backend.episodes, self)
            env.backend.on_end = self._note
            return env

        return make_mixed

    def episode(self, split: Split, number: int) -> Episode:
        """Return the practice episode of this number, or in training one that is due again."""
        is_retry = split == Split.TRAIN and bool(self._retries)
        number = self._retries.popleft() if is_retry else number
        sources = self._sources[split]
        episode = sources[number // (2 * sources[0].starts_per_route) % len(sources)][number]
        episode = replace(episode, name=f"practice in {Path(episode.world.name).name}")
        if split == Split.TRAIN and not is_retry:
            self._first_tries[episode] = number
        return episode

    def _note(self, episode: Episode, outcome: Outcome) -> None:
        number = self._first_tries.pop(episode, None)
        if number is not None and outcome != Outcome.ARRIVAL:
            self._retries.extend([number] * _RETRIES)


class _Mixed(Episodes):
    """The usual episodes and those of practice, which take turns route by route."""

    def __init__(self, usual: Episodes, practice: Practice) -> None:
        super().__init__(usual.worlds, usual.settings, usual.split, usual.seed)
        self._practice = practice

    def __getitem__(self, number: int) -> Episode:
        route, start = divmod(number, self.starts_per_route)
        if route % 2:
            return self._practice.episode(self.split, number)
        return super().__getitem__(route // 2 * self.starts_per_route + start)

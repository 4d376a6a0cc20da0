"""Numbered episodes: a scene, a start and a goal with a path between them."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ddpg_nav.config.settings import EpisodeSettings, Split
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.floor import Floor, Route, is_within
from ddpg_nav.worlds.grid_kernels import CELL_M
from ddpg_nav.worlds.people.paths import Scripted
from ddpg_nav.worlds.people.tracks import NOBODY, People, Together, Tracks, too_near
from ddpg_nav.worlds.people.walkers import NoRoomError, walkers
from ddpg_nav.worlds.world import FixedEpisode, World

_ATTEMPTS = 200
_ONWARD_ATTEMPTS = 10  # Few, since a fresh episode will do instead.
_TRAINING_STARTS_PER_ROUTE = 12  # Computing a route costs more than driving it.
_MOVER_GAP_M = 0.6  # From the robot's centre to any moving obstacle, at the start.
_LATEST_CLOCK_S = 1000  # Moving obstacles start anywhere up to this far into their motion.
_MOST_DRAWN_WALKERS = 12
_SEEDS = 2**62
# Each of these draws from a random stream of its own.
_ROUTE_STREAM = 0
_START_STREAM = 1
_ONWARD_STREAM = 2
_HEADING_STREAM = _ONWARD_STREAM  # Only training goes onward, and it never docks.
_WALKER_STREAM = 3
_STREAMS = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Episode(FixedEpisode):
    """Everything that a simulator needs to play one episode."""

    number: int
    world: World
    shortest_m: float
    clock_s: float  # How far the moving obstacles are into their motion.
    seed: int  # For the simulator's faults.

    def off_path_m(self, pose: Array) -> float:
        """Return how far a pose is from the episode's `path`."""
        import shapely  # Slow to load, and most episodes do without it.

        return float(shapely.LineString(self.path).distance(shapely.Point(pose[:2])))

    def first_tracks(self) -> Tracks:
        """Return the people's tracks as the episode begins."""
        if self.people is None:
            return NOBODY
        return self.people.tracks(0.0, 0.0, np.append(self.start[:2], (0.0, 0.0)))


def _joined_by(people: People, episode: Episode) -> Episode:
    return replace(episode, people=Together(people, episode.people) if episode.people else people)


def _clear_of_movers(floor: Floor, start: Array, clock_s: float) -> bool:
    if paths := floor.scene.paths:
        scripted = Scripted(paths, clock_s).tracks(0.0, 0.0, np.zeros(4))
        if too_near(scripted.at(0.0), start[:2], floor.radius_m).any():
            return False
    if not len(floor.scene.movers):
        return True
    movers = floor.scene.movers_at(clock_s)
    return bool(np.all(np.hypot(*(movers[:, :2] - start[:2]).T) > movers[:, 2] + _MOVER_GAP_M))


def _shortest_m(fixed: FixedEpisode) -> float:
    if fixed.via is None:
        return fixed.route.length_from(fixed.start)
    return fixed.route.length_from(fixed.via.goal) + fixed.via.length_from(fixed.start)


class Episodes:
    """An endless sequence of episodes, each set by the worlds, split, seed, settings and number."""

    def __init__(
        self, worlds: list[World], settings: EpisodeSettings, split: Split, seed: int
    ) -> None:
        self.worlds = [part for world in worlds for part in world.mixture or [world]]
        self.settings = settings
        self.split = split
        self.seed = seed
        self.starts_per_route = _TRAINING_STARTS_PER_ROUTE if split == Split.TRAIN else 1
        self._start_region = tuple(settings.start_region)
        # In a large world, goals drawn from anywhere would seldom be within reach of the starts.
        reach_m = settings.max_goal_m * np.array([-1, -1, 1, 1])
        near_starts = (np.reshape(settings.start_region, (-1, 4)) + reach_m).ravel().tolist()
        self._goal_region = tuple(settings.goal_region or near_starts)
        self._route = lru_cache(maxsize=2)(self._sample_route)

    def __getitem__(self, number: int) -> Episode:
        for attempt in range(_ATTEMPTS):
            episode = self._without_walkers(number, attempt)
            if (paths := episode.floor.scene.paths) and episode.world.plays_paths:
                episode = _joined_by(Scripted(paths, episode.clock_s), episode)
            if self.settings.docking:
                episode = self._with_heading(episode)
            try:
                return self._with_walkers(episode, attempt)
            except NoRoomError:
                continue  # Another scene or start may have room.
        raise UserError(
            f"{episode.world.name} has no room for {self.settings.people or 'its'} walkers around "
            "the robot's trip. Ask for fewer people, or use a larger world."
        )

    def _with_heading(self, episode: Episode) -> Episode:
        """Give the goal a heading at which the robot has room there, unless it has one."""
        route = episode.route
        if not math.isnan(route.goal_yaw_rad):
            return episode
        i, j = np.rint((route.goal - route.origin) / CELL_M).astype(int)
        yaw_rad = route.draw_start(i, j, self._rng(_HEADING_STREAM, episode.number))[2]
        return replace(episode, route=replace(route, goal_yaw_rad=yaw_rad))

    def _with_walkers(self, episode: Episode, attempt: int) -> Episode:
        count, density = self.settings.people, episode.world.walkers_per_m2
        if not (count or density or episode.walkers):
            return episode
        rng = self._rng(_WALKER_STREAM, episode.number, attempt)
        if episode.walkers:
            episode = _joined_by(episode.walkers(self.settings, rng), episode)
        if not (count or density):
            return episode
        floor = episode.floor
        if density:
            x_min, y_min, x_max, y_max = floor.scene.bounds
            drawn = math.ceil((x_max - x_min) * (y_max - y_min) * rng.uniform(*density))
            count += min(drawn, _MOST_DRAWN_WALKERS)
        added = walkers(floor, episode.route, episode.start, count, self.settings, rng)
        return _joined_by(added, episode)

    def _without_walkers(self, number: int, attempt: int) -> Episode:
        rng = self._rng(_START_STREAM, number, attempt)
        route_number = number // self.starts_per_route
        world = self.worlds[route_number % len(self.worlds)]
        fixed = world.fixed_episode(self.split, number, rng) if world.fixed_episode else None
        for _ in range(_ATTEMPTS):
            if fixed:
                trip, length_m = fixed, _shortest_m(fixed)
            else:
                floor, route, starts = self._route(world, route_number, attempt)
                i, j = starts[rng.integers(len(starts))]
                trip = FixedEpisode("", floor, route, route.draw_start(i, j, rng))
                length_m = float(route.length_m[i, j])
            clock_s = rng.uniform(0, _LATEST_CLOCK_S)
            if _clear_of_movers(trip.floor, trip.start, clock_s):
                seed = int(rng.integers(_SEEDS))
                return Episode(
                    **vars(trip),
                    number=number,
                    world=world,
                    shortest_m=length_m,
                    clock_s=clock_s,
                    seed=seed,
                )
        place = f"the start of {fixed.name}" if fixed else "any place to start"
        raise UserError(f"{world.name}: moving obstacles never leave {place}.")

    def _rng(self, stream: int, number: int, attempt: int = 0) -> np.random.Generator:
        stream += _STREAMS * attempt
        return np.random.default_rng([self.split, stream, number, self.seed])

    def _goal_distances_m(self, world: World) -> tuple[float, float]:
        return world.scale * self.settings.min_goal_m, world.scale * self.settings.max_goal_m

    def _sample_route(self, world: World, number: int, attempt: int) -> tuple[Floor, Route, Array]:
        """A goal in a scene, and the cells of its route where an episode may start."""
        settings, rng = self.settings, self._rng(_ROUTE_STREAM, number, attempt)
        min_goal_m, max_goal_m = self._goal_distances_m(world)
        tight = bool(self._goal_region)  # Whoever names the places knows the way between them.
        for _ in range(_ATTEMPTS):
            floor = world.floor(rng)
            goals = floor.spots_within(self._goal_region)
            if not len(goals):
                continue
            route = floor.route_to(floor.position(rng.choice(goals)), max_goal_m, tight=tight)
            cells = np.argwhere(route.spots & (route.length_m <= max_goal_m))
            if self._start_region:
                cells = cells[is_within(route.origin + CELL_M * cells, self._start_region)]
            if self.split == Split.TRAIN and route.headings is None:
                # People put goals nearer to walls than a robot fits, and so does drift. A long
                # body could not reach many such goals, and would learn to shun every wall.
                angle, shift_m = rng.uniform(0, (2 * np.pi, settings.arrival_m))
                shift = shift_m * np.array([np.cos(angle), np.sin(angle)])
                route = replace(route, goal=route.goal + shift)
            offsets = cells * CELL_M + (route.origin - route.goal)
            starts = floor.best_starts(route, cells[np.hypot(*offsets.T) >= min_goal_m])
            if len(starts):
                return floor, route, starts
        if self._goal_region:
            raise UserError(
                f"{world.name} has no start and goal {min_goal_m:g} to "
                f"{max_goal_m:g} m of path apart within episode.start_region and "
                "episode.goal_region. See them with `ddpg-nav world --png`, or change "
                "episode.max_goal_m."
            )
        raise UserError(
            f"{world.name} has no room for the robot: no start and goal at least "
            f"{min_goal_m:g} m apart have a path between them. Use a larger world or a "
            "smaller robot, or lower episode.min_goal_m."
        )

    def onward(self, last: Episode, pose: Array, number: int) -> Episode | None:
        """Return an episode that starts where `last` ended, if a goal can be reached from there."""
        if last.name:  # A fixed episode has a start of its own.
            return None
        rng = self._rng(_ONWARD_STREAM, number)
        min_goal_m, max_goal_m = self._goal_distances_m(last.world)
        for _ in range(_ONWARD_ATTEMPTS):
            goal = last.floor.position(rng.choice(last.floor.spots_within(self._goal_region)))
            if min_goal_m <= np.hypot(*(goal - pose[:2])) <= max_goal_m:
                route = last.floor.route_to(goal, max_goal_m)
                length_m = route.length_from(pose)
                if length_m <= max_goal_m and route.leads_from(pose):
                    return replace(
                        last, number=number, route=route, start=pose.copy(), shortest_m=length_m
                    )
        return None

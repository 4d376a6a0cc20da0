"""A recording of people as a world: the robot makes one person's trip among all the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ddpg_nav.config.settings import Split
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import path_length_m
from ddpg_nav.worlds.floor import ELBOW_ROOM_M, Floor, Route
from ddpg_nav.worlds.people.paths import STEP_S, TimedPath, sampled
from ddpg_nav.worlds.people.tracks import (
    AHEAD_S,
    RADIUS,
    START_GAP_M,
    Tracks,
    sample_range,
    too_near,
)
from ddpg_nav.worlds.scene import Scene
from ddpg_nav.worlds.world import FixedEpisode, World

_TRIP_M = (4.0, 50.0)  # In a straight line, from where a person comes to where they leave.
_WAIT_S = 0.4  # A start that someone is on is put off by this much, again and again,
_WAITS = 50  # up to so many times.
_TEST_RULES = {"episode.time_limit_s": 25.0, "episode.max_steps": 0}
_DETOUR_M = 3.0
_BORDER_M = 1.0


@dataclass(frozen=True, eq=False)
class _Trip:
    person: str
    start: Array  # x, y and yaw.
    goal: Array
    start_s: float  # In the recording's time.
    walked_m: float


class Recording:
    """Each stay of each recorded person."""

    def __init__(self, stays: Sequence[tuple[str, TimedPath]]) -> None:
        self.stays = stays
        self._spans_s = np.array([path.times_s[[0, -1]] for _, path in stays])
        positions = np.concatenate([path.points[:, :2] for _, path in stays])
        low, high = positions.min(axis=0) - _BORDER_M, positions.max(axis=0) + _BORDER_M
        self.scene = Scene([], np.zeros((0, 4)), extent=(*low.tolist(), *high.tolist()))

    def others(self, person: str, from_s: float, until_s: float) -> list[TimedPath]:
        """Return the stays of all but one person that reach into a span of time."""
        found = np.flatnonzero((self._spans_s[:, 0] <= until_s) & (self._spans_s[:, 1] >= from_s))
        return [self.stays[k][1] for k in found.tolist() if self.stays[k][0] != person]


class _Others:
    """The `People` of one trip. Whoever would appear on the robot appears once clear of it."""

    def __init__(self, recording: Recording, trip: _Trip, robot_radius_m: float) -> None:
        self._recording = recording
        self._trip = trip
        self._robot_radius_m = robot_radius_m
        self._appeared: dict[TimedPath, int] = {}  # The first sample in which each is there.

    def tracks(self, from_s: float, until_s: float, robot: Array) -> Tracks:
        """Return the tracks that `People.tracks` describes, up to the next person's coming."""
        first, due = sample_range(from_s, until_s, STEP_S)
        numbers = np.arange(first, due + round(AHEAD_S / STEP_S))
        times_s = self._trip.start_s + STEP_S * numbers
        paths = self._recording.others(self._trip.person, times_s[0], times_s[-1])
        samples = sampled(paths, times_s)
        now = max(math.floor(from_s / STEP_S + 1e-6) - first, 0)
        end = len(numbers)
        for column, path in enumerate(paths):
            if path not in self._appeared:
                is_there = samples[now:-1, column, RADIUS] * samples[now + 1 :, column, RADIUS] > 0
                if not is_there.any():
                    continue
                row = now + int(is_there.argmax())
                sample = samples[row, column]
                gap_m = math.dist(sample[:2], robot[:2]) - sample[RADIUS] - self._robot_radius_m
                if numbers[row] >= due:  # Where the robot will be then is not known yet.
                    end = min(end, row + 1)
                elif gap_m < START_GAP_M:
                    end = min(end, due - first + 1)
                else:
                    self._appeared[path] = numbers[row]
            samples[numbers < self._appeared.get(path, math.inf), column, RADIUS] = 0
        return Tracks(samples[:end], first * STEP_S, STEP_S)


def with_recording(world: World, recording: Recording, robot_radius_m: float) -> World:
    """Return a fixed world with these people. An evaluation makes each trip once, in order."""
    floor = world.floor(np.random.default_rng(0))
    has_walls = floor.scene is not recording.scene
    has_room = Floor(floor.scene, robot_radius_m + ELBOW_ROOM_M).are_passable

    @lru_cache(maxsize=64)
    def route_of(trip: _Trip) -> Route:
        way_m = trip.walked_m if has_walls else math.dist(trip.start[:2], trip.goal)
        return floor.route_to(trip.goal, way_m + _DETOUR_M, tight=True)

    trips = []
    for person, path in recording.stays:
        rows = has_room(path.points[:, :2])  # People go nearer to walls than a robot can start.
        trip = _trip(recording, person, path.times_s[rows], path.points[rows, :2], robot_radius_m)
        if trip and (not has_walls or route_of(trip).leads_from(trip.start)):
            trips.append(trip)
    if not trips:
        raise UserError(
            f"{world.name} has no trip for the robot: nobody ends {_TRIP_M[0]:g} to "
            f"{_TRIP_M[1]:g} m from where they began, with room to start. Positions must be in "
            "metres, and in the world's frame."
        )

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        index = number % len(trips) if split == Split.TEST else int(rng.integers(len(trips)))
        trip = trips[index]
        people = _Others(recording, trip, robot_radius_m)
        name = f"person_{trip.person}"
        return FixedEpisode(name, floor, route_of(trip), trip.start, people=people)

    return replace(
        world,
        fixed_episode=episode,
        rules_in=lambda split: _TEST_RULES if split == Split.TEST else {},
        episodes=len(trips),
        recorded=tuple(path.points[:, :2] for _, path in recording.stays),
    )


def _trip(
    recording: Recording, person: str, times_s: Array, way: Array, radius_m: float
) -> _Trip | None:
    """Return the trip along a person's `way` (n, 2), if it is long enough and its start clears."""
    if not len(way) or not _TRIP_M[0] <= math.dist(way[0], way[-1]) <= _TRIP_M[1]:
        return None
    start, goal = way[0], way[-1]
    for start_s in times_s[0] + _WAIT_S * np.arange(_WAITS + 1):
        span_s = np.array([start_s, start_s + STEP_S])
        others = Tracks(sampled(recording.others(person, *span_s), span_s), 0.0, STEP_S)
        if not too_near(others.at(0.0), start, radius_m).any():
            yaw = math.atan2(goal[1] - start[1], goal[0] - start[0])
            walked_m = min(path_length_m(way), 2 * _TRIP_M[1])
            return _Trip(person, np.append(start, yaw), goal, float(start_s), walked_m)
    return None

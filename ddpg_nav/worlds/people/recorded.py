"""A recording of people as a world: the robot makes one person's trip among all the others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ddpg_nav.config.settings import Split
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.floor import Floor, Route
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


def recorded_world(name: str, recording: Recording, robot_radius_m: float) -> World:
    """Return the world. An evaluation makes each trip once, in the order of the recording."""
    floor = Floor(recording.scene, robot_radius_m)
    found = (_trip(recording, *stay, robot_radius_m) for stay in recording.stays)
    trips = [trip for trip in found if trip]
    if not trips:
        raise UserError(
            f"{name} has no trip for the robot: nobody ends {_TRIP_M[0]:g} to {_TRIP_M[1]:g} m "
            "from where they began, with room to start."
        )

    @lru_cache(maxsize=64)
    def route_of(trip: _Trip) -> Route:
        return floor.route_to(trip.goal, math.dist(trip.start[:2], trip.goal) + _DETOUR_M)

    def episode(split: Split, number: int, rng: np.random.Generator) -> FixedEpisode:
        index = number % len(trips) if split == Split.TEST else int(rng.integers(len(trips)))
        trip = trips[index]
        people = _Others(recording, trip, robot_radius_m)
        name = f"person_{trip.person}"
        return FixedEpisode(name, floor, route_of(trip), trip.start, people=people)

    return World(
        name,
        lambda _: floor,
        fixed_episode=episode,
        rules_in=lambda split: _TEST_RULES if split == Split.TEST else {},
        episodes=len(trips),
    )


def _trip(recording: Recording, person: str, path: TimedPath, radius_m: float) -> _Trip | None:
    start, goal = path.points[0, :2], path.points[-1, :2]
    if not _TRIP_M[0] <= math.dist(start, goal) <= _TRIP_M[1]:
        return None
    for start_s in path.times_s[0] + _WAIT_S * np.arange(_WAITS + 1):
        times_s = np.array([start_s, start_s + STEP_S])
        others = Tracks(sampled(recording.others(person, *times_s), times_s), 0.0, STEP_S)
        if not too_near(others.at(0.0), start, radius_m).any():
            yaw = math.atan2(goal[1] - start[1], goal[0] - start[0])
            return _Trip(person, np.append(start, yaw), goal, float(start_s))
    return None

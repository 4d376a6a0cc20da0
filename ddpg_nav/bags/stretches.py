"""Finds the stretches of a bag that are worth imitating, each with a goal."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.bags.episodes import Episode, find_episodes
from ddpg_nav.bags.events import Event, find_events
from ddpg_nav.bags.recording import Recording
from ddpg_nav.bags.steps import Step, steps_of
from ddpg_nav.bags.timeline import intervals, latest
from ddpg_nav.config.settings import EpisodeSettings, Settings
from ddpg_nav.safety.guard import State
from ddpg_nav.util.arrays import Array

_STILL = (0.01, 0.03)  # The m/s and rad/s below which the robot stands, or is told to.
_LONGEST_STOP_S = 1.0  # A shorter stop is part of driving, and the base needs that long to obey.
_LEAD_UP_S = 2.0  # What was done this long before a contact or a take-over led to it.
_AFTER_CONTACT_S = 1.0
_LONGEST_STEP = 2.0  # In control periods. After a longer one, a step was lost.
_FEWEST_STEPS = 4  # In a stretch.
_NEAREST_GOAL = 2.0  # In arrival radii: a place nearer than this would hardly be a goal.
_NO_GOAL = np.full(2, np.nan)
_CORRECTION = "a take-over"  # As an episode's source.


class Stretch(NamedTuple):
    """Consecutive steps towards one goal. The last is only the result of the one before it."""

    steps: list[Step]
    clearance_m: Array  # At each step.
    goal: Array  # x and y in metres, in the odometry frame.
    arrives: bool
    is_hindsight: bool  # Whether its goal is just where the robot went.
    is_correction: bool  # Whether a person had taken over.

    @property
    def commands(self) -> Array:
        """The m/s and rad/s that each step but the last was answered with, as (steps - 1, 2)."""
        return np.nan_to_num([step.recorded for step in self.steps[:-1]])


def find_stretches(
    recording: Recording, settings: Settings
) -> tuple[list[Stretch], dict[str, float]]:
    """Cut a bag into stretches. Return them, and the seconds that were dropped for each reason."""
    scans, period_s = recording.scans, settings.action.period_s
    episodes = find_episodes(recording)
    events = find_events(recording, episodes)
    stretches, dropped_s = [], defaultdict[str, float](float)
    rng = np.random.default_rng(0)  # Every seed learns from the same stretches.
    for episode in _all_driving(episodes, events, recording.end_s):
        steps = list(steps_of(recording, episode, period_s))
        times_s = np.array([step.time_s for step in steps])
        places = recording.track.pose_at(times_s)[:, :2]
        clearance_m = latest(scans.arrivals_s, scans.clearance_m, times_s)
        velocities = recording.track.velocities_over(times_s, times_s + period_s)
        reasons = _idle_reasons(steps, times_s, velocities, period_s)
        for reason, start_s, end_s in _spoilt_spans(episode, events):
            reasons[(start_s <= times_s) & (times_s <= end_s)] = reason
        for reason in filter(None, reasons):
            dropped_s[reason] += period_s
        is_hindsight, is_correction = episode.goal is _NO_GOAL, episode.source == _CORRECTION
        for run in _unbroken_runs(times_s, reasons == "", period_s):
            trips = [(run, episode.goal)]
            if is_hindsight:
                trips = _trips(places, run, settings.for_training().episode, rng)
            arrives = is_hindsight or (episode.outcome == "arrival" and run.stop == len(steps))
            used = [
                Stretch(steps[span], clearance_m[span], goal, arrives, is_hindsight, is_correction)
                for span, goal in trips
                if len(steps[span]) >= _FEWEST_STEPS
            ]
            stretches += used
            left_over = len(steps[run]) - 1 - sum(len(each.commands) for each in used)
            dropped_s["too short a way"] += left_over * period_s
    return stretches, dropped_s


def _all_driving(episodes: list[Episode], events: list[Event], end_s: float) -> Iterator[Episode]:
    """Yield the bag's episodes, its take-overs, and the times between them, which have no goal."""
    found = list(episodes)
    for event in filter(_is_take_over, events):
        # A take-over corrects the way to the goal that the policy had.
        goals = [
            each.goal for each in episodes if each.start_s < event.start_s < each.end_s + _LEAD_UP_S
        ]
        goal = goals[-1] if goals else _NO_GOAL
        found.append(Episode(_CORRECTION, event.start_s, event.end_s, goal, 0.0))
    is_simulated = any(episode.teleported for episode in episodes)  # It only resets in between.
    before_s = 0.0
    for episode in sorted(found, key=lambda each: each.start_s):
        if episode.start_s > before_s and not is_simulated:
            yield Episode("", before_s, episode.start_s, _NO_GOAL, 0.0)
        yield episode
        before_s = max(before_s, episode.end_s)
    if not is_simulated:
        yield Episode("", before_s, end_s, _NO_GOAL, 0.0)


def _is_take_over(event: Event) -> bool:
    return event.kind == "guard" and event.detail.startswith(State.TAKEN_OVER.value)


def _idle_reasons(steps: list[Step], times_s: Array, velocities: Array, period_s: float) -> Array:
    """Return for each step why its command teaches nothing, or an empty text."""
    commands = np.nan_to_num([step.recorded for step in steps]).reshape(-1, 2)
    stands: Any = (np.abs(velocities) < _STILL).all(axis=1)
    told_to_stand: Any = (np.abs(commands) < _STILL).all(axis=1)
    reasons = np.full(len(steps), "", object)
    for reason, applies in (  # The last that applies wins.
        ("pauses", told_to_stand),
        ("commands that the base did not follow", stands & ~told_to_stand),
        ("moving with no command", told_to_stand & ~stands),
    ):
        for span in intervals(times_s, applies):
            if (span.stop - span.start) * period_s > _LONGEST_STOP_S:
                reasons[span] = reason
    return reasons


def _spoilt_spans(episode: Episode, events: list[Event]) -> Iterator[tuple[str, float, float]]:
    """Yield the reason, start and end of all that a timeout or an event spoils of an episode."""
    if episode.outcome == "timeout":
        yield "episodes that timed out", -np.inf, np.inf
    for event in events:
        if episode.teleported and not episode.start_s < event.start_s <= episode.end_s:
            continue  # It happened somewhere else.
        if event.kind == "contact":
            yield "contacts", event.start_s - _LEAD_UP_S, event.end_s + _AFTER_CONTACT_S
        elif event.kind == "sensor gap":
            yield "sensor gaps", event.start_s, event.end_s + _LONGEST_STOP_S / 2
        elif _is_take_over(event):
            if episode.source != _CORRECTION:
                yield "what led to a take-over", event.start_s - _LEAD_UP_S, event.end_s
        elif (
            event.kind == "guard"
            and episode.begin
            and not event.detail.startswith(State.SLOWED.value)
        ):
            yield "stops by the guard", event.start_s, event.end_s


def _unbroken_runs(times_s: Array, is_sound: Array, period_s: float) -> Iterator[slice]:
    for span in intervals(times_s, is_sound):
        is_lost = np.diff(times_s[span]) > _LONGEST_STEP * period_s
        edges = [span.start, *(span.start + 1 + np.flatnonzero(is_lost)), span.stop]
        yield from (slice(start, stop) for start, stop in pairwise(edges))


def _trips(
    places: Array, run: slice, episode: EpisodeSettings, rng: np.random.Generator
) -> list[tuple[slice, Array]]:
    """Cut a run of places into trips as long as training's, each to where the robot then went."""
    places = places[: run.stop]
    driven_m = np.append(0, np.hypot(*np.diff(places, axis=0).T).cumsum())
    trips, start = [], run.start
    while start < len(places) - 1:
        length_m = rng.uniform(episode.min_goal_m, episode.max_goal_m)
        stop = np.searchsorted(driven_m, driven_m[start] + length_m) + 1
        # The farthest place, since a driver who turns back has changed their mind.
        away_m = np.hypot(*(places[start:stop] - places[start]).T)
        goal = places[start + away_m.argmax()]
        if away_m.max() < _NEAREST_GOAL * episode.arrival_m:
            start = stop
            continue
        end = start + int(np.argmax(np.hypot(*(places[start:] - goal).T) <= episode.arrival_m))
        trips.append((slice(start, end + 1), goal))
        start = end
    return trips

"""Finds the stretches of a bag that are worth imitating, each with a goal."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ddpg_nav.bags.episodes import Episode, find_episodes
from ddpg_nav.bags.events import Event, find_events, intervals
from ddpg_nav.bags.lidars import LidarView
from ddpg_nav.bags.measures import ScanMeasures
from ddpg_nav.bags.steps import Step, Steps
from ddpg_nav.bags.timeline import latest
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.safety.guard import State
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap

_STILL = (0.01, 0.03)  # The m/s and rad/s below which the robot stands, or is told to.
_LONGEST_STOP_S = 1.0  # A shorter stop is part of driving, and the base needs that long to obey.
_LEAD_UP_S = 2.0  # What was done this long before a contact or a take-over led to it.
_AFTER_CONTACT_S = 1.0
_LONGEST_STEP = 2.0  # In control periods. After a longer one, a step was lost.
_FEWEST_STEPS = 4  # In a stretch.
_NEAREST_GOAL = 2.0  # In arrival radii: a place nearer than this would hardly be a goal.
_NO_GOAL = np.full(2, np.nan)
_CORRECTION = "a take-over"  # As an episode's source.


@dataclass(frozen=True)
class Stretch:
    """Consecutive steps towards one goal. The last is only the result of the one before it."""

    steps: list[Step]
    clearance_m: Array  # At each step.
    goal: Array  # x and y in metres, in the odometry frame.
    arrives: bool
    is_hindsight: bool  # Whether its goal is just where the robot went.
    is_correction: bool  # Whether a person had taken over.


@dataclass
class Stretches:
    """What is used of one bag, and the seconds that were dropped for each reason."""

    used: list[Stretch] = field(default_factory=list)
    dropped_s: dict[str, float] = field(default_factory=lambda: defaultdict(float))


def find_stretches(
    view: LidarView, scans: ScanMeasures, robot: Robot, settings: Settings, warnings: list[str]
) -> Stretches:
    """Cut a bag that has scans, odometry and commands into stretches."""
    bag, timeline, period_s = view.bag, view.timeline, settings.action.period_s
    episodes = find_episodes(bag, timeline, scans, None, warnings)
    events = find_events(bag, timeline, scans, episodes, [])
    all_steps, found = Steps(timeline, scans, robot, period_s), Stretches()
    rng = np.random.default_rng(0)  # Every seed learns from the same stretches.
    for episode in _all_driving(episodes, events, timeline.end_s):
        steps = _with_commands(all_steps, episode, view, period_s)
        reasons = _reasons_to_drop(steps, episode, events, period_s)
        times_s = np.array([step.time_s for step in steps])
        clearance_m = latest(timeline.scan_arrivals_s, scans.clearance_m, times_s)
        for reason in filter(None, reasons):
            found.dropped_s[reason] += period_s
        for run in _unbroken_runs(times_s, reasons == "", period_s):
            whole = Stretch(
                steps[run],
                clearance_m[run],
                episode.goal,
                arrives=episode.outcome == "arrival" and run.stop == len(steps),
                is_hindsight=bool(np.isnan(episode.goal).any()),
                is_correction=episode.source == _CORRECTION,
            )
            parts = _with_hindsight_goals(whole, settings, rng) if whole.is_hindsight else [whole]
            parts = [part for part in parts if len(part.steps) >= _FEWEST_STEPS]
            found.used += parts
            left_over = len(whole.steps) - 1 - sum(len(part.steps) - 1 for part in parts)
            found.dropped_s["too short a way"] += left_over * period_s
    return found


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


def _with_commands(
    all_steps: Steps, episode: Episode, view: LidarView, period_s: float
) -> list[Step]:
    """Return an episode's steps, each with the command that the driver answered it with."""
    steps, timeline = all_steps.of(episode), view.timeline
    if all_steps.are_journalled(episode):
        return steps
    # The command in force as a step begins answered an earlier one. A base may keep it for ever.
    halfway_s = np.array([step.time_s for step in steps]) + period_s / 2
    commands = timeline.commands_at(halfway_s, math.inf)
    return [step._replace(recorded=command) for step, command in zip(steps, commands, strict=True)]


def _reasons_to_drop(
    steps: list[Step], episode: Episode, events: list[Event], period_s: float
) -> Array:
    """Return for each step why it teaches nothing, or an empty text. The last that applies wins."""
    reasons = np.full(len(steps), "", object)
    if len(steps) < 2:
        return reasons
    times_s = np.array([step.time_s for step in steps])
    moves = np.diff([step.pose for step in steps], axis=0)
    speeds = np.column_stack([np.hypot(*moves[:, :2].T), np.abs(wrap(moves[:, 2]))]) / period_s
    stands = (np.vstack([speeds, speeds[-1:]]) < _STILL).all(axis=1)
    told_to_stand: Any = (np.abs([step.recorded for step in steps]) < _STILL).all(axis=1)
    for reason, applies in (
        ("pauses", told_to_stand),
        ("commands that the base did not follow", stands & ~told_to_stand),
    ):
        for span in intervals(times_s, applies, 0):
            if (span.stop - span.start) * period_s > _LONGEST_STOP_S:
                reasons[span] = reason
    for span in intervals(times_s, (reasons == "pauses") & ~stands, 0):
        if (span.stop - span.start) * period_s > _LONGEST_STOP_S:
            reasons[span] = "moving with no command"
    if episode.outcome == "timeout":
        reasons[:] = "episodes that timed out"
    for event in events:
        if cut := _cut_for(event, episode):
            reason, start_s, end_s = cut
            reasons[(start_s <= times_s) & (times_s <= end_s)] = reason
    return reasons


def _cut_for(event: Event, episode: Episode) -> tuple[str, float, float] | None:
    """Return the reason, start and end of what an event spoils of an episode, if anything."""
    if episode.teleported and not episode.start_s < event.start_s <= episode.end_s:
        return None  # It happened somewhere else.
    if event.kind == "contact":
        return "contacts", event.start_s - _LEAD_UP_S, event.end_s + _AFTER_CONTACT_S
    if event.kind == "sensor gap":
        return "sensor gaps", event.start_s, event.end_s + _LONGEST_STOP_S / 2
    if event.kind != "guard" or episode.source == _CORRECTION:
        return None
    if _is_take_over(event):
        return "what led to a take-over", event.start_s - _LEAD_UP_S, event.end_s
    if event.detail.startswith(State.SLOWED.value) or not episode.begin:
        return None
    return "stops by the guard", event.start_s, event.end_s


def _unbroken_runs(times_s: Array, is_sound: Array, period_s: float) -> Iterator[slice]:
    for span in intervals(times_s, is_sound, -math.inf):
        is_lost = np.diff(times_s[span]) > _LONGEST_STEP * period_s
        edges = [span.start, *(span.start + 1 + np.flatnonzero(is_lost)), span.stop]
        yield from (slice(start, stop) for start, stop in pairwise(edges))


def _with_hindsight_goals(
    whole: Stretch, settings: Settings, rng: np.random.Generator
) -> list[Stretch]:
    """Cut a stretch into trips as long as training's, each to where the robot then went."""
    episode = settings.for_training().episode
    places = np.array([step.pose[:2] for step in whole.steps])
    driven_m = np.append(0, np.hypot(*np.diff(places, axis=0).T).cumsum())
    trips, start = [], 0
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
        span = slice(start, end + 1)
        steps, clearance_m = whole.steps[span], whole.clearance_m[span]
        trips.append(replace(whole, steps=steps, clearance_m=clearance_m, goal=goal, arrives=True))
        start = end
    return trips

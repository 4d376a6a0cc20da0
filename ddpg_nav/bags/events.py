"""Finds the moments of a bag that deserve a look: contacts, stalls, sensor gaps and the like."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.bags.episodes import Episode
from ddpg_nav.bags.reading import POSE, STAMP, TIME
from ddpg_nav.bags.recording import Recording
from ddpg_nav.bags.scans import Scans
from ddpg_nav.bags.timeline import SPEED_STEP_S, intervals, sample_times
from ddpg_nav.util.arrays import Array

NEAR_MISS_M = 0.06
_SAME_EVENT_S = 1.0  # Near misses or contacts this close together are one.
_SENSOR_GAP_S = 0.5  # A gap is longer than this, and than three usual periods.
_GUARD_START_S = 1.0  # The guard may wait this long for its first scan.
_NO_PROGRESS_S = 10.0  # A robot that has a goal and makes no progress for this long is stuck.
_NO_PROGRESS_M = 0.1  # A shorter move is no progress.
_SWINGS = 5  # It oscillates if the turn reverses this often in a short time.
_SWINGS_WITHIN_S = 5.0  # This is that short time.
_SWING_RADPS = 0.25  # A slower turn does not count as a swing.


class Event(NamedTuple):
    """Something that happened, with its times on the timeline's clock."""

    start_s: float
    end_s: float
    kind: str
    detail: str


def find_events(recording: Recording, episodes: list[Episode]) -> list[Event]:
    """Return the bag's events, all but its disagreements, in order of time."""
    events = [*_near_misses_and_contacts(recording.scans), *_odometry_gaps(recording)]
    for index, lidar in enumerate(recording.lidars):
        for gap in _scan_gaps(lidar, recording.end_s):
            events.append(gap._replace(detail=recording.robot.about_lidar(index, gap.detail)))
    events += [*_guard(recording), *_stuck(recording, episodes)]
    if len(recording.commands):
        events += oscillations(recording.command_times_s, recording.commands[:, 1])
    else:
        events += oscillations(recording.track.times_s, recording.track.velocities[:, 1])
    for episode in episodes:  # A bumper, or a simulator, knows of contacts that no scan shows.
        if episode.outcome == "collision" and not episode.sensed_outcome:
            events.append(Event(episode.end_s, episode.end_s, "contact", "reported by the run"))
    return sorted(Event(float(start), float(end), *rest) for start, end, *rest in events)


def _near_misses_and_contacts(scans: Scans) -> Iterator[Event]:
    for span in intervals(scans.arrivals_s, scans.clearance_m < NEAR_MISS_M, _SAME_EVENT_S):
        at_s, clearance_m = scans.arrivals_s[span], scans.clearance_m[span]
        contacts = intervals(at_s, clearance_m == 0, _SAME_EVENT_S)
        for contact in contacts:
            yield Event(at_s[contact][0], at_s[contact][-1], "contact", "returns touch the body")
        if not contacts:
            detail = f"{100 * np.nanmin(clearance_m):.1f} cm clear"
            yield Event(at_s[0], at_s[-1], "near miss", detail)


def _scan_gaps(scans: Scans, end_s: float) -> Iterator[Event]:
    yield from _silences("scans", scans.arrivals_s, end_s)
    yield from _repeats("lidar", scans.arrivals_s, scans.stamps_s)
    for span in intervals(scans.arrivals_s, scans.unusable, 0):
        times_s = scans.arrivals_s[span]
        detail = f"{len(times_s)} scan(s) with no usable returns"
        yield Event(times_s[0], times_s[-1], "sensor gap", detail)


def _odometry_gaps(recording: Recording) -> Iterator[Event]:
    track, rows = recording.track, recording.bag.odometry
    yield from _silences("odometry", track.times_s, recording.end_s)
    stays = (rows[1:, POSE] == rows[:-1, POSE]).all(axis=1)
    yield from _repeats("odometry", recording.clock(rows[:, TIME]), rows[:, STAMP], stays)
    for time_s in track.times_s[track.jumps & ~track.teleports]:
        yield Event(time_s, time_s, "sensor gap", "the odometry jumped")


def _silences(name: str, times_s: Array, end_s: float) -> Iterator[Event]:
    if len(times_s) > 1:
        longest_s = max(_SENSOR_GAP_S, 3 * float(np.median(np.diff(times_s))))
        until_s = np.append(times_s[1:], end_s)  # It may never come back.
        for index in np.flatnonzero(until_s - times_s > longest_s):
            yield Event(times_s[index], until_s[index], "sensor gap", f"no {name}")


def _repeats(name: str, times_s: Array, stamps_s: Array, same: Any = True) -> Iterator[Event]:
    """Driving passes over a message that comes again with the same stamp, so that is a gap too."""
    for span in intervals(times_s[1:], (np.diff(stamps_s) == 0) & (stamps_s[1:] != 0) & same, 0):
        start_s, end_s = times_s[span.start], times_s[span.stop]
        if end_s - start_s > _SENSOR_GAP_S:
            yield Event(start_s, end_s, "sensor gap", f"the {name} keeps sending the same message")


def _guard(recording: Recording) -> Iterator[Event]:
    changes = [next(same) for _, same in groupby(recording.bag.guard, key=lambda each: each[1:])]
    times_s = [*recording.clock([time_s for time_s, _, _ in changes]), recording.end_s]
    for index, (_, state, reason) in enumerate(changes):
        starting_up = index == 0 and state == "waiting" and times_s[1] - times_s[0] < _GUARD_START_S
        if state not in ("idle", "clear") and not starting_up:
            yield Event(times_s[index], times_s[index + 1], "guard", f"{state}: {reason}")


def _stuck(recording: Recording, episodes: list[Episode]) -> Iterator[Event]:
    all_times_s = sample_times(0, recording.end_s, SPEED_STEP_S, recording.track.times_s)
    window = round(_NO_PROGRESS_S / SPEED_STEP_S)
    for episode in episodes:
        times_s = all_times_s[slice(*all_times_s.searchsorted([episode.start_s, episode.end_s]))]
        places = recording.track.pose_at(times_s)[:, :2]
        no_progress = np.hypot(*(places[window:] - places[:-window]).T) < _NO_PROGRESS_M
        for span in intervals(times_s, no_progress, _NO_PROGRESS_S):
            end_s = times_s[span.stop - 1 + window]
            yield Event(times_s[span.start], end_s, "stuck", "has a goal, but gets nowhere")


def oscillations(times_s: Array, turn_rates: Array) -> Iterator[Event]:
    """Find where a series of turn rates, in rad/s, swings quickly from side to side."""
    firm = np.abs(turn_rates) > _SWING_RADPS
    swings_s = times_s[firm][1:][np.diff(np.sign(turn_rates[firm])) != 0]
    last_swings_s = swings_s[_SWINGS - 1 :]
    quick = last_swings_s - swings_s[: len(last_swings_s)] <= _SWINGS_WITHIN_S
    for span in intervals(swings_s, quick, _SWINGS_WITHIN_S):
        within = swings_s[span.start : span.stop + _SWINGS - 1]
        yield Event(within[0], within[-1], "oscillating", f"the turn reversed {len(within)} times")

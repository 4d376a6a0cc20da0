"""Runs a navigator over a bag, to get the snapshots that its page and its video draw."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ddpg_nav.bags.analysis import Analysis
from ddpg_nav.bags.episodes import Episode
from ddpg_nav.bags.replay import navigator_for
from ddpg_nav.bags.steps import Step, steps_of
from ddpg_nav.bags.timeline import ROUNDING_S, latest, sample_times
from ddpg_nav.config.settings import DEFAULT_ARRIVAL_M
from ddpg_nav.env.snapshot import Snapshot, Snapshots
from ddpg_nav.navigator.goals import Goals
from ddpg_nav.perception.scan import SensorReadings

_WARM_UP_S = 3.0  # The tracker needs this much of what came before.
_NONE = np.full(2, np.nan)


def snapshots(analysis: Analysis, start_s: float, end_s: float) -> Iterator[Snapshot]:
    """Yield the steps between two times. `sent` is always the command that was recorded.

    `asked` is that of the first policy that is replayed, or else the one in the journal.
    """
    driver = analysis.replays[0].driver if analysis.replays else None
    stretches = [e for e in _stretches(analysis) if e.start_s < end_s and e.end_s > start_s]
    for stretch in stretches:
        navigator = navigator_for(driver, analysis.robot, stretch)
        act, period_s = driver and driver.acting_on(navigator), navigator.settings.action.period_s
        has_goal, entries = (
            stretch.source or (driver and not analysis.episodes),
            dict(stretch.steps),
        )
        stretch = replace(stretch, start_s=max(stretch.start_s, start_s - _WARM_UP_S))
        for step in (steps_of if len(analysis.track) else _unplaced)(analysis, stretch, period_s):
            if step.time_s > end_s + ROUNDING_S:
                break
            observation = navigator.observe(step.readings, step.goals, elapsed_s=step.elapsed_s)
            if act:
                navigator.command(act(observation))
            if step.time_s < start_s - ROUNDING_S:
                continue
            seen, entry = Snapshots(navigator).of(0, step.time_s), entries.get(step.time_s, {})
            seen = seen._replace(
                plan=np.reshape(entry.get("plan", []), (-1, 2)),
                asked=seen.asked if act else np.array(entry.get("asked") or _NONE),
                sent=np.array(step.recorded),
                is_cut=entry.get("is_cut", False),
            )
            if not len(analysis.track):  # Its own motion cannot be told from that of others.
                seen = seen._replace(velocity=_NONE, tracks=seen.tracks[:0])
            yield seen if has_goal else seen._replace(goal=_NONE, subgoal=_NONE, asked=_NONE)


def _stretches(analysis: Analysis) -> list[Episode]:
    """Return our own episodes, or else the whole bag. A stretch with no goal has no `source`."""
    episodes = analysis.episodes
    if any(each.begin for each in episodes):
        return episodes
    end = analysis.track.pose_at(analysis.end_s)[:2]
    edges_s = [0.0, *(s for each in episodes for s in (each.start_s, each.end_s)), analysis.end_s]
    gaps = [
        Episode("", a, b, end, DEFAULT_ARRIVAL_M) for a, b in np.reshape(edges_s, (-1, 2)) if a < b
    ]
    return sorted(episodes + gaps, key=lambda each: each.start_s)


def _unplaced(analysis: Analysis, stretch: Episode, period_s: float) -> Iterator[Step]:
    """Do what `steps_of` does for a bag with no odometry, with the robot at the origin."""
    scans, usable = analysis.scans, np.flatnonzero(~analysis.scans.unusable)
    for time_s in sample_times(stretch.start_s, stretch.end_s, period_s, scans.arrivals_s[usable]):
        scan = scans.filtered[int(latest(scans.arrivals_s[usable], usable, time_s))]
        command = latest(analysis.command_times_s, analysis.commands, time_s)
        readings = SensorReadings.of_one(scan, np.zeros(3), np.zeros(2))
        yield Step(time_s, readings, command, Goals.at(stretch.goal), period_s)

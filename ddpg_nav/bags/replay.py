"""Gives a bag's scans and poses to a policy, through the navigator that drives a robot."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ddpg_nav.bags.episodes import Episode
from ddpg_nav.bags.recording import Recording
from ddpg_nav.bags.steps import is_journalled, steps_of
from ddpg_nav.bags.timeline import intervals
from ddpg_nav.config.files import flatten
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import ObservationSettings, Settings
from ddpg_nav.env.journal import DRIVE_RULES
from ddpg_nav.navigator.navigator import Navigator
from ddpg_nav.policy.drivers import Driver
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError

_DIVERGENCE_SHARE = 0.25  # Commands diverge if they differ by this share of the robot's limit.
_DIVERGENCE_S = 0.5  # A shorter divergence is not reported.
_SAME_DIVERGENCE_S = 1.0  # Divergences this close together are one.


@dataclass(frozen=True)
class Replay:
    """What one policy would have commanded at each step, beside what was recorded."""

    name: str
    driver: Driver
    period_s: float
    times_s: Array
    commands: Array  # Shape (steps, 2), in m/s and rad/s.
    recorded: Array  # The same, with NaN where the bag has none.
    divergences: list[tuple[float, float]]  # The start and end of each, in seconds.

    def summary(self) -> dict[str, Any]:
        """Return the replay's entry in `summary.json`."""
        errors = np.abs(self.commands - self.recorded)
        errors = errors[np.isfinite(errors).all(axis=1)]
        return {
            "policy": self.name,
            "steps": len(self.times_s),
            "rms_difference": np.sqrt(np.mean(errors**2, axis=0)).tolist() if len(errors) else None,
            "max_difference": errors.max(axis=0).tolist() if len(errors) else None,
            "partings": [{"start_s": start, "end_s": end} for start, end in self.divergences],
        }


def replay(name: str, driver: Driver, recording: Recording, episodes: list[Episode]) -> Replay:
    """Run a policy over the episodes, in open loop."""
    robot = recording.robot
    navigator = navigator_for(driver, robot, episodes[0])
    act, period_s = driver.acting_on(navigator), navigator.settings.action.period_s
    rows = []
    for episode in episodes:
        navigator.reset()
        if episode.begin and not episode.begin["is_onward"]:
            navigator.forget(np.zeros(1, int))
        for step in steps_of(recording, episode, period_s):
            observation = navigator.observe(step.readings, step.goals, elapsed_s=step.elapsed_s)
            if not (is_journalled(episode, period_s) and np.isnan(step.recorded).any()):
                rows.append((step.time_s, *navigator.command(act(observation))[0], *step.recorded))
    table = np.reshape(rows, (-1, 5))
    times_s, commands, recorded = table[:, 0], table[:, 1:3], table[:, 3:]
    tolerance = _DIVERGENCE_SHARE * np.array([robot.max_linear_mps, robot.max_angular_radps])
    diverging = (np.abs(commands - recorded) > tolerance).any(axis=1)
    divergences = []
    for span in intervals(times_s, diverging, _SAME_DIVERGENCE_S):
        start_s, end_s = float(times_s[span][0]), float(times_s[span][-1] + period_s)
        if end_s - start_s >= _DIVERGENCE_S:
            divergences.append((start_s, end_s))
    return Replay(name, driver, period_s, times_s, commands, recorded, divergences)


def navigator_for(driver: Driver | None, robot: Robot, episode: Episode) -> Navigator:
    """Return a navigator that is as like the one that drove as this policy, if any, allows."""
    begin, settings = episode.begin, Settings()
    if not driver:
        unplanned = ObservationSettings(memory=False)
        seeing, action = (
            begin.get("observation") or unplanned,
            begin.get("action") or settings.action,
        )
        return Navigator(robot, Settings(observation=seeing, action=action))
    if isinstance(driver, PolicyFile) and not driver.serves(robot):
        robot = driver.layout.robot
    if begin.get("action"):
        rules = {f"drive.{name}": begin[name] for name in DRIVE_RULES}
        settings = settings.changed(rules | {"episode.stop_at_goal": begin["stops_at_goal"]})
        sections = {name: begin[name].model_dump() for name in ("observation", "action")}
        with suppress(UserError):  # A policy that did not drive has settings of its own.
            settings, _ = driver.adopt(settings.changed(flatten(sections)), robot)
    settings, robot = driver.adopt(settings, robot)
    if not episode.teleported:
        return Navigator(robot, settings)
    # A simulator's kernels round differently. They are slow to load, so only its bags get them.
    from ddpg_nav.sim.backend import COMPILED_KERNELS

    return Navigator(robot, settings, kernels=COMPILED_KERNELS)

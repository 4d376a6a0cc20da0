"""Gives a bag's scans and poses to a policy, through the code that drives a robot."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ddpg_nav.bags.episodes import Episode
from ddpg_nav.bags.events import intervals
from ddpg_nav.bags.measures import ScanMeasures
from ddpg_nav.bags.steps import Steps
from ddpg_nav.bags.timeline import Timeline
from ddpg_nav.config.robot import Robot
from ddpg_nav.policy.drivers import Driver
from ddpg_nav.util.arrays import Array

_DIVERGENCE_SHARE = 0.25  # Commands diverge if they differ by this share of the robot's limit,
_DIVERGENCE_S = 0.5  # for this long.
_SAME_DIVERGENCE_S = 1.0  # Divergences this close together are one.


@dataclass(frozen=True)
class Replay:
    """What one policy would have commanded at each step, beside what was recorded."""

    name: str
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


def replay(
    name: str,
    driver: Driver,
    robot: Robot,
    timeline: Timeline,
    scans: ScanMeasures,
    episodes: list[Episode],
) -> Replay:
    """Run a policy over the episodes, in open loop."""
    policy = driver.policy(robot)
    rows = []
    steps = Steps(timeline, scans, robot, policy.period)
    for episode in episodes:
        policy.reset()
        for step in steps.of(episode):
            command = policy.command(step.scan, step.pose, step.velocity, step.goal)
            rows.append((step.time_s, *command, *step.recorded))
    table = np.reshape(rows, (-1, 5))
    times_s, commands, recorded = table[:, 0], table[:, 1:3], table[:, 3:]
    tolerance = _DIVERGENCE_SHARE * np.array([robot.max_linear_mps, robot.max_angular_radps])
    diverging = (np.abs(commands - recorded) > tolerance).any(axis=1)
    divergences = []
    for span in intervals(times_s, diverging, _SAME_DIVERGENCE_S):
        start_s, end_s = float(times_s[span][0]), float(times_s[span][-1] + policy.period)
        if end_s - start_s >= _DIVERGENCE_S:
            divergences.append((start_s, end_s))
    return Replay(name, policy.period, times_s, commands, recorded, divergences)

"""A run's phases. All that differs between backends in training is decided here."""

import math
from dataclasses import dataclass
from typing import Any

from ddpg_nav.config.settings import Settings
from ddpg_nav.env.opening import EnvFactory
from ddpg_nav.sim.backend import BUILTIN

_PRETRAIN_SHARE = 0.4  # Of the time budget, at most.
_STEPS_A_ROBOT = 500  # At least, through ROS, so that each has time for a few episodes.
_MOST_ROBOTS = 512
_FIRST_CAUTION = 0.2
_LEAST_RAMP_STEPS = 100_000  # After a quicker rise, some seeds stand still at tight places.
_REFINING_LR_SHARE = 0.25  # A second phase goes through this last part of the step sizes' fall.


class Phase:
    """Learning on one backend, until either budget is spent."""

    def __init__(
        self, settings: Settings, factory: EnvFactory, steps: float, deadline_s: float
    ) -> None:
        self.factory = factory
        self.steps = steps  # The budget, or infinity.
        self.deadline_s = deadline_s  # On the run's clock, or infinity.
        # Whether it goes on from a policy that already drives, and so is gentle.
        self.refines = factory.real_time or (settings.pretrain and not factory.batched)
        section = settings.train if factory.batched else settings.ros
        self.validations = section.validations
        self.validation_episodes = section.validation_episodes
        self.updates_per_step = section.updates_per_step  # For each step of all the robots.
        has_workers = factory.batched and not settings.agent.uses_sb3
        self.workers = settings.train.workers if has_workers else 1
        if factory.batched:
            self.robots = settings.train.robots * self.workers
            self.updates_per_step *= self.workers
        elif factory.real_time:
            self.robots = 1
        else:  # It may get fewer.
            self.robots = math.ceil(min(steps / _STEPS_A_ROBOT, _MOST_ROBOTS))
            self.updates_per_step *= settings.ros.instances

    def annealed(self, progress: float) -> float:
        """Return how far the step sizes have fallen, from 0 to 1, at this share of the budget."""
        if self.factory.real_time:
            return 1.0
        return 1 - _REFINING_LR_SHARE * (1 - progress) if self.refines else progress


@dataclass
class PhaseRecord:
    """What a phase has done so far. Checkpoints and `summary.json` store these fields."""

    name: str
    began_s: float
    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    inherited: dict[str, Any] | None = None  # How the policy that it started with scored here.
    best: dict[str, Any] | None = None  # The best score of a policy learned here.
    measured_in: str = ""  # The robot, the worlds and the walkers of those two scores.
    ended_by: str = ""  # `steps` or `time`, once it has spent that budget.


def caution(risen: float, steps: int) -> float:
    """Return the share of the costs of contact that counts, with this share of its ramp behind."""
    risen = min(risen, steps / _LEAST_RAMP_STEPS, 1.0)
    return _FIRST_CAUTION + (1 - _FIRST_CAUTION) * risen


def plan_phases(settings: Settings, factory: EnvFactory) -> list[Phase]:
    """Return the phase on this backend, after one in the built-in simulator if `pretrain`."""
    deadline_s = 60 * settings.minutes or math.inf
    last = Phase(settings, factory, settings.steps or math.inf, deadline_s)
    if not settings.pretrain:
        return [last]
    first_s = _PRETRAIN_SHARE * deadline_s
    return [Phase(settings, BUILTIN, settings.ros.pretrain_steps, first_s), last]

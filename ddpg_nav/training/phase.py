"""A run's phases. All that differs between backends in training is decided here."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from ddpg_nav.config.settings import Settings
from ddpg_nav.env.opening import EnvFactory
from ddpg_nav.sim.backend import BUILTIN

_PRETRAIN_SHARE = 0.4  # Of the time budget, at most.
_STEPS_A_ROBOT = 500  # At least, through ROS, so that each has time for a few episodes.
_MOST_ROBOTS = 512
_FIRST_CAUTION = 0.2
_LEAST_RAMP_STEPS = 100_000  # After a quicker rise, some seeds stand still at tight places.
_REFINING_LR_SHARE = 0.25  # A second phase goes through this last part of the step sizes' fall.


class _Pace(NamedTuple):
    """How a time budget is shared out, so that most of it goes on learning."""

    validate_every_s: float  # At most.
    validation_share: float  # Of the budget, in which the first validation may begin episodes.
    longest_guess_s: float  # Of a validation's length, until one has been timed.


_BATCHED_PACE = _Pace(60, 0.025, 20)
_ROS_PACE = _Pace(600, 0.2, 120)
_LAST_EPISODE_S = 1.5  # However few episodes begin, the longest must be played out.


class ValidationPlan(NamedTuple):
    """How often a phase validates, and for how long."""

    validations: int
    episodes: int  # At most.
    within_s: float  # The first begins episodes for this long, and the others play the same ones.
    expected_s: float  # A guess at how long one takes, until one has been timed.


@dataclass(frozen=True)
class Phase:
    """Learning on one backend, until either budget is spent."""

    factory: EnvFactory
    steps: float  # The budget, or infinity.
    deadline_s: float  # On the run's clock, or infinity.
    refines: bool  # Whether it goes on from a policy that already drives, and so is gentle.
    robots: int  # Through ROS, it may get fewer.
    updates_per_step: int  # For each step of all the robots.
    validations: int
    validation_episodes: int
    pace: _Pace

    def annealed(self, progress: float) -> float:
        """Return how far the step sizes have fallen, from 0 to 1, at this share of the budget."""
        if self.factory.real_time:
            return 1.0
        return 1 - _REFINING_LR_SHARE * (1 - progress) if self.refines else progress

    def validation_plan(self, span_s: float) -> ValidationPlan:
        """Fit the validations into a time budget of `span_s`, which may be infinite."""
        if span_s == math.inf:
            return ValidationPlan(self.validations, self.validation_episodes, math.inf, 0.0)
        validations = min(self.validations, max(int(span_s / self.pace.validate_every_s), 1))
        within_s = self.pace.validation_share * span_s
        expected_s = min(2 * within_s + _LAST_EPISODE_S, self.pace.longest_guess_s)
        return ValidationPlan(validations, self.validation_episodes, within_s, expected_s)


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
    refines = settings.pretrain or factory.real_time
    last = _phase(settings, factory, settings.steps or math.inf, deadline_s, refines)
    if not settings.pretrain:
        return [last]
    first_s = _PRETRAIN_SHARE * deadline_s
    return [_phase(settings, BUILTIN, settings.ros.pretrain_steps, first_s, False), last]


def _phase(
    settings: Settings, factory: EnvFactory, steps: float, deadline_s: float, refines: bool
) -> Phase:
    if factory.batched:
        section: Any = settings.train
        robots, updates, pace = section.robots, section.updates_per_step, _BATCHED_PACE
    else:
        section = settings.ros
        robots = 1 if factory.real_time else math.ceil(min(steps / _STEPS_A_ROBOT, _MOST_ROBOTS))
        instances = 1 if factory.real_time else section.instances
        updates, pace = section.updates_per_step * instances, _ROS_PACE
    validations, episodes = section.validations, section.validation_episodes
    return Phase(factory, steps, deadline_s, refines, robots, updates, validations, episodes, pace)

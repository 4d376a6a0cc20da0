"""How often a phase validates, and for how long, so that a time budget goes mostly on learning."""

import math
from typing import NamedTuple

from ddpg_nav.config.settings import Settings


class ValidationPlan(NamedTuple):
    validations: int
    episodes: int  # At most.
    within_s: float  # The first begins episodes for this long, and the others play the same ones.
    expected_s: float  # A guess at how long one takes, until one has been timed.


def plan_validation(settings: Settings, span_s: float, *, through_ros: bool) -> ValidationPlan:
    """`span_s` is the phase's time budget, or infinity."""
    wanted = settings.ros if through_ros else settings.train
    if span_s == math.inf:
        return ValidationPlan(wanted.validations, wanted.validation_episodes, math.inf, 0.0)
    every_s, share, longest_s = (600, 0.12, 120) if through_ros else (60, 0.025, 20)
    validations = min(wanted.validations, max(int(span_s / every_s), 1))
    within_s = share * span_s
    # However few episodes begin, the longest must be played out.
    return ValidationPlan(
        validations, wanted.validation_episodes, within_s, min(2 * within_s + 1.5, longest_s)
    )

"""Validates a phase's policies, and keeps the run's best."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event
from typing import Any

from ddpg_nav.common import StoppedError, say
from ddpg_nav.policy.policy import Actor
from ddpg_nav.task.scores import Score
from ddpg_nav.training.evaluation import evaluate
from ddpg_nav.training.venue import Stage
from ddpg_nav.worlds.world import Split

_BATCH = 64  # Robots in a validation.


@dataclass
class PhaseRecord:
    name: str
    began_s: float
    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0
    inherited: dict[str, Any] | None = None  # How the policy that it started with scored here.
    best: dict[str, Any] | None = None  # The best score of a policy learned here.


class Validator:
    def __init__(
        self,
        clock_s: Callable[[], float],
        log: Callable[[str, PhaseRecord, dict[str, Any]], None],
        stop: Event,
    ) -> None:
        self._clock_s, self._log, self._stop = clock_s, log, stop
        self.best: Actor | None = None
        self.kept_from = ""  # The phase that the best policy comes from.
        self.takes_s = 0.0  # How long a validation is expected to take.

    def validate(
        self, actor: Actor, stage: Stage, episodes: int, within_s: float, record: PhaseRecord
    ) -> Score:
        """Only a phase's first is cut short, since scores compare on the same episodes alone."""
        if first := record.inherited or record.best:
            episodes, within_s = first["episodes"], math.inf
        began_s, clock_s = self._clock_s(), self._clock_s

        def stop_if_slow(_: object) -> None:
            if self._stop.is_set() and clock_s() - began_s > 2:
                raise StoppedError

        navigation = stage(Split.VALIDATION, min(episodes, _BATCH), 0)
        results = evaluate(
            actor, navigation, episodes, stop_if_slow, lambda: clock_s() - began_s > within_s
        )
        self.takes_s = clock_s() - began_s
        return self.report(Score.of(results), record)

    def report(self, score: Score, record: PhaseRecord) -> Score:
        rates = ("episodes", "success_rate", "collision_rate", "timeout_rate", "spl")
        self._log("validation", record, {name: getattr(score, name) for name in rates})
        say(
            f"{record.name} validation at {record.steps:,} steps: "
            f"success {score.success_rate:.1%}, "
            f"collisions {score.collision_rate:.1%}, timeouts {score.timeout_rate:.1%}"
        )
        return score

    def consider(self, actor: Actor, score: Score, record: PhaseRecord) -> None:
        if record.best is None or score.merit >= Score(**record.best).merit:
            record.best = score.as_dict()
            if record.inherited is None or score.merit > Score(**record.inherited).merit:
                self.best, self.kept_from = actor, record.name

"""Validates the policies of a phase of training, and keeps the best of the run."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from typing import Any

from ddpg_nav.config.settings import Split
from ddpg_nav.env.backend import MakeEnv
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.comparison import chance_of_gain
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score, merit_of
from ddpg_nav.policy.policy import Actor
from ddpg_nav.training.phase import Phase, PhaseRecord
from ddpg_nav.util.errors import StoppedError
from ddpg_nav.util.log import logger

_ROBOTS = 64  # That play validation episodes at once.
_GRACE_S = 2.0  # After Ctrl-C, a validation may still take this long.
_LOGGED = ("episodes", "success_rate", "collision_rate", "timeout_rate", "spl")
_MOST_CHANCE = 0.025  # A gain that luck would give more often is no reason to replace a policy.


@dataclass
class BestPolicy:
    """The best actor of a run so far, and the scores that decide which that is."""

    log: Callable[[dict[str, Any]], None]  # Takes a row of `validation.csv`.
    actor: Actor | None = None
    kept_from: str = ""  # The phase that it comes from.
    # By episode, of the policy that the phase started with. A real robot repeats no episodes.
    inherited_merits: list[float] = field(default_factory=list)

    def note_inherited(self, score: Score, record: PhaseRecord, merits: list[float]) -> None:
        """Note how the policy that a phase started with scores there."""
        self._report(score, record)
        record.inherited = score.as_dict()
        self.inherited_merits = merits

    def consider(
        self, actor: Actor, score: Score, record: PhaseRecord, merits: list[float]
    ) -> None:
        """Keep an actor if it is the phase's best, and beats the one that the phase inherited."""
        self._report(score, record)
        if record.best is None or score.merit >= Score(**record.best).merit:
            record.best = score.as_dict()
            if record.inherited is None or self._beats_inherited(score, record, merits):
                self.actor = actor
                self.kept_from = record.name

    def _beats_inherited(self, score: Score, record: PhaseRecord, merits: list[float]) -> bool:
        assert record.inherited is not None
        is_ahead = score.merit > Score(**record.inherited).merit
        if not merits:
            return is_ahead
        chance = chance_of_gain(self.inherited_merits, merits)
        is_better = is_ahead and chance <= _MOST_CHANCE
        verdict = "beats" if is_better else "is not shown to beat, and so does not replace,"
        logger.info(
            f"On the same {len(merits)} episodes (p = {chance:.2g}), this policy {verdict} the "
            "one that the phase started with."
        )
        return is_better

    def _report(self, score: Score, record: PhaseRecord) -> None:
        self.log({name: getattr(score, name) for name in _LOGGED})
        logger.info(
            f"{record.name} validation at {record.steps:,} steps: "
            f"success {score.success_rate:.1%}, "
            f"collisions {score.collision_rate:.1%}, timeouts {score.timeout_rate:.1%}"
        )


class HeldOutValidation:
    """Plays the same validation episodes at even intervals, which a simulator can do."""

    holds_actor = False

    def __init__(
        self,
        phase: Phase,
        record: PhaseRecord,
        best: BestPolicy,
        make_env: MakeEnv,
        clock_s: Callable[[], float],
        stop: Event,
    ) -> None:
        self._record = record
        self._best = best
        self._make_env = make_env
        self._clock_s = clock_s
        self._stop = stop
        self._plan = phase.validation_plan(phase.deadline_s - record.began_s)
        self._done = 0
        self.takes_s = self._plan.expected_s  # How long the next one is expected to take.
        is_new = record.inherited is None and record.best is None
        # A checkpoint of the first release has the inherited score, but not its episodes.
        if best.actor and (is_new or (record.inherited and not best.inherited_merits)):
            results = self._play(best.actor)
            best.note_inherited(Score.of(results), record, list(map(merit_of, results)))

    def skip_to(self, progress: float) -> None:
        """Count the validations up to this share of the budget as done."""
        self._done = int(progress * self._plan.validations)

    def is_due(self, progress: float, results: list[EpisodeResult]) -> bool:
        """Tell whether to validate now: at even intervals, and at the end."""
        at_end = progress >= 1 or self._stop.is_set()
        return at_end or progress * self._plan.validations >= self._done + 1

    def run(self, actor: Actor) -> None:
        """Score an actor, and keep it if it is the best."""
        results = self._play(actor)
        self._best.consider(actor, Score.of(results), self._record, list(map(merit_of, results)))

    def _play(self, actor: Actor) -> list[EpisodeResult]:
        episodes, within_s = self._plan.episodes, self._plan.within_s
        # Scores compare only on the same episodes, so only a phase's first may be cut short.
        if first := self._record.inherited or self._record.best:
            episodes, within_s = first["episodes"], math.inf
        began_s = self._clock_s()

        def stop_if_asked() -> None:
            if self._stop.is_set() and self._clock_s() - began_s > _GRACE_S:
                raise StoppedError

        env = self._make_env(Split.VALIDATION, min(episodes, _ROBOTS), 0)
        results = play_episodes(
            actor.acting_on(env.pipeline),
            env,
            episodes,
            on_step=stop_if_asked,
            enough=lambda: self._clock_s() - began_s > within_s,
        )
        self.takes_s = self._clock_s() - began_s
        return results


class OnlineValidation:
    """Scores each run of training episodes, since a real robot cannot repeat an episode.

    The actor is held during the first run, which therefore scores the starting policy.
    """

    takes_s = 0.0

    def __init__(self, phase: Phase, record: PhaseRecord, best: BestPolicy) -> None:
        self._episodes = phase.validation_episodes
        self._record = record
        self._best = best
        self._results: list[EpisodeResult] = []

    @property
    def holds_actor(self) -> bool:
        """Whether the actor must not change yet."""
        return self._record.inherited is None

    def skip_to(self, progress: float) -> None:
        """Do nothing, since these validations go by episodes and not by the budget."""

    def is_due(self, progress: float, results: list[EpisodeResult]) -> bool:
        """Take in the episodes that just ended, and tell whether there are enough to score."""
        self._results += [result for result in results if result.outcome != Outcome.DROPPED]
        return len(self._results) >= self._episodes

    def run(self, actor: Actor) -> None:
        """Score the episodes since the last time, and keep the actor if it is the best."""
        score = Score.of(self._results)
        self._results = []
        if self.holds_actor:
            self._best.note_inherited(score, self._record, [])
        else:
            self._best.consider(actor, score, self._record, [])

"""Validates the policies of a phase of training, and keeps the best of the run."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from ddpg_nav.config.settings import Split
from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.opening import MakeEnv
from ddpg_nav.evaluation.comparison import chance_of_gain
from ddpg_nav.evaluation.rollout import play_episodes
from ddpg_nav.evaluation.scores import Score, merit_of
from ddpg_nav.policy.policy import Actor
from ddpg_nav.training.phase import Phase, PhaseRecord
from ddpg_nav.util.errors import StoppedError
from ddpg_nav.util.log import logger

_ROBOTS = 64  # That play validation episodes at once.
_GRACE_S = 2.0  # After Ctrl-C, a validation may still take this long.
_LATEST_FIRST = 0.5  # By this share of the budget, a robot begins its first validation.
_LOGGED = ("episodes", "success_rate", "collision_rate", "timeout_rate", "spl")
_MOST_CHANCE = 0.025  # A gain that luck would give more often is no reason to replace a policy.
_CORRECTION_COST = 0.02  # A policy that learned from corrections may score this much lower.
_LAST_EPISODE_S = 1.5  # However few episodes begin, the longest must be played out.


class _Pace(NamedTuple):
    """How a time budget is shared out, so that most of it goes on learning."""

    every_s: float  # At most.
    share: float  # Of the budget, in which the first validation may begin episodes.
    longest_guess_s: float  # Of a validation's length, until one has been timed.


_BATCHED_PACE = _Pace(60, 0.025, 20)
_ROS_PACE = _Pace(600, 0.2, 120)


@dataclass
class BestPolicy:
    """The best actor of a run so far, and the scores that decide which that is."""

    log: Callable[[dict[str, Any]], None]  # Takes a row of `validation.csv`.
    actor: Actor | None = None
    kept_from: str = ""  # The phase that it comes from.
    # By episode, of the policy that the phase started with.
    inherited_merits: list[float] = field(default_factory=list)
    # Validation cannot tell whether a policy has taken the corrections in demonstrations. So the
    # starting policy then gives way to one that is about as good.
    takes_corrections: bool = False

    def note_inherited(self, score: Score, record: PhaseRecord, merits: list[float]) -> None:
        """Note how the policy that a phase started with scores there."""
        self._report(score, record)
        record.inherited = asdict(score)
        self.inherited_merits = merits

    def consider(
        self, actor: Actor, score: Score, record: PhaseRecord, merits: list[float]
    ) -> None:
        """Keep an actor if it is the phase's best. An inherited one must be beaten, too."""
        self._report(score, record)
        if record.best and score.merit < Score(**record.best).merit:
            return
        record.best = asdict(score)
        inherited = record.inherited if self.kept_from != record.name else None
        if not inherited or self._beats(score, merits, Score(**inherited), self.inherited_merits):
            self.actor, self.kept_from = actor, record.name

    def consider_pairs(
        self, actor: Actor, pairs: list[tuple[EpisodeResult, EpisodeResult]], record: PhaseRecord
    ) -> None:
        """Keep an actor if it beats the kept one. Each pair is the kept one's result, then its."""
        before, after = zip(*pairs, strict=True)
        kept, score = Score.of(before), Score.of(after)
        if self.kept_from != record.name:
            self.note_inherited(kept, record, _merits(before))
            record.best = asdict(score)
        self._report(score, record)
        if self._beats(score, _merits(after), kept, _merits(before)):
            self.actor, self.kept_from, record.best = actor, record.name, asdict(score)

    def _beats(
        self, score: Score, merits: list[float], kept: Score, kept_merits: list[float]
    ) -> bool:
        """Tell whether a score is reason enough to replace the kept policy, and log why."""
        chance = chance_of_gain(kept_merits, merits)
        if score.merit > kept.merit and chance <= _MOST_CHANCE:
            beats, verdict = True, "beats"
        elif self.takes_corrections and score.merit >= kept.merit - _CORRECTION_COST:
            beats, verdict = True, "has had the demonstrations, and is about as good as"
        else:
            beats, verdict = False, "is not shown to beat, and so does not replace,"
        logger.info(
            f"In {len(merits)} pairs of episodes (p = {chance:.2g}), this policy {verdict} the "
            "one that was kept."
        )
        return beats

    def _report(self, score: Score, record: PhaseRecord) -> None:
        self.log(
            {name: getattr(score, name) for name in _LOGGED} | {"measured_in": record.measured_in}
        )
        logger.info(
            f"{record.name} validation at {record.steps:,} steps: "
            f"success {score.success_rate:.1%}, "
            f"collisions {score.collision_rate:.1%}, timeouts {score.timeout_rate:.1%} "
            f"({record.measured_in})"
        )


class HeldOutValidation:
    """Plays the same validation episodes at even intervals, which a simulator can do."""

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
        self._episodes = phase.validation_episodes
        self._done = 0
        pace = _BATCHED_PACE if phase.factory.batched else _ROS_PACE
        span_s = phase.deadline_s - record.began_s  # It is infinite without a time budget.
        self.validations = max(int(min(span_s / pace.every_s, phase.validations)), 1)
        # The first begins episodes for this long, and the others play the same ones.
        self.within_s = pace.share * span_s
        # The next one is expected to take this long.
        self.takes_s = min(2 * self.within_s + _LAST_EPISODE_S, pace.longest_guess_s)
        is_measured = record.inherited and best.inherited_merits
        if best.actor and best.kept_from != record.name and not is_measured:
            results = self._play(best.actor)
            best.note_inherited(Score.of(results), record, _merits(results))

    def skip_to(self, progress: float) -> None:
        """Count the validations up to this share of the budget as done."""
        self._done = int(progress * self.validations)

    def is_due(self, progress: float) -> bool:
        """Tell whether to validate now: at even intervals, and at the end."""
        at_end = progress >= 1 or self._stop.is_set()
        return at_end or progress * self.validations >= self._done + 1

    def run(self, actor: Actor) -> None:
        """Score an actor, and keep it if it is the best."""
        results = self._play(actor)
        self._best.consider(actor, Score.of(results), self._record, _merits(results))

    def _play(self, actor: Actor) -> list[EpisodeResult]:
        episodes, within_s = self._episodes, self.within_s
        # Scores compare only on the same episodes, so only a phase's first may be cut short.
        if first := self._record.inherited or self._record.best:
            episodes, within_s = first["episodes"], math.inf
        began_s = self._clock_s()

        def stop_if_asked() -> None:
            if self._stop.is_set() and self._clock_s() - began_s > _GRACE_S:
                raise StoppedError

        env = self._make_env(Split.VALIDATION, min(episodes, _ROBOTS), 0)
        results = play_episodes(
            actor.acting_on(env.navigator),
            env,
            episodes,
            on_step=stop_if_asked,
            enough=lambda: self._clock_s() - began_s > within_s,
        )
        self.takes_s = self._clock_s() - began_s
        return results


class OnlineValidation:
    """Lets the new actor and the kept one take turns on a real robot, with no noise or learning.

    A robot cannot repeat an episode. So each pair is two goals in a row, and chance decides who
    drives first. Easy goals then favour neither, which is all that the paired test assumes.
    """

    takes_s = 0.0

    def __init__(
        self, phase: Phase, record: PhaseRecord, best: BestPolicy, make_env: MakeEnv
    ) -> None:
        self._pairs = phase.validation_episodes
        self._record = record
        self._best = best
        self._make_env = make_env
        self._due_at = 2 * max(record.episodes, self._pairs)  # In training episodes.

    def skip_to(self, progress: float) -> None:
        """Do nothing, since these validations go by episodes and not by the budget."""

    def is_due(self, progress: float) -> bool:
        """Tell whether to validate now: as the episodes double, and at half time at the latest."""
        is_late = progress >= _LATEST_FIRST and self._record.best is None
        return is_late or self._record.episodes >= self._due_at

    def run(self, actor: Actor) -> None:
        """Play the pairs, and keep the actor if it is shown to be better."""
        self._due_at = 2 * max(self._record.episodes, self._pairs)
        logger.info(f"The new policy and the kept one now drive {self._pairs} goals each.")
        env = self._make_env(Split.VALIDATION, 1, 0)
        actors = self._best.actor or actor, actor
        rng = np.random.default_rng(self._record.steps)
        pairs = []
        try:
            for _ in range(self._pairs):
                results = {
                    turn: play_episodes(actors[turn].acting_on(env.navigator), env, 1)[0]
                    for turn in rng.permutation(2).tolist()
                }
                pairs.append((results[0], results[1]))
        finally:  # The budget may end before the last pair.
            if pairs:
                self._best.consider_pairs(actor, pairs, self._record)


def _merits(results: Sequence[EpisodeResult]) -> list[float]:
    return list(map(merit_of, results))

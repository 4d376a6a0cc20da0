"""Keeps where and why each episode failed, and the last seconds of the worst ones."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.navigation_env import NavigationEnv
from ddpg_nav.env.snapshot import Snapshot, Snapshots
from ddpg_nav.env.termination import Outcome
from ddpg_nav.evaluation.causes import JUDGED_S, Sightings, cause_of, sightings_of
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.util.arrays import Array

if TYPE_CHECKING:
    from ddpg_nav.worlds.episodes import Episode
    from ddpg_nav.worlds.scene import Scene

PLAYED_S = 15.0  # A page plays this much of an episode.
MOST_PLAYED = 8  # Of one driver's episodes in one world, or of a bag's events.
_STEP_S = 0.2  # Shorter steps are thinned to about this.


@dataclass(eq=False)
class Failure:
    """One episode that ended in a collision or a timeout."""

    result: EpisodeResult
    cause: str
    place: Array
    scene: "Scene | None"  # A real robot has none.
    clock_s: float  # That of the scene's moving obstacles, at the start.
    steps: list[Snapshot]  # Empty unless it is among the worst.
    seen: Sightings | None = None


class Failures:
    """Give `on_command` and `on_result` to `play_episodes`. It needs only NumPy."""

    def __init__(
        self, env: NavigationEnv, playing: Mapping[int, "Episode"], most: int = MOST_PLAYED
    ) -> None:
        """`playing` holds a simulator's episodes by robot. The `most` worst keep their steps."""
        self.found: list[Failure] = []  # The worst of each cause, and then the others, by `_rank`.
        self._env, self._playing, self._most = env, playing, most
        self._footprint = Footprint(env.robot)
        self._stride = max(round(_STEP_S / env.period_s), 1)
        self._count = 0  # Of the whole batch's steps.
        self._recent: deque[tuple[int, Snapshots]] = deque(
            maxlen=round(PLAYED_S / (self._stride * env.period_s))
        )

    def on_command(self) -> None:
        """Note the step that all the robots are about to drive."""
        # While all are being placed, the navigator may have had no readings yet.
        if not (self._count % self._stride or self._env.backend.placing.all()):
            self._recent.append((self._count, self._now()))
        self._count += 1

    def on_result(self, result: EpisodeResult) -> None:
        """Note an episode that has just ended."""
        if result.outcome not in (Outcome.COLLISION, Outcome.TIMEOUT):
            return
        index = next(k for k, each in self._env.episodes.items() if each.number == result.number)
        # A stalled robot backs away now and then, so its very end says little.
        judged_s = JUDGED_S if result.outcome == Outcome.COLLISION else PLAYED_S
        steps = self._last(judged_s, index, result)
        episode = self._playing.get(index)
        scene, clock_s = (episode.floor.scene, episode.clock_s) if episode else (None, 0.0)
        settings = self._env.navigator.settings
        uses_tracks = settings.observation.tracks or settings.action.brake
        cause = cause_of(result, steps, self._footprint, uses_tracks=uses_tracks)
        failure = Failure(result, cause, steps[-1].pose[:2].copy(), scene, clock_s, [])
        ranked = sorted([*self.found, failure], key=lambda each: _rank(each.result))
        worst_of = {each.cause: each for each in reversed(ranked)}
        self.found[:] = sorted(ranked, key=lambda each: worst_of[each.cause] is not each)
        if failure in self.found[: self._most]:
            failure.steps = self._last(PLAYED_S, index, result)
            failure.seen = sightings_of(result, failure.steps, self._footprint)
        for each in self.found[self._most :]:
            each.steps, each.seen = [], None

    def _now(self) -> Snapshots:
        return Snapshots(self._env.navigator, self._env.ground_truth)

    def _last(self, span_s: float, index: int, result: EpisodeResult) -> list[Snapshot]:
        period_s = self._env.period_s
        most = min(self._env.steps[index], round(span_s / period_s))
        return [
            batch.of(index, result.time_s - (self._count - count) * period_s)
            for count, batch in [*self._recent, (self._count, self._now())]
            if self._count - count <= most
        ]


def _rank(result: EpisodeResult) -> tuple[bool, bool, float, int]:
    """The robot's own contacts come first, then its timeouts, and then being walked into."""
    was_hit = result.outcome == Outcome.COLLISION and not result.is_own_contact
    return was_hit, not result.is_own_contact, -(result.contact_mps or 0.0), result.number

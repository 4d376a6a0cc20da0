"""The score of a set of episodes, and the rule that ranks policies by it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from ddpg_nav.env.episode import DROVE_INTO, WALKED_INTO, EpisodeResult
from ddpg_nav.env.termination import Outcome

_Z_95 = 1.959964  # The normal quantile of a two-sided 95% interval.
# BARN clips an episode's time to these multiples of its optimal time.
_BARN_QUICKEST = 2
_BARN_SLOWEST = 8
# In `Score.merit`. They are small, so that they decide only between near rates of success.
_COLLISION_WEIGHT = 0.25
_SPL_WEIGHT = 0.05
_TIE_BREAK = 1e-6


def barn_score(results: Sequence[EpisodeResult]) -> float:
    """Return the BARN challenge's score. Its best is 0.5: arrival within twice the optimal time."""
    total = 0.0
    for result in results:
        if result.outcome == Outcome.ARRIVAL:
            slowness = result.moving_s / result.optimal_s
            total += 1 / min(max(slowness, _BARN_QUICKEST), _BARN_SLOWEST)
    return total / len(results)


def merit_of(result: EpisodeResult) -> float:
    """Return one episode's part in `Score.merit`, but for the discount that collisions make."""
    return (result.outcome == Outcome.ARRIVAL) + _SPL_WEIGHT * result.spl


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Return Wilson's 95% confidence interval of a rate, which is sound near 0 and 1."""
    squared = _Z_95**2
    middle = (successes + squared / 2) / (trials + squared)
    variance = successes * (trials - successes) / trials + squared / 4
    half = _Z_95 * math.sqrt(variance) / (trials + squared)
    return max(middle - half, 0.0), min(middle + half, 1.0)


def known(results: Sequence[EpisodeResult], name: str) -> list[float]:
    """Return one of the measures that may be None, of those episodes that have it."""
    return [value for result in results if (value := getattr(result, name)) is not None]


def safety_figures(results: Sequence[EpisodeResult]) -> dict[str, float | None]:
    """Return the figures of a safety case, by their keys in `summary.json`. None is not known."""
    km = sum(result.path_m for result in results) / 1000
    own = [result for result in results if result.is_own_contact]
    contacts = [result.person_contact for result in results if result.outcome == Outcome.COLLISION]
    gaps_m, cuts = known(results, "moving_gap_m"), known(results, "cut_share")
    times_s = [result.time_s for result in results if result.cut_share is not None]
    return {
        "distance_km": km,
        "contacts_per_km": len(contacts) / km if km else None,
        "drove_into_per_km": contacts.count(DROVE_INTO) / km if km and gaps_m else None,
        "walked_into_per_km": contacts.count(WALKED_INTO) / km if km and gaps_m else None,
        "contact_mps": max(known(own, "contact_mps"), default=None),
        "moving_gap_m": min(gaps_m, default=None),
        "rest_error_m": max(known(results, "rest_error_m"), default=None),
        "rest_error_rad": max(known(results, "rest_error_rad"), default=None),
        "cut_share": float(np.average(cuts, weights=times_s)) if any(times_s) else None,
    }


@dataclass(frozen=True)
class Score:
    """The rates and means of some episodes. Checkpoints and summaries store these fields."""

    episodes: int
    success_rate: float
    success_interval: tuple[float, float]  # 95%
    collision_rate: float
    timeout_rate: float
    spl: float  # Success weighted by path length.
    time_s: float | None  # Mean over the arrivals.
    clearance_m: float  # Mean of each episode's least.
    turn_accel_radps2: float  # Smoothness: the mean size of the change in commanded turn rate.
    linear_accel_mps2: float | None = None  # The same of the speed. Older results lack it.
    # These are None without people. The two rates are shares of all episodes, as collisions are.
    drove_into_rate: float | None = None
    walked_into_rate: float | None = None
    personal_space_s: float | None = None  # Mean time within 0.5 m of a person.

    @classmethod
    def of(cls, results: Sequence[EpisodeResult]) -> "Score":
        """Score one or more episodes."""
        times_s = [result.time_s for result in results if result.outcome == Outcome.ARRIVAL]
        accels, near_s = known(results, "linear_accel_mps2"), known(results, "personal_space_s")
        contacts = [result.person_contact for result in results]
        return cls(
            episodes=len(results),
            success_rate=len(times_s) / len(results),
            success_interval=wilson_interval(len(times_s), len(results)),
            collision_rate=fmean(result.outcome == Outcome.COLLISION for result in results),
            timeout_rate=fmean(result.outcome == Outcome.TIMEOUT for result in results),
            spl=fmean(result.spl for result in results),
            time_s=fmean(times_s) if times_s else None,
            clearance_m=fmean(result.clearance_m for result in results),
            turn_accel_radps2=fmean(result.turn_accel_radps2 for result in results),
            linear_accel_mps2=fmean(accels) if accels else None,
            drove_into_rate=contacts.count(DROVE_INTO) / len(results) if near_s else None,
            walked_into_rate=contacts.count(WALKED_INTO) / len(results) if near_s else None,
            personal_space_s=fmean(near_s) if near_s else None,
        )

    @property
    def merit(self) -> float:
        """The number that ranks policies: more arrivals win, then fewer collisions and SPL.

        Collisions only discount the arrivals, so standing still never beats arriving sometimes.
        """
        discounted = self.success_rate * (1 - _COLLISION_WEIGHT * self.collision_rate)
        return discounted + _SPL_WEIGHT * self.spl - _TIE_BREAK * self.collision_rate

    def as_text(self) -> dict[str, str]:
        """Return its columns of a table for a terminal."""
        low, high = self.success_interval
        columns = {
            "episodes": str(self.episodes),
            "success (95% CI)": f"{self.success_rate:.1%} ({100 * low:.1f}-{100 * high:.1f})",
            "collisions": f"{self.collision_rate:.1%}",
            "timeouts": f"{self.timeout_rate:.1%}",
            "SPL": f"{self.spl:.3f}",
            "time": "-" if self.time_s is None else f"{self.time_s:.1f} s",
            "clearance": f"{self.clearance_m:.2f} m",
            "steering": f"{self.turn_accel_radps2:.2f} rad/s²",
        }
        if self.linear_accel_mps2 is not None:
            columns["acceleration"] = f"{self.linear_accel_mps2:.2f} m/s²"
        if self.personal_space_s is not None:
            columns["drove into"] = f"{self.drove_into_rate:.1%}"
            columns["walked into"] = f"{self.walked_into_rate:.1%}"
            columns["within 0.5 m"] = f"{self.personal_space_s:.1f} s"
        return columns

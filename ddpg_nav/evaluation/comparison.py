"""Compares policies episode by episode, which tells far more than their two rates do."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ddpg_nav.env.episode import EpisodeResult
from ddpg_nav.env.termination import Outcome
from ddpg_nav.util.arrays import Array

Times = Mapping[tuple[str, int], float]  # By world and episode: seconds to arrival, or NaN.
_RESAMPLES = 2000  # Of the bootstrap, and of the permutation test.


class Comparison(NamedTuple):
    """How one side did against a baseline. A side may be several policies, one for each seed."""

    episodes: int
    success_gain: float
    interval: tuple[float, float]  # 95%
    wins: int
    losses: int
    p_value: float | None  # McNemar's exact test, which holds for one policy a side.
    extra_time_s: float | None  # Where all arrived.

    def as_text(self) -> dict[str, str]:
        """Return its columns of a table for a terminal, with gains in percentage points."""
        low, high = 100 * np.array(self.interval)
        return {
            "paired episodes": str(self.episodes),
            "success gain (95% CI)": f"{100 * self.success_gain:+.1f} ({low:+.1f} to {high:+.1f})",
            "wins": str(self.wins),
            "losses": str(self.losses),
            "p": "-" if self.p_value is None else f"{self.p_value:.2g}",
            "extra time": "-" if self.extra_time_s is None else f"{self.extra_time_s:+.1f} s",
        }


def arrival_times(results: Sequence[EpisodeResult]) -> Times:
    """Return each episode's seconds to arrival, or NaN where the robot did not arrive."""
    return {
        (Path(r.world).name, r.number): r.time_s if r.outcome == Outcome.ARRIVAL else math.nan
        for r in results
    }


def compare(baseline: Sequence[Times], other: Sequence[Times]) -> Comparison | None:
    """Compare two sides on the episodes that all of them played, or return None if none were."""
    shared = sorted(set.intersection(*map(set, (*baseline, *other))))
    if not shared:
        return None
    baseline_s = np.array([[run[key] for key in shared] for run in baseline])
    other_s = np.array([[run[key] for key in shared] for run in other])
    gains = np.isfinite(other_s).mean(axis=0) - np.isfinite(baseline_s).mean(axis=0)
    wins = int((gains > 0).sum())
    losses = int((gains < 0).sum())
    extra_s = other_s.mean(axis=0) - baseline_s.mean(axis=0)
    return Comparison(
        episodes=len(shared),
        success_gain=float(gains.mean()),
        interval=_gain_interval(np.isfinite(baseline_s), np.isfinite(other_s)),
        wins=wins,
        losses=losses,
        p_value=_mcnemar(wins, losses) if len(baseline) == len(other) == 1 else None,
        extra_time_s=float(np.nanmean(extra_s)) if np.isfinite(extra_s).any() else None,
    )


def chance_of_gain(before: Sequence[float], after: Sequence[float]) -> float:
    """Return how often luck alone would gain as much, given two scores for each episode.

    It is the p-value of a one-sided, paired permutation test.
    """
    gains = np.subtract(after, before)
    signs = np.random.default_rng(0).choice([-1, 1], (_RESAMPLES, len(gains)))
    as_large = np.count_nonzero(signs @ gains >= gains.sum() - 1e-9)
    return (as_large + 1) / (_RESAMPLES + 1)  # The signs as they are count too, so it is never 0.


def _gain_interval(baseline: Array, other: Array) -> tuple[float, float]:
    """Bootstrap over both axes of the arrivals, which have shape (seeds, episodes)."""
    rng = np.random.default_rng(0)

    def resampled(arrivals: Array) -> Array:
        return arrivals[rng.integers(len(arrivals), size=len(arrivals))].mean(axis=0)

    means = [
        rng.choice(resampled(other) - resampled(baseline), baseline.shape[1]).mean()
        for _ in range(_RESAMPLES)
    ]
    low, high = np.percentile(means, [2.5, 97.5]).tolist()
    return low, high


def _mcnemar(wins: int, losses: int) -> float:
    tail = sum(math.comb(wins + losses, k) for k in range(min(wins, losses) + 1))
    return min(2 * tail / 2 ** (wins + losses), 1.0)

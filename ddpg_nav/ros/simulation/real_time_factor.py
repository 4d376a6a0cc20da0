"""Measures steps that are not exact, and finds the speed at which they are exact enough."""

import numpy as np

TOLERANCE = 0.1  # A step counts as exact if it is off by less than this share of the period.
_SLOW_DOWN_ABOVE = 0.7 * TOLERANCE  # So that it acts before steps leave the tolerance.
_CALM_BELOW = 0.4 * TOLERANCE
_CALM_STEPS = 300  # After so many calm steps in a row, it speeds up.
_SLOWER = 0.75
_FASTER = 1.2
_TOP_SPEED = 8.0  # Times real time.
_USUAL_DELAY_S = 0.01  # The first speed allows for a pause that comes this late.
_WORST_DELAY_S = 0.08  # The lowest speed allows for this.


def described(lengths_s: list[float], period_s: float) -> str:
    """Say how long these steps lasted in simulated seconds, and how many were not exact."""
    each_s = np.array(lengths_s)
    outside = np.sum(np.abs(each_s / period_s - 1) > TOLERANCE + 1e-6)
    return (
        f"{len(each_s):,} steps lasted {each_s.mean():.3f} s on average (standard deviation "
        f"{each_s.std():.3f}, from {each_s.min():.3f} to {each_s.max():.3f}); "
        f"{outside:,} were more than {TOLERANCE:.0%} off {period_s:g} s."
    )


class RealTimeFactorControl:
    """Chooses the real-time factor, since a late pause costs more the faster a simulator runs.

    `speed` and `cap` are multiples of real time, and a `cap` of 0 is none.
    """

    def __init__(self, period_s: float, cap: float) -> None:
        self._period_s = period_s
        self._top = cap or _TOP_SPEED
        self._lowest = min(TOLERANCE * period_s / _WORST_DELAY_S, self._top)
        self.speed = min(TOLERANCE * period_s / _USUAL_DELAY_S, self._top)
        self._calm_steps = 0

    def adjust(self, length_s: float) -> bool:
        """Take the length of a step into account, and return whether `speed` has changed."""
        before = self.speed
        error = abs(length_s / self._period_s - 1)
        self._calm_steps = self._calm_steps + 1 if error < _CALM_BELOW else 0
        if error > _SLOW_DOWN_ABOVE:
            self.speed = max(_SLOWER * self.speed, self._lowest)
        elif self._calm_steps >= _CALM_STEPS * min(self.speed, 1) ** 2:  # Slow steps are costly.
            self.speed = min(_FASTER * self.speed, self._top)
            self._calm_steps = 0
        return self.speed != before

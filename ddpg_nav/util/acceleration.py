"""How fast a velocity can change, where braking has another limit than speeding up."""

from typing import Any

import numpy as np


def largest_change(velocity: Any, target: Any, accel: Any, decel: Any, time_s: float) -> Any:
    """Return the most that a velocity can change by towards a target, for numbers or arrays.

    A change through zero first brakes at `decel`, and then speeds up at `accel`.
    """
    braking_s = np.minimum(np.abs(velocity) / decel, time_s) * ((target - velocity) * velocity < 0)
    return accel * time_s + (decel - accel) * braking_s

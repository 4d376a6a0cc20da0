"""A reward and an observation of one's own. Copy this file, and from its folder run:

ddpg-nav train --set parts.reward=my_parts:keep_distance --set parts.observation=my_parts:nearest
"""

import numpy as np


def keep_distance(step):
    """The default reward, less a charge for speed within 0.4 m of anything."""
    nearness = np.clip(1 - step.clearance_m / 0.4, 0, 1)
    return step.default - 10 * nearness * np.abs(step.velocity[:, 0]) * step.period_s


def nearest(view):
    """The default observation, and the direction of the nearest return."""
    bearing_rad = view.bearings_rad[view.sectors_m.argmin(axis=1)]
    return np.column_stack([view.default, np.sin(bearing_rad), np.cos(bearing_rad)])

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


def orchard(rng):
    """Three rows of trees within a fence. Every world is drawn from `rng`, so that it repeats."""
    x, y = np.meshgrid(np.arange(-2, 3), 1.3 * np.arange(-1, 2))
    places = np.column_stack([x.ravel(), y.ravel()]) + rng.normal(0, 0.12, (x.size, 2))
    trees = np.column_stack([places, rng.uniform(0.08, 0.2, x.size)])
    fence = [(0, side * 2.3, 0, 6.1, 0.1) for side in (-1, 1)]
    fence += [(side * 3, 0, np.pi / 2, 4.6, 0.1) for side in (-1, 1)]
    return {"boxes": fence, "circles": trees}

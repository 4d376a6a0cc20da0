"""Builds a scene from the rectangles of its floor: corridors, rooms and the doors between them."""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from ddpg_nav.util.frames import to_xy
from ddpg_nav.worlds.scene import BOTH, Scene, rectangle

Box = tuple[float, float, float, float]  # x_min, y_min, x_max and y_max, in metres.

WALL_M = 0.15


def corridors(boxes: Sequence[Box], turn: complex) -> Scene:
    """Return a scene in which all but these boxes is wall, with every point multiplied by `turn`.

    So the angle of `turn` rotates the scene about the origin, and its size enlarges it.
    """
    # Without rounding, a sliver of wall could be left between two boxes that touch.
    lows, highs = np.round(boxes, 6).reshape(-1, 2, 2).transpose(1, 0, 2)
    outer = lows.min(axis=0) - WALL_M, highs.max(axis=0) + WALL_M
    xs, ys = map(np.unique, np.vstack([lows, highs, *outer]).T)
    walls = []
    for (x_min, x_max), (y_min, y_max) in product(pairwise(xs), pairwise(ys)):
        middle = (x_min + x_max) / 2, (y_min + y_max) / 2
        if not ((lows < middle) & (middle < highs)).all(axis=1).any():
            corners = rectangle(*middle, 0, x_max - x_min, y_max - y_min) @ (1, 1j) * turn
            walls.append((to_xy(corners), BOTH))
    return Scene(walls, np.zeros((0, 4)))

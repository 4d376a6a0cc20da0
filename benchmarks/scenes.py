"""Small scenes for drills and tests."""

import numpy as np

from ddpg_nav.worlds.scene import BOTH, Scene, rectangle


def scene_of(boxes=(), circles=(), movers=()):
    """Boxes are (x, y, yaw, length, width), and circles (x, y, radius)."""
    return Scene(
        [(rectangle(*box), BOTH) for box in boxes],
        np.array([(*circle, BOTH) for circle in circles], float).reshape(-1, 4),
        np.array(movers, float).reshape(-1, 7),
    )

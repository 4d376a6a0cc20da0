"""Generated `clutter` worlds: a square arena with loose walls and pillars."""

import numpy as np

from ddpg_nav.worlds.scene import BOTH, Scene, rectangle

SIDE_M = 4.7
_BORDER_M = 0.15
_BORDER = [
    rectangle(x * (SIDE_M + _BORDER_M) / 2, y * (SIDE_M + _BORDER_M) / 2, yaw, 5.0, _BORDER_M)
    for x, y, yaw in ((0, -1, 0.0), (0, 1, 0.0), (-1, 0, np.pi / 2), (1, 0, np.pi / 2))
]


def clutter(rng: np.random.Generator) -> Scene:
    half = SIDE_M / 2
    walls = rng.uniform(  # x, y, yaw, length, thickness
        [-half, -half, 0, 0.5, 0.05], [half, half, np.pi, 1.3, 0.15], (rng.integers(3, 9), 5)
    )
    # Each is drawn back until it lies wholly inside, so none is hidden behind the border.
    along = np.abs([np.cos(walls[:, 2]), np.sin(walls[:, 2])]).T
    reach = (along * walls[:, 3:4] + along[:, ::-1] * walls[:, 4:5]) / 2
    walls[:, :2] *= 1 - reach / half
    pillars = rng.uniform(
        [-half, -half, 0.05, BOTH], [half, half, 0.25, BOTH], (rng.integers(2, 8), 4)
    )
    pillars[:, :2] *= 1 - pillars[:, 2:3] / half
    polygons = _BORDER + [rectangle(*wall) for wall in walls.tolist()]
    return Scene([(corners, BOTH) for corners in polygons], pillars)

"""`task/sight.py` as compiled loops, for batches of robots. A test holds the two together."""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ddpg_nav.common import Array
from ddpg_nav.task.sensing import Beams
from ddpg_nav.task.sight import BIN_OF, FAR_AWAY_M, cell_of

register_jitable(inline="always")(cell_of)


@njit(cache=True, nogil=True, error_model="numpy")
def pool(raw: Array, beams: Beams, sector_of: Array, sectors: Array, bins: Array) -> None:
    count, (cos, sin, x_m, y_m, lowest_m, highest_m, too_near_m) = raw.shape[1], beams
    cells, ranges_m = np.empty(count, np.uint16), np.empty(count, np.float32)
    for robot in range(len(raw)):
        for k in range(count):
            sent = raw[robot, k]
            valid = (sent >= lowest_m) & (sent <= highest_m)
            missing = too_near_m if sent == -np.inf else np.float32(FAR_AWAY_M)
            length = sent if valid else missing
            x, y = length * cos[k] + x_m, length * sin[k] + y_m
            cells[k], ranges_m[k] = cell_of(x, y), np.sqrt(x * x + y * y)
        for k in range(count):
            sector, fine = sector_of[cells[k]], BIN_OF[cells[k]]
            sectors[robot, sector] = min(sectors[robot, sector], ranges_m[k])
            bins[robot, fine] = min(bins[robot, fine], ranges_m[k])

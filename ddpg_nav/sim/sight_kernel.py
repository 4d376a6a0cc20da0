"""`task/sight.py` as compiled loops, for batches of robots. A test holds the two together."""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ddpg_nav.common import Array
from ddpg_nav.task.sensing import Beams
from ddpg_nav.task.sight import (
    BIN_COS,
    BIN_OF,
    BIN_SIN,
    BINS,
    FAR_AWAY_M,
    LARGEST_SLIP,
    NOISE_M,
    SLIP_COST_M,
    STRIDE_M,
    cell_of,
)

register_jitable(inline="always")(cell_of)
_ZERO, _SLIPS = np.float32(0), 2 * LARGEST_SLIP + 1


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


@njit(cache=True, nogil=True, error_model="numpy")
def motion(now: Array, then: Array, moves: Array, sight_m: np.float32, into: Array) -> None:
    # The ring and the misfits are wider than needed, since whole vectors are quicker.
    ring, misfits = np.empty(BINS + 32, np.float32), np.empty(32, np.float32)
    cells, expected_m = np.empty(BINS, np.uint16), np.empty(BINS, np.float32)
    for robot in range(len(now)):
        cos, sin = moves[robot, 2], moves[robot, 3]
        for k in range(len(ring)):
            ring[k] = min(then[robot, (k + BINS - LARGEST_SLIP - 1) % BINS], sight_m)
        for k in range(BINS):
            x, y = (
                min(now[robot, k], sight_m) * BIN_COS[k],
                min(now[robot, k], sight_m) * BIN_SIN[k],
            )
            x, y = cos * x - sin * y + moves[robot, 0], sin * x + cos * y + moves[robot, 1]
            cells[k], expected_m[k] = cell_of(x, y), min(np.sqrt(x * x + y * y), sight_m)
        for slip in range(len(misfits)):
            misfits[slip] = SLIP_COST_M * abs(slip - LARGEST_SLIP)
        for k in range(BINS):
            first, expected = np.uint64(BIN_OF[cells[k]]) + np.uint64(1), expected_m[k]
            for slip in range(np.uint64(len(misfits))):
                misfits[slip] += min(abs(ring[first + slip] - expected), STRIDE_M)
        best = misfits[:_SLIPS].argmin()
        for k in range(BINS):
            at = BIN_OF[cells[k]] + best
            nearer_m = min(ring[at], ring[at + 1], ring[at + 2]) - expected_m[k] - NOISE_M
            farther_m = expected_m[k] - max(ring[at], ring[at + 1], ring[at + 2]) - NOISE_M
            receded_m = max(farther_m, _ZERO) if farther_m < STRIDE_M else _ZERO
            change_m = min(max(nearer_m, _ZERO), STRIDE_M) - receded_m
            into[robot, k] = change_m / STRIDE_M if now[robot, k] < sight_m else _ZERO

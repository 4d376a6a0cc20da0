"""A map's cells as shapes, exact to the pixel."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ddpg_nav.util import jit
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.worlds.formats.nav2_map import FREE, OCCUPIED, Nav2Map
from ddpg_nav.worlds.scene import BOTH, SOLID, Scene, rectangle

MAX_CORNERS = 2_000_000
_BORDER_M = 0.15  # The thickness of the wall around the free space.


def map_scene(grid: Nav2Map, path: Path) -> Scene:
    """Trace all that is not free as wall: many maps show their walls as unknown space."""
    rings = _outlines(grid, grid.values != FREE, path, beyond=True)
    corners = np.concatenate(rings)
    low, high = corners.min(axis=0) - _BORDER_M, corners.max(axis=0) + _BORDER_M
    x, y = (low + high) / 2
    length_m, width_m = high - low
    polygons = [rectangle(x, y, 0.0, length_m, width_m), *rings]
    return Scene([(ring, BOTH) for ring in polygons], np.zeros((0, 4)), grid=grid)


def with_keep_out(scene: Scene, mask: Nav2Map, mask_path: Path) -> Scene:
    """Add a mask's occupied cells as shapes that the body hits and the lidar sees through."""
    rings = _outlines(mask, mask.values == OCCUPIED, mask_path, beyond=False)
    return replace(scene, polygons=scene.polygons + [(ring, SOLID) for ring in rings])


def wall_triangles(grid: Nav2Map, height_m: float) -> Array:
    """Return the sides and tops of a map's walls, within a border, as (triangles, 3, 3)."""
    border = int(np.ceil(_BORDER_M / grid.resolution_m))
    free = grid.values == FREE
    x, y = np.flatnonzero(free.any(axis=1)), np.flatnonzero(free.any(axis=0))
    solid = np.pad(~free[x[0] : x[-1] + 1, y[0] : y[-1] + 1], border, constant_values=True)
    solid = np.pad(solid, 1)
    offset = np.array([x[0], y[0]]) - border - 1
    corners, ends = _trace(solid, 2 * MAX_CORNERS)
    following = np.arange(1, len(corners) + 1)
    following[ends - 1] = np.append(0, ends[:-1])
    sides = np.stack([corners, corners[following], corners[following], corners], axis=1)
    i, j = np.nonzero(solid[:, 1:] != solid[:, :-1])  # In pairs: each run of solid cells.
    i, low, high = i[::2], j[::2] + 1, j[1::2] + 1
    tops = np.array([(i, low), (i + 1, low), (i + 1, high), (i, high)]).transpose(2, 0, 1)
    heights = np.repeat([(0, 0, height_m, height_m), [height_m] * 4], [len(sides), len(tops)], 0)
    quads = np.dstack([_placed(grid, np.vstack([sides, tops]) + offset), heights])
    return np.vstack([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])


def _placed(grid: Nav2Map, cells: Array) -> Array:
    cos, sin = np.cos(grid.origin[2]), np.sin(grid.origin[2])
    return grid.resolution_m * cells @ [[cos, sin], [-sin, cos]] + grid.origin[:2]


def _outlines(grid: Nav2Map, solid: Array, path: Path, *, beyond: bool) -> list[Array]:
    """`beyond` says whether all around the image is solid."""
    corners, ends = _trace(np.pad(solid, 1, constant_values=beyond), MAX_CORNERS)
    if len(corners) > MAX_CORNERS:
        raise UserError(
            f"The outlines in {path} have over {MAX_CORNERS:,} corners. Remove its speckle."
        )
    return np.split(_placed(grid, corners - 1), ends[:-1])


@jit.kernel()
def _trace(solid: Array, limit: int) -> tuple[Array, Array]:
    """Walk around the solid cells, keeping them on the left, until there are over `limit` corners.

    Gives the corners, and where each ring ends among them. The outermost cells must all be alike.
    """
    corners, ends = [(0, 0)][:0], [0][:0]  # Empty lists whose type Numba can infer.
    walked = np.zeros(solid.shape, np.bool_)  # Along the cell's lower edge.
    for i in range(solid.shape[0]):
        for j in range(1, solid.shape[1]):
            if solid[i, j] and not solid[i, j - 1] and not walked[i, j] and len(corners) <= limit:
                x, y, dx, dy = i, j, 1, 0
                while dx != 1 or not walked[x, y]:
                    if dx == 1:
                        walked[x, y] = True
                    x, y = x + dx, y + dy
                    ahead_right = solid[x + (dx + dy - 1) // 2, y + (dy - dx - 1) // 2]
                    ahead_left = solid[x + (dx - dy - 1) // 2, y + (dy + dx - 1) // 2]
                    if ahead_right:
                        dx, dy = dy, -dx
                    elif ahead_left:
                        continue
                    else:
                        dx, dy = -dy, dx
                    corners.append((x, y))
                ends.append(len(corners))
    return np.array(corners).reshape(-1, 2), np.array(ends)

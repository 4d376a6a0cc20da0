"""Where in a scene a robot fits, and how far it is from there to a goal."""

import math
from dataclasses import dataclass

import numpy as np

from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import wrap
from ddpg_nav.worlds.grid_kernels import CELL_M, UNREACHED, free_cells, interpolate, march
from ddpg_nav.worlds.heading_kernels import EVERY_HEADING, HEADINGS, YAWS_RAD
from ddpg_nav.worlds.scene import SOLID, Scene

ELBOW_ROOM_M = 0.1  # Starts and goals leave this much around a robot turning on the spot.
STRAYING_M = 4.0  # Paths are known this far beyond the farthest start.
_WINDOW_MARGIN_CELLS = 20  # A route's window reaches this far beyond the farthest start.
_OPEN_BORDER_M = 1.0  # The room to drive around the outermost obstacles of a world with no walls.
_COVERING_MARGIN_M = 0.5
# An enclosure smaller than this share of the space among the obstacles is a cupboard, not a room.
_LEAST_ENCLOSED_SHARE = 0.3


@dataclass(frozen=True, eq=False)
class Route:
    """A goal, with the length of the shortest path to it from each cell nearby."""

    goal: Array  # x and y in metres.
    origin: Array  # x and y of cell (0, 0).
    length_m: Array  # Indexed by x and y, over a window around the goal.
    spots: Array  # The cells of this window where an episode may start.
    # For each cell, the headings from which the goal can be reached, and those of them with room
    # to start, as in `heading_kernels.py`. They are None for a disc.
    headings: Array | None = None
    start_headings: Array | None = None
    goal_yaw_rad: float = math.nan  # The heading to dock at, if there is one.

    def length_from(self, pose: Array) -> float:
        """Return the length in metres of the shortest path from this pose to the goal."""
        return float(interpolate(self.length_m[None], self.origin[None], pose[None])[0])

    def path_from(self, pose: Array) -> Array:
        """Return the shortest path from this pose to the goal, as points (n, 2) a cell apart."""
        lengths_m = np.pad(self.length_m, 1, constant_values=UNREACHED)
        cells = [np.rint((pose[:2] - self.origin) / CELL_M).astype(int)]
        while True:
            i, j = cells[-1]
            around_m = lengths_m[i : i + 3, j : j + 3]
            if around_m.min() >= around_m[1, 1]:
                return self.origin + CELL_M * np.array(cells)
            cells.append(cells[-1] + divmod(around_m.argmin(), 3) - 1)

    def leads_from(self, pose: Array) -> bool:
        """Tell whether the goal can be reached from this x, y and yaw."""
        if self.length_from(pose) >= UNREACHED:
            return False
        if self.headings is None:
            return True
        i, j = ((pose[:2] - self.origin) / CELL_M).astype(int)
        below = math.floor(pose[2] / YAWS_RAD[1])
        around = 1 << below % HEADINGS | 1 << (below + 1) % HEADINGS
        return bool((self.headings[i : i + 2, j : j + 2] & np.uint32(around)).any())

    def draw_start(self, i: int, j: int, rng: np.random.Generator) -> Array:
        """Return a pose in this cell, with a yaw at which the robot has room, or at least fits."""
        headings = EVERY_HEADING
        if self.headings is not None and self.start_headings is not None:
            headings = int(self.start_headings[i, j] or self.headings[i, j]) or headings
        if headings == EVERY_HEADING:
            yaw = rng.uniform(-np.pi, np.pi)
        else:
            yaw = float(wrap(rng.choice(YAWS_RAD[headings >> np.arange(HEADINGS) & 1 > 0])))
        return np.append(self.origin + CELL_M * np.array([i, j]), yaw)


def is_within(points: Array, region: tuple[float, ...]) -> Array:
    """Tell which points lie in a region, given as x_min, y_min, x_max, y_max of each rectangle."""
    low, high = np.reshape(region, (-1, 2, 1, 2)).transpose(1, 0, 2, 3)
    return ((low <= points) & (points <= high)).all(axis=-1).any(axis=0)


class Floor:
    """A scene's free space for a disc of `radius_m`, which can turn wherever it fits."""

    def __init__(
        self, scene: Scene, radius_m: float, *, walled: bool = False, covering: Array | None = None
    ) -> None:
        """`walled` says that the scene's bounds are its walls, which saves finding the inside.

        The floor reaches past the point `covering`, which may lie beyond them.
        """
        self.scene = scene
        self.radius_m = radius_m
        border_m = CELL_M if walled else radius_m + _OPEN_BORDER_M
        low, high = np.reshape(scene.bounds, (2, 2))
        if covering is not None:
            low = np.minimum(low, covering - _COVERING_MARGIN_M)
            high = np.maximum(high, covering + _COVERING_MARGIN_M)
        self.origin = low - border_m
        shape = np.ceil((high - low + 2 * border_m) / CELL_M).astype(int) + 1
        free = free_cells(scene.solids, self.origin, shape, radius_m, radius_m + ELBOW_ROOM_M)
        # Cells where the robot fits, and those with room to spare for a start or a goal.
        self._passable, self.spots = free
        if not walled:
            self.spots &= self._inside()
        self._spots_by_region: dict[tuple[float, ...], Array] = {}

    def _inside(self) -> Array:
        """Space that the walls enclose or, where they leave it open, that lies among them."""
        import shapely
        from scipy import ndimage

        regions, _ = ndimage.label(self._passable)
        enclosed = self._passable & (regions != regions[0, 0])
        solid = [corners for corners, flags in self.scene.polygons if flags & SOLID]
        hull = shapely.multipoints(np.concatenate([*solid, self.scene.circles[:, :2]])).convex_hull
        x, y = (self.origin[k] + CELL_M * np.arange(regions.shape[k]) for k in (0, 1))
        among = shapely.contains_xy(hull, x[:, None], y[None]) & self._passable
        if enclosed.any() and enclosed.sum() > _LEAST_ENCLOSED_SHARE * among.sum():
            return enclosed
        return among if len(solid) + len(self.scene.circles) > 2 else self._passable

    def spots_within(self, region: tuple[float, ...]) -> Array:
        """Return the flat indices of the spots in a region. An empty region is everywhere."""
        if region not in self._spots_by_region:
            cells = np.flatnonzero(self.spots)
            self._spots_by_region[region] = (
                cells[is_within(self.position(cells), region)] if region else cells
            )
        return self._spots_by_region[region]

    def are_passable(self, points: Array) -> Array:
        """Tell at which points (n, 2) the disc fits."""
        cells = np.rint((points - self.origin) / CELL_M)
        i, j = cells.clip(0, np.subtract(self.spots.shape, 1)).astype(int).T
        return (cells[:, 0] == i) & (cells[:, 1] == j) & self._passable[i, j]

    def position(self, cells: Array) -> Array:
        """Return x and y in metres of cells given by their flat indices."""
        return self.origin + CELL_M * np.stack(np.divmod(cells, self.spots.shape[1]), axis=-1)

    def route_to(self, goal: Array, reach_m: float, *, tight: bool = False) -> Route:
        """Compute path lengths to `goal`, over a window that reaches `reach_m` from it.

        A disc's route is always `tight`: it may lead through any gap that the disc fits.
        """
        window, origin, (i, j) = self._window(goal, reach_m)
        passable = np.ascontiguousarray(self._passable[window])
        radius_cells = math.ceil(self.radius_m / CELL_M)
        length_m = march(passable, i, j, radius_cells, reach_m + STRAYING_M)
        return Route(goal, origin, length_m, self.spots[window])

    def best_starts(self, route: Route, cells: Array) -> Array:
        """Return those of a route's cells, of shape (n, 2), to start from. A disc takes all."""
        return cells

    def _window(self, goal: Array, reach_m: float) -> tuple[tuple[slice, slice], Array, Array]:
        """Return the cells around a goal, the x and y of the first, and the goal's among them."""
        cell = np.rint((goal - self.origin) / CELL_M).astype(int)
        reach = math.ceil(reach_m / CELL_M) + _WINDOW_MARGIN_CELLS
        low = np.maximum(cell - reach, 0)
        window = np.s_[low[0] : cell[0] + reach, low[1] : cell[1] + reach]
        return window, self.origin + CELL_M * low, cell - low

"""Adds walkers to any world: they cross, stream, stand, stop, walk in pairs and use doors."""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ddpg_nav.config.settings import EpisodeSettings
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.floor import Floor, Route
from ddpg_nav.worlds.grid_kernels import CELL_M, UNREACHED, free_cells, march
from ddpg_nav.worlds.people.orca import OrcaCrowd, Outline, Rvo
from ddpg_nav.worlds.people.steering import (
    GRID_M,
    ORCA,
    PAIR_SPACING_M,
    RADII_M,
    Plans,
    draw_notice_m,
    walking_crowd,
)
from ddpg_nav.worlds.people.tracks import START_GAP_M, START_GAP_S
from ddpg_nav.worlds.scene import SOLID, Scene

SPEEDS_MPS = (0.3, 1.8)

_STANDING_SHARE = 0.1
_STREAMING_SHARE = 0.3
_PAIR_CHANCE = 0.2  # That a walker joins the one before.
_DESTINATIONS = 8
_LEGS = 16  # Of an itinerary.
_CANDIDATES = 24  # Of which the farthest from the other destinations becomes the next.
_LONGEST_WAY_M = 200.0
_SPREAD_CELLS = 2  # A slim walker strays this far from the cells in which the widest fits.
_OUTLINE_ERROR_M = 0.03  # Walkers avoid outlines that are simplified by this much.
_STAIRS_CELLS = 0.75  # In a map by this much, which straightens the stairs of a slanting wall.
_SPECK_M = 0.101  # A shape that is no larger is taken for a line.
_STRIDE = round(GRID_M / CELL_M)
_HEXAGON = np.exp(2j * np.pi * np.arange(6) / 6).view(float).reshape(6, 2) / math.cos(math.pi / 6)


class NoRoomError(Exception):
    """So many walkers do not fit in the space around the robot's trip."""


def walkers(
    floor: Floor,
    route: Route,
    start: Array,
    count: int,
    settings: EpisodeSettings,
    rng: np.random.Generator,
) -> OrcaCrowd:
    """Return `count` walkers around a robot's trip. The settings say who of them avoids it."""
    area = _area(floor, route)
    speeds_mps = rng.uniform(*SPEEDS_MPS, count)
    kinds = rng.random(count)
    leaders = np.arange(count)
    positions = np.zeros((count, 2))
    from_robot_m = np.hypot(*(area.points - start[:2]).T) - floor.radius_m - RADII_M[1]
    # Nobody stands for good where that could bar the robot's way, or on its goal.
    off_goal = np.hypot(*(area.points - route.goal).T) > floor.radius_m + RADII_M[1] + START_GAP_M
    vacant = np.ones(len(area.points), bool)
    for walker in range(count):
        allowed = vacant & (from_robot_m > START_GAP_M + START_GAP_S * speeds_mps[walker])
        if walker and leaders[walker - 1] == walker - 1 and rng.random() < _PAIR_CHANCE:
            beside = np.hypot(*(area.points - positions[walker - 1]).T) < PAIR_SPACING_M + GRID_M
            beside &= vacant & (from_robot_m > START_GAP_M + START_GAP_S * speeds_mps[walker - 1])
            if speeds_mps[walker - 1] and beside.any():
                allowed = beside
                leaders[walker] = walker - 1
                speeds_mps[walker] = speeds_mps[walker - 1]
        elif kinds[walker] < _STANDING_SHARE and (roomy := allowed & area.roomy & off_goal).any():
            allowed = roomy
            speeds_mps[walker] = 0.0
        if not allowed.any():
            raise NoRoomError
        positions[walker] = area.points[rng.choice(np.flatnonzero(allowed))]
        vacant &= np.square(area.points - positions[walker]) @ (1, 1) > (2 * RADII_M[1]) ** 2

    itineraries = rng.integers(1, _DESTINATIONS, (count, _LEGS)).cumsum(axis=1) % _DESTINATIONS
    # A stream runs both ways between the first two destinations, which lie far apart.
    streaming = kinds > 1 - _STREAMING_SHARE
    itineraries[streaming] = (itineraries[streaming, :1] + np.arange(_LEGS)) % 2
    notice_m = draw_notice_m(settings, count, rng)
    plans = Plans(speeds_mps, itineraries, leaders, *area.ways)
    return walking_crowd(plans, positions, notice_m, rng, floor.radius_m, area.rvo)


class _Area:
    """Where walkers can go in the window of a robot's route, and their ways through it."""

    def __init__(self, floor: Floor, route: Route) -> None:
        from scipy import ndimage

        scene, origin = floor.scene, route.origin
        passing_m = RADII_M[1] + 2 * floor.radius_m + START_GAP_M
        free = free_cells(scene.solids, origin, route.spots.shape, RADII_M[1], passing_m)
        passable, roomy = free[:, ::_STRIDE, ::_STRIDE]
        passable[[0, -1]] = passable[:, [0, -1]] = False  # `march` never enters these.

        # Walkers keep to the connected space that has most in common with the robot's.
        robots = (route.spots & (route.length_m < UNREACHED))[::_STRIDE, ::_STRIDE] & passable
        if not robots.any():
            raise NoRoomError
        regions, _ = ndimage.label(passable)
        passable = regions == np.bincount(regions[robots]).argmax()
        shared = passable & route.spots[::_STRIDE, ::_STRIDE]
        cells = np.argwhere(shared)
        self.points = origin + GRID_M * cells  # Where a walker may start.
        self.roomy = roomy[shared]  # Whether the robot can pass on every side of each.

        rng = np.random.default_rng(np.abs(route.goal).view(np.uint64))
        ends = _spread_out(cells, rng)
        # `march` takes these cells for smaller ones, which changes no direction.
        lengths = [march(passable, i, j, _SPREAD_CELLS, _LONGEST_WAY_M / _STRIDE) for i, j in ends]
        self.ways = origin + GRID_M * ends, np.array(lengths), origin
        far_corner = origin + CELL_M * np.array(route.spots.shape)
        self.rvo = Rvo(ORCA, outlines_of(scene, origin, far_corner))


_area = lru_cache(maxsize=2)(_Area)  # In training, several episodes in a row share a route.


def _spread_out(cells: Array, rng: np.random.Generator) -> Array:
    """Draw the destinations' cells, each far from those before it."""
    chosen = cells[rng.integers(len(cells), size=1)]
    for _ in range(_DESTINATIONS):
        candidates = cells[rng.integers(len(cells), size=_CANDIDATES)]
        nearest = np.linalg.norm(candidates[:, None] - chosen, axis=-1).min(axis=1)
        chosen = np.vstack([chosen, candidates[nearest.argmax()]])
    return chosen[1:]


def outlines_of(scene: Scene, low: Array, high: Array) -> list[Outline]:
    """Return the solid shapes in a window, with few corners, since each costs time in ORCA."""
    import shapely

    error_m = _STAIRS_CELLS * scene.grid.resolution_m if scene.grid else _OUTLINE_ERROR_M
    x_min, y_min, x_max, y_max = *low, *high
    outlines = [[[x_min, y_min], [x_min, y_max], [x_max, y_max], [x_max, y_min]]]  # Clockwise.
    for corners, flags in scene.polygons:
        is_outside = (corners.min(axis=0) > high).any() or (corners.max(axis=0) < low).any()
        if is_outside or not flags & SOLID:
            continue
        if np.ptp(corners, axis=0).max() <= _SPECK_M:
            outlines.append([corners.min(axis=0).tolist(), corners.max(axis=0).tolist()])
            continue
        if len(corners) <= len(_HEXAGON):
            outlines.append(corners.tolist())
            continue
        ring = shapely.LineString(np.vstack([corners, corners[:1]]))
        inside = shapely.clip_by_rect(ring, x_min, y_min, x_max, y_max)
        for line in shapely.get_parts(shapely.simplify(inside, error_m, preserve_topology=False)):
            points = shapely.get_coordinates(line).tolist()
            if len(points) > 3 and points[0] == points[-1] and line.is_simple:
                outlines.append(points[:-1])
            else:
                outlines += [[a, b] for a, b in pairwise(points) if a != b]
    for x, y, radius_m, flags in scene.circles.tolist():
        is_inside = (
            x_min - radius_m < x < x_max + radius_m and y_min - radius_m < y < y_max + radius_m
        )
        if is_inside and int(flags) & SOLID:
            corners = _HEXAGON[::3] if 2 * radius_m <= _SPECK_M else _HEXAGON
            outlines.append((radius_m * corners + (x, y)).tolist())
    return outlines

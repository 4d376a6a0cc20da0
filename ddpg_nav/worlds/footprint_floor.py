"""Where in a scene a robot's real footprint fits at each heading, and which goals it can reach."""

from functools import lru_cache

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local
from ddpg_nav.worlds.floor import ELBOW_ROOM_M, STRAYING_M, Floor, Route
from ddpg_nav.worlds.grid_kernels import CELL_M, block_inside, march
from ddpg_nav.worlds.heading_kernels import (
    EVERY_HEADING,
    HEADINGS,
    YAWS_RAD,
    block_headings,
    flood,
    stamp_offsets_m,
    straight_moves,
)
from ddpg_nav.worlds.scene import SOLID, Scene

# A sampled episode has a way that leaves this much all round. The guard alone keeps 3.5 cm.
PASSING_ROOM_M = 0.05
_OUTLINE_STEP_M = 0.025  # Obstacles are taken as points this far apart,
_STAMP_PARTS = 5  # which are placed to within this part of a cell.
_SPREAD_CELLS = 5  # Path lengths are carried this far beyond where the body has that room.
_MOVES_AT_ONCE = 512  # Tables of moves come in multiples of this length, so that few are made.

_straight_moves = lru_cache(maxsize=8)(straight_moves)


class FootprintFloor(Floor):
    """A scene's free space for a body that may fit a place at some headings only."""

    def __init__(self, scene: Scene, robot: Robot, *, walled: bool = False) -> None:
        """`walled` says that the scene's bounds are its walls."""
        super().__init__(scene, robot.half_width_m, walled=walled)
        self.radius_m = robot.enclosing_radius_m
        self._robot = robot

    def fits(self, pose: Array) -> bool:
        """Tell whether the body fits at this x, y and yaw. With no yaw, any will do."""
        cell = (pose[:2] - self.origin) / CELL_M
        if (cell < 0).any() or (cell > np.subtract(self.spots.shape, 1)).any():
            return False
        if not self._is_outside_solids(pose[:2]):  # Their outlines alone would not tell.
            return False
        yaws = pose[2:] if len(pose) > 2 else YAWS_RAD
        poses = np.column_stack([np.tile(pose[:2], (len(yaws), 1)), yaws])
        points = outline_points(self.scene, pose[:2] - self.radius_m, pose[:2] + self.radius_m)
        gaps_m = Footprint(self._robot).gaps(to_local(poses[:, None], points))
        return bool((gaps_m > 0).all(axis=1).any())

    def _is_outside_solids(self, point: Array) -> bool:
        free = np.ones((1, 1, 1), bool)
        block_inside(free, np.array(point, float), self.scene.segments)
        circles = self.scene.circles[self.scene.circles[:, 3].astype(int) & SOLID > 0]
        return bool(free.all() and (np.hypot(*(circles[:, :2] - point).T) > circles[:, 2]).all())

    def route_to(self, goal: Array, reach_m: float, *, tight: bool = False) -> Route:
        """Compute path lengths to `goal`, through the places where the body can get to it from.

        It must get there forwards and with `PASSING_ROOM_M`. If `tight`, it needs no room, and
        may reverse if it can.
        """
        window, origin, (i, j) = self._window(goal, reach_m)
        shape = self.spots[window].shape
        reach = self.radius_m + ELBOW_ROOM_M
        corners = origin - reach, origin + CELL_M * np.array(shape) + reach
        points = (outline_points(self.scene, *corners) - origin) / CELL_M
        free, roomy = np.full((2, *shape), EVERY_HEADING, np.uint32)
        profile = self._robot.model_dump_json()
        block_headings(free, points, _stamps(profile, 0.0 if tight else PASSING_ROOM_M))
        block_headings(roomy, points, _stamps(profile, ELBOW_ROOM_M))
        if not tight:
            free[i, j] &= roomy[i, j]

        moves = _straight_moves((max(shape) // _MOVES_AT_ONCE + 1) * _MOVES_AT_ONCE)
        headings = flood(free, i, j, moves, tight and self._robot.max_reverse_mps > 0)
        length_m = march(headings > 0, i, j, _SPREAD_CELLS, reach_m + STRAYING_M)
        starts = headings & roomy
        return Route(goal, origin, length_m, self.spots[window] & (starts > 0), headings, starts)

    def best_starts(self, route: Route, cells: Array) -> Array:
        """Keep the cells with room to turn, if there are any and the robot has a blind side.

        At the start, it cannot know what it would swing into there.
        """
        assert route.start_headings is not None
        turns = route.start_headings[cells[:, 0], cells[:, 1]] == EVERY_HEADING
        return cells[turns] if turns.any() and not self._robot.sees_all_round else cells


def outline_points(scene: Scene, low: Array, high: Array) -> Array:
    """Return points (n, 2) along the edges of the solid shapes that reach into a rectangle."""
    segments = scene.segments[scene.segments[:, 4].astype(int) & SOLID > 0]
    starts, ends = segments[:, :2], segments[:, 2:4]
    near = ((np.maximum(starts, ends) >= low) & (np.minimum(starts, ends) <= high)).all(axis=1)
    starts, spans = starts[near], (ends - starts)[near]
    which, shares = _along(np.hypot(*spans.T))
    on_segments = starts[which] + shares[:, None] * spans[which]

    circles = scene.circles[scene.circles[:, 3].astype(int) & SOLID > 0]
    centres, radii = circles[:, :2], circles[:, 2:3]
    near = ((centres + radii >= low) & (centres - radii <= high)).all(axis=1)
    centres, radii = centres[near], radii[near]
    which, shares = _along(2 * np.pi * radii[:, 0])
    directions = np.column_stack([np.cos(2 * np.pi * shares), np.sin(2 * np.pi * shares)])
    return np.vstack([on_segments, centres[which] + radii[which] * directions])


def _along(lengths_m: Array) -> tuple[Array, Array]:
    """Spread points over some lines. Return each one's line, and its share of the way along."""
    counts = (lengths_m / _OUTLINE_STEP_M).astype(int) + 1
    which = np.repeat(np.arange(len(counts)), counts)
    firsts = counts.cumsum() - counts
    return which, (np.arange(len(which)) - firsts[which]) / counts[which]


@lru_cache(maxsize=8)
def _stamps(profile_json: str, room_m: float) -> Array:
    """Return the stamps of `block_headings` for a body with this much room around it."""
    footprint = Footprint(Robot.model_validate_json(profile_json))
    offsets_m = stamp_offsets_m(footprint.reach_m + room_m, _STAMP_PARTS)
    stamps = np.zeros(offsets_m.shape[:-1], np.uint32)
    for heading in range(HEADINGS):
        gaps_m = footprint.gaps(to_local(np.array([0, 0, YAWS_RAD[heading]]), offsets_m))
        stamps |= (gaps_m > room_m).astype(np.uint32) << np.uint32(heading)
    return stamps

"""Where in a scene a robot's real footprint fits at each heading, and which goals it can reach."""

from functools import lru_cache

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import Footprint
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.frames import to_local
from ddpg_nav.worlds.contact_kernel import clearance
from ddpg_nav.worlds.floor import ELBOW_ROOM_M, STRAYING_M, Floor, Route
from ddpg_nav.worlds.grid_kernels import CELL_M, free_cells, march
from ddpg_nav.worlds.heading_kernels import (
    EVERY_HEADING,
    HEADINGS,
    YAWS_RAD,
    block_headings,
    flood,
    stamp_offsets_m,
    straight_moves,
)
from ddpg_nav.worlds.scene import Scene, extents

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
        solids = self.scene.solids
        if not free_cells(solids, np.array(pose[:2], float), (1, 1), 0.0).all():
            return False  # It is inside a polygon, whose edges alone would not tell.
        body = self._robot.corners, self._robot.radius_m, self.radius_m
        yaws = pose[2:] if len(pose) > 2 else YAWS_RAD
        return any(clearance(np.append(pose[:2], yaw), *body, solids) > 0 for yaw in yaws)

    def route_to(self, goal: Array, reach_m: float, *, tight: bool = False) -> Route:
        """Compute path lengths to `goal`, through the places where the body can get to it from.

        It must get there forwards and with `PASSING_ROOM_M`. If `tight`, it needs no room, and
        may reverse if it can.
        """
        window, origin, (i, j) = self._window(goal, reach_m)
        shape = self.spots[window].shape
        reach = self.radius_m + ELBOW_ROOM_M
        corners = origin - reach, origin + CELL_M * np.array(shape) + reach
        points = (_outline_points(self.scene.solids, *corners) - origin) / CELL_M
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


def floor_for(scene: Scene, robot: Robot, *, walled: bool) -> Floor:
    """Return the floor that episodes are drawn on. For a compact robot, a disc's does as well."""
    if robot.is_compact:
        return Floor(scene, robot.enclosing_radius_m, walled=walled)
    return FootprintFloor(scene, robot, walled=walled)


def _outline_points(shapes: Array, low: Array, high: Array) -> Array:
    """Return points (n, 2) along the edges and circles that reach into a rectangle."""
    least, greatest = extents(shapes)
    shapes = shapes[((greatest >= low) & (least <= high)).all(axis=1)]
    starts, spans, radii = shapes[:, :2], shapes[:, 2:4] - shapes[:, :2], shapes[:, 4]
    counts = ((np.hypot(*spans.T) + 2 * np.pi * radii) / _OUTLINE_STEP_M).astype(int) + 1
    which = np.repeat(np.arange(len(counts)), counts)  # Each point's shape.
    firsts = counts.cumsum() - counts
    shares = (np.arange(len(which)) - firsts[which]) / counts[which]  # Of the way along it.
    points = starts[which] + shares[:, None] * spans[which]
    on_circles = radii[which] > 0
    angles = 2 * np.pi * shares[on_circles]
    points[on_circles] += radii[which[on_circles], None] * np.c_[np.cos(angles), np.sin(angles)]
    return points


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

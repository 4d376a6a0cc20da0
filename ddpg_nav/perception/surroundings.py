"""What lies around a robot right now, precisely enough to pass it by a few centimetres.

A scan is a little old, and shows nothing in a blind zone or on a blind side. Here it is moved to
the present pose, and filled in with the returns of earlier scans.

Points are complex numbers x + iy, in metres. The simulator compiles `surround` and what it calls,
so those keep to what Numba knows.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.perception.footprint import DEEP_INSIDE_M, Footprint, Outline, gaps_to
from ddpg_nav.perception.obstacles import BLIND_EDGE_M
from ddpg_nav.perception.range_image import DIRECTIONS, NO_RETURN_M, draw, ranges_towards
from ddpg_nav.perception.views import is_in_view, make_views
from ddpg_nav.util.arrays import Array

# These are the range images that `surround` makes.
HIDDEN, STILL, MOVING = range(3)
# The side of a cell of remembered returns. A corner could reach a wall between coarser ones.
_CELL_M = 0.03
# A robot with a blind side remembers returns this far from its axle, times its `scale`.
_BLIND_SIDE_M = 1.4
# With none, it remembers them this far beyond its body and its blind zone.
_ALL_ROUND_M = 0.3
# What seems to move is remembered only this near to the body, where a mistake would be a contact.
_TOUCHING_M = 0.1
# Range noise may put a return this far outside the blind zone, though it is inside.
_NOISE_M = 0.01
# A place that is this far behind a return is hidden by it.
_BEHIND_M = 0.1
# A scan's pose is uncertain, so returns that are this near the edge of a view are kept.
_EDGE_DEG = 8.0
# A return may have gone into the blind zone if the scan is empty at one of these turns from it.
_BESIDE = np.exp(1j * np.radians(np.arange(-21, 22, 3)))


class Surroundings(NamedTuple):
    """The returns near a batch of robots, kept for as long as no lidar can see their place.

    Each cell of a grid holds one return at its exact place in the odometry frame, so a wall keeps
    its shape however long it is hidden. The grid wraps around, so it never has to be moved.
    """

    outline: Outline
    views: Array  # Shape (lidars,), of `VIEW`.
    kept_within_m: float
    cell_m: float
    side: int
    points: Array  # Shape (robots, side**2).
    ranges_m: Array  # The same shape: the range at which each was seen. Infinite in a free cell.


def make_surroundings(robot: Robot, count: int) -> Surroundings:
    """Return the surroundings of `count` robots that have seen nothing yet."""
    views = make_views(robot, _EDGE_DEG, _NOISE_M)
    blind_m = float((np.abs(views["place"]) + views["blind_m"]).max())
    kept_within_m = max(robot.enclosing_radius_m, blind_m) + _ALL_ROUND_M
    if not robot.sees_all_round:
        kept_within_m = max(kept_within_m, _BLIND_SIDE_M * robot.scale)
    cell_m = _CELL_M * max(kept_within_m / _BLIND_SIDE_M, 1)  # So that the grid stays small.
    side = 2 * math.ceil(kept_within_m / cell_m + 1)
    return Surroundings(
        outline=Footprint(robot).outline,
        views=views,
        kept_within_m=kept_within_m,
        cell_m=cell_m,
        side=side,
        points=np.zeros((count, side**2), complex),
        ranges_m=np.full((count, side**2), np.inf, np.float32),
    )


def surround(
    memory: Surroundings,
    robots: Array,
    images: Array,
    moving_bins: Array,
    lidar_place: complex,
    lidar_images: Array,
    scan_poses: Array,
    poses: Array,
    layers: Array,
) -> None:
    """Take in the range images that were taken at `scan_poses`, and draw `layers` at `poses`.

    `lidar_images` are the same scans around `lidar_place` on the robot, which tell what they hid.
    `layers` has shape (robots, 3, BINS), with an image each for HIDDEN, STILL and MOVING.
    """
    for row in range(len(robots)):
        robot, image = robots[row], images[row]
        origin = complex(scan_poses[row, 0], scan_poses[row, 1])
        heading = cmath.rect(1.0, scan_poses[row, 2])
        hidden = keep_hidden(memory, robot, lidar_place, lidar_images[row], origin, heading)

        still = np.flatnonzero((image < np.inf) & ~moving_bins[row])
        moving = np.flatnonzero(moving_bins[row] & (image < np.inf))
        place, turn = complex(poses[row, 0], poses[row, 1]), cmath.rect(1.0, -poses[row, 2])
        draw(layers[row, HIDDEN], (hidden - place) * turn)
        for layer, bins in ((STILL, still), (MOVING, moving)):
            seen = origin + heading * image[bins] * DIRECTIONS[bins]
            draw(layers[row, layer], (seen - place) * turn)
        is_touching = gaps_to(memory.outline, image[moving] * DIRECTIONS[moving]) < _TOUCHING_M
        for k in np.concatenate((still[image[still] < memory.kept_within_m], moving[is_touching])):
            store(memory, robot, origin + heading * image[k] * DIRECTIONS[k], image[k])


def keep_hidden(
    memory: Surroundings,
    robot: int,
    lidar_place: complex,
    lidar_image: Array,
    origin: complex,
    heading: complex,
) -> Array:
    """Drop the returns whose places a scan shows, and return the others."""
    cells = np.flatnonzero(memory.ranges_m[robot] < np.inf)
    points = memory.points[robot][cells]
    if not len(cells):
        return points
    local = (points - origin) * heading.conjugate()
    in_view, at_edge = np.zeros(len(cells), np.bool_), np.zeros(len(cells), np.bool_)
    for view in memory.views:
        in_view |= is_in_view(view, local)
        at_edge |= np.abs(local - view["place"]) < view["blind_m"] + BLIND_EDGE_M
    rays = local - lidar_place
    is_shown = in_view & (np.abs(rays) < ranges_towards(lidar_image, rays) + _BEHIND_M)
    # The guard keeps these too. It would hold for ever a policy that knew nothing of them.
    for k in np.flatnonzero(is_shown & at_edge):
        is_shown[k] = ranges_towards(lidar_image, rays[k] * _BESIDE).max() < NO_RETURN_M / 2
    # What the body covers has left, or was misplaced. It would hold the robot for ever.
    is_covered = gaps_to(memory.outline, local) < -DEEP_INSIDE_M
    is_dropped = is_shown | is_covered | (np.abs(local) >= memory.kept_within_m)
    memory.ranges_m[robot][cells[is_dropped]] = np.inf
    return points[~is_dropped]


def store(memory: Surroundings, robot: int, point: complex, range_m: float) -> None:
    """Keep a return, unless its cell has a nearer one. Otherwise a corner could lose its tip."""
    i = math.floor(point.real / memory.cell_m) % memory.side
    j = math.floor(point.imag / memory.cell_m) % memory.side
    cell = i * memory.side + j
    if range_m <= memory.ranges_m[robot, cell]:
        memory.points[robot, cell], memory.ranges_m[robot, cell] = point, range_m

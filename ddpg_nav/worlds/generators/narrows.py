"""Generates `door`, `passage` and `bay`, which are only a little wider than the robot.

Each scene is laid out along x and then turned at random, so that no grid lines up with its walls.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Split
from ddpg_nav.util.arrays import Array
from ddpg_nav.util.errors import UserError
from ddpg_nav.util.frames import from_local
from ddpg_nav.worlds.floor import ELBOW_ROOM_M, Floor, Route
from ddpg_nav.worlds.footprint_floor import FootprintFloor
from ddpg_nav.worlds.scene import BOTH, Scene, rectangle
from ddpg_nav.worlds.world import FixedEpisode, World

DOOR_SPARE_M = 0.1  # On each side of the body.
BAY_SPARE_M = 0.15
_PASSAGE_SPARE_M = 0.15  # Beside the circle in which it turns.
_TRAINING_SPARE_SHARES = (0.8, 1.8)  # Of those.
_TRAINING_SCENES = 64  # Making a scene costs more than driving in it, so training reuses these.
_ROOM_M = (3.0, 4.0)  # Along x and y, for a robot whose `scale` is 1.
_WALL_M = (0.08, 0.2)
_PASSAGE_M = (3.0, 6.0)  # Its length.
_OUTER_WALL_M = 0.15
_BEHIND_MOUTH_M = 0.3  # A parked robot's tail is this far inside the bay,
_BEFORE_END_M = 0.4  # and its nose this far from the end.
_PARKING_ERRORS = (0.05, 0.03, 0.03)  # In x, y and yaw, either way.


class _Layout(NamedTuple):
    """A scene with its goal. The room where the robot starts lies at negative x before turning."""

    frame: Array  # The pose by which it was turned.
    floor: Floor
    route: Route
    parked: Array | None = None  # The pose in the bay, before turning.
    way_in: Route | None = None  # To that pose.
    middle: Array | None = None  # That of a passage, before turning.


def can_leave_a_bay(robot: Robot) -> bool:
    """Tell whether the robot can reverse, or is round enough to turn in a bay."""
    turns = robot.enclosing_radius_m < robot.half_width_m + BAY_SPARE_M / 2
    return turns or robot.max_reverse_mps > 0


def narrow_world(name: str, robot: Robot) -> World:
    """Return the world `door`, `passage` or `bay`, made to this robot's size."""
    if name == "bay" and not can_leave_a_bay(robot):
        raise UserError(f"A {robot.name} can neither turn in a bay nor reverse out of it.")
    lay_out = partial({"door": _door, "passage": _passage, "bay": _bay}[name], robot)

    @lru_cache(maxsize=_TRAINING_SCENES)
    def for_training(index: int) -> _Layout:
        rng = np.random.default_rng([Split.TRAIN, index])
        return lay_out(rng, rng.uniform(*_TRAINING_SPARE_SHARES))

    def episode(split: Split, _: int, rng: np.random.Generator) -> FixedEpisode:
        is_training = split == Split.TRAIN
        layout = for_training(rng.integers(_TRAINING_SCENES)) if is_training else lay_out(rng, 1.0)
        if layout.parked is None or layout.way_in:
            place = _in_room(robot, rng) if layout.middle is None else layout.middle
            start = np.append(place, rng.uniform(-np.pi, np.pi))
        else:
            start = layout.parked + rng.uniform(-1, 1, 3) * _PARKING_ERRORS
        start = np.append(from_local(layout.frame, start), start[2] + layout.frame[2])
        return FixedEpisode(name, layout.floor, layout.route, start, via=layout.way_in)

    return World(name, lambda rng: lay_out(rng, 1.0).floor, fixed_episode=episode)


def _door(robot: Robot, rng: np.random.Generator, spare_share: float) -> _Layout:
    """The robot goes from one room to another, through a narrow door."""
    depth_m, width_m = robot.scale * np.array(_ROOM_M)
    door_y = rng.uniform(-1, 1) * width_m / 4
    wall_m = rng.uniform(*_WALL_M)
    frame, floor = _floor(robot, rng, door_y, spare_share * DOOR_SPARE_M, wall_m, depth_m + wall_m)
    goal = _in_room(robot, rng) + np.array([depth_m + wall_m, 0])
    return _Layout(frame, floor, _route(floor, frame, goal, robot))


def _passage(robot: Robot, rng: np.random.Generator, spare_share: float) -> _Layout:
    """The robot starts halfway along a narrow corridor, facing any way, and drives to a room."""
    y_m = rng.uniform(-1, 1) * (robot.scale * _ROOM_M[1]) / 4
    length_m = robot.scale * rng.uniform(*_PASSAGE_M)
    spare_m = robot.enclosing_radius_m - robot.half_width_m + spare_share * _PASSAGE_SPARE_M
    frame, floor = _floor(robot, rng, y_m, spare_m, length_m, length_m)
    route = _route(floor, frame, _in_room(robot, rng), robot)
    return _Layout(frame, floor, route, middle=np.array([length_m / 2, y_m]))


def _bay(robot: Robot, rng: np.random.Generator, spare_share: float) -> _Layout:
    """The robot leaves a bay that it is parked in, nose first.

    If no lidar looks behind, it starts outside and drives in, and so sees the ground on its way.
    """
    bay_y = rng.uniform(-1, 1) * (robot.scale * _ROOM_M[1]) / 4
    parked = np.array([_BEHIND_MOUTH_M + robot.tail_m, bay_y, 0])
    end_m = parked[0] + robot.nose_m + _BEFORE_END_M
    frame, floor = _floor(robot, rng, bay_y, spare_share * BAY_SPARE_M, end_m, end_m)
    way_out = _route(floor, frame, _in_room(robot, rng), robot)
    way_in = None if robot.sees_all_round else _route(floor, frame, parked[:2], robot)
    return _Layout(frame, floor, way_out, parked, way_in)


def _floor(
    robot: Robot, rng: np.random.Generator, y: float, spare_m: float, length_m: float, far_x: float
) -> tuple[Array, Floor]:
    """Return the pose by which a scene was turned, and its floor, which ends at `far_x`.

    An opening around `y` leads from x = 0 to `length_m`, with `spare_m` on each side of the body.
    """
    depth_m, width_m = robot.scale * np.array(_ROOM_M)
    half_m, wall_m = robot.half_width_m + spare_m, _OUTER_WALL_M
    middle_x, outer_m = (far_x - depth_m) / 2, far_x + depth_m + 2 * wall_m
    sides = (-(width_m + wall_m) / 2, (width_m + wall_m) / 2)
    ends = (-depth_m - wall_m / 2, far_x + wall_m / 2)
    beside_opening = ((-width_m / 2, y - half_m), (y + half_m, width_m / 2))
    boxes = [rectangle(middle_x, side, 0, outer_m, wall_m) for side in sides]
    boxes += [rectangle(end, 0, 0, wall_m, width_m) for end in ends]
    boxes += [rectangle(length_m / 2, (a + b) / 2, 0, length_m, b - a) for a, b in beside_opening]
    frame = np.array([0, 0, rng.uniform(-np.pi, np.pi)])
    scene = Scene([(from_local(frame, box), BOTH) for box in boxes], np.zeros((0, 4)))
    return frame, FootprintFloor(scene, robot, walled=True)


def _in_room(robot: Robot, rng: np.random.Generator) -> Array:
    """Draw a place in the first room where the robot has room to turn."""
    depth_m, width_m = robot.scale * np.array(_ROOM_M)
    inset_m = robot.enclosing_radius_m + ELBOW_ROOM_M
    return rng.uniform(
        (inset_m - depth_m, inset_m - width_m / 2), (-inset_m, width_m / 2 - inset_m)
    )


def _route(floor: Floor, frame: Array, goal: Array, robot: Robot) -> Route:
    reach_m = robot.scale * (2 * _ROOM_M[0] + _ROOM_M[1])
    return floor.route_to(from_local(frame, goal), reach_m, tight=True)

"""What a navigator is asked to do, and what it tells of how that is going."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ddpg_nav.config.settings import DEFAULT_ARRIVAL_M
from ddpg_nav.util.arrays import Array

if TYPE_CHECKING:
    from ddpg_nav.planner.static_map import StaticMap

# A robot has docked within these metres and radians of its goal.
DOCKING_TOLERANCES = (0.05, math.radians(3))
# At any other goal that has a heading, it turns until it is within this of that heading.
HEADING_TOLERANCE_RAD = 0.1
# A robot stands if it is slower than these m/s and rad/s.
_STANDING = (0.02, 0.05)


class Status(IntEnum):
    """How a robot is getting on with its goal."""

    DRIVING = 0
    ARRIVED = 1  # It stands within the goal's tolerances.
    STUCK = 2  # It has made no progress for `drive.patience_s`, though it still tries.


class Feedback(NamedTuple):
    """What a navigator tells beside its commands. Both have shape (robots,)."""

    left_m: Array  # How far each robot has yet to go.
    turns_unseen: Array  # Whether it has no way out but a slow turn over ground that it never saw.


class Lead(NamedTuple):
    """Where a path leads one robot in one step."""

    point: tuple[float, float] | None  # In the odometry frame. None once the goal itself is near.
    left_m: float  # The length of the rest of the path, or 0 once the goal itself is near.
    is_blocked: bool  # Whether the robot has to leave the path, to get round an obstacle.
    has_jumped: bool  # Whether a new path has just put the point somewhere else.
    took_detour: bool  # Whether a new path is much longer than the rest of the last one.
    speed_limit_mps: float | None = None  # On a map, whose speed masks may lower it.


@dataclass(frozen=True)
class Goals:
    """The goals of a batch of robots, each in its robot's odometry frame."""

    poses: Array  # Shape (robots, 3): x and y in metres, and a yaw in radians, or NaN for any.
    arrival_m: float  # The tolerance of a goal that is not docked at.
    # These three have shape (robots,).
    docks: Array  # Whether the robot must meet `DOCKING_TOLERANCES`.
    stops: Array  # Whether it must come to rest at the goal, and not only pass it.
    is_new: Array  # True in the one step in which it has passed a via, and has its next goal.
    # By robot, for those that have one: a path of shape (n, 2) that ends at the goal.
    paths: Mapping[int, Array] = field(default_factory=dict)
    # A map whose masks are obeyed, and the pose (robots, 3) of its origin.
    static_map: "StaticMap | None" = None
    map_origins: Array | None = None
    # By robot: a lead from a recording, which takes the place of its path and its map.
    leads: Mapping[int, Lead] = field(default_factory=dict)

    @classmethod
    def at(
        cls, places: ArrayLike, arrival_m: float = DEFAULT_ARRIVAL_M, stops: ArrayLike = True
    ) -> "Goals":
        """Return goals at rows of x and y. A third column may give a yaw to dock at, or NaN."""
        places = np.atleast_2d(places)
        poses = np.full((len(places), 3), np.nan)
        poses[:, : places.shape[1]] = places
        docks = ~np.isnan(poses[:, 2])
        return cls(poses, arrival_m, docks, docks | np.asarray(stops), np.zeros(len(poses), bool))

    @cached_property
    def tolerances(self) -> Array:
        """The metres and radians within which each robot has arrived, as (robots, 2)."""
        usual = (self.arrival_m, HEADING_TOLERANCE_RAD)
        return np.where(self.docks[:, None], DOCKING_TOLERANCES, usual)


def is_standing(velocities: ArrayLike) -> Array:
    """Tell which of these velocities, of shape (..., 2) in m/s and rad/s, count as standing."""
    return np.asarray((np.abs(velocities) < _STANDING).all(axis=-1))

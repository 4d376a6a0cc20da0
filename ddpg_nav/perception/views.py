"""What each lidar of a robot can see, in a form that Numba takes."""

import math
from typing import Any

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.util.arrays import Array

VIEW = np.dtype(
    [
        ("place", complex),  # Of the lidar, as x + iy in metres in the robot's frame.
        ("middle", complex),  # The direction of the middle of its view.
        ("edge_cos", float),  # The cosine of the angle from there to either edge.
        ("blind_m", float),  # It sees nothing that is nearer.
    ],
    align=True,
)


def make_views(robot: Robot, edge_deg: float = 0.0, margin_m: float = 0.0) -> Array:
    """Return a `VIEW` for each lidar, less this much at its edges and beyond its blind zone."""
    views = np.zeros(len(robot.lidars), VIEW)
    for index, lidar in enumerate(robot.lidars):
        edge_cos = math.cos(math.radians(lidar.field_of_view_deg / 2 - edge_deg))
        if lidar.field_of_view_deg == 360:
            edge_cos = -2.0  # Rounding must not hide what lies straight behind.
        place, middle = complex(lidar.x_m, lidar.y_m), np.exp(1j * lidar.middle_rad)
        views[index] = place, middle, edge_cos, lidar.widest_blind_m + margin_m
    return views


def is_in_view(view: Any, points: Any) -> Any:
    """Tell whether one point, or each of an array, lies in a `VIEW`. They are x + iy."""
    rays = (points - view["place"]) * view["middle"].conjugate()
    ranges_m = np.sqrt(rays.real**2 + rays.imag**2)
    return (ranges_m >= view["blind_m"]) & (rays.real >= ranges_m * view["edge_cos"])

"""Tells whether a policy may drive a robot other than the one that it was trained for."""

import math

import numpy as np

from ddpg_nav.config.any_robot import SHORTEST_RANGE_M, WIDEST_BLIND_M, outside_ranges
from ddpg_nav.config.robot import Robot
from ddpg_nav.util.arrays import Array

# The observation and the action are scaled by these, so they must be the same.
_SHAPE_AND_SPEED = ("footprint_m", "radius_m", "max_linear_mps", "max_angular_radps")
# At top speed, a robot's longer delays may carry it this much farther before it answers a command.
_LATER_M = 0.06
# It may take this much longer to brake from its top speeds, or to reach its top turn rate.
_SLOWER_S = 0.4
# The base may answer a command with this much more or less speed, which training covers too.
_GAIN_SHARE = 0.2
# The lidars' view is compared at points this far from the body, as shares of the policy's range.
_VIEW_SHARES = (0.05, 0.3, 0.9)
# The robot may fail to see this share of the points that the policy was trained to see.
_UNSEEN_SHARE = 0.03
# Beams may be this far apart, or as far as they were in training. Thin posts slip between others.
_COARSEST_RAD = math.radians(2.0)


def mismatch(trained_for: Robot, robot: Robot, range_m: float) -> str:
    """Say how a robot falls short of the one in a policy's training, or else return no text.

    `range_m` is how far the policy looks.
    """
    for key in _SHAPE_AND_SPEED:
        if getattr(robot, key) != getattr(trained_for, key):
            return f"has another {key}"
    later_s = robot.response.lag_s - trained_for.response.lag_s
    if later_s * robot.max_linear_mps > _LATER_M:
        return f"answers a command {later_s:.2f} s later"
    if (slower_s := np.max(_ramps_s(robot) - _ramps_s(trained_for))) > _SLOWER_S:
        return f"takes {slower_s:.1f} s longer to brake or to begin a turn"
    if np.abs(_gains(robot) / _gains(trained_for) - 1).max() > _GAIN_SHARE:
        return "follows a command at another speed, by its gains, its track or its wheels' limit"

    outline = np.exp(1j * np.radians(np.arange(360) + 0.5))
    points = np.outer(robot.enclosing_radius_m + range_m * np.array(_VIEW_SHARES), outline)
    unseen = _seen(trained_for, points) & ~_seen(robot, points)
    if (share := unseen.mean(axis=1).max()) > _UNSEEN_SHARE:
        return f"does not see {share * 360:.0f}° of what that did, by its lidars' places or ranges"
    if (apart_rad := _coarsest_rad(robot)) > max(_coarsest_rad(trained_for), _COARSEST_RAD) + 1e-6:
        return f"has a lidar whose beams are {math.degrees(apart_rad):.1f}° apart"
    return ""


def mismatch_with_range(robot: Robot) -> str:
    """Say how a robot lies outside the range that one policy learns, or else return no text."""
    gains = robot.response.linear_gain, robot.response.angular_gain
    if max(abs(gain - 1) for gain in gains) > _GAIN_SHARE:
        return f"a gain in its response is more than {_GAIN_SHARE:.0%} from 1"
    if robot.max_wheel_mps < (1 - _GAIN_SHARE) * robot.max_linear_mps:
        return "its wheels' limit is well below its top speed"
    # A camera beside a lidar only adds to what that sees.
    lidars = [lidar for lidar in robot.lidars if not lidar.is_camera] or robot.lidars
    if (range_m := min(lidar.range_max_m for lidar in lidars)) < SHORTEST_RANGE_M:
        return f"a lidar sees only {range_m:g} m far, and not {SHORTEST_RANGE_M:g} m"
    if (blind_m := max(lidar.widest_blind_m for lidar in lidars)) > WIDEST_BLIND_M:
        return f"a lidar is blind within {blind_m:g} m, and not {WIDEST_BLIND_M:g} m"
    if (apart_rad := _coarsest_rad(robot)) > _COARSEST_RAD + 1e-6:
        return f"a lidar's beams are {math.degrees(apart_rad):.1f}° apart"
    return outside_ranges(robot)


def _ramps_s(robot: Robot) -> Array:
    """Return the times to brake from the top speed and turn rate, and to reach that turn rate."""
    top = np.diag([robot.max_linear_mps, robot.max_angular_radps])
    return np.append(robot.stopping_s(top), robot.max_angular_radps / robot.angular_accel_radps2)


def _gains(robot: Robot) -> Array:
    """Return the m/s and rad/s that the base makes of its top commands, each alone."""
    wheels = robot.max_wheel_mps * np.array([1, 2 / robot.wheel_separation_m])
    top = np.minimum((robot.max_linear_mps, robot.max_angular_radps), wheels)
    return top * (robot.response.linear_gain, robot.response.angular_gain)


def _seen(robot: Robot, points: Array) -> Array:
    """Tell which points, as x + iy in metres, some lidar of the robot sees."""
    seen = np.zeros(points.shape, bool)
    for lidar in robot.lidars:
        is_in_range = np.abs(points - complex(lidar.x_m, lidar.y_m)) <= lidar.range_max_m
        seen |= lidar.sees(points, 0.0) & is_in_range
    return seen


def _coarsest_rad(robot: Robot) -> float:
    return max(lidar.angle_increment_rad for lidar in robot.lidars)

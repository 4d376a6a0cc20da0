"""The range of robots that one policy learns to drive, and the inputs that tell them apart."""

import numpy as np

from ddpg_nav.config.defaults import robot_defaults
from ddpg_nav.config.files import Flat
from ddpg_nav.config.robot import Robot
from ddpg_nav.util.arrays import Array

# The least and most of each figure. They also scale a stored policy's inputs, so they must stay.
RANGES = {
    "half width in metres": (0.07, 0.5),
    "length ahead of the axle in metres": (0.03, 1.0),
    "length behind the axle in metres": (0.03, 0.9),
    "enclosing radius in half widths": (1.0, 3.2),
    "top speed in m/s": (0.15, 2.0),
    "top speed in half widths a second": (0.8, 10.0),
    "reverse speed as a share of the top speed": (0.0, 1.0),
    "top turn rate in rad/s": (0.6, 4.0),
    "share of the top speed that a wheel has left in the fastest turn": (0.0, 1.0),
    "time to reach the top speed in seconds": (0.0, 2.5),
    "time to brake from the top speed in seconds": (0.0, 2.0),
    "time to reach or leave the top turn rate in seconds": (0.0, 1.2),
    "delay and time constant together in seconds": (0.0, 0.3),
    "view around the heading in degrees": (180.0, 360.0),
}
SHORTEST_RANGE_M = 3.5  # Every lidar sees at least this far,
WIDEST_BLIND_M = 0.2  # and from at least this near.
INPUTS = len(RANGES) + 1  # The last tells which planner gives the waypoints.


def figures(robot: Robot) -> Array:
    """Return the robot's value for each key of `RANGES`."""
    top_mps = robot.max_linear_mps
    turn_radps = min(robot.max_angular_radps, robot_defaults(robot)["action.max_angular_radps"])
    left_mps = robot.max_wheel_mps - turn_radps * robot.wheel_separation_m / 2
    starting_turn_s = turn_radps / robot.angular_accel_radps2
    return np.array(
        [
            robot.half_width_m,
            robot.nose_m,
            robot.tail_m,
            robot.enclosing_radius_m / robot.half_width_m,
            top_mps,
            top_mps / robot.half_width_m,
            min(robot.max_reverse_mps / top_mps, 1),
            turn_radps,
            np.clip(left_mps / top_mps, 0, 1),
            top_mps / robot.linear_accel_mps2,
            robot.stopping_s(np.array([top_mps, 0])),
            max(starting_turn_s, robot.stopping_s(np.array([0, turn_radps]))),
            robot.response.lag_s,
            _view_deg(robot),
        ]
    )


def body_inputs(robot: Robot) -> Array:
    """Return the `INPUTS` values, from -1 to 1, that tell a policy which robot it drives."""
    least, most = np.sqrt(list(RANGES.values())).T  # Roots tell the small robots apart better.
    shares = (np.sqrt(figures(robot)) - least) / (most - least)
    return 2 * np.append(shares.clip(0, 1), robot.is_like_a_turtlebot) - 1


def task_settings(robot: Robot) -> Flat:
    """Return the settings that each robot of the range has for itself, such as its period."""
    sections = "observation.", "action.", "reward.", "randomise."
    return {key: value for key, value in robot_defaults(robot).items() if key.startswith(sections)}


def outside_ranges(robot: Robot) -> str:
    """Say which of the robot's figures is outside its range, or else return no text."""
    for (name, (least, most)), value in zip(RANGES.items(), figures(robot), strict=True):
        if not least <= round(value, 6) <= most:
            return f"its {name} is {value:.3g}, which is not from {least:g} to {most:g}"
    return ""


def _view_deg(robot: Robot) -> float:
    """Return the widest view that the lidars have with the heading in its middle."""
    left = np.exp(1j * np.radians(np.arange(180) + 0.5))
    faced = np.any([lidar.faces(np.array([left, left.conj()])) for lidar in robot.lidars], axis=0)
    return 2.0 * np.cumprod(faced.all(axis=0)).sum()

"""The defaults that follow from a robot's size and speed. `Settings` has all the others."""

import numpy as np

from ddpg_nav.config.files import Flat
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import DEFAULT_PERIOD_S

_SLOW_ROBOT: Flat = {"action.max_angular_radps": 1.5}
_FAST_ROBOT: Flat = {
    "observation.sectors": 72,
    "reward.progress": 1.5,
    "reward.arrival": 5.0,
    "reward.collision": -20.0,
    "reward.time": -0.6,
    "reward.proximity": -6.0,
    "reward.proximity_m": 0.05,
    "reward.proximity_s": 0.6,  # About its delay and its braking.
    "reward.steering": -0.1,
    "reward.personal_space": -1.5,
    "reward.reverse": -1.0,
    "agent.hidden": [128, 128],
    "agent.n_step": 4,
    "agent.smoothness": 0.6,
    "agent.speed_smoothness": 0.2,
    "noise.start": 0.3,
    "noise.floor": 0.08,
    "train.validations": 4,
}
# For a robot that must mind its footprint, or what it cannot see.
_ANY_BODY: Flat = {
    "observation.footprint": True,
    "observation.sectors": 72,
    "action.brake": True,
    "reward.arrival": 8.0,
    "reward.time": -0.4,
    "reward.proximity_m": 0.1,
    "agent.hidden": [128, 128],
    "agent.n_step": 5,
    "agent.speed_smoothness": 0.2,
    "noise.start": 0.3,
    "noise.floor": 0.1,
    "train.updates_per_step": 4,  # Its steps are slow, so the second core has time for more.
    "train.validation_episodes": 200,
    "ros.pretrain_steps": 950_000,
}
# These rewards are for each second at top speed, so that they weigh alike for every robot.
_AT_TOP_SPEED = {"reward.progress": 1.5, "reward.reverse": -0.5, "reward.braking": -1.5}
_PERIOD_SPANS = 0.35  # At top speed, the robot covers this much of its span in a control period.
_SHORTEST_PERIOD_S = 0.1  # A shorter period would outrun a common lidar.
_DRIFT = 0.01  # A larger robot makes longer trips and gets less, or its goals would drift away.
_RANGE_M = 3.5  # A robot whose `scale` is 1 looks this far.
_RANGE_STOPS = 2.0  # Every robot looks at least this many stopping distances ahead.


def robot_defaults(robot: Robot) -> Flat:
    """Return the settings that suit this robot, by dotted key."""
    if not robot.is_like_a_turtlebot:
        own = _ANY_BODY | _scaled_to(robot)
    else:
        own = _FAST_ROBOT if robot.keeps_pace_with_people else _SLOW_ROBOT
    return own | {"agent.mirror": _is_symmetric(robot)}


def default_steps(robot: Robot) -> int:
    """Return the budget in the built-in simulator, which two cores spend in two to five minutes."""
    if not robot.is_like_a_turtlebot:
        return 950_000
    return 2_200_000 if robot.keeps_pace_with_people else 1_100_000


def default_ros_episodes(robot: Robot) -> int:
    """Return the validation episodes of a default run through ROS. A fast robot's are short."""
    return 200 if robot.keeps_pace_with_people else 100  # A hundred show a gain of ten points.


def _scaled_to(robot: Robot) -> Flat:
    """Return the control period, sensing range, drift and rewards for this size and speed."""
    top_mps = robot.max_linear_mps
    period_s = np.clip(_PERIOD_SPANS * robot.span_m / top_mps, _SHORTEST_PERIOD_S, DEFAULT_PERIOD_S)
    stopping_m = robot.nose_m + top_mps * float(robot.stopping_s(np.array([top_mps, 0]))) / 2
    range_m = max(_RANGE_M * robot.scale, _RANGE_STOPS * stopping_m)
    range_m = min(range_m, *(lidar.range_max_m for lidar in robot.lidars))
    return {
        "action.period_s": round(float(period_s), 2),
        "observation.max_range_m": round(range_m, 2),
        "randomise.odometry_drift": round(_DRIFT / robot.scale**2, 4),
        **{key: round(value / top_mps, 2) for key, value in _AT_TOP_SPEED.items()},
    }


def _is_symmetric(robot: Robot) -> bool:
    """Tell whether the robot and what it sees are the same with left and right swapped."""
    corners = robot.corners
    apart_m = np.abs(corners[:, None] - corners * (1, -1)).sum(axis=2).min(axis=1)
    if len(robot.lidars) > 1:  # Their merged scan is centred on the axle.
        return bool(apart_m.max() < 0.01 and robot.sees_all_round)
    lidar = robot.lidar
    middle_rad = lidar.yaw_rad + lidar.angle_min_rad + np.radians(lidar.field_of_view_deg) / 2
    looks_along = lidar.field_of_view_deg == 360 or abs(np.sin(middle_rad)) < 0.05
    return bool(max(apart_m.max(), abs(lidar.y_m)) < 0.01 and looks_along)

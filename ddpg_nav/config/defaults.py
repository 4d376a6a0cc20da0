"""The defaults that follow from a robot's size and speed. `Settings` has all the others."""

import numpy as np

from ddpg_nav.config.files import Flat
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import DEFAULT_PERIOD_S

# A second at top speed earns this much, so that the rewards weigh alike for every robot.
_PROGRESS_PER_S = 1.5
# A robot turns no faster than this, or than it would on a circle of `_TURNING_RADIUS_M`
# times its `scale`.
_CALM_TURN_RADPS = 1.5
_TURNING_RADIUS_M = 0.5
# A slow robot cannot dodge at the last moment, so it is rewarded for keeping this much room.
_SLOW_ROOM_M = 0.15
# At 1 m/s and above, a robot keeps only this much. With more, it shuns narrow gaps.
_FAST_ROOM_M = 0.05
# At top speed, the robot covers this much of its span in a control period.
_PERIOD_SPANS = 0.35
# A shorter period would outrun a common lidar.
_SHORTEST_PERIOD_S = 0.1
# A larger robot makes longer trips and gets less drift than this, or its goals would drift away.
_DRIFT = 0.01
# A robot whose `scale` is 1 looks this far.
_RANGE_M = 3.5
# Every robot looks at least this many stopping distances ahead.
_RANGE_STOPS = 2.0


def robot_defaults(robot: Robot) -> Flat:
    """Return the settings that follow from this robot's body and speed, by dotted key."""
    top_mps = robot.max_linear_mps
    period_s = np.clip(_PERIOD_SPANS * robot.span_m / top_mps, _SHORTEST_PERIOD_S, DEFAULT_PERIOD_S)
    stopping_m = robot.nose_m + top_mps * float(robot.stopping_s(np.array([top_mps, 0]))) / 2
    range_m = max(_RANGE_M * robot.scale, _RANGE_STOPS * stopping_m)
    range_m = min(range_m, *(lidar.range_max_m for lidar in robot.lidars))
    turn_radps = max(_CALM_TURN_RADPS, top_mps / (_TURNING_RADIUS_M * robot.scale))
    per_metre = _PROGRESS_PER_S / top_mps
    reverse_share = min(robot.max_reverse_mps / top_mps, 1)
    return {
        "action.period_s": round(float(period_s), 2),
        "action.max_angular_radps": round(turn_radps, 2),
        "observation.max_range_m": round(range_m, 2),
        "randomise.odometry_drift": round(_DRIFT / robot.scale**2, 4),
        "reward.progress": round(per_metre, 2),
        "reward.proximity_m": round(min(_FAST_ROOM_M / min(top_mps, 1), _SLOW_ROOM_M), 2),
        "reward.braking": round(-per_metre, 2),
        # A robot that reverses slowly pays for it in time, and must still back out of a bay.
        "reward.reverse": round(-per_metre * reverse_share, 2) if reverse_share else 0.0,
        "ros.pretrain_steps": default_steps(robot),
        "agent.mirror": _is_symmetric(robot),
        # Planning the heading makes a step slow, so the second core has time for more updates.
        "train.updates_per_step": 2 if robot.is_like_a_turtlebot else 4,
    }


def default_steps(robot: Robot) -> int:
    """Return the budget in the built-in simulator, which two cores spend in a few minutes."""
    if not robot.is_like_a_turtlebot:
        return 950_000
    return 2_200_000 if robot.keeps_pace_with_people else 1_100_000


def default_ros_episodes(robot: Robot) -> int:
    """Return the validation episodes of a default run through ROS. A fast robot's are short."""
    return 200 if robot.keeps_pace_with_people else 100  # A hundred show a gain of ten points.


def _is_symmetric(robot: Robot) -> bool:
    """Tell whether the robot and what it sees are the same with left and right swapped."""
    corners = robot.corners
    apart_m = np.abs(corners[:, None] - corners * (1, -1)).sum(axis=2).min(axis=1)
    if len(robot.lidars) > 1:  # Their merged scan is centred on the axle.
        return bool(apart_m.max() < 0.01 and robot.sees_all_round)
    lidar = robot.lidar
    looks_along = lidar.field_of_view_deg == 360 or abs(np.sin(lidar.middle_rad)) < 0.05
    return bool(max(apart_m.max(), abs(lidar.y_m)) < 0.01 and looks_along)

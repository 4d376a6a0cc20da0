"""The settings that a new run starts from, which differ from the defaults of `Settings`.

Those defaults are the first release's. They stay, since stored files and the Gymnasium
environment go by them.
"""

from collections.abc import Sequence

import numpy as np

from ddpg_nav.config.files import Flat
from ddpg_nav.config.robot import Robot, load_robot
from ddpg_nav.config.settings import DEFAULT_PERIOD_S, Settings
from ddpg_nav.policy.drivers import open_driver
from ddpg_nav.policy.loading import PolicyFile
from ddpg_nav.worlds.formats.barn import is_barn

_EVERY_ROBOT: Flat = {
    "world": ["everything"],
    "episode.make_way": 1.0,  # In a doorway, nothing can be learned from one who does not.
    "observation.tracks": True,
    "observation.motion_steps": 0,
    "action.reverse": True,
    "action.ramp": True,
    "agent.gamma": 0.98,
    "noise.half_life_steps": 500_000,
    "train.caution_ramp": 0.6,
    "train.memory": True,  # Or it learns to rush at a sub-goal as if the trip ended there.
}
_SLOW_ROBOT: Flat = {
    "action.max_angular_radps": 1.5,
    "reward.collision": -12.0,
    "reward.time": -0.15,
    "reward.proximity": -1.5,
    "reward.proximity_m": 0.15,
    "reward.steering": 0.0,
    "reward.personal_space": -0.5,
    "reward.reverse": -3.0,
    "agent.hidden": [192, 128],
    "agent.n_step": 6,
    "agent.smoothness": 0.55,
    "noise.start": 0.45,
}
_FAST_ROBOT: Flat = {
    "observation.sectors": 72,
    "reward.progress": 1.5,
    "reward.arrival": 5.0,
    "reward.collision": -20.0,
    "reward.time": -0.6,
    "reward.proximity": -6.0,
    "reward.proximity_m": 0.05,
    "reward.proximity_s": 0.6,  # About its delay and its braking.
    "reward.personal_space": -1.5,
    "reward.reverse": -1.0,
    "agent.n_step": 4,
    "agent.smoothness": 0.6,
    "agent.speed_smoothness": 0.2,
    "noise.floor": 0.08,
}
# For a robot that must mind its footprint, or what it cannot see.
_ANY_BODY: Flat = {
    "observation.footprint": True,
    "observation.sectors": 72,
    "action.brake": True,
    "reward.arrival": 8.0,
    "reward.collision": -12.0,
    "reward.time": -0.4,
    "reward.proximity": -1.5,
    "reward.proximity_m": 0.1,
    "reward.steering": 0.0,
    "reward.personal_space": -0.5,
    "agent.n_step": 5,
    "agent.smoothness": 0.55,
    "agent.speed_smoothness": 0.2,
    "noise.floor": 0.1,
    "train.updates_per_step": 4,  # Its steps are slow, so the second core has time for more.
    "train.validations": 2,
    "train.validation_episodes": 200,
}
# These rewards are for each second at top speed, so that they weigh alike for every robot.
_AT_TOP_SPEED = {"reward.progress": 1.5, "reward.reverse": -0.5, "reward.braking": -1.5}
_PERIOD_SPANS = 0.35  # At top speed, the robot covers this much of its span in a control period,
_SHORTEST_PERIOD_S = 0.1  # unless that would outrun a common lidar.
_DRIFT = 0.01  # Longer trips get less, or it would carry goals out of reach.
_RANGE_M = 3.5  # For a robot whose `scale` is 1,
_RANGE_STOPS = 2.0  # or this many stopping distances if that is more.


def recipe(robot: Robot) -> Flat:
    """Return the settings that suit this robot, by dotted key."""
    if not robot.is_like_a_turtlebot:
        own = _ANY_BODY | _scaled_to(robot)
    else:
        own = _FAST_ROBOT if robot.keeps_pace_with_people else _SLOW_ROBOT
    return _EVERY_ROBOT | own | {"agent.mirror": _is_symmetric(robot)}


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


def with_recipe(
    settings: Settings, *, over_ros: bool, compared_with: Sequence[Settings] = ()
) -> Settings:
    """Return a new run's settings, with the recipe's values for all that were not given.

    The recipe belongs to the tracks, so it is left out for a policy that has none. What a user's
    own parts rule out is also left out of the runs that they are `compared_with`.
    """
    given, parts = settings.given(), [each.parts for each in (settings, *compared_with)]
    # The first release's stored files and the presets name `observation.motion_steps`, and own
    # networks may have been written for its layout.
    has_own_networks = any(each.actor or each.critic for each in parts)
    is_first_release = "observation.motion_steps" in given or has_own_networks
    if is_first_release and not settings.observation.tracks:
        return settings
    if any(each.observation for each in parts) or is_barn(settings.world[0]):
        return settings
    policy = open_driver(settings.policy[0]) if settings.policy else None
    if policy is not None and not isinstance(policy, PolicyFile):
        return settings
    if policy and not policy.is_for_another_robot(settings):
        if not policy.layout.observation.tracks:
            return settings
        values = recipe(policy.layout.robot)
        values = {k: v for k, v in values.items() if not k.startswith(("observation.", "action."))}
    else:
        values = recipe(load_robot(settings.robot))
    if policy:  # Its own networks set their size.
        values.pop("agent.hidden", None)
    has_demos = any(each.demo for each in (settings, *compared_with))
    if has_demos or any(each.reward for each in parts):  # Either may prefer one side.
        values["agent.mirror"] = False
    if settings.demo and settings.imitation.method == "gail":
        values["observation.memory"] = False  # Or the planner would choose the way, not the style.
    if "noise.start" in given or "noise.floor" in given:  # The two must go together.
        values = {k: v for k, v in values.items() if k not in ("noise.start", "noise.floor")}
    if over_ros or "world" in given or "episode.people" in given:  # People are slow over ROS.
        del values["world"], values["episode.make_way"]
    return settings.changed(values | given)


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

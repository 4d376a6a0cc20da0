"""The world that Gazebo starts with: a floor, a goal marker, and a robot made from its profile.

Scenes are spawned into it, so one server plays any number of worlds.
"""

import math
from typing import Any

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.worlds.sdf_output import OBSTACLE_MASK, document, element, painted
from ddpg_nav.worlds.sdf_shapes import STEP_HEIGHT_M

WORLD, ROBOT, GOAL = "ddpg_nav", "robot", "goal"
PHYSICS_STEP_S = 0.01
RANGE_NOISE_M = 0.01
_SKIN_M = 0.01


def _system(file: str, name: str, **settings: Any) -> dict[str, Any]:
    return {"@filename": f"gz-sim-{file}-system", "@name": f"gz::sim::systems::{name}", **settings}


def _inertial(mass_kg: float, radius_m: float, x: float = 0, z: float = 0) -> dict[str, Any]:
    inertia = dict.fromkeys(("ixx", "iyy", "izz"), 0.4 * mass_kg * radius_m**2)
    return {"pose": (x, 0, z, 0, 0, 0), "mass": mass_kg, "inertia": inertia}


def _ball(name: str, x: float, z: float, radius_m: float, friction: float) -> dict[str, Any]:
    return {
        "@name": name,
        "pose": (x, 0, z, 0, 0, 0),
        "geometry": {"sphere": {"radius": radius_m}},
        "surface": {"friction": {"ode": {"mu": friction, "mu2": friction}}},
    }


def _shell(robot: Robot, top_m: float) -> list[dict[str, Any]]:
    """The footprint raised to `top_m`: a plate inside each edge, and a post at rounded corners."""
    middle_m, height_m = (top_m + STEP_HEIGHT_M) / 2, max(top_m - STEP_HEIGHT_M, 0.001)
    parts = []
    for start, end in zip(robot.corners, np.roll(robot.corners, -1, axis=0), strict=True):
        if robot.radius_m:
            post = {"cylinder": {"radius": robot.radius_m, "length": height_m}}
            parts.append({"pose": (*start, middle_m, 0, 0, 0), "geometry": post})
        if length_m := np.hypot(*(end - start)):
            dx, dy = (end - start) / length_m
            x, y = (start + end) / 2 + np.array([dy, -dx]) * (robot.radius_m - _SKIN_M / 2)
            plate = {"box": {"size": (length_m, _SKIN_M, height_m)}}
            parts.append({"pose": (x, y, middle_m, 0, 0, math.atan2(dy, dx)), "geometry": plate})
    return [{"@name": f"shell_{index}"} | part for index, part in enumerate(parts)]


def _lidar(robot: Robot, period_s: float) -> dict[str, Any]:
    lidar = robot.lidar
    span_rad = (lidar.beams - 1) * lidar.angle_increment_rad
    return {
        "@name": "lidar",
        "@type": "gpu_lidar",
        "pose": (lidar.x_m, lidar.y_m, lidar.z_m, 0, 0, lidar.yaw_rad),
        "topic": "scan",
        "update_rate": 1 / period_s,
        "lidar": {
            "scan": {
                "horizontal": {
                    "samples": lidar.beams,
                    "min_angle": lidar.angle_min_rad,
                    "max_angle": lidar.angle_min_rad + span_rad,
                }
            },
            "range": {"min": max(lidar.range_min_m, 0.02), "max": lidar.range_max_m},
            "noise": {"type": "gaussian", "mean": 0, "stddev": RANGE_NOISE_M},
        },
    }


def _robot(robot: Robot, period_s: float) -> dict[str, Any]:
    wheel_m, reach_m = robot.wheel_radius_m, robot.enclosing_radius_m
    front_m = 0.7 * (robot.corners[:, 0].max() + robot.radius_m)
    back_m = 0.7 * (robot.corners[:, 0].min() - robot.radius_m)
    # It leans on the rear caster, which leaves most of its weight, and its grip, on the wheels.
    casters = [_ball("back", back_m, 0.01, 0.01, 0), _ball("front", front_m, 0.0105, 0.01, 0)]
    # The lidar sees visuals, so the body is drawn only up to just below it.
    looks = [painted(part, (0.15, 0.39, 0.92, 1)) for part in _shell(robot, robot.lidar.z_m - 0.03)]
    body = {
        "@name": "base",
        "inertial": _inertial(0.8 * robot.mass_kg, 0.6 * reach_m, 0.15 * back_m, wheel_m),
        "collision": _shell(robot, robot.height_m) + casters,
        "visual": looks,
        "sensor": _lidar(robot, period_s),
    }
    wheels, axles = [], []
    for side, sign in (("left", 1), ("right", -1)):
        # A ball touches the floor at one point, as odometry assumes. It bulges out of the
        # footprint, so its mask lets it pass through obstacles.
        tyre = _ball("tyre", 0, 0, wheel_m, 2.0)
        tyre["surface"]["contact"] = {"collide_bitmask": OBSTACLE_MASK << 1}
        disc = {"cylinder": {"radius": wheel_m, "length": 0.018}}
        look = {"@name": "tyre", "pose": (0, 0, 0, math.pi / 2, 0, 0), "geometry": disc}
        wheels.append(
            {
                "@name": f"{side}_wheel",
                "pose": (0, sign * robot.wheel_separation_m / 2, wheel_m, 0, 0, 0),
                "inertial": _inertial(0.1 * robot.mass_kg, wheel_m),
                "collision": tyre,
                "visual": painted(look, (0.1, 0.1, 0.1, 1)),
            }
        )
        joint = {"parent": "base", "child": f"{side}_wheel", "axis": {"xyz": (0, 1, 0)}}
        axles.append({"@name": side, "@type": "revolute"} | joint)
    drive = _system(
        "diff-drive",
        "DiffDrive",
        left_joint="left",
        right_joint="right",
        wheel_separation=robot.wheel_separation_m,
        wheel_radius=wheel_m,
        max_linear_acceleration=robot.linear_accel_mps2,
        min_linear_acceleration=-robot.linear_accel_mps2,
        max_angular_acceleration=robot.angular_accel_radps2,
        min_angular_acceleration=-robot.angular_accel_radps2,
        topic="cmd_vel",
        odom_topic="odom",
        odom_publish_frequency=1.0001 / period_s,  # Rounding must not make it miss a step's end.
    )
    truth = _system(
        "odometry-publisher",
        "OdometryPublisher",
        odom_topic="ground_truth",
        odom_publish_frequency=1.0001 / truth_interval_s(period_s),
    )
    return {"@name": ROBOT, "link": [body, *wheels], "joint": axles, "plugin": [drive, truth]}


def truth_interval_s(period_s: float) -> float:
    """Often enough to catch a glancing contact, and always on a step's end."""
    return PHYSICS_STEP_S * (1 if round(period_s / PHYSICS_STEP_S) % 2 else 2)


def starting_world(robot: Robot, period_s: float, arrival_m: float) -> str:
    floor = {"@name": "floor", "geometry": {"plane": {"normal": (0, 0, 1), "size": (700, 700)}}}
    ground = {"@name": "floor", "collision": floor, "visual": painted(floor, (0.92, 0.92, 0.92, 1))}
    # A disc on the floor, with no collision: far below the lidar, and nothing to drive into.
    disc = {"@name": "disc", "geometry": {"cylinder": {"radius": arrival_m, "length": 0.004}}}
    marker = {"@name": "disc", "visual": painted(disc, (0.09, 0.64, 0.29, 1))}
    world = {
        "@name": WORLD,
        # Uncapped, a paused server would spin and take a core from the learner.
        "physics": {"@type": "ignored", "max_step_size": PHYSICS_STEP_S, "real_time_factor": 30},
        "plugin": [
            _system("physics", "Physics"),
            _system("user-commands", "UserCommands"),
            _system("scene-broadcaster", "SceneBroadcaster"),
            _system("sensors", "Sensors", render_engine="ogre2"),
        ],
        "scene": {"shadows": "false"},
        "light": {"@name": "sun", "@type": "directional", "direction": (-0.4, 0.2, -0.9)},
        "model": [
            {"@name": "floor", "static": "true", "link": ground},
            {"@name": GOAL, "static": "true", "link": marker},
            _robot(robot, period_s),
        ],
    }
    return document(element("world", world))

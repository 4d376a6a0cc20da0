"""The world that Gazebo Classic starts with, and scene models in the form that it needs."""

import copy
import xml.etree.ElementTree as ET
from typing import Any

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.ros.gazebo.installed import classic_plugin
from ddpg_nav.ros.gazebo.models import bare_world, lidar_sensor, robot_model
from ddpg_nav.ros.messages import BASE_FRAME, LIDAR_FRAMES, ODOM_FRAME
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.formats.sdf_output import MovingModel, document, element
from ddpg_nav.worlds.formats.sdf_poses import own_pose, planar_pose, set_pose

SDF_VERSION = "1.7"  # The newest that it reads.
# With a shorter step, the lidar's thread is often a step late.
PHYSICS_STEP_S = 0.005
_ODOMETRY_HZ = 51  # The wheels are commanded at this rate too. At 50, rounding skips some.


def _plugin(kind: str, namespace: str, **remapping: str) -> dict[str, Any]:
    ros = {"namespace": namespace, **remapping}
    return {"@name": f"gazebo_{kind}", "@filename": classic_plugin(kind), "ros": ros}


def _robot(robot: Robot, period_s: float, namespace: str) -> dict[str, Any]:
    drive = _plugin("diff_drive", namespace) | {
        "update_rate": _ODOMETRY_HZ,
        "left_joint": "left",
        "right_joint": "right",
        "wheel_separation": robot.wheel_separation_m,
        "wheel_diameter": 2 * robot.wheel_radius_m,
        "max_wheel_torque": 20 * robot.mass_kg,
        # It has one limit for everything. Collisions depend on the braking, so it is that.
        "max_wheel_acceleration": float(robot.braking(np.ones(2))[0]),
        "publish_odom": "true",
        "odometry_source": 1,  # The true pose, which is also what judges the episode.
        "odometry_frame": ODOM_FRAME,
        "robot_base_frame": BASE_FRAME,
    }
    scans = _plugin("ray_sensor", namespace, remapping="~/out:=scan")
    scans |= {"output_type": "sensor_msgs/LaserScan", "frame_name": LIDAR_FRAMES[0]}
    lidar = lidar_sensor(robot, period_s, "ray", "ray") | {"always_on": "true", "plugin": scans}
    # This lidar sees collisions, the robot's own too.
    return robot_model(robot, min(robot.height_m, robot.lidar.z_m - 0.01), [lidar], [drive])


def starting_world(
    robot: Robot, period_s: float, arrival_m: float, namespace: str, speed: float
) -> str:
    """Return the SDF of a world with a floor and the robot, run at `speed` times real time."""
    world = bare_world(_robot(robot, period_s, namespace), arrival_m) | {
        "physics": {
            "@type": "ode",
            "max_step_size": PHYSICS_STEP_S,
            # With the default solver a robot at rest creeps, and its odometry jitters.
            "ode": {"solver": {"type": "quick", "iters": 200, "sor": 1.0}},
            "real_time_update_rate": speed / PHYSICS_STEP_S,
        },
        "plugin": _plugin("state", namespace) | {"update_rate": 0.1},  # Of topics that go unused.
    }
    return document(element("world", world), SDF_VERSION)


def orbiting_model(mover: MovingModel) -> ET.Element:
    """Return an obstacle on an arm from its orbit's centre, which keeps any spin that it is given.

    Classic has no plugin that holds a velocity, but nothing slows a kinematic link.
    """
    model = copy.deepcopy(mover.model)
    model[:] = [child for child in model if child.tag not in ("plugin", "pose")]
    arm = np.linalg.inv(orbit_pose(mover, 0.0)) @ mover.start
    for link in model.iter("link"):
        link.append(element("kinematic", "true"))
        for part in [*link.iter("collision"), *link.iter("visual")]:
            set_pose(part, arm @ own_pose(part))
    model.append(element("allow_auto_disable", "false"))
    return model


def orbit_pose(mover: MovingModel, time_s: float) -> Array:
    """Return the pose, of shape (4, 4), of an `orbiting_model` at a time."""
    x, y, rate_radps = mover.orbit
    return planar_pose(x, y, rate_radps * time_s)

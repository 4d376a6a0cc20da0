"""The world that modern Gazebo starts with."""

from typing import Any

from ddpg_nav.config.robot import Robot
from ddpg_nav.ros.messages import BASE_FRAME, LIDAR_FRAME, ODOM_FRAME
from ddpg_nav.ros.models import bare_world, lidar_sensor, robot_model
from ddpg_nav.worlds.sdf_output import document, element, system

PHYSICS_STEP_S = 0.01
TOP_SPEED = 30  # Times real time. Uncapped, a paused server would spin and take a core.


def _robot(robot: Robot, period_s: float) -> dict[str, Any]:
    drive = system("diff-drive", "DiffDrive") | {
        "left_joint": "left",
        "right_joint": "right",
        "wheel_separation": robot.wheel_separation_m,
        "wheel_radius": robot.wheel_radius_m,
        "max_linear_acceleration": robot.linear_accel_mps2,
        "min_linear_acceleration": -robot.linear_accel_mps2,
        "max_angular_acceleration": robot.angular_accel_radps2,
        "min_angular_acceleration": -robot.angular_accel_radps2,
        "topic": "cmd_vel",
        "odom_topic": "odom",
        "frame_id": ODOM_FRAME,
        "child_frame_id": BASE_FRAME,
        "odom_publish_frequency": 1.0001 / period_s,  # Rounding must not make it miss a step's end.
    }
    # Always on a step's end, and within the 0.1 s that grazing a wall by a millimetre lasts.
    ticks = round(period_s / PHYSICS_STEP_S)
    truth_interval_s = PHYSICS_STEP_S * max(k for k in range(1, 6) if ticks % k == 0)
    truth = system("odometry-publisher", "OdometryPublisher") | {
        "odom_topic": "ground_truth",
        "odom_frame": "world",
        "robot_base_frame": BASE_FRAME,
        "odom_publish_frequency": 1.0001 / truth_interval_s,
    }
    # Only the server can tell that a command has reached it. A step asked for any sooner may
    # overtake the command, and run on the one before.
    receipt = system("triggered-publisher", "TriggeredPublisher") | {
        "input": {"@type": "gz.msgs.Twist", "@topic": "/cmd_vel"},
        "output": {"@type": "gz.msgs.Empty", "@topic": "/cmd_vel_taken"},
    }
    lidar = lidar_sensor(robot, period_s, "gpu_lidar", "lidar")
    lidar |= {"topic": "scan", "gz_frame_id": LIDAR_FRAME}
    return robot_model(robot, robot.height_m, lidar, [drive, truth, receipt])


def starting_world(robot: Robot, period_s: float, arrival_m: float) -> str:
    world = bare_world(_robot(robot, period_s), arrival_m) | {
        "physics": {
            "@type": "ignored",
            "max_step_size": PHYSICS_STEP_S,
            "real_time_factor": TOP_SPEED,
        },
        "plugin": [
            system("physics", "Physics"),
            system("user-commands", "UserCommands"),
            system("scene-broadcaster", "SceneBroadcaster"),
            system("sensors", "Sensors") | {"render_engine": "ogre2"},
        ],
    }
    return document(element("world", world))

"""Starts modern Gazebo with a bare world for one robot or several, and steps it."""

import uuid
from typing import Any

import numpy as np

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.gazebo.installed import Gazebo
from ddpg_nav.ros.gazebo.models import (
    GOAL,
    ROBOT,
    STOREY_M,
    WORLD,
    bare_world,
    gazebo_seed,
    lidar_sensor,
    on_storey,
    pose_fields,
    robot_model,
    upper_floor,
)
from ddpg_nav.ros.gazebo.services import Bindings, CommandLine, Fields, Services
from ddpg_nav.ros.isolation import local_discovery, local_environment
from ddpg_nav.ros.messages import BASE_FRAME, LIDAR_FRAMES, ODOM_FRAME, WORLD_FRAME
from ddpg_nav.ros.simulation.handle import REPLY_S, SimulatorError, SimulatorHandle
from ddpg_nav.util.processes import python_module
from ddpg_nav.worlds.formats.sdf_output import document, element, system

PHYSICS_STEP_S = 0.01
TOP_SPEED = 30  # Times real time. Uncapped, a paused server would spin and take a core.
# The first step waits this long for the scans of time 0, which discovery may lose. A step that
# overtakes one deadlocks Gazebo's Sensors system: its render thread then renders a later time,
# while `PostUpdate` waits for time 0 for ever.
FIRST_SCAN_S = 5.0
_RATE_MARGIN = 1.0001  # Rounding must not make a publisher miss a step's end.


def _robot(robot: Robot, period_s: float, storey: int, is_top: bool) -> dict[str, Any]:
    (forwards, turning), (backwards, _) = robot.braking(np.array([[1, 1], [-1, -1]])).tolist()
    # These limits are signed, so each is both a braking and the acceleration the other way.
    # Collisions depend on the braking, so that is never gentler than the profile's.
    rising = max(robot.linear_accel_mps2, backwards if robot.max_reverse_mps else 0)
    drive = system("diff-drive", "DiffDrive") | {
        "left_joint": "left",
        "right_joint": "right",
        "wheel_separation": robot.wheel_separation_m,
        "wheel_radius": robot.wheel_radius_m,
        "max_linear_acceleration": rising,
        "min_linear_acceleration": -forwards,
        "max_angular_acceleration": turning,
        "min_angular_acceleration": -turning,
        "topic": on_storey("cmd_vel", storey),
        "odom_topic": on_storey("odom", storey),
        "frame_id": ODOM_FRAME,
        "child_frame_id": BASE_FRAME,
        "odom_publish_frequency": _RATE_MARGIN / period_s,
    }
    # Always on a step's end, and within the 0.1 s that grazing a wall by a millimetre lasts.
    ticks = round(period_s / PHYSICS_STEP_S)
    truth_interval_s = PHYSICS_STEP_S * max(k for k in range(1, 6) if ticks % k == 0)
    truth = system("odometry-publisher", "OdometryPublisher") | {
        "odom_topic": on_storey("ground_truth", storey),
        "odom_frame": WORLD_FRAME,
        "robot_base_frame": BASE_FRAME,
        "odom_publish_frequency": _RATE_MARGIN / truth_interval_s,
    }
    # Only the server can tell that a command has reached it. A step asked for any sooner may
    # overtake the command, and run on the one before. The upper robots' commands come in order,
    # so the top one's receipt stands for them all.
    receipt = system("triggered-publisher", "TriggeredPublisher") | {
        "input": {"@type": "gz.msgs.Twist", "@topic": on_storey("/cmd_vel", storey)},
        "output": {"@type": "gz.msgs.Empty", "@topic": on_storey("/cmd_vel_taken", storey)},
    }
    lidars = [
        lidar_sensor(robot, period_s, "gpu_lidar", "lidar", index)
        | {"topic": on_storey(topic, storey), "gz_frame_id": LIDAR_FRAMES[index]}
        for index, topic in enumerate(robot.scan_topics)
    ]
    plugins = [drive, truth, receipt] if is_top or not storey else [drive, truth]
    model = robot_model(robot, robot.height_m, lidars, plugins)
    if storey:  # Nobody looks at it, and every lidar would spend time on its visuals.
        for link in model["link"]:
            del link["visual"]
    return model | {"@name": on_storey(ROBOT, storey), "pose": (0, 0, storey * STOREY_M, 0, 0, 0)}


def starting_world(robot: Robot, period_s: float, arrival_m: float, robots: int = 1) -> str:
    """Return the SDF of a world with a goal marker, and a floor for each of its robots."""
    ground, *upper = (_robot(robot, period_s, k, k == robots - 1) for k in range(robots))
    world: dict[str, Any] = bare_world(ground, arrival_m) | {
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
    world["model"] += upper
    world["model"] += [upper_floor(on_storey("floor", k), k * STOREY_M) for k in range(1, robots)]
    return document(element("world", world))


class GazeboServer:
    """Starts `gz sim` with its relay or bridge, and is its Steppable. It has `ros.robots`."""

    def __init__(
        self, handle: SimulatorHandle, settings: Settings, robot: Robot, installed: Gazebo
    ) -> None:
        self._handle = handle
        self.folder = handle.folder
        period_s, robots = settings.action.period_s, settings.ros.robots
        self._physics_steps = round(period_s / PHYSICS_STEP_S)
        world = handle.folder / "world.sdf"
        world.write_text(starting_world(robot, period_s, settings.episode.arrival_m, robots))
        self.partition = f"ddpg_nav_{uuid.uuid4().hex}"
        environment = local_environment() | {"GZ_PARTITION": self.partition}
        headless = [] if environment.get("DISPLAY") and settings.gui else ["--headless-rendering"]
        seed = ["--seed", gazebo_seed(settings.seed)]
        self._server = handle.start(
            handle.name, ["gz", "sim", "-s", *headless, *seed, str(world)], environment
        )
        if settings.gui:  # The user may close it without ending the run.
            handle.start("Gazebo's window", ["gz", "sim", "-g"], environment, needed=False)

        self._services: Services
        if installed.bindings:
            relay = python_module("ddpg_nav.ros.gazebo.relay", handle.namespace)
            relay += [*installed.bindings, str(robots), robot.model_dump_json()]
            handle.start("The Gazebo relay", relay, environment)
            with local_discovery():
                self._services = Bindings(installed.bindings, self.partition)
        else:
            from ddpg_nav.ros.gazebo.bridge import Bridge, start_bridge

            assert installed.bridge is not None
            start_bridge(handle, installed.bridge, WORLD, robot.scan_topics, environment)
            self._services = Bridge(handle, handle.namespace, CommandLine(environment))

    def request(self, service: str, fields: Fields, limit_s: float = REPLY_S) -> bool:
        """Call a service of the world, and return whether it replied in time that it agreed."""
        self._handle.check()
        return self._services.request(WORLD, service, fields, limit_s)

    def require(self, service: str, fields: Fields) -> None:
        """Ask twice if need be, which is harmless: Gazebo refuses a name that is taken or gone."""
        if not (self.request(service, fields) or self.request(service, fields)):
            self._handle.check()
            raise SimulatorError(
                f"{self._handle.name} did not take the world: {self._server.last_output()}"
            )

    def ready(self) -> bool:
        """Return whether the server can be paused and can move a model yet."""
        paused = self.request("control", {"pause": True}, limit_s=0.5)
        marker = {"name": GOAL} | pose_fields(np.eye(4))
        return paused and self.request("set_pose", marker)

    def step(self) -> bool:
        """Start simulating one period. Return false if the request or its reply was lost."""
        return self.request("control", {"pause": True, "multi_step": self._physics_steps})

"""Starts Gazebo Classic with `gazebo_ros`, sets its scenes, and holds its speed."""

import shutil
import socket
import xml.etree.ElementTree as ET
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from gazebo_msgs.srv import DeleteEntity, SpawnEntity
from geometry_msgs.msg import Twist

from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros import messages
from ddpg_nav.ros.gazebo.classic_services import ClassicPauseControl, ClassicPoses
from ddpg_nav.ros.gazebo.classic_world import (
    PHYSICS_STEP_S,
    SDF_VERSION,
    orbit_pose,
    orbiting_model,
    starting_world,
)
from ddpg_nav.ros.gazebo.installed import classic_plugin
from ddpg_nav.ros.gazebo.models import GOAL, ROBOT, SceneModels, gazebo_seed
from ddpg_nav.ros.gazebo.people import PeopleModels
from ddpg_nav.ros.isolation import local_environment
from ddpg_nav.ros.processes import output_of
from ddpg_nav.ros.simulation.handle import SimulatorError, SimulatorHandle
from ddpg_nav.ros.simulation.pause_stepping import PauseStepper
from ddpg_nav.ros.simulation.real_time_factor import RealTimeFactorControl
from ddpg_nav.ros.simulation.remote import RemoteSimulator
from ddpg_nav.util.arrays import Array
from ddpg_nav.worlds.formats.sdf_output import MovingModel, document
from ddpg_nav.worlds.formats.sdf_poses import planar_pose
from ddpg_nav.worlds.people.tracks import Tracks
from ddpg_nav.worlds.scene import Scene

_TOOL_LIMIT_S = 15.0  # For one run of `gz`, on a busy machine.
# A teleport stops the wheels. If the command is zero too, gazebo_ros's drive ends its ramp there,
# and takes it up at the old speed with the next command. Just over 0.01 m/s keeps the ramp going.
_CREEP = np.array([0.02, 0.0])
_QUEUE = 100  # Scans and odometry keep coming while another simulator is being served.


def classic_tool(environment: Mapping[str, str], *arguments: str) -> str | None:
    """Return the output of the `gz` beside `gzserver`. The first on PATH may be the modern one."""
    server = shutil.which("gzserver")
    if not server:
        return None
    return output_of([str(Path(server).with_name("gz")), *arguments], environment, _TOOL_LIMIT_S)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _start_server(
    handle: SimulatorHandle, settings: Settings, robot: Robot, speed: float
) -> dict[str, str]:
    """Start `gzserver`, and return the environment in which Classic's tools reach it."""
    namespace = handle.namespace
    period_s = settings.action.period_s
    world = handle.folder / "world.sdf"
    world.write_text(starting_world(robot, period_s, settings.episode.arrival_m, namespace, speed))
    environment = local_environment() | {
        "GAZEBO_MASTER_URI": f"http://127.0.0.1:{_free_port()}",
        "GAZEBO_MODEL_DATABASE_URI": "",  # Nothing is downloaded.
        "GAZEBO_LOG_PATH": str(handle.folder),
        "IGN_IP": "127.0.0.1",
        "IGN_PARTITION": handle.folder.name,
    }
    command = ["gzserver", str(world), "--verbose", "--seed", gazebo_seed(settings.seed)]
    for plugin in ("init", "factory"):
        command += ["-s", str(classic_plugin(plugin))]
    # Its own `-r` would start a recording.
    command += ["--ros-args", "--remap", f"__ns:={namespace}"]
    command += ["--remap", f"/clock:={namespace}/clock"]
    # With gazebo_ros loaded, SIGTERM goes to rclcpp alone, and the server runs on.
    handle.start(handle.name, command, environment, signal="INT")
    if settings.gui:  # The user may close it without ending the run.
        handle.start("Gazebo's window", ["gzclient"], environment, needed=False)
    return environment


class ClassicControl:
    """The SceneControl of a Gazebo Classic that we have started."""

    def __init__(self, handle: SimulatorHandle, robot: Robot) -> None:
        self._people = PeopleModels(robot.lidar.z_m, with_collisions=True)
        self._poses = ClassicPoses(handle, "set_entity_state")
        self._handle = handle
        self._spawner = handle.client(SpawnEntity, "spawn_entity")
        self._deleter = handle.client(DeleteEntity, "delete_entity")
        self._models = SceneModels(handle.folder)

    def ready(self) -> bool:
        """Return whether the server can spawn, delete and move models yet."""
        is_served = self._spawner.service_is_ready() and self._deleter.service_is_ready()
        return bool(is_served) and self._poses.move(GOAL, planar_pose(0, 0, 0), limit_s=0.5)

    def teleport(self, scene: Scene, pose: Array, clock_s: float, seed: int) -> bool:
        """Spawn the scene if it is new, move the robot and obstacles, and return if all agreed."""
        if scene is not self._models.scene:
            self._replace_scene(scene)
        return self._poses.move(ROBOT, planar_pose(*pose)) and all(
            self._start_orbit(mover, clock_s) for mover in self._models.movers
        )

    def _start_orbit(self, mover: MovingModel, clock_s: float) -> bool:
        name = mover.model.attrib["name"]
        return self._poses.move(name, orbit_pose(mover, clock_s), turn_radps=mover.orbit[2])

    def _replace_scene(self, scene: Scene) -> None:
        for name in self._models.names:
            self._require(self._deleter, DeleteEntity.Request(name=name))
        models = self._models.change_to(scene)
        movers = self._models.movers
        static_models = models[: len(models) - len(movers)]
        for model in [*static_models, *map(orbiting_model, movers)]:
            self._spawn(model)

    def _spawn(self, model: ET.Element) -> None:
        sdf = document(model, SDF_VERSION)
        self._require(self._spawner, SpawnEntity.Request(name=model.attrib["name"], xml=sdf))

    def _require(self, client: Any, request: Any) -> None:
        reply = self._handle.call(client, request, self._handle.timeout_s)
        if not (reply and reply.success):
            reason = reply.status_message.splitlines()[0] if reply else "no reply"
            raise SimulatorError(f"{self._handle.name} did not take the world: {reason}")

    def move_people(self, people: Tracks, from_s: float, until_s: float) -> None:
        """Put people where they are at the next step's end, which is when the lidar scans."""
        new_models, poses = self._people.arrange(people, until_s)
        for model in new_models:
            self._spawn(model)
        if not all(self._poses.move(name, pose) for name, pose in poses.items()):
            raise SimulatorError("Gazebo Classic did not move the people.")

    def show_goal(self, goal: Array) -> None:
        """Move the goal marker to x and y in metres."""
        self._poses.move(GOAL, planar_pose(goal[0], goal[1], 0))


def start_classic(handle: SimulatorHandle, settings: Settings, robot: Robot) -> RemoteSimulator:
    """Start Gazebo Classic with one robot, without waiting for it to answer."""
    period_s = settings.action.period_s
    speed_control = RealTimeFactorControl(period_s, settings.ros.real_time_factor)
    environment = _start_server(handle, settings, robot, speed_control.speed)
    control = ClassicControl(handle, robot)
    commands = handle.publisher(Twist, "cmd_vel")
    # The tool takes a second or more, in which no other simulator could be paused.
    background = handle.stack.enter_context(ThreadPoolExecutor(1))

    def hold_speed(length_s: float) -> None:
        if speed_control.adjust(length_s):
            rate_hz = speed_control.speed / PHYSICS_STEP_S
            background.submit(classic_tool, environment, "physics", "--update-rate", str(rate_hz))

    stepper = PauseStepper(
        handle,
        ClassicPauseControl(handle, handle.namespace),
        lambda command: commands.publish(messages.to_twist(command)),
        period_s,
        qos=_QUEUE,
        ready=lambda: commands.get_subscription_count() and control.ready(),
        on_length=hold_speed,
    )
    simulator = RemoteSimulator(handle, stepper, control, settings, robot)
    simulator.creep = _CREEP
    return simulator

"""Starts modern Gazebo, and steps, teleports and shows the goal through its services."""

import tempfile
import uuid
import xml.etree.ElementTree as ET
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ddpg_nav.common import Array, RunError, python_module
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.gazebo_bindings import message_type, transport_node
from ddpg_nav.ros.gazebo_world import GOAL, PHYSICS_STEP_S, ROBOT, WORLD, starting_world
from ddpg_nav.ros.isolation import local_discovery, local_environment
from ddpg_nav.ros.processes import Child
from ddpg_nav.worlds.scene import Scene
from ddpg_nav.worlds.sdf_output import MovingModel, document, scene_models

_REPLY_MS = 5_000


class GazeboControl:
    name = "Gazebo"

    def __init__(self, stack: ExitStack, namespace: str, settings: Settings, robot: Robot) -> None:
        """Its processes end when `stack` closes."""
        period_s = settings.action.period_s
        self._physics_steps = round(period_s / PHYSICS_STEP_S)
        world = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="ddpg_nav_")), "world.sdf"
        )
        self._folder = world.parent
        world.write_text(starting_world(robot, period_s, settings.episode.arrival_m))
        partition = f"ddpg_nav_{uuid.uuid4().hex}"
        environment = local_environment() | {"GZ_PARTITION": partition}

        def start(name: str, command: list[str]) -> Child:
            return stack.enter_context(closing(Child(name, command, environment)))

        headless = [] if environment.get("DISPLAY") and settings.gui else ["--headless-rendering"]
        seed = ["--seed", str(settings.seed % 2**31 + 1)]
        self._children = [
            start("Gazebo", ["gz", "sim", "-s", *headless, *seed, str(world)]),
            start("The Gazebo relay", python_module("ddpg_nav.ros.gazebo_relay", namespace)),
        ]
        if settings.gui:  # The user may close it without ending the run.
            start("Gazebo's window", ["gz", "sim", "-g"])
        with local_discovery():
            self._gazebo = transport_node(partition)
        self._scene: Scene | None = None
        self._scenes = 0
        self._spawned: list[ET.Element] = []
        self._moving: list[MovingModel] = []

    def check(self) -> None:
        for child in self._children:
            child.check()

    def _request(self, service: str, request: Any, timeout_ms: int = _REPLY_MS) -> bool:
        boolean = message_type("boolean", "Boolean")
        path = f"/world/{WORLD}/{service}"
        answered, reply = self._gazebo.request(path, request, type(request), boolean, timeout_ms)
        return bool(answered and reply.data)

    def ready(self) -> bool:
        paused = self._request(
            "control", message_type("world_control", "WorldControl")(pause=True), 300
        )
        return paused and self._move(GOAL, np.eye(4), 300)

    def step(self) -> None:
        # A lost reply does not mean a lost step, so it is never repeated. The stamps will tell.
        control = message_type("world_control", "WorldControl")
        self._request("control", control(pause=True, multi_step=self._physics_steps))

    def _move(self, name: str, transform: Array, timeout_ms: int = _REPLY_MS) -> bool:
        pose = message_type("pose", "Pose")(name=name)
        pose.position.x, pose.position.y, pose.position.z = transform[:3, 3]
        turn = pose.orientation
        turn.x, turn.y, turn.z, turn.w = Rotation.from_matrix(transform[:3, :3]).as_quat()
        return self._request("set_pose", pose, timeout_ms)

    def teleport(self, scene: Scene, pose: Array, clock_s: float, seed: int) -> None:
        if scene is not self._scene:
            self._replace_scene(scene)
        self._move(ROBOT, _on_the_floor(*pose))
        for mover in self._moving:
            self._move(mover.model.attrib["name"], mover.pose_at(clock_s))

    def _replace_scene(self, scene: Scene) -> None:
        entity, factory = (
            message_type("entity", "Entity"),
            message_type("entity_factory", "EntityFactory"),
        )
        done = [
            self._request("remove", entity(name=model.attrib["name"], type=entity.MODEL))
            for model in self._spawned
        ]
        self._scenes += 1
        still, self._moving = scene_models(scene, f"scene_{self._scenes}", self._folder)
        self._spawned = [still] * (still.find("link/*/geometry") is not None)
        self._spawned += [mover.model for mover in self._moving]
        done += [self._request("create", factory(sdf=document(model))) for model in self._spawned]
        if not all(done):
            self.check()
            raise RunError(f"Gazebo did not take the world: {self._children[0].last_words()}")
        self._scene = scene

    def show_goal(self, goal: Array) -> None:
        self._move(GOAL, _on_the_floor(goal[0], goal[1], 0.0))


def _on_the_floor(x: float, y: float, yaw: float) -> Array:
    transform = np.eye(4)
    transform[:3, :3], transform[:2, 3] = Rotation.from_euler("z", yaw).as_matrix(), (x, y)
    return transform

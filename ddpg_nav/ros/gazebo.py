"""Starts modern Gazebo, and steps, teleports and shows the goal through its services."""

import uuid

from ddpg_nav.common import Array, python_module
from ddpg_nav.config.robot import Robot
from ddpg_nav.config.settings import Settings
from ddpg_nav.ros.gazebo_bindings import Bindings
from ddpg_nav.ros.gazebo_services import MODEL, CommandLine, Fields, Services
from ddpg_nav.ros.gazebo_world import PHYSICS_STEP_S, starting_world
from ddpg_nav.ros.installed import Gazebo
from ddpg_nav.ros.instance import REPLY_S, Instance, SimulatorError
from ddpg_nav.ros.isolation import local_discovery, local_environment
from ddpg_nav.ros.models import GOAL, ROBOT, WORLD
from ddpg_nav.ros.scenery import Scenery, on_the_floor, pose_fields
from ddpg_nav.worlds.scene import Scene
from ddpg_nav.worlds.sdf_output import document


class GazeboControl:
    def __init__(
        self, instance: Instance, settings: Settings, robot: Robot, installed: Gazebo
    ) -> None:
        self._instance, self._scenery = instance, Scenery(instance.folder)
        period_s = settings.action.period_s
        self._physics_steps = round(period_s / PHYSICS_STEP_S)
        world = instance.folder / "world.sdf"
        world.write_text(starting_world(robot, period_s, settings.episode.arrival_m))
        self.partition = partition = f"ddpg_nav_{uuid.uuid4().hex}"
        environment = local_environment() | {"GZ_PARTITION": partition}
        headless = [] if environment.get("DISPLAY") and settings.gui else ["--headless-rendering"]
        seed = ["--seed", str(settings.seed % 2**31 + 1)]
        self._server = instance.start(
            instance.name, ["gz", "sim", "-s", *headless, *seed, str(world)], environment
        )
        if settings.gui:  # The user may close it without ending the run.
            instance.start("Gazebo's window", ["gz", "sim", "-g"], environment, needed=False)

        self._services: Services
        if installed.bindings:
            relay = python_module("ddpg_nav.ros.gazebo_relay", instance.namespace)
            instance.start("The Gazebo relay", [*relay, *installed.bindings], environment)
            with local_discovery():
                self._services = Bindings(installed.bindings, partition)
        else:
            from ddpg_nav.ros.gazebo_bridge import Bridge, start_bridge

            assert installed.bridge is not None
            start_bridge(instance, installed.bridge, WORLD, environment)
            self._services = Bridge(instance, instance.namespace, CommandLine(environment))

    def _request(self, service: str, fields: Fields, limit_s: float = REPLY_S) -> bool:
        self._instance.check()
        return self._services.request(WORLD, service, fields, limit_s)

    def _move(self, name: str, transform: Array) -> bool:
        return self._request("set_pose", {"name": name} | pose_fields(transform))

    def ready(self) -> bool:
        return self._request("control", {"pause": True}, 0.5) and self._move(
            GOAL, on_the_floor(0, 0)
        )

    def step(self) -> bool:
        return self._request("control", {"pause": True, "multi_step": self._physics_steps})

    def teleport(self, scene: Scene, pose: Array, clock_s: float, seed: int) -> bool:
        if scene is not self._scenery.scene:
            self._replace_scene(scene)
        return self._move(ROBOT, on_the_floor(*pose)) and all(
            self._move(mover.model.attrib["name"], mover.pose_at(clock_s))
            for mover in self._scenery.movers
        )

    def _replace_scene(self, scene: Scene) -> None:
        for name in self._scenery.names:
            self._insist("remove", {"name": name, "type": MODEL})
        for index, model in enumerate(self._scenery.change_to(scene)):
            # In a file, since a large model does not fit on `gz service`'s command line.
            file = self._instance.folder / f"model_{index}.sdf"
            file.write_text(document(model), encoding="utf-8")
            self._insist("create", {"sdf_filename": str(file)})

    def _insist(self, service: str, fields: Fields) -> None:
        """Asking twice is harmless: Gazebo refuses a name that is taken, or gone."""
        if not (self._request(service, fields) or self._request(service, fields)):
            self._instance.check()
            raise SimulatorError(
                f"{self._instance.name} did not take the world: {self._server.last_words()}"
            )

    def show_goal(self, goal: Array) -> None:
        self._move(GOAL, on_the_floor(*goal))
